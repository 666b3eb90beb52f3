"""The records of what comes before a model. Of scikit-learn's classes, only documented attributes are used."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler

from qml_classifier._checks import choice, flag, whole
from qml_classifier.data.columns import CATEGORY, LEFT_OUT, NUMBER, Column
from qml_classifier.data.encoder import TableEncoder
from qml_classifier.models.file.record import COLUMNS, Kind, require, require_array, same_names


def _output(step: Any) -> dict[str, Any]:
    # `set_output` has no public getter. Without this attribute the step gives arrays, as it does by default.
    return {"output": getattr(step, "_sklearn_output_config", {}).get("transform")}


def _set_output(step: Any, output: str | None) -> None:
    if output is not None:
        step.set_output(transform=choice("output", output, ("default", "pandas", "polars")))


def _scaler(cls: type, settings: Sequence[str], *arrays: str) -> Kind:
    """A scaler whose fitted attributes are one number for each feature, or None."""

    def finish(step: Any, output: str | None) -> None:
        for name in arrays:
            if (array := getattr(step, f"{name}_")) is not None:
                require_array(name, array, step.n_features_in_)
        _set_output(step, output)

    fields = COLUMNS | {name: f"{name}_" for name in arrays} | {"n_samples": "n_samples_seen_?"}
    return Kind(cls, fields, _output, finish, settings)


def _finish_pca(step: Any, output: str | None) -> None:
    require_array("components", step.components_, step.n_components_, step.n_features_in_)
    require_array("explained_variance", step.explained_variance_, step.n_components_)
    require_array("mean", step.mean_, step.n_features_in_)
    _set_output(step, output)


def _finish_encoder(step: Any, output: str | None) -> None:
    require(len(step.columns_) == step.n_features_in_, "`columns` has the wrong length")
    _set_output(step, output)


def _finish_column(column: Column) -> None:
    require(column.kind in (NUMBER, CATEGORY, LEFT_OUT), f"the kind of column {column.kind!r} is unknown")
    require(isinstance(column.name, Hashable), f"{column.name!r} cannot name a column")
    whole("n_missing", column.n_missing, 0)
    whole("n_rare", column.n_rare, 0)
    flag("flag_missing", column.flag_missing)
    numbers = [column.fill, column.mean, column.scale, *column.shares]
    is_whole = len(column.levels) == len(column.shares) and all(isinstance(x, str) for x in column.levels)
    require(is_whole and np.isfinite(numbers).all() and column.scale, f"the column {column.name!r} is broken")


def _finish_pipeline(pipeline: Any) -> None:
    given = None
    for name, step in pipeline.steps:
        if step not in (None, "passthrough"):
            require(hasattr(step, "fit"), f"the step {name!r} is not an estimator")
            taken = getattr(step, "n_features_in_", None)
            require(
                None in (given, taken) or given == taken, f"{name!r} takes {taken} features, but gets {given}"
            )
            given = None
            with suppress(AttributeError):  # A pipeline has this method even if its own steps do not.
                given = len(step.get_feature_names_out())


_PCA = (
    "components",
    "mean",
    "explained_variance",
    "explained_variance_ratio",
    "singular_values",
    "noise_variance",
)
_COLUMN = ("name", "kind", "reason", "n_missing", "flag_missing", "fill", "mean", "scale", "levels", "shares")

KINDS = {
    "pipeline": Kind(Pipeline, {}, finish=_finish_pipeline, settings=["steps"]),
    "table-encoder": Kind(
        TableEncoder, COLUMNS | {"columns": "columns_", "target": "target_"}, _output, _finish_encoder
    ),
    "column": Kind(Column, same_names(*_COLUMN, "n_rare") | {"sign": "sign?"}, finish=_finish_column),
    "function-transformer": Kind(
        FunctionTransformer,
        {"n_features": "n_features_in_?", "feature_names": "feature_names_in_?"},
        _output,
        _set_output,
        ["func", "kw_args", "validate", "feature_names_out"],
    ),
    "standard-scaler": _scaler(StandardScaler, ["with_mean", "with_std"], "mean", "var", "scale"),
    "min-max-scaler": _scaler(
        MinMaxScaler, ["feature_range", "clip"], "min", "scale", "data_min", "data_max", "data_range"
    ),
    "robust-scaler": _scaler(
        RobustScaler, ["with_centering", "with_scaling", "quantile_range", "unit_variance"], "center", "scale"
    ),
    "pca": Kind(
        PCA,
        COLUMNS | {name: f"{name}_" for name in (*_PCA, "n_components", "n_samples")},
        _output,
        _finish_pca,
        ["n_components", "whiten", "svd_solver", "random_state"],
    ),
}
