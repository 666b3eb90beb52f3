r"""The 2x2 matrices of all runs at once, and their angles' gradients.

With $\psi$ the state and $\lambda = \partial L / \partial \bar\psi$ just after a run, its *cross matrix* is
$C_{ba} = \sum \psi_b \bar\lambda_a$, summed over rows and over the other wires where the controls hold. A turn
with generator $G$, followed in the run by $S$, has
$\partial L / \partial\theta = \Im \operatorname{tr}(S G S^\dagger C)$.
"""

from collections.abc import Sequence

import numpy as np

from qml_classifier.engine.fusion import Run
from qml_classifier.engine.program import Angle, Array

_IDENTITY = np.eye(2, dtype=complex)[..., None]


class RunMatrices:
    """Runs side by side. Shorter ones are filled up with turns by zero.

    Tables have the shape `(n_turns, 2, 2, n_runs)`, so that NumPy's innermost loop goes over the runs.

    Attributes:
        reads_row: Whether an angle comes from `rows`, whose lanes are then tiles. It follows `shared`, reversed.
    """

    def __init__(self, runs: Sequence[Run], angles: Sequence[Angle], dtype: np.dtype) -> None:
        n_turns, self.n_runs, self._dtype = max(len(run.turns) for run in runs), len(runs), dtype
        self._columns = np.zeros((n_turns, 1, 1, len(runs)), np.intp)
        self._half_scales = np.zeros(self._columns.shape)
        self._generators = np.zeros((n_turns, 2, 2, len(runs)), complex)
        columns = [~angle.column if angle.per_row else angle.column for angle in angles]
        for index, run in enumerate(runs):
            self._columns[..., index] = columns[run.turns[0].slot]
            for place, turn in enumerate(run.turns):
                self._columns[place, ..., index] = columns[turn.slot]
                self._half_scales[place, ..., index] = angles[turn.slot].scale / 2
                self._generators[place, ..., index] = -1j * turn.generator
        self.reads_row = bool((self._columns < 0).any())
        self._weighted = 2 * self._half_scales * self._generators
        # Each run's constant becomes part of its first turn, whose generator is then seen from before it.
        first = np.stack([run.first for run in runs], axis=-1)
        self._at_zero = np.broadcast_to(_IDENTITY, self._generators.shape).copy()
        self._at_zero[0], self._generators[0] = first, np.einsum("abr,bcr->acr", self._generators[0], first)
        self._weighted[0] = np.einsum("bar,bcr,cdr->adr", first.conj(), self._weighted[0], first)

    def evaluate(self, shared: Array, rows: Array) -> tuple[Array, Array]:
        """Returns each run's matrix, and for each turn the product of it and those after it.

        Both start with an axis for the lanes of `rows`, which has length 1 unless `reads_row`.
        """
        table = shared[None]
        if self.reads_row:
            table = np.concatenate([table.repeat(rows.shape[1], 0), rows[::-1].T], axis=1)
        halves = table.take(self._columns, 1) * self._half_scales
        suffixes = np.sin(halves) * self._generators
        suffixes += np.cos(halves) * self._at_zero
        whole = suffixes[:, -1]
        for place in range(len(self._columns) - 2, -1, -1):
            whole = suffixes[:, place] = np.einsum("labr,lbcr->lacr", whole, suffixes[:, place])
        return whole.transpose(0, 3, 1, 2).astype(self._dtype, "C"), suffixes

    def add_gradient(self, suffixes: Array, crosses: Array, d_shared: Array, d_rows: Array) -> None:
        """`crosses` has a row for each tile, with each run's cross matrix flattened."""
        if len(crosses) > len(suffixes):
            crosses = crosses.sum(0)
        by_run = crosses.reshape(len(suffixes), -1, 2, 2).transpose(0, 2, 3, 1).astype(complex, "C")
        terms = np.einsum(
            "ltabr,tbcr,ltdcr,ldar->ltr", suffixes, self._weighted, suffixes.conj(), by_run
        ).real
        if not self.reads_row:
            d_shared += np.bincount(self._columns.ravel(), terms.ravel(), len(d_shared))
            return
        size = len(d_shared) + len(d_rows)
        places = self._columns.ravel() % size + size * np.arange(len(terms))[:, None]
        gradient = np.bincount(places.ravel(), terms.ravel(), size * len(terms)).reshape(-1, size)
        d_shared += gradient[:, : len(d_shared)].sum(0)
        d_rows[::-1] += gradient[:, len(d_shared) :].T
