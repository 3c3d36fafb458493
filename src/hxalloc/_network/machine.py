"""A machine: a fabric with node names and a routing. And the file that describes one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from hashlib import sha256
from itertools import compress
from pathlib import Path
from reprlib import repr as abridged
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from hxalloc._arrays import Ints
from hxalloc._errors import InputError, blame
from hxalloc._files import Source, opened, read_packed_json
from hxalloc._network.fabric import Fabric
from hxalloc._network.hardware import Hardware
from hxalloc._network.hostlist import expand
from hxalloc._network.router import Router
from hxalloc._network.routings import RoutingField, find_routing
from hxalloc._network.tables import ForwardingTables, read_tables
from hxalloc._network.topology import Failures, Topology, check_connected, read_cable
from hxalloc._schema import FORMAT_VERSION, FormatVersion, Table, as_key
from hxalloc._units import Units
from hxalloc.routing import Routing


@dataclass(frozen=True)
class Machine:
    """A fabric with a routing. If it has `nodes`, jobs run only there."""

    topology: Fabric
    nodes: dict[str, int] = field(default_factory=dict, repr=False)
    """Each node's endpoint, in ascending order of endpoints."""
    routing: str | Routing = "omni-war"
    router: Router = field(default_factory=Router, repr=False)
    tables: ForwardingTables | None = field(default=None, repr=False)
    lost_nodes: frozenset[str] = field(default=frozenset(), repr=False)
    """Those on failed switches. They are not among the `nodes`."""
    hardware: Hardware | None = field(default=None, repr=False)

    @property
    def units(self) -> Units:
        hardware = self.hardware or Hardware()
        return Units(hardware.link_gbps, hardware.packet_bytes, self.router.packet_flits)

    @property
    def static_routing(self) -> bool:
        return find_routing(self.routing).static

    @cached_property
    def endpoints(self) -> Ints:
        """Those that can hold a job, ascending."""
        if not self.nodes:
            return self.topology.live_endpoints
        return np.fromiter(self.nodes.values(), np.int64)

    @cached_property
    def digest(self) -> str:
        """Of its nodes and its tables."""
        return sha256(f"{self.nodes} {self.tables and self.tables.digest}".encode()).hexdigest()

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
            return InputError(f"the node {name!r} is on a failed switch; leave it out")
        names = list(self.nodes)
        alike = [each for each in names if _loosely(each) == _loosely(name)]
        near = alike or get_close_matches(name, names[:4096], n=1, cutoff=0.85)
        hint = f"did you mean {near[0]!r}?" if near else f"its nodes are {names[0]} to {names[-1]}"
        return InputError(f"the machine has no node {name!r}; {hint}")


def _loosely(name: str) -> str:
    """A name without its letter case, domain and leading zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.lower().partition(".")[0])


class MachineFile(Table):
    format_version: FormatVersion = FORMAT_VERSION
    routing: RoutingField = "omni-war"
    topology: Topology
    router: Router = Field(default_factory=Router)
    hardware: Hardware | None = None
    nodes: Any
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
            is_live = np.isin(list(named.values()), fabric.live_endpoints)
            nodes = dict(compress(named.items(), is_live))
            if not nodes:
                raise InputError("all of them are on failed switches; list fewer of those")
        with blame("failed_cables" if fabric.failed_cables else "topology"):
            remedy = "give a [nodes] table that leaves out the switches that are cut off"
            check_connected(fabric, np.array(list(nodes.values())), remedy)
        with blame("tables"):
            tables = _read_tables(file, folder, fabric, nodes)
        lost = frozenset(named.keys() - nodes.keys())
        return Machine(fabric, nodes, file.routing, file.router, tables, lost, file.hardware)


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


def _read_tables(
    file: MachineFile, folder: Path, fabric: Fabric, nodes: dict[str, int]
) -> ForwardingTables | None:
    if file.tables is None:
        if file.routing == "tables":
            raise InputError('routing = "tables" needs this key; run `discover` with --tables')
        return None
    if not isinstance(file.tables, str):
        return read_tables(file.tables, fabric, nodes)
    with blame(folder / file.tables):
        return read_tables(read_packed_json(folder / file.tables), fabric, nodes)


def lift_stray_keys(document: Mapping[str, Any]) -> dict[str, Any]:
    """TOML files a key under the table above it, where `nodes` or `routing` can mean nothing."""
    lifted = dict(document)
    for name, table in document.items():
        if not isinstance(table, Mapping) or as_key(name) == "tables":
            continue
        stray = [key for key in table if as_key(key) in MachineFile.model_fields]
        lifted[name] = {key: value for key, value in table.items() if key not in stray}
        for key in stray:
            if key in lifted:
                raise InputError(f"the key {key!r} appears twice; remove the one under [{name}]")
            lifted[key] = table[key]
    return lifted


def _read_nodes(given: object, topology: Fabric) -> dict[str, int]:
    read = _read_table if isinstance(given, Mapping) else _read_sequence
    nodes: dict[str, int] = {}
    for endpoint, name in read(given, topology):
        if name in nodes:
            raise InputError(f"{name!r} appears twice; a node has one place in the machine")
        nodes[name] = endpoint
    if not nodes:
        raise InputError("no switch has a node; give each switch a hostlist")
    return nodes


def _read_sequence(given: Any, topology: Fabric) -> Iterable[tuple[int, str]]:
    names = read_names(given)
    if len(names) != topology.endpoints:
        raise InputError(
            f"this names {len(names):,} nodes, but {topology} has {topology.endpoints:,} "
            "endpoints; correct the hostlist or [topology] or, if switches are short of nodes, "
            f'give a [nodes] table with lines like "{topology.switch_label(0)}" = "n[0-3]"'
        )
    return enumerate(names)


def _read_table(given: Any, topology: Fabric) -> Iterable[tuple[int, str]]:
    names_at: dict[int, list[str]] = {}
    for key, hostlist in given.items():
        switch = topology.read_switch(key)
        with blame(f"switch {key!r}"):
            if switch in names_at:
                raise InputError("it appears twice; put its nodes in one hostlist")
            names = names_at[switch] = read_names(hostlist)
            if len(names) > (room := topology.endpoint_counts[switch]):
                raise InputError(
                    f"it has {len(names):,} nodes, but [topology] gives it {room} endpoints; "
                    "raise that, or correct the hostlist"
                )
    for switch in sorted(names_at):
        yield from enumerate(names_at[switch], int(topology.first_endpoints[switch]))


def read_names(given: object) -> list[str]:
    """The names in a hostlist, or in a list of names and hostlists."""
    parts = [given] if isinstance(given, str | Mapping) else given
    if isinstance(parts, Iterable):
        texts = list(parts)
        if all(isinstance(text, str) for text in texts):
            return expand(",".join(texts))
    raise InputError(f'give a hostlist in quotes, like "n[000-511]", not {abridged(given)}')
