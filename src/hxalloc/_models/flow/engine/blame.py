"""What a job's time is spent on, and which links hold it back.

A *ledger* says what the time up to an event went to, along the chain of events that it had to wait
for. Strands and messages hand theirs on to whatever waited for them last, so a job ends with that
of its critical path. What a ledger does not list is latency. In training it also tells which kind
of parallelism that time was *exposed* to, where no computation ran aside.

That path is one of many that may be equally long, so it cannot name the links. For those, all flows
are *watched* now and then.
"""

from math import inf

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.state import LOCAL_ROUTE, Cause, World
from hxalloc._support.arrays import Record
from hxalloc._workloads.steps import NONE

_NEARLY, _PER_LEEWAY = 0.02, 0.25
"""How near to full counts as full. Sharing is the rougher, the more leeway it has."""
_WATCH_SPACING = 1 / 16
"""Of the time that a job has run."""


@inlined
def _holds(world: World, number: int, flow: Record) -> bool:
    """The link is full, and the flow has its share of it."""
    link, nearly = at(world.links, number), _NEARLY + _PER_LEEWAY * at(world.clock, 0).leeway
    has_share = flow.rate >= (1 - nearly) * flow.weight * link.even_level
    return bool(has_share & (link.room <= nearly * link.speed))


@inlined
def is_slowed(world: World, flow: Record) -> bool:
    """By cables, even after it has taken what detours offer."""
    is_held = _holds(world, flow.way_out, flow) | _holds(world, flow.way_in, flow)
    return bool((flow.route != LOCAL_ROUTE) & (not is_held))


@inlined
def charge_flow(world: World, message: Record, flow: Record, time: float) -> None:
    """For the last of a message's flows to end."""
    ledger, seconds = message.ledger, time - flow.began
    slowed = flow.slowed + flow.is_slowed * (time - flow.since)
    if seconds > at(world.terms, message.terms).gap[message.is_local]:
        # Such messages pile up on the wire, so it would not have helped to start sooner.
        stretch = (time - ledger.time) / seconds
        seconds, slowed = seconds * stretch, slowed * stretch
    shown = min(max(time - ledger.covered, 0.0) / seconds, 1.0) if seconds > 0 else 1.0
    ends = Cause.NODES.value if message.is_local else Cause.ADAPTERS.value
    ledger.spent[Cause.CABLES.value] += slowed * shown
    ledger.spent[ends] += (seconds - slowed) * shown
    ledger.time = time


@inlined
def take_purpose(strand: Record, task: Record, time: float) -> None:
    """Time before the first of some tasks that have a purpose is exposed to none."""
    if task.purpose and not strand.purpose:
        strand.ledger.covered = max(strand.ledger.covered, time)
    strand.purpose = task.purpose


@inlined
def charge_aside(strand: Record, seconds: float, time: float) -> None:
    """For computation that the strand does not wait for, and that hides its traffic meanwhile."""
    strand.ledger.spent[Cause.COMPUTATION.value] += seconds
    strand.ledger.covered = time + seconds


@inlined
def charge_wait(strand: Record, time: float) -> None:
    """For a strand that goes on."""
    ledger = strand.ledger
    is_hidden = strand.purpose != 0 and time < ledger.covered
    if strand.pause and strand.pauses_for != NONE and not is_hidden:
        ledger.spent[strand.pauses_for] += strand.pause
    if strand.purpose and not is_hidden:
        ledger.exposed[strand.purpose - 1] += time - ledger.covered
        ledger.covered = time
    ledger.time = time


@stage
def watch(world: World) -> None:
    """The time since flows last caught up stands for all since the last watch."""
    clock = at(world.clock, 0)
    for number in range(clock.flows if len(world.holds) else 0):
        flow = at(world.flows, number)
        if flow.is_new or flow.route <= LOCAL_ROUTE:
            continue
        job, route = at(world.ranks, flow.source).job, at(world.routes, flow.route)
        share = min((min(flow.end, clock.now) - flow.since) / (clock.now - clock.caught_up), 1.0)
        _note(world, flow.way_out, flow, job, share)
        _note(world, flow.way_in, flow, job, share)
        if flow.is_slowed and (route.watched != clock.now or route.watched_job != job):
            route.watched, route.watched_job = clock.now, job
            for place in range(route.first, route.stop):
                _note(world, at(world.path_links, place), flow, job, share)
    clock.watched, clock.next_watch = clock.now, inf
    for number in range(len(world.jobs)):
        start = at(world.jobs, number).start_time
        due = max(clock.now + (clock.now - start) * _WATCH_SPACING, start)
        clock.next_watch = min(clock.next_watch, due)


@stage
def _note(world: World, link: int, flow: Record, job: int, share: float) -> None:
    if _holds(world, link, flow):
        clock, hold = at(world.clock, 0), at(world.holds, link * len(world.jobs) + job)
        hold.seconds += share * (clock.now - clock.watched) * (hold.watched != clock.now)
        hold.watched = clock.now
