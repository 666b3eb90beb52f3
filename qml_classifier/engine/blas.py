"""Keeps BLAS on one thread during a simulation.

Its products here are small. A second thread gains little, and when the cores are busy with torch or with
other workers, waiting for it makes a step ten or more times slower.
"""

import functools
import threading
from typing import Any

from threadpoolctl import ThreadpoolController


class _OneThread:
    """A context that any number of Python threads may be in. The last one out restores the limits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, int]] = []

    @functools.cached_property
    def _libraries(self) -> list[Any]:
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [(one, n) for one in self._libraries if (n := one.get_num_threads()) != 1]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, n_threads in self._before:
                    library.set_num_threads(n_threads)


one_thread = _OneThread()
