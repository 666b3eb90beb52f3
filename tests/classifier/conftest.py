import json
from types import SimpleNamespace

import numpy as np
import pytest

import qml_classifier as qc


@pytest.fixture(scope="session")
def qsharp(reference_data):
    """Microsoft's two samples: their structures, start points and prepared rows."""
    folder = reference_data / "qsharp"
    samples = json.loads((folder / "samples.json").read_text())

    def sample(name, prepare):
        train, validation = (
            np.loadtxt(folder / f"{name}_{part}.csv", delimiter=",", skiprows=1)
            for part in ("train", "validation")
        )
        return SimpleNamespace(
            **samples[name],
            train=(prepare(train[:, :-1]), train[:, -1].astype(int)),
            validation=(prepare(validation[:, :-1]), validation[:, -1].astype(int)),
        )

    return {"half_moons": sample("half_moons", qc.product_kernel), "wine": sample("wine", np.asarray)}
