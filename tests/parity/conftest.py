import pytest

from tests.engine.oracle import BACKENDS

EXACT_SETTINGS = {
    **{
        f"{backend}-{method}": {"backend": backend, "diff_method": method}
        for backend in BACKENDS
        for method in ("adjoint", "parameter-shift")
    },
    "default.qubit-backprop": {"backend": "default.qubit", "diff_method": "backprop"},
    "default.qubit-parameter-shift": {"backend": "default.qubit", "diff_method": "parameter-shift"},
    "default.mixed": {"backend": "default.mixed"},
}


@pytest.fixture(params=EXACT_SETTINGS)
def exact(request):
    """The layer's keywords for each back end and exact gradient method."""
    return EXACT_SETTINGS[request.param]
