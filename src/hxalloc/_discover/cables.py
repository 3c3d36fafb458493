"""Each cable's speed and real ports, and which cables are slower than their peers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from hxalloc._discover.dump import Adapter, Cabling, Trunk, gbps
from hxalloc._discover.grid import sides_along
from hxalloc._discover.hosts import family
from hxalloc._discover.recognition import Recognised, cables_among
from hxalloc._discover.remarks import NAMED
from hxalloc._network.fabric import Cable, Fabric
from hxalloc._network.faults import short_name
from hxalloc._network.hardware import Hardware
from hxalloc._network.hostlist import compress_adapters
from hxalloc._network.hyperx import HyperX
from hxalloc._network.paths import NO_PEER, hops_from

_Sort = TypeVar("_Sort", bound=Hashable)


def _usual_speed(speeds: Iterable[str]) -> str:
    """The commonest, and of those the fastest."""
    counts = Counter(filter(gbps, speeds))
    return max(counts, key=lambda speed: (counts[speed], gbps(speed)), default="")


def _usual_by_sort(cables: Iterable[tuple[_Sort, str]], otherwise: str) -> dict[_Sort, str]:
    """The usual speed of each sort of cable. One that is alone of its sort sets no standard."""
    sorts: dict[_Sort, list[str]] = defaultdict(list)
    for sort, speed in cables:
        sorts[sort] += [speed] if gbps(speed) else []
    return {sort: _usual_speed(its) if len(its) > 1 else otherwise for sort, its in sorts.items()}


class Cables:
    """A cable of unknown speed is as fast as its peers.

    An adapter's peers are the same adapter of hosts with like names. Those of a cable between
    switches run along the same side of a HyperX, or between the same levels of any other fabric.
    """

    def __init__(
        self, cabling: Cabling, adapters: Mapping[str, Adapter], *, fail_slow: bool
    ) -> None:
        self._cabling, self._adapters, self._fail_slow = cabling, adapters, fail_slow
        to_hosts = [each.speed for each in adapters.values()]
        between = [each.speed for each in cabling.trunks]
        usual = _usual_speed(to_hosts) or _usual_speed(between)
        self._between = _usual_speed(between + to_hosts * (len(between) < 2)) or usual
        self.link_gbps = gbps(usual)
        sorts = [(family(name.partition("/")[0]), name.partition("/")[2]) for name in adapters]
        peers = _usual_by_sort(zip(sorts, to_hosts, strict=True), usual)
        self._peers = {name: peers[sort] for name, sort in zip(adapters, sorts, strict=True)}
        self._slow_adapters = [
            name for name, each in adapters.items() if _is_slower(each.speed, self._peers[name])
        ]
        self.slow_trunks: dict[Trunk, str] = {}
        """With the speed of their peers, once they have been laid."""
        failed = set(self._slow_adapters if fail_slow else ())
        self.usable = {name: each for name, each in adapters.items() if name not in failed}

    def adapter_gbps(self, names: Iterable[str]) -> dict[str, float]:
        """Hostlists of those that differ from the usual one, with their speeds."""
        found = defaultdict(list)
        for name in names:
            found[gbps(self._adapters[name].speed) or gbps(self._peers[name])].append(name)
        found.pop(self.link_gbps, None)
        return {compress_adapters(each): speed for speed, each in found.items()}

    def lay(self, found: Recognised) -> tuple[Fabric, list[Trunk]]:
        """The fabric with its speeds, and the real cables in the order of its own."""
        fabric, cables = found.fabric, dict(sorted(cables_among(self._cabling, found.ids).items()))
        sorts = dict(zip(cables, _sorts(fabric, list(cables.values())), strict=True))
        peers = _usual_by_sort(((sort, each.speed) for each, sort in sorts.items()), self._between)
        classes = [gbps(self._between)]
        if isinstance(fabric, HyperX):
            classes = [gbps(peers.get(side, self._between)) for side in range(fabric.dimensions)]
        odd, failed = {}, set()
        for trunk, sort in sorts.items():
            speed = gbps(trunk.speed) or gbps(peers[sort])
            if is_slow := _is_slower(trunk.speed, peers[sort]):
                self.slow_trunks[trunk] = peers[sort]
            if is_slow and self._fail_slow:
                failed.add(trunk)
            elif speed != classes[sort if isinstance(fabric, HyperX) else 0]:
                odd[trunk] = speed
        # Of parallel cables, a fabric takes the first for those with a speed, the last for failed.
        order = sorted(cables, key=lambda each: (cables[each], each in failed, each not in odd))
        return replace(
            fabric.without(cables[trunk] for trunk in failed),
            cable_gbps=tuple(classes) if set(classes) != {self.link_gbps} else (),
            slow_cables=tuple((*cables[trunk], odd[trunk]) for trunk in order if trunk in odd),
        ), order

    def remarks(self, given: Hardware | None) -> Iterator[str]:
        cabling, adapters = self._cabling, self._adapters
        if not self.link_gbps:
            if not given:
                yield (
                    f"The dump tells no speed, so {Hardware().link_gbps:g} Gb/s is assumed; "
                    "give the real one with --link-gbps."
                )
            return
        between = f" Cables between switches: {_tally(cabling.trunks)}." if cabling.trunks else ""
        yield f"Cables to hosts: {_tally(adapters.values())}.{between}"
        if given and given.link_gbps != self.link_gbps:
            yield (
                f"Those of {self.link_gbps:g} Gb/s run at your link_gbps of {given.link_gbps:g}; "
                "--link-gbps changes that."
            )
        slow = [
            (cabling.name_plug(one), other, speed, usual)
            for (one, other, speed), usual in self.slow_trunks.items()
        ] + [
            (name, adapters[name].switch, adapters[name].speed, self._peers[name])
            for name in self._slow_adapters
        ]
        for start, end, speed, usual in slow[:NAMED]:
            cable = f"from {start} to {cabling.name_plug(end)}"
            yield f"The cable {cable} is slow: {speed} among {usual}."
        if len(slow) > NAMED:
            yield f"Further slow cables: {len(slow) - NAMED:,}. `iblinkinfo` lists all speeds."
        if slow and not self._fail_slow:
            yield "Slow cables run at their own speed; --fail-slow counts them as failed."
        elif slow:
            hosts = ", and adapters that hang on one are left out" * bool(self._slow_adapters)
            yield f"Slow cables count as failed{hosts}."


def _is_slower(speed: str, than: str) -> bool:
    return 0 < gbps(speed) < gbps(than)


def _tally(cables: Iterable[Adapter | Trunk]) -> str:
    return ", ".join(
        f"{count:,} of {speed:g} Gb/s" if speed else f"{count:,} taken to be like their peers"
        for speed, count in Counter(gbps(each.speed) for each in cables).most_common()
    )


def _sorts(fabric: Fabric, cables: list[Cable]) -> list[int]:
    """Each cable's side of a HyperX; or else how far its ends are from the nodes."""
    ends = np.array(cables, np.int64).reshape(-1, 2)
    if isinstance(fabric, HyperX):
        return list(sides_along(fabric, ends).tolist())
    levels = hops_from(fabric.peers, np.flatnonzero(fabric.endpoint_counts)).min(axis=1)
    return list(levels.astype(int)[ends].sum(axis=1).tolist())


def real_switches(cabling: Cabling, found: Recognised, trunks: list[Trunk]) -> dict[int, Any]:
    """The entries of a machine file's `switches`. Parallel cables keep the order of `trunks`."""
    ports, node_ports = defaultdict(list), defaultdict(list)
    for one, other, _ in reversed(trunks):
        ports[found.ids[one.guid], found.ids[other.guid]].append(one.port)
        ports[found.ids[other.guid], found.ids[one.guid]].append(other.port)
    for adapter in found.nodes.values():
        node_ports[adapter.switch.guid].append(adapter.switch.port)
    names = {guid: short_name(cabling.switches[guid]) for guid in found.ids}
    uses, peers = Counter(names.values()), found.fabric.intact.peers.tolist()
    return {
        at: {
            "name": names[guid] if names[guid] and uses[names[guid]] == 1 else guid,
            "guid": f"0x{guid[2:]}",
            "ports": [(ports[at, to] or [0]).pop() for to in peers[at] if to != NO_PEER],
            "node_ports": node_ports[guid],
        }
        for guid, at in found.ids.items()
    }
