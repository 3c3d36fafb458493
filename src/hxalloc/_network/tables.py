"""Forwarding tables, and the paths of all routings that choose by endpoint, without Numba.

The stored form keeps the real switches' port numbers; docs/machines.md describes it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from hxalloc._network.fabric import Fabric
from hxalloc._network.graph_routings import ecmp_number
from hxalloc._network.hostlist import expand
from hxalloc._network.paths import MAX_DISTANCE, NO_PEER, UNREACHABLE, Peers, hops_from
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
    ports: Peers = field(compare=False, repr=False)
    """A port of the fabric for each switch and target endpoint; NO_PEER where there is none."""


class Walk(NamedTuple):
    """One hop of the pairs that are still under way."""

    hops: int
    origin: Ints
    target: Ints
    at: Ints
    port: Ints


def follow(fabric: Fabric, ports: Peers, switches: Ints, targets: Ints) -> Iterator[Walk]:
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
    real_ports: Mapping[int, Sequence[int]],
) -> ForwardingTables:
    """The stored tables on a machine's fabric. Every node must reach every other."""
    stored = _StoredTables.parse(document)
    with blame("nodes"):
        columns = {name: column for column, name in enumerate(expand(stored.nodes))}
    with blame("switches"):
        tables = {fabric.read_switch(key): each for key, each in stored.switches.items()}
    for name in (name for name in nodes if name not in columns):
        raise InputError(f"no switch has an entry for the node {name!r}; {DUMP_AGAIN}")
    targets, wanted = np.array(list(nodes.values())), [columns[name] for name in nodes]
    ports = np.full((fabric.switches, fabric.endpoints), NO_PEER, np.int32)

    def named(switch: int) -> str:
        name = tables[switch].name if switch in tables else ""
        return f'switch "{fabric.switch_label(switch)}"{f", {name}," if name else ""}'

    def fault(switch: int, target: int) -> str:
        node = next(name for name, at in nodes.items() if at == target)
        real = tables[switch].forward[columns[node]] if switch in tables else NO_ENTRY
        if real == NO_ENTRY:
            return f"{named(switch)} has no entry for {node}"
        if ports[switch, target] == NO_PEER:
            return (
                f"{named(switch)} sends packets for {node} out of port {real}, which has no "
                "live cable to another switch"
            )
        return (
            f"packets for {node} go round in a loop: {named(switch)} sends them to "
            f"{named(fabric.peers[switch, ports[switch, target]])} and they come back"
        )

    for switch, table in tables.items():
        with blame(named(switch)):
            if len(table.forward) != len(columns):
                raise InputError(f"`forward` must have a port for each node; {DUMP_AGAIN}")
            ours = _our_ports(fabric, switch, table, real_ports.get(switch, ()))
            ports[switch, targets] = ours[table.forward][wanted]
    longest, sources = 0, np.unique(fabric.switch_of(targets))
    for hops, _, target, at, port in follow(fabric, ports, sources, targets):
        is_looping = hops > min(fabric.switches, MAX_DISTANCE)
        for pair in np.flatnonzero((port == NO_PEER) | is_looping):
            raise InputError(f"{fault(at[pair], target[pair])}; {DUMP_AGAIN}")
        longest = max(longest, hops)
    return ForwardingTables(sha256(ports.tobytes()).hexdigest(), longest, ports)


def _our_ports(fabric: Fabric, switch: int, table: _SwitchTable, order: Sequence[int]) -> Ints:
    """The fabric's port for each real one. Parallel cables pair up in this order, or by number."""
    ours, unpaired = np.full(NO_ENTRY + 1, NO_PEER), fabric.peers[switch].copy()
    places = {real: place for place, real in enumerate(order)}
    for real in sorted(table.ports, key=lambda real: (places.get(real, len(places)), real)):
        for port in np.flatnonzero(unpaired == fabric.read_switch(table.ports[real]))[:1]:
            ours[real], unpaired[port] = port, NO_PEER
    return ours


def follow_shortest(
    fabric: Fabric, origins: Ints, targets: Ints, seed: int | None = None
) -> Iterator[Walk]:
    """Those of `d-mod-k` from some switches or, with a `seed`, of `ecmp` from some endpoints."""
    starts = origins if seed is None else fabric.switch_of(origins)
    homes, home_of = np.unique(fabric.switch_of(targets), return_inverse=True)
    pairs = np.arange(fabric.switches)[:, None] * (fabric.switches + 1) + fabric.peers
    _, which, counts = np.unique(pairs.ravel(), return_inverse=True, return_counts=True)
    parallel = counts[which].reshape(pairs.shape)
    for home, distances in enumerate(hops_from(fabric.peers, homes).T):
        is_nearer = (distances[fabric.peers] < distances[:, None]) & (fabric.peers != NO_PEER)
        ways, ports = is_nearer.sum(axis=1), np.nonzero(is_nearer)[1]
        firsts, own = ways.cumsum() - ways, targets[home_of == home]
        origin, at = origins.repeat(len(own)), starts.repeat(len(own))
        target = np.tile(own, len(origins))
        digits = fabric.slots[target]
        hops = 0
        while (going := (distances[at] > 0) & (distances[at] < UNREACHABLE)).any():
            origin, target, at, digits = origin[going], target[going], at[going], digits[going]
            digits = np.where(distances[at] == 1, fabric.slots[target], digits)
            number = digits if seed is None else ecmp_number(seed, at, origin, target)
            rest, way = np.divmod(number, ways[at])
            port, hops = ports[firsts[at] + way], hops + 1
            digits = rest * parallel[at, port] + number % parallel[at, port]
            yield Walk(hops, origin, target, at, port)
            at = fabric.peers[at, port].astype(np.int64)
