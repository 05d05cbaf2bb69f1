"""Leave-one-out scores against refits without each unit, and against exact values."""

import itertools
import math

import arviz as az
import loo_reference
import numpy as np
import pytest
from montecarlo import compute_mean_error, is_converged
from scipy.special import logsumexp

import dpzoo as dz
from dpzoo.models.loo import scores as loo_scores
from dpzoo.models.loo.importance import (
    compute_bridge_estimate,
    compute_pareto_k_threshold,
    compute_psis_estimate,
)
from dpzoo.models.loo.pointwise import compute_log_likelihood
from dpzoo.models.loo.predictive import UnitPredictiveDensity
from dpzoo.models.loo.refits import Refitter
from dpzoo.models.loo.scores import compute_loo_scores
from dpzoo.models.traces.groups import add_log_likelihood

MODELS = {
    "normal_location": lambda **options: dz.NormalLocation(dz.load("teacher"), **options),
    "binary_meta": lambda **options: dz.BinaryMeta(dz.load("catheters"), **options),
    "longitudinal": lambda **options: dz.Longitudinal(dz.load("orthodont"), fixed="sex", **options),
    "nested": lambda **options: dz.NormalLocation(dz.load("schools"), fixed="year", **options),
    "risk ratios": lambda **options: dz.BinaryMeta(load_paired_trials(), measure="rr", **options),
    "counts": lambda **options: dz.Longitudinal(
        dz.load("epilepsy").iloc[:60], random="1", family="count", **options
    ),
}
EFFECTS = {"normal": {}, "dp": {"effects": "dp"}, "sticks": {"effects": "dp", "truncation": 8}}
EFFECTS |= {"t": {"effects": "t"}, "mixture": {"effects": "mixture"}}


def load_paired_trials():
    return dz.load("catheters").assign(study=lambda data: np.arange(len(data)) // 2)


def sample_model(model, seed, draws=1000, chains=4, thin=4):
    return model.sample(draws=draws, chains=chains, seed=seed, thin=thin)


def draw_refit_density(rng, fit, unit):
    """Return the density of `unit` at each draw of a refit without it, run until convergence."""
    reduced_model = fit.model.without_unit(fit.unit_labels[unit])
    for thin in (3, 9, 27):
        reduced = UnitPredictiveDensity(sample_model(reduced_model, 2 + unit, chains=1, thin=thin))
        estimate = UnitPredictiveDensity(fit).estimate_log_density(rng, unit, reduced)
        density = np.exp(estimate.unconditional)
        if is_converged(density):
            break
    return density


@pytest.mark.parametrize(
    ("name", "effects"),
    [*itertools.product(list(MODELS)[:-1], EFFECTS), ("counts", "t")],
)
def test_psis_matches_refit_without_each_unit(name, effects):
    """Outliers, which neither method estimates well, are checked against exact values below."""
    model = MODELS[name](**EFFECTS[effects])
    fit, rng = sample_model(model, 1, thin=10), np.random.default_rng(1)
    by_unit, checked_count = np.moveaxis(compute_log_likelihood(fit), -1, 0), 0
    for i, label in enumerate(fit.unit_labels[:8]):
        estimate = compute_psis_estimate(by_unit[i])
        if estimate.pareto_k < 0.5:
            density = draw_refit_density(rng, fit, i)
            error = math.hypot(
                compute_mean_error(estimate.influence), compute_mean_error(density) / density.mean()
            )
            assert abs(estimate.elpd - math.log(density.mean())) < 4 * error, label
            checked_count += 1
    assert checked_count >= 5


def compute_log_evidence(y, se, labels, tau):
    """log p(y | partition, tau), with mu0 ~ normal(0, 2)."""
    cov = 4 + np.diag(se**2) + tau[:, None, None] ** 2 * np.equal.outer(labels, labels)
    return -0.5 * (np.linalg.slogdet(2 * np.pi * cov)[1] + np.linalg.solve(cov, y) @ y)


def compute_exact_log_marginal(y, se, n_atoms):
    """With tau ~ halfnormal(1), up to a constant; n_atoms=0 is normal effects, None the DP."""
    tau, n = np.linspace(0.0025, 8, 1600), len(y)
    if n_atoms == 0:
        priors = {tuple(range(n)): 0.0}
    elif n_atoms:
        labelings = itertools.product(range(n_atoms), repeat=n)
        priors = {
            labels: loo_reference.compute_label_log_prior(np.array(labels), 1.0, n_atoms)
            for labels in labelings
        }
    else:
        labelings = itertools.product(*(range(i + 1) for i in range(n)))
        canonical = (
            labels
            for labels in labelings
            if all(labels[i] <= max(labels[:i]) + 1 for i in range(1, n))
        )
        priors = {
            labels: sum(map(math.lgamma, np.bincount(labels))) - math.lgamma(n + 1)
            for labels in canonical
        }
    return logsumexp(
        [
            log_prior + compute_log_evidence(y, se, labels, tau) - tau**2 / 2
            for labels, log_prior in priors.items()
        ]
    )


def compute_exact_scores(y, se, n_atoms):
    reduced = [
        compute_exact_log_marginal(np.delete(y, i), np.delete(se, i), n_atoms)
        for i in range(len(y))
    ]
    return compute_exact_log_marginal(y, se, n_atoms) - np.array(reduced)


def create_location_model(y, se, n_atoms):
    priors = {"mu0": "normal(0, 2)", "tau": "halfnormal(1)", "alpha": 1}
    effects = "normal" if n_atoms == 0 else "dp"
    return dz.NormalLocation({"y": y, "se": se}, effects, priors, n_atoms or None)


@pytest.mark.parametrize("n_atoms", [0, None, 2])
def test_scores_match_partition_enumeration(n_atoms):
    y, se = np.array([-0.4, 0.1, 0.2, 1.1, 2.0]), np.array([0.3, 0.2, 0.5, 0.4, 0.4])
    scores = compute_loo_scores(sample_model(create_location_model(y, se, n_atoms), 3, thin=10))
    assert not scores.unreliable.any()
    assert (
        abs(scores.elpd.sum() - compute_exact_scores(y, se, n_atoms).sum()) < 4 * scores.mcse < 0.6
    )


def test_refit_of_gross_outlier_matches_exact_score():
    """Importance sampling is too high by tens here, and a plain refit too low by hundreds."""
    y, se = np.append(np.linspace(-0.15, 0.15, 12), 8), np.full(13, 0.1)
    fit = sample_model(create_location_model(y, se, 0), 4)
    exact = compute_exact_scores(y, se, 0)
    estimate = Refitter(fit, 4).estimate_elpd(12)
    assert abs(estimate.elpd - exact[12]) < 4 * estimate.mcse < 1.2
    scores, psis_only = compute_loo_scores(fit), compute_loo_scores(fit, refit=False)
    assert scores.refitted[12] and not scores.unreliable.any()
    assert abs(scores.elpd.sum() - exact.sum()) < 4 * scores.mcse
    assert psis_only.unreliable[12] and psis_only.elpd[12] > exact[12] + 10


def test_refit_of_outlying_trial_matches_exact_score():
    counts = {"events_t": [100] * 7 + [900], "events_c": [100] * 8}
    priors = {"mu0": 0, "tau": "halfnormal(0.5)", "nu0": -2.2, "tau_nu": 1}
    model = dz.BinaryMeta(counts | {"n_t": [1000] * 8, "n_c": [1000] * 8}, priors=priors)
    log_tau = np.linspace(-7, 1.5, 35)
    typical, outlier = (
        np.array(
            [
                loo_reference.compute_trial_log_marginal(row, -2.2, 1, 0, tau, 61)
                for tau in np.exp(log_tau)
            ]
        )
        for row in [(100, 1000, 100, 1000), (900, 1000, 100, 1000)]
    )
    log_posterior_without = 7 * typical + log_tau - 2 * np.exp(2 * log_tau)
    estimate = Refitter(sample_model(model, 5), 5).estimate_elpd(7)
    assert (
        abs(
            estimate.elpd
            - (logsumexp(log_posterior_without + outlier) - logsumexp(log_posterior_without))
        )
        < 4 * estimate.mcse
        < 1.2
    )


def test_refit_of_outlying_subject_matches_exact_score():
    data = dz.load("orthodont").iloc[:40].sample(frac=1, random_state=1)
    outlier_label = data["subject"].iloc[0]
    data.loc[data["subject"] == outlier_label, "y"] += [60, -40, 10, 0]
    priors = {"mu0": [17, 0.7], "tau": [2, 0.2], "corr": 0, "sigma": "halfnormal(10)"}
    model = dz.Longitudinal(data, priors=priors)
    sigma = np.linspace(0.5, 30, 120)
    draws = [model.layout.fixed_values | {"sigma": value} for value in sigma]
    by_unit = np.array(
        [
            [loo_reference.compute_normal_predictive(model, draw, i) for draw in draws]
            for i in range(10)
        ]
    )
    log_posterior_without = by_unit[1:].sum(axis=0) - sigma**2 / 200
    estimate = Refitter(sample_model(model, 6), 6).estimate_elpd(0)
    exact = logsumexp(log_posterior_without + by_unit[0]) - logsumexp(log_posterior_without)
    assert abs(estimate.elpd - exact) < 4 * estimate.mcse < 2


def test_refitter_skips_sample_dependent_terms():
    model = dz.Longitudinal(dz.load("orthodont").iloc[1:], random="center(time)")
    assert Refitter(sample_model(model, 7, draws=50), 7).estimate_elpd(0) is None


def test_bridge_estimate_recovers_ratio_of_normalizing_constants():
    rng = np.random.default_rng(8)
    shifted, standard = rng.normal(2, 1, (2, 2000)), rng.normal(0, 1, (2, 500))
    estimate, influences = compute_bridge_estimate(2 * shifted, 2 * standard)  # E exp(2x) = exp(2)
    assert abs(estimate - 2) < 4 * math.hypot(*map(compute_mean_error, influences)) < 0.25


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("name", list(MODELS)[:3])
def test_psis_matches_arviz(name):
    trace = add_log_likelihood(MODELS[name](effects="dp").fit(seed=9))
    expected = az.loo(trace, reff=1.0)
    (values,) = trace["log_likelihood"].data_vars.values()
    elpd, _, pareto_k = zip(
        *map(compute_psis_estimate, np.moveaxis(values.values, -1, 0)), strict=True
    )
    np.testing.assert_allclose(elpd, expected.elpd_i, atol=1e-8)
    np.testing.assert_allclose(pareto_k, expected.pareto_k, atol=1e-8)


def test_psis_of_several_units_equals_that_of_each():
    log_likelihood = np.random.default_rng(10).standard_t(5, (4, 2, 200))
    log_likelihood[1], log_likelihood[2, 0, 0] = 0.0, -1e4  # equal weights, and a dominant one
    together = compute_psis_estimate(log_likelihood)
    assert together.pareto_k[1:3].tolist() == [-math.inf, math.inf]
    for actual, *expected in zip(
        together, *map(compute_psis_estimate, log_likelihood), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_unit_with_high_pareto_k_is_scored_with_more_draws(monkeypatch):
    y, se = np.append(np.linspace(-0.5, 0.5, 12), 0.9), np.full(13, 0.3)
    fit = sample_model(create_location_model(y, se, 0), 11)
    with_all_draws = compute_loo_scores(fit, refit=False)
    monkeypatch.setattr(loo_scores, "choose_draw_count", lambda fit: 100)
    thinned = compute_psis_estimate(np.moveaxis(compute_log_likelihood(fit, 100), -1, 0))
    is_high = thinned.pareto_k > compute_pareto_k_threshold(100)
    scores = compute_loo_scores(fit, refit=False)
    assert 0 < is_high.sum() < len(y) and not scores.unreliable.any()
    np.testing.assert_allclose(scores.elpd, np.where(is_high, with_all_draws.elpd, thinned.elpd))
    assert abs(scores.elpd.sum() - compute_exact_scores(y, se, 0).sum()) < 4 * scores.mcse
