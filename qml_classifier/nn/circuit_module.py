"""What modules built on one circuit share: execution settings that can change, and a count of their cost."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pennylane as qml
import torch
from torch import Tensor, nn

from qml_classifier._memory import state_fits
from qml_classifier.engine.blockwise import blockwise
from qml_classifier.engine.options import create_simulator_device
from qml_classifier.engine.traced import Cost
from qml_classifier.nn.layer import QuantumLayer
from qml_classifier.nn.plain import PlainCircuit, plain_circuit
from qml_classifier.nn.tensors import as_tensor

_BLOCK_ROWS = 8192


class CircuitModule(nn.Module):
    """A module whose own parameters are the weights of a circuit.

    `backend`, `diff_method` and `shots` are as for `QuantumLayer`. Reassign them to run the same weights
    in another way from the next call on.
    """

    n_features: Any

    def __init__(
        self, weight_names: tuple[str, ...], backend: Any, diff_method: str, shots: int | None
    ) -> None:
        super().__init__()
        self.backend, self.diff_method, self.shots = backend, diff_method, shots
        self._weight_names = weight_names
        # Not submodules, because they share this module's weights and would repeat them in `state_dict`.
        self._layers: dict[tuple[Any, ...], QuantumLayer] = {}
        self._cost_before_copy = Cost()

    def _circuit(self, n_features: int) -> tuple[Any, int]:
        """The quantum function for rows of this width, and its number of qubits."""
        raise NotImplementedError

    def circuit_inputs(self, x: Any) -> Tensor:
        """What `qnode` takes as `inputs` for these features."""
        return as_tensor(x)

    def layer(self) -> QuantumLayer:
        """The `QuantumLayer` that runs the circuit. Its `explain()` says how."""
        return self._layer(self.n_features)

    @property
    def qnode(self) -> Any:
        """The circuit as a plain QNode of one row of `circuit_inputs`, and the module's own weights by name."""
        return self.layer().qnode

    def draw(self, **options: Any) -> str:
        """The circuit and its angles as text, with every input at π/2. `options` go to `qml.draw`."""
        return self.plain().draw(**options)

    def plain(self, n_features: int | None = None) -> PlainCircuit:
        """The circuit as a plain QNode with its weights. `n_features` is for a module that takes any width."""
        width = self.n_features or n_features or 1
        weights = {name: getattr(self, name) for name in self._weight_names}
        n_inputs = self.circuit_inputs(torch.ones(width)).shape[-1]
        return plain_circuit(*self._circuit(width), weights, n_inputs, self.circuit_inputs)

    @property
    def cost(self) -> Cost:
        """The circuit executions and shots that the calls so far would have cost on hardware."""
        return total_cost(self._cost_before_copy, *(layer.cost for layer in self._layers.values()))

    def check_inputs(self) -> None:
        """See `qml_classifier.check_inputs`."""
        for layer in self._layers.values():
            layer.check_inputs()

    def _rows(self, x: Any) -> Tensor:
        """Features of shape `(..., n_features)`. Integers take the weights' dtype."""
        x = as_tensor(x)
        if x.shape[-1:] != (self.n_features,):
            raise ValueError(f"Expected `x` of shape (..., {self.n_features}), but got {tuple(x.shape)}.")
        return x if x.is_floating_point() else x.to(getattr(self, self._weight_names[0]).dtype)

    def _layer(self, n_features: int) -> QuantumLayer:
        weights = {name: getattr(self, name) for name in self._weight_names}
        # A mapping or a list cannot be a key, and `QuantumLayer` says better what is wrong with it.
        backend = repr(self.backend) if isinstance(self.backend, dict | list) else self.backend
        key = (n_features, backend, self.diff_method, repr(self.shots))
        if key not in self._layers:
            function, n_qubits = self._circuit(n_features)
            state_fits(n_qubits)
            self._layers[key] = QuantumLayer(
                qml.QNode(function, create_simulator_device(n_qubits)),
                {name: tuple(weight.shape) for name, weight in weights.items()},
                nn.init.zeros_,
                backend=self.backend,
                diff_method=self.diff_method,
                shots=self.shots,
            )
        layer = self._layers[key]
        for name, weight in weights.items():
            if getattr(layer, name) is not weight and isinstance(weight, nn.Parameter):
                setattr(layer, name, weight)
        return layer

    def _run(self, layer: QuantumLayer, inputs: Tensor) -> Tensor:
        weights = {name: getattr(self, name) for name in self._weight_names}
        if all(getattr(layer, name) is weight for name, weight in weights.items()):
            return layer(inputs)
        # `torch.func` and parametrizations put a plain tensor in the place of a parameter.
        return torch.func.functional_call(layer, weights, inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_layers": {}, "_cost_before_copy": self.cost}


def over_rows(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)`. Without a graph to keep, many rows on the CPU pass through it in blocks."""
    if x.ndim != 2 or len(x) <= _BLOCK_ROWS or torch.is_grad_enabled() or not x.is_cpu:
        return function(x)
    return blockwise(function, x, _BLOCK_ROWS)


def total_cost(*costs: Cost) -> Cost:
    """The sum, as a new `Cost`."""
    return Cost(sum(cost.executions for cost in costs), sum(cost.shots for cost in costs))


def hardware_cost(model: nn.Module) -> Cost:
    """The circuit executions and shots that all of the model's circuits would have cost so far."""
    return total_cost(
        *(part.cost for part in model.modules() if isinstance(part, CircuitModule | QuantumLayer))
    )


def check_inputs(model: nn.Module) -> None:
    """Wait for the GPU, and raise the error of any call of the model's circuits that had invalid inputs or weights.

    A training step on a GPU does not wait for its validation, so a later call raises the error. Call this after the
    last step, and after replays of a CUDA graph. On the CPU every call raises its own error, and this does nothing.

    Raises:
        ValueError: With the row and the cause, once for each failure.
    """
    for part in model.modules():
        if isinstance(part, CircuitModule | QuantumLayer):
            part.check_inputs()


def cost_between(before: Cost, after: Cost) -> Cost:
    """What was spent from one reading to a later one."""
    return Cost(after.executions - before.executions, after.shots - before.shots)


@contextmanager
def metered(model: nn.Module) -> Iterator[Cost]:
    """Gives a `Cost` that, once the block ends, holds what the model's circuits cost inside it."""
    before, spent = hardware_cost(model), Cost()
    yield spent
    vars(spent).update(vars(cost_between(before, hardware_cost(model))))


def class_scores(scores: list[Tensor]) -> Tensor:
    """One column for each class, from a score for each class or else one for the second of two."""
    return torch.stack([torch.zeros_like(scores[0]), *scores] if len(scores) == 1 else scores, -1)
