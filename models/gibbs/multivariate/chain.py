"""Chains for repeated measures: set-up, the schedules of scale moves, and adaptive warm-up."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from ...likelihoods.normal_visits import NormalVisitLikelihood
from ...model import Model
from ...predictors.longitudinal import LongitudinalPredictor
from ..partition.random_measure import create_trace_buffers
from ..prior_records import FIXED
from .initialization import initialize_state
from .label_proposals import allocate_batch_proposals
from .marginal_mixture import allocate_major_components
from .normal_sweep import LinearMixedSampler, run_normal_sweeps
from .pseudo_subjects import compress_subjects
from .recording import MultivariateOutput, create_recorder
from .regressions import allocate_regressions
from .scale_proposals import ScaleMove, fit_preconditioner

type Schedules = list[list[ScaleMove]]  # each sweep runs one row, chosen at random

SHARE_MOVES = [ScaleMove.SHARE, ScaleMove.SHARE_RESCALED, ScaleMove.SHARE_RESCALED]
WARM_UP_SCHEDULES = [
    [
        ScaleMove.LOCAL_RANDOM_WALK,
        ScaleMove.LOCAL_RANDOM_WALK,
        ScaleMove.SQRT_INDEPENDENCE,
        ScaleMove.LOG_RANDOM_WALK,
        ScaleMove.LOCAL_RANDOM_WALK,
        ScaleMove.SQRT_INDEPENDENCE,
        *SHARE_MOVES,
    ]
]
DEFAULT_SCHEDULES = [
    [random_walk, independence, ScaleMove.SQRT_INDEPENDENCE, *SHARE_MOVES]
    for random_walk, independence in (
        (ScaleMove.LOCAL_RANDOM_WALK, ScaleMove.SQRT_INDEPENDENCE),
        (ScaleMove.LOG_RANDOM_WALK, ScaleMove.LOG_INDEPENDENCE),
        (ScaleMove.LOCAL_RANDOM_WALK, ScaleMove.LOG_INDEPENDENCE),
    )
]

# With this many subjects per free entry of x the posterior is nearly normal, and needs fewer moves.
MIN_SUBJECTS_PER_SCALE = 40
NEAR_NORMAL_SCHEDULES = [
    [ScaleMove.SQRT_INDEPENDENCE, move]
    for move in (
        ScaleMove.SQRT_INDEPENDENCE,
        ScaleMove.SQRT_INDEPENDENCE,
        ScaleMove.LOG_INDEPENDENCE,
        ScaleMove.LOCAL_RANDOM_WALK,
    )
]

# From this many subjects, a DP's scale moves are cheap relative to its label updates, and a DP
# mixture relies mostly on the updates that condition on the effects.
MIN_LARGE_SAMPLE_SIZE = 50
LARGE_DP_SCHEDULES = [schedule * 2 for schedule in DEFAULT_SCHEDULES]
LARGE_MIXTURE_SCHEDULES = [
    [move, ScaleMove.SHARE_RESCALED, ScaleMove.SHARE_RESCALED, ScaleMove.SHARE_RESCALED]
    for move in (
        ScaleMove.LOCAL_RANDOM_WALK,
        ScaleMove.LOCAL_RANDOM_WALK,
        ScaleMove.SQRT_INDEPENDENCE,
        ScaleMove.SHARE,
        ScaleMove.SHARE,
        ScaleMove.NO_OP,
        ScaleMove.NO_OP,
    )
]

# The preconditioners are refitted after each window. These are the windows' sweep counts if x has
# four free entries; `run_warm_up` scales them by the square of that number.
ADAPTATION_WINDOWS = (25, 25, 25, 50, 100, 250)
# In windows this long a large mixture, whose scale moves are expensive, uses its final schedules.
MIN_LONG_WINDOW = 100


class MultivariateChain(ABC):
    """One chain; see `samplers.Chain`, and `initialize_state` for the parameters."""

    schedules = DEFAULT_SCHEDULES

    def __init__(
        self,
        model: Model,
        rng: Generator,
        init_single_cluster: bool,
        design: LongitudinalPredictor,
        origin: np.ndarray,
        outcome_scale: float,
    ) -> None:
        self.rng = rng
        self.state, self.preconditioners = initialize_state(
            rng, model, design, init_single_cluster, origin, outcome_scale
        )
        partition, variance = self.state.partition, self.state.variance
        n, p = design.n_units, design.n_coefs
        self.free_scale_count = len(self.preconditioners.sqrt_sd.u)
        is_large = n >= MIN_LARGE_SAMPLE_SIZE
        self.is_large_mixture = variance.has_subject_effects and is_large
        uses_components = (
            self.is_large_mixture
            and not partition.truncation_level
            and variance.scalars["between_share"] > 0
        )
        # Its type depends only on n, so that all models of a data set share one compilation.
        self.components = None
        if is_large:
            self.components = allocate_major_components(n if uses_components else 0, p)
        self.label_proposals = allocate_batch_proposals(partition, p)
        self.recorder = create_recorder(
            design.basis, design.basis @ origin, p, len(partition.weight)
        )

    @abstractmethod
    def call_sampler(
        self, out: MultivariateOutput, coordinates: np.ndarray, thin: int, schedules: np.ndarray
    ) -> None:
        """Call the compiled entry point; see `run_normal_sweeps` for the parameters."""

    def advance(self, out: Mapping[str, np.ndarray], thin: int, warm_up: bool) -> None:
        if warm_up:
            self.run_warm_up(self.wrap_output({name: draws[:0] for name, draws in out.items()}))
        self.run_sweeps(self.wrap_output(out), len(out["mu0"]), thin, self.schedules)

    def wrap_output(self, out: Mapping[str, np.ndarray]) -> MultivariateOutput:
        return MultivariateOutput(create_trace_buffers(out), out["corr"], out["beta"], out["sigma"])

    def run_warm_up(self, empty_output: MultivariateOutput) -> None:
        length_multiplier = min(max(self.free_scale_count / 4, 0.7) ** 2, 20)
        for window in ADAPTATION_WINDOWS:
            uses_final_schedules = self.is_large_mixture and window >= MIN_LONG_WINDOW
            schedules = self.schedules if uses_final_schedules else WARM_UP_SCHEDULES
            sweep_count = round(window * length_multiplier)
            self.adapt_proposals(self.run_sweeps(empty_output, sweep_count, 1, schedules))

    def adapt_proposals(self, coordinates: np.ndarray) -> None:
        """Refit the preconditioners to the last four fifths of one window's `coordinates`."""
        log_sd, sqrt_sd, local = coordinates[len(coordinates) // 5 :].swapaxes(0, 1)
        local = local.mean(axis=0) + np.diff(local, axis=0) / np.sqrt(2)
        for preconditioner, points in zip(
            self.preconditioners, (log_sd, sqrt_sd, local), strict=True
        ):
            fit_preconditioner(preconditioner, points, previous_weight=0.5)

    def run_sweeps(
        self, out: MultivariateOutput, draw_count: int, thin: int, schedules: Schedules
    ) -> np.ndarray:
        """Return the preconditioners' coordinates, which are written only if `out` is empty."""
        coordinates = np.empty((draw_count, len(self.preconditioners), len(self.state.variance.x)))
        moves = [[self._restrict_move(move) for move in schedule] for schedule in schedules]
        self.call_sampler(out, coordinates, thin, np.array(moves, int))
        return coordinates

    def _restrict_move(self, move: ScaleMove) -> ScaleMove:
        """Return `move`, or its replacement if the priors fix parameters that it would change."""
        variance = self.state.variance
        if move not in SHARE_MOVES:
            return move if self.free_scale_count else ScaleMove.NO_OP
        if variance.share_prior.family == FIXED:
            return ScaleMove.NO_OP
        return move if variance.all_tau_free else ScaleMove.SHARE


class LinearMixedChain(MultivariateChain):
    """A chain for normal repeated measures: the linear mixed model."""

    def __init__(
        self,
        model: Model,
        rng: Generator,
        init_single_cluster: bool,
        likelihood: NormalVisitLikelihood,
    ) -> None:
        design, (cross, gram) = likelihood.predictor, likelihood.sufficient_statistics
        super().__init__(
            model, rng, init_single_cluster, design, likelihood.pooled_coefs, likelihood.pooled_sd
        )
        state, n = self.state, design.n_units
        state.subjects.cross[..., :n] = cross.transpose(1, 2, 0)
        state.fixed.data_gram[:] = gram
        is_dp = state.partition.is_dp
        is_near_normal = not is_dp and n >= MIN_SUBJECTS_PER_SCALE * self.free_scale_count
        compressed_state = state
        if not is_dp and not state.variance.is_student_t:
            compressed_state = compress_subjects(state)

        if self.is_large_mixture:
            self.schedules = LARGE_MIXTURE_SCHEDULES
        elif is_dp and n >= MIN_LARGE_SAMPLE_SIZE:
            self.schedules = LARGE_DP_SCHEDULES
        elif is_near_normal:
            # With compression, scale moves are cheap relative to drawing the effects.
            repeat_count = 1 if compressed_state is state else min(1 + n // 200, 4)
            self.schedules = [schedule * repeat_count for schedule in NEAR_NORMAL_SCHEDULES]
        self.sampler = LinearMixedSampler(
            state=state,
            compressed_state=compressed_state,
            preconditioners=self.preconditioners,
            split_merge_candidates=allocate_regressions(cross.shape[1], cross.shape[2], 3),
            label_proposals=self.label_proposals,
            components=self.components,
            is_large_mixture=self.is_large_mixture,
            recorder=self.recorder,
        )

    def call_sampler(
        self, out: MultivariateOutput, coordinates: np.ndarray, thin: int, schedules: np.ndarray
    ) -> None:
        run_normal_sweeps(self.rng, self.sampler, schedules, out, coordinates, thin)
