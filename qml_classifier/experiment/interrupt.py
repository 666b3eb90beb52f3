"""Ctrl-C during training: stop after the epoch, and keep the best weights."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qml_classifier.training.callbacks import EarlyStopping, Run


class Interrupt(EarlyStopping):
    """Once `requested`, pauses training and goes back to the epoch with the lowest loss."""

    needs_each_restart = False

    def __init__(self) -> None:
        super().__init__(patience=sys.maxsize)
        self.requested = False

    def on_epoch_end(self, run: Run) -> None:
        super().on_epoch_end(run)
        run.pause |= self.requested

    def on_end(self, run: Run) -> None:
        if run.pause:
            super().on_end(run)


@contextmanager
def catching_interrupt() -> Iterator[Interrupt]:
    """In this block the first Ctrl-C is a request, and a second one has its usual effect."""
    interrupt, usual = Interrupt(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield interrupt
        return

    def request(*_: Any) -> None:
        interrupt.requested = True
        signal.signal(signal.SIGINT, usual)
        print("\nStopping with the best model so far. Press Ctrl-C again to quit at once.", file=sys.stderr)

    signal.signal(signal.SIGINT, request)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, usual)
