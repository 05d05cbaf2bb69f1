"""Array operations that the univariate and multivariate samplers share."""

import math

import numpy as np

from ..jit.decorators import jit_inline, jit_kernel

CACHE_LINE_BYTES = 64


def allocate_aligned(*shape: int, dtype: type[np.floating] = np.float64) -> np.ndarray:
    """Return an array of zeros that starts at a cache line boundary.

    A last axis longer than one cache line is padded, so that every row is aligned too. A SIMD load
    that crosses a boundary takes twice as long.
    """
    *leading_shape, length = shape
    line_length = CACHE_LINE_BYTES // np.dtype(dtype).itemsize
    if length > line_length:
        length += -length % line_length
    size = math.prod(leading_shape) * length
    buffer = np.zeros(size + line_length, dtype)
    offset = -(buffer.ctypes.data // buffer.itemsize) % line_length
    return buffer[offset : offset + size].reshape(*leading_shape, length)


@jit_inline
def copy_values(source: np.ndarray, out: np.ndarray) -> None:
    """Copy the leading elements of `source` to `out`, as many as both arrays have."""
    for j in range(min(len(source), len(out))):
        out[j] = source[j]


@jit_kernel
def sort_indices(order: np.ndarray, key: np.ndarray) -> None:
    """Sort `order` by key[order], by insertion, which is stable and does not allocate."""
    for end in range(1, len(order)):
        index, position = order[end], end
        while position > 0 and key[order[position - 1]] > key[index]:
            order[position] = order[position - 1]
            position -= 1
        order[position] = index
