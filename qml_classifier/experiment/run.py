"""Runs one experiment."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qml_classifier._text import printable
from qml_classifier.analysis.baselines import BASELINE_TITLES, MAX_BASELINE_ROWS, make_baseline
from qml_classifier.analysis.comparison import compare, conclusion
from qml_classifier.analysis.metrics import prediction_metrics
from qml_classifier.data.dataset import Dataset
from qml_classifier.engine.traced import Cost
from qml_classifier.experiment.claim import claim
from qml_classifier.experiment.config import Config, EvaluationConfig
from qml_classifier.experiment.folder import RunFolder
from qml_classifier.experiment.interrupt import Interrupt, catching_interrupt
from qml_classifier.experiment.provenance import using_threads
from qml_classifier.experiment.report import render_report
from qml_classifier.experiment.rows import load_rows
from qml_classifier.experiment.trials import Trial, pooled, scores, whole_model
from qml_classifier.training import Checkpoint


@dataclass(frozen=True)
class Outcome:
    """The fitted model, the contents of `metrics.json`, the run folder, and the contents of `timings.json`.

    A model of a table is a pipeline of a `TableEncoder` and the estimator.
    """

    model: Any
    metrics: dict[str, Any]
    folder: Path
    timings: dict[str, Any]

    @property
    def timed_metrics(self) -> dict[str, Any]:
        """`metrics` with the `fit_seconds` of the model and of each baseline, for showing."""
        baselines = self.metrics["baselines"]
        timed = {name: each | self.timings["baselines"][name] for name, each in baselines.items()}
        return self.metrics | self.timings | {"baselines": timed}


def run_experiment(
    config: Config,
    out: str | Path | None = None,
    *,
    resume: bool = False,
    rerun_of: str | Path | None = None,
    verbose: bool = False,
) -> Outcome:
    """Train the model and the baselines on the same splits, score them, and write a run folder.

    After Ctrl-C during training, the run is finished with the best model so far, and `interrupted` is set.

    Args:
        config: The experiment.
        out: The run folder. By default one in `runs`.
        resume: Go on with the run in `out`, or else with the latest one of this config in `runs`. A finished
            run is only read, and if there is none it starts.
        rerun_of: The run folder that `config` is from. Other data or versions than it had give a warning.
        verbose: Show progress on standard error.

    Raises:
        ValueError: If the run to resume had another config or other data.
        FileExistsError: If `out` holds something else, or another process is writing to it.
    """
    notes: list[str] = []
    rows = load_rows(config.data, notes)
    out, rerun_of = (None if path is None else Path(path).expanduser() for path in (out, rerun_of))
    with claim(config, rows, out, resume=resume, rerun_of=rerun_of) as (folder, config):
        if not folder.is_finished():
            if verbose and folder.checkpoints():
                print(f"Resuming {printable(folder.path)}.", file=sys.stderr)
            assert config.threads is not None
            with using_threads(config.threads), catching_interrupt() as interrupt:
                return _run(config, rows, folder, interrupt, notes, verbose)
    if verbose:
        print(f"{printable(folder.path)} is finished, so nothing is trained.", file=sys.stderr)
    model, metrics, timings = folder.read_results()
    return Outcome(model, metrics, folder.path, timings)


def _run(
    config: Config, rows: Dataset, folder: RunFolder, interrupt: Interrupt, notes: list[str], verbose: bool
) -> Outcome:
    kept, trials = _train(config, rows, folder, interrupt, verbose)
    interrupted = interrupt.requested
    folder.write_model(kept.model)  # Before anything else can fail.
    try:
        return _finish(config, folder, kept, trials, notes, interrupted)
    except Exception as error:
        error.add_note(f"The trained model is saved in {folder.path}.")
        if isinstance(error, OSError | MemoryError):
            error.add_note("With enough room, `--resume` finishes the run.")
        raise


def _finish(
    config: Config, folder: RunFolder, kept: Trial, trials: list[Trial], notes: list[str], interrupted: bool
) -> Outcome:
    folder.write_training(kept.model)
    metrics = scores(kept, trials)
    fitting = getattr(kept.estimator, "training_cost_", Cost())
    metrics["cost"] = asdict(kept.estimator.cost_) | {"fit": asdict(fitting)}
    metrics["evaluations"] = {name: _evaluate(trials, each) for name, each in config.evaluate.items()}
    metrics["baselines"] = {name: _baseline(name, config, kept, trials, notes) for name in config.baselines}
    metrics["conclusion"] = conclusion(
        {BASELINE_TITLES[name]: each["comparison"] for name, each in metrics["baselines"].items()}
    )
    if config.cv:
        accuracies = [float(np.mean(trial.predicted == trial.split.y_test)) for trial in trials]
        metrics["cv"] = {"folds": len(trials), "accuracies": accuracies}
    if kept.encoder:
        metrics["columns"] = {str(name): text for name, text in kept.encoder.describe().items()}
    if interrupted:
        notes.insert(0, "Training was interrupted. This is the best model up to then.")
    metrics |= {"notes": notes, "interrupted": interrupted}
    # Times are kept apart, so that a rerun gives the same `metrics.json`.
    timings = {
        "fit_seconds": metrics.pop("fit_seconds"),
        "baselines": {
            name: {"fit_seconds": each.pop("fit_seconds")} for name, each in metrics["baselines"].items()
        },
    }
    outcome = Outcome(kept.model, metrics, folder.path, timings)
    folder.write_results(metrics, timings, render_report(config, outcome.timed_metrics, kept, trials))
    return outcome


def _train(
    config: Config, rows: Dataset, folder: RunFolder, interrupt: Interrupt, verbose: bool
) -> tuple[Trial, list[Trial]]:
    """The model to keep, and the trials that have test rows."""
    data, trials = config.data, list[Trial]()
    splits = (
        rows.folds(config.cv, config.seed) if config.cv else [rows.split(data.test_fraction, config.seed)]
    )
    for number, split in enumerate([*splits, rows.whole()] if config.cv else splits, 1):
        is_last = not config.cv or number > config.cv
        if verbose and config.cv:
            print("All rows" if is_last else f"Fold {number} of {config.cv}", file=sys.stderr)
        checkpoint = Checkpoint(folder.checkpoint(None if is_last else number))
        estimator = config.model.build(
            random_state=config.seed, verbose=verbose and is_last, callbacks=[interrupt, checkpoint]
        )
        trial = Trial(whole_model(estimator, data, rows), split).fit(rows.target)
        trial.seconds += checkpoint.earlier_seconds
        if hasattr(trial.estimator, "callbacks"):
            trial.estimator.set_params(callbacks=None, verbose=False)
        if not (interrupt.requested and trials):  # A finished fit is better than one that was cut short.
            trials.append(trial)
        if interrupt.requested:
            break
    return trials[-1], trials[: len(splits)]


def _evaluate(trials: list[Trial], settings: EvaluationConfig) -> dict[str, Any]:
    """Score the fitted models under other execution settings, and put their own back."""
    changes, cost, predicted = settings.parameters(), asdict(Cost()), []
    for trial in trials:
        model, before = trial.estimator, asdict(trial.estimator.cost_)
        original = {key: getattr(model, key) for key in changes}
        model.set_params(**changes)
        predicted.append(trial.model.predict(trial.split.X_test))
        model.set_params(**original)
        cost = {key: cost[key] + value - before[key] for key, value in asdict(model.cost_).items()}
    test = prediction_metrics(pooled(trials)[0], np.concatenate(predicted), trials[0].model.classes_)
    return {"settings": settings.model_dump(), "test": test, "cost": cost}


def _baseline(
    name: str, config: Config, kept: Trial, trials: list[Trial], notes: list[str]
) -> dict[str, Any]:
    """A baseline's scores on the model's splits. The feature maps belong to the quantum model, so it has none."""
    limit = MAX_BASELINE_ROWS.get(name)
    if limit and len(kept.split.y_train) > limit:
        notes.append(f"To save time, {BASELINE_TITLES[name]} is trained on only {limit:,} of the rows.")

    def rival(trial: Trial) -> Trial:
        model = make_baseline(name, **config.data.encoding_options())
        return Trial(model, trial.split.at_most(limit, config.seed)).fit()

    rivals = [rival(trial) for trial in trials]
    ours, theirs = (np.equal(*pooled(each)) for each in (trials, rivals))
    folds = np.repeat(range(len(trials)), [len(trial.predicted) for trial in trials])
    result = scores(rivals[-1] if kept is trials[-1] else rival(kept), rivals)
    return result | {"comparison": compare(ours, theirs, folds)}
