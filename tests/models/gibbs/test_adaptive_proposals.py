"""The updates that adapt a proposal in warm-up, on data too large to sample from the prior."""

import numpy as np
import pytest
from montecarlo import assert_importance_moments, assert_moments
from scipy import special, stats

import dpzoo as dz
from dpzoo.models.diagnostics.statistics import compute_chain_statistics

PRIORS = {"mu0": "normal(0, 1)", "tau": "halfnormal(1)", "tau_within": "halfnormal(1)"}
SKEW_T_PRIORS = {"mu0": "normal(0, 1)", "tau": "halfnormal(1)", "df": "uniform(3, 30)"}
THETA_GRID = np.linspace(-5, 7, 241)


def simulate_skew_t_data(rng, model_class, count, skew, df):
    """Return the data, and each study's likelihood on `THETA_GRID`."""
    x = skew * np.abs(rng.normal(size=count)) + np.sqrt(1 - skew**2) * rng.normal(size=count)
    theta, grid = 0.6 * x / np.sqrt(rng.chisquare(df, count) / df) - 0.5, THETA_GRID[:, None]
    if model_class is dz.NormalLocation:
        se = rng.uniform(0.15, 0.5, count)
        y = rng.normal(theta, se)
        return {"y": y, "se": se}, stats.norm.pdf(y, grid, se)
    n = rng.integers(20, 150, count)
    events = rng.binomial(n, special.expit(theta))
    return {"events": events, "n": n}, stats.binom.pmf(events, n, special.expit(grid))


def compute_skew_t_density(x, mean, sd, skew, df):
    """Azzalini and Capitanio's closed form, which has no latent variables."""
    standard_mean = skew * np.sqrt(df / np.pi) / special.poch((df - 1) / 2, 0.5)
    scale = sd / np.sqrt(df / (df - 2) - standard_mean**2)
    z = (x - mean) / scale + standard_mean
    argument = skew / np.sqrt(1 - skew**2) * z * np.sqrt((df + 1) / (df + z**2))
    return 2 * stats.t.pdf(z, df) * special.stdtr(df + 1, argument) / scale


@pytest.mark.parametrize("model_class", [dz.NormalLocation, dz.OneArm])
def test_skew_t_posterior_matches_closed_form_density(model_class):
    rng, names = np.random.default_rng(1), ("mu0", "tau", "skew", "df")
    data, likelihood = simulate_skew_t_data(rng, model_class, 120, skew=0.85, df=5)
    posterior = model_class(data, "skew_t", SKEW_T_PRIORS).sample(draws=4000, seed=1).posterior

    # The draws only choose the importance distribution of mu0 and tau, which any choice corrects.
    proposals = [stats.t(4, posterior[name].mean(), posterior[name].std()) for name in names[:2]]
    proposals += [stats.beta(2, 1, -1, 2), stats.loguniform(3, 30)]
    values = np.array([proposal.rvs(12_000, random_state=rng) for proposal in proposals])
    values = values[:, values[1] > 0]
    density = compute_skew_t_density(THETA_GRID, *values[..., None])
    log_weight = np.log(density @ likelihood).sum(axis=1) - (values[:2] ** 2).sum(axis=0) / 2
    log_weight -= sum(proposal.logpdf(x) for proposal, x in zip(proposals, values, strict=True))
    weight = special.softmax(log_weight)
    for name, x in zip(names, values, strict=True):
        assert_importance_moments(posterior[name], x, weight, name)


@pytest.mark.parametrize("model_class", [dz.NormalLocation, dz.OneArm])
def test_skew_t_of_many_normal_effects_mixes_quickly(model_class):
    """Given the precision weights, these data would nearly determine skew and df."""
    data, _ = simulate_skew_t_data(np.random.default_rng(2), model_class, 1000, skew=0, df=1e6)
    posterior = model_class(data, "skew_t").sample(draws=1000, seed=1).posterior
    for name in ("skew", "df"):
        assert compute_chain_statistics(posterior[name]).ess_bulk > 0.15 * posterior[name].size


@pytest.mark.parametrize(
    ("priors", "bounds"),
    [({"df": "uniform(4, 4.01)"}, (4, 4.01)), ({"skew": "uniform(0.5, 0.501)"}, (0.5, 0.501))]
    + [({"df": "uniform(2, 1000000)"}, None)],
)
def test_skew_t_converges_under_narrow_and_wide_priors(priors, bounds):
    fit = dz.NormalLocation(dz.load("teacher"), "skew_t", priors).sample(seed=1)
    assert not fit.diagnostics
    low, high = bounds or (2, 1e6)
    assert_moments(fit.posterior[next(iter(priors))], (low + high) / 2, (high - low) / 12**0.5)


@pytest.mark.parametrize(("study_count", "rows_per_study", "tau"), [(150, 1, 0.1), (12, 3, 0.4)])
def test_overrelaxed_scales_match_quadrature(study_count, rows_per_study, tau):
    rng, shape = np.random.default_rng(3), (study_count, rows_per_study)
    se = rng.uniform(0.2, 0.5, shape)
    y = rng.normal(rng.normal(0.3, tau, (study_count, 1)), np.hypot(se, 0.2 * (rows_per_study > 1)))
    data = {
        "study": np.arange(study_count).repeat(rows_per_study),
        "y": y.ravel(),
        "se": se.ravel(),
    }
    is_nested = rows_per_study > 1
    priors = {name: prior for name, prior in PRIORS.items() if is_nested or name != "tau_within"}
    posterior = dz.NormalLocation(data, priors=priors).sample(draws=10_000, seed=1).posterior

    midpoints = np.arange(0.5, 150) / 150
    grids = (3 * midpoints, 1.5 * midpoints) if is_nested else (0.5 * midpoints, [0.0])
    tau, tau_within = (grid.reshape(-1, 1) for grid in np.meshgrid(*grids))
    row_weight = 1 / (se**2 + tau_within[..., None] ** 2)
    total_weight = row_weight.sum(axis=2)
    study_mean = (row_weight * y).sum(axis=2) / total_weight
    study_weight = 1 / (1 / total_weight + tau**2)
    precision, score = 1 + study_weight.sum(axis=1), (study_weight * study_mean).sum(axis=1)
    deviance = (row_weight * (y - study_mean[..., None]) ** 2 - np.log(row_weight)).sum(axis=(1, 2))
    deviance += (study_weight * study_mean**2 + np.log(total_weight / study_weight)).sum(axis=1)
    deviance += np.log(precision) - score**2 / precision + (tau**2 + tau_within**2).ravel()
    weight = special.softmax(-deviance / 2)
    conditionals = {
        "mu0": (score / precision, 1 / precision),
        "tau": (tau.ravel(), 0),
        "tau_within": (tau_within.ravel(), 0),
    }
    for name in priors:
        mean, variance = conditionals[name]
        sd = np.sqrt(weight @ (variance + (mean - weight @ mean) ** 2))
        assert_moments(posterior[name], weight @ mean, sd, name=name)
    statistics = compute_chain_statistics(posterior["mu0"])
    assert statistics.ess_bulk > posterior["mu0"].size > statistics.ess_tail / 2 > 10_000
