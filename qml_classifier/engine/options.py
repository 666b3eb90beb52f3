"""The keywords `backend`, `diff_method` and `shots`, checked and resolved against a QNode."""

import functools
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qml_classifier._checks import choice
from qml_classifier.engine.availability import (
    LIGHTNING_BACKEND,
    check_lightning_available,
    get_default_backend,
    report_backend_fallback,
)
from qml_classifier.engine.gpu.arrays import Device
from qml_classifier.engine.gpu.shots import DeviceShots
from qml_classifier.engine.memory import HOST, Arrays
from qml_classifier.engine.noise import Noise
from qml_classifier.engine.program import Program
from qml_classifier.engine.sampling import HostShots, Sampled, ShotsMaker
from qml_classifier.engine.shift import Evaluator, ParameterShift
from qml_classifier.engine.simulator import Backend, Exact

_SIMULATORS = {
    "lightning.qubit": ("lightning.simulator", "LightningSimulator"),
    "fused": ("fused.simulator", "FusedSimulator"),
}
OWN_SIMULATORS = (None, *_SIMULATORS)
"""The values of `backend` that give an estimator one of our simulators."""
KERNEL_DEVICES = ("cuda",)
"""The kinds of torch device whose tensors the fused back end gives to its Triton kernels."""
_REPLACED_DEVICES = ("default.qubit", "lightning.qubit")
_LOCAL_DEVICES = (*_REPLACED_DEVICES, "default.mixed")
_STOCK_CLASSES = (
    "pennylane.devices.default_qubit.DefaultQubit",
    "pennylane.devices.default_mixed.DefaultMixed",
    "pennylane_lightning.lightning_qubit.lightning_qubit.LightningQubit",
)
_OUR_METHODS = ("best", "adjoint", "parameter-shift")
_METHODS = (*_OUR_METHODS, "backprop", "device", "finite-diff", "hadamard", "spsa")


def is_stock(device: Any) -> bool:
    """Whether `device` is exactly one of PennyLane's simulators. A subclass or a transformed device is not."""
    return f"{type(device).__module__}.{type(device).__qualname__}" in _STOCK_CLASSES


def is_replaced(device: Any) -> bool:
    """Whether a QNode on `device` gets the default back end."""
    return is_stock(device) and device.name in _REPLACED_DEVICES


def create_simulator_device(wires: Any, seed: int | None = None) -> Any:
    """Return a lightning.qubit device, or a default.qubit device if lightning's binary is missing."""
    name = LIGHTNING_BACKEND if get_default_backend() == LIGHTNING_BACKEND else "default.qubit"
    return qml.device(name, wires=wires, seed=seed)


@dataclass(frozen=True)
class Options:
    """Where and how a circuit runs.

    Attributes:
        backend: The name of one of our simulators, or None if the circuit runs on `device`.
        device: The PennyLane device, or None if default.qubit stands in for our simulators when needed.
        is_default_backend: Whether `backend` was selected by default, and not by name.
        diff_method: The layer's or, if that is "best", the QNode's.
        is_method_explicit: Whether `diff_method` is the layer's.
    """

    backend: str | None
    device: Any
    wires: Any
    diff_method: Any
    shots: int | None
    noise: Noise | None = None
    is_default_backend: bool = False
    is_method_explicit: bool = False
    has_gradient_kwargs: bool = False

    @classmethod
    def resolve(cls, qnode: Any, backend: Any, diff_method: Any) -> "Options":
        wires, shots = qnode.device.wires, qnode.shots.total_shots
        if not (callable(diff_method) or (isinstance(diff_method, str) and diff_method.endswith("hadamard"))):
            choice("diff_method", diff_method, _METHODS)
        if shots and diff_method in ("adjoint", "backprop"):
            raise ValueError(
                f'diff_method="{diff_method}" needs the exact state, but shots={shots}. Use "parameter-shift".'
            )
        # A QNode's own exact method is replaced wherever another gives the same gradient.
        is_explicit = diff_method != "best"
        if diff_method == "best" and not (shots and qnode.diff_method in ("adjoint", "backprop")):
            diff_method = qnode.diff_method
        settings = {
            "wires": wires,
            "diff_method": diff_method,
            "shots": shots,
            "is_method_explicit": is_explicit,
        }
        settings["has_gradient_kwargs"] = bool(qnode.gradient_kwargs)
        if backend is None:
            if is_replaced(qnode.device):
                return cls(get_default_backend(), None, **settings, is_default_backend=True)
            backend = qnode.device
        if isinstance(backend, str) and backend in _SIMULATORS:
            if backend == LIGHTNING_BACKEND:
                check_lightning_available()
            return cls(backend, None, **settings)
        if isinstance(backend, Noise):
            return cls(None, _as_device("default.mixed", wires), **settings, noise=backend)
        return cls(None, _as_device(backend, wires), **settings)

    @property
    def device_name(self) -> str:
        return "default.qubit" if self.device is None else str(self.device.name)

    @property
    def is_local(self) -> bool:
        """Whether the whole state is held in this machine's memory."""
        return self.device_name in _LOCAL_DEVICES

    def obstacle(self) -> str | None:
        """Why even a traceable circuit has to go through PennyLane."""
        if self.backend is None:
            return "that is its device" if self.noise is None else "it has noise"
        if self.diff_method not in _OUR_METHODS and (
            self.is_method_explicit or self.diff_method not in ("backprop", None)
        ):
            return f"diff_method={self.diff_method!r} is PennyLane's own"
        return "its QNode has gradient_kwargs" if self.has_gradient_kwargs else None

    @property
    def shifts(self) -> bool:
        """Whether a traced circuit takes its gradient by parameter-shift."""
        return (self.is_method_explicit and self.diff_method == "parameter-shift") or self.shots is not None

    def arrays(self, device: torch.device) -> Arrays:
        """Where a traced circuit runs for tensors on `device`."""
        has_kernels = self.backend == "fused" and device.type in KERNEL_DEVICES and not self.obstacle()
        return Device(device) if has_kernels else HOST

    def method(self, program: Program, dtype: np.dtype, arrays: Arrays) -> Exact | ParameterShift:
        assert self.backend is not None
        if self.is_default_backend:
            report_backend_fallback()
        shots: ShotsMaker = HostShots
        if isinstance(arrays, Device):
            simulator = _gpu_simulator(arrays)
            shots = functools.partial(DeviceShots, simulator, arrays)
        else:
            module, name = _SIMULATORS[self.backend]
            simulator = getattr(import_module(f"{__package__}.{module}"), name)

        def exact(program: Program) -> Exact:
            return Exact(program, simulator, dtype, arrays)

        def evaluator(program: Program) -> Evaluator:
            return (
                exact(program) if self.shots is None else Sampled(program, exact, shots, self.shots, arrays)
            )

        # The shift rule for amplitudes assumes a norm of 1. Without shots, the adjoint method is exact too.
        is_unit = all(block.normalize or block.validate for block in program.amplitudes)
        return ParameterShift(program, evaluator, arrays) if self.shifts and is_unit else exact(program)


def _gpu_simulator(arrays: Device) -> Backend:
    if find_spec("triton") is None:
        raise ImportError(
            'backend="fused" runs CUDA tensors with Triton, which is not installed. It comes with torch\'s CUDA '
            'builds for Linux. Without it, keep the layer and its inputs on the CPU, or use backend="lightning.qubit".'
        )
    return functools.partial(import_module(f"{__package__}.gpu.simulator").GpuSimulator, arrays=arrays)


def _as_device(backend: Any, wires: Any) -> Any:
    if isinstance(backend, qml.devices.Device | qml.devices.LegacyDevice):
        return backend
    if not isinstance(backend, str):
        raise TypeError(
            f"backend must be a name, a Noise or a PennyLane device, but is a {type(backend).__name__}."
        )
    choice("backend", backend, dict.fromkeys([*_SIMULATORS, *qml.devices.device_constructor.plugin_devices]))
    # Without a seed, PennyLane's own simulators draw one from NumPy's global generator.
    return qml.device(backend, wires=wires, **({"seed": None} if backend in _LOCAL_DEVICES else {}))
