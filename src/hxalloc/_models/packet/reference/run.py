"""Nodes on the network, and a whole run."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import Self

from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.packet.program import Program, link_program
from hxalloc._models.packet.reference.network import Network, Packet
from hxalloc._models.packet.reference.ranks import Mailbox, Sender, StepTaker
from hxalloc._models.packet.reference.schedules import followers_of


class SpeltOutPlan(PacketPlan):
    """With a send and a receive for each message of every collective."""

    @cached_property
    def program(self) -> Program:
        return link_program(self, spells_all=True)

    @classmethod
    def of(cls, plan: PacketPlan) -> Self:
        return cls(plan.machine, plan.jobs, plan.seed, plan.window, plan.channels)


class Reference(Network):
    def __init__(self, plan: PacketPlan) -> None:
        super().__init__(SpeltOutPlan.of(plan), self.count_delivery)
        plan = self.plan
        self.mailboxes: dict[int, Mailbox] = defaultdict(Mailbox)
        self.ranks = [rank for job in range(len(plan.jobs)) for rank in self.ranks_of(job)]
        self.nodes: dict[int, list[Sender]] = defaultdict(list)
        for rank in self.ranks:
            self.nodes[rank.endpoint].append(rank)
        self.turns: Counter[int] = Counter()  # for each node, the first rank to ask for a packet
        self.unfinished = Counter(rank.job for rank in self.ranks)  # and packets in flight
        self.end_cycles: dict[int, int] = {}
        self.injected: list[Packet] = []
        self.delivered: list[Packet] = []

    def ranks_of(self, job: int) -> list[Sender]:
        if self.plan.jobs[job].script.schedule is not None:
            return [*followers_of(self, job)]
        numbers = range(self.plan.first_ranks[job], self.plan.first_ranks[job + 1])
        return [StepTaker(self, job, number, self.mailboxes) for number in numbers]

    def run(self) -> "Reference":
        finite = [job for job, load in enumerate(self.plan.loads) if load is None]
        while True:
            self.move_flits()
            if self.tick % self.router.speedup == 0:
                for endpoint, ranks in self.nodes.items():
                    self.advance(ranks)
                    self.take_turns(endpoint, ranks)
                for link in self.live_links:
                    self.transmit(link)
                self.check_invariants()
                ended = [job for job in finite if not self.unfinished[job]]
                self.end_cycles = dict.fromkeys(ended, self.cycle) | self.end_cycles
                if (finite and ended == finite) or self.cycle == self.plan.last_cycle:
                    return self
            self.tick += 1

    def advance(self, ranks: list[Sender]) -> None:
        """Go round a node's ranks for as long as they send each other messages."""
        for rank in ranks:
            rank.has_news = False
            is_running = self.plan.starts[rank.job] <= self.cycle and rank.end_cycle is None
            if is_running and not rank.advance():
                rank.end_cycle = self.cycle
                self.unfinished[rank.job] -= 1
        if any(rank.has_news for rank in ranks):
            self.advance(ranks)

    def take_turns(self, endpoint: int, ranks: list[Sender]) -> None:
        """The ranks of a node share its link, a packet at a time."""
        turn = self.turns[endpoint]
        rank = next((each for each in ranks[turn:] + ranks[:turn] if each.outgoing), None)
        if rank is None:
            return
        target, on_arrival = rank.outgoing[-1]
        packet = Packet(rank.job, endpoint, target, self.cycle + self.router.link_delay, on_arrival)
        if self.inject(packet):
            rank.outgoing.pop()
            packet.created = rank.created_cycle
            rank.ready_cycle = self.cycle + self.flits
            self.turns[endpoint] = (ranks.index(rank) + 1) % len(ranks)
            self.injected.append(packet)
            self.unfinished[packet.job] += 1

    def count_delivery(self, packet: Packet) -> None:
        packet.delivered = self.cycle
        packet.on_arrival()
        self.delivered.append(packet)
        self.unfinished[packet.job] -= 1
