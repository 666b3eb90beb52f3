"""One offline HTML page about a run."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from qml_classifier._text import printable
from qml_classifier.analysis import plots
from qml_classifier.analysis.slices import telling_features
from qml_classifier.engine.availability import get_default_backend
from qml_classifier.engine.options import OWN_SIMULATORS
from qml_classifier.experiment import wording
from qml_classifier.experiment.config import Config
from qml_classifier.experiment.trials import Trial, growth, pooled
from qml_classifier.nn.devices import backend_on

# The browser sets the text, so that it has every script's letters.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "qmlc", "font.size": 10.5}
_MAX_BOUNDARY_COLUMNS = 100
_MAX_CHEAP_QUBITS = 12
_MAX_CHEAP_CLASSES = 20
_CIRCUIT_WIDTH = 118


class _Plot(NamedTuple):
    title: str
    caption: str
    source: str


def template(name: str, **filters: Callable[..., str]) -> jinja2.Template:
    """A template by its path in this package. Each extends `page.html.j2`, which has the shared style."""
    loader = jinja2.PackageLoader("qml_classifier.experiment", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"printable": printable, **filters}
    return environment.get_template(name)


def render_report(config: Config, metrics: Mapping[str, Any], kept: Trial, trials: list[Trial]) -> str:
    """The page for the model in `kept`, and for the test rows of `trials`."""
    name, estimator = config.model.name, kept.estimator
    target = kept.encoder and kept.encoder.target_
    tests = {name: metrics["test"]} | {key: each["test"] for key, each in metrics["baselines"].items()}
    return template("report.html.j2").render(
        title=printable(f"{name} on {config.data.title}" + f", predicting {target}" * bool(target)),
        sizes=wording.sizes(metrics),
        metrics=metrics,
        models=wording.model_rows(name, metrics),
        classes=wording.class_rows(metrics["test"]),
        evaluations=wording.evaluation_rows(metrics),
        accuracies=inline_image(plots.plot_accuracies, tests, size=(10, 0.7 + 0.3 * len(tests))),
        figures=list(_figures(kept, trials, config.seed)),
        circuit=estimator.draw(max_length=_CIRCUIT_WIDTH),
        cost={
            "Time to fit, simulated" if _is_simulated(estimator) else "Time to fit": f"{kept.seconds:.1f} s",
            "To fit and score on hardware": wording.hardware(metrics),
            **(
                {"Qubits that hold a row": str(qubits)}
                if (qubits := getattr(estimator, "n_qubits_", None))
                else {}
            ),
            "Back end": str(backend_on(estimator.device, estimator.backend) or get_default_backend()),
            "Device": str(estimator.device),
        },
        settings=config.as_yaml(),
    )


def _figures(kept: Trial, trials: list[Trial], seed: int) -> Iterator[_Plot]:
    classes, (actual, predicted) = kept.model.classes_, pooled(trials)
    probabilities = np.concatenate([trial.probabilities for trial in trials])
    yield _Plot(
        "Confusion matrix",
        "Test rows by their true and predicted label. Those on the diagonal are right.",
        inline_image(plots.plot_confusion, actual, predicted, labels=classes),
    )
    if is_cheap := _is_cheap(kept.estimator):
        yield from _boundary(kept)
    yield _Plot(
        "ROC",
        "Rows found against false alarms, as the threshold moves. An area of 1 is perfect, and 0.5 is guessing.",
        inline_image(plots.plot_roc, actual, probabilities, classes),
    )
    yield _Plot(
        "Calibration",
        "Near the diagonal, the probabilities can be taken at their word. Bars are 95% intervals.",
        inline_image(plots.plot_calibration, actual, probabilities, classes),
    )
    if history := kept.estimator.history_:
        yield _Plot(
            "Learning curves",
            "One line for each start. A curve that has not levelled off asks for more training.",
            inline_image(plots.plot_learning_curves, history),
        )
    elif is_cheap and (curve := growth(trials[0], seed)):
        yield _Plot(
            "Learning curves",
            "This model has no epochs, so it is fitted again on fewer rows. A test curve that still rises asks "
            "for more rows.",
            inline_image(plots.plot_learning_curves, curve),
        )


def _is_cheap(estimator: Any) -> bool:
    """Whether further fits and thousands of predictions are quick, and run on no one's device."""
    is_narrow = (getattr(estimator, "n_qubits_", 0) or 0) <= _MAX_CHEAP_QUBITS
    return (
        is_narrow
        and len(estimator.classes_) <= _MAX_CHEAP_CLASSES
        and not estimator.shots
        and _is_simulated(estimator)
    )


def _boundary(kept: Trial) -> Iterator[_Plot]:
    X, y = kept.split.X_train, kept.split.y_train
    if X.shape[1] > _MAX_BOUNDARY_COLUMNS:
        return
    used = [column.name for column in kept.encoder.kept()] if kept.encoder else None
    if len(features := telling_features(X if used is None else X[used], y)[:2]) < 2:
        return
    caption = "The predicted class under the training rows."
    if (X.shape[1] if used is None else len(used)) > 2:
        caption += " Other columns are held fixed, so a row on the wrong shade need not be a miss."
    yield _Plot(
        "Decision boundary", caption, inline_image(plots.plot_decision_boundary, kept.model, X, y, features)
    )


def _is_simulated(estimator: Any) -> bool:
    return estimator.backend in OWN_SIMULATORS


def inline_image(
    plot: Callable[..., Any], *data: Any, size: tuple[float, float] = (5.2, 3.9), **options: Any
) -> str:
    """The plot as an SVG in a data URL."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(), io.BytesIO() as file:
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        plot(*data, ax=figure.subplots(), **options)
        figure.savefig(file, format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
