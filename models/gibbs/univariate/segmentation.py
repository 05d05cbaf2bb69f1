"""A distribution over segmentations, which are partitions of the sorted units into R intervals.

A precise unit joins the nearest atom, so the posterior modes of a truncated DP are close to
segmentations. The score of a segment is its log marginal likelihood as a cluster, plus the urn's
log Gamma(size). At temperature T, a segmentation has probability proportional to
exp(sum of scores / T). A forward recursion sums over all segmentations in O(n² R) operations, and
backward sampling then draws one in O(n R).

In a segmentation's `boundary`, segment k has the positions boundary[k] .. boundary[k + 1] - 1.
Each `select_` function returns the log probability of a value, which it first draws if `is_draw`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_bool, jit_inline, jit_kernel
from ...jit.elementary import exp
from ..array_helpers import sort_indices
from .hierarchy import UnivariateHierarchy
from .messages import compute_log_marginal

# The tables are fixed while the messages change. Temperatures above 1 give the heavier tails that
# an independence proposal then needs.
TEMPERATURES = (1.0, 2.0, 8.0, 32.0)
# The values of `is_draw`. numba would compile a specialization for each Python literal.
DRAW, EVALUATE = as_bool(True), as_bool(False)


class SegmentationTables(NamedTuple):
    """Copies of the unit messages, and their forward recursions. The first axis is the table."""

    order: np.ndarray  # (table, position): the units, by increasing mean
    precision: np.ndarray  # (table, position)
    mean: np.ndarray  # (table, position), minus mu0
    base_variance: np.ndarray
    log_total: np.ndarray  # (table, temperature, k, end): over k segments of `end` positions
    score: np.ndarray  # scratch space, by position
    log_weight: np.ndarray  # scratch space for `select_index`


def create_tables(table_count: int, unit_count: int, segment_count: int) -> SegmentationTables:
    shape = table_count, unit_count
    log_total = np.full(
        (table_count, len(TEMPERATURES), segment_count + 1, unit_count + 1), -np.inf
    )
    log_total[:, :, 0, 0] = 0.0
    return SegmentationTables(
        np.tile(np.arange(unit_count), (table_count, 1)),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(table_count),
        log_total,
        np.zeros(unit_count),
        np.zeros(unit_count),
    )


@jit_kernel
def _compute_log_sum_exp(values: np.ndarray, count: int) -> float:
    maximum, total = -math.inf, 0.0
    for j in range(count):
        maximum = max(maximum, values[j])
    for j in range(count):
        total += exp(values[j] - maximum)
    return maximum + math.log(total)


@jit_kernel
def select_index(
    rng: Generator, log_weight: np.ndarray, count: int, index: int, is_draw: bool
) -> tuple[int, float]:
    """Return an index below `count` and its log probability, given unnormalized log weights."""
    log_total = _compute_log_sum_exp(log_weight, count)
    if is_draw:
        u = rng.random()
        for index in range(count):
            u -= exp(log_weight[index] - log_total)
            if u < 0:
                break
    return index, log_weight[index] - log_total


@jit_kernel
def _compute_scores(tables: SegmentationTables, table: int, end: int) -> None:
    """Set score[start] to the score of the segment start .. end - 1, for every start."""
    precision = mean = log_factor = 0.0
    for start in range(end - 1, -1, -1):
        weight, deviation = tables.precision[table, start], tables.mean[table, start] - mean
        fraction = weight / (precision + weight)
        log_factor -= 0.5 * precision * fraction * deviation * deviation
        precision, mean = precision + weight, mean + fraction * deviation
        log_marginal = compute_log_marginal(precision, mean, 0.0, tables.base_variance[table])
        tables.score[start] = log_factor + log_marginal
        log_factor += math.log(end - start)


@jit_inline
def _compute_start_weights(
    tables: SegmentationTables, table: int, temperature_index: int, k: int, end: int
) -> None:
    """Fill `log_weight` for the start of segment k, given `_compute_scores` for its `end`."""
    previous = tables.log_total[table, temperature_index, k]
    inverse_temperature = 1 / TEMPERATURES[temperature_index]
    for start in range(end):
        tables.log_weight[start] = previous[start] + inverse_temperature * tables.score[start]


@jit_kernel
def fill_table(
    tables: SegmentationTables, table: int, hierarchy: UnivariateHierarchy, temperature_count: int
) -> None:
    """Copy the unit messages, and run the forward recursion at the first few temperatures."""
    params, order = hierarchy.params, tables.order[table]
    sort_indices(order, hierarchy.units.mean)
    for position, i in enumerate(order):
        tables.precision[table, position] = params.error_precision * hierarchy.unit_weight[i]
        tables.mean[table, position] = hierarchy.units.mean[i] - params.mu0
    tables.base_variance[table] = params.base_sd**2
    for end in range(1, len(order) + 1):
        _compute_scores(tables, table, end)
        for temperature_index in range(temperature_count):
            for k in range(min(end, hierarchy.partition.truncation_level)):
                _compute_start_weights(tables, table, temperature_index, k, end)
                log_total = _compute_log_sum_exp(tables.log_weight, end)
                tables.log_total[table, temperature_index, k + 1, end] = log_total


@jit_kernel
def select_segmentation(
    rng: Generator,
    tables: SegmentationTables,
    table: int,
    temperature_index: int,
    boundary: np.ndarray,
    is_draw: bool,
) -> float:
    """Select the inner boundaries from last to first. The outer two must be 0 and n."""
    total = 0.0
    for k in range(len(boundary) - 2, 0, -1):
        end = boundary[k + 1]
        _compute_scores(tables, table, end)
        _compute_start_weights(tables, table, temperature_index, k, end)
        boundary[k], logp = select_index(rng, tables.log_weight, end, boundary[k], is_draw)
        total += logp
    return total
