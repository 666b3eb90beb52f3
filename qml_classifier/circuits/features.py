"""Classical maps that are applied to features before amplitude encoding.

Each takes one row `(d,)` or many `(..., d)` and returns a NumPy array. To put one in a scikit-learn
pipeline, wrap it in `FunctionTransformer`.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qml_classifier._checks import number, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.circuits.encodings import amplitude_qubits


def product_kernel(x: ArrayLike, scale: float = 1.0) -> NDArray:
    """Append `scale` times the product of all features: `[x, y]` becomes `[x, y, scale * x * y]`."""
    rows = _rows(x)
    return np.concatenate([rows, number("scale", scale) * rows.prod(-1, keepdims=True)], -1)


def pad_left(x: ArrayLike, constants: ArrayLike = (1.0,)) -> NDArray:
    """Put constants before the features. A nonzero one lets the model tell `x` from `-x` and `2 * x`."""
    rows = _rows(x)
    return np.concatenate([_constants(constants, rows), rows], -1)


def pad_tail(x: ArrayLike, constants: ArrayLike = (1.0,)) -> NDArray:
    """Put constants after the features. A nonzero one lets the model tell `x` from `-x` and `2 * x`."""
    rows = _rows(x)
    return np.concatenate([rows, _constants(constants, rows)], -1)


def split_fanout(x: ArrayLike, constants: ArrayLike) -> NDArray:
    r"""Give each feature a qubit and a constant of its own: $\bigotimes_k (a_k, x_k)$.

    Constants `[a0, a1]` and features `[x0, x1]` give `[a0*a1, a0*x1, x0*a1, x0*x1]`.
    """
    rows = _rows(x)
    values = _constants(constants, rows)
    if values.shape != rows.shape:
        raise ValueError(
            f"`split_fanout` takes one constant for each feature, but got {values.shape[-1]} "
            f"for {rows.shape[-1]} features."
        )
    return _tensor_product([np.stack([values[..., k], rows[..., k]], -1) for k in range(rows.shape[-1])])


def tensor_copies(x: ArrayLike, copies: int = 2) -> NDArray:
    r"""$x^{\otimes c}$: `copies` registers that each hold the row, padded with zeros to a power of two.

    The class boundary is then a polynomial of degree `2 * copies` in the features.
    """
    rows = _rows(x)
    if whole("copies", copies) == 1:
        return rows
    width = rows.shape[-1]
    qubits = amplitude_qubits(width)
    fits_in_memory(f"{copies} copies of {width} features", rows.nbytes // width, qubits * copies)
    return _tensor_product([pad_tail(rows, np.zeros(2**qubits - width))] * copies)


FEATURE_MAPS: dict[str, Callable[..., NDArray]] = {
    function.__name__: function
    for function in (product_kernel, pad_left, pad_tail, split_fanout, tensor_copies)
}


def _tensor_product(factors: Sequence[NDArray]) -> NDArray:
    result, *others = factors
    n_values = result.size * prod(factor.shape[-1] for factor in others)
    fits_in_memory(f"A tensor product of {len(factors)} factors", n_values * result.itemsize)
    for factor in others:
        outer = result[..., :, None] * factor[..., None, :]
        result = outer.reshape(*outer.shape[:-2], prod(outer.shape[-2:]))
    return result


def _rows(x: ArrayLike) -> NDArray:
    rows = np.asarray(x)
    if rows.ndim == 0 or rows.shape[-1] == 0:
        raise ValueError(f"Expected rows of at least one feature, but got shape {rows.shape}.")
    if rows.dtype.kind not in "biufO":  # A table of nullable or of boolean and numeric columns gives objects.
        raise ValueError(f"Features must be real numbers, but have the type {rows.dtype}.")
    return rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)


def _constants(constants: ArrayLike, rows: NDArray) -> NDArray:
    """The constants, repeated for every row."""
    values = [number("constants", value) for value in np.atleast_1d(constants).tolist()]
    return np.broadcast_to(np.array(values, dtype=rows.dtype), (*rows.shape[:-1], len(values)))
