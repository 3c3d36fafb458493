"""What a run records. All of it has a fixed size, however long the run."""

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.engine.lanes import count_bits, equal_lanes, load
from hxalloc._models.packet.engine.state import (
    Now,
    Sim,
    endpoint_of,
    full_cycle,
    hops_row,
    source_switch,
    switch_of,
)
from hxalloc._models.result import TIMELINE_BINS
from hxalloc._support.arrays import Record

# Latencies below 2 * BINS_PER_OCTAVE have a bin each; longer ones are kept to within 1%.
BINS_PER_OCTAVE = 128
LATENCY_BINS = 25 * BINS_PER_OCTAVE


@inlined
def _latency_bin(latency: int) -> int:
    octaves = 0
    while latency >> octaves >= 2 * BINS_PER_OCTAVE:
        octaves += 1
    return octaves * BINS_PER_OCTAVE + (latency >> octaves)


def latency_of_bin(index: int) -> int:
    """The shortest latency that falls in a bin."""
    octaves = max(index // BINS_PER_OCTAVE - 1, 0)
    return index - octaves * BINS_PER_OCTAVE << octaves


@inlined
def stretch_timeline(sim: Sim, cycle: int) -> None:
    """Merge neighbouring bins until the timeline reaches a cycle. Cycle 1 is its first."""
    clock = sim.state.clock[0]
    while cycle > TIMELINE_BINS << clock.timeline_shift:
        clock.timeline_shift += 1
        for index in range(TIMELINE_BINS):
            flits = sim.state.timeline[index]
            sim.state.timeline[index] = 0
            sim.state.timeline[index // 2] += flits


@inlined
def _add_to_timeline(sim: Sim, tail_cycle: int) -> None:
    """A bin is at least a packet long, so the flits fall in this bin and the one before."""
    timeline, shift = sim.state.timeline, sim.state.clock[0].timeline_shift
    last, first = tail_cycle - 1 >> shift, tail_cycle - sim.model.flits >> shift
    late = min(tail_cycle - (last << shift), sim.model.flits)
    put(timeline, last, at(timeline, last) + late)
    put(timeline, first, at(timeline, first) + sim.model.flits - late)


@inlined
def _distance(sim: Sim, one: int, other: int) -> int:
    if len(sim.tables.hops):
        return int(at(sim.tables.hops, hops_row(sim, one) + other))
    aligned = equal_lanes(load(sim.tables.coordinates, one), load(sim.tables.coordinates, other))
    return int(BLOCK - count_bits(aligned))


@inlined
def count_delivery(sim: Sim, now: Now, packet: Record) -> None:
    job, sender = at(sim.state.jobs, packet.job), at(sim.state.tallies, packet.rank)
    _add_to_timeline(sim, now.cycle)
    sender.last_cycle = now.cycle
    if now.cycle <= sim.model.warmup:
        return
    source, target = source_switch(sim, packet), switch_of(sim, packet.exit)
    latency = now.cycle - full_cycle(packet.born, now)
    sender.delivered += 1
    job.packets += 1
    job.hops += packet.hops
    job.derouted += packet.hops > _distance(sim, source, target)
    job.latency += latency
    job.max_latency = max(job.max_latency, latency)
    index = _latency_bin(latency) * len(sim.state.jobs) + packet.job
    put(sim.state.latencies, index, at(sim.state.latencies, index) + 1)


@inlined
def count_link_use(sim: Sim, now: Now, link: int, job: int) -> None:
    """Count the flits that a packet which leaves now puts on a link within the window."""
    model, index = sim.model, link * len(sim.state.jobs) + job
    flits = min(now.cycle + model.flits, model.last_cycle) - max(now.cycle, model.warmup)
    put(sim.state.link_flits, index, at(sim.state.link_flits, index) + max(flits, 0))


@inlined
def note_departure(sim: Sim, now: Now, link: int, vc: int, packet: Record) -> None:
    clock = sim.state.clock[0]
    row = at(sim.state.departures, clock.departures)
    row.cycle, row.link, row.vc, row.hops = now.cycle, link, vc, packet.hops
    row.rank, row.target = packet.rank, endpoint_of(sim, packet.exit)
    row.born = full_cycle(packet.born, now)
    clock.departures += 1
