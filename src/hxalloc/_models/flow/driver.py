"""Drive the flow engine in slices, so that progress, Ctrl-C and skipping get their turn."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from hxalloc._models.compiled.cache import engine_for
from hxalloc._models.compiled.packed import Packed
from hxalloc._models.compiled.routings import compile_routing
from hxalloc._models.dependencies import instruction_numbers
from hxalloc._models.flow.engine.loop import advance
from hxalloc._models.flow.engine.state import TALLIES, TASK_SPAN, Halt, World
from hxalloc._models.flow.layout import LEEWAY, build_world, with_more_messages, with_more_routes
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.flow.span_log import SpanLog
from hxalloc._models.flow.steady import Skips
from hxalloc._models.flow.summary import summarize
from hxalloc._models.hop import hop_tables, new_hop, routing_error
from hxalloc._models.plan import check_link_counters
from hxalloc._models.result import SimulationResult
from hxalloc._support.errors import InputError, SimulationError, blame
from hxalloc._support.threads import interruptibly
from hxalloc._workloads.steps import Op, is_among

_SOURCES = ("_models/flow/engine/*.py",)
_MOST_WORK = 4_000_000
"""In a slice: about a tenth of a second."""
_FIRST_WORK_PER_RANK = 40


def run_flows(
    plan: FlowPlan,
    links: bool,
    progress: Callable[[float, float], None] | None,
    leeway: float = LEEWAY,
    spans: bool = False,
) -> SimulationResult:
    """With a `leeway` of 0, nothing is put off and nothing skipped."""
    check_link_counters(len(plan.wiring.speeds) * links, plan)
    with blame("routing"):
        routing = compile_routing(plan.channels.routing)
    tables = hop_tables(plan)  # the engine holds only their addresses, and that of the routing
    world = build_world(plan, routing.address, new_hop(plan, tables), links, leeway)
    log, cycle = SpanLog(plan) if spans else None, plan.units.cycle_seconds
    run = _Run(plan, world, log)
    if plan.warmup:
        run.until(plan.warmup * cycle, progress)
        run.world.ranks[list(TALLIES)] = run.world.link_bytes[:] = 0
    run.until((plan.warmup + plan.window.measure) * cycle if plan.window else inf, progress)
    return replace(summarize(plan, run.world, run.skips), spans=log.spans() if log else None)


class _Run:
    def __init__(self, plan: FlowPlan, world: World, log: SpanLog | None) -> None:
        if log:
            world = world._replace(spans=np.empty(_MOST_WORK + 2, TASK_SPAN))
        self.plan, self.world, self.log, self.skips = plan, world, log, Skips(plan, log)
        self._engine = engine_for(advance, _SOURCES, world, "the flow model", seconds=10)
        self._packed = Packed(world)

    def until(self, time: float, progress: Callable[[float, float], None] | None) -> None:
        clock = self.world.clock[0]
        clock["until"], may_skip = time, len(self.skips.loops) and clock["least_leeway"] > 0
        first_work = _FIRST_WORK_PER_RANK * len(self.world.ranks)
        work = next_look = first_work if may_skip else inf
        while self._run_slice(min(next_look - clock["work"], _MOST_WORK)):
            if clock["work"] >= next_look:
                work = max(work * self.skips.look(self.world), first_work)
                next_look = clock["work"] + work
            if progress:
                progress(self._share_done(), 1.0)
        if clock["halt"] == Halt.AT_THE_LIMIT and time == inf:
            raise self._stuck()

    def _run_slice(self, work: float) -> bool:
        """False if there is nothing more to do."""
        if self.plan.channels.is_users_routing:  # it may hang, and Ctrl-C must still work
            interruptibly(lambda: self._engine(self._packed, int(work) + 1))
        else:
            self._engine(self._packed, int(work) + 1)
        if self.log:
            ended = self.world.spans[: self.world.clock["spans"][0]]
            self.log.add(ended["task"], *map(self.skips.real, (ended["start"], ended["end"])))
            self.world.clock["spans"] = 0
        halt = self.world.clock["halt"][0]
        if halt > Halt.NEEDS_ROUTES:
            raise routing_error(self.plan, self.world.hop[0], halt)
        if halt >= Halt.NEEDS_MESSAGES:
            grow = with_more_routes if halt == Halt.NEEDS_ROUTES else with_more_messages
            self.world = grow(self.world)
            self._packed = Packed(self.world)
        return halt not in (Halt.FINISHED, Halt.AT_THE_LIMIT)

    def _share_done(self) -> float:
        clock, is_finite = self.world.clock[0], ~self.plan.are_endless
        packets = self.plan.sent.packets[is_finite].sum()
        by_packets = self.world.ranks["packets"][is_finite].sum() / max(packets, 1)
        return float(min(max(by_packets, clock["now"] / clock["until"]), 1))

    def _stuck(self) -> InputError | SimulationError:
        plan, tasks = self.plan, self.world.tasks
        is_receive = is_among(tasks, Op.RECEIVE, Op.POST_RECEIVE)
        row = int(np.argmax((tasks["missing"] > 0) * (1 + is_receive)))  # or else a collective
        rank = plan.program.steps["rank"][row]
        index = int(plan.rank_jobs[rank])
        job, first = plan.jobs[index], plan.first_ranks[index]
        if (schedule := job.script.schedule) is not None:
            rows = instruction_numbers(schedule, plan.program.starts[first])
            return schedule.unmatched(int(rows.searchsorted(row)))
        return job.stuck(rank - first, tasks["missing"][row], tasks["peer"][row] - first)
