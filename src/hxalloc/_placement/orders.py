"""The paper's seven strategies. Each is an order of all the machine's endpoints."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.random import Generator

from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError

Order = Callable[[Fabric, Generator], Ints]


class UnsuitedShape(InputError):
    """The machine's shape does not admit a strategy. Comparisons leave it out, with a note."""


def as_hyperx(fabric: Fabric, strategy: str) -> HyperX:
    if not isinstance(fabric, HyperX):
        raise UnsuitedShape(
            f"{strategy} needs a HyperX; on a {fabric.kind}, choose from: "
            + ", ".join([name for name in ORDERS if name not in NEED_COORDINATES] + ["balanced"])
        )
    return fabric


def row(machine: Fabric, rng: Generator) -> Ints:
    return np.arange(machine.endpoints)


def full_spread(machine: Fabric, rng: Generator) -> Ints:
    endpoints = np.arange(machine.endpoints)
    offsets = endpoints - machine.first_endpoints[machine.switch_of(endpoints)]
    return offsets.argsort(kind="stable")


def diagonal_lines(machine: HyperX) -> Ints:
    """The machine's diagonals, one row of switch ids each."""
    sides = np.array(machine.sides)
    along = int(sides.argmin())
    everywhere = machine.coordinates(np.arange(machine.switches))
    starts = everywhere[everywhere[:, along] == 0]
    steps = np.arange(sides[along])
    return machine.switch_at((starts[:, None, :] + steps[None, :, None]) % sides)


def diagonal(machine: Fabric, rng: Generator) -> Ints:
    return machine.endpoints_of(diagonal_lines(as_hyperx(machine, "diagonal")))


def rectangular(fabric: Fabric, rng: Generator) -> Ints:
    machine = as_hyperx(fabric, "rectangular")
    if machine.dimensions != 2:
        raise UnsuitedShape(f"rectangular needs a 2D machine, and this one is {machine}")
    rows, columns = machine.sides
    area = min(machine.sides)
    shapes = [
        (high, wide)
        for high, wide in product(range(1, area + 1), repeat=2)
        if high >= wide and high * wide == area and rows % high == 0 and columns % wide == 0
    ]
    if not shapes:
        raise UnsuitedShape(
            f"rectangular needs upright blocks of {area} switches that tile the machine, "
            f"and none tiles {rows}x{columns}"
        )
    high, wide = shapes[0]
    grid = np.arange(machine.switches).reshape(rows // high, high, columns // wide, wide)
    return machine.endpoints_of(grid.transpose(0, 2, 1, 3))


def l_shape(fabric: Fabric, rng: Generator) -> Ints:
    machine = as_hyperx(fabric, "l-shape")
    if machine.dimensions != 2 or machine.sides[0] != machine.sides[1]:
        raise UnsuitedShape(f"l-shape needs a square 2D machine, and this one is {machine}")
    side = machine.sides[0]
    half = max(side // 2, 1)
    arms = np.array([(i, 0) if i < half else (0, i - half + 1) for i in range(side)])
    corners = np.arange(side)[:, None, None]
    return machine.endpoints_of(machine.switch_at((corners + arms) % side))


def random_switch(machine: Fabric, rng: Generator) -> Ints:
    return machine.endpoints_of(rng.permutation(machine.switches))


def random_endpoint(machine: Fabric, rng: Generator) -> Ints:
    return rng.permutation(machine.endpoints)


ORDERS: dict[str, Order] = {
    "row": row,
    "diagonal": diagonal,
    "full-spread": full_spread,
    "rectangular": rectangular,
    "l-shape": l_shape,
    "random-switch": random_switch,
    "random-endpoint": random_endpoint,
}
NEED_COORDINATES = ("diagonal", "rectangular", "l-shape")
