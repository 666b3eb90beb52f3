"""Rows a block at a time, so that intermediate arrays stay in the cache however many rows there are."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

_ROWS_PER_BLOCK = 4096


def blocks(X: NDArray) -> Iterator[NDArray]:
    return (X[span] for span in gen_batches(len(X), _ROWS_PER_BLOCK))


def by_blocks(function: Callable[[NDArray], NDArray], X: NDArray) -> NDArray:
    """`function(X)` as a new array, for a function that treats each of one or more rows alone."""
    parts = map(function, blocks(X))
    first = next(parts)
    result = np.empty((len(X), *first.shape[1:]), first.dtype)
    for target, part in zip(blocks(result), chain([first], parts), strict=True):
        target[:] = part
    return result
