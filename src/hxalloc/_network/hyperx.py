"""The HyperX graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from operator import index

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._arrays import Ints
from hxalloc._errors import InputError

MAX_DIMENSIONS = 16
MAX_ENDPOINTS = 1 << 20
MAX_RADIX = 1024


@dataclass(frozen=True, init=False)
class HyperX:
    """A grid of switches, each cabled to all that differ from it in one coordinate.

    ``sides`` is most significant first, switch ids are row-major, and
    ``endpoint = switch * concentration + offset``. Concentration defaults to the shortest side.
    ``failed_cables`` holds pairs of switch ids; the counts below describe the intact fabric.
    """

    sides: tuple[int, ...]
    concentration: int
    failed_cables: frozenset[tuple[int, int]]

    def __init__(
        self,
        sides: Iterable[int],
        concentration: int | None = None,
        failed_cables: Iterable[tuple[int, int]] = (),
    ) -> None:
        if isinstance(sides, str):
            raise InputError(f"give the sides as numbers, such as [8, 8], not as {sides!r}")
        sides = tuple(map(index, sides))
        if not 1 <= len(sides) <= MAX_DIMENSIONS or min(sides) < 1:
            raise InputError(f"give 1 to {MAX_DIMENSIONS} sides, each 1 or more, such as [8, 8]")
        concentration = min(sides) if concentration is None else index(concentration)
        if concentration < 1:
            raise InputError(f"concentration is {concentration}; a switch needs 1 endpoint or more")
        cables = frozenset((int(min(ends)), int(max(ends))) for ends in failed_cables)
        object.__setattr__(self, "sides", sides)
        object.__setattr__(self, "concentration", concentration)
        object.__setattr__(self, "failed_cables", cables)
        self._check_size()
        if cables:
            self._check_cables(np.array(sorted(cables)))

    def _check_cables(self, cables: Ints) -> None:
        inside = cables.clip(0, self.switches - 1)
        exists = (inside == cables).all(axis=1) & (self.distance(*inside.T) == 1)
        for low, high in cables[~exists]:
            raise InputError(f"{self} has no cable between switches {low} and {high}")

    def _check_size(self) -> None:
        for what, size, limit in (
            ("endpoints", self.endpoints, MAX_ENDPOINTS),
            ("ports per switch", self.radix, MAX_RADIX),
        ):
            if size > limit:
                raise InputError(
                    f"{self} has {size:,} {what}, past the limit of {limit:,}; "
                    "use smaller sides or a lower concentration"
                )

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.sides))} with concentration {self.concentration}"

    @property
    def dimensions(self) -> int:
        return len(self.sides)

    @property
    def switches(self) -> int:
        return prod(self.sides)

    @property
    def endpoints(self) -> int:
        return self.switches * self.concentration

    @property
    def degree(self) -> int:
        """Ports of a switch that lead to other switches."""
        return sum(side - 1 for side in self.sides)

    @property
    def radix(self) -> int:
        return self.degree + self.concentration

    @property
    def wires(self) -> int:
        """Cables between switches."""
        return self.switches * self.degree // 2

    @property
    def diameter(self) -> int:
        return sum(side > 1 for side in self.sides)

    @property
    def mean_distance(self) -> float:
        """Mean hops between two switches drawn at random, possibly the same."""
        return sum(1 - 1 / side for side in self.sides)

    @property
    def intact(self) -> "HyperX":
        """The same machine without failed cables."""
        return HyperX(self.sides, self.concentration)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """What a step along each dimension adds to a switch id."""
        return tuple(prod(self.sides[axis + 1 :]) for axis in range(self.dimensions))

    def coordinates(self, switches: ArrayLike) -> Ints:
        """Coordinates of switches, along a new last axis."""
        return np.stack(np.unravel_index(np.asarray(switches, np.int64), self.sides), axis=-1)

    def switch_at(self, coordinates: ArrayLike) -> Ints:
        """Ids of switches whose coordinates run along the last axis."""
        return np.asarray(np.asarray(coordinates, np.int64) @ np.array(self.strides))

    def endpoints_of(self, switches: ArrayLike) -> Ints:
        """All endpoints of some switches, switch after switch."""
        first = np.asarray(switches, np.int64).reshape(-1, 1) * self.concentration
        return (first + np.arange(self.concentration)).ravel()

    def distance(self, sources: ArrayLike, targets: ArrayLike) -> Ints:
        """Hops between switches on the intact fabric. The arguments broadcast."""
        return np.asarray((self.coordinates(sources) != self.coordinates(targets)).sum(axis=-1))


def topology_table(machine: HyperX) -> dict[str, object]:
    """The machine as files and JSON output write it."""
    return {"sides": list(machine.sides), "concentration": machine.concentration}
