"""From the flow engine's counters to a result."""

from typing import Any

import numpy as np

from hxalloc._models.flow.engine.state import Cause, World
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.flow.steady import Skips
from hxalloc._models.limit import Limit, limit_of
from hxalloc._models.link_use import link_uses
from hxalloc._models.result import (
    SATURATION_MARGIN,
    TIMELINE_BINS,
    JobResult,
    SimulationResult,
    Timeline,
    jains_index,
)
from hxalloc._models.summary import result_of_run
from hxalloc._support.arrays import Array, Floats, distinct
from hxalloc._workloads.steps import Op, Parallelism

_LEFT_OUT = (
    'The flow model has left out {}. To simulate every packet, use --exact or model = "packet".'
)
_ROUNDING = 1e-9
_MOST_LISTED = 16
_AS_BAD = 0.8
"""Of the time for which the worst link holds the job."""
_THROUGHOUT = 0.6
"""Of the time that links of its kind cost the job."""


def summarize(plan: FlowPlan, world: World, skips: Skips) -> SimulationResult:
    for name in ("end_time", "last_arrival"):
        world.ranks[name] = skips.real(world.ranks[name])
    if skips.made:
        in_order = ~plan.follow_schedules  # the others' calcs may overlap, and are never skipped
        world.ranks["computed"][in_order] = plan.sent.seconds[in_order]
    end, offered = float(skips.real(world.clock["now"])[0]), _offered(plan)
    figures = _figures(plan, world.ranks, 0, end, len(plan.machine.adapters.endpoints))
    return result_of_run(
        plan,
        (_job(plan, world, index, end, offered) for index in range(len(plan.jobs))),
        [_LEFT_OUT.format(" and ".join(plan.left_out))] if plan.left_out else [],
        **figures,
        timeline=_timeline(plan, world, skips, figures["cycles"]),
        **_links(plan, world, end) if len(world.link_bytes) else {},
    )


def _measured(plan: FlowPlan, start: float, end: float) -> float:
    return max(end - max(start, plan.warmup * plan.units.cycle_seconds), 0)


def _figures(
    plan: FlowPlan, ranks: Array, start: float, end: float, adapters: int
) -> dict[str, Any]:
    seconds, packets = max(end - start, 0.0), float(ranks["packets"].sum())
    capacity = _measured(plan, start, end) * adapters * plan.host.link_speed
    return {
        "cycles": round(seconds / plan.units.cycle_seconds),
        "seconds": seconds,
        "packets": round(packets),
        "accepted_load": min(float(ranks["bytes"].sum()) / capacity, 1.0) if capacity else 0.0,
        "mean_hops": float(ranks["hops"].sum()) / packets if packets else None,
        "derouted_share": min(float(ranks["derouted"].sum()) / packets, 1.0) if packets else None,
        "network_latency": None,
        "latency_percentiles": {},
    }


def _offered(plan: FlowPlan) -> Floats:
    """The bytes a second that each rank of an endless job has for other nodes."""
    steps, tasks = plan.program.steps, plan.program.tasks
    rows = np.flatnonzero((steps["op"] == Op.SHARE) & np.isinf(tasks["count"]))
    ranks, peers, counts = steps["rank"][rows], steps["peer"][rows], plan.rank_adapters[1]
    stripes = np.minimum(counts[ranks], counts[peers])
    leaves_node = plan.endpoints[ranks] != plan.endpoints[peers]
    rates = tasks["weight"][rows] * stripes * plan.ceilings[ranks] * leaves_node
    return np.asarray(np.bincount(ranks, rates, len(plan.endpoints)), float)


def _job(
    plan: FlowPlan, world: World, index: int, end: float, offered: Floats
) -> tuple[JobResult, Floats]:
    """With its senders' rates."""
    job, own = plan.jobs[index], plan.ranks_of(index)
    ranks, start = world.ranks[own], job.start * plan.units.cycle_seconds
    finished = not world.jobs["open"][index]
    ends = np.fmax(ranks["last_arrival"], ranks["end_time"])
    end = float(ends.max(initial=0)) if finished else end
    senders = np.flatnonzero((ranks["bytes"] > 0) | (offered[own] > 0))
    spans = np.where(finished, ranks["last_arrival"], end) - (end - _measured(plan, start, end))
    rates = (ranks["bytes"] / np.where(spans > 0, spans, np.inf))[senders]
    slowest = int(senders[ranks["bytes"][senders].argmin()]) if len(senders) else None
    saturated = bool(rates.any() and rates.sum() < (1 - SATURATION_MARGIN) * offered[own].sum())
    times = _times(plan, world, index, start, end) if finished else {}
    if saturated:
        times["limit"] = _shortfall(plan, world, index, end - start)
    result = JobResult(
        **_figures(plan, ranks, start, end, plan.adapter_counts[index]),
        **times,
        **job.description,
        fairness=jains_index(rates),
        saturated=saturated,
        finished=finished,
        slowest_rank=int(ends.argmax()) if finished and end else slowest,
    )
    return result, rates


def _times(plan: FlowPlan, world: World, job: int, start: float, end: float) -> dict[str, Any]:
    """Where the time of a finished job went."""
    ranks, ledger, seconds = world.ranks[plan.ranks_of(job)], world.jobs["ledger"][job], end - start
    lives = (ranks["end_time"] - start).clip(0)
    computed = np.minimum(ranks["computed"], lives)
    times = {"compute_seconds": computed.tolist(), "wait_seconds": (lives - computed).tolist()}
    if plan.jobs[job].script.is_training:
        exposed = ledger["exposed"].tolist()
        times["exposed_seconds"] = {kind.name.lower(): exposed[kind - 1] for kind in Parallelism}
        bubble = seconds - sum(exposed) - float(computed.max())
        times["bubble_seconds"] = bubble if bubble > _ROUNDING * end else 0.0
    if seconds > 0:
        spent = ledger["spent"].clip(0)
        spent = (spent / max(seconds, spent.sum())).tolist()
        shares = {cause.name.lower(): spent[cause] for cause in Cause} | {"latency": 1 - sum(spent)}
        times["limit"] = _with_links(plan, world, job, shares, seconds, "its time")
    return times


def _shortfall(plan: FlowPlan, world: World, job: int, seconds: float) -> Limit | None:
    """The limit of a saturated job, by what its flows lack of their load at the end."""
    flows = world.flows[: world.clock["flows"][0]]
    flows = flows[plan.rank_jobs[flows["source"]] == job]
    lack = (flows["weight"] * plan.ceilings[flows["source"]] - flows["rate"]).clip(0)
    lack *= lack > SATURATION_MARGIN * flows["rate"]
    if not lack.any():
        return None
    cables = float(lack[flows["is_slowed"]].sum() / lack.sum())
    shares = {"cables": cables, "adapters": 1 - cables}
    return _with_links(plan, world, job, shares, seconds, "its shortfall")


def _with_links(
    plan: FlowPlan, world: World, job: int, shares: dict[str, float], seconds: float, whole: str
) -> Limit:
    kind, names = max(shares, key=shares.__getitem__), plan.link_names
    if kind not in ("cables", "adapters") or not len(world.holds):
        return limit_of(shares, whole=whole)
    of_cables, of_adapters = np.split(
        world.holds["seconds"][job :: len(plan.jobs)], [plan.wiring.first_adapter]
    )
    held: Floats = of_cables if kind == "cables" else of_adapters.reshape(2, -1).max(axis=0)
    worst = np.flatnonzero((held >= _AS_BAD * held.max()) & (held > 0))
    worst = worst[(-held[worst]).argsort(kind="stable")]
    is_throughout = held.max() >= _THROUGHOUT * shares[kind] * seconds
    if kind == "cables":
        worst = distinct(np.minimum(worst, plan.fabric.opposites(worst)))
        links = names.links(worst[:_MOST_LISTED], "<->")
    elif is_throughout and 2 * len(worst) <= plan.adapter_counts[job]:
        links = list(map(names.adapter, worst[:_MOST_LISTED].tolist()))
    else:
        return limit_of(shares, whole=whole)
    return limit_of(shares, links, count=len(worst) * bool(is_throughout), whole=whole)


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
