"""Gradients where a shift rule is not exact as it stands, and torch's other modes of differentiation."""

import math

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import qml_classifier as qc
from tests.engine.oracle import BACKENDS
from tests.parity.reference import (
    ROWS,
    assert_equals_qnode,
    build_layer,
    compute_weight_gradient,
    rotate_and_measure,
)

SAMPLING_BACKENDS = [*BACKENDS, "default.qubit", "default.mixed"]


def rotate_conditionally(inputs, w, reset=False):
    qml.RY(1.2 + inputs[0], 0)
    qml.cond(qml.measure(0, reset=reset), qml.RY)(w, 1)
    return qml.expval(qml.Z(1))


def postselect(inputs, w, measure=lambda: qml.expval(qml.Z(0)), reset=False):
    qml.RY(w + inputs[0], 0)
    qml.CRY(2.0, [0, 1])
    qml.measure(1, postselect=0, reset=reset)
    return measure()


@pytest.mark.parametrize("backend", SAMPLING_BACKENDS)
@pytest.mark.parametrize("reset", [False, True])
def test_a_conditional_gate_has_its_gradient_with_shots(backend, reset):
    qnode = qml.QNode(
        lambda inputs, w: rotate_conditionally(inputs, w, reset), qml.device("default.qubit", wires=2)
    )
    layer = build_layer(qnode, w=1.0, backend=backend, shots=1000)
    assert compute_weight_gradient(layer, ROWS[:1].expand(20, 1)) == pytest.approx(-0.268, abs=0.03)


@pytest.mark.parametrize("reset", [False, True])
def test_a_conditional_gate_has_its_exact_gradient(exact, reset):
    assert_equals_qnode(build_layer(lambda inputs, w: rotate_conditionally(inputs, w, reset), **exact))


def damp(inputs, w):
    qml.RY(1.2, 0)
    qml.AmplitudeDamping(w, 0)
    return qml.expval(qml.Z(0))


def test_a_channel_strength_without_a_shift_rule_is_refused_with_shots():
    layer = build_layer(damp, w=0.3, backend="default.mixed", shots=1000)
    with pytest.raises(ValueError, match="AmplitudeDamping has no exact shift rule"):
        layer(ROWS)
    with torch.no_grad():
        assert layer(ROWS).mean().item() == pytest.approx(0.3 + 0.7 * math.cos(1.2), abs=0.1)


@pytest.mark.parametrize("diff_method", ["best", "parameter-shift"])
def test_a_channel_strength_has_its_gradient_without_shots_in_single_precision(diff_method):
    layer = build_layer(damp, w=0.3, backend="default.mixed", diff_method=diff_method).float()
    assert compute_weight_gradient(layer, ROWS.float()) == pytest.approx(1 - math.cos(1.2), abs=1e-5)


@pytest.mark.parametrize("diff_method", ["finite-diff", "spsa"])
def test_differences_of_shot_noise_are_refused(diff_method):
    with pytest.raises(ValueError, match="shot noise"):
        build_layer(rotate_and_measure, diff_method=diff_method, shots=100)(ROWS)


POSTSELECTED_MEASUREMENTS = {
    "expval": lambda: qml.expval(qml.Z(0)),
    "several": lambda: [qml.var(qml.X(0) + 2 * qml.Z(1)), qml.probs([1, 0]), qml.expval(qml.Y(0))],
    "basis": lambda: qml.probs(op=qml.X(0)),
    "hermitian": lambda: qml.var(qml.Hermitian(np.array([[1.0, 2], [2, -3]]), 0)),
    "outcome": lambda: qml.expval(2 * qml.measure(0)),
}


@pytest.mark.parametrize("name", POSTSELECTED_MEASUREMENTS)
@pytest.mark.parametrize("reset", [False, True])
def test_postselection_has_the_gradient_of_the_ratio(exact, name, reset):
    layer = build_layer(
        lambda inputs, w: postselect(inputs, w, POSTSELECTED_MEASUREMENTS[name], reset), **exact
    )
    assert_equals_qnode(layer)


@pytest.mark.parametrize("backend", SAMPLING_BACKENDS)
def test_postselection_has_its_gradient_with_shots(backend):
    layer = build_layer(
        qml.QNode(postselect, qml.device("default.qubit", wires=2)), w=1.0, backend=backend, shots=10_000
    )
    assert compute_weight_gradient(layer, ROWS[:1].expand(4, 1)) == pytest.approx(-0.35043, abs=0.03)


@pytest.mark.parametrize("shots", [None, 50])
@pytest.mark.parametrize("is_differentiated", [True, False])
def test_an_impossible_postselection_names_its_row(shots, is_differentiated):
    def circuit(inputs, w):
        qml.RY(inputs[0] * w, 0)
        qml.measure(0, postselect=1)
        return qml.expval(qml.Z(0))

    with (
        torch.set_grad_enabled(is_differentiated),
        pytest.raises(ValueError, match=r"Row 1 .* probability 0"),
    ):
        build_layer(circuit, w=1.0, shots=shots)(torch.tensor([[2.0], [0.0], [3.0]]))


@pytest.mark.parametrize("backend", [None, "default.qubit", qc.Noise(readout_error=0.1)])
@pytest.mark.parametrize("diff_method", ["best", "parameter-shift"])
def test_a_trainable_coefficient_of_1_has_its_gradient(backend, diff_method):
    def circuit(inputs, w):
        qml.RY(inputs[0], 0)
        return [qml.expval(w * qml.Z(0)), qml.expval(qml.X(0) + w * qml.H(1))]

    layer = build_layer(circuit, w=1.0, backend=backend, diff_method=diff_method)
    contrast = 0.8 if isinstance(backend, qc.Noise) else 1.0
    assert compute_weight_gradient(layer, ROWS[1:2]) == pytest.approx(
        contrast * (math.cos(0.4) + 0.5**0.5) / 2, abs=1e-6
    )


@pytest.mark.parametrize("is_trainable", [False, True])
def test_the_variance_of_a_sum_has_its_gradient(exact, is_trainable):
    def circuit(inputs, w):
        qml.RY(inputs[0] + w, 0)
        return qml.var((w if is_trainable else 0.5) * qml.Z(0) + 2 * qml.X(0))

    layer = build_layer(circuit, **exact)
    scale, angles = layer.w if is_trainable else 0.5, ROWS[:, 0] + layer.w
    actual, expected = layer(ROWS), scale**2 + 4 - (scale * angles.cos() + 2 * angles.sin()) ** 2
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(each.sum(), layer.w) for each in (actual, expected)))


def test_a_trainable_hermitian_has_its_gradient(exact):
    def circuit(inputs, w):
        qml.RX(inputs[0] + w, 0)
        return qml.expval(qml.Hermitian(w * torch.tensor([[1, -2j], [2j, 3]], dtype=torch.complex128), 0))

    layer = build_layer(circuit, **exact)
    angles = ROWS[:, 0] + layer.w
    actual, expected = layer(ROWS), layer.w * (2 - angles.cos() - 2 * angles.sin())
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(each.sum(), layer.w) for each in (actual, expected)))


def prepare_by_angles(inputs, w):
    qml.MottonenStatePreparation(inputs / inputs.norm(), [0, 1])
    return qml.expval(qml.Z(0))


def test_a_state_prepared_by_angles_has_a_gradient_at_zero_amplitudes(exact):
    row = torch.tensor([0.6, 0, 0.8, 0], dtype=torch.float64, requires_grad=True)
    build_layer(prepare_by_angles, **exact)(row).backward()
    assert row.grad.tolist() == pytest.approx([1.536, 0, -1.152, 0], abs=1e-6)


@pytest.mark.parametrize("prepare", [qml.StatePrep, qml.MottonenStatePreparation])
def test_complex_amplitudes_with_zeros_have_their_gradient(exact, prepare):
    def build_circuit(gate):
        def circuit(inputs, w):
            state = torch.complex(inputs, w * inputs.flip(0))
            gate(state / state.norm(), [0, 1])
            qml.RX(w, 0)
            return [qml.expval(qml.Z(0)), qml.expval(qml.Y(0) @ qml.X(1))]

        return circuit

    rows = torch.tensor([[0.6, 0, 0, 0.3], [0.1, 0.5, -0.2, 0]], dtype=torch.float64)
    oracle = qml.QNode(build_circuit(qml.StatePrep), qml.device("default.qubit"))
    assert_equals_qnode(build_layer(build_circuit(prepare), **exact), rows, oracle)


def test_a_nan_gradient_of_a_preparation_on_used_wires_is_an_error():
    layer = build_layer(lambda inputs, w: (qml.RY(w, 0), prepare_by_angles(inputs, w))[1])
    with pytest.raises(RuntimeError, match="NaN gradient"):
        layer(torch.tensor([0.6, 0, 0.8, 0], requires_grad=True)).backward()


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # torch's forward mode uses it.
@pytest.mark.parametrize("is_grad_enabled", [True, False])
def test_forward_mode_is_right_or_refused(exact, is_grad_enabled):
    layer = build_layer(rotate_and_measure, **exact)

    def compute_tangent():
        with torch.set_grad_enabled(is_grad_enabled), forward_ad.dual_level():
            return forward_ad.unpack_dual(
                layer(forward_ad.make_dual(ROWS[:1], torch.ones(1, 1).double()))
            ).tangent

    if exact["backend"] in BACKENDS or exact.get("diff_method") == "parameter-shift":
        with pytest.raises(NotImplementedError, match=r"Forward-mode.*backprop"):
            compute_tangent()
    else:
        assert compute_tangent().item() == pytest.approx(-0.47943, abs=1e-5)


def test_make_fx_is_refused(exact):
    layer = build_layer(rotate_and_measure, **exact)
    layer(ROWS)
    with torch.no_grad(), pytest.raises(NotImplementedError, match="cannot record a QuantumLayer"):
        make_fx(layer)(ROWS)


def test_adam_updates_a_strided_weight_as_it_does_its_clone():
    rows, labels, trained = torch.randn(16, 3), torch.arange(16) % 2, []
    strided = torch.randn(2, 6)[:, ::2]
    for weight in strided.clone(), strided:
        model = torch.nn.Linear(3, 2, bias=False)
        model.weight = torch.nn.Parameter(weight)
        qc.train(model, torch.nn.CrossEntropyLoss(), rows, labels, qc.TrainingOptions(epochs=5), seed=0)
        trained.append(model.weight)
    assert_close(*trained)
