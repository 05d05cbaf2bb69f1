"""The warm-up of `reallocation`: whether a chain needs it, and the construction of its tables.

With moderators, the centers of the tables are local modes of beta. They are found from random
starts, by alternately drawing a segmentation given beta and beta given that partition. Each chain
searches independently, so R-hat can reveal a mode that only some chains found. The posterior is
exact for any tables.
"""

import math
from copy import deepcopy

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, jit_entry_point, jit_inline
from ..array_helpers import copy_values
from ..partition.state import Partition, assign_unit
from .hierarchy import UnivariateHierarchy, run_upward_pass
from .moderators import ModeratorState, draw_beta_step
from .reallocation import (
    Reallocation,
    compute_log_beta_factor,
    create_reallocation,
    shift_beta,
)
from .segmentation import DRAW, TEMPERATURES, fill_table, select_segmentation

# The cost of a table is n² R.
MAX_TABLE_COST, MAX_SEARCH_COST = 2e8, 2e7
MAX_START_COUNT, ITERATIONS_PER_START = 400, 6
MAX_CENTER_COUNT = 8
MAX_LOG_DENSITY_DEFICIT = 15.0  # of a center, relative to the best
MAX_Q_Z_SCORE = 3.0  # of Cochran's Q within clusters; see `has_too_few_atoms`


def _compute_table_cost(partition: Partition) -> int:
    return len(partition.label) ** 2 * partition.truncation_level


def supports_reallocation(partition: Partition) -> bool:
    is_restrictive = 1 < partition.truncation_level < len(partition.label)
    return is_restrictive and _compute_table_cost(partition) <= MAX_TABLE_COST


def has_too_few_atoms(hierarchy: UnivariateHierarchy, has_moderators: bool) -> bool:
    """Return whether every atom is occupied, and Cochran's Q within clusters is still too large.

    With moderators Q is not checked, because separate modes of beta can each make it small.
    """
    partition = hierarchy.partition
    if partition.scalars["count"] < partition.truncation_level:
        return False
    residual = hierarchy.units.mean - hierarchy.clusters.mean[partition.label]
    q = hierarchy.params["error_precision"] * (hierarchy.unit_weight @ residual**2)
    df = len(residual) - partition.truncation_level
    return has_moderators or bool(q > df + MAX_Q_Z_SCORE * math.sqrt(2 * df))


def build_reallocation(
    rng: Generator, hierarchy: UnivariateHierarchy, moderators: ModeratorState | None
) -> Reallocation:
    """Build the tables from the current messages. The arguments' state is not changed."""
    hierarchy, moderators = deepcopy((hierarchy, moderators))
    center, metric = np.zeros((1, 0)), np.zeros((0, 0))
    if moderators is not None:
        center, metric = _find_centers(rng, hierarchy, moderators)
    partition = hierarchy.partition
    reallocation = create_reallocation(
        len(partition.label), partition.truncation_level, center, metric
    )
    _fill_tables(reallocation, hierarchy, moderators)
    return reallocation


def _find_centers(
    rng: Generator, hierarchy: UnivariateHierarchy, moderators: ModeratorState
) -> tuple[np.ndarray, np.ndarray]:
    """Return distinct modes of beta, the best first, and beta's precision given one cluster."""
    partition, term_count = hierarchy.partition, len(moderators.beta)
    # Dividing by sqrt(f) puts rotated rows on the scale of the data.
    factor = hierarchy.level_factors[: len(hierarchy.unit_index)]
    columns = np.vstack([moderators.columns[0, :term_count], hierarchy.rows.mean])
    columns = (columns - (columns / factor).mean(axis=1, keepdims=True)) / np.sqrt(factor)
    design, residuals = columns[:-1], columns[-1]
    weight = hierarchy.params["error_precision"] * hierarchy.row_weight * factor
    metric = (design * weight) @ design.T + np.eye(term_count)

    # A start changes the residuals by up to about their SD.
    start_count = int(np.clip(MAX_SEARCH_COST / _compute_table_cost(partition), 2, MAX_START_COUNT))
    variance = np.square(residuals).mean() + 1 / weight.mean()
    precision = design @ design.T / (design.shape[1] * variance) + np.eye(term_count)
    noise = rng.standard_normal((term_count, start_count)) * np.linspace(0, 1, start_count)
    beta = moderators.beta + np.linalg.solve(np.linalg.cholesky(precision).T, noise).T.copy()
    workspace = create_reallocation(
        len(partition.label), partition.truncation_level, beta[:1], metric
    )
    log_density = _run_local_searches(rng, workspace, hierarchy, moderators, beta)

    ranking = np.argsort(-log_density)
    centers = [beta[ranking[0]]]
    for index in ranking[log_density[ranking] > log_density[ranking[0]] - MAX_LOG_DENSITY_DEFICIT]:
        difference = beta[index] - centers
        # The squared distance between two draws from one mode is about 2 chi²(term_count).
        if np.sum(difference @ metric * difference, axis=1).min() > 4 * term_count + 16:
            centers.append(beta[index])
    return np.array(centers[:MAX_CENTER_COUNT]), metric


@jit_inline
def _set_beta(
    hierarchy: UnivariateHierarchy, moderators: ModeratorState, beta: np.ndarray, offset: np.ndarray
) -> None:
    for a, value in enumerate(beta):
        moderators.step[a] = value - moderators.beta[a]
    shift_beta(hierarchy, moderators, 1.0, offset)


@jit_entry_point
def _run_local_searches(
    rng: Generator,
    workspace: Reallocation,
    hierarchy: UnivariateHierarchy,
    moderators: ModeratorState,
    beta: np.ndarray,
) -> np.ndarray:
    """Move each row of `beta` towards a local mode, and return their approximate log densities."""
    partition, tables, boundary = hierarchy.partition, workspace.tables, workspace.boundary
    offset, log_density = np.zeros(len(hierarchy.unit_index)), np.zeros(len(beta))
    table, temperature_index, temperature_count = as_int64(0), as_int64(0), as_int64(1)
    for start in range(len(beta)):
        _set_beta(hierarchy, moderators, beta[start], offset)
        fill_table(tables, table, hierarchy, temperature_count)
        for _ in range(ITERATIONS_PER_START):
            select_segmentation(rng, tables, table, temperature_index, boundary, DRAW)
            for k in range(partition.truncation_level):
                for i in tables.order[0, boundary[k] : boundary[k + 1]]:
                    assign_unit(partition, i, k)
            partition.scalars.count = partition.truncation_level
            run_upward_pass(hierarchy)
            draw_beta_step(rng, hierarchy, moderators, 0.0)
            shift_beta(hierarchy, moderators, 1.0, offset)
            fill_table(tables, table, hierarchy, temperature_count)
        copy_values(moderators.beta, beta[start])
        log_density[start] = tables.log_total[0, 0, -1, -1]
        log_density[start] += compute_log_beta_factor(hierarchy, moderators)
    return log_density


@jit_entry_point
def _fill_tables(
    reallocation: Reallocation, hierarchy: UnivariateHierarchy, moderators: ModeratorState | None
) -> None:
    offset = np.zeros(len(hierarchy.unit_index))
    run_upward_pass(hierarchy)
    for table in range(len(reallocation.center)):
        if moderators is not None:
            _set_beta(hierarchy, moderators, reallocation.center[table], offset)
        fill_table(reallocation.tables, table, hierarchy, as_int64(len(TEMPERATURES)))
