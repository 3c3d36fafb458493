"""The one model of a network: switches, ports, cables and endpoints, as tables."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import isqrt
from reprlib import repr as abridged
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._network import paths
from hxalloc._network.paths import NO_PEER, Hops, Peers
from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.errors import InputError

MAX_ENDPOINTS = 1 << 20
MAX_RADIX = 1024

Cable = tuple[int, int]
"""The switches at its ends, the lower first."""


def as_cables(pairs: Iterable[Iterable[int]]) -> tuple[Cable, ...]:
    return tuple(sorted((int(low), int(high)) for low, high in map(sorted, pairs)))


def port_table(switches: int, cables: Ints) -> Peers:
    """Each switch's peers in ascending order, from a row of two switches for each cable."""
    here, there = np.concatenate([cables, cables[:, ::-1]]).T
    order = np.lexsort((there, here))
    degrees = np.bincount(here, minlength=switches)
    table = np.full((switches, max(degrees.max(), 1)), NO_PEER, np.int32)
    table[np.arange(table.shape[1]) < degrees[:, None]] = there[order]
    return table


@dataclass(frozen=True, kw_only=True)
class Fabric(ABC):
    """Switches, the cables between them, and endpoints, which are numbered switch by switch.

    The counts and `distance` describe the fabric as built. `peers` and `hops` leave out what has
    failed. Each mention in `failed_cables` stands for one cable.
    """

    kind: ClassVar[str]
    failed_cables: Collection[Cable] = ()
    failed_switches: tuple[int, ...] = ()
    concentration: int
    """The most endpoints on one switch."""
    cable_gbps: tuple[float, ...] = ()
    """Of each class of cables that its kind has. By default, they are as fast as an adapter."""
    slow_cables: tuple[tuple[int, int, float], ...] = ()
    """Two switches, the lower first, and the speed of one cable between them."""
    adapters: int = 1
    """Of each node."""
    rails: bool = False

    # What a kind defines

    @property
    @abstractmethod
    def switches(self) -> int: ...

    @property
    @abstractmethod
    def radix(self) -> int:
        """The most ports that a switch has in use, those of endpoints included."""

    @abstractmethod
    def _shape(self) -> dict[str, Any]:
        """The keys of its kind, as files write them."""

    @abstractmethod
    def _cabling(self) -> Peers:
        """The switch behind each port, as built. Parallel cables have neighbouring ports."""

    @abstractmethod
    def _describe(self) -> str: ...

    @cached_property
    def endpoint_counts(self) -> Ints:
        """For each switch."""
        return np.full(self.switches, self.concentration)

    def _cable_classes(self) -> tuple[list[str], Ints | int]:
        """What the entries of `cable_gbps` are for, and the entry of each port."""
        return ["all cables"], 0

    def _port_widths(self) -> Floats:
        """How many cables the one at each port stands for."""
        return np.ones(self._built_peers.shape)

    # Checks

    def __post_init__(self) -> None:
        self._check_size()
        for switch in self.failed_switches:
            if not 0 <= switch < self.switches:
                raise InputError(f"{self.intact} has no switch {switch}")
        slow = Counter((low, high) for low, high, _ in self.slow_cables)
        for (low, high), mentions in (Counter(self.failed_cables) | slow).items():
            exists = 0 <= low < high < self.switches
            if not exists or mentions > self.cables_between(low, high):
                further = "further " * (exists and self.cables_between(low, high) > 0)
                raise InputError(
                    f"{self.intact} has no {further}cable between switches {low} and {high}"
                )
        if self.has_own_speeds:
            self._check_speeds()
        if self.adapters > 1:
            self._check_adapters()

    def _check_speeds(self) -> None:
        if not all(gbps > 0 for gbps in (*self.cable_gbps, *(c[2] for c in self.slow_cables))):
            raise InputError("give `cable_gbps` and `slow_cables` speeds above 0")
        names = self._cable_classes()[0]
        if len(self.cable_gbps) not in (0, 1, len(names)):
            each = f", or one each for {', '.join(names)}" * (len(names) > 1)
            raise InputError(
                f"cable_gbps: give one speed{each}, not a list of {len(self.cable_gbps)}"
            )

    def _check_adapters(self) -> None:
        counts = self.endpoint_counts[self.endpoint_counts > 0]
        total = len(counts) if self.rails else self.endpoints
        what = "switches with endpoints" if self.rails else "endpoints"
        if total % self.adapters:
            fewer = max(count for count in range(1, self.adapters) if total % count == 0)
            raise InputError(
                f"adapters: {self._adapters_text} do not divide the {total:,} {what} of "
                f"{self._describe()}; make those a multiple of {self.adapters}, or give "
                f"adapters = {fewer}"
            )
        if self.rails and np.ptp(counts.reshape(-1, self.adapters), axis=1).any():
            raise InputError(
                f"rails: each {self.adapters} switches in turn serve the same nodes, so give them "
                "equally many `endpoints`; or list each host's adapters in a machine file"
            )

    def _check_size(self) -> None:
        self._check_limit("endpoints", self.endpoints, MAX_ENDPOINTS)
        self._check_limit("ports per switch", self.radix, MAX_RADIX)

    def _check_limit(self, what: str, size: int, limit: int) -> None:
        if size > limit:
            raise InputError(
                f"{self} has {size:,} {what}, past the limit of {limit:,}; "
                "use a smaller shape or a lower concentration"
            )

    # Endpoints

    @cached_property
    def first_endpoints(self) -> Ints:
        """Each switch's lowest endpoint, and then the number of all endpoints."""
        return np.concatenate([[0], self.endpoint_counts.cumsum()])

    @cached_property
    def _endpoint_switches(self) -> Ints:
        return np.arange(self.switches).repeat(self.endpoint_counts)

    @property
    def endpoints(self) -> int:
        return int(self.first_endpoints[-1])

    def switch_of(self, endpoints: ArrayLike) -> Ints:
        """The switch that each endpoint is on."""
        return self._endpoint_switches[np.asarray(endpoints, np.int64)]

    def endpoints_of(self, switches: ArrayLike) -> Ints:
        """All endpoints of some switches, switch after switch."""
        switches = np.asarray(switches, np.int64).ravel()
        counts = self.endpoint_counts[switches]
        shifts = self.first_endpoints[switches] - (counts.cumsum() - counts)
        return np.asarray(shifts.repeat(counts) + np.arange(counts.sum()))

    @cached_property
    def slots(self) -> Ints:
        """Each endpoint's number if all switches that have any had equally many."""
        counts = self.endpoint_counts[self.endpoint_counts > 0]
        return np.flatnonzero(np.arange(self.concentration) < counts[:, None])

    @cached_property
    def live_endpoints(self) -> Ints:
        """Those that are not on a failed switch."""
        return np.flatnonzero(~np.isin(self._endpoint_switches, self.failed_switches))

    @cached_property
    def node_endpoints(self) -> Ints:
        """As built: a row for each node, with the endpoint of each of its adapters."""
        if not self.rails:
            return np.arange(self.endpoints).reshape(-1, self.adapters)
        groups = np.flatnonzero(self.endpoint_counts).reshape(-1, self.adapters)
        return np.column_stack([self.endpoints_of(rail) for rail in groups.T])

    # Cables

    @cached_property
    def _built_peers(self) -> Peers:
        return self._cabling()

    def cables_between(self, one: int, other: int) -> int:
        """How many cables were built between two switches."""
        return int(np.count_nonzero(self._built_peers[one] == other))

    @property
    def wires(self) -> int:
        """Cables between switches."""
        return int(np.count_nonzero(self._built_peers != NO_PEER)) // 2

    @cached_property
    def peers(self) -> Peers:
        """The switch behind each port of each switch; -1 where no live cable is plugged in."""
        if not self.is_damaged:
            return self._built_peers
        peers = self._built_peers.copy()
        for low, high in self.failed_cables:
            for here, there in ((low, high), (high, low)):
                peers[here, np.flatnonzero(peers[here] == there)[-1]] = NO_PEER
        peers[list(self.failed_switches)] = NO_PEER
        peers[np.isin(peers, self.failed_switches)] = NO_PEER
        return peers

    @cached_property
    def cables(self) -> Ints:
        """A row of two switches for each live cable, the lower first."""
        here, port = np.nonzero(self.peers > np.arange(self.switches)[:, None])
        return np.column_stack([here, self.peers[here, port]])

    def opposites(self, links: Ints) -> Ints:
        """The other direction of links that are numbered `switch * ports + port`.

        Parallel cables are in the same order at both ends.
        """
        built = self._built_peers
        here, port = np.divmod(links, built.shape[1])
        there = built[here, port].astype(np.int64)
        earlier = port - (built[here] == there[:, None]).argmax(axis=1)
        far_port = (built[there] == here[:, None]).argmax(axis=1) + earlier
        return np.asarray(there * built.shape[1] + far_port)

    def ports_to(self, here: int, there: int) -> Ints:
        """Those of the live cables from one switch to another."""
        return np.flatnonzero(self.peers[here] == there)

    @property
    def has_own_speeds(self) -> bool:
        """Whether any cable's speed is given, and so may differ from an adapter's."""
        return bool(self.cable_gbps or self.slow_cables)

    def port_gbps(self, default: float) -> Floats:
        """The speed behind each port of each switch; 0 where no live cable is plugged in."""
        speeds = np.take(self.cable_gbps or [default], self._cable_classes()[1], mode="clip")
        speeds, earlier = speeds * self._port_widths(), Counter[Cable]()
        for low, high, gbps in self.slow_cables:
            for here, there in ((low, high), (high, low)):
                ports = np.flatnonzero(self._built_peers[here] == there)
                speeds[here, ports[earlier[low, high] :][:1]] = gbps
            earlier[low, high] += 1
        return np.asarray(speeds * (self.peers != NO_PEER))

    @cached_property
    def dor_ports(self) -> Ints:
        """The ports in the order in which `dor` tries them."""
        return np.arange(self.peers.shape[1])

    # Failures

    @property
    def is_damaged(self) -> bool:
        return bool(self.failed_cables or self.failed_switches)

    @cached_property
    def intact(self) -> Self:
        """The same fabric without failures."""
        return replace(self, failed_cables=(), failed_switches=()) if self.is_damaged else self

    def without(self, cables: Iterable[Iterable[int]], switches: Iterable[int] = ()) -> Self:
        """The same fabric, after these cables and switches have failed too."""
        return replace(
            self,
            failed_cables=as_cables([*self.failed_cables, *cables]),
            failed_switches=tuple(sorted({*self.failed_switches, *map(int, switches)})),
        )

    # Distances

    @cached_property
    def islands(self) -> Ints:
        """For each switch, the lowest one that it can still reach."""
        return paths.islands(self.peers)

    @cached_property
    def hop_table(self) -> Hops:
        """Hops between any two switches, over live cables."""
        self._check_limit("switches to find paths among", self.switches, paths.MAX_SWITCHES)
        return paths.hops_from(self.peers, np.arange(self.switches))

    def hops(self, sources: ArrayLike, targets: ArrayLike) -> Ints:
        """Hops between switches over live cables; 255 without a path. The arguments broadcast."""
        ends = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
        return np.asarray(self.hop_table[ends], np.int64)

    def distance(self, sources: ArrayLike, targets: ArrayLike) -> Ints:
        """Hops between switches on the intact fabric. The arguments broadcast."""
        return self.intact.hops(sources, targets)

    def reach(self, endpoints: Ints) -> tuple[int, float]:
        """The longest and the mean number of hops between some endpoints, over live cables."""
        switches, counts = np.unique(self.switch_of(endpoints), return_counts=True)
        between = self.hop_table[np.ix_(switches, switches)]
        total = sum(int(row @ counts) * int(n) for row, n in zip(between, counts, strict=True))
        return int(between.max()), total / len(endpoints) ** 2

    @property
    def diameter(self) -> int:
        """The longest distance between two endpoints."""
        return self.intact.reach(np.arange(self.endpoints))[0]

    @property
    def mean_distance(self) -> float:
        """Mean hops between two endpoints drawn at random, possibly the same."""
        return self.intact.reach(np.arange(self.endpoints))[1]

    # Names

    def switch_label(self, switch: int) -> str:
        """A switch as machine files and messages name it."""
        return str(switch)

    def switch_address(self, switch: int) -> Any:
        """A switch as JSON results name it: its coordinates if it has any, else its id."""
        return int(switch)

    def read_switch(self, given: object) -> int:
        """The switch that a user's file names."""
        text = str(given).strip()
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) < self.switches):
            raise InputError(
                f"{abridged(given)} is not a switch; give an id from 0 to {self.switches - 1}"
            )
        return int(text)

    def rows(self) -> list[tuple[str, range]]:
        """The switches in titled rows, for pictures of a fabric without coordinates."""
        return self._wrapped(range(self.switches), max(isqrt(self.switches - 1) + 1, 8))

    @staticmethod
    def _wrapped(switches: range, width: int, title: str = "") -> list[tuple[str, range]]:
        rows = [switches[start : start + width] for start in range(0, len(switches), width)]
        return [(f"{title}{row[0]}" + f"-{row[-1]}" * (len(row) > 1), row) for row in rows]

    def to_dict(self) -> dict[str, Any]:
        """Its `topology` table, as files and JSON results write it."""
        table = self._shape() if self.kind == "hyperx" else {"kind": self.kind, **self._shape()}
        if self.cable_gbps:
            table["cable_gbps"] = list(self.cable_gbps)
        if self.slow_cables:
            table["slow_cables"] = [list(cable) for cable in self.slow_cables]
        if self.adapters > 1:
            table |= {"adapters": self.adapters, "rails": self.rails}
        if self.failed_cables:
            table["failed_cables"] = [list(cable) for cable in sorted(self.failed_cables)]
        if self.failed_switches:
            table["failed_switches"] = list(self.failed_switches)
        return table

    @property
    def _adapters_text(self) -> str:
        return f"{self.adapters} {'rails' if self.rails else 'adapters a node'}"

    def __str__(self) -> str:
        lost = (
            (len(self.failed_cables), "cable", "cables"),
            (len(self.failed_switches), "switch", "switches"),
        )
        counts = [f"{n:,} failed {one if n == 1 else many}" for n, one, many in lost if n]
        nodes = f", {self._adapters_text}" * (self.adapters > 1)
        return self._describe() + nodes + (f" ({' and '.join(counts)})" if counts else "")

    def __getstate__(self) -> dict[str, Any]:
        """A worker derives the tables again, sooner than they would reach it."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
