"""Objects as records: a `type` from an allow-list, and named fields that do not follow attribute names."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from qml_classifier._checks import whole
from qml_classifier.engine.noise import Noise
from qml_classifier.models.file.values import Unstorable, ValueReader, ValueWriter

_NOT_STORED = ("callbacks", "verbose", "device")
_TRAINING_CODE = ("optimizer", "optimizer_options", "schedule")
_EXECUTION: dict[str, Any] = {"backend": str | Noise, "diff_method": str}
_ADVICE = {
    "backend": "Name the device, or call `set_params(backend=None)` before saving and set it again after loading.",
    **dict.fromkeys(
        ("encoding", "ansatz", "readout", "func"),
        "Use a part that has a name, or pickle the model and load that pickle only if you trust it.",
    ),
}


@dataclass(frozen=True)
class Kind:
    """How one class is stored.

    An estimator is made from its `settings` and then given its fields. Anything else takes them as keywords.

    Attributes:
        cls: The class. Its subclasses may behave differently, so they are not stored as it.
        fields: The attribute behind each stored field. A `?` after it means that it may be absent.
        derived: Gives further fields, which are no attributes.
        finish: Takes the new object and, as keywords, the derived fields. It completes and checks it.
        settings: The parameters of an estimator that is not ours, so that they do not follow its version.
    """

    cls: type
    fields: Mapping[str, str]
    derived: Callable[[Any], dict[str, Any]] = field(default=lambda _: {})
    finish: Callable[..., None] = field(default=lambda _: None)
    settings: Sequence[str] | None = None


def same_names(*names: str) -> dict[str, str]:
    """Fields that are stored under the names that their attributes have today."""
    return {name: name for name in names}


COLUMNS = {"n_features": "n_features_in_", "feature_names": "feature_names_in_?"}


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_array(name: str, value: Any, *shape: int) -> None:
    """`value` must be an array of finite floats with this shape."""
    require(isinstance(value, np.ndarray) and value.dtype.kind == "f", f"`{name}` is not an array of floats")
    require(value.shape == shape, f"`{name}` has shape {value.shape}, but the model takes {shape}")
    require(np.isfinite(value).all(), f"`{name}` holds NaN or infinity")


class RecordWriter(ValueWriter):
    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        super().__init__()
        self._kinds = {kind.cls: (name, kind) for name, kind in kinds.items()}

    def other(self, value: Any) -> Any:
        if type(value) not in self._kinds:
            if isinstance(value, BaseEstimator):
                known = ", ".join(cls.__name__ for cls in self._kinds if issubclass(cls, BaseEstimator))
                hint = (
                    "Save its `best_estimator_`"
                    if hasattr(value, "best_estimator_")
                    else f"It holds: {known}"
                )
                raise Unstorable(f"a model file has no form for {type(value).__name__}. {hint}.")
            return super().other(value)
        name, kind = self._kinds[type(value)]
        record: dict[str, Any] = {"type": name}
        if isinstance(value, BaseEstimator):
            try:
                check_is_fitted(value)
            except NotFittedError:
                raise Unstorable(f"the {type(value).__name__} is not fitted. Call `fit` first.") from None
            record["settings"] = self._settings(value, kind)
        for stored, attribute in kind.fields.items():
            if not attribute.endswith("?") or hasattr(value, attribute[:-1]):
                record[stored] = self(getattr(value, attribute.removesuffix("?")))
        return record | {stored: self(part) for stored, part in kind.derived(value).items()}

    def _settings(self, model: Any, kind: Kind) -> dict[str, Any]:
        settings = {}
        for name in model.get_params(deep=False) if kind.settings is None else kind.settings:
            value = getattr(model, name)
            if name in _NOT_STORED or isinstance(value, np.random.RandomState):
                continue
            try:
                settings[name] = self(value)
            except Unstorable as error:
                if name in _TRAINING_CODE:
                    message = (
                        f"`{name}` is code, so it is not saved. Set it again before any further training."
                    )
                    warnings.warn(message, stacklevel=2)
                elif name != "steps":
                    raise Unstorable(f"in `{name}`, {error} {_ADVICE.get(name, '')}".rstrip()) from None
                else:
                    raise
        return settings


def _check_estimator(made: Any) -> None:
    """What all estimators have, and only a later prediction would use."""
    if hasattr(made, "feature_names_in_"):
        names = made.feature_names_in_
        is_text = isinstance(names, np.ndarray) and all(isinstance(name, str) for name in names)
        require(is_text, "`feature_names` is not an array of text")
        require(len(names) == made.n_features_in_, "`feature_names` has the wrong length")
    if hasattr(made, "_seed"):
        require(whole("seed", made._seed, 0) < 2**32, "`seed` is too large")
    if getattr(made, "shots", None) is not None:
        require(whole("shots", made.shots) < 2**63, "`shots` is too large")
    for name, kinds in _EXECUTION.items():
        require(isinstance(value := getattr(made, name, None), kinds | None), f"`{name}` cannot be {value!r}")


class RecordReader(ValueReader):
    def __init__(self, kinds: Mapping[str, Kind], members: Mapping[str, bytes]) -> None:
        super().__init__(members)
        self._kinds = kinds

    def other(self, stored: dict[str, Any]) -> Any:
        if stored["type"] not in self._kinds:
            return super().other(stored)
        kind = self._kinds[stored["type"]]
        parts = {name: self(part) for name, part in stored.items() if name not in ("type", "settings")}
        attributes = {}
        for name, attribute in kind.fields.items():
            if name in parts or not attribute.endswith("?"):
                attributes[attribute.removesuffix("?")] = parts.pop(name)
        if issubclass(kind.cls, BaseEstimator):
            made = kind.cls(**{name: self(value) for name, value in stored["settings"].items()})
            vars(made).update(attributes)
            _check_estimator(made)
        else:
            made = kind.cls(**attributes)
        kind.finish(made, **parts)
        return made
