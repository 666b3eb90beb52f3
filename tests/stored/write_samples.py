"""Writes the files under `SAMPLE_DIRECTORY`, with the results that the writing version gives for them.

The samples stand for files that users hold, so they are never rewritten. They come from commit dd5e956 on
Python 3.11 with that commit's `constraints.txt`: this package was copied into a checkout of it, and run as
`python -m tests.stored.write_samples`. For a later release, add a directory.
"""

import json
import shutil
import signal
import tempfile
from contextlib import chdir, suppress
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import qml_classifier as qc
from qml_classifier.cli import main
from qml_classifier.experiment.interrupt import Interrupt
from qml_classifier.experiment.sweep.config import SweepConfig
from qml_classifier.experiment.sweep.journal import Journal
from qml_classifier.experiment.sweep.run import run_sweep
from tests.stored import cases

# No command reads these back, and the HTML pages are large.
_OMITTED_FILES = ("*.html", "circuit.txt", ".lock")


def run_command(*arguments, expected_status=0):
    try:
        main(list(arguments))
    except SystemExit as exit_request:
        if exit_request.code != expected_status:
            raise


def call_before(owner, method_name, call_number, action):
    """A patch that calls `action` before call `call_number` of the method."""
    method, call_numbers = getattr(owner, method_name), count(1)

    def call_method(*arguments):
        if next(call_numbers) == call_number:
            action()
        return method(*arguments)

    return patch.object(owner, method_name, call_method)


def raise_keyboard_interrupt():
    raise KeyboardInterrupt


def copy_directory(source, destination):
    """Copy into the samples, with the absolute path of the table made relative."""
    destination = cases.SAMPLE_DIRECTORY / destination
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns(*_OMITTED_FILES))
    for file in [*destination.rglob("*.yaml"), *destination.rglob("*.json")]:
        file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))


def write_models():
    directory, rows, expected = cases.SAMPLE_DIRECTORY / "models", cases.read_prediction_rows(), {}
    directory.mkdir()
    for preset, settings in cases.PRESET_SETTINGS.items():
        overrides = [f"--set=model.{key}={json.dumps(value)}" for key, value in settings.items()]
        arguments = [cases.TABLE_FILE, "--target", cases.TARGET, "--model", preset, "--out", preset]
        run_command("train", *arguments, *overrides, "--quiet")
        shutil.copy(Path(preset, "model.qmlc"), directory / f"train-{preset}.qmlc")
        expected[f"train-{preset}"] = qc.load(preset).predict_proba(rows).tolist()
    for name, (preset, settings) in cases.SAVED_MODELS.items():
        model = qc.make_classifier(preset, random_state=0, **settings).fit(*cases.read_table())
        qc.save(model, directory / f"save-{name}.qmlc")
        expected[f"save-{name}"] = model.predict_proba(rows).tolist()
        if "shots" in settings:
            expected[f"save-{name}-exact"] = (
                cases.reset_parameter(model, "shots").predict_proba(rows).tolist()
            )
    return expected


def write_checkpoints():
    trainers = {name: partial(cases.fit_estimator, name) for name in cases.ESTIMATOR_CHECKPOINTS}
    expected = {}
    for name, train in (trainers | {"module": cases.train_module}).items():
        train([cases.PauseTraining(), qc.Checkpoint(cases.SAMPLE_DIRECTORY / "checkpoints" / f"{name}.pt")])
        expected[name] = train([]).tolist()
    return expected


def write_runs():
    expected = {}
    for name, command in cases.RUN_COMMANDS.items():
        run_command(*command, "--out", f"{name}-finished")
        expected[name] = qc.load(f"{name}-finished").predict_proba(cases.read_prediction_rows(name)).tolist()
        # With folds, the process is aborted in the second fold. Otherwise it gets one Ctrl-C.
        has_folds = "--cv" in command
        epoch = cases.PAUSE_EPOCH + has_folds * cases.EPOCH_COUNT
        action = raise_keyboard_interrupt if has_folds else partial(signal.raise_signal, signal.SIGINT)
        with call_before(Interrupt, "on_epoch_end", epoch, action):
            run_command(*command, "--out", f"{name}-interrupted", expected_status=130)
        for state in ("finished", "interrupted"):
            copy_directory(f"{name}-{state}", f"runs/{name}-{state}")
    return expected


def write_sweeps():
    for name, settings in cases.SWEEP_CONFIGS.items():
        config = SweepConfig.model_validate({"name": name, **settings})
        run_sweep(config, f"{name}-finished", workers=1)
        call_number = cases.INTERRUPTED_TRIAL_COUNTS[name] + 1
        with call_before(Journal, "add", call_number, raise_keyboard_interrupt), suppress(KeyboardInterrupt):
            run_sweep(config, f"{name}-interrupted", workers=1)
        for state in ("finished", "interrupted"):
            copy_directory(f"{name}-{state}", f"sweeps/{name}-{state}")


def write_samples():
    cases.SAMPLE_DIRECTORY.mkdir(parents=True)
    cases.generate_table().to_csv(cases.SAMPLE_DIRECTORY / cases.TABLE_FILE, index=False)
    with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory):
        shutil.copy(cases.SAMPLE_DIRECTORY / cases.TABLE_FILE, ".")
        expected = {"models": write_models(), "checkpoints": write_checkpoints(), "runs": write_runs()}
        write_sweeps()
    (cases.SAMPLE_DIRECTORY / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_samples()
