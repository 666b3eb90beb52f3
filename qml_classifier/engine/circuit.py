"""The engine's front door: a QNode that runs on batches."""

import functools
from collections.abc import Mapping
from typing import Any, NoReturn

import pennylane as qml
import torch
from torch import Tensor

from qml_classifier._checks import whole
from qml_classifier.engine.copying import Portable
from qml_classifier.engine.frontend.setup import set_up_pennylane
from qml_classifier.engine.frontend.tapes import measuring_state
from qml_classifier.engine.metric import fubini_study
from qml_classifier.engine.options import Options
from qml_classifier.engine.randomness import get_generator, use_generator
from qml_classifier.engine.route import Route
from qml_classifier.engine.seeds import find_own_seed
from qml_classifier.engine.traced import Cost

_MOST_SHOTS = 10**15


class Circuit:
    """A QNode with the argument `input_name` and weights of `shapes`, traced on first use."""

    input_name = "inputs"

    def __init__(
        self,
        qnode: Any,
        shapes: Mapping[str, tuple[int, ...]],
        backend: Any,
        diff_method: Any,
        shots: int | None,
        input_name: str = "inputs",
    ) -> None:
        shots = None if shots is None else whole("shots", shots)
        if shots and shots > _MOST_SHOTS:
            raise ValueError(
                f"`shots` may be at most {_MOST_SHOTS:,}, but is {shots}. None gives exact results."
            )
        self.shapes, self.backend, self.diff_method, self.shots = dict(shapes), backend, diff_method, shots
        self.input_name, self._portable = input_name, Portable(qnode)
        self.cost = Cost()
        self._routes: dict[Any, Route] = {}
        self._latest: Any = None
        # A bad setting is refused now, and not at the first call. A drawn seed is recognised only soon after.
        _ = self.options, self._own_seed

    @property
    def qnode(self) -> Any:
        return self._portable.qnode

    @functools.cached_property
    def _qnode(self) -> Any:
        """With the layer's shots, or else its own, or else those of a device that is given as `backend`."""
        set_up_pennylane()  # Here, since an unpickled circuit does not run `__init__`.
        shots = self.shots or (None if self.qnode.shots else getattr(self.backend, "shots", None))
        return self.qnode.update_shots(shots) if shots else self.qnode

    @functools.cached_property
    def options(self) -> Options:
        return Options.resolve(self._qnode, self.backend, self.diff_method)

    @functools.cached_property
    def has_shot_vector(self) -> bool:
        return bool(self._qnode.shots.has_partitioned_shots)

    @functools.cached_property
    def _own_seed(self) -> int | None:
        """That of a device which is given as `backend`, or else that of the QNode's."""
        if not self.options.shots:
            return None
        return find_own_seed(self.backend if hasattr(self.backend, "execute") else self.qnode.device)

    @functools.cached_property
    def _generator(self) -> torch.Generator | None:
        return None if self._own_seed is None else torch.Generator().manual_seed(self._own_seed)

    @functools.cached_property
    def _is_plain(self) -> bool:
        return self._own_seed is None and self.options.diff_method is not None

    def route(self, sample_shape: tuple[int, ...], like: Tensor) -> Route:
        """The route for samples of `sample_shape`, with the dtype and device of `like`."""
        key = sample_shape, like.dtype, like.device
        route = self._routes.get(key)
        if route is None or not (route.calls_left and route.guards.hold()):
            if like.is_cuda and torch.cuda.is_current_stream_capturing():
                raise RuntimeError(
                    "A CUDA graph cannot capture the tracing of a circuit. Run one training step before the capture, "
                    "with the same number of features, dtype and device."
                )
            if route is None:
                shapes = {self.input_name: tuple(sample_shape), **self.shapes}
                keeps_seed = self._own_seed is not None and self.options.device in (
                    self.backend,
                    self.qnode.device,
                )
                route = self._routes[key] = Route(
                    self._qnode, shapes, like, self.options, self.cost, keeps_seed
                )
            else:
                route.refresh()
        self._latest = key
        return route

    def run(self, sample_shape: tuple[int, ...], rows: Tensor, weights: list[Tensor]) -> Tensor:
        """The outputs for `rows`, each of which is a flattened sample."""
        route = self.route(sample_shape, rows)
        route.calls_left -= 1
        if self._is_plain:
            return route.run(rows, weights)
        with use_generator(self._generator or get_generator()):
            outputs = route.run(rows, weights)
        if self.options.diff_method is None and outputs.requires_grad:
            outputs.register_hook(_refuse_gradient)
        return outputs

    def check_inputs(self) -> None:
        """Wait for the calls on a GPU, and raise the error of the first whose inputs or weights were invalid."""
        for route in self._routes.values():
            route.check_inputs()

    def latest_route(self) -> Route | None:
        if self._latest is None:
            return None
        sample_shape, dtype, device = self._latest
        return self.route(sample_shape, torch.empty(0, dtype=dtype, device=device))

    def metric_tensor(self, sample_shape: tuple[int, ...], rows: Tensor, weights: list[Tensor]) -> Tensor:
        """See `QuantumLayer.metric_tensor`. On hardware, each distinct entry takes a circuit for each row."""
        rows = rows.double()
        metric = fubini_study(
            functools.partial(self._states.run, sample_shape), rows, [w.to(rows) for w in weights]
        )
        self.cost.add(len(rows) * len(metric) * (len(metric) + 1) // 2, self.options.shots)
        return metric

    @functools.cached_property
    def _states(self) -> "Circuit":
        """The same gates, run exactly and without noise, with the state as their output."""
        qnode = qml.QNode(self.qnode.func, qml.device("default.qubit", seed=None))
        qnode.compile_pipeline.extend(self.qnode.compile_pipeline)
        return Circuit(
            measuring_state(qnode),
            self.shapes,
            "fused" if self.backend == "fused" else None,
            "best",
            None,
            self.input_name,
        )

    def __getstate__(self) -> dict[str, Any]:
        # The rest is rebuilt on first use, when an object that owns the quantum function is whole again.
        state = {
            key: value for key, value in vars(self).items() if key not in ("_qnode", "options", "_states")
        }
        return state | {"_routes": {}}


def _refuse_gradient(cotangent: Tensor) -> NoReturn:
    raise RuntimeError(
        "The QNode has diff_method=None, so it has no gradient. Give it or the layer a `diff_method`."
    )
