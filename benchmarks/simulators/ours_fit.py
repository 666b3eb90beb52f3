"""A whole fit of `VariationalClassifier`. Every call builds and traces a new model."""

from benchmarks.fits import Deferred, Fit
from benchmarks.simulators import Step
from qml_classifier import VariationalClassifier


def build(workload: Fit, data: Fit, backend: str) -> Step:
    model = VariationalClassifier(backend=backend, random_state=0)

    def fit() -> Deferred:
        model.fit(data.X, data.y)
        return Deferred(lambda: model.predict_proba(data.X).ravel())

    return fit
