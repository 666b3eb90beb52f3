"""Checks of an estimator's settings as YAML gives them, which find a mistake before any work is done."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any, get_args, get_type_hints

import pennylane as qml

from qml_classifier._checks import choice, flag, number, whole
from qml_classifier.engine.noise import Noise
from qml_classifier.engine.options import Options
from qml_classifier.nn.devices import usable_device

# Collections in which text never stands for a number. Elsewhere, as in `edges`, "1" may be a name.
_HOLD_NUMBERS = ("optimizer_options", "class_weight", "initial_angles", "structure")
_LARGEST = 1e18


def check_types(estimator: type, settings: Mapping[str, Any]) -> None:
    """Refuse anything but a number or a flag where the annotations of `__init__` ask for one."""
    hints = get_type_hints(estimator.__init__)  # type: ignore[misc]
    for name, value in settings.items():
        _refuse_huge(name, value)
        kinds = set(get_args(hints.get(name)) or [hints.get(name)])
        scalar = kinds <= {int, float, bool, type(None)}
        if scalar or name in _HOLD_NUMBERS:
            refuse_quoted_numbers(name, value)
        if not scalar or (value is None and type(None) in kinds):
            continue
        if float in kinds:
            number(name, value)
        elif int in kinds:
            whole(name, value, None)
        else:
            flag(name, value)


def refuse_quoted_numbers(name: str, value: Any) -> None:
    """In `value`, and in any list or mapping inside it."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            refuse_quoted_numbers(f"{name}.{key}", item)
    elif isinstance(value, str) and _reads_as_number(value):
        raise ValueError(f"`{name}` is the text {value!r}, not a number. Remove the quotes.")


def with_noise(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings for `set_params`: a mapping under `backend` stands for a `Noise`."""
    backend = settings.get("backend")
    if not isinstance(backend, dict):
        return dict(settings)
    refuse_quoted_numbers("backend", backend)
    for key in backend:
        choice("kind of noise", key, [field.name for field in fields(Noise)])
    return {**settings, "backend": Noise(**backend)}


def check_execution(settings: Mapping[str, Any]) -> None:
    """Refuse a `device`, `backend`, `diff_method` or `shots` that no circuit could run with here."""
    usable_device(settings.get("device", "cpu"))
    backend, shots = with_noise(settings).get("backend"), settings.get("shots")
    if not isinstance(backend, str | Noise | None):
        raise ValueError(
            f"`backend` must be a device's name or a mapping of noise rates, but is {backend!r}."
        )
    refuse_quoted_numbers("shots", shots)
    _refuse_huge("shots", shots)
    shots = None if shots is None else whole("shots", shots)
    if not isinstance(method := settings.get("diff_method", "best"), str):
        raise ValueError(f"`diff_method` must be a name, such as best or parameter-shift, but is {method!r}.")
    probe = qml.QNode(lambda: None, qml.device("default.qubit", wires=1, seed=0), shots=shots)
    Options.resolve(probe, backend, method)


def _refuse_huge(name: str, value: Any) -> None:
    """NumPy and torch would overflow."""
    if isinstance(value, int | float) and _LARGEST < abs(value) < math.inf:
        raise ValueError(f"`{name}` must be below {_LARGEST:g} in size, but is {value}.")


def _reads_as_number(text: str) -> bool:
    with suppress(ValueError):
        float(text)
        return True
    return False
