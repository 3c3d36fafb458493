"""A plan in packets and cycles, with every refusal of the packet model behind it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hxalloc._models.dependencies import Dependencies, link_dependencies
from hxalloc._models.packet.constants import NEVER
from hxalloc._models.packet.program import Program, link_program
from hxalloc._models.packet.slots import Slots, slots_of
from hxalloc._models.plan import Plan
from hxalloc._network.fabric import MAX_ENDPOINTS
from hxalloc._network.router import MAX_BUFFER_PACKETS, MAX_LINK_DELAY, Router
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._support.memory import check_fits

MAX_CHANNELS = 1 << 26
MAX_THREADS = 256
MAX_PORT_FLITS = 1 << 28
MAX_PAUSE_IN_ALL = 10**15
MAX_LOCAL_MESSAGES = 10**10
_BYTES_PER_CHANNEL = 64
_BYTES_PER_RANK = 800
_SPARE_PACKETS = 4
"""In an input buffer, beyond those that cover its link's round trip."""


@dataclass(frozen=True)
class PacketPlan(Plan):
    model = "packet"

    @cached_property
    def slots(self) -> Slots:
        return slots_of(self.fabric)

    @cached_property
    def router(self) -> Router:
        """Real switches have the buffers that their cables need, so a run in bytes gets them."""
        router = self.machine.router
        delay = self.host.figures.link_delay_ns / 1e9 / self.units.cycle_seconds
        if delay > MAX_LINK_DELAY:
            raise InputError(
                f"hardware.link_delay_ns: that is {delay:,.0f} cycles, past the packet model's "
                f"limit of {MAX_LINK_DELAY:,}; use a shorter delay, slower links or larger packets"
            )
        least = router.link_delay if self.host.hardware.link_delay_ns is None else 1
        changes = {"link_delay": max(round(delay), least)}
        if self.in_bytes and "input_buffer_packets" not in router.model_fields_set:
            needed = 2 * changes["link_delay"] // router.packet_flits + _SPARE_PACKETS
            room = min(max(needed, router.input_buffer_packets), MAX_BUFFER_PACKETS)
            changes["input_buffer_packets"] = room
        return router.model_copy(update=changes)

    @property
    def vcs(self) -> int:
        return self.channels.vcs

    @cached_property
    def streams(self) -> Ints:
        """What names each rank's random numbers: its endpoint, and its place in that node."""
        return -1 - self.endpoints - self.places_in_nodes[0] * MAX_ENDPOINTS

    @cached_property
    def program(self) -> Program:
        return link_program(self)

    @cached_property
    def dependencies(self) -> Dependencies:
        return link_dependencies(self, self.program.starts, len(self.program.instructions))

    @property
    def last_cycle(self) -> int:
        return self.window.warmup + self.window.measure if self.window else NEVER

    @property
    def heaviest_occupancy(self) -> int:
        """The most that occupancy can add to a candidate's weight."""
        packets = self.router.input_buffer_packets + self.router.output_buffer_packets
        return (self.vcs + 1) * packets * self.router.packet_flits

    def set_of(self, job: int) -> int:
        """Which set of VCs a job uses between switches."""
        return job % len(self.channels.classes)

    @cached_property
    def expected_packets(self) -> float:
        """A rough count, from what the ranks send and how long the busiest must take."""
        flits, loads = self.units.packet_flits, np.take(self.rank_loads, self.rank_jobs)
        sent = self.sent
        by_node = np.bincount(self.endpoints, sent.packets * (loads == 0))
        pauses = sent.seconds.max() / self.units.cycle_seconds
        pauses += sent.messages.max(where=loads == 0, initial=0) * self._cycles_per_message
        busiest = 2 * flits * by_node.max() + pauses + max(self.starts)
        cycles = min(busiest, self.last_cycle) if (loads == 0).any() else self.last_cycle
        return float(np.minimum(by_node, cycles / flits).sum() + loads.sum() * cycles / flits)

    @property
    def work(self) -> float:
        """About how many packet-hops it takes, of which some 10 million take a second."""
        return self.expected_packets * (1 + self.channels.diameter)

    @property
    def _cycles_per_message(self) -> float:
        return float(self.host.costs(np.zeros(1)).latency[0] / self.units.cycle_seconds)

    @property
    def beyond_it(self) -> str:
        """What only the flow model can represent, if there is any such thing."""
        if any(job.script.program for job in self.jobs):
            return "a recorded program"
        if any(job.script.is_training for job in self.jobs):
            return "training"
        return self.machine.beyond_packets

    def check(self) -> None:
        if self.beyond_it:
            raise InputError(
                f'model: the packet model cannot represent {self.beyond_it}; use model = "flow", '
                "without --exact"
            )
        if (channels := self.slots.links * self.vcs) > MAX_CHANNELS:
            raise InputError(
                f"topology: {self.fabric} and {self.vcs} virtual channels a port comes to "
                f"{channels:,} channels, past the packet model's limit of {MAX_CHANNELS:,}; "
                'use a smaller machine, fewer virtual channels or model = "flow"'
            )
        size = channels * _BYTES_PER_CHANNEL + len(self.endpoints) * _BYTES_PER_RANK
        check_fits(size, f"topology: {self.fabric}", "use a smaller one, or fewer virtual channels")
        if self.heaviest_occupancy > MAX_PORT_FLITS:
            raise InputError(
                f"router: a port's buffers are past the limit of {MAX_PORT_FLITS:,} flits; "
                "use smaller buffers or packets"
            )
        sent = self.sent
        if sent.seconds.max() / self.units.cycle_seconds > MAX_PAUSE_IN_ALL:
            raise InputError(
                f"jobs: a rank computes for more than the limit of {MAX_PAUSE_IN_ALL:.0e} cycles; "
                "use shorter pauses or fewer rounds"
            )
        for index, job in enumerate(self.jobs):
            # Messages within a node may take no time at all, so the engine cannot pause among them.
            is_shared = job.script.load is None and len(job.nodes) < len(job.endpoints)
            if is_shared and sent.messages[self.ranks_of(index)].sum() > MAX_LOCAL_MESSAGES:
                raise InputError(
                    f"jobs: {job.name!r} is past the limit of {MAX_LOCAL_MESSAGES:.0e} "
                    "messages for several ranks a node; use fewer rounds"
                )
