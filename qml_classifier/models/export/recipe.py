"""From counts to a label: a recipe of plain numbers, and the function that follows it.

A recipe has `readings`, which turn the counts into a vector, and `steps`, which turn that into the classes'
probabilities. `docs/export.md` defines every kind of both.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from qml_classifier._ties import most_probable
from qml_classifier.models.machine import class_logits

RECIPE_FILE = "recipe.json"
BIT_ORDER = (
    "Qubit k is measured into c[k], and c[0] is the rightmost character of a bit string, as in Qiskit."
)

Entry = dict[str, Any]
Counts = Mapping[Any, float]


class Verdict(NamedTuple):
    """The most probable label, and the probability of each in the order of the model's `classes_`."""

    label: Any
    probabilities: NDArray


def read_counts(
    recipe: Mapping[str, Any] | str | os.PathLike[str], counts: Counts | Sequence[Counts]
) -> Verdict:
    """Turn the counts of exported circuits into probabilities and a label. It needs no model.

    Args:
        recipe: An export's `recipe`, what `qmlc export --json` printed, or the path of either or of an export's folder.
        counts: For each circuit in order, a mapping from outcomes to counts or probabilities; for one circuit,
            that mapping alone. An outcome is a bit string whose rightmost character is qubit 0, as Qiskit
            writes it, or the integer that the string spells.
    """
    if not isinstance(recipe, Mapping):
        recipe = _opened(recipe)
    if absent := {"classes", "circuits", "readings", "steps"} - recipe.keys():
        raise ValueError(f"This is not the recipe of an export: it lacks {', '.join(sorted(absent))}.")
    circuits = recipe["circuits"]
    given = list(counts) if isinstance(counts, Iterable) and not isinstance(counts, Mapping) else [counts]
    if not all(isinstance(each, Mapping) for each in given):
        raise ValueError(
            f'Counts map outcomes to numbers, as in {{"01": 980, "11": 20}}, but these are {counts!r:.60}.'
        )
    if len(given) != len(circuits):
        raise ValueError(
            f"The export has {len(circuits)} circuits, but there are counts for {len(given)}. "
            "Pass a list with one mapping for each, in the recipe's order."
        )
    shots = [_shots(each, circuit) for each, circuit in zip(given, circuits, strict=True)]
    values = np.hstack([_read(reading, *shots[reading["circuit"]]) for reading in recipe["readings"]])
    for step in recipe["steps"]:
        values = _STEPS[step["kind"]](values, step)
    return Verdict(recipe["classes"][most_probable(values)], values)


def affine(matrix: Any, offset: Any) -> Entry:
    """The step `matrix @ v + offset`."""
    matrix = np.asarray(matrix, dtype=float)
    offset = np.broadcast_to(np.asarray(offset, dtype=float), len(matrix))
    return {"kind": "affine", "matrix": matrix.tolist(), "offset": offset.tolist()}


def _opened(place: Any) -> dict[str, Any]:
    advice = f"Pass an export's `recipe`, its folder or {RECIPE_FILE}, or the output of `qmlc export --json`."
    if not isinstance(place, str | os.PathLike):
        raise TypeError(f"Expected a recipe or its path, but got a {type(place).__name__}. {advice}")
    path = Path(place).expanduser()
    if path.is_dir():
        path /= RECIPE_FILE
    with suppress(ValueError):
        if isinstance(recipe := json.loads(path.read_bytes()), dict):
            return recipe
    raise ValueError(f"{path} is not the recipe of an export, which is a JSON object. {advice}")


def _shots(counts: Counts, circuit: Entry) -> tuple[NDArray, NDArray]:
    """Each outcome's bits, shape `(outcomes, qubits)` with qubit k in column k, and its share of the shots."""
    name, width, bits = circuit["name"], circuit["qubits"], []
    for outcome in counts:
        text = format(outcome, f"0{width}b") if isinstance(outcome, Integral) else str(outcome)
        if len(text) != width or text.strip("01"):
            raise ValueError(
                f"An outcome of {name!r} is {width} bits, one for each qubit, but got {outcome!r}."
            )
        bits.append([bit == "1" for bit in reversed(text)])
    weight = np.array(list(counts.values()), dtype=float)
    if not (np.isfinite(weight).all() and (weight >= 0).all() and weight.any()):
        raise ValueError(f"The counts of {name!r} must be finite, not negative, and not all 0.")
    return np.array(bits, dtype=np.int64), weight / weight.sum()


def _read(reading: Entry, bits: NDArray, share: NDArray) -> Any:
    kind, bits = reading["kind"], bits[:, reading["qubits"]]
    if kind == "distribution":
        return np.bincount(bits @ 2 ** np.arange(bits.shape[1])[::-1], share, 2 ** bits.shape[1])
    if kind == "match":
        return share @ (bits == reading["bits"]).all(axis=1)
    if kind == "pair-parity":
        bits = np.multiply(*np.hsplit(bits, 2))
    return share @ (-1.0) ** bits.sum(axis=1)


def _normalised(values: NDArray, step: Entry) -> NDArray:
    if not values.any():
        raise ValueError("No shot is of the kind that the recipe keeps. Run more shots.")
    return values / values.sum()


_STEPS: dict[str, Callable[[NDArray, Entry], NDArray]] = {
    "affine": lambda v, step: np.array(step["matrix"]) @ v + step["offset"],
    "variance": lambda v, step: v[: len(v) // 2] - v[len(v) // 2 :] ** 2,
    "log": lambda v, step: np.log(v),
    "atanh": lambda v, step: np.arctanh(v.clip(-step["limit"], step["limit"])),
    "rbf": lambda v, step: np.exp(-step["gamma"] * np.square(np.array(step["points"]) - v).sum(axis=1)),
    "pairwise": lambda v, step: class_logits(v[None], step["n_classes"])[0],
    "softmax": lambda v, step: softmax(v),
    "normalise": _normalised,
}
