"""Which folder a run gets, whether it may go on there, and that no other process writes to it meanwhile."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import torch

from qml_classifier.data.dataset import Dataset
from qml_classifier.experiment.config import Config
from qml_classifier.experiment.folder import LOCK, PROVENANCE, RunFolder, locked
from qml_classifier.experiment.provenance import (
    config_changes,
    data_changes,
    provenance,
    software_changes,
    warn,
)
from qml_classifier.experiment.source import CONFIG

_RUNS = Path("runs")
_CHANGED = "changed_on_resume"


@contextmanager
def claim(
    config: Config, rows: Dataset, out: Path | None, *, resume: bool, rerun_of: Path | None
) -> Iterator[tuple[RunFolder, Config]]:
    """Gives the run's folder, with its config and provenance written, and the config with `threads` settled.

    A folder that is refused is left as it was. If a new run fails before it has a checkpoint or a model, or
    diverges, as it would again if resumed, the claim is undone, so that it can be tried anew.
    """
    record = provenance(config, rows)
    if out is None and resume:
        out = rerun_of or _latest_folder(config.name, record)
    existed = out is not None and out.exists()
    folder = RunFolder(out or _numbered_folder(config.name))
    earlier = folder.record() if resume else None
    threads = config.threads or (earlier and earlier["config"]["threads"]) or torch.get_num_threads()
    config, record["config"]["threads"] = config.model_copy(update={"threads": threads}), threads

    _check(folder, config, record, resume)
    if folder.is_finished():
        folder.tidy()
        yield folder, config
        return
    folder.path.mkdir(parents=True, exist_ok=True)
    with locked(folder.path, f"Another process is running in {folder.path}. Wait for it, or stop it first."):
        _check(folder, config, record, resume)  # Another process may have run here since the first look.
        is_new = not folder.contents()
        _compare(folder if earlier or rerun_of is None else RunFolder(rerun_of), record)
        if earlier and (changes := earlier.get(_CHANGED, []) + software_changes(earlier, record)):
            record[_CHANGED] = changes
        try:
            folder.write_start(config, record)
            yield folder, config
        except BaseException as error:
            useless = [file.name for file in folder.checkpoints() if isinstance(error, FloatingPointError)]
            if is_new and folder.contents() <= {CONFIG, PROVENANCE, *useless}:
                _undo(folder, keep_folder=existed)
            raise
    if folder.is_finished():
        folder.tidy()


def _check(folder: RunFolder, config: Config, record: dict[str, Any], resume: bool) -> None:
    path, contents = folder.path, folder.contents()
    if resume and (earlier := folder.record()):
        if changes := config_changes(earlier, record) or data_changes(earlier, record):
            raise ValueError(
                f"Cannot resume {path}: {'; '.join(changes)}. Undo that, or start a new run in another folder."
            )
        return
    if resume and contents == {CONFIG} and (path / CONFIG).read_text("utf-8", "replace") == config.as_yaml():
        return  # It was killed between its first two files.
    if contents or path.is_file():
        advice = "Remove it, or choose another"
        if resume:
            advice = f"It has no {PROVENANCE}, so there is no run to resume. Choose another"
        elif PROVENANCE in contents:
            advice = "Go on with its run by `--resume`, remove it, or choose another"
        raise FileExistsError(f"{path} already exists and is not an empty folder. {advice}.")


def _compare(folder: RunFolder, record: dict[str, Any]) -> None:
    """Warn if the run in `folder` had other data or software."""
    try:
        earlier = folder.record()
    except ValueError:
        warn(f"{folder.path / PROVENANCE} is damaged, so the data and versions cannot be compared.")
        return
    if earlier is None:
        return
    is_meant = any(change.startswith("`data.") for change in config_changes(earlier, record))
    if changes := ([] if is_meant else data_changes(earlier, record)) + software_changes(earlier, record):
        warn(f"Results can differ from those of the earlier run in {folder.path}: {'; '.join(changes)}.")


def _undo(folder: RunFolder, *, keep_folder: bool) -> None:
    with suppress(OSError):  # The error that ended the run matters more.
        for file in [*folder.checkpoints(), *(folder.path / name for name in (PROVENANCE, CONFIG, LOCK))]:
            file.unlink(missing_ok=True)
        if not keep_folder:
            folder.path.rmdir()


def _latest_folder(name: str, record: dict[str, Any]) -> Path | None:
    """Of `runs/NAME`, `runs/NAME-2`, ... the last with this config, or else the last, which is then refused."""
    pattern, started = re.compile(rf"{re.escape(name)}(?:-(\d+))?"), []
    for path in _RUNS.glob("*"):
        if (match := pattern.fullmatch(path.name)) and (earlier := RunFolder(path).record()):
            is_same = not config_changes(earlier, record)
            if is_same or earlier["config"]["name"] == name:
                started.append((is_same, not data_changes(earlier, record), int(match[1] or 1), path))
    if started:
        return max(started)[-1]
    first = RunFolder(_RUNS / name)
    return first.path if first.path.is_dir() and first.contents() <= {CONFIG} else None


def _numbered_folder(name: str) -> Path:
    _RUNS.mkdir(exist_ok=True)
    for attempt in count(1):
        folder = _RUNS / (name if attempt == 1 else f"{name}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
