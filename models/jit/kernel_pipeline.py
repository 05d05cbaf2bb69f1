"""numba's compiler pipeline for kernels: without the passes that they do not need, and with one
that lets loops containing `x ** 2` vectorize."""

import operator
from typing import Any

from numba.core import compiler, compiler_machinery, ir, ir_utils, typed_passes, untyped_passes

# Together these take nearly a tenth of the CPU time of a first fit.
_OMITTED_PASSES = {
    untyped_passes.InlineClosureLikes,  # kernels define no closures or comprehensions
    untyped_passes.MakeFunctionToJitFunction,  # likewise
    untyped_passes.WithLifting,  # nor do they have `with` blocks
    untyped_passes.LiteralUnroll,  # or loops over heterogeneous tuples
    untyped_passes.LiteralPropagationSubPipelinePass,  # or calls of isinstance
    typed_passes.InlineOverloads,  # LLVM inlines them when the entry point is optimized
    typed_passes.NopythonRewrites,  # fuses array expressions, which would allocate
    typed_passes.IRLegalization,  # inserts the deletions that reference counting needs
}


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _ExpandSquares(compiler_machinery.FunctionPass):
    """Rewrite `x ** 2` as `x * x`.

    numba compiles every integer power to a loop over the exponent's bits. LLVM removes that loop
    only by unrolling, which `whole_program` disables, and vectorizes only innermost loops.
    """

    _name = "expand_squares"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for expression in block.find_exprs("binop"):
                if expression.fn is operator.pow:
                    exponent = ir_utils.guard(state.func_ir.get_definition, expression.rhs)
                    if isinstance(exponent, ir.Const) and repr(exponent.value) == "2":
                        expression.fn, expression.rhs = operator.mul, expression.lhs
        return True


class KernelCompiler(compiler.Compiler):
    """The pipeline for kernels."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in _OMITTED_PASSES]
        pipeline.add_pass_after(_ExpandSquares, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


class NonInlineKernelCompiler(KernelCompiler):
    """The pipeline that cancels `forceinline` for a kernel, but not for numba's own callees.

    Those inherit a copy of the options that is made earlier, and are compiled once for each set of
    options. With one set, a Generator's methods are compiled once and always inlined.
    """

    def define_pipelines(self) -> list[Any]:
        self.state.flags.forceinline = False
        return super().define_pipelines()
