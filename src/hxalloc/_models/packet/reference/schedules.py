"""Ranks that follow a GOAL schedule. Lists are searched in full, so that the rules show."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from hxalloc._models.dependencies import instruction_numbers
from hxalloc._models.packet.reference.network import Network
from hxalloc._models.packet.reference.ranks import Life, Sender
from hxalloc._workloads.recorded.goal import Action
from hxalloc._workloads.steps import ANY

_TURNS = (Action.CALC, Action.SEND, Action.RECEIVE)


@dataclass(eq=False)
class Operation:
    kind: int
    rank: int
    peer: int
    tag: int
    cpu: int
    size: int  # packets, or a calc's cycles
    overhead: float
    requires: list["Operation"] = field(default_factory=list)
    irequires: list["Operation"] = field(default_factory=list)
    is_taken: bool = False  # it has left the rank's list, though a calc may wait for its cpu
    start_cycle: int | None = None
    has_ended: bool = False
    arrived: int = 0
    due_cycle: int = 0  # of a send's latest packet, or the end of a receive

    @property
    def is_ready(self) -> bool:
        return (
            not self.is_taken
            and all(each.has_ended for each in self.requires)
            and all(each.start_cycle is not None for each in self.irequires)
        )

    def takes(self, send: "Operation") -> bool:
        return self.peer in (ANY, send.rank) and self.tag in (ANY, send.tag)


def followers_of(network: Network, job: int) -> list["Follower"]:
    plan, first = network.plan, int(network.plan.first_ranks[job])
    schedule = plan.jobs[job].script.schedule
    assert schedule is not None
    steps = plan.program.instructions[instruction_numbers(schedule, plan.program.starts[first])]
    columns = schedule.kind, schedule.rank, schedule.peer, schedule.tag, schedule.cpu
    operations = [
        Operation(*row)
        for row in zip(
            *(c.tolist() for c in (*columns, steps["count"], steps["overhead"])), strict=True
        )
    ]
    for before, after, on_start in zip(
        schedule.before, schedule.after, schedule.on_start, strict=True
    ):
        needs = operations[after].irequires if on_start else operations[after].requires
        needs.append(operations[before])
    ranks: list[Follower] = []
    for rank in range(schedule.ranks):
        own = [each for each in operations if each.rank == rank]
        ranks.append(Follower(network, job, first + rank, own, ranks))
    return ranks


class Follower(Sender):
    def __init__(
        self, network: Network, job: int, number: int, own: list[Operation], peers: list["Follower"]
    ) -> None:
        super().__init__(network, job, number)
        self.operations, self.peers = own, peers
        self.cpus: dict[int, list[Operation]] = defaultdict(list)
        self.outbox: list[Operation] = []
        self.sender = self.send_in_turn()
        # As a receiver:
        self.on_the_way: list[Operation] = []  # sends, in the order sent
        self.early: list[Operation] = []  # sends that no receive has taken
        self.posted: list[Operation] = []  # receives that have no send
        self.pairs: list[tuple[Operation, Operation]] = []
        self.inbox: list[Operation] = []  # receives whose message the host is handing over

    def advance(self) -> bool:
        while self.run_cpus() or self.move_send() or self.start_next():
            pass
        return not all(each.has_ended for each in self.operations)

    def start_next(self) -> bool:
        """Of those that are ready: calcs, then sends, then receives, each in file order."""
        ready = [each for each in self.operations if each.is_ready]
        if not ready:
            return False
        operation = min(ready, key=lambda each: _TURNS.index(Action(each.kind)))
        operation.is_taken = True
        if operation.kind == Action.CALC:
            self.cpus[operation.cpu].append(operation)
            return True
        operation.start_cycle = self.network.cycle
        (self.outbox if operation.kind == Action.SEND else self.posted).append(operation)
        self.match()
        return True

    def run_cpus(self) -> bool:
        cycle, has_moved = self.network.cycle, False
        while self.inbox and self.inbox[0].due_cycle <= cycle:
            self.inbox.pop(0).has_ended = has_moved = True
        for queue in self.cpus.values():
            while queue:
                if queue[0].start_cycle is None:
                    queue[0].start_cycle, has_moved = cycle, True
                    self.computing_cycles.update(range(cycle, cycle + queue[0].size))
                if queue[0].start_cycle + queue[0].size > cycle:
                    break
                queue.pop(0).has_ended = has_moved = True
        return has_moved

    def move_send(self) -> bool:
        waiting = len(self.outbox)
        next(self.sender)
        return len(self.outbox) < waiting

    def send_in_turn(self) -> Life:
        while True:
            if self.outbox:
                send = self.outbox[0]
                yield from self.pay(send.overhead)
                receiver, self.created_cycle = self.peers[send.peer], self.network.cycle
                receiver.on_the_way.append(send)
                yield from self.send(receiver.number, send.size, partial(receiver.hear, send))
                self.outbox.pop(0).has_ended = True
            yield

    def hear(self, send: Operation) -> None:
        """A packet arrives. Its message cannot overtake an earlier one from the same rank."""
        send.arrived, send.due_cycle = send.arrived + 1, self.network.cycle
        while send in self.on_the_way:
            earliest = next(each for each in self.on_the_way if each.rank == send.rank)
            self.on_the_way.remove(earliest)
            self.early.append(earliest)
            self.match()
        self.match()

    def match(self) -> None:
        for receive in list(self.posted):
            if send := next((each for each in self.early if receive.takes(each)), None):
                self.posted.remove(receive)
                self.early.remove(send)
                self.pairs.append((send, receive))
        for send, receive in [pair for pair in self.pairs if pair[0].arrived == pair[0].size]:
            self.pairs.remove((send, receive))
            receive.due_cycle = send.due_cycle + int(receive.overhead + 0.5)
            receive.has_ended = receive.due_cycle <= self.network.cycle
            self.inbox += [receive] * (not receive.has_ended)
