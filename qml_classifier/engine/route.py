"""How a circuit runs for one kind of input, and when that is decided again."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qml_classifier.engine.assembly import Target, Trace
from qml_classifier.engine.delegated import Delegated
from qml_classifier.engine.options import Options
from qml_classifier.engine.program import Program, Rotation
from qml_classifier.engine.relowering import Relowering
from qml_classifier.engine.row_function import RowFunction
from qml_classifier.engine.traced import Cost, Traced
from qml_classifier.engine.tracing import outside_caller_modes, trace_function
from qml_classifier.engine.uncached import Strategy, UncachedExecutor

_NUMPY_DTYPES: dict[torch.dtype, np.dtype] = {
    torch.float32: np.dtype(np.float32),
    torch.float64: np.dtype(np.float64),
}
_MAX_SHORT_TRACES = 3
"""After this many traces in a row that served under `_MIN_USEFUL_CALLS` calls, tracing costs more than it saves."""
_MIN_USEFUL_CALLS = 3
_STABLE_CALLS = 16
"""Tracing resumes when the guards have held for this many calls."""


class Route:
    """Runs `qnode` for arguments of `shapes`, the first of which is one sample, with the dtype and device of `like`.

    Attributes:
        run: From inputs of shape `(n_rows, n_features)` and the weights to the outputs.
        guards: While they hold and `calls_left` is not 0, `run` is current. Otherwise call `refresh`.
        calls_left: The owner subtracts one for each call.
        program: The cached program, if there is one.
    """

    run: Callable[[Tensor, list[Tensor]], Tensor]
    program: Program | None
    calls_left: int

    def __init__(
        self,
        qnode: Any,
        shapes: Mapping[str, tuple[int, ...]],
        like: Tensor,
        options: Options,
        cost: Cost,
        has_own_seed: bool,
    ) -> None:
        self._qnode, self._shapes, self._cost, self._has_own_seed = qnode, shapes, cost, has_own_seed
        self._input_name = next(iter(shapes))
        with outside_caller_modes(like.device):
            like = torch.empty(0, dtype=like.dtype, device=like.device)
        self._target = Target(like, options.arrays(like.device), options)
        self._short_trace_count = 0
        self._trace()

    def refresh(self) -> None:
        """Trace again or, if the values that the function reads keep changing, call it for every batch."""
        self.check_inputs()
        is_short = -_MIN_USEFUL_CALLS <= self.calls_left < 0 or self.calls_left > 0
        self._short_trace_count = self._short_trace_count + 1 if is_short else 0
        uncached = self._uncached
        if self._short_trace_count >= _MAX_SHORT_TRACES:
            self.guards = uncached.guards = self._result.rebuild_guards()
            if self.run is not uncached:
                uncached.reason = "values that it reads keep changing"
                self._probe()
            # A trace is still faster than a call for each row.
            if uncached.strategy is not Strategy.ROW_BY_ROW or not self._result.compiled:
                self.run, self.program, self.calls_left = uncached, None, _STABLE_CALLS
                return
        self._trace()

    def check_inputs(self) -> None:
        """Wait for the calls on a GPU, and raise the error of the first whose inputs or weights were invalid."""
        for traced in filter(None, (self._traced, *self._uncached.relowering.programs.values())):
            traced.check_inputs()

    def explain(self) -> str:
        options, like, program = self._target.options, self._target.like, self.program
        strategy, reason = self._uncached.strategy, self._uncached.reason
        if program is None and strategy is not Strategy.RELOWERED:
            manner = "in batches" if strategy is Strategy.BROADCAST else "row by row"
            return f"Not traced: runs through the QNode on {options.device_name}, {manner}, because {reason}."
        sampling = f"with {options.shots} shots" if options.shots else "exactly"
        gradient = "parameter-shift" if options.shifts else "adjoint"
        execution = f"runs whole batches on {options.backend}, {sampling}, with {gradient} gradients"
        if program is None:
            lines = [f"Traced for each batch, because {reason}.", f"It {execution}."]
        else:
            kinds = Counter(
                "rotation" if isinstance(op, Rotation) else type(op).__name__ for op in program.ops
            )
            lines = [
                f"Traced: {execution}.",
                f"Qubits: {program.n_wires}. Rotations: {kinds['rotation']}. Constant gates: {kinds['Fixed']}. "
                f"Measurement bases: {kinds['Measure']}.",
            ]
        if not self._target.arrays.is_host:
            lines.append(f"It runs as Triton kernels on {like.device}, where its tensors stay.")
        elif not like.is_cpu:
            lines.append(f"It runs on the CPU, so its tensors are copied from {like.device} and back.")
        return "\n".join(lines)

    def _trace(self) -> None:
        target = self._target
        with outside_caller_modes(target.like.device):
            result = self._result = trace_function(self._qnode, self._shapes, self._input_name, target)
        function = RowFunction(self._qnode, list(self._shapes), result.row_shape)
        self._uncached = UncachedExecutor(
            result,
            Relowering(function, target, self._build_traced),
            Delegated(function, target.options, self._cost, self._has_own_seed),
        )
        self.guards, self.calls_left, self._traced = result.guards, -1, None
        if result.compiled:
            trace, formula = result.compiled
            self._traced = self._build_traced(trace)
            self.run, self.program = self._traced.bind_formula(formula), trace.program
        else:
            self.run, self.program = self._uncached, None
            self._probe()

    def _build_traced(self, trace: Trace) -> Traced:
        like, arrays, options = self._target
        feature_count = math.prod(self._shapes[self._input_name])
        return Traced(trace, feature_count, options, _NUMPY_DTYPES[like.dtype], arrays, self._cost)

    def _probe(self) -> None:
        like = self._target.like
        with outside_caller_modes(like.device):
            sample, *weights = (
                like.new_ones(shape) / math.sqrt(math.prod(shape) or 1) for shape in self._shapes.values()
            )
            self._uncached.probe(
                sample.reshape(1, -1).repeat(2, 1), [weight.requires_grad_() for weight in weights]
            )
