"""From the flow engine's counters to a result."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hxalloc import __version__
from hxalloc._models.flow.engine.state import World
from hxalloc._models.flow.limits import limit_of_finished, limit_of_saturated
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.flow.steady import Skips
from hxalloc._models.link_use import link_uses
from hxalloc._models.remarks import remarks_on
from hxalloc._models.result import (
    SATURATION_MARGIN,
    TIMELINE_BINS,
    JobResult,
    SimulationResult,
    Timeline,
    jains_index,
)
from hxalloc._network.routings import routing_name
from hxalloc._support.arrays import Array, Floats
from hxalloc._workloads.steps import Op, Parallelism

_ROUNDING = 1e-9


def summarize(plan: FlowPlan, world: World, skips: Skips) -> SimulationResult:
    for table, name in (
        (world.jobs, "end_time"),
        (world.ranks, "end_time"),
        (world.ranks, "last_arrival"),
    ):
        table[name] = skips.real(table[name])
    if skips.made:
        in_order = ~plan.follow_schedules  # the others' calcs may overlap, and are never skipped
        world.ranks["computed"][in_order] = plan.sent.seconds[in_order]
    end = float(skips.real(world.clock["now"])[0])
    offered = _offered(plan)
    jobs, rates = zip(
        *(_job(plan, world, index, end, offered) for index in range(len(plan.jobs))), strict=True
    )
    figures = _figures(plan, world.jobs, 0, end, len(plan.machine.adapters.endpoints))
    return SimulationResult(
        **figures,
        fairness=jains_index(np.concatenate(rates)),
        saturated=any(job.saturated for job in jobs),
        seed=plan.seed,
        routing=routing_name(plan.machine.routing),
        version=__version__,
        jobs=list(jobs),
        remarks=[*_on_the_model(plan), *remarks_on(plan, list(jobs), figures["cycles"])],
        machine=plan.fabric,
        timeline=_timeline(plan, world, skips, figures["cycles"]),
        **_links(plan, world, end) if world.constants.counts_links else {},
        model=plan.model,
    )


def _on_the_model(plan: FlowPlan) -> Iterator[str]:
    if plan.left_out:
        yield (
            f"The flow model has left out {' and '.join(plan.left_out)}. To simulate every packet, "
            'use --exact or model = "packet".'
        )


def _measured(plan: FlowPlan, start: float, end: float) -> float:
    return max(end - max(start, plan.warmup * plan.units.cycle_seconds), 0)


def _figures(
    plan: FlowPlan, jobs: Array, start: float, end: float, adapters: int
) -> dict[str, Any]:
    seconds, packets = max(end - start, 0.0), float(jobs["packets"].sum())
    capacity = _measured(plan, start, end) * adapters * plan.host.link_speed
    return {
        "cycles": round(seconds / plan.units.cycle_seconds),
        "seconds": seconds,
        "packets": round(packets),
        "accepted_load": min(float(jobs["bytes"].sum()) / capacity, 1.0) if capacity else 0.0,
        "mean_hops": float(jobs["hops"].sum()) / packets if packets else None,
        "derouted_share": min(float(jobs["derouted"].sum()) / packets, 1.0) if packets else None,
        "network_latency": None,
        "latency_percentiles": {},
    }


def _offered(plan: FlowPlan) -> Floats:
    """The bytes a second that each rank of an endless job has for other nodes."""
    steps, tasks = plan.program.steps, plan.program.tasks
    rows = np.flatnonzero((steps["op"] == Op.SHARE) & np.isinf(tasks["count"]))
    ranks, peers, counts = steps["rank"][rows], steps["peer"][rows], plan.rank_adapters[1]
    stripes = np.minimum(counts[ranks], counts[peers]) * (
        plan.endpoints[ranks] != plan.endpoints[peers]
    )
    rates = tasks["weight"][rows] * stripes * plan.ceilings[ranks]
    return np.asarray(np.bincount(ranks, rates, len(plan.endpoints)), float)


def _job(
    plan: FlowPlan, world: World, index: int, end: float, offered: Floats
) -> tuple[JobResult, Floats]:
    """With its senders' rates."""
    job, own, counters = plan.jobs[index], plan.ranks_of(index), world.jobs[index : index + 1]
    ranks, start = world.ranks[own], job.start * plan.units.cycle_seconds
    finished = job.script.load is None and not counters["open"][0]
    end = float(counters["end_time"][0]) if finished else end
    senders = np.flatnonzero((ranks["bytes"] > 0) | (offered[own] > 0))
    spans = np.where(finished, ranks["last_arrival"], end) - (end - _measured(plan, start, end))
    rates = (ranks["bytes"] / np.where(spans > 0, spans, np.inf))[senders]
    slowest = int(senders[ranks["bytes"][senders].argmin()]) if len(senders) else None
    times: dict[str, Any] = {}
    if finished and end:
        slowest = int(np.maximum(ranks["last_arrival"], ranks["end_time"]).argmax())
    if finished:
        lives = (ranks["end_time"] - start).clip(0)
        computed = np.minimum(ranks["computed"], lives)
        times = {"compute_seconds": computed.tolist(), "wait_seconds": (lives - computed).tolist()}
    if finished and job.script.is_training:
        exposed = world.job_ledgers["exposed"][index].tolist()
        times["exposed_seconds"] = {kind.name.lower(): exposed[kind - 1] for kind in Parallelism}
        bubble = end - start - sum(exposed) - float(computed.max())
        times["bubble_seconds"] = bubble if bubble > _ROUNDING * end else 0.0
    saturated = bool(rates.any() and rates.sum() < (1 - SATURATION_MARGIN) * offered[own].sum())
    if finished or saturated:
        find = limit_of_finished if finished else limit_of_saturated
        times["limit"] = find(plan, world, index, max(end - start, 0))
    result = JobResult(
        **_figures(plan, counters, start, end, plan.adapter_counts[index]),
        **times,
        **job.description,
        fairness=jains_index(rates),
        saturated=saturated,
        finished=finished,
        slowest_rank=slowest,
    )
    return result, rates


def _timeline(plan: FlowPlan, world: World, skips: Skips, cycles: int) -> Timeline:
    samples = world.samples[: world.clock["samples"][0]]
    interval = 1 << (max(cycles - 1, 0) // TIMELINE_BINS).bit_length()
    seconds = interval * plan.units.cycle_seconds
    edges = np.arange(max(cycles // interval, 1) + 1) * seconds
    moved = np.zeros(len(edges))
    for skip in skips.made:
        within = (edges - skip.time).clip(0, skip.seconds)
        moved, edges = moved + within / (skip.seconds or 1) * skip.moved, edges - within
    moved += np.interp(edges, samples["time"], samples["moved"])
    loads = np.diff(moved) / (seconds * plan.host.link_speed * len(plan.machine.adapters.endpoints))
    return Timeline(interval, loads.clip(0, 1).tolist())


def _links(plan: FlowPlan, world: World, end: float) -> dict[str, Any]:
    capacities = world.links["speed"] * (_measured(plan, 0, end) or 1)
    shares = world.link_bytes.reshape(len(capacities), -1)
    shares /= np.where(capacities > 0, capacities, 1)[:, None]
    shares /= shares.sum(axis=1, keepdims=True).clip(1)  # putting sharing off may overfill a link
    return link_uses(plan.link_names, shares, plan.endpoints)
