"""Ansatzes: the trained gates, as layers `(weights, wires, index)` that may differ with their index."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pennylane as qml

from qml_classifier._checks import choice, whole

Layer = Callable[[Any, Sequence[int], int], None]


def separable(weights: Any, wires: Sequence[int], index: int = 0) -> None:
    """One rotation on each wire and no entanglement: `Rot` for weights `(n, 3)`, and `RY` for `(n,)`."""
    for k, wire in enumerate(wires):
        if weights.ndim == 1:
            qml.RY(weights[k], wire)
        else:
            qml.Rot(*weights[k], wire)


def strongly_entangling(weights: Any, wires: Sequence[int], index: int) -> None:
    """A layer of `qml.StronglyEntanglingLayers`: `Rot`, then a ring of CNOTs whose reach grows."""
    separable(weights, wires)
    for pair in _ring(wires, index):
        qml.CNOT(pair)


def basic(weights: Any, wires: Sequence[int], index: int) -> None:
    """A layer of `qml.BasicEntanglerLayers` with `RY`: rotations, then a ring of CNOTs on neighbours."""
    separable(weights, wires)
    for pair in _neighbours(wires):
        qml.CNOT(pair)


def controlled_rotations(weights: Any, wires: Sequence[int], index: int) -> None:
    """`RY`, then a ring of `CRY` whose reach grows. With all angles at 0 it is the identity."""
    separable(weights[0], wires)
    for k, pair in enumerate(_ring(wires, index)):
        qml.CRY(weights[1, k], pair)


def brick_wall(weights: Any, wires: Sequence[int], index: int) -> None:
    """Rotations, then CZ on (0, 1), (2, 3), ... in even layers and on (1, 2), (3, 4), ... in odd ones."""
    separable(weights, wires)
    for pair in list(pairwise(wires))[index % 2 :: 2]:
        qml.CZ(pair)


def tree(weights: Any, wires: Sequence[int], index: int) -> None:
    """A tree tensor network: `RY` on both wires of a pair, and a CNOT onto the first, which goes on."""
    angles = iter(weights)
    for level in _levels(wires):
        for kept, dropped in _pooled_pairs(level):
            qml.RY(next(angles), kept)
            qml.RY(next(angles), dropped)
            qml.CNOT([dropped, kept])
    qml.RY(next(angles), wires[0])


def qcnn(weights: Any, wires: Sequence[int], index: int) -> None:
    """A quantum convolutional network (Hur, Kim and Park, 2022), with 17 angles for each level.

    A level applies one general two-qubit gate to all neighbours, and then pools every second wire away.
    """
    if len(wires) == 1:
        separable(weights[:, :3], wires)
    for angles, level in zip(weights, _levels(wires), strict=False):
        pairs = _neighbours(level)
        for pair in pairs[::2] + pairs[1::2]:
            _two_qubit_gate(angles[:15], pair)
        for kept, dropped in _pooled_pairs(level):
            qml.CRZ(angles[15], [dropped, kept])
            qml.X(dropped)
            qml.CRX(angles[16], [dropped, kept])


def _two_qubit_gate(angles: Any, pair: Sequence[int]) -> None:
    """Any gate of SU(4), in the Cartan form, which is the identity at 0."""
    separable(angles[:6].reshape(2, 3), pair)
    for gate, angle in zip((qml.IsingXX, qml.IsingYY, qml.IsingZZ), angles[6:9], strict=True):
        gate(angle, pair)
    separable(angles[9:].reshape(2, 3), pair)


def _ring(wires: Sequence[int], index: int) -> list[tuple[int, int]]:
    """Each wire with the one 1, 2, ..., n - 1 places on, as `index` counts up."""
    n = len(wires)
    return [(wires[k], wires[(k + 1 + index % (n - 1)) % n]) for k in range(n)] if n > 1 else []


def _neighbours(wires: Sequence[int]) -> list[tuple[int, int]]:
    return _ring(wires, 0)[: 1 if len(wires) == 2 else None]


def _levels(wires: Sequence[int]) -> Iterator[Sequence[int]]:
    while len(wires) > 1:
        yield wires
        wires = wires[::2]


def _pooled_pairs(level: Sequence[int]) -> Iterator[tuple[int, int]]:
    return zip(level[::2], level[1::2], strict=False)


@dataclass(frozen=True)
class Ansatz:
    """A named ansatz.

    Attributes:
        layer: Queues one layer.
        shape: The shape of one layer's weights on n qubits.
        pools: Whether a layer gathers the register onto every second wire, then every fourth, and so on.
    """

    layer: Layer
    shape: Callable[[int], tuple[int, ...]]
    pools: bool = False


ANSATZES = {
    "strongly-entangling": Ansatz(strongly_entangling, lambda n: (n, 3)),
    "basic": Ansatz(basic, lambda n: (n,)),
    "controlled-rotations": Ansatz(controlled_rotations, lambda n: (2, n)),
    "brick-wall": Ansatz(brick_wall, lambda n: (n, 3)),
    "brick-wall-ry": Ansatz(brick_wall, lambda n: (n,)),
    "tree": Ansatz(tree, lambda n: (2 * n - 1,), pools=True),
    "qcnn": Ansatz(qcnn, lambda n: (max((n - 1).bit_length(), 1), 17), pools=True),
    "separable": Ansatz(separable, lambda n: (n, 3)),
}


def named_ansatz(ansatz: Any) -> Ansatz | None:
    """The ansatz of this name, or None for a quantum function `(weights, wires)`."""
    return None if callable(ansatz) else ANSATZES[choice("ansatz", ansatz, ANSATZES)]


def weight_shape_of(ansatz: Any, n_layers: int, n_qubits: int, given: Any = None) -> tuple[int, ...]:
    """The shape of all the weights, with layers along the first axis.

    A function's is `given`, or what a template's `shape` says, or else `(n_layers, n_qubits, 3)`.
    """
    if named := named_ansatz(ansatz):
        if given is not None:
            raise ValueError(f"`weight_shape` is for an ansatz of your own, but {ansatz!r} has its shape.")
        return (n_layers, *named.shape(n_qubits))
    if given is None and not hasattr(ansatz, "shape"):
        return (n_layers, n_qubits, 3)
    if given is None:
        try:
            given = ansatz.shape(n_layers=n_layers, n_wires=n_qubits)
        except TypeError:
            given = None
        if not isinstance(given, tuple):
            raise ValueError(f"Give `weight_shape`: {ansatz!r} has no single `shape(n_layers, n_wires)`.")
    return tuple(whole("weight_shape", size) for size in (given if isinstance(given, Sequence) else [given]))
