"""What a run folder holds. Each file is replaced in one step."""

import json
import tempfile
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from qml_classifier._files import SCRATCH_FILES, replacing, write_text
from qml_classifier.experiment.config import Config
from qml_classifier.experiment.parts import parts
from qml_classifier.experiment.source import CONFIG, find_config
from qml_classifier.models.file import RUN_FOLDER_FILE, load, save

PROVENANCE, LOCK = "provenance.json", ".lock"
_METRICS, _TIMINGS = "metrics.json", "timings.json"
_SPARE_PLACES = (None, "/dev/shm")  # The temporary folder, and then memory, in case they share the full disk.
_RECORD_KEYS = {"data", "versions", "machine", "config"}


@dataclass(frozen=True)
class RunFolder:
    """`provenance.json` marks a run that has started, and `metrics.json` one whose other files are complete."""

    path: Path

    def contents(self) -> set[str]:
        """The names in the folder, less what only a killed process leaves."""
        files = self.path.iterdir() if self.path.is_dir() else ()
        return {file.name for file in files if file.name != LOCK and not file.match(SCRATCH_FILES)}

    def record(self) -> dict[str, Any] | None:
        """The contents of `provenance.json`, if the run has started."""
        return self._read(PROVENANCE, _RECORD_KEYS)

    def is_finished(self) -> bool:
        metrics = self._read(_METRICS, {"interrupted"})
        has_rest = {RUN_FOLDER_FILE, _TIMINGS} <= self.contents()
        return metrics is not None and has_rest and not metrics["interrupted"]

    def checkpoint(self, fold: int | None) -> Path:
        return self.path / ("checkpoint.pt" if fold is None else f"checkpoint-fold-{fold}.pt")

    def checkpoints(self) -> list[Path]:
        return [*self.path.glob("checkpoint.pt"), *self.path.glob("checkpoint-fold-[0-9]*.pt")]

    def write_start(self, config: Config, record: dict[str, Any]) -> None:
        for scratch in self.path.glob(SCRATCH_FILES):
            scratch.unlink()
        write_text(self.path / CONFIG, config.as_yaml())
        self._write(PROVENANCE, record)

    def write_model(self, model: Any) -> None:
        """If the folder cannot take it, the error says where it is instead."""
        try:
            (self.path / _METRICS).unlink(missing_ok=True)  # It would be that of an interrupted run's model.
            save(model, self.path / RUN_FOLDER_FILE)
        except OSError as error:
            if spare := _save_elsewhere(model):
                error.add_note(f"The trained model is saved as {spare} instead. Move it somewhere lasting.")
            if self.checkpoints():
                error.add_note("`--resume` goes on from the last checkpoint.")
            raise

    def write_training(self, model: Any) -> None:
        estimator = parts(model)[1]
        with replacing(self.path / "history.csv") as scratch:
            pd.DataFrame(estimator.history_ or {"epoch": [], "loss": []}).to_csv(scratch, index=False)
        write_text(self.path / "circuit.txt", estimator.draw() + "\n")

    def write_results(self, metrics: dict[str, Any], timings: dict[str, Any], report: str) -> None:
        write_text(self.path / "report.html", report)
        self._write(_TIMINGS, timings)
        self._write(_METRICS, metrics)

    def read_results(self) -> tuple[Any, Any, Any]:
        """The model, metrics and timings of a finished run."""
        return load(self.path), self._read(_METRICS, {"test"}), self._read(_TIMINGS, {"baselines"})

    def tidy(self) -> None:
        """Remove what a finished run no longer needs, if the folder may be written to."""
        with suppress(OSError):
            for file in [*self.checkpoints(), self.path / LOCK]:
                file.unlink(missing_ok=True)

    def _write(self, name: str, contents: dict[str, Any]) -> None:
        write_text(self.path / name, json.dumps(contents, indent=2) + "\n")

    def _read(self, name: str, keys: set[str]) -> dict[str, Any] | None:
        if not (file := self.path / name).is_file():
            return None
        with suppress(ValueError):
            contents = json.loads(file.read_bytes())
            if isinstance(contents, dict) and keys <= contents.keys():
                return contents
        raise ValueError(
            f"{file} is damaged, or was not written by qmlc. Restore it, or run in another folder."
        )


def locked(folder: Path, refusal: str) -> AbstractContextManager[Any]:
    """Keep other processes out of the folder. The system frees the lock however this one ends."""
    try:
        return FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise FileExistsError(refusal) from None


def _save_elsewhere(model: Any) -> Path | None:
    for place in _SPARE_PLACES:
        with suppress(OSError):
            folder = Path(tempfile.mkdtemp(prefix="qmlc-", dir=place))
            try:
                save(model, folder / RUN_FOLDER_FILE)
                return folder / RUN_FOLDER_FILE
            except OSError:
                folder.rmdir()
    return None


def folder_of(source: str | Path) -> Path | None:
    """The run folder that a config is in, if it is in one."""
    file = find_config(source)
    is_run = (file.parent / PROVENANCE).is_file() or Path(source).expanduser().is_dir()
    return file.parent if file.name == CONFIG and is_run else None
