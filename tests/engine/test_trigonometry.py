import math

import numpy as np
import pytest

from qml_classifier.engine.trigonometry import cos_sin


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-7), (np.float64, 5e-16)])
def test_matches_the_c_library_at_any_size_and_at_the_poles(dtype, tolerance):
    random = np.random.default_rng(0)
    spread = random.normal(size=2000) * 10.0 ** random.uniform(-8, 8, 2000)
    angles = np.concatenate([spread, np.arange(-20, 20) * math.pi / 2]).astype(dtype).reshape(4, -1)
    want = [[function(angle) for angle in angles.flat] for function in (math.cos, math.sin)]
    got = cos_sin(angles)
    assert got.dtype == dtype
    np.testing.assert_allclose(got.reshape(2, -1), want, rtol=0, atol=tolerance)
