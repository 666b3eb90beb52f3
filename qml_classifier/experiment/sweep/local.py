"""Workers on this machine."""

import os
import pickle
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from joblib.externals.loky import ProcessPoolExecutor

from qml_classifier.experiment.sweep.jobs import Job, Record
from qml_classifier.experiment.sweep.worker import serve, work

# Set before any import, so that no library starts a pool of threads that it will not use.
_ONE_THREAD = dict.fromkeys(
    [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
    + ["VECLIB_MAXIMUM_THREADS"],
    "1",
)


class LocalWorkers:
    """Up to `count` processes, started as jobs need them. `rows` are the pickled data sets by their hash.

    Each is a pool of its own, because a death breaks a whole pool and does not say which job caused it.
    Unlike the standard library's, loky's pools do not run the user's script again in each process.
    """

    def __init__(self, count: int, rows: Mapping[str, bytes]) -> None:
        self._count, self._rows = count, rows
        self._pools: list[ProcessPoolExecutor] = []
        self._running: dict[ProcessPoolExecutor, tuple[Job, Future]] = {}

    def has_room(self) -> bool:
        return len(self._running) < self._count

    def start(self, job: Job) -> None:
        pool = next((pool for pool in self._pools if pool not in self._running), None) or self._new_pool()
        try:
            self._running[pool] = job, pool.submit(work, pickle.dumps(job), self._rows[job.data_hash])
        except BrokenExecutor:  # It died while it was idle.
            self._discard(pool)
            self.start(job)

    def wait(self) -> Iterator[tuple[Job, Record | None]]:
        wait([future for _, future in self._running.values()], 1, FIRST_COMPLETED)
        for pool, (job, future) in list(self._running.items()):
            if future.done():
                del self._running[pool]
                try:
                    record = future.result()
                except BrokenExecutor:
                    record = None
                    self._discard(pool)
                yield job, record

    def close(self) -> None:
        """Stop at once, whatever is running."""
        for pool in list(self._pools):
            self._discard(pool)

    def _new_pool(self) -> ProcessPoolExecutor:
        self._pools.append(ProcessPoolExecutor(1, initializer=serve, initargs=[os.getpid()], env=_ONE_THREAD))
        return self._pools[-1]

    def _discard(self, pool: ProcessPoolExecutor) -> None:
        self._pools.remove(pool)
        pool.shutdown(kill_workers=True)
