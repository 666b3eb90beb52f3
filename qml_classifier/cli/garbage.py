"""Keeps the garbage collector from searching the libraries, which takes a quarter of a second each time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def sparing_imports() -> Iterator[None]:
    """Within this, only new objects are searched for cycles. Enter it after the imports."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
