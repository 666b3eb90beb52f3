"""Finds the layers of one-qubit gates in a pass, and takes them apart into triples and diagonal gates."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from qml_classifier.engine.fused import layout
from qml_classifier.engine.fused.steps import COSTS, Step

_TRIPLES = {layout.TURN_X: layout.TRIPLE_X, layout.TURN_Y: layout.TRIPLE_Y}
_TRIPLE_COST = 62


def in_layers(steps: Sequence[Step]) -> Iterator[Step]:
    """The same steps in another order. A layer's number is that of the layers which must run before it."""
    depths: dict[int, int] = defaultdict(int)
    others, layers = defaultdict[int, list[Step]](list), defaultdict[int, list[Step]](list)
    for step in steps:
        depth = max((depths[bit] for bit in step.bits), default=0)
        (layers if step.parts else others)[depth].append(step)
        depths.update(dict.fromkeys(step.bits, depth + bool(step.parts)))
    for depth in range(max(depths.values(), default=0) + 1):
        yield from others[depth]
        yield from _split(layers[depth])


def _split(layer: Sequence[Step]) -> Iterator[Step]:
    alike = defaultdict(list)
    for step in layer:
        alike[tuple(part.code for part in step.parts if part.code in _TRIPLES)].append(step)
    # Diagonal gates in the even ones, and triples in the odd ones.
    stages = defaultdict[int, list[Step]](list)
    for codes, steps in alike.items():
        for group in (steps[start : start + 3] for start in range(0, len(steps), 3)):
            n_diagonal = sum(len(step.parts) - len(codes) for step in group)
            cost = _TRIPLE_COST * len(codes) + COSTS[layout.TURN_Z] * n_diagonal
            if len(group) == 1 or cost >= sum(COSTS[step.code] for step in group):
                stages[1] += group
                continue
            members = defaultdict[int, list[Step]](list)
            for step in group:
                stage = 0
                for part in step.parts:
                    (members[stage + 1] if part.code in _TRIPLES else stages[stage]).append(part)
                    stage += 2 * (part.code in _TRIPLES)
            for stage, parts in members.items():
                wires = tuple(part.wires[0] for part in parts)
                stages[stage].append(Step(_TRIPLES[parts[0].code], wires, detail=parts))
    for stage in sorted(stages):
        yield from stages[stage]
