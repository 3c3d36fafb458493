"""The forwarding tables that a machine has after faults, or under one of OpenSM's engines."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.faults import damaged
from hxalloc._network.machine import Machine, PartFault
from hxalloc._network.opensm import opensm_tables
from hxalloc._network.paths import NO_PEER, Peers
from hxalloc._network.routings import ENGINES
from hxalloc._network.tables import ForwardingTables, Walk, follow
from hxalloc._support.arrays import Flags
from hxalloc._support.errors import InputError, SimulationError, blame
from hxalloc.routing import Routing

_USUAL_ENGINES = ("ftree", "minhop", "updn", "opensm-dor", "dfsssp")
_AS_BEFORE = "The new tables are OpenSM's, whose engine {} gives the present ones."


def rerouted(
    machine: Machine, routing: str | Routing, faults: tuple[PartFault, ...] = ()
) -> Machine:
    """The machine with further faults, and the tables that this routing then needs."""
    described, faults = machine.described or machine, machine.faults + faults
    now, remarks = damaged(described, faults), list[str]()
    ports = None if now.tables is None else now.tables.ports
    is_broken = ports is not None and now.topology.is_damaged and not _reach_all(now, ports)
    if isinstance(routing, str) and routing in ENGINES:
        with blame(f"routing: {routing} needs OpenSM"):
            ports, remarks = _by_engine(now, routing)
    elif routing == "tables" and (is_broken or any(not each.gbps for each in faults)):
        ports, remarks = _after_failures(described, now)
    elif is_broken:
        ports = None
    elif not faults:
        return replace(described, routing=routing)
    return replace(
        now,
        routing=routing,
        tables=None if ports is None else _as_tables(now, ports),
        described=described,
        faults=faults,
        remarks=tuple(remarks),
    )


def _by_engine(machine: Machine, routing: str) -> tuple[Peers, list[str]]:
    used, ports = opensm_tables(machine, ENGINES[routing])
    if not _reach_all(machine, ports):
        raise InputError(f"its {used} leaves some nodes without a route here; choose minhop")
    fallback = f"The engine {routing} cannot route this fabric, so OpenSM fell back to {used}."
    return ports, [fallback] * (used != ENGINES[routing])


def _after_failures(described: Machine, now: Machine) -> tuple[Peers | None, list[str]]:
    """A dump does not name its engine. One that makes the very same tables is taken for it."""
    if described.tables is None or now.tables is None:
        return None, []
    own = described.tables.ports
    dumped = replace(described, topology=_as_dumped(described.topology, own))
    try:
        tried: set[str] = set()
        for routing in (each for each in _USUAL_ENGINES if each not in tried):
            used, ports = opensm_tables(dumped, ENGINES[routing])
            routing = routing if used == ENGINES[routing] else used
            tried.add(routing)
            if all((ports[hop.at, hop.target] == hop.port).all() for hop in _walks(dumped, own)):
                ports, remarks = _by_engine(now, routing)
                return ports, [_AS_BEFORE.format(routing), *remarks]
        why = (
            "None of OpenSM's usual engines gives the machine's own tables; "
            "to have OpenSM route it, name your engine as the routing"
        )
    except (InputError, SimulationError) as error:
        why = f"OpenSM gave no tables: {error}"
    assumed = "It is assumed that routes which survive stay, and broken ones take a shortest path."
    return _repaired(now, now.tables.ports), [f"{assumed} {why}."]


def _as_dumped(fabric: Fabric, ports: Peers) -> Fabric:
    """What the tables use had not failed when they were dumped."""
    built, (switch, target) = fabric.intact.peers, np.nonzero(ports != NO_PEER)
    used = switch * built.shape[1] + ports[switch, target]
    failed = np.flatnonzero((fabric.peers != built) & (built > np.arange(len(built))[:, None]))
    idle = failed[~np.isin(failed, used) & ~np.isin(fabric.opposites(failed), used)]
    return fabric.intact.without(zip(idle // built.shape[1], built.flat[idle], strict=True))


def _walks(machine: Machine, ports: Peers) -> Iterator[Walk]:
    """Those between all live adapters."""
    fabric, targets = machine.topology, machine.adapters.endpoints
    return follow(fabric, ports, np.unique(fabric.switch_of(targets)), targets)


def _next_switches(fabric: Fabric, ports: Peers) -> Peers:
    return np.where(ports == NO_PEER, NO_PEER, np.take_along_axis(fabric.peers, ports, axis=1))


def _arrives(machine: Machine, ports: Peers) -> Flags:
    """Whether the route from each switch to each live adapter is whole."""
    fabric, targets = machine.topology, machine.adapters.endpoints
    onward = _next_switches(fabric, ports[:, targets])
    arrives = np.arange(fabric.switches)[:, None] == fabric.switch_of(targets)
    while (more := (onward != NO_PEER) & np.take_along_axis(arrives, onward, 0) & ~arrives).any():
        arrives |= more
    return np.asarray(arrives)


def _reach_all(machine: Machine, ports: Peers) -> bool:
    sources = np.unique(machine.topology.switch_of(machine.adapters.endpoints))
    return bool(_arrives(machine, ports)[sources].all())


def _repaired(machine: Machine, ports: Peers) -> Peers:
    """An entry that must change takes the port with the fewest targets, of those that lead nearer.

    No loop can form: a hop either leads nearer, or is on a route that arrives.
    """
    fabric, targets = machine.topology, machine.adapters.endpoints
    ports, is_broken, homes = ports.copy(), ~_arrives(machine, ports), fabric.switch_of(targets)
    for switch in np.flatnonzero(is_broken.any(axis=1)):
        row, peers = ports[switch], fabric.peers[switch]
        loads = np.bincount(row[targets] + 1, minlength=len(peers) + 1)[1:]
        for target, home in zip(targets[is_broken[switch]], homes[is_broken[switch]], strict=True):
            left = fabric.hop_table[home]
            ways = np.flatnonzero((peers != NO_PEER) & (left[peers] < left[switch]))
            if len(ways) and row[target] not in ways:
                row[target] = ways[loads[ways].argmin()]
                loads[row[target]] += 1
    return ports


def _as_tables(machine: Machine, ports: Peers) -> ForwardingTables:
    ports = np.where(_next_switches(machine.topology, ports) == NO_PEER, NO_PEER, ports)
    longest = max((walk.hops for walk in _walks(machine, ports)), default=0)
    return ForwardingTables(sha256(ports.tobytes()).hexdigest(), longest, ports)
