import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import qml_classifier as qc
from qml_classifier.nn.bias import best_bias, inferred_labels

CASES = json.loads(Path(__file__).with_name("circuit-centric-vectors.json").read_text())["cases"]
ONE_Y = [qc.ControlledRotation(0, axis="Y")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_vectors(case):
    model = qc.SequentialModel(case["structure"], case["parameters"], bias=0.3)
    p = model(case["features"])
    p.backward()
    assert p.item() == pytest.approx(case["probability_class_1"], abs=1e-10)
    assert model.angles.grad.tolist() == pytest.approx(case["gradient_of_probability"], abs=1e-8)


def test_published_half_moons_parameters(qsharp):
    moons = qsharp["half_moons"]
    model = qc.SequentialModel(moons.structure, moons.published["trained_parameters"])
    model.fit_bias(*moons.train)
    assert model.validate(*moons.train).n_misclassified == 21
    assert model.validate(*moons.validation).misclassified == [0, 8]


def test_an_empty_structure_is_the_identity():
    x = [[1, 2, 3, 4], [4, 3, 2, 1]]
    assert qc.SequentialModel([])(x).tolist() == pytest.approx([25 / 30, 5 / 30])
    assert qc.SequentialModel([(1, [], "Y", 0)], [0.0])(x).tolist() == pytest.approx([25 / 30, 5 / 30])


def test_a_structure_wider_than_the_data_pads_it():
    model = qc.SequentialModel(qc.layered_structure(3, 2))
    assert model([1, 2]).item() == pytest.approx(model([1, 2, 0, 0, 0, 0, 0, 0]).item())


def test_twenty_identical_rows_give_twenty_times_the_gradient():
    model = qc.SequentialModel(ONE_Y, [0.7])
    model([[0.6, 0.8]] * 20).sum().backward()
    assert model.angles.grad.item() == pytest.approx(20 * 0.276933774)


def test_shapes_and_types_follow_the_input():
    model = qc.SequentialModel(ONE_Y)
    assert model(torch.rand(3, 5, 2)).shape == (3, 5)
    assert model(torch.rand(3, 2)).dtype == model.margin(torch.rand(3, 2)).dtype == torch.float32
    assert model(np.array([[1, 2]])[:, ::-1]).dtype == torch.float64
    assert model.predict(np.ones((0, 2))).shape == (0,)
    assert list(model.state_dict()) == ["angles", "bias"]


def test_replaced_angles_are_used_and_copies_are_independent():
    model, x = qc.SequentialModel(ONE_Y, [0.0]), [0.6, 0.8]
    model(x)
    twins = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    model.load_state_dict(qc.SequentialModel(ONE_Y, [0.7]).state_dict(), assign=True)
    assert model(x).item() == pytest.approx(0.916302396094)
    assert [twin(x).item() for twin in twins] == pytest.approx([0.64, 0.64])


def test_a_functional_call_uses_and_differentiates_its_own_angles():
    model, x = qc.SequentialModel(ONE_Y, [0.0]), torch.tensor([0.6, 0.8])
    angles = torch.tensor([0.7], requires_grad=True)
    torch.func.functional_call(model, {"angles": angles}, x).backward()
    assert angles.grad.item() == pytest.approx(0.276933774, abs=1e-6)
    assert model(x).item() == pytest.approx(0.64)


def test_the_qnode_is_the_same_circuit_and_can_be_drawn():
    model = qc.SequentialModel([(0, [], "Y", 0), (1, [0], "Y", 1)], [0.25, 0.5])
    x = torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64)
    assert (1 - model.qnode(x, model.angles).item()) / 2 == pytest.approx(model(x).item(), abs=1e-6)
    assert all(part in model.draw() for part in ("RY(0.25)", "RY(0.50)", "<Z>"))


def test_the_threshold_is_strict():
    assert inferred_labels([0.23, 0.26, 0.1, 0.25], 0.25).tolist() == [0, 1, 0, 0]


def test_a_separating_threshold_goes_in_the_middle_of_the_gap():
    assert best_bias([0.1, 0.2, 0.6, 0.9], [0, 0, 1, 1]) == pytest.approx((1 - 0.2 - 0.6) / 2)
    assert best_bias([0.2, 0.4], [0, 0]) == pytest.approx((1 - 0.4 - 1) / 2)


@given(st.lists(st.tuples(st.integers(0, 10), st.booleans(), st.integers(1, 3)), min_size=1, max_size=12))
def test_no_threshold_beats_the_best_bias(rows):
    tenths, labels, weights = map(np.array, zip(*rows, strict=True))
    fewest = min(weights @ ((tenths > threshold) != labels) for threshold in range(-1, 11))
    bias = best_bias(tenths / 10, labels, weights)
    assert weights @ ((tenths / 10 + bias > 0.5) != labels) == fewest


def test_schedules_pick_rows_and_keep_repeats():
    model = qc.SequentialModel([])
    x, y = [[1, 0], [0, 1], [3, 4], [4, 3]], [0, 1, 0, 0]  # p is 0, 1, 0.64 and 0.36.
    results = model.validate(x, y, schedule=np.r_[0:4, 2:4:2])
    assert (results.n_samples, results.misclassified, results.accuracy) == (5, [2, 2], 0.6)
    assert model.fit_bias(x, y, schedule=[1, 3]) == pytest.approx(0.5 - (0.36 + 1) / 2)
    assert model.validate(x, y).misclassified == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qc.SequentialModel([(0, [], "X", 2)], [0.1, 0.2]), "3 angles"),
        (lambda: qc.SequentialModel(ONE_Y, [np.nan]), "not finite"),
        (lambda: qc.SequentialModel(ONE_Y)([[1, 2], [0, 0]]), "[Rr]ow 1"),
        (lambda: qc.SequentialModel(ONE_Y, n_features=2)([1.0]), "1 features.*takes 2"),
        (lambda: qc.SequentialModel(ONE_Y).fit_bias([[1, 2], [2, 1]], [1, -1]), "row 1 has -1"),
        (lambda: qc.SequentialModel(ONE_Y).fit_bias([[1, 2]], [1], sample_weight=[1, 1]), r"shape \(1,\)"),
        (lambda: qc.SequentialModel(ONE_Y).fit_bias([[1, 2]], [1], sample_weight=[np.nan]), "row 0 has nan"),
        (lambda: qc.SequentialModel(ONE_Y).validate([[1, 2]], [1, 0]), "each of 1 rows"),
        (lambda: qc.SequentialModel(ONE_Y).validate([[1, 2]], [1], schedule=[1]), "schedule"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_absurd_register_is_refused():
    with pytest.raises(MemoryError, match="61 qubits"):
        qc.SequentialModel([(60, [], "X", 0)])


def test_a_table_may_mix_nullable_and_boolean_columns():
    table = pd.DataFrame({"a": pd.array([3, 0], "Int64"), "b": [True, True]})
    assert qc.SequentialModel([])(table).tolist() == pytest.approx([0.1, 1])
    assert qc.product_kernel(table).tolist() == [[3, 1, 3], [0, 1, 0]]
    with pytest.raises(ValueError, match="real numbers"):
        qc.product_kernel([["3", "1"]])
