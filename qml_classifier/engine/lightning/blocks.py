"""Finds the stretches of gates on a few wires that are quicker as one matrix."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qml_classifier.engine.fusion import Fused, Run
from qml_classifier.engine.lightning import costs
from qml_classifier.engine.program import Angle, Controls, Fixed, Measure, Rotation, Wires, touched

_MOST_GATES = 48
"""A block's tables grow with the square of its length."""
_MIN_TAIL = 2**7
"""Fewer amplitudes below a block make too many small matrix products."""


class Block(NamedTuple):
    """Gates whose angles are the same for all rows. Swaps bring `wires`, in that order, to `top` and below."""

    gates: Sequence[Run | Rotation | Fixed]
    wires: Wires
    top: int
    controls: Controls = ()

    @property
    def swaps(self) -> list[Wires]:
        return [(wire, place) for place, wire in enumerate(self.wires, self.top) if wire != place]

    def cost(self, size: int) -> float:
        n_turns = sum(len(slots_of(gate)) for gate in self.gates)
        return costs.of_block(len(self.wires), len(self.swaps), n_turns, size)


def slots_of(op: Fused) -> list[int]:
    if isinstance(op, Run):
        return [turn.slot for turn in op.turns]
    return [op.slot] if isinstance(op, Rotation) else []


def with_blocks(ops: Sequence[Fused], angles: Sequence[Angle], size: int, width: int) -> list[Fused | Block]:
    """`ops` in an equivalent order, with blocks of up to `width` wires where they pay on `size` amplitudes.

    Gates on one wire come as late as they can, which keeps a layer whole after a staircase of wider gates.
    """
    front = _Front(ops, angles, size, width)
    found: list[Fused | Block] = []
    for position, op in enumerate(ops):
        wires = touched(op)
        # A gate on one wire waits, since the next block on that wire takes it for nothing.
        if position in front.taken or (front.fits[position] and len(wires) == 1):
            continue
        if front.fits[position] and (best := front.best_block(set(wires))):
            found.append(best[0])
            front.take(best[1])
        if position in front.taken:
            continue
        due = [*front.before(position, front.queues if isinstance(op, Measure) else wires), position]
        found += [ops[index] for index in due]
        front.take(due)
    return found + [op for position, op in enumerate(ops) if position not in front.taken]


class _Front:
    """For each wire, the positions of its ops and how many of them are `taken`."""

    def __init__(self, ops: Sequence[Fused], angles: Sequence[Angle], size: int, width: int) -> None:
        self._ops, self._size, self._width = ops, size, width
        self._wires = [frozenset(touched(op)) for op in ops]
        self._costs = [costs.of_gate(op, size) for op in ops]
        self.fits = [
            not isinstance(op, Measure)
            and 0 < len(wires) <= width
            and not any(angles[slot].per_row for slot in slots_of(op))
            for op, wires in zip(ops, self._wires, strict=True)
        ]
        self.taken: set[int] = set()
        self.queues: dict[int, list[int]] = defaultdict(list)
        for position, wires in enumerate(self._wires):
            for wire in wires:
                self.queues[wire].append(position)
        for queue in self.queues.values():
            queue.append(len(ops))
        self._heads = dict.fromkeys(self.queues, 0)

    def take(self, positions: list[int]) -> None:
        self.taken.update(positions)
        for position in positions:
            for wire in self._wires[position]:
                self._heads[wire] += 1

    def before(self, position: int, wires: Iterable[int]) -> list[int]:
        """The one-wire gates that still wait."""
        waiting = []
        for wire in wires:
            queue, head = self.queues[wire], self._heads[wire]
            waiting += queue[head : bisect.bisect_left(queue, position, head)]
        return waiting

    def best_block(self, wires: set[int]) -> tuple[Block, list[int]] | None:
        """Widens `wires` greedily, and returns the block that gains most for its cost, with its positions."""
        best, best_gain = None, costs.min_gain(self._size)
        inside, stops = self._reach(wires)
        while True:
            if any(len(self._wires[position]) > 1 for position in inside):
                block = self._placed(inside)
                if (gain := self._worth(inside) / block.cost(self._size)) > best_gain:
                    best, best_gain = (block, inside), gain
            wider = [wires | self._wires[stop] for stop in stops]
            options = [(w, *self._reach(w)) for w in wider if len(wires) < len(w) <= self._width]
            if not options:
                return best
            wires, inside, stops = max(options, key=lambda one: self._worth(one[1]) / len(one[0]))

    def _worth(self, positions: list[int]) -> float:
        return sum(map(self._costs.__getitem__, positions))

    def _reach(self, wires: set[int]) -> tuple[list[int], list[int]]:
        """The gates that can come next and stay on `wires`, and those that stop them."""
        heads, inside, stops = {wire: self._heads[wire] for wire in wires}, list[int](), []
        while heads and len(inside) < _MOST_GATES:
            position = min(self.queues[wire][head] for wire, head in heads.items())
            if position == len(self._ops):
                break
            on = self._wires[position]
            if self.fits[position] and on <= heads.keys():
                inside.append(position)
                heads.update({wire: heads[wire] + 1 for wire in on})
            else:
                stops += [position] * self.fits[position]
                heads = {wire: head for wire, head in heads.items() if wire not in on}
        return inside, stops

    def _placed(self, inside: list[int]) -> Block:
        wires = sorted(set().union(*(self._wires[position] for position in inside)))
        lowest = max((self._size // _MIN_TAIL).bit_length() - 1 - len(wires), 0)
        tops = [top for top in (0, *wires) if top <= lowest and top + len(wires) <= wires[-1] + 1]
        top = max(tops, key=lambda top: sum(top <= wire < top + len(wires) for wire in wires))
        places = range(top, top + len(wires))
        outside = (wire for wire in wires if wire not in places)
        gates = [op for op in map(self._ops.__getitem__, inside) if not isinstance(op, Measure)]
        return Block(gates, tuple(place if place in wires else next(outside) for place in places), top)
