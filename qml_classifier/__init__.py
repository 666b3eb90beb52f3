"""Build and train quantum classifiers with PennyLane and PyTorch.

Names are imported on first use, because torch, PennyLane and scikit-learn each take seconds to load.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qml_classifier.analysis import diagnostics as diagnostics
    from qml_classifier.analysis.hypocrite import HypocriteClassifier as HypocriteClassifier
    from qml_classifier.analysis.metrics import binary_metrics as binary_metrics
    from qml_classifier.analysis.metrics import information_level as information_level
    from qml_classifier.analysis.plots import plot_accuracies as plot_accuracies
    from qml_classifier.analysis.plots import plot_calibration as plot_calibration
    from qml_classifier.analysis.plots import plot_confusion as plot_confusion
    from qml_classifier.analysis.plots import plot_decision_boundary as plot_decision_boundary
    from qml_classifier.analysis.plots import plot_learning_curves as plot_learning_curves
    from qml_classifier.analysis.plots import plot_roc as plot_roc
    from qml_classifier.circuits.features import pad_left as pad_left
    from qml_classifier.circuits.features import pad_tail as pad_tail
    from qml_classifier.circuits.features import product_kernel as product_kernel
    from qml_classifier.circuits.features import split_fanout as split_fanout
    from qml_classifier.circuits.features import tensor_copies as tensor_copies
    from qml_classifier.circuits.label_qubit import apply_label_qubit as apply_label_qubit
    from qml_classifier.circuits.label_qubit import label_qubit as label_qubit
    from qml_classifier.circuits.structure import ControlledRotation as ControlledRotation
    from qml_classifier.circuits.structure import combined_structure as combined_structure
    from qml_classifier.circuits.structure import cyclic_entangling_layer as cyclic_entangling_layer
    from qml_classifier.circuits.structure import layered_structure as layered_structure
    from qml_classifier.circuits.structure import local_rotations_layer as local_rotations_layer
    from qml_classifier.circuits.structure import partial_rotations_layer as partial_rotations_layer
    from qml_classifier.circuits.structure import qubits_required as qubits_required
    from qml_classifier.data.encoder import TableEncoder as TableEncoder
    from qml_classifier.data.named import load_dataset as load_dataset
    from qml_classifier.data.table import read_table as read_table
    from qml_classifier.engine.noise import Noise as Noise
    from qml_classifier.models.circuit_centric import CircuitCentricClassifier as CircuitCentricClassifier
    from qml_classifier.models.export import export_qasm as export_qasm
    from qml_classifier.models.export import read_counts as read_counts
    from qml_classifier.models.file import load as load
    from qml_classifier.models.file import save as save
    from qml_classifier.models.file.archive import ModelFileError as ModelFileError
    from qml_classifier.models.gram import QuantumKernel as QuantumKernel
    from qml_classifier.models.kernel import QuantumKernelClassifier as QuantumKernelClassifier
    from qml_classifier.models.label_qubit import LabelQubitClassifier as LabelQubitClassifier
    from qml_classifier.models.naive_bayes import QuantumNaiveBayes as QuantumNaiveBayes
    from qml_classifier.models.network import QuantumBayesianNetwork as QuantumBayesianNetwork
    from qml_classifier.models.plain import circuits_of as circuits_of
    from qml_classifier.models.registry import make_classifier as make_classifier
    from qml_classifier.models.variational import VariationalClassifier as VariationalClassifier
    from qml_classifier.nn.circuit_module import check_inputs as check_inputs
    from qml_classifier.nn.circuit_module import hardware_cost as hardware_cost
    from qml_classifier.nn.label_qubit import LabelQubitModel as LabelQubitModel
    from qml_classifier.nn.layer import QuantumLayer as QuantumLayer
    from qml_classifier.nn.quanvolution import Quanvolution as Quanvolution
    from qml_classifier.nn.sequential import SequentialModel as SequentialModel
    from qml_classifier.nn.variational import VariationalModel as VariationalModel
    from qml_classifier.training import Callback as Callback
    from qml_classifier.training import Checkpoint as Checkpoint
    from qml_classifier.training import EarlyStopping as EarlyStopping
    from qml_classifier.training import TrainingOptions as TrainingOptions
    from qml_classifier.training import train as train
    from qml_classifier.training.gradient_free import COBYLA as COBYLA
    from qml_classifier.training.gradient_free import SPSA as SPSA
    from qml_classifier.training.natural_gradient import NaturalGradient as NaturalGradient

_HOMES = {
    "COBYLA": "training.gradient_free",
    "Callback": "training",
    "Checkpoint": "training",
    "CircuitCentricClassifier": "models.circuit_centric",
    "ControlledRotation": "circuits.structure",
    "EarlyStopping": "training",
    "HypocriteClassifier": "analysis.hypocrite",
    "LabelQubitClassifier": "models.label_qubit",
    "LabelQubitModel": "nn.label_qubit",
    "ModelFileError": "models.file.archive",
    "NaturalGradient": "training.natural_gradient",
    "Noise": "engine.noise",
    "QuantumBayesianNetwork": "models.network",
    "QuantumKernel": "models.gram",
    "QuantumKernelClassifier": "models.kernel",
    "QuantumLayer": "nn.layer",
    "QuantumNaiveBayes": "models.naive_bayes",
    "Quanvolution": "nn.quanvolution",
    "SPSA": "training.gradient_free",
    "SequentialModel": "nn.sequential",
    "TableEncoder": "data.encoder",
    "TrainingOptions": "training",
    "VariationalClassifier": "models.variational",
    "VariationalModel": "nn.variational",
    "apply_label_qubit": "circuits.label_qubit",
    "binary_metrics": "analysis.metrics",
    "check_inputs": "nn.circuit_module",
    "circuits_of": "models.plain",
    "combined_structure": "circuits.structure",
    "cyclic_entangling_layer": "circuits.structure",
    "diagnostics": "analysis.diagnostics",
    "export_qasm": "models.export",
    "hardware_cost": "nn.circuit_module",
    "information_level": "analysis.metrics",
    "label_qubit": "circuits.label_qubit",
    "layered_structure": "circuits.structure",
    "load": "models.file",
    "load_dataset": "data.named",
    "local_rotations_layer": "circuits.structure",
    "make_classifier": "models.registry",
    "pad_left": "circuits.features",
    "pad_tail": "circuits.features",
    "partial_rotations_layer": "circuits.structure",
    "plot_accuracies": "analysis.plots",
    "plot_calibration": "analysis.plots",
    "plot_confusion": "analysis.plots",
    "plot_decision_boundary": "analysis.plots",
    "plot_learning_curves": "analysis.plots",
    "plot_roc": "analysis.plots",
    "product_kernel": "circuits.features",
    "qubits_required": "circuits.structure",
    "read_counts": "models.export",
    "read_table": "data.table",
    "save": "models.file",
    "split_fanout": "circuits.features",
    "tensor_copies": "circuits.features",
    "train": "training",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = import_module(f"{__name__}.{_HOMES[name]}")
    return home if name == "diagnostics" else getattr(home, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
