"""The posterior without one unit, by importance resampling, against refits without it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from montecarlo import MAX_Z_SCORE, assert_moments, assert_same_moments, compute_mean_error

import dpzoo as dz
from dpzoo.analysis.sensitivity import leave_out
from dpzoo.analysis.sensitivity.leave_out import create_leave_out_reweighter
from dpzoo.models.engines import sample_posterior
from dpzoo.models.random_effects import EFFECTS

SEED = np.random.SeedSequence(1)
EFFECT_OPTIONS = {name: {"effects": name} for name in EFFECTS} | {
    "truncated dp": {"effects": "dp", "truncation": 6, "priors": {"alpha": 1}},
    "truncated mixture": {"effects": "mixture", "truncation": 20},
}


def simulate_estimates(count=24, outlier=None):
    rng = np.random.default_rng(count)
    se = rng.uniform(0.15, 0.4, count)
    y = rng.normal(0.2, np.hypot(0.3, se))
    y[0] = y[0] if outlier is None else outlier
    return pd.DataFrame({"study": [f"s{i}" for i in range(count)], "y": y, "se": se})


def assert_same_posterior(first, second, name):
    """Assert that two samples agree in mean, SD and the ends of the 95% interval."""
    assert_same_moments(first, second, name)
    for limit in np.quantile(np.concatenate([first, second], axis=None), [0.025, 0.975]):
        below = [(draws <= limit).astype(float) for draws in (first, second)]
        error = np.hypot(*(compute_mean_error(indicator) for indicator in below))
        assert abs(below[0].mean() - below[1].mean()) < MAX_Z_SCORE * error, f"interval of {name}"


def assert_most_influential_unit_matches_refit(model):
    """Check the unit that moves `pop_mean` furthest, of those whose weights are accepted."""
    fit = model.sample(seed=1)
    reweighter = create_leave_out_reweighter(fit, {}, SEED)
    results = [
        reweighter.reweight_without(unit, model.without_unit(label), SEED)
        for unit, label in enumerate(fit.unit_labels)
    ]
    results = [result for result in results if result]
    assert len(results) >= 0.6 * model.n_units
    draws = fit.posterior["pop_mean"]

    def compute_shift(result):
        difference = result.posterior["pop_mean"].mean(axis=(0, 1)) - draws.mean(axis=(0, 1))
        return np.max(abs(difference) / draws.std(axis=(0, 1)))

    result = max(results, key=compute_shift)
    assert compute_shift(result) > 0.2  # so that the original draws would fail
    refit = result.model.sample(seed=2)
    for estimand in result.iter_estimands("pop_mean", "mu0", "beta"):
        assert_same_posterior(result.get_draws(estimand), refit.get_draws(estimand), str(estimand))
    if model.distribution.is_clustered:
        assert_same_moments(result.posterior["n_clusters"], refit.posterior["n_clusters"])


@pytest.mark.parametrize("effects", EFFECT_OPTIONS)
def test_reweighted_study_matches_refit(effects):
    model = dz.NormalLocation(simulate_estimates(), **EFFECT_OPTIONS[effects])
    assert_most_influential_unit_matches_refit(model)


@pytest.mark.parametrize("effects", ["normal", "t", "dp", "mixture"])
def test_reweighted_subject_matches_refit(effects):
    model = dz.Longitudinal(dz.load("orthodont"), effects, fixed="sex")
    assert_most_influential_unit_matches_refit(model)


@pytest.mark.parametrize(
    "create_model",
    [
        lambda: dz.BinaryMeta(dz.load("catheters"), "dp"),
        lambda: dz.NormalLocation(dz.load("schools"), rho=0.5),
        lambda: dz.SelectionMeta(dz.load("passive_smoking")),
    ],
    ids=["counts", "correlated rows", "selection"],
)
def test_reweighting_matches_refit_for_other_likelihoods(create_model):
    assert_most_influential_unit_matches_refit(create_model())


@pytest.mark.parametrize("outlier", [1.4, 6])
@pytest.mark.parametrize("effects", EFFECTS)
def test_row_without_outlying_study_matches_refit(effects, outlier):
    model = dz.NormalLocation(simulate_estimates(16, outlier), effects)
    table = dz.sensitivity(model, (), (), dfs=(), seed=1).table
    [row] = table.query("setting == 's0' and estimand == 'pop_mean'").itertuples()
    draws = model.without_unit("s0").sample(seed=2).posterior["pop_mean"]
    assert_moments(draws, row.mean, row.sd, row.mcse_mean, row.mcse_sd)
    for limit, expected in ((row.lower, 0.025), (row.upper, 0.975)):
        below = (draws <= limit).astype(float)
        # The row's tail ESS is at least 1,000.
        error = np.hypot(compute_mean_error(below), np.sqrt(0.025 * 0.975 / 1000))
        assert abs(below.mean() - expected) < MAX_Z_SCORE * error
    if effects == "normal" and outlier == 6:
        assert not row.reweighted


def test_many_studies_need_no_refits():
    model = dz.NormalLocation(simulate_estimates(120))
    table = dz.sensitivity(model, tau_priors=(), seed=1).table
    assert (table["reweighted"] == (table["check"] == "without")).all()


def test_unit_that_changes_design_matrix_is_refitted():
    data = simulate_estimates().assign(group=["a"] * 12 + ["b"] * 11 + ["c"])
    table = dz.sensitivity(dz.NormalLocation(data, fixed="group"), tau_priors=(), seed=1).table
    last = table[table["setting"] == "s23"]
    assert table["reweighted"].any() and not last["reweighted"].any()
    assert (last["problem"] != "").any()


def test_small_tables_and_tempered_likelihoods_are_not_reweighted():
    for model in (dz.NormalLocation(simulate_estimates(9)), dz.SelectionMeta(dz.load("schools"))):
        assert create_leave_out_reweighter(model.sample(draws=10, seed=1), {}, SEED) is None


@pytest.mark.parametrize("defect", ["none", "short", "incomplete"])
def test_fit_is_replaced_by_longer_run_only_if_unusable(defect, monkeypatch):
    fit, thins = dz.NormalLocation(simulate_estimates(), "dp").sample(thin=9, seed=1), []
    if defect == "short":
        fit = fit.select_draws(slice(300))
    elif defect == "incomplete":
        fit = replace(fit, posterior={k: v for k, v in fit.posterior.items() if k != "theta"})

    def record_sampling(model, **options):
        thins.append(options["thin"])
        return sample_posterior(model, **options)

    monkeypatch.setattr(leave_out, "sample_posterior", record_sampling)
    assert create_leave_out_reweighter(fit, {}, SEED)
    assert thins == ([] if defect == "none" else [27])
