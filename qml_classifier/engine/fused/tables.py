"""Collects the tables that `layout` describes."""

from collections.abc import Sequence

import numpy as np

from qml_classifier.engine.fused import layout
from qml_classifier.engine.fused.layout import NO_COLUMN, Plan
from qml_classifier.engine.fused.steps import Spin
from qml_classifier.engine.program import Angle, Array


class Tables:
    """A plan in the making.

    Attributes:
        row_angles: For the column and scale of each angle that differs by row, its place among the sines.
        first_ops: For each kind of angle, the earliest op that has one.
    """

    def __init__(self) -> None:
        self.passes: list[tuple[int, ...]] = []
        self.ops: list[tuple[int, ...]] = []
        self.row_angles: dict[tuple[int, float], int] = {}
        self.first_ops: dict[Angle, int] = {}
        self.n_pairs = self.n_nodes = self.n_slots = self._n_entries = self._n_reals = 0
        self._turns: list[tuple[float, ...]] = []
        self._places: dict[bytes, int] = {}
        self._matrices: list[Array] = []
        self._slot_columns: list[Array] = []
        self._slot_signs: list[Array] = []

    def add_list(self, *columns: Array) -> int:
        """Returns where the entries begin. Equal lists are stored once."""
        entries = np.column_stack(columns).astype(np.int32)
        place = self._places.setdefault(entries.tobytes(), self._n_entries)
        self._n_entries += entries.size * (place == self._n_entries)
        return place

    def add_op(
        self,
        code: int,
        columns: Sequence[Array],
        blocks: tuple[int, int] = (0, 0),
        argument: int = 0,
        spins: Sequence[Spin] = (),
    ) -> None:
        """`blocks` is the op's mask and value. Its slot is the next that is added."""
        first = first_shared = len(self._turns)
        for axis, angle, offset in spins:
            column, scale, trig = (
                (angle.column, angle.scale, NO_COLUMN) if angle else (NO_COLUMN, 0.0, NO_COLUMN)
            )
            if angle:
                self.first_ops.setdefault(angle._replace(column=0, scale=1.0), len(self.ops))
            if angle and angle.per_row:
                trig = self.row_angles.setdefault((column, scale), len(self.row_angles))
                first_shared = len(self._turns) + 1
            self._turns.append((column, trig, *axis, scale, offset))
        entries = self.add_list(*columns), len(columns[0]), len(columns)
        self.ops.append(
            (code, *entries, *blocks, argument, self.n_slots, first, first_shared, len(self._turns))
        )

    def add_matrix(self, matrix: Array) -> int:
        self._matrices.append(np.stack([matrix, matrix.conj().T]).ravel().view(float))
        self._n_reals += self._matrices[-1].size
        return self._n_reals - self._matrices[-1].size

    def add_slots(self, columns: Array, signs: Array | float) -> None:
        self._slot_columns.append(columns)
        self._slot_signs.append(np.broadcast_to(signs, columns.shape))
        self.n_slots += len(columns)

    def plan(self, dtype: np.dtype, lane_wires: int, n_bits: int, local_bits: int, idle_wires: int) -> Plan:
        return Plan(
            np.array(self.passes, layout.PASS),
            np.array(self.ops, layout.OP),
            np.array(self._turns, layout.TURN_RECORD),
            np.frombuffer(bytearray().join(self._places), np.int32),
            np.concatenate([np.zeros(0), *self._matrices], dtype=dtype),
            np.concatenate(self._slot_columns, dtype=np.int64),
            np.concatenate(self._slot_signs, dtype=dtype),
            *(lane_wires, n_bits, local_bits, idle_wires, self.n_pairs, self.n_nodes),
        )
