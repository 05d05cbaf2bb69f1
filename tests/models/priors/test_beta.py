"""The beta prior of `between_share`."""

import numpy as np
import pytest
from scipy import stats

import dpzoo as dz
from dpzoo.models.priors.grammar import parse_prior

PRIOR, REFERENCE = parse_prior("beta(2, 0.5)"), stats.beta(2, 0.5)


def test_density_quantile_and_draws_match_scipy():
    x = np.array([0.01, 0.4, 0.999])
    assert PRIOR.compute_log_density(x) == pytest.approx(REFERENCE.logpdf(x))
    assert PRIOR.compute_quantile(0.3) == pytest.approx(REFERENCE.ppf(0.3))
    draws = PRIOR.draw_values(np.random.default_rng(1), 20_000)
    assert stats.kstest(draws, REFERENCE.cdf).pvalue > 1e-4


def test_density_is_finite_for_draws_that_round_to_a_bound():
    assert np.isfinite(PRIOR.compute_log_density(np.array([0.0, 1.0]))).all()


def test_pymc_variable_has_the_same_density():
    import pymc as pm

    graph = dz.NormalLocation(dz.load("teacher"), "mixture", {"between_share": str(PRIOR)}).build()
    assert pm.logp(graph["between_share"], 0.8).eval() == pytest.approx(REFERENCE.logpdf(0.8))


@pytest.mark.parametrize("priors", [{"between_share": "beta(1, 0.1)"}, {"tau": "beta(1, 1)"}])
def test_small_shapes_and_other_parameters_are_refused(priors):
    with pytest.raises(dz.InputError) as raised:
        dz.NormalLocation(dz.load("teacher"), "mixture", priors)
    assert raised.value.code == "invalid_priors"
