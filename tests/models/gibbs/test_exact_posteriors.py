"""The compiled samplers against enumeration, quadrature and stored reference posteriors."""

import itertools

import numpy as np
import pytest
from montecarlo import (
    REFERENCE_POSTERIORS,
    assert_matches_reference,
    assert_moments,
    build_reference_case_model,
)
from scipy import special, stats

import dpzoo as dz


@pytest.mark.parametrize("case", REFERENCE_POSTERIORS)
def test_posterior_matches_reference(case):
    model = build_reference_case_model(case)
    assert_matches_reference(case, model, model.sample(draws=20_000, seed=1).posterior)


def enumerate_partitions(n):
    labels = itertools.product(*(range(i + 1) for i in range(n)))
    return [np.array(z) for z in labels if all(z[i] <= max(z[:i]) + 1 for i in range(1, n))]


def compute_log_urn_prior(labels, alpha):
    sizes = np.bincount(labels)
    return len(sizes) * np.log(alpha) + special.gammaln(sizes).sum()


def assert_weighted_moments(draws, log_weight, values, variances=0.0, name=""):
    weight = np.exp(log_weight - special.logsumexp(log_weight))
    mean = np.sum(weight * values)
    sd = np.sqrt(np.sum(weight * (variances + (values - mean) ** 2)))
    assert_moments(draws, mean, sd, name=name)


@pytest.mark.parametrize("effects", ["normal", "dp"])
def test_unknown_sigma_matches_enumeration(effects):
    y = np.array([-1.2, -0.9, 0.4, 2.0, 2.3])
    grid = np.linspace(-3, 4, 90)
    tau, sigma = np.exp(np.meshgrid(grid, grid))
    prior = stats.gamma(3, scale=0.5).logpdf(tau**-2) - 2 * np.log(tau)
    prior += stats.gamma(4, scale=0.25).logpdf(sigma) + np.log(sigma)
    terms = []
    for z in enumerate_partitions(5) if effects == "dp" else [np.arange(5)]:
        cov = tau[..., None, None] ** 2 * (z[:, None] == z) + sigma[..., None, None] ** 2 * np.eye(
            5
        )
        inverse = np.linalg.inv(cov + 4.0)  # mu0 ~ normal(0, 2)
        log_p = (
            prior
            + compute_log_urn_prior(z, 1.5)
            + (np.linalg.slogdet(inverse)[1] - inverse @ y @ y) / 2
        )
        mu0, variance = 4 * (inverse @ y).sum(-1), 4 - 16 * inverse.sum((-1, -2))
        terms.append([log_p, mu0, variance, np.full_like(tau, z.max() + 1)])
    log_p, mu0, variance, count = np.moveaxis(terms, 1, 0)

    priors = {"mu0": "normal(0, 2)", "tau": "gamma_precision(3, 2)", "sigma": "gamma(4, 4)"}
    model = dz.NormalLocation({"y": y}, effects, priors | {"alpha": 1.5})
    draws = model.sample(draws=25_000, seed=2).posterior
    assert_weighted_moments(draws["mu0"], log_p, mu0, variance, "mu0")
    assert_weighted_moments(draws["tau"], log_p, tau, name="tau")
    assert_weighted_moments(draws["sigma"], log_p, sigma, name="sigma")
    if effects == "dp":
        assert_weighted_moments(draws["n_clusters"], log_p, count, name="n_clusters")


@pytest.mark.parametrize(
    ("text", "density"),
    [
        ("halfcauchy(0.3)", stats.halfcauchy(scale=0.3)),
        ("uniform(0.2, 0.6)", stats.uniform(0.2, 0.4)),
        ("gamma(2, 5)", stats.gamma(2, scale=0.2)),
        ("normal(0.1, 0.4)", stats.norm(0.1, 0.4)),
    ],
)
def test_tau_prior_families_match_quadrature(text, density):
    data = dz.load("bcg8_logor")
    mu0, tau = np.meshgrid(-1 + (np.arange(200) + 0.5) / 250, (np.arange(2500) + 0.5) / 500)
    sd = np.hypot(data["se"].to_numpy(), tau[..., None])
    log_p = stats.norm.logpdf(data["y"].to_numpy(), mu0[..., None], sd).sum(-1) + density.logpdf(
        tau
    )
    model = dz.NormalLocation(data, priors={"mu0": "uniform(-1, -0.2)", "tau": text})
    draws = model.sample(draws=10_000, seed=3).posterior
    assert_weighted_moments(draws["mu0"], log_p, mu0, name="mu0")
    assert_weighted_moments(draws["tau"], log_p, tau, name="tau")


def test_zero_cells_match_quadrature():
    """Two sparse trials, where the surrogate is poor, sharing an atom or not."""
    counts = {"events_t": [0, 4], "n_t": [12, 4], "events_c": [0, 0], "n_c": [30, 9]}
    grid = np.linspace(-14, 14, 281)
    theta, nu = grid[:, None], grid
    sites = [
        stats.binom.pmf(y_t, n_t, special.expit(nu + theta / 2))
        * stats.binom.pmf(y_c, n_c, special.expit(nu - theta / 2))
        @ stats.norm.pdf(nu, -1, 2)
        for y_t, n_t, y_c, n_c in zip(*counts.values(), strict=True)
    ]
    base = stats.norm.pdf(theta, grid, 1.5) * (grid[1] - grid[0])
    joint = np.array([(sites[0] * sites[1]) @ base, 0.7 * (sites[0] @ base) * (sites[1] @ base)])
    log_p = np.log(joint) + stats.norm.logpdf(grid, 0, 2)

    priors = {"mu0": "normal(0, 2)", "tau": 1.5, "nu0": -1, "tau_nu": 2, "alpha": 0.7}
    draws = dz.BinaryMeta(counts, "dp", priors).sample(draws=25_000, seed=4).posterior
    assert_weighted_moments(draws["mu0"], log_p, grid, name="mu0")
    assert_weighted_moments(draws["n_clusters"], log_p, np.array([[1], [2]]), name="n_clusters")


@pytest.mark.parametrize("effects", ["normal", "dp"])
def test_known_covariance_longitudinal_matches_enumeration(effects):
    x = np.vander([0, 1, 2, 3], 3, increasing=True).astype(float)
    residual = 0.5 * 0.6 ** np.abs(np.subtract.outer(range(4), range(4)))
    cov = np.array([[1.0, 0.2, 0.0], [0.2, 0.3, 0.05], [0.0, 0.05, 0.1]])
    y = np.random.default_rng(5).normal(size=16)
    stacked, terms = np.tile(x, (4, 1)), []
    for z in enumerate_partitions(4) if effects == "dp" else [np.arange(4)]:
        marginal = np.kron(z[:, None] == z, x @ cov @ x.T) + np.kron(np.eye(4), residual)
        variance = np.linalg.inv(dz.longitudinal_precision(x, residual, cov, 4, 9 * np.eye(3), z))
        mean = variance @ stacked.T @ np.linalg.solve(marginal, y)
        evidence = stats.multivariate_normal.logpdf(y, cov=marginal + 9 * stacked @ stacked.T)
        terms.append(
            [np.full(3, evidence + compute_log_urn_prior(z, 2.0)), mean, np.diag(variance)]
        )
    log_p, mean, variance = np.transpose(terms, (1, 2, 0))

    data = {"subject": np.repeat(list("abcd"), 4), "time": np.tile([0, 4, 8, 12], 4), "y": y}
    priors = {"mu0": "normal(0, 3)", "cov": cov, "residual_cov": residual, "alpha": 2}
    draws = dz.Longitudinal(data, effects, priors, random=x).sample(draws=10_000, seed=5).posterior
    for a in range(3):
        assert_weighted_moments(draws["mu0"][..., a], log_p[a], mean[a], variance[a], f"mu0[{a}]")


def build_uninformative_model(kind, n, **arguments):
    """A model whose data are uninformative, so that its posterior is its prior."""
    priors = {"mu0": "normal(1, 2)", "tau": 1.0} | arguments.pop("priors")
    if kind == "location":
        return dz.NormalLocation(
            {"y": np.zeros(n), "se": np.full(n, 1e6)}, "dp", priors, **arguments
        )
    if kind == "binary":
        none, one = np.zeros(n, int), np.ones(n, int)
        counts = {"events_t": none, "n_t": one, "events_c": none, "n_c": one}
        return dz.BinaryMeta(counts, "dp", priors | {"nu0": -30, "tau_nu": 0.1}, **arguments)
    data = {"subject": np.arange(n), "time": np.arange(n) % 3, "y": np.sin(np.arange(n))}
    return dz.Longitudinal(data, "dp", priors | {"sigma": 1e6}, **arguments)


@pytest.mark.parametrize("kind", ["location", "binary", "longitudinal"])
def test_split_merge_preserves_polya_urn_prior(kind):
    n, alpha = 300, 1.5
    p_new_cluster = alpha / (alpha + np.arange(n))
    draws = build_uninformative_model(kind, n, priors={"alpha": alpha}).sample(draws=2500, seed=6)
    assert_moments(
        draws.posterior["n_clusters"],
        p_new_cluster.sum(),
        np.sqrt(np.sum(p_new_cluster * (1 - p_new_cluster))),
    )
    is_coclustered = (draws.cluster[..., 0] == draws.cluster[..., 1]).astype(float)
    assert_moments(is_coclustered, 1 / (1 + alpha), np.sqrt(alpha) / (1 + alpha))


@pytest.mark.parametrize("kind", ["location", "binary", "longitudinal"])
def test_split_merge_preserves_stick_breaking_prior(kind):
    n, alpha, sticks = 300, 1.5, 6
    breaks = np.random.default_rng(6).beta(1, alpha, (400_000, sticks))
    breaks[:, -1] = 1
    weights = breaks * np.cumprod(np.insert(1 - breaks[:, :-1], 0, 1, axis=1), axis=1)
    model = build_uninformative_model(kind, n, priors={"alpha": alpha}, truncation=sticks)
    cluster = model.sample(draws=2500, seed=6).cluster
    for r in (0, 2, sticks - 1):
        w = weights[:, r]
        sd = np.sqrt(w.var() + np.mean(w * (1 - w)) / n)
        assert_moments((cluster == r).mean(axis=-1), w.mean(), sd, name=f"stick {r}")


@pytest.mark.parametrize(("alpha", "truncation"), [(0.3, None), (2, None), (12, None), (3, 4)])
def test_random_measure_matches_direct_simulation(alpha, truncation):
    rng = np.random.default_rng(7)
    breaks = rng.beta(1, alpha, (20_000, truncation or 200))
    breaks[:, -1] = 1
    weights = breaks * np.cumprod(np.column_stack([np.ones(len(breaks)), 1 - breaks[:, :-1]]), 1)
    atoms = rng.normal(size=weights.shape)
    mean = (weights * atoms).sum(1)
    sd = np.sqrt((weights * (atoms - mean[:, None]) ** 2).sum(1))

    model = build_uninformative_model(
        "location", 3, priors={"alpha": alpha, "mu0": 0}, truncation=truncation
    )
    draws = model.sample(draws=5000, thin=10, seed=7).posterior
    for name, simulated in {"pop_mean": mean, "pop_sd": sd, "theta_new": atoms[:, 0]}.items():
        assert stats.ks_2samp(draws[name].ravel(), simulated).pvalue > 1e-4, name


def test_full_truncation_assigns_units_far_from_all_atoms():
    """With every atom occupied, a precise unit far from both atoms must still choose
    between them."""
    y = np.array([-1.0, -1.0, 1.0, 1.0, 0.0])
    priors = {"mu0": 0, "tau": 1, "alpha": 1, "sigma": 0.03}
    data = {"subject": np.arange(5), "time": np.arange(5), "y": y}
    model = dz.Longitudinal(data, "dp", priors, truncation=2, random="1")
    outer = model.sample(draws=200, seed=8).posterior["theta"][:, :, [0, 2], 0]
    assert np.all(outer[..., 0] < -0.5) and np.all(outer[..., 1] > 0.5)


def test_uninformative_row_leaves_posterior_unchanged():
    data, priors = dz.load("teacher"), REFERENCE_POSTERIORS["teacher-normal"]["priors"]
    model = dz.NormalLocation({name: [1e8, *data[name]] for name in ("y", "se")}, priors=priors)
    assert_matches_reference("teacher-normal", model, model.sample(seed=9).posterior)
