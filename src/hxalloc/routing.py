"""What a routing is written with. The built-in routings use nothing else.

A routing is a function of one :class:`Hop`. It is called once at each switch, except the
target's, when the packet reaches the head of its queue. It lists candidates with :func:`offer`
and :func:`offer_all`, and the router chooses among them. Numba compiles it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

__all__ = [
    "Hop",
    "Routing",
    "coordinate",
    "distance",
    "occupancy",
    "offer",
    "offer_all",
    "offer_dor",
    "random_below",
]

Coordinates = NDArray[Any]

_ALL = -1
_MAX_OFFERS = 1024


class Hop(Protocol):
    """A packet at a switch. Only the first ``dimensions`` entries of each array count."""

    state: int
    """Yours to read and set: 32 signed bits that travel with the packet, 0 at the source."""
    hops: int
    """Switch-to-switch hops made so far."""
    entry_dimension: int
    """The dimension of the last hop, or -1 at the source."""
    here: Coordinates
    source: Coordinates
    target: Coordinates
    dimensions: int
    sides: Coordinates
    switches: int
    deroute_penalty: int
    max_deroutes: int
    _strides: Coordinates
    _first_port: Coordinates
    _occupancy: NDArray[Any]
    _random: int
    _offered: int
    _offers: NDArray[Any]


@dataclass(frozen=True)
class Routing:
    """A routing function and what the router must know about it."""

    candidates: Callable[[Hop], None]
    classes: int | Callable[[int, int], int]
    """VC classes it needs: a number, or a function of (dimensions, max_deroutes)."""
    static: bool = False
    """True if a pair's path is fixed, so that placers should maximise ``bandwidth_dor``."""
    reads_occupancy: bool = False
    """True if it calls :func:`occupancy`, which the router then fills in at some cost."""
    classes_per_hop: int | None = None
    """The most classes that one call offers. Stating it saves memory on large machines."""

    @property
    def name(self) -> str:
        return getattr(self.candidates, "__name__", "routing").replace("_", "-")


def offer(hop: Hop, dimension: int, to: int, vc_class: int, penalty: int) -> None:
    """Offer the hop that sets one coordinate to ``to``. If offered twice, the cheaper holds."""
    if hop._offered < _MAX_OFFERS:
        entry = hop._offers[hop._offered]
        entry[0], entry[1], entry[2], entry[3] = dimension, to, vc_class, penalty
    hop._offered += 1


def offer_all(hop: Hop, dimension: int, vc_class: int, penalty: int) -> None:
    """Offer every hop along a dimension."""
    offer(hop, dimension, _ALL, vc_class, penalty)


def offer_dor(hop: Hop, switch: int, vc_class: int) -> bool:
    """Offer the dimension-order hop towards a switch id. False if the packet is there."""
    for dimension in range(hop.dimensions - 1, -1, -1):
        to = coordinate(hop, switch, dimension)
        if to != hop.here[dimension]:
            offer(hop, dimension, to, vc_class, 0)
            return True
    return False


def coordinate(hop: Hop, switch: int, dimension: int) -> int:
    """One coordinate of a switch id."""
    return int(switch // hop._strides[dimension] % hop.sides[dimension])


def distance(hop: Hop, one: Coordinates, other: Coordinates) -> int:
    """Minimal hops between two of ``hop.here``, ``hop.source`` and ``hop.target``."""
    unaligned = 0
    for dimension in range(hop.dimensions):
        unaligned += int(one[dimension] != other[dimension])
    return unaligned


def occupancy(hop: Hop, dimension: int, to: int) -> int:
    """Flits queued or awaiting credit on the port of a hop. Needs ``reads_occupancy=True``."""
    return int(hop._occupancy[hop._first_port[dimension] + to])


def random_below(hop: Hop, bound: int) -> int:
    """A random number in ``range(bound)``, driven by the scenario's seed."""
    hop._random = (int(hop._random) * 1664525 + 1013904223) & 0xFFFFFFFF
    return int(hop._random) * int(bound) >> 32
