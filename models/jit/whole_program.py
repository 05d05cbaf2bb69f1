"""Whole-program optimization: each entry point is optimized once, together with its callees.

numba optimizes every function and generates its machine code, then repeats both in each caller.
Only entry points need machine code, so here other functions remain LLVM IR until they are linked
into one. Kernels must not be mutually recursive.
"""

import gc
from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm
from numba.core import cgutils, codegen, compiler

from .operator_typing import memoize_operator_typing


def _link_modules(modules: list[Any]) -> Any:
    """Link by divide and conquer, because each link operation scans its entire destination."""
    if len(modules) == 1:
        return modules[0].clone()
    linked = _link_modules(modules[: len(modules) // 2])
    linked.link_in(_link_modules(modules[len(modules) // 2 :]))
    return linked


class _DeferredLibrary(codegen.JITCodeLibrary):
    """A code library that generates machine code only if it has a CPython wrapper."""

    is_deferred = False

    def add_ir_module(self, ir_module: Any) -> None:
        """Skip numba's verification of each function, since the linked program is verified."""
        self.add_llvm_module(llvm.parse_assembly(cgutils.normalize_ir_text(str(ir_module))))

    def finalize(self) -> None:
        names = [function.name for function in self._final_module.functions]
        self.is_deferred = not any(name.startswith("_ZN7cpython") for name in names)
        if self.is_deferred:
            for function in self._final_module.functions:
                # Every module that raises an exception with run-time arguments defines this.
                if function.name.startswith("__excinfo_unwrap_args"):
                    function.linkage = llvm.Linkage.linkonce_odr
            self._finalized = True
        else:
            self._link_callees(self._final_module)
            self._linking_libraries.clear()
            super().finalize()

    def _link_callees(self, module: Any) -> None:
        """Link each transitive callee into `module` once.

        Callees that have machine code come last, because LLVM links only referenced symbols.
        """
        deferred: list[Any] = [self]
        finalized: list[Any] = []
        for caller in deferred:
            for callee in caller._linking_libraries:
                group = deferred if getattr(callee, "is_deferred", False) else finalized
                if callee not in group:
                    group.append(callee)
        modules = [callee._final_module for callee in deferred[1:]]
        if modules:
            callees = _link_modules(modules)
            for function in callees.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.linkage = llvm.Linkage.linkonce_odr  # discarded if unreferenced
            module.link_in(callees)
        for callee in finalized:
            module.link_in(callee._get_module_for_linking(), preserve=True)

    def _get_module_for_linking(self) -> Any:
        """Return a module that includes its callees, for callers in numba's default pipeline."""
        module = super()._get_module_for_linking()
        if self.is_deferred:
            module = module.clone()
            self._link_callees(module)
        return module

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Run one pass pipeline instead of numba's two. Unrolling adds 50% code and no speed."""
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization, tuning.slp_vectorization = True, False
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class WholeProgramCompiler(compiler.Compiler):
    """The pipeline for entry points. It also defers numba's functions, such as a Generator's."""

    def compile_extra(self, function: Callable[..., Any]) -> object:
        code_generator = self.state.targetctx.codegen()
        original_class, original_set_env = code_generator._library_class, code_generator.set_env
        gc_was_enabled = gc.isenabled()

        def set_env_if_in_machine_code(name: str, environment: object) -> None:
            if code_generator._engine.get_global_value_address(name):
                original_set_env(name, environment)

        code_generator._library_class = _DeferredLibrary
        code_generator.set_env = set_env_if_in_machine_code
        gc.disable()  # most objects that numba allocates stay alive, so collection frees little
        try:
            with memoize_operator_typing():
                result = super().compile_extra(function)
            # A deferred callee that enters object mode needs its environment.
            for environment in result._find_referenced_environments():
                set_env_if_in_machine_code(environment.env_name, environment)
            return result
        finally:
            code_generator._library_class = original_class
            code_generator.set_env = original_set_env
            if gc_was_enabled:
                # Move all objects to the oldest generation, so the next collection skips them.
                gc.freeze()
                gc.unfreeze()
                gc.enable()
