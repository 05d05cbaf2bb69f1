"""A graph's prior density, converted from its free variables to the model's, against SciPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from loo_reference import get_skew_t_location_and_scale
from pytensor.graph.replace import graph_replace
from scipy import stats
from zoo_cases import build_small_model

import dpzoo as dz

pytestmark = pytest.mark.usefixtures("interpreted_mode")

MIXTURE = "0.7*normal(0.2, 0.1) + 0.3*normal(-1, 2)"


def compute_mixture_logpdf(x):
    return np.log(0.7 * stats.norm.pdf(x, 0.2, 0.1) + 0.3 * stats.norm.pdf(x, -1, 2))


def draw_with_log_density(graph, names, free_prefixes):
    """Draw `graph` from its prior. Return its variables, and the joint log density of `names`
    given their ancestors, where the free variables with `free_prefixes` determine `names`."""
    free = [variable for variable in graph.free_RVs if variable.name.startswith(free_prefixes)]
    variables = [*graph.free_RVs, *graph.deterministics]
    draws = pm.draw(variables, random_seed=1)
    values = {variable.name: draw for variable, draw in zip(variables, draws, strict=True)}
    flat = pt.vector()
    point = np.concatenate([values[variable.name].ravel() for variable in free])
    replacements = {variable: pt.as_tensor(values[variable.name]) for variable in graph.free_RVs}
    log_density = sum(pm.logp(variable, values[variable.name]).sum() for variable in free)
    log_density = graph_replace(log_density, replacements, strict=False).eval()
    start = 0
    for variable in free:
        value = values[variable.name]
        replacements[variable] = flat[start : start + value.size].reshape(value.shape)
        start += value.size
    outputs = pt.concatenate([graph[name].ravel() for name in names])
    evaluate = pm.compile([flat], graph_replace(outputs, replacements, strict=False))
    # The map is affine, so finite differences give its Jacobian exactly.
    jacobian = [evaluate(point + step) - evaluate(point) for step in np.eye(point.size)]
    return values, log_density - np.linalg.slogdet(jacobian).logabsdet


@pytest.mark.parametrize("effects", ["common", "dp"])
def test_mixture_prior_of_mu0_without_moderators(effects):
    graph = build_small_model("odds", effects).replace(priors={"mu0": MIXTURE}).build()
    values, actual = draw_with_log_density(graph, ["mu0"], "common_z")
    assert actual == pytest.approx(compute_mixture_logpdf(values["mu0"]))
    assert not graph.potentials


@pytest.mark.parametrize("mixture_names", [["mu0"], ["beta"], ["mu0", "beta"]])
def test_mixture_priors_with_moderators_are_independent(mixture_names):
    priors = dict.fromkeys(["mu0", "beta"], "normal(1, 3)") | dict.fromkeys(mixture_names, MIXTURE)
    data = dz.load("bcg").assign(year=range(1948, 1974, 2))
    graph = dz.BinaryMeta(data, priors=priors, fixed="latitude + year").build()
    values, actual = draw_with_log_density(graph, ["mu0", "beta"], "common_z")
    expected = sum(
        np.sum(compute_mixture_logpdf(x) if name in mixture_names else stats.norm.logpdf(x, 1, 3))
        for name, x in [("mu0", values["mu0"]), ("beta", values["beta"])]
    )
    assert actual == pytest.approx(expected, abs=1e-3)
    assert not graph.potentials


def test_mixture_prior_of_mu0_with_fixed_beta():
    model = dz.NormalLocation(dz.load("teacher"), priors={"mu0": MIXTURE, "beta": 2}, fixed="weeks")
    graph = model.build()
    values, actual = draw_with_log_density(graph, ["mu0"], "common_z0")
    assert actual == pytest.approx(compute_mixture_logpdf(values["mu0"]))


@pytest.mark.parametrize("case", ["nested", "risks", "proportions"])
def test_skew_t_effects_are_normal_given_latent_variables(case):
    graph = build_small_model(case, "skew_t").build()
    values, actual = draw_with_log_density(graph, ["theta"], "theta_z")
    location, scale = get_skew_t_location_and_scale(values)
    scale, skew = scale / np.sqrt(values["weight"]), values["skew"]
    mean = location + scale * skew * values["theta_half_normal"]
    expected = stats.norm.logpdf(values["theta"], mean, scale * np.sqrt(1 - skew**2))
    assert actual == pytest.approx(expected.sum())


def test_lognormal_prior_matches_scipy():
    graph = dz.NormalLocation(dz.load("cdp"), priors={"tau": "lognormal(-1, 0.5)"}).build()
    expected = stats.lognorm.logpdf(0.7, 0.5, scale=np.exp(-1))
    assert pm.logp(graph["tau"], 0.7).eval() == pytest.approx(expected)
