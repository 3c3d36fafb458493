"""A machine from the output of `ibnetdiscover`, and from its forwarding tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hxalloc._discover import machine_file
from hxalloc._discover.dump import Adapter, Cabling, Trunk, read_dump
from hxalloc._discover.hosts import find_hosts, named_like, some, some_hosts
from hxalloc._discover.lines import DumpSource, blame_file
from hxalloc._discover.recognition import Recognised, Recogniser
from hxalloc._discover.routes import SubnetRoutes
from hxalloc._discover.slow import SlowCables
from hxalloc._errors import InputError, blame
from hxalloc._network.fabric import Fabric
from hxalloc._network.hostlist import name_order
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import read_names
from hxalloc._network.routings import ANYWHERE, ROUTINGS
from hxalloc._network.tables import read_tables
from hxalloc._schema import choose

_ASSUMED_ROUTING = "omni-war"


@dataclass(frozen=True)
class Discovery:
    """What a dump shows. Give `machine` to `place` or `compare`, or `save` it as a machine file."""

    machine: Machine
    switches: dict[str, str] = field(repr=False)
    """The GUID and description of each switch, by its coordinates ("3,5") or a graph's id."""
    remarks: tuple[str, ...]
    """What was assumed or left out."""
    _tables: dict[str, Any] | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The machine file's keys and values, with any forwarding tables inside."""
        return machine_file.as_document(self.machine, self._tables)

    def to_toml(self) -> str:
        """The machine file, with any forwarding tables inside."""
        return machine_file.as_toml(self.to_dict(), self.switches)

    def save(self, path: str | PathLike[str]) -> list[Path]:
        """Write the machine file, and any forwarding tables beside it. Returns their paths."""
        return machine_file.save(Path(path), self.to_dict(), self.switches)


def discover(
    dump: DumpSource,
    *,
    routing: str | None = None,
    only: str | Iterable[str] | None = None,
    tables: DumpSource | None = None,
    fail_slow: bool = False,
) -> Discovery:
    """Recover a machine from the output of `ibnetdiscover`: a HyperX, or else a graph.

    A dump does not tell the routing. Give the `tables` of a statically routed fabric, as
    `opensm-lfts.dump` or the output of `dump_fts`, or name its `routing`. `only` is a hostlist of
    the nodes to keep, which leaves out login and storage hosts. `fail_slow` counts the cables that
    run slower than the rest as failed. Both dumps may be gzipped.
    """
    chosen = _choose_routing(routing, has_tables=tables is not None)
    with blame("only"):
        wanted = None if only is None else read_names(only)
    with blame_file(dump):
        cabling = read_dump(dump)
        hosts = find_hosts(cabling.adapters, wanted)
    with blame_file(tables):
        routes = None if tables is None else SubnetRoutes(tables, cabling)
    with blame_file(dump):
        slow = SlowCables(cabling, hosts.adapter_of)
        failed_trunks, cut_off = (slow.trunks, slow.nodes) if fail_slow else ([], {})
        usable = {name: each for name, each in hosts.adapter_of.items() if name not in cut_off}
        found = Recogniser(cabling, usable, routes, chose=only is not None).recognise()
        fabric = found.fabric.without(filter(None, map(found.cable, failed_trunks)))
        nodes = _endpoints(found)
        adapters = {name: found.nodes[name] for name in nodes}
        _check_connected(fabric, nodes, has_failed_slow=bool(failed_trunks))
    _check_admitted(chosen, fabric)
    labels = {guid: fabric.switch_label(found.ids[guid]) for guid in _by_id(found)}
    stored = forwarding = None
    if routes:
        with blame_file(tables):
            routes.check_last_hops(adapters)
            _check_unused(failed_trunks, routes, cabling, adapters)
            live = set(filter(found.cable, cabling.trunks)).difference(failed_trunks)
            stored = routes.stored(labels, live, adapters)
            forwarding = read_tables(stored, fabric, nodes)
    machine = Machine(fabric, nodes, chosen, tables=forwarding)
    remarks = (
        f"Found {'a HyperX of ' * isinstance(fabric, HyperX)}{fabric}, and {len(nodes):,} nodes.",
        *found.remarks,
        *slow.remarks(fail_slow),
        *_remarks_on_nodes(machine, cabling, chose=only is not None),
        *hosts.remarks,
        *_remarks_on_routing(routing, routes),
    )
    switches = {label: cabling.name(guid) for guid, label in labels.items()}
    return Discovery(machine, switches, remarks, stored)


def _choose_routing(routing: str | None, *, has_tables: bool) -> str:
    if routing is None:
        return "tables" if has_tables else _ASSUMED_ROUTING
    chosen = choose("routing", routing, ROUTINGS)
    if chosen == "tables" and not has_tables:
        raise InputError('the routing "tables" needs them; give --tables opensm-lfts.dump')
    return chosen


def _check_admitted(routing: str, fabric: Fabric) -> None:
    if routing not in ANYWHERE and not isinstance(fabric, HyperX):
        raise InputError(
            f"the routing {routing!r} needs a HyperX, and this is {fabric}; "
            f"choose from: {', '.join(ANYWHERE)}"
        )


def _by_id(found: Recognised) -> list[str]:
    return sorted(found.ids, key=found.ids.__getitem__)


def _endpoints(found: Recognised) -> dict[str, int]:
    names_on = defaultdict(list)
    for name, adapter in found.nodes.items():
        names_on[adapter.switch.guid].append(name)
    firsts = found.fabric.first_endpoints.tolist()
    return {
        name: endpoint
        for guid in _by_id(found)
        for endpoint, name in enumerate(names_on[guid], firsts[found.ids[guid]])
    }


def _check_connected(fabric: Fabric, nodes: Mapping[str, int], *, has_failed_slow: bool) -> None:
    islands = fabric.islands[fabric.switch_of(list(nodes.values()))]
    for apart in np.flatnonzero(islands != islands[0]):
        names = list(nodes)
        remedy = "drop --fail-slow" if has_failed_slow else "give the dump of one subnet"
        raise InputError(
            f"{'without its slow cables, ' * has_failed_slow}the fabric is cut in two: no path "
            f"joins {names[0]} and {names[apart]}; {remedy}, or name one part's nodes with --only"
        )


def _check_unused(
    failed: list[Trunk], routes: SubnetRoutes, cabling: Cabling, nodes: Mapping[str, Adapter]
) -> None:
    """We cannot know how the subnet manager would route round a cable, so we do not guess."""
    trunk_at = {plug: trunk for trunk in failed for plug in (trunk.one, trunk.other)}
    if use := routes.first_user(trunk_at, nodes):
        raise InputError(
            f"these tables send packets for {use[1]} over the slow cable "
            f"{cabling.name_trunk(trunk_at[use[0]])}, so it cannot count as failed. Drop "
            "--fail-slow to keep it at full speed, or drop --tables; or take the cable out of "
            "service, and dump the fabric and its new tables"
        )


def _remarks_on_nodes(machine: Machine, cabling: Cabling, *, chose: bool) -> Iterator[str]:
    fabric = machine.topology
    if not cabling.is_whole:
        yield "Some adapters have no record. If the dump is cut short, nodes may be missing."
    odd = machine.nodes.keys() - named_like(machine.nodes, machine.nodes)
    advice = "If those are login or storage hosts, name the compute nodes with --only."
    if odd and not chose and 2 * len(odd) < len(machine.nodes):
        yield f"Named unlike most nodes: {some_hosts(odd)}. {advice}"
        advice = ""
    if not isinstance(fabric, HyperX):
        return
    sizes = np.bincount(fabric.switch_of(machine.endpoints))
    if empty := fabric.switches - len(fabric.failed_switches) - np.count_nonzero(sizes):
        yield f"Switches without nodes: {empty:,}."
    usual = max(Counter(sizes[sizes > 0].tolist()).items(), key=lambda pair: pair[::-1])[0]
    if usual < fabric.concentration:
        crowded = some([f'"{fabric.switch_label(at)}"' for at, n in enumerate(sizes) if n > usual])
        more = f"The usual switch has {usual} nodes, but there are more on {crowded}. {advice}"
        yield more.strip()
    if list(machine.nodes) != sorted(machine.nodes, key=name_order):
        yield "Node names do not follow the cabling throughout; the file follows the cabling."


def _remarks_on_routing(routing: str | None, routes: SubnetRoutes | None) -> Iterator[str]:
    if routes and routes.unknown_switches:
        yield (
            f"The tables have switches that the dump lacks: {routes.unknown_switches:,}. "
            "No route between the nodes needs those, but check that both are of the same time."
        )
    if routing is None and not routes:
        yield (
            f'A dump does not tell the routing, so the file assumes "{_ASSUMED_ROUTING}", which '
            "adapts. If your routes are static, as OpenSM's are, give them with --tables: "
            "the best placements differ."
        )
