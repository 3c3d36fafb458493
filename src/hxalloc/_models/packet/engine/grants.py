"""A head has won an output VC, and its packet leaves the input buffer."""

from hxalloc._models.compiled.elements import at
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.engine.calendar import Event, file_event, pack, unpack
from hxalloc._models.packet.engine.lanes import either
from hxalloc._models.packet.engine.links import credit_lag, head_kind, return_credits
from hxalloc._models.packet.engine.occupancy import Gauges
from hxalloc._models.packet.engine.post import is_own, tell
from hxalloc._models.packet.engine.state import Now, Sim, full_cycle, link_of, switch_of
from hxalloc._support.arrays import Record


@inlined
def add_grant(sim: Sim, entry: int, link: int, vc: int, gauges: Gauges) -> None:
    clock = sim.state.clock[0]
    grant = at(sim.scratch.grants, clock.grants)
    grant.entry, grant.link, grant.vc = entry, link, vc
    grant.gauge, grant.gauge_step = gauges
    clock.grants += 1


@inlined
def leave_input(sim: Sim, now: Now, grant: Record) -> None:
    """When each flit crosses is settled by this."""
    model = sim.model
    channel, packet_id = unpack(grant.entry)
    entry, packet = at(sim.state.channels, channel), at(sim.state.packets, packet_id)
    arrival = full_cycle(packet.arrival, now)
    crossed = max(now.tick + model.flits, (arrival + model.flits - 1) * model.speedup + 1)
    grant.arrival, grant.crossed = packet.arrival, crossed

    entry.sent, entry.free_tick = entry.sent - 1, crossed
    if entry.sent:
        follower = at(sim.state.packets, packet.next)
        tick = max(crossed, full_cycle(follower.arrival, now) * model.speedup)
        kind = head_kind(sim, follower, switch_of(sim, grant.link))
        file_event(sim, kind, tick, pack(channel, packet.next))

    waited, sender = min(now.cycle - arrival, model.flits), _sender(sim, channel)
    if credit_lag(sim) == 0 and (model.regions == 1 or is_own(sim, sender)):
        return_credits(sim, now, channel, waited)  # due in this tick, and all weighing is done
    else:
        tick = now.tick + credit_lag(sim)
        tell(sim, now, sender, Event.CREDIT.value, tick, pack(channel, waited))


@inlined
def _sender(sim: Sim, channel: int) -> int:
    """A switch of the region in which a channel starts."""
    link = link_of(sim, channel)
    is_injection = link >= sim.model.first_injection_link
    return int(either(is_injection, sim.model.first_switch, switch_of(sim, link)))
