"""What makes two trainings the same one, as plain values that can be stored and compared."""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qml_classifier.nn.circuit_module import CircuitModule
from qml_classifier.nn.layer import QuantumLayer

_LONGEST_SHOWN = 60
_IMPLIED = {"device": "cpu"}
"""What a record means if it lacks one of these settings."""
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def quantum_parts(model: nn.Module) -> list[CircuitModule | QuantumLayer]:
    return [part for part in model.modules() if isinstance(part, CircuitModule | QuantumLayer)]


def digest(tensors: Iterable[Any]) -> str:
    """SHA-256 of the shapes, dtypes and bits of those that are tensors."""
    total = hashlib.sha256()
    for tensor in tensors:
        if isinstance(tensor, Tensor):
            total.update(f"{tensor.shape} {tensor.dtype}".encode())
            total.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return total.hexdigest()


def describe_model(model: nn.Module) -> dict[str, Any]:
    """All but the values of its weights."""
    frozen = [name for name, weight in model.named_parameters() if not weight.requires_grad]
    tensors = {name: value for name, value in model.state_dict().items() if isinstance(value, Tensor)}
    return {
        "model": (type(model).__name__, frozen, {k: (v.shape, v.dtype) for k, v in tensors.items()}),
        "backend": [circuit.backend for circuit in quantum_parts(model)],
        "shots": [circuit.shots for circuit in quantum_parts(model)],
    }


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each value as a number or a text that is the same in every process. Code is known only by its name."""
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return {
            name: value
            if type(value) in (bool, int, float, str, type(None))
            else _ADDRESS.sub("", repr(value))
            for name, value in settings.items()
        }


def differences(before: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> list[str]:
    """A phrase for each setting that differs. Those inside a mapping get dotted names."""
    found = []
    for key in {**before, **now}:
        old, new = (record.get(key, _IMPLIED.get(key)) for record in (before, now))
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            found += differences(old, new, f"{prefix}{key}.")
        elif old != new:
            was, is_now = ("unset" if value is None else repr(value) for value in (old, new))
            is_short = max(len(was), len(is_now)) <= _LONGEST_SHOWN
            found.append(
                f"`{prefix}{key}` " + (f"was {was} and is now {is_now}" if is_short else "has changed")
            )
    return found
