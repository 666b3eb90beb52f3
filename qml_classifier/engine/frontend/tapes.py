"""Builds and rewrites PennyLane tapes."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator, StatePrepBase
from pennylane.ops import CompositeOp, Evolution, Prod, SProd, SymbolicOp
from scipy.linalg import hadamard
from torch import Tensor
from torch.utils import _pytree as pytree

from qml_classifier.engine.frontend.patches import Prepared
from qml_classifier.engine.program import Array, Untraceable

_MAX_DIAGONALIZED_WIRES = 6


def build_tape(qnode: Any, arguments: dict[str, Tensor]) -> tuple[Any, bool]:
    """Run the quantum function. Returns its tape, and whether it returned one measurement outside any list."""
    with qml.queuing.AnnotatedQueue() as queue:
        returned = qnode.func(**arguments)
    tape = qml.tape.QuantumScript.from_queue(queue, qnode.shots)
    measured = returned_measurements(returned)
    if not measured or [id(m) for m in measured] != [id(m) for m in tape.measurements]:
        raise ValueError(
            "The quantum function must return its measurements, all of them and in the order that it "
            f"makes them. It returned {returned!r}."
        )
    mark_trainable(tape)
    return tape, not isinstance(returned, list | tuple | np.ndarray)


def returned_measurements(returned: Any) -> list[Any]:
    if isinstance(returned, list | tuple | np.ndarray):
        return [measurement for item in returned for measurement in returned_measurements(item)]
    return [returned]


def get_row_pipeline(qnode: Any) -> Any:
    """The QNode's transforms, without `qml.batch_input`: a row has no batch axis for it to split."""
    batch_input = qml.batch_input.tape_transform
    return qml.CompilePipeline(
        [each for each in qnode.compile_pipeline if each.tape_transform is not batch_input]
    )


def with_tensor_angles(tape: Any) -> Any:
    """The tape with its constant angles as tensors. Transforms such as `merge_rotations` fail on a mixture."""
    values = tape.get_parameters(trainable_only=False)
    indices = [
        index
        for index, (value, info) in enumerate(zip(values, tape.par_info, strict=True))
        if isinstance(value, int | float) and info["op"] in qml.ops.qubit.attributes.composable_rotations
    ]
    if not indices:
        return tape
    with qml.QueuingManager.stop_recording():
        return tape.bind_new_parameters(
            [torch.tensor(values[index], dtype=torch.float64) for index in indices], indices
        )


def apply_transforms(qnode: Any, tape: Any) -> Any:
    """Apply the QNode's transforms, if they only rewrite the circuit."""
    if not qnode.compile_pipeline:
        return tape
    pipeline = get_row_pipeline(qnode)
    if not pipeline.has_final_transform:
        tapes, postprocess = pipeline([with_tensor_angles(tape)])
        result = object()
        with contextlib.suppress(Exception):
            if len(tapes) == 1 and tapes[0].shots == tape.shots and postprocess((result,))[0] is result:
                return tapes[0]
    raise Untraceable("its transforms split the circuit or change its results")


def expanded(operations: Sequence[Any], is_plain: Callable[[Any], bool]) -> list[Any]:
    """Decompose gates until each `is_plain`. State preparations and conditions stay whole."""
    result = []
    for op in operations:
        is_whole = is_plain(op) or isinstance(op, StatePrepBase | qml.ops.Conditional)
        parts = None if is_whole else decompose_gate(op)
        result += [op] if parts is None else expanded(parts, is_plain)
    return result


def decompose_gate(op: Any) -> list[Any] | None:
    """The gates that make up `op`, or None if it has no decomposition."""
    with qml.QueuingManager.stop_recording():
        if op.has_decomposition:
            return list(op.decomposition())
        is_narrow = isinstance(op, Evolution) and len(op.wires) <= _MAX_DIAGONALIZED_WIRES
        return _diagonalize_evolution(op) if is_narrow and not any(map(_is_variable, op.base.data)) else None


def _diagonalize_evolution(op: Any) -> list[Any] | None:
    r"""$e^{-itH} = V e^{-itD} V^\dagger$, where the diagonal $D$ is a sum of products of Z, which commute."""
    generator, wires = as_array(qml.matrix(op.base, op.wires)), op.wires
    if not np.allclose(generator, generator.conj().T):
        return None
    eigenvalues, eigenvectors = np.linalg.eigh(generator)
    mean, *coefficients = (hadamard(len(eigenvalues)) @ eigenvalues / len(eigenvalues)).tolist()
    rotations = [
        qml.MultiRZ(
            2 * coefficient * op.param, [wire for bit, wire in enumerate(wires[::-1]) if mask >> bit & 1]
        )
        for mask, coefficient in enumerate(coefficients, 1)
        if abs(coefficient) > 1e-14
    ]
    changes = [qml.QubitUnitary(matrix, wires) for matrix in (eigenvectors.conj().T, eigenvectors)]
    return [changes[0], qml.GlobalPhase(mean * op.param, wires), *rotations, changes[1]]


@qml.transform
def measuring_state(tape: Any) -> Any:
    return [tape.copy(measurements=[qml.state()])], first_result


def first_result(results: Sequence[Any]) -> Any:
    return results[0]


def replace_measurements(
    tape: Any, split: Callable[[Any], tuple[list[Any], Callable[..., Tensor]]]
) -> tuple[Any, Callable[[Any], Any]]:
    """A tape with other measurements, and the function from its result to that of `tape`.

    `split` gives each measurement's replacements, and the function from their results to its own.
    """
    with qml.QueuingManager.stop_recording():
        parts = [split(measurement) for measurement in tape.measurements]
    replaced = tape.copy(measurements=[each for group, _ in parts for each in group])

    def restore_one(result: Any) -> Any:
        values = map(torch.as_tensor, result if len(replaced.measurements) > 1 else [result])
        combined = [combine(*itertools.islice(values, len(group))) for group, combine in parts]
        return combined[0] if len(combined) == 1 else tuple(combined)

    return (
        replaced,
        lambda result: (
            tuple(map(restore_one, result)) if tape.shots.has_partitioned_shots else restore_one(result)
        ),
    )


def is_trainable(op: Any) -> bool:
    return requires_grad(op.data)


def requires_grad(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(requires_grad, value))
    return isinstance(value, Tensor) and value.requires_grad


def mark_trainable(tape: Any) -> None:
    values = enumerate(tape.get_parameters(trainable_only=False))
    tape.trainable_params = [
        place for place, value in values if isinstance(value, Tensor) and value.requires_grad
    ]


def outline(op: Any) -> Any:
    """The kind and wires of an operator or measurement, and of those that it is made of."""
    parts = [*getattr(op, "operands", ()), getattr(op, "base", None), getattr(op, "obs", None)]
    return type(op), op.wires.labels, [outline(part) for part in parts if part is not None]


def is_refillable(op: Any, varies: Callable[[Any], bool]) -> bool:
    """Whether all that `varies` in an operator or measurement is a parameter, unlike a power's exponent."""
    if isinstance(op, qml.measurements.MeasurementProcess):
        return op.obs is None or is_refillable(op.obs, varies)
    for value in (*getattr(op, "operands", ()), *pytree.tree_leaves(op.hyperparameters)):
        if not isinstance(value, Operator):
            if varies(value):
                return False
        elif not is_refillable(value, varies) or (
            varies(value.data) and (isinstance(op, Evolution) or not isinstance(op, SymbolicOp | CompositeOp))
        ):
            return False
    return True


def basis_changes(tape: Any) -> list[Any]:
    """The gates that turn measurements, which agree on each wire, into ones of Z."""

    def factors(observable: Any) -> list[Any]:
        if isinstance(observable, Prod) and not observable.has_overlapping_wires:
            return [factor for part in observable.operands for factor in factors(part)]
        return factors(observable.base) if isinstance(observable, SProd) else [observable]

    observables = [factor for m in tape.measurements if m.obs is not None for factor in factors(m.obs)]
    by_wires = {factor.wires: factor for factor in observables if not isinstance(factor, qml.Identity)}
    return [gate for factor in by_wires.values() for gate in factor.diagonalizing_gates()]


def split_preparations(
    operations: Sequence[Any], accept: Callable[[Any], bool]
) -> tuple[list[Any], list[Any]]:
    """The accepted state preparations on wires that nothing has used yet, and everything else."""
    leading: list[Any] = []
    rest: list[Any] = []
    used: set[Hashable] = set()
    for op in operations:
        is_dense = isinstance(op, qml.StatePrep | qml.MottonenStatePreparation) and not getattr(
            op, "is_sparse", False
        )
        is_leading = is_dense and used.isdisjoint(op.wires)
        (leading if is_leading and accept(op) else rest).append(op)
        used.update(op.wires)
    return leading, rest


def as_prepared(op: Any) -> Prepared:
    settings = op.hyperparameters
    pad, normalize = settings.get("pad_with"), settings.get("normalize", False)
    validate = settings.get("validate_norm", True)
    return Prepared(op.data[0], len(op.wires), pad or 0.0, normalize or pad is not None, validate)


def as_constant(value: Any) -> Array:
    """`value` as an array, unless that would lose its gradient."""
    if _is_variable(value):
        raise Untraceable("a gate or an observable holds a trainable value outside its angles")
    return as_array(value)


def _is_variable(value: Any) -> bool:
    return isinstance(value, Tensor) and (
        value.requires_grad or torch._C._functorch.is_functorch_wrapped_tensor(value)
    )


def as_array(value: Any) -> Array:
    return value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
