"""The posterior under another prior on a scale parameter, by importance resampling.

The likelihood cancels, so a draw's weight is w = p_new(scale) / p_old(scale). Each chain is
resampled systematically, preserving the order of draws. Repeated draws then reduce its effective
sample size, so the usual convergence diagnostics and Monte Carlo errors remain valid.
"""

from dataclasses import replace

import numpy as np

from dpzoo.models.diagnostics.convergence import SIMULATION_CRITERIA, find_convergence_failures
from dpzoo.models.model import Model
from dpzoo.models.numerics import normalize_log_weights
from dpzoo.models.priors.base import Prior
from dpzoo.models.priors.positive import HalfPrior, LogNormal
from dpzoo.models.results import Fit

# Relative to the mean weight. Above it, the new posterior may have mass where there are few draws.
_MAX_RELATIVE_WEIGHT = 10
_CRITERIA = SIMULATION_CRITERIA._replace(check_tails=True)


def reweight_fit(fit: Fit, model: Model, seed: np.random.SeedSequence) -> Fit | None:
    """Resample `fit` for `model`, which differs only in its priors.

    Return None unless `pop_mean`, `mu0` and `beta` have the R-hat, bulk ESS and tail ESS of a fit.
    """
    # Imported here because it loads xarray.
    from dpzoo.models.traces.log_prior import compute_log_prior

    old_priors, new_priors = fit.model.priors, model.priors
    if fit.diagnostics or new_priors.keys() != old_priors.keys():
        return None
    changed_names = [name for name in old_priors if old_priors[name] != new_priors[name]]
    for name in changed_names:
        if not _has_sufficient_support(old_priors[name], new_priors[name]):
            return None
    old_logp, new_logp = compute_log_prior(fit), compute_log_prior(replace(fit, model=model))
    log_weights = np.zeros(fit.shape)
    for name in changed_names:
        log_weights += np.atleast_3d(new_logp[name][1] - old_logp[name][1]).sum(axis=2)
    with np.errstate(invalid="ignore"):  # NaN if the new prior excludes every draw of a chain
        probabilities = normalize_chain_weights(log_weights)
    if not np.all(probabilities * fit.shape[1] < _MAX_RELATIVE_WEIGHT):
        return None
    index = resample_systematically(probabilities, np.random.default_rng(seed))
    posterior = {name: draws[index] for name, draws in fit.posterior.items()}
    if find_convergence_failures(posterior, _CRITERIA, model.layout):
        return None
    return Fit(model, posterior, None if fit.cluster is None else fit.cluster[index])


def _has_sufficient_support(old: Prior, new: Prior) -> bool:
    """Whether the prior `old` is an adequate importance proposal for `new`.

    A lognormal vanishes at 0, so it is adequate only for a lognormal that is no wider.
    """
    if isinstance(old, LogNormal):
        return isinstance(new, LogNormal) and bool(np.all(np.less_equal(new.sd, old.sd)))
    return isinstance(old, HalfPrior) and not new.is_fixed


def normalize_chain_weights(log_weights: np.ndarray) -> np.ndarray:
    """Return probabilities that sum to 1 within each chain."""
    return np.array([normalize_log_weights(chain) for chain in log_weights])


def resample_systematically(
    probabilities: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return an index into (chain, draw), from an even grid on each chain's cumulative weight."""
    chain_count, chain_length = probabilities.shape
    grid = (np.arange(chain_length) + rng.random()) / chain_length
    draw_indices = [cdf.searchsorted(grid * cdf[-1]) for cdf in probabilities.cumsum(axis=1)]
    return np.arange(chain_count)[:, None], np.array(draw_indices)
