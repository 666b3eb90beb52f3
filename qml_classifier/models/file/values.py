"""Python values as JSON. What JSON lacks is an object with a `type`, from a closed list."""

import datetime
import math
from collections.abc import Callable, Mapping, Set
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pennylane as qml
import torch
from numpy.typing import NDArray

from qml_classifier._checks import choice, whole
from qml_classifier.circuits.features import FEATURE_MAPS

_RAW = {
    name: np.dtype(name).newbyteorder("<")
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64", "complex64", "complex128"),
        *(f"{kind}64[{unit}]" for kind in ("datetime", "timedelta") for unit in ("D", "s", "ms", "us", "ns")),
    )
}
_TEMPLATES = (
    *("AngleEmbedding", "AmplitudeEmbedding", "IQPEmbedding"),
    *("BasicEntanglerLayers", "StronglyEntanglingLayers"),
)
_FUNCTIONS = FEATURE_MAPS | {name: getattr(qml, name) for name in _TEMPLATES}
_LISTED = {"U": "str", "S": "bytes", "O": "object"}

# Each type's class, what to store as its `value`, and how to make it from that. Subclasses come first.
_SIMPLE: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda v: pd.Timedelta(v).isoformat(), pd.Timedelta),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], lambda v: pd.Interval(*v)),
    "tuple": (tuple | range, list, tuple),
    "set": (Set, lambda v: sorted(v, key=repr), frozenset),
    "mapping": (Mapping, lambda v: [list(item) for item in v.items()], dict),
}


class Unstorable(TypeError):
    """A value that the format has no type for."""


class ValueWriter:
    """Turns values into JSON, and collects the bytes of arrays in `members`."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, torch.Tensor):
            return self._array(value.numpy(force=True))
        if isinstance(value, np.ndarray | pd.Index | pd.Series):
            return self._array(np.asarray(value))
        if any(value is function for function in _FUNCTIONS.values()):
            return {"type": "function", "value": value.__name__}
        for name, (kind, store, _) in _SIMPLE.items():
            if isinstance(value, kind):
                return {"type": name, "value": self(store(value))}
        return self.other(value)

    def other(self, value: Any) -> Any:
        what = f"function `{value.__name__}`" if hasattr(value, "__name__") else type(value).__name__
        raise Unstorable(f"a model file has no form for the {what}, because it holds data and no code.")

    def _array(self, array: NDArray) -> dict[str, Any]:
        head = {
            "type": "array",
            "dtype": _LISTED.get(array.dtype.kind, array.dtype.name),
            "shape": array.shape,
        }
        if array.dtype.kind in _LISTED:
            return head | {"items": self(array.ravel().tolist())}
        if array.dtype.name not in _RAW:
            raise Unstorable(f"a model file has no form for arrays of {array.dtype}.")
        member = f"arrays/{len(self.members)}"
        self.members[member] = array.astype(_RAW[array.dtype.name], copy=False).tobytes()
        return head | {"member": member}


class ValueReader:
    """The inverse of `ValueWriter`. Each member is used once, so arrays cannot outgrow the file."""

    def __init__(self, members: Mapping[str, bytes]) -> None:
        self._members = dict(members)

    def __call__(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        name = stored["type"]
        if name == "array":
            return self._array(stored)
        if name == "function":
            return _FUNCTIONS[choice("function", stored["value"], _FUNCTIONS)]
        return _SIMPLE[name][2](self(stored["value"])) if name in _SIMPLE else self.other(stored)

    def other(self, stored: dict[str, Any]) -> Any:
        raise ValueError(f"the type {stored['type']!r} is unknown. A newer qml-classifier may know it")

    def _array(self, stored: dict[str, Any]) -> NDArray:
        shape = tuple(whole("shape", size, 0) for size in stored["shape"])
        dtype = choice("dtype", stored["dtype"], [*_RAW, *_LISTED.values()])
        if dtype in _RAW:
            if (data := self._members.pop(stored["member"], None)) is None:
                raise ValueError(f"the array {stored['member']!r} is missing")
            if len(data) != math.prod(shape) * _RAW[dtype].itemsize:
                raise ValueError(f"an array of {dtype} with shape {shape} has {len(data):,} bytes")
            return np.frombuffer(data, _RAW[dtype]).astype(dtype).reshape(shape)
        items = self(stored["items"])
        return np.fromiter(items, object, len(items)).astype(dtype).reshape(shape)
