"""The classical end of each kind of model, as the readings and steps of a recipe."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from qml_classifier.models.circuit_centric import CircuitCentricClassifier
from qml_classifier.models.export.recipe import Entry, affine
from qml_classifier.models.kernel import QuantumKernelClassifier
from qml_classifier.models.label_qubit import LabelQubitClassifier
from qml_classifier.models.naive_bayes import QuantumNaiveBayes
from qml_classifier.models.network import QuantumBayesianNetwork
from qml_classifier.models.variational import VariationalClassifier
from qml_classifier.nn.maps import LogHead, probability_floor

_SOFTMAX = {"kind": "softmax"}


def own_readings(estimator: Any, row: Any, n_qubits: int) -> list[Entry] | None:
    """For models that use only a few numbers of their QNodes' distributions. None for the others."""
    everything = list(range(n_qubits))
    if isinstance(estimator, QuantumNaiveBayes):
        return [_match(0, everything, _bits(k, n_qubits)) for k in range(len(estimator.classes_))]
    if isinstance(estimator, QuantumBayesianNetwork):
        return _network_readings(estimator, row)
    if isinstance(estimator, QuantumKernelClassifier) and estimator.kernel_.kernel == "fidelity":
        circuits = range(len(estimator.support_points_))
        if n_qubits == estimator.n_qubits_:
            return [_match(k, everything, [0] * n_qubits) for k in circuits]
        return [{"kind": "pair-parity", "circuit": k, "qubits": everything} for k in circuits]
    return None


def final_steps(estimator: Any, n_values: int) -> list[Entry]:
    """From the `n_values` outputs of the circuits, or from `own_readings`, to probabilities."""
    if isinstance(estimator, VariationalClassifier):
        return [*_head_steps(estimator.module_.head, n_values), _SOFTMAX]
    if isinstance(estimator, CircuitCentricClassifier):
        scores = _class_scores(n_values) * estimator.module_.log_scale.exp().item()
        return [affine(-scores / 2, scores @ [each.bias.item() for each in estimator.circuits_]), _SOFTMAX]
    if isinstance(estimator, LabelQubitClassifier):
        log_sharpness = estimator.module_.log_sharpness
        factor = -2.0 if log_sharpness is None else -2 * log_sharpness.exp().item()
        atanh = {"kind": "atanh", "limit": 1 - float(np.finfo(float).eps)}
        return [atanh, affine(factor * _class_scores(n_values), 0), _SOFTMAX]
    if isinstance(estimator, QuantumKernelClassifier):
        kernel, machine = estimator.kernel_, estimator.machine_
        pairwise = {"kind": "pairwise", "n_classes": len(estimator.classes_)}
        steps = [affine(machine.weights.T, machine.intercepts), pairwise, _SOFTMAX]
        if kernel.kernel == "fidelity":
            return steps
        return [{"kind": "rbf", "gamma": kernel.gamma, "points": estimator.support_points_.tolist()}, *steps]
    if isinstance(estimator, QuantumNaiveBayes | QuantumBayesianNetwork):
        return [{"kind": "normalise"}]
    raise TypeError(f"There is no recipe for the counts of a {type(estimator).__name__}.")


def _head_steps(head: Any, n_values: int) -> list[Entry]:
    weight, bias = (value.numpy(force=True) for value in (head.weight, head.bias))
    if isinstance(head, LogHead):
        n_classes = len(bias)
        members = np.arange(n_values) // (n_values // n_classes) == np.arange(n_classes)[:, None]
        shares = affine(n_classes * members, n_classes * probability_floor(None))
        return [shares, {"kind": "log"}, affine(np.diag(weight), bias)]
    matrix = torch.autograd.functional.jacobian(head, torch.zeros(n_values, dtype=torch.float64))
    return [affine(matrix.numpy(), bias)]


def _class_scores(n_circuits: int) -> NDArray:
    """One circuit scores the second of two classes, against 0 for the first."""
    return np.array([[0.0], [1.0]]) if n_circuits == 1 else np.eye(n_circuits)


def _network_readings(network: QuantumBayesianNetwork, row: Any) -> list[Entry]:
    query, readings = network.prediction_query(row), []
    query.refuse_impossible()
    registers, (target,) = query.circuit.registers, query.wanted
    for k in range(len(network.classes_)):
        values = query.observed(0) | {target: k}
        qubits = [qubit for node in values for qubit in registers[node]]
        bits = [bit for node, value in values.items() for bit in _bits(value, len(registers[node]))]
        readings.append(_match(0, qubits, bits))
    return readings


def _match(circuit: int, qubits: list[int], bits: list[int]) -> Entry:
    return {"kind": "match", "circuit": circuit, "qubits": qubits, "bits": bits}


def _bits(value: int, width: int) -> list[int]:
    return [int(bit) for bit in format(value, f"0{width}b")]
