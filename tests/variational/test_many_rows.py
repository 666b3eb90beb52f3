"""Work that goes block by block, against the same on all rows at once."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.preprocessing import LabelEncoder, StandardScaler

import qml_classifier as qc
from qml_classifier.models.blocks import by_blocks
from qml_classifier.models.scaling import ClippedScaler, principal_axes
from qml_classifier.models.targets import indexed_labels


@pytest.mark.parametrize("weighted", [False, True])
def test_scaling_matches_one_pass(weighted):
    random = np.random.default_rng(0)
    X = np.sort(random.normal([-1e6, 0, 5], [1, 1e-3, 0], (10_001, 3)), axis=0)
    weight = random.integers(0, 3, len(X)).astype(float) if weighted else None
    scaler, kept = ClippedScaler.fit(X, weight), slice(None) if weight is None else weight > 0
    want = StandardScaler().fit(X, sample_weight=weight).transform(X[kept])
    assert_allclose(by_blocks(scaler.transform, X[kept]), want, atol=1e-7)


@pytest.mark.parametrize("shape", [(500, 6), (6, 50)])
def test_principal_axes_of_tall_and_wide_rows(shape):
    random = np.random.default_rng(0)
    X, weight = random.normal(size=shape) * np.arange(1, shape[1] + 1), random.integers(1, 4, shape[0])
    X -= np.average(X, 0, weight)
    want = PCA(3, svd_solver="full").fit_transform(X.repeat(weight, 0))
    got = X.repeat(weight, 0) @ principal_axes(X, weight, 3)
    assert_allclose(got, want / np.sqrt(want.var(0).mean()), atol=1e-9)


@pytest.mark.parametrize("dtype", [object, str, int, float, bool])
def test_labels_are_numbered_in_sorted_order(dtype):
    y = np.random.default_rng(0).integers(0, 30, 200)
    y = y.astype(str).astype(dtype) if dtype is object else y.astype(dtype)
    (labels, index), encoder = indexed_labels(y), LabelEncoder().fit(y)
    assert labels.tolist() == encoder.classes_.tolist()
    assert_array_equal(index, encoder.transform(y))


@pytest.mark.parametrize("preset", ["tree", "circuit-centric"])
def test_a_module_gives_the_same_in_blocks_as_in_one_graph(preset):
    module = qc.make_classifier(preset, epochs=1).fit(*qc.load_dataset("iris"))[-1].module_
    width = next(part.n_features for part in module.modules() if hasattr(part, "n_features"))
    x = torch.randn(9000, width, dtype=torch.float64)
    want = module(x)
    with torch.no_grad():
        torch.testing.assert_close(module(x), want)
        x[8500] = 0
        with pytest.raises(ValueError, match="Row 8500 "):
            module(x)
