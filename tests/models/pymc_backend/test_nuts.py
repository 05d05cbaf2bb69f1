"""The NUTS engine, and traces that `pm.sample` draws from a model's graph."""

import numpy as np
import pymc as pm
import pytest
from input_errors import raises_input_error
from montecarlo import (
    assert_matches_reference,
    assert_same_moments,
    build_reference_case_model,
)
from pytensor_modes import sample_with_nutpie
from zoo_cases import assert_arviz_compatible, build_small_model

import dpzoo as dz
from dpzoo.models.pymc_backend import compilation
from dpzoo.models.traces.reconstruction import read_fit

INFORMATIVE_PRIORS = {"mu0": "normal(1, 2)", "tau": "halfnormal(0.5)", "alpha": 2}


@pytest.mark.parametrize(
    "case", ["teacher-normal", "bcg8-dp-exact", "cdp-skew_t", "teacher-skew_t"]
)
def test_nuts_matches_reference_and_gibbs(case):
    model = build_reference_case_model(case)
    trace = fit_and_compare_engines(model)
    assert_matches_reference(case, model, {k: v.values for k, v in trace.posterior.items()})


def test_nuts_matches_reference_for_vector_dp():
    model = build_reference_case_model("orthodont-dp")
    fit = model.sample("pymc", draws=1000, seed=1)
    assert not fit.divergences
    assert_matches_reference("orthodont-dp", model, fit.posterior)


@pytest.mark.parametrize("case, effects", [("nested", "mixture"), ("proportions", "t")])
def test_nuts_matches_gibbs_for_mixture_and_t_effects(case, effects):
    fit_and_compare_engines(build_small_model(case, effects, truncation=3))


def test_nuts_matches_gibbs_for_common_effect_with_mixture_priors():
    """Both components of each prior have appreciable posterior probability."""
    priors = {
        "mu0": "0.5*normal(0.1, 0.03) + 0.5*normal(0, 1)",
        "beta": "0.5*normal(0, 0.003) + 0.5*normal(0, 0.1)",
    }
    fit_and_compare_engines(dz.NormalLocation(dz.load("teacher"), "common", priors, fixed="weeks"))


def fit_and_compare_engines(model):
    """Return a NUTS trace, asserting that its layout and moments match the compiled sampler's."""
    trace, compiled = model.fit("pymc", draws=1000, seed=1), model.fit(draws=4000, seed=1)
    assert not trace.sample_stats["diverging"].any()
    pymc_posterior, gibbs_posterior = (
        result.posterior.to_dataset() for result in (trace, compiled)
    )
    assert pymc_posterior.coords.drop_vars("draw").equals(gibbs_posterior.coords.drop_vars("draw"))
    assert {k: v.dims for k, v in pymc_posterior.items()} == {
        k: v.dims for k, v in gibbs_posterior.items()
    }
    for name in model.layout.dims.keys() - {"corr"}:
        first_elements = (
            posterior[name].values.reshape(4, posterior.sizes["draw"], -1)[..., 0]
            for posterior in (pymc_posterior, gibbs_posterior)
        )
        assert_same_moments(*first_elements, name)
    assert_arviz_compatible(trace)
    return trace


@pytest.fixture(scope="module")
def pymc_samples():
    """Two well-separated groups of effects, sampled from graphs with an added deterministic."""
    y = np.random.default_rng(1).normal(np.repeat([-1.0, 1.0], 10), 0.2)
    results = {}
    for effects in ("normal", "dp"):
        model = dz.NormalLocation(
            {"y": y, "se": np.full(20, 0.2)}, effects, INFORMATIVE_PRIORS | {"alpha": 1}
        )
        with model.build() as graph:
            pm.Deterministic("worthwhile", graph["pop_mean"] > 0.1)
            trace = sample_with_nutpie(500, chains=4, target_accept=0.99, random_seed=1, quiet=True)
        results[effects] = model, graph, trace
    return results


def test_pymc_trace_is_read_as_fit(pymc_samples, tmp_path):
    traces = {name: trace for name, (_, _, trace) in pymc_samples.items()}
    fits = {name: model.fit(seed=1) for name, (model, _, _) in pymc_samples.items()}
    traces["dp"].to_netcdf(tmp_path / "dp.nc")
    traces["dp"] = dz.open_trace(tmp_path / "dp.nc")
    assert dz.compare(traces).index.equals(dz.compare(fits).index)
    actual, expected = (dz.compare_fit(results).table for results in (traces, fits))
    error = np.hypot(actual["mcse"], expected["mcse"])
    assert (abs(actual["elpd"] - expected["elpd"]) <= 4 * error).all()
    assert actual.loc["normal", "elpd_diff"] < -4
    assert_same_moments(
        read_fit(traces["dp"]).posterior["n_clusters"], fits["dp"].posterior["n_clusters"].values
    )
    assert dz.plot_forest(traces).axes
    assert_arviz_compatible(traces["dp"])


def test_pymc_trace_with_changed_data_or_missing_variable_is_rejected(pymc_samples):
    trace = pymc_samples["normal"][2]
    other = trace.copy()
    other["observed_data"]["y"] = trace["observed_data"]["y"] + 1
    with raises_input_error("changed_graph_data", match="y_data"):
        dz.compare(other)
    other = trace.copy()
    other["posterior"] = trace["posterior"].to_dataset().drop_vars("tau")
    with raises_input_error("incomplete_trace", match="tau"):
        dz.compare(other)


@pytest.mark.parametrize("effects", ["normal", "dp"])
def test_pymc_posterior_predictive_accepts_pymc_trace_and_rejects_fit(
    effects, pymc_samples, interpreted_mode
):
    model, graph, trace = pymc_samples[effects]
    short_trace = trace.isel(draw=slice(10), missing_dims="ignore")
    predicted = pm.sample_posterior_predictive(short_trace, graph, random_seed=1, progressbar=False)
    assert np.median(abs(abs(predicted.posterior_predictive["y"].values) - 1)) < 0.25
    fitted = model.fit(seed=1)
    for invalid_trace in (fitted, fitted.posterior):
        with raises_input_error("missing_free_variables"):
            pm.sample_posterior_predictive(invalid_trace, graph.copy())


def test_nuts_reuses_compilation_for_other_data_and_priors():
    first = build_reference_case_model("teacher-normal")
    other = dz.load("teacher").assign(y=lambda d: 5 + 3 * d["y"])
    second = dz.NormalLocation(other, priors={"tau": "halfnormal(2)"})
    first.sample("pymc", draws=10, seed=1)
    miss_count = compilation._intern_graph.cache_info().misses
    draws = second.sample("pymc", seed=1, simulation_mode=True)
    assert compilation._intern_graph.cache_info().misses == miss_count and not draws.diagnostics
    assert_same_moments(draws.posterior["mu0"], second.sample(seed=1).posterior["mu0"])
