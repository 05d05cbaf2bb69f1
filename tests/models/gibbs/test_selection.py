"""The selection model, against quadrature, rejection sampling and the model without selection."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from input_errors import raises_input_error
from montecarlo import (
    assert_moments,
    assert_same_moments,
    assert_same_posterior_moments,
)
from scipy import stats
from scipy.special import ndtr, softmax
from zoo_cases import assert_arviz_compatible

import dpzoo as dz
from dpzoo.models.loo.pointwise import compute_log_likelihood
from dpzoo.models.traces.files import save_trace
from dpzoo.sim.generators import GENERATORS

# The last study is an outlier.
DATA = {
    "y": np.array([0.62, 0.45, 0.1, 0.75, -0.15, 0.38, 0.3, 0.9, 0.21, -3.0]),
    "se": np.array([0.3, 0.2, 0.15, 0.35, 0.25, 0.15, 0.3, 0.4, 0.1, 0.2]),
    "x": np.linspace(-1, 2, 10),
}
STEPS = [0.025, 0.5]


def compute_t_densities(mean, tau, df, weights):
    """Return each study's density under t effects and `STEPS`, by a grid over its effect."""
    theta, se = np.linspace(-40, 40, 8001)[:, None], DATA["se"]
    mass = stats.t.pdf(theta, df, mean, tau * (1 - 2 / df) ** 0.5) * 0.01
    tails = [ndtr(theta / se - stats.norm.isf(step)) for step in STEPS]
    chance = tails[0] + weights[0] * (tails[1] - tails[0]) + weights[1] * (1 - tails[1])
    weight = np.append(1, weights)[np.searchsorted(STEPS, ndtr(-DATA["y"] / se))]
    marginal = (mass * stats.norm.pdf(DATA["y"], theta, se)).sum(axis=0)
    return marginal * weight / (mass * chance).sum(axis=0)


def test_t_posterior_matches_grid_over_effects():
    grid, weights = np.linspace(-1.5, 1.5, 61), [0.3, 0.1]
    log_likelihood = [np.log(compute_t_densities(mu0, 0.5, 4, weights)).sum() for mu0 in grid]
    posterior = softmax(log_likelihood - grid**2 / 2)
    mean = posterior @ grid
    priors = {"mu0": "normal(0, 1)", "tau": 0.5, "selection_weight": weights}
    fit = dz.SelectionMeta(DATA, "t", priors, steps=STEPS, direction="greater").sample(seed=1)
    assert_moments(fit.posterior["mu0"], mean, (posterior @ (grid - mean) ** 2) ** 0.5)


@pytest.mark.parametrize("effects", ["normal", "t", "common"])
def test_weight_of_one_gives_model_without_selection(effects):
    priors = {"mu0": "normal(0.3, 0.5)", "beta": "normal(0.1, 0.2)"}
    expected = dz.NormalLocation(DATA, effects, priors, fixed="x").sample(seed=1).posterior
    model = dz.SelectionMeta(
        DATA, effects, priors | {"selection_weight": 1}, direction="less", fixed="x"
    )
    actual = model.sample(seed=2).posterior
    assert actual.keys() == expected.keys()
    assert_same_posterior_moments(actual, expected, sorted(expected))


def test_posterior_is_invariant_to_sign_units_and_row_order():
    changed = {"y": -1e6 * DATA["y"][::-1], "se": 1e6 * DATA["se"][::-1]}
    first, second = (
        dz.SelectionMeta(data, steps=STEPS).sample(seed=seed)
        for seed, data in enumerate((DATA, changed))
    )
    assert first.model.likelihood.sign == -second.model.likelihood.sign
    assert_same_moments(first.posterior["pop_mean"], -second.posterior["pop_mean"] / 1e6)
    assert_same_posterior_moments(first.posterior, second.posterior, ["selection_weight"])


def test_graph_has_the_selection_terms_of_the_likelihood(interpreted_mode):
    priors = {
        "tau": "halfnormal(1)",
        "df": "gamma(4, 0.5)",
        "mu0": "normal(0, 0.5)",
        "beta": "normal(0, 0.2)",
    }
    model = dz.SelectionMeta(DATA, "t", priors, steps=STEPS, direction="greater", fixed="x")
    graph = model.build()
    tensors = [pm.logp(graph["y"], DATA["y"]), *map(graph.__getitem__, model.layout.dims)]
    log_density, *draws = pm.draw(tensors, random_seed=1)
    values = dict(zip(model.layout.dims, draws, strict=True))
    mean, shape = values["mu0"] + values["beta"] * DATA["x"], (values["tau"], values["df"])
    selected, unselected = (
        compute_t_densities(mean, *shape, weights)
        for weights in (values["selection_weight"], [1, 1])
    )
    conditional = stats.norm.logpdf(DATA["y"], model.predictor.compute_eta(values), DATA["se"])
    assert log_density == pytest.approx(conditional + np.log(selected / unselected), abs=1e-3)


def test_log_likelihood_matches_grid_over_effects():
    model = dz.SelectionMeta(DATA, "t", steps=STEPS, direction="greater", fixed="x")
    fit = model.sample(draws=5, seed=1)
    values = {name: draws[1, 2] for name, draws in fit.posterior.items()}
    mean = values["mu0"] + values["beta"] * DATA["x"]
    expected = compute_t_densities(mean, values["tau"], 4, values["selection_weight"])
    assert compute_log_likelihood(fit)[1, 2] == pytest.approx(np.log(expected), abs=1e-3)


@pytest.mark.parametrize("source", ["likelihood", "pymc"])
def test_replicates_match_rejection_sampling(source, interpreted_mode):
    rng, count = np.random.default_rng(1), 4000
    candidates = 0.1 + 0.4 * 0.5**0.5 * rng.standard_t(4, 50_000) + rng.normal(0, 0.3, 50_000)
    chances = np.array([1, 0.3, 0.1])[np.searchsorted(STEPS, ndtr(candidates / 0.3))]
    priors = {"mu0": 0.1, "tau": 0.4, "df": 4, "selection_weight": [0.3, 0.1]}
    model = dz.SelectionMeta(DATA, "t", priors, steps=STEPS, direction="less")
    if source == "pymc":
        replicates = pm.draw(model.build()["y"], count, random_seed=1, mode="FAST_COMPILE")
    else:
        values = model.layout.fixed_values
        replicates = model.likelihood.draw_observations(rng, np.zeros((count, 10)), values)["y"]
    published = candidates[rng.random(len(chances)) < chances]
    assert stats.ks_2samp(replicates[:, 0], published).pvalue > 0.001


def test_saved_trace_reproduces_fit_and_works_in_arviz(tmp_path):
    trace = dz.SelectionMeta(dz.load("bcg"), steps=STEPS, fixed="latitude").fit(seed=1)
    assert trace.posterior["selection_weight"].step.values.tolist() == ["0.025", "0.5"]
    save_trace(trace, tmp_path / "trace.nc")
    model = dz.model_of(dz.open_trace(tmp_path / "trace.nc"))
    assert model.likelihood.direction == "less"
    xr.testing.assert_equal(model.fit(seed=1).posterior.to_dataset(), trace.posterior.to_dataset())
    assert_arviz_compatible(trace)


def test_repeating_each_row_within_its_study_leaves_posterior_unchanged():
    priors = {"mu0": "normal(0, 1)", "tau": "halfnormal(1)"}
    repeated = {name: np.tile(x, 3) for name, x in (DATA | {"study": np.arange(10)}).items()}
    first, second = (
        dz.SelectionMeta(data, "normal", priors, direction="greater").sample(seed=seed).posterior
        for seed, data in enumerate((DATA, repeated))
    )
    assert_same_posterior_moments(first, second, ["mu0", "tau", "selection_weight"])


def test_selection_within_studies_does_not_bias_mean():
    """A study with a larger effect has more published rows, so its row count is informative."""
    design = {"mean": 0.2, "tau": 0.3, "se": 0.2, "se_spread": 0.3, "selection_weight": 0.2}
    data, _ = GENERATORS["normal_location"](np.random.default_rng(1), n=2000, rows=5, **design)
    fit = dz.SelectionMeta(data, direction="greater").sample(draws=300, chains=1, seed=1)
    assert fit.posterior["mu0"].mean() == pytest.approx(0.2, abs=3 * fit.posterior["mu0"].std())


def test_interval_without_studies_is_noted():
    model = dz.SelectionMeta({"y": [1.0, 1.2, 0.9], "se": [0.2, 0.3, 0.1]})
    assert [note.code for note in model.notes[-2:]] == ["bias.direction", "bias.empty_interval"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        *(({"steps": x}, "invalid_steps") for x in ([], [0.5, 0.025], 5, [0], "a", [np.nan], None)),
        ({"direction": "two-sided"}, "unknown_direction"),
        ({"priors": {"selection_weight": "cumulative_dirichlet(0.1)"}}, "invalid_prior_argument"),
        ({"effects": "dp"}, "unsupported_model"),
        ({"priors": {"selection_weight": 0}}, "invalid_priors"),
        ({"priors": {"selection_weight": 1.5}}, "invalid_priors"),
        ({"priors": {"mu0": "0.5*normal(0, 1) + 0.5*normal(1, 1)"}}, "invalid_priors"),
        ({"priors": {"selection_weight": [0.5, 0.2]}}, "invalid_prior_shape"),
        ({"priors": {"selection_weight": [0.2, 0.5]}, "steps": STEPS}, "invalid_prior_support"),
        ({"data": {"y": DATA["y"]}}, "no_p_values"),
        ({"data": "vasospasm"}, "no_p_values"),
        ({"data": "orthodont"}, "no_p_values"),
    ],
)
def test_invalid_model_is_rejected(options, code):
    with raises_input_error(code):
        dz.SelectionMeta(**{"data": DATA} | options)
