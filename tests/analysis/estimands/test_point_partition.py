"""The point partition, against exhaustive search."""

from collections import Counter

import numpy as np
import pytest

from dpzoo.analysis.estimands.point_partition import summarize_partitions


def enumerate_partitions(n):
    result = [[0]]
    for _ in range(n - 1):
        result = [[*p, k] for p in result for k in range(max(p) + 2)]
    return result


def compute_entropy(labels):
    proportions = np.array(list(Counter(labels).values())) / len(labels)
    return -proportions @ np.log(proportions)


def compute_mean_variation(labels, draws):
    """VI(a, b) = 2 H(a, b) - H(a) - H(b)."""
    joint = [compute_entropy(list(zip(labels, draw, strict=True))) for draw in draws]
    return 2 * np.mean(joint) - compute_entropy(labels) - np.mean(list(map(compute_entropy, draws)))


@pytest.mark.parametrize("seed", range(4))
def test_point_partition_minimizes_variation_of_information(seed):
    rng = np.random.default_rng(seed)
    draws = np.where(rng.random((25, 6)) < 0.3, rng.integers(0, 5, (25, 6)), [0, 1, 0, 2, 1, 0])
    similarity, labels, _ = summarize_partitions(draws)
    max_clusters = np.median([len(set(draw)) for draw in draws])
    min_loss = min(
        compute_mean_variation(p, draws) for p in enumerate_partitions(6) if max(p) < max_clusters
    )
    assert compute_mean_variation(labels, draws) == pytest.approx(min_loss)
    assert similarity == pytest.approx((draws[:, :, None] == draws[:, None]).mean(axis=0))
