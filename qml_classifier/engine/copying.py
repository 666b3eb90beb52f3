"""Pickling and deep copies for QNodes, which PennyLane supports for neither once they have run."""

import copy
import threading
from types import MethodType
from typing import Any

import cloudpickle
import pennylane as qml

from qml_classifier.engine.options import is_replaced
from qml_classifier.engine.seeds import find_own_seed

_pickling = threading.local()


class Portable:
    """Holds a QNode, and copies only what defines it."""

    def __init__(self, qnode: Any) -> None:
        self._qnode = qnode
        self._parts: dict[str, Any] = {}

    @property
    def qnode(self) -> Any:
        if self._qnode is None:
            parts = dict(self._parts)
            pipeline, device, seed = parts.pop("pipeline"), parts.pop("device"), parts.pop("seed", None)
            if isinstance(device, tuple):
                device = qml.device(device[0], wires=device[1], seed=seed)
            self._qnode = qml.QNode(device=device, **parts)
            self._qnode.compile_pipeline.extend(pipeline)
        return self._qnode

    def __getstate__(self) -> dict[str, Any]:
        qnode, device = self.qnode, self.qnode.device
        parts = {
            # A method travels with its object, so that the copy of a model calls the copy's method.
            "func": qnode.func if isinstance(qnode.func, MethodType) else _ByValue(qnode.func),
            # A lightning device that has run holds a C++ state.
            "device": (device.name, device.wires) if is_replaced(device) else _ByValue(device),
            "seed": find_own_seed(device),
            "pipeline": _ByValue(qnode.compile_pipeline),
            "shots": qnode.shots,
            "interface": qnode.interface,
            "diff_method": _ByValue(qnode.diff_method),
            "gradient_kwargs": qnode.gradient_kwargs,
            **qnode.execute_kwargs,
        }
        return {"_qnode": None, "_parts": parts}


class _ByValue:
    """Copies to `value` itself, and pickles it with cloudpickle, which takes closures and decorated functions."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __deepcopy__(self, memo: Any) -> Any:
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        if getattr(_pickling, "active", False):  # The function's closure leads back to its own layer.
            return copy.copy, (self._value,)
        _pickling.active = True
        try:
            return cloudpickle.loads, (cloudpickle.dumps(self._value),)
        finally:
            _pickling.active = False
