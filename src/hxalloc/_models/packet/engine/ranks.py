"""Ranks take their steps and pay for messages. They know no links: their node sends for them."""

from hxalloc._models.compiled.chance import below, draw, geometric
from hxalloc._models.compiled.elements import at, put
from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.constants import CHANCES
from hxalloc._models.packet.engine.records import Waiting
from hxalloc._models.packet.engine.state import Now, Sim
from hxalloc._support.arrays import Array, Record
from hxalloc._workloads import exchanges
from hxalloc._workloads.steps import Op

partner = inlined(exchanges.partner)


@inlined
def run_steps(sim: Sim, now: Now, number: int) -> None:
    """Take a rank's steps until it has to wait."""
    rank = at(sim.state.ranks, number)
    while rank.ready_cycle <= now.cycle:
        if rank.unsent:
            rank.waiting = Waiting.INTERFACE.value
            return
        step, rank.waiting = at(sim.tables.instructions, rank.instruction), Waiting.TIME.value
        if step.op == Op.COLLECTIVE:
            if not _exchange(sim, now, number, step):
                return
        elif Op.SEND <= step.op <= Op.INTERLEAVE:
            _start_message(sim, now, number, step)
        elif step.op == Op.END:
            rank.waiting = Waiting.ENDED.value
            return
        elif step.op == Op.COMPUTE or step.op == Op.WAIT:
            rank.instruction, rank.ready_cycle = rank.instruction + 1, now.cycle + step.count
            rank.computed += step.count * (step.op == Op.COMPUTE)
        elif step.op == Op.REPEAT:
            laps = at(sim.state.laps, rank.instruction) + 1
            put(sim.state.laps, rank.instruction, laps if laps < step.count else 0)
            rank.instruction += -step.span if laps < step.count else 1
        elif _receive(sim, rank, step.mailbox + step.member, step.count):
            rank.instruction += 1
            if step.overhead:
                heard = at(sim.state.heard_cycles, step.mailbox + step.member)
                rank.ready_cycle = max(rank.ready_cycle, heard + int(step.overhead + 0.5))
        else:
            return


@inlined
def _receive(sim: Sim, rank: Record, mailbox: int, packets: int) -> bool:
    """False if the rank must wait for them."""
    if at(sim.state.mailboxes, mailbox) < packets:
        rank.waiting = Waiting.MESSAGE.value
        return False
    put(sim.state.mailboxes, mailbox, at(sim.state.mailboxes, mailbox) - packets)
    return True


@inlined
def _start_message(sim: Sim, now: Now, number: int, step: Record) -> None:
    rank, home = at(sim.state.ranks, number), at(sim.tables.ranks, number)
    terms = at(sim.tables.jobs, home.job)
    if terms.endless and rank.created_cycle < 0:
        rank.created_cycle = now.cycle - 1
        _await_next_packet(home, rank, terms)
        return
    if step.overhead and not rank.has_paid:
        pay_overhead(rank, now.cycle, step.overhead)
        return

    peer, rank.mailbox = _addressee(sim.tables.instructions, home, rank, step)
    rank.sent += step.burst
    if rank.sent == step.count:
        rank.instruction += 1 + step.span
        rank.sent = rank.cursor = 0
    _hand_over(sim, now, number, peer, step.burst)


@inlined
def _exchange(sim: Sim, now: Now, number: int, step: Record) -> bool:
    """The next send or receive of an unpaced collective. False if the rank must wait.

    Its cursor counts two for each exchange, and `sent` the messages of the present one.
    """
    rank = at(sim.state.ranks, number)
    turn, is_sending = rank.cursor >> 1, not rank.cursor & 1
    exchange = at(sim.tables.exchanges, step.exchange + turn)
    burst = at(sim.tables.bursts, step.exchange + turn)
    other = partner(exchange, rank.sent, step.member, step.group_size, is_sending)
    if is_sending:
        if other >= 0 and step.overhead and not rank.has_paid:
            pay_overhead(rank, now.cycle, step.overhead)
            return True
        rank.cursor += 1
        if other >= 0:
            rank.mailbox = step.mailbox + other * step.span + turn
            _hand_over(sim, now, number, step.peer + other, burst)
        return True
    if other >= 0 and not _receive(sim, rank, step.mailbox + step.member * step.span + turn, burst):
        return False
    rank.sent, rank.cursor = rank.sent + 1, rank.cursor - 1
    if rank.sent == exchange.messages:
        rank.sent, rank.cursor = 0, rank.cursor + 2
    if rank.cursor == 2 * step.span:
        rank.instruction, rank.cursor = rank.instruction + 1, 0
    return True


@inlined
def _hand_over(sim: Sim, now: Now, number: int, peer: int, burst: int) -> None:
    """Give a message to the rank's node."""
    rank, home = at(sim.state.ranks, number), at(sim.tables.ranks, number)
    terms = at(sim.tables.jobs, home.job)
    rank.target, rank.has_paid = at(sim.tables.rank_exits, peer), False
    if rank.target != at(sim.tables.rank_exits, number):
        rank.unsent = burst
        rank.created_cycle = rank.created_cycle if terms.endless else now.cycle
        return

    # Within a node, the whole message is there at once.
    if rank.mailbox:
        fill_mailbox(sim, now, rank.mailbox, burst)
        at(sim.state.interfaces, home.endpoint).has_news = True
    rank.serial += burst
    at(sim.state.jobs, home.job).local_packets += burst * (now.cycle > sim.model.warmup)
    if terms.endless:
        _await_next_packet(home, rank, terms)


@inlined
def _addressee(instructions: Array, home: Record, rank: Record, step: Record) -> tuple[int, int]:
    """The rank that the step's next message is for, and its mailbox."""
    if step.op == Op.SEND:
        return int(step.peer), int(step.mailbox)
    bits = _random_bits(home, rank, 1) if Op.SCATTER <= step.op <= Op.DRAW else 0
    if step.op >= Op.DRAW:
        step = _next_share(instructions, rank, step, bits & CHANCES - 1)
        if not step.group_size:
            return int(step.peer), int(step.mailbox)
    # The cursor of a sweep is how many members it has passed.
    if step.op == Op.SWEEP:
        skip = int(rank.cursor)
        rank.cursor = skip + 1 if skip + 2 < step.group_size else 0
    else:
        skip = below(bits, step.group_size - 1)
    member = step.member + 1 + skip
    member -= step.group_size if member >= step.group_size else 0
    return step.peer + member, step.mailbox + member if step.mailbox else 0


@inlined
def _next_share(instructions: Array, rank: Record, step: Record, chance: int) -> Record:
    """Bisect for the share that holds the chance, or the packet under the cursor."""
    place = chance
    if step.op == Op.INTERLEAVE:
        place, rank.cursor = rank.cursor, (rank.cursor + step.stride) % step.count
    low, high = rank.instruction + 1, rank.instruction + step.span
    while low < high:
        middle = (low + high) >> 1
        if at(instructions, middle).count > place:
            high = middle
        else:
            low = middle + 1
    return at(instructions, low)


@inlined
def _random_bits(home: Record, rank: Record, purpose: int) -> int:
    """Two draws for each of a rank's packets: when it is created, and where it goes."""
    return draw(home.key, 2 * rank.serial + purpose)


@inlined
def _await_next_packet(home: Record, rank: Record, terms: Record) -> None:
    """An endless source tosses a coin in every cycle."""
    rank.created_cycle += geometric(_random_bits(home, rank, 0), terms.gap_scale)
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
        _await_next_packet(home, rank, terms)


@inlined
def fill_mailbox(sim: Sim, now: Now, mailbox: int, packets: int) -> None:
    put(sim.state.mailboxes, mailbox, at(sim.state.mailboxes, mailbox) + packets)
    if len(sim.state.heard_cycles):
        put(sim.state.heard_cycles, mailbox, now.cycle)
