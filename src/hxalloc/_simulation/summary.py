"""From the engine's counters to a result."""

from math import sqrt
from typing import Any

import numpy as np

from hxalloc import __version__
from hxalloc._arrays import Floats
from hxalloc._network.paths import NO_PEER
from hxalloc._network.routings import routing_name
from hxalloc._simulation.constants import CROSSBAR_TICKS
from hxalloc._simulation.engine.measures import latency_of_bin
from hxalloc._simulation.engine.state import Array, Sim
from hxalloc._simulation.plan import Plan
from hxalloc._simulation.remarks import remarks_on
from hxalloc._simulation.result import JobResult, Links, SimulationResult, Timeline

_PERCENTILES = (50, 90, 99)
_SATURATION_MARGIN = 0.02


def summarize(plan: Plan, sim: Sim) -> SimulationResult:
    cycles = int(sim.state.clock["tick"][0]) // sim.model.speedup
    # No bin is past its own latency.
    latencies = sim.state.latencies.reshape(-1, len(plan.jobs))
    latencies = latencies[: sim.state.jobs["max_latency"].max() + 1]
    jobs, rates = zip(
        *(_job(plan, sim, *each, cycles) for each in enumerate(latencies.T)), strict=True
    )
    return SimulationResult(
        **_times(plan, sim.state.jobs, 0, cycles, len(plan.machine.endpoints)),
        **_packets(plan, sim.state.jobs, latencies.sum(axis=1)),
        fairness=_jains_index(np.concatenate(rates)),
        saturated=any(job.saturated for job in jobs),
        seed=plan.seed,
        routing=routing_name(plan.machine.routing),
        version=__version__,
        jobs=list(jobs),
        remarks=remarks_on(plan, list(jobs), cycles),
        machine=plan.fabric,
        timeline=_timeline(plan, sim, cycles),
        links=_links(plan, sim, cycles) if sim.model.counts_links else None,
        coarsening=plan.coarsening,
    )


def _times(plan: Plan, counters: Array, start: int, end: int, nodes: int) -> dict[str, Any]:
    flits = int(counters["packets"].sum()) * plan.router.packet_flits
    cycles, capacity = max(end - start, 0), (end - max(start, plan.warmup)) * nodes
    return {
        "cycles": cycles * plan.coarsening,
        "seconds": cycles * plan.cycle_seconds if plan.is_timed else None,
        # A packet counts whole when its tail arrives, but no link carries more than its capacity:
        # any excess came before the window opened.
        "accepted_load": min(flits, capacity) / capacity if flits else 0.0,
    }


def _packets(plan: Plan, counters: Array, latencies: Array) -> dict[str, Any]:
    packets, departed = int(counters["packets"].sum()), int(counters["departed"].sum())

    def mean(counter: str) -> float | None:
        return int(counters[counter].sum()) / packets if packets else None

    figures: dict[str, Any] = {
        "packets": packets * plan.coarsening,
        "mean_hops": mean("hops"),
        "derouted_share": mean("derouted"),
    }
    if plan.coarsening > 1 or not packets:  # a coarse packet's latency says nothing of a real one's
        return figures | {"network_latency": None, "latency_percentiles": {}}
    bins = latencies.cumsum().searchsorted([-(-packets * share // 100) for share in _PERCENTILES])
    percentiles = {
        f"p{p}": latency_of_bin(b) for p, b in zip(_PERCENTILES, bins.tolist(), strict=True)
    }
    latency = int(counters["latency"].sum()) / packets
    wait = float(counters["source_wait"].sum()) / max(departed, 1) + plan.router.link_delay
    return figures | {
        "network_latency": latency,
        "packet_latency": latency + wait,
        "latency_percentiles": percentiles | {"max": int(counters["max_latency"].max())},
    }


def _has_finished(plan: Plan, sim: Sim, index: int) -> bool:
    counters = sim.state.jobs[index]
    is_drained = counters["running_ranks"] == 0 and counters["injected"] == counters["delivered"]
    return plan.loads[index] is None and bool(is_drained)


def _rates(plan: Plan, sim: Sim, index: int, cycles: int, finished: bool) -> Floats:
    """Of each sender: its packets over its time, which in a job that ended is to its last one."""
    own = plan.ranks_of(index)
    tallies = sim.state.tallies[own]
    if finished:
        is_sender, ends = tallies["delivered"] > 0, tallies["last_cycle"]
    else:
        is_sender, ends = plan.program.packets[own] > 0, np.full(len(tallies), cycles)
    spans = np.maximum(ends - max(plan.starts[index], plan.warmup), 1)
    return np.asarray(tallies["delivered"] / spans)[is_sender]


def _jains_index(rates: Floats) -> float | None:
    return min(float(rates.sum() ** 2 / len(rates) / (rates @ rates)), 1.0) if rates.any() else None


def _job(
    plan: Plan, sim: Sim, index: int, latencies: Array, cycles: int
) -> tuple[JobResult, Floats]:
    """With its senders' rates."""
    job, start, counters = plan.jobs[index], plan.starts[index], sim.state.jobs[index : index + 1]
    finished = _has_finished(plan, sim, index)
    end = int(counters["end_cycle"][0]) if finished else cycles
    own = plan.ranks_of(index)
    ranks, tallies = sim.state.ranks[own], sim.state.tallies[own]
    senders = np.flatnonzero(plan.program.packets[own])
    if finished and end:
        slowest = int(
            np.maximum(tallies["last_cycle"], ranks["end_cycle"] * plan.is_timed).argmax()
        )
    elif len(senders):
        slowest = int(senders[tallies["delivered"][senders].argmin()])
    else:
        slowest = None
    sent = int(counters["packets"][0] + counters["local_packets"][0])
    rates = _rates(plan, sim, index, cycles, finished)
    result = JobResult(
        **_times(plan, counters, start, end, len(job.nodes)),
        **_packets(plan, counters, latencies),
        **(_rank_times(plan, ranks, start) if finished and plan.is_timed else {}),
        fairness=_jains_index(rates),
        saturated=_falls_short(plan, plan.rank_loads[index] * len(senders), sent, start, end),
        name=job.name,
        strategy=job.strategy,
        ranks=len(job.endpoints),
        offered_load=plan.loads[index],
        finished=finished,
        slowest_rank=slowest,
        endpoints=job.nodes.tolist(),
        rank_endpoints=job.rank_endpoints,
        start=job.start,
    )
    return result, rates


def _rank_times(plan: Plan, ranks: Array, start: int) -> dict[str, Any]:
    waited = ranks["end_cycle"] - start - ranks["computed"]
    return {
        "compute_seconds": (ranks["computed"] * plan.cycle_seconds).tolist(),
        "wait_seconds": (waited * plan.cycle_seconds).tolist(),
    }


def _falls_short(plan: Plan, offered_flits: float, packets: int, start: int, end: int) -> bool:
    """Did fewer packets arrive than were offered, by more than chance explains?"""
    router = plan.router
    idle_trip = (2 * plan.channels.diameter + 2) * (router.link_delay + CROSSBAR_TICKS)
    measured = end - max(plan.warmup, start + idle_trip + router.packet_flits)
    expected = max(offered_flits * measured / router.packet_flits, 0)
    return packets < (1 - _SATURATION_MARGIN) * expected - 3 * sqrt(expected)


def _timeline(plan: Plan, sim: Sim, cycles: int) -> Timeline:
    interval = 1 << int(sim.state.clock["timeline_shift"][0])
    flits = sim.state.timeline[: max(cycles // interval, 1)]
    return Timeline(
        interval * plan.coarsening, (flits / interval / len(plan.machine.endpoints)).tolist()
    )


def _links(plan: Plan, sim: Sim, cycles: int) -> Links:
    slots = plan.slots
    cabled = np.flatnonzero(slots.peers[: slots.first_injection_link] != NO_PEER)
    flits = sim.state.link_flits.reshape(-1, len(plan.jobs))[cabled]
    # A run that ends with its finite jobs cuts the other jobs' last packets short.
    unsent = np.maximum(sim.state.links["free_cycle"][cabled].clip(max=plan.last_cycle) - cycles, 0)
    flits[np.arange(len(cabled)), sim.state.links["last_job"][cabled]] -= unsent
    shares = flits.clip(min=0) / max(cycles - plan.warmup, 1)
    return Links(plan.fabric, cabled // slots.ports, slots.peers[cabled].astype(np.int64), shares)
