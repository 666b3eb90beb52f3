"""Rewrites a program in the kernel's gate set, on the bits that its wires occupy."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qml_classifier.engine.fused import layout
from qml_classifier.engine.fusion import PAULIS, Run, fuse
from qml_classifier.engine.program import (
    PAULI,
    Angle,
    Array,
    Controls,
    Fixed,
    Op,
    Program,
    Rotation,
    Wires,
    touched,
)

Z_AXIS = np.array([0.0, 0.0, 1.0])
_AXIS_CODES = {"X": layout.TURN_X, "Y": layout.TURN_Y, "Z": layout.TURN_Z}
_NEGLIGIBLE = 1e-14

COSTS = {
    layout.TURN: 60,
    layout.TURN_X: 34,
    layout.TURN_Y: 34,
    layout.TURN_Z: 10,
    layout.PHASE: 10,
    layout.FLIP: 0,
}
"""The time for two amplitudes, forwards and back, in multiply-adds. Diagonal gates usually share a sweep."""
_PAIR_COST = 160
_FEWEST_WIRES_TO_GROUP = 6
"""On fewer, building a pair's matrix or a tree of phases is too large a part of the work."""


class Spin(NamedTuple):
    """A rotation about `axis` by `angle`, or by the constant `offset`."""

    axis: Array
    angle: Angle | None
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Step:
    """One op of the kernel.

    Attributes:
        detail: A dense matrix, the lane bit of a swap, the steps of a pair or a triple, or a `Measure`.
        parts: The same gate as rotations about X, Y and Z, if it may be taken apart as one of a layer.
    """

    code: int
    wires: Wires
    controls: Controls = ()
    spins: tuple[Spin, ...] = ()
    detail: Any = None
    parts: tuple["Step", ...] = ()

    def renumbered(self, bits: Any) -> "Step":
        """The same step on `bits[wire]` for each wire."""
        return replace(
            self,
            wires=tuple(bits[wire] for wire in self.wires),
            controls=tuple((bits[wire], value) for wire, value in self.controls),
            detail=self.detail.renumbered(bits.__getitem__) if self.code == layout.PARITY else self.detail,
            parts=tuple(part.renumbered(bits) for part in self.parts),
        )

    @property
    def bits(self) -> Wires:
        """What it reads or changes, once it is placed."""
        return (*touched(self), *([-1 - self.detail] if self.code == layout.LANE_SWAP else []))

    @property
    def negates(self) -> bool:
        return self.code == layout.PHASE and abs(abs(self.spins[0].offset) - 2 * np.pi) < _NEGLIGIBLE


def to_steps(program: Program) -> list[Step]:
    keeps_phase = program.reads_state
    steps: list[Step] = []
    for op in fuse(list(_with_ladders(program.ops))):
        if isinstance(op, Run):
            steps += _run_steps(op, program.angles, keeps_phase)
        elif isinstance(op, Rotation):
            steps.append(Step(layout.PHASE, (), op.controls, (Spin(Z_AXIS, program.angles[op.slot]),)))
        elif isinstance(op, Fixed):
            steps.append(Step(layout.DENSE, op.wires, op.controls, detail=op.matrix))
        else:
            steps.append(Step(layout.PARITY, op.wires, detail=op))
    if program.n_wires < _FEWEST_WIRES_TO_GROUP:
        return steps
    return list(_with_parts(_with_pairs(steps), program.n_prepared))


def widest_gate(steps: Sequence[Step]) -> int:
    return max((len(touched(step)) for step in steps if step.code != layout.PARITY), default=0)


def place(steps: Sequence[Step], n_wires: int, lane_wires: int) -> list[Step]:
    """Renumber wires as bits of the amplitude index, from the lowest up, with lane bit `j` numbered `-1 - j`.

    A gate's wires are first swapped out of the lanes, each for the wire whose next gate is furthest off.
    """
    positions = [n_wires - 1 - wire for wire in range(n_wires)]
    bits = [position - lane_wires if position >= lane_wires else -1 - position for position in positions]
    uses: dict[int, list[int]] = defaultdict(list)
    for time, step in enumerate(steps):
        for wire in touched(step) if step.code != layout.PARITY else ():
            uses[wire].append(time)

    def next_use(wire: int, time: int) -> int:
        index = bisect.bisect_left(uses[wire], time)
        return uses[wire][index] if index < len(uses[wire]) else len(steps)

    placed = []
    for time, step in enumerate(steps):
        if step.code != layout.PARITY:
            for wire in touched(step):
                if bits[wire] < 0:
                    others = (other for other in range(n_wires) if bits[other] >= 0)
                    other = max(others, key=lambda other: next_use(other, time))
                    placed.append(Step(layout.LANE_SWAP, (bits[other],), detail=-1 - bits[wire]))
                    bits[wire], bits[other] = bits[other], bits[wire]
        placed.append(step.renumbered(bits))
    return placed


def _with_pairs(steps: list[Step]) -> list[Step]:
    """Replace each stretch of steps on the same two wires with a PAIR, where that is quicker."""
    growing: dict[
        int, list[int]
    ] = {}  # For each wire, the positions of the stretch that it last took part in.
    stretches: dict[int, list[int]] = {}  # By the position of their first step on both wires.
    anchors: dict[int, int] = {}
    for position, step in enumerate(steps):
        wires = touched(step)
        if step.code not in COSTS or len(wires) not in (1, 2):
            for wire in wires:
                growing.pop(wire, None)
                anchors.pop(wire, None)
            continue
        if len(wires) == 2 and anchors.get(wires[0], -1) != anchors.get(wires[1]):
            stretches[position] = [
                at for wire in wires if wire not in anchors for at in growing.get(wire, ())
            ]
            growing.update(dict.fromkeys(wires, stretches[position]))
            anchors.update(dict.fromkeys(wires, position))
        growing.setdefault(wires[0], []).append(position)

    merged = dict(enumerate(steps))
    for anchor, positions in stretches.items():
        if sum(COSTS[steps[at].code] >> len(steps[at].controls) for at in positions) > _PAIR_COST:
            wires = touched(steps[anchor])
            # In the matrix, the two wires are the high bits of an entry's address.
            inner = [merged.pop(at).renumbered(dict(zip(wires, (3, 2), strict=True))) for at in positions]
            merged[anchor] = Step(layout.PAIR, wires, detail=inner)
    return [merged[position] for position in sorted(merged)]


def _with_parts(steps: Sequence[Step], n_prepared: int) -> Iterator[Step]:
    """The first gate on a wire that is still 0 stays whole, since it acts on few amplitudes."""
    started = set(range(n_prepared))
    for step in steps:
        is_plain = step.code in (layout.TURN, layout.TURN_X, layout.TURN_Y) and not step.controls
        parts = _parts(step) if is_plain and step.wires[0] in started else ()
        if parts and all(part.code == layout.TURN_Z for part in parts):
            yield from parts
        else:
            yield replace(step, parts=parts) if parts else step
        started.update(step.wires)


def _parts(step: Step) -> tuple[Step, ...]:
    """Empty if an angle turns about another axis."""
    spins = [part for spin in step.spins for part in ([spin] if spin.angle else _euler(spin))]
    if any(np.count_nonzero(np.abs(spin.axis) > _NEGLIGIBLE) > 1 for spin in spins):
        return ()
    alike = itertools.groupby(spins, lambda spin: "XYZ"[np.abs(spin.axis).argmax()])
    return tuple(Step(_AXIS_CODES[letter], step.wires, spins=tuple(same)) for letter, same in alike)


def _euler(constant: Spin) -> list[Spin]:
    """A constant rotation as rotations about Z, Y and Z, unless it is about one axis already."""
    if np.count_nonzero(np.abs(constant.axis) > _NEGLIGIBLE) == 1:
        return [constant]
    w, (x, y, z) = np.cos(constant.offset / 2), np.sin(constant.offset / 2) * constant.axis
    total, difference = np.arctan2(z, w), np.arctan2(x, y)
    angles = total + difference, 2 * np.arctan2(np.hypot(x, y), np.hypot(w, z)), total - difference
    spins = (Spin(axis, None, angle) for axis, angle in zip(np.eye(3)[[2, 1, 2]], angles, strict=True))
    return [spin for spin in spins if abs(spin.offset) > _NEGLIGIBLE]


def _with_ladders(ops: Sequence[Op]) -> Iterator[Op]:
    """A rotation about a parity is a plain one between CNOTs, which the kernel gets for nothing."""
    for op in ops:
        if isinstance(op, Rotation) and len(op.wires) > 1:
            ladder = [Fixed(PAULI["X"], op.wires[-1:], ((wire, True),)) for wire in op.wires[:-1]]
            yield from ladder
            yield replace(op, wires=op.wires[-1:])
            yield from reversed(ladder)
        else:
            yield op


def _run_steps(run: Run, angles: Sequence[Angle], keeps_phase: bool) -> Iterator[Step]:
    """A run's constant is a phase times a rotation. The phase shows only under controls or in the state."""
    first, letter = run.first, run.pauli()
    if not run.turns and letter == "X":
        yield Step(layout.FLIP, run.wires, run.controls)
        return
    if not run.turns and abs(first[0, 1]) < _NEGLIGIBLE:
        phase = np.angle(first[0, 0])
        yield from _phase((*run.controls, (run.wires[0], True)), np.angle(first[1, 1] / first[0, 0]))
    else:
        phase = np.angle(np.linalg.det(first)) / 2
        special = first * np.exp(-1j * phase)
        sines = -np.einsum("kab,ba->k", PAULIS, special).imag / 2
        sine, cosine = np.linalg.norm(sines), np.trace(special).real / 2
        spins = [Spin(turn.axis, angles[turn.slot]) for turn in run.turns]
        if sine > _NEGLIGIBLE:
            spins.insert(0, Spin(sines / sine, None, 2 * np.arctan2(sine, cosine)))
        elif cosine < 0:
            phase += np.pi
        code = _AXIS_CODES[letter] if run.turns and letter else layout.TURN
        yield Step(code, run.wires, run.controls, tuple(spins))
    if run.controls or keeps_phase:
        yield from _phase(run.controls, phase)


def _phase(controls: Controls, phase: float) -> Iterator[Step]:
    if abs(phase) > _NEGLIGIBLE:
        yield Step(layout.PHASE, (), controls, (Spin(Z_AXIS, None, -2 * phase),))
