"""Events for other regions. One half of a tick posts them, and the next collects them.

A region keeps what it has posted in two trays, one for each half, as a list for each addressee.
"""

from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.compiled.packed import at_address
from hxalloc._models.packet.engine.calendar import file_event
from hxalloc._models.packet.engine.lanes import prefetch
from hxalloc._models.packet.engine.state import Now, Sim, State
from hxalloc._support.arrays import Record

_LETTERS_AHEAD = 48
"""To prefetch. A list runs backwards through its tray."""


@inlined
def sim_of(sim: Sim, region: int) -> Sim:
    other: Sim = at_address(sim, at(sim.tables.sims, region))
    return other


@inlined
def is_own(sim: Sim, switch: int) -> bool:
    return sim.model.first_switch <= switch < sim.model.stop_switch


@inlined
def _place(state: State, half: int, number: int) -> int:
    return half * (len(state.letters) >> 1) + number


@inlined
def _letter(state: State, half: int, number: int) -> Record:
    return at(state.letters, _place(state, half, number))


@inlined
def tell(sim: Sim, now: Now, switch: int, kind: int, time: int, event: int) -> None:
    """Schedule an event in the region that has a switch."""
    if sim.model.regions == 1 or is_own(sim, switch):
        file_event(sim, kind, time, event)
        return
    clock, tray = sim.state.clock[0], now.half * sim.model.regions + at(sim.tables.owners, switch)
    clock.letters += 1
    letter = _letter(sim.state, now.half, clock.letters)
    letter.kind, letter.time, letter.event = kind, time, event
    letter.next = at(sim.state.last_letters, tray)
    put(sim.state.last_letters, tray, clock.letters)


@inlined
def collect(sim: Sim, half: int) -> None:
    """Begin a half with what the other regions posted in the one before."""
    sim.state.clock[0].letters, tray = 0, (1 - half) * sim.model.regions + sim.model.region
    for region in range(sim.model.regions):
        sender = sim_of(sim, region).state
        number = at(sender.last_letters, tray)
        if number:
            put(sender.last_letters, tray, 0)
        while number:
            prefetch(sender.letters, _place(sender, 1 - half, number) - _LETTERS_AHEAD)
            letter = _letter(sender, 1 - half, number)
            file_event(sim, letter.kind, letter.time, letter.event)
            number = letter.next
