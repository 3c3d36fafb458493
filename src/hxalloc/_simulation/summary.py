"""From the engine's counters to a result."""

from math import sqrt
from typing import Any

import numpy as np

from hxalloc import __version__
from hxalloc._network.paths import NO_PEER
from hxalloc._plugins import label
from hxalloc._simulation.engine.measures import latency_of_bin
from hxalloc._simulation.engine.state import Array, Sim
from hxalloc._simulation.plan import CROSSBAR_TICKS, Plan
from hxalloc._simulation.result import JobResult, Links, SimulationResult, Timeline

_PERCENTILES = (50, 90, 99)
_SATURATION_MARGIN = 0.02


def summarize(plan: Plan, sim: Sim) -> SimulationResult:
    cycles = int(sim.state.clock["tick"][0]) // sim.model.speedup
    latencies = sim.state.latencies.reshape(-1, len(plan.jobs))
    latencies = latencies[
        : sim.state.jobs["max_latency"].max() + 1
    ]  # no bin is past its own latency
    jobs = [_job(plan, sim, index, cycles, latencies[:, index]) for index in range(len(plan.jobs))]
    return SimulationResult(
        **_traffic(
            plan, sim.state.jobs, latencies.sum(axis=1), cycles, len(plan.machine.endpoints)
        ),
        saturated=any(job.saturated for job in jobs),
        seed=plan.seed,
        routing=label(plan.machine.routing),
        version=__version__,
        jobs=jobs,
        remarks=_remarks(plan, jobs, cycles),
        machine=plan.fabric,
        timeline=_timeline(plan, sim, cycles),
        links=_links(plan, sim, cycles) if sim.model.counts_links else None,
        coarsening=plan.coarsening,
    )


def _traffic(
    plan: Plan, counters: Array, latencies: Array, cycles: int, endpoints: int
) -> dict[str, Any]:
    packets, capacity = int(counters["packets"].sum()), (cycles - plan.warmup) * endpoints
    flits = packets * plan.router.packet_flits

    def mean(counter: str) -> float | None:
        return int(counters[counter].sum()) / packets if packets else None

    bins = latencies.cumsum().searchsorted([-(-packets * share // 100) for share in _PERCENTILES])
    percentiles = {
        f"p{p}": latency_of_bin(b) for p, b in zip(_PERCENTILES, bins.tolist(), strict=True)
    }
    percentiles["max"] = int(counters["max_latency"].max())
    is_exact = plan.coarsening == 1  # a coarse packet's latency says nothing of a real one's
    return {
        "cycles": cycles * plan.coarsening,
        "seconds": cycles * plan.cycle_seconds if plan.is_timed else None,
        "packets": packets * plan.coarsening,
        "accepted_load": flits / capacity if packets else 0.0,
        "network_latency": mean("latency") if is_exact else None,
        "mean_hops": mean("hops"),
        "latency_percentiles": percentiles if packets and is_exact else {},
        "derouted_share": mean("derouted"),
    }


def _job(plan: Plan, sim: Sim, index: int, cycles: int, latencies: Array) -> JobResult:
    job, load, counters = plan.jobs[index], plan.loads[index], sim.state.jobs[index]
    is_drained = counters["running_ranks"] == 0 and counters["injected"] == counters["delivered"]
    finished = load is None and bool(is_drained)
    cycles = int(counters["end_cycle"]) if finished else cycles
    ranks = sim.state.ranks[plan.ranks_of(index)]
    senders = np.flatnonzero(plan.program.packets[plan.ranks_of(index)])
    if finished and cycles:
        slowest = int(np.maximum(ranks["last_cycle"], ranks["end_cycle"] * plan.is_timed).argmax())
    elif len(senders):
        slowest = int(senders[ranks["delivered"][senders].argmin()])
    else:
        slowest = None
    offered, sent = (
        plan.rank_loads[index] * len(senders),
        counters["packets"] + counters["local_packets"],
    )
    return JobResult(
        **_traffic(plan, sim.state.jobs[index : index + 1], latencies, cycles, len(job.nodes)),
        **(_rank_times(plan, ranks) if finished and plan.is_timed else {}),
        saturated=_falls_short(plan, offered, int(sent), cycles),
        name=job.name,
        strategy=job.strategy,
        ranks=len(job.endpoints),
        offered_load=load,
        finished=finished,
        slowest_rank=slowest,
        endpoints=job.nodes.tolist(),
        rank_endpoints=job.endpoints.tolist() if len(job.nodes) < len(job.endpoints) else None,
    )


def _rank_times(plan: Plan, ranks: Array) -> dict[str, Any]:
    return {
        "compute_seconds": (ranks["computed"] * plan.cycle_seconds).tolist(),
        "wait_seconds": ((ranks["end_cycle"] - ranks["computed"]) * plan.cycle_seconds).tolist(),
    }


def _falls_short(plan: Plan, offered_flits: float, packets: int, cycles: int) -> bool:
    """Did fewer packets arrive than were offered, by more than chance explains?"""
    router = plan.router
    idle_trip = (2 * plan.channels.diameter + 2) * (router.link_delay + CROSSBAR_TICKS)
    measured = cycles - max(plan.warmup, idle_trip + router.packet_flits)
    expected = max(offered_flits * measured / router.packet_flits, 0)
    return packets < (1 - _SATURATION_MARGIN) * expected - 3 * sqrt(expected)


def _remarks(plan: Plan, jobs: list[JobResult], cycles: int) -> list[str]:
    remarks = [f"Job {job.name!r}: {job.remark}." for job in plan.jobs if job.remark]
    if plan.coarsening > 1:
        remarks.append(
            f"This is an estimate from a run coarser by a factor of {plan.coarsening:,}: each "
            "packet stood for so many. For the exact run, use --exact or `exact = true`."
        )
    router = plan.router
    held, trip = router.input_buffer_packets * router.packet_flits * plan.vcs, 2 * router.link_delay
    if plan.is_timed and held < trip:
        remarks.append(
            f"A port's buffers hold {held:,} flits, and its credits take {trip:,} cycles to come "
            "back, so links cannot run at full speed. If real ones do, raise input_buffer_packets."
        )
    if plan.warmup and cycles <= plan.warmup:
        remarks.append("The finite jobs ended within the warm-up, so nothing was measured.")
    for job in jobs:
        if job.saturated:
            remarks.append(
                f"Job {job.name!r} is saturated: it offers {job.offered_load:g}, "
                f"and the network accepts {job.accepted_load:.3f}."
            )
        if job.offered_load is None and not job.finished:
            remarks.append(f"Job {job.name!r} had not finished when the window closed.")
    return remarks


def _timeline(plan: Plan, sim: Sim, cycles: int) -> Timeline:
    interval = 1 << int(sim.state.clock["timeline_shift"][0])
    flits = sim.state.timeline[: max(cycles // interval, 1)] * sim.model.flits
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
