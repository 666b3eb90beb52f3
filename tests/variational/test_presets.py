import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, train_test_split

import qml_classifier as qc
from benchmarks.suites.accuracy import tuned_score
from qml_classifier.models.registry import MODELS
from tests.classifier.test_estimator import blobs


@pytest.fixture(scope="module")
def penguins():
    """Text columns, missing values and text labels."""
    return train_test_split(*qc.load_dataset("penguins"), random_state=0)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "bayesian-network"])
def test_every_preset_learns_a_raw_table(name, penguins):
    X_train, X_test, y_train, y_test = penguins
    columns = ["island", "bill_length_mm", "flipper_length_mm"]
    brief = {"epochs": 15} if "epochs" in MODELS[name]().get_params() else {}
    model = clone(qc.make_classifier(name, random_state=0, **brief)).fit(X_train[columns], y_train)
    probabilities = model.predict_proba(X_test[columns])
    assert model.score(X_test[columns], y_test) >= 0.85
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X_test[columns]), probabilities)
    if name != "naive-bayes" and isinstance(model[-1], qc.VariationalClassifier):
        assert model[-1].explain().startswith("Traced")


def test_a_preset_is_searched_in_two_processes(penguins):
    X_train, X_test, y_train, y_test = penguins
    model = qc.make_classifier("dressed", epochs=5, random_state=0)
    search = GridSearchCV(model, {"model__learning_rate": [1e-9, 0.05]}, cv=2, n_jobs=2).fit(X_train, y_train)
    assert search.best_params_ == {"model__learning_rate": 0.05}
    assert search.score(X_test, y_test) >= 0.9


def test_raw_features_pass_the_table_step_unscaled():
    X, _ = blobs()
    assert_array_equal(qc.make_classifier("tree", features="raw")[:-1].fit_transform(X), X)


def test_mistakes_get_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'reuploading'"):
        qc.make_classifier("re-uploading")
    with pytest.raises(ValueError, match="Did you mean 'n_layers'"):
        qc.make_classifier("iqp", layers=2)


def test_the_qcnn_tells_zeros_from_ones(reference_data):
    X, y = qc.load_dataset("mnist", path=reference_data / "mnist.npz", classes=[0, 1])
    model = MODELS["qcnn"](epochs=8, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[-2000:], y[-2000:]) >= 0.99


def test_the_accuracy_benchmark_chooses_settings_without_the_test_rows():
    X, y = blobs()
    model, grid = qc.QuantumKernelClassifier(), {"bandwidth": [1000, 1]}
    # Had it seen the inverted test labels, the useless bandwidth would have won.
    assert tuned_score(model, grid, (X, y), (X + 0.01, np.logical_not(y))) == (0, {"bandwidth": 1})
