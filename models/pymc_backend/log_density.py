"""A graph's log density and its gradient, as a native function that is cached on disk.

`nutpie.compile_pymc_model` repeats PyTensor's rewrites and compiles its own wrappers in every
process. Here the cache key is a hash of the graph before any rewrite, so a hit skips both. Terms
that depend on the data alone are computed once per fit, and passed to the function as arguments.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import types
from numba.extending import overload
from nutpie.compile_pymc import address_as_void_pointer
from pymc.logprob.utils import local_remove_check_parameter
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import MergeOptimizer, SequentialGraphRewriter, dfs_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.tensor.shape import Shape

from ..jit.caches import report_compilation, use_source_keyed_cache
from ..jit.whole_program import WholeProgramCompiler
from .interpretation import INTERPRETED_MODE, disable_c_compiler
from .operation_cache import OperationCache
from .reparameterization import Tensor

_DOUBLES = types.CPointer(types.float64)
# nutpie's callback: (size, point, gradient, log density, user data) -> status
_SIGNATURE = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.CPointer(types.uintp))
_SUCCESS, _RECOVERABLE_ERROR = 0, 1  # nutpie treats a positive status as a divergence

# The models validate their data and priors, and transforms keep parameters in their supports.
_SIMPLIFICATION = SequentialGraphRewriter(
    dfs_rewriter(local_remove_check_parameter), MergeOptimizer()
)

# By cache key, for the duration of a compilation. numba calls a builder only on a cache miss.
_IMPLEMENTATION_BUILDERS: dict[str, Callable[[], Any]] = {}
_OPERATION_CACHE = OperationCache()


class NativeLogDensity:
    """The log density of a point, which concatenates the value variables in the order of `shapes`.

    `address` is that of the callback. Its user data are the addresses of `compute_arguments()`.
    """

    def __init__(self, graph: pm.Model, shapes: Mapping[str, tuple[int, ...]]) -> None:
        by_name = {variable.name: variable for variable in graph.value_vars}
        parameters = [pt.tensor(shape=shape, dtype="float64") for shape in shapes.values()]
        replacements = dict(zip((by_name[name] for name in shapes), parameters, strict=True))
        replacements |= {
            length: pt.constant(length.get_value())
            for length in graph.dim_lengths.values()
            if isinstance(length, SharedVariable)
        }
        log_density = clone_replace(graph.logp(), replacements)
        log_density = rewrite_graph(log_density, include=(), custom_rewrite=_SIMPLIFICATION)
        data_terms = _find_data_terms(log_density, parameters)
        with disable_c_compiler():
            self._data_function = pytensor.function([], data_terms, mode=INTERPRETED_MODE)
        arguments = [pt.tensor(dtype=x.dtype, shape=x.shape) for x in self.compute_arguments()]
        log_density = clone_replace(log_density, dict(zip(data_terms, arguments, strict=True)))

        key = _compute_cache_key(log_density, [*parameters, *arguments])
        builder = partial(_build_implementation, log_density, parameters, arguments)
        self._compile_result = _compile_callback(key, builder)  # owns the machine code
        self.address = types.CompileResultWAP(self._compile_result).address

    def compute_arguments(self) -> list[np.ndarray]:
        """Return the terms that depend on the data alone, for the data that the graph now holds."""
        with np.errstate(all="ignore"):
            return [np.array(values, order="C") for values in self._data_function()]


def _find_data_terms(output: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Return the maximal subgraphs of `output` that depend on data and on none of `parameters`.

    Shapes are excluded, because the rewrites make them constants. So are non-tensor variables.
    """
    nodes = list(toposort([output]))
    data = {x for node in nodes for x in node.inputs if isinstance(x, SharedVariable)}
    varying, terms = set(parameters), []
    for node in nodes:
        is_tensor = all(isinstance(x, pt.TensorVariable) for x in node.outputs)
        if not is_tensor or isinstance(node.op, Shape) or not varying.isdisjoint(node.inputs):
            terms += [x for x in node.inputs if x in data]
            varying.update(node.outputs)
        elif not data.isdisjoint(node.inputs):
            data.update(node.outputs)
    return list(dict.fromkeys(terms))


def _compute_cache_key(output: Tensor, inputs: Sequence[Tensor]) -> str:
    """Hash the graph of `output`, the order of its `inputs`, and the compiler's configuration."""
    description = pytensor.dprint([*inputs, output], file="str", print_type=True)
    settings = pytensor.__version__, pm.__version__, pytensor.config.numba__fastmath
    digest = hashlib.sha256(repr((description, settings)).encode())
    for constant in _iter_array_constants([output]):
        digest.update(constant.tobytes())  # `dprint` abbreviates constants
    return digest.hexdigest()


def _iter_array_constants(outputs: Sequence[Tensor]) -> Iterator[np.ndarray]:
    """Yield the array constants in the graph of `outputs`, and in its operations' inner graphs."""
    for variable in ancestors(outputs):
        if isinstance(variable, Constant) and isinstance(variable.data, np.ndarray):
            yield variable.data
        elif variable.owner and isinstance(variable.owner.op, HasInnerGraph):
            yield from _iter_array_constants(variable.owner.op.inner_outputs)


def _build_implementation(
    log_density: Tensor, parameters: Sequence[Tensor], arguments: Sequence[Tensor]
) -> Any:
    """Differentiate and rewrite `log_density`, and return the implementation of `_evaluate`."""
    # The later rewrites keep the C compiler: without one, PyTensor fuses at most 32 operands.
    with disable_c_compiler():
        log_density = rewrite_pregrad(log_density)
    outputs = [log_density, pt.concatenate([x.ravel() for x in pt.grad(log_density, parameters)])]
    inputs = [*parameters, *arguments]
    function = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore")

    offsets = np.cumsum([0, *(math.prod(x.type.shape) for x in parameters)])
    addresses = [f"point[{offset}:].ctypes.data" for offset in offsets[:-1]]
    addresses += [f"addresses[{index}]" for index in range(len(arguments))]
    arrays = (
        f"carray(to_pointer({address}), {x.type.shape}, np.dtype('{x.dtype}'))"
        for address, x in zip(addresses, inputs, strict=True)
    )
    namespace = {
        "function": numba_njit(function.vm.jit_fn.py_func),
        "carray": numba.carray,
        "to_pointer": address_as_void_pointer,
        "np": np,
    }
    return eval(f"lambda key, point, addresses: function({', '.join(arrays)})", namespace)


def _evaluate(key: str, point: np.ndarray, addresses: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density and the gradient of the graph with this `key`, in compiled code."""
    raise NotImplementedError("_evaluate has no Python implementation")


@overload(_evaluate, prefer_literal=True, strict=False)
def _select_implementation(key: Any, point: Any, addresses: Any) -> Any:
    return _IMPLEMENTATION_BUILDERS[key.literal_value]()


def _compile_callback(key: str, build_implementation: Callable[[], Any]) -> Any:
    """Load or compile nutpie's callback. numba includes the closure's `key` in its cache key."""

    def callback(size: int, point: Any, gradient: Any, log_density: Any, addresses: Any) -> int:
        try:
            value, derivatives = _evaluate(key, numba.carray(point, size), addresses)
        except Exception:
            return _RECOVERABLE_ERROR
        log_density[0] = value[()]
        is_finite = math.isfinite(log_density[0])
        for index in range(size):
            gradient[index] = derivatives[index]
            is_finite &= math.isfinite(gradient[index])
        return _SUCCESS if is_finite else _RECOVERABLE_ERROR

    # Callees inherit `forceinline`. Inlining lets LLVM remove reference counting between them.
    with use_source_keyed_cache(Path(__file__).parent):
        dispatcher = numba.njit(
            callback, cache=True, forceinline=True, pipeline_class=WholeProgramCompiler
        )
    _IMPLEMENTATION_BUILDERS[key] = build_implementation
    try:
        with report_compilation(), _OPERATION_CACHE.replace_disk_cache():
            dispatcher.compile(_SIGNATURE)
    finally:
        del _IMPLEMENTATION_BUILDERS[key]
    return dispatcher.overloads[_SIGNATURE.args]
