"""Occupancy, exact to the flit, without an event for any flit.

An output VC's occupancy rises as a packet crosses this switch, and falls as it crosses the next.
Either ramp moves a flit a tick until it catches up with the link, and then a flit a cycle, so two
end times describe it. The gauges hold those for a block of ports side by side, and one pass of
vector arithmetic weighs the whole block.

A weight is stored doubled, plus one if the VC cannot take a packet. So the lowest of a head's
weights is even exactly when one of its lightest candidates is free.
"""

from hxalloc._simulation.constants import CROSSBAR_TICKS
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.lanes import (
    Lanes,
    equal_lanes,
    excess,
    filled,
    load,
    maximum,
    minimum,
    store,
    where,
)
from hxalloc._simulation.engine.state import Now, Sim, at, lane_of, put, quotient
from hxalloc._simulation.slots import BLOCK

# The rows of gauges that each VC of a block has:
HELD = 0  # the occupancy once both ramps have ended
OPEN_TICK = 1  # when it is unlocked and has room
RISE_TICK, RISE_CYCLE = 2, 3
FALL_TICK, FALL_CYCLE = 4, 5
GAUGES = 6

FULL = -1  # as an OPEN_TICK, the largest value of a lane
EPOCH_TICKS = 1 << 14
"""A quarter of a lane's range, which leaves the rest for times that lie ahead."""
_LONGEST_SHIFT = (1 << 16) - 1
"""Any longer one takes every time in a lane to 0 as well."""


@inlined
def gauge(sim: Sim, link: int, vc: int, row: int) -> int:
    """Where one gauge of one channel is."""
    return ((quotient(link, BLOCK) * sim.model.vcs + vc) * GAUGES + row) * BLOCK + lane_of(link)


@inlined
def open_at(sim: Sim, now: Now, link: int, vc: int, tick: int) -> None:
    put(sim.state.gauges, gauge(sim, link, vc, OPEN_TICK), now.lane_tick + tick - now.tick)


@inlined
def start_rise(sim: Sim, now: Now, link: int, vc: int, arrival_cycle: int) -> None:
    """A packet was granted this output VC in this tick."""
    flits, held = sim.model.flits, gauge(sim, link, vc, HELD)
    put(sim.state.gauges, held, at(sim.state.gauges, held) + flits)
    if sim.model.looks_ahead:
        block = quotient(link, BLOCK)
        put(sim.state.live_vcs, block, max(at(sim.state.live_vcs, block), vc + 1))
    put(sim.state.gauges, held + RISE_TICK * BLOCK, now.lane_tick + flits - 1 + CROSSBAR_TICKS)
    put(sim.state.gauges, held + RISE_CYCLE * BLOCK, max(arrival_cycle + flits - 1 - now.epoch, 0))


@inlined
def start_fall(sim: Sim, now: Now, link: int, vc: int, end_tick: int, end_cycle: int) -> None:
    """A packet's flits stop counting, the last of them at the later of the two times."""
    held = gauge(sim, link, vc, HELD)
    put(sim.state.gauges, held, at(sim.state.gauges, held) - sim.model.flits)
    put(sim.state.gauges, held + FALL_TICK * BLOCK, now.lane_tick + end_tick - now.tick)
    put(sim.state.gauges, held + FALL_CYCLE * BLOCK, max(end_cycle - now.epoch, 0))


@inlined
def weight_row(sim: Sim, block: int, index: int) -> int:
    """A block's rows of weights: one for each class, one for the ports, one for each VC."""
    return block * (sim.model.all_classes + 2 + sim.model.vcs) + index


@inlined
def port_row(sim: Sim, block: int) -> int:
    return weight_row(sim, block, sim.model.all_classes + 1)


@inlined
def vc_weights(sim: Sim, block: int, vc: int) -> Lanes:
    ports = port_row(sim, block)
    return load(sim.scratch.weights, ports) + load(sim.scratch.weights, ports + 1 + vc)


@inlined
def _flits_left(sim: Sim, row: int, tick: int, cycle: int) -> Lanes:
    return maximum(
        excess(load(sim.state.gauges, row), tick), excess(load(sim.state.gauges, row + 1), cycle)
    )


@inlined
def _weigh_vc(sim: Sim, now: Now, row: int, fall_cycle: int) -> tuple[Lanes, Lanes, bool]:
    """Twice the occupancy, 1 where the VC is closed, and whether it is idle on every port."""
    held = load(sim.state.gauges, row + HELD)
    rising = _flits_left(sim, row + RISE_TICK, now.lane_tick, now.crossbar_cycle - now.epoch)
    falling = _flits_left(sim, row + FALL_TICK, now.lane_tick, fall_cycle - now.epoch)
    closed = minimum(excess(load(sim.state.gauges, row + OPEN_TICK), now.lane_tick), 1)
    is_idle = equal_lanes(held + falling + closed, 0) == (1 << BLOCK) - 1
    return (held - rising + falling) * 2, closed, is_idle


@inlined
def weigh_block(sim: Sim, now: Now, switch: int, block: int) -> None:
    """Fill in the block's rows of weights. A class weighs what its lightest VC does."""
    # Two copies, so that each is compiled for its case.
    if sim.model.looks_ahead:
        total, lightest = _weigh_vcs(sim, now, switch, block, True)
    else:
        total, lightest = _weigh_vcs(sim, now, switch, block, False)
    model, weights, first_vc = sim.model, sim.scratch.weights, port_row(sim, block) + 1
    store(weights, port_row(sim, block), total)
    if block >= model.network_blocks:
        store(weights, weight_row(sim, block, model.all_classes), total + lightest)
    elif model.all_classes == model.vcs:
        for vc in range(model.vcs):
            store(weights, weight_row(sim, block, vc), total + load(weights, first_vc + vc))
    else:
        for index in range(model.all_classes):
            vcs, lightest = at(sim.tables.vc_classes, index), filled(weights, -1)
            for vc in range(vcs.first, vcs.stop):
                lightest = minimum(lightest, load(weights, first_vc + vc))
            store(weights, weight_row(sim, block, index), total + lightest)


@inlined
def _weigh_vcs(
    sim: Sim, now: Now, switch: int, block: int, skips_idle: bool
) -> tuple[Lanes, Lanes]:
    """Store each VC's own weight. Returns the ports' weights, and their lightest VCs'.

    Not reading the upper VCs, which are mostly idle, saves a sixth of the time on 16x16x16. Where
    the gauges fit in the cache, the branch costs more than it saves.
    """
    model, weights, number = sim.model, sim.scratch.weights, switch * sim.model.blocks + block
    fall_cycle = now.buffer_cycle if block >= model.network_blocks else now.cycle
    total, lightest, live_vcs = filled(weights, 0), filled(weights, -1), 0
    for vc in range(model.vcs):
        weight = filled(weights, 0)
        if not skips_idle or vc < at(sim.state.live_vcs, number):
            row = (number * model.vcs + vc) * GAUGES
            flits, closed, is_idle = _weigh_vc(sim, now, row, fall_cycle)
            total, weight = total + flits, flits + closed
            live_vcs = live_vcs if is_idle else vc + 1
        lightest = minimum(lightest, weight)
        store(weights, port_row(sim, block) + 1 + vc, weight)
    if skips_idle:
        put(sim.state.live_vcs, number, live_vcs)
    return total, lightest


@inlined
def move_epoch(sim: Sim, later: int) -> None:
    """Count lane times from so many cycles later, before they outgrow 16 bits."""
    cycles = min(later, _LONGEST_SHIFT)
    ticks = min(cycles * sim.model.speedup, _LONGEST_SHIFT)
    for row in range(0, len(sim.state.gauges) // BLOCK, GAUGES):
        opens = load(sim.state.gauges, row + OPEN_TICK)
        full = equal_lanes(opens, FULL)
        store(sim.state.gauges, row + OPEN_TICK, where(full, FULL, excess(opens, ticks)))
        for ramp in (row + RISE_TICK, row + FALL_TICK):
            store(sim.state.gauges, ramp, excess(load(sim.state.gauges, ramp), ticks))
            store(sim.state.gauges, ramp + 1, excess(load(sim.state.gauges, ramp + 1), cycles))
    sim.state.clock[0].work += len(sim.state.gauges) // (BLOCK * GAUGES)
