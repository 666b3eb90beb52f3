"""Cosines and sines of the rows' angles, which on narrow circuits take as long as the gates."""

import numpy as np

from qml_classifier.engine.program import Array


def cos_sin(angles: Array) -> Array:
    r"""Shape `(2, *angles.shape)`.

    NumPy vectorises the two functions only in single precision. In double precision they come from
    $t = \tan(\theta / 2)$, as $2 / (1 + t^2) - 1$ and $2t / (1 + t^2)$, with an absolute error below 5e-16.
    """
    result = np.empty((2, *angles.shape), angles.dtype)
    cos, sin = result[0], result[1]
    if angles.itemsize < 8:
        np.cos(angles, cos)
        np.sin(angles, sin)
        return result
    np.tan(np.multiply(angles, 0.5, sin), sin)
    np.multiply(sin, sin, cos)
    cos += 1.0
    np.divide(2.0, cos, cos)
    sin *= cos
    cos -= 1.0
    return result
