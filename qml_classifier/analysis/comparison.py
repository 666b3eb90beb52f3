"""Whether a difference in accuracy is more than chance."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

SIGNIFICANCE = 0.05


def accuracy_interval(right: int, rows: int) -> list[float]:
    """Wilson's 95% confidence interval for an accuracy."""
    interval = stats.binomtest(right, rows).proportion_ci(1 - SIGNIFICANCE, method="wilson")
    return [float(interval.low), float(interval.high)]


def compare(ours: NDArray, theirs: NDArray, folds: NDArray | None = None) -> dict[str, Any]:
    r"""The `difference` in accuracy between two models on the same rows, its `p_value` and a `verdict`.

    The test is McNemar's exact one, on the rows that only one model gets right. It ignores how models vary
    with their training rows. So with $k$ folds the p-value is the larger of that one and the one of the
    corrected resampled t-test, which takes $(1/k + 1/(k - 1)) s^2$ as the variance of the mean difference.

    Args:
        ours, theirs: Whether each model got each row right, shape `(rows,)`.
        folds: The fold in which each row was tested.
    """
    wins, losses = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
    p_value = _mcnemar(wins, losses)
    if folds is not None and (k := len(np.unique(folds))) > 1:
        gaps = np.bincount(folds, ours.astype(int) - theirs) / np.bincount(folds)
        if error := gaps.std(ddof=1) * math.sqrt(1 / k + 1 / (k - 1)):
            p_value = max(p_value, float(2 * stats.t.sf(abs(gaps.mean()) / error, k - 1)))
    difference = (wins - losses) / len(ours)
    return {"difference": difference, "p_value": p_value, "verdict": verdict(difference, p_value)}


def verdict(difference: float, p_value: float) -> str:
    return "unclear" if p_value >= SIGNIFICANCE else "better" if difference > 0 else "worse"


def holm(p_values: Any) -> NDArray:
    """Holm's adjustment. Judged by these, the chance of even one false finding is at most the level."""
    order, adjusted = np.argsort(np.asarray(p_values)), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


class RepeatedSplits:
    r"""Means over $J$ splits of one data set, with 95% intervals from `low` to `high`.

    The splits share rows, so the usual $s^2 / J$ would shrink to nothing as splits are added. Nadeau and
    Bengio's corrected variance is $(1/J + n_\text{test} / n_\text{train}) s^2$. That still vanishes when the
    splits agree, as they do at 100% or on fixed test rows. So each interval is widened to hold the one for
    the same rates on the distinct test rows, counted once each, and a p-value is the larger of the two.

    Args:
        tested: For each split, the positions of its test rows in the data set.
        n_rows: The size of the data set.
    """

    def __init__(self, tested: Sequence[NDArray], n_rows: int) -> None:
        n_test = float(np.mean([len(each) for each in tested]))
        self._distinct, self._freedom = len(np.unique(np.concatenate(tested))), len(tested) - 1
        self._correction = 1 / len(tested) + n_test / (n_rows - n_test)

    def accuracy(self, right: Sequence[NDArray]) -> dict[str, float]:
        """From whether each test row of each split was right. With one split, the interval is Wilson's."""
        scores = np.array([each.mean() for each in right])
        mean, reach = float(scores.mean()), self._reach(scores)
        low, high = accuracy_interval(round(mean * self._distinct), self._distinct)
        return {
            "accuracy": mean,
            "low": max(min(low, mean - reach), 0),
            "high": min(max(high, mean + reach), 1),
        }

    def difference(self, ours: Sequence[NDArray], theirs: Sequence[NDArray]) -> dict[str, float]:
        """Between two models. On the rows, the test is McNemar's and the interval is Bonett and Price's."""
        rates = np.array([[(a & ~b).mean(), (b & ~a).mean()] for a, b in zip(ours, theirs, strict=True)])
        gaps, counts = rates[:, 0] - rates[:, 1], rates.mean(axis=0) * self._distinct
        mean, reach = float(gaps.mean()), self._reach(gaps)
        p_value = _mcnemar(round(counts[0]), round(counts[1]))
        if error := self._error(gaps):
            p_value = max(p_value, float(2 * stats.t.sf(abs(mean) / error, self._freedom)))
        wins, losses = (counts + 1) / (self._distinct + 2)
        variance = (wins + losses - (wins - losses) ** 2) / (self._distinct + 2)
        low, high = stats.norm.interval(1 - SIGNIFICANCE, wins - losses, math.sqrt(variance))
        ends = {"low": max(min(low, mean - reach), -1), "high": min(max(high, mean + reach), 1)}
        return {"difference": mean, **ends, "p_value": p_value}

    def _error(self, scores: NDArray) -> float:
        return math.sqrt(self._correction * scores.var(ddof=1)) if self._freedom else 0.0

    def _reach(self, scores: NDArray) -> float:
        return (
            float(stats.t.isf(SIGNIFICANCE / 2, self._freedom)) * self._error(scores)
            if self._freedom
            else 0.0
        )


def conclusion(comparisons: Mapping[str, Mapping[str, Any]]) -> str:
    """Results of `compare`, by the baseline's title, as plain sentences."""
    sentences = {
        "worse": "The model is worse than {}, by more than chance would explain.",
        "better": "The model is better than {}, by more than chance would explain.",
        "unclear": "These rows show no real difference between the model and {}: the gap may be chance.",
    }
    parts = []
    for verdict, sentence in sentences.items():
        if names := [name for name, result in comparisons.items() if result["verdict"] == verdict]:
            joint = " or " if verdict == "unclear" else " and "
            parts.append(sentence.format(joint.join(filter(None, [", ".join(names[:-1]), names[-1]]))))
    return " ".join(parts)


def _mcnemar(wins: int, losses: int) -> float:
    return float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
