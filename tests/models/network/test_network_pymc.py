"""The PyMC graphs of networks: the builder's, and the plain reference model."""

import numpy as np
import pymc as pm
import pytest
from montecarlo import assert_matches_reference, build_reference_case_model
from network_cases import create_arms, simulate_estimates
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import special, stats

import dpzoo as dz
from dpzoo.models.reference import build_network_model
from dpzoo.models.zoo import NetworkMeta


def test_nuts_matches_reference_posterior():
    case = "smoking-t"
    model = build_reference_case_model(case)
    fit = model.sample("pymc", draws=2000, chains=2, seed=1)
    assert not fit.diagnostics
    assert_matches_reference(case, model, fit.posterior)


def evaluate_graph(graph, names, point):
    """Return the log density and the variables `names`, at untransformed free variables."""
    outputs = [graph.logp(), *graph.replace_rvs_by_values([graph[name] for name in names])]
    inputs = graph.value_vars
    function = pm.compile(inputs, outputs, on_unused_input="ignore")
    return function(*(point[variable.name] for variable in inputs))


def compute_log_posterior(model, d, beta, tau, eta):
    """The density of normal effects or a common one, up to a constant, from the definition."""
    predictor, priors = model.predictor, model.priors
    arms, total = model.table.frame, 0.0
    delta = d[predictor.treatment_of_row]
    if beta.size:
        delta = delta + beta * arms.dose.to_numpy() * (arms.treatment != predictor.reference)
        d = d + beta * arms.dose.mean() * (np.arange(len(d)) > 0)
        total += stats.norm.logpdf(beta[0], *priors["beta"].args)
    total += stats.norm.logpdf(d - d.mean(), 0, priors["d"].args[1] / np.sqrt(2)).sum()
    for rows in arms.groupby("study").indices.values():
        total += stats.norm.logpdf(eta[rows].mean(), *priors["nu"].args) if "nu" in priors else 0
        deviation = eta[rows] - np.asarray(delta)[rows]
        if tau:
            total -= deviation.var() * len(rows) / tau**2
        else:
            np.testing.assert_allclose(deviation, deviation.mean())
    return total + model.likelihood.compute_log_kernel(eta, {}).sum()


def create_events(**columns):
    studies = ("AB", "AB", "ABC", "ACC")
    return create_arms(studies, events=[3, 5, 0, 0, 4, 9, 0, 2, 2, 6], **columns)


@pytest.mark.parametrize(
    "create_model",
    [
        lambda: NetworkMeta(create_events(n=20, time=3.0), priors={"tau": 0.4}),
        lambda: NetworkMeta(create_events(time=15.0), "common"),
        lambda: NetworkMeta(dz.load("glucose"), "common", {"nu": "normal(1, 2)"}, measure="smd"),
        lambda: NetworkMeta(
            simulate_estimates(), priors={"tau": 0.4, "beta": "normal(0.5, 1)"}, fixed="dose"
        ),
    ],
)
def test_graph_has_the_density_of_the_definition(create_model, interpreted_mode):
    """Given tau, the free variables are linear in the model's, so the Jacobian is constant."""
    model, rng, differences = create_model(), np.random.default_rng(1), []
    graph = model.build()
    names = [name for name in ("d", "eta", "beta") if name in graph]
    for _ in range(3):
        shapes = graph.eval_rv_shapes()
        point = {rv.name: rng.normal(0, 0.02, shapes[rv.name]) for rv in graph.free_RVs}
        logp, d, eta, *beta = evaluate_graph(graph, names, point)
        tau = model.layout.fixed_values["tau"]
        differences.append(logp - compute_log_posterior(model, d, np.ravel(beta), tau, eta))
    assert np.ptp(differences) < 1e-6


@pytest.mark.parametrize("df", [None, 4])
def test_reference_model_has_the_documented_density(df, interpreted_mode):
    arms, rng = create_events(n=20), np.random.default_rng(1)
    graph = build_network_model(arms.study, arms.treatment, arms.events, arms.n, "B", df)
    level, nu, z, weight = (
        rng.normal(size=3),
        rng.normal(size=4),
        rng.normal(size=10),
        rng.gamma(2, size=4),
    )
    point = {"level": level, "tau": 0.6, "nu": nu, "delta_z": z, "weight": weight}
    logp, d = evaluate_graph(remove_value_transforms(graph), ["d"], point)
    study, treatment = arms.study.factorize()[0], arms.treatment.factorize()[0]
    delta = level[treatment] + 0.6 * z / np.sqrt(4 * weight[study] if df else 2)
    eta = nu[study] + delta - (np.bincount(study, delta) / np.bincount(study))[study]
    terms = [
        stats.norm.logpdf(level, 0, 2.82 / np.sqrt(2)),
        stats.norm.logpdf(nu, 0, 10),
        stats.norm.logpdf(z),
        stats.halfnorm.logpdf(0.6),
        stats.gamma.logpdf(weight, 2, scale=0.5) if df else 0,
        stats.binom.logpmf(arms.events, 20, special.expit(eta)),
    ]
    assert logp == pytest.approx(sum(map(np.sum, terms)))
    np.testing.assert_allclose(d, level - level[1])
