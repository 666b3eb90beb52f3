r"""Rewrites rotations about a Pauli matrix on each of two wires, or *couplings*, so that they share phase tables.

Each becomes a ZZ rotation between one-wire basis changes, which cancel along a chain of the same kind. Couplings
that commute on one pair, such as XX, YY and ZZ, then get a common basis: $\exp(-i \pi X X / 4)$ turns $XY$, $YX$
and $ZZ$ into products of $Z$ all at once, and a constant *frame* on each wire turns any such set into those three.
"""

import dataclasses
import functools
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from qml_classifier.engine.lightning.bindings import QUARTER_XX
from qml_classifier.engine.lightning.products import widened
from qml_classifier.engine.program import (
    PAULI,
    Angle,
    Array,
    Fixed,
    Gate,
    Op,
    Program,
    Rotation,
    Wires,
    around_z,
    touched,
)

_IDENTITY = np.eye(2, dtype=complex)
_PARTNERS = {"X": "Y", "Y": "X", "Z": "Z"}
_WORDS = {first + second: np.kron(PAULI[first], PAULI[second]) for first in PAULI for second in PAULI}
_MOST_WRAPS = 2
_TOLERANCE = 1e-13


class _Coupling(NamedTuple):
    """A rotation's `slot`, and for each wire the product of the constants since the first rotation."""

    slot: int
    passed: list[Array]

    def axis(self, side: int) -> Array:
        """What it turns about on one wire, seen from before the first rotation."""
        return self.passed[side].conj().T @ PAULI["Z"] @ self.passed[side]


def with_diagonal_couplings(program: Program) -> Program | None:
    """The same circuit, with a new angle for each rotation that changed, or None if there is none."""
    angles = list(program.angles)
    ops = _merged(_unwrapped(program.ops, angles), angles)
    is_changed = len(angles) > len(program.angles)
    return dataclasses.replace(program, ops=tuple(ops), angles=tuple(angles)) if is_changed else None


def _unwrapped(ops: Sequence[Op], angles: list[Angle]) -> list[Op]:
    """Finds the couplings that are written as a one-wire rotation between gates such as CNOT."""
    done: list[Op] = []
    ahead = deque(ops)
    while ahead:
        op = ahead.popleft()
        for depth in range(min(_MOST_WRAPS, len(done), len(ahead)), 0, -1):
            if gates := _coupling(done[-depth:], op, [ahead[i] for i in range(depth)], angles):
                done[-depth:] = gates
                for _ in range(depth):
                    ahead.popleft()
                break
        else:
            done.append(op)
    return done


def _coupling(before: list[Op], turn: Op, after: list[Op], angles: list[Angle]) -> list[Gate]:
    """The coupling that these gates amount to, or no gates."""
    if not isinstance(turn, Rotation) or len(turn.wires) != 1 or turn.controls:
        return []
    wires = touched(before[0])
    wraps = [op for op in before + after if isinstance(op, Fixed) and set(touched(op)) == set(wires)]
    if len(wires) != 2 or turn.wires[0] not in wires or len(wraps) < len(before + after):
        return []
    matrices = [widened(op.matrix, op, wires) for op in reversed(wraps)]
    leave, enter = (
        functools.reduce(np.matmul, half) for half in (matrices[: len(after)], matrices[len(after) :])
    )
    generator = leave @ widened(PAULI[turn.axis], turn, wires) @ enter
    word = max(_WORDS, key=lambda word: abs(np.vdot(_WORDS[word], generator)))
    sign = _sign(generator, _WORDS[word])
    if not sign or _sign(leave @ enter, np.eye(4)) != 1:
        return []
    return around_z(word, wires, _about_z(wires, angles[turn.slot], sign, angles))


def _about_z(wires: Wires, angle: Angle, sign: float, angles: list[Angle]) -> Rotation:
    angles.append(angle._replace(scale=sign * angle.scale))
    return Rotation("Z", wires, (), len(angles) - 1)


def _merged(ops: Sequence[Op], angles: list[Angle]) -> list[Op]:
    ahead: dict[int, deque[int]] = defaultdict(deque)
    for position, op in enumerate(ops):
        for wire in touched(op):
            ahead[wire].append(position)
    merged: list[Op] = []
    taken: set[int] = set()
    plain: set[int] = set()  # Stretches about one axis, which need no second search.
    # The constants on a wire that has had nothing else since a merged pair.
    after_pair: dict[int, Array] = {}
    for position, op in enumerate(ops):
        for wire in touched(op):
            ahead[wire].popleft()
        if position in taken:
            continue
        couplings, inside = (
            _commuting(ops, op, ahead) if _is_coupling(op) and position not in plain else ([], [])
        )
        if frames := _frames(couplings, [after_pair.get(wire) for wire in op.wires]):
            taken.update(inside)
            merged += [Fixed(frame, (wire,)) for frame, wire in zip(frames, op.wires, strict=True)]
            merged.append(Fixed(QUARTER_XX, op.wires))
            merged += [_diagonal(one, frames, op.wires, angles) for one in couplings]
            merged.append(Fixed(QUARTER_XX.conj(), op.wires))
            for wire, frame, passed in zip(op.wires, frames, couplings[-1].passed, strict=True):
                after_pair[wire] = passed @ frame.conj().T
                merged.append(Fixed(after_pair[wire], (wire,)))
            continue
        plain.update(inside)
        merged.append(op)
        for wire in after_pair.keys() & touched(op):
            before = after_pair.pop(wire)
            if (matrix := _constant(op)) is not None:
                after_pair[wire] = matrix @ before
    return merged


def _is_coupling(op: Op) -> TypeGuard[Rotation]:
    return isinstance(op, Rotation) and len(op.wires) == 2 and not op.controls


def _constant(op: Op) -> Array | None:
    return op.matrix if isinstance(op, Fixed) and len(op.wires) == 1 and not op.controls else None


def _commuting(
    ops: Sequence[Op], first: Rotation, ahead: dict[int, deque[int]]
) -> tuple[list[_Coupling], list[int]]:
    """The rotations from `first` on that commute and have only constants between them, and all their positions."""
    couplings, inside = [_Coupling(first.slot, [_IDENTITY, _IDENTITY])], list[int]()
    kinds, streams = couplings.copy(), [iter(ahead[wire]) for wire in first.wires]
    while True:
        passed, constants, ends = couplings[-1].passed.copy(), [], []
        for side, stream in enumerate(streams):
            for position in stream:
                if (matrix := _constant(ops[position])) is None:
                    ends.append(position)
                    break
                passed[side] = matrix @ passed[side]
                constants.append(position)
        if len(ends) < 2 or ends[0] != ends[1] or not _is_coupling(op := ops[ends[0]]):
            return couplings, inside
        coupling = _Coupling(op.slot, passed)
        if all(_are_across(coupling, kind) for kind in kinds):
            kinds.append(coupling)
        elif not any(_are_along(coupling, kind) for kind in kinds):
            return couplings, inside
        couplings.append(coupling)
        inside += [*constants, ends[0]]


def _are_across(one: _Coupling, other: _Coupling) -> bool:
    return all(abs(np.vdot(one.axis(side), other.axis(side))) < _TOLERANCE for side in (0, 1))


def _are_along(one: _Coupling, other: _Coupling) -> bool:
    return all(_sign(one.axis(side), other.axis(side)) for side in (0, 1))


def _sign(left: Array, right: Array) -> int:
    """1 or -1 if that times `right` is `left`, or else 0."""
    return next((sign for sign in (1, -1) if np.abs(left - sign * right).max() < _TOLERANCE), 0)


def _frames(couplings: list[_Coupling], before: list[Array | None]) -> list[Array]:
    """A frame for each wire, or none if all rotations are about one axis.

    Where it can, one frame cancels the constants `before` it, so that a chain of pairs needs no gates between.
    """
    second = next((one for one in couplings[1:] if _are_across(one, couplings[0])), None)
    if second is None:
        return []
    axes = [[couplings[0].axis(side), second.axis(side)] for side in (0, 1)]
    for side, constant in enumerate(before):
        if constant is None:
            continue
        seen = [constant.conj().T @ axis @ constant for axis in axes[side]]
        letters = [letter for axis in seen for letter in PAULI if _sign(axis, PAULI[letter])]
        if len(letters) == 2:
            other = _frame(axes[1 - side], [_PARTNERS[letter] for letter in letters])
            return [other, constant.conj().T] if side else [constant.conj().T, other]
    return [_frame(axes[0], "ZX"), _frame(axes[1], "ZY")]


def _frame(axes: list[Array], letters: Sequence[str]) -> Array:
    """The unitary that turns two perpendicular axes into the Pauli matrices of `letters`."""

    def basis(first: Array, second: Array) -> Array:
        up = np.linalg.eigh(first).eigenvectors[:, 1]
        return np.column_stack([up, second @ up])

    return basis(*(PAULI[letter] for letter in letters)) @ basis(*axes).conj().T


def _diagonal(coupling: _Coupling, frames: list[Array], wires: Wires, angles: list[Angle]) -> Rotation:
    """What `coupling` becomes in the merged basis. Its angle is added to `angles`."""
    first, second = (frame @ coupling.axis(side) @ frame.conj().T for side, frame in enumerate(frames))
    diagonal = (QUARTER_XX @ np.kron(first, second) @ QUARTER_XX.conj()).diagonal().real.round()
    sides = tuple(side for side, entry in enumerate(diagonal[[2, 1]]) if entry != diagonal[0])
    return _about_z(tuple(wires[side] for side in sides), angles[coupling.slot], float(diagonal[0]), angles)
