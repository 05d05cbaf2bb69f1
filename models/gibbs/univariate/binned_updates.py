"""A reversible random-scan sampler for the binned posterior of `binned_mixture`.

It has birth-death and random-walk Metropolis moves on the active atoms, and random-walk moves on
alpha, mu0, base_sd and component_sd. The inactive atoms and row_sd are conditioned on.
"""

import math

from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ...jit.vector_width import prefer_wide_vectors
from ..mcmc_steps import draw_acceptance, draw_index
from ..partition.state import compute_log_alpha_target
from ..prior_records import FIXED, compute_log_prior
from .binned_mixture import (
    E1_AT_THRESHOLD,
    MASS_THRESHOLD,
    BinnedMixture,
    commit_densities,
    evaluate_atom,
    get_atom_capacity,
    propose_densities,
    recompute_bin_densities,
)
from .hierarchy import UnivariateHierarchy, get_mu0_prior
from .scale_updates import compute_scales_log_prior

_BASE_STEP_COUNT = 4  # steps that share one pass over the atoms


@jit_inline
def _draw_active_slot(rng: Generator, mixture: BinnedMixture) -> int:
    status = mixture.status
    return status.inactive_count + draw_index(rng, status.atom_count - status.inactive_count)


@jit_inline
def _propose_atom(
    mixture: BinnedMixture, hierarchy: UnivariateHierarchy, slot: int, mass: float, location: float
) -> None:
    """Store an atom in the unused `slot`."""
    mixture.mass[slot], mixture.location[slot] = mass, location
    evaluate_atom(mixture, hierarchy, slot)


@jit_inline
def _accept_mass_changes(
    rng: Generator,
    mixture: BinnedMixture,
    slots: tuple[int, int],
    mass_changes: tuple[float, float],
    log_ratio: float,
) -> bool:
    """Accept or reject these changes to the densities; `log_ratio` excludes the likelihood."""
    log_kernel = propose_densities(mixture, slots, mass_changes)
    is_accepted = draw_acceptance(rng, log_ratio + log_kernel - mixture.status.log_kernel)
    if is_accepted:
        commit_densities(mixture, log_kernel)
    return is_accepted


@jit_kernel
def _copy_atom(mixture: BinnedMixture, source: int, target: int) -> None:
    prefer_wide_vectors()
    mixture.mass[target], mixture.location[target] = mixture.mass[source], mixture.location[source]
    source_message, target_message = mixture.message[source], mixture.message[target]
    for b in range(mixture.status.bin_count):
        target_message[b] = source_message[b]


@jit_inline
def _run_birth_death_move(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy, sqrt_n: float
) -> None:
    """Add or remove one active atom.

    A new atom's location is drawn from the base distribution. Its mass is log-uniform up to 3 √n,
    about the largest mass that n units cannot detect.
    """
    status, params, partition = mixture.status, hierarchy.params, hierarchy.partition
    capacity, max_mass = get_atom_capacity(mixture), 3 * sqrt_n
    log_mass_range = math.log(max_mass / MASS_THRESHOLD)
    active_count = status.atom_count - status.inactive_count
    if rng.random() < 0.5:
        if status.atom_count < capacity:
            mass = MASS_THRESHOLD * math.exp(log_mass_range * rng.random())
            location = params.mu0 + params.base_sd * rng.standard_normal()
            k = status.atom_count
            _propose_atom(mixture, hierarchy, k, mass, location)
            log_ratio = (
                math.log(partition.scalars.alpha * log_mass_range / (active_count + 1)) - mass
            )
            if _accept_mass_changes(rng, mixture, (k, k), (mass, 0.0), log_ratio):
                status.atom_count += 1
        return
    k = _draw_active_slot(rng, mixture)
    if active_count > 1 and mixture.mass[k] < max_mass:
        log_ratio = mixture.mass[k] - math.log(
            partition.scalars.alpha * log_mass_range / active_count
        )
        if _accept_mass_changes(rng, mixture, (k, k), (-mixture.mass[k], 0.0), log_ratio):
            status.atom_count -= 1
            _copy_atom(mixture, status.atom_count, k)


@jit_inline
def _compute_base_log_kernel(hierarchy: UnivariateHierarchy, location: float) -> float:
    return -0.5 * ((location - hierarchy.params.mu0) / hierarchy.params.base_sd) ** 2


@jit_inline
def _update_location(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy, sqrt_n: float
) -> None:
    """Random-walk update of one atom's location.

    Atoms of small mass are usually skipped, because birth-death moves replace them.
    """
    params, mass = hierarchy.params, mixture.mass
    k, spare_slot = _draw_active_slot(rng, mixture), get_atom_capacity(mixture)
    if rng.random() * sqrt_n > mass[k]:
        return
    step_size = min(2 * params.base_sd, params.data_scale * sqrt_n / mass[k])
    location = mixture.location[k] + step_size * rng.uniform(-1.0, 1.0)
    _propose_atom(mixture, hierarchy, spare_slot, mass[k], location)
    proposed_logp = _compute_base_log_kernel(hierarchy, location)
    current_logp = _compute_base_log_kernel(hierarchy, mixture.location[k])
    slots, mass_changes = (spare_slot, k), (mass[k], -mass[k])
    if _accept_mass_changes(rng, mixture, slots, mass_changes, proposed_logp - current_logp):
        _copy_atom(mixture, spare_slot, k)


@jit_inline
def _transfer_mass(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy, sqrt_n: float
) -> None:
    """Random-walk transfer of mass between two atoms, with larger steps for closer atoms."""
    mass, location = mixture.mass, mixture.location
    j, k = _draw_active_slot(rng, mixture), _draw_active_slot(rng, mixture)
    pair_mass = mass[j] + mass[k]
    step_size = min(
        pair_mass, sqrt_n * hierarchy.params.data_scale / abs(location[j] - location[k])
    )
    if j == k or rng.random() * sqrt_n * 4 > step_size:
        return
    new_mass = mass[j] + step_size * rng.uniform(-1.0, 1.0)
    if not MASS_THRESHOLD < new_mass < pair_mass - MASS_THRESHOLD:
        return
    log_ratio = math.log(mass[j] * mass[k] / (new_mass * (pair_mass - new_mass)))
    mass_changes = new_mass - mass[j], mass[j] - new_mass
    if _accept_mass_changes(rng, mixture, (j, k), mass_changes, log_ratio):
        mass[j], mass[k] = new_mass, pair_mass - new_mass


@jit_inline
def _compute_location_moments(mixture: BinnedMixture) -> tuple[float, float]:
    """Return the unweighted mean and variance of all atoms' locations."""
    count, location = mixture.status.atom_count, mixture.location
    origin, total, sum_of_squares = location[0], 0.0, 0.0
    for k in range(count):
        total += location[k] - origin
        sum_of_squares += (location[k] - origin) ** 2
    return origin + total / count, sum_of_squares / count - (total / count) ** 2


@jit_kernel
def _compute_log_prior(
    mixture: BinnedMixture, hierarchy: UnivariateHierarchy, location_moments: tuple[float, float]
) -> float:
    """Return the joint log prior of mu0, the log scales and the atoms' locations."""
    mu0, base_sd = hierarchy.params.mu0, hierarchy.params.base_sd
    mean, variance = location_moments
    hyperprior = compute_scales_log_prior(hierarchy, 1.0) + compute_log_prior(
        get_mu0_prior(hierarchy), mu0
    )
    deviance = (variance + (mean - mu0) ** 2) / base_sd**2 + 2 * math.log(base_sd)
    return hyperprior - 0.5 * mixture.status.atom_count * deviance


@jit_inline
def _is_base_sd_free(hierarchy: UnivariateHierarchy) -> bool:
    priors = hierarchy.priors
    is_share_fixed = hierarchy.params.is_mixture and priors.between_share.family == FIXED
    return priors.tau.family != FIXED and not is_share_fixed


@jit_inline
def _update_base_distribution(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy
) -> None:
    """Random-walk updates of either mu0 or log base_sd, given the atoms."""
    params, step_size = hierarchy.params, 3 / math.sqrt(mixture.status.atom_count)
    moments = _compute_location_moments(mixture)
    current_logp = _compute_log_prior(mixture, hierarchy, moments)
    for _ in range(_BASE_STEP_COUNT):
        mu0, base_sd = params.mu0, params.base_sd
        if rng.random() < 0.5:
            params.mu0 += base_sd * step_size * rng.uniform(-1.0, 1.0)
        elif _is_base_sd_free(hierarchy):
            params.base_sd *= math.exp(step_size * rng.uniform(-0.7, 0.7))
        proposed_logp = _compute_log_prior(mixture, hierarchy, moments)
        if draw_acceptance(rng, proposed_logp - current_logp):
            current_logp = proposed_logp
        else:
            params.mu0, params.base_sd = mu0, base_sd


@jit_inline
def _compute_active_moments(mixture: BinnedMixture) -> tuple[float, float]:
    """Return the mass-weighted mean and variance of the active atoms' locations."""
    status, mass, location = mixture.status, mixture.mass, mixture.location
    total_mass = weighted_sum = sum_of_squares = 0.0
    for k in range(status.inactive_count, status.atom_count):
        total_mass += mass[k]
        weighted_sum += mass[k] * location[k]
    for k in range(status.inactive_count, status.atom_count):
        sum_of_squares += mass[k] * (location[k] - weighted_sum / total_mass) ** 2
    return weighted_sum / total_mass, sum_of_squares / total_mass


@jit_kernel
def _rescale_atoms(
    mixture: BinnedMixture,
    hierarchy: UnivariateHierarchy,
    center: float,
    factor: float,
    component_sd: float,
) -> None:
    """Scale base_sd, and the active atoms about `center`, by `factor`; set `component_sd`."""
    params = hierarchy.params
    for k in range(mixture.status.inactive_count, mixture.status.atom_count):
        mixture.location[k] = center + factor * (mixture.location[k] - center)
    params.base_sd, params.component_sd = params.base_sd * factor, component_sd
    recompute_bin_densities(mixture, hierarchy)


@jit_inline
def _update_variance_split(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy
) -> None:
    """Scale the K active atoms and base_sd by r, and change component_sd to keep G's variance.

    With the scales as logarithms, the Jacobian is r^(K - 1) (component_sd / new component_sd)².
    """
    status = mixture.status
    center, atom_variance = _compute_active_moments(mixture)
    component_sd = hierarchy.params.component_sd
    log_r = rng.uniform(-0.5, 0.5) * math.exp(-2 * rng.random())
    new_variance = component_sd * component_sd - math.expm1(2 * log_r) * atom_variance
    if new_variance > 0 and _is_base_sd_free(hierarchy):
        log_ratio = (status.atom_count - status.inactive_count - 1) * log_r
        log_ratio += math.log(component_sd * component_sd / new_variance)
        log_prior = _compute_log_prior(mixture, hierarchy, _compute_location_moments(mixture))
        log_ratio -= log_prior + status.log_kernel + status.log_normalizer
        _rescale_atoms(mixture, hierarchy, center, math.exp(log_r), math.sqrt(new_variance))
        log_prior = _compute_log_prior(mixture, hierarchy, _compute_location_moments(mixture))
        if not draw_acceptance(
            rng, log_ratio + log_prior + status.log_kernel + status.log_normalizer
        ):
            _rescale_atoms(mixture, hierarchy, center, math.exp(-log_r), component_sd)


@jit_inline
def _update_alpha(rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy) -> None:
    """Random-walk update of log alpha, given the number of atoms."""
    partition, status = hierarchy.partition, mixture.status
    alpha, step = partition.scalars.alpha, rng.uniform(-3.0, 3.0) / math.sqrt(status.atom_count)
    proposal = alpha * math.exp(step)
    # These terms convert the partition's target, which has alpha^(cluster count), to this one.
    log_ratio = (status.atom_count - partition.scalars.count) * step
    log_ratio -= (proposal - alpha) * E1_AT_THRESHOLD
    log_ratio += compute_log_alpha_target(partition, proposal)
    if draw_acceptance(rng, log_ratio - compute_log_alpha_target(partition, alpha)):
        partition.scalars.alpha = proposal


@jit_kernel
def run_binned_moves(
    rng: Generator, mixture: BinnedMixture, hierarchy: UnivariateHierarchy
) -> float:
    """Run `move_count` moves, and return the change in the binned log-likelihood.

    Each move is selected at random, which makes their composition reversible.
    """
    status = mixture.status
    recompute_bin_densities(mixture, hierarchy)
    initial_log_likelihood = status.log_kernel + status.log_normalizer
    sqrt_n = math.sqrt(len(mixture.unit_bin))
    for _ in range(status.move_count):
        u = rng.random()
        if u < 0.43:
            _run_birth_death_move(rng, mixture, hierarchy, sqrt_n)
        elif u < 0.7:
            _update_location(rng, mixture, hierarchy, sqrt_n)
        elif u < 0.945:
            _transfer_mass(rng, mixture, hierarchy, sqrt_n)
        elif u < 0.96:
            _update_base_distribution(rng, mixture, hierarchy)
        elif u < 0.98:
            _update_alpha(rng, mixture, hierarchy)
        elif hierarchy.params.is_mixture:
            _update_variance_split(rng, mixture, hierarchy)
    return status.log_kernel + status.log_normalizer - initial_log_likelihood
