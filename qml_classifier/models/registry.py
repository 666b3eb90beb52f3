"""The models that `make_classifier` and a config can name. Adding one is an entry in `MODELS`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline

from qml_classifier._checks import choice
from qml_classifier.data.encoder import TableEncoder
from qml_classifier.models.bayes_base import BayesClassifier
from qml_classifier.models.circuit_centric import CircuitCentricClassifier
from qml_classifier.models.kernel import QuantumKernelClassifier
from qml_classifier.models.label_qubit import LabelQubitClassifier
from qml_classifier.models.naive_bayes import QuantumNaiveBayes
from qml_classifier.models.network import QuantumBayesianNetwork
from qml_classifier.models.variational import VariationalClassifier

MODELS: dict[str, Callable[..., Any]] = {
    "circuit-centric": CircuitCentricClassifier,
    "label-qubit": LabelQubitClassifier,
    "naive-bayes": QuantumNaiveBayes,
    "bayesian-network": QuantumBayesianNetwork,
    "variational": VariationalClassifier,
    "dressed": partial(VariationalClassifier, encoding="dressed"),
    "reuploading": partial(VariationalClassifier, encoding="reuploading"),
    "separable": partial(VariationalClassifier, encoding="reuploading", ansatz="separable"),
    "iqp": partial(VariationalClassifier, encoding="iqp", n_layers=6),
    "tree": partial(VariationalClassifier, encoding="amplitude", ansatz="tree", readout="probs-linear"),
    "qcnn": partial(VariationalClassifier, encoding="angle", ansatz="qcnn", readout="log-probs"),
    "fidelity-kernel": partial(QuantumKernelClassifier, kernel="fidelity"),
    "projected-kernel": partial(QuantumKernelClassifier, kernel="projected"),
}


def make_classifier(name: str, **settings: Any) -> Any:
    """A preset by name, ready for a raw DataFrame. `settings` override its estimator's parameters.

    Returns:
        A `Pipeline` of the steps "table", a `TableEncoder`, and "model", the estimator. The Bayesian models
        read raw tables themselves, and come as they are.
    """
    model = MODELS[choice("model", name, MODELS)]()
    for setting in settings:
        choice(f"{name} setting", setting, model.get_params())
    model.set_params(**settings)
    return model if isinstance(model, BayesClassifier) else with_encoder(model)


def with_encoder(model: Any, **options: Any) -> Pipeline:
    """`model` behind a `TableEncoder` that suits it and has these `options`."""
    settings, output = model.get_params(), "table" if isinstance(model, BayesClassifier) else "numbers"
    # Raw features are the user's own amplitudes or angles, which standardising would destroy.
    # With the user's own structure, "auto" may choose them, and otherwise standardises by itself.
    is_own = settings.get("features") == "auto" and settings.get("structure") is not None
    keeps_units = is_own or settings.get("features") == "raw" or settings.get("learn_boundary") is False
    return Pipeline(
        [("table", TableEncoder(scale=not keeps_units, output=output, **options)), ("model", model)]
    )
