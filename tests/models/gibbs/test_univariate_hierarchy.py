"""t and mixture effects, moderators, nested rows and every link, against exact posteriors."""

import numpy as np
import pytest
from models.gibbs.test_exact_posteriors import (
    assert_weighted_moments,
    compute_log_urn_prior,
    enumerate_partitions,
)
from montecarlo import assert_moments
from scipy import optimize, special, stats

import dpzoo as dz


def make_midpoint_grid(upper, count):
    """Return the make_midpoint_grid of `count` equal subintervals of (0, upper)."""
    return (np.arange(count) + 0.5) * upper / count


def test_beta_with_fixed_tau_matches_closed_form():
    data = dz.load("teacher")
    x, variance = np.vander(data["weeks"], 2, increasing=True), data["se"].to_numpy() ** 2 + 0.04
    cov = np.linalg.inv(x.T / variance @ x + np.diag([1 / 0.09, 1 / 0.0004]))
    mean = cov @ (x.T / variance @ data["y"] + [0.1 / 0.09, 0.01 / 0.0004])
    priors = {"mu0": "normal(0.1, 0.3)", "beta": "normal(0.01, 0.02)", "tau": 0.2}
    draws = dz.NormalLocation(data, priors=priors, fixed="weeks").sample(seed=1).posterior
    assert_moments(draws["mu0"], mean[0], np.sqrt(cov[0, 0]))
    assert_moments(draws["beta"][..., 0], mean[1], np.sqrt(cov[1, 1]))


@pytest.mark.parametrize(
    ("errors", "share_prior", "share_distribution"),
    [("known", "beta(2, 0.5)", stats.beta(2, 0.5)), ("unknown", "uniform(0, 1)", stats.uniform())],
)
def test_nested_mixture_with_moderator_matches_enumeration(errors, share_prior, share_distribution):
    unit = np.array([0, 1, 0, 2, 3, 1, 3])
    y, x = np.array([-1.3, -0.6, -0.8, 1.9, 2.4, -1.5, 1.2]), np.array([0, 1, 2, 1, 0, 3, 2.0])
    se = np.array([0.2, 0.3, 0.1, 0.4, 0.2, 0.3, 0.2]) if errors == "known" else np.zeros(7)
    share_quantiles = share_distribution.ppf(make_midpoint_grid(1, 20))
    grids = make_midpoint_grid(3, 24), share_quantiles, 0.1 + make_midpoint_grid(1.4, 28)
    tau, share, row_sd = np.meshgrid(*grids)
    tau_grid, share_grid, row_sd_grid = (grid[..., None, None] for grid in (tau, share, row_sd))
    same_unit = unit[:, None] == unit
    by_partition = []
    for labels in enumerate_partitions(4):
        same_cluster = labels[unit, None] == labels[unit]
        cov = tau_grid**2 * (share_grid * same_cluster + (1 - share_grid) * same_unit)
        precision = np.linalg.inv(
            cov + row_sd_grid**2 * np.eye(7) + np.diag(se**2) + 4 + np.outer(x, x)
        )
        log_p = (
            compute_log_urn_prior(labels, 0.8)
            + (np.linalg.slogdet(precision)[1] - precision @ y @ y) / 2
        )
        by_partition.append(
            [log_p, precision @ y @ x, 1 - precision @ x @ x, np.full_like(tau, labels.max() + 1)]
        )
    log_p, beta, variance, cluster_count = np.moveaxis(by_partition, 1, 0)

    row_sd_name = "tau_within" if errors == "known" else "sigma"
    priors = {"mu0": "normal(0, 2)", "beta": "normal(0, 1)", "tau": "uniform(0, 3)", "alpha": 0.8}
    priors["between_share"] = share_prior
    data = {"study": unit, "y": y, "x": x} | ({"se": se} if se.any() else {})
    table = dz.tidy(data, columns={} if se.any() else {"se": None})
    model = dz.NormalLocation(
        table, "mixture", priors | {row_sd_name: "uniform(0.1, 1.5)"}, fixed="I(x)"
    )
    draws = model.sample(draws=10_000, seed=2).posterior
    assert_weighted_moments(draws["beta"][..., 0], log_p, beta, variance, "beta")
    for name, exact in {
        "tau": tau,
        "between_share": share,
        row_sd_name: row_sd,
        "n_clusters": cluster_count,
    }.items():
        assert_weighted_moments(draws[name], log_p, exact, name=name)


def test_df_and_outlier_weight_match_quadrature():
    y, se = np.array([0.1, -0.2, 0.3, 0.0, 3.0]), 0.2
    df, tau = (
        grid[..., None]
        for grid in np.meshgrid(3 + make_midpoint_grid(12, 40), make_midpoint_grid(2, 60))
    )
    weight = np.exp(np.linspace(-9, 3, 150))
    mass = stats.gamma.pdf(weight, df / 2, scale=2 / df) * weight
    mass /= mass.sum(axis=-1, keepdims=True)
    marginal_sd = np.sqrt(se**2 + tau**2 * (1 - 2 / df) / weight)
    *inliers, outlier = [mass * stats.norm.pdf(value, 0, marginal_sd) for value in y]
    log_p = np.log(outlier + 1e-300) + sum(
        np.log(joint.sum(-1, keepdims=True)) for joint in inliers
    )

    priors = {"mu0": 0, "tau": "uniform(0, 2)", "df": "uniform(3, 15)"}
    model = dz.NormalLocation({"y": y, "se": np.full(5, se)}, "t", priors)
    draws = model.sample(draws=10_000, seed=3).posterior
    assert_weighted_moments(draws["df"], log_p, df, name="df")
    assert_weighted_moments(draws["tau"], log_p, tau, name="tau")
    assert_weighted_moments(draws["weight"][..., -1], log_p, weight, name="weight")


@pytest.mark.parametrize("measure", ["rr", "rd"])
@pytest.mark.parametrize(("nu", "eta"), [(-6, 0.01), (0.3, -1.2), (4, 0.4)])
def test_links_reproduce_effect_and_preserve_mean_log_odds(measure, nu, eta):
    def compute_residual(half_difference):
        treated, control = special.expit([nu + half_difference, nu - half_difference])
        return treated - (control * np.exp(eta) if measure == "rr" else control + np.tanh(eta))

    half_difference = optimize.brentq(compute_residual, -30, 30, xtol=1e-13)
    levels = dz.BinaryMeta(dz.load("bcg"), measure=measure).likelihood.compute_arm_links(
        eta, {"nu": nu}
    )
    assert levels == pytest.approx((nu + half_difference, nu - half_difference))


@pytest.mark.parametrize("size", ["n", "time"])
def test_sparse_nested_mixture_matches_quadrature(size):
    """Two studies of two rows each, with an inaccurate surrogate, summed over both partitions."""
    events, sizes = np.array([0, 0, 5, 1]), np.array([20, 8, 5, 3])
    grid = np.linspace(-16, 12, 281)
    rows = stats.binom.pmf(events[:, None], sizes[:, None], special.expit(grid))
    if size == "time":
        rows = stats.poisson.pmf(events[:, None], sizes[:, None] * np.exp(grid))

    def make_normal_kernel(sd):
        return stats.norm.pdf(grid[:, None], grid, sd) * (grid[1] - grid[0])

    rows, taus, joint = rows @ make_normal_kernel(0.7), 0.5 + make_midpoint_grid(2.5, 25), []
    for tau in taus:
        component_kernel, base_kernel = (
            make_normal_kernel(tau * np.sqrt(0.4)),
            make_normal_kernel(tau * np.sqrt(0.6)),
        )
        a, b = (rows[0] * rows[1]) @ component_kernel, (rows[2] * rows[3]) @ component_kernel
        joint.append([(a * b) @ base_kernel, 0.7 * (a @ base_kernel) * (b @ base_kernel)])
    log_p = np.log(np.array(joint) + 1e-300) + stats.norm.logpdf(grid, 0, 2)

    priors = {"mu0": "normal(0, 2)", "tau": "uniform(0.5, 3)", "tau_within": 0.7}
    data = {"study": np.array([1, 1, 2, 2]), "events": events, size: sizes}
    model = dz.OneArm(data, "mixture", priors | {"alpha": 0.7, "between_share": 0.6})
    draws = model.sample(draws=15_000, seed=4).posterior
    assert_weighted_moments(draws["mu0"], log_p, grid, name="mu0")
    assert_weighted_moments(draws["tau"], log_p, taus[:, None, None], name="tau")
    assert_weighted_moments(draws["n_clusters"], log_p, np.array([[1], [2]]), name="n_clusters")


@pytest.mark.parametrize("measure", ["or", "rr", "rd"])
@pytest.mark.parametrize("event_fraction", [0, 1], ids=["no events", "all events"])
def test_sampler_converges_with_boundary_counts(measure, event_fraction):
    size = np.array([20, 35, 50, 12, 80])
    counts = {
        "events_t": event_fraction * size,
        "n_t": size,
        "events_c": event_fraction * size,
        "n_c": size,
    }
    result = dz.BinaryMeta(counts, measure=measure).sample(seed=5)
    assert not result.diagnostics
    assert 0.4 < (result.posterior["pop_mean"] > 0).mean() < 0.6


@pytest.mark.parametrize("measure", ["or", "rr", "rd"])
def test_effects_of_very_large_arms_match_empirical_estimates(measure):
    size, treated = np.full(4, 10**7), np.array([10, 15, 12, 19]) * 10**5
    counts = {"events_t": treated, "n_t": size, "events_c": size // 5, "n_c": size}
    model = dz.BinaryMeta(counts, "t", measure=measure)
    result, estimates = model.sample(seed=6), model.likelihood.compute_estimates()
    assert not result.diagnostics
    for i in range(4):
        assert_moments(result.posterior["theta"][..., i], estimates.y[i], estimates.se[i])


def test_baseline_matches_posterior_under_prior_data_conflict():
    counts = {
        "events_t": [12, 0, 5],
        "n_t": [12, 400, 60],
        "events_c": [9, 0, 4],
        "n_c": [11, 25, 50],
    }
    priors = {"mu0": -0.4, "tau": 0.4, "nu0": -3, "tau_nu": 0.001}
    nu = dz.BinaryMeta(counts, priors=priors).sample(draws=1000, thin=6, seed=7).posterior["nu"]
    assert_moments(nu[..., 0], -3 + 20e-6, 0.001)
