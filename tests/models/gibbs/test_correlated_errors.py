"""Fits with correlated sampling errors, against dense multivariate normal computations."""

from itertools import product

import numpy as np
import pytest
import xarray as xr
from input_errors import raises_input_error
from montecarlo import assert_moments, assert_same_posterior_moments
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import dpzoo as dz
from dpzoo.models.loo.pointwise import compute_log_likelihood
from dpzoo.models.traces.files import save_trace

# The studies' rows are interleaved, and the first study's standard errors are equal.
STUDY = np.array([0, 1, 0, 2, 1, 0, 3, 2, 4, 1])
DATA = {
    "study": STUDY,
    "y": np.array([0.9, -0.2, 0.4, 0.5, 0.3, 1.1, -0.6, 0.1, 0.7, -0.4]),
    "se": np.array([0.3, 0.2, 0.3, 0.25, 0.5, 0.3, 0.35, 0.4, 0.2, 0.3]),
    "x": np.array([0.0, 1.0, 1.0, -1.0, 0.5, 2.0, 0.0, 1.0, -0.5, 0.0]),
}
IS_SAME_STUDY = STUDY[:, None] == STUDY
PRIORS = {
    "mu0": "normal(0, 1)",
    "beta": "normal(0, 1)",
    "tau": 0.4,
    "tau_within": "halfnormal(0.5)",
}
ALL_EFFECTS = ("normal", "t", "skew_t", "dp", "mixture", "common")


def build_covariance(rho):
    correlation = np.where(np.eye(len(STUDY)), 1, rho * IS_SAME_STUDY)
    return correlation * np.outer(DATA["se"], DATA["se"])


def list_partitions(unit_count):
    """List each partition as labels in order of first appearance."""
    labelings = product(range(unit_count), repeat=unit_count)
    return [
        np.array(labels)
        for labels in labelings
        if all(label <= max(labels[:i], default=-1) + 1 for i, label in enumerate(labels))
    ]


def compute_exact_moments(rho, effects):
    """Sum over partitions and a grid of tau_within. Return the mean and SD of mu0, beta, the first
    row's effect and tau_within."""
    x, ones = DATA["x"], np.ones(len(STUDY))
    log_weights, means, variances = [], [], []
    for labels in list_partitions(5) if effects == "dp" else [np.arange(5)]:
        # With alpha = 1, a partition's prior is proportional to the product of (size - 1)!.
        log_prior = sum(np.log(np.arange(1, size)).sum() for size in np.bincount(labels))
        for tau_within in np.arange(0.01, 2, 0.02):
            is_same_cluster = labels[STUDY][:, None] == labels[STUDY]
            effect_cov = 1 + 0.4**2 * is_same_cluster + tau_within**2 * np.eye(len(STUDY))
            cov = effect_cov + np.outer(x, x) + build_covariance(rho)
            cross = np.array([ones, x, effect_cov[0]])
            gain = np.linalg.solve(cov, cross.T).T
            quadratic = DATA["y"] @ np.linalg.solve(cov, DATA["y"]) + (tau_within / 0.5) ** 2
            log_weights.append(log_prior - (np.linalg.slogdet(cov)[1] + quadratic) / 2)
            means.append([*gain @ DATA["y"], tau_within])
            variances.append([*[1, 1, effect_cov[0, 0]] - (gain * cross).sum(axis=1), 0])
    weights = np.exp(log_weights - logsumexp(log_weights))
    mean = weights @ means
    return mean, np.sqrt(weights @ (np.square(means) + variances) - mean**2)


@pytest.mark.parametrize(("effects", "rho"), [("normal", 0.7), ("normal", -0.3), ("dp", 0.7)])
def test_posterior_matches_exact_moments(effects, rho):
    model = dz.NormalLocation(DATA, effects, PRIORS | {"alpha": 1}, fixed="x", rho=rho)
    values = model.sample(draws=5000, seed=1).posterior
    draws = values["mu0"], values["beta"][..., 0], values["theta_row"][..., 0], values["tau_within"]
    for index, moments in enumerate(zip(*compute_exact_moments(rho, effects), strict=True)):
        assert_moments(draws[index], *moments, name=str(index))


def test_common_effect_matches_generalized_least_squares():
    precision = np.linalg.inv(build_covariance(0.5))
    variance = 1 / (1 + precision.sum())
    fit = dz.NormalLocation(DATA, "common", {"mu0": "normal(0, 1)"}, rho=0.5).sample(seed=1)
    assert_moments(fit.posterior["mu0"], variance * (precision @ DATA["y"]).sum(), variance**0.5)


@pytest.mark.parametrize("effects", ALL_EFFECTS)
def test_zero_rho_reproduces_draws_of_independent_errors(effects):
    traces = [
        dz.NormalLocation(DATA, effects, fixed="x", **options).fit(seed=1)
        for options in ({}, {"rho": 0})
    ]
    xr.testing.assert_identical(*traces)


@pytest.mark.parametrize("effects", ALL_EFFECTS)
def test_rotation_of_independent_rows_leaves_posterior_unchanged(effects):
    """A negligible rho takes the rotated path, in which most rows have no loading on theta."""
    data = DATA | {"se": np.full(len(STUDY), 0.3)}
    fits = [
        dz.NormalLocation(data, effects, PRIORS, 2, fixed="x", rho=rho).sample(seed=seed)
        for seed, rho in enumerate((0, 1e-6))
    ]
    names = fits[0].posterior.keys() & {"mu0", "beta", "tau_within", "theta", "theta_row"}
    assert_same_posterior_moments(fits[0].posterior, fits[1].posterior, sorted(names))


def test_log_likelihood_is_each_studys_multivariate_normal_density():
    fit = dz.NormalLocation(DATA, "normal", PRIORS, fixed="x", rho=0.6).sample(draws=5, seed=1)
    values = {name: draws[1, 2] for name, draws in fit.posterior.items()}
    cov = build_covariance(0.6) + 0.4**2 + values["tau_within"] ** 2 * np.eye(len(STUDY))
    residuals = DATA["y"] - values["mu0"] - values["beta"] * DATA["x"]
    expected = [
        multivariate_normal(cov=cov[np.ix_(rows, rows)]).logpdf(residuals[rows])
        for rows in np.arange(5)[:, None] == STUDY
    ]
    assert compute_log_likelihood(fit)[1, 2] == pytest.approx(expected)


def test_replicated_errors_have_the_assumed_covariance():
    likelihood = dz.NormalLocation(DATA, rho=0.6).likelihood
    errors = likelihood.draw_observations(np.random.default_rng(1), np.zeros((40_000, 10)), {})["y"]
    standardized_error = (np.cov(errors.T) - build_covariance(0.6)) / np.outer(*[DATA["se"]] * 2)
    assert np.abs(standardized_error).max() < 4 * (2 / 40_000) ** 0.5


def test_shared_errors_equal_the_same_correlation_given_as_rho():
    by_loadings = dz.NormalLocation(DATA | {"shared_error_1": DATA["se"] * 0.6**0.5}, rho=0.2)
    assert by_loadings.notes[-1].code == "model.unused_rho"
    eta = np.zeros(len(STUDY))
    expected = dz.NormalLocation(DATA, rho=0.6).likelihood.compute_log_density(eta, {})["y"]
    assert by_loadings.likelihood.compute_log_density(eta, {})["y"] == pytest.approx(expected)


def test_rho_beside_known_covariances_gives_a_valid_matrix():
    """Two outcomes of two arms with one control, where a constant rho of 0.9 would be invalid."""
    data = {"study": np.repeat([0, 1], [4, 1]), "y": np.arange(5.0), "se": np.ones(5)}
    data["shared_error_1"], data["shared_error_2"] = (
        0.5**0.5 * np.repeat(np.eye(3), [2, 2, 1], 1)[:2]
    )
    correlation = dz.NormalLocation(data, rho=0.9).likelihood.error_correlation
    [matrix] = correlation.build_matrices(np.arange(4)[None])
    # Between outcomes, it is the mean of rho for the same arm and rho / 2 for the other.
    assert matrix[0] == pytest.approx([1, 0.5, 0.675, 0.675])


def test_saved_trace_keeps_rho_and_covariances(tmp_path):
    loadings = np.where(STUDY == 1, 0.15, 0.0)
    trace = dz.NormalLocation(DATA | {"shared_error_1": loadings}, rho=0.4).fit(seed=1)
    save_trace(trace, tmp_path / "trace.nc")
    refit = dz.model_of(dz.open_trace(tmp_path / "trace.nc")).fit(seed=1)
    xr.testing.assert_equal(refit.posterior.to_dataset(), trace.posterior.to_dataset())


@pytest.mark.parametrize(
    ("data", "rho", "code"),
    [
        *((DATA, rho, "invalid_rho") for rho in (1, -1, 60, np.nan, "0.5", True, None)),
        (DATA, -0.6, "invalid_error_covariance"),
        (DATA | {"shared_error_1": 2 * DATA["se"]}, 0, "invalid_error_covariance"),
        ({"study": STUDY, "y": DATA["y"]}, 0.5, "inapplicable_option"),
        (
            {"study": np.arange(1002) // 1001, "y": np.arange(1002.0), "se": np.ones(1002)},
            0.5,
            "too_many_correlated_rows",
        ),
    ],
)
def test_invalid_correlation_is_rejected(data, rho, code):
    with raises_input_error(code):
        dz.NormalLocation(data, rho=rho)
