"""The custom numba pipeline for kernels and states preserves Python's semantics."""

import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from dpzoo.models.jit import references
from dpzoo.models.jit.decorators import as_uint64, jit_inline, jit_kernel
from dpzoo.models.jit.whole_program import WholeProgramCompiler

compile_entry_point = numba.njit(pipeline_class=WholeProgramCompiler)


@jit_kernel
def read_and_write_items(cube, counts, flags, index):
    total = 0.0
    for j in range(len(index)):
        i = index[j]
        cube[i, -1, j] += cube[0, i, -2] * counts[i] + cube[i][1, as_uint64(j)]
        counts[-1] = cube[1, j, i]
        flags[i] = not flags[j]
        total += counts[counts[0]] + cube[i, 1:, j][-1]
    return total


@compile_entry_point
def call_read_and_write_items(cube, counts, flags, index):
    return read_and_write_items(cube, counts, flags, index)


@pytest.mark.parametrize("order", "CF")
def test_kernel_indexing_matches_numpy(order):
    def create_arrays():
        cube = np.arange(60.0).reshape(3, 4, 5).copy(order) / 4
        index = np.array([2, -1, -3, 1], np.int32)
        return cube, np.array([-2, 7, 3], np.int32), np.zeros(4, bool), index

    compiled_arrays, numpy_arrays = create_arrays(), create_arrays()
    assert call_read_and_write_items(*compiled_arrays) == read_and_write_items.py_func(
        *numpy_arrays
    )
    for actual, expected in zip(compiled_arrays, numpy_arrays, strict=True):
        np.testing.assert_array_equal(actual, expected)


@jit_inline
def compute_loop_checksum(start, stop, step):
    checksum, i = 0, -7
    for i in range(start, stop):
        for j in range(i):
            checksum = (3 * checksum + j) % 1009
    strided_range = range(start, stop, step)
    for k in strided_range:
        checksum = (5 * checksum + k) % 1009
    for position, k in enumerate(range(stop)):
        checksum += position * k
    return checksum, i, len(strided_range)


@compile_entry_point
def call_loop_checksum(start, stop, step):
    return compute_loop_checksum(start, stop, step)


@pytest.mark.parametrize("bounds", [(0, 6, 1), (-3, 7, 4), (4, 4, 1), (5, -4, -2), (5, 2, 1)])
def test_kernel_range_loops_match_python(bounds):
    assert call_loop_checksum(*bounds) == compute_loop_checksum.py_func(*bounds)


def test_kernel_exception_propagates_to_python():
    with pytest.raises(ValueError, match="must not be zero"):
        call_loop_checksum(0, 3, 0)


def test_kernel_is_callable_from_default_numba_pipeline():
    assert numba.njit(lambda n: compute_loop_checksum(1, n, 2))(9) == compute_loop_checksum.py_func(
        1, 9, 2
    )


@pytest.mark.parametrize(
    ("function", "has_power_loop"),
    [(lambda x: (x - 1) ** 2, False), (lambda x: x**3, True), (lambda x: 2.0**x, True)],
)
def test_only_squares_are_compiled_to_a_product(function, has_power_loop):
    kernel = jit_kernel(function)
    assert compile_entry_point(lambda x: kernel(x))(-3) == function(-3)
    (compiled,) = kernel.overloads.values()
    assert ("int_power" in compiled.library.get_llvm_str()) == has_power_loop


class InnerState(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray


class OuterState(NamedTuple):
    inner: InnerState
    weight: float
    pair: tuple[np.ndarray, bool]
    counters: np.void


@compile_entry_point
def advance_state(state):
    state.counters.count += 1
    value = state.weight * state.inner.b[1] + state.pair[0][0] + state.pair[1]
    state.inner.d[state.counters.count] = value


def test_state_is_passed_by_reference_and_mutated(monkeypatch):
    for state_class in (InnerState, OuterState):
        monkeypatch.setattr(state_class, "__module__", references.SAMPLER_PACKAGE)
    inner = InnerState(*np.arange(12.0).reshape(4, 3))
    state = OuterState(inner, 0.5, (np.array([10]), True), np.zeros(1, [("count", int)])[0])
    advance_state(state)
    reference_counts = [sys.getrefcount(member) for member in (inner.d, state.counters)]
    advance_state(state._replace(weight=2.0))
    assert inner.d.tolist() == [9, 13, 19]
    assert [sys.getrefcount(member) for member in (inner.d, state.counters)] == reference_counts
    assert [type(argument_type) for (argument_type,) in advance_state.signatures] == [
        references.Reference
    ]


def test_external_named_tuple_keeps_default_numba_type():
    assert isinstance(numba.typeof(InnerState(*np.zeros((4, 3)))), numba.types.NamedUniTuple)
