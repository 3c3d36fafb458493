"""A machine: a fabric with nodes and a routing."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from hashlib import sha256
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from hxalloc._network.fabric import Fabric
from hxalloc._network.hardware import Hardware
from hxalloc._network.paths import NO_PEER
from hxalloc._network.router import Router
from hxalloc._network.routings import find_routing
from hxalloc._network.tables import ForwardingTables
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._support.schema import Table
from hxalloc._support.units import Units
from hxalloc.routing import Routing

_PortNumber = Annotated[int, Field(ge=0, le=10**9)]


class RealSwitch(Table):
    name: str = ""
    guid: str = ""
    ports: tuple[_PortNumber, ...] = ()
    """The numbers on its cables to other switches, in the order of the fabric's ports, as built."""
    node_ports: tuple[_PortNumber, ...] = ()
    """The numbers on the cables of its endpoints. In both lists, 0 is unknown."""

    @property
    def guid_number(self) -> int:
        """0 if it has none."""
        return int(self.guid, 16) if re.fullmatch("0x[0-9a-fA-F]{1,16}", self.guid) else 0


class PortNumbers(NamedTuple):
    """Those on the real switches; 0 where none is known."""

    cables: Ints
    """For each switch and port of the fabric."""
    adapters: Ints
    """For each endpoint."""


class PartFault(NamedTuple):
    name: str
    """Of a switch, a cable, a host or an adapter."""
    gbps: float
    """0 if it has failed."""


class Adapters(NamedTuple):
    endpoints: Ints
    """Of all that are live, node after node."""
    firsts: Ints
    """Where each node's begin, and then how many there are."""

    @classmethod
    def of(cls, endpoints: Ints, owners: Ints) -> "Adapters":
        order = owners.argsort(kind="stable")
        firsts = np.unique(owners[order], return_index=True)[1]
        return cls(endpoints[order], np.append(firsts, len(order)))

    @property
    def owners(self) -> Ints:
        """The node of each."""
        return self.endpoints[self.firsts[:-1]].repeat(np.diff(self.firsts))


def node_name(adapter: str) -> str:
    return adapter.partition("/")[0]


def nodes_of(adapter_names: dict[str, int]) -> dict[str, int]:
    """Each node at its first adapter, in ascending order of endpoints."""
    nodes: dict[str, int] = {}
    for name, endpoint in adapter_names.items():
        nodes.setdefault(node_name(name), endpoint)
    return dict(sorted(nodes.items(), key=lambda node: node[1]))


@dataclass(frozen=True)
class Machine:
    """A fabric with a routing. If it has `nodes`, jobs run only there.

    A node goes by the endpoint of its first live adapter, wherever one number stands for it.
    """

    topology: Fabric
    nodes: dict[str, int] = field(default_factory=dict, repr=False)
    """Each node's endpoint, in ascending order of endpoints."""
    routing: str | Routing = "omni-war"
    router: Router = field(default_factory=Router, repr=False)
    tables: ForwardingTables | None = field(default=None, repr=False)
    lost_nodes: frozenset[str] = field(default=frozenset(), repr=False)
    """Those that have failed, or whose switches have. They are not among the `nodes`."""
    hardware: Hardware | None = field(default=None, repr=False)
    adapter_names: dict[str, int] = field(default_factory=dict, repr=False)
    """The endpoint of each live adapter, as "node/adapter" in name order. Empty if none has one."""
    adapter_gbps: dict[int, float] = field(default_factory=dict, repr=False)
    """By endpoint, of those that differ from `link_gbps`."""
    switches: dict[int, RealSwitch] = field(default_factory=dict, repr=False)
    faults: tuple[PartFault, ...] = field(default=(), repr=False)
    described: "Machine | None" = field(default=None, repr=False, compare=False)
    """As it was before its `faults` and any new tables, if it has either."""
    remarks: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """On how those tables were made."""

    @cached_property
    def hardware_or_default(self) -> Hardware:
        return self.hardware or Hardware()

    @cached_property
    def units(self) -> Units:
        hardware = self.hardware_or_default
        return Units(hardware.link_gbps, hardware.packet_bytes, self.router.packet_flits)

    @property
    def static_routing(self) -> bool:
        return find_routing(self.routing).static

    @cached_property
    def endpoints(self) -> Ints:
        """Of the nodes, ascending."""
        return self.adapters.endpoints[self.adapters.firsts[:-1]]

    @cached_property
    def adapters(self) -> Adapters:
        if self.adapter_names:
            owners = [self.nodes[node_name(name)] for name in self.adapter_names]
            return Adapters.of(np.array(list(self.adapter_names.values())), np.array(owners))
        if self.nodes:
            return Adapters(np.array(list(self.nodes.values())), np.arange(len(self.nodes) + 1))
        live = self.topology.live_endpoints
        if self.topology.adapters == 1:
            return Adapters(live, np.arange(len(live) + 1))
        built = self.topology.node_endpoints
        is_live = np.isin(built, live)
        firsts = np.take_along_axis(built, is_live.argmax(axis=1, keepdims=True), axis=1)
        return Adapters.of(built[is_live], firsts.repeat(built.shape[1], axis=1)[is_live])

    @property
    def has_several_adapters(self) -> bool:
        return len(self.adapters.endpoints) > len(self.endpoints)

    @cached_property
    def beyond_packets(self) -> str:
        """What it has that only the flow model can represent, if anything."""
        if self.has_several_adapters:
            return "nodes with several adapters"
        fabric, usual = self.topology, self.units.link_gbps
        cables = np.unique(fabric.port_gbps(usual)) if fabric.has_own_speeds else ()
        speeds = {*cables, *self.adapter_gbps.values()}
        return "links of unlike speeds" if speeds - {usual, 0} else ""

    @cached_property
    def nodes_per_switch(self) -> int:
        """The most, counting each node at its first adapter."""
        if not self.has_several_adapters:
            return self.topology.concentration
        return int(np.bincount(self.topology.switch_of(self.endpoints)).max())

    @cached_property
    def digest(self) -> str:
        """Of its nodes and its tables."""
        tables = self.tables and self.tables.digest
        parts = self.nodes, self.adapter_names, self.adapter_gbps, tables
        return sha256(str(parts).encode()).hexdigest()

    @cached_property
    def port_numbers(self) -> PortNumbers:
        fabric, is_built = self.topology, self.topology.intact.peers != NO_PEER
        cables, adapters = np.zeros(is_built.shape, np.int64), np.zeros(fabric.endpoints, np.int64)
        for switch, real in self.switches.items():
            ports, endpoints = np.flatnonzero(is_built[switch]), fabric.endpoints_of(switch)
            cables[switch, ports[: len(real.ports)]] = real.ports[: len(ports)]
            adapters[endpoints[: len(real.node_ports)]] = real.node_ports[: len(endpoints)]
        return PortNumbers(cables, adapters)

    def without(self, endpoints: Container[int]) -> "Machine":
        """After the adapters at these endpoints have failed. A node lives on with its others."""
        live = {name: at for name, at in self.named_endpoints.items() if at not in endpoints}
        nodes, adapters = (nodes_of(live), live) if self.adapter_names else (live, {})
        lost = self.lost_nodes | (self.nodes.keys() - nodes.keys())
        return replace(self, nodes=nodes, adapter_names=adapters, lost_nodes=lost)

    @property
    def named_endpoints(self) -> dict[str, int]:
        """That of each live adapter, by its own name or else by its node's."""
        return self.adapter_names or self.nodes

    @cached_property
    def endpoint_names(self) -> dict[int, str]:
        return {endpoint: name for name, endpoint in self.named_endpoints.items()}

    @cached_property
    def _names(self) -> dict[int, str]:
        return {endpoint: name for name, endpoint in self.nodes.items()}

    def endpoints_of(self, names: Iterable[str]) -> Ints:
        """The endpoints of some nodes, in the order given."""
        try:
            return np.array([self.nodes[name] for name in names], np.int64)
        except KeyError as error:
            raise self._no_such_node(error.args[0]) from None

    def names_of(self, endpoints: ArrayLike) -> list[str]:
        """The nodes at some endpoints, in the order given."""
        return [self._names[endpoint] for endpoint in np.ravel(endpoints).tolist()]

    def _no_such_node(self, name: str) -> InputError:
        if name in self.lost_nodes:
            return InputError(f"the node {name!r} is on a failed switch or cable; leave it out")
        names = list(self.nodes)
        alike = [each for each in names if _loosely(each) == _loosely(name)]
        near = alike or get_close_matches(name, names[:4096], n=1, cutoff=0.85)
        hint = f"did you mean {near[0]!r}?" if near else f"its nodes are {names[0]} to {names[-1]}"
        return InputError(f"the machine has no node {name!r}; {hint}")


def _loosely(name: str) -> str:
    """A name without its letter case, domain and leading zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.lower().partition(".")[0])
