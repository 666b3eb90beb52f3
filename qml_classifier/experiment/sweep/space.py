"""An entry of a sweep's `models`: a model, and the settings to search."""

import math
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Self, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import Field, field_validator, model_validator

from qml_classifier._checks import choice, flag, number
from qml_classifier.circuits.ansatzes import named_ansatz
from qml_classifier.circuits.encodings import as_encoding
from qml_classifier.circuits.kernels import kernel_encoding
from qml_classifier.circuits.readouts import as_readout
from qml_classifier.experiment.config import Count, ModelConfig
from qml_classifier.experiment.section import Section
from qml_classifier.experiment.values import refuse_quoted_numbers
from qml_classifier.models.base import TrainableClassifier
from qml_classifier.models.kernel import QuantumKernelClassifier
from qml_classifier.models.registry import MODELS
from qml_classifier.models.variational import VariationalClassifier
from qml_classifier.training import TrainingOptions

MAX_VALUES = 1000
_NOT_LISTS = (int, float, bool, str, NoneType, Callable)


class Range(Section):
    """The numbers from `low` to `high`, both included."""

    low: Any
    high: Any
    log: Any = False

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        refuse_quoted_numbers("low", self.low)
        refuse_quoted_numbers("high", self.high)
        low = number("low", self.low, above=0 if flag("log", self.log) else -math.inf)
        number("high", self.high, above=low)
        return self


class ModelSearch(ModelConfig):
    """With `trials`, Optuna tries that many settings, `parallel` at a time. Without, `search` is a grid."""

    search: dict[str, Any] = Field(default={})
    trials: Count | None = None
    parallel: Count = 4

    @classmethod
    def _keys(cls, settings: dict[str, Any]) -> list[str]:
        if "random_state" in settings:
            raise ValueError("Set the top-level `seeds` in place of `random_state`.")
        keys = super()._keys(settings)
        name, search = settings.get("name", cls.model_fields["name"].default), settings.get("search")
        for key in search if isinstance(search, dict) else ():
            default = getattr(MODELS[name](), choice("key to search", key, keys[1:]))
            if settings.get(key, default) != default:
                raise ValueError(f"`{key}` is both set and searched. Remove one of the two.")
        for key, value in settings.items():
            if isinstance(value, list) and key in keys[1:] and not _takes_lists(name, key):
                raise ValueError(f"To try several values of `{key}`, list them under `search`.")
        return [*keys, "search", "trials", "parallel"]

    @field_validator("search", mode="before")
    @classmethod
    def _read_values(cls, search: Any) -> Any:
        if not isinstance(search, dict):
            return {} if search is None else search
        for key, values in search.items():
            if not values or not isinstance(values, list | dict | Range):
                raise ValueError(
                    f"`{key}` takes a list of values, or a range as in `{{low: 1, high: 8}}`, but is {values!r}."
                )
            if isinstance(values, list) and len(values) > MAX_VALUES:
                raise ValueError(f"`{key}` has {len(values):,} values, but the limit is {MAX_VALUES:,}.")
        return {
            key: values if isinstance(values, list) else Range.model_validate(values)
            for key, values in search.items()
        }

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        """One value at a time, so that the time does not grow with the size of the grid."""
        fixed = {key: value for key, value in (self.model_extra or {}).items() if key not in self.search}
        self.__pydantic_extra__ = fixed
        if self.trials and not self.search:
            raise ValueError("`trials` needs settings to try, as in `search: {n_layers: [1, 2, 4]}`.")
        _check_names(self.build())
        for key, values in self.search.items():
            if isinstance(values, Range) and not self.trials:
                raise ValueError(f"The range of `{key}` needs a number of `trials`. For a grid, list values.")
            for value in (values.low, values.high) if isinstance(values, Range) else values:
                _check_names(ModelConfig.model_validate(self.fixed() | {key: value}).build())
        for key, values in ({key: [value] for key, value in fixed.items()} | self.search).items():
            listed = [values.low] if isinstance(values, Range) else values
            if numbers := [value for value in listed if type(value) in (int, float)]:
                _check_least(self.name, key, min(numbers))
        return self

    def fixed(self) -> dict[str, Any]:
        """The `model` section of a run, less what is searched."""
        return {"name": self.name, **(self.model_extra or {})}

    def uses_default_backend(self) -> bool:
        """Whether `backend` is None in at least one setting."""
        backends = self.search.get("backend", [self.fixed().get("backend")])
        return isinstance(backends, list) and None in backends

    def is_whole(self, key: str) -> bool:
        """Whether a range of this setting holds only whole numbers."""
        return float not in _kinds(self.name, key)


def _kinds(model: str, key: str) -> set[Any]:
    hint = get_type_hints(type(MODELS[model]()).__init__)[key]
    return set(get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint])


def _takes_lists(model: str, key: str) -> bool:
    return any((get_origin(kind) or kind) not in _NOT_LISTS for kind in _kinds(model, key))


@cache
def _check_least(model: str, key: str, value: float) -> None:
    """Let `fit` itself judge a number that may be too small, on a few made-up rows."""
    estimator = MODELS[model](random_state=0)
    if (value not in (0, 1) and value > 0) or value == getattr(estimator, key):
        return
    estimator.set_params(**{"epochs": 1} if hasattr(estimator, "epochs") else {}).set_params(**{key: value})
    try:
        estimator.fit(np.linspace(0.1, 3, 16).reshape(8, 2), np.arange(8) % 2)
    except ValueError as error:
        if str(error).startswith(f"`{key}` must be"):  # Any other may be the fault of these rows.
            raise


def _check_names(estimator: Any) -> None:
    """Look up what `fit` would, so that a misspelt value is not first noticed hours into a sweep."""
    if isinstance(estimator, TrainableClassifier):
        TrainingOptions(**{each.name: getattr(estimator, each.name) for each in fields(TrainingOptions)})
    if isinstance(estimator, VariationalClassifier):
        as_encoding(estimator.encoding)
        named_ansatz(estimator.ansatz)
        as_readout(estimator.readout)
    if isinstance(estimator, QuantumKernelClassifier):
        choice("kernel", estimator.kernel, ("fidelity", "projected"))
        if estimator.encoding != "auto":
            kernel_encoding(estimator.encoding)
    if hasattr(estimator, "features"):
        choice("`features` value", estimator.features, {type(estimator)().features, "standardize", "raw"})
