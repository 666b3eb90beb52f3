"""Runs a quantum function on placeholder values for one row, and decides whether its program can be cached."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from qml_classifier.engine.assembly import LoweredTape, Target, Trace
from qml_classifier.engine.formula import Formula
from qml_classifier.engine.frontend.patches import building
from qml_classifier.engine.frontend.tapes import as_array, build_tape, outline
from qml_classifier.engine.guards import Guards, read_global_random_states
from qml_classifier.engine.monitor import Execution, monitor_execution
from qml_classifier.engine.program import Array, Untraceable
from qml_classifier.engine.reachability import build_guards
from qml_classifier.engine.recorder import Recorder

RANDOM_REASON = "it draws random numbers"
MUTATION_REASON = "it changes values that it reads"


class TraceResult(NamedTuple):
    """What placeholder values show about a quantum function. It stands while `guards` hold.

    Attributes:
        compiled: The program and the formula of its tables, or None for `reason`.
        may_compile: Without `compiled`, whether the tape of each call may still be a program.
        is_stateful: Whether one call can affect the next, so that each row needs its own call.
        row_shape: How the function takes a row: as it is or, if it indexes a batch axis, as a batch of one.
        call_device: The CPU, unless the function holds tensors on a GPU or runs only with its arguments there.
        rebuild_guards: Takes a new snapshot of the values that the same code reads.
    """

    compiled: tuple[Trace, Formula] | None
    reason: str
    may_compile: bool
    is_stateful: bool
    row_shape: tuple[int, ...]
    call_device: torch.device
    guards: Guards
    rebuild_guards: Callable[[], Guards]


@contextlib.contextmanager
def outside_caller_modes(device: torch.device) -> Iterator[None]:
    """Leave `torch.func`, inference mode, `no_grad` and autocast, any of which the caller may be in."""
    with (
        temporarily_clear_interpreter_stack(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        torch.autocast("cpu", enabled=False),
    ):
        yield


def trace_function(
    qnode: Any, shapes: Mapping[str, tuple[int, ...]], input_name: str, target: Target
) -> TraceResult:
    """Trace `qnode` for arguments of `shapes`, where that of `input_name` is one row's.

    Raises:
        MemoryError: If the circuit would run on one of our simulators, and is too wide.
    """
    like = target.like
    if not like.is_cpu:
        # PennyLane and most functions make their constants on the CPU. One that holds CUDA tensors fails there.
        with contextlib.suppress(RuntimeError, TypeError):
            result = _trace_on_device(qnode, shapes, input_name, target, torch.device("cpu"))
            if result.compiled or result.call_device.type == "cpu":
                return result
    return _trace_on_device(qnode, shapes, input_name, target, like.device)


def _trace_on_device(
    qnode: Any, shapes: Mapping[str, tuple[int, ...]], input_name: str, target: Target, device: torch.device
) -> TraceResult:
    execution = Execution()

    def record(row_shape: tuple[int, ...], seed: int = 0) -> _Recording:
        with monitor_execution(execution):
            return _Recording(qnode, {**shapes, input_name: row_shape}, target, device, seed)

    row_shape, first = _find_row_shape(shapes[input_name], record)
    function_is_random, fingerprint = execution.uses_entropy, first.compute_fingerprint()
    compiled, reason, may_compile = None, target.options.obstacle() or "", False
    global_states = read_global_random_states()
    if target.like.is_complex():
        reason = reason or "its inputs are complex"
    elif not reason and first.recorder.obstacle:
        reason, may_compile = first.recorder.obstacle, True
    elif not reason:
        try:
            with monitor_execution(execution):
                compiled = first.compile()
        except Untraceable as obstacle:
            reason, may_compile = str(obstacle), True
        has_drawn = execution.may_use_global_generators() and read_global_random_states() != global_states
        # Such as a template whose every decomposition is another circuit.
        if execution.uses_entropy or has_drawn:
            compiled, reason, may_compile = None, RANDOM_REASON, False

    foreign = dict(first.recorder.foreign)

    def rebuild_guards() -> Guards:
        return build_guards((qnode.func, qnode.compile_pipeline._compile_pipeline), execution, foreign)

    guards = rebuild_guards()
    states = guards.read_random_states()
    code_count = len(execution.user_code)
    second = record(row_shape, seed=1)
    if len(execution.user_code) > code_count:
        guards.mark_unguarded("values in code that its first call did not run")
    state_reason = None
    if function_is_random or guards.read_random_states() != states:
        state_reason = RANDOM_REASON
    elif guards.has_iterator or not guards.hold():
        state_reason = MUTATION_REASON
    elif first.recorder.draws_random_numbers:
        if may_compile := may_compile or bool(compiled):
            compiled, reason = None, RANDOM_REASON
    elif None not in (fingerprint, other := second.compute_fingerprint()) and fingerprint != other:
        # Whatever escaped the recorder shows as a difference between two runs on different numbers.
        state_reason = "it builds a different circuit each time"
    elif compiled and (guards.unguarded or second.error):
        compiled, reason, may_compile = None, f"it reads {guards.unguarded or 'its arguments'}", True
    if state_reason:
        compiled, reason, may_compile = None, state_reason, False
    call_device = next((tensor.device for tensor in foreign.values() if not tensor.is_cpu), device)
    return TraceResult(
        compiled, reason, may_compile, bool(state_reason), row_shape, call_device, guards, rebuild_guards
    )


def _find_row_shape(
    sample_shape: tuple[int, ...], record: Callable[[tuple[int, ...]], "_Recording"]
) -> tuple[tuple[int, ...], "_Recording"]:
    """The shape in which the function takes one sample, and its recording for that shape."""
    plain = record(sample_shape)
    if not plain.error:
        return sample_shape, plain
    # A function that is written for a batch gives two rows a tape that broadcasts. One for a matrix does not.
    if not (batched := record((1, *sample_shape))).error:
        pair = record((2, *sample_shape))
        # A branch on a column's value fails on two rows.
        if pair.get_batch_size() == 2 or (pair.error and batched.recorder.obstacle):
            return (1, *sample_shape), batched
    if (
        plain.recorder.obstacle and batched.error
    ):  # A function that reads values may well reject placeholders.
        return sample_shape, plain
    advice = (
        f"The quantum function was called with one row, of shape {sample_shape}. "
        f"If one sample has more axes than that, pass `input_ndim={len(sample_shape) + 1}` to the layer."
    )
    if isinstance(plain.error, IndexError):
        raise IndexError(f"{plain.error}. {advice}") from plain.error
    plain.error.add_note(advice)
    raise plain.error


class _Recording:
    """One run of the quantum function on placeholder values, which lie on `device`."""

    def __init__(
        self, qnode: Any, shapes: Mapping[str, Sequence[int]], target: Target, device: torch.device, seed: int
    ) -> None:
        self.error: Exception | None = None
        generator = np.random.default_rng(seed)
        self._qnode, self._target, self.recorder = qnode, target, Recorder()
        self._values = [
            target.like.new_tensor(generator.uniform(0.1, 0.9, shape), device=device)
            for shape in shapes.values()
        ]
        arguments = {
            name: v.clone().requires_grad_().clone() for name, v in zip(shapes, self._values, strict=True)
        }
        for value in arguments.values():
            self.recorder.follow(value)
        try:
            with building(is_symbolic=self.recorder.follows), self.recorder:
                self._tape, self._is_single = build_tape(qnode, arguments)
        except Exception as error:
            self.error = error

    def get_batch_size(self) -> int | None:
        with contextlib.suppress(ValueError):  # Its gates disagree about the batch size.
            return None if self.error else self._tape.batch_size
        return None

    def compute_fingerprint(self) -> Any:
        """Everything about the tape but the values that are followed, or None if it depends on those."""
        if self.error or self.recorder.obstacle:
            return None
        values: list[Any] = [
            self.recorder.nodes(value) if self.recorder.follows(value) else value
            for value in self._tape.get_parameters(trainable_only=False)
        ]
        values += [numbers for _, numbers in self.recorder.constants]
        values += [
            repr(leaf) for call in self.recorder.calls for leaf in call.leaves if isinstance(leaf, Number)
        ]
        return [*map(outline, self._tape)], [_as_bytes(value) for value in values]

    def compile(self) -> tuple[Trace, Formula]:
        try:
            with building(is_symbolic=self.recorder.follows), self.recorder:
                lowered = LoweredTape(self._qnode, self._tape, self.recorder, self._target)
        finally:
            self.recorder.check()
        formulas = []

        def build_formula(nodes: Array) -> Formula:
            formulas.append(self._build_formula(nodes, lowered.lowering.seen))
            return formulas[0]

        return lowered.assemble(self._is_single, build_formula), formulas[0]

    def _build_formula(self, read_nodes: Array, seen: list[tuple[Tensor, Array]]) -> Formula:
        """The formula for `read_nodes`. On a batch, it must give the values `seen` in the function."""
        like = self._target.like
        formula = Formula(self.recorder, read_nodes, like, sorts=not self._target.arrays.is_host)
        if not seen:
            return formula
        inputs, *weights = (value.to(like.device) for value in self._values)
        nodes = np.concatenate([nodes for _, nodes in seen])
        expected = torch.cat([value.detach().reshape(-1).to(inputs) for value, _ in seen])
        try:
            rows, parts = formula(inputs.reshape(1, -1).repeat(2, 1), weights)
            replayed = formula.gather(nodes)(rows, formula.joined(rows, parts))
        except (RuntimeError, ValueError, TypeError) as error:
            raise Untraceable(f"its arithmetic cannot be batched ({str(error).splitlines()[0]})") from error
        if not torch.allclose(replayed, expected.expand_as(replayed), rtol=1e-4, atol=1e-5, equal_nan=True):
            raise Untraceable("it changes tensors in place in a way that cannot be followed")
        return formula


def _as_bytes(value: Any) -> bytes:
    return as_array(value.data if issparse(value) else value).tobytes()
