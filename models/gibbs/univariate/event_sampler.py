"""The sampler for binomial or Poisson counts in one or two arms: initialization, warm-up and sweep.

A sweep runs the updates of the normal-likelihood sampler on a Gaussian surrogate, and corrects each
with the exact likelihood. Warm-up fits the surrogate, and sets how often the random-walk fallback
updates run. Nothing adapts after warm-up.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, as_uint64, jit_entry_point, jit_inline, jit_kernel
from ...likelihoods.arms import ArmLikelihood
from ...model import Model
from ..array_helpers import copy_values
from ..partition.split_merge import draw_split_merge_count
from ..partition.state import create_partition
from ..prior_records import FIXED, PriorRecord, create_prior_record
from .binned_mixture import BinnedMixture
from .chain import (
    UNUSED_PRIOR,
    UnivariateChain,
    create_hierarchy,
    initialize_conditional_priors,
)
from .conditional_prior_updates import (
    update_prior_component,
    update_skew_t,
)
from .event_likelihood import (
    LINK_CODES,
    SINGLE_ARM,
    accumulate_derivatives,
    compute_corrections,
    create_event_likelihood,
    fit_surrogate,
)
from .event_state import (
    ATOM,
    CORRECTION,
    ETA,
    NU,
    THETA,
    UnivariateEventState,
    recompute_messages,
    standardize_effects,
)
from .fallback_updates import run_fallback_updates
from .hierarchy import (
    UnivariateHierarchy,
    UnivariatePriors,
    update_student_t,
)
from .marginal_mixture_update import advance_mixture_schedule
from .messages import GaussianMessages
from .moderators import ModeratorState
from .prior_components import PriorComponents
from .reallocation import Reallocation, is_reallocation_due
from .recording import (
    NU0_COLUMN,
    ROW_SD_COLUMN,
    TAU_NU_COLUMN,
    UnivariateOutput,
    record_population,
)
from .skew_t import SkewTState, record_skew_t
from .surrogate_updates import (
    initialize_at_mode,
    run_split_merge,
    update_allocation,
    update_baseline_hyperparameters,
    update_coefficients,
    update_effect_hyperparameters,
    update_labels,
    update_level,
    update_mixture,
)

# The lengths of the warm-up windows, in sweeps. The surrogate is refitted after each.
ADAPTATION_WINDOWS = (10, 10, 20, 40, 80, 160)
# (rate, baseline_interval, fallback_interval). The intervals, in sweeps, apply from that rate of
# rejected surrogate proposals. A sweep has two of those, so the rate can reach 2.
UPDATE_INTERVALS = ((0.0, 6, 60), (0.3, 3, 18), (0.6, 1, 6), (1.0, 1, 2))
_SCHEDULE_DTYPE = np.dtype(
    [
        ("sweep_count", "i8"),
        ("rejection_count", "i8"),
        ("baseline_interval", "i8"),
        ("fallback_interval", "i8"),
    ]
)
_ZERO_BASELINE = PriorRecord(FIXED, 0.0, 0.0)


class UnivariateEventChain(UnivariateChain):
    """One chain for event counts."""

    mixture_move_factor = 80

    def __init__(
        self, model: Model, rng: Generator, init_single_cluster: bool, likelihood: ArmLikelihood
    ) -> None:
        estimates, has_two_arms = likelihood.compute_estimates(), "nu0" in model.priors
        rows = GaussianMessages(estimates.se**-2, estimates.y)
        super().__init__(model, rng, init_single_cluster, rows, likelihood.measure.min_tau_scale)
        row_count = len(estimates.y)
        arm_counts = np.concatenate(likelihood.get_counts())[:, self.row_order]
        counts = np.zeros((4, row_count))
        counts[: len(arm_counts)] = arm_counts
        is_poisson = not likelihood.event_distribution.is_bounded
        link = LINK_CODES[likelihood.link_difference]
        event_likelihood = create_event_likelihood(link, is_poisson, counts)

        # The first surrogate is fitted at the rows' empirical eta and nu.
        capacity = max(len(self.hierarchy.partition.weight), event_likelihood.counts.shape[1])
        current, proposed, z = np.zeros((3, CORRECTION + 1, capacity))
        current[ETA, :row_count] = estimates.y[self.row_order]
        if has_two_arms:
            arm_predictors = [predictor for predictor, _ in likelihood.estimate_arms()[1]]
            current[NU, :row_count] = np.mean(arm_predictors, axis=0)[self.row_order]
        self.state = UnivariateEventState(
            likelihood=event_likelihood,
            effects=self.hierarchy,
            baselines=self._create_baselines(current[NU, :row_count], has_two_arms),
            row_start=np.searchsorted(self.hierarchy.unit_index, np.arange(model.n_units + 1)),
            offset=self.offset,
            nu_conditional=np.zeros((3, row_count)),
            current=current,
            proposed=proposed,
            z=z,
            log_ratio=np.zeros(capacity),
            margins=np.zeros((2, row_count)),
            schedule=np.array([(0, 0, *UPDATE_INTERVALS[-1][1:])], _SCHEDULE_DTYPE)[0],
        )

    def _create_baselines(self, nu: np.ndarray, has_two_arms: bool) -> UnivariateHierarchy:
        """Create the hierarchy nu_j ~ Normal(nu0, tau_nu), initialized near the values `nu`."""
        nu0_prior, tau_nu_prior = _ZERO_BASELINE, UNUSED_PRIOR
        if has_two_arms:
            nu0_prior = create_prior_record(self.model.priors["nu0"])
            tau_nu_prior = create_prior_record(self.model.priors["tau_nu"])
        priors = UnivariatePriors(nu0_prior, tau_nu_prior, UNUSED_PRIOR, UNUSED_PRIOR, UNUSED_PRIOR)
        singletons = create_partition(self.rng, len(nu))
        rows = GaussianMessages(np.ones(len(nu)), nu.copy())
        return create_hierarchy(self.rng, priors, singletons, np.arange(len(nu)), rows, 1.0)

    def run_sweeps(self, out: UnivariateOutput, thin: int, warm_up: bool) -> None:
        run_sampler(
            self.rng,
            self.state,
            self.moderators,
            self.mixture,
            self.skew_t,
            self.components,
            self.reallocation,
            out,
            warm_up,
            thin,
        )


@jit_inline
def _update_levels(
    rng: Generator,
    state: UnivariateEventState,
    moderators: ModeratorState | None,
    step_size: float,
    include_rows: bool,
) -> None:
    """Update beta and then each level from the top down, the order that keeps `z` valid."""
    if moderators is not None:
        update_coefficients(rng, state, moderators, step_size / math.sqrt(len(moderators.beta)))
    for level in range(ETA + 1):
        if level == ATOM or (state.effects.params.is_mixture if level == THETA else include_rows):
            update_level(rng, state, level, step_size)


@jit_kernel
def _run_sweep(
    rng: Generator,
    state: UnivariateEventState,
    moderators: ModeratorState | None,
    skew_t: SkewTState | None,
    components: PriorComponents | None,
) -> None:
    """Run one sweep.

    With an accurate surrogate the other updates depend little on the baselines, or on the residuals
    of normal effects without moderators. Those are then updated less often.
    """
    hierarchy, schedule = state.effects, state.schedule
    include_baselines = (
        state.likelihood.link != SINGLE_ARM
        and schedule.sweep_count % schedule.baseline_interval == 0
    )
    is_plain_normal = (
        moderators is None
        and skew_t is None
        and not (hierarchy.partition.is_dp or hierarchy.params.is_student_t)
    )
    is_tau_free = hierarchy.priors.tau.family != FIXED  # so that its update moves the effects
    can_skip_effects = is_plain_normal and is_tau_free and schedule.baseline_interval > 1
    include_effects = not can_skip_effects or schedule.sweep_count % 2 == 0
    if hierarchy.partition.is_dp:
        update_labels(rng, state)
        for _ in range(draw_split_merge_count(rng, hierarchy.partition)):
            run_split_merge(rng, state)
    # The first pass uses independence proposals; the second, if it is due, uses random walks.
    pass_count = 2 if schedule.sweep_count % schedule.fallback_interval == 0 else 1
    for pass_index in range(pass_count):
        is_random_walk = pass_index == 1
        if is_random_walk:
            run_fallback_updates(rng, state)
        standardize_effects(state)
        if not is_random_walk and not update_effect_hyperparameters(rng, state):
            schedule.rejection_count += 1
        step_size = 1.5 * math.exp(rng.uniform(-1.5, 0.5)) if is_random_walk else 0.0
        include_rows = include_baselines or hierarchy.params.is_nested
        if include_rows or include_effects:
            _update_levels(rng, state, moderators, step_size, include_rows)
    if include_baselines and not update_baseline_hyperparameters(rng, state):
        schedule.rejection_count += schedule.baseline_interval
    if hierarchy.params.is_student_t:
        update_student_t(rng, hierarchy, state.current[ATOM])
    if skew_t is not None:
        update_skew_t(rng, state, skew_t)
    if components is not None:
        update_prior_component(rng, state, moderators, components)
    schedule.sweep_count += 1


@jit_kernel
def _refit_surrogate(state: UnivariateEventState, state_count: int) -> None:
    """Fit the surrogate to `state_count` accumulated states, and recompute what depends on it."""
    current = state.current
    fit_surrogate(state.likelihood, state_count)
    compute_corrections(state.likelihood, current[ETA], current[NU], current[CORRECTION])
    recompute_messages(state)


@jit_kernel
def _run_warm_up(
    rng: Generator,
    state: UnivariateEventState,
    moderators: ModeratorState | None,
    skew_t: SkewTState | None,
    components: PriorComponents | None,
) -> None:
    """Fit the surrogate to the posterior, and set the update intervals from its rejection rate."""
    row_count, schedule = len(state.offset), state.schedule
    eta, nu = state.current[ETA, :row_count], state.current[NU, :row_count]
    if schedule.sweep_count == 0:
        accumulate_derivatives(state.likelihood, eta, nu)
        _refit_surrogate(state, as_int64(1))
        initialize_at_mode(rng, state)
    for window_length in ADAPTATION_WINDOWS:
        schedule.rejection_count = 0
        for sweep in range(window_length):
            _run_sweep(rng, state, moderators, skew_t, components)
            if sweep % 2:
                accumulate_derivatives(state.likelihood, eta, nu)
        _refit_surrogate(state, window_length // 2)
        for rate, baseline_interval, fallback_interval in UPDATE_INTERVALS:
            if schedule.rejection_count / window_length >= rate:
                schedule.baseline_interval = baseline_interval
                schedule.fallback_interval = fallback_interval


@jit_inline
def _record_draw(
    rng: Generator, state: UnivariateEventState, out: UnivariateOutput, draw: int
) -> None:
    hierarchy, params, current = state.effects, state.effects.params, state.current
    for i, k in enumerate(hierarchy.partition.label):
        theta = current[THETA, i] if params.is_mixture else current[ATOM, as_uint64(k)]
        out.trace.theta[draw, i] = theta
    for j in range(out.theta_row.shape[1]):
        out.theta_row[draw, j] = current[ETA, j] - state.offset[j]
    copy_values(current[NU], out.nu[draw])
    out.nuisance[draw, ROW_SD_COLUMN] = params.row_sd
    out.nuisance[draw, NU0_COLUMN] = state.baselines.params.mu0
    out.nuisance[draw, TAU_NU_COLUMN] = state.baselines.params.base_sd
    record_population(rng, hierarchy, current[ATOM], out.trace, draw)


@jit_kernel
def _sample_draws(
    rng: Generator,
    state: UnivariateEventState,
    moderators: ModeratorState | None,
    mixture: BinnedMixture | None,
    skew_t: SkewTState | None,
    components: PriorComponents | None,
    reallocation: Reallocation | None,
    out: UnivariateOutput,
    thin: int,
) -> None:
    """Run the sampling loop, as a kernel: an entry point would update reference counts in it."""
    for draw in range(len(out.nuisance)):
        for _ in range(thin):
            if mixture is not None and advance_mixture_schedule(mixture):
                update_mixture(rng, state, mixture)
            if reallocation is not None and is_reallocation_due(rng, state.effects):
                update_allocation(rng, state, moderators, reallocation)
            _run_sweep(rng, state, moderators, skew_t, components)
        _record_draw(rng, state, out, draw)
        if skew_t is not None:
            record_skew_t(rng, state.effects, skew_t, out.trace, draw)
        if moderators is not None:
            copy_values(moderators.beta, out.beta[draw])


@jit_entry_point
def run_sampler(
    rng: Generator,
    state: UnivariateEventState,
    moderators: ModeratorState | None,
    mixture: BinnedMixture | None,
    skew_t: SkewTState | None,
    components: PriorComponents | None,
    reallocation: Reallocation | None,
    out: UnivariateOutput,
    warm_up: bool,
    thin: int,
) -> None:
    """Adapt the proposals if `warm_up`, then fill `out` with every `thin`-th state."""
    initialize_conditional_priors(state.effects, moderators, skew_t, components)
    if warm_up:
        _run_warm_up(rng, state, moderators, skew_t, components)
    _sample_draws(rng, state, moderators, mixture, skew_t, components, reallocation, out, thin)
