"""The checks of a program's two tables on the host, and their errors."""

import math
from typing import Any

import numpy as np

from qml_classifier.engine.encoding import BadRow
from qml_classifier.engine.program import Array, Program, Rotation


def check_finite(rows: Array, n_features: int, also: Any = ()) -> None:
    """Raise `BadRow` for NaN or infinity in the first `n_features` columns, or in the columns `also`."""
    finite = np.isfinite(rows)
    if np.count_nonzero(finite) == finite.size:
        return
    bad = ~finite
    if bad[:, :n_features].any():
        row, feature = np.argwhere(bad[:, :n_features])[0]
        raise BadRow(int(row), f"has {rows[row, feature]} in feature {feature}.")
    if len(failed := np.flatnonzero(bad[:, list(also)].any(1))):
        raise BadRow(int(failed[0]), "gives NaN or infinity in the circuit's arithmetic, or a weight does.")


class TableValidator:
    """Validates the tables of `program`, whose rows start with `feature_count` inputs. `Encoder` checks the norms.

    Attributes:
        read_columns: The columns that the program reads, of `rows` under True and of `shared` under False.
    """

    def __init__(self, program: Program, feature_count: int) -> None:
        self.program, self.feature_count = program, feature_count
        self.read_columns: dict[bool, list[int]] = {True: [], False: []}
        for angle in (program.angles[op.slot] for op in program.ops if isinstance(op, Rotation)):
            self.read_columns[angle.per_row].append(angle.column)
        for block in program.amplitudes:
            self.read_columns[block.per_row] += block.columns.tolist()

    def validate(self, rows: Array, shared: Array) -> None:
        """Raise `ValueError` for an invalid weight, or `BadRow` for an invalid row."""
        read, bits = self.read_columns, self.program.bits
        if not math.isfinite(np.vdot(shared, shared)) and not np.isfinite(shared[read[False]]).all():
            raise ValueError(
                "A weight of the circuit, or an angle computed from the weights, is NaN or infinite. "
                "If training diverged, lower the learning rate."
            )
        check_finite(rows, self.feature_count, read[True])
        if bits and not (valid := np.isin(rows[:, bits], (0, 1)).all(1)).all():
            raise BadRow(int(valid.argmin()), "sets a basis state, so it must hold only 0 and 1.")
