"""The main loop: the order of things within a tick."""

from hxalloc._simulation.engine import lookahead
from hxalloc._simulation.engine.calendar import Event, take_due, unpack
from hxalloc._simulation.engine.candidates import add_head
from hxalloc._simulation.engine.chance import draw
from hxalloc._simulation.engine.endpoints import book_sleepers, deliver, run_rank
from hxalloc._simulation.engine.heads import list_busy_switches
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.links import credit_lag, return_credits, serve_link
from hxalloc._simulation.engine.measures import stretch_timeline
from hxalloc._simulation.engine.occupancy import EPOCH_TICKS, move_epoch
from hxalloc._simulation.engine.state import CROSSBAR_TICKS, Now, Sim, Status, at
from hxalloc._simulation.engine.switches import allocate, cross


@inlined
def advance(sim: Sim, work: int) -> None:
    """Run until the status changes or about `work` events have been handled."""
    model, clock = sim.model, sim.clock[0]
    clock.work = 0
    while clock.status == Status.RUNNING and clock.work < work:
        if clock.in_flight + len(sim.rank_endpoints) >= len(sim.packets):
            clock.status = Status.NEEDS_PACKETS.value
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
            _run_ranks(sim, now)
            _serve_links(sim, now)
            if clock.open_jobs == 0 or now.cycle == model.last_cycle:
                clock.status = Status.FINISHED.value
                return
        clock.tick += 1
        clock.work += 4


@inlined
def _read_clock(sim: Sim) -> Now:
    model, clock = sim.model, sim.clock[0]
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
        link, vc, _ = unpack(at(sim.due, index))
        add_head(sim, now, link, vc)


@inlined
def _allocate_outputs(sim: Sim, now: Now) -> None:
    count, sim.clock[0].grants = list_busy_switches(sim), 0
    for index in range(count):
        allocate(sim, now, at(sim.busy, index), at(sim.busy, min(index + 2, count - 1)))


@inlined
def _cross_switches(sim: Sim, now: Now) -> None:
    count = sim.clock[0].grants
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.grants(sim, index, count)
        cross(sim, now, at(sim.grants, index))


@inlined
def _return_credits(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.CREDIT, now.tick)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.credits(sim, index, count)
        link, vc, waited = unpack(at(sim.due, index))
        return_credits(sim, now, link, vc, waited)


@inlined
def _deliver_packets(sim: Sim, now: Now) -> None:
    stretch_timeline(sim, now.cycle)
    count = take_due(sim, Event.DELIVERY, now.cycle)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.deliveries(sim, index, count)
        deliver(sim, now, at(sim.due, index))


@inlined
def _run_ranks(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.RANK, now.cycle)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.ranks(sim, index, count)
        run_rank(sim, now, at(sim.due, index))


@inlined
def _serve_links(sim: Sim, now: Now) -> None:
    count = take_due(sim, Event.LINK, now.cycle)
    for index in range(count):
        if sim.model.looks_ahead:
            lookahead.links(sim, index, count)
        serve_link(sim, now, at(sim.due, index))
