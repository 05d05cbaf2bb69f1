"""The posterior of G's atoms with the labels marginalized, and its approximation on binned units.

The urn prior has a factor Gamma(n_k) for each cluster, which is the integral of x^(n_k - 1) e^-x.
So each cluster is augmented with a mass x ~ Gamma(n_k), and unoccupied atoms with masses above
MASS_THRESHOLD are added as a Poisson process of intensity alpha e^-x / x. Atoms above the threshold
are called active. The labels of units on inactive atoms are conditioned on, and the other labels
are marginalized. With K atoms a_k in total, and f_i the message of unit i, the density is

    p(alpha, mu0, scales) alpha^K Gamma(alpha) / Gamma(alpha + n) exp(-alpha E1(MASS_THRESHOLD))
    prod_k Normal(a_k | mu0, base_sd) e^-x_k / x_k  prod_i sum_k x_k f_i(a_k).

Units with similar messages share a bin, so the cost of evaluating the approximation is nearly
independent of the number of units. It is evaluated in single precision, which doubles the number
of SIMD lanes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit.decorators import as_uint64, jit_inline, jit_kernel
from ...jit.elementary import log
from ...jit.vector_width import prefer_wide_vectors
from ..array_helpers import allocate_aligned
from .hierarchy import UnivariateHierarchy

MASS_THRESHOLD = 1.0
# E1(MASS_THRESHOLD), the expected number of unoccupied active atoms divided by alpha. The series
# avoids importing scipy.special, which a fit does not otherwise need.
E1_AT_THRESHOLD = -np.euler_gamma - math.log(MASS_THRESHOLD)
E1_AT_THRESHOLD -= sum((-MASS_THRESHOLD) ** k / (k * math.factorial(k)) for k in range(1, 30))
MIN_UNITS = 400  # or half as many for a smooth mixture, whose between_share mixes slowly
MIN_MEAN_UNITS_PER_BIN = 3
MAX_ATOMS, MAX_BINS, CHUNK_SIZE = 400, 528, 64
_LANE_COUNT = 16  # single-precision numbers in a 512-bit vector
# log(1 + u) / u, by least squares, for 1 + u within a factor √2 of 1.
_LOG_SERIES = tuple(
    np.array([1.000014, -0.499844, 0.332242, -0.254873, 0.223253, -0.142302], np.float32)
)
_SQRT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)
_MIN_DENSITY = np.float32(1e-30)

# The rows of `BinnedMixture.moments`.
BIN_SIZE, BIN_MEAN, BIN_VARIANCE = range(3)
# The rows of `BinnedMixture.bins`. The first two are from `standardize_message`. BIN_DENSITY is
# sum_k x_k f(a_k), and BIN_PROPOSED_DENSITY is that sum under the pending proposal.
INTERCEPT, SLOPE, BIN_WEIGHT, BIN_DENSITY, BIN_PROPOSED_DENSITY = range(5)
_STATUS_DTYPE = np.dtype(
    [
        ("inactive_count", "i8"),
        ("atom_count", "i8"),
        ("bin_count", "i8"),  # 0 disables the update
        ("move_count", "i8"),  # moves on the binned posterior in one proposal
        ("sweeps_since_update", "i8"),
        ("accepted_count", "i8"),
        # The binned log-likelihood is the sum of these two. Only component_sd changes the second.
        ("log_kernel", "f8"),
        ("log_normalizer", "f8"),
    ]
)


class BinnedMixture(NamedTuple):
    """Atoms are stored in slots: first the inactive atoms, then the active ones."""

    status: Any  # a mutable record of _STATUS_DTYPE
    mass: np.ndarray
    location: np.ndarray
    message: np.ndarray  # (slot, bin): f(a_k)
    moments: np.ndarray
    bins: np.ndarray
    unit_bin: np.ndarray  # the bin of each unit
    unit_slot: np.ndarray  # the slot of each unit's atom
    # The remaining arrays are scratch space for `marginal_mixture_update`.
    sorted_slots: np.ndarray  # the active slots, by increasing location
    rank: np.ndarray  # the inverse of sorted_slots
    cumulative: np.ndarray  # (rank, unit in a chunk)
    chunk: np.ndarray  # (4, unit in a chunk)
    quantile: np.ndarray
    unit_factor: np.ndarray


def create_binned_mixture(hierarchy: UnivariateHierarchy) -> BinnedMixture | None:
    """Allocate the state, which is disabled until `assign_bins` is called.

    Returns None unless G is an untruncated DP with enough units for the update to be worthwhile.
    """
    partition, unit_count = hierarchy.partition, len(hierarchy.partition.label)
    min_units = MIN_UNITS // 2 if hierarchy.params["is_mixture"] else MIN_UNITS
    if not partition.is_dp or partition.truncation_level or unit_count < min_units:
        return None
    slot_count = min(unit_count, MAX_ATOMS) + 1  # the last slot is for a proposed atom
    return BinnedMixture(
        status=np.zeros(1, _STATUS_DTYPE)[0],
        mass=np.zeros(slot_count),
        location=np.zeros(slot_count),
        message=allocate_aligned(slot_count, MAX_BINS, dtype=np.float32),
        moments=np.zeros((BIN_VARIANCE + 1, MAX_BINS)),
        bins=allocate_aligned(BIN_PROPOSED_DENSITY + 1, MAX_BINS, dtype=np.float32),
        unit_bin=np.zeros(unit_count, int),
        unit_slot=np.zeros(unit_count, int),
        sorted_slots=np.zeros(slot_count, int),
        rank=np.zeros(slot_count, int),
        cumulative=allocate_aligned(slot_count, CHUNK_SIZE, dtype=np.float32),
        chunk=allocate_aligned(4, CHUNK_SIZE, dtype=np.float32),
        quantile=np.zeros(unit_count),
        unit_factor=np.zeros(unit_count),
    )


def assign_bins(mixture: BinnedMixture, hierarchy: UnivariateHierarchy, move_factor: int) -> None:
    """Assign each unit to a bin, by the variance and the mean of its message.

    Within a bin, the variances differ by at most a factor of 1.8, and the means by at most 0.6 SD.
    The posterior is exact for any binning. If the units are so precise that they need too many
    bins, the update is disabled. With n units, a proposal makes `move_factor` √n moves.
    """
    params, units, status = hierarchy.params, hierarchy.units, mixture.status
    unit_count = len(units.mean)
    variance = 1 / (params["error_precision"] * units.precision) + params["component_sd"] ** 2 / 2
    variance_index = np.rint(np.log(variance) / np.log(1.8))
    mean_index = np.floor(units.mean / (0.6 * 1.8 ** (variance_index / 2)))
    # A complex number holds both indices, so that `np.unique` finds the distinct pairs.
    keys, mixture.unit_bin[:] = np.unique(variance_index + 1j * mean_index, return_inverse=True)
    if len(keys) <= min(MAX_BINS, unit_count / MIN_MEAN_UNITS_PER_BIN):
        status["bin_count"] = _LANE_COUNT * math.ceil(len(keys) / _LANE_COUNT)
    else:
        status["bin_count"] = 0
    status["move_count"] = move_factor * math.sqrt(unit_count)
    status["accepted_count"] = 0


@jit_inline
def standardize_message(
    hierarchy: UnivariateHierarchy, precision: float, mean: float
) -> tuple[float, float]:
    """Return the intercept and slope of √precision (mean - a) / 8, in the standardized location.

    Neither depends on the data's origin or unit, so both are accurate in single precision.
    """
    params, factor = hierarchy.params, math.sqrt(precision) / 8
    return factor * (mean - params.data_center), -factor * params.data_scale


@jit_inline
def standardize_location(hierarchy: UnivariateHierarchy, location: float) -> np.float32:
    return np.float32((location - hierarchy.params.data_center) / hierarchy.params.data_scale)


@jit_inline
def approximate_message(intercept: np.float32, slope: np.float32, x: np.float32) -> np.float32:
    """Approximate exp(-32 d²), d = intercept + slope x, to 0.6% within 4 SDs and never by 0.

    The result is the 32nd power of the cubic Taylor polynomial of exp(-d²).
    """
    y, one = min((intercept + slope * x) ** 2, np.float32(1.3)), np.float32(1)
    cubic = one - y * (one - y * (np.float32(1 / 2) - y * np.float32(1 / 6)))
    return ((((cubic**2) ** 2) ** 2) ** 2) ** 2  # `** 32` compiles to a loop


@jit_inline
def _approximate_log(x: np.float32) -> np.float32:
    """Approximate log x to five decimal places, without a division; see `elementary.log`."""
    bits, c = np.float32(x).view(np.int32), _LOG_SERIES
    k = np.int32(bits - _SQRT_HALF_BITS) >> 23
    u = np.int32(bits - (k << 23)).view(np.float32) - np.float32(1)
    series = c[0] + u * (c[1] + u * (c[2] + u * (c[3] + u * (c[4] + u * c[5]))))
    return np.float32(np.int32(k)) * np.float32(math.log(2)) + u * series


@jit_inline
def get_atom_capacity(mixture: BinnedMixture) -> int:
    """Return the maximum number of atoms, which is also the slot for a proposed atom."""
    return len(mixture.mass) - 1


@jit_inline
def compute_bin_messages(mixture: BinnedMixture, hierarchy: UnivariateHierarchy) -> None:
    """Compute each bin's size, mean and variance, over the units on active atoms.

    Binning removes the variance within bins from the data, so it is also subtracted from the
    error variance.
    """
    status, params, units = mixture.status, hierarchy.params, hierarchy.units
    moments = mixture.moments
    size, mean, variance = moments[BIN_SIZE], moments[BIN_MEAN], moments[BIN_VARIANCE]
    for b in range(status.bin_count):
        size[b] = mean[b] = variance[b] = 0.0
    for i, b in enumerate(mixture.unit_bin):
        is_active = mixture.unit_slot[i] >= status.inactive_count
        size[as_uint64(b)] += is_active
        mean[as_uint64(b)] += is_active * units.mean[i]
    for b in range(status.bin_count):
        mean[b] = mean[b] / size[b] if size[b] else params.data_center
    for i, b in enumerate(mixture.unit_bin):
        error_variance = 1 / (params.error_precision * units.precision[i])
        within_bin = min((units.mean[i] - mean[as_uint64(b)]) ** 2, 0.9 * error_variance)
        is_active = mixture.unit_slot[i] >= status.inactive_count
        variance[as_uint64(b)] += is_active * (error_variance - within_bin)
    for b in range(status.bin_count):
        variance[b] = variance[b] / size[b] if size[b] else params.data_scale**2


@jit_kernel
def evaluate_atom(mixture: BinnedMixture, hierarchy: UnivariateHierarchy, slot: int) -> None:
    """Compute every bin's message at the location of `slot`."""
    prefer_wide_vectors()
    x, message = standardize_location(hierarchy, mixture.location[slot]), mixture.message[slot]
    intercept, slope = mixture.bins[INTERCEPT], mixture.bins[SLOPE]
    for b in range(mixture.status.bin_count):
        message[b] = approximate_message(intercept[b], slope[b], x)


@jit_kernel
def propose_densities(
    mixture: BinnedMixture, slots: tuple[int, int], mass_changes: tuple[float, float]
) -> float:
    """Fill the proposed bin densities, for these changes in the masses of two slots.

    Returns the sum over bins of size * log(proposed density).
    """
    prefer_wide_vectors()
    first, second = mixture.message[as_uint64(slots[0])], mixture.message[as_uint64(slots[1])]
    first_change, second_change = np.float32(mass_changes[0]), np.float32(mass_changes[1])
    bins, total = mixture.bins, np.float32(0)
    size, current, proposed = bins[BIN_WEIGHT], bins[BIN_DENSITY], bins[BIN_PROPOSED_DENSITY]
    for b in range(mixture.status.bin_count):
        proposed[b] = density = current[b] + (first_change * first[b] + second_change * second[b])
        total += size[b] * _approximate_log(max(density, _MIN_DENSITY))
    return np.float64(total)


@jit_kernel
def commit_densities(mixture: BinnedMixture, log_kernel: float) -> None:
    """Accept the proposed bin densities, for which `propose_densities` returned `log_kernel`."""
    prefer_wide_vectors()
    current, proposed = mixture.bins[BIN_DENSITY], mixture.bins[BIN_PROPOSED_DENSITY]
    for b in range(mixture.status.bin_count):
        current[b] = proposed[b]
    mixture.status.log_kernel = log_kernel


@jit_kernel
def recompute_bin_densities(mixture: BinnedMixture, hierarchy: UnivariateHierarchy) -> None:
    """Recompute every message, the bin densities and the binned log-likelihood."""
    prefer_wide_vectors()
    status, moments, bins, log_normalizer = mixture.status, mixture.moments, mixture.bins, 0.0
    density, component_variance = bins[BIN_DENSITY], hierarchy.params.component_sd**2
    for b in range(status.bin_count):
        precision = 1 / (moments[BIN_VARIANCE, b] + component_variance)
        intercept, slope = standardize_message(hierarchy, precision, moments[BIN_MEAN, b])
        bins[INTERCEPT, b], bins[SLOPE, b] = intercept, slope
        bins[BIN_WEIGHT, b], density[b] = moments[BIN_SIZE, b], 0.0
        log_normalizer += moments[BIN_SIZE, b] * log(precision) / 2
    for slot in range(status.inactive_count, status.atom_count):
        evaluate_atom(mixture, hierarchy, slot)
        mass, message = np.float32(mixture.mass[slot]), mixture.message[slot]
        for b in range(status.bin_count):
            density[b] += mass * message[b]
    slot = status.inactive_count
    status.log_kernel = propose_densities(mixture, (slot, slot), (0.0, 0.0))
    status.log_normalizer = log_normalizer
