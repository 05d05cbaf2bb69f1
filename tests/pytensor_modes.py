"""Cheaper ways to evaluate PyTensor graphs, for tests in which compilation would dominate."""

import warnings
from functools import cache
from unittest import mock

import pytest


def interpret_graphs():
    """Return a context in which PyTensor evaluates graphs as built, without compiling them.

    FAST_COMPILE would canonicalize each graph, and compile the operations of inner graphs to C.
    Canonicalization pays off over thousands of draws: pass `mode="FAST_COMPILE"` in this context.
    """
    import pytensor
    from pytensor.compile.mode import Mode
    from pytensor.graph.rewriting.db import RewriteDatabaseQuery
    from pytensor.link.vm import VMLinker

    mode = Mode(VMLinker(use_cloop=False, c_thunks=False), RewriteDatabaseQuery(["merge"]))
    return pytensor.config.change_flags(mode=mode, cxx="")


@cache
def _get_operation_cache():
    from dpzoo.models.pymc_backend.operation_cache import OperationCache

    return OperationCache()


def sample_with_nutpie(*arguments, **options):
    """Call `pm.sample`, with nutpie's callbacks compiled as whole programs.

    numba's own pipeline optimizes each operation again in every caller, which takes twice as long.
    """
    import numba
    import pymc as pm

    from dpzoo.models.jit.whole_program import WholeProgramCompiler

    def create_decorator(signature):
        def compile_callback(function):
            dispatcher = numba.njit(signature, pipeline_class=WholeProgramCompiler)(function)
            return numba.types.CompileResultWAP(dispatcher.overloads[signature.args])

        return compile_callback

    # Without a C compiler PyTensor fuses at most 32 operands, and warns.
    warnings.filterwarnings("ignore", "Loop fusion failed")
    with (
        mock.patch.object(numba, "cfunc", create_decorator),
        _get_operation_cache().replace_disk_cache(),
        interpret_graphs(),  # for the initial points
    ):
        return pm.sample(*arguments, nuts_sampler="nutpie", **options)


@pytest.fixture
def interpreted_mode():
    with interpret_graphs():
        yield
