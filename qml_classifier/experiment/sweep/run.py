"""Runs one sweep."""

import pickle
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from qml_classifier._checks import whole
from qml_classifier._files import write_text
from qml_classifier._text import counted
from qml_classifier.analysis.baselines import BASELINE_TITLES, MAX_BASELINE_ROWS
from qml_classifier.data.dataset import Dataset
from qml_classifier.engine.availability import report_backend_fallback
from qml_classifier.experiment.provenance import data_hash, versions
from qml_classifier.experiment.rows import load_rows
from qml_classifier.experiment.sweep import tables, wording
from qml_classifier.experiment.sweep.config import SweepConfig
from qml_classifier.experiment.sweep.folder import (
    EARLIER_VERSIONS,
    JOURNAL,
    PAGE,
    begin,
    claimed,
    read_earlier_versions,
    write_table,
    write_winners,
)
from qml_classifier.experiment.sweep.jobs import Job, positions, validation_folds
from qml_classifier.experiment.sweep.journal import Journal
from qml_classifier.experiment.sweep.local import LocalWorkers
from qml_classifier.experiment.sweep.page import render_page
from qml_classifier.experiment.sweep.progress import Tally
from qml_classifier.experiment.sweep.schedule import Schedule
from qml_classifier.experiment.sweep.study import Study


@dataclass(frozen=True)
class SweepOutcome:
    """The tables that the folder has as CSV files, and how many trials `ran`, were `reused`, or `failed`."""

    folder: Path
    trials: pd.DataFrame
    results: pd.DataFrame
    leaderboard: pd.DataFrame
    comparisons: pd.DataFrame
    conclusions: list[str]
    notes: list[str]
    ran: int
    reused: int
    failed: int


def run_sweep(
    config: SweepConfig,
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    verbose: bool = False,
) -> SweepOutcome:
    """Run the trials that the folder does not have yet, and write the results there.

    Args:
        config: From `load_sweep`.
        out: A new, empty or sweep folder. By default `runs/NAME`.
        workers: How many local processes to use. By default one for each core that this process may use.
        cluster: The address of a Dask scheduler, whose workers are used in place of local ones.
        verbose: Show progress on standard error.
    """
    if workers is not None and cluster is not None:
        raise ValueError("A cluster has its own workers. Give the number of workers or a cluster, not both.")
    count = joblib.cpu_count() if workers is None else whole("workers", workers)
    folder = Path("runs", config.name) if out is None else Path(out).expanduser()
    notes: list[str] = []
    rows = {label: _rows(config, label, notes) for label in config.data}
    data = {label: {"sha256": data_hash(each), "rows": len(each.y)} for label, each in rows.items()}
    provenance: dict[str, Any] = {"versions": versions(), "data": data}
    studies, tally = _studies(config, provenance), Tally(config.n_trials(), verbose)
    pickled = {str(data[label]["sha256"]): pickle.dumps(each) for label, each in rows.items()}

    with closing(_workers(count, cluster, pickled)) as pool, claimed(folder):
        place = cluster or counted(count, "local worker")
        tally.say(f"{counted(tally.total, 'trial')} on {place}, into {folder}")
        if cluster is None and any(model.uses_default_backend() for model in config.models.values()):
            report_backend_fallback()
        if earlier_versions := read_earlier_versions(folder, provenance["versions"]):
            provenance[EARLIER_VERSIONS] = earlier_versions
        for change in begin(folder, config, provenance):
            tally.say(change)
        journal = Journal(folder / JOURNAL, earlier_versions)
        with tally.bar:
            Schedule(journal, pool, tally.count).run(studies)
        pool.close()

        found = tables.tabulate(config, studies, rows)
        failed = int(found["trials"].error.notna().sum())
        notes += wording.problems(found["trials"])
        notes += [
            wording.format_version_note(each, provenance["versions"]) for each in journal.reused_versions
        ]
        conclusions = wording.conclusions(config, found["comparisons"])
        write_winners(folder, studies)
        for name, table in found.items():
            write_table(folder / f"{name}.csv", table)
        write_text(folder / PAGE, render_page(config, found, conclusions, notes, provenance))
    return SweepOutcome(
        folder,
        **found,
        conclusions=conclusions,
        notes=notes,
        ran=tally.ran,
        reused=tally.reused,
        failed=failed,
    )


def _rows(config: SweepConfig, label: str, notes: list[str]) -> Dataset:
    """Read a data set, and make sure that it can be split, before any trial depends on that."""
    data, own_notes, seed = config.data[label], list[str](), config.seeds[0]
    try:
        rows = load_rows(data, own_notes)
        n_training = len(positions(rows, data, seed).y_train)
        if any(map(config.n_settings, [*config.models, *config.baselines])):
            validation_folds(rows._replace(X=np.arange(len(rows.y))), data, seed, config.folds)
    except ValueError as error:
        raise ValueError(f"in `data.{label}`: {error}") from error
    own_notes += [
        f"To save time, {BASELINE_TITLES[name]} is trained on only {limit:,} of the rows."
        for name, limit in MAX_BASELINE_ROWS.items()
        if name in config.baselines and n_training > limit
    ]
    notes += [f"{label}: {note}" for note in own_notes]
    return rows


def _studies(config: SweepConfig, provenance: Mapping[str, Any]) -> list[Study]:
    """The baselines come last, where their short trials fill the gaps that the last long ones leave."""
    sections = {label: model.fixed() for label, model in config.models.items()}
    sections |= {name: {"name": name} for name in config.baselines}
    return [
        Study(config, label, model, Job(data, digest["sha256"], provenance["versions"], seed, section))
        for model, section in sections.items()
        for (label, data), digest in zip(config.data.items(), provenance["data"].values(), strict=True)
        for seed in config.seeds
    ]


def _workers(count: int, cluster: str | None, rows: Mapping[str, bytes]) -> Any:
    if cluster is None:
        return LocalWorkers(count, rows)
    from qml_classifier.experiment.sweep.cluster import ClusterWorkers

    return ClusterWorkers(cluster, rows)
