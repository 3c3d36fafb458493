"""Forwarding tables: the port by which each switch sends to each node.

The stored form keeps the real switches' port numbers; docs/machines.md describes it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hxalloc._network.fabric import Fabric
from hxalloc._network.hostlist import expand
from hxalloc._network.paths import MAX_DISTANCE, NO_PEER
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError, blame
from hxalloc._support.schema import FORMAT_VERSION, FormatVersion, Table

NO_ENTRY = 255
"""As in InfiniBand, whose ports are 1 to 254."""

DUMP_AGAIN = "dump the fabric and its tables again, one right after the other, and run `discover`"

_PAIRS_AT_ONCE = 1 << 20

_RealPort = Annotated[int, Field(ge=0, le=NO_ENTRY)]


class _SwitchTable(Table):
    name: str = ""
    ports: dict[_RealPort, str | int]
    forward: list[_RealPort]


class _StoredTables(Table):
    format_version: FormatVersion = FORMAT_VERSION
    nodes: str
    switches: dict[str, _SwitchTable]


@dataclass(frozen=True)
class ForwardingTables:
    digest: str
    longest_path: int = field(compare=False)
    ports: NDArray[np.int32] = field(compare=False, repr=False)
    """A port of the fabric for each switch and target endpoint; NO_PEER where there is none."""


class Walk(NamedTuple):
    """One hop of the pairs that are still under way."""

    hops: int
    origin: Ints
    target: Ints
    at: Ints
    port: Ints


def follow(
    fabric: Fabric, ports: NDArray[np.int32], switches: Ints, targets: Ints
) -> Iterator[Walk]:
    """Walk from each of some switches to each of some endpoints, many pairs at once."""
    for some in np.array_split(targets, -(-len(switches) * len(targets) // _PAIRS_AT_ONCE) or 1):
        origin, target = switches.repeat(len(some)), np.tile(some, len(switches))
        at, hops = origin, 0
        while (under_way := at != fabric.switch_of(target)).any():
            origin, target, at = origin[under_way], target[under_way], at[under_way]
            port, hops = ports[at, target].astype(np.int64), hops + 1
            yield Walk(hops, origin, target, at, port)
            at = fabric.peers[at, port].astype(np.int64)


def read_tables(
    document: Mapping[str, Any],
    fabric: Fabric,
    nodes: Mapping[str, int],
    real_ports: Mapping[int, Sequence[int]] | None = None,
) -> ForwardingTables:
    """The stored tables on a machine's fabric. Every node must reach every other.

    Parallel cables pair up with the fabric's in the order of `real_ports`, or else by number.
    """
    reader = _Reader(_StoredTables.parse(document), fabric, nodes, real_ports or {})
    digest = sha256(reader.ports.tobytes()).hexdigest()
    return ForwardingTables(digest, reader.longest_path(), reader.ports)


class _Reader:
    def __init__(
        self,
        stored: _StoredTables,
        fabric: Fabric,
        nodes: Mapping[str, int],
        real_ports: Mapping[int, Sequence[int]],
    ) -> None:
        self._fabric, self._nodes, self._real_ports = fabric, nodes, real_ports
        with blame("nodes"):
            self._columns = {name: column for column, name in enumerate(expand(stored.nodes))}
        with blame("switches"):
            self._tables = {fabric.read_switch(key): each for key, each in stored.switches.items()}
        for name in nodes:
            if name not in self._columns:
                raise InputError(f"no switch has an entry for the node {name!r}; {DUMP_AGAIN}")

    @cached_property
    def ports(self) -> NDArray[np.int32]:
        fabric, endpoints = self._fabric, list(self._nodes.values())
        columns = [self._columns[name] for name in self._nodes]
        ports = np.full((fabric.switches, fabric.endpoints), NO_PEER, np.int32)
        for switch, table in self._tables.items():
            with blame(self._name(switch)):
                if len(table.forward) != len(self._columns):
                    raise InputError(f"`forward` must have a port for each node; {DUMP_AGAIN}")
                ports[switch, endpoints] = self._our_ports(switch)[table.forward][columns]
        return ports

    def _our_ports(self, switch: int) -> Ints:
        """The fabric's port for each real one."""
        ours, unpaired = np.full(NO_ENTRY + 1, NO_PEER), self._fabric.peers[switch].copy()
        places = {real: place for place, real in enumerate(self._real_ports.get(switch, ()))}
        cabled = self._tables[switch].ports
        for real in sorted(cabled, key=lambda real: (places.get(real, len(places)), real)):
            for port in np.flatnonzero(unpaired == self._fabric.read_switch(cabled[real]))[:1]:
                ours[real], unpaired[port] = port, NO_PEER
        return ours

    def longest_path(self) -> int:
        targets = np.fromiter(self._nodes.values(), np.int64)
        switches = np.unique(self._fabric.switch_of(targets))
        longest = 0
        for hops, _, target, at, port in follow(self._fabric, self.ports, switches, targets):
            for pair in np.flatnonzero(port == NO_PEER):
                raise self._hole(int(at[pair]), int(target[pair]))
            longest = max(longest, hops)
            if hops > min(self._fabric.switches, MAX_DISTANCE):
                raise self._loop(int(at[0]), int(target[0]))
        return longest

    def _name(self, switch: int) -> str:
        name = self._tables[switch].name if switch in self._tables else ""
        return f'switch "{self._fabric.switch_label(switch)}"{f", {name}," if name else ""}'

    def _node(self, endpoint: int) -> str:
        return next(name for name, at in self._nodes.items() if at == endpoint)

    def _hole(self, switch: int, target: int) -> InputError:
        node, table = self._node(target), self._tables.get(switch)
        real = NO_ENTRY if table is None else table.forward[self._columns[node]]
        if real == NO_ENTRY:
            return InputError(f"{self._name(switch)} has no entry for {node}; {DUMP_AGAIN}")
        return InputError(
            f"{self._name(switch)} sends packets for {node} out of port {real}, which has no "
            f"live cable to another switch; {DUMP_AGAIN}"
        )

    def _loop(self, switch: int, target: int) -> InputError:
        following = int(self._fabric.peers[switch, self.ports[switch, target]])
        return InputError(
            f"packets for {self._node(target)} go round in a loop: {self._name(switch)} sends "
            f"them to {self._name(following)} and they come back; {DUMP_AGAIN}"
        )
