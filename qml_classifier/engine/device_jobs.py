"""Submits tapes to a PennyLane device, with a gradient method that is exact for them."""

import copy
import functools
import operator
from collections.abc import Sequence
from typing import Any

import pennylane as qml
import torch
from cachetools import LRUCache
from torch import Tensor
from torch.utils import _pytree as pytree

from qml_classifier.engine import memory
from qml_classifier.engine.autograd import (
    is_forward_mode,
    refuse_forward_mode,
    refuse_second_derivative,
    under_torch_func,
)
from qml_classifier.engine.availability import find_lightning_error
from qml_classifier.engine.frontend import gradient_forms
from qml_classifier.engine.frontend.observables import split_observables
from qml_classifier.engine.frontend.postselection import has_postselection
from qml_classifier.engine.frontend.tapes import is_trainable
from qml_classifier.engine.metered_device import MeteredDevice
from qml_classifier.engine.options import Options, create_simulator_device, is_replaced, is_stock
from qml_classifier.engine.traced import Cost

_MIN_LIGHTNING_QUBITS = 13
"""From this width on, lightning's adjoint method is faster than backpropagation through default.qubit."""
_MAX_CACHED_VERDICTS = 256
_DIFFERENCE_METHODS = ("finite-diff", "spsa", qml.gradients.finite_diff, qml.gradients.spsa_grad)
_FORWARDED_SETTINGS = ("postselect_mode", "mcm_method", "executor_backend")


class DeviceJobs:
    """Runs the tapes of `qnode` on the device of `options`, or on a PennyLane simulator in place of ours.

    Args:
        has_own_seed: Whether the device of `options` keeps its generator. Otherwise each job reseeds it.
    """

    def __init__(self, qnode: Any, options: Options, cost: Cost, has_own_seed: bool) -> None:
        self._qnode, self._options, self._cost = qnode, options, cost
        self._adjoint_verdicts: LRUCache[Any, bool] = LRUCache(_MAX_CACHED_VERDICTS)
        self._reseeds = options.device is None or not has_own_seed

    @functools.cached_property
    def device(self) -> Any:
        device = self._options.device
        return qml.device("default.qubit", wires=self._options.wires, seed=0) if device is None else device

    def backpropagates(self, tape: Any) -> bool:
        """Whether the gradient of `tape` is taken through the simulation itself."""
        options = self._options
        is_wide = options.device is None and len(tape.wires) >= _MIN_LIGHTNING_QUBITS
        if options.diff_method == "backprop" and options.is_method_explicit:
            return True
        is_exact = options.diff_method in ("best", "adjoint", "backprop", None) and not tape.shots
        return is_exact and not is_wide and _supports(self.device, "backprop", tape)

    def run(self, tapes: Sequence[Any], batch_share: float) -> Sequence[Any]:
        """The results of `tapes`, which hold `batch_share` of the rows whose graphs are alive at the same time."""
        is_differentiated = torch.is_grad_enabled() and any(
            gradient_forms.holds_hidden_gradient(tape)
            or any(map(qml.math.requires_grad, tape.get_parameters(trainable_only=False)))
            for tape in tapes
        )
        device, method = self._select_method(tapes, is_differentiated)
        if method != "backprop" and is_forward_mode():
            refuse_forward_mode()
        shifts = is_differentiated and method not in ("backprop", "adjoint", "device")
        restorers = None
        if is_differentiated:
            tapes, restorers = zip(*(split_observables(tape, shifts=shifts) for tape in tapes), strict=True)
        tapes = [gradient_forms.rewrite_for_gradients(tape, shifts=shifts) for tape in tapes]
        if is_differentiated and method != "backprop" and any(map(_needs_backpropagation, tapes)):
            raise ValueError(
                "No shift rule is exact for this circuit, which trains a coefficient in `qml.evolve` or amplitudes "
                "of a norm other than 1, or postselects on a transformed device. "
                'Use diff_method="backprop" on default.qubit, without shots.'
            )
        if shifts:
            method = self._select_shift_method(tapes, method)
        graph_count = 1 / batch_share if is_differentiated and method == "backprop" else 0
        metered = MeteredDevice(
            device, self._cost, functools.partial(self._check_memory, device, graph_count), self._reseeds
        )

        def execute(batch: Sequence[Any]) -> Any:
            settings = self._qnode.execute_kwargs
            return qml.execute(
                batch,
                metered,
                diff_method=method,
                interface="torch",
                gradient_kwargs=self._qnode.gradient_kwargs,
                cache=False,  # Its keys abbreviate long arrays, so that different circuits collide.
                device_vjp=method == "adjoint" and settings["device_vjp"],
                grad_on_execution="best" if is_differentiated else False,
                **{key: settings[key] for key in _FORWARDED_SETTINGS},
            )

        results = (
            execute(tapes) if method == "backprop" or not is_differentiated else _run_rescaled(execute, tapes)
        )
        if is_differentiated and not shifts and not under_torch_func():
            self._count_gradient_as_shifts(tapes, results, metered.execution_count)
        return results if restorers is None else list(map(operator.call, restorers, results))

    def _select_method(self, tapes: Sequence[Any], is_differentiated: bool) -> tuple[Any, Any]:
        options, device, tape = self._options, self._widen(self.device, tapes), tapes[0]
        method = options.diff_method or "best"
        if (
            method == "adjoint"
            and options.is_method_explicit
            and is_differentiated
            and not _supports(device, method)
        ):
            raise ValueError(
                f'diff_method="adjoint" is not available on {device.name}. Use "best" or "parameter-shift".'
            )
        if method == "backprop" and not options.is_method_explicit:
            method = "best"
        if method == "parameter-shift" and is_differentiated and _supports(device, "backprop", tape):
            method = "backprop" if any(map(_has_no_shift_rule, tapes)) else method
        if method not in ("best", "adjoint"):
            return device, method
        if tape.shots:
            return device, "parameter-shift"

        if options.device is None and len(tape.wires) >= _MIN_LIGHTNING_QUBITS and not find_lightning_error():
            lightning = self._widen(create_simulator_device(options.wires), tapes)
            if self._is_adjoint_safe(lightning, tapes):
                return lightning, "adjoint"
        if _supports(device, "backprop", tape):
            return device, "backprop"
        uses_adjoint = is_differentiated and self._is_adjoint_safe(device, tapes)
        return device, "adjoint" if uses_adjoint else "parameter-shift"

    def _is_adjoint_safe(self, device: Any, tapes: Sequence[Any]) -> bool:
        """The verdict is cached by the gates' names, since it takes the device's whole preprocessing."""
        if not _supports(device, "adjoint"):
            return False
        for tape in tapes:
            operators = (*tape.operations, *(each.obs for each in tape.measurements if each.obs is not None))
            key = *map(type, tape.measurements), *((op.name, op.wires, is_trainable(op)) for op in operators)
            if (is_safe := self._adjoint_verdicts.get(key)) is None:
                is_safe = self._adjoint_verdicts[key] = gradient_forms.is_adjoint_safe(tape, device)
            if not is_safe:
                return False
        return True

    @staticmethod
    def _widen(device: Any, tapes: Sequence[Any]) -> Any:
        """A stock simulator with the further wires that deferred measurements use. It shares the seed and tracker."""
        if device.wires is None or not is_stock(device):
            return device
        wires = qml.wires.Wires.all_wires([device.wires, *(tape.wires for tape in tapes)])
        if len(wires) == len(device.wires):
            return device
        if device.name == "lightning.qubit" and is_replaced(device):
            widened = qml.device(device.name, wires=wires, seed=device._rng, c_dtype=device.c_dtype)
            widened.tracker = device.tracker
            return widened
        widened = copy.copy(device)
        widened._wires = wires
        return widened

    def _select_shift_method(self, tapes: Sequence[Any], method: Any) -> Any:
        """`method`, or finite differences of exact results where a parameter has no shift rule."""
        has_shots = bool(tapes[0].shots)
        if has_shots and method in _DIFFERENCE_METHODS and "h" not in self._qnode.gradient_kwargs:
            raise ValueError(
                f"diff_method={method!r} would divide shot noise by its default step, 1e-5 or less. Use "
                '"parameter-shift", or give the QNode a step such as gradient_kwargs={"h": 0.3}.'
            )
        is_shift = method in ("parameter-shift", qml.gradients.param_shift)
        if not is_shift or (op := gradient_forms.find_unshiftable_gate(tapes)) is None:
            return method
        if any(qml.math.ndim(value) for value in op.data):
            raise ValueError(
                f'The trainable array of {op.name} has no shift rule. Use diff_method="backprop", without shots.'
            )
        if has_shots:
            raise ValueError(
                f"The trainable parameter of {op.name} has no exact shift rule, so its gradient cannot be estimated "
                "with shots. Set shots=None, or pass the parameter as a constant."
            )
        # PennyLane's own fallback for single parameters fails on some measurements.
        return method if self._qnode.gradient_kwargs else "finite-diff"

    def _check_memory(self, device: Any, graph_count: float, tapes: Sequence[Any]) -> None:
        """Backpropagation keeps a state for each gate and row, of this job and of `graph_count` like it in all."""
        if not self._options.is_local:
            return
        reads_all = device.wires and any(not each.wires for each in tapes[0].measurements)
        wire_count = len(device.wires) if reads_all else max(len(tape.wires) for tape in tapes)
        working_rows = max(tape.batch_size or 1 for tape in tapes)
        saved_states = graph_count * sum((tape.batch_size or 1) * len(tape.operations) for tape in tapes)
        memory.require_states(
            wire_count,
            8,
            is_mixed=device.name == "default.mixed",
            row_count=working_rows,
            saved_count=int(saved_states),
        )

    def _count_gradient_as_shifts(self, tapes: Sequence[Any], results: Any, execution_count: int) -> None:
        """Add to the cost, in the backward pass, the circuits that parameter-shift would take for this gradient."""
        shift_count = sum(
            (4 if isinstance(op, qml.CRX | qml.CRY | qml.CRZ | qml.CRot) else 2)
            * (value.numel() // (op.batch_size or 1))
            for op in tapes[0].operations
            for value in op.data
            if isinstance(value, Tensor) and value.requires_grad
        )
        outputs = [
            leaf for leaf in pytree.tree_leaves(results) if isinstance(leaf, Tensor) and leaf.requires_grad
        ]
        torch.autograd.graph.register_multi_grad_hook(
            outputs, lambda _: self._cost.add(execution_count * shift_count, None), mode="any"
        )


def _needs_backpropagation(tape: Any) -> bool:
    return gradient_forms.holds_hidden_gradient(tape) or _has_no_shift_rule(tape)


def _has_no_shift_rule(tape: Any) -> bool:
    return has_postselection(tape) or gradient_forms.prepares_unnormalized_state(tape)


def _supports(device: Any, method: str, tape: Any = None) -> bool:
    config = qml.devices.ExecutionConfig(gradient_method=method, interface="torch")
    return bool(device.supports_derivatives(config, tape))


def _run_rescaled(execute: Any, tapes: Sequence[Any]) -> Any:
    if not any(tape.trainable_params for tape in tapes):
        return execute(tapes)
    layouts = []

    def execute_with(values: Sequence[Tensor]) -> list[Tensor]:
        given = iter(values)
        batch = [
            tape.bind_new_parameters([next(given) for _ in tape.trainable_params], tape.trainable_params)
            for tape in tapes
        ]
        leaves, layout = pytree.tree_flatten(execute(batch))
        layouts.append(layout)
        return [torch.as_tensor(leaf) for leaf in leaves]

    leaves = _Rescaled.apply(execute_with, *(value for tape in tapes for value in tape.get_parameters()))
    return pytree.tree_unflatten(leaves, layouts[0])


class _Rescaled(torch.autograd.Function):
    """Runs `execute` on the values in double precision, and hands PennyLane a cotangent of size 1.

    PennyLane takes a cotangent under 1e-8 for zero, and a second derivative's missing part for zero as well. Its
    finite differences have a step of 1e-7, which float32 cannot hold.
    """

    @staticmethod
    def forward(ctx: Any, execute: Any, *values: Tensor) -> tuple[Tensor, ...]:
        with torch.enable_grad():
            ctx.leaves = [
                value.detach().to(torch.promote_types(value.dtype, torch.float64)).requires_grad_()
                for value in values
            ]
            ctx.results = execute(ctx.leaves)
        return tuple(result.detach() for result in ctx.results)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            refuse_second_derivative()
        pairs = [pair for pair in zip(ctx.results, cotangents, strict=True) if pair[0].requires_grad]
        size = max(float(cotangent.abs().max()) for _, cotangent in pairs) or 1.0
        gradients = torch.autograd.grad(
            [result for result, _ in pairs],
            ctx.leaves,
            [cotangent / size for _, cotangent in pairs],
            retain_graph=True,
            materialize_grads=True,
        )
        return None, *(gradient * size for gradient in gradients)
