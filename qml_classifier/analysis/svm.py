"""The RBF SVM baseline. libsvm predicts one pair of rows at a time, which takes minutes on a large table."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from qml_classifier.engine import blas
from qml_classifier.models.machine import class_shares

_TILE_ROWS, _TILE_VECTORS = 512, 1024  # So that kernel values stay in the cache from one step to the next.
_MOST_IN_DOUBLE = 2**26
"""Past this many kernel values, single precision halves the time. Only a row right on a boundary can tell."""
_LEAST_EXPONENT = -60  # Arithmetic on numbers that underflow is slow.
_FARTHEST = 1e15  # Of a standardised feature, so that its square does not overflow.


class RbfSvm(SVC):
    """scikit-learn's `SVC` with its default kernel, whose votes come from matrix products."""

    def predict(self, X: Any) -> NDArray:
        """The class that wins the most pairs, or the first of equals."""
        rows, vectors = np.asarray(X, np.float64), self.support_vectors_
        dtype = np.float32 if len(rows) * len(vectors) > _MOST_IN_DOUBLE else np.float64
        # With the squared lengths as two more columns, one product gives every exponent.
        right = np.column_stack([-2 * vectors, np.ones(len(vectors)), np.square(vectors).sum(axis=1)])
        longest, right = np.sqrt(right[:, -1].max()), (-self._gamma * right).astype(dtype)
        shares, intercepts = class_shares(self)
        tiles = [
            (right[own][part].T.copy(), pairs, weights[part].astype(dtype))
            for own, pairs, weights in shares
            if len(weights)
            for part in gen_batches(len(weights), _TILE_VECTORS)
        ]

        def best(block: slice) -> NDArray:
            x = rows[block].clip(-_FARTHEST, _FARTHEST)
            left = np.column_stack([x, np.square(x).sum(axis=1), np.ones(len(x))]).astype(dtype)
            margins = np.tile(intercepts, (len(x), 1))
            may_underflow = -self._gamma * (np.sqrt(left[:, -2].max()) + longest) ** 2 < _LEAST_EXPONENT
            for columns, pairs, weights in tiles:
                kernel = left @ columns
                if may_underflow:
                    kernel.clip(_LEAST_EXPONENT, 0, out=kernel)
                margins[:, pairs] += np.exp(kernel, out=kernel) @ weights
            return self._votes(margins).argmax(axis=1)

        with blas.one_thread, ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return self.classes_[np.concatenate(list(pool.map(best, gen_batches(len(rows), _TILE_ROWS))))]

    def _votes(self, margins: NDArray) -> NDArray:
        """From the margins of a `Machine`, shape `(rows, pairs)`, to shape `(rows, classes)`."""
        n_rows, n_classes = len(margins), len(self.classes_)
        winners = np.where(margins < 0, *np.triu_indices(n_classes, 1))
        places = winners + n_classes * np.arange(n_rows)[:, None]
        return np.bincount(places.ravel(), minlength=n_rows * n_classes).reshape(n_rows, n_classes)
