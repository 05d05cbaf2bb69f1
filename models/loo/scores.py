"""Every unit's leave-one-out score: by importance sampling, and by a refit where that fails."""

import math
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from ..progress import show_progress
from ..results import Fit
from .importance import (
    PsisEstimate,
    compute_influence_mcse,
    compute_pareto_k_threshold,
    compute_psis_estimate,
)
from .pointwise import (
    MAX_LOO_DRAWS,
    MIN_LOO_DRAWS,
    choose_draw_count,
    compute_pointwise_densities,
    iter_log_densities,
    split_into_batches,
)
from .refits import Refitter

MAX_REFIT_MCSE = 0.5
# Above this Pareto k the weights have infinite variance, and their MCSE is understated.
MAX_FINITE_VARIANCE_K = 0.5


class LooScores(NamedTuple):
    """Each unit's `elpd`, log p(y_i | y_-i), and diagnostics. `p_loo` and `mcse` are totals."""

    elpd: np.ndarray
    pareto_k: np.ndarray
    refitted: np.ndarray
    unreliable: np.ndarray
    p_loo: float
    mcse: float


def compute_loo_scores(fit: Fit, refit: bool = True, seed: int = 0) -> LooScores:
    """Score each unit. A unit with a high Pareto k gets more draws if `fit` has them, and then a
    refit, in decreasing order of k while the budget lasts."""
    thinned_fit, log_likelihood, in_sample = compute_pointwise_densities(
        fit, choose_draw_count(fit)
    )
    elpd, pareto_k = np.empty((2, len(log_likelihood)))
    influence = np.zeros(thinned_fit.shape)  # of the total over units
    for units in split_into_batches(np.arange(len(elpd)), influence.size):
        elpd[units], influences, pareto_k[units] = compute_psis_estimate(log_likelihood[units])
        influence += influences.sum(axis=0)
    unreliable = pareto_k > compute_pareto_k_threshold(influence.size)

    # For each unit with a new score: its influence on `thinned_fit`, and any further variance.
    new_errors: dict[int, tuple[np.ndarray | float, float]] = {}
    if unreliable.any() and influence.size <= MIN_LOO_DRAWS < math.prod(fit.shape):
        for unit, psis in _iter_longer_estimates(fit, np.flatnonzero(unreliable)):
            elpd[unit], pareto_k[unit] = psis.elpd, psis.pareto_k
            unreliable[unit] = psis.pareto_k > compute_pareto_k_threshold(psis.influence.size)
            new_errors[unit] = 0.0, compute_influence_mcse(psis.influence) ** 2

    refitter_class = Refitter
    if fit.model.predictor.is_network:
        refitter_class = resolve_name(f"{__package__}.network_refits:NetworkRefitter")
    refitter = refitter_class(thinned_fit, seed)
    needs_refit = unreliable
    if refitter.has_full_budget:
        needs_refit = needs_refit | (pareto_k > MAX_FINITE_VARIANCE_K)
    refit_units = [int(unit) for unit in np.argsort(-pareto_k) if refit and needs_refit[unit]]
    refitted = np.zeros_like(unreliable)
    with show_progress("Refitting without outlying units", len(refit_units)) as task:
        for unit in refit_units:
            estimate = refitter.estimate_elpd(unit)
            if estimate and estimate.mcse < MAX_REFIT_MCSE:
                elpd[unit], refitted[unit] = estimate.elpd, True
                new_errors[unit] = estimate.influence, estimate.refit_mcse**2
            task.advance_by()

    variance = 0.0
    for unit, (unit_influence, unit_variance) in new_errors.items():
        influence += unit_influence - compute_psis_estimate(log_likelihood[unit]).influence
        variance += unit_variance
    p_loo = in_sample.sum() - elpd.sum()
    mcse = math.sqrt(variance + compute_influence_mcse(influence) ** 2)
    return LooScores(elpd, pareto_k, refitted, unreliable & ~refitted, p_loo, mcse)


def _iter_longer_estimates(fit: Fit, units: np.ndarray) -> Iterator[tuple[int, PsisEstimate]]:
    """Score `units` with up to `MAX_LOO_DRAWS` draws.

    With few draws the estimate of k is noisy, and among thousands of units some are high by chance.
    """
    if math.prod(fit.shape) > MAX_LOO_DRAWS:
        fit = fit.select_draws(fit.get_thinned_indices(MAX_LOO_DRAWS))
    for batch, estimates in iter_log_densities(fit, units):
        for unit, log_likelihood in zip(batch.tolist(), estimates.conditional, strict=True):
            yield unit, compute_psis_estimate(log_likelihood.reshape(fit.shape))
