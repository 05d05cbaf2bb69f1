"""Conditional draws of the random measure G, for `pop_mean`, `pop_sd` and `theta_new`.

Given the partition and alpha, G has Dirichlet(n_1, ..., n_K, alpha) weights on the K occupied atoms
and on an independent DP(alpha, base). That DP is drawn by stick-breaking until its remaining mass
is small. The remainder is not discarded: it contributes a random mean and variance with their exact
expectations and, for the variance, its exact variance. `pop_mean` therefore has its exact mean and
variance, and an excess kurtosis accurate to about 0.001, at any alpha.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline
from .state import (
    MAX_UNOCCUPIED_ATOMS,
    Partition,
    draw_cluster_by_weight,
    draw_stick_weights,
)

_SIGN_CHANGE_PROBABILITY = 0.85  # see `draw_unoccupied_atoms`


class TraceBuffers(NamedTuple):
    """One chain's output arrays for the random effects and G. The first axis is the draw."""

    mu0: np.ndarray
    tau: np.ndarray
    pop_mean: np.ndarray
    pop_sd: np.ndarray
    theta_new: np.ndarray
    theta: np.ndarray
    n_clusters: np.ndarray
    alpha: np.ndarray
    cluster: np.ndarray
    between_share: np.ndarray
    component_mean: np.ndarray
    df: np.ndarray
    weight: np.ndarray
    skew: np.ndarray


def create_trace_buffers(out: Mapping[str, np.ndarray]) -> TraceBuffers:
    """Wrap the arrays in `out`. A variable that the model lacks gets an empty placeholder, which
    must not be written to."""
    placeholders: dict[str, np.ndarray] = {
        "n_clusters": np.zeros(0, np.int64),
        "alpha": np.zeros(0),
        "cluster": np.zeros((0, 0), np.int32),
        "between_share": np.zeros(0),
        "component_mean": out["theta"][:0],
        "df": np.zeros(0),
        "skew": np.zeros(0),
        "weight": np.zeros((0, 0)),
    }
    return TraceBuffers(
        *(out[name] if name in out else placeholders[name] for name in TraceBuffers._fields)
    )


class RandomMeasureDraw(NamedTuple):
    """A draw of G. Its weights are in `Partition.weight`: occupied atoms, then unoccupied ones."""

    atom_count: int  # the number of explicit atoms
    new_unit_label: int  # the index of a new unit's atom
    remainder_mass: float
    remainder_variance: float  # in units of the base distribution's variance
    remainder_mean_sd: float  # of the remainder's mean, in units of the base distribution's SD


@jit_inline
def _draw_remainder_variance(rng: Generator, alpha: float) -> float:
    """Draw the variance V of a DP(alpha, N(0, 1)) from a gamma distribution matched by moments.

    With a = alpha, four draws from the urn give E V = a / (a + 1) and
    Var V / (E V)² = (2a² + 6a + 6) / (a (a + 2) (a + 3)).
    """
    shape = alpha * (alpha + 2) * (alpha + 3) / (2 * alpha * (alpha + 3) + 6)
    return alpha / (alpha + 1) * rng.standard_gamma(shape) / shape


@jit_inline
def _draw_unoccupied_weights(
    rng: Generator, partition: Partition, atom_count: int, mass: float
) -> tuple[int, float]:
    """Divide `mass` among new atoms by stick-breaking. Returns the atom count and the remainder.

    A remaining fraction s changes the kurtosis of G's mean by about s⁴ / (alpha + 1), so
    stick-breaking stops when that is below 0.001.
    """
    alpha = partition.scalars.alpha
    mass_tolerance = mass * math.sqrt(math.sqrt(0.001 * (alpha + 1)))
    max_atom_count = atom_count + MAX_UNOCCUPIED_ATOMS
    while mass > mass_tolerance and atom_count < max_atom_count:
        remainder = mass * math.exp(-rng.standard_exponential() / alpha)  # 1 - v ~ Beta(alpha, 1)
        partition.weight[atom_count] = mass - remainder
        atom_count, mass = atom_count + 1, remainder
    return atom_count, mass


@jit_inline
def draw_measure_weights(rng: Generator, partition: Partition) -> RandomMeasureDraw:
    """Draw G's weights, and the atom of a new unit.

    The new unit is drawn first, from the urn, and G is conditioned on it too, so that its atom is
    never part of the remainder.
    """
    if partition.truncation_level:
        draw_stick_weights(rng, partition)
        new_label = draw_cluster_by_weight(rng, partition)
        return RandomMeasureDraw(partition.truncation_level, new_label, 0.0, 0.0, 0.0)
    unit_count, cluster_count = len(partition.label), partition.scalars.count
    alpha = partition.scalars.alpha
    u = rng.random() * (unit_count + alpha)
    new_label = partition.label[int(u)] if u < unit_count else cluster_count
    atom_count = max(cluster_count, new_label + 1)
    total = unoccupied_mass = rng.standard_gamma(alpha)
    for k in range(atom_count):
        partition.weight[k] = rng.standard_gamma(float(partition.size[k] + (k == new_label)))
        total += partition.weight[k]
    for k in range(atom_count):
        partition.weight[k] /= total
    atom_count, remainder = _draw_unoccupied_weights(
        rng, partition, atom_count, unoccupied_mass / total
    )
    variance = _draw_remainder_variance(rng, alpha)
    mean_sd = math.sqrt(variance / alpha)
    return RandomMeasureDraw(atom_count, new_label, remainder, variance, mean_sd)


@jit_inline
def draw_unoccupied_atoms(
    rng: Generator,
    partition: Partition,
    measure: RandomMeasureDraw,
    mu0: float,
    base_sd: float,
    atom: np.ndarray,
    is_antithetic: bool,
) -> float:
    """Draw a scalar G's unoccupied atoms into `atom`, and return the mean of its remainder.

    Their distribution is symmetric about `mu0`, so the sign of their contribution to G's mean is
    independent of everything else. If `is_antithetic`, it usually alternates between draws.
    """
    scalars, remainder_z = partition.scalars, measure.remainder_mean_sd * rng.standard_normal()
    contribution = measure.remainder_mass * remainder_z
    for k in range(scalars.count, measure.atom_count):
        atom[k] = rng.standard_normal()
        contribution += partition.weight[k] * atom[k]
    has_previous_sign = scalars.unoccupied_sign != 0
    threshold = _SIGN_CHANGE_PROBABILITY if is_antithetic & has_previous_sign else 0.5
    scalars.unoccupied_sign = math.copysign(1.0, scalars.unoccupied_sign) * math.copysign(
        1.0, rng.random() - threshold
    )
    scale = scalars.unoccupied_sign * math.copysign(base_sd, contribution)
    for k in range(scalars.count, measure.atom_count):
        atom[k] = mu0 + scale * atom[k]
    return mu0 + scale * remainder_z


@jit_inline
def compute_measure_moments(
    partition: Partition,
    measure: RandomMeasureDraw,
    atom: np.ndarray,
    remainder_mean: float,
    base_sd: float,
) -> tuple[float, float]:
    """Return the mean and SD of G in one coordinate, whose values at the atoms are `atom`."""
    mean = measure.remainder_mass * remainder_mean
    for k in range(measure.atom_count):
        mean += partition.weight[k] * atom[k]
    variance = measure.remainder_mass * (
        (remainder_mean - mean) ** 2 + measure.remainder_variance * base_sd * base_sd
    )
    for k in range(measure.atom_count):
        variance += partition.weight[k] * (atom[k] - mean) ** 2
    return mean, math.sqrt(variance)


@jit_inline
def record_partition(partition: Partition, trace: TraceBuffers, draw: int) -> None:
    """Store the cluster count, alpha and the labels; under truncation, labels are stick indices."""
    trace.n_clusters[draw] = partition.scalars.count
    trace.alpha[draw] = partition.scalars.alpha
    for i, k in enumerate(partition.label):
        trace.cluster[draw, i] = partition.stick_index[k] if partition.truncation_level else k
