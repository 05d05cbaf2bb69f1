"""The correlation of sampling errors within a study, and a rotation that makes them independent.

A table gives any known covariances as in `io.shared_errors`, and `rho` applies to the other pairs.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.shared_errors import MAX_CORRELATED_ROWS, get_shared_errors
from ..types import Columns

# A loading of 0 is replaced by this, which is below the rounding error of any data.
_MIN_LOADING = 1e-12
_MIN_KNOWN_CORRELATION = 1e-9
_MIN_EIGENVALUE = 1e-10
# Draws are restored in blocks that fit in the CPU's cache, of at least `_MIN_BLOCK_SIZE` draws.
_CACHE_BLOCK_ELEMENTS, _MIN_BLOCK_SIZE = 2**15, 16


def group_rows_by_size(study: np.ndarray) -> list[np.ndarray]:
    """Return the row indices as one (study, row) array for each number of rows that a study has."""
    order, sizes = np.argsort(study, kind="stable"), np.bincount(study)
    size_of_row = sizes[study[order]]
    return [order[size_of_row == size].reshape(-1, size) for size in np.unique(size_of_row)]


class ErrorCorrelation(NamedTuple):
    """`loadings` (row, shared error) are relative to each row's standard error."""

    rho: float
    loadings: np.ndarray

    @classmethod
    def from_columns(cls, columns: Columns, rho: float) -> ErrorCorrelation:
        return cls(rho, get_shared_errors(columns) / columns["se"][:, None])

    def select_rows(self, rows: np.ndarray) -> ErrorCorrelation:
        return self._replace(loadings=self.loadings[rows])

    def build_matrices(self, rows: np.ndarray) -> np.ndarray:
        """Return the correlation matrix of each study in `rows`, which is (study, row).

        Rows that known covariances connect form a sample. `rho` is the correlation between two
        samples' summed errors, so that any `rho` from 0 to 1 gives a valid matrix. Without known
        covariances, each row is a sample.
        """
        known, is_same_sample = self._build_known_matrices(rows)
        row_sums = known.sum(axis=-1, keepdims=True)
        sum_variances = np.maximum(is_same_sample @ row_sums, _MIN_EIGENVALUE)
        correlation_with_sum = row_sums / np.sqrt(sum_variances)
        return np.where(
            is_same_sample, known, self.rho * correlation_with_sum * correlation_with_sum.mT
        )

    def _build_known_matrices(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the correlations at `rho` = 0, and whether each pair of rows is in one sample."""
        loadings = self.loadings[rows]
        known = np.where(np.eye(rows.shape[1], dtype=bool), 1.0, loadings @ loadings.mT)
        is_connected = np.abs(known) > _MIN_KNOWN_CORRELATION
        for _ in range(rows.shape[1].bit_length() if loadings.any() else 0):
            is_connected = is_connected.astype(float) @ is_connected > 0
        return known, is_connected

    def has_unknown_pairs(self, study: np.ndarray) -> bool:
        """Whether `rho` applies to any two rows."""
        if not self.loadings.any():
            return bool(np.bincount(study).max() > 1)
        groups = group_rows_by_size(study)
        return not all(self._build_known_matrices(rows)[1].all() for rows in groups)

    def validate_for(self, study: np.ndarray, labels: np.ndarray) -> None:
        """Raise `InputError` unless each study's correlation matrix is positive definite."""
        sizes = np.bincount(study)
        if sizes.max() > MAX_CORRELATED_ROWS:
            raise InputError(
                f"a study with correlated errors can have at most {MAX_CORRELATED_ROWS:,} rows, "
                f"and {labels[sizes.argmax()]!r} has {sizes.max():,}",
                code="too_many_correlated_rows",
            )
        for rows in group_rows_by_size(study):
            is_invalid = ~(np.linalg.eigvalsh(self.build_matrices(rows))[:, 0] > _MIN_EIGENVALUE)
            if is_invalid.any():
                cause = f"rho = {self.rho:g}" if self.rho else "the table's covariances"
                raise InputError(
                    f"with {cause}, the errors of the {rows.shape[1]} rows of study "
                    f"{labels[study[rows[is_invalid.argmax(), 0]]]!r} have no valid covariance "
                    "matrix (it is not positive definite)",
                    code="invalid_error_covariance",
                )


class RowRotation:
    """Rotates each study's rows by the eigenvectors of their error covariance, V = Q Λ Q'.

    If y = theta 1 + u + e, with independent row effects u of variance tau_within², then

        (Q'y)_j / c_j ~ Normal(theta, variance (Λ_j + tau_within²) / c_j²),        c = Q'1

    independently. These are ordinary rows, except that 1 / c_j² multiplies tau_within².
    """

    def __init__(self, correlation: ErrorCorrelation, se: np.ndarray, study: np.ndarray) -> None:
        self.correlation, self.se, self.groups = correlation, se, group_rows_by_size(study)
        self.eigenvalue_roots, self._eigenvectors = np.empty(len(se)), []
        for rows, factors in self.iter_cholesky_factors():
            # Decomposing the factor keeps small eigenvalues accurate.
            eigenvectors, self.eigenvalue_roots[rows], _ = np.linalg.svd(factors)
            signs = np.where(eigenvectors.sum(axis=1, keepdims=True) < 0, -1.0, 1.0)
            self._eigenvectors.append(eigenvectors * signs)

    def iter_cholesky_factors(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the row indices (study, row) and V's lower factors, for each size of study."""
        for rows in self.groups:
            factors = np.linalg.cholesky(self.correlation.build_matrices(rows))
            yield rows, self.se[rows][..., None] * factors

    @cached_property
    def loading(self) -> np.ndarray:
        """c, which is 0 for all but one row of a study whose standard errors are equal."""
        return np.maximum(self.rotate_rows(np.ones((len(self.se), 1)))[:, 0], _MIN_LOADING)

    @property
    def variance(self) -> np.ndarray:
        """The sampling variances of the independent rows."""
        return (self.eigenvalue_roots / self.loading) ** 2

    def rotate_rows(self, matrix: np.ndarray) -> np.ndarray:
        """Return Q' `matrix`, which has a row for each observation."""
        product = np.empty(matrix.shape)
        for rows, vectors in zip(self.groups, self._eigenvectors, strict=True):
            product[rows] = vectors.mT @ matrix[rows]
        return product

    def decorrelate_rows(self, matrix: np.ndarray) -> np.ndarray:
        """Return the independent rows of `matrix`. A column of ones is unchanged."""
        # Subtracting a row of each study makes that exact, even where c was replaced.
        origin = np.empty(matrix.shape)
        for rows in self.groups:
            origin[rows] = matrix[rows[:, :1]]
        return origin + self.rotate_rows(matrix - origin) / self.loading[:, None]

    def restore_rows(self, draws: np.ndarray, column_of_row: np.ndarray) -> None:
        """Invert `decorrelate_rows` for each of `draws` (draw, column), in place.

        Independent row j is read from column `column_of_row[j]`, and restored row j is column j.
        """
        columns = [column_of_row[rows] for rows in self.groups]
        matrices = [
            (vectors * self.loading[rows][:, None, :]).mT.copy()
            for rows, vectors in zip(self.groups, self._eigenvectors, strict=True)
        ]
        position_of_row = np.argsort(np.concatenate(self.groups, axis=None))
        boundaries = np.cumsum([rows.size for rows in self.groups[:-1]], dtype=int)
        block_size = max(_CACHE_BLOCK_ELEMENTS // len(self.se), _MIN_BLOCK_SIZE)
        for start in range(0, len(draws), block_size):
            block = draws[start : start + block_size]
            restored = np.empty(block.shape)
            products = np.split(restored, boundaries, axis=1)
            for index, matrix, product in zip(columns, matrices, products, strict=True):
                by_study = product.reshape(len(block), *index.shape, copy=False).swapaxes(0, 1)
                np.matmul(block.take(index, axis=1).swapaxes(0, 1), matrix, out=by_study)
            restored.take(position_of_row, axis=1, out=block, mode="clip")  # "raise" would buffer
