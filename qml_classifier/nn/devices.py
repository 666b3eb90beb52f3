"""Torch devices: whether this machine has one, the back end that suits it, and its random generator."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_any_only, tree_map_only

from qml_classifier.engine.randomness import use_generator

CPU = torch.device("cpu")
GPU_TYPES = ("cuda",)

_global_lock = threading.Lock()
_saved_states: list[Tensor] = []


def usable_device(device: Any) -> torch.device:
    """`device` as a `torch.device`, if this machine has it."""
    found = _parsed(device)
    if found.type == "cpu":
        return CPU
    if cause := _absence(found):
        raise ValueError(f"The device {str(found)!r} is not available: {cause}, or use the device 'cpu'.")
    return found


def backend_on(device: str | torch.device, backend: Any) -> Any:
    """The back end that an estimator's `backend` stands for. On a GPU the default is the one that runs there."""
    return "fused" if backend is None and torch.device(device).type != "cpu" else backend


def device_of(model: nn.Module) -> torch.device:
    """The device that holds all the parameters, or the CPU if there is no such one."""
    devices = {weight.device for weight in model.parameters()}
    return devices.pop() if len(devices) == 1 else CPU


def on_cpu(values: Any) -> Any:
    """Nested containers with their tensors on the CPU: `values` itself, if they all are already."""
    if not tree_any_only(Tensor, lambda tensor: not tensor.is_cpu, values):
        return values
    return tree_map_only(Tensor, lambda tensor: tensor.detach().cpu(), values)


def generator_state(device: torch.device) -> Tensor | None:
    """The state of a GPU's global generator, or None for any other device."""
    return torch.get_device_module(device).get_rng_state(device) if device.type in GPU_TYPES else None


def set_generator_state(device: torch.device, state: Tensor | None) -> None:
    """The inverse of `generator_state`."""
    if state is not None:
        torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Give this thread a generator of its own for shots, start points and SPSA, so that threads do not mix.

    Users' modules, such as dropout, draw from torch's global generators of the CPU and of `device`. Those are seeded
    too, and restored afterwards.
    """
    with ExitStack() as restore, use_generator(torch.Generator().manual_seed(seed)):
        restore.enter_context(_seed_global_generator(seed))
        if (state := generator_state(device)) is not None:
            restore.callback(set_generator_state, device, state)
            module = torch.get_device_module(device)
            with module.device(device):
                module.manual_seed(seed)
        yield


@contextmanager
def _seed_global_generator(seed: int) -> Iterator[None]:
    """Threads leave in any order, so the last one restores the state that the first one found."""
    with _global_lock:
        _saved_states.append(state := torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        with _global_lock:
            last = _saved_states.pop()
            torch.set_rng_state(state if _saved_states else last)


def _parsed(device: Any) -> torch.device:
    if isinstance(device, str | torch.device):
        with suppress(RuntimeError):
            found = torch.device(device)
            # torch keeps the index in one byte, so that "cuda:256" would be the first GPU.
            if found.type in ("cpu", *GPU_TYPES) and str(found) == str(device):
                return found
    raise ValueError(f"`device` must be 'cpu', 'cuda' or a numbered GPU such as 'cuda:1', but is {device!r}.")


def _absence(device: torch.device) -> str | None:
    """Why this machine lacks a GPU, and the way out."""
    if device.type == "cuda" and not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. Install a CUDA build of torch"
    module = torch.get_device_module(device)
    if not (count := module.device_count() if module.is_available() else 0):
        return "torch finds no GPU. Check the driver with nvidia-smi and the variable CUDA_VISIBLE_DEVICES"
    if not 0 <= (device.index or 0) < count:
        names = ", ".join(f"'{device.type}:{index}'" for index in range(count))
        return f"torch finds only {names}. Choose {'that' if count == 1 else 'one of those'}"
    return None
