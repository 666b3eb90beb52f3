"""Input validation by the GPU kernel: on CUDA, or else in Triton's interpreter."""

import math

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from qml_classifier.engine import options
from tests.engine.oracle import DEVICE, KERNELS, build
from tests.engine.test_hard_cases import W, circuit_a, circuit_b, closed_form_a

validation = pytest.importorskip("qml_classifier.engine.gpu.validation", reason="needs Triton")


@pytest.fixture
def lagging_device(monkeypatch):
    """The host learns of a failure only when it waits, as on a GPU with a long queue."""
    raise_pending = validation.DeviceValidator.raise_pending

    def raise_if_waiting(self, *, wait, **keywords):
        if wait:
            raise_pending(self, wait=wait, **keywords)

    monkeypatch.setattr(validation.DeviceValidator, "raise_pending", raise_if_waiting)
    monkeypatch.setattr(options, "KERNEL_DEVICES", (DEVICE.type,))
    with np.errstate(all="ignore"):  # The interpreter computes with NumPy.
        yield


def prepare_unit_amplitudes(inputs, w):
    qml.AmplitudeEmbedding(inputs, [0, 1])
    return qml.expval(qml.Z(0))


def prepare_basis_state(inputs, w):
    qml.BasisEmbedding(inputs, range(4))
    return qml.expval(qml.Z(0))


def prepare_weights(inputs, w):
    qml.AmplitudeEmbedding(w, [0], normalize=True)
    return qml.expval(qml.Z(0))


def rotate_by_logarithm(inputs, w):
    qml.RY(torch.log1p(inputs[2]), 0)
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize(
    ("circuit", "value", "w"),
    [
        (circuit_a, math.nan, 0.1),
        (circuit_a, 1.0, math.inf),
        (circuit_b, 0.0, 0.1),
        (circuit_b, -math.inf, 0.1),
        (prepare_unit_amplitudes, 1.002, 0.1),
        (prepare_unit_amplitudes, 0.998, 0.1),
        (prepare_basis_state, 0.5, 0.1),
        (prepare_weights, 1.0, 0.0),
        (rotate_by_logarithm, -2.0, 0.1),
    ],
)
def test_invalid_values_get_the_error_of_the_cpu(circuit, value, w):
    rows, messages = torch.eye(4).repeat(9, 1), []
    rows[[18, 22, 34], 2] = value
    for backend in KERNELS, None:
        with pytest.raises(ValueError, match=r"Row 18|A weight|Row 0 .* all-zero") as error:
            build(circuit, {"w": [w, w]}, backend=backend)(rows)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_the_last_feature_of_a_wide_row_is_validated():
    rows = torch.ones(3, 9000)
    rows[1, -1] = math.inf
    with pytest.raises(ValueError, match="Row 1 of the inputs has inf in feature 8999"):
        build(circuit_a, W, backend=KERNELS)(rows)


def test_values_whose_sum_overflows_are_valid():
    layer = build(circuit_b, W, backend=KERNELS, dtype=torch.float32)
    assert_close(layer(torch.full((2, 4), 3e38)), layer(torch.ones(2, 4)))


def test_a_pending_error_gives_nan_outputs_and_zero_gradients_until_it_is_raised(lagging_device):
    layer = build(circuit_a, W, backend="fused").to(DEVICE)
    valid = torch.randn(20, 2, dtype=torch.float64, device=DEVICE)
    layer(valid)
    first, second = valid.clone().requires_grad_(), valid.clone()
    first.data[11, 1], second[3, 0] = math.nan, math.inf
    for rows in first, second, valid:
        outputs = layer(rows)
        outputs.square().sum().backward()
        assert outputs.isnan().all()
    assert not layer.w.grad.any()
    assert not first.grad.any()
    with pytest.raises(ValueError, match=r"Row 11 of the inputs has nan in feature 1\. .* earlier call"):
        qc.check_inputs(torch.nn.Sequential(layer))
    qc.check_inputs(layer)
    assert_close(layer(valid), closed_form_a(valid, layer.w))


def test_a_new_trace_does_not_discard_a_pending_error(lagging_device):
    scale = [1.0]
    layer = build(lambda inputs, w: circuit_a(scale[0] * inputs, w), W, backend="fused").to(DEVICE)
    rows = torch.ones(2, 2, device=DEVICE)
    layer(rows)
    layer(rows * math.nan)
    scale[0] = 2.0
    with pytest.raises(ValueError, match=r"Row 0 .* earlier call"):
        layer(rows)


@pytest.mark.parametrize("context", [torch.no_grad, lambda: torch.autograd.set_detect_anomaly(True)])
def test_prediction_and_anomaly_detection_raise_in_the_failing_call(lagging_device, context):
    layer, rows = build(circuit_a, W, backend="fused").to(DEVICE), torch.ones(2, 2, device=DEVICE)
    layer(rows)
    rows[1, 0] = math.inf
    with context(), pytest.raises(ValueError, match=r"^Row 1 of the inputs has inf in feature 0\.$"):
        layer(rows)


@pytest.mark.skipif(DEVICE.type == "cpu", reason="needs a CUDA device")
@pytest.mark.parametrize("restart_count", [1, 4])
def test_training_names_an_invalid_input_and_keeps_every_weight_finite(lagging_device, restart_count):
    model = qc.VariationalModel(4, encoding="amplitude", n_layers=1, backend="fused").to(DEVICE)
    rows, labels = torch.rand(64, 4), torch.arange(64) % 2
    rows[40] = 0
    settings = qc.TrainingOptions(epochs=2, batch_size=2)
    with pytest.raises(ValueError, match="all-zero amplitudes"):
        qc.train(
            model, torch.nn.CrossEntropyLoss(), rows, labels, settings, starts=[{}] * restart_count, seed=0
        )
    assert all(weight.isfinite().all() for weight in model.parameters())
