"""Replaces a few of PennyLane's functions while any thread is inside `building` or `executing`.

Other threads get the original behaviour.
"""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pennylane as qml
from pennylane.measurements import ProbabilityMP
from pennylane.operation import Operation, StatePrepBase
from scipy.sparse import issparse
from torch import Tensor


class Prepared(NamedTuple):
    """An amplitude encoding as the user wrote it. Unless it is to `normalize`, `validate` asks for a norm of 1."""

    values: Any
    n_wires: int
    pad: Any
    normalize: bool
    validate: bool


class _ThreadState(threading.local):
    encode: Callable[[Prepared], Prepared] | None = None
    is_symbolic: Callable[[Any], bool] | None = None
    is_executing = False
    depth = 0


class _Patches:
    """A context that any number of threads may be in. The first installs `entries`, and the last removes them."""

    def __init__(self) -> None:
        self.entries: list[tuple[Any, str, Callable[..., Any]]] = []
        self._lock, self._user_count, self._restore = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._user_count += 1
            for owner, name, replacement in self.entries if self._user_count == 1 else ():
                original = vars(owner)[name]
                self._restore.callback(setattr, owner, name, original)
                setattr(owner, name, _dispatch_by_thread(original, replacement))

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._restore.close()


_thread_state, _patches = _ThreadState(), _Patches()


@functools.cache
def _dispatch_by_thread(original: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs) if _thread_state.depth else original(*args, **kwargs)

    return call


@contextlib.contextmanager
def _override(**values: Any) -> Iterator[None]:
    previous = dict(vars(_thread_state))
    vars(_thread_state).update(values, depth=_thread_state.depth + 1)
    try:
        with _patches:
            yield
    finally:
        vars(_thread_state).clear()
        vars(_thread_state).update(previous)


def building(
    encode: Callable[[Prepared], Prepared] | None = lambda prepared: prepared,
    is_symbolic: Callable[[Any], bool] | None = None,
) -> contextlib.AbstractContextManager[None]:
    """A context in which state preparations do not inspect their values, which would stop a trace.

    Args:
        encode: Returns the encoding that the operator stores. PennyLane's own skips normalising a vector of norm 1,
            which loses part of the gradient, and overflows on large ones.
        is_symbolic: Selects the values that stand for any row or weight. A basis state does not validate them, and
            PennyLane's optimizing transforms take them for non-zero.
    """
    return _override(encode=encode, is_symbolic=is_symbolic)


def executing() -> contextlib.AbstractContextManager[None]:
    """A context in which default.mixed has no exact zero probability, whose square root has a NaN gradient."""
    return _override(is_executing=True)


def _replace(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a method by the decorated function, which gets the original as its first argument."""

    return lambda replacement: _patches.entries.append((owner, name, replacement))


@_replace(qml.StatePrep, "__init__")
def _initialize_state_prep(original: Any, op: Any, state: Any, *args: Any, **kwargs: Any) -> None:
    if _thread_state.encode is None or issparse(state):
        original(op, state, *args, **kwargs)
    else:
        _store_amplitudes(op, _thread_state.encode, state, *args, **kwargs)


def _store_amplitudes(
    op: Any,
    encode: Callable[[Prepared], Prepared],
    state: Any,
    wires: Any,
    pad_with: Any = None,
    normalize: bool = False,
    id: Any = None,
    validate_norm: bool = True,  # PennyLane's default accepts a vector that is no state.
) -> None:
    holds_tensors = isinstance(state, list | tuple) and any(isinstance(value, Tensor) for value in state)
    state = (
        qml.math.stack(state)
        if holds_tensors
        else state
        if isinstance(state, Tensor)
        else qml.math.asarray(state)
    )
    n_wires, length = len(qml.wires.Wires(wires)), state.shape[-1]
    if length > 2**n_wires or (length < 2**n_wires and pad_with is None):
        raise ValueError(
            f"Amplitude encoding on {n_wires} wires takes {2**n_wires} values but got {length}. "
            + ("Use more wires." if length > 2**n_wires else "Pass pad_with=0 to fill the rest.")
        )
    stored = encode(Prepared(state, n_wires, pad_with, normalize or pad_with is not None, validate_norm))
    op.is_sparse = False
    op._hyperparameters = {
        "pad_with": stored.pad,
        "normalize": stored.normalize,
        "validate_norm": stored.validate,
    }
    StatePrepBase.__init__(op, stored.values, wires=wires, id=id)


@_replace(qml.MottonenStatePreparation, "__init__")
def _initialize_mottonen(original: Any, op: Any, state_vector: Any, wires: Any, id: Any = None) -> None:
    encode, n_wires = _thread_state.encode, len(qml.wires.Wires(wires))
    if encode is None or not isinstance(state_vector, Tensor) or state_vector.shape[-1:] != (2**n_wires,):
        original(op, state_vector, wires, id)
    else:
        stored = encode(Prepared(state_vector, n_wires, None, normalize=False, validate=True))
        Operation.__init__(op, stored.values, wires=wires, id=id)


@_replace(qml.BasisState, "__init__")
def _initialize_basis_state(original: Any, op: Any, state: Any, wires: Any, id: Any = None) -> None:
    is_symbolic = _thread_state.is_symbolic
    is_deferred = is_symbolic is not None and isinstance(state, Tensor) and is_symbolic(state) and state.ndim
    if is_deferred and state.numel() == len(qml.wires.Wires(wires)):
        StatePrepBase.__init__(op, state, wires=wires, id=id)
    else:
        original(op, state, wires, id)


@_replace(ProbabilityMP, "process_density_matrix")
def _process_density_matrix(original: Any, measurement: Any, density_matrix: Any, wire_order: Any) -> Any:
    is_offset = _thread_state.is_executing and isinstance(density_matrix, Tensor)
    return original(measurement, density_matrix + 1e-30 if is_offset else density_matrix, wire_order)


@_replace(qml.math, "allclose")
def _compare_unless_symbolic(original: Any, left: Any, *args: Any, **kwargs: Any) -> Any:
    is_symbolic = _thread_state.is_symbolic
    if is_symbolic is not None and is_symbolic(left):
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if caller.startswith(
            "pennylane.transforms.optimization"
        ):  # They only ask whether a gate can be dropped.
            return False
    return original(left, *args, **kwargs)


@_replace(sys.modules["pennylane.ops.op_math.sum"], "copy")
def _copy_coefficient(original: Any, value: Any) -> Any:
    """Simplifying a sum copies its coefficients, and `copy.copy` detaches a tensor from its graph."""
    return value.clone() if isinstance(value, Tensor) else original(value)
