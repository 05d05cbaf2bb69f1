"""Updates of the partition under the Gaussian likelihood, with subject effects marginalized.

Both condition on the fixed effects and the variance parameters. The single-subject update also
conditions on the occupied atoms (see `label_proposals`); split-merge marginalizes them.
"""

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ...jit.elementary import log
from ...jit.vector_width import prefer_wide_vectors
from ..mcmc_steps import draw_acceptance
from ..partition.split_merge import (
    SplitMergeProposal,
    apply_split_merge,
    propose_split_merge,
)
from ..partition.state import prepare_label_proposals, renumber_clusters
from .hierarchy import MultivariateState, pool_messages
from .label_proposals import (
    BatchProposals,
    propose_labels,
    reassign_subject,
    shuffle_batches,
)
from .regressions import (
    RegressionBatch,
    compute_log_bayes_factor,
    compute_residuals,
    draw_single_effect,
    factorize_batch,
)


@jit_kernel
def prepare_label_update(
    rng: Generator, state: MultivariateState, singleton_log_marginal: np.ndarray
) -> None:
    """Update the partition's prior parameters, and factorize each subject as a singleton cluster.

    Writes each subject's `compute_log_bayes_factor` to `singleton_log_marginal`, and its linear
    coefficient Z'(y - Z mu0 - X beta) to `messages.z`.
    """
    prefer_wide_vectors()
    messages, variance, coefficients = state.messages, state.variance, state.fixed.coefficients
    n = len(singleton_log_marginal)
    prepare_label_proposals(rng, state.partition)
    factorize_batch(messages, n, variance.between_factor, variance.scalars.precision)
    compute_residuals(messages.whitened, n, coefficients, messages.residual)
    compute_residuals(messages.cross, n, coefficients, messages.z)
    for i in range(n):
        singleton_log_marginal[i] = 1.0
    for a in range(len(messages.z)):
        for i in range(n):
            singleton_log_marginal[i] *= messages.cholesky[a, a, i]
    for i in range(n):
        singleton_log_marginal[i] = log(singleton_log_marginal[i])
    for a in range(len(messages.z)):
        for i in range(n):
            singleton_log_marginal[i] += 0.5 * messages.residual[a, i] ** 2


@jit_inline
def copy_atom_to_cluster(state: MultivariateState, i: int, k: int) -> None:
    """Set atom k to the one that `messages` stores for subject i."""
    for a in range(len(state.messages.u)):
        state.clusters.u[a, k] = state.messages.u[a, i]
        state.clusters.effect[a, k] = state.messages.effect[a, i]


@jit_kernel
def compact_labels_and_atoms(state: MultivariateState) -> None:
    """Renumber the occupied clusters from 0 with their atoms, using `messages` as a buffer."""
    clusters, messages = state.clusters, state.messages
    for source, buffer in ((clusters.u, messages.u), (clusters.effect, messages.effect)):
        for a in range(len(source)):
            for i, k in enumerate(state.partition.label):
                buffer[a, i] = source[a, k]
    renumber_clusters(state.partition)
    for i, k in enumerate(state.partition.label):
        copy_atom_to_cluster(state, i, k)


@jit_kernel
def update_labels(rng: Generator, state: MultivariateState, proposals: BatchProposals) -> None:
    """Update every label. Clusters are renumbered without their atoms, which must be redrawn."""
    partition = state.partition
    prepare_label_update(rng, state, proposals.singleton_log_marginal)
    shuffle_batches(rng, proposals)
    for batch_index in range(proposals.batch_count):
        batch = proposals.order[batch_index :: proposals.batch_count]
        propose_labels(rng, state, proposals, batch)
        for lane, i in enumerate(batch):
            k = reassign_subject(rng, state, proposals, i, lane)
            if partition.size[k] == 1:
                draw_single_effect(rng, state.messages, i, state.variance.between_factor)
                copy_atom_to_cluster(state, i, k)
    renumber_clusters(partition)
    pool_messages(state.messages, partition, state.clusters)


@jit_inline
def _update_pooled_messages(
    pooled: np.ndarray, cluster_count: int, pair: SplitMergeProposal, candidates: np.ndarray
) -> None:
    """Update the clusters' messages in `pooled` after an accepted split or merge.

    As in `renumber_clusters`, a split appends a cluster, and a merge shifts later clusters down.
    """
    for a in range(pooled.shape[0]):
        for c in range(pooled.shape[1]):
            if pair.is_split:
                pooled[a, c, pair.first] = candidates[a, c, 0]
                pooled[a, c, cluster_count - 1] = candidates[a, c, 1]
            else:
                pooled[a, c, pair.first] = candidates[a, c, 2]
                for k in range(pair.second, cluster_count):
                    pooled[a, c, k] = pooled[a, c, k + 1]


@jit_kernel
def run_split_merge(rng: Generator, state: MultivariateState, candidates: RegressionBatch) -> None:
    """Make one collapsed split-merge move.

    `candidates` is scratch for three regressions: the two clusters and their union. The likelihood
    at atom = 0 is the same in the split and merged states, and cancels.
    """
    partition, cross, count = state.partition, candidates.cross, len(candidates.scale)
    pair = propose_split_merge(rng, partition)
    for a in range(cross.shape[0]):
        for c in range(cross.shape[1]):
            first = 0.0 if pair.is_split else state.clusters.cross[a, c, pair.first]
            second = 0.0 if pair.is_split else state.clusters.cross[a, c, pair.second]
            for index in range(pair.moved_count):
                second += state.messages.cross[a, c, partition.scratch[index]]
            for index in range(pair.moved_count, pair.member_count):
                first += state.messages.cross[a, c, partition.scratch[index]]
            cross[a, c, 0], cross[a, c, 1], cross[a, c, 2] = first, second, first + second
    variance = state.variance
    factorize_batch(candidates, count, variance.between_factor, variance.scalars.precision)
    compute_residuals(candidates.whitened, count, state.fixed.coefficients, candidates.residual)
    log_split_ratio = pair.log_odds
    for k in range(count):
        log_split_ratio += compute_log_bayes_factor(candidates, k) * (1 if k < 2 else -1)
    if draw_acceptance(rng, log_split_ratio if pair.is_split else -log_split_ratio):
        apply_split_merge(partition, pair)
        _update_pooled_messages(state.clusters.cross, partition.scalars.count, pair, cross)
