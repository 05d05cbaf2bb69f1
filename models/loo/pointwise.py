"""Each unit's log-likelihood for leave-one-out, with that unit's effects integrated out.

Conditional on its effect a unit is predicted far too well, which importance sampling cannot
correct. It is therefore predicted from the hyperparameters and the other units' effects, by the
Pólya urn or its truncated analogue, so that

    p(y_i | y_-i) = 1 / E[1 / p(y_i | hyperparameters, others' effects) | y].
"""

import math
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from ..memoization import memoize_per_instance
from ..numerics import logsumexp
from ..progress import show_progress
from ..results import Fit
from .predictive import LogDensityEstimates, UnitPredictiveDensity
from .single_estimates import SingleEstimateDensity, has_single_estimates

MIN_LOO_DRAWS, MAX_LOO_DRAWS = 1000, 4000
TARGET_VALUE_COUNT = 400_000  # draws times units
_MAX_BATCH_VALUES = 40_000  # likewise


class PointwiseDensities(NamedTuple):
    thinned_fit: Fit
    log_likelihood: np.ndarray  # (unit, chain, draw)
    in_sample: np.ndarray  # log p(y_i | y)


def choose_draw_count(fit: Fit) -> int:
    """Return the default maximum number of draws for leave-one-out.

    It falls as the number of units grows, and with it each unit's influence on the posterior.
    """
    return min(max(TARGET_VALUE_COUNT // fit.model.n_units, MIN_LOO_DRAWS), MAX_LOO_DRAWS)


def compute_log_likelihood(fit: Fit, max_draws: int | None = None) -> np.ndarray:
    """Return log p(y_i | hyperparameters, others' effects) as (chain, draw, unit).

    The draws are those of `fit.get_thinned_indices(max_draws)`; by default, all.
    """
    densities = compute_pointwise_densities(fit, max_draws or math.prod(fit.shape))
    return np.moveaxis(densities.log_likelihood, 0, -1)


def compute_pointwise_densities(fit: Fit, max_draws: int) -> PointwiseDensities:
    """Memoized, since a report needs the result to compare, to reweight and to save its fits."""
    return _compute_densities(fit, min(max_draws, math.prod(fit.shape)))


@memoize_per_instance
def _compute_densities(fit: Fit, max_draws: int) -> PointwiseDensities:
    fit.require_unmodified()
    fit, n_units = fit.select_draws(fit.get_thinned_indices(max_draws)), fit.model.n_units
    log_likelihood, in_sample = np.empty((n_units, math.prod(fit.shape))), np.empty(n_units)
    with show_progress(f"Leaving out each {fit.model.unit}", n_units) as task:
        for units, (conditional, unconditional) in iter_log_densities(fit, np.arange(n_units)):
            log_likelihood[units] = conditional
            in_sample[units] = logsumexp(unconditional, axis=1) - math.log(unconditional.shape[1])
            task.advance_by(len(units))
    return PointwiseDensities(fit, log_likelihood.reshape(n_units, *fit.shape), in_sample)


def split_into_batches(units: np.ndarray, draw_count: int) -> list[np.ndarray]:
    """Split the indices `units` into batches whose draws fit in the CPU's cache."""
    batch_size = max(_MAX_BATCH_VALUES // draw_count, 1)
    return [units[start : start + batch_size] for start in range(0, len(units), batch_size)]


def iter_log_densities(
    fit: Fit, units: np.ndarray
) -> Iterator[tuple[np.ndarray, LogDensityEstimates]]:
    """Yield batches of the indices `units`, with their estimates as (unit, draw)."""
    model = fit.model
    if has_single_estimates(model):
        density = SingleEstimateDensity(fit)
        for batch in split_into_batches(units, math.prod(fit.shape)):
            log_densities = density.compute_log_densities(batch)
            yield batch, LogDensityEstimates(log_densities, log_densities)
        return
    density_class = UnitPredictiveDensity
    if model.predictor.is_network:
        density_class = resolve_name(f"{__package__}.network:StudyPredictiveDensity")
    predictive, rng = density_class(fit), np.random.default_rng(0)
    for unit in units.tolist():
        estimates = predictive.estimate_log_density(rng, unit)
        yield np.array([unit]), LogDensityEstimates(*(e.reshape(1, -1) for e in estimates))
