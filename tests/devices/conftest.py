import sys

import pytest
import torch


def pytest_generate_tests(metafunc):
    """A test that takes `device` runs on CUDA or, in the process that has it, on the stand-in."""
    if "device" in metafunc.fixturenames:
        needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
        has_stand_in = "tests.devices.stand_in" in sys.modules
        metafunc.parametrize(
            "device", ["standin" if has_stand_in else pytest.param("cuda", marks=needs_cuda)]
        )
