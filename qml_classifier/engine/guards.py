"""Cheap checks that the values which a quantum function read are unchanged. `reachability` finds the values."""

import copy
import operator
import pickle
import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

SCALARS = (bool, int, float, complex, str, bytes, type(None), range, slice, np.generic, type(Ellipsis))
GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_MAX_ARRAY_BYTES = 2**24
"""Comparing a larger array on each call would take longer than calling the quantum function."""


class Guards:
    """A snapshot of variables, attributes, containers and arrays.

    Attributes:
        unguarded: The first value that no guard covers, as a phrase that follows "it reads", or None.
        has_iterator: Whether an iterator is among them. Each call of the function may advance it.
        generators: The reachable random number generators. They need no guard while nothing draws from them.
    """

    def __init__(self) -> None:
        self.unguarded: str | None = None
        self.has_iterator = False
        self.uses_global_generators = False
        self.generators: list[Any] = []
        # Parallel lists, so that one pass in C compares them: the first pair by identity, the second by equality.
        self._readers: list[Callable[[], Any]] = []
        self._bound_values: list[Any] = []
        self._containers: list[Any] = []
        self._container_copies: list[Any] = []
        self._predicates: list[Callable[[], bool]] = []

    def hold(self) -> bool:
        """Whether every guarded value is unchanged."""
        try:
            return (
                (
                    all(map(operator.is_, map(operator.call, self._readers), self._bound_values))
                    or self._rebind()
                )
                and self._containers == self._container_copies
                and (not self._predicates or all(map(operator.call, self._predicates)))
            )
        except (AttributeError, RuntimeError, ValueError):  # A value was deleted, or replaced by an array.
            return False

    def read_random_states(self) -> tuple[Any, ...]:
        """The states of `generators` and, if it `uses_global_generators`, those of NumPy and Python."""
        generators = [each for each in self.generators if not isinstance(each, random.SystemRandom)]
        return generators and pickle.dumps(
            generators
        ), self.uses_global_generators and read_global_random_states()

    def mark_unguarded(self, description: str) -> None:
        self.unguarded = self.unguarded or description

    def add_binding(self, read: Callable[[], Any]) -> Any:
        """Guard that `read` returns the same object, or an equal constant. Returns that object."""
        self._readers.append(read)
        self._bound_values.append(value := read())
        return value

    def add_container(self, container: Any, items: Iterable[Any]) -> None:
        """Guard the length and the items of a list, set or dict. `items` is a live view of its values."""
        snapshot = list(items)
        is_comparable = type(container) in (list, set) or (isinstance(container, dict) and not snapshot)
        if is_comparable and all(map(is_constant, snapshot)):
            self._containers.append(container)
            self._container_copies.append(copy.copy(container))
            return
        keys = list(container) if isinstance(container, dict) else None
        self._predicates.append(
            lambda: (
                len(container) == len(snapshot)
                and (all(map(operator.is_, items, snapshot)) or all(map(_is_same, items, snapshot)))
                and (keys is None or list(container) == keys)
            )
        )

    def add_array(self, array: np.ndarray, name: str) -> None:
        """Guard the shape and every byte."""
        if array.nbytes > _MAX_ARRAY_BYTES:
            self.mark_unguarded(f"{name}, which is too large to compare on each call")
            return
        shape, content = array.shape, array.tobytes()
        self._predicates.append(lambda: array.tobytes() == content and array.shape == shape)

    def add_tensor(self, tensor: Tensor, *, is_read: bool) -> None:
        """Guard a tensor's metadata and, if its values were read, those too. A write to `.data` has no version."""
        if tensor.layout is not torch.strided or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            self.mark_unguarded("a sparse tensor, or one of a torch.func transform")
            return

        def read_metadata() -> tuple[Any, ...]:
            return tensor.shape, tensor.dtype, tensor.requires_grad, is_read and tensor.data_ptr()

        metadata = read_metadata()
        self._predicates.append(lambda: read_metadata() == metadata)
        if not is_read or tensor.requires_grad:
            return
        if tensor.is_cpu and tensor.dtype is not torch.bfloat16 and not (tensor.is_conj() or tensor.is_neg()):
            self.add_array(tensor.numpy(), "a tensor")
        else:
            snapshot = tensor.clone()
            self._predicates.append(
                lambda: (
                    (tensor.is_cuda and torch.cuda.is_current_stream_capturing()) or tensor.equal(snapshot)
                )
            )

    def _rebind(self) -> bool:
        """Whether every binding holds the same object or an equal constant, which then replaces the snapshot's."""
        values = [read() for read in self._readers]
        if is_same := all(map(_is_same, values, self._bound_values)):
            self._bound_values = values
        return is_same


def read_global_random_states() -> tuple[Any, ...]:
    return random.getstate(), pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002


def is_constant(value: Any) -> bool:
    """Whether a value is immutable all the way down."""
    return isinstance(value, SCALARS) or (
        isinstance(value, tuple | frozenset) and all(map(is_constant, value))
    )


def _is_same(actual: Any, expected: Any) -> bool:
    if actual is expected:
        return True
    return (
        type(actual) is type(expected)
        and is_constant(actual)
        and is_constant(expected)
        and actual == expected
    )
