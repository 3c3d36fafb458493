"""Drive the engine in short slices, so that progress, Ctrl-C and the watchdog get their turn."""

from collections.abc import Callable
from typing import TextIO

import numpy as np

from hxalloc._errors import InputError, blame
from hxalloc._network.routings import is_built_in
from hxalloc._simulation.compiler import compile_routing
from hxalloc._simulation.engine.records import Status
from hxalloc._simulation.engine.state import Sim
from hxalloc._simulation.hop import hop_tables
from hxalloc._simulation.layout.memory import Lane
from hxalloc._simulation.layout.tables import build_model, max_penalty
from hxalloc._simulation.plan import Plan
from hxalloc._simulation.team import Team
from hxalloc._simulation.watchdog import Watchdog

MAX_LINK_COUNTERS = 1 << 27
_EVENTS_PER_SLICE = 2_000_000


def drive(
    plan: Plan,
    links: bool = False,
    trace: TextIO | None = None,
    progress: Callable[[float, float], None] | None = None,
    threads: int = 1,
    lane: Lane = np.uint16,
) -> Sim:
    """Run to the end, and return the engine's last state."""
    if links and plan.slots.first_injection_link * len(plan.jobs) > MAX_LINK_COUNTERS:
        raise InputError(
            f"{len(plan.jobs):,} jobs on this machine are past the limit of {MAX_LINK_COUNTERS:,} "
            "link counters; use fewer jobs, or do without the links' utilisation"
        )
    # Lanes of 16 bits hold the weights of all but huge buffers and penalties.
    if max_penalty(plan, lane) < 2 * plan.router.deroute_penalty:
        lane = np.uint32
    with blame("routing"):
        routing = compile_routing(plan.channels.routing)
    tables = hop_tables(plan)  # the engine holds only their addresses, and that of the routing
    model = build_model(plan, routing.address, max_penalty(plan, lane), links, trace is not None)
    team, watchdog = Team(plan, model, tables, lane, threads), Watchdog(plan)
    flush_trace, status = _flusher(plan, trace), Status.RUNNING
    if progress:
        progress(0.0, 1.0)
    while status != Status.FINISHED:
        team.run_slice(_EVENTS_PER_SLICE, may_hang=not is_built_in(plan.channels.routing))
        sim = team.whole()
        status = sim.state.clock["status"][0]
        if status == Status.NEEDS_WIDE_LANES and lane is np.uint16:
            return drive(plan, links, trace, progress, threads, np.uint32)
        flush_trace(sim)
        watchdog.check(sim)
        if progress:
            progress(_share_done(plan, sim), 1.0)
    return team.whole(with_histograms=True)


def _flusher(plan: Plan, trace: TextIO | None) -> Callable[[Sim], None]:
    if trace is None:
        return lambda _: None
    from hxalloc._simulation.trace import TraceWriter

    writer = TraceWriter(plan, trace)

    def flush(sim: Sim) -> None:
        writer.write(sim.state.departures[: sim.state.clock["departures"][0]])
        sim.state.clock["departures"] = 0

    return flush


def _share_done(plan: Plan, sim: Sim) -> float:
    finite = ~sim.tables.jobs["endless"].repeat(np.diff(plan.first_ranks))
    by_time = sim.state.clock["tick"][0] / sim.model.speedup / plan.last_cycle
    sent = sim.state.ranks["serial"][finite].sum()
    return float(max(by_time, sent / max(plan.program.packets[finite].sum(), 1)))
