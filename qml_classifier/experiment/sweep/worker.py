"""What runs in a worker process. Nothing heavy is imported until the first job comes."""

import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from qml_classifier.engine.availability import suppress_fallback_report

_ONE_AT_A_TIME = threading.Lock()
"""Fits seed torch's global generator, so two in the threads of one Dask worker would disturb each other."""


def work(job: bytes, rows: bytes) -> Any:
    """The `Record` of a pickled `Job` on a pickled `Dataset`, computed on one thread."""
    with _ONE_AT_A_TIME:
        from qml_classifier.experiment.provenance import using_threads
        from qml_classifier.experiment.sweep.jobs import perform

        with using_threads(1):
            return perform(pickle.loads(job), pickle.loads(rows))


def serve(parent: int) -> None:
    """Set up a local worker: Ctrl-C is its parent's business, and it ends when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # Standard output is for the sweep's result.
    suppress_fallback_report()  # The parent process reports it once for all workers.
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
