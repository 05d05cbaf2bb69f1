"""The vectorized random variates and normal quantiles, against SciPy's distributions."""

import numba
import numpy as np
import pytest
from scipy import special, stats

from dpzoo.models.gibbs.vectorized_draws import divide_by_chi_square, fill_standard_normal
from dpzoo.models.jit.elementary import invert_log_normal_cdf
from dpzoo.models.jit.whole_program import WholeProgramCompiler

compile_entry_point = numba.njit(pipeline_class=WholeProgramCompiler)
MIN_P_VALUE = 1e-4


@compile_entry_point
def fill_normal_rows(rng, out, count):
    for row in range(len(out)):
        fill_standard_normal(rng, out[row], count)


@compile_entry_point
def divide_rows(rng, values, df):
    for row in range(len(values)):
        divide_by_chi_square(rng, values[row], df)


@compile_entry_point
def invert_in_place(values):
    for j in range(len(values)):
        values[j] = invert_log_normal_cdf(values[j])


def assert_independent_standard_normal(draws):
    """Check the distribution, its tails, and correlations within and between the rows."""
    assert stats.kstest(draws.ravel(), "norm").pvalue > MIN_P_VALUE
    for tail_count in ((draws > 3.5).sum(), (draws < -3.5).sum()):
        assert stats.binomtest(tail_count, draws.size, special.ndtr(-3.5)).pvalue > MIN_P_VALUE
    for values in (draws, draws**2):
        correlation = np.corrcoef(np.hstack([values[1:], values[:-1]]).T)
        assert np.abs(correlation - np.eye(len(correlation))).max() < 5 / np.sqrt(len(draws))


@pytest.mark.parametrize("count", [5, 16, 37])
def test_normal_draws_are_independent_and_fill_only_count_elements(count):
    draws = np.full((40_000, count + 1), np.nan)
    fill_normal_rows(np.random.default_rng(count), draws, count)
    assert np.isnan(draws[:, count]).all()
    assert_independent_standard_normal(draws[:, :count])


@pytest.mark.parametrize("df", [2.0, 3.01, 25.0, 1e8])
def test_chi_square_divisors_are_independent(df):
    values = np.full((40_000, 13), 3.0)
    divide_rows(np.random.default_rng(1), values, df)
    assert_independent_standard_normal(special.ndtri(special.chdtr(df, 3 / values)))


def test_inverse_log_normal_cdf_matches_scipy():
    expected = np.concatenate([np.linspace(-40, 4, 2000), [-1e3, -100.0, 0.0]])
    values = special.log_ndtr(expected)
    invert_in_place(values)
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-9)
