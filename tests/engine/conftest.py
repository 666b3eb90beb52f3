import pytest

from tests.engine.oracle import BACKENDS, KERNELS, ROUTES, cases


@pytest.fixture(params=cases([*BACKENDS, KERNELS]))
def backend(request):
    return request.param


@pytest.fixture(params=cases(ROUTES))
def make(request):
    """Builds a layer for each way that a circuit can run."""
    return ROUTES[request.param]
