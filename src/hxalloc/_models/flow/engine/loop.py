"""The main loop: flows end, messages arrive and strands go on, each at its own time.

Sharing the links out again is what costs, so it is put off for a small part of the time of the flow
that calls for it, and serves all that start and end meanwhile. A new flow's rate then holds from
its start. Changes that come together, or far apart, are thus exact.
"""

from math import inf, sqrt

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.flow.engine.adaptive import adapt
from hxalloc._models.flow.engine.blame import is_slowed
from hxalloc._models.flow.engine.fairness import share_fairly
from hxalloc._models.flow.engine.measures import catch_up, count_even, move
from hxalloc._models.flow.engine.messages import arrive, deadline_after, end_flow, start
from hxalloc._models.flow.engine.queues import pop, push, soonest
from hxalloc._models.flow.engine.routes import find_routes
from hxalloc._models.flow.engine.state import FIRST_STRAND, Halt, Journey, World
from hxalloc._models.flow.engine.strands import wake

_FEW_FLOWS = 25
"""Among more that end, the errors of waiting cancel, so the leeway grows."""
_CHEAP_SHARING = 150
"""In links looked at. Where it takes more, as beside much noise, the leeway grows too."""
_MOST_LEEWAY = 0.25


@inlined
def advance(world: World, work: int) -> None:
    """Run until something halts the engine, or about so much work is done."""
    clock = at(world.clock, 0)
    clock.halt, clock.work_limit = Halt.NONE, clock.work + work
    while clock.halt == Halt.NONE and clock.work < clock.work_limit:
        timer, finish = soonest(world.timers), soonest(world.finishes)
        time = min(timer, finish)
        is_over = clock.open_jobs == 0 or time > clock.until or time == inf
        if time > clock.deadline or (is_over and clock.deadline < inf):
            _share_out(world)
        elif is_over:
            clock.halt = Halt.AT_THE_LIMIT if clock.open_jobs else Halt.FINISHED
            if clock.open_jobs and clock.until < inf:
                clock.now, clock.deadline = clock.until, clock.until
            catch_up(world)
        else:
            clock.now, clock.work = max(clock.now, time), clock.work + 1
            if finish <= timer:
                flow = at(world.flows, pop(world.finishes))
                move(world, flow, flow.left)
                count_even(world, flow)
                end_flow(world, flow, time)
            else:
                _ring(world, pop(world.timers), time)
    for number in range(clock.flows):
        count_even(world, at(world.flows, number))


@inlined
def _ring(world: World, subject: int, time: float) -> None:
    if subject >= FIRST_STRAND:
        wake(world, subject - FIRST_STRAND, time)
    elif at(world.messages, subject).journey == Journey.DUE:
        start(world, subject, time)
    else:
        arrive(world, subject, time)


@stage
def _share_out(world: World) -> None:
    """If it halts for room, it is done again from the start."""
    clock = at(world.clock, 0)
    clock.deadline, work = -inf, clock.work
    catch_up(world)
    find_routes(world)
    if not clock.halt:
        share_fairly(world)
    if clock.adapts and not clock.halt:
        adapt(world)
    if not clock.halt:
        clock.deadline = inf
        _set_leeway(world, clock.work - work)
        _foresee_ends(world)


@inlined
def _set_leeway(world: World, work: int) -> None:
    clock, finite, rates, ceilings = at(world.clock, 0), 0, 0.0, 0.0
    for number in range(clock.flows):
        flow = at(world.flows, number)
        if flow.left < inf:
            finite, rates, ceilings = finite + 1, rates + flow.rate, ceilings + flow.ceiling
    growth = max(finite / _FEW_FLOWS, sqrt(work / _CHEAP_SHARING))
    clock.leeway = min(clock.least_leeway * max(growth, 1.0), _MOST_LEEWAY)
    clock.slowness = ceilings / rates if finite else 1


@inlined
def _foresee_ends(world: World) -> None:
    """Only of the flows that end before the next sharing, which the first to end calls for."""
    clock, horizon = at(world.clock, 0), inf
    for number in range(clock.flows):
        flow = at(world.flows, number)
        flow.is_new, flow.end = False, flow.since + flow.left / flow.rate
        if clock.adapts:
            flow.is_slowed = is_slowed(world, flow)
        if flow.end < inf:
            horizon = min(horizon, deadline_after(clock, flow, flow.end))
    at(world.finishes, 0).subject = 0
    for number in range(clock.flows if horizon < inf else 0):
        if at(world.flows, number).end <= horizon:
            push(world.finishes, at(world.flows, number).end, number)
