"""From the engine's counters to a result."""

from collections.abc import Iterator
from math import sqrt
from operator import itemgetter
from typing import Any

import numpy as np

from hxalloc._models.limit import Limit, limit_of
from hxalloc._models.link_use import link_uses
from hxalloc._models.packet.constants import CROSSBAR_TICKS
from hxalloc._models.packet.engine.measures import latency_of_bin
from hxalloc._models.packet.engine.records import JOB
from hxalloc._models.packet.engine.state import Sim
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.result import (
    SATURATION_MARGIN,
    JobResult,
    SimulationResult,
    Timeline,
    jains_index,
)
from hxalloc._models.summary import result_of_run
from hxalloc._support.arrays import Array, Floats

_PERCENTILES = (50, 90, 99)
_PLAINLY = 0.9
"""Of a job's time. What is busy for so long is its limit, whatever else goes on."""


def summarize(plan: PacketPlan, sim: Sim) -> SimulationResult:
    cycles = int(sim.state.clock["tick"][0]) // sim.model.speedup
    jobs = [dict(zip(JOB.names or (), row, strict=True)) for row in sim.state.jobs.tolist()]
    whole = {name: sum(job[name] for job in jobs) for name in jobs[0]}
    whole["max_latency"] = max(job["max_latency"] for job in jobs)
    # No bin is past its own latency.
    latencies = sim.state.latencies.reshape(-1, len(plan.jobs))[: whole["max_latency"] + 1]
    return result_of_run(
        plan,
        (_job(plan, sim, at, job, latencies[:, at], cycles) for at, job in enumerate(jobs)),
        _on_the_buffers(plan),
        **_times(plan, whole["packets"], 0, cycles, len(plan.machine.endpoints)),
        **_packets(plan, whole, latencies.sum(axis=1)),
        timeline=_timeline(plan, sim, cycles),
        **_links(plan, sim, cycles) if sim.model.counts_links else {},
    )


def _on_the_buffers(plan: PacketPlan) -> Iterator[str]:
    router = plan.router
    held, trip = router.input_buffer_packets * router.packet_flits * plan.vcs, 2 * router.link_delay
    if plan.is_timed and held < trip:
        yield (
            f"A port's buffers hold {held:,} flits, and its credits take {trip:,} cycles to come "
            "back, so links cannot run at full speed. If real ones do, raise input_buffer_packets."
        )


def _times(plan: PacketPlan, packets: int, start: int, end: int, nodes: int) -> dict[str, Any]:
    flits = packets * plan.router.packet_flits
    cycles, capacity = max(end - start, 0), (end - max(start, plan.warmup)) * nodes
    return {
        "cycles": cycles,
        "seconds": cycles * plan.units.cycle_seconds if plan.is_timed else None,
        # A packet counts whole when its tail arrives, but no link carries more than its capacity:
        # any excess came before the window opened.
        "accepted_load": min(flits, capacity) / capacity if flits else 0.0,
    }


def _packets(plan: PacketPlan, counters: dict[str, Any], latencies: Array) -> dict[str, Any]:
    if not (packets := counters["packets"]):
        means = dict.fromkeys(("mean_hops", "derouted_share", "network_latency"))
        return means | {"packets": 0, "latency_percentiles": {}}
    bins = latencies.cumsum().searchsorted([-(-packets * share // 100) for share in _PERCENTILES])
    percentiles = {
        f"p{p}": latency_of_bin(b) for p, b in zip(_PERCENTILES, bins.tolist(), strict=True)
    }
    latency = counters["latency"] / packets
    wait = counters["source_wait"] / max(counters["departed"], 1) + plan.router.link_delay
    return {
        "packets": packets,
        "mean_hops": counters["hops"] / packets,
        "derouted_share": counters["derouted"] / packets,
        "network_latency": latency,
        "packet_latency": latency + wait,
        "latency_percentiles": percentiles | {"max": counters["max_latency"]},
    }


def _job(
    plan: PacketPlan, sim: Sim, index: int, counters: dict[str, Any], latencies: Array, cycles: int
) -> tuple[JobResult, Floats]:
    """With each sender's packets over its time, which in a job that ended is to its last one."""
    job, start, own = plan.jobs[index], plan.starts[index], plan.ranks_of(index)
    is_drained = counters["running_ranks"] == 0 and counters["injected"] == counters["delivered"]
    finished = is_drained and job.script.load is None
    end = counters["end_cycle"] if finished else cycles
    ranks, tallies = sim.state.ranks[own], sim.state.tallies[own]
    delivered, (senders,) = tallies["delivered"], plan.sent.packets[own].nonzero()
    slowest = None
    if finished and end:
        ends = np.maximum(tallies["last_cycle"], ranks["end_cycle"] * plan.is_timed)
        slowest = int(ends.argmax())
    elif len(senders):
        slowest = int(senders[delivered[senders].argmin()])
    spans = (tallies["last_cycle"] if finished else cycles) - max(start, plan.warmup)
    rates = (delivered / np.maximum(spans, 1))[delivered > 0 if finished else senders]
    sent = counters["packets"] + counters["local_packets"]
    result = JobResult(
        **_times(plan, counters["packets"], start, end, len(job.nodes)),
        **_packets(plan, counters, latencies),
        **(_rank_times(plan, ranks, start) if finished and plan.is_timed else {}),
        fairness=jains_index(rates),
        saturated=_falls_short(plan, plan.rank_loads[index] * len(senders), sent, start, end),
        finished=finished,
        slowest_rank=slowest,
        limit=_limit(plan, sim, index, end - start) if finished and end > start else None,
        **job.description,
    )
    return result, rates


def _limit(plan: PacketPlan, sim: Sim, index: int, cycles: int) -> Limit | None:
    """Only what the counters of every run prove: a rank that computes, or a node that sends."""
    own = plan.ranks_of(index)
    packets = np.bincount(plan.endpoints[own], sim.state.tallies["delivered"][own]).max()
    kind, busy = max(
        ("computation", sim.state.ranks["computed"][own].max()),
        ("adapters", packets * plan.router.packet_flits),
        key=itemgetter(1),
    )
    return limit_of({kind: min(float(busy / cycles), 1)}) if busy >= _PLAINLY * cycles else None


def _rank_times(plan: PacketPlan, ranks: Array, start: int) -> dict[str, Any]:
    waited = ranks["end_cycle"] - start - ranks["computed"]
    return {
        "compute_seconds": (ranks["computed"] * plan.units.cycle_seconds).tolist(),
        "wait_seconds": (waited * plan.units.cycle_seconds).tolist(),
    }


def _falls_short(
    plan: PacketPlan, offered_flits: float, packets: int, start: int, end: int
) -> bool:
    """Did fewer packets arrive than were offered, by more than chance explains?"""
    router = plan.router
    idle_trip = (2 * plan.channels.diameter + 2) * (router.link_delay + CROSSBAR_TICKS)
    measured = end - max(plan.warmup, start + idle_trip + router.packet_flits)
    expected = max(offered_flits * measured / router.packet_flits, 0)
    return packets < (1 - SATURATION_MARGIN) * expected - 3 * sqrt(expected)


def _timeline(plan: PacketPlan, sim: Sim, cycles: int) -> Timeline:
    interval = 1 << int(sim.state.clock["timeline_shift"][0])
    flits = sim.state.timeline[: max(cycles // interval, 1)]
    return Timeline(interval, (flits / interval / len(plan.machine.endpoints)).tolist())


def _links(plan: PacketPlan, sim: Sim, cycles: int) -> dict[str, Any]:
    slots, fabric, links = plan.slots, plan.fabric, sim.state.links
    flits = sim.state.link_flits.reshape(slots.links, -1)
    # A run that ends with its finite jobs cuts the other jobs' last packets short.
    ends = np.append(links["free_cycle"], sim.state.interfaces["free_cycle"])
    last_jobs = np.append(links["last_job"], flits[len(links) :].argmax(axis=1))
    flits[np.arange(slots.links), last_jobs] -= (ends.clip(max=plan.last_cycle) - cycles).clip(0)
    ports = np.arange(len(links)).reshape(-1, slots.ports)
    exits = ports[:, slots.first_ejection_port :]
    exits = exits[np.arange(exits.shape[1]) < fabric.endpoint_counts[:, None]]
    rows = ports[:, : fabric.peers.shape[1]].ravel(), np.arange(len(links), slots.links), exits
    shares = flits[np.concatenate(rows)].clip(min=0) / max(cycles - plan.warmup, 1)
    return link_uses(plan.link_names, shares, plan.endpoints)
