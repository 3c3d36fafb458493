"""A rank's side of sending: it pays for a message, and its node takes it packet by packet."""

from hxalloc._models.compiled.chance import draw, geometric
from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.engine.records import Waiting
from hxalloc._models.packet.engine.state import Now, Sim
from hxalloc._support.arrays import Record


@inlined
def random_bits(home: Record, rank: Record, purpose: int) -> int:
    """Two draws for each of a rank's packets: when it is created, and where it goes."""
    return draw(home.key, 2 * rank.serial + purpose)


@inlined
def await_next_packet(home: Record, rank: Record, terms: Record) -> None:
    """An endless source tosses a coin in every cycle."""
    rank.created_cycle += geometric(random_bits(home, rank, 0), terms.gap_scale)
    rank.ready_cycle = max(rank.ready_cycle, rank.created_cycle)


@inlined
def pay_overhead(rank: Record, cycle: int, overhead: float) -> None:
    """Pause before a message. What is less than a cycle is carried over to the next."""
    pause = int(rank.debt + overhead + 0.5)
    rank.debt += overhead - pause
    rank.ready_cycle, rank.has_paid = cycle + pause, True


@inlined
def take_packet(sim: Sim, now: Now, number: int, packet: Record) -> None:
    """The rank goes on once the packet has left."""
    rank, home = at(sim.state.ranks, number), at(sim.tables.ranks, number)
    packet.rank, packet.job = number, home.job
    packet.exit, packet.mailbox = rank.target, rank.mailbox
    rank.waiting, rank.ready_cycle = Waiting.TIME.value, now.cycle + sim.model.flits
    rank.unsent -= 1
    rank.serial += 1
    terms, job = at(sim.tables.jobs, home.job), at(sim.state.jobs, home.job)
    job.injected += 1
    if now.cycle >= sim.model.warmup:
        job.departed += 1
        job.source_wait += now.cycle - rank.created_cycle
    if terms.endless:
        await_next_packet(home, rank, terms)


@inlined
def fill_mailbox(sim: Sim, now: Now, mailbox: int, packets: int) -> None:
    put(sim.state.mailboxes, mailbox, at(sim.state.mailboxes, mailbox) + packets)
    if len(sim.state.heard_cycles):
        put(sim.state.heard_cycles, mailbox, now.cycle)
