"""The HyperX: a fabric with coordinates."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from operator import ge, index, mul
from reprlib import repr as abridged
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._network.fabric import MAX_RADIX, Fabric, as_cables
from hxalloc._network.paths import NO_PEER, Peers
from hxalloc._support.arrays import Ints, unravelled
from hxalloc._support.errors import InputError

MAX_DIMENSIONS = 16


@dataclass(frozen=True, init=False)
class HyperX(Fabric):
    """A grid of switches, each cabled to all that differ from it in one coordinate.

    ``sides`` is most significant first, switch ids are row-major, and
    ``endpoint = switch * concentration + offset``. Concentration defaults to the shortest side.
    ``parallel_cables`` is a number, or one for each side. ``failed_cables`` holds pairs of switch
    ids; the counts below describe the intact fabric.
    """

    kind = "hyperx"
    sides: tuple[int, ...]
    parallel_cables: tuple[int, ...]

    def __init__(
        self,
        sides: Iterable[int],
        concentration: int | None = None,
        failed_cables: Iterable[tuple[int, int]] = (),
        *,
        parallel_cables: int | Iterable[int] = 1,
        failed_switches: Iterable[int] = (),
        cable_gbps: ArrayLike = (),
        slow_cables: Iterable[tuple[int, int, float]] = (),
        adapters: int = 1,
        rails: bool = False,
    ) -> None:
        if isinstance(sides, str):
            raise InputError(f"give the sides as numbers, such as [8, 8], not as {sides!r}")
        sides = tuple(map(index, sides))
        if not 1 <= len(sides) <= MAX_DIMENSIONS or min(sides) < 1:
            raise InputError(f"give 1 to {MAX_DIMENSIONS} sides, each 1 or more, such as [8, 8]")
        concentration = min(sides) if concentration is None else index(concentration)
        if concentration < 1:
            raise InputError(f"concentration is {concentration}; a switch needs 1 endpoint or more")
        widths, failed = _widths(parallel_cables, len(sides)), as_cables(failed_cables)
        vars(self).update(
            sides=sides,
            concentration=concentration,
            parallel_cables=widths,
            failed_cables=failed if max(widths) > 1 else frozenset(failed),
            failed_switches=tuple(sorted(set(map(index, failed_switches)))),
            cable_gbps=tuple(np.ravel(cable_gbps).tolist()),
            slow_cables=tuple((*sorted(ends), gbps) for *ends, gbps in slow_cables),
            adapters=adapters,
            rails=rails,
        )
        self.__post_init__()

    def _check_size(self) -> None:
        super()._check_size()
        self._check_limit("parallel cables", sum(self.parallel_cables), MAX_RADIX)

    def _shape(self) -> dict[str, Any]:
        widths = {"parallel_cables": list(self.parallel_cables)} if self.is_trunked else {}
        return {"sides": list(self.sides), "concentration": self.concentration, **widths}

    def _describe(self) -> str:
        distinct = set(self.parallel_cables)
        widths = distinct if len(distinct) == 1 else self.parallel_cables
        trunks = f" and {'x'.join(map(str, widths))} parallel cables" * self.is_trunked
        return f"{'x'.join(map(str, self.sides))} with concentration {self.concentration}{trunks}"

    # Counts, in closed form

    @property
    def dimensions(self) -> int:
        return len(self.sides)

    @cached_property
    def switches(self) -> int:
        return prod(self.sides)

    @property
    def endpoints(self) -> int:
        return self.switches * self.concentration

    @property
    def degree(self) -> int:
        """Ports of a switch that lead to other switches."""
        return sum(map(mul, self.sides, self.parallel_cables)) - sum(self.parallel_cables)

    @property
    def radix(self) -> int:
        return self.degree + self.concentration

    @property
    def wires(self) -> int:
        return self.switches * self.degree // 2

    @property
    def diameter(self) -> int:
        return sum(side > 1 for side in self.sides)

    @property
    def mean_distance(self) -> float:
        """Mean hops between two switches drawn at random, possibly the same."""
        return sum(1 - 1 / side for side in self.sides)

    @property
    def is_trunked(self) -> bool:
        return max(self.parallel_cables) > 1

    @property
    def has_like_lines(self) -> bool:
        """Whether every two switches in line were given one cable, as fast as an adapter."""
        return not (self.is_trunked or self.has_own_speeds)

    # Coordinates

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """What a step along each dimension adds to a switch id."""
        return tuple(prod(self.sides[axis + 1 :]) for axis in range(self.dimensions))

    def coordinates(self, switches: ArrayLike) -> Ints:
        """Coordinates of switches, along a new last axis."""
        return unravelled(np.asarray(switches, np.int64), self.sides)

    def switch_at(self, coordinates: ArrayLike) -> Ints:
        """Ids of switches whose coordinates run along the last axis."""
        return np.asarray(np.asarray(coordinates, np.int64) @ np.array(self.strides))

    def switch_address(self, switch: int) -> list[int]:
        steps = zip(self.strides, self.sides, strict=True)
        return [int(switch) // stride % side for stride, side in steps]

    def switch_label(self, switch: int) -> str:
        return ",".join(map(str, self.switch_address(switch)))

    def read_switch(self, given: object) -> int:
        """A number is an id. Coordinates are written as "3,5" or [3, 5]."""
        if isinstance(given, int | np.integer):
            return super().read_switch(given)
        text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
        parts = re.split(r"\s*[,;]\s*|\s+", text.strip("()[] "))
        if len(parts) != self.dimensions or not all(re.fullmatch("[0-9]{1,9}", p) for p in parts):
            raise InputError(
                f"{abridged(given)} is not a switch; give one coordinate for each side, "
                f'like "{self.switch_label(self.switches - 1)}"'
            )
        coordinates = [int(part) for part in parts]
        if any(map(ge, coordinates, self.sides)):
            raise InputError(
                f"switch {given!r} is outside the machine; coordinates start at 0, "
                f'and the last switch is "{self.switch_label(self.switches - 1)}"'
            )
        return sum(map(mul, coordinates, self.strides))

    # Ports

    @cached_property
    def first_ports(self) -> Ints:
        """The first port of each dimension, and then the number of ports.

        Each coordinate of a dimension has its parallel ports; those of the switch's own are empty.
        """
        return np.cumsum((0, *map(mul, self.sides, self.parallel_cables)))

    @cached_property
    def dor_ports(self) -> Ints:
        """The last side first."""
        by_dimension = np.split(np.arange(self.first_ports[-1]), self.first_ports[1:-1])
        return np.concatenate(by_dimension[::-1])

    def _cabling(self) -> Peers:
        switches = np.arange(self.switches, dtype=np.int32)[:, None]
        columns = []
        for side, stride, width in zip(self.sides, self.strides, self.parallel_cables, strict=True):
            steps = np.arange(side, dtype=np.int32).repeat(width) - switches // stride % side
            columns.append(np.where(steps, switches + steps * stride, NO_PEER))
        return np.hstack(columns)

    @cached_property
    def port_dimensions(self) -> Ints:
        return np.arange(self.dimensions).repeat(np.diff(self.first_ports))

    def _cable_classes(self) -> tuple[list[str], Ints]:
        return [f"the side of {side}" for side in self.sides], self.port_dimensions

    def cables_between(self, one: int, other: int) -> int:
        ends = self.switch_address(one), self.switch_address(other), self.parallel_cables
        widths = [width for here, there, width in zip(*ends, strict=True) if here != there]
        return widths[0] if len(widths) == 1 else 0

    # Distances

    @cached_property
    def severed(self) -> Ints:
        """A row for each two switches in line that no live cable joins any more."""
        lost = Counter(self.failed_cables)
        pairs = [cable for cable, count in lost.items() if count == self.cables_between(*cable)]
        for switch in self.failed_switches:
            pairs += [(switch, peer) for peer in self._built_peers[switch] if peer != NO_PEER]
        return np.array(sorted(set(as_cables(pairs))), np.int64).reshape(-1, 2)

    @property
    def has_all_lines(self) -> bool:
        """Whether coordinates still tell the distances."""
        return not len(self.severed)

    @property
    def is_surely_connected(self) -> bool:
        """It takes at least all the neighbours of one switch to cut a HyperX in two."""
        failures = len(self.failed_cables) + len(self.failed_switches)
        return failures < max(sum(self.sides) - self.dimensions, 1)

    def distance(self, sources: ArrayLike, targets: ArrayLike) -> Ints:
        """Hops between switches on the intact fabric. The arguments broadcast."""
        return np.asarray((self.coordinates(sources) != self.coordinates(targets)).sum(axis=-1))

    def hops(self, sources: ArrayLike, targets: ArrayLike) -> Ints:
        return (self.distance if self.has_all_lines else super().hops)(sources, targets)

    def reach(self, endpoints: Ints) -> tuple[int, float]:
        if self.has_all_lines and len(endpoints) == self.endpoints:
            return self.diameter, self.mean_distance
        return super().reach(endpoints)


def _widths(given: int | Iterable[int], dimensions: int) -> tuple[int, ...]:
    widths = tuple(map(index, given)) if isinstance(given, Iterable) else (index(given),)
    if len(set(widths)) == 1 and (len(widths) == 1 or widths[0] == 1):
        widths = widths[:1] * dimensions
    if len(widths) != dimensions or min(widths) < 1:
        raise InputError(
            f"`parallel_cables` is {list(widths)}; give one number, 1 or more, "
            f"or one for each of the {dimensions} sides"
        )
    return widths


def coordinate_grid(fabric: Fabric) -> HyperX | None:
    """The fabric, if its coordinates tell its distances. Fast paths start from here."""
    return fabric if isinstance(fabric, HyperX) and fabric.has_all_lines else None
