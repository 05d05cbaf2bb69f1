"""The likelihood of binary or count repeated measures, and its Gaussian surrogate.

With x = eta + log(exposure / k), both have the log-likelihood y x - (c + k) log(1 + e^x). A binary
observation has c = 0 and k = 1. A negative binomial one has c = y and k = 1 / overdispersion², and
the further term log Gamma(y + k) / Gamma(k). The overdispersion is updated given eta.

Each observation's surrogate log-likelihood is linear eta - precision eta² / 2. It is fitted during
warm-up, and affects only the mixing rate, never the stationary distribution.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_uint64, jit_inline, jit_kernel
from ...jit.elementary import exp, softplus
from ...likelihoods.event_visits import EventVisitLikelihood
from ..mcmc_steps import draw_acceptance
from ..partition.state import compute_log_rising_factorial
from ..prior_records import PriorRecord, clip_to_support, compute_log_scale_prior

# Only separated data under heavy-tailed priors reach it. Beyond, rounding error dominates ratios.
MAX_ABS_ETA = 1e5
MIN_OVERDISPERSION = 1e-6  # gives the Poisson likelihood, to rounding error


class GlmmObservations(NamedTuple):
    """The last axis of each array indexes the observation, unless stated otherwise."""

    scalars: Any  # a mutable record with the field `overdispersion`
    overdispersion_prior: PriorRecord
    design: np.ndarray  # [Z X]', on the sampler's basis
    subject: np.ndarray
    subject_offsets: np.ndarray  # subject i has the rows from entry i up to entry i + 1
    y: np.ndarray
    count_term: np.ndarray  # c
    log_exposure: np.ndarray
    count_frequencies: np.ndarray  # two rows: the distinct values of c, and their frequencies
    surrogate_precision: np.ndarray
    surrogate_linear: np.ndarray
    eta: np.ndarray
    scratch: np.ndarray
    moment_sums: np.ndarray  # see `accumulate_moments`


def create_observations(
    rng: Generator, likelihood: EventVisitLikelihood, overdispersion_prior: PriorRecord
) -> GlmmObservations:
    """Centre each initial surrogate at its observation's estimate of eta.

    For binary outcomes `overdispersion_prior` must be fixed at 1.
    """
    design, y = likelihood.predictor, likelihood.events.astype(float)
    row_count = len(y)
    count_term = np.zeros(row_count) if likelihood.event_distribution.is_bounded else y
    overdispersion = clip_to_support(overdispersion_prior, 0.3 * rng.lognormal())
    scalars = np.array([(overdispersion,)], [("overdispersion", "f8")])[0]
    estimate, se, _ = likelihood.compute_estimates()
    precision = 1 / (se**2 + scalars["overdispersion"] ** 2)
    return GlmmObservations(
        scalars=scalars,
        overdispersion_prior=overdispersion_prior,
        design=design.scaled_matrix.T.copy(),
        subject=design.unit_of_row,
        subject_offsets=np.append(design.first_rows, row_count),
        y=y,
        count_term=count_term,
        log_exposure=np.log(likelihood.size),
        count_frequencies=np.array(np.unique(count_term, return_counts=True)),
        surrogate_precision=precision,
        surrogate_linear=precision * estimate,
        eta=np.zeros(row_count),
        scratch=np.zeros(row_count),
        moment_sums=np.zeros((6, row_count)),
    )


@jit_inline
def compute_shape(data: GlmmObservations) -> tuple[float, float]:
    """Return the negative binomial shape k, and log k."""
    k = 1 / max(data.scalars.overdispersion, MIN_OVERDISPERSION) ** 2
    return k, math.log(k)


@jit_inline
def compute_log_likelihood(
    data: GlmmObservations, j: int, eta: float, shape: tuple[float, float]
) -> float:
    """Return the terms of observation j's log-likelihood that depend on `eta`."""
    k, log_k = shape
    x = eta + data.log_exposure[j] - log_k
    value = data.y[j] * x - (data.count_term[j] + k) * softplus(x)
    return value if abs(eta) < MAX_ABS_ETA else -math.inf


@jit_inline
def compute_log_surrogate(data: GlmmObservations, j: int, eta: float) -> float:
    return eta * (data.surrogate_linear[j] - 0.5 * data.surrogate_precision[j] * eta)


@jit_kernel
def compute_linear_predictor(
    data: GlmmObservations, coefficients: np.ndarray, effects: np.ndarray
) -> None:
    """Set eta = [Z X] coefficients + Z effects, where `effects` is theta - mu0."""
    eta, design = data.eta, data.design
    for j in range(len(eta)):
        eta[j] = 0.0
    for c, value in enumerate(coefficients):
        for j in range(len(eta)):
            eta[j] += value * design[c, j]
    for a in range(len(effects)):
        for j in range(len(eta)):
            eta[j] += design[a, j] * effects[a, as_uint64(data.subject[j])]


@jit_kernel
def compute_corrections(
    data: GlmmObservations, inverse_temperature: float, out: np.ndarray
) -> None:
    """Write each subject's log-likelihood correction: exact minus tempered surrogate, at eta."""
    shape, terms = compute_shape(data), data.scratch
    for j in range(len(terms)):
        eta = data.eta[j]
        exact = compute_log_likelihood(data, j, eta, shape)
        terms[j] = exact - inverse_temperature * compute_log_surrogate(data, j, eta)
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(terms)):
        out[as_uint64(data.subject[j])] += terms[j]


@jit_kernel
def sum_log_likelihood(data: GlmmObservations) -> float:
    shape, total = compute_shape(data), 0.0
    for j in range(len(data.eta)):
        total += compute_log_likelihood(data, j, data.eta[j], shape)
    return total


@jit_kernel
def _compute_overdispersion_logp(data: GlmmObservations) -> float:
    """Return log p(log overdispersion | eta, y), up to a constant."""
    overdispersion, frequencies = data.scalars.overdispersion, data.count_frequencies
    k, _ = compute_shape(data)
    logp = compute_log_scale_prior(
        data.overdispersion_prior, overdispersion, math.log(overdispersion)
    )
    logp += sum_log_likelihood(data)
    for j in range(frequencies.shape[1]):
        logp += frequencies[1, j] * compute_log_rising_factorial(k, int(frequencies[0, j]))
    return logp


@jit_kernel
def update_overdispersion(rng: Generator, data: GlmmObservations) -> None:
    """Make two random-walk Metropolis steps in log overdispersion.

    The second may be large, because the posterior is wide when the data are compatible with 0.
    """
    current_logp = _compute_overdispersion_logp(data)
    min_step = 1 / math.sqrt(len(data.eta))
    for step_size in (rng.uniform(1, 6) * min_step, 3 * min_step ** rng.random()):
        current = data.scalars.overdispersion
        data.scalars.overdispersion *= math.exp(step_size * rng.standard_normal())
        proposed_logp = _compute_overdispersion_logp(data)
        if draw_acceptance(rng, proposed_logp - current_logp):
            current_logp = proposed_logp
        else:
            data.scalars.overdispersion = current


@jit_kernel
def accumulate_moments(data: GlmmObservations) -> None:
    """Add 1, eta, eta², gradient, gradient eta and curvature to the rows of `moment_sums`.

    The gradient and curvature are the log-likelihood's first and negative second derivatives.
    """
    k, log_k = compute_shape(data)
    for j in range(len(data.eta)):
        eta = data.eta[j]
        odds = exp(min(eta + data.log_exposure[j] - log_k, 300.0))
        mean = (data.count_term[j] + k) * odds / (1 + odds)
        gradient = data.y[j] - mean
        moments = (1.0, eta, eta * eta, gradient, gradient * eta, mean / (1 + odds))
        for row, value in enumerate(moments):
            data.moment_sums[row, j] += value


def fit_surrogate(data: GlmmObservations) -> None:
    """Fit each surrogate's gradient to the exact one by least squares, and reset `moment_sums`.

    That matches the posterior's mean and variance. Where eta hardly varied, the curvature is used.
    """
    eta, eta_squared, gradient, gradient_eta, curvature = data.moment_sums[1:] / data.moment_sums[0]
    eta_variance = np.maximum(eta_squared - eta**2, 0)
    precision = (gradient * eta - gradient_eta + 0.1 * curvature) / (eta_variance + 0.1)
    data.surrogate_precision[:] = np.maximum(precision, 0.1 * curvature + 1e-9)
    data.surrogate_linear[:] = gradient + data.surrogate_precision * eta
    data.moment_sums[:] = 0
