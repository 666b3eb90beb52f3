"""What the results of all diagnostics share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from qml_classifier.analysis.plots import new_axes


class NotApplicable(ValueError):
    """The diagnostic has no meaning for this subject."""


@dataclass(frozen=True, eq=False)
class Result(ABC):
    """Numbers, a sentence and a plot. Fields that `repr` leaves out hold every sample, and stay out of JSON."""

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw on `ax`, or on a new pyplot figure, and return the axes."""
        ax = new_axes(ax)
        self._draw(ax)
        return ax

    def as_json(self) -> dict[str, Any]:
        """The numbers as values that JSON can hold, and the sentence under `summary`."""
        values = {each.name: _plain(getattr(self, each.name)) for each in fields(self) if each.repr}
        return values | {"summary": str(self)}


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("records")
    return value.tolist() if isinstance(value, np.ndarray) else value
