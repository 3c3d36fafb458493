"""Drive the engine in short slices, so that progress, Ctrl-C and the watchdog get their turn."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hxalloc._errors import blame
from hxalloc._simulation.compiler import compile_routing, engine_for, is_built_in
from hxalloc._simulation.engine.state import Sim, Status
from hxalloc._simulation.layout import build_sim, max_penalty, with_more_packets
from hxalloc._simulation.plan import Plan
from hxalloc._simulation.watchdog import Watchdog
from hxalloc._threads import interruptibly

_EVENTS_PER_SLICE = 2_000_000


def run_plan(
    plan: Plan, links: bool = False, progress: Callable[[float, float], None] | None = None
) -> Sim:
    """Run to the end, and return the engine's last state."""
    # Lanes of 16 bits hold the weights of all but huge buffers and penalties.
    fits = max_penalty(plan, np.uint16) >= 2 * plan.scenario.router.deroute_penalty
    return _run(plan, np.uint16 if fits else np.uint32, links, progress)


def _run(
    plan: Plan,
    lane: type[np.unsignedinteger[Any]],
    links: bool,
    progress: Callable[[float, float], None] | None,
) -> Sim:
    with blame("routing"):
        routing = compile_routing(plan.routing)
    sim = build_sim(plan, routing.address, lane, links)
    engine, watchdog, status = engine_for(sim), Watchdog(plan), sim.clock["status"]
    if progress:
        progress(0.0, 1.0)
    while status[0] != Status.FINISHED:
        one_slice = partial(engine, sim, _EVENTS_PER_SLICE)
        if is_built_in(plan.routing):
            one_slice()
        else:
            interruptibly(one_slice)  # a user's routing might loop for ever
        if status[0] == Status.NEEDS_WIDE_LANES and lane is np.uint16:
            return _run(plan, np.uint32, links, progress)
        if status[0] == Status.NEEDS_PACKETS:
            sim = with_more_packets(sim)
            status[0] = Status.RUNNING
        watchdog.check(sim)
        if progress:
            progress(_share_done(plan, sim), 1.0)
    return sim


def _share_done(plan: Plan, sim: Sim) -> float:
    finite = sim.jobs["endless"] == 0
    packets = plan.program.packets[finite.repeat(np.diff(plan.first_ranks))].sum()
    by_time = sim.clock["tick"][0] / sim.model.speedup / plan.last_cycle
    return float(max(by_time, sim.jobs["delivered"][finite].sum() / max(packets, 1)))
