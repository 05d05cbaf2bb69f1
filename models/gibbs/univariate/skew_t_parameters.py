"""The joint update of mu0, tau, skew and df of skew-t effects, given one Gaussian message per atom.

V and the atoms are marginalized, since a message has a skew-normal marginal likelihood given W.
W cannot be marginalized in closed form, and conditioning on it would determine skew and df far
more precisely than the data do. The update instead conditions on standardized residuals

    z = (W^(1/3) - center) / sd

where center and sd approximate the mean and SD of W^(1/3) given the parameters and the message.
The cube root of a gamma variable is nearly normal (Wilson and Hilferty 1931), so z is nearly
independent of the parameters. The approximation affects only the mixing rate, because the target
is the exact density of the parameters and z.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ...jit.elementary import exp, log, log_normal_cdf
from ...jit.vector_width import prefer_wide_vectors
from ..adaptive_proposal import (
    AdaptiveProposal,
    adapt_proposal,
    is_adapting,
    is_initialized,
    propose_point,
)
from ..array_helpers import copy_values
from ..mcmc_steps import draw_acceptance, draw_index
from ..prior_records import FIXED, compute_log_prior, compute_log_scale_prior
from .hierarchy import UnivariateHierarchy, get_mu0_prior
from .messages import GaussianMessages
from .skew_t import (
    FIRST_SCRATCH_ROW,
    WEIGHT,
    SkewTParameters,
    SkewTState,
    compute_location_and_scale,
    compute_standard_moments,
    get_parameters,
)

# The scratch rows of `SkewTState.latent`. _CUBE_ROOT holds W^(1/3).
_RESIDUAL, _CUBE_ROOT, _CENTER, _SD = range(FIRST_SCRATCH_ROW, FIRST_SCRATCH_ROW + 4)
_MU0, _SCALE, _SKEW, _DF = range(4)
_MIN_EXCESS_DF, _MAX_EXCESS_DF = math.exp(-20), math.exp(20)
# The proposals per update: normally, at a low acceptance rate, and early in warm-up.
_PROPOSAL_COUNT, _INCREASED_PROPOSAL_COUNT, _INITIAL_PROPOSAL_COUNT = 2, 4, 8
_LOW_ACCEPTANCE_RATE = 0.35
_RANDOM_WALK_PROBABILITY, _LOCAL_STEP_PROBABILITY, _LOCAL_CORRELATION = 0.15, 0.15, 0.9
# The posterior is often skewed, and a chain would stick in a tail that the proposal understates.
_COVARIANCE_INFLATION = 1.5
# In warm-up these multiply a step size, so that about a third of the random walks are accepted.
_ACCEPTED_STEP_FACTOR, _REJECTED_STEP_FACTOR = 1.6, 0.78


@jit_kernel
def _compute_scale_ratio(hierarchy: UnivariateHierarchy, skew: float, df: float) -> float:
    """Return scale / tau, where scale is the SD that the same omega would give with df + 2.

    tau grows without bound as df tends to 2. The scale does not, so the data determine it.
    """
    if hierarchy.priors.tau.family == FIXED:
        return 1.0
    return compute_standard_moments(skew, df + 2)[1] / compute_standard_moments(skew, df)[1]


@jit_inline
def _fill_coordinates(hierarchy: UnivariateHierarchy, p: SkewTParameters, out: np.ndarray) -> None:
    """Write mu0, √scale, asin(skew) and log df, whose posterior has no long tail."""
    out[_MU0], out[_SKEW], out[_DF] = p.mu0, math.asin(p.skew), math.log(p.df)
    out[_SCALE] = math.sqrt(p.tau * _compute_scale_ratio(hierarchy, p.skew, p.df))


@jit_inline
def _is_in_range(point: np.ndarray) -> bool:
    return point[_SCALE] > 0 and abs(point[_SKEW]) < math.pi / 2 and point[_DF] > math.log(2)


@jit_inline
def _convert_coordinates(
    hierarchy: UnivariateHierarchy, state: SkewTState, point: np.ndarray, p: SkewTParameters
) -> SkewTParameters:
    """Invert `_fill_coordinates`. The fixed parameters are copied from `p`, to avoid rounding."""
    priors = hierarchy.priors
    skew = p.skew if state.skew_prior.family == FIXED else math.sin(point[_SKEW])
    df = p.df if priors.df.family == FIXED else math.exp(point[_DF])
    tau = point[_SCALE] ** 2 / _compute_scale_ratio(hierarchy, skew, df)
    return SkewTParameters(point[_MU0], p.tau if priors.tau.family == FIXED else tau, skew, df)


@jit_kernel
def _compute_log_hyperprior(
    hierarchy: UnivariateHierarchy, state: SkewTState, p: SkewTParameters, sqrt_scale: float
) -> float:
    """Return the log prior density of the coordinates."""
    priors, total = hierarchy.priors, 0.0
    if not (abs(p.skew) < 1 and _MIN_EXCESS_DF < p.df - 2 < _MAX_EXCESS_DF):
        return -math.inf
    if priors.mu0.family != FIXED:
        total += compute_log_prior(get_mu0_prior(hierarchy), p.mu0)
    if priors.tau.family != FIXED:
        total += compute_log_scale_prior(priors.tau, p.tau, math.log(p.tau))
    if state.skew_prior.family != FIXED:
        total += compute_log_prior(state.skew_prior, p.skew)
    if priors.df.family != FIXED:
        total += compute_log_prior(priors.df, p.df)
    return total + math.log(p.df * math.sqrt(1 - p.skew * p.skew) / sqrt_scale)


@jit_inline
def _compute_marginal_terms(
    prior_variance: float, skew: float, precision: float, deviation: float
) -> tuple[float, float, float]:
    """Return 1 / t², 1 / (t² - c²) and u, for a message at `deviation` from xi.

    With `prior_variance` = omega² / W, t² = prior_variance + 1 / `precision` and
    c² = skew² prior_variance, the message's density is 2 phi(deviation / t) Phi(u) / t.
    """
    ratio = prior_variance * precision
    total, residual = 1 + ratio, 1 + (1 - skew * skew) * ratio
    scale = precision / (total * residual)
    return scale * residual, scale * total, skew * deviation * math.sqrt(scale * ratio)


@jit_inline
def _approximate_inverse_mills_ratio(u: float) -> float:
    """Approximate phi(u) / Phi(u)."""
    return min(0.8 * max(1 - 0.4 * u, 0.0) ** 2, 0.8 + 0.85 * abs(u))


@jit_inline
def _fit_weight_conditionals(
    state: SkewTState,
    messages: GaussianMessages,
    error_precision: float,
    p: SkewTParameters,
    xi: float,
    omega: float,
) -> None:
    """Fill in each center and sd.

    A message's likelihood of W is approximated by W^(r / 2) exp(-b W), with the same slope at
    W = 1, where r = omega² / t² is its reliability. That is exact if r = 1 and skew = 0.
    """
    center, sd, half_df = state.latent[_CENTER], state.latent[_SD], p.df / 2
    prior_sd, variance = 1 / math.sqrt(9 * half_df), omega * omega
    sd_slope = 1 / math.sqrt(9 * half_df + 4.5) - prior_sd
    for k in range(len(center)):
        deviation = messages.mean[k] - xi
        precision, residual_precision, u = _compute_marginal_terms(
            variance, p.skew, error_precision * messages.precision[k], deviation
        )
        reliability = variance * precision
        residual_reliability = (1 - p.skew * p.skew) * variance * residual_precision
        cdf_term = (1 - reliability - residual_reliability) * _approximate_inverse_mills_ratio(u)
        twice_b = reliability * precision * deviation * deviation + u * cdf_term
        center[k] = (p.df + reliability) / (p.df + max(twice_b, -1.0))
        sd[k] = prior_sd + sd_slope * reliability * reliability
    for k in range(len(center)):
        cube_root = exp(log(center[k]) / 3)
        center[k], sd[k] = cube_root * (1 - sd[k] * sd[k]), cube_root * sd[k]


@jit_kernel
def _compute_log_likelihood(
    state: SkewTState,
    messages: GaussianMessages,
    error_precision: float,
    p: SkewTParameters,
    is_current: np.bool,
) -> float:
    """Return log p(messages, z | `p`), and leave W^(1/3) in its scratch row.

    If `is_current`, z is first computed from W.
    """
    prefer_wide_vectors()
    xi, omega = compute_location_and_scale(p)
    _fit_weight_conditionals(state, messages, error_precision, p, xi, omega)
    center, sd = state.latent[_CENTER], state.latent[_SD]
    z, cube_root, half_df = state.latent[_RESIDUAL], state.latent[_CUBE_ROOT], p.df / 2
    if is_current:
        for k, weight in enumerate(state.latent[WEIGHT]):
            z[k] = (exp(log(weight) / 3) - center[k]) / sd[k]
    u, invalid_count, total = center, 0, 0.0  # each center is read before it is overwritten
    for k in range(len(z)):
        cube_root[k] = y = center[k] + sd[k] * z[k]
        invalid_count += y <= 0
        weight, deviation = y * y * y, messages.mean[k] - xi
        precision, _, u[k] = _compute_marginal_terms(
            omega * omega / weight, p.skew, error_precision * messages.precision[k], deviation
        )
        total += (3 * half_df - 1) * log(y) - half_df * weight
        total += 0.5 * (log(precision * sd[k] ** 2) - precision * deviation * deviation)
    for k in range(len(z)):
        total += log_normal_cdf(u[k])
    total += len(z) * (half_df * math.log(half_df) - math.lgamma(half_df))
    return -math.inf if invalid_count else total


@jit_inline
def _propose_coordinates(rng: Generator, state: SkewTState) -> tuple[float, int]:
    """Fill the proposed coordinates. Return the log ratio of the proposal densities, and the
    coordinate of a random walk, or -1."""
    proposal = state.proposal
    copy_values(proposal.current, proposal.proposed)
    if is_initialized(proposal) and rng.random() > _RANDOM_WALK_PROBABILITY:
        correlation = _LOCAL_CORRELATION if rng.random() < _LOCAL_STEP_PROBABILITY else 0.0
        return propose_point(rng, proposal, correlation, _COVARIANCE_INFLATION), -1
    index = proposal.free_index[draw_index(rng, len(proposal.free_index))]
    step = rng.standard_normal() * math.exp(rng.uniform(-1.0, 1.0))
    proposal.proposed[index] += state.step_size[index] * step
    return 0.0, index


@jit_inline
def _get_proposal_count(proposal: AdaptiveProposal) -> int:
    if not is_initialized(proposal):
        return _INITIAL_PROPOSAL_COUNT
    is_low = proposal.status.acceptance_rate < _LOW_ACCEPTANCE_RATE
    return _INCREASED_PROPOSAL_COUNT if is_low else _PROPOSAL_COUNT


@jit_kernel
def update_parameters(
    rng: Generator,
    hierarchy: UnivariateHierarchy,
    state: SkewTState,
    messages: GaussianMessages,
    error_precision: float,
) -> SkewTParameters:
    """Update W in place and return the new parameters. V and the atoms must be drawn next.

    The Metropolis-Hastings steps all have one kernel, so the update is reversible and can itself
    be a proposal.
    """
    proposal, p = state.proposal, get_parameters(hierarchy, state)
    if len(proposal.free_index) == 0:
        return p
    _fill_coordinates(hierarchy, p, proposal.current)
    current_logp = _compute_log_hyperprior(hierarchy, state, p, proposal.current[_SCALE])
    current_logp += _compute_log_likelihood(state, messages, error_precision, p, np.True_)
    is_accepted = False
    for _ in range(_get_proposal_count(proposal)):
        log_ratio, index = _propose_coordinates(rng, state)
        proposed = _convert_coordinates(hierarchy, state, proposal.proposed, p)
        logp = -math.inf
        if _is_in_range(proposal.proposed):
            logp = _compute_log_hyperprior(hierarchy, state, proposed, proposal.proposed[_SCALE])
        if logp > -math.inf:
            logp += _compute_log_likelihood(state, messages, error_precision, proposed, np.False_)
        is_accepted = draw_acceptance(rng, log_ratio + logp - current_logp)
        if is_accepted:
            p, current_logp = proposed, logp
            copy_values(proposal.proposed, proposal.current)
            for k, cube_root in enumerate(state.latent[_CUBE_ROOT]):
                state.latent[WEIGHT, k] = cube_root * cube_root * cube_root
        if index >= 0 and is_adapting(proposal):
            state.step_size[index] *= (
                _ACCEPTED_STEP_FACTOR if is_accepted else _REJECTED_STEP_FACTOR
            )
    if is_adapting(proposal):
        adapt_proposal(proposal, is_accepted)
    return p
