"""From PennyLane's measurements and observables to probes."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.measurements import ExpectationMP, ProbabilityMP, VarianceMP
from pennylane.ops import Prod, SProd, Sum
from pennylane.ops.qubit.observables import BasisStateProjector

from qml_classifier.engine.frontend.tapes import as_constant
from qml_classifier.engine.program import (
    Array,
    Untraceable,
    Wires,
)
from qml_classifier.engine.readout import Moment, Probe, Term

MAX_MATRIX_WIRES = 12
"""The widest gate or observable that is held as a dense matrix."""


class Measurements:
    """Reads the measurements of one tape.

    Args:
        all_wires: The labels that a measurement without wires reports.
        numbers: From labels to wire numbers.
        follows: Whether a value depends on the inputs or weights.
        read: The nodes of such a value.
    """

    def __init__(
        self,
        all_wires: Sequence[Hashable],
        numbers: Callable[[Any], Wires],
        follows: Callable[[Any], bool],
        read: Callable[[Any], Array],
    ) -> None:
        self._all_wires, self._numbers, self._follows, self._read = all_wires, numbers, follows, read

    def output(self, measurement: Any) -> Moment | Probe:
        observable = measurement.obs
        if isinstance(measurement, ProbabilityMP) and measurement.mv is None:
            wires = self._numbers(measurement.wires or self._all_wires)
            if observable is None:
                return Probe(wires, "Z" * len(wires), "marginal")
            if not self._follows(observable.data) and len(wires) <= MAX_MATRIX_WIRES:
                change = qml.tape.QuantumScript([qml.I(measurement.wires), *observable.diagonalizing_gates()])
                return Probe(wires, as_constant(qml.matrix(change, measurement.wires)), "marginal")
        elif isinstance(measurement, ExpectationMP) and observable is not None:
            return Moment(self._terms(observable))
        elif isinstance(measurement, VarianceMP) and observable is not None:
            return self._variance(observable)
        raise Untraceable(f"it returns {measurement}, which is not a plain expval, var or probs")

    def _terms(self, observable: Any, factor: Any = None) -> list[Term]:
        if isinstance(observable, Sum) and (observable.pauli_rep is None or self._varies(observable)):
            return [term for part in observable.operands for term in self._terms(part, factor)]
        if isinstance(observable, SProd) and self._varies(observable):
            return self._terms(observable.base, observable.scalar * (1.0 if factor is None else factor))
        if isinstance(observable, Prod) and self._varies(observable):
            scaled = [part for part in observable.operands if isinstance(part, SProd)]
            if scaled:
                for part in scaled:
                    factor = part.scalar * (1.0 if factor is None else factor)
                bases = [part.base if isinstance(part, SProd) else part for part in observable.operands]
                return self._terms(qml.prod(*bases), factor)
        if self._varies(observable):
            raise Untraceable(f"its observable {observable.name} depends on the inputs or weights")
        if observable.pauli_rep is not None:
            terms = self._pauli_terms(observable.pauli_rep)
        else:
            terms = [self._spectrum(observable)]
        node = None if factor is None else int(self._read(factor).item())
        return [term._replace(factor=node) for term in terms]

    def _variance(self, observable: Any) -> Moment:
        if self._varies(observable):
            raise Untraceable("it takes the variance of an observable that depends on the inputs or weights")
        if observable.pauli_rep is None:
            term = self._spectrum(observable)
            return Moment([term._replace(weights=term.weights**2)], [term])
        words = qml.pauli.PauliSentence({w: as_constant(c).item() for w, c in observable.pauli_rep.items()})
        return Moment(self._pauli_terms(words @ words), self._pauli_terms(words))

    def _varies(self, observable: Any) -> bool:
        return self._follows(observable.data)

    def _pauli_terms(self, sentence: Any) -> list[Term]:
        terms = []
        for word, coefficient in sentence.items():
            if weight := as_constant(coefficient).real.item():
                letters = dict(sorted(zip(self._numbers(list(word)), word.values(), strict=True)))
                terms.append(Term(Probe(tuple(letters), "".join(letters.values())), np.array([weight])))
        return terms or [Term(Probe((), ""), np.zeros(1))]

    def single_word(self, generator: Any) -> tuple[Probe, float] | None:
        if self._varies(generator) or generator.pauli_rep is None or len(generator.pauli_rep) != 1:
            return None
        (term,) = self._pauli_terms(generator.pauli_rep)
        return term.probe, term.weights.item()

    def _spectrum(self, observable: Any) -> Term:
        """An observable as the distribution over its eigenvectors, weighted by its eigenvalues."""
        wires = self._numbers(observable.wires)
        if isinstance(observable, BasisStateProjector):
            return Term(Probe(wires, "Z" * len(wires), "marginal"), as_constant(observable.eigvals()))
        if len(wires) > MAX_MATRIX_WIRES:
            raise Untraceable(f"its observable is a matrix on more than {MAX_MATRIX_WIRES} wires")
        matrix = as_constant(qml.matrix(observable, observable.wires))
        if not np.allclose(matrix, matrix.conj().T, atol=1e-6):
            raise ValueError(f"The observable {observable} is not Hermitian.")
        eigenvalues, eigenvectors = np.linalg.eigh(matrix.astype(complex))
        return Term(Probe(wires, eigenvectors.conj().T, "marginal"), eigenvalues)
