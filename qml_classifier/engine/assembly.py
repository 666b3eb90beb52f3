"""From a tape whose values are numbered to a program and its readout."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from qml_classifier.engine import memory
from qml_classifier.engine.formula import Gather
from qml_classifier.engine.frontend.gates import Lowering, NodeSource
from qml_classifier.engine.frontend.tapes import apply_transforms
from qml_classifier.engine.fusion import prune
from qml_classifier.engine.memory import Arrays
from qml_classifier.engine.options import Options
from qml_classifier.engine.program import Amplitudes, Angle, Array, Program, Untraceable
from qml_classifier.engine.readout import Probe, Readout


class Trace(NamedTuple):
    """A traced circuit: `program` makes the columns from the two tables, and `readout` the outputs."""

    program: Program
    readout: Readout
    factors: Gather | None
    output_shape: tuple[int, ...]


class Target(NamedTuple):
    """Programs are for tensors with the dtype and device of `like`, and run on `arrays` as `options` say."""

    like: Tensor
    arrays: Arrays
    options: Options


class TableLayout(Protocol):
    """Where each node lies in the two tables. See `Formula`."""

    per_row: Any
    learned: Any
    column: Any

    def together(self, nodes: Array) -> tuple[bool, Array]: ...

    def gather(self, nodes: Array) -> Gather: ...


class LoweredTape:
    """The gates and measurements of `tape` after the transforms of `qnode`, for `target`.

    Raises:
        Untraceable: If they are no program.
        MemoryError: If the circuit is too wide.
    """

    def __init__(self, qnode: Any, tape: Any, source: NodeSource, target: Target) -> None:
        if tape.shots.has_partitioned_shots:
            raise Untraceable("it has a shot vector")
        self._has_shots, device_wires = bool(tape.shots), qnode.device.wires
        like, arrays = self._like, self._arrays = target.like, target.arrays
        try:
            tape = apply_transforms(qnode, tape)
            self.lowering = Lowering(tape, source, None if device_wires is None else list(device_wires))
            memory.require_states(len(self.lowering.wires), like.element_size(), arrays=arrays)
            self._outputs = self.lowering.flatten()
            self._blocks = [self.lowering.read(prepared.values) for prepared in self.lowering.prepared]
        except (MemoryError, Untraceable):
            raise
        except Exception as error:
            # Some decompositions fail although PennyLane's devices run the gate. They raise any real error again.
            raise Untraceable(f"PennyLane cannot decompose it ({error})") from error
        if target.options.shifts and any(getattr(output, "kind", "") == "state" for output in self._outputs):
            raise Untraceable("a state has neither shots nor a shift rule")

    def assemble(self, is_single: bool, lay_out: Callable[[Array], TableLayout]) -> Trace:
        """`lay_out` gets the nodes that the program reads. `is_single` is as from `build_tape`."""
        lowering = self.lowering
        readout = Readout(self._outputs, self._like, sorts=not self._arrays.is_host)
        read_nodes: list[Any] = [
            [],
            [node for node, _ in lowering.angles],
            lowering.bits,
            readout.factors,
            *self._blocks,
        ]
        layout = lay_out(np.concatenate(read_nodes).astype(np.intp))
        amplitudes = []
        for (_, n_wires, pad, normalize, validate), nodes in zip(
            lowering.prepared, self._blocks, strict=True
        ):
            per_row, columns = layout.together(nodes)
            learned, validate = bool(layout.learned[nodes].any()), validate or self._has_shots
            amplitudes.append(Amplitudes(n_wires, per_row, learned, columns, float(pad), normalize, validate))
        angles = [
            Angle(bool(layout.per_row[node]), bool(layout.learned[node]), int(layout.column[node]), scale)
            for node, scale in lowering.angles
        ]
        bits = tuple(int(layout.column[node]) for node in lowering.bits if layout.per_row[node])
        ops = tuple(prune([*lowering.gates, *readout.ops]))
        program = Program(len(lowering.wires), tuple(amplitudes), ops, tuple(angles), readout.n_columns, bits)
        factors = layout.gather(readout.factors) if len(readout.factors) else None
        is_scalar = is_single and not isinstance(self._outputs[0], Probe)
        return Trace(program, readout, factors, () if is_scalar else (readout.n_outputs,))
