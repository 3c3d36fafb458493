"""The main loop: the order of things within a tick."""

from hxalloc._simulation.engine import lookahead
from hxalloc._simulation.engine.calendar import Event, take_due, unpack
from hxalloc._simulation.engine.candidates import add_head
from hxalloc._simulation.engine.chance import draw
from hxalloc._simulation.engine.heads import list_busy_switches
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.links import credit_lag, return_credits, serve_link
from hxalloc._simulation.engine.measures import stretch_timeline
from hxalloc._simulation.engine.nodes import book_sleepers, deliver, run_node
from hxalloc._simulation.engine.occupancy import EPOCH_TICKS, move_epoch
from hxalloc._simulation.engine.records import Status
from hxalloc._simulation.engine.state import Now, Sim, at
from hxalloc._simulation.engine.switches import allocate, cross
from hxalloc._simulation.plan import CROSSBAR_TICKS


@inlined
def advance(sim: Sim, work: int) -> None:
    """Run until the status changes or about `work` events have been handled."""
    model, clock = sim.model, sim.state.clock[0]
    clock.work = 0
    while clock.status == Status.RUNNING and clock.work < work:
        if clock.in_flight + len(sim.tables.nodes) >= len(sim.state.packets):
            clock.status = Status.NEEDS_PACKETS.value
            return
        if model.traces and clock.departures + len(sim.tables.peers) > len(sim.state.departures):
            return
        if clock.tick == clock.booked_until * model.speedup:
            clock.tick = book_sleepers(sim, clock.booked_until) * model.speedup
        if clock.tick - clock.epoch * model.speedup >= EPOCH_TICKS:
            move_epoch(sim, clock.tick // model.speedup - CROSSBAR_TICKS)

        now = _read_clock(sim)
        _admit_heads(sim, now)
        if clock.status != Status.RUNNING:
            return
        _allocate_outputs(sim, now)
        _cross_switches(sim, now)
        _return_credits(sim, now)
        if now.tick == now.cycle * model.speedup:
            _deliver_packets(sim, now)
            _run_nodes(sim, now)
            _serve_links(sim, now)
            if clock.open_jobs == 0 or now.cycle == model.last_cycle:
                clock.status = Status.FINISHED.value
                return
        clock.tick += 1
        clock.work += 4


@inlined
def _read_clock(sim: Sim) -> Now:
    model, clock = sim.model, sim.state.clock[0]
    tick, speedup = clock.tick, model.speedup
    first_credit = tick - credit_lag(sim) + model.link_delay * speedup
    return Now(
        tick=tick,
        cycle=tick // speedup,
        epoch=clock.epoch,
        lane_tick=tick - clock.epoch * speedup,
        crossbar_cycle=(tick - CROSSBAR_TICKS) // speedup,
        buffer_cycle=(tick - 1) // speedup,
        ready_cycle=-(-(tick + CROSSBAR_TICKS) // speedup),
        credit_start_cycle=first_credit // speedup,
        credit_end_cycle=-(-(first_credit + model.flits - 1) // speedup),
        key=draw(model.seed, tick),
    )


@inlined
def _admit_heads(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.HEAD, now.tick)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.heads(sim, index, count)
        link, vc, _ = unpack(at(sim.scratch.due, index))
        add_head(sim, now, link, vc)


@inlined
def _allocate_outputs(sim: Sim, now: Now) -> None:
    count, sim.state.clock[0].grants = list_busy_switches(sim), 0
    for index in range(count):
        allocate(
            sim, now, at(sim.scratch.busy, index), at(sim.scratch.busy, min(index + 2, count - 1))
        )


@inlined
def _cross_switches(sim: Sim, now: Now) -> None:
    count = sim.state.clock[0].grants
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.grants(sim, index, count)
        cross(sim, now, at(sim.scratch.grants, index))


@inlined
def _return_credits(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.CREDIT, now.tick)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.credits(sim, index, count)
        link, vc, waited = unpack(at(sim.scratch.due, index))
        return_credits(sim, now, link, vc, waited)


@inlined
def _deliver_packets(sim: Sim, now: Now) -> None:
    stretch_timeline(sim, now.cycle)
    count = take_due(sim, Event.DELIVERY, now.cycle)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.deliveries(sim, index, count)
        deliver(sim, now, at(sim.scratch.due, index))


@inlined
def _run_nodes(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.NODE, now.cycle)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.nodes(sim, index, count)
        run_node(sim, now, at(sim.scratch.due, index))


@inlined
def _serve_links(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.LINK, now.cycle)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.links(sim, index, count)
        serve_link(sim, now, at(sim.scratch.due, index))
