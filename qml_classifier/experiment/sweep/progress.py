"""Counts a sweep's trials, and shows them on standard error."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from qml_classifier._text import printable
from qml_classifier.experiment.sweep.jobs import Record
from qml_classifier.experiment.sweep.study import Study

_LOG_LINES = 20


class Tally:
    """A bar on a terminal, and in a log a line now and then. Each distinct failure is shown once."""

    def __init__(self, total: int, verbose: bool) -> None:
        self.total, self.ran, self.reused = total, 0, 0
        self._errors: set[str] = set()
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False, quiet=not verbose)
        self.bar = Progress(
            "Trials",
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not (verbose and self._console.is_terminal),
        )
        self._task = self.bar.add_task("", total=total)

    def say(self, text: str) -> None:
        self._console.out(printable(text))

    def count(self, study: Study, record: Record, is_new: bool) -> None:
        self.ran, self.reused = self.ran + is_new, self.reused + (not is_new)
        self.bar.advance(self._task)
        if is_new and record.error and record.error not in self._errors:
            self._errors.add(record.error)
            self.say(f"A trial of {study.model} on {study.data} failed. {record.error}")
        done = self.ran + self.reused
        if is_new and self.bar.disable and done % max(self.total // _LOG_LINES, 1) == 0:
            self.say(f"{done:,} of {self.total:,} trials")
