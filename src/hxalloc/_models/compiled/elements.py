"""Reading and writing flat arrays. Written as LLVM, these need no compiling for each kind."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM callable from Numba. `result` maps argument types."""

    def define(emit: Callable[..., Any]) -> Any:
        def typed(*given: Any) -> Any:
            arguments = [types.int64 if isinstance(t, types.Integer) else t for t in given]
            return result(*arguments)(*arguments), emit

        by_arity = {
            0: lambda typing: typed(),
            1: lambda typing, a: typed(a),
            2: lambda typing, a, b: typed(a, b),
            3: lambda typing, a, b, c: typed(a, b, c),
        }
        return intrinsic(by_arity[result.__code__.co_argcount])

    return define


def pointer_to(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, checked: int = 1
) -> Any:
    """Where bounds are checked, so many elements from the index on must exist."""
    model = context.data_model_manager[kind]
    if context.enable_boundscheck and checked:
        for each in (index, builder.add(index, ir.IntType(64)(checked - 1))):
            cgutils.do_boundscheck(context, builder, each, model.get(builder, array, "nitems"))
    return builder.gep(model.get(builder, array, "data"), [index], inbounds=bool(checked))


@operation(lambda array, index: array.dtype)
def at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`array[index]`, without the test for a negative index."""
    pointer = pointer_to(context, builder, signature.args[0], *arguments)
    return context.unpack_value(builder, signature.return_type, pointer)


@operation(lambda array, index, value: types.void if array.mutable else None)
def put(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    kind, _, given = signature.args
    value = context.cast(builder, arguments[2], given, kind.dtype)
    context.pack_value(
        builder, kind.dtype, value, pointer_to(context, builder, kind, *arguments[:2])
    )


def _reader(kind: Any, extend: str) -> Any:
    @operation(lambda address, index: types.int64)
    def read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.inttoptr(arguments[0], kind.as_pointer())
        return getattr(builder, extend)(
            builder.load(builder.gep(first, [arguments[1]])), ir.IntType(64)
        )

    return read


read_int = _reader(ir.IntType(32), "sext")
"""An element of the array of int32 at an address. A record cannot hold the array itself."""
read_byte = _reader(ir.IntType(8), "zext")


@operation(lambda address, record: types.void)
def call_routing(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Call the C function at an address. Passing a Numba function would defeat the disk cache."""
    address, record = arguments
    kind = ir.FunctionType(cgutils.voidptr_t, [record.type])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [record])
