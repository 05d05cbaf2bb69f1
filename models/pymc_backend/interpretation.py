"""Evaluation of PyTensor graphs by NumPy, for functions that cost less to run than to compile."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph.replace import clone_replace, graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.link.vm import VMLinker

from .reparameterization import Tensor

type Arrays = dict[str, np.ndarray]

# Unlike FAST_COMPILE, this mode skips canonicalization, which takes longer than most evaluations.
INTERPRETED_MODE = Mode(VMLinker(use_cloop=False, c_thunks=False), RewriteDatabaseQuery(["merge"]))
_MAX_BATCH_ELEMENTS = 500_000  # in one intermediate array


def disable_c_compiler() -> AbstractContextManager[None]:
    """Return a context in which PyTensor runs no C compiler, as it does even in FAST_COMPILE."""
    return pytensor.config.change_flags(cxx="")


@node_rewriter([OpFromGraph])
def _inline_inner_graph(_: Any, node: Any) -> list[Tensor]:
    return inline_ofg_node(node)


# PyTensor's Python implementations of the next two operations loop over the elements.
@node_rewriter([pt.softplus])
def _expand_softplus(_: Any, node: Any) -> list[Tensor]:
    [x] = node.inputs
    return [pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))]


@node_rewriter([pt.log1mexp])
def _expand_log1mexp(_: Any, node: Any) -> list[Tensor]:
    return [pt.log(-pt.expm1(node.inputs[0]))]


class BatchedFunction:
    """The `outputs`, as a function of a batch of values of the named variables `inputs`.

    A random variable among the outputs' ancestors is drawn independently for each batch element
    only if its parameters depend on `inputs`. `element_count` estimates the size of the largest
    intermediate array for one batch element.
    """

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Mapping[str, Tensor], element_count: int
    ) -> None:
        self.input_names, self.outputs = [variable.name for variable in inputs], outputs
        self.batch_size = math.ceil(_MAX_BATCH_ELEMENTS / element_count)
        roots = {variable: variable.type() for variable in inputs}
        tensors = graph_replace(list(outputs.values()), roots, strict=False)
        batched_inputs = {
            root: pt.tensor(dtype=root.dtype, shape=(None, *root.type.shape))
            for root in roots.values()
        }
        tensors = vectorize_graph(_rewrite_for_numpy(tensors), batched_inputs)
        self.generators = find_rng_nodes(tensors)
        with disable_c_compiler():
            self.function = pm.compile(
                list(batched_inputs.values()),
                tensors,
                mode=INTERPRETED_MODE,
                on_unused_input="ignore",
            )

    def evaluate(
        self, draws: Arrays, seed: int = 0, on_batch: Callable[[int], None] = lambda count: None
    ) -> Arrays:
        """Return the outputs for `draws` of shape (chain, draw, ...), with the same leading axes.

        `on_batch` is called with the number of draws in each completed batch.
        """
        reseed_rngs(self.generators, seed)
        leading_shape = draws[self.input_names[0]].shape[:2]
        draw_count = math.prod(leading_shape)
        inputs = [draws[name].reshape(-1, *draws[name].shape[2:]) for name in self.input_names]
        results: Arrays = {}
        for start in range(0, draw_count, self.batch_size):
            batch = slice(start, start + self.batch_size)
            with np.errstate(all="ignore"):
                outputs = self.function(*(values[batch] for values in inputs))
            for (name, tensor), values in zip(self.outputs.items(), outputs, strict=True):
                if name not in results:
                    # An output that does not depend on the inputs has no batch axis.
                    core_shape = values.shape[values.ndim - tensor.ndim :]
                    results[name] = np.empty((draw_count, *core_shape), values.dtype)
                results[name][batch] = values
            on_batch(len(inputs[0][batch]))
        return {name: x.reshape(leading_shape + x.shape[1:]) for name, x in results.items()}


def _rewrite_for_numpy(tensors: list[Tensor]) -> list[Tensor]:
    """Return a copy of `tensors` without the operations that would loop over a batch in Python."""
    rewriter = dfs_rewriter(
        _inline_inner_graph, local_remove_check_parameter, _expand_softplus, _expand_log1mexp
    )
    return rewrite_graph(clone_replace(tensors), include=(), custom_rewrite=rewriter)
