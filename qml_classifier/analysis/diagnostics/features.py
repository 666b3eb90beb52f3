"""Follows features through the classical part of a model, to find those that never reach its output."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import make_pipeline
from sklearn.utils import gen_batches

from qml_classifier.analysis.diagnostics.batch import Batch
from qml_classifier.analysis.diagnostics.subject import feature_range, named, no_encoding
from qml_classifier.models.graph import with_ancestors
from qml_classifier.models.likelihoods import Categorical
from qml_classifier.models.naive_bayes import QuantumNaiveBayes
from qml_classifier.models.plain import circuits_of, estimator_of, steps_of

_BLOCK_ENTRIES = 2**21
_ROUNDING = 1e-11


def idle_features(
    subject: Any, batch: Batch, reach: NDArray, reasons: Sequence[str]
) -> tuple[dict[str, str], int]:
    """The reason for each feature that moves no input of full `reach`, and the number of features."""
    estimator, module = batch.subject.estimator, batch.subject.module
    if getattr(module, "encoding", None) is no_encoding:
        return {}, 0
    if estimator is None and getattr(module, "encoder", None) is None:
        return {f"inputs[{k}]": reasons[far] for k, far in enumerate(reach) if far < len(reasons)}, len(reach)
    if estimator is None:
        width = module.n_features
        low, high, names = -np.ones(width), np.ones(width), [f"x{k}" for k in range(width)]
        maps = [batch.subject.circuit.inputs]
    else:
        (low, high), names = feature_range(estimator), _names(subject, estimator)
        # Only circuits with weights may each have a map of their own.
        maps = [each.inputs for each in circuits_of(estimator)[: None if batch.n_weights else 1]]
    furthest, row = np.full(len(names), -1), batch.random.uniform(low, high)
    for part in gen_batches(len(names), max(_BLOCK_ENTRIES // (len(names) + len(reach)), 1)):
        chosen = np.arange(len(names))[part, None] == np.arange(len(names))
        for inputs in maps:
            ends = [inputs(named(estimator, np.where(chosen, end, row))).numpy() for end in (low, high)]
            moved = np.abs(ends[0] - ends[1]) > _ROUNDING
            furthest[part] = np.maximum(furthest[part], np.where(moved, reach, -1).max(axis=1))
    lost = np.where(
        low == high, "was constant in training", "is lost in the classical maps before the circuit"
    )
    idle = {
        names[k]: str(lost[k]) if far < 0 else reasons[far]
        for k, far in enumerate(furthest)
        if far < len(reasons)
    }
    return idle, len(names)


def bayes_features(model: Any) -> tuple[dict[str, str], int]:
    """The reason for each column that cannot move a Bayesian model's posterior, and the number of columns."""
    estimator = estimator_of(model)
    if isinstance(estimator, QuantumNaiveBayes):
        pairs = zip(estimator.variables_, estimator.likelihoods_, strict=True)
        idle = [variable.name for variable, likelihood in pairs if _is_alike(likelihood)]
        return dict.fromkeys(map(str, idle), "is distributed alike in every class"), len(estimator.variables_)
    parents, features, unused = estimator.parents_, estimator.features_, estimator.unused_columns_
    linked = set(parents) if estimator.target_ is None else {estimator.target_}
    # With values missing, any path among these nodes can carry evidence. The others are summed away.
    families = [{node, *parents[node]} for node in with_ancestors(parents, [*linked, *features])]
    while joining := [family for family in families if family & linked and family - linked]:
        linked = linked.union(*joining)
    reasons = {str(name): "has no path to the target" for name in features if name not in linked}
    reasons |= dict.fromkeys(map(str, unused), "is not a node of the network")
    return reasons, len(features) + len(unused)


def _is_alike(likelihood: Any) -> bool:
    arrays = (
        [likelihood.table] if isinstance(likelihood, Categorical) else [likelihood.mean, likelihood.variance]
    )
    return all((array == array[0]).all() for array in arrays)


def _names(model: Any, estimator: Any) -> list[str]:
    names = getattr(estimator, "feature_names_in_", [f"x{k}" for k in range(estimator.n_features_in_)])
    if transformers := steps_of(model)[:-1]:
        with contextlib.suppress(AttributeError):  # Not every transformer names its outputs.
            names = make_pipeline(*transformers).get_feature_names_out()
    return list(map(str, names))
