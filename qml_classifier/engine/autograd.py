"""A program as one differentiable torch operation."""

import sys
from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

import torch
from torch import Tensor
from torch.autograd import forward_ad

from qml_classifier.engine.memory import Arrays
from qml_classifier.engine.program import Array, Needs

under_torch_func = torch._C._are_functorch_transforms_active


class Job(Protocol):
    """Columns and their gradients, as `arrays`. `saved` is what `forward` returned beside the columns, or None."""

    arrays: Arrays

    def forward(self, rows: Array, shared: Array, keep: bool) -> tuple[Array, Any]: ...

    def backward(
        self, rows: Array, shared: Array, saved: Any, cotangent: Array, needs: Needs
    ) -> tuple[Array, Array]: ...

    def with_shared_in_rows(self, n_rows: int, width: int, n_shared: int) -> "Job | None":
        """The job for rows with `shared` appended, so that each has its own weights, or None if that is slower."""


def simulate(job: Job, inputs: Tensor, rows: Tensor, parts: Sequence[Tensor]) -> Tensor:
    """The columns for the tables `rows`, made from `inputs`, and `parts`. They are on the job's device."""
    inputs_vary = inputs.requires_grad  # `rows` may require a gradient for the sake of the weights alone.
    if under_torch_func():
        inputs_vary = inputs_vary or torch._C._functorch.is_functorch_wrapped_tensor(inputs)
        return _Transformable.apply(job, inputs_vary, rows, *parts)
    if not torch.is_grad_enabled() and not is_forward_mode():
        return _columns(job, rows, parts)
    return _apply_plain(job, inputs_vary, rows, *parts)


def refuse_second_derivative() -> NoReturn:
    raise RuntimeError(
        "Second derivatives of a quantum circuit are not available with adjoint or parameter-shift gradients. "
        'Pass diff_method="backprop" to get them, at the speed of PennyLane.'
    )


def refuse_forward_mode(ctx: Any = None, *tangents: Any) -> NoReturn:
    raise NotImplementedError(
        "Forward-mode derivatives of a quantum circuit are not available with adjoint or parameter-shift gradients. "
        'Pass diff_method="backprop" to get them, at the speed of PennyLane.'
    )


def is_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def refuse_graph_tracing() -> None:
    """Raise if `make_fx` or `torch.jit.trace` is recording. The graph would hold this call's results as constants."""
    proxy_tensor = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch._C._is_tracing() or (proxy_tensor and proxy_tensor.get_proxy_mode()):
        raise NotImplementedError(
            "make_fx, torch.export and torch.jit.trace cannot record a QuantumLayer, whose simulation runs outside "
            "torch's operators. Use torch.compile, or call the layer outside the traced function."
        )


def _columns(job: Job, rows: Tensor, parts: Sequence[Tensor]) -> Tensor:
    return job.arrays.to_tensor(job.forward(*job.arrays.tables(rows, parts), False)[0])


def _gradients(
    job: Job,
    needs: Needs,
    tables: tuple[Array, Array],
    saved: Any,
    cotangent: Tensor,
    parts: Sequence[Tensor],
) -> list[Tensor]:
    to_tensor = job.arrays.to_tensor
    d_rows, d_shared = job.backward(*tables, saved, job.arrays.from_tensor(cotangent), needs)
    gradients, start = [to_tensor(d_rows)], 0
    for part in parts:
        stop = start + part.numel()
        gradients.append(to_tensor(d_shared[start:stop].reshape(part.shape)))
        start = stop
    return gradients


def _backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
    rows, *parts = ctx.saved_tensors
    _, _, of_rows, *of_parts = ctx.needs_input_grad
    needs = Needs(of_rows and ctx.inputs_vary, any(of_parts))
    if ctx.tables is None or torch.is_grad_enabled() or under_torch_func():
        d_rows, *d_parts = _Gradient.apply(ctx.job, needs, cotangent, rows, *parts)
    else:
        tables, saved = ctx.tables, ctx.saved
        ctx.tables = ctx.saved = None  # They serve once, even if the caller holds on to the graph.
        d_rows, *d_parts = _gradients(ctx.job, needs, tables, saved, cotangent, parts)
    return None, None, d_rows if of_rows and d_rows.shape == rows.shape else None, *d_parts


class _Plain(torch.autograd.Function):
    """The everyday form. The one that `torch.func` needs costs several times as much for each call."""

    @staticmethod
    def forward(ctx: Any, job: Job, inputs_vary: bool, rows: Tensor, *parts: Tensor) -> Tensor:
        tables = job.arrays.tables(rows, parts)
        ctx.job, ctx.inputs_vary, ctx.tables = job, inputs_vary, tables
        ctx.save_for_backward(rows, *parts)
        columns, ctx.saved = job.forward(*tables, any(ctx.needs_input_grad))
        return job.arrays.to_tensor(columns)

    backward = staticmethod(_backward)
    jvp = staticmethod(refuse_forward_mode)


# `Function.apply` only adds the dispatch for `torch.func`, which `simulate` has done.
_apply_plain = super(torch.autograd.Function, _Plain).apply


class _Transformable(torch.autograd.Function):
    @staticmethod
    def forward(job: Job, inputs_vary: bool, rows: Tensor, *parts: Tensor) -> Tensor:
        return _columns(job, rows, parts)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.job, ctx.inputs_vary, ctx.tables = *inputs[:2], None
        ctx.save_for_backward(*inputs[2:])

    backward = staticmethod(_backward)
    jvp = staticmethod(refuse_forward_mode)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Tensor, int]:
        job, inputs_vary, _, *parts = arguments
        rows, *members = (
            value.expand(info.batch_size, *value.shape) if dim is None else value.movedim(dim, 0)
            for value, dim in zip(arguments[2:], in_dims[2:], strict=True)
        )
        if any(dim is not None for dim in in_dims[3:]):
            shared = torch.cat([part.reshape(info.batch_size, 1, -1) for part in members], dim=2)
            job = job.with_shared_in_rows(*rows.shape[1:], shared.shape[2])
            if job is None:
                return torch.stack(_one_by_one(_Transformable, info, in_dims, arguments)), 0
            # The new job reads no part, but one that requires a gradient tells it that the weights do.
            rows, parts = torch.cat([rows, shared.expand(-1, rows.shape[1], -1)], dim=2), [shared[0, 0]]
        columns = _Transformable.apply(job, inputs_vary, rows.flatten(0, 1), *parts)
        return columns.unflatten(0, rows.shape[:2]), 0


class _Gradient(torch.autograd.Function):
    """The backward pass as an operation of its own: `vmap` can map it, and differentiating it is an error."""

    @staticmethod
    def forward(
        job: Job, needs: Needs, cotangent: Tensor, rows: Tensor, *parts: Tensor
    ) -> tuple[Tensor, ...]:
        return tuple(_gradients(job, needs, job.arrays.tables(rows, parts), None, cotangent, parts))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> NoReturn:
        refuse_second_derivative()

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[tuple[Tensor, ...], int]:
        results = _one_by_one(_Gradient, info, in_dims, arguments)
        return tuple(map(torch.stack, zip(*results, strict=True))), 0


def _one_by_one(function: Any, info: Any, in_dims: tuple[Any, ...], arguments: tuple[Any, ...]) -> list[Any]:
    pairs = list(zip(arguments, in_dims, strict=True))
    return [
        function.apply(*(value.select(dim, index) if isinstance(dim, int) else value for value, dim in pairs))
        for index in range(info.batch_size)
    ]
