"""Puts a program's gates into groups, one for each stage, in the way that should take least time."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from qml_classifier.engine.fusion import Fused, Run, fuse
from qml_classifier.engine.lightning import costs
from qml_classifier.engine.lightning.blocks import Block, slots_of, with_blocks
from qml_classifier.engine.lightning.couplings import with_diagonal_couplings
from qml_classifier.engine.lightning.phases import Phases
from qml_classifier.engine.lightning.readings import Reading, StateReading
from qml_classifier.engine.lightning.stages import Constants, ControlledRun, Layer, Product
from qml_classifier.engine.program import Measure, Op, Program, Rotation, around_z, touched

_MOST_CHECKPOINTS = 8
"""A fixed number, so that memory does not grow with the depth."""
_MIN_SAVING = 0.08
"""The share of a step that checkpoints must save to be worth their memory."""


class Plan(NamedTuple):
    """A form of the program, and its stages.

    Attributes:
        checkpoints: The numbers of stages after which the state is worth keeping for the backward pass.
    """

    program: Program
    groups: list[list[Any]]
    checkpoints: tuple[int, ...]
    cost: float


class Planner:
    """Holds equivalent forms of `program`, fused for tiles of many rows or, with `one_row`, of just one."""

    def __init__(self, program: Program, one_row: bool) -> None:
        forms = program, with_diagonal_couplings(program)
        self._forms = [(form, _fused(form, one_row)) for form in forms if form]

    def plan(self, size: int) -> Plan:
        """For tiles of `size` amplitudes. Blocks pay one by one, yet can break up the layers around them."""
        plans = []
        for form, ops in self._forms:
            orders = (with_blocks(ops, form.angles, size, width) for width in (1, costs.MAX_BLOCK_WIRES))
            plans.append(_priced(form, _grouped(ops), size))
            plans += [_priced(form, _grouped(order), size) for order in orders]
        return _cheapest(plans)


def _cheapest(plans: list[Plan]) -> Plan:
    return min(plans, key=lambda plan: plan.cost)


def state_read_by(index: int, kind: Any) -> int:
    """The number of stages that lead to the state from which stage `index` reads its gradients."""
    return index + (kind is not Phases)


def _fused(program: Program, one_row: bool) -> list[Fused]:
    """Lightning gives all rows the same gate, so a rotation that differs between them becomes a diagonal one."""

    def differs(gate: Rotation) -> bool:
        return program.angles[gate.slot].per_row and not one_row

    ops: list[Op] = []
    for op in program.ops:
        if isinstance(op, Rotation) and differs(op) and op.axis != "Z":
            ops += around_z(op.axis, op.wires, Rotation("Z", op.wires, op.controls, op.slot))
        else:
            ops.append(op)
    # Controlled rotations about Z are quicker together, as phases, than one by one.
    return fuse(ops, apart=lambda gate: differs(gate) or (gate.axis == "Z" and bool(gate.controls)))


def kind_of(op: Fused | Block) -> Any:
    if isinstance(op, Run) and op.turns:
        return ControlledRun if op.controls else Layer
    if isinstance(op, Block):
        return Product
    if isinstance(op, Rotation):
        return Phases
    if isinstance(op, Measure):
        return Reading if op.state is None else StateReading
    return Constants


def _grouped(ops: Sequence[Fused | Block]) -> list[list[Any]]:
    """Move each op to the earliest group of its kind that it can reach."""
    groups: list[list[Any]] = []
    of_kind: dict[Any, list[int]] = defaultdict(list)
    latest: dict[int, int] = defaultdict(lambda: -1)
    for op in ops:
        kind = kind_of(op)
        # A layer holds one run for each wire. Constants keep their order, and phases commute.
        earliest = max(latest[wire] for wire in (-1, *touched(op))) + (kind is Layer)
        place = bisect.bisect_left(of_kind[kind], earliest)
        if kind in (ControlledRun, Product, Reading) or place == len(of_kind[kind]):
            place = len(of_kind[kind])
            of_kind[kind].append(len(groups))
            groups.append([])
        groups[of_kind[kind][place]].append(op)
        latest.update(dict.fromkeys(touched(op), of_kind[kind][place]))
    for index in of_kind[Layer]:
        groups[index].sort(key=lambda run: run.wires)
    return groups


def _priced(program: Program, groups: list[list[Any]], size: int) -> Plan:
    prices, read, last = [], set[int](), len(groups) - 1
    reach = last  # Before this stage, checkpoints hold every state that the weights' gradients need.
    for index, group in enumerate(groups):
        kind, gates = kind_of(group[0]), group[0].gates if isinstance(group[0], Block) else group
        learns = any(program.angles[slot].learned for gate in gates for slot in slots_of(gate))
        if kind is Product:
            prices.append(group[0].cost(size))
        else:
            own = {Layer: costs.LAYER, Phases: costs.LEARNED_PHASES if learns else costs.PHASES}.get(
                kind, (0, 0)
            )
            prices.append(costs.scaled(own, size) + sum(costs.of_gate(op, size, True) for op in group))
        state = state_read_by(index, kind)
        if index < reach and (kind in (Reading, StateReading) or (learns and state not in read)):
            if learns and state < last and len(read) < _MOST_CHECKPOINTS:
                read.add(state)
            else:
                reach = index
    saving = costs.UNDO_SHARE * sum(prices[min(read, default=reach) : reach + 1])
    saving -= len(read) * costs.scaled(costs.CHECKPOINT, size)
    total = sum(prices) + costs.RUN_MATRICES * any(kind_of(op) in (Layer, ControlledRun) for op, *_ in groups)
    if not read or saving < _MIN_SAVING * total:
        return Plan(program, groups, (), total)
    return Plan(program, groups, tuple(sorted(read)), total - saving)
