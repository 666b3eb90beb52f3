"""Plain PennyLane on default.qubit, one row at a time, and the ways to build the layer under test."""

import functools
import os
from unittest import mock

import pennylane as qml
import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import qml_classifier as qc
from qml_classifier.engine import options as engine_options

BACKENDS = ["lightning.qubit", "fused"]
KERNELS = "gpu-kernels"
"""For `build`, a third back end: the fused one on CUDA, or without a GPU the same kernels in Triton's interpreter."""
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class OnKernels(qc.QuantumLayer):
    """Takes tensors from any device, runs on `DEVICE` by the GPU kernels, and gives results back where they were."""

    def _evaluate(self, inputs):
        return self._by_kernels(super()._evaluate, inputs)

    def metric_tensor(self, inputs):
        return self._by_kernels(super().metric_tensor, inputs)

    def _by_kernels(self, method, inputs):
        with mock.patch.object(engine_options, "KERNEL_DEVICES", (DEVICE.type,)):
            return method(inputs.to(DEVICE)).to(inputs.device)


def cases(names):
    """The parameters of a contract test. The interpreter takes long over them all, so it runs them on request."""
    skip = pytest.mark.skipif(
        DEVICE.type == "cpu" and not os.environ.get("QMLC_INTERPRET_CONTRACT"), reason="needs a CUDA device"
    )
    return [pytest.param(name, marks=skip) if name.startswith(KERNELS) else name for name in names]


def qnode(function, wires=None):
    return qml.QNode(function, qml.device("default.qubit", wires=wires), cache=False)


def build(function, weights=None, wires=None, dtype=torch.float64, **options):
    """A layer whose weights start at the given values."""
    values = {name: torch.as_tensor(value, dtype=dtype) for name, value in (weights or {}).items()}
    shapes = {name: value.shape for name, value in values.items()}
    if options.get("backend") == KERNELS:
        return OnKernels(qnode(function, wires), shapes, values, **options | {"backend": "fused"})
    return qc.QuantumLayer(qnode(function, wires), shapes, values, **options)


def untraceable(function):
    """The same circuit behind a branch on a value."""

    @functools.wraps(function)
    def branching(inputs, **weights):
        if inputs.sum() == 1234.5:
            qml.X(0)
        return function(inputs, **weights)

    return branching


def _row_by_row(function, *args, **options):
    return build(untraceable(function), *args, **options)


ROUTES = {
    **{
        f"{backend}-{method}": functools.partial(build, backend=backend, diff_method=method)
        for backend in [*BACKENDS, KERNELS]
        for method in ("adjoint", "parameter-shift")
    },
    "row-by-row": _row_by_row,
    "device": functools.partial(build, backend="default.mixed"),
}


def reference(layer, rows, like=None):
    weights = {name: weight.double() for name, weight in layer.qnode_weights.items()}
    run = layer.qnode if like is None else qnode(like)
    results = [tree_map(torch.as_tensor, run(row.double(), **weights)) for row in rows]
    return torch.stack([torch.hstack(list(r)) if isinstance(r, list | tuple) else r for r in results])


def gradients(outputs, cotangent, leaves):
    if not outputs.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(outputs, leaves, cotangent.to(outputs), materialize_grads=True)


def assert_matches(layer, rows, traced=True, input_gradient=True, like=None):
    """Values and both gradients equal those of the plain QNode, or of the quantum function `like`."""
    rows = rows.detach().requires_grad_(input_gradient)
    got, want = layer(rows), reference(layer, rows, like)
    assert traced is None or layer.explain().startswith("Traced" if traced else "Not traced"), layer.explain()
    tolerance = 1e-9 if rows.dtype == torch.float64 else 2e-4
    if "default.mixed" in layer.explain():  # It holds some constants in single precision.
        tolerance = 1e-6
    assert_close(got, want.to(got.dtype), atol=tolerance, rtol=tolerance)
    leaves = [leaf for leaf in (rows, *layer.parameters()) if leaf.requires_grad]
    cotangent = torch.randn(got.shape, dtype=torch.float64)
    assert_close(
        gradients(got, cotangent, leaves), gradients(want, cotangent, leaves), atol=tolerance, rtol=tolerance
    )
