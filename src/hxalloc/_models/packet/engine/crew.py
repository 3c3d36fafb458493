"""How threads share a run: the engine's outermost loop.

A step is one half of a tick, in every region. A thread claims its own region first, and then any
that is still unclaimed, so a thread that the system has put aside seldom holds the others up.
Whoever ends a step's last region closes the step, and opens the next.
"""

from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import CROSSBAR_TICKS, NEVER
from hxalloc._models.packet.engine import atomics
from hxalloc._models.packet.engine.loop import run_half
from hxalloc._models.packet.engine.nodes import book_sleepers, soonest_wake
from hxalloc._models.packet.engine.occupancy import EPOCH_TICKS, move_epoch
from hxalloc._models.packet.engine.post import sim_of
from hxalloc._models.packet.engine.records import Status
from hxalloc._models.packet.engine.state import Sim, cycles_in

# The words of `State.claims`, each on a cache line of its own:
LINE = 8
OPEN_STEP = 0
UNFINISHED = LINE  # regions of that step
FIRST_CLAIM = 2 * LINE  # and one for each region: the next step that it may take

PAUSED = -1
_SPINS_PER_YIELD = 2000  # about a microsecond
_TICK_WORK = 4
"""What an empty tick costs, in events."""


@inlined
def advance(sim: Sim, work: int) -> None:
    """Run until some region's status changes, or one has handled about `work` events."""
    claims, regions = sim.state.claims, sim.model.regions
    step = atomics.read(claims, OPEN_STEP)
    while step != PAUSED:
        region = sim.model.region
        for _ in range(regions):
            if _claim(sim, region, step):
                run_half(sim_of(sim, region), step & 1)
                if regions == 1 or atomics.count_down(claims, UNFINISHED) == 0:
                    goes_on = _close_step(sim, step & 1, work)
                    atomics.publish(claims, UNFINISHED, regions)
                    atomics.publish(claims, OPEN_STEP, step + 1 if goes_on else PAUSED)
            region = region + 1 if region + 1 < regions else 0
        step = _await_step_after(sim, step)


@inlined
def _claim(sim: Sim, region: int, step: int) -> bool:
    claims, word = sim.state.claims, FIRST_CLAIM + region * LINE
    if sim.model.regions == 1:
        atomics.publish(claims, word, step + 1)
        return True
    return bool(atomics.read(claims, word) == step and atomics.step_from(claims, word, step))


@inlined
def _await_step_after(sim: Sim, step: int) -> int:
    while True:
        for _ in range(_SPINS_PER_YIELD):
            found = int(atomics.read(sim.state.claims, OPEN_STEP))
            if found != step:
                return found
        atomics.yield_core()


@inlined
def _close_step(sim: Sim, half: int, work: int) -> bool:
    """One thread does this for all regions. False if the run must return to Python."""
    goes_on, open_jobs, most_work = True, 0, 0
    for region in range(sim.model.regions):
        clock = sim_of(sim, region).state.clock[0]
        goes_on &= clock.status == Status.RUNNING
        open_jobs += clock.open_jobs
        most_work = max(most_work, clock.work - clock.counted_work)
        clock.counted_work = clock.work
    clock, model = sim.state.clock[0], sim.model
    clock.span += most_work
    if half == 0 or not goes_on:
        return goes_on

    lane_tick = clock.tick - clock.epoch * model.speedup
    cycle = clock.epoch + cycles_in(sim, lane_tick)
    is_over = open_jobs == 0 or cycle == model.last_cycle
    if is_over and clock.tick == cycle * model.speedup and cycle >= 0:
        clock.status = Status.FINISHED.value
        return False
    return _open_tick(sim, clock.tick + 1, work)


@inlined
def _open_tick(sim: Sim, tick: int, work: int) -> bool:
    model, epoch, goes_on = sim.model, sim.state.clock[0].epoch, True
    if tick == sim.state.clock[0].booked_until * model.speedup:
        tick = _book_ahead(sim, sim.state.clock[0].booked_until) * model.speedup
    if tick - epoch * model.speedup >= EPOCH_TICKS:
        cycles = tick // model.speedup - CROSSBAR_TICKS - epoch
        move_epoch(sim, cycles)
        epoch += cycles
    for region in range(model.regions):
        each = sim_of(sim, region)
        clock = each.state.clock[0]
        clock.tick, clock.epoch, clock.work = tick, epoch, clock.work + _TICK_WORK
        if clock.in_flight + len(each.tables.nodes) > clock.packet_room:
            clock.status = Status.NEEDS_PACKETS.value
        goes_on &= clock.status == Status.RUNNING and clock.work < work
    room = len(sim.state.departures) - sim.state.clock[0].departures
    return goes_on and (not model.traces or room >= len(sim.tables.peers))


@inlined
def _book_ahead(sim: Sim, cycle: int) -> int:
    """Fill the calendars up to the horizon, and return the cycle to run.

    That is a later one if nothing is in flight: a compute pause costs no time.
    """
    in_flight = 0
    for region in range(sim.model.regions):
        in_flight += sim_of(sim, region).state.clock[0].in_flight
    if in_flight == 0:
        soonest = sim.model.last_cycle
        for region in range(sim.model.regions):
            soonest = min(soonest, soonest_wake(sim_of(sim, region)))
        cycle = soonest if soonest < NEVER else cycle
    for region in range(sim.model.regions):
        book_sleepers(sim_of(sim, region), cycle + sim.model.horizon)
    return cycle
