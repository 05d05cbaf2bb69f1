"""Exact compression of many subjects into a few weighted pseudo-subjects, for normal effects.

The marginal posterior of cov and sigma depends on subjects with the same Z'Z only through the mean
and covariance of their other cross-products Z'[X y]. If those have r entries, 2 r sigma points at
the mean ± √r SDs along each direction reproduce both moments.
"""

import numpy as np

from ..partition.state import Partition
from .hierarchy import MultivariateState
from .regressions import allocate_regressions


def compress_subjects(state: MultivariateState) -> MultivariateState:
    """Return a state of pseudo-subjects that shares `fixed` and `variance` with `state`.

    Returns `state` itself if compression would not halve the number of subjects.
    """
    cross = state.subjects.cross.transpose(2, 0, 1)[: len(state.partition.label)]
    n, p, column_count = cross.shape
    dimension = p * (column_count - p)
    point_count = 2 * dimension
    # Each subject's Z'Z as one byte string, which is faster to group than rows are.
    keys = np.ascontiguousarray(cross[:, :, :p]).reshape(n, -1).view(f"V{8 * p * p}").ravel()
    _, group_index, group_sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if np.minimum(group_sizes, point_count).sum() > n / 2:
        return state

    blocks = [cross[group_sizes[group_index] <= point_count]]
    multiplicities = [np.ones(len(blocks[0]))]
    for k in np.flatnonzero(group_sizes > point_count):
        group = cross[group_index == k]
        varying = group[:, :, p:].reshape(-1, dimension)
        mean = varying.mean(axis=0)
        offsets = np.linalg.qr(varying - mean, mode="r") * np.sqrt(dimension / group_sizes[k])
        sigma_points = group[:point_count]
        sigma_points[:, :, p:] = (mean + np.vstack([offsets, -offsets])).reshape(point_count, p, -1)
        blocks.append(sigma_points)
        multiplicities.append(np.full(point_count, group_sizes[k] / point_count))

    count = sum(map(len, blocks))
    pseudo_subjects = allocate_regressions(p, column_count, count)
    pseudo_subjects.cross[..., :count] = np.concatenate(blocks).transpose(1, 2, 0)
    pseudo_subjects.multiplicity[:] = np.concatenate(multiplicities)
    partition = _replace_cluster_count(state.partition, count)
    return state._replace(partition=partition, clusters=pseudo_subjects)


def _replace_cluster_count(partition: Partition, count: int) -> Partition:
    scalars = np.array([partition.scalars])[0]  # a copy
    scalars["count"] = count
    return partition._replace(scalars=scalars)
