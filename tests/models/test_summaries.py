"""Summaries of many scalars at once."""

import numpy as np
import pytest

from dpzoo.models.summaries import summarize_columns, summarize_draws


@pytest.mark.parametrize("shape", [(1, 3), (7, 1), (4000, 150)])
def test_column_summaries_equal_scalar_summaries(shape):
    draws = np.random.default_rng(1).normal(0.3, 1, shape).round(1)
    original = draws.copy()
    expected = [summarize_draws(column, 0.9) for column in draws.T]
    np.testing.assert_allclose(summarize_columns(draws, 0.9), expected, atol=1e-12)
    np.testing.assert_array_equal(draws, original)
