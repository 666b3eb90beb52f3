"""The sweep folder: who may write it, and what it holds."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from qml_classifier._files import SCRATCH_FILES, replacing, write_text
from qml_classifier._text import inert
from qml_classifier.data.cells import is_numeric
from qml_classifier.experiment.config import Config
from qml_classifier.experiment.folder import PROVENANCE, locked
from qml_classifier.experiment.source import CONFIG
from qml_classifier.experiment.sweep.config import SweepConfig
from qml_classifier.experiment.sweep.study import Study
from qml_classifier.training.identity import differences

JOURNAL, PAGE = "journal.jsonl", "leaderboard.html"
TABLES = ("trials", "results", "leaderboard", "comparisons")
EARLIER_VERSIONS = "earlier_versions"
_PREVIOUS = "config.previous.yaml"


def own_folder(source: str | Path) -> Path | None:
    """The sweep folder that `source` is, or whose config it is."""
    path = Path(source).expanduser()
    folder = path.parent if path.name == CONFIG else path
    return folder if (folder / JOURNAL).is_file() else None


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold a new, empty or sweep folder."""
    if folder.exists() and not own_folder(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(
            f"{folder} already exists and is neither empty nor a sweep's folder. Choose another with --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / JOURNAL).touch()
    busy = f"Another sweep is writing to {folder}. Wait for it to end, or choose another folder with --out."
    with locked(folder, busy):
        try:
            yield
        except OSError as error:
            if error.errno:
                error.add_note("The finished trials are kept: run the same command to go on.")
            raise


def read_earlier_versions(directory: Path, current_versions: Mapping[str, str]) -> list[dict[str, str]]:
    """Return the package versions of earlier runs in `directory`, newest first, without `current_versions`."""
    try:
        record = json.loads(_read(directory / PROVENANCE))
        recorded = [record["versions"], *record.get(EARLIER_VERSIONS, [])]
    except (ValueError, KeyError, TypeError):
        return []
    return [versions for versions in recorded if isinstance(versions, dict) and versions != current_versions]


def begin(folder: Path, config: SweepConfig, provenance: Mapping[str, Any]) -> list[str]:
    """Write what the sweep depends on, and remove results that belong to anything else.

    Returns:
        A sentence for each change since the last run.
    """
    settings, changes = config.as_yaml(), []
    # With the config's hash, an edit of config.yaml itself shows too.
    record = {**provenance, "config": {"sha256": hashlib.sha256(settings.encode()).hexdigest()}}
    text, before = json.dumps(record, indent=2) + "\n", _read(folder / PROVENANCE)
    stale = [*folder.glob(SCRATCH_FILES), *folder.glob(f"winners/*/{SCRATCH_FILES}")]
    if text != before:
        stale += [folder / PAGE, *(folder / f"{name}.csv" for name in TABLES)]
        stale += folder.glob("winners/*/*-seed[0-9]*.yaml")
    for path in stale:
        path.unlink(missing_ok=True)
    if (previous := _read(folder / CONFIG)) not in ("", settings):
        write_text(folder / _PREVIOUS, previous)
        changes.append(
            f"The config has changed. The earlier one is now {_PREVIOUS}, and its trials are kept."
        )
    write_text(folder / CONFIG, settings)
    write_text(folder / PROVENANCE, text)
    with suppress(ValueError, KeyError, TypeError):
        old = json.loads(before)
        if version_changes := differences(old["versions"], provenance["versions"]):
            changes.append(f"Finished trials are kept, although {'; '.join(version_changes)}.")
        changes += [
            f"The data of {label} has changed, so its earlier trials do not count."
            for label, data in provenance["data"].items()
            if label in old["data"] and old["data"][label]["sha256"] != data["sha256"]
        ]
    return changes


def winner_file(study: Study) -> str | None:
    """Where in the folder the run config of a study's chosen setting goes. A baseline has none."""
    if study.model not in study.config.models or study.test.error:
        return None
    return f"winners/{study.data}/{study.model}-seed{study.base.seed}.yaml"


def write_winners(folder: Path, studies: Iterable[Study]) -> None:
    for study in studies:
        if name := winner_file(study):
            job, path = study.job(study.setting), folder / name
            settings = {"name": f"{study.data}-{path.stem}", "seed": job.seed, "threads": 1, "data": job.data}
            run = Config.model_validate(settings | {"model": job.model, "baselines": study.config.baselines})
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, run.as_yaml())


def write_table(path: Path, table: pd.DataFrame) -> None:
    text = {name: inert(cells.astype("str")) for name, cells in table.items() if not is_numeric(cells)}
    with replacing(path) as scratch:
        table.assign(**text).to_csv(scratch, index=False, lineterminator="\n", encoding="utf-8")


def _read(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""
