"""Allocation-free linear algebra for kernels.

Routines for lower triangular matrices neither read nor write the upper triangle.
"""

import math

import numpy as np

from ...jit.decorators import jit_inline, jit_kernel

_LOG_BLOCK_SIZE = 64


@jit_inline
def swap_entries(values: np.ndarray, first: int, second: int) -> None:
    values[first], values[second] = values[second], values[first]


@jit_inline
def apply_affine(matrix: np.ndarray, x: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    """Set out = shift + matrix x. `out` must not alias `x`."""
    for a in range(len(out)):
        total = shift[a]
        for b in range(len(x)):
            total += matrix[a, b] * x[b]
        out[a] = total


@jit_inline
def multiply_matrices(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the product of the leading square blocks of `left` and `right` of its size."""
    for a in range(len(out)):
        for b in range(len(out)):
            total = 0.0
            for c in range(len(out)):
                total += left[a, c] * right[c, b]
            out[a, b] = total


@jit_kernel
def sum_logs(values: np.ndarray) -> float:
    """Return the sum of the logs of `values`.

    One logarithm is taken per block of terms, unless their product overflows or underflows.
    """
    total, count = 0.0, len(values)
    for start in range(0, count, _LOG_BLOCK_SIZE):
        block = values[start : min(start + _LOG_BLOCK_SIZE, count)]
        product = 1.0
        for k in range(len(block)):
            product *= block[k]
        if 1e-300 < product < 1e300:
            total += math.log(product)
        else:
            for value in block:
                total += math.log(value)
    return total


@jit_inline
def solve_triangular_left(divisor: np.ndarray, lower: np.ndarray, out: np.ndarray) -> None:
    """Set out = divisor^-1 lower, for lower triangular matrices."""
    for a in range(len(out)):
        for b in range(a + 1):
            value = lower[a, b]
            for c in range(b, a):
                value -= divisor[a, c] * out[c, b]
            out[a, b] = value / divisor[a, a]


@jit_kernel
def solve_triangular_right(lower: np.ndarray, divisor: np.ndarray, out: np.ndarray) -> None:
    """Set out = lower divisor^-1, for lower triangular matrices."""
    for a in range(len(out)):
        for b in range(a, -1, -1):
            value = lower[a, b]
            for c in range(b + 1, a + 1):
                value -= out[a, c] * divisor[c, b]
            out[a, b] = value / divisor[b, b]


@jit_kernel
def transform_columns(lower: np.ndarray, columns: np.ndarray, count: int) -> None:
    """Multiply the first `count` columns by the lower triangular matrix `lower`, in place."""
    for a in range(len(lower) - 1, -1, -1):
        weight = lower[a, a]
        for k in range(count):
            columns[a, k] *= weight
        for b in range(a):
            weight = lower[a, b]
            for k in range(count):
                columns[a, k] += weight * columns[b, k]
