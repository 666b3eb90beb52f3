"""Turns measurements into as few bases as it can, and a program's columns into the circuit's outputs."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from qml_classifier.engine.program import TO_Z_BASIS, Array, Fixed, Measure, Op, Wires


@dataclass(frozen=True, eq=False)
class Probe:
    """One thing to read: the parity of `wires`, their whole distribution or the state, in a basis.

    Attributes:
        basis: A Pauli letter for each wire, or a unitary that is applied to them first.
    """

    wires: Wires
    basis: str | Array
    kind: Literal["parity", "marginal", "state"] = "parity"

    @property
    def width(self) -> int:
        return 1 if self.kind == "parity" else 2 ** (len(self.wires) + (self.kind == "state"))


class Term(NamedTuple):
    """`weights` times a probe's columns, summed, and times the node `factor` unless that is None."""

    probe: Probe
    weights: Array
    factor: int | None = None


@dataclass(frozen=True)
class Moment:
    """An expectation, the sum of `terms`, less the square of the sum of `mean` for a variance."""

    terms: list[Term]
    mean: list[Term] = field(default_factory=list)


class Readout:
    """The end of a program.

    Args:
        outputs: In order, each a single number, or a probe whose columns are outputs as they are.
        like: Gives the dtype and device of the columns.
        sorts: Whether to avoid the sums that a GPU takes with atomics, in an order that varies.

    Attributes:
        ops: Basis changes and measurements, to follow the gates.
        factors: The nodes that scale terms.
    """

    def __init__(self, outputs: list[Moment | Probe], like: Tensor, sorts: bool) -> None:
        self.n_columns, self._sorts = 0, sorts
        self._starts: dict[object, int] = {}
        self._bases: list[_Basis] = []
        self.n_outputs = sum(output.width if isinstance(output, Probe) else 1 for output in outputs)
        entries, position = [], 0
        for output in outputs:
            if isinstance(output, Probe):
                columns = self._columns(output)
                entries.append(np.broadcast_arrays(columns - columns[0] + position, columns, 1.0, -1))
                position += len(columns)
                continue
            for target, terms in (position, output.terms), (self.n_outputs + position, output.mean):
                for probe, weights, factor in terms:
                    node = -1 if factor is None else factor
                    entries.append(np.broadcast_arrays(target, self._columns(probe), weights, node))
            position += 1
        targets, sources, scales, nodes = map(np.concatenate, zip(*entries, strict=True))
        scaled = np.flatnonzero(nodes >= 0)
        self.factors = nodes[scaled]
        self._has_variance = bool((targets >= self.n_outputs).any())
        self.is_identity = (
            not len(self.factors)
            and self.n_columns == self.n_outputs
            and np.array_equal(targets, np.arange(self.n_outputs))
            and np.array_equal(sources, targets)
            and bool((scales == 1).all())
        )
        if not self.is_identity:
            self._weights = like.new_tensor(scales)
            self._sources, self._targets, self._scaled = (
                torch.as_tensor(index, device=like.device) for index in (sources, targets, scaled)
            )
        self.ops: list[Op] = []
        for basis in self._bases:
            self.ops += [*basis.changes, Measure(tuple(basis.parities), tuple(basis.marginals), basis.state)]
            self.ops += [Fixed(gate.matrix.conj().T, gate.wires) for gate in basis.changes]

    def outputs(self, columns: Tensor, factors: Tensor | None) -> Tensor:
        """From `(n_rows, n_columns)`, and the values of `self.factors`, to `(n_rows, n_outputs)`."""
        sources, targets, scaled = self._sources, self._targets, self._scaled
        terms = (columns[:, sources] if self._sorts else columns.index_select(1, sources)) * self._weights
        if factors is not None:
            terms = terms.index_copy(1, scaled, terms.index_select(1, scaled) * factors)
        sums = columns.new_zeros(len(columns), self.n_outputs * (1 + self._has_variance))
        if self._sorts:
            sums = sums.T.index_put((targets,), terms.T, accumulate=True).T
        else:
            sums = sums.index_add(1, targets, terms)
        return sums[:, : self.n_outputs] - sums[:, self.n_outputs :] ** 2 if self._has_variance else sums

    def _columns(self, probe: Probe) -> Array:
        key = (probe.wires, probe.basis, probe.kind) if isinstance(probe.basis, str) else probe
        if key not in self._starts:
            basis = next((basis for basis in self._bases if basis.accepts(probe)), None)
            if basis is None:
                self._bases.append(basis := _Basis())
            basis.add(probe, self.n_columns)
            self._starts[key] = self.n_columns
            self.n_columns += probe.width
        return np.arange(probe.width) + self._starts[key]


class _Basis:
    """Probes that agree on how each wire is measured."""

    def __init__(self) -> None:
        self.changes: list[Fixed] = []
        self.parities: list[tuple[int, Wires]] = []
        self.marginals: list[tuple[int, Wires]] = []
        self.state: Wires | None = None
        self._letters: dict[int, object] = {}

    def accepts(self, probe: Probe) -> bool:
        return all(self._letters.get(wire, letter) == letter for wire, letter in _letters(probe).items())

    def add(self, probe: Probe, column: int) -> None:
        if not isinstance(probe.basis, str):
            self.changes.append(Fixed(probe.basis, probe.wires))
        for wire, letter in _letters(probe).items():
            if wire not in self._letters and letter in ("X", "Y"):
                self.changes.append(Fixed(TO_Z_BASIS[str(letter)], (wire,)))
            self._letters[wire] = letter
        if probe.kind == "state":
            self.state = probe.wires
        else:
            (self.marginals if probe.kind == "marginal" else self.parities).append((column, probe.wires))


def _letters(probe: Probe) -> dict[int, object]:
    if isinstance(probe.basis, str):
        return dict(zip(probe.wires, probe.basis, strict=True))
    return dict.fromkeys(probe.wires, probe)
