"""The machine file: a HyperX, its routing, its nodes' names and its failed cables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from operator import ge, mul, ne
from reprlib import repr as abridged
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from hxalloc._arrays import Ints
from hxalloc._errors import InputError, blame
from hxalloc._files import Source, opened
from hxalloc._network.hostlist import expand
from hxalloc._network.hyperx import HyperX
from hxalloc._network.routings import RoutingField, find_routing
from hxalloc._scenarios.schema import FORMAT_VERSION, FormatVersion, Router, Topology
from hxalloc._schema import Table, as_key
from hxalloc.routing import Routing


@dataclass(frozen=True)
class Machine:
    """A HyperX whose endpoints have names. A switch may be short of nodes."""

    topology: HyperX
    nodes: dict[str, int] = field(repr=False)
    """Each node's endpoint, in ascending order of endpoints."""
    routing: str | Routing = "omni-war"
    router: Router = field(default_factory=Router, repr=False)

    @property
    def static_routing(self) -> bool:
        return find_routing(self.routing).static

    @cached_property
    def endpoints(self) -> Ints:
        """The endpoints that have a node, ascending."""
        return np.fromiter(self.nodes.values(), np.int64)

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
    nodes: Any
    failed_cables: tuple[Any, ...] = ()


def load_machine(source: Source | Machine) -> Machine:
    """The machine in a file or a mapping."""
    if isinstance(source, Machine):
        return source
    with opened(source) as (document, folder):
        if "jobs" in document:
            raise InputError("this is a scenario; a machine file has `nodes` in place of `jobs`")
        file = MachineFile.parse(_lift_stray_keys(document), folder)
        intact = file.topology.build()
        given = document.get("topology")
        cables = list(given.failed_cables) if isinstance(given, HyperX) else []
        for number, ends in enumerate(file.failed_cables):
            with blame(f"failed_cables[{number}]"):
                cables.append(_read_cable(ends, intact))
        topology = HyperX(intact.sides, intact.concentration, cables)
        with blame("nodes"):
            machine = Machine(topology, _read_nodes(file.nodes, intact), file.routing, file.router)
        with blame("failed_cables"):
            _check_connected(machine)
        return machine


def _lift_stray_keys(document: Mapping[str, Any]) -> dict[str, Any]:
    """TOML files a key under the table above it, where `nodes` or `routing` can mean nothing."""
    lifted = dict(document)
    for name, table in document.items():
        if not isinstance(table, Mapping):
            continue
        stray = [key for key in table if as_key(key) in MachineFile.model_fields]
        lifted[name] = {key: value for key, value in table.items() if key not in stray}
        for key in stray:
            if key in lifted:
                raise InputError(f"the key {key!r} appears twice; remove the one under [{name}]")
            lifted[key] = table[key]
    return lifted


def switch_label(topology: HyperX, switch: int) -> str:
    """A switch as machine files name it: `3,5`."""
    steps = zip(topology.strides, topology.sides, strict=True)
    return ",".join(str(switch // stride % side) for stride, side in steps)


def _read_coordinates(given: object, topology: HyperX) -> list[int]:
    """A switch's coordinates, written as "3,5" or [3, 5]."""
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    parts = re.split(r"\s*[,;]\s*|\s+", text.strip("()[] "))
    if len(parts) != topology.dimensions or not all(re.fullmatch("[0-9]{1,9}", p) for p in parts):
        raise InputError(
            f"{abridged(given)} is not a switch; give one coordinate for each side, "
            f'like "{switch_label(topology, topology.switches - 1)}"'
        )
    coordinates = [int(part) for part in parts]
    if any(map(ge, coordinates, topology.sides)):
        raise InputError(
            f"switch {given!r} is outside the machine; coordinates start at 0, "
            f'and the last switch is "{switch_label(topology, topology.switches - 1)}"'
        )
    return coordinates


def _switch_at(coordinates: list[int], topology: HyperX) -> int:
    """For one switch, many times faster than the array version."""
    return sum(map(mul, coordinates, topology.strides))


def _read_cable(ends: object, topology: HyperX) -> tuple[int, int]:
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        example = f'[["{switch_label(topology, 0)}", "{switch_label(topology, 1)}"]]'
        raise InputError(
            f"{abridged(ends)} is not a pair of switches; write failed_cables = {example}"
        )
    one, other = (_read_coordinates(end, topology) for end in ends)
    if sum(map(ne, one, other)) != 1:
        raise InputError(
            f"no cable joins {ends[0]!r} and {ends[1]!r}; "
            "the ends of a cable differ in exactly one coordinate"
        )
    return _switch_at(one, topology), _switch_at(other, topology)


def _read_nodes(given: object, topology: HyperX) -> dict[str, int]:
    read = _read_table if isinstance(given, Mapping) else _read_sequence
    nodes: dict[str, int] = {}
    for endpoint, name in read(given, topology):
        if name in nodes:
            raise InputError(f"{name!r} appears twice; a node has one place in the machine")
        nodes[name] = endpoint
    if not nodes:
        raise InputError("no switch has a node; give each switch a hostlist")
    return nodes


def _read_sequence(given: Any, topology: HyperX) -> Iterable[tuple[int, str]]:
    names = read_names(given)
    if len(names) != topology.endpoints:
        raise InputError(
            f"this names {len(names):,} nodes, but {topology} has {topology.endpoints:,} "
            "endpoints; correct the hostlist or [topology] or, if switches are short of nodes, "
            f'give a [nodes] table with lines like "{switch_label(topology, 0)}" = "n[0-3]"'
        )
    return enumerate(names)


def _read_table(given: Any, topology: HyperX) -> Iterable[tuple[int, str]]:
    names_at: dict[int, list[str]] = {}
    for key, hostlist in given.items():
        switch = _switch_at(_read_coordinates(key, topology), topology)
        with blame(f"switch {key!r}"):
            if switch in names_at:
                raise InputError("it appears twice; put its nodes in one hostlist")
            names = names_at[switch] = read_names(hostlist)
            if len(names) > topology.concentration:
                raise InputError(
                    f"it has {len(names):,} nodes, but topology.concentration is "
                    f"{topology.concentration}; raise that, or correct the hostlist"
                )
    for switch in sorted(names_at):
        yield from enumerate(names_at[switch], switch * topology.concentration)


def read_names(given: object) -> list[str]:
    """The names in a hostlist, or in a list of names and hostlists."""
    parts = [given] if isinstance(given, str | Mapping) else given
    if isinstance(parts, Iterable):
        texts = list(parts)
        if all(isinstance(text, str) for text in texts):
            return expand(",".join(texts))
    raise InputError(f'give a hostlist in quotes, like "n[000-511]", not {abridged(given)}')


def _check_connected(machine: Machine) -> None:
    topology = machine.topology
    if len(topology.failed_cables) < topology.degree:  # too few to cut any switch off
        return
    lost: dict[int, set[int]] = defaultdict(set)
    for low, high in topology.failed_cables:
        lost[low].add(high)
        lost[high].add(low)
    occupied = set((machine.endpoints // topology.concentration).tolist())
    start = min(occupied)
    reached, frontier = {start}, [start]
    while frontier and not occupied <= reached:
        switch = frontier.pop()
        for stride, side in zip(topology.strides, topology.sides, strict=True):
            first = switch - switch // stride % side * stride
            found = set(range(first, first + side * stride, stride)) - lost[switch] - reached
            reached |= found
            frontier += found
    if cut_off := occupied - reached:
        raise InputError(
            f'no path remains between switches "{switch_label(topology, start)}" and '
            f'"{switch_label(topology, min(cut_off))}"; give a [nodes] table that leaves out '
            "the switches that are cut off"
        )
