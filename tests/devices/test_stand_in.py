"""Runs the tests that take a `device` on a second device that needs no GPU."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_on_a_stand_in_device():
    arguments = [
        "-p",
        "tests.devices.stand_in",
        "-p",
        "no:cacheprovider",
        "-q",
        "--tb=short",
        "-k",
        "standin",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", str(HERE), *arguments],
        cwd=HERE.parents[1],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout
