"""Every public PennyLane operator gives the QNode's values, and the gradient that its differences give.

The QNode gets NumPy values, since it fails on several operators under torch.
"""

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

from tests.parity.operations import CHANNELS, GATES, OBSERVABLES, PREPARATIONS
from tests.parity.reference import build_layer, call_row_by_row

ROWS = torch.tensor([[0.3], [-0.8]], dtype=torch.float64)
STEP = 1e-4
SETTINGS = {
    "default": {},
    "fused-parameter-shift": {"backend": "fused", "diff_method": "parameter-shift"},
    "device": {"backend": "default.qubit"},
    "device-parameter-shift": {"backend": "default.qubit", "diff_method": "parameter-shift"},
}


def build_circuit(name):
    def circuit(inputs, w):
        a, b = inputs[0] + w, 0.7 * w
        if name in PREPARATIONS:
            PREPARATIONS[name](a, b)
        for wire in range(3 if name == "QubitDensityMatrix" else 4):
            qml.RY(a + wire, wire)
            qml.S(wire)
        if name in GATES | CHANNELS:
            (GATES | CHANNELS)[name](a, b)
        qml.CRX(0.875, [1, 0])
        observable = OBSERVABLES[name](a, b) if name in OBSERVABLES else qml.X(0) @ qml.Y(1)
        return [qml.expval(observable), qml.probs([0, 2, 3])]

    return circuit


# PennyLane converts the coefficients of a `LinearCombination` to numbers, only to read their shape.
@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad=True to a scalar")
@pytest.mark.parametrize("name", sorted(GATES | PREPARATIONS | CHANNELS | OBSERVABLES))
def test_an_operator_matches_its_qnode(name):
    qnode = qml.QNode(
        build_circuit(name), qml.device("default.mixed" if name in CHANNELS else "default.qubit")
    )
    w = np.float64(0.5)
    expected = call_row_by_row(qnode, ROWS.numpy(), w)
    cotangent = torch.randn_like(expected)
    difference = call_row_by_row(qnode, ROWS.numpy(), w + STEP) - call_row_by_row(
        qnode, ROWS.numpy(), w - STEP
    )
    for settings in [{}, {"diff_method": "parameter-shift"}] if name in CHANNELS else SETTINGS.values():
        layer = build_layer(qnode, **settings)
        actual = layer(ROWS)
        assert_close(actual, expected, atol=1e-6, rtol=0, msg=lambda text: f"{settings}: {text}")  # noqa: B023
        (gradient,) = torch.autograd.grad(actual, layer.w, cotangent)
        assert gradient.item() == pytest.approx(
            (cotangent * difference).sum().item() / (2 * STEP), abs=1e-5
        ), settings
