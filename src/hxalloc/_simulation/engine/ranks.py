"""Ranks that take their steps in order. They know nothing of links: their node sends for them."""

from hxalloc._simulation.engine.chance import below
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.messages import await_next_packet, pay_overhead, random_bits
from hxalloc._simulation.engine.records import Waiting
from hxalloc._simulation.engine.state import Array, Now, Record, Sim, at, put
from hxalloc._workloads.pattern import CHANCES, Op


@inlined
def run_steps(sim: Sim, now: Now, number: int) -> None:
    """Take a rank's steps until it has to wait."""
    rank, mailboxes = at(sim.state.ranks, number), sim.state.mailboxes
    while rank.ready_cycle <= now.cycle:
        if rank.unsent:
            rank.waiting = Waiting.INTERFACE.value
            return
        step, rank.waiting = at(sim.tables.instructions, rank.instruction), Waiting.TIME.value
        if Op.SEND <= step.op <= Op.INTERLEAVE:
            _start_message(sim, now, number, step)
        elif step.op == Op.END:
            rank.waiting = Waiting.ENDED.value
            return
        elif step.op == Op.COMPUTE:
            rank.instruction, rank.ready_cycle = rank.instruction + 1, now.cycle + step.count
            rank.computed += step.count
        elif step.op == Op.REPEAT:
            laps = at(sim.state.laps, rank.instruction) + 1
            put(sim.state.laps, rank.instruction, laps if laps < step.count else 0)
            rank.instruction += -step.span if laps < step.count else 1
        elif at(mailboxes, step.mailbox) >= step.count:
            put(mailboxes, step.mailbox, at(mailboxes, step.mailbox) - step.count)
            rank.instruction += 1
        else:
            rank.waiting = Waiting.MESSAGE.value
            return


@inlined
def _start_message(sim: Sim, now: Now, number: int, step: Record) -> None:
    rank, home = at(sim.state.ranks, number), at(sim.tables.ranks, number)
    terms = at(sim.tables.jobs, home.job)
    if terms.endless and rank.created_cycle < 0:
        rank.created_cycle = now.cycle - 1
        await_next_packet(home, rank, terms)
        return
    if step.overhead and not rank.has_paid:
        pay_overhead(rank, now.cycle, step.overhead)
        return

    peer, rank.mailbox = _addressee(sim.tables.instructions, home, rank, step)
    rank.target, rank.has_paid = at(sim.tables.ranks, peer).endpoint, False
    rank.sent += step.burst
    if rank.sent == step.count:
        rank.instruction += 1 + (step.span if step.op >= Op.DRAW else 0)
        rank.sent = rank.cursor = 0
    if rank.target != home.endpoint:
        rank.unsent = step.burst
        rank.created_cycle = rank.created_cycle if terms.endless else now.cycle
        return

    # Within a node, the whole message is there at once.
    if rank.mailbox:
        put(sim.state.mailboxes, rank.mailbox, at(sim.state.mailboxes, rank.mailbox) + step.burst)
        at(sim.state.interfaces, home.endpoint).has_news = True
    rank.serial += step.burst
    at(sim.state.jobs, home.job).local_packets += step.burst * (now.cycle > sim.model.warmup)
    if terms.endless:
        await_next_packet(home, rank, terms)


@inlined
def _addressee(instructions: Array, home: Record, rank: Record, step: Record) -> tuple[int, int]:
    """The rank that the step's next message is for, and its mailbox."""
    if step.op == Op.SEND:
        return int(step.peer), int(step.mailbox)
    bits = random_bits(home, rank, 1) if Op.SCATTER <= step.op <= Op.DRAW else 0
    if step.op >= Op.DRAW:
        step = _next_share(instructions, rank, step, bits & CHANCES - 1)
        if not step.span:
            return int(step.peer), 0
    # The cursor of a sweep is how many members it has passed.
    if step.op == Op.SWEEP:
        skip = int(rank.cursor)
        rank.cursor = skip + 1 if skip + 2 < step.span else 0
    else:
        skip = below(bits, step.span - 1)
    member = step.member + 1 + skip
    member -= step.span if member >= step.span else 0
    return step.peer + member * step.stride, step.mailbox + member if step.mailbox else 0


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
