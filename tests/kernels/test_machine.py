"""The solver for many rows against liblinear."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.svm import LinearSVC

from qml_classifier.models.machine import linear_solver


@pytest.mark.parametrize(("C", "separation"), [(0.01, 1), (1, 1), (100, 8)])
def test_many_rows_get_the_machine_of_linear_svc(C, separation):
    X, y = make_classification(6000, 12, class_sep=separation, flip_y=0, weights=[0.3], random_state=0)
    weight = np.random.default_rng(0).uniform(0.5, 3, len(y))
    machine, margins = linear_solver(X, y, weight, C)(np.arange(len(y)))
    want = LinearSVC(C=C, dual=False, tol=1e-10, max_iter=10_000).fit(X, y, weight)
    np.testing.assert_allclose(machine.weights.T, want.coef_, atol=1e-3)
    np.testing.assert_allclose(margins(np.arange(50))[:, 0], want.decision_function(X[:50]), atol=1e-2)


def test_a_second_solution_does_not_depend_on_the_first():
    X, y = make_classification(9000, 12, n_informative=5, n_classes=3, random_state=0)
    solve, rows = linear_solver(X, y, np.ones(len(y)), 1.0), np.arange(600, len(y))
    first = solve(np.arange(len(y)))[0]
    before, second = first.weights.copy(), solve(rows)[0]
    members = rows[y[rows] > 0]
    want = LinearSVC(dual=False, tol=1e-10).fit(X[members], y[members])
    np.testing.assert_allclose(second.weights[:, 2], want.coef_[0], atol=1e-3)
    np.testing.assert_array_equal(first.weights, before)
