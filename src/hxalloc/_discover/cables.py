"""Each cable's speed and real ports, and which cables are slower than their peers."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hxalloc._discover.dump import Adapter, Cabling, Trunk
from hxalloc._discover.hosts import family
from hxalloc._discover.recognition import Recognised
from hxalloc._discover.remarks import NAMED
from hxalloc._discover.speeds import gbps, is_slower, usual_by_sort, usual_speed
from hxalloc._network.fabric import Cable, Fabric
from hxalloc._network.hardware import Hardware
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import RealSwitch
from hxalloc._network.paths import NO_PEER, hops_from

_MELLANOX_NAME = re.compile(r"MF0;(.+):\w+/U1")


class Laid(NamedTuple):
    fabric: Fabric
    switches: dict[int, RealSwitch]
    slow: dict[Trunk, str]
    """With the speed of their peers."""
    failed: list[Trunk]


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
        self._to_hosts = usual_speed(to_hosts) or usual_speed(between)
        self._between = usual_speed(between + to_hosts * (len(between) < 2)) or self._to_hosts
        self.link_gbps = gbps(self._to_hosts)
        cut = {name: name.partition("/") for name in adapters}
        sorts = {name: (family(host), device) for name, (host, _, device) in cut.items()}
        usual = usual_by_sort(zip(sorts.values(), to_hosts, strict=True), self._to_hosts)
        self._peers = {name: usual[sort] for name, sort in sorts.items()}
        self._slow = [
            name for name in adapters if is_slower(adapters[name].speed, self._peers[name])
        ]
        failed = set(self._slow if fail_slow else ())
        self.usable = {name: each for name, each in adapters.items() if name not in failed}

    def adapter_gbps(self, endpoints: Mapping[str, int]) -> dict[int, float]:
        """Of those that differ from the usual one."""
        speeds = {
            at: gbps(self._adapters[name].speed) or gbps(self._peers[name])
            for name, at in endpoints.items()
        }
        return {at: speed for at, speed in speeds.items() if speed != self.link_gbps}

    def lay(self, found: Recognised) -> Laid:
        """The fabric with its speeds, and the real ports behind its own."""
        fabric = found.fabric
        cables = {
            each: ends for each in sorted(self._cabling.trunks) if (ends := found.cable(each))
        }
        sorts = dict(zip(cables, _sorts(fabric, list(cables.values())), strict=True))
        usual = usual_by_sort(((sort, each.speed) for each, sort in sorts.items()), self._between)
        slow = {
            each: usual[sort] for each, sort in sorts.items() if is_slower(each.speed, usual[sort])
        }
        failed = slow if self._fail_slow else {}
        is_grid = isinstance(fabric, HyperX)
        classes = [self._between]
        if isinstance(fabric, HyperX):
            classes = [usual.get(side, self._between) for side in range(fabric.dimensions)]
        odd = {}
        for trunk, sort in sorts.items():
            speed = gbps(trunk.speed) or gbps(usual[sort])
            if speed != gbps(usual[sort] if is_grid else self._between) and trunk not in failed:
                odd[trunk] = speed
        speeds = tuple(map(gbps, classes))
        # Of parallel cables, a fabric takes the first for those with a speed, the last for failed.
        order = sorted(cables, key=lambda each: (cables[each], each in failed, each not in odd))
        fabric = replace(
            fabric.without(cables[trunk] for trunk in failed),
            cable_gbps=speeds if set(speeds) != {self.link_gbps} else (),
            slow_cables=tuple((*cables[trunk], odd[trunk]) for trunk in order if trunk in odd),
        )
        return Laid(fabric, self._real_switches(found, order), slow, list(failed))

    def _real_switches(self, found: Recognised, trunks: list[Trunk]) -> dict[int, RealSwitch]:
        ports = defaultdict(list)
        for one, other, _ in reversed(trunks):
            ports[found.ids[one.guid], found.ids[other.guid]].append(one.port)
            ports[found.ids[other.guid], found.ids[one.guid]].append(other.port)
        node_ports = defaultdict(list)
        for adapter in found.nodes.values():
            node_ports[adapter.switch.guid].append(adapter.switch.port)
        texts = {guid: self._cabling.switches[guid].strip() for guid in found.ids}
        names = {
            guid: short[1] if (short := _MELLANOX_NAME.fullmatch(text)) else text
            for guid, text in texts.items()
        }
        uses, peers = Counter(names.values()), found.fabric.intact.peers.tolist()
        return {
            at: RealSwitch(
                name=names[guid] if names[guid] and uses[names[guid]] == 1 else guid,
                guid=f"0x{guid[2:]}",
                ports=tuple((ports[at, to] or [0]).pop() for to in peers[at] if to != NO_PEER),
                node_ports=tuple(node_ports[guid]),
            )
            for at, guid in sorted((at, guid) for guid, at in found.ids.items())
        }

    def remarks(self, laid: Laid, given: Hardware | None) -> Iterator[str]:
        cabling, adapters = self._cabling, self._adapters
        counts = {
            "hosts": Counter(gbps(each.speed) for each in adapters.values()),
            "switches": Counter(gbps(each.speed) for each in cabling.trunks),
        }
        if not self.link_gbps:
            if not given:
                yield (
                    f"The dump tells no speed, so {Hardware().link_gbps:g} Gb/s is assumed; "
                    "give the real one with --link-gbps."
                )
            return
        yield " ".join(
            f"Cables {'to' if to == 'hosts' else 'between'} {to}: "
            + ", ".join(
                f"{count:,} of {speed:g} Gb/s"
                if speed
                else f"{count:,} taken to be like their peers"
                for speed, count in each.most_common()
            )
            + "."
            for to, each in counts.items()
            if each
        )
        if given and given.link_gbps != self.link_gbps:
            yield (
                f"Those of {self.link_gbps:g} Gb/s run at your link_gbps of {given.link_gbps:g}; "
                "--link-gbps changes that."
            )
        named = [
            f"The cable {cabling.name_trunk(trunk)} is slow: {trunk.speed} among {usual}."
            for trunk, usual in laid.slow.items()
        ] + [
            f"The cable from {name} to {cabling.name_plug(adapters[name].switch)} is slow: "
            f"{adapters[name].speed} among {self._peers[name]}."
            for name in self._slow
        ]
        yield from named[:NAMED]
        if len(named) > NAMED:
            yield f"Further slow cables: {len(named) - NAMED:,}. `iblinkinfo` lists all speeds."
        if named and not self._fail_slow:
            yield "Slow cables run at their own speed; --fail-slow counts them as failed."
        elif named:
            hosts = ", and adapters that hang on one are left out" * bool(self._slow)
            yield f"Slow cables count as failed{hosts}."


def _sorts(fabric: Fabric, cables: list[Cable]) -> list[Hashable]:
    """Each cable's side of a HyperX; or else how far its ends are from the nodes."""
    ends = np.array(cables, np.int64).reshape(-1, 2).T
    if isinstance(fabric, HyperX):
        low, high = map(fabric.coordinates, ends)
        return list((low != high).argmax(axis=1).tolist())
    levels = hops_from(fabric.peers, np.flatnonzero(fabric.endpoint_counts)).min(axis=1)
    return list(levels.astype(int)[ends].sum(axis=0).tolist())
