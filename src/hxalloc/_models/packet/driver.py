"""Drive the engine in short slices, so that progress, Ctrl-C and the watchdog get their turn."""

from collections.abc import Callable
from multiprocessing import parent_process
from pathlib import Path
from threading import current_thread, main_thread
from typing import TextIO

import numpy as np

from hxalloc._models.compiled.routings import compile_routing
from hxalloc._models.hop import hop_tables
from hxalloc._models.packet.engine.records import Status
from hxalloc._models.packet.engine.state import Sim
from hxalloc._models.packet.layout.memory import Lane
from hxalloc._models.packet.layout.tables import build_model, max_penalty
from hxalloc._models.packet.plan import MAX_THREADS, PacketPlan
from hxalloc._models.packet.summary import summarize
from hxalloc._models.packet.team import Team
from hxalloc._models.packet.trace import TraceWriter
from hxalloc._models.packet.watchdog import Watchdog
from hxalloc._models.plan import check_link_counters
from hxalloc._models.result import SimulationResult
from hxalloc._network.routings import is_built_in
from hxalloc._support.errors import SimulationError, blame
from hxalloc._support.threads import allowed_cores
from hxalloc._support.writing import drafted

_EVENTS_PER_SLICE = 2_000_000
_NODES_PER_THREAD = 1024
"""With fewer, a tick is too short to be worth the threads' meeting twice in it."""
_FEWEST_PACKETS = 200_000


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
    writer, status = None if trace is None else TraceWriter(plan, trace), Status.RUNNING
    if progress:
        progress(0.0, 1.0)
    while status != Status.FINISHED:
        team.run_slice(_EVENTS_PER_SLICE, may_hang=not is_built_in(plan.channels.routing))
        sim = team.whole()
        status = sim.state.clock["status"].item()
        if status == Status.NEEDS_WIDE_LANES and lane is np.uint16:
            return drive(plan, links, trace, progress, threads, np.uint32)
        if writer:
            writer.flush(sim.state)
        if status != Status.FINISHED or plan.window:  # a window may close on a run that is stuck
            watchdog.check(sim)
        if progress:
            progress(_share_done(plan, sim), 1.0)
    return team.whole(with_histograms=True)


def _share_done(plan: PacketPlan, sim: Sim) -> float:
    finite = ~plan.are_endless
    by_time = sim.state.clock["tick"][0] / sim.model.speedup / plan.last_cycle
    sent = sim.state.ranks["serial"][finite].sum()
    return float(min(max(by_time, sent / max(plan.sent.packets[finite].sum(), 1)), 1))


def choose_threads(plan: PacketPlan, asked: int | None) -> int:
    if any(job.script.schedule is not None for job in plan.jobs):
        return 1  # a sender and its receiver share the queue that matches their messages
    if asked is not None:
        return min(asked, plan.fabric.switches)
    useful = sum(len(job.nodes) for job in plan.jobs) // _NODES_PER_THREAD
    is_a_worker = parent_process() is not None or current_thread() is not main_thread()
    if useful < 2 or is_a_worker or plan.expected_packets < _FEWEST_PACKETS:
        return 1
    return max(min(useful, idle_cores(), MAX_THREADS), 1)


def idle_cores() -> int:
    """Those that this process may use, less what other programs have used of late."""
    import psutil

    allowed, busy = allowed_cores(), psutil.cpu_percent(interval=0.05, percpu=True)
    return round(sum(1 - share / 100 for core, share in enumerate(busy) if core in allowed))
