"""The oracle: the plain QNode on its own device, called row by row."""

import pennylane as qml
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import qml_classifier as qc
from tests.engine.oracle import gradients

ROWS = torch.tensor([[0.0], [0.4], [-1.1]], dtype=torch.float64)


def rotate_and_measure(inputs, w):
    qml.RY(inputs[0] + w, 0)
    return qml.expval(qml.Z(0))


def build_layer(qnode, w=0.5, **options):
    """A float64 layer with the one weight `w`. A plain function gets a default.qubit device."""
    qnode = qnode if isinstance(qnode, qml.QNode) else qml.QNode(qnode, qml.device("default.qubit"))
    w = torch.as_tensor(w, dtype=torch.float64)
    return qc.QuantumLayer(qnode, {"w": w.shape}, {"w": w}, **options)


def call_row_by_row(qnode, rows, w):
    results = [tree_leaves(qnode(row, w)) for row in rows]
    return torch.stack([torch.cat([torch.as_tensor(leaf).reshape(-1) for leaf in each]) for each in results])


def assert_equals_qnode(layer, rows=ROWS, qnode=None, tolerance=1e-6, input_gradient=True):
    """The values and gradients of `layer` are those of `qnode`, by default its own.

    PennyLane holds some constants in single precision, hence the tolerance.
    """
    rows = rows.detach().requires_grad_(input_gradient)
    actual = layer(rows).reshape(len(rows), -1)
    expected = call_row_by_row(qnode or layer.qnode, rows, layer.w).to(actual.dtype)
    assert_close(actual, expected, atol=tolerance, rtol=0)
    leaves = [leaf for leaf in (rows, layer.w) if leaf.requires_grad]
    cotangent = torch.randn(actual.shape, dtype=actual.dtype, generator=torch.Generator().manual_seed(0))
    assert_close(*(gradients(each, cotangent, leaves) for each in (actual, expected)), atol=tolerance, rtol=0)


def compute_weight_gradient(layer, rows=ROWS[:1]):
    return torch.autograd.grad(layer(rows).mean(), layer.w)[0].item()
