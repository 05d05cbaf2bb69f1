"""A point estimate of a partition, by minimizing the expected variation of information."""

import numpy as np

_MAX_CONTINGENCY_CELLS = 2 * 10**7
_MAX_TREE_CUTS = 40


def summarize_partitions(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the similarity matrix, a point partition and the dendrogram's leaf order.

    `draws` holds cluster labels, shaped (draw, unit). The partition has a low mean variation of
    information from the draws, among those with no more clusters than the median draw; without that
    bound, a diffuse posterior would give all singletons. It is the best cut of the similarity's
    average-linkage tree, refined by moving single units. Clusters are numbered by decreasing size.
    """
    # Imported here because it is slow to load, and only clustered fits need it.
    from scipy.cluster.hierarchy import fcluster, leaves_list, linkage

    draw_count, unit_count = draws.shape
    similarity = _compute_similarity(draws)
    tree = linkage(1 - similarity[np.triu_indices(unit_count, 1)], "average")
    # Number the blocks (the clusters of the draws) consecutively across all draws.
    offset_labels = draws + (int(draws.max()) + 1) * np.arange(draw_count)[:, None]
    blocks = np.unique_inverse(offset_labels).inverse_indices.reshape(draws.shape)
    max_clusters = int(np.median(np.ptp(blocks, axis=1) + 1))
    cluster_counts = np.unique(np.geomspace(1, max_clusters, _MAX_TREE_CUTS).round())
    cuts = [fcluster(tree, int(count), "maxclust") - 1 for count in cluster_counts]
    best_cut = min(cuts, key=lambda cut: _compute_loss(blocks, cut))
    _, first_member, labels, sizes = np.unique_all(
        _refine_partition(blocks, best_cut, max_clusters)
    )
    size_rank = np.argsort(np.lexsort((first_member, -sizes)))
    return similarity, size_rank[labels], leaves_list(tree)


def _compute_similarity(draws: np.ndarray) -> np.ndarray:
    draw_count, unit_count = draws.shape
    by_unit = np.ascontiguousarray(draws.T, dtype=np.min_scalar_type(draws.max()))
    upper = np.zeros((unit_count, unit_count))
    for i in range(unit_count - 1):
        upper[i, i + 1 :] = (by_unit[i + 1 :] == by_unit[i]).sum(axis=1, dtype=np.uint32)
    return (upper + upper.T) / draw_count + np.eye(unit_count)


def _compute_loss(blocks: np.ndarray, labels: np.ndarray) -> float:
    """Compute n times the mean variation of information, up to a constant.

    With f(x) = x log x, and n_kb units in both cluster k and the draw's block b, it is

        sum_k f(n_k) - 2 mean_draw sum_{k, b} f(n_kb)
    """
    overlaps = np.unique_counts(blocks * len(labels) + labels).counts
    size_term = _compute_xlogx(np.bincount(labels)).sum()
    return float(size_term - 2 * _compute_xlogx(overlaps).sum() / len(blocks))


def _refine_partition(blocks: np.ndarray, labels: np.ndarray, max_clusters: int) -> np.ndarray:
    """Greedily move each unit to the existing or empty cluster that minimizes the loss."""
    block_count = int(blocks.max()) + 1
    if block_count * max_clusters > _MAX_CONTINGENCY_CELLS:
        return labels
    overlaps = np.zeros((block_count, max_clusters), np.int32)
    np.add.at(overlaps, (blocks, labels), 1)
    sizes = np.bincount(labels, minlength=max_clusters)
    increment = np.diff(_compute_xlogx(np.arange(len(labels) + 1)))
    has_moved = True
    while has_moved:
        has_moved = False
        for i, unit_blocks in enumerate(blocks.T):
            overlaps[unit_blocks, labels[i]] -= 1
            sizes[labels[i]] -= 1
            cost = increment[sizes] - 2 * increment[overlaps[unit_blocks]].mean(axis=0)
            if cost.min() < cost[labels[i]] - 1e-9:
                labels[i] = cost.argmin()
                has_moved = True
            overlaps[unit_blocks, labels[i]] += 1
            sizes[labels[i]] += 1
    return labels


def _compute_xlogx(counts: np.ndarray) -> np.ndarray:
    return counts * np.log(np.maximum(counts, 1))
