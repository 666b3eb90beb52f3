"""Rewrites the measurements whose gradients PennyLane gets wrong as sums of constant expectations."""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import pennylane as qml
import torch
from pennylane.measurements import ExpectationMP, VarianceMP
from pennylane.ops import Prod, SProd, Sum
from torch import Tensor

from qml_classifier.engine.frontend.tapes import as_constant, is_trainable, replace_measurements

_MAX_EXPANDED_WIRES = 4
_PAULIS = (qml.I, qml.X, qml.Y, qml.Z)

type Term = tuple[Any, Any]
"""A coefficient and an observable."""


def split_observables(tape: Any, *, shifts: bool) -> tuple[Any, Callable[[Any], Any]]:
    """The rewritten tape, and the function from its result to that of `tape`.

    PennyLane detaches a trainable coefficient in several places. Its rule for `shifts` of a variance assumes that
    the square of a sum is the identity.
    """

    def split(measurement: Any) -> tuple[list[Any], Callable[..., Tensor]]:
        observable = measurement.obs
        is_variance = isinstance(measurement, VarianceMP) and observable is not None
        is_expectation = isinstance(measurement, ExpectationMP) and observable is not None
        if not ((is_variance and shifts) or ((is_variance or is_expectation) and is_trainable(observable))):
            return [measurement], lambda result: result
        terms = _list_terms(observable)
        if shifts:
            terms = [(scale * weight, word) for scale, term in terms for weight, word in _expand_matrix(term)]
        squares = _square_terms(terms) if is_variance else []

        def combine(*results: Tensor) -> Any:
            products = list(map(operator.mul, (coefficient for coefficient, _ in terms + squares), results))
            mean = sum(products[: len(terms)])
            return sum(products[len(terms) :]) - mean**2 if is_variance else mean

        return [qml.expval(term) for _, term in terms + squares], combine

    return replace_measurements(tape, split)


def _list_terms(observable: Any) -> list[Term]:
    """Terms that add up to `observable`, with its trainable scalars as their coefficients."""
    if not is_trainable(observable):
        return [(1.0, observable)]
    if isinstance(observable, Sum):
        return [term for operand in observable.operands for term in _list_terms(operand)]
    if isinstance(observable, SProd):
        return [(observable.scalar * coefficient, term) for coefficient, term in _list_terms(observable.base)]
    if isinstance(observable, Prod) and not observable.has_overlapping_wires:
        choices = itertools.product(*map(_list_terms, observable.operands))
        return [
            (math.prod(c for c, _ in factors), qml.prod(*(term for _, term in factors)))
            for factors in choices
        ]
    return [(1.0, observable)]


def _expand_matrix(observable: Any) -> list[Term]:
    """A small trainable `Hermitian` as Pauli words with trainable coefficients, and any other observable as it is."""
    wires = observable.wires
    if not (
        isinstance(observable, qml.Hermitian)
        and is_trainable(observable)
        and len(wires) <= _MAX_EXPANDED_WIRES
    ):
        return [(1.0, observable)]
    words = [
        qml.prod(*map(operator.call, paulis, wires))
        for paulis in itertools.product(_PAULIS, repeat=len(wires))
    ]
    matrix = observable.data[0]
    return [
        ((matrix * torch.tensor(qml.matrix(word, wires)).conj()).sum().real / len(matrix), word)
        for word in words
    ]


def _square_terms(terms: list[Term]) -> list[Term]:
    """The terms of the square of a sum. Each is half an anticommutator, which is Hermitian."""
    squares = []
    for (first_scale, first), (second_scale, second) in itertools.product(terms, repeat=2):
        wires = first.wires + second.wires
        if first.pauli_rep is None or second.pauli_rep is None:
            left, right = (qml.matrix(term, wires) for term in (first, second))
            square = qml.Hermitian((left @ right + right @ left) / 2, wires)
        else:
            words = {
                word: as_constant(value).real.item()
                for word, value in (first.pauli_rep @ second.pauli_rep).items()
            }
            square = qml.pauli.PauliSentence({w: value for w, value in words.items() if value}).operation(
                wires
            )
        squares.append((first_scale * second_scale, square))
    return squares
