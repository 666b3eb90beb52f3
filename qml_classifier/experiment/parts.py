"""A saved or fitted model as its table encoder and its estimator."""

from pathlib import Path
from typing import Any

from sklearn.pipeline import make_pipeline

from qml_classifier.data.encoder import TableEncoder
from qml_classifier.models.file import load
from qml_classifier.models.plain import steps_of


def open_model(path: Path, device: str = "cpu") -> Any:
    """A saved model as a flat pipeline, whose first step knows the columns."""
    return make_pipeline(*steps_of(load(path, device=device)))


def parts(model: Any) -> tuple[TableEncoder | None, Any]:
    """The encoder in front of the estimator, if there is one, and the estimator."""
    steps = steps_of(model)
    return steps[0] if isinstance(steps[0], TableEncoder) else None, steps[-1]


def model_facts(model: Any) -> dict[str, Any]:
    """Its kind, target, classes, columns, settings and circuit, as plain values that JSON can hold."""
    encoder, estimator = parts(model)
    names = getattr(model, "feature_names_in_", range(model.n_features_in_))
    columns = encoder.describe() if encoder else dict.fromkeys(names, "as given")
    return {
        "model": type(estimator).__name__,
        "target": encoder.target_ if encoder else None,
        "classes": estimator.classes_.tolist() if hasattr(estimator, "classes_") else [],
        "columns": {str(name): text for name, text in columns.items()},
        "settings": {
            name: value if isinstance(value, str | int | float | None) else repr(value)
            for name, value in estimator.get_params(deep=False).items()
        },
        "circuit": estimator.draw(max_length=100) if hasattr(estimator, "draw") else "",
    }
