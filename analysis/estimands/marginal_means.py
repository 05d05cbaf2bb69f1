"""Marginal means: proportions and rates averaged over G.

Under a nonlinear link, the marginal mean differs from the inverse link of `pop_mean`. Each draw of
G is approximated by 400 quadrature nodes of equal weight, evenly spaced over the cumulative weight
of its components and, within a component, over its quantiles. The mean of a rate is exact,
exp(m + s²/2). Under t or skew-t effects that mean is infinite, and the nodes truncate the
outermost 0.25% of G.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.model import Model
from dpzoo.models.predictors.covariates import CovariatePoint
from dpzoo.models.random_effects.population import Population
from dpzoo.models.random_effects.skew_t_distribution import (
    compute_skew_t_cdf,
    compute_skew_t_moments,
)
from dpzoo.models.results import Fit

MAX_MARGINAL_DRAWS = 2_000
_NODE_COUNT = 400
# About 400 / 2.618: the generator of a lattice that pairs each node with a within-study error.
_LATTICE_STRIDE = 153
# Beyond +-100, a skew-t with df > 2 has less mass than lies outside the outermost nodes.
_SKEW_T_GRID = np.linspace(-np.arcsinh(100), np.arcsinh(100), 161)  # of arcsinh(X)
_MAX_EXPONENT = 700  # exp() overflows above 709


class _QuadratureNodes(NamedTuple):
    """Each node's `component` of G and standardized quantile `z`, both shaped (draw, node)."""

    population: Population
    component: np.ndarray
    z: np.ndarray


def has_distinct_marginal_mean(model: Model) -> bool:
    """Whether the marginal and conditional means differ: for heterogeneous proportions or rates."""
    measure = model.likelihood.measure
    is_absolute = measure.is_transformed and not measure.is_comparative
    return is_absolute and model.distribution.has_heterogeneity


def compute_marginal_means(
    fit: Fit, covariate_points: Sequence[CovariatePoint], max_draws: int = MAX_MARGINAL_DRAWS
) -> np.ndarray:
    """Compute the mean over G on the reporting scale, shaped (draw, point)."""
    design = fit.model.predictor.covariate_space.compute_design_rows(covariate_points)
    return np.column_stack([_compute_marginal_mean(fit, tuple(row), max_draws) for row in design])


@memoize_per_instance
def _compute_marginal_mean(fit: Fit, design_row: tuple[float, ...], max_draws: int) -> np.ndarray:
    predictor, measure = fit.model.predictor, fit.model.likelihood.measure
    random_design, fixed_design = np.split(np.array(design_row), [predictor.n_coefs])
    population, component, z = _compute_quadrature_nodes(fit, max_draws)
    projected = population.project_onto(random_design)
    offset = fit.get_thinned_draws("beta", max_draws) @ fixed_design
    location = projected.location[..., 0] + offset[:, None]
    scale = projected.scale * projected.covariance_root[:, 0]
    within_sd = (
        fit.get_thinned_draws("tau_within", max_draws)[:, None] if predictor.is_nested else 0.0
    )
    if measure.is_logarithmic and projected.df is None:
        log_means = np.minimum(location + (scale**2 + within_sd**2) / 2, _MAX_EXPONENT)
        return np.sum(projected.weight * measure.inverse_link(log_means), axis=1)
    location = np.take_along_axis(location, component, axis=1)
    scale = np.take_along_axis(scale, component, axis=1)
    lattice = (np.arange(_NODE_COUNT) * _LATTICE_STRIDE % _NODE_COUNT + 0.5) / _NODE_COUNT
    within_error = within_sd * ndtri(lattice)
    antithetic_signs = (1, -1) if predictor.is_nested else (0,)
    etas = [location + scale * z + sign * within_error for sign in antithetic_signs]
    return np.mean([measure.inverse_link(eta) for eta in etas], axis=(0, 2))


@memoize_per_instance
def _compute_quadrature_nodes(fit: Fit, max_draws: int) -> _QuadratureNodes:
    population = fit.draw_population(np.random.default_rng(0), max_draws)
    probabilities = np.arange(0.5, _NODE_COUNT) / _NODE_COUNT
    cumulative_weight = population.weight.cumsum(axis=1)
    component = np.array([row.searchsorted(probabilities) for row in cumulative_weight])
    if population.df is not None and population.skew is not None:
        z = _compute_skew_t_quantiles(population.df, population.skew, probabilities)
        return _QuadratureNodes(population, component, z)
    if population.df is not None:
        df, df_index = np.unique_inverse(population.df)
        z = stdtrit(df[:, None], probabilities) * np.sqrt(1 - 2 / df[:, None])
        return _QuadratureNodes(population, component, z[df_index])
    upper_bound = np.take_along_axis(cumulative_weight, component, axis=1)
    weight = np.take_along_axis(population.weight, component, axis=1)
    within_component = np.clip(1 - (upper_bound - probabilities) / weight, 1e-9, 1 - 1e-9)
    return _QuadratureNodes(population, component, ndtri(within_component))


def _compute_skew_t_quantiles(
    df: np.ndarray, skew: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """Compute standardized quantiles, shaped (draw, probability), by interpolating the inverse CDF
    between the probit and arcsinh scales, on which it is nearly linear."""
    df, skew = df[:, None], skew[:, None]
    cdf = np.maximum.accumulate(compute_skew_t_cdf(np.sinh(_SKEW_T_GRID), df, skew), axis=1)
    probits, targets = ndtri(cdf.clip(1e-12, 1 - 1e-12)), ndtri(probabilities)
    quantiles = np.sinh([np.interp(targets, row, _SKEW_T_GRID) for row in probits])
    mean, sd = compute_skew_t_moments(df, skew)
    return np.asarray((quantiles - mean) / sd)
