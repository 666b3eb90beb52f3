"""Classical models to set beside a quantum one: standard ones, and ones that ignore their input."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from qml_classifier.analysis.hypocrite import HypocriteClassifier
from qml_classifier.analysis.svm import RbfSvm
from qml_classifier.data.encoder import TableEncoder

BASELINES: dict[str, Callable[[], Any]] = {
    "majority": lambda: DummyClassifier(strategy="most_frequent"),
    "random": lambda: DummyClassifier(strategy="uniform", random_state=0),
    "hypocrite": lambda: HypocriteClassifier(random_state=0),
    "logistic-regression": lambda: make_pipeline(TableEncoder(), LogisticRegression(max_iter=2000)),
    "rbf-svm": lambda: make_pipeline(TableEncoder(), RbfSvm()),
}
DEFAULT_BASELINES = ("majority", "logistic-regression", "rbf-svm")
BASELINE_TITLES = {
    "majority": "the majority class",
    "random": "random guessing",
    "hypocrite": "a biased coin",
    "logistic-regression": "logistic regression",
    "rbf-svm": "the RBF SVM",
}
MAX_BASELINE_ROWS = {"rbf-svm": 20_000}
"""For those whose time grows with the square of the training rows."""
BASELINE_GRIDS: dict[str, dict[str, list[Any]]] = {
    "logistic-regression": {"C": [1.0, 0.1, 10.0, 100.0]},
    "rbf-svm": {"C": [1.0, 10.0, 100.0], "gamma": ["scale", 0.01, 1.0]},
}
"""What a sweep tunes. The untuned value comes first, so that it wins a tie."""


def make_baseline(name: str, setting: Mapping[str, Any] | None = None, **encoding_options: Any) -> Any:
    """One of `BASELINES`. If it reads its input, `setting` is for it and the options for its `TableEncoder`."""
    model = BASELINES[name]()
    if isinstance(model, Pipeline):
        model[0].set_params(**encoding_options)
        parameters = dict(setting or {})
        if isinstance(model[-1], LogisticRegression) and "C" in parameters:
            # Sweep journals and result tables store `C`. `LogisticRegression` takes its inverse.
            parameters["alpha"] = 1 / parameters.pop("C")
        model[-1].set_params(**parameters)
    return model
