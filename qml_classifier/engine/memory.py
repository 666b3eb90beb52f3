"""Where a run's arrays live, and the refusal of a circuit that cannot fit there, before any memory is taken."""

import functools
from collections.abc import Sequence
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from qml_classifier import _memory
from qml_classifier.engine.program import Array

STATES_IN_MEMORY = 7
"""The state, its cotangent and the working copies that a simulator holds at once."""


class Arrays(Protocol):
    """NumPy arrays on the host or tensors on a GPU, so that one encoding, sampling and shift rule serves both.

    Attributes:
        xp: `numpy` or `torch`, for the functions that are alike in both. The methods cover the rest.
        name: What to call this memory in a message.
        kept_bytes: Final states are kept for the backward pass up to this size. The rest are simulated again.
        chunk_entries: The size of the tables that shots and shifts work on at a time.
        most_copied: Past this many copies of weights for one member of an ensemble, each member gets its own call.
    """

    xp: Any
    name: str
    is_host: bool
    kept_bytes: int
    chunk_entries: int
    most_copied: int

    def available(self) -> int:
        """The bytes that can still be taken."""

    def tables(self, rows: Tensor, parts: Sequence[Tensor]) -> tuple[Any, Any]:
        """A program's `rows` table, and its `shared` one, which is `parts` flattened and joined."""

    def constant(self, values: Array) -> Any: ...

    def to_tensor(self, array: Any) -> Tensor: ...

    def from_tensor(self, tensor: Tensor) -> Any: ...

    def zeros(self, shape: Any, dtype: Any) -> Any: ...

    def empty(self, shape: Any, dtype: Any) -> Any: ...

    def add_at(self, target: Any, index: Any, values: Any) -> None:
        """Add along the first axis, in a fixed order where `index` repeats."""

    def einsum(self, *operands: Any, dtype: Any = None) -> Any: ...

    def vecdot(self, left: Any, right: Any) -> Any: ...


class _Host:
    xp, name, is_host = np, "memory", True
    kept_bytes, chunk_entries, most_copied = 2**23, 2**20, 2**13

    def __init__(self) -> None:
        # The functions themselves, since a call through a method would show in a small circuit's step.
        self.zeros, self.empty, self.constant, self.add_at = np.zeros, np.empty, np.asarray, np.add.at
        self.einsum, self.vecdot, self.to_tensor = np.einsum, np.vecdot, torch.from_numpy

    def available(self) -> int:
        return _memory.available()

    def tables(self, rows: Tensor, parts: Sequence[Tensor]) -> tuple[Array, Array]:
        table = rows.numpy(force=True)
        # Joining copies the weights, so an optimizer's step cannot change what the backward pass sees.
        if len(parts) == 1:
            return table, parts[0].numpy(force=True).flatten()
        return table, np.concatenate([table[:0], *[part.numpy(force=True) for part in parts]], axis=None)

    def from_tensor(self, tensor: Tensor) -> Array:
        return tensor.numpy(force=True)


HOST = cast(Arrays, _Host())


def require_states(
    n_wires: int,
    itemsize: int,
    is_mixed: bool = False,
    arrays: Arrays = HOST,
    *,
    row_count: int = 1,
    saved_count: int = 0,
) -> None:
    """Raise `MemoryError` unless `n_wires` can be simulated with real numbers of `itemsize` bytes.

    `row_count` rows are simulated at a time, and backpropagation keeps `saved_count` more states.
    """
    subject = f"A {'noisy ' * is_mixed}circuit of {n_wires} qubits"
    limit = functools.partial(
        _memory.fits_in_memory, doublings=n_wires * (1 + is_mixed), free=arrays.available, place=arrays.name
    )
    limit(
        subject,
        STATES_IN_MEMORY * 2 * itemsize,
        advice="Use fewer qubits: amplitude encoding puts 2**n features on n.",
    )
    if row_count > 1 or saved_count:
        limit(
            f"{subject}, with {saved_count:,} states saved for backpropagation," if saved_count else subject,
            (STATES_IN_MEMORY * row_count + saved_count) * 2 * itemsize,
            advice='Use a smaller batch, fewer gates or qubits, or diff_method="parameter-shift".',
        )
