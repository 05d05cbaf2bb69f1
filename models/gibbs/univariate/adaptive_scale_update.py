"""An overrelaxed update of tau, tau_within and mu0 for normal effects, with one proposal per sweep.

Slice sampling evaluates the marginal likelihood about five times for each scale move. Where the
scales' posterior is regular, one proposal from an `AdaptiveProposal` on their square roots replaces
all those moves. Successive draws are negatively correlated, so the bulk ESS can exceed their count.
"""

import math

from numpy.random import Generator

from ...jit.decorators import as_int64, jit_inline, jit_kernel
from ..adaptive_proposal import (
    AdaptiveProposal,
    adapt_proposal,
    create_adaptive_proposal,
    is_adapting,
    is_initialized,
    propose_point,
    update_moments,
)
from ..mcmc_steps import draw_acceptance
from ..prior_records import FIXED, NORMAL
from .hierarchy import UnivariateHierarchy, compute_mu0_message, run_upward_pass
from .messages import compute_log_marginal, compute_posterior
from .moderators import ModeratorState
from .scale_updates import compute_scales_log_prior, update_scales_and_mu0

# With fewer rows that are not nested, slice sampling costs less than the longer warm-up.
MIN_ROW_COUNT = 100
# With fewer units, tau's posterior has a heavy tail, from which most proposals are rejected.
MIN_UNIT_COUNT = 10
# With fewer nested rows per unit, the scales' posterior is a curved ridge that no ellipse fits.
MIN_ROWS_PER_UNIT = 2
_CORRELATION = -0.5
_MIN_ACCEPTANCE_RATE = 0.5
# Some sweeps still use slice sampling, which also reaches what the proposal does not cover.
_SLICE_PROBABILITY = 0.02
# The grid of `_refine_proposal`: its points and half-width in SDs along each axis.
_GRID_SIZE, _GRID_HALF_WIDTH = 12, 4.5
_MAX_LOG_WEIGHT = 600.0  # so that the weights' sum cannot overflow
_REFINED_DF = 16.0


def create_scale_proposal(
    hierarchy: UnivariateHierarchy, has_latent_priors: bool
) -> AdaptiveProposal:
    """Return a proposal for (√tau, √tau_within). It has no free coordinate if it does not apply.

    `has_latent_priors` is whether latent variables change the prior of the effects or of mu0.
    """
    params, priors = hierarchy.params, hierarchy.priors
    row_count, unit_count = len(hierarchy.unit_index), len(hierarchy.partition.label)
    is_applicable = (
        row_count >= (MIN_ROWS_PER_UNIT * unit_count if params["is_nested"] else MIN_ROW_COUNT)
        and unit_count >= MIN_UNIT_COUNT
        and priors.mu0.family == NORMAL
        and not (has_latent_priors or hierarchy.partition.is_dp or params["has_unknown_sigma"])
    )
    return create_adaptive_proposal(
        [is_applicable and prior.family != FIXED for prior in (priors.tau, priors.row_sd)]
    )


@jit_kernel
def _evaluate_scales(hierarchy: UnivariateHierarchy) -> tuple[float, float, float]:
    """Return the log posterior density of the square roots, and mu0's conditional mean and SD."""
    params = hierarchy.params
    prior_mean, prior_variance = params.mu0_prior_a, params.mu0_prior_b**2
    logp, precision, mean = compute_mu0_message(hierarchy)
    logp += compute_log_marginal(precision, mean, prior_mean, prior_variance)
    logp += compute_scales_log_prior(hierarchy, 1 / math.sqrt(params.base_sd * params.row_sd))
    mean, sd = compute_posterior(precision, mean, prior_mean, prior_variance)
    return logp - 0.5 * (params.log_det + params.within_ss), mean, sd


@jit_inline
def _set_scales(hierarchy: UnivariateHierarchy, tau: float, tau_within: float) -> None:
    """Set those scales that are not fixed, and keep the messages valid."""
    params, priors = hierarchy.params, hierarchy.priors
    if priors.tau.family != FIXED:
        params.base_sd = tau
    if priors.row_sd.family != FIXED and tau_within != params.row_sd:
        params.row_sd = tau_within
        run_upward_pass(hierarchy)


@jit_kernel
def _compute_grid_axis(proposal: AdaptiveProposal, axis: int) -> tuple[float, float]:
    """Return the first grid point along `axis` and the spacing, which is 0 if it is fixed."""
    for a, free_axis in enumerate(proposal.free_index):
        if free_axis == axis:
            half_width = _GRID_HALF_WIDTH * math.sqrt(proposal.covariance[a, a])
            low = max(proposal.mean[a] - half_width, 0.0)
            step = (proposal.mean[a] + half_width - low) / _GRID_SIZE
            return low + step / 2, step
    return 0.0, 0.0


@jit_inline
def _refine_proposal(hierarchy: UnivariateHierarchy, proposal: AdaptiveProposal) -> None:
    """Replace the running moments by the posterior's moments on a grid around them.

    Overrelaxation doubles any error in the mean, so that this raises the ESS by up to a half.
    """
    tau, tau_within = hierarchy.params.base_sd, hierarchy.params.row_sd
    reference_logp, total_weight = _evaluate_scales(hierarchy)[0], 0.0
    first, first_step = _compute_grid_axis(proposal, as_int64(0))
    second, second_step = _compute_grid_axis(proposal, as_int64(1))
    for j in range(_GRID_SIZE if second_step else 1):
        for i in range(_GRID_SIZE if first_step else 1):
            roots = first + i * first_step, second + j * second_step
            proposal.current[0], proposal.current[1] = roots
            _set_scales(hierarchy, roots[0] ** 2, roots[1] ** 2)
            weight = math.exp(min(_evaluate_scales(hierarchy)[0] - reference_logp, _MAX_LOG_WEIGHT))
            if weight > 0:
                total_weight += weight
                update_moments(proposal, weight / total_weight)
    _set_scales(hierarchy, tau, tau_within)
    proposal.status.df = _REFINED_DF


@jit_inline
def _run_overrelaxed_update(
    rng: Generator, hierarchy: UnivariateHierarchy, proposal: AdaptiveProposal
) -> bool:
    """Update the scales given mu0's standardized residual, which is independent of them, and then
    that residual. Return whether the scales' proposal is accepted."""
    params, roots = hierarchy.params, proposal.proposed
    tau, tau_within = params.base_sd, params.row_sd
    current_logp, mean, sd = _evaluate_scales(hierarchy)
    z = _CORRELATION * (params.mu0 - mean) / sd
    z += math.sqrt(1 - _CORRELATION * _CORRELATION) * rng.standard_normal()
    # Overrelaxation would make the adapted covariance less precise.
    correlation = 0.0 if is_adapting(proposal) else _CORRELATION
    log_ratio, is_accepted = propose_point(rng, proposal, correlation, 1.0), False
    if min(roots[0], roots[1]) >= 0:
        _set_scales(hierarchy, roots[0] ** 2, roots[1] ** 2)
        logp, new_mean, new_sd = _evaluate_scales(hierarchy)
        is_accepted = draw_acceptance(rng, log_ratio + logp - current_logp)
        if is_accepted:
            mean, sd = new_mean, new_sd
        else:
            _set_scales(hierarchy, tau, tau_within)
    params.mu0 = mean + sd * z
    return is_accepted


@jit_inline
def update_scales_adaptively(
    rng: Generator,
    hierarchy: UnivariateHierarchy,
    proposal: AdaptiveProposal,
    moderators: ModeratorState | None,
) -> None:
    """Update the scales and mu0, by slice sampling if `proposal` does not apply or is poor.

    With `moderators` the proposal is not refined, because the grid would condition on one beta.
    """
    params, status, is_accepted = hierarchy.params, proposal.status, True
    is_usable = is_initialized(proposal) and (
        is_adapting(proposal) or status.acceptance_rate > _MIN_ACCEPTANCE_RATE
    )
    if is_usable and rng.random() > _SLICE_PROBABILITY:
        proposal.current[0], proposal.current[1] = params.base_sd**0.5, params.row_sd**0.5
        is_accepted = _run_overrelaxed_update(rng, hierarchy, proposal)
    else:
        update_scales_and_mu0(rng, hierarchy)
    if is_adapting(proposal):
        proposal.current[0], proposal.current[1] = params.base_sd**0.5, params.row_sd**0.5
        adapt_proposal(proposal, is_accepted)
        if moderators is None and not is_adapting(proposal):
            _refine_proposal(hierarchy, proposal)
