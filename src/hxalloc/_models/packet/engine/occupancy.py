"""Occupancy, exact to the flit, without an event for any flit.

An output VC's occupancy rises as a packet crosses this switch, and falls as it crosses the next.
Either ramp moves a flit a tick until it catches up with the link, and then a flit a cycle, so two
end times describe it. The gauges hold those side by side for the outputs that a head compares: one
VC of a block of ports, or all the VCs of an exit. One pass of vector arithmetic weighs them.

A weight is stored doubled, plus one if the VC cannot take a packet. So the lowest of a head's
weights is even exactly when one of its lightest candidates is free.
"""

from typing import NamedTuple

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import BLOCK, CROSSBAR_TICKS
from hxalloc._models.packet.engine.lanes import (
    Lanes,
    equal_lanes,
    excess,
    filled,
    load,
    load_from,
    maximum,
    minimum,
    store,
    store_from,
    where,
)
from hxalloc._models.packet.engine.state import Now, Sim, block_of, lane_of

# The gauges that each output VC has:
HELD = 0  # the occupancy once both ramps have ended
OPEN_TICK = 1  # when it is unlocked and has room
RISE_TICK, RISE_CYCLE = 2, 3
FALL_TICK, FALL_CYCLE = 4, 5
GAUGES = 6
USUAL_VCS = 4
"""The default in two dimensions. Loops over VCs have a copy for it, which is unrolled."""
_MOST_BUSY_VCS = 3

FULL = -1  # as an OPEN_TICK, the largest value of a lane
EPOCH_TICKS = 1 << 14
"""A quarter of a lane's range, which leaves the rest for times that lie ahead."""
_LONGEST_SHIFT = (1 << 16) - 1
"""Any longer one takes every time in a lane to 0 as well."""


class Gauges(NamedTuple):
    """Where those of one output VC are."""

    first: int
    step: int


@inlined
def port_gauges(sim: Sim, link: int, vc: int) -> Gauges:
    return Gauges((block_of(link) * sim.model.vcs + vc) * GAUGES * BLOCK + lane_of(link), BLOCK)


@inlined
def exit_gauges(link: int, vc: int, vcs: int) -> Gauges:
    return Gauges(link * vcs * GAUGES + vc, vcs)


@inlined
def spare_gauges(sim: Sim) -> Gauges:
    """They take the writes for a node's own link, which nobody weighs."""
    model = sim.model
    return Gauges((model.first_injection_link * model.vcs + model.region * BLOCK) * GAUGES, BLOCK)


@inlined
def _set(sim: Sim, gauges: Gauges, which: int, value: int) -> None:
    put(sim.state.gauges, gauges.first + which * gauges.step, value)


@inlined
def _read(sim: Sim, gauges: Gauges, which: int) -> Lanes:
    return load_from(sim.state.gauges, gauges.first + which * gauges.step)


@inlined
def open_at(sim: Sim, now: Now, gauges: Gauges, tick: int) -> None:
    _set(sim, gauges, OPEN_TICK, now.lane_tick + tick - now.tick)


@inlined
def close(sim: Sim, gauges: Gauges) -> None:
    _set(sim, gauges, OPEN_TICK, FULL)


@inlined
def start_rise(sim: Sim, now: Now, gauges: Gauges, arrival_cycle: int) -> None:
    """A packet was granted this output VC in this tick."""
    flits = sim.model.flits
    _set(sim, gauges, HELD, at(sim.state.gauges, gauges.first) + flits)
    _set(sim, gauges, RISE_TICK, now.lane_tick + flits - 1 + CROSSBAR_TICKS)
    _set(sim, gauges, RISE_CYCLE, max(arrival_cycle + flits - 1 - now.epoch, 0))


@inlined
def start_fall(sim: Sim, now: Now, gauges: Gauges, end_tick: int, end_cycle: int) -> None:
    """A packet's flits stop counting, the last of them at the later of the two times."""
    _set(sim, gauges, HELD, at(sim.state.gauges, gauges.first) - sim.model.flits)
    _set(sim, gauges, FALL_TICK, now.lane_tick + end_tick - now.tick)
    _set(sim, gauges, FALL_CYCLE, max(end_cycle - now.epoch, 0))


@inlined
def _ramp_end(sim: Sim, now: Now, gauges: Gauges, ramp: int, cycle: int) -> Lanes:
    """The present tick, plus the flits that a ramp has left to move."""
    by_link = _read(sim, gauges, ramp + 1) + (now.lane_tick - cycle + now.epoch)
    return maximum(maximum(by_link, _read(sim, gauges, ramp)), now.lane_tick)


@inlined
def _weigh(sim: Sim, now: Now, gauges: Gauges, fall_cycle: int) -> tuple[Lanes, Lanes, bool]:
    """Twice the occupancy, 1 where the VC is closed, and whether all lanes are idle."""
    rising = _ramp_end(sim, now, gauges, RISE_TICK, now.crossbar_cycle)
    falling = _ramp_end(sim, now, gauges, FALL_TICK, fall_cycle)
    filled_and_falling = _read(sim, gauges, HELD) + falling
    closed = minimum(excess(_read(sim, gauges, OPEN_TICK), now.lane_tick), 1)
    is_idle = equal_lanes(filled_and_falling + closed, now.lane_tick) == (1 << BLOCK) - 1
    return (filled_and_falling - rising) * 2, closed, is_idle


@inlined
def _vcs_from(vc: int, vcs: int) -> int:
    """A bit for each lane that holds one of an exit's VCs."""
    return (1 << min(vcs - vc, BLOCK)) - 1


@inlined
def exit_weights(sim: Sim, now: Now, link: int, first_vc: int, vcs: int) -> Lanes:
    """Of up to 16 VCs. What their port adds is the same for all, and left out."""
    flits, closed, _ = _weigh(sim, now, exit_gauges(link, first_vc, vcs), now.buffer_cycle)
    return where(~_vcs_from(first_vc, vcs), -1, flits + closed)


@inlined
def busy_vcs(vcs: int) -> int:
    """Those of minimal routes. Reading them when idle costs less than a mispredicted branch."""
    return min(vcs >> 1, _MOST_BUSY_VCS)


@inlined
def weigh_vcs(sim: Sim, now: Now, block: int, first_row: int, vcs: int) -> Lanes:
    """Store each VC's own weight in a row. Returns the ports' weights.

    The upper VCs are mostly idle, and not reading those saves a sixth of the time on 16x16x16.
    """
    weights, gauges = sim.scratch.weights, block * vcs * GAUGES * BLOCK
    total, were_live, live_vcs = filled(weights, 0), at(sim.state.live_vcs, block), 0
    for vc in range(vcs):
        weight = filled(weights, 0)
        if vc < busy_vcs(vcs) or vc < were_live:
            own = Gauges(gauges + vc * GAUGES * BLOCK, BLOCK)
            flits, closed, is_idle = _weigh(sim, now, own, now.cycle)
            total, weight = total + flits, flits + closed
            live_vcs = live_vcs if vc >= busy_vcs(vcs) and is_idle else vc + 1
        store(weights, first_row + vc, weight)
    put(sim.state.live_vcs, block, live_vcs)
    return total


@inlined
def class_row(sim: Sim, place: int, vc_class: int) -> int:
    """Of the block at a place in its group. The classes' rows follow the VCs', or are the same."""
    return sim.model.first_class_row + place * sim.model.all_classes + vc_class


@inlined
def weigh_block(sim: Sim, now: Now, block: int, place: int, vcs: int) -> None:
    """Fill in the block's rows of weights. A class weighs what its lightest VC does."""
    weights, first_row = sim.scratch.weights, place * vcs
    total = weigh_vcs(sim, now, block, first_row, vcs)
    for vc in range(vcs):
        store(weights, first_row + vc, total + load(weights, first_row + vc))
    if sim.model.first_class_row:
        for vc_class in range(sim.model.all_classes):
            members, lightest = at(sim.tables.vc_classes, vc_class), filled(weights, -1)
            for vc in range(members.first, members.stop):
                lightest = minimum(lightest, load(weights, first_row + vc))
            store(weights, class_row(sim, place, vc_class), lightest)


@inlined
def move_epoch(sim: Sim, later: int) -> None:
    """Count lane times from so many cycles later, before they outgrow 16 bits."""
    model, cycles = sim.model, min(later, _LONGEST_SHIFT)
    for switch in range(model.switches):
        first_exit = (switch * model.blocks + model.network_blocks) * BLOCK
        for link in range(switch * model.blocks * BLOCK, first_exit, BLOCK):
            for vc in range(model.vcs):
                _shift(sim, port_gauges(sim, link, vc), -1, cycles)
        for link in range(first_exit, first_exit + model.concentration):
            for vc in range(0, model.vcs, BLOCK):
                _shift(sim, exit_gauges(link, vc, model.vcs), _vcs_from(vc, model.vcs), cycles)
    sim.state.clock[0].work += len(sim.state.gauges) // (BLOCK * GAUGES)


@inlined
def _shift(sim: Sim, gauges: Gauges, lanes: int, cycles: int) -> None:
    ticks = min(cycles * sim.model.speedup, _LONGEST_SHIFT)
    for which in range(OPEN_TICK, GAUGES):
        times = _read(sim, gauges, which)
        moved = excess(times, cycles if which in (RISE_CYCLE, FALL_CYCLE) else ticks)
        moved = where(lanes & ~equal_lanes(times, FULL), moved, times)
        store_from(sim.state.gauges, gauges.first + which * gauges.step, moved)
