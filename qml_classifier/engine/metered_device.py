"""A PennyLane device that counts, seeds and size-checks each job of one layer call, in its backward pass too."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pennylane.devices.qubit.sampling import get_num_shots_and_executions
from torch import Tensor
from torch.utils._pytree import tree_map_only

from qml_classifier.engine.frontend.patches import executing
from qml_classifier.engine.randomness import draw_seed, get_generator, use_generator
from qml_classifier.engine.traced import Cost

_JOB_METHODS = ("execute", "execute_and_compute_derivatives", "execute_and_compute_vjp")


class MeteredDevice:
    """Forwards everything to `device`, and adds each job to `cost` as `qml.Tracker` counts it.

    Args:
        check_job: Gets the tapes of each job first, as the device's own preprocessing left them.
        reseeds: Whether each job draws the device's seed from the generator that is current now.

    Attributes:
        execution_count: The executions so far.
    """

    def __init__(
        self, device: Any, cost: Cost, check_job: Callable[[Sequence[Any]], None], reseeds: bool
    ) -> None:
        self.__device, self.__cost, self.__check_job = device, cost, check_job
        can_reseed = isinstance(getattr(device, "_rng", None), np.random.Generator)
        self.__generator = get_generator() if reseeds and can_reseed else None
        self.execution_count = 0

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # PennyLane tests devices with `isinstance`.
        return type(self.__device)

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.__device, name)
        return functools.partial(self.__submit, attribute) if name in _JOB_METHODS else attribute

    def __repr__(self) -> str:
        return repr(self.__device)

    def __submit(self, method: Callable[..., Any], tapes: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        self.__check_job(tapes)
        if self.__generator is not None and any(tape.shots for tape in tapes):
            with use_generator(self.__generator):
                self.__device._rng = np.random.default_rng(draw_seed())
        counts = [get_num_shots_and_executions(tape) for tape in tapes]
        with executing():
            results = method(tapes, *args, **kwargs)
        for execution_count, shot_count in counts:
            self.execution_count += execution_count
            self.__cost.executions += execution_count
            self.__cost.shots += shot_count
        if (
            getattr(args[0] if args else kwargs.get("execution_config"), "gradient_method", None)
            == "backprop"
        ):
            return results
        # default.mixed returns tensors, which PennyLane's shift rule for a variance cannot subtract from arrays.
        return tree_map_only(Tensor, lambda result: result.numpy(force=True), results)
