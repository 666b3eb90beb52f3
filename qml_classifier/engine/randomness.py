"""The generator that shots and start points are drawn from: the current thread's own, or else torch's global one."""

import contextlib
import threading
from collections.abc import Iterator

import torch


class _ThreadState(threading.local):
    generator: torch.Generator | None = None


_thread_state = _ThreadState()


def get_generator() -> torch.Generator:
    """The CPU generator of the innermost `use_generator` in this thread, or torch's global one."""
    return _thread_state.generator or torch.default_generator


@contextlib.contextmanager
def use_generator(generator: torch.Generator) -> Iterator[None]:
    """Make `get_generator` return `generator` in this thread."""
    previous, _thread_state.generator = _thread_state.generator, generator
    try:
        yield
    finally:
        _thread_state.generator = previous


def draw_seed() -> int:
    """A seed from `get_generator`, so that `torch.manual_seed` or an estimator's `random_state` fixes the shots."""
    return int(torch.randint(2**62, (), generator=get_generator(), device="cpu"))
