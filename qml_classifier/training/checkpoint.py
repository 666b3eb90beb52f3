"""The file that training goes on from after it was stopped, and how often it is written."""

import io
import json
import os
import pickle
import time
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from qml_classifier._checks import number
from qml_classifier._files import replacing
from qml_classifier.nn.devices import on_cpu
from qml_classifier.training.callbacks import Callback
from qml_classifier.training.identity import differences

_FORMAT = "qml-classifier checkpoint 1"
UNENCODED_ROWS = "unencoded x"
"""The identity key for the digest of an estimator's rows. Their encoding, `x`, rounds differently with other
library versions or processors, so `x` may differ where this digest does not."""
_LEAST_SECONDS = 1.0
_WORK_PER_WRITE = 100
"""By default, training runs for this many times as long as the last write took."""


class Checkpoint(Callback):
    """Keeps the state of training in a file. If the file is there already, training goes on from it.

    It then ends with the weights, history and cost that it would have had without a break. The file of a
    finished training gives its result at once, and that of other rows or settings is refused. The file is
    replaced in one step, and holds no code and only CPU tensors. If it cannot be written, training goes on
    with a warning.

    Args:
        path: The file.
        interval: Seconds between writes; 0 writes after every step. By default one second, or as many
            more as keep writing to 1% of the time.

    Attributes:
        earlier_seconds: How long the last training had run before it was resumed.
    """

    needs_each_restart = False

    def __init__(self, path: str | os.PathLike[str], interval: float | None = None) -> None:
        self.path = Path(path).expanduser()
        self.interval = interval if interval in (None, 0) else number("interval", interval, above=0)
        self.earlier_seconds = 0.0
        self._next_write, self._is_failing = 0.0, False

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_write

    def read(self, identity: Mapping[str, Any]) -> dict[str, Any] | None:
        """What was last written for the training that `identity` describes, or None if there is no file."""
        self._next_write = 0.0
        if not self.path.exists():
            return None
        contents = self._load()
        stored, current = dict(contents["identity"]), dict(identity)
        stored_rows, current_rows = stored.pop(UNENCODED_ROWS, None), current.pop(UNENCODED_ROWS, None)
        is_unverified = False
        if current_rows is not None and stored_rows in (None, current_rows):
            is_unverified = stored_rows is None and stored["x"] != current["x"]
            stored["x"] = current["x"]
        if changes := differences(stored, current):
            raise ValueError(
                f"The checkpoint {self.path} is of another training: {'; '.join(changes)}. "
                "Undo that to resume. To train afresh, remove the file or name another."
            )
        if is_unverified:
            warnings.warn(
                f"The checkpoint {self.path} is from an earlier version, which recorded `x` only after encoding, "
                "and the encoded values differ. Other library versions cause that by rounding, so training "
                "resumes. If the features have changed, remove the file and train again.",
                stacklevel=2,
            )
        return contents["state"]

    def write(self, identity: Mapping[str, Any], state: Mapping[str, Any]) -> None:
        start = time.monotonic()
        try:
            self._store(identity, state)
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                message = f"Cannot write the checkpoint {self.path}: {error.strerror or error}."
                warnings.warn(f"{message} Training goes on, and so do attempts to write it.", stacklevel=2)
            self._is_failing = True
        now = time.monotonic()
        usual = max(_LEAST_SECONDS, _WORK_PER_WRITE * (now - start))
        self._next_write = now + (usual if self.interval is None else self.interval)

    def _store(self, identity: Mapping[str, Any], state: Mapping[str, Any]) -> None:
        contents = io.BytesIO()  # Writing to a disk that fills up, torch would raise a `RuntimeError`.
        torch.save({"format": _FORMAT, "identity": identity, "state": on_cpu(state)}, contents)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as scratch:
            scratch.write_bytes(contents.getbuffer())
            if strangers := torch.serialization.get_unsafe_globals_in_checkpoint(scratch):
                raise ValueError(
                    "A checkpoint holds only tensors, numbers, texts and containers of those, but the state "
                    f"of the model, the optimizer or a callback needs {', '.join(sorted(strangers))}."
                )

    def _load(self) -> dict[str, Any]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                is_whole = archive.testzip() is None  # torch does not check the sums.
            contents = torch.load(self.path, weights_only=True) if is_whole else None
        except (zipfile.BadZipFile, pickle.UnpicklingError, EOFError, RuntimeError, ValueError):
            contents = None
        if not isinstance(contents, dict) or contents.get("format") != _FORMAT:
            raise ValueError(
                f"{self.path} is damaged, or is no checkpoint of this version of qml-classifier. "
                "Move it away to train afresh."
            )
        return contents


def pack_records(records: list[Any]) -> str:
    """A history as JSON, which keeps floats exact and is far quicker to store than thousands of objects."""

    def listed(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise ValueError(f"A checkpoint cannot hold the {type(value).__name__} in `run.history`.")
        return value.tolist()

    return json.dumps(records, default=listed)
