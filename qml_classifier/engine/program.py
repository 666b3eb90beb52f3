r"""The flat program that tracing makes and every back end runs.

Wires are numbered from 0, and wire 0 is the most significant bit of a basis state, as in PennyLane.

A program holds no values. It reads them from two real tables: `rows`, of shape `(n_rows, width)`, has the
inputs and what is computed from them, and the vector `shared` has the weights and what is computed from
those alone. It writes a table of *columns*, each an expectation that is linear in the state's probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Wires = tuple[int, ...]
type Controls = tuple[tuple[int, bool], ...]
"""Pairs of a wire and the value that it must have."""

PAULI = {
    "X": np.array([[0, 1], [1, 0]], complex),
    "Y": np.array([[0, -1j], [1j, 0]], complex),
    "Z": np.array([[1, 0], [0, -1]], complex),
}
TO_Z_BASIS = {
    "X": np.array([[1, 1], [1, -1]], complex) / np.sqrt(2),
    "Y": np.array([[1, -1j], [1, 1j]], complex) / np.sqrt(2),
    "Z": np.eye(2, dtype=complex),
}
r"""For each Pauli matrix $P$, the $B$ with $P = B^\dagger Z B$."""


class Untraceable(Exception):
    """The circuit is no fixed program. The message completes "it is not traced because ..."."""


class Angle(NamedTuple):
    """`scale` times one entry of `rows` or of `shared`. It is `learned` if it depends on the weights."""

    per_row: bool
    learned: bool
    column: int
    scale: float = 1.0


@dataclass(frozen=True)
class Rotation:
    r"""$\exp(-i \theta P / 2)$ where the controls hold, with $\theta$ the program's angle number `slot`.

    $P$ is `axis` on each of `wires`. Only Z may have several wires, or none, which makes a phase.
    """

    axis: str
    wires: Wires
    controls: Controls
    slot: int


@dataclass(frozen=True, eq=False)
class Fixed:
    """A constant unitary on `wires` where the controls hold."""

    matrix: Array
    wires: Wires
    controls: Controls = ()


@dataclass(frozen=True)
class Measure:
    r"""Reads columns from the probabilities and leaves the state as it is. One circuit on hardware.

    Attributes:
        parities: A column and the wires of its $\langle Z \otimes \dots \otimes Z\rangle$.
        marginals: The first of $2^k$ columns and the $k$ wires whose distribution they hold.
        state: If given, this measurement is the program's only one, and the columns are the real and
            imaginary parts of each amplitude, with the wires in this order. No hardware can do that.
    """

    parities: tuple[tuple[int, Wires], ...]
    marginals: tuple[tuple[int, Wires], ...]
    state: Wires | None = None

    @property
    def wires(self) -> Wires:
        probed = {wire for _, wires in self.parities + self.marginals for wire in wires}
        return tuple(sorted(self.state or probed))

    def renumbered(self, number: Callable[[int], int]) -> "Measure":
        parities, marginals = (
            tuple((column, tuple(map(number, wires))) for column, wires in probes)
            for probes in (self.parities, self.marginals)
        )
        return Measure(parities, marginals, self.state and tuple(map(number, self.state)))


type Gate = Rotation | Fixed
type Op = Gate | Measure


@dataclass(frozen=True, eq=False)
class Amplitudes:
    """The real starting state of `n_wires` wires: entries of one table, then `pad` up to the full length.

    Unless it is to `normalize`, `validate` refuses a norm other than 1.
    """

    n_wires: int
    per_row: bool
    learned: bool
    columns: Array
    pad: float
    normalize: bool
    validate: bool = True


@dataclass(frozen=True, eq=False)
class Program:
    """A circuit for one row.

    Attributes:
        amplitudes: Starting states of the first wires, in order. The other wires start at 0.
        angles: One for each rotation, so that gates which share a weight can be shifted apart.
        bits: Columns of `rows` that set a basis state, and so must be 0 or 1.
    """

    n_wires: int
    amplitudes: tuple[Amplitudes, ...]
    ops: tuple[Op, ...]
    angles: tuple[Angle, ...]
    n_columns: int
    bits: tuple[int, ...] = ()

    @property
    def n_prepared(self) -> int:
        return sum(block.n_wires for block in self.amplitudes)

    @property
    def reads_state(self) -> bool:
        return self.measures[0].state is not None

    @property
    def measures(self) -> list[Measure]:
        return [op for op in self.ops if isinstance(op, Measure)]


class Needs(NamedTuple):
    """Which gradients are asked for."""

    inputs: bool
    weights: bool

    def wants(self, value: Angle | Amplitudes) -> bool:
        return (self.inputs and value.per_row) or (self.weights and value.learned)


def touched(op: Any) -> Wires:
    """Every wire that `op` reads or changes."""
    return op.wires if isinstance(op, Measure) else op.wires + tuple(wire for wire, _ in op.controls)


def rotation_matrix(axis: str, angle: float) -> Array:
    return np.cos(angle / 2) * np.eye(2) - 1j * np.sin(angle / 2) * PAULI[axis]


def around_z(axes: str, wires: Wires, middle: Gate) -> list[Gate]:
    """Conjugate a diagonal gate so that it turns about `axes` where it turned about Z."""
    changes = [(TO_Z_BASIS[axis], wire) for axis, wire in zip(axes, wires, strict=True) if axis != "Z"]
    before = [Fixed(matrix, (wire,)) for matrix, wire in changes]
    after = [Fixed(matrix.conj().T, (wire,)) for matrix, wire in changes]
    return [*before, middle, *after]
