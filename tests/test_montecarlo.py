"""The assertions on moments reject chains whose Monte Carlo error is too large to judge them."""

import numpy as np
import pytest
from montecarlo import assert_moments, assert_same_moments

INDEPENDENT = np.random.default_rng(1).standard_normal((4, 2000))
UNCONVERGED = {
    "separate modes": INDEPENDENT + np.array([[-1], [0], [0], [1]]),
    "one stuck chain": INDEPENDENT * np.array([[1e-3], [1], [1], [1]]),
    "few distinct draws": np.tile(np.repeat(INDEPENDENT[0, :25], 40), (4, 2)),
    "constant": np.zeros((4, 2000)),
}


@pytest.mark.parametrize("case", UNCONVERGED)
def test_unconverged_draws_fail_against_their_own_moments(case):
    draws = UNCONVERGED[case]
    with pytest.raises(AssertionError, match="convergence"):
        assert_moments(draws, draws.mean(), draws.std())
    with pytest.raises(AssertionError, match="convergence"):
        assert_same_moments(INDEPENDENT, draws)


@pytest.mark.parametrize(("mean", "sd", "statistic"), [(0.1, 1, "mean"), (0, 1.1, "SD")])
def test_converged_draws_fail_against_other_moments(mean, sd, statistic):
    assert_moments(INDEPENDENT, 0, 1)
    with pytest.raises(AssertionError, match=statistic):
        assert_moments(INDEPENDENT, mean, sd)
