"""Strategies by name, and the check that every answer of a strategy passes."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import PlainValidator, ValidationInfo

from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._placement.orders import ORDERS
from hxalloc._support import plugins
from hxalloc._support.arrays import Array, Ints
from hxalloc._support.errors import InputError
from hxalloc._support.schema import choose

Strategy = Callable[[Fabric, Ints, int, Generator], ArrayLike]
"""(fabric, free endpoints in ascending order, size, generator) -> endpoints in rank order."""
_Own = str | Callable[..., Any]

NAMES = (*ORDERS, "balanced")


def own_function(value: _Own, info: ValidationInfo, arguments: str) -> _Own:
    """A user's function as it is, or a `file.py:name` that leads to one, with its whole path."""
    if not isinstance(value, str):
        return value
    reference = plugins.anchored(value, info)
    if not callable(plugins.load(reference)):
        raise InputError(f"{reference} must be a function of ({arguments})")
    return reference


def answer_of(function: _Own, name: str, *arguments: object) -> Array:
    """What such a function returns."""
    loaded = plugins.load(function) if isinstance(function, str) else function
    with plugins.users_code(name):
        answer = loaded(*arguments)
        return np.asarray(answer if isinstance(answer, np.ndarray) else list(answer))


def check_strategy(value: str | Strategy, info: ValidationInfo) -> str | Strategy:
    if callable(value) or plugins.is_reference(value):
        return own_function(value, info, "machine, free, size, rng")
    return choose("strategy", value, NAMES)


StrategyField = Annotated[str | Strategy, PlainValidator(check_strategy)]


def allocate(
    strategy: str | Strategy,
    machine: Machine,
    free: Ints,
    size: int,
    rng: Generator,
    *,
    quick: bool = False,
) -> Ints:
    """Endpoints in rank order, for a job that fits. `quick` shortens the search of `balanced`."""
    if strategy == "balanced":
        from hxalloc._placement.balanced import balanced

        return balanced(machine, free, size, quick=quick)
    if strategy in NAMES:
        order = ORDERS[str(strategy)](machine.topology, rng)
        return order[np.isin(order, free, kind="table")][:size]
    name = f"strategy {plugins.label(strategy)!r}"
    chosen = answer_of(strategy, name, machine.topology, free.copy(), size, rng)
    if chosen.shape != (size,) or chosen.dtype.kind not in "iu":
        raise InputError(f"{name} must return {size} endpoint ids, as whole numbers")
    if len(np.unique(chosen)) < size:
        raise InputError(f"{name} returned an endpoint twice; each rank needs its own")
    taken = chosen[~np.isin(chosen, free)]
    if len(taken):
        hint = "; a node goes by its first adapter, as in `free`" * machine.has_several_adapters
        raise InputError(f"{name} returned endpoint {taken[0]}, which is not free{hint}")
    return chosen.astype(np.int64)
