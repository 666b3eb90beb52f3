"""Keeps the workers busy with the jobs that the studies ask for and the journal lacks."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from qml_classifier.experiment.sweep.jobs import Job, Record
from qml_classifier.experiment.sweep.journal import Journal
from qml_classifier.experiment.sweep.study import Rounds, Study

_ATTEMPTS = 2
_DIED = Record(error="The worker died twice in this trial. It may have run out of memory.", retry=True)


class Workers(Protocol):
    """Each runs one job at a time, so that a worker's death is charged to that job alone."""

    def has_room(self) -> bool:
        """Whether a worker is idle."""

    def start(self, job: Job) -> None:
        """Give the job to an idle worker."""

    def wait(self) -> Iterable[tuple[Job, Record | None]]:
        """Wait a moment, and give the jobs that have ended. There is no record if the worker died."""


@dataclass
class _Round:
    """The jobs that a study is waiting for, of which `missing` have no record yet."""

    study: Study
    rounds: Rounds
    jobs: list[Job]
    missing: int = 0


class Schedule:
    """`report` is called for each trial, with whether it was just run or was found in the journal."""

    def __init__(self, journal: Journal, workers: Workers, report: Callable[[Study, Record, bool], None]):
        self._journal, self._workers, self._report = journal, workers, report
        self._queue = deque[Job]()
        self._waiting: dict[str, list[_Round]] = {}  # By the key of each job that is queued or running.
        self._deaths = Counter[str]()

    def run(self, studies: Iterable[Study]) -> None:
        """Take every study to its end. One is begun only when the earlier ones leave the queue empty."""
        unbegun = deque(studies)
        while unbegun or self._waiting:
            if self._queue and self._workers.has_room():
                self._workers.start(self._queue.popleft())
            elif unbegun and not self._queue:
                study = unbegun.popleft()
                rounds = study.rounds()
                self._advance(self._enter(_Round(study, rounds, next(rounds))))
            else:
                for job, record in self._workers.wait():
                    self._finish(job, record)

    def _enter(self, current: _Round) -> _Round:
        for job in current.jobs:
            if (record := self._journal.find_record(job)) is not None:
                self._report(current.study, record, False)
                continue
            if job.key not in self._waiting:
                self._queue.append(job)
            self._waiting.setdefault(job.key, []).append(current)
            current.missing += 1
        return current

    def _advance(self, current: _Round) -> None:
        while not current.missing:
            try:
                jobs = current.rounds.send([self._journal.records[job.key] for job in current.jobs])
            except StopIteration:
                return
            current = self._enter(_Round(current.study, current.rounds, jobs))

    def _finish(self, job: Job, record: Record | None) -> None:
        if record is None:
            self._deaths[job.key] += 1
            if self._deaths[job.key] < _ATTEMPTS:
                self._queue.appendleft(job)
                return
            record = _DIED
        self._journal.add(job.key, record)
        for position, current in enumerate(self._waiting.pop(job.key)):
            self._report(current.study, record, position == 0)
            current.missing -= 1
            self._advance(current)
