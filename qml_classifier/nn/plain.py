"""A model's circuit as plain PennyLane, for drawing, exporting and examining it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from qml_classifier.nn.tensors import as_tensor


@dataclass(frozen=True, eq=False)
class PlainCircuit:
    """`qnode(inputs(row), **weights)` is what the model measures for one row.

    It stands for the model as it is now. Ask again after further training.

    Attributes:
        qnode: An exact QNode on default.qubit, whatever back end the model has.
        weights: Float64 copies of the QNode's other arguments, by name.
        inputs: From what the model takes to what the QNode takes, in double precision. One row gives
            shape `(n_inputs,)`, and a table `(rows, n_inputs)`.
        n_inputs: The width of the QNode's `inputs`.
        name: Tells it from the model's other circuits. It holds none of the user's text.
    """

    qnode: Any
    weights: dict[str, Tensor]
    inputs: Callable[[Any], Tensor]
    n_inputs: int
    name: str = "circuit"

    def tape(self, inputs: Tensor) -> Any:
        """The gates and measurements for one row of the QNode's inputs."""
        return self._call(qml.workflow.construct_tape(self.qnode, level="user"), inputs)

    def wires(self, tape: Any) -> list[Any]:
        """The device's wires or, if it lists none, those of the tape: in order, if they are numbered from 0."""
        numbered = range(len(tape.wires))
        return list(self.qnode.device.wires or (numbered if set(tape.wires) == set(numbered) else tape.wires))

    def draw(self, row: Any = None, **options: Any) -> str:
        """The circuit for a row as text, or without one for inputs of π/2. `options` go to `qml.draw`."""
        example = torch.full((self.n_inputs,), torch.pi / 2, dtype=torch.float64)
        rows = torch.atleast_2d(example if row is None else self.inputs(row))
        if len(rows) != 1:
            raise ValueError(f"Expected one row, but got {len(rows)}. A circuit encodes one row.")
        options = {"level": "top", "show_matrices": False, "show_all_wires": True, **options}
        return str(self._call(qml.draw(self.qnode, **options), rows[0]))

    def _call(self, function: Callable[..., Any], inputs: Tensor) -> Any:
        try:
            return function(inputs=inputs, **self.weights)
        except IndexError:  # As in a `QuantumLayer`, the quantum function may index a batch axis.
            return function(inputs=inputs[None], **self.weights)


def plain_circuit(
    function: Callable[..., Any],
    wires: Any,
    weights: Mapping[str, Any],
    n_inputs: int,
    inputs: Callable[[Any], Any] = as_tensor,
) -> PlainCircuit:
    """The quantum function on `wires`, with copies of `weights`."""
    return PlainCircuit(
        # Without a seed, the device would draw one from NumPy's global generator.
        qml.QNode(function, qml.device("default.qubit", wires=wires, seed=None)),
        {name: _doubles(weight) for name, weight in weights.items()},
        lambda rows: _doubles(inputs(rows)),
        n_inputs,
    )


def _doubles(values: Any) -> Tensor:
    tensor = as_tensor(values).detach()
    return tensor.to("cpu", torch.promote_types(tensor.dtype, torch.float64), copy=True)
