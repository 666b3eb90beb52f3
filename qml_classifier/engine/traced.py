"""Runs a traced circuit on a batch: tables, checks, the program, outputs."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from qml_classifier.engine.assembly import Trace
from qml_classifier.engine.autograd import simulate
from qml_classifier.engine.blockwise import blockwise
from qml_classifier.engine.formula import Formula
from qml_classifier.engine.gpu.arrays import Device
from qml_classifier.engine.memory import Arrays
from qml_classifier.engine.options import Options
from qml_classifier.engine.program import Amplitudes, Angle, Array, Needs, Rotation
from qml_classifier.engine.shift import count_shifts
from qml_classifier.engine.validation import TableValidator

if TYPE_CHECKING:
    from qml_classifier.engine.gpu.validation import DeviceValidator

_BLOCK_ENTRIES = 2**19


@dataclass
class Cost:
    """What the runs so far would have cost on hardware, with parameter-shift for their gradients.

    Attributes:
        executions: Circuits run: one for each row, measurement basis and shift.
        shots: Their shots in all, or 0 when results are exact.
    """

    executions: int = 0
    shots: int = 0

    def add(self, executions: int, shots_each: int | None) -> None:
        self.executions += executions
        if shots_each:
            self.shots += executions * shots_each


class Traced:
    """A trace, ready to run as `options` say, in the precision `dtype`, on `arrays`. It is a `Job`."""

    def __init__(
        self, trace: Trace, n_features: int, options: Options, dtype: np.dtype, arrays: Arrays, cost: Cost
    ) -> None:
        self._trace, self._n_features, self._options = trace, n_features, options
        self._dtype, self._cost, self._shots = dtype, cost, options.shots
        self.arrays, self._method = arrays, options.method(trace.program, dtype, arrays)
        self._validator = TableValidator(trace.program, n_features)
        self._device_validator: DeviceValidator | None = None
        self._twin: Traced | None = None
        program = self.program = trace.program
        self._n_bases, self._reads_state = len(program.measures), program.reads_state
        angles = [program.angles[op.slot] for op in program.ops if isinstance(op, Rotation)]
        self._sources: list[Angle | Amplitudes] = [*angles, *program.amplitudes]
        self._plans: dict[Needs, tuple[int, bool]] = {}
        # Dropping the axis of a single output here saves autograd a node.
        self._is_flat = arrays.is_host and trace.readout.is_identity and not trace.output_shape

    def bind_formula(self, formula: Formula) -> Callable[[Tensor, list[Tensor]], Tensor]:
        """The function from inputs and weights to outputs, with `formula` making the tables."""
        # Without a graph to keep, the tables are made for a cache-sized block of rows at a time.
        in_blocks = self.arrays.is_host and not self._shots
        block_rows = max(_BLOCK_ENTRIES // formula.width, 1024) if in_blocks else sys.maxsize
        evaluate, trace = self.evaluate, self._trace

        def run(inputs: Tensor, weights: list[Tensor]) -> Tensor:
            if inputs.shape[0] <= block_rows or torch.is_grad_enabled():
                return evaluate(trace, inputs, *formula(inputs, weights))
            return blockwise(lambda rows: evaluate(trace, rows, *formula(rows, weights)), inputs, block_rows)

        return run

    def evaluate(self, trace: Trace, inputs: Tensor, rows: Tensor, parts: list[Tensor]) -> Tensor:
        """The outputs for the tables `rows` and `parts`, by the readout of `trace`, which has this program."""
        _, readout, factors, shape = trace
        if not self.arrays.is_host:
            columns = simulate(self, inputs, rows, parts)
            # No later call is certain to follow a prediction, so it waits for its validation.
            self.check_inputs(wait=not torch.is_grad_enabled() or torch.is_anomaly_enabled(), is_in_call=True)
        elif rows.is_cpu:
            columns = simulate(self, inputs, rows, parts)
        else:
            columns = simulate(self, inputs, rows.cpu(), [p.cpu() for p in parts]).to(rows.device)
        if self._is_flat:
            return columns
        if not readout.is_identity:
            columns = readout.outputs(columns, factors and factors(rows, Formula.joined(rows, parts)))
        if self._reads_state:
            return torch.view_as_complex(columns.unflatten(1, (-1, 2)))
        return columns if shape else columns.squeeze(1)

    def forward(self, rows: Any, shared: Any, keep: bool) -> tuple[Array, Any]:
        if self.arrays.is_host:
            self._validator.validate(rows, shared)
            columns, saved = self._method.forward(rows, shared, keep)
        else:
            validator = self._validate_on_device(rows, shared)
            columns, saved = self._method.forward(rows, shared, keep)
            validator.fill_if_failed(self.arrays.to_tensor(columns), math.nan)
        self._cost.add(len(rows) * self._n_bases, self._shots)
        return columns[:, 0] if self._is_flat else columns, saved

    def backward(
        self, rows: Array, shared: Array, saved: Any, cotangent: Array, needs: Needs
    ) -> tuple[Array, Array]:
        """The gradient of `rows` has no columns if nothing that is asked for passes through that table."""
        if needs not in self._plans:
            through_rows = needs.inputs or any(
                source.per_row for source in filter(needs.wants, self._sources)
            )
            self._plans[needs] = count_shifts(self.program, needs), through_rows
        n_shifts, through_rows = self._plans[needs]
        d_rows = self.arrays.zeros(rows.shape if through_rows else (len(rows), 0), rows.dtype)
        d_shared = self.arrays.zeros(len(shared), rows.dtype)
        if n_shifts:
            cotangent = cotangent[:, None] if self._is_flat else cotangent
            self._method.backward(rows, shared, saved, cotangent, needs, d_rows, d_shared)
            self._cost.add(len(rows) * self._n_bases * n_shifts, self._shots)
        if (validator := self._device_validator) is not None:
            validator.fill_if_failed(d_rows, 0)
            validator.fill_if_failed(d_shared, 0)
            validator.raise_pending(wait=False)
        return d_rows, d_shared

    def with_shared_in_rows(self, n_rows: int, width: int, n_shared: int) -> "Traced | None":
        if self._options.backend != "fused" or n_rows * n_shared > self.arrays.most_copied:
            return None
        if self._twin is None:
            program = self.program
            angles = (
                a if a.per_row else a._replace(per_row=True, column=a.column + width) for a in program.angles
            )
            blocks = (
                b if b.per_row else replace(b, per_row=True, columns=b.columns + width)
                for b in program.amplitudes
            )
            trace = self._trace._replace(
                program=replace(program, angles=tuple(angles), amplitudes=tuple(blocks))
            )
            self._twin = Traced(trace, self._n_features, self._options, self._dtype, self.arrays, self._cost)
        return self._twin

    def check_inputs(self, *, wait: bool = True, is_in_call: bool = False) -> None:
        """Raise the error of a call on a GPU whose tables were invalid. See `DeviceValidator.raise_pending`."""
        if self._device_validator is not None:
            self._device_validator.raise_pending(wait=wait, is_in_call=is_in_call)
        if self._twin is not None:
            self._twin.check_inputs(wait=wait, is_in_call=is_in_call)

    def _validate_on_device(self, rows: Tensor, shared: Tensor) -> "DeviceValidator":
        if self._device_validator is None:
            from qml_classifier.engine.gpu.validation import DeviceValidator  # It imports Triton.

            assert isinstance(self.arrays, Device)
            sizes = rows.shape[1], len(shared)
            self._device_validator = DeviceValidator(self._validator, *sizes, self._dtype, self.arrays)
        self._device_validator.validate(rows, shared)
        return self._device_validator
