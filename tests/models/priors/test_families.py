"""Each scalar prior family against SciPy: density, quantiles, draws and rescaling."""

import numpy as np
import pytest
from scipy import stats

from dpzoo.models.priors.grammar import parse_prior

# A prior of a positive parameter x, and the distribution of x^power.
CASES = {
    "halfnormal(3)": (stats.halfnorm(scale=3), 1),
    "halfcauchy(2)": (stats.halfcauchy(scale=2), 1),
    "halfstudent(3, 2)": (stats.f(1, 3, scale=4), 2),
    "gamma(2, 0.5)": (stats.gamma(2, scale=2), 1),
    "gamma_precision(3, 2)": (stats.invgamma(3, scale=2), 2),
    "lognormal(0.5, 0.7)": (stats.lognorm(0.7, scale=np.exp(0.5)), 1),
    "uniform(0.1, 9)": (stats.uniform(0.1, 8.9), 1),
    "normal(1, 2)": (stats.truncnorm(-0.5, np.inf, 1, 2), 1),
}
pytestmark = pytest.mark.parametrize("text", CASES)


@pytest.mark.parametrize("lower", [0.0, 2.0])
def test_log_density_matches_scipy(text, lower):
    (reference, power), x = CASES[text], np.array([2.1, 3.0, 8.0])
    log_jacobian = np.log(power * x ** (power - 1))
    expected = reference.logpdf(x**power) + log_jacobian - reference.logsf(lower**power)
    assert parse_prior(text).compute_log_density(x, lower) == pytest.approx(expected)


def test_quantiles_match_scipy(text):
    (reference, power), probabilities = CASES[text], [0.01, 0.5, 0.99]
    actual = list(map(parse_prior(text).compute_quantile, probabilities))
    assert actual == pytest.approx(reference.ppf(probabilities) ** (1 / power))


def test_draws_match_scipy(text):
    (reference, power), rng = CASES[text], np.random.default_rng(1)
    draws = parse_prior(text).draw_values(rng, 20_000)
    assert stats.kstest(draws[draws > 0] ** power, reference.cdf).pvalue > 1e-4


def test_scale_by_multiplies_quantiles(text):
    prior = parse_prior(text)
    assert prior.scale_by(7).compute_quantile(0.3) == pytest.approx(7 * prior.compute_quantile(0.3))
