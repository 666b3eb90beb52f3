"""A trial's labels are the model's own, and no row runs twice for them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import qml_classifier as qc
from qml_classifier.data.dataset import Dataset
from qml_classifier.experiment.trials import Trial
from tests.tables.conftest import customers


@pytest.mark.parametrize("shots", [None, 5])
@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("naive-bayes", {}),
        ("bayesian-network", {"edges": [("churn", "plan"), ("churn", "city")]}),
        ("fidelity-kernel", {"n_qubits": 3}),
        ("projected-kernel", {"n_qubits": 3}),
    ],
)
def test_labels_come_with_the_probabilities(preset, settings, shots):
    table = customers()
    split = Dataset.undivided(table.drop(columns="churn"), table.churn.to_numpy(str)).split()
    trial = Trial(qc.make_classifier(preset, shots=shots, random_state=0, **settings), split).fit("churn")
    np.testing.assert_allclose(trial.probabilities.sum(axis=1), 1)
    spent, predicted = trial.estimator.cost_.executions, trial.predicted
    assert trial.estimator.cost_.executions == spent
    assert_array_equal(predicted, trial.model.predict(split.X_test))
    assert_array_equal(trial.predicted_train, trial.model.predict(split.X_train))
