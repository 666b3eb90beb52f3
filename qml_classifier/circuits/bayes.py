r"""Circuits that hold probability tables in their amplitudes.

$R_Y(2 \arcsin \sqrt p)$ on $|0\rangle$ reads 1 with probability $p$. A variable with $K$ values has a
register of $\lceil \log_2 K \rceil$ wires, which spell the value's position, highest bit first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray


def register_size(n_values: int) -> int:
    """The wires that hold a variable with this many values."""
    return max((n_values - 1).bit_length(), 1)


def table_angles(table: NDArray) -> NDArray:
    """The angles that `load_table` takes for P(child | parents), given with shape `(*parents, child)`."""
    padded = np.pad(table, [(0, 2 ** register_size(size) - size) for size in table.shape])
    rows = padded.reshape(-1, padded.shape[-1])
    angles = []
    for bit in range(register_size(table.shape[-1])):
        zero, one = np.sqrt(rows.reshape(len(rows) << bit, 2, -1).sum(axis=2)).T
        angles.append(2 * np.arctan2(one, zero))
    return np.concatenate(angles)


def load_table(angles: Any, parents: Sequence[int], wires: Sequence[int]) -> Any:
    """Rotate each of `wires` given the parents and the wires before it. Returns the angles that are left."""
    for bit, wire in enumerate(wires):
        angles = _rotate(angles, [*parents, *wires[:bit]], wire)
    return angles


def _rotate(angles: Any, controls: Sequence[int], wire: int) -> Any:
    """One RY for each value of `controls`. Returns the angles that are left."""
    count = 2 ** len(controls)
    if controls:
        qml.SelectPauliRot(angles[:count], control_wires=controls, target_wire=wire, rot_axis="Y")
    else:
        qml.RY(angles[0], wire)
    return angles[count:]


@dataclass(frozen=True)
class FilterCircuit:
    r"""Bayes' rule by post-selection. The wires are a counter, one flag, and then the class register.

    The register starts with amplitudes $\sqrt{P(c)}$. Filter $j$ leaves the flag at 0 with probability
    $r_j(c)$, and the flag is then added to the counter, which cannot wrap. So outcome $c < K$ of all wires
    has probability $P(c) \prod_j r_j(c)$, and every other outcome is a discarded shot.
    """

    n_classes: int
    n_filters: int

    @property
    def flag(self) -> int:
        return (self.n_filters - 1).bit_length()

    @property
    def n_wires(self) -> int:
        return self.flag + 1 + register_size(self.n_classes)

    @property
    def n_angles(self) -> int:
        return ((self.n_filters + 1) << register_size(self.n_classes)) - 1

    def angles(self, prior: NDArray, passes: NDArray) -> NDArray:
        """Rows of angles, from `prior` `(classes,)` and $r$ with shape `(filters, classes, rows)`."""
        start, n_rows = table_angles(prior), passes.shape[-1]
        filters = np.zeros((n_rows, self.n_filters, 2 ** register_size(self.n_classes)))
        filters[..., : self.n_classes] = 2 * np.arccos(np.sqrt(passes)).transpose(2, 0, 1)
        return np.hstack([np.broadcast_to(start, (n_rows, len(start))), filters.reshape(n_rows, -1)])

    def apply(self, angles: Any) -> None:
        register = list(range(self.flag + 1, self.n_wires))
        angles = load_table(angles, [], register)
        for done in range(self.n_filters):
            # The count is at most `done`, so higher bits stay 0. Its lowest bit is beside the flag.
            for wire in range(self.flag - done.bit_length(), self.flag):
                qml.ctrl(qml.X(wire), control=range(wire + 1, self.flag + 1))
            angles = _rotate(angles, register, self.flag)


@dataclass(frozen=True)
class NetworkCircuit:
    """A Bayesian network: measuring all wires samples its joint distribution.

    Attributes:
        sizes: The number of values of each variable, parents before their children.
        parents: The positions of each variable's parents, in the order of its table's axes.
    """

    sizes: tuple[int, ...]
    parents: tuple[tuple[int, ...], ...]

    @property
    def registers(self) -> list[range]:
        ends = accumulate(map(register_size, self.sizes), initial=0)
        return [range(start, end) for start, end in pairwise(ends)]

    @property
    def n_wires(self) -> int:
        return sum(map(register_size, self.sizes))

    def angles(self, tables: Sequence[NDArray]) -> NDArray:
        return np.concatenate([table_angles(table) for table in tables])

    def apply(self, angles: Any) -> None:
        registers = self.registers
        for wires, parents in zip(registers, self.parents, strict=True):
            angles = load_table(angles, [wire for parent in parents for wire in registers[parent]], wires)

    def joint(self, probabilities: NDArray) -> NDArray:
        """The outcomes of all wires as an array with one axis for each variable."""
        padded = probabilities.reshape([2 ** len(wires) for wires in self.registers])
        return padded[tuple(map(slice, self.sizes))]
