"""Recording a draw: the state on the user's basis, and a draw of G and a new effect given it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, jit_inline, jit_kernel
from ..partition.random_measure import (
    TraceBuffers,
    compute_measure_moments,
    draw_measure_weights,
    record_partition,
)
from ..student_t import compute_precision_weight, draw_variance_factor
from .arrays import apply_affine, multiply_matrices
from .hierarchy import MultivariateState


class MultivariateOutput(NamedTuple):
    """One chain's output arrays; the first axis is the draw."""

    trace: TraceBuffers
    corr: np.ndarray
    beta: np.ndarray
    sigma: np.ndarray


class MultivariateRecorder(NamedTuple):
    """The user's (mu0, beta) is origin + basis @ (the sampler's). The other fields are scratch."""

    basis: np.ndarray
    origin: np.ndarray
    coefficients: np.ndarray  # (mu0, beta)
    cov_factor: np.ndarray
    atoms: np.ndarray  # including mu0
    noise: np.ndarray
    location: np.ndarray


def create_recorder(
    basis: np.ndarray, origin: np.ndarray, p: int, max_atom_count: int
) -> MultivariateRecorder:
    return MultivariateRecorder(
        basis=basis,
        origin=origin,
        coefficients=origin.copy(),
        cov_factor=np.zeros((p, p)),
        atoms=np.zeros((p, max_atom_count)),
        noise=np.zeros(p),
        location=np.zeros(p),
    )


@jit_inline
def _record_hyperparameters(
    recorder: MultivariateRecorder,
    coefficients: np.ndarray,
    cov_factor: np.ndarray,
    out: MultivariateOutput,
    draw: int,
) -> None:
    """Record mu0, beta, tau and corr, and keep them in `recorder` on the user's basis."""
    p, tau = len(cov_factor), out.trace.tau[draw]
    apply_affine(recorder.basis, coefficients, recorder.origin, recorder.coefficients)
    multiply_matrices(recorder.basis, cov_factor, recorder.cov_factor)
    for c in range(p, len(coefficients)):
        out.beta[draw, c - p] = recorder.coefficients[c]
    for a in range(p):
        out.trace.mu0[draw, a] = recorder.coefficients[a]
        for b in range(a, -1, -1):
            covariance = 0.0
            for c in range(p):
                covariance += recorder.cov_factor[a, c] * recorder.cov_factor[b, c]
            if a == b:
                tau[a] = math.sqrt(covariance)
            corr = 1.0 if a == b else covariance / (tau[a] * tau[b])
            out.corr[draw, a, b] = out.corr[draw, b, a] = corr


@jit_kernel
def _draw_normal(
    rng: Generator, recorder: MultivariateRecorder, mean: np.ndarray, scale: float, out: np.ndarray
) -> None:
    """Draw `out` from Normal(mean, scale² cov)."""
    for a in range(len(recorder.noise)):
        recorder.noise[a] = scale * rng.standard_normal()
    apply_affine(recorder.cov_factor, recorder.noise, mean, out)


@jit_inline
def _transform_atoms(
    recorder: MultivariateRecorder, atoms: np.ndarray, count: int, out: np.ndarray
) -> None:
    """Write mu0 + atom on the user's basis, for the first `count` atoms."""
    for a in range(len(atoms)):
        for k in range(count):
            out[a, k] = recorder.coefficients[a]
        for b in range(len(atoms)):
            weight = recorder.basis[a, b]
            if weight:
                for k in range(count):
                    out[a, k] += weight * atoms[b, k]


@jit_inline
def _record_parametric_population(
    rng: Generator,
    recorder: MultivariateRecorder,
    state: MultivariateState,
    trace: TraceBuffers,
    draw: int,
) -> None:
    """Record the variables of a normal or Student t G."""
    new_scale, df = 1.0, state.variance.scalars.df
    if state.variance.is_student_t:
        trace.df[draw] = df
        new_scale = math.sqrt(draw_variance_factor(rng, df, 0.0, as_int64(0)))
        for i, scale in enumerate(state.clusters.scale):
            trace.weight[draw, i] = compute_precision_weight(df, scale * scale)
    _draw_normal(rng, recorder, recorder.coefficients, new_scale, trace.theta_new[draw])
    for a in range(len(recorder.cov_factor)):
        trace.pop_mean[draw, a] = recorder.coefficients[a]
        trace.pop_sd[draw, a] = trace.tau[draw, a]


@jit_inline
def _record_dp_population(
    rng: Generator,
    recorder: MultivariateRecorder,
    state: MultivariateState,
    trace: TraceBuffers,
    draw: int,
) -> None:
    """Record the partition, and the moments and a new effect from a draw of G."""
    partition, share, tau = state.partition, state.variance.scalars.between_share, trace.tau[draw]
    between_scale, within_scale = math.sqrt(share), math.sqrt(1 - share)
    mu0, atoms, location = recorder.coefficients, recorder.atoms, recorder.location
    record_partition(partition, trace, draw)
    weights = draw_measure_weights(rng, partition)
    for k in range(partition.scalars.count, weights.atom_count):  # the unoccupied atoms
        _draw_normal(rng, recorder, mu0, between_scale, location)
        for a in range(len(tau)):
            atoms[a, k] = location[a]
    _draw_normal(rng, recorder, mu0, between_scale * weights.remainder_mean_sd, location)
    for a in range(len(tau)):  # `location` is the mean of G's remainder, then the new effect's atom
        mean, sd = compute_measure_moments(
            partition, weights, atoms[a], location[a], between_scale * tau[a]
        )
        trace.pop_mean[draw, a] = mean
        trace.pop_sd[draw, a] = math.hypot(sd, within_scale * tau[a])
        location[a] = atoms[a, weights.new_unit_label]
    _draw_normal(rng, recorder, location, within_scale, trace.theta_new[draw])


@jit_inline
def _record_mixture(
    recorder: MultivariateRecorder, state: MultivariateState, trace: TraceBuffers, draw: int
) -> None:
    """Copy theta, which holds the atoms on entry, to component_mean; add the subject effects."""
    trace.between_share[draw] = state.variance.scalars.between_share
    theta, subject_effects = trace.theta[draw], state.subjects.effect
    for a in range(len(subject_effects)):
        for i in range(len(theta)):
            trace.component_mean[draw, i, a] = theta[i, a]
        if state.variance.has_subject_effects:
            for b in range(len(subject_effects)):
                for i in range(len(theta)):
                    theta[i, a] += recorder.basis[a, b] * subject_effects[b, i]


@jit_kernel
def record_draw(
    rng: Generator,
    recorder: MultivariateRecorder,
    state: MultivariateState,
    out: MultivariateOutput,
    draw: int,
) -> None:
    """Write every variable to `out` at the index `draw`."""
    trace, variance = out.trace, state.variance
    out.sigma[draw] = math.exp(variance.x[-1])
    _record_hyperparameters(recorder, state.fixed.coefficients, variance.cov_factor, out, draw)
    _transform_atoms(recorder, state.clusters.effect, state.partition.scalars.count, recorder.atoms)
    for a in range(len(recorder.atoms)):
        for i, k in enumerate(state.partition.label):
            trace.theta[draw, i, a] = recorder.atoms[a, k]
    if len(trace.between_share):
        _record_mixture(recorder, state, trace, draw)
    if state.partition.is_dp:
        _record_dp_population(rng, recorder, state, trace, draw)
    else:
        _record_parametric_population(rng, recorder, state, trace, draw)
