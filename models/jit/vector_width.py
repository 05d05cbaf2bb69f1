"""An intrinsic that lets one kernel use 512-bit vectors."""

from collections.abc import Callable
from typing import Any, cast

from numba.core import types
from numba.extending import intrinsic

WIDE_VECTOR_LENGTH = 8  # in doubles


def _type_wide_vector_request(typing_context: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        attributes = builder.function.attributes
        attributes.add("noinline")  # the caller's width would apply to an inlined body
        set.add(attributes, '"prefer-vector-width"="512"')  # llvmlite's `add` rejects strings
        return context.get_dummy_value()

    return types.none(), generate_code


# Call this in a `jit_kernel` whose loops are long. LLVM otherwise limits Intel processors to 256
# bits, which suits short loops. It has no effect on a processor without AVX-512.
prefer_wide_vectors = cast(Callable[[], None], intrinsic(_type_wide_vector_request))
