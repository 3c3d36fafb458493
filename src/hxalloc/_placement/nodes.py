"""What the placer knows of a machine's nodes: their rails, and which of them have a flaw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._network.paths import hops_from
from hxalloc._support.arrays import Flags, Floats, Ints

_MOST_HOMES = 2048


@dataclass(frozen=True)
class NodeTraits:
    """A full node has as many adapters as the best tenth, each as fast as `link_gbps`."""

    fabric: Fabric
    half_switch: int
    """Half the nodes of the fullest switch."""
    rails: tuple[tuple[int, ...], ...] = ()
    """For each adapter of a full node, the endpoint that every node uses for it."""
    slowdowns: tuple[float, ...] = ()
    """Of each node's busiest adapter. Both are empty if all nodes are full with one adapter."""

    @classmethod
    def of(cls, machine: Machine) -> Self:
        fabric, usual = machine.topology, machine.units.link_gbps
        half_switch = -(-machine.nodes_per_switch // 2)
        if not (machine.has_several_adapters or machine.adapter_gbps):
            return cls(fabric, half_switch)
        endpoints, firsts = machine.adapters
        counts = np.diff(firsts)
        count = int(np.sort(counts)[len(counts) * 9 // 10])
        rails = endpoints[firsts[:-1] + np.arange(count)[:, None] * counts // count]
        gbps = np.full(fabric.endpoints, float(usual))
        gbps[list(machine.adapter_gbps)] = list(machine.adapter_gbps.values())
        slowdowns = -(-count // counts) * usual / np.minimum.reduceat(gbps[endpoints], firsts[:-1])
        traits = tuple(map(tuple, rails.tolist())), tuple(slowdowns.clip(min=1).tolist())
        return cls(fabric, half_switch, *traits)

    @cached_property
    def adapters(self) -> Ints:
        """By rail and by the endpoint of a node."""
        table = np.tile(np.arange(self.fabric.endpoints), (len(self.rails) or 1, 1))
        if self.rails:
            table[:, self.rails[0]] = self.rails
        return table

    @cached_property
    def endpoints(self) -> Ints:
        return np.array(self.rails[0]) if self.rails else self.fabric.live_endpoints

    @cached_property
    def switches(self) -> Ints:
        """Those with first adapters."""
        return np.unique(self.fabric.switch_of(self.endpoints))

    @cached_property
    def leaves(self) -> Ints:
        """By rail and by a switch with first adapters: the switch that most of those nodes use."""
        table = np.tile(np.arange(self.fabric.switches), (len(self.adapters), 1))
        if self.rails:
            kinds, counts = np.unique(self.fabric.switch_of(self.rails), axis=1, return_counts=True)
            commonest_last = kinds[:, counts.argsort(kind="stable")]
            table[:, commonest_last[0]] = commonest_last
        return table

    @cached_property
    def slowdown(self) -> Floats:
        """By the endpoint of a node. A step of a job lasts as long as its slowest node takes."""
        table = np.ones(self.fabric.endpoints)
        if self.rails:
            table[self.endpoints] = self.slowdowns
        return table

    @cached_property
    def is_suspect(self) -> Flags:
        """By the endpoint of a node: it is off its neighbours' rails, or next to a slow cable."""
        fabric, switches = self.fabric, self.fabric.switch_of(self.adapters)
        uses = np.array([np.bincount(k[self.endpoints], None, fabric.switches) for k in switches])
        is_stray = 2 * np.take_along_axis(uses, switches, axis=1) < uses.max(axis=0)[switches]
        is_stray |= switches != self.leaves[:, switches[0]]
        is_near = np.isin(switches, [cable[:2] for cable in fabric.slow_cables])
        return np.asarray((is_stray | is_near).any(axis=0))

    def flaws(self, nodes: Ints) -> tuple[float, bool]:
        return float(self.slowdown[nodes].max()), bool(self.is_suspect[nodes].any())

    def pools(self, free: Ints, size: int) -> list[Ints]:
        """Sets of the `free` nodes that hold a job: the choicest first, and all of them last."""
        if not (self.rails or self.fabric.slow_cables):
            return [free]
        fast = free[self.slowdown[free] <= np.sort(self.slowdown[free])[size - 1]]
        pools = [pool for pool in (fast[~self.is_suspect[fast]], fast, free) if len(pool) >= size]
        pools.insert(0, self.in_one_pod(pools[0], size))
        return list({len(pool): pool for pool in pools}.values())

    def in_one_pod(self, free: Ints, size: int) -> Ints:
        """The nodes within the fewest hops of some switch that hold the job."""
        if isinstance(self.fabric, HyperX):  # there, neighbours have the fewest paths
            return free
        switches = self.fabric.switch_of(free)
        homes, home_of, room = np.unique(switches, return_inverse=True, return_counts=True)
        if room.max() >= size or len(homes) > _MOST_HOMES:
            return free
        hops = hops_from(self.fabric.peers, homes)[homes]
        balls = (hops <= radius for radius in np.unique(hops))
        near = next(ball for ball in balls if (ball @ room).max() >= size)
        return np.asarray(free[near[(near @ room).argmax(), home_of]])
