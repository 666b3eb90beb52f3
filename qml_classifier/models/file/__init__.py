"""The model file: fitted estimators as data, with no pickle and no code. `docs/model-file.md` has the format."""

import os
from pathlib import Path
from typing import Any

import torch
from sklearn.base import BaseEstimator

from qml_classifier._files import replacing
from qml_classifier.models.file import bayes_kinds, circuit_kinds, preprocessing_kinds
from qml_classifier.models.file.archive import ModelFileError, read_archive, write_archive
from qml_classifier.models.file.record import RecordReader, RecordWriter, require
from qml_classifier.models.file.values import Unstorable
from qml_classifier.nn.devices import CPU, usable_device

__all__ = ["ModelFileError", "load", "save"]

KINDS = circuit_kinds.KINDS | bayes_kinds.KINDS | preprocessing_kinds.KINDS
RUN_FOLDER_FILE = "model.qmlc"
_INCONSISTENCIES = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator or pipeline, with its preprocessing, column names and labels.

    The new file is read back, and only then takes the place of any old one, in one step.

    Raises:
        ModelFileError: If the model is not fitted, or holds code or a class that the format lacks.
    """
    if not isinstance(model, BaseEstimator):
        is_module = hasattr(model, "state_dict")
        raise ModelFileError(
            f"`save(model, path)` takes a fitted estimator, but got a {type(model).__name__}."
            + " For a torch module, use `torch.save(module.state_dict(), path)`." * is_module
        )
    writer = RecordWriter(KINDS)
    try:
        record = writer(model)
    except (Unstorable, ValueError) as error:
        raise ModelFileError(f"Cannot save the model: {error}") from None
    with replacing(Path(path).expanduser()) as scratch:
        write_archive(scratch, record, writer.members)
        _rebuild(*read_archive(scratch), "Cannot save the model, because it would not load again")


def load(path: str | os.PathLike[str], *, device: str | torch.device = "cpu") -> Any:
    """The estimator in a model file, or in a run folder. Nothing in the file is run as code.

    It runs on `device`, wherever it was trained.

    Raises:
        ModelFileError: If the file is truncated, damaged, foreign, newer or inconsistent.
    """
    is_cpu = usable_device(device) == CPU
    file = Path(path).expanduser()
    if file.is_dir():
        file /= RUN_FOLDER_FILE
    model = _rebuild(*read_archive(file), f"{file} does not hold a consistent model")
    if not is_cpu:
        model.set_params(**{name: device for name in model.get_params() if name.split("__")[-1] == "device"})
    return model


def _rebuild(record: Any, members: dict[str, bytes], failure: str) -> Any:
    try:
        model = RecordReader(KINDS, members)(record)
        require(isinstance(model, BaseEstimator), "there is no estimator in it")
    except (*_INCONSISTENCIES, MemoryError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(f"{failure}: {cause}.") from error
    return model
