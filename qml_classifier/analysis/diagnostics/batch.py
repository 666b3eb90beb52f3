"""Runs one circuit for many draws of its inputs and weights at once: each draw is a row for the engine."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qml_classifier._checks import choice, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.analysis.diagnostics.result import NotApplicable
from qml_classifier.analysis.diagnostics.subject import Subject
from qml_classifier.engine.frontend.tapes import measuring_state
from qml_classifier.engine.memory import require_states
from qml_classifier.engine.options import OWN_SIMULATORS
from qml_classifier.nn.layer import QuantumLayer

_BLOCK_AMPLITUDES = 2**20


class Batch:
    """A *table* has a row for each draw: the circuit's inputs, and then its weights, flattened in order.

    Attributes:
        random: The source of every draw.
        tape: The circuit for a typical row.
        wires: Its wires, in the order of a state's bits.
    """

    def __init__(self, subject: Subject, seed: int, backend: str | None) -> None:
        if backend is not None:
            choice("backend for a diagnostic", backend, [*filter(None, OWN_SIMULATORS)])
        self.subject, self._backend = subject, backend
        self.random, circuit = np.random.default_rng(whole("seed", seed, 0)), subject.circuit
        self.n_inputs = circuit.n_inputs
        self.n_weights = sum(weight.numel() for weight in circuit.weights.values())
        (row,) = subject.draw_inputs(self.random, 1)
        if row.is_complex():
            raise NotApplicable(
                "The sampled diagnostics take real inputs, but `X` is complex. Leave `X` out."
            )
        self.tape = circuit.tape(row.detach().requires_grad_())
        for op in self.tape.operations:
            if isinstance(op, qml.ops.MidMeasure | qml.operation.Channel):
                raise NotApplicable(
                    f"The diagnostics need a pure state, which the circuit's {op.name} spoils."
                )
        self.wires = circuit.wires(self.tape)
        require_states(len(self.wires), torch.float64.itemsize)

    def require_weights(self, what: str) -> None:
        if not self.n_weights:
            raise NotApplicable(f"The circuit has no weights, so it has no {what}.")

    def table(self, n_rows: int, *, random_weights: bool = True, spread: float | None = None) -> Tensor:
        """Typical inputs, beside the circuit's own weights or ones from `weights`."""
        fits_in_memory(f"Holding {n_rows:,} samples", 32 * n_rows * (self.n_inputs + self.n_weights + 1))
        inputs = self.subject.draw_inputs(self.random, n_rows)
        return self.beside(inputs, self.weights(n_rows, spread) if random_weights else None)

    def beside(self, inputs: Tensor, weights: Tensor | None = None) -> Tensor:
        """The table of these inputs. By default with the circuit's own weights."""
        if weights is None:
            own = self.subject.circuit.weights.values()
            weights = torch.cat([inputs.new_empty(0), *(weight.flatten() for weight in own)])
        return torch.cat([inputs, weights.expand(len(inputs), -1)], dim=1)

    def weights(self, n_rows: int, spread: float | None = None) -> Tensor:
        """Uniform on [0, 2π), or normal about 0 with the standard deviation `spread`."""
        shape, random = (n_rows, self.n_weights), self.random
        return torch.from_numpy(
            random.normal(0, spread, shape) if spread else random.uniform(0, math.tau, shape)
        )

    def blocks(self, table: Tensor) -> Iterator[Tensor]:
        """Runs of rows whose states take a bounded amount of memory."""
        return iter(table.split(max(_BLOCK_AMPLITUDES >> len(self.wires), 1)))

    def states(self, table: Tensor) -> Tensor:
        """Shape `(rows, 2**n_qubits)`. Pass it `blocks`."""
        return self._state_layer(table)

    def outputs(self, table: Tensor) -> Tensor:
        """What is measured, shape `(rows, n_outputs)`. A state counts as its fidelity with one random state."""
        outputs = self._output_layer(table).reshape(len(table), -1)
        return (outputs @ self._reference).abs().square() if outputs.is_complex() else outputs

    def gradients(self, table: Tensor, costs: Callable[[Tensor], Tensor]) -> Tensor:
        """Each row's derivatives of `costs(outputs)`, shape `(rows, n_costs, width of the table)`."""
        found = []
        with torch.inference_mode(False), torch.enable_grad():
            for block in self.blocks(table):
                rows = block.clone().requires_grad_()
                # Rows do not affect each other, so the gradient of a sum holds each row's own.
                totals = costs(self.outputs(rows)).sum(0) + 0 * rows.sum()
                slopes = [torch.autograd.grad(total, rows, retain_graph=True)[0] for total in totals]
                found.append(torch.stack(slopes, dim=1))
        return torch.cat(found)

    def random_states(self, n_amplitudes: int) -> Tensor:
        """One column of complex normal numbers."""
        return torch.view_as_complex(torch.from_numpy(self.random.normal(size=(n_amplitudes, 1, 2))))

    @cached_property
    def _reference(self) -> Tensor:
        state = self.random_states(2 ** len(self.wires))
        return state / state.norm()

    @cached_property
    def _output_layer(self) -> QuantumLayer:
        return QuantumLayer(self._qnode(), {}, backend=self._backend)

    @cached_property
    def _state_layer(self) -> QuantumLayer:
        return QuantumLayer(measuring_state(self._qnode()), {}, backend=self._backend)

    def _qnode(self) -> Any:
        circuit, n_inputs = self.subject.circuit, self.n_inputs
        function, shapes = circuit.qnode.func, {name: w.shape for name, w in circuit.weights.items()}
        sizes = [shape.numel() for shape in shapes.values()]

        def with_weights_in_the_row(inputs: Tensor) -> Any:
            parts = inputs.reshape(-1)[n_inputs:].split(sizes) if sizes else ()
            weights = {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
            return function(inputs=inputs[..., :n_inputs], **weights)

        qnode = qml.QNode(with_weights_in_the_row, qml.device("default.qubit", wires=self.wires, seed=None))
        qnode.compile_pipeline.extend(circuit.qnode.compile_pipeline)
        return qnode


def split_off(states: Tensor, qubits: list[int]) -> Tensor:
    r"""Each state as the matrix $M$ for which $M M^\dagger$ is the density matrix of `qubits`."""
    n_qubits = states.shape[1].bit_length() - 1
    axes = states.reshape(len(states), *[2] * n_qubits)
    axes = axes.movedim([1 + qubit for qubit in qubits], list(range(1, 1 + len(qubits))))
    return axes.reshape(len(states), 2 ** len(qubits), -1)
