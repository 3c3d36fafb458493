"""A real fabric's forwarding tables, from `opensm-lfts.dump` or from `dump_fts` or `ibroute`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hxalloc._discover.dump import Adapter, Cabling, Plug, Trunk
from hxalloc._network.hostlist import compress_adapters
from hxalloc._network.paths import NO_PEER, UNREACHABLE, hops_from
from hxalloc._network.tables import DUMP_AGAIN, NO_ENTRY
from hxalloc._support.errors import InputError
from hxalloc._support.files import Readable, numbered_lines
from hxalloc._support.schema import FORMAT_VERSION

MAX_TABLES_BYTES = 4 << 30

_HEADING = re.compile(r"(uni|multi)cast\s+m?lids\b.*?\bguid\s+0x([0-9a-f]+)", re.IGNORECASE)
_ENTRY = re.compile(r"0x([0-9a-f]{1,4})\s+([01]?\d?\d|2[0-4]\d|25[0-5])\b", re.IGNORECASE)
_PORT_GUID = re.compile(r"portguid\s+0x([0-9a-f]+)", re.IGNORECASE)
_NOTHING = bytes([NO_ENTRY])


def _bare(guid: str) -> str:
    """The tools differ in how they write a GUID."""
    return guid.rpartition("-")[2].lower().lstrip("0")


def _parse(source: Readable) -> tuple[dict[str, bytearray], dict[int, str]]:
    """Each switch's port for each LID; and the port GUID of each LID, where it is told."""
    tables: dict[str, bytearray] = {}
    owners: dict[int, str] = {}
    table = None
    for number, indented in numbered_lines(source, MAX_TABLES_BYTES):
        line = indented.lstrip()
        if table is not None and (entry := _ENTRY.match(line)):
            lid = int(entry[1], 16)
            if lid >= len(table):
                table += _NOTHING * (lid + 256 - len(table))
            if table[lid] != NO_ENTRY:
                raise InputError(
                    f"line {number} gives a switch a second port for LID 0x{entry[1]}; "
                    "if a heading above it is lost, take the tables again"
                )
            table[lid] = int(entry[2])
            if lid not in owners and (owner := _PORT_GUID.search(line)):
                owners[lid] = _bare(owner[1])
        elif heading := _HEADING.search(line):
            if heading[1].lower() == "multi":
                table = None
            elif _bare(heading[2]) in tables:
                raise InputError(
                    f"line {number} starts a second table for switch 0x{heading[2]}; "
                    "give one dump of the tables"
                )
            else:
                table = tables[_bare(heading[2])] = bytearray()
        elif table is not None and line.startswith("0x"):
            raise InputError(
                f"line {number} is not a LID and a port, as in `0x002d 008`; "
                "if the file is cut short, take it again"
            )
    if not tables:
        raise InputError(
            "no line like `Unicast lids [0-48] of switch Lid 1 guid 0x0002c90200400e30` is here; "
            "give opensm-lfts.dump or the output of `dump_fts` or `ibroute`, as UTF-8 text "
            "or gzipped"
        )
    return tables, owners


class SubnetRoutes:
    """The real port by which each switch of a dump sends to each adapter."""

    def __init__(self, source: Readable, cabling: Cabling) -> None:
        tables, self._owners = _parse(source)
        self._cabling = cabling
        self._rows = {guid: row for row, guid in enumerate(cabling.switches)}
        self._lacking = {guid for guid in cabling.switches if _bare(guid) not in tables}
        self._unknown = len(tables.keys() - map(_bare, cabling.switches))
        # A port with several LIDs is reached by its lowest, unless a program asks for another.
        self._lids = {guid: lid for lid, guid in sorted(self._owners.items(), reverse=True)}
        # One extra column is for a lost LID, and the last for adapters that no table knows.
        width = max(map(len, tables.values())) + 2
        self._ports = np.full((len(self._rows), width), NO_ENTRY, np.uint8)
        for guid, row in self._rows.items():
            table = tables.get(_bare(guid), bytearray())
            self._ports[row, : len(table)] = np.frombuffer(table, np.uint8)
        self._behind = np.full((len(self._rows), NO_ENTRY + 1), NO_PEER, np.int32)
        """The row of the switch behind each real port."""
        for near, far in _both_ways(cabling.trunks):
            self._behind[self._rows[near.guid], near.port] = self._rows[far.guid]
        self._guessed = self._with_lost_lid()
        if self._guessed:
            self._ports[:, self._guessed.lid] = self._routes_to(self._guessed)

    def _with_lost_lid(self) -> Adapter | None:
        """`dump_fts` and `ibroute` leave out the highest LID if it is a multiple of 64."""
        top = int(np.flatnonzero((self._ports != NO_ENTRY).any(axis=0)).max(initial=0))
        lost = top // 64 * 64 + 64
        beyond = [each for each in self._cabling.adapters if top < each.lid < 0xFFFF]
        is_lost = top and [each.lid for each in beyond] == [lost]
        return beyond[0] if is_lost and self._column(beyond[0]) == lost else None

    def _routes_to(self, adapter: Adapter) -> NDArray[np.uint8]:
        """As OpenSM would choose: of the ports on a shortest path, the one with fewest routes."""
        behind, home = self._behind, self._rows[adapter.switch.guid]
        hops = hops_from(behind, np.array([home]))[:, 0].astype(int)
        known = self._ports[:, list(map(self._column, self._cabling.adapters))]
        loads = np.array([np.bincount(row, minlength=NO_ENTRY + 1) for row in known])
        is_nearer = (behind != NO_PEER) & (hops[behind] < hops[:, None])
        ports = np.where(is_nearer, loads, np.inf).argmin(axis=1)
        ports[~is_nearer.any(axis=1)] = NO_ENTRY
        ports[home] = min(adapter.switch.port, NO_ENTRY)
        return np.asarray(ports, np.uint8)

    def _column(self, adapter: Adapter) -> int:
        """GUIDs outlast LIDs. But old dumps lack them, and so does `dump_fts --no_dests`."""
        if adapter.port_guid and _bare(adapter.port_guid) in self._lids:
            return self._lids[_bare(adapter.port_guid)]
        is_anothers = adapter.port_guid and adapter.lid in self._owners
        return adapter.lid if 0 < adapter.lid < self._ports.shape[1] and not is_anothers else -1

    def check_last_hops(self, nodes: Mapping[str, Adapter]) -> None:
        """Stored tables end at a node's switch, so this is the only check of the step beyond."""
        for name, adapter in nodes.items():
            guid, cabled = adapter.switch
            port = self._ports[self._rows[guid], self._column(adapter)]
            if port == cabled:
                continue
            if guid in self._lacking:
                fault = f"has no table, so nothing reaches {name}"
            elif port == NO_ENTRY:
                fault = f"has no entry for {name}, which is on its port {cabled}"
            else:
                fault = f"sends packets for {name} out of port {port}, but it is on port {cabled}"
            raise InputError(
                f"switch {self._cabling.name(guid)} {fault}. These tables are cut short, out of "
                f"date or from another fabric; {DUMP_AGAIN}"
            )

    def crossing(self, switches: Collection[str], nodes: Mapping[str, Adapter]) -> str | None:
        """One of the nodes that another reaches through one of these switches."""
        watched = np.array([self._rows[guid] for guid in switches])
        sources = np.unique([self._rows[adapter.switch.guid] for adapter in nodes.values()])
        for name, adapter in nodes.items():
            onward = np.take_along_axis(self._behind, self._ports[:, [self._column(adapter)]], 1)
            if (hops_from(onward, watched)[sources] != UNREACHABLE).any():
                return name
        return None

    def remarks(self, nodes: Mapping[str, Adapter]) -> Iterator[str]:
        if self._unknown:
            yield (
                f"The tables have switches that the dump lacks: {self._unknown:,}. No route "
                "between the nodes needs those, but check that both are of the same time."
            )
        for name in (name for name, each in nodes.items() if each == self._guessed):
            yield (
                f"The tables lack {name}, as `dump_fts` and `ibroute` leave out a highest LID of "
                f"{nodes[name].lid}. Its routes are assumed to be the least used shortest ones; "
                "opensm-lfts.dump has the real ones."
            )

    def stored(
        self, labels: Mapping[str, str], live: Iterable[Trunk], nodes: Mapping[str, Adapter]
    ) -> dict[str, Any]:
        """As a machine file keeps them. `labels` has its name for each switch that it holds."""
        cabled: dict[str, dict[str, str]] = {guid: {} for guid in labels}
        for near, far in sorted(_both_ways(live)):
            cabled[near.guid][str(near.port)] = labels[far.guid]
        columns = np.array([self._column(adapter) for adapter in nodes.values()])
        switches = {
            label: {
                "name": self._cabling.name(guid),
                "ports": cabled[guid],
                "forward": self._ports[self._rows[guid], columns].tolist(),
            }
            for guid, label in labels.items()
        }
        return {
            "format_version": FORMAT_VERSION,
            "nodes": compress_adapters(nodes),
            "switches": switches,
        }


def _both_ways(trunks: Iterable[Trunk]) -> Iterable[tuple[Plug, Plug]]:
    """Those ends that a table can name."""
    ends = (pair for one, other, _ in trunks for pair in ((one, other), (other, one)))
    return (pair for pair in ends if pair[0].port < NO_ENTRY)
