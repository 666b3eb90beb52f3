"""Times one model through every interface, in a process of its own. Prints a line of JSON for each size."""

import contextlib
import copy
import functools
import io
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_classification

import qml_classifier as qc
from qml_classifier.cli import main
from qml_classifier.engine.traced import Traced
from qml_classifier.experiment import run
from qml_classifier.experiment.parts import parts
from qml_classifier.models.base import TrainableClassifier

SMALL = 100
"""Up to this many rows a model trains for its default 400 steps, and past it for one epoch."""
_ROUNDS, _ROUND_SECONDS, _MOST_TRIES, _LONG_SECONDS = 2, 0.1, 20, 10
"""Jobs take turns, so that a slow spell of the machine hits them alike. A long one is timed only once."""

spent = {"simulator": 0.0, "report": 0.0, "table": 0.0}


def _count_time(owner: Any, name: str, key: str) -> None:
    function = getattr(owner, name)

    @functools.wraps(function)
    def counted(*arguments: Any, **keywords: Any) -> Any:
        start = perf_counter()
        result = function(*arguments, **keywords)
        spent[key] += perf_counter() - start
        return result

    setattr(owner, name, counted)


def table(n_rows: int, n_columns: int) -> tuple[pd.DataFrame, pd.Series]:
    """Three classes. The first column is text, and the second has gaps."""
    X, y = make_classification(
        n_rows, n_columns, n_informative=4, n_redundant=0, n_classes=3, flip_y=0.05, random_state=n_columns
    )
    frame = pd.DataFrame(X.round(4)).add_prefix("x")
    frame["x0"] = np.where(X[:, 0] > 0, "yes", "no")
    frame.loc[::20, "x1"] = np.nan
    return frame, pd.Series(np.array(["low", "mid", "high"])[y], name="label")


def _tries(job: Callable[[], Any]) -> Iterator[tuple[float, float, float]]:
    """Each try's seconds, its share outside the simulator, and its seconds to fit a `TableEncoder`."""
    end = perf_counter() + _ROUND_SECONDS
    for _ in range(_MOST_TRIES):
        start, before = perf_counter(), dict(spent)
        job()
        seconds = perf_counter() - start
        simulator, encoder = (spent[key] - before[key] for key in ("simulator", "table"))
        yield seconds, 1 - simulator / seconds, encoder
        if perf_counter() > end:
            break


def best_times(jobs: dict[Any, Callable[[], Any]]) -> dict[Any, tuple[float, float, float]]:
    tries: dict[Any, list[tuple[float, float, float]]] = {name: [] for name in jobs}
    for _ in range(_ROUNDS):
        for name, job in jobs.items():
            if not tries[name] or tries[name][0][0] < _LONG_SECONDS:
                tries[name] += _tries(job)
    return {name: min(each) for name, each in tries.items()}


def bare_loop(estimator: Any, x: torch.Tensor, y: torch.Tensor) -> None:
    """The steps that `fit` took, as a user of the module would write them."""
    module, loss = copy.deepcopy(estimator.module_), estimator._loss(len(x), None)
    optimizer = torch.optim.Adam(module.parameters(), 0.01, fused=True)
    for _ in estimator.history_:
        for batch in torch.randperm(len(x)).tensor_split(-(-len(x) // 64)):
            optimizer.zero_grad()
            loss(module(x[batch]), y[batch]).backward()
            optimizer.step()


def command(*arguments: Any) -> float:
    start = perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main(list(map(str, arguments)))
    return perf_counter() - start


def through_the_command(
    preset: str, settings: dict[str, Any], rows: pd.DataFrame, folder: Path
) -> dict[str, Any]:
    file, out, before = folder / "rows.csv", folder / f"run-{len(rows)}", spent["report"]
    rows.to_csv(file, index=False)
    overrides = (f"--set=model.{key}={value}" for key, value in settings.items())
    train = command("train", file, "--target=label", f"--model={preset}", "--out", out, "--quiet", *overrides)
    timings = json.loads((out / "timings.json").read_text())
    fits = sum(each["fit_seconds"] for each in (timings, *timings["baselines"].values()))
    predict = command("predict", out, file, "--out", out / "labels.csv")
    return {"train": train, "added": train - fits, "report": spent["report"] - before, "predict": predict}


def python_jobs(preset: str, settings: dict[str, Any], X: Any, y: Any, folder: Path) -> dict[str, Any]:
    model, file = qc.make_classifier(preset, random_state=0, **settings), folder / f"{len(X)}.qmlc"
    encoder, estimator = parts(model)
    jobs: dict[str, Callable[[], Any]] = {"fit": lambda: model.fit(X, y)}
    if isinstance(estimator, TrainableClassifier):

        @functools.cache  # It needs the fit. The best time is of a later try, which leaves it out.
        def encoded() -> tuple[torch.Tensor, torch.Tensor]:
            x = estimator._encode(np.asarray(encoder.transform(X)))
            return torch.from_numpy(x), torch.from_numpy(np.searchsorted(estimator.classes_, y))

        jobs["forward"] = torch.no_grad()(lambda: estimator.module_(encoded()[0]))
        jobs["loop"] = lambda: bare_loop(estimator, *encoded())
    jobs["predict"] = lambda: model.predict_proba(X)
    return jobs | {"save": lambda: qc.save(model, file), "load": lambda: qc.load(file)}


def measure(preset: str, settings: dict[str, Any], n_columns: int, sizes: list[int]) -> None:
    for name in ("forward", "backward"):
        _count_time(Traced, name, "simulator")
    _count_time(run, "render_report", "report")
    _count_time(qc.TableEncoder, "fit_transform", "table")
    has_epochs = isinstance(parts(qc.make_classifier(preset))[1], TrainableClassifier)
    commands, jobs = {}, {}
    with TemporaryDirectory() as folder:
        # The command goes first, so that it pays for whatever a new process has to load.
        for n_rows in sizes:
            X, y = table(n_rows, n_columns)
            chosen = settings | ({"epochs": 1} if has_epochs and n_rows > SMALL else {})
            commands[n_rows] = through_the_command(preset, chosen, X.assign(label=y), Path(folder))
            for name, job in python_jobs(preset, chosen, X, y, Path(folder)).items():
                jobs[name, n_rows] = job
        # This loads torch's compiler, which is no part of a loop.
        torch.optim.Adam([torch.zeros(1)]).step()
        names = list(dict.fromkeys(name for name, _ in jobs))
        times = best_times({key: jobs[key] for key in itertools.product(names, sizes)})
    for n_rows in sizes:
        print(json.dumps({"command": commands[n_rows]} | {name: times[name, n_rows] for name in names}))


if __name__ == "__main__":
    measure(*json.loads(sys.argv[1]))
