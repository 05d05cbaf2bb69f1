"""One chain of a network: its warm-up, its sweep and its recorded draws.

A sweep proposes each study's latent variables from the surrogate, updates any t factors, and then
proposes tau and the coefficients from the surrogate. The poorer the surrogate, the more sweeps have
the first of those, and begin with random walks. For normal data the surrogate is exact.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_bool, as_int64, jit_entry_point, jit_kernel
from ...likelihoods.network import NetworkLikelihood, get_baseline_prior
from ...memoization import memoize_per_instance
from ...model import Model
from ...predictors.network_design import create_consistency_design
from ...priors.real import Fixed
from ..prior_records import FIXED, clip_to_support, create_prior_record
from ..student_t import compute_precision_weight, draw_initial_df
from .likelihood import accumulate_scores, expand_at_eta, regress_scores
from .sparse_cholesky import unwhiten_vector
from .state import State, create_state
from .structure import NORMAL, Structure, create_structure
from .student_t import update_variance_factors
from .surrogate import compute_eta, condition_on_tau, derive_regression
from .tau_proposal import (
    compute_log_scale_ratio,
    fit_tau_proposal,
    propose_log_tau,
    rescale_tau_proposal,
)
from .updates import (
    evaluate_point,
    update_hyperparameters,
    update_noise,
    update_tau,
    update_weak_coefficients,
)

_MAX_NEWTON_ITERATIONS = 40
_STAGE_LENGTHS = (20, 50, 200, 600)
_MAX_REJECTION_RATE = 0.5  # above this, warm-up goes on to the next stage
# Below this rate the coefficients barely depend on the noise, which is then updated less often.
_LOW_REJECTION_RATE, _NOISE_PERIOD = 0.25, 3
# Overrelaxation (Adler 1981) lowers the Monte Carlo error of means and quantiles.
_PERSISTENCE = -0.5
_MIN_RANDOM_WALK_RATE = 0.02


class Recording(NamedTuple):
    """Arrays whose first axis is the draw. `weight` and `eta` may have no rows, to skip them."""

    outputs: np.ndarray
    tau: np.ndarray
    df: np.ndarray
    weight: np.ndarray
    eta: np.ndarray


@jit_kernel
def _run_sweep(rng: Generator, state: State) -> bool:
    """Leave `state.eta` at the new point, and return whether the joint proposal was accepted."""
    has_free_tau = state.tau_prior.family != FIXED
    if rng.random() < state.random_walk_rate[0]:
        if has_free_tau:
            update_tau(rng, state)
        if state.data.family != NORMAL:
            update_hyperparameters(rng, state, as_bool(False), 1 - math.exp(-4 * rng.random()))
            update_weak_coefficients(rng, state)
            update_noise(rng, state, as_bool(True))
    schedule = state.noise_schedule
    schedule[1] -= 1
    if not schedule[1]:
        schedule[1] = schedule[0]
        update_noise(rng, state, as_bool(False))
    if state.df[0] < math.inf:
        update_variance_factors(rng, state)
    if update_hyperparameters(rng, state, has_free_tau, _PERSISTENCE):
        return True
    compute_eta(state, state.conditional, state.point, as_int64(0), len(state.study_values))
    return False


@jit_kernel
def _refresh_point(state: State) -> None:
    """Recompute everything that depends on the arms' quadratics."""
    derive_regression(state)
    condition_on_tau(state, state.conditional, state.conditional.log_tau[0])
    evaluate_point(state, state.conditional, state.point, as_int64(0), len(state.study_values))


@jit_kernel
def _find_conditional_mode(state: State) -> None:
    """Move to the mode given tau by Newton's method, with the surrogate expanded there."""
    conditional, point = state.conditional, state.point
    for _ in range(_MAX_NEWTON_ITERATIONS):
        derive_regression(state)
        condition_on_tau(state, conditional, conditional.log_tau[0])
        for k in range(len(point.coefficients)):
            point.coefficients[k] = 0.0
        unwhiten_vector(
            state.pattern, conditional.cells, conditional.inverse_pivots, point.coefficients
        )
        evaluate_point(state, conditional, point, as_int64(0), len(state.study_values))
        if state.data.family == NORMAL or expand_at_eta(state) < 0.1:
            break
    _refresh_point(state)


@jit_kernel
def _run_stage(rng: Generator, state: State, length: int) -> tuple[float, float, float]:
    """Run `length` sweeps, and then refit the surrogate to them.

    Return the rejection rate, and the mean and variance of the log scale.
    """
    has_events, rejection_rate, mean, mean_square = state.data.family != NORMAL, 0.0, 0.0, 0.0
    for _ in range(length):
        rejection_rate += (not _run_sweep(rng, state)) / length
        if has_events:
            accumulate_scores(state)
        log_scale = state.conditional.log_tau[0] + compute_log_scale_ratio(state.df[0])
        mean += log_scale / length
        mean_square += log_scale * log_scale / length
    if has_events:
        regress_scores(state, length)
        _refresh_point(state)
    return rejection_rate, mean, mean_square - mean * mean


@jit_kernel
def _run_warm_up(rng: Generator, state: State) -> None:
    """Fit the surrogate, the proposal of tau, and how often each update runs."""
    has_free_tau, is_student_t = state.tau_prior.family != FIXED, state.df[0] < math.inf
    _find_conditional_mode(state)
    if has_free_tau:
        fit_tau_proposal(state)
        state.conditional.log_tau[0], _ = propose_log_tau(rng, state)
        _find_conditional_mode(state)
    state.random_walk_rate[0], rejection_rate = 0.1, 0.0
    for stage in range(len(_STAGE_LENGTHS)):
        length = _STAGE_LENGTHS[stage] * (2 if is_student_t else 1)
        rejection_rate, mean, variance = _run_stage(rng, state, length)
        state.random_walk_rate[0] = min(max(4 * rejection_rate - 1.8, _MIN_RANDOM_WALK_RATE), 1.0)
        if state.data.family == NORMAL and not is_student_t:
            break
        if stage and has_free_tau:
            fit_tau_proposal(state)
            if is_student_t:  # that fit was given the current factors, and so is too narrow
                sd = math.sqrt(max(variance, state.tau_proposal.sd[0] ** 2))
                rescale_tau_proposal(state, mean, sd)
        if stage and rejection_rate < _MAX_REJECTION_RATE:
            break
    if rejection_rate < _LOW_REJECTION_RATE and not is_student_t:
        state.noise_schedule[0] = _NOISE_PERIOD


@jit_kernel
def _record_draw(state: State, recording: Recording, draw: int) -> None:
    indices, outputs, df = state.indices, recording.outputs[draw], state.df[0]
    for k in range(len(outputs)):
        outputs[k] = 0.0
    for k in range(len(indices.output_index)):
        output, coefficient = indices.output_index[k], indices.output_coefficient[k]
        outputs[output] += (
            state.outputs[output, coefficient] * state.point.coefficients[coefficient]
        )
    recording.tau[draw], recording.df[draw] = math.exp(state.conditional.log_tau[0]), df
    if len(recording.weight):
        for study in range(len(indices.unit_of_study)):
            weight = compute_precision_weight(df, state.variance_factors[study])
            recording.weight[draw, indices.unit_of_study[study]] = weight
    if len(recording.eta):
        eta = recording.eta[draw]
        for arm in range(len(state.eta)):
            eta[indices.row_of_arm[arm]] = state.eta[arm]


@jit_entry_point
def _run_chain(
    rng: Generator, state: State, recording: Recording, thin: int, warm_up: bool
) -> None:
    if warm_up:
        _run_warm_up(rng, state)
    for draw in range(len(recording.tau)):
        for _ in range(thin):
            _run_sweep(rng, state)
        _record_draw(state, recording, draw)


class NetworkChain:
    """A chain for `structure`, with the priors and the distribution of effects of `model`."""

    def __init__(self, model: Model, rng: Generator, structure: Structure) -> None:
        priors, likelihood = model.priors, cast(NetworkLikelihood, model.likelihood)
        tau_prior = create_prior_record(priors.get("tau", Fixed(0.0)))
        df_prior = create_prior_record(priors.get("df", Fixed(math.inf)))
        self.rng, self.structure = rng, structure
        self.priors = get_baseline_prior(priors), tau_prior, df_prior
        self.typical_tau = likelihood.moments.total_sd

    def _create_initial_state(self) -> State:
        state = create_state(self.structure, *self.priors)
        tau = clip_to_support(state.tau_prior, self.typical_tau * self.rng.lognormal(-0.5, 0.5))
        log_tau = state.conditional.log_tau[0] = math.log(tau) if tau else -math.inf
        state.tau_proposal.bounds[:] = log_tau - 9, log_tau + 3
        state.df[0] = draw_initial_df(self.rng, state.df_prior)
        return state

    def record_draws(self, recording: Recording, thin: int, warm_up: bool) -> None:
        """Fill `recording` with every `thin`-th further sweep. A warm-up starts afresh."""
        if warm_up:
            self.state = self._create_initial_state()
        _run_chain(self.rng, self.state, recording, thin, warm_up)

    def advance(self, out: Mapping[str, np.ndarray], thin: int, warm_up: bool) -> None:
        """Record the variables of the consistency model, as `samplers.Chain` requires."""
        d, beta = out["d"], out["beta"]
        outputs = np.hstack([d, beta]) if beta.size else d
        df, weight = out.get("df", np.empty(len(d))), out.get("weight", np.empty((0, 0)))
        self.record_draws(Recording(outputs, out["tau"], df, weight, out["eta"]), thin, warm_up)
        if beta.size:
            d[:], beta[:] = np.split(outputs, [d.shape[1]], axis=1)


@memoize_per_instance
def create_consistency_structure(model: Model, omitted_unit: int | None = None) -> Structure:
    likelihood = cast(NetworkLikelihood, model.likelihood)
    design = create_consistency_design(likelihood.predictor, model.priors)
    return create_structure(likelihood, design, omitted_unit)


def create_chain(model: Model, rng: Generator, *_: object) -> NetworkChain:
    """Create a chain of the consistency model. A network has no clusters to initialize."""
    return NetworkChain(model, rng, create_consistency_structure(model))
