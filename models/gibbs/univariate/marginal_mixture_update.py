"""A joint Metropolis-Hastings update of G, its hyperparameters and the labels.

Given the labels, large clusters and their atoms mix slowly. This update is a surrogate transition:
it runs a reversible chain on the binned posterior, in which the labels are marginalized, and
accepts the result using the units' exact messages. The new labels are coupled to the old ones. Each
unit keeps its quantile in the conditional distribution of its atom, so its effect changes little.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, as_uint64, jit_inline, jit_kernel
from ...jit.elementary import log
from ...jit.vector_width import prefer_wide_vectors
from ..array_helpers import sort_indices
from ..partition.state import renumber_clusters
from .binned_mixture import (
    CHUNK_SIZE,
    INTERCEPT,
    MASS_THRESHOLD,
    SLOPE,
    BinnedMixture,
    approximate_message,
    compute_bin_messages,
    get_atom_capacity,
    standardize_location,
    standardize_message,
)
from .binned_updates import run_binned_moves
from .hierarchy import UnivariateHierarchy, run_upward_pass
from .label_ratios import compute_unit_log_likelihood

SWEEPS_PER_MIXTURE_UPDATE = 4
_RANK, _THRESHOLD = 2, 3  # the rows of `BinnedMixture.chunk`, after INTERCEPT and SLOPE
_SINGLE_PRECISION_MASK = -1 << 29  # keeps the bits of a double that single precision has

type MixtureHyperparameters = tuple[float, float, float, float]  # alpha, mu0, base_sd, component_sd


@jit_inline
def _append_atom(mixture: BinnedMixture, mass: float, location: float) -> int:
    """Store an atom in the next slot, and return that slot."""
    slot = mixture.status.atom_count
    mixture.mass[slot], mixture.location[slot] = mass, location
    mixture.status.atom_count = slot + 1
    return slot


@jit_inline
def _draw_auxiliary_atoms(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy, atom: np.ndarray
) -> bool:
    """Draw the clusters' masses and the unoccupied active atoms.

    Returns False if the atoms exceed the capacity, or if none is active.
    """
    partition, params, status = hierarchy.partition, hierarchy.params, mixture.status
    capacity = get_atom_capacity(mixture)
    if partition.scalars.count > capacity:
        return False
    mass, cluster_slot = partition.weight, partition.scratch
    status.atom_count = 0
    for k in range(partition.scalars.count):
        mass[k] = rng.standard_gamma(float(partition.size[k]))
        if mass[k] <= MASS_THRESHOLD:
            cluster_slot[k] = _append_atom(mixture, mass[k], atom[k])
    status.inactive_count = status.atom_count
    for k in range(partition.scalars.count):
        if mass[k] > MASS_THRESHOLD:
            cluster_slot[k] = _append_atom(mixture, mass[k], atom[k])
    for i, k in enumerate(partition.label):
        mixture.unit_slot[i] = cluster_slot[as_uint64(k)]
    # The unoccupied masses are the jumps of a gamma process, drawn by stick-breaking.
    remaining_mass = rng.standard_gamma(partition.scalars.alpha)
    while remaining_mass > MASS_THRESHOLD and status.atom_count <= capacity:
        jump = -remaining_mass * math.expm1(-rng.standard_exponential() / partition.scalars.alpha)
        remaining_mass -= jump
        if jump > MASS_THRESHOLD:
            _append_atom(mixture, jump, params.mu0 + params.base_sd * rng.standard_normal())
    return status.inactive_count < status.atom_count <= capacity


@jit_kernel
def _sort_active_atoms(mixture: BinnedMixture) -> None:
    """Fill `sorted_slots` and `rank` from the active atoms' locations."""
    status = mixture.status
    sorted_slots = mixture.sorted_slots[: status.atom_count - status.inactive_count]
    for rank in range(len(sorted_slots)):
        sorted_slots[rank] = status.inactive_count + rank
    sort_indices(sorted_slots, mixture.location)
    for rank, slot in enumerate(sorted_slots):
        mixture.rank[slot] = rank


@jit_inline
def _compute_cumulative_weights(
    mixture: BinnedMixture, hierarchy: UnivariateHierarchy, start: int, chunk_size: int
) -> None:
    """Set cumulative[r, j] to the sum of unit (start + j)'s approximate x_k f(a_k) over the r
    lowest active atoms."""
    weight, mean = hierarchy.unit_weight[start:], hierarchy.units.mean[start:]
    error_precision = hierarchy.params.error_precision
    intercept, slope = mixture.chunk[INTERCEPT], mixture.chunk[SLOPE]
    for j in range(chunk_size):
        intercept[j], slope[j] = standardize_message(
            hierarchy, error_precision * weight[j], mean[j]
        )
    for rank in range(mixture.status.atom_count - mixture.status.inactive_count):
        slot = as_uint64(mixture.sorted_slots[rank])
        mass = np.float32(mixture.mass[slot])
        x = standardize_location(hierarchy, mixture.location[slot])
        lower, upper = mixture.cumulative[rank], mixture.cumulative[rank + 1]
        for j in range(CHUNK_SIZE):
            upper[j] = lower[j] + mass * approximate_message(intercept[j], slope[j], x)


@jit_inline
def _invert_cumulative_weights(mixture: BinnedMixture, start: int, chunk_size: int) -> None:
    """For each unit in the chunk, find the rank of the atom at its quantile.

    Thresholds are rounded down to single precision, which changes the result of no comparison.
    """
    active_count = mixture.status.atom_count - mixture.status.inactive_count
    cumulative, quantile = mixture.cumulative, mixture.quantile[start:]
    threshold, rank = mixture.chunk[_THRESHOLD], mixture.chunk[_RANK]
    for j in range(chunk_size):
        bits = np.float64(quantile[j] * cumulative[active_count, j]).view(np.int64)
        threshold[j], rank[j] = np.int64(bits & _SINGLE_PRECISION_MASK).view(np.float64), 0.0
    for row in range(1, active_count):
        partial_sums = cumulative[row]
        for j in range(CHUNK_SIZE):
            rank[j] += np.float32(1) if partial_sums[j] <= threshold[j] else np.float32(0)


@jit_inline
def _couple_label(
    rng: Generator, mixture: BinnedMixture, i: int, j: int, is_proposal: int
) -> float:
    """Draw unit i's quantile given its atom or, if `is_proposal`, assign it the atom at its
    quantile. The unit has index j in its chunk.

    Returns the atom's mass divided by the width of its quantile interval.
    """
    active_count = mixture.status.atom_count - mixture.status.inactive_count
    cumulative = mixture.cumulative
    total, rank = np.float64(cumulative[active_count, j]), mixture.rank[mixture.unit_slot[i]]
    if is_proposal:
        rank = int(mixture.chunk[_RANK, j])
        mixture.unit_slot[i] = mixture.sorted_slots[rank]
    low = np.float64(cumulative[rank, j])
    width = cumulative[rank + 1, j] - low
    if not is_proposal:
        mixture.quantile[i] = (low + width * rng.random()) / total
    return mixture.mass[mixture.unit_slot[i]] * total / width


@jit_kernel
def _compute_augmented_log_likelihood(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy, is_proposal: int
) -> float:
    """Couple every label, and return the joint log density of the units' data and quantiles.

    That is sum log(x_k f(a_k) / interval width), which is exact for any interval widths. The
    result is NaN if a width has rounded to 0.
    """
    prefer_wide_vectors()
    unit_count, total = len(mixture.unit_slot), -0.5 * hierarchy.params.log_det
    _sort_active_atoms(mixture)
    for start in range(0, unit_count, CHUNK_SIZE):
        chunk_size = min(CHUNK_SIZE, unit_count - start)
        _compute_cumulative_weights(mixture, hierarchy, start, chunk_size)
        if is_proposal:
            _invert_cumulative_weights(mixture, start, chunk_size)
        for i in range(start, start + chunk_size):
            if mixture.unit_slot[i] < mixture.status.inactive_count:
                factor = 1.0
            else:
                factor = _couple_label(rng, mixture, i, as_uint64(i - start), is_proposal)
            mixture.unit_factor[i] = factor
            location = mixture.location[mixture.unit_slot[i]]
            total += compute_unit_log_likelihood(hierarchy, i, location)
    for i in range(unit_count):
        factor = mixture.unit_factor[i]
        total += log(factor) + factor * 0.0  # NaN if the factor is infinite
    return total


@jit_kernel
def propose_mixture(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy, atom: np.ndarray
) -> float:
    """Propose a new G, and return the log acceptance ratio under the Gaussian messages.

    The hyperparameters are changed in place, and the proposed labels are in `mixture.unit_slot`.
    The caller must then call `finish_mixture_update`.
    """
    if not _draw_auxiliary_atoms(rng, mixture, hierarchy, atom):
        return -math.inf
    current_logp = _compute_augmented_log_likelihood(rng, mixture, hierarchy, as_int64(False))
    compute_bin_messages(mixture, hierarchy)
    binned_log_ratio = run_binned_moves(rng, mixture, hierarchy)
    run_upward_pass(hierarchy)
    proposed_logp = _compute_augmented_log_likelihood(rng, mixture, hierarchy, as_int64(True))
    return proposed_logp - current_logp - binned_log_ratio


@jit_inline
def advance_mixture_schedule(mixture: BinnedMixture) -> bool:
    """Count one sweep, and return whether the update runs in it."""
    status = mixture.status
    status.sweeps_since_update = (status.sweeps_since_update + 1) % SWEEPS_PER_MIXTURE_UPDATE
    return status.bin_count > 0 and status.sweeps_since_update == 0


@jit_inline
def get_hyperparameters(hierarchy: UnivariateHierarchy) -> MixtureHyperparameters:
    """Return the values that `propose_mixture` overwrites."""
    params = hierarchy.params
    return hierarchy.partition.scalars.alpha, params.mu0, params.base_sd, params.component_sd


@jit_kernel
def finish_mixture_update(
    mixture: BinnedMixture,
    hierarchy: UnivariateHierarchy,
    atom: np.ndarray,
    previous: MixtureHyperparameters,
    is_accepted: bool,
) -> None:
    """Store the proposed labels and atoms, or restore the `previous` hyperparameters."""
    partition, params = hierarchy.partition, hierarchy.params
    if is_accepted:
        mixture.status.accepted_count += 1
        for k in range(partition.scalars.count):
            partition.size[k] = 0
        for i, slot in enumerate(mixture.unit_slot):
            partition.label[i] = slot
            partition.size[as_uint64(slot)] += 1
        renumber_clusters(partition)
        for i, k in enumerate(partition.label):
            atom[as_uint64(k)] = mixture.location[as_uint64(mixture.unit_slot[i])]
    else:
        partition.scalars.alpha, params.mu0, params.base_sd, params.component_sd = previous
    run_upward_pass(hierarchy)
