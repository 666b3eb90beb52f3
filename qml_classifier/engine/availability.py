"""Whether pennylane-lightning has a binary for this Python, and the default back end that follows from it."""

import functools
import sys
from importlib import import_module

LIGHTNING_BACKEND, FUSED_BACKEND = "lightning.qubit", "fused"
_LIGHTNING_BINARY = "pennylane_lightning.lightning_qubit_ops"

_is_fallback_reported = False


@functools.cache
def find_lightning_error() -> str | None:
    """Return why lightning's binary cannot be imported, or None if it can."""
    try:
        import_module(_LIGHTNING_BINARY)
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == _LIGHTNING_BINARY:
            major, minor = sys.version_info[:2]
            return f"pennylane-lightning has no binary for Python {major}.{minor} on this platform"
        return f"the binary of pennylane-lightning does not load ({' '.join(str(error).split())})"
    return None


def get_default_backend() -> str:
    """Return the simulator that `backend=None` selects on the CPU."""
    return LIGHTNING_BACKEND if find_lightning_error() is None else FUSED_BACKEND


def check_lightning_available() -> None:
    """Raise a `ValueError` that names the cause if `backend="lightning.qubit"` cannot run."""
    if cause := find_lightning_error():
        raise ValueError(
            f'`backend` is "{LIGHTNING_BACKEND}", but {cause}. Leave `backend` unset, set it to '
            f'"{FUSED_BACKEND}", or use a Python version that has the binary, such as 3.14.'
        )


def report_backend_fallback() -> None:
    """If the default back end is `fused`, print the cause on standard error, once for each process."""
    if not _is_fallback_reported and (cause := find_lightning_error()):
        suppress_fallback_report()
        print(f'The default back end is "{FUSED_BACKEND}", because {cause}.', file=sys.stderr)


def suppress_fallback_report() -> None:
    """Make `report_backend_fallback` print nothing in this process."""
    global _is_fallback_reported
    _is_fallback_reported = True
