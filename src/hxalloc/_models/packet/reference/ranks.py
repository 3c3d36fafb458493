"""What a rank does, and how its messages reach its node's link."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import log, log1p
from typing import Any

from hxalloc._models.packet.constants import CHANCES
from hxalloc._models.packet.reference.network import Network, draw
from hxalloc._workloads.steps import Op

Life = Iterator[None]
"""Each `yield` waits. It is resumed at least once a cycle, and looks again."""


class Sender(ABC):
    """A rank, as its node sees it."""

    def __init__(self, network: Network, job: int, number: int) -> None:
        self.network, self.plan, self.job, self.number = network, network.plan, job, number
        self.endpoint = int(self.plan.endpoints[number])
        self.outgoing: list[tuple[int, Callable[[], None]]] = []  # each packet's target and effect
        self.ready_cycle = self.created_cycle = 0
        self.debt = 0.0
        self.has_news = False  # for another rank of its node
        self.computing_cycles: set[int] = set()
        self.end_cycle: int | None = None

    @abstractmethod
    def advance(self) -> bool:
        """Do all that can be done in this cycle. False once the rank has ended."""

    def pause(self, until: int) -> Life:
        self.ready_cycle = until
        while self.network.cycle < self.ready_cycle:
            yield

    def pay(self, overhead: float) -> Life:
        """What is less than a cycle is carried over to the next message."""
        cycles = int(self.debt + overhead + 0.5)
        self.debt += overhead - cycles
        yield from self.pause(self.network.cycle + cycles)

    def send(self, peer: int, packets: int, on_arrival: Callable[[], None]) -> Life:
        """It ends when the last packet has left. Within a node, that takes no time."""
        target = int(self.plan.endpoints[peer])
        if target == self.endpoint:
            for _ in range(packets):
                on_arrival()
            self.has_news = True
            return
        self.outgoing = [(target, on_arrival)] * packets
        while self.outgoing or self.network.cycle < self.ready_cycle:
            yield


@dataclass
class Mailbox:
    packets: int = 0
    heard: int = 0
    """The cycle of the latest."""


class StepTaker(Sender):
    """A rank that takes its steps in order."""

    def __init__(
        self, network: Network, job: int, number: int, mailboxes: dict[int, Mailbox]
    ) -> None:
        super().__init__(network, job, number)
        self.mailboxes, self.life = mailboxes, self.live()
        self.key, self.serial = draw(self.plan.seed, int(self.plan.streams[number])), 0

    def advance(self) -> bool:
        return next(self.life, False) is None

    def live(self) -> Life:
        load, created = self.plan.rank_loads[self.job], self.network.cycle - 1
        for position, step in self.steps():
            size, burst = int(step["count"]), int(step["burst"])
            if step["op"] == Op.WAIT:
                yield from self.pause(self.network.cycle + size)
            elif step["op"] == Op.COMPUTE:
                self.computing_cycles.update(range(self.network.cycle, self.network.cycle + size))
                yield from self.pause(self.network.cycle + size)
            elif step["op"] == Op.RECEIVE:
                mailbox = self.mailboxes[step["mailbox"] + step["member"]]
                while mailbox.packets < size:
                    yield
                mailbox.packets -= size
                yield from self.pause(mailbox.heard + int(step["overhead"] + 0.5))
            else:
                for message in range(size // burst):
                    if load:
                        created += self.gap(load)
                        yield from self.pause(created)
                    yield from self.pay(float(step["overhead"]))
                    self.created_cycle = created if load else self.network.cycle
                    peer, number = self.addressee(position, step, message)
                    yield from self.send(peer, burst, partial(self.fill, self.mailboxes[number]))
                    self.serial += burst

    def fill(self, mailbox: Mailbox) -> None:
        mailbox.packets, mailbox.heard = mailbox.packets + 1, self.network.cycle

    def addressee(self, position: int, step: Any, message: int) -> tuple[int, int]:
        bits = draw(self.key, 2 * self.serial + 1)
        if step["op"] in (Op.DRAW, Op.INTERLEAVE):
            is_drawn, shares = step["op"] == Op.DRAW, self.plan.program.instructions[position + 1 :]
            place = bits % CHANCES if is_drawn else message * step["stride"] % step["count"]
            step = next(share for share in shares if share["count"] > place)
        peer, span, mailbox = step[["peer", "group_size", "mailbox"]].item()
        if not span:
            return peer, mailbox
        scatter = (bits >> 32) * (span - 1) >> 31
        skip = message % (span - 1) if step["op"] == Op.SWEEP else scatter
        member = (int(step["member"]) + 1 + skip) % span
        return int(self.plan.program.addressees[peer + member]), mailbox and mailbox + member

    def gap(self, load: float) -> int:
        """Cycles until a source that tosses a coin in each of them has its next packet."""
        chance = load / self.network.flits
        scale = 1 / log1p(-chance) if chance < 1 else 0
        return 1 + int(log((draw(self.key, 2 * self.serial) + 1.0) * 2.0**-63) * scale)

    def steps(self) -> Iterator[tuple[int, Any]]:
        """With its loops unrolled."""
        program, position = self.plan.program, int(self.plan.program.starts[self.number])
        laps: Counter[int] = Counter()
        while (step := program.instructions[position])["op"] != Op.END:
            if step["op"] == Op.REPEAT:
                laps[position] = (laps[position] + 1) % int(step["count"])
                position += -int(step["span"]) if laps[position] else 1
                continue
            if step["op"] != Op.SHARE:
                yield position, step
            position += 1
