"""The flow model under a static routing, written to be read. The engine is tested against it.

Each rank, each operation of a schedule and each message is a generator that yields what it waits
for. Whenever time moves on, all rates are found afresh.
"""

from collections import Counter, defaultdict, namedtuple
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import inf
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.flow.program import SMALLEST_BYTES, as_shares
from hxalloc._models.hop import hop_constants, hop_tables
from hxalloc._workloads.steps import ANY, FOREVER, STEP, Op
from hxalloc.routing import _MAX_OFFERS

Process = Iterator[Callable[[], object]]
_Step = namedtuple("_Step", STEP.names or ())  # type: ignore[misc]
_FULL = 1 - 1e-9


@dataclass(eq=False)
class Transfer:
    step: Any
    unread: int
    """Packets, or 1 if it is matched as a whole."""
    left: float = 0
    weight: float = 1
    links: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    """The part of it that crosses each."""
    end: float = 0
    has_arrived: bool = False


def fair_rates(flows: list[Transfer], speeds: list[float], most: list[float]) -> Any:
    """All rise together by their weights. One stops at its `most`, or when a link of it is full."""
    use = np.zeros((len(speeds), len(flows)))
    for column, flow in enumerate(flows):
        use[list(flow.links), column] = list(flow.links.values())
    weights, levels = np.array([flow.weight for flow in flows]), np.zeros(len(flows))
    capacities, rising = np.array(speeds), np.ones(len(flows), bool)
    while rising.any():
        room, growth = capacities - use @ (weights * levels), use @ (weights * rising)
        levels[rising] += min(*room[growth > 0] / growth[growth > 0], *(most - levels)[rising])
        is_full = use @ (weights * levels) >= _FULL * capacities
        rising &= ~use[is_full].any(axis=0) & (levels < _FULL * np.array(most))
    loads = use @ (weights * levels)
    assert (_FULL * loads <= capacities).all(), "a link is over its capacity"
    highest = (levels * (use > 0)).max(axis=1, initial=0, keepdims=True)
    is_bottleneck = (use > 0) & (loads >= _FULL * capacities)[:, None] & (levels >= _FULL * highest)
    assert (is_bottleneck.any(axis=0) | (levels >= _FULL * np.array(most))).all(), "no bottleneck"
    return weights * levels


def links_between(plan: FlowPlan, source: int, target: int) -> dict[int, float]:
    """The part of two endpoints' traffic on each link. It splits evenly over parallel cables."""
    fabric, links = plan.fabric, defaultdict[int, float](float)
    links[plan.wiring.from_adapters(source)] = links[plan.wiring.to_adapters(target)] = 1
    hop: Any = SimpleNamespace(**hop_constants(plan), **hop_tables(plan), state=0, hops=0)
    hop.source_endpoint, hop.target_endpoint = source, target
    hop.switch, hop.target_switch = fabric.switch_of([source, target]).tolist()
    hop.source_switch, hop._offers = hop.switch, np.empty((_MAX_OFFERS, 4), np.int64)
    hop.source, hop.target = map(fabric.switch_address, (hop.switch, hop.target_switch))
    while hop.switch != hop.target_switch:
        hop.here, hop._offered = fabric.switch_address(hop.switch), 0
        plan.channels.routing.candidates(hop)
        offered, peers = hop._offers[: hop._offered, :2].tolist(), fabric.peers[hop.switch]
        ports = [port for each in offered for port in range(*each) if peers[port] >= 0]
        for port in ports:
            links[hop.switch * hop.ports + port] += 1 / len(ports)
        (hop.switch,), hop.hops = set(peers[ports].tolist()), hop.hops + 1
    return links


class FlowReference:
    def __init__(self, plan: FlowPlan) -> None:
        self.plan, self.host, self.now, ranks = plan, plan.host, 0.0, len(plan.endpoints)
        copying = self.host.local_speeds(plan.places_in_nodes[1])
        self.speeds = [*plan.wiring.speeds, *copying.repeat(2)]
        self.flows: list[Transfer] = []
        self.alarms: list[float] = []
        self.unread: dict[int, list[Transfer]] = defaultdict(list)
        self.receives: dict[int, list[Any]] = defaultdict(list)
        self.queues: dict[Any, list[int]] = defaultdict(list)  # for cpus, and of ranks' sends
        self.meetings: Counter[int] = Counter()  # arrivals, by group
        self.events: set[tuple[int, int, bool]] = set()  # job, operation, start or else end
        self.rank_ends, self.job_ends = np.zeros(ranks), np.zeros(len(plan.jobs))
        self.link_bytes = np.zeros((len(self.speeds), len(plan.jobs)))
        self.processes: list[Any] = []
        table = as_shares(plan, plan.script.spelt_out(also_unpaced=True).steps)
        steps: list[Any] = [_Step(*row) for row in table.tolist()]
        for job, placed in enumerate(plan.jobs):
            own = [step for step in steps if plan.rank_jobs[step.rank] == job and step.op != Op.END]
            if placed.script.schedule:
                for number, step in enumerate(own):
                    self.spawn(step.rank, self.operation(job, number, step))
            for rank in range(*plan.first_ranks[job : job + 2]):
                mine = [step for step in own if step.rank == rank and not placed.script.schedule]
                self.spawn(rank, self.strand(rank, mine))

    def run(self) -> Self:
        plan, cycle = self.plan, self.plan.units.cycle_seconds
        warmup = plan.warmup * cycle
        end = (plan.warmup + plan.window.measure) * cycle if plan.window else inf
        finite = {job for job, load in enumerate(plan.loads) if load is None}
        while True:
            while process := next((each for each in self.processes if each.may_go()), None):
                process.may_go = next((wait for wait in process.steps if not wait()), None)
                if process.may_go is None:
                    self.processes.remove(process)
                    self.job_ends[process.job] = self.now
            if self.now >= end or (finite and not finite & {each.job for each in self.processes}):
                return self
            jobs = [plan.rank_jobs[flow.step.rank] for flow in self.flows]
            most = [plan.ceilings[flow.step.rank] for flow in self.flows]
            rates = fair_rates(self.flows, self.speeds, most)
            ends = [self.now + f.left / rate for f, rate in zip(self.flows, rates, strict=True)]
            self.alarms = [time for time in self.alarms if time > self.now]
            then = min(*ends, *self.alarms, end, warmup if self.now < warmup else inf)
            assert then < inf, "every rank waits"
            for flow, job, rate, its_end in zip(self.flows, jobs, rates, ends, strict=True):
                moved = flow.left if its_end <= then else min(rate * (then - self.now), flow.left)
                flow.left, flow.end = flow.left - moved, then
                for link, part in flow.links.items():
                    self.link_bytes[link, job] += moved * part * (self.now >= warmup)
            self.now, self.flows = then, [flow for flow in self.flows if flow.left]

    def spawn(self, rank: int, steps: Process, place: int | None = None) -> None:
        """The first of those that can go on does, until it must wait. It starts with its job."""
        job = self.plan.rank_jobs[rank]
        start = self.at(self.plan.starts[job] * self.plan.units.cycle_seconds)
        process = SimpleNamespace(steps=steps, job=job, may_go=start)
        self.processes.insert(len(self.processes) if place is None else place, process)

    def at(self, time: float) -> Callable[[], bool]:
        self.alarms.append(time)
        return lambda: self.now >= time

    def unrolled(self, steps: list[Any]) -> Iterator[Any]:
        """Without loops and sweeps."""
        for place, step in enumerate(steps):
            if step.op == Op.REPEAT:
                yield from list(self.unrolled(steps[place - step.span : place])) * (step.count - 1)
            elif step.op == Op.SWEEP:
                group = self.plan.script.members[step.peer :][: step.group_size]
                for peer in np.roll(group, -step.member)[1:]:
                    yield step._replace(
                        op=Op.SEND, peer=peer, count=1, bytes=step.bytes / step.count
                    )
            else:
                yield step

    def strand(self, rank: int, steps: list[Any]) -> Process:
        """It is `free` to start a message once the gaps of its earlier ones have passed."""
        own = SimpleNamespace(free=0.0, busy=0.0, awaited=[])
        for step in self.unrolled(steps):
            if step.op in (Op.RECEIVE, Op.POST_RECEIVE):
                own.awaited.append(self.receive(step))
            elif step.op in (Op.SEND, Op.POST_SEND, Op.SHARE):
                own.awaited.append(self.send(step, own))
            elif step.op in (Op.MEET, Op.JOIN):
                own.awaited.append(self.meet(step) if step.op == Op.MEET else self.at(own.busy))
            if step.op == Op.COMPUTE and step.span:
                own.busy = self.now + step.seconds
            elif step.op not in (Op.POST_RECEIVE, Op.POST_SEND, Op.SHARE):
                yield lambda: all(is_done() for is_done in own.awaited)
                summing = self.host.summing(np.array([step.bytes * (step.op == Op.WAIT)]))[0]
                own.awaited = []
                yield self.at(max(self.now, own.free) + step.seconds + summing)
        self.rank_ends[rank] = self.now

    def operation(self, job: int, number: int, step: Any) -> Process:
        """A cpu takes its calcs in turn, and a rank its sends."""
        schedule: Any = self.plan.jobs[job].script.schedule
        if step.op != Op.COMPUTE and schedule.peer[number] == ANY:
            step = step._replace(peer=ANY)
        edges = schedule.after == number
        needs = zip(schedule.before[edges], schedule.on_start[edges], strict=True)
        awaited = {(job, *need) for need in needs}
        yield lambda: awaited <= self.events
        if step.op != Op.COMPUTE:
            self.events.add((job, number, True))
        turn = {Op.COMPUTE: schedule.cpu[number], Op.SEND: "sends"}.get(step.op, object())
        queue = self.queues[step.rank, turn]
        queue.append(number)
        yield lambda: queue[0] == number
        self.events.add((job, number, True))
        yield from self.strand(step.rank, [step])
        self.events.add((job, number, False))
        queue.pop(0)

    def meet(self, step: Any) -> Callable[[], bool]:
        everyone = (self.meetings[step.peer] // step.group_size + 1) * step.group_size
        self.meetings[step.peer] += 1
        return lambda: self.meetings[step.peer] >= everyone

    def units(self, step: Any) -> int:
        if step.op in (Op.POST_SEND, Op.POST_RECEIVE) or self.plan.follow_schedules[step.rank]:
            return 1
        return int(self.plan.units.packets(np.array(step.bytes / step.count)) * step.count)

    def receive(self, step: Any) -> Callable[[], bool]:
        wanted = SimpleNamespace(step=step, missing=self.units(step), taken=[])
        self.receives[step.rank].append(wanted)
        self.match(step.rank)
        return lambda: not wanted.missing and all(each.has_arrived for each in wanted.taken)

    def match(self, rank: int) -> None:
        """The oldest receive takes the oldest messages that suit it."""
        for wanted in self.receives[rank]:
            for transfer in self.unread[rank]:
                sent, asked = transfer.step, wanted.step
                is_from = asked.group_size or asked.peer in (ANY, sent.rank)
                suits = is_from and asked.tag in (ANY, sent.tag) and asked.scope == sent.scope
                if suits and (units := min(wanted.missing, transfer.unread)):
                    wanted.missing -= units
                    transfer.unread -= units
                    wanted.taken.append(transfer)
        self.receives[rank] = [wanted for wanted in self.receives[rank] if wanted.missing]
        self.unread[rank] = [transfer for transfer in self.unread[rank] if transfer.unread]

    def send(self, step: Any, sender: Any) -> Callable[[], bool]:
        """The sender waits for a paced message to arrive, and for any other to leave."""
        plan, is_paced = self.plan, step.op == Op.POST_SEND
        size = plan.units.packet_bytes if step.count == FOREVER else step.bytes / step.count
        count = step.bytes / size if step.count == FOREVER else step.count
        transfer = Transfer(step, 0 if step.op == Op.SHARE else self.units(step))
        transfer.left = count * max(size, SMALLEST_BYTES)
        if plan.are_endless[step.rank]:
            transfer.left, transfer.weight = inf, step.bytes
        is_local = plan.endpoints[step.rank] == plan.endpoints[step.peer]
        folds = plan.script.exchanges["folds"][step.tag] if step.scope < 0 else 1  # see `spelt_out`
        costs = self.host.local_costs if is_local else self.host.costs
        eager_bytes = self.host.figures.eager_bytes
        gap, latency = np.ravel(costs(np.array([size / folds]))) * folds
        turn = max(sender.free, self.now)
        sender.free = turn + gap * count
        self.unread[step.peer].append(transfer)
        self.match(step.peer)

        def journey() -> Process:
            if is_paced:
                yield self.at(turn)
                yield lambda: size / folds <= eager_bytes or not transfer.unread
            stripes = self.copy(transfer) if is_local else self.route(transfer)
            self.flows += stripes
            yield lambda: not any(stripe.left for stripe in stripes)
            transfer.left, delays = 0, plan.wiring.delays
            last = {} if is_local else max(stripes, key=lambda stripe: stripe.end).links
            delay = sum(delays[link] * part for link, part in last.items())
            if not is_paced:
                sender.free = max(sender.free, self.now + gap * min(count, 1))
            yield self.at(self.now + (delay * folds + latency))
            transfer.has_arrived = True

        self.spawn(step.rank, journey(), place=0)
        return lambda: transfer.has_arrived if is_paced else not transfer.left

    def copy(self, transfer: Transfer) -> list[Transfer]:
        """Within a node, each rank has a way out and a way in."""
        source, target, first = transfer.step.rank, transfer.step.peer, len(self.plan.wiring.speeds)
        is_instant = source == target or inf in (self.speeds[first], transfer.left)
        links: dict[int, float] = {first + 2 * source: 1, first + 2 * target + 1: 1}
        return [] if is_instant else [replace(transfer, links=links)]

    def route(self, transfer: Transfer) -> list[Transfer]:
        """A large message is split evenly over as many adapters as both its ranks have."""
        pairs = list(
            zip(*map(self.adapters, (transfer.step.rank, transfer.step.peer)), strict=False)
        )
        pairs = pairs if transfer.left > self.host.figures.eager_bytes else pairs[:1]
        left = transfer.left / len(pairs)
        return [
            replace(transfer, left=left, links=links_between(self.plan, *pair)) for pair in pairs
        ]

    def adapters(self, rank: int) -> list[int]:
        adapters, node = self.plan.machine.adapters, self.plan.endpoints[rank]
        own = adapters.endpoints[adapters.owners == node].tolist()
        ranks = [each for each, at in enumerate(self.plan.endpoints) if at == node]
        start, stop = ((ranks.index(rank) + more) * len(own) // len(ranks) for more in (0, 1))
        return list(own[start : max(stop, start + 1)])
