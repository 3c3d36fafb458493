"""The steps of all jobs in packets and cycles: the one table that the packet engine runs."""

from dataclasses import dataclass
from math import gcd

import numpy as np
from numpy.typing import NDArray

from hxalloc._models.packet.constants import CHANCES
from hxalloc._models.packet.handshakes import Signal, with_handshakes
from hxalloc._models.plan import Plan
from hxalloc._support.arrays import Flags, Floats, Ints
from hxalloc._workloads.exchanges import Exchanges
from hxalloc._workloads.steps import FOREVER, Op, Steps, is_among, mailboxes_of

# Ranks are numbered across all jobs. A mailbox counts the packets that a RECEIVE may take.
INSTRUCTION = np.dtype(
    [
        ("count", "i8"),  # packets, cycles or laps; of a SHARE, with the shares before it
        ("burst", "i8"),  # the packets of one message
        ("overhead", "f8"),  # cycles before each message that it sends, or after one it receives
        ("stride", "i8"),  # of an INTERLEAVE: from one packet to the next, among the shares'
        ("op", "i4"),
        ("peer", "i4"),  # its place in `Program.addressees`; of a group, that of its first member
        ("group_size", "i4"),
        ("member", "i4"),
        ("span", "i4"),
        ("exchange", "i4"),  # a collective's first
        ("mailbox", "i4"),  # of a group's first member; 0 if nobody waits for these packets
    ],
    align=True,
)

_GOLDEN_SHARE = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Program:
    instructions: NDArray[np.void]
    """Rank after rank, each closed by an END."""
    starts: Ints
    addressees: Ints
    """All ranks, and then the members of each group."""
    exchanges: Exchanges
    bursts: Ints
    """The packets of each exchange's messages."""
    mailboxes: int


def link_program(plan: Plan, spells_all: bool = False) -> Program:
    """The engine runs the paper's collectives as they are. With `spells_all`, not even those."""
    script, units = plan.script.spelt_out(spells_all), plan.units
    steps, signals = with_handshakes(script.steps, plan.host)
    instructions = np.zeros(len(steps), INSTRUCTION)
    for column in ("op", "group_size", "member", "span"):
        instructions[column] = steps[column]
    instructions["peer"] = steps["peer"] + script.ranks * (steps["group_size"] > 0)
    instructions["exchange"] = steps["tag"] * (steps["op"] == Op.COLLECTIVE)
    instructions["mailbox"] = mailboxes_of(steps, len(script.members))

    sizes = steps["bytes"] / steps["count"]
    bursts = units.packets(sizes)
    instructions["burst"], instructions["count"] = bursts, bursts * steps["count"]
    pauses = is_among(steps, Op.COMPUTE, Op.WAIT)
    if pauses.any():
        instructions["count"][pauses] = _cycles(plan, steps[pauses])
    _link_shares(plan, instructions, steps)
    instructions["overhead"] = _overheads(plan, steps, instructions, signals == Signal.DATA)
    return Program(
        instructions,
        starts=np.searchsorted(steps["rank"], np.arange(script.ranks)),
        addressees=np.append(np.arange(script.ranks), script.members),
        exchanges=script.exchanges,
        bursts=units.packets(script.exchanges["bytes"]),
        mailboxes=_link_collectives(instructions),
    )


def _cycles(plan: Plan, pauses: Steps) -> Floats:
    seconds = pauses["seconds"] + plan.host.summing(pauses["bytes"])
    cycles = (seconds / plan.units.cycle_seconds).clip(max=FOREVER)
    # Rounding the running total loses no time, however short a recording's calcs are.
    is_recorded = plan.follow_schedules[pauses["rank"]]
    totals = (cycles * is_recorded).cumsum().round()
    return np.asarray(np.where(is_recorded, np.diff(totals, prepend=0), cycles.round()))


def _overheads(plan: Plan, steps: Steps, instructions: NDArray[np.void], is_data: Flags) -> Floats:
    """The host's costs. An endless job offers its load whatever they are, but for the key."""
    host, cycle = plan.host, plan.units.cycle_seconds
    given = (host.hardware.message_overhead_ns or 0) / 1e9  # its last bit decides half cycles
    if not plan.in_bytes:
        return np.asarray((steps["op"] != Op.RECEIVE) * is_data * given / cycle)
    sizes, ends = steps["bytes"] / steps["count"], plan.endpoints
    is_direct = is_among(steps, Op.SEND, Op.RECEIVE) & (steps["group_size"] == 0)
    is_local = is_direct & (ends[steps["rank"]] == ends[steps["peer"] * is_direct])
    gap, latency = np.where(is_local, host.local_costs(sizes), host.costs(sizes))
    slowness = np.where(
        is_local,
        1 / host.local_speeds(plan.places_in_nodes[1])[steps["rank"]],
        (1 / host.efficiency - 1) / host.link_speed,
    )
    sending = np.where(plan.are_endless[steps["rank"]], given, gap + sizes * slowness)
    # A stream that mixes its messages pays for them packet by packet.
    mixes = steps["op"] == Op.INTERLEAVE
    sending[mixes] *= steps["count"][mixes] / instructions["count"][mixes]
    seconds = np.where(steps["op"] == Op.RECEIVE, latency - gap, sending)
    return np.asarray(seconds * is_data / cycle)


def _link_collectives(instructions: NDArray[np.void]) -> int:
    """Give each a mailbox for every exchange, member after member. Returns the number of all."""
    in_group = instructions["group_size"] * (instructions["mailbox"] > 0)
    taken = int((instructions["mailbox"] + in_group).max()) + 1
    rows = np.flatnonzero(instructions["op"] == Op.COLLECTIVE)
    if not len(rows):
        return taken
    rows = rows[(instructions["peer"][rows] + instructions["member"][rows]).argsort()]
    spans = instructions["span"][rows].astype(np.int64)
    instructions["mailbox"][rows] = (
        taken + spans.cumsum() - spans * (1 + instructions["member"][rows])
    )
    return taken + int(spans.sum())


def _link_shares(plan: Plan, instructions: NDArray[np.void], steps: Steps) -> None:
    """Line the shares' packets or chances up. An INTERLEAVE steps through them by the golden ratio.

    A stride that has no factor in common with the count visits each once, and mixes them evenly.
    """
    for head in np.flatnonzero(is_among(steps, Op.DRAW, Op.INTERLEAVE)).tolist():
        rows = slice(head + 1, head + 1 + steps["span"][head])
        sizes = steps["bytes"][rows]
        if steps["op"][head] == Op.DRAW:
            ends = (sizes * (CHANCES / (sizes.sum() or 1))).round().clip(1).cumsum()
            instructions["count"][rows] = (ends * (CHANCES / ends[-1])).round()
            continue
        instructions["count"][rows] = ends = plan.units.packets(sizes).cumsum()
        total = int(ends[-1])
        stride = max(round(total * _GOLDEN_SHARE), 1)
        while gcd(stride, total) > 1:
            stride += 1
        instructions[["count", "burst", "stride"]][head] = total, 1, stride
