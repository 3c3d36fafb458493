"""The host: what a message costs beyond the wire. Both models take these costs from here."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from typing import NamedTuple

import numpy as np

from hxalloc._network.hardware import Hardware
from hxalloc._network.timings import NCCL_HOP_NS, SHORT_BYTES, WIRE_BOUND_BYTES, peak_speed
from hxalloc._support.arrays import Flags, Floats, Ints
from hxalloc._support.units import BYTES_PER_GIGABIT, NANOSECOND
from hxalloc._workloads.collectives import algorithm_for, exchanges_of

SENDERS_SHARE = 0.4
"""Of the time that hosts add to a message, the part for which its sender can start no other."""
_CORES_PER_MEMORY = 32
"""A preset's `memory_gbps` is for a node of up to so many. Larger ones have more channels."""


@dataclass(frozen=True)
class Preset:
    """The keys of `Hardware` that describe a host. docs/host.md gives the figures' sources."""

    message_overhead_ns: float = 0
    latency_ns: float = 0
    link_delay_ns: float = 0
    eager_bytes: int = 8192
    copy_gbps: float = inf
    handshake_ns: float = 0
    launch_ns: float = 0
    sum_gbps: float = inf
    node_gbps: float = inf
    memory_gbps: float = inf
    node_latency_ns: float = 0


PRESETS = {
    "ideal": Preset(),
    "mpi": Preset(
        message_overhead_ns=500,
        latency_ns=750,
        link_delay_ns=130,
        copy_gbps=40,
        handshake_ns=3000,
        sum_gbps=32,
        node_gbps=40,
        memory_gbps=200,
        node_latency_ns=400,
    ),
    "gpu": Preset(
        message_overhead_ns=1000,
        latency_ns=NCCL_HOP_NS - 1000 - 2 * 130,
        link_delay_ns=130,
        launch_ns=6600,
        node_gbps=1920,
        node_latency_ns=600,
    ),
}


class Costs(NamedTuple):
    """In seconds, for each of some messages."""

    gap: Floats
    """Its sender starts no other for so long."""
    latency: Floats
    """All that both hosts add to its time on the wire and in the links, the gap included."""


@dataclass(frozen=True)
class Host:
    hardware: Hardware

    @property
    def name(self) -> str:
        return self.hardware.host or "mpi"

    @cached_property
    def figures(self) -> Preset:
        preset = PRESETS[self.name]
        given = self.hardware.model_dump(include=set(vars(preset)), exclude_none=True)
        return replace(preset, **given)

    @property
    def link_speed(self) -> float:
        """In bytes a second."""
        return self.hardware.link_gbps * BYTES_PER_GIGABIT

    @property
    def link_delay(self) -> float:
        return self.figures.link_delay_ns * NANOSECOND

    @cached_property
    def measured_speed(self) -> float | None:
        """The bytes a second that the ping-pong's largest messages reach."""
        return peak_speed(self.hardware.ping_pong) if self.hardware.ping_pong else None

    @property
    def efficiency(self) -> float:
        """The share of its link that a node can fill."""
        return min((self.measured_speed or inf) / self.link_speed, 1)

    def is_eager(self, sizes: Floats) -> Flags:
        return sizes <= self.figures.eager_bytes

    def costs(self, sizes: Floats) -> Costs:
        """Between two nodes."""
        latency, least = self._latency(sizes), float(self._latency(np.zeros(1))[0])
        overhead = self.figures.message_overhead_ns * NANOSECOND
        if self.hardware.ping_pong and self.hardware.message_overhead_ns is None:
            overhead = SENDERS_SHARE * (least + 2 * self.link_delay)
        gap = overhead + SENDERS_SHARE * np.maximum(latency - least, 0)
        return Costs(gap, np.maximum(latency, gap))

    def local_costs(self, sizes: Floats) -> Costs:
        """Within a node, where the copy at `node_gbps` takes the place of the wire."""
        latency, given = self.figures.node_latency_ns, self.hardware.message_overhead_ns
        gap = SENDERS_SHARE * latency if given is None else given
        return Costs(*(np.full(len(sizes), ns * NANOSECOND) for ns in (gap, max(latency, gap))))

    def local_speeds(self, ranks: Ints) -> Floats:
        """The bytes a second at which a rank copies, in a node that has so many."""
        figures, given = self.figures, self.hardware
        memory = inf if given.node_gbps and not given.memory_gbps else figures.memory_gbps
        sharers = ranks if given.memory_gbps else ranks.clip(max=_CORES_PER_MEMORY)
        return np.asarray(np.minimum(figures.node_gbps, memory / sharers) * BYTES_PER_GIGABIT)

    def one_way(self, sizes: Floats) -> Floats:
        """Between two nodes of one idle switch: what a ping-pong measures."""
        return self.costs(sizes).latency + self._beyond_hosts(sizes)

    def one_way_within(self, sizes: Floats) -> Floats:
        """The same within a node."""
        speed = self.figures.node_gbps * BYTES_PER_GIGABIT
        return self.local_costs(sizes).latency + sizes / speed

    def summing(self, sizes: Floats) -> Floats:
        """The seconds to add up so many received bytes."""
        speed = self.figures.sum_gbps * BYTES_PER_GIGABIT
        if self.hardware.two_node_all_reduce is None or self.hardware.sum_gbps is not None:
            return sizes / speed
        summed, seconds = self._measured_sums
        # A short all-reduce shows a fixed cost, which says nothing of the speed.
        slowness = seconds[-1] / summed[-1] if 2 * summed[-1] >= WIRE_BOUND_BYTES else 1 / speed
        beyond = np.maximum(sizes - summed[-1], 0) * slowness
        return np.asarray((np.interp(sizes, summed, seconds) + beyond) * (sizes > 0))

    def all_reduce_steps(self, size: int, ranks: int) -> tuple[Floats, Floats, Floats]:
        """The size of each exchange's messages, their number, and the bytes summed after each."""
        algorithm = algorithm_for("all-reduce", size, ranks, self.name)
        steps = exchanges_of("all-reduce", algorithm, ranks, size)
        sizes, counts, sums = np.array([(s.bytes, s.messages, s.sums) for s in steps], float).T
        return sizes, counts, sizes * sums

    def _beyond_hosts(self, sizes: Floats) -> Floats:
        return sizes / (self.link_speed * self.efficiency) + 2 * self.link_delay

    def _latency(self, sizes: Floats) -> Floats:
        """The figures take over where a ping-pong has no sizes."""
        typical = self._typical_latency
        if not self.hardware.ping_pong:
            return typical(sizes)
        known, times = np.array(self.hardware.ping_pong).T
        # At the measured speed: a slower `link_gbps` is a change, and must not eat the latency.
        wire = known / (self.measured_speed or self.link_speed) + 2 * self.link_delay
        extra = np.maximum(times - wire, 0)
        if known[0] > SHORT_BYTES:
            short = np.array([0.0, SHORT_BYTES])
            known, extra = np.append(short, known), np.append(typical(short), extra)
        if self.hardware.latency_ns is not None:
            extra += typical(np.zeros(1)) - extra[0]
        beyond = typical(sizes) - typical(np.minimum(sizes, known[-1]))
        return np.asarray(np.interp(sizes, known, extra) + beyond)

    def _typical_latency(self, sizes: Floats) -> Floats:
        figures = self.figures
        fixed = figures.message_overhead_ns + figures.latency_ns
        copying = np.minimum(sizes, figures.eager_bytes) / (figures.copy_gbps * BYTES_PER_GIGABIT)
        return (fixed + figures.handshake_ns * ~self.is_eager(sizes)) * NANOSECOND + copying

    @cached_property
    def _measured_sums(self) -> tuple[Floats, Floats]:
        """What each all-reduce took beyond its messages, by the bytes that a rank summed in it."""
        points: dict[float, float] = {}
        for size, seconds in self.hardware.two_node_all_reduce or ():
            sizes, counts, summed = self.all_reduce_steps(size, 2)
            rest = seconds - counts @ self.one_way(sizes) - self.figures.launch_ns * NANOSECOND
            points[float(counts @ summed)] = max(float(rest), 0)
        if min(points) > SHORT_BYTES:  # or short vectors would cost as much as the least measured
            points[0] = 0
        summed_bytes, times = np.array(sorted(points.items())).T
        return summed_bytes, times


host_of = lru_cache(maxsize=16)(Host)
"""The runs of a study share its fit."""


def host_for(given: Hardware | None, on_gpus: bool) -> Host:
    """Where the machine names no host, work on GPUs gets `gpu`."""
    hardware = given or Hardware()
    if on_gpus and hardware.host is None:
        hardware = hardware.model_copy(update=hardware.with_host("gpu"))
    return host_of(hardware)
