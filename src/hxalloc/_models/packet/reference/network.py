"""Switches and links, flit by flit."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import numpy as np

from hxalloc._models.hop import hop_constants, hop_tables
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._network.paths import NO_PEER
from hxalloc.routing import _MAX_OFFERS

CROSSBAR_TICKS = 2


def draw(key: int, subject: int) -> int:
    """63 random bits that depend on what they decide, not on earlier draws (SplitMix64)."""
    bits = (key + subject * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return (bits ^ bits >> 31) >> 1


@dataclass(eq=False)
class Packet:
    job: int
    source: int
    target: int
    born: int
    on_arrival: Callable[[], None]
    created: int = 0
    delivered: int = 0
    hops: int = 0
    state: int = 0
    journey: list[tuple[int, int, int]] = field(default_factory=list)  # cycle, link and VC
    candidates: list[tuple["Channel", int]] = field(default_factory=list)


Flit = tuple[Packet, bool]  # and whether it is the tail


@dataclass(eq=False)
class Channel:
    """One VC of a link: the sender's output buffer, and the receiver's input buffer."""

    link: "Link"
    vc: int
    credits: int
    output: deque[Flit] = field(default_factory=deque)
    input: deque[Flit] = field(default_factory=deque)
    reserved: int = 0  # flits granted to the output buffer that have not left it
    under_way: int = 0  # flits on their way to the input buffer, and credits on their way back
    locked: bool = False
    granted: "Channel | None" = None  # where the packet at the head of the input goes


@dataclass(eq=False)
class Link:
    number: int
    peer: int
    dimension: int  # -1 unless it joins two switches of a HyperX
    channels: list[Channel] = field(default_factory=list)
    last_vc: int = -1
    busy: bool = False


class Network:
    def __init__(self, plan: PacketPlan, deliver: Callable[[Packet], None]) -> None:
        self.deliver = deliver
        self.plan, self.slots, self.router = plan, plan.slots, plan.router
        self.hop_fields = hop_constants(plan) | hop_tables(plan)
        self.flits = self.router.packet_flits
        self.all_credits = self.router.input_buffer_packets * self.flits
        self.link_ticks = self.router.link_delay * self.router.speedup
        table = zip(self.slots.peers.tolist(), self.slots.dimensions.tolist(), strict=True)
        self.links = [Link(number, *entry) for number, entry in enumerate(table)]
        for link in self.links:
            link.channels = [Channel(link, vc, self.all_credits) for vc in range(plan.vcs)]
        ejections = set(map(self.ejection_link, range(plan.fabric.endpoints)))
        self.live_links = [link for link in self.links if link.peer != NO_PEER or link in ejections]
        self.channels = [channel for link in self.live_links for channel in link.channels]
        self.tick = 0
        self.arrivals: dict[int, list[Callable[[], None]]] = defaultdict(list)

    @property
    def cycle(self) -> int:
        return self.tick // self.router.speedup

    def move_flits(self) -> None:
        """What every tick begins with. Links send only once a cycle."""
        for arrive in self.arrivals.pop(self.tick, ()):
            arrive()
        self.allocate()
        self.cross()

    def later(self, ticks: int, action: Callable[[], None]) -> None:
        self.arrivals[self.tick + ticks].append(action)

    def check_invariants(self) -> None:
        room = self.router.output_buffer_packets * self.flits
        for channel in self.channels:
            held = channel.credits + channel.under_way + len(channel.input)
            assert held == self.all_credits, "a credit was lost or made up"
            assert channel.credits >= 0, "a flit left without a credit"
            assert len(channel.output) <= channel.reserved <= room, "an output buffer overflowed"
        crossing = [channel.granted for channel in self.channels if channel.granted]
        locked = [channel for channel in self.channels if channel.locked]
        assert Counter(crossing) == Counter(locked), "an output VC has other than one input"

    # Switches

    def occupancy(self, *channels: Channel) -> int:
        return sum(len(each.output) + self.all_credits - each.credits for each in channels)

    def allocate(self) -> None:
        """Each head asks for one of its lightest candidates; each output VC grants one asker."""
        key = draw(self.plan.seed, self.tick)
        room = (self.router.output_buffer_packets - 1) * self.flits
        askers = defaultdict(list)
        for entry in self.channels:
            if not entry.input or entry.granted:
                continue
            packet = entry.input[0][0]
            ticket = draw(key, entry.link.number * self.plan.vcs + entry.vc)
            packet.candidates = packet.candidates or list(self.route(packet, entry.link, ticket))
            weights = [
                (penalty + self.occupancy(*output.link.channels, output), output)
                for output, penalty in packet.candidates
            ]
            least = min(weight for weight, _ in weights)
            lightest = [output for weight, output in weights if weight == least]
            free = [output for output in lightest if not output.locked and output.reserved <= room]
            if free:
                askers[max(free, key=partial(self.lot, ticket))].append((ticket, entry))
        for output, tickets in askers.items():
            _, entry = max(tickets)
            entry.granted, output.locked = output, True
            entry.input[0][0].candidates = []
            output.reserved += self.flits

    def lot(self, ticket: int, output: Channel) -> int:
        return draw(ticket, output.link.number % self.slots.ports * self.plan.vcs + output.vc)

    def route(self, packet: Packet, entry: Link, ticket: int) -> Iterator[tuple[Channel, int]]:
        """A head's candidates, each with its penalty."""
        fabric = self.plan.fabric
        source, target = fabric.switch_of([packet.source, packet.target]).tolist()
        if target == entry.peer:
            yield from ((each, 0) for each in self.ejection_link(packet.target).channels)
            return
        ports = self.links[entry.peer * self.slots.ports :][: self.slots.ports]
        hop = SimpleNamespace(
            **self.hop_fields,
            state=packet.state,
            hops=packet.hops,
            switch=entry.peer,
            source_switch=source,
            target_switch=target,
            source_endpoint=packet.source,
            target_endpoint=packet.target,
            entry_dimension=entry.dimension,
            here=fabric.switch_address(entry.peer),
            source=fabric.switch_address(source),
            target=fabric.switch_address(target),
            _occupancy=[self.occupancy(*port.channels) for port in ports],
            _random=ticket % 2**32,
            _offered=0,
            _offers=np.empty((_MAX_OFFERS, 4), np.int64),
        )
        self.plan.channels.routing.candidates(hop)
        packet.state = hop.state
        classes = self.plan.channels.classes[self.plan.set_of(packet.job)]
        for first, stop, vc_class, penalty in hop._offers[: hop._offered].tolist():
            for port in ports[first:stop]:
                if port.peer != NO_PEER:
                    yield from ((port.channels[vc], penalty) for vc in classes[vc_class])

    def ejection_link(self, endpoint: int) -> Link:
        switch = int(self.plan.fabric.switch_of(endpoint))
        offset = endpoint - int(self.plan.fabric.first_endpoints[switch])
        return self.links[switch * self.slots.ports + self.slots.first_ejection_port + offset]

    def cross(self) -> None:
        """Each granted input moves a flit, if one has arrived, and returns its credit."""
        for entry in self.channels:
            if entry.granted and entry.input:
                flit = _, is_tail = entry.input.popleft()
                self.later(CROSSBAR_TICKS, partial(entry.granted.output.append, flit))
                entry.under_way += 1
                self.later(self.link_ticks, partial(self.return_credit, entry))
                if is_tail:
                    entry.granted.locked, entry.granted = False, None

    # Links

    def return_credit(self, channel: Channel) -> None:
        channel.credits += 1
        channel.under_way -= 1

    def arrive(self, channel: Channel, flit: Flit) -> None:
        if channel.input and not channel.input[-1][1]:
            assert channel.input[-1][0] is flit[0], "two packets mingled in one VC"
        channel.input.append(flit)
        channel.under_way -= 1

    def transmit(self, link: Link) -> None:
        """Send a flit. Whole packets take turns, among the VCs that have the credit for one."""
        if not link.busy:
            in_turn = link.channels[link.last_vc + 1 :] + link.channels[: link.last_vc + 1]
            ready = [each for each in in_turn if each.output and each.credits >= self.flits]
            if not ready:
                return
            link.last_vc = ready[0].vc
            starting = ready[0].output[0][0]
            starting.journey.append((self.cycle, link.number, link.last_vc))
            starting.hops += link.peer != NO_PEER and link.number < self.slots.first_injection_link
        channel = link.channels[link.last_vc]
        flit = packet, is_tail = channel.output.popleft()
        channel.reserved -= 1
        link.busy = not is_tail
        if link.peer != NO_PEER:
            channel.credits -= 1
            channel.under_way += 1
            self.later(self.link_ticks, partial(self.arrive, channel, flit))
        elif is_tail:
            assert link is self.ejection_link(packet.target), "a packet left at the wrong port"
            self.later(self.link_ticks, partial(self.deliver, packet))

    def inject(self, packet: Packet) -> bool:
        """Put a packet on its node's idle link, on the lowest VC that has credit, if any has."""
        link = self.links[self.slots.first_injection_link + packet.source]
        open_channels = [each for each in link.channels if each.credits >= self.flits]
        if link.busy or not open_channels:
            return False
        open_channels[0].output.extend((packet, n == self.flits - 1) for n in range(self.flits))
        open_channels[0].reserved += self.flits
        return True
