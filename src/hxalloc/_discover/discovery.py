"""A machine from its cabling and its forwarding tables, or from Slurm's view of it."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hxalloc._discover import dump as dump_file
from hxalloc._discover import saving
from hxalloc._discover.cables import Cables, real_switches
from hxalloc._discover.dump import Cabling, parse_dump
from hxalloc._discover.hosts import find_adapters
from hxalloc._discover.recognition import Recogniser
from hxalloc._discover.remarks import on_nodes, on_rails, summary
from hxalloc._discover.routes import SubnetRoutes
from hxalloc._discover.slurm_tree import Switch, as_fabric, read_tree
from hxalloc._network.fabric import Fabric
from hxalloc._network.faults import Faults, damaged
from hxalloc._network.hardware import Hardware
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine, read_names
from hxalloc._network.rerouting import rerouted
from hxalloc._network.routings import ANYWHERE, ENGINES, NAMED
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import Readable, blame_file, numbered_lines
from hxalloc._support.schema import choose

_Found = tuple[dict[str, Any], Machine, dict[str, str]]
"""A machine file, the machine in it, and the real name of each switch."""


@dataclass(frozen=True)
class Discovery:
    """What a dump shows. Give `machine` to `place` or `compare`, or `save` it as a machine file."""

    machine: Machine
    switches: dict[str, str] = field(repr=False)
    """The GUID and description of each switch, by its coordinates ("3,5") or a graph's id."""
    remarks: tuple[str, ...]
    """What was assumed or left out."""
    _document: dict[str, Any] = field(repr=False)
    _is_speed_given: bool = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The machine file's keys and values, with any forwarding tables inside."""
        return deepcopy(self._document)

    def to_toml(self) -> str:
        """The machine file, with any forwarding tables inside."""
        return saving.as_toml(self._document)

    def save(self, path: str | PathLike[str]) -> list[Path]:
        """Write the machine file, and any forwarding tables beside it. Returns their paths."""
        kept = saving.settings_in(Path(path))
        with blame(f"{path}: its `fail` or `slow` does not fit the new dump, so edit that first"):
            faults = Faults.parse({key: kept[key] for key in kept.keys() & Faults.model_fields})
            damaged(self.machine, faults.faults)
        return saving.save(Path(path), self._document, kept, sets_speed=self._is_speed_given)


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
    remarks: list[str] = []
    with blame_file(dump):
        lines = list(numbered_lines(dump, dump_file.MAX_DUMP_BYTES))
        tree = read_tree(lines, slurm_topology, remarks)
        if tree and (tables is not None or fail_slow):
            raise InputError(
                "Slurm's topology has no ports and no speeds; drop --tables and --fail-slow, "
                "or give the output of `ibnetdiscover`"
            )
        if not tree and (taper is not None or slurm_topology is not None):
            raise InputError(
                "--taper and --slurm-topology are for Slurm's topology, and this is none; drop them"
            )
        if tree:
            found = _from_tree(tree, wanted, taper, given, remarks)
        else:
            cabling = parse_dump(lines)
    if not tree:
        found = _from_cabling(cabling, dump, tables, wanted, given, remarks, fail_slow=fail_slow)
    document, machine, switches = found
    chosen = document["routing"] = named or ("tables" if tables else document["routing"])
    if chosen not in (*ANYWHERE, *ENGINES) and not isinstance(machine.topology, HyperX):
        raise InputError(
            f"the routing {chosen!r} needs a HyperX, and this is {machine.topology}; "
            f"choose from: {', '.join(ANYWHERE)}"
        )
    if not named and not tables:
        remarks.append(
            f'The routing is not known, so the file assumes "{chosen}": fixed shortest paths, as '
            "subnet managers set up. The best placements depend on it: give the real routes with "
            "--tables, or --routing if the fabric adapts."
        )
    told = summary(machine), *remarks
    return Discovery(rerouted(machine, chosen), switches, told, document, given is not None)


def _from_tree(
    tree: Mapping[str, Switch],
    only: list[str] | None,
    taper: float | str | None,
    given: Hardware | None,
    remarks: list[str],
) -> _Found:
    gbps = (given or Hardware()).link_gbps
    fabric, nodes, names = as_fabric(tree, only, taper, gbps, remarks)
    _check_connected(fabric, nodes, has_failed_slow=False)
    switches = {at: {"name": name} for at, name in enumerate(names)}
    hardware = given and {"link_gbps": gbps}
    document = saving.as_document(fabric, nodes, switches, hardware=hardware)
    return document, load_machine(document), {str(at): name for at, name in enumerate(names)}


def _from_cabling(
    cabling: Cabling,
    dump: Readable,
    tables: Readable | None,
    only: list[str] | None,
    given: Hardware | None,
    remarks: list[str],
    *,
    fail_slow: bool,
) -> _Found:
    on_hosts: list[str] = []
    with blame_file(tables):
        routes = None if tables is None else SubnetRoutes(tables, cabling)
    with blame_file(dump):
        adapters = find_adapters(cabling.adapters, only, on_hosts)
        cables = Cables(cabling, adapters, fail_slow=fail_slow)
        found = Recogniser(cabling, cables.usable, routes, chose=only is not None).recognise()
        fabric, trunks = cables.lay(found)
        homes = {name: found.ids[each.switch.guid] for name, each in found.nodes.items()}
        nodes = dict(sorted(homes.items(), key=lambda node: node[1]))
        _check_connected(fabric, nodes, has_failed_slow=fail_slow and bool(cables.slow_trunks))
    adapters = {name: found.nodes[name] for name in nodes}
    gbps = given.link_gbps if given else float(cables.link_gbps)
    document = saving.as_document(
        fabric,
        nodes,
        real_switches(cabling, found, trunks),
        hardware=gbps and {"link_gbps": gbps},
        adapter_gbps=cables.adapter_gbps(nodes),
        discovered_gbps=cables.link_gbps,
    )
    labels = {guid: fabric.switch_label(at) for guid, at in found.ids.items()}
    with blame_file(tables):
        if routes:
            routes.check_last_hops(adapters)
            document["tables"] = routes.stored(labels, trunks, adapters)
        machine = load_machine(document)
    remarks += (
        *found.remarks,
        *cables.remarks(given),
        *on_rails(found.nodes, cabling),
        *on_nodes(machine, cabling, chose=only is not None),
        *on_hosts,
        *(routes.remarks(adapters) if routes else ()),
    )
    return document, machine, {label: cabling.name(guid) for guid, label in labels.items()}


def _check_connected(fabric: Fabric, nodes: Mapping[str, int], *, has_failed_slow: bool) -> None:
    islands, names = fabric.islands[list(nodes.values())], list(nodes)
    for apart in np.flatnonzero(islands != islands[0]):
        remedy = "drop --fail-slow" if has_failed_slow else "give one subnet or rail"
        raise InputError(
            f"{'without its slow cables, ' * has_failed_slow}the fabric is cut in two: no path "
            f"joins {names[0]} and {names[apart]}; {remedy}, or name one part's nodes with --only"
        )
