"""Draws from the priors and from the random-effects distribution G, by their definitions.

The samplers use none of this code, so an error in them cannot cancel out.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import beta as beta_function

from dpzoo.models.priors.grammar import parse_prior

type Values = dict[str, np.ndarray]
type Priors = Mapping[str, Any]

_MAX_RESIDUAL_MASS = 1e-12
_UNIT_VARIABLES = ("theta", "weight", "component_mean", "cluster")


def draw_from_prior(rng: Generator, spec: Any, size: int | None = None) -> np.ndarray:
    """Draw a scalar, vector or matrix from `spec`, a prior in the prior grammar."""
    return parse_prior(spec).draw_values(rng, size)


def draw_correlation(rng: Generator, spec: Any, order: int) -> np.ndarray:
    """Draw a correlation matrix. A fixed `spec` is the value of every off-diagonal entry."""
    prior = parse_prior(spec)
    if prior.is_fixed:
        return np.where(np.eye(order), 1.0, prior.args[0])
    return prior.draw_values(rng, order)


def draw_hyperparameters(
    rng: Generator, priors: Priors, design_matrix: np.ndarray, coef_count: int
) -> Values:
    """Draw mu0, beta and cov. The first `coef_count` columns have random coefficients.

    A prior whose name ends in `_scaled` applies in the orthonormalized basis of `design_matrix`.
    """
    row_count, column_count = design_matrix.shape
    fixed_count = column_count - coef_count
    basis = np.linalg.inv(np.linalg.cholesky(design_matrix.T @ design_matrix / row_count)).T
    mean_basis = basis if "mu0_scaled" in priors else np.eye(column_count)
    cov_basis = basis[:coef_count, :coef_count] if "tau_scaled" in priors else np.eye(coef_count)
    priors = {name.removesuffix("_scaled"): spec for name, spec in priors.items()}
    if "cov" in priors:
        cov = draw_from_prior(rng, priors["cov"], coef_count)
    else:
        tau = draw_from_prior(rng, priors.get("tau", 0), coef_count)  # 0 for a common effect
        cov = np.outer(tau, tau) * draw_correlation(rng, priors.get("corr", 0), coef_count)
    beta = draw_from_prior(rng, priors["beta"], fixed_count) if fixed_count else np.zeros(0)
    means = mean_basis @ np.append(draw_from_prior(rng, priors["mu0"], coef_count), beta)
    return {
        "mu0": means[:coef_count],
        "beta": means[coef_count:],
        "cov": cov_basis @ cov @ cov_basis.T,
    }


def draw_effects(
    rng: Generator,
    unit_count: int,
    mu0: np.ndarray,
    cov: np.ndarray,
    priors: Priors,
    truncation: int | None,
) -> Values:
    """Draw G, and from it the effects of `unit_count` units and of a new unit.

    The keys of `priors` select G: `df` a Student t, `df` with `skew` a skew-t, `alpha` a DP,
    `alpha` with `between_share` a DP mixture, and none of them a normal, whose `cov` may be 0.
    """
    if "alpha" in priors:
        values = _draw_clustered_effects(rng, unit_count + 1, mu0, cov, priors, truncation)
        values["n_clusters"] = np.array(len(set(values["cluster"][:unit_count])))
    else:
        values = _draw_continuous_effects(rng, unit_count + 1, mu0, cov, priors)
    values["theta_new"] = values["theta"][unit_count]
    return values | {name: values[name][:unit_count] for name in _UNIT_VARIABLES if name in values}


def _draw_centered_normal(rng: Generator, count: int, cov: np.ndarray) -> np.ndarray:
    cov_root = np.linalg.cholesky(cov) if cov.any() else cov
    return rng.standard_normal((count, len(cov))) @ cov_root.T


def _draw_continuous_effects(
    rng: Generator, count: int, mu0: np.ndarray, cov: np.ndarray, priors: Priors
) -> Values:
    values = {"pop_mean": mu0, "pop_sd": np.sqrt(np.diag(cov))}
    deviations = _draw_centered_normal(rng, count, cov)
    if "df" in priors:
        df = draw_from_prior(rng, priors["df"])
        while df <= 2:  # the prior is truncated, so that the variance exists
            df = draw_from_prior(rng, priors["df"])
        values |= {"df": df, "weight": rng.chisquare(df, count) / df}
        deviations *= np.sqrt((df - 2) / df / values["weight"])[:, None]
    if "skew" in priors:
        values["skew"] = draw_from_prior(rng, priors["skew"])
        deviations = _add_skew(rng, deviations, values)
    return values | {"theta": mu0 + deviations}


def _add_skew(rng: Generator, deviations: np.ndarray, values: Values) -> np.ndarray:
    """Convert Student t `deviations`, of SD `pop_sd`, to skew-t ones with the same mean and SD."""
    df, skew, sd = values["df"], values["skew"], values["pop_sd"]
    normal = rng.standard_normal(deviations.shape)
    half_t = np.abs(normal) * np.sqrt((df - 2) / df / values["weight"])[:, None]
    half_t_mean = np.sqrt(df - 2) * beta_function((df - 1) / 2, 0.5) / np.pi
    skewed = sd * skew * (half_t - half_t_mean) + np.sqrt(1 - skew**2) * deviations
    return skewed / np.sqrt(1 - (skew * half_t_mean) ** 2)


def _draw_clustered_effects(
    rng: Generator,
    count: int,
    mu0: np.ndarray,
    cov: np.ndarray,
    priors: Priors,
    truncation: int | None,
) -> Values:
    """Draw G by stick-breaking, to `truncation` atoms or until the residual mass is negligible."""
    alpha = draw_from_prior(rng, priors["alpha"])
    between_share = draw_from_prior(rng, priors.get("between_share", 1))
    atom_count = truncation or 50 + math.ceil(-2 * alpha * math.log(_MAX_RESIDUAL_MASS))
    stick_fractions = np.append(rng.beta(1, alpha, atom_count - 1), 1)
    weights = stick_fractions * np.append(1, np.cumprod(1 - stick_fractions[:-1]))
    atoms = mu0 + np.sqrt(between_share) * _draw_centered_normal(rng, atom_count, cov)
    labels = rng.choice(atom_count, count, p=weights)
    deviations = np.sqrt(1 - between_share) * _draw_centered_normal(rng, count, cov)
    mean = weights @ atoms
    return {
        "pop_mean": mean,
        "pop_sd": np.sqrt(weights @ (atoms - mean) ** 2 + (1 - between_share) * np.diag(cov)),
        "theta": atoms[labels] + deviations,
        "component_mean": atoms[labels],
        "alpha": alpha,
        "between_share": between_share,
        "cluster": labels,
    }
