"""One model on one data set with one seed: choose a setting on validation folds, then test it."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from qml_classifier.experiment.sweep.config import SweepConfig
from qml_classifier.experiment.sweep.jobs import Job, Record
from qml_classifier.experiment.sweep.search import Search, Setting, grid, tpe

Rounds = Generator[list[Job], list[Record], None]


@dataclass
class Study:
    """`data` and `model` are labels in `config`, and `base` is the job with none of the searched settings.

    Attributes:
        trials: Each setting that was validated, and how it did.
        selected: The position of the best of those. The first wins a tie.
        setting, test: The setting that was tested, and how it did.
    """

    config: SweepConfig
    data: str
    model: str
    base: Job
    trials: list[tuple[Setting, Record]] = field(default_factory=list)
    selected: int | None = None
    setting: Setting = field(default_factory=dict)
    test: Record = field(default_factory=Record)

    def rounds(self) -> Rounds:
        """Yields the jobs that can run side by side, and is sent their records in the same order."""
        search = self._search()
        settings = next(search)
        if not self.config.n_settings(self.model):
            self.setting = settings[0]
        else:
            with suppress(StopIteration):
                while True:
                    records = yield [self.job(setting, self.config.folds) for setting in settings]
                    self.trials += zip(settings, records, strict=True)
                    settings = search.send([self.score(record) for record in records])
            scores = {
                i: s for i, (_, record) in enumerate(self.trials) if (s := self.score(record)) is not None
            }
            if not scores:
                self.test = Record(error=self.trials[0][1].error)
                return
            self.selected = max(scores, key=scores.__getitem__)
            self.setting = self.trials[self.selected][0]
        (self.test,) = yield [self.job(self.setting)]

    def job(self, setting: Setting, folds: int | None = None) -> Job:
        return replace(self.base, model=self.base.model | setting, folds=folds)

    def score(self, record: Record) -> float | None:
        return getattr(record, self.config.select_by)

    def _search(self) -> Search:
        model = self.config.models.get(self.model)
        if model and model.trials:
            return tpe(model, model.trials, self.base.seed)
        return grid(self.config.grid(self.model))
