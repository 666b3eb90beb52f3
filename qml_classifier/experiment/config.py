"""What a config may hold."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from qml_classifier._checks import choice
from qml_classifier.analysis.baselines import BASELINES, DEFAULT_BASELINES
from qml_classifier.experiment.data_config import NamedData, TableData, data_section
from qml_classifier.experiment.section import Section
from qml_classifier.experiment.source import apply_overrides, find_config, read_settings, to_yaml
from qml_classifier.experiment.values import check_execution, check_types, with_noise
from qml_classifier.models.registry import MODELS

TABLE_MODEL = {"name": "fidelity-kernel", "n_qubits": 8, "n_landmarks": 500}
"""The default of `qmlc train`. The two limits bound the time to predict a row, however large the table."""

# The run sets these, or YAML cannot express them.
_NOT_IN_CONFIGS = ("random_state", "verbose", "warm_start", "callbacks")

Seed = Annotated[int, Field(ge=0, le=np.iinfo(np.uint32).max, strict=True)]
Count = Annotated[int, Field(ge=1, strict=True)]
Folds = Annotated[int, Field(ge=2, strict=True)]
Baselines = Annotated[
    list[str], AfterValidator(lambda names: [choice("baseline", name, BASELINES) for name in names])
]


class ModelConfig(Section):
    """One of `MODELS`, and its parameters. Types are checked here, and ranges by the estimator."""

    model_config = ConfigDict(extra="allow")
    name: str = "circuit-centric"

    @classmethod
    def _keys(cls, settings: dict[str, Any]) -> list[str]:
        name = settings.get("name", cls.model_fields["name"].default)
        if "random_state" in settings:
            raise ValueError("Set the top-level `seed` in place of `random_state`.")
        return ["name", *_defaults(choice("model", name, MODELS))]

    @model_validator(mode="after")
    def _fill_in_defaults(self) -> Self:
        given = self.model_extra or {}
        check_types(type(MODELS[self.name]()), given)
        check_execution(given)
        self.__pydantic_extra__ = _defaults(self.name) | given
        return self

    def build(self, **run_settings: Any) -> Any:
        """The estimator, with those of `run_settings` that it takes."""
        model = MODELS[self.name]()
        taken = {key: value for key, value in run_settings.items() if key in model.get_params()}
        return model.set_params(**with_noise(self.model_extra or {}), **taken)


class EvaluationConfig(Section):
    """Another way to run the trained model. What is left out stays as it was in training."""

    model_config = ConfigDict(extra="allow")

    @classmethod
    def _keys(cls, settings: dict[str, Any]) -> list[str]:
        if not settings:
            raise ValueError("Give `shots`, `backend` or both, as in `{shots: 1000}`.")
        return ["backend", "shots"]

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        check_execution(self.model_extra or {})
        return self

    def parameters(self) -> dict[str, Any]:
        return with_noise(self.model_extra or {})


class Config(Section):
    """One experiment."""

    name: Annotated[str, Field(pattern=r"^[^/\\.\x00][^/\\\x00]{0,199}$", coerce_numbers_to_str=True)]
    seed: Seed = 0
    cv: Folds | None = None
    threads: Count | None = None
    data: Annotated[NamedData | TableData, BeforeValidator(data_section)]
    model: ModelConfig = Field(default_factory=ModelConfig)
    evaluate: dict[Annotated[str, Field(coerce_numbers_to_str=True)], EvaluationConfig] = Field(default={})
    baselines: Baselines = Field(default=list(DEFAULT_BASELINES))

    @field_validator("evaluate", mode="before")
    @classmethod
    def _check_evaluations(cls, section: Any) -> Any:
        if isinstance(section, dict) and any(not isinstance(entry, dict) for entry in section.values()):
            raise ValueError("Each entry is a name and its settings, as in `sampled: {shots: 1000}`.")
        return {} if section is None else section

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if self.cv and self.data.test_fraction:
            raise ValueError("Cross-validation tests every row, so it does not go with a test fraction.")
        return self

    def as_yaml(self) -> str:
        """Every setting, in a form that runs."""
        return to_yaml(self.model_dump())  # As JSON, the labels in a `class_weight` would become text.


def load_config(source: str | Path, overrides: Iterable[str] = ()) -> Config:
    """Read and check a config file, or a shipped experiment by name. Overrides look like `model.epochs=5`."""
    path = find_config(source)
    settings = {"name": path.stem.lstrip(".") or "run", **read_settings(path, overrides)}
    if "models" in settings:
        raise ValueError(f"{source} lists `models`, so it is a sweep. Use `qmlc sweep {source}`.")
    return _checked(settings, f"{source}: ")


def table_config(
    data: dict[str, Any], overrides: Iterable[str] = (), model: str | None = None, **settings: Any
) -> Config:
    """The config that `qmlc train` stands for, from its `data` section and other top-level settings."""
    name = Path(data["path"]).stem.lstrip(".").replace("\\", "-") or "run"
    settings |= {"name": name, "data": data, "model": dict(TABLE_MODEL) if model is None else model}
    return _checked(apply_overrides(settings, overrides), "")


def _checked(settings: dict[str, Any], origin: str) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise ValueError(origin + describe_problem(error.errors()[0])) from None


def describe_problem(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    match problem["type"]:
        case "missing":
            return f"`{place}` is missing."
        case "value_error":
            text = str(problem["ctx"]["error"])
        case "model_type":
            text = f"Expected `key: value` settings, but got {problem['input']!r}."
        case "string_pattern_mismatch":
            text = f"{problem['input']!r} cannot be the name of a folder."
        case _:
            text = f"{problem['msg']}, but got {problem['input']!r}."
    return f"in `{place}`: {text}" if place else text


def _defaults(model: str) -> dict[str, Any]:
    parameters = MODELS[model]().get_params(deep=False)
    return {key: value for key, value in parameters.items() if key not in _NOT_IN_CONFIGS}
