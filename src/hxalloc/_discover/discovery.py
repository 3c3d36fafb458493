"""A machine file from the output of `ibnetdiscover`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, BinaryIO

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._discover.dump import Cabling, read_dump
from hxalloc._discover.grid import Fit, Neighbours, fits, neighbours_in
from hxalloc._discover.hosts import find_hosts, some
from hxalloc._discover.numbering import renumber
from hxalloc._errors import InputError, blame
from hxalloc._network.hostlist import compress, name_order
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine, read_names
from hxalloc._network.routings import ROUTINGS
from hxalloc._schema import FORMAT_VERSION, choose

MAX_MISSING_SHARE = 0.15
"""Any fabric is a large enough HyperX with cables missing; past this share, we call it none."""

_ASSUMED_ROUTING = "omni-war"


@dataclass(frozen=True)
class Discovery:
    """What a dump shows. Give `machine` to `place`, or save `to_toml()` as a machine file."""

    machine: Machine
    switches: dict[str, str] = field(repr=False)
    """The GUID and description of the switch at each of the coordinates, such as "3,5"."""
    remarks: tuple[str, ...]
    """What was assumed or left out."""

    def to_dict(self) -> dict[str, Any]:
        """The machine file's keys and values."""
        topology = self.machine.topology
        return {
            "format_version": FORMAT_VERSION,
            "routing": self.machine.routing,
            "failed_cables": [
                [topology.switch_label(end) for end in cable]
                for cable in sorted(topology.failed_cables)
            ],
            "topology": topology.intact.to_dict(),
            "nodes": self._hostlists(),
        }

    def _hostlists(self) -> str | dict[str, str]:
        topology, nodes = self.machine.topology, self.machine.nodes
        if len(nodes) == topology.endpoints:
            return compress(nodes)
        names_at: list[list[str]] = [[] for _ in range(topology.switches)]
        for name, endpoint in nodes.items():
            names_at[endpoint // topology.concentration].append(name)
        return {topology.switch_label(at): compress(names) for at, names in enumerate(names_at)}

    def to_toml(self) -> str:
        """The machine file."""
        file, text = self.to_dict(), json.dumps  # these values are written alike in TOML and JSON
        nodes = file["nodes"]
        lines = [f"{key} = {text(file[key])}" for key in ("format_version", "routing")]
        if isinstance(nodes, str):
            lines.append(f"nodes = {text(nodes)}")
        if file["failed_cables"]:
            lines.append("failed_cables = [")
            for ends in file["failed_cables"]:
                one, other = (text(self.switches.get(end, "not in the dump")) for end in ends)
                lines.append(f"    {text(ends)},  # {one} to {other}")
            lines.append("]")
        lines += ["", "[topology]", *(f"{k} = {text(v)}" for k, v in file["topology"].items())]
        if not isinstance(nodes, str):
            lines += ["", "[nodes]", *(f"{text(k)} = {text(v)}" for k, v in nodes.items())]
        return "\n".join(lines) + "\n"


def discover(
    dump: str | PathLike[str] | BinaryIO,
    *,
    routing: str | None = None,
    only: str | Iterable[str] | None = None,
) -> Discovery:
    """Recover a machine from the output of `ibnetdiscover`, plain or gzipped.

    A dump does not tell the `routing`, so give it if you know it. `only` is a hostlist of the
    nodes to keep, which leaves out login and storage hosts. Raises InputError if the fabric is
    not a HyperX.
    """
    chosen = _ASSUMED_ROUTING if routing is None else choose("routing", routing, ROUTINGS)
    with blame("only"):
        wanted = None if only is None else read_names(only)
    with blame(dump if isinstance(dump, str | PathLike) else None):
        fabric = read_dump(dump)
        hosts = find_hosts(fabric.adapters, wanted)
        names_on: dict[str, list[str]] = defaultdict(list)
        for name, guid in hosts.switch_of.items():
            names_on[guid].append(name)
        empty = fabric.switches.keys() - names_on.keys()
        guids = [*names_on, *sorted(empty, key=lambda g: (name_order(fabric.switches[g]), g))]
        graph = _graph(fabric, guids)
        fit = _recognise(fabric, guids, graph)
        if not names_on:
            raise InputError(" ".join(["the fabric has no nodes to list.", *hosts.remarks]))
        sides, new_ids = renumber(fit.grid, fit.positions[: len(names_on)])
        ids = new_ids[fit.positions]
        concentration = max(map(len, names_on.values()))
        topology = HyperX(sides, concentration, _missing_cables(HyperX(sides, 1), graph, ids))
    in_order = sorted(zip(ids.tolist(), guids, strict=True))
    nodes = {
        name: endpoint
        for switch, guid in in_order
        for endpoint, name in enumerate(names_on[guid], switch * concentration)
    }
    machine = Machine(topology, nodes, chosen)
    remarks = [*_remarks(machine, fabric), *hosts.remarks]
    if routing is None:
        remarks.append(
            f'A dump does not tell the routing, so the file assumes "{chosen}", which adapts. '
            'If your routes are static, set routing = "dor": the best placements differ.'
        )
    switches = {topology.switch_label(at): _describe(fabric, guid) for at, guid in in_order}
    return Discovery(machine, switches, tuple(remarks))


def _graph(fabric: Cabling, guids: list[str]) -> Neighbours:
    number = {guid: place for place, guid in enumerate(guids)}
    graph: Neighbours = [set() for _ in guids]
    for one, other in fabric.cables:
        graph[number[one]].add(number[other])
        graph[number[other]].add(number[one])
    return graph


def _describe(fabric: Cabling, guid: str) -> str:
    return f"{guid} ({fabric.switches[guid]})" if fabric.switches[guid] else guid


def _recognise(fabric: Cabling, guids: list[str], graph: Neighbours) -> Fit:
    """The HyperX that the fabric is, or an error that says why it is none."""
    if len(graph) == 1:
        raise _not_a_hyperx("it has a single switch")
    if len(graph) == 2 and (cables := fabric.cables.total()) != 1:
        raise _not_a_hyperx(f"it is just two switches, joined by {cables} cables")
    near = []
    for fit in fits(graph):
        if fit.missing_share <= MAX_MISSING_SHARE:
            if not fit.strays:
                return fit
            near.append(fit)
    nearest = min(near, key=lambda fit: fit.strays, default=None)
    if nearest is None or nearest.strays > max(2, MAX_MISSING_SHARE * len(graph)):
        raise _not_a_hyperx(_describe_cabling(graph))
    names = [_describe(fabric, guid) for guid in guids]
    strays = [f"switch {names[switch]}" for switch in nearest.stray_switches]
    strays += [f"the cable from {names[one]} to {names[to]}" for one, to in nearest.stray_cables]
    raise _not_a_hyperx(
        f"it would be one, of {'x'.join(map(str, sorted(nearest.grid.sides, reverse=True)))} "
        f"switches, but for {some(strays)}. Mend the cabling, or delete what does not belong "
        "from the dump, at both ends"
    )


def _not_a_hyperx(why: str) -> InputError:
    return InputError(f"this fabric is not a HyperX: {why}")


def _describe_cabling(graph: Neighbours) -> str:
    fewest, most = min(map(len, graph)), max(map(len, graph))
    degrees = f"{fewest} to {most}" if fewest < most else f"{most}"
    return (
        f"its {len(graph):,} switches, each cabled to {degrees} others, form no grid in which "
        f"every switch is cabled to all in line with it, even with {MAX_MISSING_SHARE:.0%} of "
        "the cables missing"
    )


def _missing_cables(grid: HyperX, graph: Neighbours, ids: Ints) -> list[tuple[int, int]]:
    found = dict(zip(ids.tolist(), (set(ids[list(each)].tolist()) for each in graph), strict=True))
    return [
        (switch, other)
        for switch, expected in enumerate(neighbours_in(grid).tolist())
        for other in expected
        if switch < other and other not in found.get(switch, ())
    ]


def _remarks(machine: Machine, fabric: Cabling) -> Iterable[str]:
    topology = machine.topology
    yield f"Found a HyperX of {topology}, and {len(machine.nodes):,} nodes."
    if not fabric.is_whole:
        yield "Some adapters have no record. If the dump is cut short, nodes may be missing."
    if failed := len(topology.failed_cables):
        yield f"Missing cables are listed as failed: {failed:,} of {topology.wires:,}."
    if absent := topology.switches - len(fabric.switches):
        yield f"Switches that the dump lacks have no nodes, and only failed cables: {absent:,}."
    if trunks := sum(count > 1 for count in fabric.cables.values()):
        yield f"Parallel cables count as one; pairs of switches that have them: {trunks:,}."
    sizes = np.bincount(machine.endpoints // topology.concentration)
    if empty := len(fabric.switches) - np.count_nonzero(sizes):
        yield f"Switches without nodes: {empty:,}."
    usual = max(Counter(sizes[sizes > 0].tolist()).items(), key=lambda pair: pair[::-1])[0]
    if usual < topology.concentration:
        crowded = [f'"{topology.switch_label(at)}"' for at, n in enumerate(sizes) if n > usual]
        yield (
            f"The usual switch has {usual} nodes, but there are more on {some(crowded)}. "
            "If those are login or storage hosts, name the compute nodes with --only."
        )
    if list(machine.nodes) != sorted(machine.nodes, key=name_order):
        yield "Node names do not follow the cabling throughout; the file follows the cabling."
