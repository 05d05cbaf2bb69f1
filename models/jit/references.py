"""A numba extension type that passes a sampler's state by reference.

numba flattens a NamedTuple argument into every field of every array in it. For a sampler's state
that is thousands of arguments per call, which is slow to compile and to run. So a NamedTuple that
is defined in `SAMPLER_PACKAGE` and contains many arrays enters compiled code as one pointer with
the same attributes. Its arrays are borrowed references: an entry point must not return them.

numba's public `structref` is not used because its attribute access requires numba's runtime, so the
kernels would have to be compiled with reference counting. With the state in structrefs and counting
on in all kernels, a sweep of the multivariate sampler takes 7 to 14 times as long (numba 0.68).
"""

import hashlib
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from .caches import SAMPLER_PACKAGE

_MAX_ARRAYS_BY_VALUE = 3
_default_typeof = typeof_impl.dispatch(tuple)


class Reference(types.Type):
    """The numba type of a pointer to a NamedTuple of type `target`."""

    def __init__(self, target: Any) -> None:
        self.target = target
        # The full type name is kilobytes long, and would be mangled into every kernel's symbol.
        digest = hashlib.sha256(str(target).encode()).hexdigest()[:16]
        super().__init__(f"Reference({target.instance_class.__name__}, {digest})")

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def key(self) -> Any:
        return self.target


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Reference) -> None:
        super().__init__(
            manager, numba_type, manager.lookup(numba_type.target).get_value_type().as_pointer()
        )


def _count_arrays(numba_type: Any) -> int:
    if isinstance(numba_type, types.BaseTuple):
        return sum(map(_count_arrays, numba_type))
    return int(isinstance(numba_type, types.Array))


def _get_argument_type(numba_type: Any) -> Any:
    is_large = (
        isinstance(numba_type, types.BaseNamedTuple)
        and _count_arrays(numba_type) > _MAX_ARRAYS_BY_VALUE
    )
    return Reference(numba_type) if is_large else numba_type


@typeof_impl.register(tuple)
def _infer_tuple_type(value: tuple[Any, ...], context: Any) -> Any:
    numba_type = _default_typeof(value, context)
    if numba_type is None or not type(value).__module__.startswith(SAMPLER_PACKAGE):
        return numba_type
    members = [member.target if isinstance(member, Reference) else member for member in numba_type]
    return _get_argument_type(types.BaseTuple.from_types(members, type(value)))


def _iter_leaves(
    numba_type: Any, python_object: Any, pointer: Any, unboxer: Any
) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the numba type, Python object and native address of each leaf of a nested tuple."""
    if not isinstance(numba_type, types.BaseTuple):
        yield numba_type, python_object, pointer
        return
    for j, member in enumerate(numba_type):
        field = cgutils.gep_inbounds(unboxer.builder, pointer, 0, j)
        yield from _iter_leaves(
            member, unboxer.pyapi.tuple_getitem(python_object, j), field, unboxer
        )


@unbox(Reference)
def _unbox_reference(numba_type: Reference, state: Any, unboxer: Any) -> Any:
    """Unbox `state` into a struct on the stack, without incrementing its arrays' refcounts."""
    builder, failed, owned = unboxer.builder, cgutils.false_bit, []
    borrowing_api = unboxer.context.subtarget(enable_nrt=False).get_python_api(builder)
    pointer = cgutils.alloca_once(builder, unboxer.context.get_value_type(numba_type.target))
    for member, python_object, field in _iter_leaves(numba_type.target, state, pointer, unboxer):
        if isinstance(member, types.Array):
            status = borrowing_api.numba_array_adaptor(
                python_object, builder.bitcast(field, cgutils.voidptr_t)
            )
            failed = builder.or_(failed, cgutils.is_not_null(builder, status))
        else:
            native = unboxer.unbox(member, python_object)
            builder.store(native.value, field)
            failed = builder.or_(failed, native.is_error)
            owned.append((member, native))

    def release_owned() -> None:
        for member, native in owned:
            if native.cleanup:
                native.cleanup()
            unboxer.context.nrt.decref(builder, member, native.value)

    # An opaque copy of the pointer, so that no load through it can move above the stores.
    opaque = ir.FunctionType(pointer.type, [pointer.type])
    copy = builder.asm(opaque, "", "=r,0,~{memory}", [pointer], side_effect=True)
    return NativeValue(copy, failed, release_owned)


@infer_getattr
class _ReferenceAttributes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, numba_type: Reference, name: str) -> Any:
        fields = numba_type.target.fields
        return _get_argument_type(numba_type.target[fields.index(name)]) if name in fields else None


def _load_invariant(builder: Any, pointer: Any) -> Any:
    """Load each field with `invariant.load` metadata, so that LLVM can hoist it out of loops."""
    llvm_type = pointer.type.pointee
    if not isinstance(llvm_type, ir.Aggregate):
        value = builder.load(pointer)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    value = ir.Constant(llvm_type, ir.Undefined)
    for j in range(len(llvm_type)):
        element = _load_invariant(builder, cgutils.gep_inbounds(builder, pointer, 0, j))
        value = builder.insert_value(value, element, j)
    return value


@lower_getattr_generic(Reference)
def _lower_getattr(
    context: Any, builder: Any, numba_type: Reference, pointer: Any, name: str
) -> Any:
    index = numba_type.target.fields.index(name)
    member, field = numba_type.target[index], cgutils.gep_inbounds(builder, pointer, 0, index)
    if isinstance(_get_argument_type(member), Reference):
        return field
    value = _load_invariant(builder, field)
    if context.enable_nrt:
        context.nrt.incref(builder, member, value)
    return value
