"""The records of estimators with one circuit design: trained circuits and kernels.

Each holds its circuit with every default resolved, so a later change of a default cannot change it. It also
holds the probabilities of a few made-up rows, and a file is refused unless the loaded circuit gives them again.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.overrides import TorchFunctionMode

from qml_classifier._checks import whole
from qml_classifier.circuits.encodings import amplitude_qubits
from qml_classifier.circuits.structure import ControlledRotation
from qml_classifier.engine.availability import FUSED_BACKEND, find_lightning_error
from qml_classifier.engine.noise import Noise
from qml_classifier.engine.traced import Cost
from qml_classifier.models.circuit_centric import CircuitCentricClassifier
from qml_classifier.models.file.record import COLUMNS, Kind, require, require_array, same_names
from qml_classifier.models.file.values import Unstorable
from qml_classifier.models.gram import QuantumKernel
from qml_classifier.models.kernel import QuantumKernelClassifier
from qml_classifier.models.kernel_inputs import KernelInputs
from qml_classifier.models.label_qubit import LabelQubitClassifier
from qml_classifier.models.machine import Machine
from qml_classifier.models.scaling import AmplitudeScaler, ClippedScaler, scaler_of
from qml_classifier.models.variational import VariationalClassifier
from qml_classifier.nn.circuit_centric import CircuitCentricNetwork
from qml_classifier.nn.label_qubit import LabelQubitModel, LabelQubitNetwork
from qml_classifier.nn.sequential import SequentialModel
from qml_classifier.nn.variational import VariationalModel

_CHECK_ROWS = 3
_CHECK_TOLERANCE = 1e-6
# Wider circuits may be meant for hardware or a larger machine, and loading must not simulate them.
_CHECK_QUBITS, _CHECK_AMPLITUDES = 18, 2**24
_SCALER = same_names("mean", "scale", "low", "high")
_FITTED = COLUMNS | {
    "classes": "classes_",
    "seed": "_seed",
    "history": "history_",
    "training_cost": "training_cost_",
}
_VARIATIONAL = ("n_features", "encoding", "ansatz", "readout", "n_qubits", "n_layers", "n_measured")


class _Unfilled(TorchFunctionMode):
    """Skips initialisers. On the meta device they do nothing but import torch's compiler, which takes a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        fills = func.__name__ in ("normal_", "uniform_", "zero_", "fill_", "copy_")
        return args[0] if fills and args and args[0].is_meta else func(*args, **(kwargs or {}))


def _exact_probabilities(model: Any, rows: NDArray) -> NDArray | None:
    """From a copy, so that the model's own device is not used and its cost does not change."""
    n_states = len(getattr(model, "support_", [0]))
    if model.n_qubits_ > _CHECK_QUBITS or n_states << model.n_qubits_ > _CHECK_AMPLITUDES:
        return None
    clone = copy.copy(model)
    # The fallback by name, so that a model with another `backend` does not report a fallback that it never uses.
    backend = FUSED_BACKEND if find_lightning_error() else None
    vars(clone).update(device="cpu", backend=backend, shots=None, diff_method="best", callbacks=None)
    vars(clone).pop("feature_names_in_", None)
    return copy.deepcopy(clone).predict_proba(rows)


def _check_of(model: Any) -> dict[str, Any]:
    pattern = np.sin(1 + np.arange(_CHECK_ROWS * model.n_features_in_) ** 2).reshape(_CHECK_ROWS, -1)
    scaler = scaler_of(model)
    rows = 1.5 + pattern if scaler is None else scaler.mean + scaler.scale * pattern
    return {"check_rows": rows, "check_probabilities": _exact_probabilities(model, rows)}


def _check_columns_and_classes(model: Any, check_rows: NDArray) -> None:
    require_array("check_rows", check_rows, _CHECK_ROWS, whole("n_features", model.n_features_in_))
    require(len(np.unique(model.classes_)) == len(model.classes_) > 1, "`classes` are not distinct labels")
    if (scaler := scaler_of(model)) is not None:
        for name in _SCALER:
            require_array(name, getattr(scaler, name), model.n_features_in_)
        require((scaler.scale > 0).all(), "a `scale` is not positive")


def _check_circuit(model: Any, rows: NDArray, expected: NDArray | None) -> None:
    if (got := _exact_probabilities(model, rows)) is not None:
        require_array("check_probabilities", expected, *got.shape)
        require(
            np.abs(got - expected).max() <= _CHECK_TOLERANCE,
            "its weights belong to another circuit, as they do not give the probabilities that were saved",
        )


def _trained(
    cls: type,
    fields: dict[str, str],
    describe: Callable[[Any], dict[str, Any]],
    build: Callable[..., nn.Module],
) -> Kind:
    """`describe(model)` gives the fields that `build(model, weights, **fields)` needs to make the module."""

    def derived(model: Any) -> dict[str, Any]:
        try:
            model._check_architecture()
        except ValueError as error:
            raise Unstorable(f"since `fit`, {error}") from None
        weights = {name: value.cpu().numpy() for name, value in model.module_.state_dict().items()}
        return describe(model) | {"weights": weights} | _check_of(model)

    def finish(model: Any, weights: Any, check_rows: Any, check_probabilities: Any, **circuit: Any) -> None:
        _check_columns_and_classes(model, check_rows)
        with torch.device("meta"), _Unfilled():  # Takes no memory, whatever sizes the file claims.
            module = build(model, weights, **circuit)
        shapes = {name: value.shape for name, value in module.state_dict().items()}
        require(weights.keys() == shapes.keys(), f"the weights are {list(weights)}, not {list(shapes)}")
        for name, shape in shapes.items():
            require_array(name, weights[name], *shape)
        module.load_state_dict(
            {name: torch.from_numpy(value) for name, value in weights.items()}, assign=True
        )
        model.module_, model._optimizer_state = module, (None, None)
        model._built_from = model._current_architecture()
        model._share_execution_settings(predicting=True)
        _check_circuit(model, check_rows, check_probabilities)

    return Kind(cls, _FITTED | {"epochs": "n_iter_", "scaler": "scaler_"} | fields, derived, finish)


def _circuit_centric(model: Any, weights: Any, n_amplitudes: int) -> nn.Module:
    angles = (weights[f"circuits.{k}.angles"] for k in range(model._n_circuits()))
    circuits = [SequentialModel(model.structure_, each, n_features=n_amplitudes) for each in angles]
    require(len(circuits[0].qnode.device.wires) == model.n_qubits_, "`n_qubits` does not fit the structure")
    require(whole("copies", model.copies_) <= model.n_qubits_, "there are more `copies` than qubits")
    width = model.n_features_in_ + (model.scaler_ is not None)
    amplitudes = width if model.copies_ == 1 else 2 ** (amplitude_qubits(width) * model.copies_)
    require(n_amplitudes == amplitudes, f"rows give {amplitudes} amplitudes, not {n_amplitudes}")
    return CircuitCentricNetwork(circuits)


def _label_qubit(model: Any, weights: Any) -> nn.Module:
    width, learns = model.n_features_in_, model.scaler_ is not None
    require(model.n_qubits_ == width + 1, "`n_qubits` does not fit the features")
    require(len(weights) >= model._n_circuits(), "there are more classes than weights")
    circuits = [LabelQubitModel(width, learn_boundary=learns) for _ in range(model._n_circuits())]
    return LabelQubitNetwork(circuits, sharpen="log_sharpness" in weights)


def _variational(model: Any, weights: Any, circuit: dict[str, Any]) -> nn.Module:
    if model.projection_ is not None:
        require_array("projection", model.projection_, model.n_features_in_, model.projection_.shape[-1])
    require(circuit.keys() == set(_VARIATIONAL), f"`circuit` must have the keys {_VARIATIONAL}")
    shape = weights["weights"].shape if callable(circuit["ansatz"]) else None
    return VariationalModel(n_classes=len(model.classes_), weight_shape=shape, **circuit)


def _finish_kernel(model: Any, check_rows: Any, check_probabilities: Any) -> None:
    _check_columns_and_classes(model, check_rows)
    n_support, n_pairs = len(model.support_), len(model.classes_) * (len(model.classes_) - 1) // 2
    require_array("weights", model.machine_.weights, n_support, n_pairs)
    require_array("intercepts", model.machine_.intercepts, n_pairs)
    width = model._encode(check_rows).shape[1]
    n_qubits = model.kernel_.circuit(width).n_qubits
    fidelity = model.kernel_.kernel == "fidelity"
    require_array("support_points", model.support_points_, n_support, width if fidelity else 3 * n_qubits)
    _check_circuit(model, check_rows, check_probabilities)


KINDS = {
    "circuit-centric": _trained(
        CircuitCentricClassifier,
        {"structure": "structure_", "copies": "copies_", "n_qubits": "n_qubits_"},
        lambda model: {"n_amplitudes": model.circuits_[0].n_features},
        _circuit_centric,
    ),
    "label-qubit": _trained(LabelQubitClassifier, {"n_qubits": "n_qubits_"}, lambda _: {}, _label_qubit),
    "variational": _trained(
        VariationalClassifier,
        {"projection": "projection_"},
        lambda model: {"circuit": {name: getattr(model.module_, name) for name in _VARIATIONAL}},
        _variational,
    ),
    "kernel-classifier": Kind(
        QuantumKernelClassifier,
        _FITTED
        | {
            name: f"{name}_"
            for name in ("inputs", "kernel", "n_landmarks", "support", "support_points", "machine")
        },
        _check_of,
        _finish_kernel,
    ),
    "kernel": Kind(QuantumKernel, same_names("kernel", "encoding", "n_qubits", "repeats", "gamma")),
    "kernel-inputs": Kind(KernelInputs, same_names("scaler", "axes", "factor", "bandwidth", "constant")),
    "machine": Kind(Machine, same_names("weights", "intercepts")),
    "clipped-scaler": Kind(ClippedScaler, _SCALER),
    "amplitude-scaler": Kind(AmplitudeScaler, _SCALER),
    "rotation": Kind(ControlledRotation, same_names("target", "controls", "axis", "parameter_index")),
    "noise": Kind(Noise, same_names("depolarizing", "amplitude_damping", "readout_error")),
    "cost": Kind(Cost, same_names("executions", "shots")),
}
