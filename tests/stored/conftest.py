import json
import shutil

import pytest

from tests.stored.cases import SAMPLE_DIRECTORY, TABLE_FILE


@pytest.fixture(scope="session")
def expected_results():
    """The results that the version which wrote the samples gave for them."""
    return json.loads((SAMPLE_DIRECTORY / "expected.json").read_text())


@pytest.fixture
def copy_sample(tmp_path):
    """Copies a stored run or sweep directory, with the table that its `data.path` names."""

    def copy_directory(name):
        directory = shutil.copytree(SAMPLE_DIRECTORY / name, tmp_path / "sample")
        shutil.copy(SAMPLE_DIRECTORY / TABLE_FILE, directory)
        return directory

    return copy_directory
