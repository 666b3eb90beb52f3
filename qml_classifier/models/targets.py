"""Labels as class numbers, found by hashing. scikit-learn sorts text labels once for each question about them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets, type_of_target


def indexed_labels(y: NDArray) -> tuple[NDArray, NDArray]:
    """The sorted labels of a validated `y`, and the place of each row's label among them.

    Raises:
        ValueError: If `y` is not a classification target.
    """
    codes, distinct = pd.factorize(y, use_na_sentinel=False)
    is_discrete = type_of_target(distinct, input_name="y") in ("binary", "multiclass")
    check_classification_targets(codes if is_discrete else y)
    labels, places = np.unique(distinct, return_inverse=True)
    return np.asarray(labels.tolist()) if y.dtype == object else labels, places[codes]
