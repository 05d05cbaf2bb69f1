"""The simultaneous band has its nominal error rate, and exchangeable draws give uniform ranks."""

import itertools

import numpy as np
import pytest
from scipy import stats

from dpzoo.sim.calibration.bands import ECDF_POINTS, UniformityTest, count_ranks_below
from dpzoo.sim.calibration.ranks import compute_scaled_rank


def test_p_value_matches_exhaustive_enumeration():
    samples = np.array(list(itertools.product((np.arange(20) + 0.5) / 20, repeat=3)))
    counts = (samples[:, :, None] < ECDF_POINTS).sum(axis=1)
    tails = np.minimum(
        stats.binom.cdf(counts, 3, ECDF_POINTS), stats.binom.sf(counts - 1, 3, ECDF_POINTS)
    )
    min_tails = tails.min(axis=1).round(12)
    uniformity = UniformityTest(3)
    for value, sample_index in zip(*np.unique(min_tails, return_index=True), strict=True):
        assert uniformity.compute_p_value(samples[sample_index]) == pytest.approx(
            np.mean(min_tails <= value)
        )


def test_band_has_nominal_error_rate():
    run_count, n = 20_000, 1000
    counts = (
        np.random.default_rng(1).multinomial(n, np.full(20, 0.05), run_count).cumsum(axis=1)[:, :-1]
    )
    low, high = UniformityTest(n).compute_band(0.05)
    exit_rate = ((counts < low) | (counts > high)).any(axis=1).mean()
    assert abs(exit_rate - 0.05) < 4 * np.sqrt(0.05 * 0.95 / run_count)


def test_band_agrees_with_p_value():
    rng, uniformity = np.random.default_rng(2), UniformityTest(200)
    low, high = uniformity.compute_band(1e-3)
    inside_band = []
    for ranks in rng.random((200, 200)) ** 1.3:
        inside_band.append(
            np.all((low <= count_ranks_below(ranks)) & (count_ranks_below(ranks) <= high))
        )
        assert inside_band[-1] == (uniformity.compute_p_value(ranks) > 1e-3)
    assert 0 < sum(inside_band) < 200


def test_rank_is_uniform_with_ties():
    rng = np.random.default_rng(3)
    ranks = [compute_scaled_rank(rng, row[0], row[1:]) for row in rng.poisson(0.5, (5000, 31))]
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3


def test_p_value_is_zero_for_non_finite_draw():
    rng = np.random.default_rng(4)
    nan_rank = compute_scaled_rank(rng, 0.0, np.array([1.0, np.nan]))
    assert UniformityTest(100).compute_p_value(np.append(rng.random(99), nan_rank)) == 0
