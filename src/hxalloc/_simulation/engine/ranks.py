"""Ranks that take their steps in order. They know nothing of links: their node sends for them."""

from hxalloc._simulation.engine.chance import below
from hxalloc._simulation.engine.elements import at, put
from hxalloc._simulation.engine.jit import inlined
from hxalloc._simulation.engine.messages import await_next_packet, pay_overhead, random_bits
from hxalloc._simulation.engine.records import Waiting
from hxalloc._simulation.engine.state import Array, Now, Record, Sim
from hxalloc._workloads.pattern import CHANCES, Op


@inlined
def run_steps(sim: Sim, now: Now, number: int) -> None:
    """Take a rank's steps until it has to wait."""
    rank = at(sim.state.ranks, number)
    while rank.ready_cycle <= now.cycle:
        if rank.unsent:
            rank.waiting = Waiting.INTERFACE.value
            return
        step, rank.waiting = at(sim.tables.instructions, rank.instruction), Waiting.TIME.value
        if _is_exchange(step) and rank.cursor & 1:
            turn = rank.cursor >> 1
            if not _receive(sim, rank, _mailbox(step, step.member, turn), _size(sim, step, turn)):
                return
            is_last = turn + 1 == step.span
            rank.instruction, rank.cursor = (
                rank.instruction + is_last,
                (rank.cursor + 1) * (not is_last),
            )
        elif Op.SEND <= step.op <= Op.INTERLEAVE:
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
        elif _receive(sim, rank, step.mailbox, step.count):
            rank.instruction += 1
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
        await_next_packet(home, rank, terms)
        return
    if step.overhead and not rank.has_paid:
        pay_overhead(rank, now.cycle, step.overhead)
        return

    if _is_exchange(step):
        turn, rank.cursor = rank.cursor >> 1, rank.cursor + 1
        partner, burst = _partner(step, turn), _size(sim, step, turn)
        peer, rank.mailbox = step.peer + partner * step.stride, _mailbox(step, partner, turn)
    else:
        (peer, rank.mailbox), burst = (
            _addressee(sim.tables.instructions, home, rank, step),
            step.burst,
        )
        rank.sent += burst
        if rank.sent == step.count:
            rank.instruction += 1 + (step.span if step.op >= Op.DRAW else 0)
            rank.sent = rank.cursor = 0
    rank.target, rank.has_paid = at(sim.tables.rank_exits, peer), False
    if rank.target != at(sim.tables.rank_exits, number):
        rank.unsent = burst
        rank.created_cycle = rank.created_cycle if terms.endless else now.cycle
        return

    # Within a node, the whole message is there at once.
    if rank.mailbox:
        put(sim.state.mailboxes, rank.mailbox, at(sim.state.mailboxes, rank.mailbox) + burst)
        at(sim.state.interfaces, home.endpoint).has_news = True
    rank.serial += burst
    at(sim.state.jobs, home.job).local_packets += burst * (now.cycle > sim.model.warmup)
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


# The rounds of an all-reduce; see `hxalloc._workloads.exchanges`.


@inlined
def _is_exchange(step: Record) -> bool:
    return bool(Op.EXCHANGE <= step.op <= Op.MIRRORED_EXCHANGE)


@inlined
def _level(step: Record, turn: int) -> int:
    return int(min(turn, step.span - 1 - turn))


@inlined
def _partner(step: Record, turn: int) -> int:
    half = step.span >> 1
    is_ascending = step.op == Op.EXCHANGE and turn >= half
    return int(step.member ^ 1 << (turn - half if is_ascending else _level(step, turn)))


@inlined
def _size(sim: Sim, step: Record, turn: int) -> int:
    packets, factor = (step.burst - 1 >> _level(step, turn) + 1) + 1, sim.model.coarsening
    return int(packets if factor == 1 else max((packets + (factor >> 1)) // factor, 1))


@inlined
def _mailbox(step: Record, member: int, turn: int) -> int:
    return int(step.mailbox + member * step.span + turn)
