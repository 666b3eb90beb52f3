"""OpenQASM text: the gates, and the recipe in words as comments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from qml_classifier.circuits.basic_gates import BasicGate
from qml_classifier.models.export.recipe import Entry

_DECLARATIONS = {
    2: ['include "qelib1.inc";', "qreg q[{n}];", "creg c[{n}];"],
    3: ['include "stdgates.inc";', "qubit[{n}] q;", "bit[{n}] c;"],
}
_MEASURE = {2: "measure q[{k}] -> c[{k}];", 3: "c[{k}] = measure q[{k}];"}
_STEPS = {
    "affine": "v = matrix @ v + offset",
    "variance": "v = (first half of v) - (second half of v)^2",
    "log": "v = log(v)",
    "atanh": "v = atanh(v), after clipping v to between -limit and limit",
    "rbf": "v[i] = exp(-gamma * |v - points[i]|^2), for each row of points",
    "pairwise": "v holds m(i, j) for the pairs of classes (0, 1), (0, 2), ..., (1, 2), ..., and m(j, i) = -m(i, j). "
    "v[i] = -log(1 + the sum of exp(m(i, j)) over all j but i)",
    "softmax": "v = exp(v) / sum(exp(v))",
    "normalise": "v = v / sum(v), which discards all other shots",
}
VERSIONS = tuple(_DECLARATIONS)


def program(gates: Sequence[BasicGate], n_qubits: int, comments: Iterable[str], version: int) -> str:
    """The gates, and then a measurement of every qubit. The text is ASCII."""
    lines = [f"OPENQASM {version}.0;", *(f"// {_escaped(line)}".rstrip() for line in comments)]
    lines += [line.format(n=n_qubits) for line in _DECLARATIONS[version]]
    for name, qubits, angles in gates:
        arguments = f"({', '.join(map(_real, angles))})" if angles else ""
        lines.append(f"{name}{arguments} {', '.join(f'q[{qubit}]' for qubit in qubits)};")
    lines += [_MEASURE[version].format(k=k) for k in range(n_qubits)]
    return "\n".join(lines) + "\n"


def instructions(recipe: Mapping[str, Any], index: int) -> Iterator[str]:
    """The comments of one circuit. The first holds the whole recipe, and the others refer to it."""
    names = [circuit["name"] for circuit in recipe["circuits"]]
    yield f"A trained {recipe['model']}, with one row of data built into its angles."
    if len(names) > 1:
        yield f"This is {names[index]}, one of {len(names)} circuits that a prediction needs."
    yield recipe["bit_order"]
    if index:
        yield f"The comments of {names[0]} say how to turn the counts into a label."
        return
    yield from ("", "To turn the counts into a label:", "1. Make the vector v.")
    position = 0
    for reading in recipe["readings"]:
        width = 2 ** len(reading["qubits"]) if reading["kind"] == "distribution" else 1
        place = f"{position} to {position + width - 1}" if width > 1 else position
        yield f"   v[{place}] = {_reading(reading)}" + f", in {names[reading['circuit']]}" * (len(names) > 1)
        position += width
    for number, step in enumerate(recipe["steps"], 2):
        yield f"{number}. {_STEPS[step['kind']]}"
        for key, value in step.items():
            if key in ("matrix", "points"):
                yield from (f"   {key}[{k}] = {row}" for k, row in enumerate(value))
            elif key != "kind":
                yield f"   {key} = {value}"
    yield "Now v holds the probability of each class. The label is that of the largest, or the first of equals."
    yield from (f"   v[{k}]: {label!r}" for k, label in enumerate(recipe["classes"]))


def _reading(reading: Entry) -> str:
    kind, bits = reading["kind"], [f"c[{qubit}]" for qubit in reading["qubits"]]
    if kind == "distribution":
        return f"the share of shots in which {' '.join(bits)} spell 0, 1, 2, ..., with {bits[0]} as the highest bit"
    if kind == "match":
        wanted = (f"{bit} = {value}" for bit, value in zip(bits, reading["bits"], strict=True))
        return f"the share of shots with {', '.join(wanted)}"
    if kind == "pair-parity":
        bits = [f"{first} * {second}" for first, second in zip(bits, bits[len(bits) // 2 :], strict=False)]
    return f"the mean over shots of (-1)^({' + '.join(bits) or 0})"


def _real(value: float) -> str:
    """Every digit, and the decimal point that OpenQASM 2.0 asks for."""
    if not np.isfinite(value):
        raise ValueError(f"An angle of the circuit is {value} for this row.")
    return np.format_float_positional(value, trim="0")


def _escaped(line: str) -> str:
    """Printable ASCII only, so that nothing in a label can end its comment."""
    return "".join(each if " " <= each <= "~" else ascii(each)[1:-1] for each in line)
