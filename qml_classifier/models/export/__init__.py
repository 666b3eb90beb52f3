"""A fitted classifier's circuits for one row as OpenQASM, with the recipe for their counts."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qml_classifier._files import require_new, writing
from qml_classifier.circuits.basic_gates import basic_gates
from qml_classifier.models.export.families import final_steps, own_readings
from qml_classifier.models.export.measuring import Measuring
from qml_classifier.models.export.recipe import BIT_ORDER, RECIPE_FILE, Counts, Verdict, read_counts
from qml_classifier.models.export.text import VERSIONS, instructions, program
from qml_classifier.models.plain import circuits_of, estimator_of, one_row

__all__ = ["Export", "export_qasm", "read_counts"]


@dataclass(frozen=True)
class Export:
    """What hardware needs to classify one row.

    Attributes:
        programs: The OpenQASM text of each circuit, in the order of the recipe's `circuits`.
        recipe: How counts become a label, as values that JSON can hold.
    """

    programs: list[str]
    recipe: dict[str, Any]

    @property
    def qasm(self) -> str:
        """The text, if there is only one circuit."""
        if len(self.programs) > 1:
            raise ValueError(f"A prediction takes {len(self.programs)} circuits. They are in `programs`.")
        return self.programs[0]

    def read_counts(self, counts: Counts | Sequence[Counts]) -> Verdict:
        """`read_counts` with this recipe."""
        return read_counts(self.recipe, counts)

    def as_json(self) -> dict[str, Any]:
        """The recipe, with each circuit's text under its `qasm`."""
        pairs = zip(self.recipe["circuits"], self.programs, strict=True)
        return self.recipe | {"circuits": [circuit | {"qasm": text} for circuit, text in pairs]}

    def write(self, path: str | os.PathLike[str]) -> None:
        """Make a new `.qasm` file of the only circuit, or a new folder of all circuits and `recipe.json`."""
        path = Path(path).expanduser()
        is_file = path.suffix.lower() == ".qasm"
        require_new(path)
        if is_file and len(self.programs) > 1:
            raise ValueError(
                f"A prediction takes {len(self.programs)} circuits, and a file holds one. "
                f"Name a new folder, such as {path.with_suffix('')}."
            )
        path.touch(exist_ok=False) if is_file else path.mkdir(parents=True)
        try:
            with writing(path):
                for circuit, text in zip(self.recipe["circuits"], self.programs, strict=True):
                    (path if is_file else path / f"{circuit['name']}.qasm").write_text(text, encoding="ascii")
                if not is_file:
                    (path / RECIPE_FILE).write_text(json.dumps(self.recipe) + "\n", encoding="ascii")
        except BaseException:
            path.unlink() if is_file else shutil.rmtree(path)
            raise


def export_qasm(model: Any, row: Any, *, version: int = 2) -> Export:
    """The circuits that classify one row, state preparation included, and the recipe for their counts.

    Args:
        model: A fitted estimator or pipeline. Its back end, noise and shots play no part.
        row: A Series, a mapping from column names to values, a sequence, or a table of one row.
        version: 2 for OpenQASM 2.0 with the gates of `qelib1.inc`, or 3 for those of `stdgates.inc`.
    """
    if version not in VERSIONS:
        raise ValueError(f"The OpenQASM version must be 2 or 3, but is {version!r}.")
    estimator = estimator_of(model)
    features = one_row(model, row)
    plain = circuits_of(estimator, features)
    wires = list(plain[0].qnode.device.wires)
    names: list[str] = []
    circuits, readings, steps, n_values = [], [], [], 0
    own = own_readings(estimator, features, len(wires))
    for circuit in plain:
        tape = circuit.tape(circuit.inputs(features)[0])
        gates, bases = basic_gates(tape.operations, wires), [list[Any]()]
        if own is None:
            measuring = Measuring(tape.measurements, wires)
            readings += [each | {"circuit": len(names) + each["circuit"]} for each in measuring.readings]
            # Only a model with one QNode has measurements that need steps.
            bases, steps, n_values = measuring.bases, measuring.steps, n_values + measuring.n_outputs
        for k, basis in enumerate(bases):
            names.append(circuit.name if len(bases) == 1 else f"basis-{k}")
            circuits.append(gates + basic_gates(basis, wires))
    n_qubits = max([len(wires), *(max(gate.qubits) + 1 for gates in circuits for gate in gates)])
    recipe = {
        "model": type(estimator).__name__,
        "classes": [
            label if isinstance(label, str | int | float) else str(label)
            for label in estimator.classes_.tolist()
        ],
        "bit_order": BIT_ORDER,
        "circuits": [{"name": name, "qubits": n_qubits} for name in names],
        "readings": own or readings,
        "steps": steps + final_steps(estimator, n_values),
    }
    return Export(
        [program(gates, n_qubits, instructions(recipe, k), version) for k, gates in enumerate(circuits)],
        recipe,
    )
