"""Tensors on one device, for the code above the back ends. This module does not need Triton."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from qml_classifier.engine.memory import HOST, Arrays
from qml_classifier.engine.program import Array


class Device(Arrays):
    """See `Arrays`. Only `constant`, `available` and `synchronize` wait for the device."""

    xp = torch
    is_host = False
    kept_bytes = 2**28
    chunk_entries = 2**24
    most_copied = 2**20

    def __init__(self, device: torch.device) -> None:
        self.device, self.name = device, f"memory on {device}"

    def available(self) -> int:
        """What the driver has free, and what torch has taken from it but is not using."""
        if self.device.type == "cpu":  # Triton's interpreter.
            return HOST.available()
        idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + idle

    def tables(self, rows: Tensor, parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        flat = [part.detach().contiguous().view(-1) for part in parts] or [rows.new_empty(0)]
        return rows.detach().contiguous(), flat[0] if len(flat) == 1 else torch.cat(flat)

    def constant(self, values: Array) -> Tensor:
        with self.outside_transforms():
            return torch.tensor(np.ascontiguousarray(values), device=self.device)

    @contextmanager
    def outside_transforms(self) -> Iterator[None]:
        """For tensors that outlive a call, which `torch.func` would wrap and inference mode would freeze."""
        with temporarily_clear_interpreter_stack(), torch.inference_mode(False):
            yield

    def is_capturing(self) -> bool:
        """Whether the current stream is recording a CUDA graph."""
        return self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()

    def synchronize(self, *, all_streams: bool = False) -> None:
        """Wait for the device's current stream, or for all of its streams."""
        if self.device.type != "cuda":
            return
        if all_streams:
            torch.cuda.synchronize(self.device)
        else:
            torch.cuda.current_stream(self.device).synchronize()

    def to_tensor(self, array: Tensor) -> Tensor:
        return array

    def from_tensor(self, tensor: Tensor) -> Tensor:
        return tensor.detach()

    def zeros(self, shape: Any, dtype: Any) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def empty(self, shape: Any, dtype: Any) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def add_at(self, target: Tensor, index: Any, values: Tensor) -> None:
        if isinstance(index, slice):
            target[index] += values
        else:  # This sorts the index, where `index_add_` would use atomics.
            target.index_put_((index,), values.to(target.dtype), accumulate=True)

    def einsum(self, *operands: Any, dtype: Any = None) -> Tensor:
        """Always computed in float64, which neither autocast nor TF32 shortens."""
        first = next(operand for operand in operands if isinstance(operand, Tensor))
        widened = (operand.double() if isinstance(operand, Tensor) else operand for operand in operands)
        return torch.einsum(*widened).to(dtype or first.dtype)

    def vecdot(self, left: Tensor, right: Tensor) -> Tensor:
        return (left * right).sum(-1)
