"""A machine from its file, or from what a flag or an argument says of its fabric."""

import os
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from reprlib import repr as abridged
from typing import Any

import numpy as np
from pydantic import Field

from hxalloc._network.fabric import Fabric
from hxalloc._network.faults import Faults
from hxalloc._network.hardware import Gbps, Hardware
from hxalloc._network.hostlist import expand, name_order
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine, RealSwitch, node_name, nodes_of
from hxalloc._network.rerouting import rerouted
from hxalloc._network.router import Router
from hxalloc._network.routings import RoutingField
from hxalloc._network.tables import ForwardingTables, read_tables
from hxalloc._network.topology import (
    Failures,
    Topology,
    check_connected,
    connected_fabric,
    parse_sides,
    read_cable,
)
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import Source, opened, read_packed_json
from hxalloc._support.schema import FORMAT_VERSION, FormatVersion, Seed, Table, as_key, by_key


class MachineFile(Faults):
    format_version: FormatVersion = FORMAT_VERSION
    routing: RoutingField = "omni-war"
    topology: Topology
    router: Router = Field(default_factory=Router)
    hardware: Hardware | None = None
    discovered_gbps: Gbps | None = None
    """What a dump gave for `link_gbps`. If that differs, it is the owner's, and is kept."""
    nodes: Any
    named_adapters: bool = False
    """Whether `nodes` lists adapters, as "node/adapter"."""
    adapter_gbps: dict[str, Gbps] = Field(default_factory=dict)
    switches: dict[Any, RealSwitch] = Field(default_factory=dict)
    failed_cables: Failures = ()
    failed_switches: Failures = ()
    tables: Any = None


def load_machine(source: Source | Machine) -> Machine:
    """The machine in a file or a mapping."""
    if isinstance(source, Machine):
        return source
    with opened(source) as (document, folder):
        if "jobs" in document:
            raise InputError("this is a scenario; a machine file has `nodes` in place of `jobs`")
        file = MachineFile.parse(lift_stray_keys(document), folder)
        fabric = _read_fabric(file)
        with blame("nodes"):
            named = _read_nodes(file.nodes, fabric)
            lost = set(fabric.endpoints_of(fabric.failed_switches).tolist())
            if lost.issuperset(named.values()):
                raise InputError("all of them are on failed switches; list fewer of those")
        machine = Machine(fabric, named, file.routing, file.router, hardware=file.hardware)
        if file.named_adapters or fabric.adapters > 1:
            adapters = {name: named[name] for name in sorted(named, key=name_order)}
            machine = replace(machine, nodes=nodes_of(adapters), adapter_names=adapters)
        machine = machine.without(lost)
        with blame("failed_cables" if fabric.failed_cables else "topology"):
            remedy = "give a [nodes] table that leaves out the switches that are cut off"
            check_connected(fabric, machine.adapters.endpoints, remedy)
        with blame("adapter_gbps"):
            speeds = _read_speeds(file.adapter_gbps, named)
        with blame("switches"):
            switches = {fabric.read_switch(key): each for key, each in file.switches.items()}
        machine = replace(machine, adapter_gbps=speeds, switches=switches)
        with blame("tables"):
            machine = replace(machine, tables=_read_tables(file.tables, folder, machine))
        return rerouted(machine, file.routing, file.faults)


def _read_speeds(given: Mapping[str, float], named: dict[str, int]) -> dict[int, float]:
    """A node's name stands for all its adapters."""
    endpoints = defaultdict(set)
    for name, endpoint in named.items() if given else ():
        endpoints[name].add(endpoint)
        endpoints[node_name(name)].add(endpoint)
    speeds: dict[int, float] = {}
    for hostlist, gbps in given.items():
        for name in expand(hostlist):
            if name not in endpoints:
                raise InputError(f"`nodes` has no {name!r}; name a node, or an adapter like n1/ib0")
            speeds |= dict.fromkeys(endpoints[name], gbps)
    return dict(sorted(speeds.items()))


def _read_fabric(file: MachineFile) -> Fabric:
    """Failures may stand at the top of a machine file. There, a single cable may be repeated."""
    table, cables, singles = file.topology, [], set()
    intact = table.build().intact
    for number, ends in enumerate(file.failed_cables):
        with blame(f"failed_cables[{number}]"):
            cable = read_cable(ends, intact)
        if cable not in singles:
            cables.append(cable)
        if intact.cables_between(*cable) == 1:
            singles.add(cable)
    failures = {
        "failed_cables": (*cables, *table.failed_cables),
        "failed_switches": (*file.failed_switches, *table.failed_switches),
    }
    return table.model_copy(update=failures).build()


def _read_tables(given: Any, folder: Path, machine: Machine) -> ForwardingTables | None:
    if given is None:
        if machine.routing == "tables":
            raise InputError('routing = "tables" needs this key; run `discover` with --tables')
        return None
    path = folder / given if isinstance(given, str) else None
    real_ports = {switch: each.ports for switch, each in machine.switches.items()}
    with blame(path):
        stored = read_packed_json(path) if path else given
        return read_tables(stored, machine.topology.intact, machine.named_endpoints, real_ports)


def lift_stray_keys(document: Mapping[str, Any]) -> dict[str, Any]:
    """TOML files a key under the table above it, where `nodes` or `routing` can mean nothing."""
    lifted = dict(document)
    for name, table in document.items():
        if not isinstance(table, Mapping) or as_key(name) in ("tables", "adapter_gbps", "slow"):
            continue
        stray = [key for key in table if as_key(key) in MachineFile.model_fields]
        lifted[name] = {key: value for key, value in table.items() if key not in stray}
        for key in stray:
            if key in lifted:
                raise InputError(f"the key {key!r} appears twice; remove the one under [{name}]")
            lifted[key] = table[key]
    return lifted


def _read_nodes(given: object, fabric: Fabric) -> dict[str, int]:
    """The endpoint of each name. The adapters of a node that names none are numbered."""
    read = _read_table if isinstance(given, Mapping) else _read_sequence
    names, places = read(given, fabric)
    if not names:
        raise InputError("no switch has a node; give each switch a hostlist")
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(
            f"{name!r} appears twice; a node has one place in the machine, unless "
            f"`named_adapters` is true and each is like {node_name(name)}/mlx5_0"
        )
    if (adapters := places.shape[1]) > 1:
        names = [f"{name}/{adapter}" for name in names for adapter in range(adapters)]
    return dict(zip(names, places.ravel().tolist(), strict=True))


def _places(fabric: Fabric, names: Iterable[str]) -> Ints:
    """A row of endpoints for each node; or for each adapter, if these are adapters' names."""
    if any("/" in name for name in names):
        return np.arange(fabric.endpoints)[:, None]
    return fabric.node_endpoints


def _read_sequence(given: Any, fabric: Fabric) -> tuple[list[str], Ints]:
    names = read_names(given)
    places = _places(fabric, names)
    if len(names) != len(places):
        room = "endpoints" if places.shape[1] == 1 else "places for nodes"
        raise InputError(
            f"this names {len(names):,} nodes, but {fabric} has {len(places):,} {room}; "
            "correct the hostlist or [topology] or, if switches are short of nodes, "
            f'give a [nodes] table with lines like "{fabric.switch_label(0)}" = "n[0-3]"'
        )
    return names, places


def _read_table(given: Any, fabric: Fabric) -> tuple[list[str], Ints]:
    names_at: dict[int, list[str]] = {}
    for key, hostlist in given.items():
        switch = fabric.read_switch(key)
        with blame(f"switch {key!r}"):
            if switch in names_at:
                raise InputError("it appears twice; put its nodes in one hostlist")
            names_at[switch] = read_names(hostlist)
    all_names = [name for switch in sorted(names_at) for name in names_at[switch]]
    places, taken = _places(fabric, all_names), list[int]()
    firsts = places[:, 0].searchsorted(fabric.first_endpoints)
    for switch, names in sorted(names_at.items()):
        rows = range(firsts[switch], firsts[switch + 1])
        if len(names) > len(rows):
            room = "endpoints; raise that, or correct the hostlist"
            if places.shape[1] > 1:
                room = "first adapters; list a node only there, or name adapters like n1/mlx5_0"
            raise InputError(
                f"switch {fabric.switch_label(switch)!r}: it has {len(names):,} nodes, "
                f"but [topology] gives it {len(rows)} {room}"
            )
        taken += rows[: len(names)]
    return all_names, places[taken]


def read_names(given: object) -> list[str]:
    """The names in a hostlist, or in a list of names and hostlists."""
    parts = [given] if isinstance(given, str | Mapping) else given
    if isinstance(parts, Iterable):
        texts = list(parts)
        if all(isinstance(text, str) for text in texts):
            return expand(",".join(texts))
    raise InputError(f'give a hostlist in quotes, like "n[000-511]", not {abridged(given)}')


_SUFFIX = re.compile(r"\.(toml|json)$", re.IGNORECASE)


class _FabricOfFile(Table):
    seed: Seed
    topology: Topology


def machine_from_topology(given: Any, concentration: int | None, seed: int) -> Machine:
    """From sides, a `topology` table (perhaps as inline TOML), or a file that has either."""
    # `Path.is_file` would fail on a table that is longer than a file's name may be.
    if isinstance(given, str) and not (os.path.isfile(given) or _SUFFIX.search(given)):  # noqa: PTH113
        if "=" not in given:
            return Machine(HyperX(parse_sides(given), concentration))
        given = _inline_table(given)
    if concentration is not None and isinstance(given, str | PathLike | Fabric):
        raise InputError("this machine has its own concentration; drop that option")
    if isinstance(given, str | PathLike):
        return _from_file(given, seed)
    table: Any = given if isinstance(given, Mapping | Fabric) else {"sides": given}
    if concentration is not None:
        table = {**table, "concentration": concentration}
    return Machine(connected_fabric(Topology.parse(table), seed))


def _inline_table(text: str) -> Any:
    try:
        return tomllib.loads(f"topology = {{{text.strip().strip('{}')}}}")["topology"]
    except tomllib.TOMLDecodeError:
        raise InputError(
            f"cannot read {text!r} as a topology; write it like "
            """'kind="fat-tree", children=[8], parents=[4]'"""
        ) from None


def _from_file(path: str | PathLike[str], seed: int) -> Machine:
    with opened(path) as (document, folder):
        keys = by_key(document)
        if (machine := keys.get("machine")) is not None:
            is_inline = isinstance(machine, Mapping)
            return load_machine(machine if is_inline else folder / Path(str(machine)).expanduser())
        if "jobs" in keys or "nodes" not in lift_stray_keys(keys):
            wanted = {key: keys[key] for key in keys.keys() & _FabricOfFile.model_fields}
            file = _FabricOfFile.parse({"seed": seed, **wanted})
            with blame("topology"):
                return Machine(connected_fabric(file.topology, file.seed))
    return load_machine(path)
