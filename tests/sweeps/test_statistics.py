"""Intervals and tests over repeated splits, against hand calculations and simulated data sets."""

import numpy as np
import pytest
from scipy import stats

from qml_classifier.analysis.comparison import RepeatedSplits, holm


def test_holm_by_hand():
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03, 0.6, 0.005]), [0.09, 0.04, 0.09, 0.6, 0.025])


def test_seeds_that_disagree_get_the_corrected_t_interval():
    right = [np.arange(100) < count for count in (60, 70, 80)]
    splits = RepeatedSplits([np.arange(100) + 100 * k for k in range(3)], 1100)
    reach = 4.302653 * 0.1 * (1 / 3 + 100 / 1000) ** 0.5
    assert splits.accuracy(right) == pytest.approx({"accuracy": 0.7, "low": 0.7 - reach, "high": 0.7 + reach})
    gap = splits.difference(right, [np.arange(100) < 50] * 3)
    assert (gap["low"], gap["high"]) == pytest.approx((0.2 - reach, 0.2 + reach))
    assert gap["p_value"] == pytest.approx(2 * stats.t.sf(0.2 * 4.302653 / reach, 2))


@pytest.mark.parametrize("n_seeds", [1, 50])
def test_more_seeds_on_the_same_rows_add_no_certainty(n_seeds):
    splits, perfect = RepeatedSplits([np.arange(40)] * n_seeds, 160), [np.ones(40, bool)] * n_seeds
    assert splits.accuracy(perfect) == pytest.approx(
        {"accuracy": 1, "low": 40 / (40 + 1.959964**2), "high": 1}
    )
    gap = splits.difference(perfect, [np.arange(40) >= 3] * n_seeds)
    assert gap["p_value"] == pytest.approx(2 / 2**3)
    assert gap["low"] < 0 < gap["difference"] < gap["high"]


def test_intervals_cover_the_truth_where_the_naive_ones_do_not():
    """Two models are each right on 80% of the population, and ten splits are drawn from 120 rows of it."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        tested = [rng.permutation(120)[:30] for _ in range(10)]
        ours, theirs = ([right[rows] for rows in tested] for right in rng.random((2, 120)) < 0.8)
        splits, scores = RepeatedSplits(tested, 120), np.mean(ours, axis=1)
        score, gap = splits.accuracy(ours), splits.difference(ours, theirs)
        naive = stats.ttest_1samp(scores, 0.8).pvalue > 0.05
        covered.append(
            [score["low"] < 0.8 < score["high"], gap["low"] < 0 < gap["high"], gap["p_value"] > 0.05, naive]
        )
    *honest, naive = np.mean(covered, axis=0)
    assert min(honest) >= 0.95
    assert naive < 0.85
