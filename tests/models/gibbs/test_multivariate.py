"""The multivariate samplers against importance sampling, quadrature, JAGS and limiting cases."""

import numpy as np
import pytest
from montecarlo import assert_importance_moments, assert_moments, assert_same_posterior_moments
from scipy import special, stats

import dpzoo as dz
from dpzoo.models.gibbs.multivariate import chain, label_proposals

SUBJECT_COUNT, PRIOR_DRAW_COUNT = 4, 400_000
SUBJECT = np.array([0, 0, 0, 1, 1, 1, 2, 2, 3])
TIME = np.array([0.0, 1, 2, 0, 1, 3, 1, 2, 0])
ARM = SUBJECT % 2
EXPOSURE = np.array([1.0, 2, 1, 0.5, 1, 1, 1, 0.5, 2])
OUTCOMES = {
    "normal": np.array([2.5, 3.1, 4.6, -1.2, -0.4, -2.9, 3.0, 2.2, 0.3]),
    "binary": np.array([1, 1, 1, 0, 0, 0, 0, 1, 1]),
    "count": np.array([2, 7, 3, 0, 0, 0, 1, 2, 1]),
}
PRIORS = {"mu0": "normal(0, 0.5)", "tau": "gamma(6, 6)", "corr": "lkj(2)", "beta": "normal(0, 1)"}
FAMILY_PRIORS = {
    "normal": {"sigma": "uniform(1, 2)"},
    "binary": {},
    "count": {"overdispersion": "uniform(0.1, 1.5)"},
}
EFFECTS = {
    "normal": ("normal", {}, None),
    "t": ("t", {"df": "uniform(2.5, 9)"}, None),
    "dp": ("dp", {"alpha": "uniform(0.5, 3)"}, None),
    "mixture": ("mixture", {"alpha": "uniform(0.5, 3)", "between_share": "beta(2, 0.5)"}, None),
    "truncated": ("mixture", {"alpha": 2, "between_share": "uniform(0.3, 0.9)"}, 3),
}


def draw_prior_effects(rng, case):
    """Return standardized effects for the subjects and a new one, and G's variables."""
    noise = rng.normal(size=(PRIOR_DRAW_COUNT, SUBJECT_COUNT + 1, 2))
    if case == "normal":
        return noise, {}
    if case == "t":
        df = rng.uniform(2.5, 9, (PRIOR_DRAW_COUNT, 1))
        weight = rng.gamma(df / 2, 2 / df, (PRIOR_DRAW_COUNT, SUBJECT_COUNT + 1))
        variables = {"df": df[:, 0], "weight": weight[:, :SUBJECT_COUNT]}
        return noise * np.sqrt((df - 2) / (df * weight))[..., None], variables
    labels, rows = np.zeros((PRIOR_DRAW_COUNT, SUBJECT_COUNT + 1), int), np.arange(PRIOR_DRAW_COUNT)
    if case == "truncated":
        variables = {"between_share": rng.uniform(0.3, 0.9, PRIOR_DRAW_COUNT)}
        remaining_mass = np.cumprod(rng.beta(2, 1, (PRIOR_DRAW_COUNT, 1, 2)), axis=-1)
        labels = (rng.random((PRIOR_DRAW_COUNT, SUBJECT_COUNT + 1, 1)) < remaining_mass).sum(-1)
    else:
        variables = {"alpha": rng.uniform(0.5, 3, PRIOR_DRAW_COUNT)}
        if case == "mixture":
            variables["between_share"] = rng.beta(2, 0.5, PRIOR_DRAW_COUNT)
        for i in range(1, SUBJECT_COUNT + 1):
            source_index = np.minimum(
                rng.random(PRIOR_DRAW_COUNT) * (i + variables["alpha"]), i
            ).astype(int)
            labels[:, i] = i
            labels[:, i] = labels[rows, source_index]
    variables["n_clusters"] = 1 + np.count_nonzero(
        np.diff(np.sort(labels[:, :SUBJECT_COUNT])), axis=1
    )
    share = variables.get("between_share", np.ones(PRIOR_DRAW_COUNT))[:, None, None]
    atoms = rng.normal(size=noise.shape)[rows[:, None], labels]
    return np.sqrt(share) * atoms + np.sqrt(1 - share) * noise, variables


def draw_importance_sample(family, case):
    """Return draws from the prior, and their normalized likelihood weights."""
    rng, y = np.random.default_rng(1), OUTCOMES[family]
    u, values = draw_prior_effects(rng, case)
    mu0, tau = rng.normal(0, 0.5, (PRIOR_DRAW_COUNT, 2)), rng.gamma(6, 1 / 6, (PRIOR_DRAW_COUNT, 2))
    corr, beta = (
        2 * rng.beta(2, 2, (PRIOR_DRAW_COUNT, 1)) - 1,
        rng.normal(size=(PRIOR_DRAW_COUNT, 1)),
    )
    u[..., 1] = corr * u[..., 0] + np.sqrt(1 - corr**2) * u[..., 1]
    theta = mu0[:, None] + tau[:, None] * u
    values |= {"mu0": mu0, "tau": tau, "corr": corr, "beta": beta}
    values |= {"theta": theta[:, :2], "theta_new": theta[:, SUBJECT_COUNT]}
    eta = theta[:, SUBJECT, 0] + theta[:, SUBJECT, 1] * TIME + beta * ARM
    if family == "normal":
        values["sigma"] = rng.uniform(1, 2, (PRIOR_DRAW_COUNT, 1))
        log_p = stats.norm.logpdf(y, eta, values["sigma"])
    elif family == "binary":
        log_p = special.log_expit((2 * y - 1) * eta)
    else:
        values["overdispersion"] = rng.uniform(0.1, 1.5, (PRIOR_DRAW_COUNT, 1))
        shape = values["overdispersion"] ** -2
        log_p = stats.nbinom.logpmf(y, shape, special.expit(np.log(shape / EXPOSURE) - eta))
    return values, special.softmax(log_p.sum(axis=1))


def assert_matches_importance_sample(family, case):
    effects, priors, truncation = EFFECTS[case]
    data = {"subject": SUBJECT, "time": TIME, "arm": ARM, "y": OUTCOMES[family]}
    if family == "count":
        data["exposure"] = EXPOSURE
    priors = PRIORS | FAMILY_PRIORS[family] | priors
    model = dz.Longitudinal(data, effects, priors, truncation, fixed="arm", family=family)
    draws = dict(model.sample(draws=8000, seed=1).posterior)
    draws["corr"] = draws["corr"][..., 0, 1]
    reference, weight = draw_importance_sample(family, case)
    for name, values in reference.items():
        for j, column in enumerate(values.reshape(PRIOR_DRAW_COUNT, -1).T):
            actual = draws[name].reshape(4, 8000, -1)[..., j]
            assert_importance_moments(actual, column, weight, f"{name}[{j}]")


@pytest.mark.parametrize("case", EFFECTS)
@pytest.mark.parametrize("family", OUTCOMES)
def test_posterior_matches_importance_sampling(family, case):
    assert_matches_importance_sample(family, case)


@pytest.mark.parametrize("case", ["dp", "truncated"])
@pytest.mark.parametrize("family", ["normal", "count"])
def test_posterior_with_shared_batches_matches_importance_sampling(family, case, monkeypatch):
    monkeypatch.setattr(label_proposals, "MIN_BATCH_COUNT", 2)
    assert_matches_importance_sample(family, case)


@pytest.mark.parametrize(
    ("effects", "priors", "limit"),
    [
        ("t", {"df": 1e6}, "normal"),
        ("mixture", {"between_share": 0}, "normal"),
        ("mixture", {"between_share": 1}, "dp"),
    ],
)
def test_limiting_case_matches_simpler_model(effects, priors, limit):
    shared = {"tau": "halfnormal(5)", "alpha": 2}
    first, second = (
        dz.Longitudinal(dz.load("orthodont"), name, shared | overrides, fixed="sex")
        .sample(draws=4000, seed=seed)
        .posterior
        for seed, (name, overrides) in enumerate([(effects, priors), (limit, {})])
    )
    names = ["mu0", "tau", "beta", "sigma", "pop_mean", "pop_sd", "theta_new"]
    assert_same_posterior_moments(first, second, names)


@pytest.mark.parametrize(
    ("family", "truncation", "p"),
    [("normal", None, 2), ("normal", None, 3), ("normal", 5, 2), ("count", None, 2)],
)
def test_large_mixture_recovers_prior_from_uninformative_data(family, truncation, p):
    n = 120
    data = {"subject": np.arange(n), "time": np.arange(n) % 3, "y": np.sin(np.arange(n))}
    priors = {name: PRIORS[name] for name in ("mu0", "tau", "corr")} | {"alpha": "uniform(0.5, 3)"}
    if family == "count":
        data |= {"y": np.zeros(n), "exposure": np.full(n, 1e-20)}
    else:
        priors["sigma"] = 1e6
    random = "time" if p == 2 else "time + I(time^2)"
    model = dz.Longitudinal(data, "mixture", priors, truncation, family=family, random=random)
    draws = model.sample(draws=30_000 if family == "normal" else 4000, seed=2).posterior
    if not truncation:
        alpha = np.linspace(0.5, 3, 1000)[:, None]
        p_new = alpha / (alpha + np.arange(n))  # that each subject starts a cluster
        variance = p_new.sum(1).var() + (p_new * (1 - p_new)).sum(1).mean()
        assert_moments(draws["n_clusters"], p_new.sum(1).mean(), np.sqrt(variance))
    assert_moments(draws["between_share"], 0.5, 8**-0.5)  # the default, beta(0.5, 0.5)
    assert_moments(draws["alpha"], 1.75, 2.5 * 12**-0.5)
    assert_moments(draws["corr"][..., 0, 1], 0, (3 + p) ** -0.5)
    for a in range(p):
        assert_moments(draws["tau"][..., a], 1, 6**-0.5)
        assert_moments(draws["mu0"][..., a], 0, 0.5)
        for effect in (draws["theta_new"], draws["theta"][:, :, 7]):
            assert_moments(effect[..., a], 0, np.sqrt(0.25 + 7 / 6))


def test_epilepsy_posterior_matches_jags():
    """The reference means, SDs and their MCSEs are from JAGS 4.3, 2 chains of 25,000."""
    priors = {"mu0": "normal(0, 5)", "tau": "halfnormal(3)", "beta": "normal(0, 2)"}
    priors["overdispersion"] = "halfnormal(1)"
    terms = {"family": "count", "random": "1", "fixed": "time + arm + log_base"}
    draws = dz.Longitudinal(dz.load("epilepsy"), priors=priors, **terms).sample(seed=3).posterior
    assert_moments(draws["mu0"][..., 0], 1.9502, 0.14198, 0.0015102, 0.0006898)
    assert_moments(draws["tau"][..., 0], 0.52255, 0.071184, 0.00080139, 0.00045918)
    assert_moments(draws["beta"][..., 1], -0.33416, 0.16146, 0.0027083, 0.0015559)
    assert_moments(draws["overdispersion"], 0.37352, 0.044046, 0.00034385, 0.00021781)


@pytest.mark.parametrize(
    ("family", "y"), [("binary", 0), ("binary", 1), ("count", 0), ("count", 100_000)]
)
def test_constant_outcome_posterior_matches_quadrature(family, y):
    """With overdispersion fixed at 0, counts are Poisson."""
    subject_count, visit_count = 12, 3
    data = {
        "subject": np.arange(subject_count).repeat(visit_count),
        "time": np.tile(range(visit_count), subject_count),
        "y": np.full(subject_count * visit_count, y),
    }
    priors = {"mu0": "normal(0, 4)", "tau": 1.5}
    if family == "count":
        priors["overdispersion"] = 0
    draws = dz.Longitudinal(data, priors=priors, random="1", family=family).sample(seed=4)
    mu0 = np.linspace(-25, 25, 501)
    theta = np.log(y) + np.linspace(-0.02, 0.02, 201) if y > 1 else np.linspace(-35, 35, 701)
    if family == "binary":
        likelihood = stats.bernoulli.pmf(y, special.expit(theta))
    else:
        likelihood = stats.poisson.pmf(y, np.exp(theta))
    weight = (stats.norm.pdf(theta, mu0[:, None], 1.5) @ likelihood**visit_count) ** subject_count
    weight *= stats.norm.pdf(mu0, 0, 4)
    mean = np.average(mu0, weights=weight)
    sd = np.sqrt(np.average((mu0 - mean) ** 2, weights=weight))
    assert not draws.diagnostics
    assert_moments(draws.posterior["mu0"][..., 0], mean, sd)


@pytest.mark.parametrize("effects", ["normal", "mixture"])
def test_large_sample_optimizations_preserve_posterior(effects, monkeypatch):
    rng, n = np.random.default_rng(5), 170
    subject, time = np.divmod(np.flatnonzero(np.arange(4 * n) % 23), 4)
    theta = np.column_stack([rng.gamma(4, 1, n), rng.normal(0, 0.5, n)])[subject]
    y = theta[:, 0] + theta[:, 1] * time + rng.normal(size=len(time))
    data = {"subject": subject, "time": time, "arm": subject % 2, "y": y}
    model = dz.Longitudinal(data, effects, {"tau": "halfnormal(3)"}, fixed="arm")
    optimized = model.sample(draws=4000, seed=6).posterior
    monkeypatch.setattr(chain, "MIN_LARGE_SAMPLE_SIZE", np.inf)
    monkeypatch.setattr(chain, "MIN_SUBJECTS_PER_SCALE", np.inf)
    baseline = model.sample(draws=2500, thin=3, seed=7).posterior
    names = {"mu0", "tau", "beta", "sigma", "pop_sd", "between_share", "n_clusters"}
    assert_same_posterior_moments(optimized, baseline, sorted(names & optimized.keys()))


def test_overdispersion_converges_in_every_chain_for_large_counts():
    rng, subject = np.random.default_rng(8), np.arange(60).repeat(5)
    y = rng.poisson(np.exp(rng.normal(12, 2, 60)[subject]) * rng.gamma(1, 1, 300))
    data = {"subject": subject, "time": np.tile(range(5), 60), "y": y}
    draws = dz.Longitudinal(data, family="count").sample(draws=100, chains=6, seed=8).posterior
    assert np.allclose(draws["overdispersion"].mean(axis=1), 1, atol=0.15)


def test_truncated_dp_assigns_distant_subjects_to_nearest_atom():
    level, subject = np.array([0.0, 1, 2, 20, 21, 22]), np.arange(6).repeat(2)
    data = {"subject": subject, "time": np.tile(range(2), 6), "y": level[subject]}
    priors = {"sigma": 0.01, "tau": 10, "alpha": 1}
    model = dz.Longitudinal(data, "dp", priors, truncation=2, random="1", family="normal")
    theta = model.sample(draws=500, seed=9).posterior["theta"]
    for i, mean in enumerate([1, 1, 1, 21, 21, 21]):
        assert_moments(theta[:, :, i, 0], mean, 0.01 / 6**0.5)


def test_saturated_truncated_dp_assigns_subjects_to_nearest_atom():
    """Chains may reach different posterior modes, but the assertions hold in every mode."""
    level, subject = np.random.default_rng(9).normal(0, 50, 60), np.arange(60).repeat(2)
    data = {"subject": subject, "time": np.tile(range(2), 60), "y": level[subject]}
    priors, se = {"sigma": 0.001, "tau": 50, "alpha": 1}, 0.001 / 2**0.5
    model = dz.Longitudinal(data, "dp", priors, truncation=40, random="1", family="normal")
    theta = model.sample(draws=250, seed=9).posterior["theta"][..., 0]
    # The last two axes are the subject and the atom.
    negative_log_likelihood = ((level[:, None] - theta[..., None, :]) / se) ** 2 / 2
    at_assigned_atom = np.diagonal(negative_log_likelihood, 0, 2, 3)
    assert (at_assigned_atom - negative_log_likelihood.min(axis=-1)).max() < 30
    shared = theta[..., None] == theta[..., None, :]
    size = shared.sum(axis=-1)
    assert_moments(((theta - shared @ level / size) * size**0.5 / se)[..., 0], 0, 1)


@pytest.mark.parametrize("effects", ["dp", "mixture"])
def test_random_intercept_model_matches_univariate_sampler(effects):
    rng, n = np.random.default_rng(9), 80
    subject = np.arange(n).repeat(4)
    theta = rng.choice([-1.5, 0.5, 3], n, p=[0.3, 0.55, 0.15]) + rng.normal(0, 0.6, n)
    y = theta[subject] + rng.normal(size=4 * n)
    data = {"subject": subject, "time": np.tile(range(4), n), "y": y}
    means = {"y": y.reshape(n, 4).mean(axis=1), "se": np.full(n, 0.5)}
    priors = {"mu0": "normal(0, 2)", "tau": "halfnormal(2)", "alpha": "uniform(0.3, 4)"}
    model = dz.Longitudinal(data, effects, priors | {"sigma": 1}, random="1")
    vector = model.sample(draws=5000, thin=4, seed=1).posterior
    scalar = dz.NormalLocation(means, effects, priors).sample(draws=5000, thin=20, seed=2).posterior
    names = ["mu0", "tau", "alpha", "between_share", "n_clusters", "pop_sd", "theta_new"]
    assert_same_posterior_moments(vector, scalar, [name for name in names if name in scalar])
