"""Anything that can be examined, as one circuit and a source of typical inputs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pennylane as qml
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from qml_classifier._checks import choice, whole
from qml_classifier._memory import state_fits
from qml_classifier.analysis.diagnostics.result import NotApplicable
from qml_classifier.circuits.encodings import as_encoding
from qml_classifier.circuits.kernels import kernel_encoding, qubits_for
from qml_classifier.data.dataset import take_rows
from qml_classifier.models.bayes_base import BayesClassifier
from qml_classifier.models.gram import QuantumKernel
from qml_classifier.models.kernel import QuantumKernelClassifier
from qml_classifier.models.plain import circuits_of, estimator_of
from qml_classifier.models.scaling import scaler_of
from qml_classifier.nn.circuit_module import CircuitModule
from qml_classifier.nn.devices import seeded
from qml_classifier.nn.label_qubit import LabelQubitModel
from qml_classifier.nn.layer import QuantumLayer
from qml_classifier.nn.plain import PlainCircuit, plain_circuit
from qml_classifier.nn.variational import VariationalModel

_DESIGN = ("n_qubits", "n_layers", "weight_shape", "encoding", "n_features", "readout", "n_measured")


@dataclass(frozen=True)
class Subject:
    """The circuit that stands for a subject.

    Attributes:
        circuit: Of circuits that differ only in their weights, the first. Of a kernel, its encoding.
        draw_inputs: Gives this many typical rows of the circuit's inputs.
        module: The torch module that the circuit is part of, if any.
        estimator: The fitted estimator, if any.
    """

    circuit: PlainCircuit
    draw_inputs: Callable[[Generator, int], Tensor]
    module: Any = None
    estimator: Any = None


def is_part(subject: Any) -> bool:
    """Whether it is an ansatz or an encoding, by name or as a function."""
    is_whole = isinstance(subject, nn.Module | QuantumKernel | qml.QNode)
    return isinstance(subject, str) or (callable(subject) and not is_whole)


def is_bayesian(subject: Any) -> bool:
    return isinstance(subject, BaseEstimator) and isinstance(estimator_of(subject), BayesClassifier)


def subject_of(subject: Any, X: Any, design: Mapping[str, Any]) -> Subject:
    """See the package's docstring."""
    for name in design:
        choice("keyword", name, _DESIGN)
    if X is not None and (np.ndim(X) != 2 or not len(X)):
        raise ValueError(f"`X` must be a table of one or more rows, but has shape {np.shape(X)}.")
    if is_part(subject):
        return _of_module(_designed(subject, X, **design), X)
    if design:
        raise ValueError(
            f"`{next(iter(design))}` is for an ansatz. A {type(subject).__name__} has its circuit."
        )
    if isinstance(subject, BaseEstimator):
        return _of_model(subject, X)
    if isinstance(subject, QuantumKernel):
        width = _kernel_width(subject) if X is None else np.shape(X)[1]
        return of_circuit(_encoding_of(subject, width, np.asarray), X)
    if isinstance(subject, QuantumLayer | CircuitModule):
        return _of_module(subject, X)
    raise TypeError(
        f"Cannot examine a {type(subject).__name__}. Pass a fitted model, an ansatz, or a QuantumLayer: "
        "one that wraps your QNode, or the one inside your network."
    )


def of_circuit(circuit: PlainCircuit, X: Any) -> Subject:
    """A circuit that takes rows as they are."""
    return Subject(circuit, _source(circuit, X, lambda random, n: random.normal(size=(n, circuit.n_inputs))))


def feature_range(estimator: Any) -> tuple[NDArray, NDArray]:
    """Each feature's lowest and highest value in training, or 0 and π for raw features."""
    scaler = scaler_of(estimator)
    if scaler is None:
        return np.zeros(estimator.n_features_in_), np.full(estimator.n_features_in_, math.pi)
    return scaler.low, scaler.high


def named(estimator: Any, rows: NDArray) -> Any:
    """The rows under the column names that the estimator expects, if it has any."""
    names = getattr(estimator, "feature_names_in_", None)
    return rows if names is None else pd.DataFrame(rows, columns=names)


def take(X: Any, rows: NDArray) -> Any:
    return X[rows] if isinstance(X, Tensor) else take_rows(X, rows)


def require_one_state(n_qubits: int) -> None:
    """Refuse a width that cannot be simulated, before a circuit of that width is built."""
    state_fits(n_qubits)


def _of_model(model: Any, X: Any) -> Subject:
    if is_bayesian(model):
        raise NotApplicable(
            "A Bayesian model's angles are its probability tables. It has no ansatz or encoding."
        )
    estimator = estimator_of(model)
    circuit, module = circuits_of(estimator)[0], None
    if isinstance(estimator, QuantumKernelClassifier):
        circuit = _encoding_of(estimator.kernel_, circuit.n_inputs, circuit.inputs)
    else:
        module = next(part for part in estimator.module_.modules() if isinstance(part, CircuitModule))
    low, high = feature_range(estimator)

    def typical(random: Generator, n: int) -> Any:
        return named(estimator, random.uniform(low, high, (n, len(low))))

    source = _source(circuit if X is None else circuits_of(model)[0], X, typical)
    return Subject(circuit, source, module, estimator)


def _of_module(module: QuantumLayer | CircuitModule, X: Any) -> Subject:
    (circuit,) = circuits_of(module, X)
    width = getattr(module, "n_features", None) or circuit.n_inputs
    if X is None and getattr(module, "n_features", 0) is None:  # Any width, so the whole register.
        width = 2 ** len(circuit.qnode.device.wires)
        (circuit,) = circuits_of(module, range(width))

    def typical(random: Generator, n: int) -> NDArray:
        if isinstance(module, LabelQubitModel):
            return random.uniform(0, math.pi, (n, width))
        return random.normal(size=(n, width))

    return Subject(circuit, _source(circuit, X, typical), module)


def _source(
    circuit: PlainCircuit, X: Any, typical: Callable[[Generator, int], Any]
) -> Callable[[Generator, int], Tensor]:
    def draw_inputs(random: Generator, n: int) -> Tensor:
        # Every row comes once before any comes twice.
        return circuit.inputs(
            typical(random, n) if X is None else take(X, np.resize(random.permutation(len(X)), n))
        )

    return draw_inputs


def _encoding_of(kernel: QuantumKernel, width: int, inputs: Callable[[Any], Any]) -> PlainCircuit:
    circuit = kernel.circuit(width)
    function = circuit.state if kernel.kernel == "fidelity" else circuit.projections
    return plain_circuit(function, circuit.n_qubits, {}, width, inputs)


def _kernel_width(kernel: QuantumKernel) -> int:
    if kernel.n_qubits is None:
        raise ValueError("The kernel's width is not known. Give it `n_qubits`, or pass rows as `X`.")
    encoding = kernel_encoding(kernel.encoding)
    require_one_state(kernel.n_qubits)
    return 2**kernel.n_qubits if encoding.takes == "amplitudes" else kernel.n_qubits - qubits_for(encoding, 0)


def no_encoding(inputs: Any, wires: Any) -> None:
    """Leaves the register at 0."""


def _designed(
    ansatz: Any, X: Any, n_qubits: Any = None, encoding: Any = None, n_features: Any = None, **others: Any
) -> VariationalModel:
    if n_qubits is None:
        raise ValueError("An ansatz needs a width. Give `n_qubits`.")
    require_one_state(whole("n_qubits", n_qubits))
    encoding = no_encoding if encoding is None else encoding
    if n_features is None and X is not None:
        n_features = np.shape(X)[1]
    elif n_features is None:
        n_features = 2**n_qubits if as_encoding(encoding).takes == "amplitudes" else n_qubits
    if "readout" not in others:
        others = {"n_measured": 1} | others
    with seeded(0):
        return VariationalModel(
            n_features, encoding=encoding, ansatz=ansatz, n_qubits=n_qubits, **others
        ).double()
