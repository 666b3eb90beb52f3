import pytest

import qml_classifier as qc


@pytest.fixture
def titanic():
    return qc.load_dataset("titanic")
