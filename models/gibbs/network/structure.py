"""A network's data and design as the flat index arrays that the kernels loop over.

A study with K arms has K - 1 orthonormal *contrasts*. A *loading* pairs a contrast with an arm of
its study, an *entry* pairs it with a coefficient that the study involves, and a *product* pairs two
of its entries. All are sorted by study. Studies and arms are sorted by name, so that a seed gives
the same draws whatever the order of the rows.
"""

from typing import NamedTuple

import numpy as np

from ...likelihoods.network import NetworkEventLikelihood, NetworkLikelihood
from ...predictors.network import pair_within_groups
from ...predictors.network_design import NetworkDesign, create_contrast_basis
from .sparse_cholesky import SparsePattern, create_pattern, order_by_minimum_degree

FAMILIES = ("normal", "logit", "cloglog", "poisson")
NORMAL, LOGIT, CLOGLOG, POISSON = range(len(FAMILIES))


class ArmData(NamedTuple):
    """`estimate` and `precision` are exact for the normal family, which has no other data."""

    family: int
    estimate: np.ndarray
    precision: np.ndarray
    events: np.ndarray
    size: np.ndarray
    offset: np.ndarray


class Indices(NamedTuple):
    """Each `_start` array has a first index for every study, and then the total count.

    `coefficient_entries` lists the entries by coefficient, from `coefficient_start`. `row_of_arm`
    and `unit_of_study` are positions in the model's data.
    """

    arm_start: np.ndarray
    contrast_start: np.ndarray
    loading_start: np.ndarray
    entry_start: np.ndarray
    study_of_arm: np.ndarray
    study_of_contrast: np.ndarray
    loading_contrast: np.ndarray
    loading_arm: np.ndarray
    entry_contrast: np.ndarray
    entry_coefficient: np.ndarray
    entry_cell: np.ndarray
    product_contrast: np.ndarray
    product_first: np.ndarray
    product_second: np.ndarray
    product_cell: np.ndarray
    coefficient_start: np.ndarray
    coefficient_entries: np.ndarray
    output_index: np.ndarray
    output_coefficient: np.ndarray
    row_of_arm: np.ndarray
    unit_of_study: np.ndarray


class Structure(NamedTuple):
    """What all chains share. `design` has its coefficients in elimination order.

    `prior_cells` is the prior's part of the precision matrix and of its right-hand side, and
    `helmert_basis` gives each loading its initial value.
    """

    data: ArmData
    indices: Indices
    pattern: SparsePattern
    design: NetworkDesign
    prior_cells: np.ndarray
    helmert_basis: np.ndarray


def create_structure(
    likelihood: NetworkLikelihood, design: NetworkDesign, omitted_unit: int | None = None
) -> Structure:
    """Index the arms of every study but `omitted_unit`."""
    predictor, (estimate, se, _) = likelihood.predictor, likelihood.compute_estimates()
    unit_ranks = np.argsort(np.argsort(predictor.labels))[predictor.unit_of_row]
    treatment_ranks = np.argsort(np.argsort(predictor.treatments))[predictor.treatment_of_row]
    rows = np.lexsort((se, estimate, treatment_ranks, unit_ranks))
    rows = rows[predictor.unit_of_row[rows] != omitted_unit]
    columns = [estimate, se**-2.0, *np.zeros((3, len(se)))]
    if isinstance(likelihood, NetworkEventLikelihood):
        columns[2:] = likelihood.data["events"], likelihood.size, likelihood.offset
    data = ArmData(FAMILIES.index(likelihood.family), *(c[rows].astype(float) for c in columns))

    _, study_of_arm, arm_counts = np.unique(
        unit_ranks[rows], return_inverse=True, return_counts=True
    )
    studies = np.arange(len(arm_counts) + 1)
    arm_start = study_of_arm.searchsorted(studies)
    matrix = design.matrix[rows]
    matrix = matrix - matrix[arm_start[study_of_arm]]  # contrasts are unchanged, and 0 stays exact
    is_involved = np.logical_or.reduceat(matrix != 0, arm_start[:-1])
    is_nonzero = design.prior_precision != 0
    involved_study, involved_coefficient = is_involved.nonzero()
    first, second = pair_within_groups(involved_study, involved_study)
    is_nonzero[involved_coefficient[first], involved_coefficient[second]] = True
    order, filled = order_by_minimum_degree(is_nonzero)
    pattern, cell_index = create_pattern(filled)
    design = NetworkDesign(
        np.ascontiguousarray(matrix[:, order]),
        design.prior_mean[order],
        np.ascontiguousarray(design.prior_precision[order][:, order]),
        np.ascontiguousarray(design.outputs[:, order]),
    )

    study_of_contrast = np.repeat(studies[:-1], arm_counts - 1)
    contrast_start = arm_start - studies
    loading_contrast, loading_arm = pair_within_groups(study_of_contrast, study_of_arm)
    entry_contrast, entry_coefficient = is_involved[study_of_contrast][:, order].nonzero()
    first, second = pair_within_groups(entry_contrast, entry_contrast)
    first, second = first[first <= second], second[first <= second]
    coefficient_entries = np.argsort(entry_coefficient, kind="stable")
    arrays = (
        arm_start,
        contrast_start,
        loading_contrast.searchsorted(contrast_start),
        entry_contrast.searchsorted(contrast_start),
        study_of_arm,
        study_of_contrast,
        loading_contrast,
        loading_arm,
        entry_contrast,
        entry_coefficient,
        cell_index[entry_coefficient, -1],
        entry_contrast[first],
        first,
        second,
        cell_index[entry_coefficient[first], entry_coefficient[second]],
        entry_coefficient[coefficient_entries].searchsorted(np.arange(len(order) + 1)),
        coefficient_entries,
        *design.outputs.nonzero(),
        rows,
        predictor.unit_of_row[rows[arm_start[:-1]]],
    )
    return Structure(
        data,
        Indices(*(array.astype(np.uint32) for array in arrays)),
        pattern,
        design,
        _fill_prior_cells(design, cell_index),
        np.concatenate([create_contrast_basis(count).ravel() for count in arm_counts.tolist()]),
    )


def _fill_prior_cells(design: NetworkDesign, cell_index: np.ndarray) -> np.ndarray:
    cells = np.zeros(cell_index[-1, -1] + 1)
    nonzeros = np.triu(design.prior_precision).nonzero()
    cells[cell_index[nonzeros]] = design.prior_precision[nonzeros]
    cells[cell_index[:-1, -1]] = design.prior_precision @ design.prior_mean
    return cells
