"""From a PennyLane tape to the gates of a program."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
import pennylane as qml
from pennylane.measurements import ProbabilityMP, StateMP
from pennylane.ops import Adjoint, Controlled, Evolution, Prod
from torch import Tensor

from qml_classifier.engine.frontend.measurements import MAX_MATRIX_WIRES, Measurements
from qml_classifier.engine.frontend.tapes import as_constant, as_prepared, decompose_gate, split_preparations
from qml_classifier.engine.program import (
    PAULI,
    Array,
    Controls,
    Fixed,
    Gate,
    Rotation,
    Untraceable,
    Wires,
    around_z,
    rotation_matrix,
)
from qml_classifier.engine.readout import Moment, Probe

_WORDS = {qml.RX: "X", qml.RY: "Y", qml.RZ: "Z", qml.IsingXX: "XX", qml.IsingYY: "YY", qml.IsingZZ: "ZZ"}
_MATRICES = (qml.QubitUnitary, qml.DiagonalQubitUnitary, qml.BlockEncode)
_NO_EFFECT = (qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot)


class NodeSource(Protocol):
    """Numbers the values that a tape's gates read.

    Attributes:
        folds_constants: Whether constant angles become matrices. Otherwise they get nodes, so that the program
            does not depend on their values.
    """

    folds_constants: bool

    def follows(self, value: Any) -> bool:
        """Whether `value`, or anything in it, depends on the inputs or weights."""

    def nodes(self, value: Any) -> Array: ...


class Lowering:
    """Flattens one tape whose values `recorder` numbers.

    Attributes:
        wires: The number of each wire label. Amplitude-encoded wires come first.
        prepared: The amplitude encodings of the first wires.
        angles: For each rotation, the node of its angle and a scale.
        bits: Nodes that set a basis state.
        seen: Each tensor that the program reads, with its nodes.
    """

    def __init__(self, tape: Any, recorder: NodeSource, device_wires: Sequence[Hashable] | None) -> None:
        self._recorder = recorder
        self.gates: list[Gate] = []
        self.angles: list[tuple[int, float]] = []
        self.bits: list[int] = []
        self.seen: list[tuple[Tensor, Array]] = []
        self._tape = tape
        self._all_wires = device_wires or _standard_order(tape)
        unknown = [wire for wire in tape.wires if wire not in self._all_wires]
        if unknown:
            raise qml.exceptions.WireError(f"The circuit uses wires {unknown} that its device does not have.")

        leading, self._operations = split_preparations(tape.operations, _is_real_state)
        for op in leading:
            self._refuse_broadcast(op, op.batch_size not in (None, 1))
        self.prepared = [as_prepared(op) for op in leading]
        labels = [wire for op in leading for wire in op.wires]
        self._measurements = Measurements(self._all_wires, self._numbers, recorder.follows, self.read)
        self._reads_state = [type(measurement) for measurement in tape.measurements] == [StateMP]
        reads_all = any(isinstance(m, ProbabilityMP | StateMP) and not m.wires for m in tape.measurements)
        labels += [wire for wire in self._all_wires if reads_all or wire in tape.wires]
        self.wires = {label: number for number, label in enumerate(dict.fromkeys(labels))}

    def flatten(self) -> list[Moment | Probe]:
        """Fill in the gates, and return what each measurement reads."""
        with qml.QueuingManager.stop_recording():
            for op in self._operations:
                self._gate(op, (), inverse=False)
            if self._reads_state:
                wires = self._numbers(self._all_wires)
                return [Probe(wires, "Z" * len(wires), "state")]
            return [self._measurements.output(measurement) for measurement in self._tape.measurements]

    def read(self, value: Any) -> Array:
        """The nodes of a value, flattened."""
        nodes = self._recorder.nodes(value).ravel()
        if self._recorder.follows(value):
            self.seen.append((value, nodes))
        return nodes

    def _numbers(self, labels: Sequence[Hashable]) -> Wires:
        # A decomposition may borrow work wires that the tape does not list.
        return tuple(self.wires.setdefault(label, len(self.wires)) for label in labels)

    def _gate(self, op: Any, controls: Controls, inverse: bool) -> None:
        sign, varies = -1.0 if inverse else 1.0, self._recorder.follows(op.data)
        if isinstance(op, _NO_EFFECT):
            return
        if isinstance(op, qml.ops.MidMeasure | qml.ops.Conditional):
            raise Untraceable("it measures in mid-circuit")
        if isinstance(op, Controlled):
            added = zip(self._numbers(op.control_wires), map(bool, op.control_values), strict=True)
            self._gate(op.base, controls + tuple(added), inverse)
        elif isinstance(op, Adjoint):
            self._gate(op.base, controls, not inverse)
        elif isinstance(op, qml.GlobalPhase):
            self._rotate(op, op.data[0], "", (), controls, 2 * sign)
        elif isinstance(op, qml.PhaseShift) and (controls or self._reads_state):
            self._rotate(op, op.data[0], "", (), (*controls, (self._numbers(op.wires)[0], True)), -2 * sign)
        elif word := _pauli_word(op):
            self._rotate(op, op.data[0], word, self._numbers(op.wires), controls, sign)
        elif isinstance(op, Evolution) and (single := self._measurements.single_word(op.base)):
            probe, weight = single
            self._rotate(op, op.data[0], str(probe.basis), probe.wires, controls, 2 * sign * weight)
        elif isinstance(op, qml.SelectPauliRot):
            *selectors, target = self._numbers(op.wires)
            for index, values in enumerate(itertools.product((False, True), repeat=len(selectors))):
                chosen = controls + tuple(zip(selectors, values, strict=True))
                self._rotate(
                    op, op.data[0][..., index], op.hyperparameters["rot_axis"], (target,), chosen, sign
                )
        elif isinstance(op, qml.BasisState) and varies:
            self._set_bits(op, controls)
        elif isinstance(op, qml.StatePrep) or (varies and isinstance(op, qml.MottonenStatePreparation)):
            self._prepare_by_gates(op, controls, inverse)
        elif varies and isinstance(op, _MATRICES):
            raise Untraceable(f"the matrix of its {op.name} depends on the inputs or weights")
        elif not varies and op.has_matrix and _prefers_matrix(op) and not self._has_angle_nodes(op):
            matrix = as_constant(qml.matrix(op))
            self._refuse_broadcast(op, matrix.size > 4 ** len(op.wires))
            matrix = matrix.reshape(matrix.shape[-2:]).astype(complex)
            if not np.allclose(matrix @ matrix.conj().T, np.eye(len(matrix)), atol=1e-5):
                raise Untraceable(f"its {op.name} is not unitary")
            self.gates.append(
                Fixed(matrix.conj().T if inverse else matrix, self._numbers(op.wires), controls)
            )
        elif (parts := decompose_gate(op)) is not None:
            for part in parts[:: -1 if inverse else 1]:
                self._gate(part, controls, inverse)
        else:
            raise Untraceable(f"its {op.name} does not decompose into gates")

    def _has_angle_nodes(self, op: Any) -> bool:
        is_rotation = op.num_params and op.has_decomposition and not isinstance(op, _MATRICES)
        return bool(is_rotation) and not self._recorder.folds_constants

    def _rotate(self, op: Any, angle: Any, word: str, wires: Wires, controls: Controls, scale: float) -> None:
        wires = tuple(wire for wire, letter in zip(wires, word, strict=True) if letter != "I")
        word = word.replace("I", "")
        self._refuse_broadcast(op, qml.math.shape(angle) not in ((), (1,)))
        if not (wires or controls or self._reads_state):
            return
        if len(wires) == 1 and self._recorder.folds_constants and not self._recorder.follows(angle):
            self.gates.append(
                Fixed(rotation_matrix(word, scale * as_constant(angle).item()), wires, controls)
            )
            return
        if word in ("XX", "YY"):
            # CNOT takes X to XX, and CNOT after CZ takes it to -YY. They cost less than changes of basis.
            frame = [Fixed(PAULI["X"], wires[1:], ((wires[0], True),))]
            frame += [Fixed(PAULI["Z"], wires[:1], ((wires[1], True),))] * (word == "YY")
            self.gates += frame
            self._rotate(op, angle, "X", wires[:1], controls, scale if word == "XX" else -scale)
            self.gates += reversed(frame)
            return
        gate = Rotation(word if len(wires) == 1 else "Z", wires, controls, len(self.angles))
        self.angles.append((int(self.read(angle)[0]), scale))
        self.gates += [gate] if len(wires) == 1 else around_z(word, wires, gate)

    def _set_bits(self, op: Any, controls: Controls) -> None:
        if controls:
            raise Untraceable("it controls a basis state that depends on the inputs")
        self.bits += self.read(op.data[0]).tolist()
        for wire, bit in zip(self._numbers(op.wires), op.data[0].detach().flatten(), strict=True):
            self._rotate(op, bit, "X", (wire,), (), np.pi)
            self._rotate(op, bit, "", (), (), -np.pi)

    def _prepare_by_gates(self, op: Any, controls: Controls, inverse: bool) -> None:
        if self._recorder.follows(op.data):
            raise Untraceable("its amplitudes are complex, or are prepared on wires that are already in use")
        values, n_wires, pad, normalize, _ = as_prepared(op)
        state = values.toarray() if op.is_sparse else as_constant(values)
        self._refuse_broadcast(op, state.size > state.shape[-1])
        state = np.concatenate([state.ravel(), np.full(2**n_wires - state.size, pad)])
        state = state / np.linalg.norm(state) if normalize else state
        self._gate(qml.MottonenStatePreparation(state, op.wires), controls, inverse)

    def _refuse_broadcast(self, op: Any, broadcasts: bool) -> None:
        if broadcasts:
            raise Untraceable(f"its {op.name} broadcasts over several values for one row")


def _is_real_state(op: Any) -> bool:
    return "complex" not in str(op.data[0].dtype) and not np.iscomplexobj(op.hyperparameters.get("pad_with"))


def _pauli_word(op: Any) -> str | None:
    if isinstance(op, qml.PauliRot):
        return str(op.hyperparameters["pauli_word"])
    if isinstance(op, qml.MultiRZ | qml.PhaseShift):  # Uncontrolled, a phase shift is RZ and a global phase.
        return "Z" * len(op.wires)
    return _WORDS.get(type(op))


def _prefers_matrix(op: Any) -> bool:
    if len(op.wires) > MAX_MATRIX_WIRES or isinstance(op, Prod):
        return False
    return len(op.wires) == 1 or isinstance(op, _MATRICES) or not op.has_decomposition


def _standard_order(tape: Any) -> list[Hashable]:
    """The order in which PennyLane reports all wires on a device that lists none."""
    used = list(qml.wires.Wires.all_wires([op.wires for op in tape.operations]))
    idle = [wire for wire in tape.wires if wire not in used]
    numbered = set(used) == set(range(len(used))) and set(tape.wires) == set(range(len(tape.wires)))
    return sorted(tape.wires) if numbered else used + idle
