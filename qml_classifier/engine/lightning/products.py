r"""The matrix of a block, and its angles' gradients.

Consecutive turns that commute form a *step* $V_s D_s V_s^\dagger$, with a constant basis $V_s$ and a diagonal
$D_s$ of phases. Let $R_s^\dagger$ be $V_s$ followed by the rest of the block, and $C$ the block's cross matrix
(see `matrices`). A turn of step $s$ whose generator has the eigenvalues $e$ then has
$\partial L / \partial\theta = \Im \sum_j e_j (R_s C R_s^\dagger)_{jj}$.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from qml_classifier.engine.diagonals import Window
from qml_classifier.engine.fusion import Run
from qml_classifier.engine.lightning.blocks import Block
from qml_classifier.engine.program import PAULI, Angle, Array, Gate, Rotation, Wires

_MOST_TURNS = 4
"""In one step. More would cost digits in the eigenvectors."""
_TOLERANCE = 1e-14


class BlockMatrix:
    """Builds one block's matrix from the shared angles.

    Attributes:
        angles: Those of its turns.
        work: The multiplications in its largest matrix product.
    """

    def __init__(self, block: Block, angles: Sequence[Angle], dtype: np.dtype) -> None:
        size = 2 ** len(block.wires)
        constant, steps = np.eye(size, dtype=complex), list[list[tuple[Angle, Array]]]()
        for slot, matrix in _factors(block):
            if slot is None:
                constant = matrix @ constant
                continue
            # All constants move to the end, which turns the generators that they pass.
            generator = constant.conj().T @ matrix @ constant
            if not (
                steps and len(steps[-1]) < _MOST_TURNS and all(_commute(generator, g) for _, g in steps[-1])
            ):
                steps.append([])
            steps[-1].append((angles[slot], generator))
        self.angles = [angle for step in steps for angle, _ in step]
        columns = list(dict.fromkeys(angle.column for angle in self.angles))
        spectra, bases = np.zeros((len(columns), len(steps), size)), [np.eye(size, dtype=complex)]
        for index, step in enumerate(steps):
            # Eigenvalues are -1, 0 or 1, so powers of 3 keep the common eigenspaces apart.
            basis = np.linalg.eigh(sum(3**place * g for place, (_, g) in enumerate(step))).eigenvectors
            bases.append(basis)
            for angle, generator in step:
                values = np.vecdot(basis.T, (generator @ basis).T).real.round()
                spectra[columns.index(angle.column), index] += angle.scale * values
        self._columns = np.array(columns, np.intp)
        self._spectra = spectra.reshape(len(columns), len(steps) * size)
        links = [before.conj().T @ after for before, after in itertools.pairwise(bases)]
        self._links = np.array(links, dtype).reshape(-1, size, size)
        self.work = len(steps) * size**3
        self._last = np.ascontiguousarray((constant @ bases[-1]).conj().T, dtype)

    def evaluate(self, shared: Array) -> Array:
        """The inverse of the block's matrix, and then $R_s$ for each step."""
        n_steps, size, _ = self._links.shape
        phases = np.exp(shared.take(self._columns).dot(self._spectra) * 0.5j).astype(self._last.dtype)
        factors = self._links * phases.reshape(n_steps, 1, size)
        products = np.empty((n_steps + 1, size, size), factors.dtype)
        products[n_steps] = rest = self._last
        for step in range(n_steps - 1, -1, -1):
            rest = factors[step].dot(rest, products[step])
        return products

    def add_gradient(self, products: Array, cross: Array, d_shared: Array) -> None:
        rests = products[1:].reshape(-1, len(cross))
        d_shared[self._columns] += self._spectra.dot(np.vecdot(rests, rests.dot(cross)).imag)


def _commute(left: Array, right: Array) -> bool:
    product = left @ right
    return bool(np.abs(product - product.conj().T).max() < _TOLERANCE)


def _factors(block: Block) -> Iterator[tuple[int | None, Array]]:
    """In order, each turn's slot and generator, or None and a constant gate, as matrices on the block's wires."""
    for gate in block.gates:
        if isinstance(gate, Rotation):
            paulis: Array = functools.reduce(np.kron, [PAULI[gate.axis]] * len(gate.wires), np.eye(1))
            yield gate.slot, widened(paulis, gate, block.wires, elsewhere=0)
            continue
        yield None, widened(gate.first if isinstance(gate, Run) else gate.matrix, gate, block.wires)
        for turn in gate.turns if isinstance(gate, Run) else ():
            yield turn.slot, widened(turn.generator, gate, block.wires, elsewhere=0)


def widened(matrix: Array, gate: Run | Gate, wires: Wires, elsewhere: int = 1) -> Array:
    """On `wires`: `matrix` at the targets of `gate` where its controls hold, or else the identity times `elsewhere`."""
    window, targets = Window(len(wires), range(len(wires))), tuple(map(wires.index, gate.wires))
    own, others = window.outcomes(targets), window.outcomes(tuple(set(window.wires) - set(targets)))
    holds = window.signs((), tuple((wires.index(wire), value) for wire, value in gate.controls))
    return matrix[own[:, None], own] * (others[:, None] == others) * holds + np.diag(elsewhere * (1 - holds))
