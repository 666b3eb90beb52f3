"""What every quantum estimator does about its `device`."""

import warnings
from typing import Any, Self

import torch
from sklearn.base import BaseEstimator

from qml_classifier.nn.devices import usable_device


class PlacedEstimator(BaseEstimator):
    """A subclass's `__init__` stores `device`, which may change after `fit`. Its pickle holds CPU data only."""

    device: str | torch.device = "cpu"

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model refuses a `device` that is not there, and stays as it was."""
        if "device" in params and self.__sklearn_is_fitted__():
            usable_device(params["device"])
        super().set_params(**params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():  # One that has yet to train must not do so on the CPU unasked.
            try:
                usable_device(self.device)
            except ValueError:
                message = f"The device {str(self.device)!r} is not available, so the model now runs on 'cpu'."
                warnings.warn(message, stacklevel=2)
                self.device = "cpu"
