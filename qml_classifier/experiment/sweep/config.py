"""What a sweep's config may hold."""

import math
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from qml_classifier._checks import choice, whole
from qml_classifier.analysis.baselines import BASELINE_GRIDS, DEFAULT_BASELINES
from qml_classifier.experiment.config import Baselines, Folds, Seed, describe_problem
from qml_classifier.experiment.data_config import NamedData, TableData, data_section
from qml_classifier.experiment.section import Section
from qml_classifier.experiment.source import find_config, read_settings, to_yaml
from qml_classifier.experiment.sweep.labels import (
    Label,
    as_label,
    labelled,
    overridden,
    refuse_repeats,
    with_labels,
)
from qml_classifier.experiment.sweep.space import ModelSearch

MAX_TRIALS = 100_000


class SweepConfig(Section):
    """Every model, on every data set, with every seed. `data` and `models` are by their labels."""

    name: Label
    seeds: Annotated[list[Seed], Field(min_length=1)] = Field(default=list(range(5)))
    folds: Folds = 3
    select_by: Literal["accuracy", "balanced_accuracy"] = "accuracy"
    data: dict[Label, Annotated[NamedData | TableData, BeforeValidator(data_section)]]
    models: dict[Label, ModelSearch]
    compare: list[tuple[str, str]] = Field(default=[])
    baselines: Baselines = Field(default=list(DEFAULT_BASELINES))
    tune_baselines: Annotated[bool, Field(strict=True)] = True

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_seeds(cls, seeds: Any) -> Any:
        if isinstance(seeds, list):
            return seeds
        _check_size(whole("seeds", seeds))
        return list(range(seeds))

    @field_validator("data", "models", mode="before")
    @classmethod
    def _label_sections(cls, sections: Any, about: Any) -> Any:
        return labelled(about.field_name, sections)

    @field_validator("compare", mode="before")
    @classmethod
    def _check_pairs(cls, pairs: Any) -> Any:
        pairs = [] if pairs is None else pairs
        if not isinstance(pairs, list) or any(not isinstance(p, list | tuple) or len(p) != 2 for p in pairs):
            raise ValueError("Give pairs of models, as in `[[entangled, separable]]`.")
        return list(dict.fromkeys((str(first), str(second)) for first, second in pairs))

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        names = [*self.models, *self.baselines]
        refuse_repeats("seed", self.seeds)
        refuse_repeats("data set", self.data)
        refuse_repeats("model", names)
        for pair in self.compare:
            refuse_repeats("model to compare", [choice("model to compare", name, names) for name in pair])
        _check_size(self.n_trials())
        return self

    def grid(self, model: str) -> dict[str, Any]:
        """What is searched for a model or a baseline."""
        if model in self.models:
            return self.models[model].search
        return BASELINE_GRIDS.get(model, {}) if self.tune_baselines else {}

    def n_settings(self, model: str) -> int:
        """How many settings are validated. With only one there is nothing to choose, so none is."""
        trials = self.models[model].trials if model in self.models else None
        count = trials or math.prod(map(len, self.grid(model).values()))
        return count if count > 1 else 0

    def n_trials(self) -> int:
        """Those on validation folds, and those on test rows."""
        each = sum(self.n_settings(model) + 1 for model in [*self.models, *self.baselines])
        return each * len(self.data) * len(self.seeds)

    def as_yaml(self) -> str:
        """Every setting, in a form that runs."""
        return to_yaml(self.model_dump())


def load_sweep(source: str | Path, overrides: Iterable[str] = ()) -> SweepConfig:
    """Read and check a sweep's config file, the one in its folder, or a shipped one by name.

    Overrides look like `seeds=10` or `models.LABEL.epochs=5`.
    """
    path = find_config(source)
    settings = {"name": as_label(path.stem.lstrip(".")) or "sweep", **read_settings(path)}
    if "model" in settings and "models" not in settings:
        raise ValueError(
            f"{source} has one `model`, so it is a single experiment. Use `qmlc run {source}`, "
            "or list the `models` to sweep."
        )
    try:
        settings = with_labels(settings)
        for section in settings.get("data", {}).values():
            if isinstance(section, dict) and isinstance(section.get("path"), str):
                section["path"] = path.parent.absolute() / Path(section["path"]).expanduser()
        return SweepConfig.model_validate(reduce(overridden, overrides, settings))
    except ValidationError as error:
        raise ValueError(f"{source}: {describe_problem(error.errors()[0])}") from None
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _check_size(n_trials: int) -> None:
    if n_trials > MAX_TRIALS:
        raise ValueError(
            f"This sweep has at least {n_trials:,} trials, but the limit is {MAX_TRIALS:,}. Use fewer values "
            "or seeds, or give a model `trials` to search part of its grid."
        )
