"""Drive the engine in short slices, so that progress, Ctrl-C and the watchdog get their turn."""

from collections.abc import Callable
from functools import partial
from typing import Any, TextIO

import numpy as np

from hxalloc._errors import blame
from hxalloc._network.routings import is_built_in
from hxalloc._simulation.compiler import compile_routing, engine_for
from hxalloc._simulation.engine.packed import Packed
from hxalloc._simulation.engine.records import Status
from hxalloc._simulation.engine.state import Sim
from hxalloc._simulation.hop import hop_tables
from hxalloc._simulation.layout import build_sim, max_penalty, with_more_packets
from hxalloc._simulation.plan import Plan
from hxalloc._simulation.watchdog import Watchdog
from hxalloc._threads import interruptibly

_EVENTS_PER_SLICE = 2_000_000


def drive(
    plan: Plan,
    links: bool = False,
    trace: TextIO | None = None,
    progress: Callable[[float, float], None] | None = None,
    lane: type[np.unsignedinteger[Any]] = np.uint16,
) -> Sim:
    """Run to the end, and return the engine's last state."""
    # Lanes of 16 bits hold the weights of all but huge buffers and penalties.
    if max_penalty(plan, lane) < 2 * plan.router.deroute_penalty:
        lane = np.uint32
    with blame("routing"):
        routing = compile_routing(plan.channels.routing)
    tables = hop_tables(plan)  # the engine holds only their addresses, and that of the routing
    sim = build_sim(plan, routing.address, tables, lane, links, trace is not None)
    engine, watchdog, status = engine_for(sim), Watchdog(plan), sim.state.clock["status"]
    flush_trace = _flusher(plan, trace)
    if progress:
        progress(0.0, 1.0)
    while status[0] != Status.FINISHED:
        one_slice = partial(engine, Packed(sim), _EVENTS_PER_SLICE)
        if is_built_in(plan.channels.routing):
            one_slice()
        else:
            interruptibly(one_slice)  # a user's routing might loop for ever
        if status[0] == Status.NEEDS_WIDE_LANES and lane is np.uint16:
            return drive(plan, links, trace, progress, np.uint32)
        if status[0] == Status.NEEDS_PACKETS:
            sim = with_more_packets(sim)
            status[0] = Status.RUNNING
        flush_trace(sim)
        watchdog.check(sim)
        if progress:
            progress(_share_done(plan, sim), 1.0)
    return sim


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
