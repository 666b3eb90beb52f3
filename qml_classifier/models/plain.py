"""The circuits of any fitted model, as plain QNodes with their weights."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pennylane as qml
import torch
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from qml_classifier.engine.frontend.tapes import as_array
from qml_classifier.models.base import TrainableClassifier
from qml_classifier.models.bayes_base import BayesCircuit
from qml_classifier.models.kernel import QuantumKernelClassifier
from qml_classifier.models.naive_bayes import QuantumNaiveBayes
from qml_classifier.models.network import QuantumBayesianNetwork
from qml_classifier.nn.circuit_module import CircuitModule
from qml_classifier.nn.layer import QuantumLayer
from qml_classifier.nn.plain import PlainCircuit, plain_circuit
from qml_classifier.nn.tensors import as_tensor

_ESTIMATORS = (TrainableClassifier, QuantumKernelClassifier, QuantumNaiveBayes, QuantumBayesianNetwork)


def circuits_of(model: Any, row: Any = None) -> list[PlainCircuit]:
    """The circuits that one prediction runs. Each is `circuit.qnode(circuit.inputs(row), **circuit.weights)`.

    Most models have one. Circuit-centric and label-qubit classifiers of more than two classes have one for
    each class, and a fidelity kernel one for each support vector.

    Args:
        model: A fitted estimator or pipeline, one of this library's torch modules, or a `QuantumLayer`.
        row: One raw row: a Series, a mapping, a sequence or a table. The Bayesian models fit their circuit to
            it: naive Bayes merges filters until enough shots pass, and a network leaves out the nodes that
            do not matter. A `QuantumLayer` that has not been called takes its width from it.
    """
    if isinstance(model, QuantumLayer):
        return [_of_layer(model, row)]
    if isinstance(model, CircuitModule):
        return [model.plain(None if row is None else _width(row))]
    estimator = estimator_of(model)
    if isinstance(estimator, TrainableClassifier):
        circuits = _of_trained(estimator)
    elif isinstance(estimator, QuantumKernelClassifier):
        circuits = estimator._plain_circuits()
    else:
        features = None if row is None else one_row(model, row)
        of_bayes = _of_naive_bayes if isinstance(estimator, QuantumNaiveBayes) else _of_network
        circuits = [of_bayes(estimator, features)]
    return [replace(circuit, inputs=_from_raw(model, circuit.inputs)) for circuit in circuits]


def has_circuits(model: Any) -> bool:
    """Whether it is one of this library's quantum estimators, or a pipeline that ends in one."""
    return isinstance(steps_of(model)[-1], _ESTIMATORS)


def estimator_of(model: Any) -> Any:
    """The fitted quantum estimator that is `model`, or that ends it."""
    estimator = steps_of(model)[-1]
    if not has_circuits(model):
        raise TypeError(
            f"Expected one of this library's fitted classifiers, but got a {type(estimator).__name__}."
            + " Pass its `best_estimator_`." * hasattr(estimator, "best_estimator_")
        )
    check_is_fitted(estimator)
    return estimator


def features_of(model: Any, rows: Any) -> Any:
    """One raw row, or a table of them, as the table that the model's estimator takes."""
    if _is_one_row(rows):
        rows = _as_table(model, rows)
    for step in steps_of(model)[:-1]:
        rows = step.transform(rows)
    return rows


def steps_of(model: Any) -> list[Any]:
    """The transformers and the estimator of a pipeline, however it is nested, or else the model alone."""
    if not isinstance(model, Pipeline):
        return [model]
    return [part for _, step in model.steps if step not in (None, "passthrough") for part in steps_of(step)]


def one_row(model: Any, row: Any) -> Any:
    """`features_of` exactly one row."""
    if not (_is_one_row(row) or np.ndim(row) == 2):
        raise ValueError(
            f"A circuit encodes one row: a Series, a mapping or a sequence, but got {row!r:.60}."
        )
    features = features_of(model, row)
    if len(features) != 1:
        raise ValueError(f"Expected one row, but got {len(features)}. A circuit encodes one row.")
    return features


def _as_table(model: Any, row: Any) -> Any:
    first = steps_of(model)[0]
    names = getattr(first, "feature_names_in_", None)
    columns = list(range(first.n_features_in_) if names is None else names)
    if not isinstance(row, Mapping | pd.Series) or (names is None and isinstance(row, pd.Series)):
        if len(row) != len(columns):
            raise ValueError(f"The row has {len(row)} values, but the model takes {len(columns)}.")
        row = dict(zip(columns, row.tolist() if isinstance(row, Tensor) else row, strict=True))
    table = pd.DataFrame([dict(row)])
    if set(table) == set(columns):
        return table[columns].to_numpy() if names is None else table[columns]
    if names is None:
        raise ValueError("The model was fitted without column names. Give the row as a sequence, in order.")
    return table


def _is_one_row(rows: Any) -> bool:
    return isinstance(rows, Mapping) or np.ndim(rows) == 1


def _width(row: Any) -> int:
    if not (shape := np.shape(row)):
        raise ValueError(f"A module's row is a sequence of numbers, but got {row!r:.60}.")
    return int(shape[-1])


def _from_raw(model: Any, encode: Callable[[Any], Tensor]) -> Callable[[Any], Tensor]:
    return lambda rows: encode(features_of(model, rows))[0 if _is_one_row(rows) else ...]


def _of_layer(layer: QuantumLayer, row: Any) -> PlainCircuit:
    sample = (
        layer.in_features
        if row is None
        else _width(row)
        if layer.input_ndim == 1
        else np.shape(row)[-layer.input_ndim :]
    )
    if sample is None:
        raise ValueError("The width of the layer's inputs is not known yet. Call it once, or pass a row.")
    shape, function = sample if isinstance(sample, tuple) else (sample,), layer.qnode.func

    def take_flat_inputs(inputs: Tensor, **weights: Tensor) -> Any:
        return function(**{layer.input_arg: inputs.unflatten(-1, shape)}, **weights)

    circuit = plain_circuit(
        function if (layer.input_arg, layer.input_ndim) == ("inputs", 1) else take_flat_inputs,
        layer.qnode.device.wires,
        layer.qnode_weights,
        math.prod(shape),
        lambda rows: as_tensor(rows).flatten(-len(shape)),
    )
    circuit.qnode.compile_pipeline.extend(layer.qnode.compile_pipeline)
    return circuit


def _of_trained(estimator: TrainableClassifier) -> list[PlainCircuit]:
    def encoded(circuit: PlainCircuit) -> Callable[[Any], Tensor]:
        def inputs(X: Any) -> Tensor:
            X = validate_data(estimator, X, reset=False, dtype=np.float64)
            estimator._check_rows(X)
            return circuit.inputs(estimator._encode(X))

        return inputs

    found = [part.plain() for part in estimator.module_.modules() if isinstance(part, CircuitModule)]
    return [
        replace(circuit, inputs=encoded(circuit), name=f"class-{k}" if len(found) > 1 else circuit.name)
        for k, circuit in enumerate(found)
    ]


def _of_naive_bayes(estimator: QuantumNaiveBayes, row: Any) -> PlainCircuit:
    circuit, angles_of = estimator._hardware_circuit(row)

    def naive_bayes(inputs: Any) -> Any:
        return _outcomes(circuit, inputs)

    return plain_circuit(naive_bayes, circuit.n_wires, {}, circuit.n_angles, angles_of)


def _of_network(estimator: QuantumBayesianNetwork, row: Any) -> PlainCircuit:
    query = estimator.joint_query() if row is None else estimator.prediction_query(row)
    circuit, weights = query.circuit, {"angles": query.angles}

    def network(inputs: Any, angles: Any) -> Any:
        """A row sets no gate. It decides which shots are kept."""
        return _outcomes(circuit, angles)

    return plain_circuit(network, circuit.n_wires, weights, 0, lambda X: torch.empty(len(X), 0))


def _outcomes(circuit: BayesCircuit, angles: Any) -> Any:
    circuit.apply(as_array(angles))  # With tensors, PennyLane drops imaginary parts in `SelectPauliRot`.
    return qml.probs(wires=range(circuit.n_wires))
