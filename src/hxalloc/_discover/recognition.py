"""The fabric that a dump's cabling is: a HyperX if one fits exactly, and otherwise a graph."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hxalloc._discover.dump import Adapter, Cabling, Trunk
from hxalloc._discover.grid import Fit, Neighbours, close_fits, renumber, sides_along
from hxalloc._discover.hosts import is_service
from hxalloc._discover.routes import SubnetRoutes
from hxalloc._network.fabric import Cable, Fabric
from hxalloc._network.hostlist import name_order, some, some_hosts
from hxalloc._network.hyperx import HyperX
from hxalloc._network.kinds import Graph
from hxalloc._network.machine import node_name


class Recognised(NamedTuple):
    fabric: Fabric
    ids: dict[str, int]
    """Of the switches that it holds, by GUID, ascending."""
    nodes: Mapping[str, Adapter]
    """The adapters that it holds."""
    remarks: list[str]


def cables_among(cabling: Cabling, ids: Mapping[str, int]) -> dict[Trunk, Cable]:
    """Those between the switches that have these ids."""
    cables = {}
    for trunk in cabling.trunks:
        one, other = ids.get(trunk.one.guid), ids.get(trunk.other.guid)
        if one is not None and other is not None:
            cables[trunk] = (one, other) if one < other else (other, one)
    return cables


class Recogniser:
    """`nodes` are adapters, in name order. If the user `chose` them, none may be left out."""

    def __init__(
        self,
        cabling: Cabling,
        nodes: Mapping[str, Adapter],
        routes: SubnetRoutes | None,
        *,
        chose: bool,
    ) -> None:
        self._cabling, self._nodes, self._routes, self._chose = cabling, nodes, routes, chose
        self._sizes = Counter(adapter.switch.guid for adapter in nodes.values())
        empty = cabling.switches.keys() - self._sizes.keys()
        by_description = sorted(empty, key=lambda guid: (name_order(cabling.switches[guid]), guid))
        self._guids = [*self._sizes, *by_description]
        self._numbers = {guid: number for number, guid in enumerate(self._guids)}

    def recognise(self) -> Recognised:
        cables = tuple(sorted(cables_among(self._cabling, self._numbers).values()))
        neighbours: Neighbours = [set() for _ in self._guids]
        for one, other in cables:
            neighbours[one].add(other)
            neighbours[other].add(one)
        objections = []
        is_stacked_pair = len(self._guids) == 2 and len(cables) > 1
        for fit in [] if is_stacked_pair else close_fits(neighbours):
            if self._is_a_tree(fit, neighbours):
                continue
            if not (objection := self._objection(fit, neighbours)):
                return self._as_hyperx(fit)
            objections.append(objection)
        graph = Graph.of(cables, tuple(self._sizes[guid] for guid in self._guids))
        return Recognised(graph, self._numbers, self._nodes, objections[:1])

    def _is_a_tree(self, fit: Fit, neighbours: Neighbours) -> bool:
        """Two leaves and two spines are cabled like a grid. But there, no two leaves are joined."""
        hosts = [each for each in self._cabling.adapters if not is_service(each.description)]
        leaves = {self._numbers[each.switch.guid] for each in hosts or self._cabling.adapters}
        leaves.difference_update(fit.stray_switches)
        return not any(neighbours[leaf] & leaves for leaf in leaves)

    def _name(self, switch: int) -> str:
        return self._cabling.name(self._guids[switch])

    def _name_strays(self, fit: Fit) -> str:
        switches = [f"switch {self._name(switch)}" for switch in fit.stray_switches]
        ends = [map(self._name, cable) for cable in fit.stray_cables]
        return some(switches + [f"the cable from {one} to {other}" for one, other in ends])

    def _split_nodes(self, fit: Fit) -> tuple[dict[str, Adapter], list[str]]:
        """Those in the grid, and those on stray switches."""
        strays = {self._guids[switch] for switch in fit.stray_switches}
        inside = {name: at for name, at in self._nodes.items() if at.switch.guid not in strays}
        return inside, [name for name in self._nodes if name not in inside]

    def _objection(self, fit: Fit, neighbours: Neighbours) -> str | None:
        """Why the machine is more than this grid. A graph loses nothing, so it wins in doubt."""
        if not fit.strays:
            return None
        sides = "x".join(map(str, sorted(fit.grid.sides, reverse=True)))
        almost = f"It would be a HyperX of {sides} switches but for {self._name_strays(fit)}"
        if fit.stray_cables:
            return f"{almost}."
        with_hosts = {self._numbers[each.switch.guid] for each in self._cabling.adapters}
        for stray in fit.stray_switches:
            if len(neighbours[stray]) > (fit.grid.switches / 2 if stray in with_hosts else 1):
                return f"{almost}, which may carry other switches' traffic."
        inside, outside = self._split_nodes(fit)
        if self._chose and outside:
            return f"{almost}, where --only asks for {some_hosts(outside)}."
        if compute := set(outside) - self._service_hosts(outside) if inside else outside:
            return (
                f"{almost}, where {some_hosts(set(map(node_name, compute)))} may be compute nodes. "
                "If they are none, name the compute nodes with --only."
            )
        if node := self._crossing(fit, self._nodes_to_keep(fit)):
            return f"{almost}, through which the tables send other nodes' packets for {node}."
        return None

    def _service_hosts(self, names: Iterable[str]) -> set[str]:
        """None, if most hosts are named like that."""
        is_telling = 2 * sum(map(is_service, self._nodes)) < len(self._nodes)
        return set(filter(is_service, names)) if is_telling else set()

    def _crossing(self, fit: Fit, nodes: Mapping[str, Adapter]) -> str | None:
        """One of these nodes that another reaches through a stray switch."""
        strays = [self._guids[switch] for switch in fit.stray_switches]
        return self._routes.crossing(strays, nodes) if self._routes and strays else None

    def _nodes_to_keep(self, fit: Fit) -> dict[str, Adapter]:
        """Those in the grid; but login and storage hosts go too, if routes need the strays."""
        inside = self._split_nodes(fit)[0]
        if self._chose or not self._crossing(fit, inside):
            return inside
        service = self._service_hosts(inside)
        return {name: each for name, each in inside.items() if name not in service} or inside

    def _as_hyperx(self, fit: Fit) -> Recognised:
        nodes = self._nodes_to_keep(fit)
        sizes = Counter(adapter.switch.guid for adapter in nodes.values())
        sides, new_ids = renumber(fit.grid, fit.positions[[self._numbers[guid] for guid in sizes]])
        kept = np.setdiff1d(np.arange(len(self._guids)), fit.stray_switches)
        in_order = sorted(zip(new_ids[fit.positions[kept]].tolist(), kept, strict=True))
        ids = {self._guids[switch]: at for at, switch in in_order}
        found = Counter(cables_among(self._cabling, ids).values())
        plain = HyperX(sides, 1)
        counts = np.array([found[low, high] for low, high in plain.cables.tolist()])
        axes = sides_along(plain, plain.cables)
        by_side = [counts[axes == axis] for axis in range(len(sides))]
        widths = [int(each.max(initial=1)) for each in by_side]
        whole = HyperX(sides, max(sizes.values()), parallel_cables=widths)
        missing = Counter(map(tuple, whole.cables.tolist())) - found
        fabric = whole.without(missing.elements(), set(range(whole.switches)) - set(ids.values()))
        remarks = list(self._remarks_on_strays(fit, nodes))
        if lost := missing.total():
            remarks.append(f"Missing cables are listed as failed: {lost:,} of {fabric.wires:,}.")
        for side, pairs, width in zip(sides, by_side, widths, strict=True):
            if width > 1 and 2 * (full := np.count_nonzero(pairs == width)) < len(pairs):
                remarks.append(
                    f"Along a side of {side}, {width} cables join only {full:,} of {len(pairs):,} "
                    "pairs of switches. A side has one count, so the others lack some."
                )
        if absent := len(fabric.failed_switches):
            remarks.append(f"Switches that the dump lacks are listed as failed: {absent:,}.")
        return Recognised(fabric, ids, nodes, remarks)

    def _remarks_on_strays(self, fit: Fit, nodes: Mapping[str, Adapter]) -> Iterator[str]:
        if not fit.strays:
            return
        yield f"Left out as no part of the HyperX: {self._name_strays(fit)}. " + (
            "The tables send no packets between the file's nodes that way."
            if self._routes
            else "Whether packets between the file's nodes go that way, only --tables can tell."
        )
        if others := self._nodes.keys() - nodes.keys():
            yield (
                f"Left out with it, as storage or login hosts: {some_hosts(others)}. "
                "To keep any, name all the nodes that you want with --only."
            )
