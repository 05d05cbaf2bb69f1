"""The LDL' factorization of a sparse precision matrix whose pattern is known in advance.

The lower triangle is stored by column, as `cells`: the diagonal, the nonzeros below it, and the
element of a right-hand side b, which is treated as an extra row. One last cell is that row's
diagonal. Elimination then also solves L y = b, and subtracts b' A^-1 b from the last cell.
"""

import math
from typing import NamedTuple

import numpy as np

from ...jit.decorators import jit_kernel
from ...jit.elementary import log
from ...predictors.network import pair_within_groups

_MIN_VECTOR_LENGTH = 24


class SparsePattern(NamedTuple):
    """Column j has the cells from `column_start[j]`, and the updates from `update_start[j]`.

    An update is cells[target] -= cells[left] cells[right] / pivot. A long column with no zeros has
    none, since a vectorized loop is faster.
    """

    column_start: np.ndarray
    row_of_cell: np.ndarray
    update_start: np.ndarray
    target: np.ndarray
    left: np.ndarray
    right: np.ndarray


def order_by_minimum_degree(is_nonzero: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an elimination order for a symmetric pattern, and the filled pattern in that order."""
    filled, size = is_nonzero.copy(), len(is_nonzero)
    degrees, is_remaining, order = filled.sum(axis=0), np.ones(size, bool), []
    for _ in range(size):
        pivot = degrees.argmin()
        order.append(pivot)
        is_remaining[pivot], degrees[pivot] = False, size + 1
        [neighbours] = (filled[pivot] & is_remaining).nonzero()
        filled[neighbours[:, None], neighbours] = True
        degrees[neighbours] = (filled[neighbours] & is_remaining).sum(axis=1)
    return np.array(order), filled[order][:, order]


def create_pattern(filled: np.ndarray) -> tuple[SparsePattern, np.ndarray]:
    """Also return the index of each cell by [column, row], the extra row and column included."""
    size = len(filled)
    is_stored = np.triu(np.pad(filled, (0, 1), constant_values=True))
    columns, rows = is_stored.nonzero()
    cell_index = is_stored.cumsum().reshape(is_stored.shape) - 1
    column_start = columns.searchsorted(np.arange(size + 1))
    lengths = np.diff(column_start, append=len(rows))
    is_vectorized = (lengths == size + 1 - np.arange(size + 1)) & (lengths >= _MIN_VECTOR_LENGTH)
    [cells] = ((rows > columns) & ~is_vectorized[columns]).nonzero()
    left, right = (cells[index] for index in pair_within_groups(columns[cells], columns[cells]))
    left, right = left[left <= right], right[left <= right]
    update_start = columns[left].searchsorted(np.arange(size + 1))
    arrays = column_start, rows, update_start, cell_index[rows[left], rows[right]], left, right
    return SparsePattern(*(array.astype(np.uint32) for array in arrays)), cell_index


@jit_kernel
def factorize_cells(pattern: SparsePattern, cells: np.ndarray, inverse_pivots: np.ndarray) -> float:
    """Overwrite `cells` with L D, and return (b' A^-1 b - log det A) / 2 if the last cell was 0."""
    start, target, left, right = pattern.column_start, pattern.target, pattern.left, pattern.right
    for column in range(len(inverse_pivots)):
        inverse = inverse_pivots[column] = 1 / cells[start[column]]
        first, last = pattern.update_start[column], pattern.update_start[column + 1]
        for k in range(first, last):
            cells[target[k]] -= cells[left[k]] * inverse * cells[right[k]]
        if first == last:
            for cell in range(start[column] + 1, start[column + 1]):
                source = cells[cell : start[column + 1]]
                destination, multiplier = (
                    cells[start[pattern.row_of_cell[cell]] :],
                    source[0] * inverse,
                )
                for k in range(len(source)):
                    destination[k] -= multiplier * source[k]
    total = -cells[-1]
    for column in range(len(inverse_pivots)):
        total += log(inverse_pivots[column]) if inverse_pivots[column] > 0 else -math.inf
    return total / 2


@jit_kernel
def unwhiten_vector(
    pattern: SparsePattern, cells: np.ndarray, inverse_pivots: np.ndarray, x: np.ndarray
) -> None:
    """Transform `x` in place, from standard normal to Normal(A^-1 b, A^-1)."""
    start, rows = pattern.column_start, pattern.row_of_cell
    for column in range(len(x) - 1, -1, -1):
        last = start[column + 1] - 1
        total = cells[last]
        for cell in range(start[column] + 1, last):
            total -= cells[cell] * x[rows[cell]]
        x[column] = total * inverse_pivots[column] + x[column] * math.sqrt(inverse_pivots[column])


@jit_kernel
def whiten_vector(
    pattern: SparsePattern, cells: np.ndarray, inverse_pivots: np.ndarray, x: np.ndarray
) -> None:
    """Invert `unwhiten_vector`, in place."""
    start, rows = pattern.column_start, pattern.row_of_cell
    for column in range(len(x)):
        last = start[column + 1] - 1
        total = -cells[last]
        for cell in range(start[column], last):
            total += cells[cell] * x[rows[cell]]
        x[column] = total * math.sqrt(inverse_pivots[column])
