"""Workers on a Dask cluster."""

import pickle
import time
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

from qml_classifier.experiment.provenance import versions
from qml_classifier.experiment.sweep.jobs import Job, Record
from qml_classifier.experiment.sweep.worker import work

try:
    import dask
    import distributed
except ImportError:
    raise ValueError(
        "A cluster needs Dask. Install it with `pip install 'qml-classifier[cluster]'`."
    ) from None

_POLL_SECONDS = 0.5


def _patience() -> float:
    """Seconds to wait for a worker or a result: as long as Dask waits for a connection."""
    return dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


class ClusterWorkers:
    """The workers of the scheduler at `address`, which may come and go. `rows` are as for `LocalWorkers`.

    A job is tied to one worker. Dask would otherwise move it on after a death, to kill further workers and
    fail the jobs that wait on those.
    """

    def __init__(self, address: str, rows: Mapping[str, bytes]) -> None:
        self._address, self._rows = address, rows
        self._workers: list[str] = []
        self._running: dict[str, tuple[Job, Any]] = {}
        self._shipped: dict[str, Any] = {}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
                self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` prints, "
                f"as in tcp://HOST:8786. ({error})"
            ) from None
        try:
            with self._connected():
                self._find_workers()
        except BaseException:
            self.close()
            raise

    def has_room(self) -> bool:
        return bool(self._idle())

    def start(self, job: Job) -> None:
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if job.data_hash not in self._shipped:
                # As a task and not scattered, so the scheduler can make it again if its holders die.
                self._shipped[job.data_hash] = self._client.submit(
                    bytes, self._rows[job.data_hash], pure=False
                )
            worker, rows = self._idle()[0], self._shipped[job.data_hash]
            future = self._client.submit(work, pickle.dumps(job), rows, workers=[worker], pure=False)
        self._running[worker] = job, future

    def wait(self) -> Iterator[tuple[Job, Record | None]]:
        with self._connected():
            with self._client.as_current(), suppress(TimeoutError, CancelledError):
                if futures := [future for _, future in self._running.values()]:
                    distributed.wait(futures, _POLL_SECONDS, "FIRST_COMPLETED")
            ended = [
                (worker, job, self._result(future))
                for worker, (job, future) in self._running.items()
                if future.done()
            ]
        for worker, job, record in ended:
            del self._running[worker]
            yield job, record
        with self._connected():
            self._find_workers()
        for worker in self._running.keys() - self._workers:
            yield self._running.pop(worker)[0], None

    def close(self) -> None:
        """The scheduler then forgets the jobs and the data. The cluster stays up."""
        with distributed.utils.silence_logging_cmgr("CRITICAL"):  # A lost scheduler would log a traceback.
            self._client.close()

    def _idle(self) -> list[str]:
        return [worker for worker in self._workers if worker not in self._running]

    def _result(self, future: Any) -> Record | None:
        """`Future.result` would wait for ever if the worker died between finishing and handing over."""
        with suppress(distributed.KilledWorker, TimeoutError):
            return self._client.sync(
                lambda: self._client.gather(future, asynchronous=True), callback_timeout=_patience()
            )
        return None

    def _find_workers(self) -> None:
        deadline = time.monotonic() + _patience()
        while not (found := self._checked_workers()):
            if time.monotonic() > deadline:
                raise ValueError(
                    f"The Dask scheduler at {self._address} has had no workers for {_patience():g} s. "
                    f"Start some with `dask worker {self._address} --nthreads 1 --nworkers N`, and run this again."
                )
            time.sleep(_POLL_SECONDS)
        self._workers = found

    def _checked_workers(self) -> list[str]:
        """The workers that are there now. A new one counts once it has shown that it has our versions."""
        present = list(self._client.nthreads())
        new = [worker for worker in present if worker not in self._workers]
        for package, ours in versions().items() if new else ():
            if package == "python" or not new:
                continue
            answers = self._client.run(version, package, workers=new, on_error="return")
            new = [worker for worker in new if isinstance(answers.get(worker), str | ImportError)]
            for worker in new:
                theirs = answers[worker] if isinstance(answers[worker], str) else "none"
                if theirs.partition("+")[0] != ours.partition("+")[0]:  # A build, such as +cpu, may differ.
                    raise ValueError(
                        f"This machine has {package} {ours}, but the Dask worker at {worker} has {theirs}, so "
                        "their results could differ. Install the same versions on both."
                    )
        return [worker for worker in present if worker in self._workers or worker in new]

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise ConnectionError(
                f"Lost the Dask scheduler at {self._address}. The finished trials are kept, so run this again."
            ) from error
