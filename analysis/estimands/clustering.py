"""The posterior clustering of units: co-clustering probabilities and a point estimate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.results import Fit
from dpzoo.models.summaries import summarize_draws

from .fits import Traces, get_clustered_fit, validate_prob
from .point_partition import summarize_partitions

MAX_CLUSTERING_UNITS = 5_000
_MIN_DRAWS, _MAX_DRAWS = 200, 4_000
_MAX_PAIR_COMPARISONS = 5 * 10**8  # draws times units squared
_MAX_LABELS = 150_000  # draws times units


@dataclass(frozen=True, eq=False)
class Clustering:
    """The posterior clustering of the units.

    Attributes
    ----------
    similarity : pandas.DataFrame
        P(two units are in the same cluster | data), for each pair.
    partition : pandas.Series
        Each unit's cluster in the point estimate, numbered from 1 by decreasing size.
    order : numpy.ndarray
        The units' indices, sorted by cluster and then by effect, or by similarity if effects are
        vectors.
    groups : pandas.DataFrame
        One row per cluster: its `size`, `share` and `members`, and the `median`, `lower` and
        `upper` of its members' mean effect, on the fitted scale and at typical covariates. For
        subjects, that effect is the level at the last visit.
    """

    similarity: pd.DataFrame
    partition: pd.Series
    order: np.ndarray
    groups: pd.DataFrame


def clustering(traces: Traces, prob: float = 0.95) -> Clustering:
    """Summarize the posterior clustering of a fit with DP or mixture effects.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Exactly one must have DP or mixture effects, with at most 5,000 units.
    prob : float, default 0.95
        The probability of the equal-tailed intervals in `groups`.

    Returns
    -------
    Clustering
        `similarity` has each pair's co-clustering probability, `partition` each unit's cluster in
        the point estimate, and `order` the units' indices sorted by cluster. `groups` has each
        cluster's `size`, `share`, `members`, and the `median`, `lower` and `upper` of their mean
        effect.
    """
    return _compute_clustering(get_clustered_fit(traces), validate_prob(prob))


@memoize_per_instance
def _compute_clustering(fit: Fit, prob: float) -> Clustering:
    unit_count = fit.model.n_units
    if unit_count > MAX_CLUSTERING_UNITS:
        raise InputError(
            f"co-clustering takes at most {MAX_CLUSTERING_UNITS:,} units, not {unit_count:,}",
            code="too_many_units",
        )
    draw_budget = min(_MAX_PAIR_COMPARISONS // unit_count**2, _MAX_LABELS // unit_count)
    max_draws = int(np.clip(draw_budget, _MIN_DRAWS, _MAX_DRAWS))
    label_draws = fit.get_thinned_draws("cluster", max_draws)
    similarity, partition, leaf_order = summarize_partitions(label_draws)
    theta = fit.get_thinned_draws("theta", max_draws)
    unit_sort_key = theta.mean(axis=0) if theta.ndim == 2 else leaf_order.argsort()
    cluster_sort_key = np.bincount(partition, unit_sort_key) / np.bincount(partition)
    labels = pd.Index(fit.unit_labels, name=fit.model.unit)
    return Clustering(
        pd.DataFrame(similarity, index=labels, columns=labels),
        pd.Series(partition + 1, index=labels, name="cluster"),
        np.lexsort((unit_sort_key, partition, cluster_sort_key[partition])),
        _summarize_clusters(fit, partition, max_draws, prob),
    )


def _summarize_clusters(
    fit: Fit, partition: np.ndarray, max_draws: int, prob: float
) -> pd.DataFrame:
    predictor = fit.model.predictor
    typical_row = predictor.covariate_space.compute_design_rows([{}])[0]
    random_design, fixed_design = np.split(typical_row, [predictor.n_coefs])
    effects = np.atleast_3d(fit.get_thinned_draws("theta", max_draws)) @ random_design
    effects += (fit.get_thinned_draws("beta", max_draws) @ fixed_design)[:, None]
    rows = []
    for cluster in range(partition.max() + 1):
        is_member = partition == cluster
        effect = summarize_draws(effects[:, is_member].mean(axis=1), prob)
        members = tuple(map(str, predictor.labels[is_member]))
        rows.append(
            (len(members), is_member.mean(), effect.median, effect.lower, effect.upper, members)
        )
    index = pd.RangeIndex(1, len(rows) + 1, name="cluster")
    return pd.DataFrame(rows, index, ["size", "share", "median", "lower", "upper", "members"])
