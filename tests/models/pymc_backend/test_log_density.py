"""The native log density and its disk cache."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.link.numba.dispatch import basic
from scipy import special, stats

from dpzoo.models.pymc_backend import log_density
from dpzoo.models.pymc_backend.operation_cache import OperationCache

MATRIX = np.array([[1.0, 0.5], [-2.0, 3.0], [0.0, 1.0]])
POINT = np.array([0.3, -0.2])


def build_graph(y):
    """`erfcx` and the matrix product call SciPy through pointers that object mode resolves."""
    with pm.Model() as graph:
        x = pm.Flat("x", shape=2)
        mean = pm.Data("matrix", MATRIX) @ x
        pm.Normal("y", mean, pm.Data("sd", 2.0), observed=pm.Data("y_data", y))
        pm.Potential("term", pt.erfcx(x[0]) + pt.log(1 - x[1]))
    return graph


def compile_graph(graph):
    return log_density.NativeLogDensity(graph, {"x": (2,)})


def call_callback(function, point):
    """Return the status, the log density and the gradient, as nutpie obtains them."""
    arguments = function.compute_arguments()
    addresses = np.array([values.ctypes.data for values in arguments], np.uintp)
    value, gradient = np.zeros(1), np.zeros(len(point))
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *4 * [ctypes.c_void_p])
    pointers = (array.ctypes.data for array in (point, gradient, value, addresses))
    return prototype(function.address)(len(point), *pointers), value[0], gradient


def assert_matches_scipy(function, y, sd=2.0):
    def compute_expected(x):
        return stats.norm.logpdf(y, MATRIX @ x, sd).sum() + special.erfcx(x[0]) + np.log(1 - x[1])

    status, value, gradient = call_callback(function, POINT)
    differences = [
        compute_expected(POINT + h) - compute_expected(POINT - h) for h in 1e-6 * np.eye(2)
    ]
    assert status == 0 and value == pytest.approx(compute_expected(POINT))
    assert gradient == pytest.approx(np.divide(differences, 2e-6))


def check_graph(y):
    assert_matches_scipy(compile_graph(build_graph(y)), y)


def test_log_density_follows_data_and_reports_invalid_point():
    y = np.array([1.0, 2.0, 3.0])
    graph = build_graph(y)
    function = compile_graph(graph)
    assert_matches_scipy(function, y)
    pm.set_data({"y_data": -y, "sd": 0.5}, model=graph)
    assert_matches_scipy(function, -y, 0.5)
    assert call_callback(function, np.array([0.0, 2.0]))[0] > 0


def test_new_process_loads_log_density_for_other_data():
    check_graph(np.zeros(3))
    script = (
        f"import runpy; runpy.run_path({str(Path(__file__))!r})['check_graph']([5.0, 6.0, 7.0])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0 and "compiling" not in result.stderr, result.stderr


def test_only_equal_operations_share_a_function():
    x = pt.scalar()
    nodes = [output.owner for output in (x * x, x * x, pt.mul(x, x, x), x + x)]
    with OperationCache().replace_disk_cache():
        functions = [basic.numba_funcify_ensure_cache(node.op, node)[0] for node in nodes]
    assert functions[0] is functions[1] and len(set(functions)) == 3


def test_cache_key_depends_on_every_constant_and_on_input_order():
    x, y = pt.vector(), pt.vector()
    constant = np.zeros(2000)
    changed = np.where(np.arange(2000) == 1000, 1e-9, constant)
    keys = [
        log_density._compute_cache_key((x - y + offset).sum(), inputs)
        for offset, inputs in [(constant, [x, y]), (changed, [x, y]), (constant, [y, x])]
    ]
    assert len(set(keys)) == 3
    assert log_density._compute_cache_key((x - y + constant).sum(), [x, y]) == keys[0]


def test_cache_key_depends_on_the_constants_of_inner_graphs():
    x, keys = pt.vector("x"), set()
    for value in (0.0, 1.0):
        constant = np.arange(30.0)
        constant[15] = value
        operation = OpFromGraph([x], [x + constant])
        keys.add(log_density._compute_cache_key(operation(x).sum(), [x]))
    assert len(keys) == 2
