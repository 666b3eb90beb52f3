"""Two lasting changes to PennyLane, made when the first circuit is created. Neither alters a result that it gave.

PennyLane keeps one stack of recording queues for all threads, so an operator that one thread builds can land in the
tape of another. Here each thread gets its own stack.
"""

import functools
import inspect
import threading
from collections.abc import Iterator
from typing import Any

import pennylane as qml


class _ThreadQueues(threading.local):
    """A descriptor in place of the list `QueuingManager._active_contexts`, which gives that of the current thread."""

    def __init__(self) -> None:
        self.queues: list[Any] = []

    def __get__(self, instance: Any, owner: type) -> list[Any]:
        return self.queues


def _stop_recording(cls: Any) -> Iterator[None]:
    queues = cls._active_contexts
    suspended, queues[:] = queues[:], []
    try:
        yield
    finally:
        queues[:] = suspended


def _bind_evolution(op: Any, params: Any) -> Any:
    """PennyLane's own rule expects the generator's coefficients among `params`, which hold only the time."""
    return qml.ops.Evolution(op.base, params[0])


@functools.cache
def set_up_pennylane() -> None:
    manager = qml.QueuingManager
    with qml.queuing.AnnotatedQueue._lock:  # No other thread is recording while this is held.
        if isinstance(vars(manager)["_active_contexts"], _ThreadQueues):
            return
        stacks = _ThreadQueues()
        stacks.queues = manager._active_contexts
        manager._active_contexts = stacks
        # PennyLane's decorators already hold the original function, which would rebind the attribute.
        inspect.unwrap(manager.stop_recording.__func__).__code__ = _stop_recording.__code__
        qml.ops.functions.bind_new_parameters.register(qml.ops.Evolution, _bind_evolution)
