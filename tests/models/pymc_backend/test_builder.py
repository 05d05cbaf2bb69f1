"""The graphs that the PyMC builder and its public blocks create.

Compiling a graph for NUTS takes far longer than sampling it, so structure is checked with graphs
that are interpreted.
"""

from itertools import product

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from input_errors import raises_input_error
from montecarlo import (
    assert_moments,
)
from scipy import special, stats
from zoo_cases import (
    EFFECTS_NAMES,
    META_ONLY_CASES,
    MODEL_CASES,
    build_small_model,
    select_first_rows,
)

import dpzoo as dz
from dpzoo.models.pymc_backend import builder

INFORMATIVE_PRIORS = {"mu0": "normal(1, 2)", "tau": "halfnormal(0.5)", "alpha": 2}


def test_blocks_have_documented_mean_and_sd(interpreted_mode):
    with pm.Model(coords={"unit": range(2), "atom": range(3)}):
        t_effects = dz.t_effects("heavy", 1.0, 2.0, df=9, dims="unit", hint=dz.Hint(5.0, 3.0))
        log_weights = dz.stick_weights("stick", 1.0, dims="atom")
        mixture = dz.mixture_effects("smooth", 1.0, 2.0, log_weights, 0.36, dims=("unit", "atom"))
        components = pm.Normal.dist(mixture.atoms, 0.01)
        y = pm.Mixture("y", pm.math.exp(mixture.log_weights), components, dims="unit")
    t_effects, y, centres = pm.draw([t_effects, y, mixture.centres.atoms], 1000, random_seed=6)
    assert_moments(t_effects[None, :, 0], 1, 2)
    assert_moments(y[None, :, 0], 1, 2)
    assert_moments(centres[None, :, 0], 1, 1.2)


def test_skew_t_block_has_documented_moments(interpreted_mode):
    with pm.Model(coords={"unit": range(20_000)}):
        theta = dz.skew_t_effects("theta", 1, 2, 9, -0.9, dims="unit", hint=dz.Hint(5.0, 3.0))
    theta = pm.draw(theta, random_seed=6)
    assert_moments(theta[None], 1, 2)
    assert stats.skew(theta) < -0.5


@pytest.mark.parametrize(
    "arguments, code, message",
    [
        ((1, 2, 0), "invalid_block_argument", "^df must"),
        ((1, 4, -1), "invalid_block_argument", "^skew must"),
        ((1, 4, np.nan), "invalid_block_argument", "^skew must"),
        ((np.eye(2), 4, 0), "unsupported_model", "^tau must"),
    ],
)
def test_skew_t_block_rejects_invalid_arguments(arguments, code, message):
    with pm.Model() as graph, raises_input_error(code, match=message):
        dz.skew_t_effects("theta", 0, *arguments)
    assert not graph.free_RVs


@pytest.mark.parametrize(
    "prior", ["lognormal(0, 1)", "gamma(2, 1)", "halfstudent(3, 2)", "uniform(1, 5)"]
)
def test_degrees_of_freedom_exceed_two(prior, interpreted_mode):
    graph = dz.NormalLocation(dz.load("cdp"), "t", {"df": prior}).build()
    assert pm.draw(graph["df"], 30, random_seed=7).min() > 2


def draw_from_prior(model, seed=1):
    """One draw from the prior: the observed variable's log density, and the model's variables."""
    graph, recovered_variables = builder.build_graph(model)
    (observed,) = graph.observed_RVs
    named = {name: graph[name] for name in model.layout.dims if name in graph} | recovered_variables
    log_density_tensor = pm.logp(observed, graph.rvs_to_values[observed])
    log_density, *values = pm.draw([log_density_tensor, *named.values()], random_seed=seed)
    return log_density, model.layout.fixed_values | dict(zip(named, values, strict=True))


@pytest.mark.parametrize("case, effects", [*product(MODEL_CASES, EFFECTS_NAMES), *META_ONLY_CASES])
def test_graph_matches_model_variables_and_likelihood(case, effects, interpreted_mode):
    model = build_small_model(case, effects, truncation=1)
    if case == "risks":  # an interpreted graph rounds a risk to 1 at log odds above 37
        model = model.replace(priors={"nu0": "normal(-2, 1)", "tau_nu": "halfnormal(1)"})
    log_density, values = draw_from_prior(model)
    assert {k: values[k].shape for k in model.layout.dims} == {
        k: model.layout.draw_shapes[k] for k in model.layout.dims
    }
    # A normal level below the clusters is integrated out, which the next tests check.
    if effects != "mixture" and not (effects == "dp" and model.predictor.is_nested):
        expected_terms = model.likelihood.compute_log_density(
            model.predictor.compute_eta(values), values
        )
        assert log_density.sum() == pytest.approx(sum(x.sum() for x in expected_terms.values()))


@pytest.mark.parametrize("case", ["estimates", "proportions"])
def test_graph_of_common_effect_accepts_single_study(case, interpreted_mode):
    model = select_first_rows(build_small_model(case, "common"), 1)
    log_density, values = draw_from_prior(model)
    [expected] = model.likelihood.compute_log_density(values["mu0"][None], values).values()
    assert log_density == pytest.approx(expected)


@pytest.mark.parametrize("case", ["lines", "known"])
def test_graph_marginalizes_subject_label(case, interpreted_mode, monkeypatch):
    model = build_small_model(case, "dp")
    log_density, values = draw_with_atoms(model, monkeypatch)
    predictor = model.predictor
    y = predictor.columns["y"] - predictor.fixed_matrix @ values["beta"]
    noise = values["sigma"] ** 2 * np.eye(4) + 0.5 * (case == "known")
    for i in (0, 26):  # the last has two visits
        rows = predictor.unit_of_row == i
        normal = stats.multivariate_normal(cov=noise[: rows.sum(), : rows.sum()])
        expected_terms = normal.logpdf(y[rows] - values["atoms"] @ predictor.random_matrix[rows].T)
        assert log_density[i] == pytest.approx(
            special.logsumexp(values["log_weights"] + expected_terms)
        )


@pytest.mark.parametrize("effects", ["dp", "mixture"])
def test_graph_marginalizes_normal_levels_below_atoms(effects, interpreted_mode, monkeypatch):
    """With equal errors within a study, the hints are the likelihood, and the sum is exact."""
    rows = dz.load("schools").assign(se=0.2)
    model = dz.NormalLocation(rows, effects, truncation=4)
    log_density, values = draw_with_atoms(model, monkeypatch)
    shared = values["tau"] ** 2 * (1 - values.get("between_share", 1))
    for i in range(model.n_units):
        y = model.predictor.columns["y"][model.predictor.unit_of_row == i]
        cov = shared + (values["tau_within"] ** 2 + 0.04) * np.eye(len(y))
        expected_terms = stats.multivariate_normal(cov=cov).logpdf(y - values["atoms"][:, None])
        assert log_density[i] == pytest.approx(
            special.logsumexp(values["log_weights"] + expected_terms)
        )


def draw_with_atoms(model, monkeypatch):
    add_likelihood = builder.add_marginal_likelihood

    def add_likelihood_with_atoms(observed, likelihood, inputs, predictor, mixture):
        centres = getattr(mixture, "centres", mixture)
        atoms = {
            "atoms": predictor.unscale_effects(centres.atoms),
            "log_weights": centres.log_weights,
        }
        return add_likelihood(observed, likelihood, inputs, predictor, mixture) | atoms

    monkeypatch.setattr(builder, "add_marginal_likelihood", add_likelihood_with_atoms)
    return draw_from_prior(model, seed=2)


@pytest.mark.parametrize(
    "case, effects",
    [
        *[("estimates", "normal"), ("estimates", "dp"), ("odds", "t"), ("risks", "mixture")],
        *[("lines", "normal"), ("lines", "mixture"), ("known", "normal"), ("known", "dp")],
        *[("rates", "skew_t"), ("nested", "common")],
    ],
)
def test_graph_supports_posterior_predictive_and_log_likelihood(case, effects, interpreted_mode):
    model = build_small_model(case, effects)
    with model.build() as graph:
        prior = pm.sample_prior_predictive(3, random_seed=1)
        groups = {"posterior": prior["prior"], "constant_data": prior["constant_data"]}
        trace = xr.DataTree.from_dict(groups)
        predicted = pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(trace, progressbar=False)
    (name,) = (variable.name for variable in graph.observed_RVs)
    observed, scores = predicted.observed_data[name], trace.log_likelihood[name]
    assert len(observed) == model.predictor.n_rows and observed.dims[0] == model.predictor.row_dim
    assert predicted.posterior_predictive[name].dims[2:] == observed.dims
    assert scores.shape[2] == (model.n_units if model.distribution.is_clustered else len(observed))
    assert np.isfinite(scores).all()


def test_graph_copy_keeps_variables():
    graph = build_small_model("estimates", "normal").build()
    assert graph.copy().named_vars.keys() == graph.named_vars.keys()


def test_hints_do_not_change_prior(interpreted_mode):
    model = dz.NormalLocation(dz.load("bcg8_logor"), "dp", INFORMATIVE_PRIORS | {"tau": 0.5}, 30)
    graph = model.build()
    mu0, mean = pm.draw([graph["mu0"], graph["pop_mean"]], 1000, random_seed=3)
    assert_moments(mu0[None], 1, 2)
    assert_moments((mean - mu0)[None], 0, 0.5 / np.sqrt(3))


def test_covariance_priors_have_expected_moments(interpreted_mode):
    orthodont, quadratic = dz.load("orthodont"), "time + I(time**2)"
    graph = dz.Longitudinal(
        orthodont, priors={"tau": 1, "corr": "lkj(2)"}, random=quadratic
    ).build()
    corr = pm.draw(graph["corr"], 600, random_seed=4)[None]
    for i, j in ((1, 0), (2, 1)):
        assert_moments(corr[..., i, j], 0, 6**-0.5)
    graph = dz.Longitudinal(orthodont, priors={"cov": "inverse_wishart(9, [1, 4])"}).build()
    tau = pm.draw(graph["tau"], 600, random_seed=4)[None]
    for i, scale in enumerate((1, 4)):  # scale / tau² is chi² on df - p + 1
        assert_moments(scale / tau[..., i] ** 2, 8, 4)


@pytest.mark.parametrize("alpha", [0.001, 10_000])
def test_stick_weights_are_finite_at_extreme_alpha(alpha, interpreted_mode):
    with pm.Model(coords={"atom": range(30)}):
        log_weights = pm.draw(dz.stick_weights("stick", alpha, dims="atom"), 50, random_seed=5)
    assert np.isfinite(log_weights).all()
    assert special.logsumexp(log_weights, axis=1) == pytest.approx(0, abs=1e-12)


def test_build_rejects_alpha_that_needs_too_many_atoms():
    with raises_input_error("too_many_atoms"):
        dz.NormalLocation(dz.load("teacher"), "dp", {"alpha": 10_000}).build()
