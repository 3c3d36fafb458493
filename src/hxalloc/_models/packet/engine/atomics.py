"""The few operations by which threads agree. Each orders all the memory accesses around it."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hxalloc._models.compiled.elements import operation, pointer_to

_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def _word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return pointer_to(context, builder, signature.args[0], *arguments[:2])


@operation(lambda array, index: types.int64)
def read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load_atomic(_word(context, builder, signature, arguments), "acquire", 8)


@operation(lambda array, index, value: types.void)
def publish(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store_atomic(arguments[2], _word(context, builder, signature, arguments), "release", 8)


@operation(lambda array, index: types.int64)
def count_down(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Returns what is left."""
    word, one = _word(context, builder, signature, arguments), ir.IntType(64)(1)
    return builder.sub(builder.atomic_rmw("sub", word, one, "acq_rel"), one)


@operation(lambda array, index, value: types.boolean)
def step_from(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Add one to a word if it has this value. Of threads that try at once, one gets True."""
    word, value = _word(context, builder, signature, arguments), arguments[2]
    outcome = builder.cmpxchg(word, value, builder.add(value, value.type(1)), "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)


@operation(lambda: types.void)
def yield_core(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Let any other thread that waits for this core run."""
    kind = ir.FunctionType(ir.IntType(32), [])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])
