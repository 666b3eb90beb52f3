"""The record of every finished trial, which is all that a sweep needs to go on after a kill."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from qml_classifier._files import writing
from qml_classifier.experiment.sweep.jobs import Job, Record


class Journal:
    """A file that only grows, with a line of JSON for each trial. `records` holds them by their job's key.

    A line that is cut short or damaged counts as a trial that did not finish, and so does one marked `retry`.

    Args:
        earlier_versions: The package versions of earlier runs in the directory, newest first.

    Attributes:
        reused_versions: Those of `earlier_versions` that `find_record` has returned a record of.
    """

    def __init__(self, path: Path, earlier_versions: Sequence[dict[str, str]] = ()) -> None:
        self._path, self.records = path, dict[str, Record]()
        self._earlier_versions, self.reused_versions = earlier_versions, list[dict[str, str]]()
        written = path.read_bytes()
        self._gap = b"" if written.endswith(b"\n") or not written else b"\n"
        for line in written.splitlines():
            with suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                if not (record := Record(**entry["record"])).retry:
                    self.records[entry["key"]] = record

    def find_record(self, job: Job) -> Record | None:
        """Return the record of `job`, or else its successful record from `earlier_versions`, or None.

        A trial that failed with other versions runs again, because the versions may have caused the error.
        """
        if job.key in self.records:
            return self.records[job.key]
        for versions in self._earlier_versions:
            record = self.records.get(replace(job, versions=versions).key)
            if record is not None and record.error is None:
                self.records[job.key] = record
                if versions not in self.reused_versions:
                    self.reused_versions.append(versions)
                return record
        return None

    def add(self, key: str, record: Record) -> None:
        """Returns once the record is on disk."""
        with writing(self._path), self._path.open("ab") as file:
            file.write(self._gap + json.dumps({"key": key, "record": asdict(record)}).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._gap, self.records[key] = b"", record
