"""The PyMC change-point models, against the exact posterior."""

import numpy as np
import pymc as pm
import pytest
from montecarlo import assert_mean
from pytensor_modes import sample_with_nutpie
from scipy.special import logsumexp

from dpzoo.models.changepoint.single_change import ChangePoint

Y = [4.31, 5.92, 5.08, 4.47, 7.21, 6.13, 8.44, 6.85]
TIED = [4.5, 5.5, 4.5, 4.5, 7.0, 5.5, 7.0, 8.0]


@pytest.mark.parametrize(
    ("y", "model", "resolution"),
    [(Y, "parametric", None), (Y, "hierarchical_dp", None), (TIED, "dp", 0.01), (TIED, "dp", 1)],
)
def test_density_integrates_to_exact_posterior(y, model, resolution, interpreted_mode):
    priors = {"preset": "paper", "alpha": 2, "alpha_after": 0.7, "after": 7}
    changepoint = ChangePoint(y, priors, resolution=resolution)
    pymc_model, exact = changepoint.build(model), changepoint.posterior(model)
    outputs = [pymc_model.logp(), *pymc_model.replace_rvs_by_values([pymc_model["p_c"]])]
    evaluate = pymc_model.compile_fn(outputs)
    z, step = np.linspace(-7, 7, 61, retstep=True)
    log_density, p_c = map(
        np.array, zip(*(evaluate({"before_z": value}) for value in z), strict=True)
    )
    total = logsumexp(log_density)
    np.testing.assert_allclose(np.exp(log_density - total) @ p_c, exact.probability, atol=1e-7)
    marginal = logsumexp(exact.log_prior + exact.log_evidence)
    assert total + np.log(step) == pytest.approx(marginal, abs=1e-6)


def test_nuts_matches_exact_posterior():
    changepoint = ChangePoint(
        Y, {"preset": "paper", "sigma": "gamma(4, 4)", "alpha": "gamma(2, 1)"}
    )
    with changepoint.build("dp"):
        trace = sample_with_nutpie(
            2000, chains=4, cores=1, random_seed=1, target_accept=0.9, quiet=True
        )
    assert not trace.sample_stats["diverging"].any()
    p_c, exact = trace.posterior["p_c"].values, changepoint.posterior("dp").probability
    for c in range(1, len(Y)):
        assert_mean(p_c[..., c], exact[c], name=f"p_c[{c}]")


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_prior_predictive_tie_rate_matches_k(interpreted_mode):
    changepoint = ChangePoint(Y[:4], {"preset": "paper", "alpha": 3})
    draws = pm.draw(changepoint.build("dp")["y"], 2000, random_seed=1, mode="FAST_COMPILE")
    expected = np.exp(changepoint.compute_log_prior("dp") + changepoint.dp_splits.log_factor).sum()
    untied_fraction = np.diff(np.sort(draws), axis=1).all(axis=1).mean()
    assert abs(untied_fraction - expected) < 4 * np.sqrt(expected * (1 - expected) / 2000)


COUNTS = [4, 6, 3, 6, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("y", "family", "priors", "model"),
    [
        (Y, "spread", {}, "parametric"),
        (COUNTS, "count", {"overdispersion": 0}, "dp"),
        (COUNTS, "count", {"overdispersion": "halfnormal(0.5)"}, "parametric"),
    ],
)
@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_spread_and_count_models_match_exact_evidence(y, family, priors, model, interpreted_mode):
    changepoint = ChangePoint(y, priors, family=family)
    pymc_model, exact = changepoint.build(model), changepoint.posterior(model)
    density = pm.logp(pymc_model["y"], np.array(y, dtype=float))
    draws, log_densities = pm.draw(
        [pymc_model["y"], density], 4000, random_seed=1, mode="FAST_COMPILE"
    )
    ratios = np.exp(log_densities - logsumexp(exact.log_prior + exact.log_evidence))
    error = ratios.std() / np.sqrt(len(ratios))
    assert abs(ratios.mean() - 1) < 4 * error < 0.5
    assert (draws % 1 == 0).all() == (family == "count")
