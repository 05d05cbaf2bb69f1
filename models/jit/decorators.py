"""numba decorators for entry points, which Python calls, and for the kernels that they call."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

from . import references  # noqa: F401  (importing it registers its type with numba)
from .caches import use_source_keyed_cache
from .kernel_pipeline import KernelCompiler, NonInlineKernelCompiler
from .whole_program import WholeProgramCompiler

# Allow reassociation and fused multiply-add, but keep the IEEE semantics of infinity and NaN.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_KERNEL_OPTIONS = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True}

# numba compiles a separate specialization of the callee for each literal argument.
as_int64 = cast(Callable[[int], int], np.int64)
as_bool = cast(Callable[[bool], bool], np.bool_)
# An unsigned index skips numba's wraparound check for negative indices.
as_uint64 = cast(Callable[[int], int], np.uint64)


def _compile_function[F: Callable[..., Any]](function: F, **options: object) -> F:
    jit = numba.njit(
        nogil=True, fastmath=FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options
    )
    return cast(F, jit(function))


def jit_entry_point[F: Callable[..., Any]](function: F) -> F:
    """Compile an entry point, which Python calls, and cache it on disk.

    It may allocate. It may call only kernels in `caches.SHARED_SOURCES` or in its own directory,
    because only those sources are in the cache key.
    """
    with use_source_keyed_cache(Path(function.__code__.co_filename).parent):
        return _compile_function(
            function, cache=True, _nrt=True, pipeline_class=WholeProgramCompiler
        )


def jit_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only compiled code calls. It has no allocation or refcounting."""
    return _compile_function(function, pipeline_class=NonInlineKernelCompiler, **_KERNEL_OPTIONS)


def jit_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that is always inlined, for inner loops where call overhead dominates."""
    return _compile_function(function, pipeline_class=KernelCompiler, **_KERNEL_OPTIONS)
