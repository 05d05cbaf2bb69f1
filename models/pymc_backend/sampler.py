"""nutpie's NUTS on a native log density."""

import math
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import nutpie
import pymc as pm
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel
from pymc.initial_point import make_initial_point_fn

from ..jit.caches import use_source_keyed_cache
from ..serialization import get_group_arrays
from .interpretation import Arrays, BatchedFunction, disable_c_compiler
from .log_density import NativeLogDensity


def _copy_point(size: int, _: int, point: Any, output: Any, user_data: Any) -> int:
    for index in range(size):
        output[index] = point[index]
    return 0


@cache
def _compile_expand_callback() -> Any:
    """Return the callback with which nutpie converts a point to the values that it stores."""
    size, doubles = types.uint64, types.CPointer(types.float64)
    signature = types.int64(size, size, doubles, doubles, types.voidptr)
    with use_source_keyed_cache(Path(__file__).parent):
        dispatcher = numba.njit(signature, cache=True)(_copy_point)
    return types.CompileResultWAP(dispatcher.overloads[signature.args])


class NutsSampler:
    """Samples the free variables of `graph`, given the data that it holds at the time."""

    def __init__(self, graph: pm.Model) -> None:
        with disable_c_compiler():
            self._create_initial_values = make_initial_point_fn(
                model=graph, jitter_rvs=set(graph.free_RVs)
            )
        self._shapes = {name: x.shape for name, x in self._create_initial_values(0).items()}
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]
        self._log_density = NativeLogDensity(graph, self._shapes)
        names = [variable.name for variable in graph.free_RVs]
        constrained = dict(zip(names, graph.replace_rvs_by_values(graph.free_RVs), strict=True))
        self._constrain = BatchedFunction(graph.value_vars, constrained, sum(self._sizes))
        self._lock = threading.Lock()

    def sample(self, **options: Any) -> tuple[Arrays, Arrays]:
        """Return the free variables' draws and the sample statistics; `options` are nutpie's."""
        trace = nutpie.sample(self._create_nutpie_model(), **options)
        points = trace["posterior"]["point"].values
        blocks = np.split(points, np.cumsum(self._sizes)[:-1], axis=2)
        values = {
            name: block.reshape(points.shape[:2] + shape)
            for (name, shape), block in zip(self._shapes.items(), blocks, strict=True)
        }
        return self._constrain.evaluate(values), get_group_arrays(trace, "sample_stats")

    def _create_initial_point(self, seed: int) -> np.ndarray:
        with self._lock:  # each chain's thread calls this, and PyTensor functions are stateful
            return np.concatenate([x.ravel() for x in self._create_initial_values(seed).values()])

    def _create_nutpie_model(self) -> CompiledPyMCModel:
        """Return a model whose only variable, `point`, is the unconstrained vector."""
        size, arguments = sum(self._sizes), self._log_density.compute_arguments()
        return CompiledPyMCModel(
            compiled_logp_func=self._log_density,
            compiled_expand_func=_compile_expand_callback(),
            initial_point_func=self._create_initial_point,
            user_data=np.array([values.ctypes.data for values in arguments], np.uintp),
            shared_data=dict(enumerate(arguments)),  # keeps the arguments alive
            shape_info=(["point"], [slice(size)], [(size,)]),
            n_expanded=size,
            _n_dim=size,
            _shapes={"point": (size,)},
            _coords={},
            dims={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )
