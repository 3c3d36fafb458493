"""A machine from its cabling and its forwarding tables, or from Slurm's view of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hxalloc._discover import dump as dump_file
from hxalloc._discover import machine_file
from hxalloc._discover.cables import Cables
from hxalloc._discover.dump import Cabling, parse_dump
from hxalloc._discover.hosts import find_adapters
from hxalloc._discover.recognition import Recognised, Recogniser
from hxalloc._discover.remarks import on_nodes, on_rails, on_routes, summary
from hxalloc._discover.routes import SubnetRoutes
from hxalloc._discover.slurm_tree import as_machine, read_tree
from hxalloc._network.fabric import Fabric
from hxalloc._network.hardware import Hardware
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine, by_node
from hxalloc._network.machine_file import read_names
from hxalloc._network.rerouting import rerouted
from hxalloc._network.routings import ANYWHERE, ENGINES, NAMED
from hxalloc._network.tables import read_tables
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import Readable, blame_file, numbered_lines
from hxalloc._support.schema import choose


@dataclass(frozen=True)
class Discovery:
    """What a dump shows. Give `machine` to `place` or `compare`, or `save` it as a machine file."""

    machine: Machine
    switches: dict[str, str] = field(repr=False)
    """The GUID and description of each switch, by its coordinates ("3,5") or a graph's id."""
    remarks: tuple[str, ...]
    """What was assumed or left out."""
    _keys: dict[str, Any] = field(default_factory=dict, repr=False)
    """Those of its file that `machine` does not hold."""
    _is_speed_given: bool = field(default=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The machine file's keys and values, with any forwarding tables inside."""
        return machine_file.as_document(self.machine) | self._keys

    def to_toml(self) -> str:
        """The machine file, with any forwarding tables inside."""
        return machine_file.as_toml(self.to_dict())

    def save(self, path: str | PathLike[str]) -> list[Path]:
        """Write the machine file, and any forwarding tables beside it. Returns their paths."""
        return machine_file.save(Path(path), self.to_dict(), sets_speed=self._is_speed_given)


def discover(
    dump: Readable,
    *,
    routing: str | None = None,
    only: str | Iterable[str] | None = None,
    tables: Readable | None = None,
    fail_slow: bool = False,
    link_gbps: float | None = None,
    taper: float | str | None = None,
    slurm_topology: str | None = None,
) -> Discovery:
    """Recover a machine from the output of `ibnetdiscover`, or from Slurm's topology.

    Neither tells the routing. Give the `tables` of a statically routed fabric, as
    `opensm-lfts.dump` or the output of `dump_fts`, or name its `routing`. `only` is a hostlist of
    the nodes to keep, which leaves out login and storage hosts. `fail_slow` counts the cables that
    run slower than their peers as failed. `link_gbps` is the speed of the usual adapter. Slurm
    does not tell the `taper` of its leaves, such as 2 or "2:1"; `slurm_topology` picks one of
    several in a topology.yaml. All files may be gzipped.
    """
    named = None if routing is None else choose("routing", routing, NAMED)
    if named == "tables" and tables is None:
        raise InputError('the routing "tables" needs them; give --tables opensm-lfts.dump')
    given = None if link_gbps is None else Hardware.parse({"link_gbps": link_gbps})
    with blame("only"):
        wanted = None if only is None else read_names(only)
    with blame_file(dump):
        lines = list(numbered_lines(dump, dump_file.MAX_DUMP_BYTES))
        remarks: list[str] = []
        if tree := read_tree(lines, slurm_topology, remarks):
            if tables is not None or fail_slow:
                raise InputError(
                    "Slurm's topology has no ports and no speeds; drop --tables and --fail-slow, "
                    "or give the output of `ibnetdiscover`"
                )
            machine = as_machine(tree, wanted, taper, given, remarks)
            _check_connected(machine.topology, machine.nodes, has_failed_slow=False)
            names = {str(at): each.name for at, each in machine.switches.items()}
            found = Discovery(
                machine, names, tuple(remarks), {"scaled_to_gbps": machine.units.link_gbps}
            )
        elif taper is not None or slurm_topology is not None:
            raise InputError(
                "--taper and --slurm-topology are for Slurm's topology, and this is none; drop them"
            )
        else:
            cabling = parse_dump(lines)
    if not tree:
        found = _from_cabling(cabling, dump, tables, wanted, given, fail_slow=fail_slow)
    fabric = found.machine.topology
    usual = "ecmp" if isinstance(fabric, HyperX) else "d-mod-k"  # the nearest to OpenSM's engines
    chosen = named or ("tables" if tables is not None else usual)
    _check_admitted(chosen, fabric)
    assumed = (
        f'The routing is not known, so the file assumes "{chosen}": fixed shortest paths, as '
        "subnet managers set up. The best placements depend on it: give the real routes with "
        "--tables, or --routing if the fabric adapts."
    )
    return replace(
        found,
        machine=rerouted(found.machine, chosen),
        remarks=(summary(found.machine), *found.remarks, *[assumed] * (not named and not tables)),
        _is_speed_given=given is not None,
    )


def _from_cabling(
    cabling: Cabling,
    dump: Readable,
    tables: Readable | None,
    only: list[str] | None,
    given: Hardware | None,
    *,
    fail_slow: bool,
) -> Discovery:
    on_hosts: list[str] = []
    with blame_file(tables):
        routes = None if tables is None else SubnetRoutes(tables, cabling)
    with blame_file(dump):
        adapters = find_adapters(cabling.adapters, only, on_hosts)
        cables = Cables(cabling, adapters, fail_slow=fail_slow)
        found = Recogniser(cabling, cables.usable, routes, chose=only is not None).recognise()
        laid = cables.lay(found)
        fabric, endpoints = laid.fabric, _endpoints(found)
        _check_connected(fabric, endpoints, has_failed_slow=bool(laid.failed))
    adapters = {name: found.nodes[name] for name in endpoints}
    labels = {guid: fabric.switch_label(found.ids[guid]) for guid in _by_id(found)}
    keys: dict[str, Any] = {"discovered_gbps": cables.link_gbps} if cables.link_gbps else {}
    forwarding = None
    if routes:
        with blame_file(tables):
            routes.check_last_hops(adapters)
            live = filter(found.cable, cabling.trunks)
            keys["tables"] = routes.stored(labels, live, adapters)
            ports = {at: switch.ports for at, switch in laid.switches.items()}
            forwarding = read_tables(keys["tables"], fabric.intact, endpoints, ports)
    nodes, named = by_node(endpoints) if "/" in next(iter(endpoints)) else (endpoints, {})
    machine = Machine(
        fabric,
        nodes,
        tables=forwarding,
        hardware=given or (Hardware(link_gbps=cables.link_gbps) if cables.link_gbps else None),
        adapter_names=named,
        adapter_gbps=cables.adapter_gbps(endpoints),
        switches=laid.switches,
    )
    remarks = (
        *found.remarks,
        *cables.remarks(laid, given),
        *on_rails(found.nodes, cabling),
        *on_nodes(machine, cabling, chose=only is not None),
        *on_hosts,
        *(on_routes(routes, adapters) if routes else ()),
    )
    return Discovery(
        machine, {at: cabling.name(guid) for guid, at in labels.items()}, remarks, keys
    )


def _check_admitted(routing: str, fabric: Fabric) -> None:
    if routing not in (*ANYWHERE, *ENGINES) and not isinstance(fabric, HyperX):
        raise InputError(
            f"the routing {routing!r} needs a HyperX, and this is {fabric}; "
            f"choose from: {', '.join(ANYWHERE)}"
        )


def _by_id(found: Recognised) -> list[str]:
    return sorted(found.ids, key=found.ids.__getitem__)


def _endpoints(found: Recognised) -> dict[str, int]:
    """Of each adapter, ascending."""
    free, endpoints = found.fabric.first_endpoints.tolist(), {}
    for name in sorted(found.nodes, key=lambda name: found.ids[found.nodes[name].switch.guid]):
        switch = found.ids[found.nodes[name].switch.guid]
        endpoints[name] = free[switch]
        free[switch] += 1
    return endpoints


def _check_connected(fabric: Fabric, nodes: Mapping[str, int], *, has_failed_slow: bool) -> None:
    islands = fabric.islands[fabric.switch_of(list(nodes.values()))]
    for apart in np.flatnonzero(islands != islands[0]):
        names = list(nodes)
        remedy = "drop --fail-slow" if has_failed_slow else "give the dump of one subnet"
        raise InputError(
            f"{'without its slow cables, ' * has_failed_slow}the fabric is cut in two: no path "
            f"joins {names[0]} and {names[apart]}; {remedy}, or name one part's nodes with --only"
        )
