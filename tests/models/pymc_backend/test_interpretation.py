"""The variables that are derived from batches of draws, and the log masses that they use."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from montecarlo import assert_moments
from scipy import special, stats
from zoo_cases import MODEL_CASES, build_small_model

import dpzoo as dz
from dpzoo.models.likelihoods.event_distributions import BINOMIAL, POISSON
from dpzoo.models.pymc_backend.compilation import get_compiled_graph
from dpzoo.models.pymc_backend.events import EVENT_FUNCTIONS
from dpzoo.models.pymc_backend.interpretation import INTERPRETED_MODE, disable_c_compiler


@pytest.fixture(autouse=True)
def without_c_compiler():
    with disable_c_compiler():
        yield


def draw_from_prior(variables, draw_count):
    draws = pm.draw(variables, draw_count, random_seed=1, mode=INTERPRETED_MODE)
    return {variable.name: x[None] for variable, x in zip(variables, draws, strict=True)}


@pytest.mark.parametrize("case, effects", list(product(MODEL_CASES, ["t", "mixture"])))
def test_batches_match_single_draws(case, effects, monkeypatch):
    model = build_small_model(case, effects, truncation=3)
    compiled = get_compiled_graph(model)
    graph, function = compiled.graph, compiled.derived_function
    expected = draw_from_prior(graph.free_RVs + graph.deterministics, 5)
    monkeypatch.setattr(function, "batch_size", 2)
    actual = function.evaluate(expected)
    for variable in graph.deterministics:
        assert actual[variable.name] == pytest.approx(expected[variable.name]), variable.name
    for name in model.layout.dims.keys() & actual.keys():
        assert actual[name].shape == (1, 5, *model.layout.draw_shapes[name]), name


def test_new_effects_are_independent_across_draws():
    """At fixed free variables, theta_new has the moments of G plus those of a row's effect."""
    compiled = get_compiled_graph(dz.NormalLocation(dz.load("schools"), "mixture", truncation=3))
    draws = draw_from_prior(compiled.graph.free_RVs, 2)
    draws = {name: np.repeat(x[:, :1], 4000, axis=1) for name, x in draws.items()}
    draws["between_share"][:] = 0.2
    draws["tau"][:], draws["tau_within"][:] = 1.0, 0.5
    derived = compiled.derived_function.evaluate(draws, seed=2)
    sd = np.hypot(derived["pop_sd"][0, 0], 0.5)
    assert_moments(derived["theta_new"], derived["pop_mean"][0, 0], sd)
    repeated = compiled.derived_function.evaluate(draws, seed=2)
    assert np.array_equal(repeated["theta_new"], derived["theta_new"])


@pytest.mark.parametrize(
    "distribution, compute_expected",
    [
        (BINOMIAL, lambda y, n, x: stats.binom.logpmf(y, n, special.expit(x))),
        (POISSON, lambda y, n, x: stats.poisson.logpmf(y, n * np.exp(x))),
    ],
)
def test_event_log_mass_matches_scipy(distribution, compute_expected):
    events, size = np.array([-1, 0, 3, 7, 8]), np.full(5, 7)
    link = np.array([[-50.0], [0.0], [4.0]])
    log_mass = EVENT_FUNCTIONS[distribution].compute_log_mass(events, size, pt.constant(link))
    assert log_mass.eval(mode=INTERPRETED_MODE) == pytest.approx(
        compute_expected(events, size, link)
    )


def test_mixed_has_gradient_of_label_probabilities():
    log_weights, log_likelihood = pt.vector(), np.array([[-1000.0, -1001.0], [2.0, -np.inf]])
    gradient = pt.grad(dz.mixed(log_weights, log_likelihood) @ np.array([1.0, 2.0]), log_weights)
    point = np.log([0.3, 0.7])
    expected = [1, 2] @ special.softmax(point + log_likelihood, axis=1)
    assert gradient.eval({log_weights: point}, mode=INTERPRETED_MODE) == pytest.approx(expected)
