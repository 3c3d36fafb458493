"""Hand compiled code a tree of named tuples as one pointer.

Numba would pass a `Sim` as some 400 separate words, to each of a hundred functions, and take twice
as long to compile them. Packed, it reads the same: `sim.state.links` loads an address and a length.
"""

from hashlib import sha256
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from hxalloc._support.arrays import address_of

_WORD = ir.IntType(64)


class Packed:
    """The leaves are integers, flags and flat arrays. It keeps the arrays alive."""

    def __init__(self, tree: Any) -> None:
        self.tree, self.words = tree, np.array(_words(tree), np.int64)
        self.address = address_of(self.words)


def _words(tree: tuple[Any, ...]) -> list[int]:
    words = []
    for value in tree:
        if isinstance(value, np.ndarray):
            words += [address_of(value), len(value)]
        elif isinstance(value, tuple):
            words += _words(value)
        else:
            words.append(value)
    return words


def _length(kind: Any) -> int:
    """In words."""
    if isinstance(kind, types.BaseTuple):
        return sum(map(_length, kind))
    return 2 if isinstance(kind, types.Array) else 1


class _PackedType(types.Type):  # type: ignore[misc]
    def __init__(self, tree: Any) -> None:
        self.tree = tree
        super().__init__(f"Packed{sha256(str(tree).encode()).hexdigest()[:12]}")


@typeof_impl.register(Packed)  # type: ignore[untyped-decorator]
def _type_of(packed: Packed, context: Any) -> _PackedType:
    return _PackedType(numba.typeof(packed.tree))


@register_model(_PackedType)
class _PackedModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, packed: _PackedType) -> None:
        super().__init__(manager, packed, _WORD.as_pointer())


@unbox(_PackedType)  # type: ignore[untyped-decorator]
def _unbox(packed: _PackedType, given: Any, context: Any) -> Any:
    number = context.pyapi.object_getattr_string(given, "address")
    address = context.pyapi.long_as_voidptr(number)
    context.pyapi.decref(number)
    return NativeValue(context.builder.bitcast(address, _WORD.as_pointer()))


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _PackedType

    def generic_resolve(self, packed: _PackedType, name: str) -> Any:
        kind = packed.tree[packed.tree.fields.index(name)]
        return _PackedType(kind) if isinstance(kind, types.BaseTuple) else kind


@lower_getattr_generic(_PackedType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, packed: _PackedType, first: Any, name: str) -> Any:
    index = packed.tree.fields.index(name)
    kind, offset = packed.tree[index], sum(map(_length, packed.tree.types[:index]))

    def word(number: int) -> Any:
        value = builder.load(builder.gep(first, [_WORD(offset + number)], inbounds=True))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it is read once
        return value

    if isinstance(kind, types.BaseTuple):
        return builder.gep(first, [_WORD(offset)], inbounds=True)
    if not isinstance(kind, types.Array):
        return context.cast(builder, word(0), types.int64, kind)
    empty = context.get_value_type(kind)(None)
    size = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    model, array, length = context.data_model_manager[kind], empty, word(1)
    data = builder.inttoptr(word(0), empty.type.elements[model.get_field_position("data")])
    for field, value in (("data", data), ("nitems", length), ("itemsize", size)):
        array = model.set(builder, array, value, field)
    for field, value in (("shape", length), ("strides", size)):
        array = builder.insert_value(array, value, [model.get_field_position(field), 0])
    return array


@intrinsic  # type: ignore[untyped-decorator]
def at_address(typing: Any, like: Any, address: Any) -> Any:
    """Another packed tree of the same type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], _WORD.as_pointer())

    return like(like, types.int64), emit
