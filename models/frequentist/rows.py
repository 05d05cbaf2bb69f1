"""The rows of a meta-regression, grouped by study."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..likelihoods.base import Likelihood
from ..likelihoods.error_correlation import ErrorCorrelation, RowRotation
from ..measures import Measure


def has_classical_estimates(likelihood: Likelihood) -> bool:
    """Whether the data are, or can be converted to, study estimates with standard errors."""
    return not likelihood.predictor.coef_dims and not np.isnan(likelihood.compute_estimates().se[0])


class IndependentRows(NamedTuple):
    """Rows with independent errors, whose effects have the variance tau_within² `within_factor`."""

    y: np.ndarray
    variance: np.ndarray
    design: np.ndarray
    within_factor: np.ndarray | float


@dataclass(frozen=True)
class EstimateRows:
    """Estimates `y` with sampling `variance`, and each row's `study` index. The first column of
    `design` is the intercept. Without a `correlation`, all errors are independent."""

    y: np.ndarray
    variance: np.ndarray
    design: np.ndarray
    study: np.ndarray
    n_studies: int
    measure: Measure
    correlation: ErrorCorrelation | None = None

    @classmethod
    def from_likelihood(cls, likelihood: Likelihood) -> Self:
        predictor = likelihood.predictor
        (y, se, _), measure = likelihood.classical_estimates
        if predictor.coef_dims or np.isnan(se[0]):
            raise InputError(
                "the classical estimators need studies with standard errors or counts",
                code="no_standard_errors",
            )
        design, study = predictor.expansion.matrix, likelihood.study_of_row
        study_count = int(study.max()) + 1
        return cls(y, se**2, design, study, study_count, measure, likelihood.error_correlation)

    @cached_property
    def independent_rows(self) -> IndependentRows:
        """These rows or, if their errors are correlated, each study's rotation of them."""
        if self.correlation is None or not self.is_nested:
            return IndependentRows(self.y, self.variance, self.design, 1.0)
        rotation = RowRotation(self.correlation, np.sqrt(self.variance), self.study)
        columns = rotation.decorrelate_rows(np.column_stack([self.y, self.design]))
        return IndependentRows(
            columns[:, 0], rotation.variance, columns[:, 1:], rotation.loading**-2
        )

    @property
    def is_nested(self) -> bool:
        """Whether any study has several rows."""
        return len(self.y) > self.n_studies

    @property
    def df(self) -> int:
        return len(self.y) - self.design.shape[1]

    @property
    def first_row_indices(self) -> np.ndarray:
        """The index of each study's first row."""
        return np.unique(self.study, return_index=True)[1]

    def sum_by_study(self, values: np.ndarray) -> np.ndarray:
        """Sum `values` over the rows of each study, along the first axis."""
        if not self.is_nested:
            return values
        totals = np.zeros((self.n_studies, *values.shape[1:]))
        np.add.at(totals, self.study, values)
        return totals

    def aggregate_by_study(self, within_variance: float = 0.0) -> Self:
        """Average each study's rows by generalized least squares, given `within_variance`."""
        rows = self.independent_rows
        weight = 1 / (rows.variance + within_variance * rows.within_factor)
        variance = 1 / self.sum_by_study(weight)
        y = variance * self.sum_by_study(weight * rows.y)
        design = variance[:, None] * self.sum_by_study(weight[:, None] * rows.design)
        study = np.arange(self.n_studies)
        return replace(self, y=y, variance=variance, design=design, study=study, correlation=None)

    def select_studies(self, study_mask: np.ndarray) -> Self:
        """Keep the rows of the studies in `study_mask`, and renumber those studies."""
        row_mask = study_mask[self.study]
        new_index = study_mask.cumsum() - 1
        return type(self)(
            self.y[row_mask],
            self.variance[row_mask],
            self.design[row_mask],
            new_index[self.study[row_mask]],
            int(study_mask.sum()),
            self.measure,
            self.correlation.select_rows(row_mask) if self.correlation else None,
        )

    @property
    def is_estimable(self) -> bool:
        """Whether `design` has full column rank, with a residual degree of freedom for tau."""
        if self.df < 1 or self.n_studies < 2:
            return False
        column_count = self.design.shape[1]
        norms = np.maximum(np.linalg.norm(self.design, axis=0), 1e-300)
        return column_count == 1 or np.linalg.matrix_rank(self.design / norms, 1e-7) == column_count

    @cached_property
    def identifies_tau(self) -> bool:
        """Whether any difference between studies lies outside the column space of `design`.
        Otherwise the restricted likelihood is constant in tau, and REML holds it at 0."""
        basis = np.linalg.qr(self.design).Q
        return bool(np.square(self.sum_by_study(basis)).sum() < (1 - 1e-9) * len(self.y))

    @property
    def between_study_df(self) -> int:
        """The number of studies minus that of the columns that are constant within each study."""
        column_count = int(self.is_study_level.sum()) if self.is_nested else self.design.shape[1]
        return max(self.n_studies - column_count, 1)

    @cached_property
    def is_study_level(self) -> np.ndarray:
        """Whether each column of `design` is constant within every study."""
        return (self.design == self.design[self.first_row_indices[self.study]]).all(axis=0)

    def compute_containment_df(self, contrast: np.ndarray) -> float:
        """Return the number of studies, or of rows if `contrast` involves only terms that vary
        within studies, minus that of the columns. This is `dfs="contain"` in metafor."""
        is_between_studies = self.is_study_level[contrast != 0].any()
        return max((self.n_studies if is_between_studies else len(self.y)) - len(contrast), 1)
