"""Recording a univariate sampler's state, together with a draw of G conditional on that state."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..partition.random_measure import (
    TraceBuffers,
    compute_measure_moments,
    draw_measure_weights,
    draw_unoccupied_atoms,
    record_partition,
)
from ..student_t import compute_precision_weight, draw_variance_factor
from .hierarchy import UnivariateHierarchy

# The columns of `UnivariateOutput.nuisance`. The row SD is sigma or tau_within.
ROW_SD_COLUMN, NU0_COLUMN, TAU_NU_COLUMN = range(3)


class UnivariateOutput(NamedTuple):
    """One chain's output arrays. The first axis is the draw."""

    trace: TraceBuffers
    nuisance: np.ndarray
    beta: np.ndarray
    theta_row: np.ndarray
    nu: np.ndarray


@jit_inline
def _draw_population(
    rng: Generator, hierarchy: UnivariateHierarchy, atom: np.ndarray
) -> tuple[float, float, float]:
    """Draw the mean and SD of the atoms' distribution, and the atom of a new unit."""
    params, partition = hierarchy.params, hierarchy.partition
    if not partition.is_dp:
        factor = draw_variance_factor(rng, params.df, 0.0, 0) if params.is_student_t else 1.0
        new_atom = params.mu0 + params.base_sd * math.sqrt(factor) * rng.standard_normal()
        return params.mu0, params.base_sd, new_atom
    measure = draw_measure_weights(rng, partition)
    remainder_mean = draw_unoccupied_atoms(
        rng, partition, measure, params.mu0, params.base_sd, atom, params.is_antithetic
    )
    mean, sd = compute_measure_moments(partition, measure, atom, remainder_mean, params.base_sd)
    return mean, sd, atom[measure.new_unit_label]


@jit_kernel
def record_population(
    rng: Generator, hierarchy: UnivariateHierarchy, atom: np.ndarray, trace: TraceBuffers, draw: int
) -> None:
    """Store every variable of `trace` except theta, at index `draw`."""
    params, partition = hierarchy.params, hierarchy.partition
    tau = math.sqrt(params.base_sd**2 + params.component_sd**2)
    trace.mu0[draw], trace.tau[draw] = params.mu0, tau
    mean, sd, theta_new = _draw_population(rng, hierarchy, atom)
    if params.is_mixture or params.is_nested:
        variance = params.component_sd**2 + params.is_nested * params.row_sd**2
        theta_new += math.sqrt(variance) * rng.standard_normal()
    trace.pop_mean[draw], trace.theta_new[draw] = mean, theta_new
    trace.pop_sd[draw] = math.sqrt(sd * sd + params.component_sd**2)
    if partition.is_dp:
        record_partition(partition, trace, draw)
    if params.is_mixture:
        trace.between_share[draw] = (params.base_sd / tau) ** 2
        for i, k in enumerate(partition.label):
            trace.component_mean[draw, i] = atom[k]
    if params.is_student_t:
        trace.df[draw] = params.df
        for i in range(len(partition.label)):
            trace.weight[draw, i] = compute_precision_weight(
                params.df, hierarchy.variance_factor[i]
            )
