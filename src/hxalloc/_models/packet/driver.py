"""Drive the engine in short slices, so that progress, Ctrl-C and the watchdog get their turn."""

from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import numpy as np

from hxalloc._models.compiled.routings import compile_routing
from hxalloc._models.hop import hop_tables
from hxalloc._models.packet.engine.records import Status
from hxalloc._models.packet.engine.state import Sim
from hxalloc._models.packet.layout.memory import Lane
from hxalloc._models.packet.layout.tables import build_model, max_penalty
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.packet.summary import summarize
from hxalloc._models.packet.team import Team
from hxalloc._models.packet.threads import choose_threads
from hxalloc._models.packet.watchdog import Watchdog
from hxalloc._models.plan import check_link_counters
from hxalloc._models.result import SimulationResult
from hxalloc._network.routings import is_built_in
from hxalloc._support.errors import SimulationError, blame
from hxalloc._support.writing import drafted

_EVENTS_PER_SLICE = 2_000_000


def run_packets(
    plan: PacketPlan,
    links: bool,
    trace: Path | None,
    progress: Callable[[float, float], None] | None,
    threads: int | None,
) -> SimulationResult:
    if trace is None:
        return summarize(plan, drive(plan, links, None, progress, choose_threads(plan, threads)))
    with drafted(trace) as draft, draft.open("w", encoding="ascii") as file:
        try:
            return summarize(plan, drive(plan, links, file, progress))
        except SimulationError as error:
            deadlock = error  # its trace shows how it came about
    raise deadlock


def drive(
    plan: PacketPlan,
    links: bool = False,
    trace: TextIO | None = None,
    progress: Callable[[float, float], None] | None = None,
    threads: int = 1,
    lane: Lane = np.uint16,
) -> Sim:
    """Run to the end, and return the engine's last state."""
    check_link_counters(plan.slots.links * links, plan)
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


def _flusher(plan: PacketPlan, trace: TextIO | None) -> Callable[[Sim], None]:
    if trace is None:
        return lambda _: None
    from hxalloc._models.packet.trace import TraceWriter

    writer = TraceWriter(plan, trace)

    def flush(sim: Sim) -> None:
        writer.write(sim.state.departures[: sim.state.clock["departures"][0]])
        sim.state.clock["departures"] = 0

    return flush


def _share_done(plan: PacketPlan, sim: Sim) -> float:
    finite = ~sim.tables.jobs["endless"].repeat(np.diff(plan.first_ranks))
    by_time = sim.state.clock["tick"][0] / sim.model.speedup / plan.last_cycle
    sent = sim.state.ranks["serial"][finite].sum()
    return float(min(max(by_time, sent / max(plan.sent.packets[finite].sum(), 1)), 1))
