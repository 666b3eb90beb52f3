import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

import qml_classifier as qc

Classifier = qc.CircuitCentricClassifier


def blobs(labels=(0, 1), rows=20):
    """Well separated classes along the first of two features."""
    index = np.arange(rows * len(labels)) % len(labels)
    X = np.random.default_rng(0).normal(size=(len(index), 2)) * [0.15, 1] + np.c_[index, 0 * index]
    return X, np.array(labels)[index]


def quick(**settings):
    return Classifier(**{"epochs": 40, "copies": 1, "random_state": 0, **settings})


@parametrize_with_checks([Classifier(epochs=8, copies=1, learning_rate=0.1)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "most"), [("half_moons", (22, 3)), ("wine", (4, 4))])
def test_microsofts_samples(qsharp, name, most, seed):
    sample = qsharp[name]
    model = Classifier(sample.structure, random_state=seed).fit(*sample.train)
    for (X, y), limit in zip((sample.train, sample.validation), most, strict=True):
        assert (model.predict(X) != y).sum() <= limit


@pytest.mark.parametrize("name", ["half-moons", "iris", "breast-cancer"])
def test_defaults_learn_unscaled_data(name):
    X, y = qc.load_dataset(name)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    assert Classifier(random_state=0).fit(X_train, y_train).score(X_test, y_test) >= 0.92


@pytest.mark.parametrize("factor", [-1, 2])
def test_it_tells_x_from_its_multiples(factor):
    x = np.random.default_rng(0).normal([3, 4, 5, 6], 0.2, (20, 4))
    X, y = np.r_[x, factor * x], np.repeat([0, 1], 20)
    assert quick(copies=None).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_units_of_the_features_do_not_matter(unit):
    X, y = blobs()
    assert_allclose(
        quick().fit(X * unit, y).predict_proba(X * unit), quick().fit(X, y).predict_proba(X), 1e-5
    )


@pytest.mark.parametrize("labels", [["eel", "cat", "dog"], [7, 3], [True, False]])
def test_labels_come_back_as_given(labels):
    X, y = blobs(labels)
    model = quick(copies=None).fit(X, y)
    probabilities = model.predict_proba(X)
    assert model.classes_.tolist() == sorted(labels)
    assert_array_equal(model.predict(X), y, strict=True)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], y)
    assert_allclose(probabilities.sum(axis=1), 1)


def test_far_features_do_not_wrap_around():
    model = quick().fit(*blobs())
    far = np.c_[np.logspace(0.5, 30, 40), np.zeros(40)]
    assert set(model.predict(far)) == {1}
    assert set(model.predict(-far)) == {0}


def test_features_that_fill_the_register_go_in_as_they_are():
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2
    structure = qc.layered_structure(2, 1)
    model = quick(structure=structure).fit(X, y)
    trained = model.circuits_[0]
    twin = qc.SequentialModel(structure, trained.angles, trained.bias)
    assert_array_equal(model.predict(X), twin.predict(X))
    assert_allclose(model.predict_proba(-2 * X), model.predict_proba(X))


def test_the_preset_does_not_centre_rows_that_go_in_as_they_are():
    X, y = load_iris(return_X_y=True)
    settings = {"structure": qc.layered_structure(2, 2), "random_state": 0}
    preset, bare = qc.make_classifier("circuit-centric", **settings), Classifier(**settings)
    assert_allclose(
        preset.fit(X[:100], y[:100]).predict_proba(X), bare.fit(X[:100], y[:100]).predict_proba(X)
    )
    assert preset.score(X[:100], y[:100]) == 1


def test_an_empty_structure_equals_an_identity_one():
    X, y = blobs()
    phase_only = [qc.ControlledRotation(0, axis="Z")]
    empty, identity = (quick(structure=gates).fit(X, y).predict_proba(X) for gates in ([], phase_only))
    assert_allclose(empty, identity)


def test_partial_fit_continues_weights_and_momenta_with_fixed_classes():
    X, y = blobs(["a", "b", "c"])
    stepwise = quick()
    for _ in range(5):
        stepwise.partial_fit(X, y, classes=["a", "b", "c"])
    assert_allclose(
        stepwise.predict_proba(X), quick(epochs=5, schedule="constant").fit(X, y).predict_proba(X)
    )
    stepwise.partial_fit(X[y == "b"], y[y == "b"])
    assert stepwise.predict_proba(X).shape == (60, 3)
    assert [record["epoch"] for record in stepwise.history_] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(ValueError, match=r"\['d'\]"):
        stepwise.partial_fit(X[:1], ["d"])
    with pytest.raises(ValueError, match="trained on classes"):
        stepwise.partial_fit(X, y, classes=["a", "b", "c", "d"])


def test_a_warm_start_continues_and_refuses_new_classes_or_circuits():
    X, y = blobs()
    settings = {"optimizer": "sgd", "schedule": "constant", "refit_bias": False}
    twice = quick(epochs=3, warm_start=True, **settings).fit(X, y).fit(X, y)
    assert_allclose(twice.predict_proba(X), quick(epochs=6, **settings).fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="trained on classes"):
        twice.fit(*blobs([0, 1, 2]))
    with pytest.raises(ValueError, match="`n_layers` has changed"):
        twice.set_params(n_layers=5).fit(X, y)


def test_restarts_begin_at_the_given_angles():
    starts = []

    class Record(qc.Callback):
        def on_start(self, run):
            starts.append(run.model.circuits[0].angles.tolist())

    settings = {"initial_angles": [[1.0], [2.0]], "restarts": 3, "callbacks": [Record()]}
    quick(structure=[(0, [], "Y", 0)], epochs=2, **settings).fit(*blobs())
    assert (starts[:2], len(starts)) == ([[1.0], [2.0]], 3)


def test_balanced_class_weights_equal_repeating_the_rare_class():
    X, y = (array[:-20] for array in blobs([0, 1], rows=25))
    X, y = np.r_[X[y == 0], X[y == 1][:5]], np.repeat([0, 1], [15, 5])
    weighted = quick(class_weight="balanced", epochs=5, alpha=0).fit(X, y)
    repeated = quick(epochs=5, alpha=0).fit(np.r_[X, X[15:], X[15:]], np.repeat([0, 1], 15))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), rtol=1e-6)


def test_random_state_leaves_the_global_generators_alone():
    def states():
        return torch.get_rng_state().tolist(), str(np.random.get_state(legacy=False))  # noqa: NPY002

    before = states()
    quick(epochs=2, validation_fraction=0.2, patience=1).fit(*blobs()).predict([[0, 0]])
    assert states() == before


def test_a_nan_loss_stops_the_fit_and_leaves_no_model():
    model = quick().fit(*blobs())
    with pytest.raises(FloatingPointError, match="learning rate"):
        model.set_params(learning_rate=1e6).fit(*blobs())
    with pytest.raises(NotFittedError):
        model.predict([[0, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: quick().fit(X, np.c_[y, 1 - y]), "1d array"),
        (lambda X, y: quick().fit(X, 0 * y), "one class"),
        (lambda X, y: quick(epochs=1).fit(X, y).predict(X[:, :1]), "1 features"),
        (lambda X, y: quick(structure=[(0, [], "Y", 0)]).fit(np.c_[X, X], y), "need 2 qubits"),
        (lambda X, y: quick(structure=[(0, [], "Y", 0)], n_layers=2).fit(X, y), "n_layers"),
        (lambda X, y: quick(features="raw").fit(X * y[::-1, None], y), "Row 1 is all zeros"),
        (lambda X, y: quick(features="standardise").fit(X, y), "Did you mean 'standardize'"),
        (lambda X, y: quick(initial_angles=[1, 2]).fit(X, y), "finite angles"),
        (lambda X, y: quick().partial_fit(X, y), "`classes`"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*blobs())


@pytest.mark.parametrize("setting", ["copies", "n_layers", "restarts"])
def test_absurd_sizes_are_refused(setting):
    with pytest.raises(MemoryError, match="of memory, but"):
        quick(**{setting: 10**12}).fit(*blobs())
