"""Shortens a program: drops gates that no measurement can see, and merges runs of one-qubit gates."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qml_classifier.engine.program import PAULI, Array, Controls, Fixed, Measure, Op, Rotation, Wires, touched

MAX_TURNS = 8
"""Back ends lay runs side by side, so one very long run must not set the length of all."""

PAULIS = np.stack([PAULI[axis] for axis in "XYZ"])

# What the rest of the circuit can tell about a wire.
_NOTHING, _ITS_BIT, _EVERYTHING = range(3)


def prune(ops: Sequence[Op]) -> list[Op]:
    """Keep the gates that can change a later measurement."""
    if any(isinstance(op, Measure) and op.state is not None for op in ops):
        return list(ops)
    visible: dict[int, int] = defaultdict(int)
    kept: list[Op] = []
    for op in reversed(ops):
        level = _ITS_BIT
        if not isinstance(op, Measure):
            on_targets = max((visible[wire] for wire in op.wires), default=_NOTHING)
            on_controls = max((visible[wire] for wire, _ in op.controls), default=_NOTHING)
            diagonal = op.axis == "Z" if isinstance(op, Rotation) else _is_diagonal(op.matrix)
            if on_controls <= _ITS_BIT and on_targets <= (_ITS_BIT if diagonal else _NOTHING):
                continue
            permutes = isinstance(op, Fixed) and np.count_nonzero(op.matrix) == len(op.matrix)
            if not diagonal and not (permutes and max(on_targets, on_controls) <= _ITS_BIT):
                level = _EVERYTHING
        for wire in touched(op):
            visible[wire] = max(visible[wire], level if wire in op.wires else _ITS_BIT)
        kept.append(op)
    return kept[::-1]


class Turn(NamedTuple):
    r"""$\exp(-i \theta\, n \cdot \sigma / 2)$, for the unit vector $n$ in `axis` and the angle in `slot`."""

    slot: int
    axis: Array

    @property
    def generator(self) -> Array:
        return np.tensordot(self.axis, PAULIS, 1)


@dataclass(eq=False)
class Run:
    """Consecutive gates on one wire under the same controls: the constant `first`, then `turns` in order."""

    wires: Wires
    controls: Controls
    first: Array = field(default_factory=lambda: np.eye(2, dtype=complex))
    turns: list[Turn] = field(default_factory=list)

    def append(self, gate: Rotation | Fixed) -> None:
        if isinstance(gate, Rotation):
            self.turns.append(Turn(gate.slot, np.eye(3)["XYZ".index(gate.axis)]))
            return
        # Moving a constant to the front turns the axes that it passes.
        self.first = gate.matrix @ self.first
        for index, turn in enumerate(self.turns):
            generator = gate.matrix @ turn.generator @ gate.matrix.conj().T
            self.turns[index] = Turn(turn.slot, np.einsum("kab,ba->k", PAULIS, generator).real / 2)

    def pauli(self) -> str | None:
        """The Pauli letter, if the run is that matrix alone or one rotation about it."""
        if len(self.turns) > 1 or (self.turns and not _close(self.first, np.eye(2))):
            return None
        matrix = self.turns[0].generator if self.turns else self.first
        return next((axis for axis, pauli in PAULI.items() if _close(matrix, pauli)), None)


type Fused = Run | Op


def fuse(ops: Sequence[Op], apart: Callable[[Rotation], bool] = lambda _: False) -> list[Fused]:
    """Put every one-wire gate in a `Run`, but for the rotations that `apart` picks."""
    fused: list[Fused] = []
    latest: dict[int, Fused] = {}
    for op in ops:
        item: Fused = op
        if isinstance(op, Measure) or len(op.wires) != 1 or (isinstance(op, Rotation) and apart(op)):
            fused.append(op)
        else:
            controls, run = tuple(sorted(op.controls)), latest.get(op.wires[0])
            if not (
                isinstance(run, Run)
                and (run.wires, run.controls) == (op.wires, controls)
                and all(latest[wire] is run for wire, _ in controls)
                and len(run.turns) < MAX_TURNS
            ):
                fused.append(run := Run(op.wires, controls))
            run.append(op)
            item = run
        latest.update(dict.fromkeys(touched(op), item))
    return [op for op in fused if not isinstance(op, Run) or op.turns or not _close(op.first, np.eye(2))]


def _is_diagonal(matrix: Array) -> bool:
    return np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())


def _close(left: Array, right: Array) -> bool:
    return bool(np.abs(left - right).max() < 1e-14)
