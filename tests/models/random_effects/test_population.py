"""The distribution function of a skew-t or a common effect, and draws from those and mixtures."""

import numpy as np
import pytest
from loo_reference import compute_skew_t_logpdf
from montecarlo import assert_moments
from scipy import integrate

from dpzoo.models.random_effects import EFFECTS
from dpzoo.models.random_effects.population import Population

GRID = np.array([-6, -0.9, -0.3, 0.4, 1, 2.2, 9])


def create_population(effects, **parameters):
    values = {name: np.array([value], float) for name, value in parameters.items()}
    return EFFECTS[effects].from_priors({}, None).draw_population(None, values)


@pytest.mark.parametrize("skew", [-0.9999, -0.5, 0, 0.95])
@pytest.mark.parametrize("df", [2.1, 7, 200])
def test_skew_t_cdf_matches_integral_of_density(df, skew):
    parameters = {"mu0": 1, "tau": 2, "df": df, "skew": skew}
    actual = create_population("skew_t", **parameters).compute_cdf(GRID)[0]
    theta = np.linspace(GRID[:-1], GRID[1:], 4001)
    expected = integrate.simpson(np.exp(compute_skew_t_logpdf(theta, parameters)), theta, axis=0)
    np.testing.assert_allclose(np.diff(actual), expected, atol=1e-5)


def test_skew_t_draws_match_moments_and_cdf():
    population = create_population("skew_t", mu0=1, tau=2, df=9, skew=0.95)
    theta = population.draw_effects(np.random.default_rng(1), 50_000)
    assert_moments(theta[..., 0], 1, 2)
    cdf = population.compute_cdf(GRID)[0]
    tolerance = 4 * np.sqrt(cdf * (1 - cdf) / theta.size)
    assert (np.abs((theta[0] <= GRID).mean(axis=0) - cdf) <= tolerance).all()


def test_negative_projection_reflects_skew_t():
    population = create_population("skew_t", mu0=1, tau=2, df=5, skew=0.8)
    reflected = population.project_onto(np.array([-1.0]))
    np.testing.assert_allclose(reflected.compute_cdf(-GRID), 1 - population.compute_cdf(GRID))


def test_common_effect_is_point_mass():
    population = create_population("common", mu0=0.5, tau=0)
    assert (population.draw_effects(np.random.default_rng(1), 5) == 0.5).all()
    np.testing.assert_array_equal(population.compute_cdf(GRID)[0], GRID > 0.5)


@pytest.mark.parametrize("count", [1, 13, 5000])
def test_mixture_draws_invert_cumulative_weights(count):
    weight = np.random.default_rng(1).dirichlet(np.full(40, 0.1), 6)
    weight[:, [0, 7, 39]] = 0
    location = np.broadcast_to(np.arange(40.0)[:, None], (6, 40, 1))
    population = Population(weight, location, np.zeros((6, 40)), np.ones((6, 1, 1)))
    actual = population.draw_effects(np.random.default_rng(2), count)[..., 0]
    cdf = weight.cumsum(axis=1) / weight.sum(axis=1, keepdims=True)
    uniforms = np.random.default_rng(2).random((6, count, 1))
    np.testing.assert_array_equal(actual, (cdf[:, None] <= uniforms).sum(axis=2))
