"""The order of things within a tick, in one region.

A tick has two halves. In the first, a channel is touched only by the switch that it leads to; in
the second, only by the one that it leaves. So regions can take a half side by side.
"""

from hxalloc._models.compiled.chance import draw
from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined, stage
from hxalloc._models.packet.constants import CROSSBAR_TICKS
from hxalloc._models.packet.engine import lookahead
from hxalloc._models.packet.engine.calendar import Event, schedule, take_due, unpack
from hxalloc._models.packet.engine.exits import allocate_exits
from hxalloc._models.packet.engine.grants import leave_input
from hxalloc._models.packet.engine.heads import add_head
from hxalloc._models.packet.engine.links import credit_lag, enqueue, return_credits, serve_link
from hxalloc._models.packet.engine.measures import stretch_timeline
from hxalloc._models.packet.engine.nodes import deliver, hear, run_node
from hxalloc._models.packet.engine.post import collect
from hxalloc._models.packet.engine.records import Status
from hxalloc._models.packet.engine.state import Now, Sim, cycles_in
from hxalloc._models.packet.engine.switches import allocate


@inlined
def run_half(sim: Sim, half: int) -> None:
    if sim.model.regions > 1:
        collect(sim, half)
    if half == 0:
        _run_inputs(sim, _read_clock(sim, 0))
    else:
        _run_outputs(sim, _read_clock(sim, 1))


@inlined
def _run_inputs(sim: Sim, now: Now) -> None:
    """If it stops for want of room, it can be taken up again."""
    _admit_heads(sim, now)
    if sim.state.clock[0].status == Status.RUNNING:
        _allocate_outputs(sim, now)
        _leave_inputs(sim, now)


@inlined
def _run_outputs(sim: Sim, now: Now) -> None:
    _enter_outputs(sim, now)
    _return_credits(sim, now)
    if now.tick == now.cycle * sim.model.speedup:
        _deliver_packets(sim, now)
        _run_nodes(sim, now)
        _serve_links(sim, now, False)
        _serve_links(sim, now, True)


@inlined
def _read_clock(sim: Sim, half: int) -> Now:
    """Counted from the epoch, ticks are small enough for `cycles_in`."""
    model, clock = sim.model, sim.state.clock[0]
    epoch, speedup = clock.epoch, model.speedup
    tick = clock.tick - epoch * speedup
    first_credit = tick - credit_lag(sim) + model.link_delay * speedup
    return Now(
        tick=clock.tick,
        cycle=epoch + cycles_in(sim, tick),
        epoch=epoch,
        lane_tick=tick,
        crossbar_cycle=epoch + cycles_in(sim, tick - CROSSBAR_TICKS),
        buffer_cycle=epoch + cycles_in(sim, tick - 1),
        ready_cycle=epoch + cycles_in(sim, tick + CROSSBAR_TICKS + speedup - 1),
        credit_start_cycle=epoch + cycles_in(sim, first_credit),
        credit_end_cycle=epoch + cycles_in(sim, first_credit + model.flits - 1 + speedup - 1),
        key=draw(model.seed, clock.tick),
        half=half,
    )


@stage
def _admit_heads(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.HEAD, now.tick)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.heads(sim, index, count)
        if not add_head(sim, now, at(sim.scratch.due, index)):
            for later in range(index, count):
                schedule(sim, Event.HEAD, now.tick, at(sim.scratch.due, later))
            return


@stage
def _allocate_outputs(sim: Sim, now: Now) -> None:
    clock, groups = sim.state.clock[0], len(sim.state.head_counts)
    clock.grants, clock.work = 0, clock.work + groups
    for group in range(groups):
        if at(sim.state.head_counts, group):
            allocate(sim, now, group)
    allocate_exits(sim, now)
    if clock.grants:
        clock.last_grant_tick = now.tick


@stage
def _leave_inputs(sim: Sim, now: Now) -> None:
    count = sim.state.clock[0].grants
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.inputs(sim, index, count)
        leave_input(sim, now, at(sim.scratch.grants, index))


@stage
def _enter_outputs(sim: Sim, now: Now) -> None:
    count = sim.state.clock[0].grants
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.outputs(sim, index, count)
        enqueue(sim, now, at(sim.scratch.grants, index))


@stage
def _return_credits(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.CREDIT, now.tick)
    for index in range(count):
        lookahead.credits(sim, index, count)
        channel, waited = unpack(at(sim.scratch.due, index))
        return_credits(sim, now, channel, waited)


@stage
def _deliver_packets(sim: Sim, now: Now) -> None:
    stretch_timeline(sim, now.cycle)
    count = take_due(sim, Event.DELIVERY, now.cycle)
    for index in range(count):
        lookahead.deliveries(sim, index, count)
        deliver(sim, now, at(sim.scratch.due, index))
    for index in range(take_due(sim, Event.MESSAGE, now.cycle)):
        hear(sim, now, at(sim.scratch.due, index))


@stage
def _run_nodes(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.NODE, now.cycle)
    if not sim.model.looks_ahead:
        lookahead.few_nodes(sim, count)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.nodes(sim, index, count)
        run_node(sim, now, at(sim.scratch.due, index))


@inlined
def _serve_links(sim: Sim, now: Now, are_exits: bool) -> None:
    count = take_due(sim, Event.EXIT if are_exits else Event.LINK, now.cycle)
    for index in range(count):
        lookahead.links(sim, index, count, are_exits)
        serve_link(sim, now, at(sim.scratch.due, index), are_exits)
