"""Several diagnostics of one fitted model, by name."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from qml_classifier._checks import choice
from qml_classifier._files import replacing, require_new
from qml_classifier.analysis import diagnostics
from qml_classifier.analysis.diagnostics.result import NotApplicable, Result
from qml_classifier.analysis.diagnostics.subject import is_bayesian
from qml_classifier.models.plain import estimator_of, has_circuits
from qml_classifier.models.variational import VariationalClassifier

SAMPLED = ("gradients", "plateau", "expressibility", "entanglement", "dimension", "spectrum", "alignment")
_MOST_QUICK_QUBITS = 18

Findings = Mapping[str, Result | str]
"""For each diagnostic its result, or why there is none."""


def chosen(names: Sequence[str]) -> list[str]:
    """The checked names. Each may be a list with commas, and "all" stands for all of `SAMPLED`."""
    given = [
        choice("diagnostic", name.strip(), (*SAMPLED, "slips", "all"))
        for text in names
        for name in text.split(",")
    ]
    return [name for name in ("slips", *SAMPLED) if name in given or "all" in given]


def survey(model: Any, names: Sequence[str], X: Any, y: Any, feature: int, **options: Any) -> Findings:
    """The size and the slips, and the diagnostics in `names`, which get `options`. `X` and `y` may be None."""
    if not has_circuits(model) and not names:
        return {}
    estimator, size = estimator_of(model), diagnostics.circuit_size(model)

    def slips() -> Result:
        width = getattr(estimator, "n_qubits_", 0)
        if width > _MOST_QUICK_QUBITS and "slips" not in names:
            raise NotApplicable(
                f"Not checked, as {width} qubits take long. Ask for it with `--measure slips`."
            )
        return diagnostics.design_slips(model)

    def plateau() -> Result:
        if not isinstance(estimator, VariationalClassifier) or callable(estimator.module_.ansatz):
            raise NotApplicable(
                "Only a variational model has an ansatz that comes in other widths and depths."
            )
        return diagnostics.gradient_variance(estimator.module_.ansatz, **options)

    def alignment() -> Result:
        if y is None and not is_bayesian(model):
            raise NotApplicable("It needs labelled rows. Give them with `--data FILE`.")
        return diagnostics.kernel_alignment(model, X, y, **options)

    runs: dict[str, Callable[[], Result]] = {
        "slips": slips,
        "gradients": lambda: diagnostics.gradient_variance(model, X, **options),
        "plateau": plateau,
        "expressibility": lambda: diagnostics.expressibility(model, X, **options),
        "entanglement": lambda: diagnostics.entanglement(model, X, **options),
        "dimension": lambda: diagnostics.effective_dimension(model, X, **options),
        "spectrum": lambda: diagnostics.fourier_spectrum(model, X, feature=feature, **options),
        "alignment": alignment,
    }
    findings: dict[str, Result | str] = {"size": size}
    for name in dict.fromkeys(["slips", *names]):
        try:
            findings[name] = runs[name]()
        except NotApplicable as reason:
            findings[name] = str(reason)
    return findings


def plot_paths(folder: Path, names: Sequence[str]) -> dict[str, Path]:
    """Where the plots of a survey go. None may exist yet."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Name a folder for the plots.")
    paths = {name: folder / f"{name}.png" for name in ("size", "slips", *names)}
    for path in paths.values():
        require_new(path)
    return paths


def write_plots(findings: Findings, paths: Mapping[str, Path]) -> None:
    for name, result in findings.items():
        if isinstance(result, Result):
            figure = Figure((6.4, 4), dpi=150, layout="constrained")
            result.plot(figure.subplots())
            paths[name].parent.mkdir(parents=True, exist_ok=True)
            with replacing(paths[name]) as scratch:
                figure.savefig(scratch, format="png")


def as_json(findings: Findings) -> dict[str, Any]:
    return {
        name: {"skipped": each} if isinstance(each, str) else each.as_json()
        for name, each in findings.items()
    }
