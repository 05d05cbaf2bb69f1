"""Assertions that compare MCMC draws with expected moments, in Monte Carlo standard errors.

Chains that do not mix have a large standard error, and would match any expected value. So each
function here first asserts that the draws have converged.
"""

import json
from pathlib import Path

import numpy as np

import dpzoo as dz
from dpzoo.models.diagnostics.convergence import check_scalar
from dpzoo.models.diagnostics.statistics import (
    compute_chain_statistics,
    compute_mcse_mean,
    compute_mcse_sd,
)
from dpzoo.models.parameters import SECONDARY_ESS
from dpzoo.models.zoo import MODELS

MAX_Z_SCORE = 4

# Posterior moments computed without dpzoo. Each case's "method" says how.
REFERENCE_POSTERIORS = json.loads((Path(__file__).parent / "models" / "reference.json").read_text())


def is_converged(draws):
    """Return whether `draws`, shaped (chain, draw), meet a fit's limits on R-hat and the ESS."""
    return not check_scalar("", compute_chain_statistics(draws), SECONDARY_ESS)


def assert_converged(draws, name=""):
    assert is_converged(draws), f"convergence of {name}: {compute_chain_statistics(draws)}"


def compute_mean_error(draws, name=""):
    """Return the Monte Carlo standard error of the mean of converged `draws`."""
    assert_converged(draws, name)
    return compute_mcse_mean(draws)


def assert_mean(draws, mean, mean_mcse=0.0, name=""):
    """Assert that `draws` have the expected `mean`, whose standard error is `mean_mcse`."""
    tolerance = MAX_Z_SCORE * np.hypot(compute_mean_error(draws, name), mean_mcse)
    assert abs(draws.mean() - mean) <= tolerance, f"mean of {name}"


def assert_moments(draws, mean, sd, mean_mcse=0.0, sd_mcse=0.0, name=""):
    """Assert that `draws`, shaped (chain, draw), have the expected `mean` and `sd`.

    `mean_mcse` and `sd_mcse` are the Monte Carlo standard errors of the expected values.
    """
    assert_mean(draws, mean, mean_mcse, name)
    sd_tolerance = MAX_Z_SCORE * np.hypot(compute_mcse_sd(draws), sd_mcse)
    assert abs(draws.std() - sd) <= sd_tolerance, f"SD of {name}"


def assert_same_moments(first, second, name=""):
    """Assert that two samples of a scalar, each shaped (chain, draw), agree in mean and SD."""
    errors = compute_mean_error(second, name), compute_mcse_sd(second)
    assert_moments(first, second.mean(), second.std(), *errors, name)


def assert_same_posterior_moments(first, second, names):
    """Assert that two mappings of draws agree in mean and SD, for every element of `names`."""
    for name in names:
        first_draws = np.reshape(first[name], (*first[name].shape[:2], -1))
        second_draws = np.reshape(second[name], (*second[name].shape[:2], -1))
        for j in range(first_draws.shape[2]):
            assert_same_moments(first_draws[..., j], second_draws[..., j], f"{name}[{j}]")


def assert_importance_moments(draws, values, weights, name=""):
    """Assert that `draws` agree with independent `values` of normalized importance `weights`."""
    mean = weights @ values
    squares = (values - mean) ** 2
    sd = np.sqrt(weights @ squares)
    errors = np.sqrt(weights**2 @ squares), np.linalg.norm(weights * (squares - sd**2)) / (2 * sd)
    assert_moments(draws, mean, sd, *errors, name)


def build_reference_case_model(case):
    """Build the model of the reference posterior named `case`."""
    spec = REFERENCE_POSTERIORS[case]
    data = dz.load(spec["data"])
    arguments = spec["effects"], spec["priors"], spec.get("truncation")
    return MODELS[spec["model"]](data, *arguments, **spec.get("options", {}))


def assert_matches_reference(case, model, values):
    """Assert that the draws in `values` match every moment of the reference posterior `case`."""
    for label, expected in REFERENCE_POSTERIORS[case]["posterior"].items():
        name, _, coefficient = label.removesuffix("]").partition("[")
        draws = values[name]
        if coefficient:
            coefficients = model.layout.coords[model.layout.dims[name][0]]
            draws = draws[..., coefficients.index(coefficient)]
        assert_moments(
            draws, expected["mean"], expected["sd"], expected["mcse"], expected["mcse_sd"], label
        )
