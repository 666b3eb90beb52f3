"""The benchmark circuits, as gate lists that favour no simulator.

Gates carry PennyLane's names and conventions, and wire 0 is the most significant bit. One step is the
mean squared error between the Z expectations of `measured` and the targets, with its gradient for all
weights. To add a circuit, write a function that returns a `Workload` and list it in `WORKLOADS`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count, pairwise, permutations
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np

T = TypeVar("T")


class Angle(NamedTuple):
    """Where a gate's angle comes from: one weight, or one feature of the row."""

    source: Literal["weight", "feature"]
    position: int

    def pick(self, weights: Sequence[T], features: Sequence[T]) -> T:
        return (weights if self.source == "weight" else features)[self.position]


class Gate(NamedTuple):
    """One of H, CNOT, CZ, RX, RY, RZ, CRX, CRY, CRZ, IsingXX, IsingYY and IsingZZ; controls come first."""

    name: str
    wires: tuple[int, ...]
    angles: tuple[Angle, ...] = ()


class Data(NamedTuple):
    """The float32 arguments of a step."""

    inputs: np.ndarray  # (rows, n_features)
    weights: np.ndarray  # (n_weights,)
    targets: np.ndarray  # (rows, len(measured))


@dataclass(frozen=True)
class Workload:
    """A circuit and a batch size.

    The row is loaded as amplitudes if `amplitudes` is set, then come `encoding` and `body`. Only the body
    grows with the depth.
    """

    name: str
    n_qubits: int
    rows: int
    measured: Sequence[int]
    body: Sequence[Gate]
    encoding: Sequence[Gate] = ()
    amplitudes: bool = False

    @property
    def gates(self) -> list[Gate]:
        return [*self.encoding, *self.body]

    @property
    def n_weights(self) -> int:
        return self._count("weight")

    @property
    def n_features(self) -> int:
        return 2**self.n_qubits if self.amplitudes else self._count("feature")

    def _count(self, source: str) -> int:
        return 1 + max(a.position for gate in self.gates for a in gate.angles if a.source == source)

    def with_rows(self, rows: int) -> Self:
        return replace(self, name=f"{self.name}, {rows} rows", rows=rows)

    def deepened(self, times: int) -> Self:
        """Repeat the body, with new weights in each copy."""

        def shift(gate: Gate, offset: int) -> Gate:
            angles = (weight(a.position + offset) if a.source == "weight" else a for a in gate.angles)
            return gate._replace(angles=tuple(angles))

        offsets = range(0, times * self.n_weights, self.n_weights)
        body = [shift(gate, offset) for offset in offsets for gate in self.body]
        return replace(self, name=f"{self.name}, {times}x depth", body=body)

    def data(self) -> Data:
        """Draw the same numbers in every process."""
        rng = np.random.default_rng(0)
        inputs = rng.normal(size=(self.rows, self.n_features)).astype(np.float32)
        if self.amplitudes:
            inputs /= np.linalg.norm(inputs, axis=1, keepdims=True)
        weights = rng.uniform(0, 6, self.n_weights).astype(np.float32)
        return Data(inputs, weights, rng.normal(size=(self.rows, len(self.measured))).astype(np.float32))


def weight(position: int) -> Angle:
    return Angle("weight", position)


def feature(position: int) -> Angle:
    return Angle("feature", position)


def rotation(name: str, angle: Angle, *wires: int) -> Gate:
    return Gate(name, wires, (angle,))


def fuse_rot(gates: Sequence[Gate]) -> list[Gate]:
    """Merge each run RZ RY RZ on one wire into a Rot, for the simulators that are faster that way."""
    fused: list[Gate] = []
    for gate in gates:
        fused.append(gate)
        run = fused[-3:]
        if [(g.name, g.wires) for g in run] == [(name, gate.wires) for name in ("RZ", "RY", "RZ")]:
            fused[-3:] = [Gate("Rot", gate.wires, tuple(g.angles[0] for g in run))]
    return fused


def _new_weights() -> Iterator[Angle]:
    return map(weight, count())


def _rot(weights: Iterator[Angle], wire: int) -> list[Gate]:
    return [rotation(name, next(weights), wire) for name in ("RZ", "RY", "RZ")]


def _ring(name: str, n: int, reach: int = 1) -> list[Gate]:
    return [Gate(name, (q, (q + reach) % n)) for q in range(n)]


def _half_moons() -> Workload:
    structure = [("RX", 4, 0), ("RZ", 5, 0), ("RX", 6, 1), ("RZ", 7, 1)]
    structure += [("CRX", 0, 1, 0), ("CRX", 1, 0, 1), ("RZ", 2, 1), ("RX", 3, 1)]
    body = [rotation(name, weight(position), *wires) for name, position, *wires in structure]
    return Workload("moons2", 2, rows=32, measured=[1], body=body, amplitudes=True)


def _reuploading(n: int, layers: int, rows: int) -> Workload:
    weights, body = _new_weights(), []
    for _ in range(layers):
        for q in range(n):
            body += [rotation("RY", feature(q), q), *_rot(weights, q)]
        body += _ring("CZ", n)
    return Workload(f"reup{n}", n, rows, measured=[0], body=body)


def _circuit_centric(n: int, layers: int, rows: int) -> Workload:
    weights, body = _new_weights(), []
    for layer in range(layers):
        body += [rotation(name, next(weights), q) for name in ("RZ", "RX") for q in range(n)]
        body += [rotation("CRX", next(weights), (q + 1 + layer) % n, q) for q in range(n)]
    return Workload(f"mnist{n}", n, rows, measured=[n - 1], body=body, amplitudes=True)


def _strongly_entangling(stem: str, n: int, layers: int, rows: int) -> Workload:
    weights, body = _new_weights(), []
    for layer in range(layers):
        body += [gate for q in range(n) for gate in _rot(weights, q)]
        body += _ring("CNOT", n, reach=layer % (n - 1) + 1)
    encoding = [rotation("RY", feature(q), q) for q in range(n)]
    return Workload(f"{stem}{n}", n, rows, measured=range(n), body=body, encoding=encoding)


def _iqp(n: int, layers: int, rows: int) -> Workload:
    """An IQP feature map on every pair of wires, then layers of RY and a chain of CRZ."""
    weights, body = _new_weights(), []
    encoding = [gate for q in range(n) for gate in (Gate("H", (q,)), rotation("RZ", feature(q), q))]
    encoding += [
        rotation("IsingZZ", feature(n + k), *pair) for k, pair in enumerate(combinations(range(n), 2))
    ]
    for _ in range(layers):
        body += [rotation("RY", next(weights), q) for q in range(n)]
        body += [rotation("CRZ", next(weights), q, q + 1) for q in range(n - 1)]
    body += [rotation("RX", next(weights), q) for q in range(n)]
    return Workload(f"iqp{n}", n, rows, measured=range(0, n, 2), body=body, encoding=encoding)


def _convolutional(n: int, rows: int) -> Workload:
    """Each level shares one block of Ising gates among neighbours, then pools half of its wires."""
    weights, body, wires = _new_weights(), [], list(range(n))
    while len(wires) > 1:
        block = [(name, next(weights)) for name in ("RY", "IsingXX", "IsingYY", "IsingZZ", "RX")]
        pairs = list(pairwise(wires))
        for pair in pairs[::2] + pairs[1::2]:
            for name, angle in block:
                body += [rotation(name, angle, *on) for on in ([pair] if "Ising" in name else zip(pair))]
        pooling = [(name, next(weights)) for name in ("CRZ", "CRX")]
        body += [rotation(name, angle, lost, kept) for kept, lost in pairs[::2] for name, angle in pooling]
        wires = wires[::2]
    return Workload(f"qcnn{n}", n, rows, measured=[0], body=body, amplitudes=True)


def _ladder(n: int, layers: int, rows: int) -> Workload:
    """Features enter again in every layer, through controlled rotations, between staircases of CNOT."""
    weights, body = _new_weights(), []
    for layer in range(layers):
        for q in range(n - 1):
            body += [
                rotation("RX", next(weights), q),
                rotation("RY", next(weights), q + 1),
                Gate("CNOT", (q, q + 1)),
            ]
        body += [rotation("CRY", feature(q), (q + layer % (n - 1) + 1) % n, q) for q in range(n)]
    return Workload(f"ladder{n}", n, rows, measured=[0, n - 1], body=body)


def _alternating(n: int, layers: int, rows: int) -> Workload:
    """As `qml.QAOAEmbedding`: features, trained couplings on a ring, and local fields, in turn."""
    weights, body = _new_weights(), []
    for _ in range(layers):
        body += [rotation("RX", feature(q), q) for q in range(n)]
        body += [rotation("IsingZZ", next(weights), q, (q + 1) % n) for q in range(n)]
        body += [rotation("RY", next(weights), q) for q in range(n)]
    return Workload(f"qaoa{n}", n, rows, measured=range(n), body=body)


def _all_to_all(n: int, layers: int, rows: int) -> Workload:
    """Every wire controls an RX on every other, between layers of RX and RZ."""
    weights, body = _new_weights(), []
    for _ in range(layers):
        body += [rotation(name, next(weights), q) for q in range(n) for name in ("RX", "RZ")]
        body += [rotation("CRX", next(weights), *pair) for pair in permutations(range(n), 2)]
    encoding = [rotation("RY", feature(q), q) for q in range(n)]
    return Workload(f"dense{n}", n, rows, measured=range(3), body=body, encoding=encoding)


def _two_design(n: int, layers: int, rows: int) -> Workload:
    """As `qml.SimplifiedTwoDesign`: a brick wall of CZ, with an RY after each on both wires."""
    weights, body = _new_weights(), []
    pairs = list(pairwise(range(n)))
    for pair in (pairs[::2] + pairs[1::2]) * layers:
        body += [Gate("CZ", pair), *(rotation("RY", next(weights), q) for q in pair)]
    encoding = [
        rotation(name, feature(2 * q + k), q) for q in range(n) for k, name in enumerate(("RX", "RZ"))
    ]
    return Workload(f"bricks{n}", n, rows, measured=range(0, n, 3), body=body, encoding=encoding)


def _heisenberg(n: int, layers: int, rows: int) -> Workload:
    """Trotter steps of a spin chain whose couplings are the features, with trained fields between them."""
    weights, body = _new_weights(), []
    for _ in range(layers):
        body += [rotation("RY", next(weights), q) for q in range(n)]
        for q in range(n - 1):
            body += [rotation(f"Ising{axis * 2}", feature(q), q, q + 1) for axis in "XYZ"]
    return Workload(f"spins{n}", n, rows, measured=range(n), body=body)


def _hamiltonian_ansatz(n: int, layers: int, rows: int) -> Workload:
    """Trained XXZ couplings on the even and then the odd bonds of a ring. Each half shares two weights."""
    weights, body = _new_weights(), []
    for first in (0, 1) * layers:
        across, along = next(weights), next(weights)
        for q in range(first, n, 2):
            couplings = zip(("IsingXX", "IsingYY", "IsingZZ"), (across, across, along), strict=True)
            body += [rotation(name, angle, q, (q + 1) % n) for name, angle in couplings]
    encoding = [rotation("RY", feature(q), q) for q in range(n)]
    return Workload(f"xxz{n}", n, rows, measured=range(0, n, 4), body=body, encoding=encoding)


def _zz_map(n: int, layers: int, rows: int) -> Workload:
    """Two rounds of a ZZ feature map, written with CNOT, then layers of RY and a CNOT between all pairs."""
    weights, pairs = _new_weights(), list(combinations(range(n), 2))
    encoding = [gate for q in range(n) for gate in (Gate("H", (q,)), rotation("RZ", feature(q), q))]
    for k, pair in enumerate(pairs):
        encoding += [Gate("CNOT", pair), rotation("RZ", feature(n + k), pair[1]), Gate("CNOT", pair)]
    body = []
    for _ in range(layers):
        body += [*(rotation("RY", next(weights), q) for q in range(n)), *(Gate("CNOT", p) for p in pairs)]
    return Workload(f"zzmap{n}", n, rows, measured=[n - 1], body=body, encoding=encoding * 2)


WORKLOADS = {
    workload.name: workload
    for workload in (
        _half_moons(),
        _reuploading(4, layers=6, rows=256),
        _strongly_entangling("hybrid", 8, layers=4, rows=64),
        _circuit_centric(10, layers=4, rows=256),
        _strongly_entangling("angle", 12, layers=4, rows=64),
        _strongly_entangling("wide", 16, layers=4, rows=16),
        _strongly_entangling("wide", 20, layers=2, rows=4),
        _convolutional(11, rows=50),
        _iqp(9, layers=3, rows=100),
        _ladder(6, layers=5, rows=500),
        _alternating(13, layers=3, rows=24),
        _heisenberg(10, layers=3, rows=80),
        # Nothing was tuned on these four.
        _all_to_all(7, layers=3, rows=200),
        _two_design(14, layers=4, rows=32),
        _hamiltonian_ansatz(12, layers=3, rows=40),
        _zz_map(5, layers=4, rows=300),
    )
}
