"""The scikit-learn contract, once, for every estimator that trains a torch module."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from qml_classifier._checks import flag
from qml_classifier.engine.traced import Cost
from qml_classifier.models.blocks import blocks, by_blocks
from qml_classifier.models.logits import LogitClassifier
from qml_classifier.models.scaling import ClippedScaler
from qml_classifier.models.targets import indexed_labels
from qml_classifier.nn.circuit_module import CircuitModule, cost_between, hardware_cost, metered, total_cost
from qml_classifier.nn.devices import CPU, backend_on, device_of, on_cpu, seeded, usable_device
from qml_classifier.nn.tensors import as_tensor
from qml_classifier.training import TrainingOptions, train
from qml_classifier.training.checkpoint import UNENCODED_ROWS, Checkpoint
from qml_classifier.training.epochs import Loss
from qml_classifier.training.identity import digest

_FLOATS = [np.float64, np.float32]


class TrainableClassifier(LogitClassifier):
    """Trains a module that maps encoded rows to one logit for each class, by cross-entropy.

    A subclass's `__init__` stores every field of `TrainingOptions`, and `class_weight`, `callbacks`,
    `warm_start`, `random_state`, `device`, `backend`, `diff_method` and `shots`. It implements the abstract
    methods, and its circuits are `CircuitModule`s, so that those last four settings can change after `fit`.

    Attributes:
        classes_: The labels, sorted. Probability columns follow this order.
        module_: The trained torch module.
        history_: One record for each epoch of each restart; see `training.Run`.
        n_iter_: The epochs that the last call trained the kept weights for.
        training_cost_: The circuit `executions` and `shots` that training would have cost on hardware.
    """

    _architecture: tuple[str, ...] = ()
    """The parameters that a warm start may not change."""

    module_: nn.Module
    scaler_: ClippedScaler | None
    n_iter_: int
    _optimizer_state: tuple[Any, Any]  # The optimizer that `partial_fit` last used, and its state.
    _resumed_cost = Cost()  # What training cost before a checkpoint, which `module_` did not run.

    @abstractmethod
    def _build(self, X: NDArray, weight: NDArray | None) -> nn.Module:
        """Fit the preprocessing, `scaler_` included, and make the module for `self.classes_`, on the CPU."""

    @abstractmethod
    def _encode(self, X: NDArray) -> NDArray:
        """The module's input for these rows."""

    @abstractmethod
    def _start_points(self, random: np.random.RandomState) -> Sequence[Mapping[str, Tensor]]:
        """The entries of the module's `state_dict` to start from, for each restart."""

    def _admit(self, X: NDArray) -> None:
        """Refuse training rows that can only be predicted."""

    def _penalty(self) -> Tensor | float:
        """A term that is added once to the loss summed over the rows."""
        return 0.0

    def _finish(self, x: Tensor, y: Tensor, weight: NDArray | None) -> None:
        """Adjust the module after `fit` has trained it on these rows. `x` is on its device, and `y` on the CPU."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from new start points or, with `warm_start`, from the current weights."""
        resume = flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        return self._fit(X, y, sample_weight, classes=None, resume=resume, partial=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train one epoch at a constant learning rate, from the current weights and optimizer state.

        The first call needs every label in `classes`, and its rows fix the scaling.
        """
        resume = self.__sklearn_is_fitted__()
        if classes is None and not resume:
            raise ValueError("`classes` must list every label on the first call to `partial_fit`.")
        if self.class_weight == "balanced":
            raise ValueError('One batch cannot give `class_weight="balanced"`. Pass a weight for each label.')
        return self._fit(X, y, sample_weight, classes=classes, resume=resume, partial=True)

    @property
    def cost_(self) -> Cost:
        """The circuit `executions` and `shots` of training and of every prediction since."""
        check_is_fitted(self)
        return total_cost(hardware_cost(self.module_), self._resumed_cost)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. On a fitted model `device`, `backend`, `diff_method` and `shots` take effect at once."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            self._share_execution_settings(predicting=True)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_iter_")

    def __getstate__(self) -> dict[str, Any]:
        """With CPU data only. A copy's module goes to `device` when it is next used."""
        state = dict(super().__getstate__())
        if "module_" in state:
            state["_optimizer_state"] = on_cpu(self._optimizer_state)
            if device_of(self.module_) != CPU:
                state["module_"] = deepcopy(self.module_).cpu()
        return state

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, classes: Any, resume: bool, partial: bool) -> Self:
        usable_device(self.device)
        options = TrainingOptions(**{each.name: getattr(self, each.name) for each in fields(TrainingOptions)})
        if partial:
            options = replace(options, epochs=1, schedule="constant", validation_fraction=None, patience=None)
        if not resume and self.__sklearn_is_fitted__():
            del self.n_iter_  # A fit that fails must not pass for the one before it.
        X, y = validate_data(self, X, y, reset=not resume, dtype=_FLOATS)
        labels, index = indexed_labels(y)
        if classes is not None or not partial:
            self._fix_classes(labels if classes is None else unique_labels(classes), resume=resume)
        if strangers := set(labels.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"`y` has labels {sorted(strangers)} that are not in {self.classes_.tolist()}.")
        index = np.searchsorted(self.classes_, labels)[index]
        weight = self._weights(y, sample_weight)

        starts = None
        if resume:
            self._check_architecture()
        else:
            random = check_random_state(self.random_state)
            self._seed, self._optimizer_state = int(random.randint(2**31)), (None, None)
            self.module_ = self._build(X, weight)
            self._built_from = self._current_architecture()
            self.history_: list[dict[str, float]] = []
            self.training_cost_ = Cost()
            self.__dict__.pop("_resumed_cost", None)
            starts = self._start_points(random)[: 1 if partial else None]
        # The start points were drawn on the CPU, so they are the same on every device.
        device = self._share_execution_settings()

        self._check_rows(X)
        if weight is not None:
            X, index, weight = X[weight > 0], index[weight > 0], weight[weight > 0]
        self._admit(X)
        if resume and self.scaler_ is not None:
            self.scaler_.cover(X)
        x = torch.from_numpy(by_blocks(self._encode, X)).to(device)
        targets = torch.from_numpy(index)
        last_optimizer, state = self._optimizer_state
        settings = self._identity()
        # With `resume`, the encoding also depends on the rows of earlier calls.
        if not resume and any(isinstance(callback, Checkpoint) for callback in self.callbacks or ()):
            settings[UNENCODED_ROWS] = digest([as_tensor(X)])
        with metered(self.module_) as here:
            result = train(
                self.module_,
                self._loss(len(x), weight),
                x,
                targets,
                options,
                sample_weight=weight,
                starts=starts,
                callbacks=self.callbacks or (),
                optimizer_state=state if partial and last_optimizer == self.optimizer else None,
                seed=self._seed + len(self.history_),
                settings=settings,
            )
        if here != result.cost:
            self._resumed_cost = total_cost(self._resumed_cost, cost_between(here, result.cost))
        with seeded(self._seed), torch.no_grad(), metered(self.module_) as finishing:
            if not partial:
                self._finish(x, targets, weight)
        self.training_cost_ = total_cost(self.training_cost_, result.cost, finishing)
        self._optimizer_state = (self.optimizer, result.optimizer_state) if partial else (None, None)
        done = self.history_[-1]["epoch"] if self.history_ else 0
        self.history_ += [record | {"epoch": done + record["epoch"]} for record in result.history]
        self.n_iter_ = sum(record["restart"] == result.best_restart for record in result.history)
        return self

    def _identity(self) -> dict[str, Any]:
        """What a checkpoint must find unchanged. `random_state` stands for the seed and the start points."""
        settings = self.get_params(deep=False)
        for name in ("callbacks", "verbose", "warm_start"):
            del settings[name]
        del settings["device"]  # `train` compares its type, so that training can go on with another GPU.
        return settings | {"seed": None, "starts": None, "epochs trained before": len(self.history_)}

    def _loss(self, n_rows: int, weight: NDArray | None) -> Loss:
        reduction, total = ("mean", n_rows) if weight is None else ("none", float(weight.sum()))
        return lambda logits, y: cross_entropy(logits, y, reduction=reduction) + self._penalty() / total

    def _current_architecture(self) -> dict[str, str]:
        return {name: repr(getattr(self, name)) for name in self._architecture}

    def _check_architecture(self) -> None:
        for name, now in self._current_architecture().items():
            if now != self._built_from[name]:
                raise ValueError(
                    f"`{name}` has changed, so the weights belong to another circuit. "
                    "Start again with `fit` and `warm_start=False`."
                )

    def _share_execution_settings(self, *, predicting: bool = False) -> torch.device:
        """Pass on where and how to run, which `set_params` may have changed. Returns the module's device."""
        device = usable_device(self.device)
        if device != next(self.module_.parameters()).device:
            with torch.inference_mode(False):  # Weights that were moved in that mode could not train again.
                self.module_.to(device)
        backend = backend_on(device, self.backend)
        # Prediction takes no gradient, so a model that was trained by the adjoint method may have shots.
        diff_method = "best" if predicting and self.shots else self.diff_method
        for module in self.module_.modules():
            if isinstance(module, CircuitModule):
                module.backend, module.diff_method, module.shots = backend, diff_method, self.shots
        return device

    def _logits(self, X: Any) -> NDArray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=_FLOATS)
        self._check_rows(X)
        device = self._share_execution_settings(predicting=True)
        self.module_.eval()
        with seeded(self._prediction_seed(X)), torch.no_grad():
            logits = [self.module_(as_tensor(self._encode(rows)).to(device)) for rows in blocks(X)]
        return torch.cat(logits).cpu().double().numpy()

    def _check_rows(self, X: NDArray) -> None:
        """Refuse rows that cannot be encoded, while their positions in `X` are still known."""
