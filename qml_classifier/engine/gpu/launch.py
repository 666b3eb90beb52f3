"""Compiles a kernel once for each tile shape, precision and device, and launches it with little Python."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl


class Kernel:
    """A Triton kernel whose compile-time constants come last. Nothing else is specialised on.

    Triton would otherwise compile again for an integer that is 1 or a multiple of 16, and for each alignment of
    a tensor. So a new circuit or batch size never causes a compile.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        parameters = inspect.signature(function).parameters.values()
        names = [parameter.name for parameter in parameters if parameter.annotation is not tl.constexpr]
        self.jitted = triton.jit(function, do_not_specialize=names, do_not_specialize_on_alignment=names)


class Launcher:
    """Runs `kernel` on the current stream of `device`. Its tensors' dtypes must be the same in every call."""

    def __init__(self, kernel: Kernel, device: torch.device, n_warps: int, *constants: int) -> None:
        self._jitted, self._n_warps, self._constants = kernel.jitted, n_warps, constants
        self._guard_index = device.index if device.type == "cuda" else -1  # A negative one changes nothing.
        self._compiled: Any = None

    def __call__(self, n_instances: int, *arguments: Any) -> None:
        grid = n_instances, 1, 1
        with torch.cuda.device(self._guard_index):
            if self._compiled is None:  # The interpreter gives None back, and so always comes this way.
                self._compiled = self._jitted[grid](*arguments, *self._constants, num_warps=self._n_warps)
            else:  # This skips working out the kernel's key from its arguments, which is most of a launch.
                self._compiled[grid](*arguments, *self._constants)
