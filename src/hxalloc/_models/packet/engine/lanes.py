"""Arithmetic on the 16 ports of a block at once.

Numba does not vectorise loops this short, so these few operations go straight to LLVM's portable
vector instructions. A flat array is read as rows of 16 unsigned lanes. Wherever a second operand
is a plain number, it stands for that number in every lane.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from hxalloc._models.compiled.elements import operation, pointer_to
from hxalloc._models.packet.constants import BLOCK

Lanes = Any
"""16 integers in a register."""

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_LANE_MASK = ir.IntType(BLOCK)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.IntType(lanes.dtype.bitwidth), BLOCK))


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    one = builder.insert_element(
        vector(ir.Undefined), builder.trunc(value, vector.element), _INT32(0)
    )
    return builder.shuffle_vector(one, one, ir.VectorType(_INT32, BLOCK)(None))


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _suffix(vector: Any) -> str:
    return f"v{BLOCK}i{vector.element.width}"


def _accessors(unit: int) -> tuple[Any, Any]:
    def pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, index = signature.args[0], builder.mul(arguments[1], _INT64(unit))
        first = pointer_to(context, builder, kind, arguments[0], index, checked=BLOCK)
        return builder.bitcast(first, context.get_value_type(_LanesType(kind.dtype)).as_pointer())

    @operation(lambda array, index: _LanesType(array.dtype))
    def read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(pointer(context, builder, signature, arguments), align=2)

    @operation(lambda array, index, lanes: types.void)
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], pointer(context, builder, signature, arguments), align=2)

    return read, write


load, store = _accessors(BLOCK)
"""A row of an array."""
load_from, store_from = _accessors(1)
"""The 16 elements from any index on."""


@operation(lambda array, value: _LanesType(array.dtype))
def filled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Lanes of the array's type, all with one value. -1 gives the largest."""
    return _spread(builder, arguments[1], context.get_value_type(signature.return_type))


def _lanewise(name: str) -> Any:
    @operation(lambda lanes, other: lanes)
    def apply(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        operands = arguments[0], _spread(builder, arguments[1], vector)
        if hasattr(builder, name):
            return getattr(builder, name)(*operands)
        return _call(builder, f"llvm.{name}.{_suffix(vector)}", vector, *operands)

    return apply


minimum = _lanewise("umin")
maximum = _lanewise("umax")
capped_sum = _lanewise("uadd.sat")
"""a + b, or the largest value if that overflows."""
excess = _lanewise("usub.sat")
"""max(a - b, 0)."""


def _define_operator(python_operator: Any, instruction: str) -> None:
    apply = _lanewise(instruction)

    def for_lanes(lanes, other):  # type: ignore[no-untyped-def]  # Numba compares signatures
        return (lambda lanes, other: apply(lanes, other)) if isinstance(lanes, _LanesType) else None

    overload(python_operator, jit_options={"forceinline": True})(for_lanes)


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")


@operation(lambda lanes: types.int64)
def lowest(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = arguments[0].type
    name = f"llvm.vector.reduce.umin.{_suffix(vector)}"
    return builder.zext(_call(builder, name, vector.element, arguments[0]), _INT64)


@operation(lambda lanes, other: types.int64)
def equal_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A bit for each lane in which the two are equal."""
    lanes, other = arguments
    equal = builder.icmp_unsigned("==", lanes, _spread(builder, other, lanes.type))
    return builder.zext(builder.bitcast(equal, _LANE_MASK), _INT64)


@operation(lambda bits, chosen, lanes: lanes)
def where(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`chosen` in the lanes whose bit is set, and `lanes` in the others."""
    bits, chosen, lanes = arguments
    mask = builder.bitcast(builder.trunc(bits, _LANE_MASK), ir.VectorType(ir.IntType(1), BLOCK))
    return builder.select(mask, _spread(builder, chosen, lanes.type), lanes)


@operation(lambda condition, one, other: types.int64)
def either(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`one if condition else other`, without the branch that the processor could not predict."""
    chosen = builder.select(*arguments)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@operation(lambda bits: types.int64)
def first_bit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], cgutils.true_bit)


@operation(lambda bits: types.int64)
def count_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@operation(lambda array, index: types.void)
def prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Start to load an element that will be needed soon. Any index is safe.

    If it can be written, this takes it away from other threads.
    """
    element = pointer_to(context, builder, signature.args[0], arguments[0], arguments[1], checked=0)
    address = builder.bitcast(element, cgutils.voidptr_t)
    to_write, keep, data_cache = _INT32(int(signature.args[0].mutable)), _INT32(3), _INT32(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_write, keep, data_cache)
