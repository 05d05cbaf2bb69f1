"""Default fits meet the convergence criteria, and their traces work in ArviZ and from a file."""

import json
from dataclasses import replace
from pathlib import Path

import arviz as az
import numba
import numpy as np
import pytest
import xarray as xr
from montecarlo import assert_same_posterior_moments
from scipy.special import expit

import dpzoo as dz
from dpzoo.models.diagnostics.statistics import (
    compute_chain_statistics,
    compute_mcse_mean,
    compute_mcse_sd,
)
from dpzoo.models.gibbs import engine
from dpzoo.models.jit.elementary import softplus
from dpzoo.models.summaries import summarize_draws
from dpzoo.models.traces.files import save_trace

pytestmark = pytest.mark.filterwarnings("error::dpzoo.ConvergenceWarning")
BUNDLED = [
    (dz.NormalLocation, "teacher", {}),
    (dz.NormalLocation, "teacher", {"priors": "paper"}),
    *((dz.BinaryMeta, name, {}) for name in ("bcg", "magnesium", "catheters", "nicotine")),
    (dz.Longitudinal, "orthodont", {"fixed": "sex + sex:time"}),
]


@pytest.mark.parametrize("effects", ["normal", "dp"])
@pytest.mark.parametrize(("model", "name", "options"), BUNDLED)
def test_default_fit_meets_criteria_according_to_arviz(model, name, options, effects):
    trace = model(dz.load(name), effects, **options).fit(seed=1)
    monitored = trace.posterior.to_dataset()[["pop_mean", "mu0", "tau"]]
    assert az.rhat(monitored).to_dataarray().max() < 1.01
    assert az.ess(monitored).to_dataarray().min() >= 1000
    assert az.ess(monitored, method="tail", prob=(0.05, 0.95)).to_dataarray().min() >= 1000
    starts = [{name: monitored[name].values[start::2] for name in monitored} for start in (0, 1)]
    assert_same_posterior_moments(*starts, monitored)


@pytest.mark.parametrize("effects", ["normal", "dp"])
@pytest.mark.parametrize(
    ("trials", "sizes", "baseline"),
    [(2, (10, 10), 0), (12, (10**7, 10**7), -2), (12, (10, 10**7), -1), (5, (50, 50), -40),
     (5, (10, 10), 40)],
    ids=["two trials", "huge arms", "lopsided arms", "no events", "all events"],
)  # fmt: skip
def test_extreme_trials_converge_and_cover_true_effect(trials, sizes, baseline, effects):
    rng = np.random.default_rng(2)
    theta, (n_t, n_c) = rng.normal(0.5, 0.2, trials), np.outer(sizes, np.ones(trials, int))
    events_t = rng.binomial(n_t, expit(baseline + theta / 2))
    events_c = rng.binomial(n_c, expit(baseline - theta / 2))
    counts = {"events_t": events_t, "n_t": n_t, "events_c": events_c, "n_c": n_c}
    result = summarize_draws(
        dz.BinaryMeta(counts, effects).fit(seed=2).posterior["pop_mean"].values, 0.999
    )
    assert result.lower < 0.5 < result.upper


def test_separated_trials_stay_finite_under_heavy_tailed_prior():
    size = np.array([10, 17, 29, 49, 82, 139, 236, 400])
    flipped = size * (size == 139)
    counts = {"events_t": flipped, "n_t": size, "events_c": size - flipped, "n_c": size}
    priors = {"mu0": "uniform(-1, 1)", "nu0": "uniform(-3, 0)", "tau": "halfcauchy(0.2)"}
    draws = dz.BinaryMeta(counts, "dp", priors | {"alpha": 1.5}).sample(draws=200, thin=200, seed=1)
    assert (
        np.abs(draws.posterior["theta"]).max() < 2e5 and np.isfinite(draws.posterior["tau"]).all()
    )


def test_fixed_draw_count_is_run_exactly():
    with pytest.warns(dz.ConvergenceWarning, match="tau.*draws=1000"):
        trace = dz.NormalLocation(dz.load("teacher"), "dp").fit(draws=40, chains=3, seed=1)
    assert trace.posterior["theta"].shape == (3, 40, 19)
    assert "tau" in json.loads(trace.attrs["problems"])[0]


def test_slow_fit_is_extended_up_to_work_limit(monkeypatch):
    y = np.random.default_rng(3).normal(size=399)  # the largest size without the binned update
    model = dz.NormalLocation({"y": y}, "dp", {"preset": "paper", "alpha": 2})
    longer = model.sample(seed=3)
    assert longer.thin > 2 and not longer.diagnostics
    monkeypatch.setattr(engine, "MAX_WORK", 1)
    with pytest.warns(dz.ConvergenceWarning, match="tau"):
        model.fit(seed=3)


def test_simulation_mode_stops_soon_after_meeting_criteria():
    sizes = []
    for seed, y in enumerate(np.random.default_rng(6).normal(0, 2, (40, 60))):
        model = dz.NormalLocation({"y": y}, "dp", {"preset": "paper", "alpha": 2})
        result = model.sample(seed=seed, simulation_mode=True)
        assert not result.diagnostics
        sizes.append(min(az.ess(result.posterior[name]) for name in ("mu0", "pop_mean")))
    assert min(sizes) >= 1000 and np.mean(sizes) < 1150


@pytest.mark.parametrize(("model", "name", "options"), [BUNDLED[0], BUNDLED[2], BUNDLED[-1]])
def test_saved_trace_reproduces_fit(model, name, options, tmp_path):
    trace = model(dz.load(name), "dp", truncation="n", **options).fit()
    save_trace(trace, tmp_path / "dp.nc")
    opened = az.from_netcdf(tmp_path / "dp.nc")
    refit = dz.model_of(opened).fit(seed=int(opened.attrs["seed"]))
    xr.testing.assert_equal(refit.posterior.to_dataset(), trace.posterior.to_dataset())
    assert opened.attrs["dpzoo_version"] == dz.__version__
    rows = az.summary(opened, var_names=["pop_mean", "theta"], kind="stats").index
    assert any(dz.load(name).iloc[0, 0] in row for row in rows)


@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "stored").glob("*.nc")), ids=str)
def test_released_trace_formats_open(path):
    trace = dz.open_trace(path)
    model = dz.model_of(trace)
    assert set(trace.posterior.data_vars) == set(model.layout.dims)
    assert {name: p.to_text() for name, p in model.priors.items()} == json.loads(
        trace.attrs["priors"]
    )


@pytest.mark.parametrize("correlation", [-0.4, 0.0, 0.9])
@pytest.mark.parametrize("rounded", [False, True])
def test_chain_statistics_agree_with_arviz(correlation, rounded):
    draws = np.random.default_rng(4).standard_t(5, (3, 800))
    for t in range(1, 800):
        draws[:, t] += correlation * draws[:, t - 1]
    draws = draws.round() if rounded else draws
    tail = az.ess(draws, method="tail", prob=(0.05, 0.95))
    assert compute_chain_statistics(draws) == pytest.approx(
        np.array([az.rhat(draws), az.ess(draws), tail]), rel=1e-3
    )
    errors = np.array([az.mcse(draws), az.mcse(draws, method="sd")])
    assert (compute_mcse_mean(draws), compute_mcse_sd(draws)) == pytest.approx(errors, rel=1e-3)


def test_summary_agrees_with_numpy():
    x = np.random.default_rng(5).normal(size=(2, 101))
    expected = (x.mean(), x.std(ddof=1), *np.quantile(x, [0.5, 0.05, 0.95]), np.mean(x > 0.3))
    assert summarize_draws(x, 0.9, 0.3) == pytest.approx(expected)
    assert summarize_draws(x, heavy_tailed=True).estimate == pytest.approx(np.median(x))


def test_softplus_is_accurate_for_huge_arms():
    x = np.linspace(-44, 60, 2001)
    compiled = numba.njit(lambda value: softplus(value))  # kernels cannot be called from Python
    assert [compiled(value) for value in x] == pytest.approx(np.logaddexp(0, x), rel=1e-12)


def test_large_mixture_reports_only_variables_that_meet_the_default_criteria():
    y = np.random.default_rng(4).normal(size=250)
    model = dz.NormalLocation({"y": y, "se": np.full(250, 0.3)}, "mixture")
    fit = model.sample(seed=4)
    assert dz.compare(fit)["median"].notna().all()
    fit.posterior["alpha"][:] = np.repeat(fit.posterior["alpha"][:, ::50], 50, 1)[:, : fit.shape[1]]
    slow_fit = replace(fit)
    table = dz.compare(slow_fit).droplevel("method")
    assert list(table.index[table["median"].isna()]) == ["alpha"]
    assert table.loc["alpha", "ess_bulk"] < 400 and "thin" in table.loc["alpha", "note"]
    text = " ".join(dz.findings(slow_fit).text(details=True).split())
    assert "too few draws" in text and f"report alpha, for which use thin={10 * fit.thin}" in text
