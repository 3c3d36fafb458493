"""Strategies by name, and the check that every answer of a strategy passes."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import PlainValidator, ValidationInfo

from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._placement.orders import ORDERS, Order
from hxalloc._support import plugins
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._support.schema import choose

Strategy = Callable[[Fabric, Ints, int, Generator], ArrayLike]
"""(fabric, free endpoints in ascending order, size, generator) -> endpoints in rank order."""

NAMES = (*ORDERS, "balanced")


def first_free(order: Order, machine: Fabric, free: Ints, size: int, rng: Generator) -> Ints:
    is_free = np.zeros(machine.endpoints, bool)
    is_free[free] = True
    endpoints = order(machine, rng)
    return endpoints[is_free[endpoints]][:size]


def _find_strategy(strategy: str | Strategy) -> Strategy:
    """The function behind an order's name, a `file.py:name` reference or a function."""
    if callable(strategy):
        return strategy
    if plugins.is_reference(strategy):
        loaded: Strategy = plugins.load(strategy)
        if not callable(loaded):
            raise InputError(f"{strategy} must be a function of (machine, free, size, rng)")
        return loaded
    return partial(first_free, ORDERS[choose("strategy", strategy, ORDERS)])


def check_strategy(value: str | Strategy, info: ValidationInfo) -> str | Strategy:
    if callable(value):
        return value
    if not plugins.is_reference(value):
        return choose("strategy", value, NAMES)
    reference = plugins.anchored(value, info)
    _find_strategy(reference)
    return reference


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
    """`size` of the `free` endpoints, in rank order. `quick` shortens the search of `balanced`."""
    if size > len(free):
        raise InputError(
            f"{size:,} ranks do not fit in the {len(free):,} free endpoints of {machine.topology}; "
            "ask for fewer"
        )
    if strategy == "balanced":
        from hxalloc._placement.balanced import balanced

        return balanced(machine, free, size, quick=quick)
    function, name = _find_strategy(strategy), plugins.label(strategy)
    with plugins.users_code(f"strategy {name!r}"):
        answer = function(machine.topology, free.copy(), size, rng)
        chosen = np.asarray(answer if isinstance(answer, np.ndarray) else list(answer))  # type: ignore[arg-type]
    if chosen.shape != (size,) or chosen.dtype.kind not in "iu":
        raise InputError(f"strategy {name!r} must return {size} endpoint ids, as whole numbers")
    if len(np.unique(chosen)) < size:
        raise InputError(f"strategy {name!r} returned an endpoint twice; each rank needs its own")
    taken = chosen[~np.isin(chosen, free)]
    if len(taken):
        hint = "; a node goes by its first adapter, as in `free`" * machine.has_several_adapters
        raise InputError(f"strategy {name!r} returned endpoint {taken[0]}, which is not free{hint}")
    return chosen.astype(np.int64)
