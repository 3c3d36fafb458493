"""What a routing is written with, the built-in ones too.

A routing is a function of one :class:`Hop`. It is called once at each switch, except the
target's, when the packet reaches the head of its queue. It offers ports as candidates, and the
router chooses among them. Numba compiles it.

The calls that take a port or a switch id work on every fabric. Those that take a dimension need
a HyperX.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

__all__ = [
    "Hop",
    "Routing",
    "coordinate",
    "distance",
    "hops_after",
    "hops_between",
    "occupancy",
    "offer",
    "offer_all",
    "offer_dor",
    "offer_port",
    "offer_ports",
    "offer_shortest",
    "peer",
    "port_occupancy",
    "random_below",
    "random_switch",
    "table_port",
    "target_slot",
]

Coordinates = NDArray[Any]

_MAX_OFFERS = 1024


class Hop(Protocol):
    """A packet at a switch."""

    state: int
    """Yours to read and set: 32 signed bits that travel with the packet, 0 at the source."""
    hops: int
    """Switch-to-switch hops made so far."""
    switch: int
    source_switch: int
    target_switch: int
    source_endpoint: int
    target_endpoint: int
    seed: int
    """The scenario's."""
    ports: int
    """Ports to other switches are numbered from 0 to below this. Some may have no live cable."""
    switches: int
    classes: int
    deroute_penalty: int
    max_deroutes: int

    dimensions: int
    """0 unless the fabric is a HyperX. Only so many entries of each array below count."""
    entry_dimension: int
    """The dimension of the last hop, or -1 at the source."""
    here: Coordinates
    source: Coordinates
    target: Coordinates
    sides: Coordinates

    _on_grid: bool  # coordinates tell the distances, so there is no table of them
    _strides: Coordinates
    _first_port: Coordinates
    _parallel: Coordinates
    _peers: Any
    _hops: Any
    _columns: Any
    _dor_ports: Any
    _forward: Any
    _slots: Any
    _hosts: Any
    _host_count: int
    _occupancy: NDArray[Any]
    _random: int
    _offered: int
    _offers: NDArray[Any]  # first port, the port after the last, class, penalty
    _off_grid: NDArray[Any]  # an offer whose coordinates do not exist


@dataclass(frozen=True)
class Routing:
    """A routing function and what the router must know about it."""

    candidates: Callable[[Hop], None]
    classes: int | Callable[[int, int], int]
    """VC classes it needs: a number, or a function of (diameter, max_deroutes).

    On a HyperX, the diameter given is at least the number of dimensions.
    """
    static: bool = False
    """True if a pair's path is fixed, so that placers should maximise ``bandwidth_dor``."""
    reads_occupancy: bool = False
    """True if it asks for a port's occupancy, which the router then fills in at some cost."""
    classes_per_hop: int | None = None
    """The most classes that one call offers. Stating it saves memory on large machines."""
    name: str = field(default="", compare=False)
    """What tables and figures call it; by default, its function's name."""

    def __post_init__(self) -> None:
        default = getattr(self.candidates, "__name__", "routing").replace("_", "-")
        object.__setattr__(self, "name", self.name or default)


# On any fabric


def peer(hop: Hop, port: int) -> int:
    """The switch behind a port, or -1 if no live cable is plugged in."""
    return _int_at(hop._peers, hop.switch, port)


def hops_between(hop: Hop, one: int, other: int) -> int:
    """The distance between two switch ids over live cables; 255 if there is no path."""
    if not hop._on_grid:
        return _byte_at(hop._hops, other, one if one < hop.switches else -1)  # a row may be longer
    unaligned = 0
    for dimension in range(hop.dimensions):
        unaligned += int(coordinate(hop, one, dimension) != coordinate(hop, other, dimension))
    return unaligned


def hops_after(hop: Hop, port: int, switch: int) -> int:
    """The distance to a switch id from behind a port, or from here if that has no live cable."""
    if not hop._on_grid:
        return _byte_at(hop._hops, switch, _int_at(hop._columns, hop.switch, port))
    reached = peer(hop, port)
    return hops_between(hop, reached if reached >= 0 else hop.switch, switch)


def offer_ports(hop: Hop, first: int, stop: int, vc_class: int, penalty: int) -> None:
    """Offer all ports in ``range(first, stop)``, as :func:`offer_port` does one."""
    if first < stop and hop._offered < _MAX_OFFERS:
        entry = hop._offers[hop._offered]
        entry[0], entry[1], entry[2], entry[3] = first, stop, vc_class, penalty
    hop._offered += int(first < stop)


def offer_port(hop: Hop, port: int, vc_class: int, penalty: int) -> None:
    """Offer a port. One without a live cable is ignored. If offered twice, the cheaper holds."""
    if 0 < hop._offered <= _MAX_OFFERS:
        last = hop._offers[hop._offered - 1]
        if last[1] == port and last[2] == vc_class and last[3] == penalty:
            last[1] += 1
            return
    offer_ports(hop, port, port + 1, vc_class, penalty)


def offer_shortest(hop: Hop, switch: int, vc_class: int, penalty: int) -> None:
    """Offer every port that leads nearer to a switch id."""
    if hop._on_grid:
        for dimension in range(hop.dimensions):
            to = coordinate(hop, switch, dimension)
            if to != hop.here[dimension]:
                offer(hop, dimension, to, vc_class, penalty)
        return
    left = hops_between(hop, hop.switch, switch)
    for port in range(hop.ports):
        if hops_after(hop, port, switch) < left:
            offer_port(hop, port, vc_class, penalty)


def offer_dor(hop: Hop, switch: int, vc_class: int) -> bool:
    """Offer the cables to the first neighbour on a shortest path to a switch id.

    On a HyperX the last side comes first, which is dimension order. False if the packet is there.
    """
    if hop._on_grid:
        for dimension in range(hop.dimensions - 1, -1, -1):
            to = coordinate(hop, switch, dimension)
            if to != hop.here[dimension]:
                offer(hop, dimension, to, vc_class, 0)
                return True
        return False
    left, chosen = hops_between(hop, hop.switch, switch), -1
    for turn in range(hop.ports):
        port = _int_at(hop._dor_ports, 0, turn)
        reached = peer(hop, port)
        if chosen < 0 <= reached and hops_between(hop, reached, switch) < left:
            chosen = reached
        if chosen >= 0:
            if reached != chosen:
                break
            offer_port(hop, port, vc_class, 0)
    return chosen >= 0


def table_port(hop: Hop) -> int:
    """The port that the machine's forwarding table gives for the target endpoint."""
    return _int_at(hop._forward, hop.switch, hop.target_endpoint)


def target_slot(hop: Hop) -> int:
    """The target endpoint's number if all switches that have endpoints had equally many."""
    return _int_at(hop._slots, 0, hop.target_endpoint)


def port_occupancy(hop: Hop, port: int) -> int:
    """Flits queued or awaiting credit on a port. Needs ``reads_occupancy=True``."""
    return int(hop._occupancy[port])


def random_below(hop: Hop, bound: int) -> int:
    """A random number in ``range(bound)``, driven by the scenario's seed."""
    hop._random = (int(hop._random) * 1664525 + 1013904223) & 0xFFFFFFFF
    return int(hop._random) * int(bound) >> 32


def random_switch(hop: Hop) -> int:
    """A random one of the switches that have endpoints."""
    return _int_at(hop._hosts, 0, random_below(hop, hop._host_count))


# On a HyperX


def offer(hop: Hop, dimension: int, to: int, vc_class: int, penalty: int) -> None:
    """Offer the cables of the hop that sets one coordinate to ``to``."""
    if 0 <= dimension < hop.dimensions and 0 <= to < hop.sides[dimension]:
        first = hop._first_port[dimension] + to * hop._parallel[dimension]
        offer_ports(hop, first, first + hop._parallel[dimension], vc_class, penalty)
    else:
        _offer_off_grid(hop, dimension, to, vc_class, penalty)


def offer_all(hop: Hop, dimension: int, vc_class: int, penalty: int) -> None:
    """Offer every hop along a dimension."""
    if 0 <= dimension < hop.dimensions:
        first, stop = hop._first_port[dimension], hop._first_port[dimension + 1]
        offer_ports(hop, first, stop, vc_class, penalty)
    else:
        _offer_off_grid(hop, dimension, 0, vc_class, penalty)


def coordinate(hop: Hop, switch: int, dimension: int) -> int:
    """One coordinate of a switch id."""
    return int(switch // hop._strides[dimension] % hop.sides[dimension])


def distance(hop: Hop, one: Coordinates, other: Coordinates) -> int:
    """In how many coordinates two of ``hop.here``, ``hop.source`` and ``hop.target`` differ."""
    unaligned = 0
    for dimension in range(hop.dimensions):
        unaligned += int(one[dimension] != other[dimension])
    return unaligned


def occupancy(hop: Hop, dimension: int, to: int) -> int:
    """The :func:`port_occupancy` of a hop; of parallel cables, that of the emptiest."""
    first = hop._first_port[dimension] + to * hop._parallel[dimension]
    least = port_occupancy(hop, first)
    for port in range(first + 1, first + hop._parallel[dimension]):
        if peer(hop, port) >= 0:
            least = min(least, port_occupancy(hop, port))
    return least


def _offer_off_grid(hop: Hop, dimension: int, to: int, vc_class: int, penalty: int) -> None:
    """The router refuses port -1, and then words its message from `_off_grid`."""
    entry = hop._off_grid
    entry[0], entry[1], entry[2], entry[3], entry[4] = 1, dimension, to, vc_class, penalty
    offer_ports(hop, -1, 0, 0, 0)


def _int_at(table: Any, row: int, column: int) -> int:
    """In compiled code, this and `_byte_at` find the table by its address."""
    return int(table[row, column])


def _byte_at(table: Any, row: int, column: int) -> int:
    return int(table[row, column])


def _in_registers(table: Any) -> Any:
    """Compiled code would otherwise read its address and shape again after every offer."""
    return table
