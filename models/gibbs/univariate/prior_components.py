"""Priors on mu0 and beta that are mixtures of normal distributions.

Each coefficient has a latent component, given which its prior is normal, so every other update
applies. The components are updated with all coefficients and effects marginalized, which moves
between components that do not overlap.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_kernel
from ...priors.base import Prior
from ...priors.mixture import NormalMixture
from ..mcmc_steps import draw_acceptance, draw_index
from .hierarchy import UnivariateHierarchy
from .moderators import (
    ModeratorState,
    compute_log_prior_posterior_ratio,
)
from .scale_updates import compute_log_marginal_likelihood

# The first axis of `PriorComponents.table`.
_LOG_WEIGHT, _MEAN, _SD = range(3)
_MU0 = -1


class PriorComponents(NamedTuple):
    """There is a row for each coefficient that has a mixture prior."""

    term: np.ndarray  # the coefficient's index in beta, or _MU0
    component_count: np.ndarray
    current: np.ndarray  # the index of the current component
    table: np.ndarray  # (field, row, component); beta's are standardized as in `ModeratorState`


def create_prior_components(
    rng: Generator, mu0_prior: Prior, term_priors: Sequence[Prior]
) -> PriorComponents | None:
    """Start each coefficient in a random component. Returns None if no prior is a mixture."""
    priors = enumerate([mu0_prior, *term_priors], start=_MU0)
    mixtures = {term: prior for term, prior in priors if isinstance(prior, NormalMixture)}
    if not mixtures:
        return None
    counts = np.array([len(prior.weights) for prior in mixtures.values()])
    table = np.zeros((3, len(mixtures), counts.max()))
    for row, (term, prior) in enumerate(mixtures.items()):
        center, scale = (0.0, 1.0) if term == _MU0 else prior.moments
        means, sds = (np.array(prior.means) - center) / scale, np.array(prior.sds) / scale
        table[:, row, : counts[row]] = np.log(prior.weights), means, sds
    return PriorComponents(np.array(list(mixtures)), counts, rng.integers(counts), table)


@jit_kernel
def set_component(
    hierarchy: UnivariateHierarchy,
    moderators: ModeratorState | None,
    components: PriorComponents,
    row: int,
    component: int,
) -> None:
    """Make `component` the prior of the coefficient in `row`."""
    components.current[row], term = component, components.term[row]
    mean, sd = components.table[_MEAN, row, component], components.table[_SD, row, component]
    if term == _MU0:
        hierarchy.params.mu0_prior_a, hierarchy.params.mu0_prior_b = mean, sd
    elif moderators is not None:
        moderators.prior_mean[term], moderators.prior_precision[term] = mean, 1 / (sd * sd)


@jit_kernel
def update_component(
    rng: Generator,
    hierarchy: UnivariateHierarchy,
    moderators: ModeratorState | None,
    components: PriorComponents,
    row: int,
) -> None:
    """Metropolis update of the component in `row`. beta and then mu0 must be drawn next."""
    current, count = components.current[row], components.component_count[row]
    proposed, log_ratio = (current + 1 + draw_index(rng, count - 1)) % count, 0.0
    # The loop compiles the target once, and leaves the proposed minus the current log density.
    for component in (current, proposed):
        set_component(hierarchy, moderators, components, row, component)
        log_target = components.table[_LOG_WEIGHT, row, component]
        log_target += compute_log_marginal_likelihood(hierarchy)
        if moderators is not None:
            log_target += compute_log_prior_posterior_ratio(hierarchy, moderators)
        log_ratio = log_target - log_ratio
    if not draw_acceptance(rng, log_ratio):
        set_component(hierarchy, moderators, components, row, current)
