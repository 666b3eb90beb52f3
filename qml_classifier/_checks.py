"""Checks of users' arguments, shared so that every layer words its errors alike."""

import math
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


def unknown(what: str, value: object, options: Iterable[str]) -> str:
    """The message for a name that is not among `options`, with the nearest one that is."""
    names = list(options)
    by_lower_case = {name.lower(): name for name in names}
    nearest = get_close_matches(str(value).lower(), by_lower_case, n=1)
    hint = f"Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return f"Unknown {what} {value!r}. {hint}"


def choice(what: str, value: object, options: Iterable[str]) -> str:
    """`value`, if it is one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(unknown(what, value, options))
    return value


def whole(name: str, value: Any, minimum: int | None = 1) -> int:
    """`value` as an `int`, if it is a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"`{name}` must be a whole number, but is {value!r}.")
    if minimum is not None and int(value) < minimum:
        raise ValueError(f"`{name}` must be at least {minimum}, but is {value}.")
    return int(value)


def number(name: str, value: Any, above: float = -math.inf, below: float = math.inf) -> float:
    """`value` as a `float`, if it lies strictly between `above` and `below`."""
    is_finite = isinstance(value, Real) and not isinstance(value, bool) and _is_finite(value)
    if not is_finite or not above < float(value) < below:
        limits = [f" {word} {at:g}" for word, at in (("above", above), ("below", below)) if math.isfinite(at)]
        raise ValueError(f"`{name}` must be a finite number{' and'.join(limits)}, but is {value!r}.")
    return float(value)


def _is_finite(value: Any) -> bool:
    return value.bit_length() < sys.float_info.max_exp if isinstance(value, int) else math.isfinite(value)


def flag(name: str, value: Any) -> bool:
    """`value` as a `bool`, if it is one. Text such as "false" would otherwise count as true."""
    if value not in (True, False):
        raise ValueError(f"`{name}` must be true or false, but is {value!r}.")
    return bool(value)
