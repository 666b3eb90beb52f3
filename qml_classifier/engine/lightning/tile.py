"""What the stages of a sweep work on.

A tile is one register of `n_wires + log2(lanes)` wires whose lowest wires count the rows, so one call to
lightning applies a gate to every row. Going backwards, each stage reads its gradients from the ket (the
state) and the bra (its cotangent), and then undoes itself on both.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from qml_classifier.engine.lightning.bindings import Register
from qml_classifier.engine.program import Angle, Array, Program

KEPT_SHARE = 4
"""Matrices and tables are kept with final states that are at least this many times their size."""
_MOST_TABLE_BYTES = 2**21

Undo = tuple[Register, ...]
"""The registers that a stage is undone on."""


class Layout(NamedTuple):
    program: Program
    lanes: int
    real: np.dtype
    complex: np.dtype
    built: dict[Any, Any]
    """What stages of the same form share, so that it does not grow with the depth."""


class Tables(dict[Any, Array]):
    """Tables that are worth using again, up to a fixed size in all."""

    n_bytes = 0

    def offer(self, key: Any, table: Array) -> None:
        if self.n_bytes + table.nbytes <= _MOST_TABLE_BYTES:
            self[key] = table
            self.n_bytes += table.nbytes


@dataclass(slots=True)
class Tile:
    """What stages read and write. Tables over rows have the lanes last, and zeros in unused lanes."""

    ket: Register
    shared: Array
    rows: Array
    columns: Array
    """The columns, or their cotangent, once for the real and once for the imaginary parts."""
    matrices: Any
    """Of the runs."""
    products: list[Array]
    """Of the blocks."""
    shared_tables: Tables
    row_tables: Tables
    bra: Any = None
    bra_is_set: bool = False
    crosses: Any = None
    d_rows: Any = None
    d_shared: Any = None


class Stage(Protocol):
    angles: list[Angle]

    def forward(self, tile: Tile) -> None: ...

    def backward(self, tile: Tile, wanted: bool, undo: Undo) -> None:
        """Add this stage's gradients if `wanted`, and step back to before it."""
