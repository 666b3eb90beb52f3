"""The records of the Bayesian estimators."""

from typing import Any

import numpy as np

from qml_classifier.data.variables import Variable
from qml_classifier.models.bayes_base import CircuitRunner
from qml_classifier.models.file.record import COLUMNS, Kind, require, require_array, same_names
from qml_classifier.models.likelihoods import Categorical, Gaussian
from qml_classifier.models.naive_bayes import QuantumNaiveBayes
from qml_classifier.models.network import QuantumBayesianNetwork

_FITTED = COLUMNS | {
    "columns": "_columns",
    "match_by_name": "_by_name",
    "seed": "_seed",
    "history": "history_",
    "variables": "variables_",
}


def _require_table(name: str, table: Any, *shape: int) -> None:
    require_array(name, table, *shape)
    is_normalised = not table.size or np.allclose(table.sum(axis=-1), 1)
    require((table >= 0).all() and is_normalised, f"`{name}` does not hold probabilities")


def _start(model: Any) -> list[Any]:
    """Make the model ready to run, and give the names of its variables."""
    require(len(model._columns) == model.n_features_in_, "`columns` has the wrong length")
    model._run = CircuitRunner()
    return [variable.name for variable in model.variables_]


def _finish_variable(variable: Variable) -> None:
    for name in ("levels", "cuts"):
        require(isinstance(getattr(variable, name), tuple | None), f"`{name}` is not a tuple")
    require(len(set(variable.levels or ())) == len(variable.levels or ()), "`levels` are not distinct")
    require((np.diff([-np.inf, *(variable.cuts or ()), np.inf]) > 0).all(), "`cuts` do not rise")


def _finish_naive_bayes(model: Any) -> None:
    require(_start(model) == model._columns, "the variables are not the columns")
    n_classes = len(model.classes_)
    _require_table("prior", model.class_prior_, n_classes)
    for variable, likelihood in zip(model.variables_, model.likelihoods_, strict=True):
        if variable.levels is None:
            require_array("mean", likelihood.mean, n_classes)
            require_array("variance", likelihood.variance, n_classes)
            require((likelihood.variance > 0).all(), "a `variance` is not positive")
        else:
            _require_table("table", likelihood.table, n_classes, len(variable.levels))


def _finish_network(model: Any) -> None:
    require(_start(model) == list(model.parents_) == list(model.tables_), "the variables are not the nodes")
    sizes: dict[Any, int] = {}
    for variable in model.variables_:
        parents = model.parents_[variable.name]
        require(sizes.keys() >= set(parents), f"the node {variable.name!r} comes before a parent")
        sizes[variable.name] = len(variable.index)
        _require_table(
            "tables", model.tables_[variable.name], *map(sizes.__getitem__, [*parents, variable.name])
        )
    require(set(model.features_) <= sizes.keys() & set(model._columns), "an `observed` node is not a column")
    if model.target_ is not None:
        require(sizes[model.target_] == len(model.classes_), "`classes` are not the values of the target")


KINDS = {
    "naive-bayes": Kind(
        QuantumNaiveBayes,
        _FITTED | {"classes": "classes_", "prior": "class_prior_", "likelihoods": "likelihoods_"},
        finish=_finish_naive_bayes,
    ),
    "bayesian-network": Kind(
        QuantumBayesianNetwork,
        _FITTED
        | {"classes": "classes_?", "target": "target_", "observed": "features_"}
        | {"parents": "parents_", "tables": "tables_", "iterations": "n_iter_"},
        finish=_finish_network,
    ),
    "variable": Kind(Variable, same_names("name", "levels", "cuts"), finish=_finish_variable),
    "categorical": Kind(Categorical, same_names("table")),
    "gaussian": Kind(Gaussian, same_names("mean", "variance")),
}
