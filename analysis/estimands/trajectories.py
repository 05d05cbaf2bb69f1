"""Subject and group trajectories of a longitudinal fit, on the scale of the outcome."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple, cast

import numpy as np

from dpzoo.models.errors import InputError
from dpzoo.models.predictors.base import Predictor
from dpzoo.models.predictors.covariates import Covariate, CovariatePoint
from dpzoo.models.results import Fit
from dpzoo.models.zoo import Longitudinal

from .marginal_means import (
    compute_marginal_means,
    has_distinct_marginal_mean,
)
from .predictions import compute_prediction_draws
from .quantities import compute_credible_band

_MAX_GROUPS = 6
_MARGINAL_DRAWS = 600
_GRID_SIZE = 25
_MAX_DISTINCT_TIMES = 15


class Curve(NamedTuple):
    """The posterior median of a group's mean of y, with a pointwise equal-tailed band.

    `rows` is the mask of the group's rows in the predictor.
    """

    time: np.ndarray
    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    rows: np.ndarray


def require_longitudinal_model(fit: Fit) -> Longitudinal:
    """Return the model of `fit`, or raise `InputError` if it has no time column."""
    if not fit.model.predictor.time_column:
        raise InputError(
            f"only a longitudinal model has curves; use plot_forest for {type(fit.model).__name__}",
            code="not_longitudinal",
        )
    return cast(Longitudinal, fit.model)


def compute_fitted_values(fit: Fit) -> np.ndarray:
    """Compute the posterior mean of each subject's curve at its visits, per unit of exposure."""
    model = require_longitudinal_model(fit)
    max_draws = int(np.clip(4_000_000 // model.predictor.n_rows, 20, 4_000))
    eta = model.predictor.compute_eta(
        {name: fit.get_thinned_draws(name, max_draws) for name in ("theta", "beta")}
    )
    return model.likelihood.measure.inverse_link(eta).mean(axis=0)


def compute_observed_values(fit: Fit) -> np.ndarray:
    """Rescale y as the fitted values: 0 or 1 if binary, and a count divided by its exposure."""
    likelihood = require_longitudinal_model(fit).likelihood
    zeros, parameter_values = np.zeros(likelihood.predictor.n_rows), fit.get_pooled_draws(1)
    # E(y) is linear in the inverse link of eta, so two values of eta determine the map.
    mean_at_0 = likelihood.compute_mean(zeros, parameter_values)["y"]
    mean_at_1 = likelihood.compute_mean(zeros + 1, parameter_values)["y"]
    fitted_at_0, fitted_at_1 = likelihood.measure.inverse_link(np.arange(2.0))
    residual = likelihood.data["y"] - mean_at_0
    return fitted_at_0 + (fitted_at_1 - fitted_at_0) * residual / (mean_at_1 - mean_at_0)


def compute_observed_means(fit: Fit, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mean time and mean observed value of `rows` at each visit, or in each decile of
    time if the times are irregular."""
    time, y = fit.model.predictor.columns["time"][rows], compute_observed_values(fit)[rows]
    distinct_times, bin_index = np.unique_inverse(time)
    if len(distinct_times) > _MAX_DISTINCT_TIMES:
        deciles = np.quantile(time, np.arange(1, 10) / 10)
        bin_index = np.unique_inverse(deciles.searchsorted(time)).inverse_indices
    bin_sizes = np.bincount(bin_index)
    return np.bincount(bin_index, time) / bin_sizes, np.bincount(bin_index, y) / bin_sizes


def compute_population_curves(fit: Fit, prob: float = 0.95) -> dict[str, Curve]:
    """Compute the mean over subjects in each group, such as "arm: placebo", with the other
    covariates at typical values. Without groups there is one curve, with the key ""."""
    predictor = require_longitudinal_model(fit).predictor
    factors = _select_grouping_factors(predictor)
    curves = {}
    for combination in product(*(factor.levels for factor in factors)):
        factor_levels = list(zip(factors, combination, strict=True))
        rows = np.ones(predictor.n_rows, bool)
        for factor, level in factor_levels:
            rows &= factor.values == level
        if not rows.any():
            continue
        times = _create_time_grid(predictor, rows)
        group_point = {factor.name: level for factor, level in factor_levels}
        mean_draws = _compute_mean_draws(fit, [group_point | {"time": time} for time in times])
        median, lower, upper = compute_credible_band(mean_draws, prob)
        name = ", ".join(factor.format_label(level) for factor, level in factor_levels)
        curves[name] = Curve(times, median, lower, upper, rows)
    return curves


def _select_grouping_factors(predictor: Predictor) -> list[Covariate]:
    """Select subject-level factors whose levels have at most `_MAX_GROUPS` combinations."""
    factors: list[Covariate] = []
    for moderator in predictor.covariate_space.moderators.values():
        group_count = prod(len(factor.levels) for factor in [*factors, moderator])
        if 0 < group_count <= _MAX_GROUPS and predictor.is_unit_level(moderator.values):
            factors.append(moderator)
    return factors


def _create_time_grid(predictor: Predictor, rows: np.ndarray) -> np.ndarray:
    """Return evenly spaced times, or the visit times if time is categorical."""
    visit_times = np.unique(predictor.columns["time"][rows])
    space = predictor.covariate_space
    time_covariates = space.covariates.keys() - space.moderators.keys()
    if any(space.covariates[name].levels for name in time_covariates):
        return visit_times
    return np.linspace(visit_times[0], visit_times[-1], _GRID_SIZE)


def _compute_mean_draws(fit: Fit, covariate_points: Sequence[CovariatePoint]) -> np.ndarray:
    if has_distinct_marginal_mean(fit.model):
        return compute_marginal_means(fit, covariate_points, _MARGINAL_DRAWS)
    return compute_prediction_draws(fit, covariate_points).reshape(-1, len(covariate_points))
