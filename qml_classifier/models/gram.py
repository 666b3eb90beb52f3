"""Quantum kernels as functions from rows to Gram matrices."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pennylane as qml
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import check_array, gen_batches
from torch import Tensor

from qml_classifier._checks import choice, number, whole
from qml_classifier._memory import BYTES_PER_GATE, fits_in_memory, state_fits
from qml_classifier.circuits.encodings import Gates
from qml_classifier.circuits.kernels import KernelCircuit, kernel_encoding, qubits_for
from qml_classifier.engine.traced import Cost
from qml_classifier.nn.devices import backend_on, usable_device
from qml_classifier.nn.layer import QuantumLayer
from qml_classifier.nn.plain import PlainCircuit, plain_circuit

_GIVE_STATES = (None, "fused", "default.qubit", "lightning.qubit", "lightning.gpu", "lightning.kokkos")
_HELD_AMPLITUDES = 2**24  # The states of one side are kept while the other side passes by in blocks.
_BLOCK_ENTRIES = 2**21
_BLOCK_ROWS = 256  # Small enough that a symmetric matrix is spared nearly half of its products.
_GATES_PER_QUBIT = 3  # About, in each repeat of an encoding.
_BASES = 3
_MANY_ROWS = 256
_DECIMALS, _ROUNDING = 12, 1e-14  # Of an amplitude.

Tile = tuple[slice, slice, NDArray]


class QuantumKernel:
    r"""A kernel of the states $|\phi(x)\rangle$ that an encoding prepares. Call it for a Gram matrix.

    The fidelity kernel is $|\langle\phi(x)|\phi(y)\rangle|^2$. When exact it takes one state for each row and
    a matrix product; with shots, noise or a device that gives no state, one circuit for each pair of rows.
    The projected kernel is $\exp(-\gamma \|p(x) - p(y)\|^2)$, where $p$ holds X, Y and Z of every qubit.

    Rows are encoded as they are. It can be the `kernel` of scikit-learn's `SVC`.

    Args:
        kernel: "fidelity" or "projected".
        encoding: "iqp", "angle", "amplitude", "heisenberg", or a quantum function `(inputs, wires)`.
        n_qubits: By default the fewest that hold a row. Further ones repeat the features.
        repeats: How often the encoding is applied; for "heisenberg", its Trotter steps.
        gamma: The projected kernel's $\gamma$.
        device: "cpu", or a GPU such as "cuda", where the default `backend` is "fused". States and their
            products stay there.
        backend, shots: As for `QuantumLayer`. They may be reassigned later. Shots follow `torch.manual_seed`.

    Attributes:
        cost: The circuit executions and shots that the calls so far would have cost on hardware.
    """

    device: str | torch.device = "cpu"

    def __init__(
        self,
        kernel: str = "fidelity",
        encoding: str | Gates = "iqp",
        *,
        n_qubits: int | None = None,
        repeats: int = 1,
        gamma: float = 1.0,
        device: str | torch.device = "cpu",
        backend: Any = None,
        shots: int | None = None,
    ) -> None:
        self.kernel = choice("kernel", kernel, ("fidelity", "projected"))
        self.encoding, self.n_qubits, self.repeats = encoding, n_qubits, repeats
        self.gamma, self.backend, self.shots = number("gamma", gamma, above=0), backend, shots
        self.device = device
        self.cost = Cost()
        self._layers: dict[Any, QuantumLayer] = {}
        self.circuit(1)
        usable_device(device)

    def __call__(self, X: Any, Y: Any = None) -> NDArray:
        """The kernel between rows, shape `(len(X), len(Y))`. Without `Y` it is symmetric, also with shots."""
        same, X = Y is None or Y is X, check_array(X, dtype=np.float64, input_name="X")
        if same:
            return self.between(self.points(X))
        Y = check_array(Y, dtype=np.float64, input_name="Y")
        if X.shape[1] != Y.shape[1]:
            raise ValueError(f"`X` has {X.shape[1]} features, but `Y` has {Y.shape[1]}.")
        return self.between(self.points(X), self.points(Y))

    def circuit(self, n_features: int) -> KernelCircuit:
        """The gates for rows of this width."""
        encoding = kernel_encoding(self.encoding)
        needed = qubits_for(encoding, n_features)
        n_qubits = needed if self.n_qubits is None else whole("n_qubits", self.n_qubits)
        if n_qubits < needed and encoding.takes != "features":
            raise ValueError(
                f"The encoding {self.encoding!r} needs {needed} qubits for {n_features} features, "
                f"but `n_qubits` is {n_qubits}."
            )
        return KernelCircuit(encoding, n_qubits, self.repeats)

    def qnode(self, n_features: int) -> Any:
        """The circuit that hardware would run, as a QNode of one row or, for fidelity, two side by side."""
        return self._layer(self.circuit(n_features), "overlap" if self._is_fidelity else "projections").qnode

    def plain(self, n_features: int, points: NDArray, encode: Callable[[Any], NDArray]) -> list[PlainCircuit]:
        """The circuits that compare a row with `points`: its projections, or its overlap with each of them."""
        circuit = self.circuit(n_features)
        if not self._is_fidelity:
            return [plain_circuit(circuit.projections, circuit.n_qubits, {}, n_features, encode)]

        def overlap(inputs: Any, support: Any) -> Any:
            return circuit.overlap(qml.math.concatenate([inputs, support]))

        shared = plain_circuit(overlap, circuit.overlap_qubits, {}, n_features, encode)
        return [
            replace(shared, weights={"support": point}, name=f"support-{k}")
            for k, point in enumerate(torch.tensor(points))
        ]

    def check_rows(self, X: NDArray) -> None:
        """Refuse rows that the encoding cannot take."""
        takes = self.circuit(X.shape[1]).encoding.takes
        if takes == "amplitudes" and len(empty := np.flatnonzero(~X.any(axis=1))):
            raise ValueError(f"Row {empty[0]} is all zeros, which is not a state. Append a constant feature.")

    def points(self, X: NDArray) -> NDArray:
        """What `between` compares: for fidelity the rows, and otherwise their measured projections."""
        self.check_rows(X)
        if self._is_fidelity:
            return X
        projections = self._run(self.circuit(X.shape[1]), "projections", X).numpy(force=True)
        self.cost.add(_BASES * len(X), self.shots)
        return projections

    def between(self, P: NDArray, Q: NDArray | None = None) -> NDArray:
        """The Gram matrix of two results of `points`, or of one with itself."""
        shape = len(P), len(P if Q is None else Q)
        fits_in_memory(f"A Gram matrix of {shape[0]:,} by {shape[1]:,} rows", 8 * shape[0] * shape[1])
        gram = np.empty(shape)
        for rows, columns, tile in self._tiles(P, Q):
            gram[rows, columns] = tile
        if Q is None:
            for rows in gen_batches(len(P), _BLOCK_ROWS):
                gram[rows, : rows.start] = gram[: rows.start, rows].T
                gram[rows, rows] = np.triu(gram[rows, rows]) + np.triu(gram[rows, rows], 1).T
        return gram

    def times(self, P: NDArray, Q: NDArray, weights: NDArray) -> NDArray:
        """`between(P, Q) @ weights`, without holding the Gram matrix."""
        product = np.zeros((len(P), weights.shape[1]))
        for rows, columns, tile in self._tiles(P, Q):
            product[rows] += tile @ weights[columns]
        return product

    @property
    def uses_states(self) -> bool:
        """Whether fidelities come from states, and not from overlap circuits."""
        return self.shots is None and getattr(self.backend, "name", self.backend) in _GIVE_STATES

    @property
    def _is_fidelity(self) -> bool:
        return self.kernel == "fidelity"

    def _tiles(self, P: NDArray, Q: NDArray | None) -> Iterator[Tile]:
        """Parts of the Gram matrix. Without `Q`, only the entries on and above the diagonal are sure to come."""
        if not self._is_fidelity:
            for rows in gen_batches(len(P), _BLOCK_ROWS):
                columns = slice(rows.start if Q is None else 0, None)
                yield rows, columns, rbf_kernel(P[rows], (P if Q is None else Q)[columns], self.gamma)
            return
        tiles = self._from_states if self.uses_states else self._from_overlaps
        yield from tiles(self.circuit(P.shape[1]), P, Q)
        self.cost.add(len(P) * (len(P) + 1) // 2 if Q is None else len(P) * len(Q), self.shots)

    def _from_states(self, circuit: KernelCircuit, P: NDArray, Q: NDArray | None) -> Iterator[Tile]:
        right = P if Q is None else Q
        step = min(max(_BLOCK_ENTRIES >> circuit.n_qubits, 1), _BLOCK_ROWS)
        for held in gen_batches(len(right), max(_HELD_AMPLITUDES >> circuit.n_qubits, 1)):
            states = self._run(circuit, "state", right[held])
            n_streamed = held.start if Q is None else len(P)
            summed, distinct = _without_repeats(states, len(P))
            for rows in gen_batches(n_streamed, step) if n_streamed else ():
                yield rows, held, _fidelities(summed(self._run(circuit, "state", P[rows])), distinct)
            for own in gen_batches(len(states), step) if Q is None else ():
                rows = slice(held.start + own.start, held.start + own.stop)
                yield (
                    rows,
                    slice(rows.start, held.stop),
                    _fidelities(summed(states[own]), distinct[own.start :]),
                )

    def _from_overlaps(self, circuit: KernelCircuit, P: NDArray, Q: NDArray | None) -> Iterator[Tile]:
        right = P if Q is None else Q
        step = max(_BLOCK_ENTRIES // (2**circuit.overlap_qubits + 2 * P.shape[1]), 1)
        for rows in gen_batches(len(P), _BLOCK_ROWS):
            tile = np.zeros((len(P[rows]), len(right)))
            first, second = np.triu_indices(len(tile), rows.start if Q is None else -len(tile), len(right))
            for pairs in gen_batches(len(first), step):
                i, j = first[pairs], second[pairs]
                tile[i, j] = circuit.fidelity(
                    self._run(circuit, "overlap", np.hstack([P[rows][i], right[j]])).numpy(force=True)
                )
            yield rows, slice(None), tile

    def _run(self, circuit: KernelCircuit, function: str, rows: NDArray) -> Tensor:
        device, layer = usable_device(self.device), self._layer(circuit, function)
        layer.in_features = None
        with torch.no_grad():
            return layer(torch.from_numpy(np.array(rows, order="C")).to(device))

    def _layer(self, circuit: KernelCircuit, function: str) -> QuantumLayer:
        backend = backend_on(self.device, self.backend)
        key = (
            circuit,
            function,
            repr(backend) if isinstance(backend, dict | list) else backend,
            repr(self.shots),
        )
        if key not in self._layers:
            n_qubits = circuit.overlap_qubits if function == "overlap" else circuit.n_qubits
            state_fits(n_qubits)
            n_gates = _GATES_PER_QUBIT * n_qubits * circuit.repeats
            fits_in_memory(f"A circuit of {circuit.repeats:,} repeats", n_gates * BYTES_PER_GATE)
            qnode = qml.QNode(
                getattr(circuit, function), qml.device("default.qubit", wires=n_qubits, seed=None)
            )
            self._layers[key] = QuantumLayer(qnode, {}, backend=backend, shots=self.shots)
        return self._layers[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_layers": {}}

    def __repr__(self) -> str:
        return f"QuantumKernel({self.kernel!r}, {getattr(self.encoding, '__name__', self.encoding)!r})"


def _without_repeats(states: Tensor, n_others: int) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """A map for other states, and shorter `states` that have the same overlaps with its results.

    Copies of a row make many amplitudes equal: two copies of 5 qubits have 243 distinct ones in 1,024. Where
    all of `states` repeat an amplitude, it is kept once, and the other states' amplitudes are summed.
    """
    if states.is_cpu and min(len(states), n_others) >= _MANY_ROWS:
        amplitudes = states.numpy()
        mixture = np.cos(np.arange(len(states))) @ amplitudes / len(states)
        _, first, group = np.unique(mixture.round(_DECIMALS), return_index=True, return_inverse=True)
        if 2 * len(first) <= len(group):
            distinct = amplitudes.take(first, axis=1)
            # Equal mixtures only suggest equal amplitudes.
            blocks = gen_batches(len(states), _BLOCK_ROWS)
            if all(abs(distinct[k].take(group, axis=1) - amplitudes[k]).max() < _ROUNDING for k in blocks):
                sums = csc_array((np.ones(len(group)), (group, np.arange(len(group)))))
                shorter = torch.from_numpy(distinct)
                return lambda others: torch.from_numpy((sums @ others.numpy().T).T), shorter
    return lambda others: others, states


def _fidelities(left: Tensor, right: Tensor) -> NDArray:
    # On the CPU NumPy multiplies, with the BLAS that the solver uses next, so two pools of threads do not compete.
    overlaps: Any = left.numpy().conj() @ right.numpy().T if left.is_cpu else left.conj() @ right.T
    squares = overlaps.real**2 + overlaps.imag**2
    return squares if left.is_cpu else squares.numpy(force=True)
