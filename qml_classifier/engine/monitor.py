"""Records which Python code a quantum function runs, with `sys.monitoring`."""

import contextlib
import functools
import gc
import re
import sys
import sysconfig
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from torch import nn

NUMERIC_PACKAGES = frozenset(
    {"autograd", "autoray", "networkx", "numpy", "pennylane", "qml_classifier", "scipy", "torch"}
)
_SUPPORT_PACKAGES = frozenset(
    {"cachetools", "opt_einsum", "packaging", "pennylane_lightning", "rustworkx", "typing_extensions"}
)
_RANDOM_NAME = re.compile("rand|rvs|sampl|shuffl|choice|uniform|normal|gauss", re.IGNORECASE)
_UNRESERVED_TOOL_IDS = (4, 3)
# Code below these frames runs during a trace, but not on behalf of the quantum function.
_INCIDENTAL_CALLERS = frozenset({"_find_and_load", "_showwarnmsg", "callHandlers", "__torch_dispatch__"})


@dataclass(eq=False)
class Execution:
    """What one thread ran inside `monitor_execution`.

    Attributes:
        user_code: The code outside the known libraries, with its global variables.
        modules: By id, the torch modules whose built-in methods ran, and so may have read any attribute.
        uses_entropy: Whether a random generator was seeded from the system.
        creates_random_state: Whether a NumPy `RandomState` was created. It takes entropy even if it has a seed.
        is_complete: False if other tools hold every `sys.monitoring` identifier, so that nothing was recorded.
    """

    user_code: dict[CodeType, dict[str, Any]] = field(default_factory=dict)
    modules: dict[int, nn.Module] = field(default_factory=dict)
    uses_entropy: bool = False
    creates_random_state: bool = False
    is_complete: bool = True

    def may_use_global_generators(self) -> bool:
        """Whether a change in NumPy's or Python's global generator is this code's doing, and not another thread's."""
        names = (name for code in self.user_code for name in (*code.co_names, *code.co_freevars))
        return threading.active_count() == 1 or any(map(_RANDOM_NAME.search, names))


class _ThreadState(threading.local):
    executions: tuple[Execution, ...] = ()


_thread_state = _ThreadState()
_lock = threading.Lock()
_active_executions: list[Execution] = []
"""Those of all threads. The last to end runs `_cleanup`."""
_cleanup = contextlib.ExitStack()


@functools.cache
def is_library(module_name: str | None) -> bool:
    """Whether a module belongs to the standard library or a numeric package, whose globals count as constants."""
    package = (module_name or "").partition(".")[0]
    if package in sys.stdlib_module_names:  # A user's own `profile.py` shadows the standard one.
        path = getattr(sys.modules.get(package), "__file__", None)
        directories = sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED") or sys.base_prefix
        return path is None or path.startswith(directories)
    return package in NUMERIC_PACKAGES or package in _SUPPORT_PACKAGES or package.startswith("namedtuple_")


@contextlib.contextmanager
def monitor_execution(execution: Execution) -> Iterator[None]:
    """Add the code that this thread runs to `execution`."""
    with _lock:
        if (tool_id := _acquire_tool_id()) is None:
            execution.is_complete = False
        elif not _active_executions:
            sys.monitoring.set_events(tool_id, sys.monitoring.events.PY_START)
            _cleanup.callback(sys.monitoring.set_events, tool_id, 0)
            if gc.isenabled():  # A collection would run the finalizers of unrelated objects.
                gc.disable()
                _cleanup.callback(gc.enable)
        _active_executions.append(execution)
    _thread_state.executions += (execution,)
    try:
        yield
    finally:
        _thread_state.executions = _thread_state.executions[:-1]
        with _lock:
            _active_executions.remove(execution)
            if not _active_executions:
                _cleanup.close()


@functools.cache
def _acquire_tool_id() -> int | None:
    for tool_id in _UNRESERVED_TOOL_IDS:
        if sys.monitoring.get_tool(tool_id) is None:
            sys.monitoring.use_tool_id(tool_id, "qml_classifier")
            sys.monitoring.register_callback(tool_id, sys.monitoring.events.PY_START, _record_call)
            return tool_id
    return None


def _record_call(code: CodeType, offset: int) -> Any:
    frame = sys._getframe(1)
    module_name = str(frame.f_globals.get("__name__"))
    is_module_method = module_name.startswith("torch.nn.") and code.co_varnames[:1] == ("self",)
    if is_library(module_name) and module_name != "random" and not is_module_method:
        return sys.monitoring.DISABLE
    for execution in _thread_state.executions:
        if is_module_method:
            owner = frame.f_locals["self"]
            if isinstance(owner, nn.Module) and code.co_name != "__getattr__":
                execution.modules[id(owner)] = owner
        elif code not in execution.user_code and not _is_incidental(frame):
            if module_name == "random":
                _record_entropy(execution, frame)
            else:
                execution.user_code[code] = frame.f_globals
    return None


def _record_entropy(execution: Execution, frame: FrameType) -> None:
    """Classify a call of a function in Python's `random`, which NumPy uses for entropy too."""
    name = frame.f_code.co_qualname
    if name.startswith("SystemRandom.") and frame.f_back and "RandomState" in frame.f_back.f_code.co_names:
        # SciPy's `check_random_state` creates one only for an integer seed.
        execution.creates_random_state |= frame.f_back.f_code.co_name != "check_random_state"
    elif name.startswith("SystemRandom.") or (name == "Random.seed" and frame.f_locals["a"] is None):
        execution.uses_entropy = True


def _is_incidental(frame: FrameType | None) -> bool:
    """Whether a frame between this one and the tracer is an import, a warning, a log handler or a dispatch mode."""
    while frame is not None and frame.f_globals.get("__name__") != f"{__package__}.tracing":
        if frame.f_code.co_name in _INCIDENTAL_CALLERS:
            return True
        frame = frame.f_back
    return False
