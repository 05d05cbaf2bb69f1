"""Log acceptance ratios for single-unit and split-merge label proposals, from Gaussian messages.

Both condition on mu0 and the scales, and marginalize the unit and row effects. A single-unit move
conditions on the atoms of the other units; a split or merge marginalizes the atoms.
"""

import numpy as np

from ...jit.decorators import as_uint64, jit_inline
from ...jit.elementary import log
from ..partition.split_merge import SplitMergeProposal
from ..partition.state import compute_singleton_log_weight
from .hierarchy import UnivariateHierarchy
from .messages import compute_log_marginal


@jit_inline
def compute_unit_log_likelihood(hierarchy: UnivariateHierarchy, i: int, atom: float) -> float:
    """Return the log of unit i's message to its cluster, evaluated at `atom`."""
    params, weight, mean = hierarchy.params, hierarchy.unit_weight, hierarchy.units.mean
    return -0.5 * params.error_precision * weight[i] * (mean[i] - atom) ** 2


@jit_inline
def score_singletons(hierarchy: UnivariateHierarchy) -> None:
    """Set each unit's `singleton_score` to `compute_log_marginal`, in a loop that vectorizes, plus
    `compute_singleton_log_weight`."""
    params, weight, mean = hierarchy.params, hierarchy.unit_weight, hierarchy.units.mean
    mu0, variance, error_precision = params.mu0, params.base_sd**2, params.error_precision
    log_weight = compute_singleton_log_weight(hierarchy.partition)
    for i in range(len(hierarchy.singleton_score)):
        precision = error_precision * weight[i]
        inflation = 1 + precision * variance
        deviance = log(inflation) + precision * (mean[i] - mu0) ** 2 / inflation
        hierarchy.singleton_score[i] = log_weight - 0.5 * deviance


@jit_inline
def _compute_log_predictive(
    hierarchy: UnivariateHierarchy, atom: np.ndarray, i: int, k: int, is_singleton: bool
) -> float:
    singleton_score = hierarchy.singleton_score[i]  # both are loaded, to avoid a branch
    log_likelihood = compute_unit_log_likelihood(hierarchy, i, atom[as_uint64(k)])
    return singleton_score if is_singleton else log_likelihood


@jit_inline
def compute_reassignment_log_ratio(
    hierarchy: UnivariateHierarchy, atom: np.ndarray, i: int, k: int
) -> float:
    """Return the log acceptance ratio for moving unit i to cluster k, after `score_singletons`.

    The atom of a singleton cluster is marginalized. If k is empty and the move is accepted, the
    caller must draw its atom with `draw_singleton_atom`.
    """
    size, current = hierarchy.partition.size, hierarchy.partition.label[i]
    proposed_logp = _compute_log_predictive(hierarchy, atom, i, k, size[as_uint64(k)] == 0)
    is_singleton = size[as_uint64(current)] == 1
    return proposed_logp - _compute_log_predictive(hierarchy, atom, i, current, is_singleton)


@jit_inline
def pool_units(hierarchy: UnivariateHierarchy, unit_indices: np.ndarray) -> tuple[float, float]:
    """Return the precision and mean of the product of these units' messages."""
    precision = weighted_sum = 0.0
    for i in unit_indices:
        precision += hierarchy.unit_weight[i]
        weighted_sum += hierarchy.unit_weight[i] * hierarchy.units.mean[i]
    return precision, weighted_sum / precision


@jit_inline
def compute_split_messages(
    hierarchy: UnivariateHierarchy, proposal: SplitMergeProposal
) -> tuple[float, ...]:
    """Return (P_a, M_a, P_b, M_b), the messages of the proposal's clusters in the split state."""
    if proposal.is_split:
        members = hierarchy.partition.scratch
        first_message = pool_units(hierarchy, members[proposal.moved_count : proposal.member_count])
        return first_message + pool_units(hierarchy, members[: proposal.moved_count])
    precision, mean = hierarchy.clusters
    first, second = proposal.first, proposal.second
    return precision[first], mean[first], precision[second], mean[second]


@jit_inline
def compute_split_merge_log_ratio(
    hierarchy: UnivariateHierarchy, proposal: SplitMergeProposal, messages: tuple[float, ...]
) -> float:
    """Return the log acceptance ratio of `proposal`, given its `compute_split_messages`.

    A split reduces the within-cluster sum of squares by (M_a - M_b)² P_a P_b / (P_a + P_b).
    """
    params = hierarchy.params
    error_precision, mu0, variance = params.error_precision, params.mu0, params.base_sd**2
    p_a, m_a = error_precision * messages[0], messages[1]
    p_b, m_b = error_precision * messages[2], messages[3]
    split_logp = compute_log_marginal(p_a, m_a, mu0, variance)
    split_logp += compute_log_marginal(p_b, m_b, mu0, variance)
    p = p_a + p_b
    split_logp += 0.5 * p_a * p_b / p * (m_a - m_b) ** 2 + proposal.log_odds
    merged_logp = compute_log_marginal(p, (p_a * m_a + p_b * m_b) / p, mu0, variance)
    return split_logp - merged_logp if proposal.is_split else merged_logp - split_logp
