"""The throughput of a sweep on two local workers against one, with their start-up and the writing of results."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks import report
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection

TARGET = 1.7


def run(runner: Runner, selection: Selection) -> Report:
    from qml_classifier.experiment.sweep.config import load_sweep
    from qml_classifier.experiment.sweep.run import run_sweep

    config = load_sweep("entanglement", ["seeds=1", "data=[iris]"] if runner.quick else ["seeds=3"])
    seconds, lines, results = [], [], set()
    for workers in 1, 2:
        with TemporaryDirectory() as folder:
            start = perf_counter()
            outcome = run_sweep(config, folder, workers=workers)
            seconds.append(perf_counter() - start)
            results.add(Path(folder, "results.csv").read_text())
        if outcome.failed or len(results) > 1:
            raise RuntimeError(f"The results on {workers} workers are wrong. {' '.join(outcome.notes)}")
        outside = seconds[-1] - outcome.trials.seconds.sum() / workers
        gain = report.against_target(
            seconds[0] / seconds[-1], None if workers == 1 or runner.quick else TARGET
        )
        lines.append(
            [str(workers), *map(report.number, (seconds[-1], outside, outcome.ran / seconds[-1])), gain]
        )
    header = ["Workers", "Time, s", "Of that outside trials, s", "Trials a second", "Against one"]
    return Report({}, [report.table(f"{config.n_trials()} trials of the entanglement sweep", header, lines)])
