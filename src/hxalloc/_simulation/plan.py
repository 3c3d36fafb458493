"""Placed jobs with every default filled in and every refusal behind them: what a simulator runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from hxalloc._arrays import Ints
from hxalloc._errors import InputError
from hxalloc._memory import check_fits
from hxalloc._network.fabric import MAX_ENDPOINTS, Fabric
from hxalloc._network.machine import Machine
from hxalloc._network.router import MAX_LINK_DELAY, Router
from hxalloc._schema import Count, Table, Whole
from hxalloc._simulation.channels import Channels, assign_channels
from hxalloc._simulation.constants import CROSSBAR_TICKS, NEVER
from hxalloc._simulation.dependencies import Dependencies, link_dependencies
from hxalloc._simulation.job import PlacedJob
from hxalloc._simulation.slots import Slots, slots_of
from hxalloc._workloads.coarsening import PACKET_BUDGET, choose_factor, coarsened
from hxalloc._workloads.pattern import sends
from hxalloc._workloads.program import Program, link_program
from hxalloc._workloads.schema import MAX_PAUSE

MAX_JOBS = 1 << 16
MAX_CHANNELS = 1 << 26
MAX_PORT_FLITS = 1 << 28
MAX_PAUSE_IN_ALL = 10**15
MAX_MESSAGES_ON_SHARED_NODES = 10**10
_BYTES_PER_CHANNEL = 64
_BYTES_PER_RANK = 800


class Window(Table):
    warmup: Annotated[Whole, Field(le=MAX_PAUSE)] = 0
    measure: Annotated[Count, Field(le=MAX_PAUSE)]


@dataclass(frozen=True)
class Plan:
    machine: Machine
    jobs: Sequence[PlacedJob]
    seed: int
    window: Window | None
    channels: Channels
    coarsening: int = 1
    """How many packets one stands for, and how many cycles. All else here counts coarse ones."""

    @property
    def fabric(self) -> Fabric:
        return self.machine.topology

    @cached_property
    def slots(self) -> Slots:
        return slots_of(self.fabric)

    @cached_property
    def router(self) -> Router:
        router, units = self.machine.router, self.machine.units
        delay = units.hardware.link_delay_ns
        cycles = router.link_delay if delay is None else units.cycles(delay)
        if cycles > MAX_LINK_DELAY:
            raise InputError(
                f"hardware.link_delay_ns: that is {cycles:,.0f} cycles, past the limit of "
                f"{MAX_LINK_DELAY:,}; use a shorter delay, slower links or larger packets"
            )
        return router.model_copy(update={"link_delay": max(round(cycles / self.coarsening), 1)})

    @property
    def vcs(self) -> int:
        return self.channels.vcs

    @cached_property
    def loads(self) -> list[float | None]:
        """What each job's nodes offer; None if it is finite."""
        return [job.script.load for job in self.jobs]

    @cached_property
    def rank_loads(self) -> list[float]:
        """The ranks of a node share its load. 0 for a finite job."""
        return [
            (load or 0) * len(job.nodes) / len(job.endpoints) if load and len(job.endpoints) else 0
            for job, load in zip(self.jobs, self.loads, strict=True)
        ]

    @cached_property
    def starts(self) -> list[int]:
        return [job.start // self.coarsening for job in self.jobs]

    @cached_property
    def first_ranks(self) -> Ints:
        """The number of each job's rank 0 among all ranks, and then how many there are."""
        return np.cumsum([0, *(len(job.endpoints) for job in self.jobs)])

    @cached_property
    def endpoints(self) -> Ints:
        """Of all ranks."""
        return np.concatenate([job.endpoints for job in self.jobs])

    @cached_property
    def streams(self) -> Ints:
        """What names each rank's random numbers: its endpoint, and its place in that node."""
        order = self.endpoints.argsort(kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order)) - self.endpoints[order].searchsorted(
            self.endpoints[order]
        )
        return -1 - self.endpoints - places * MAX_ENDPOINTS

    @cached_property
    def program(self) -> Program:
        factor, units = self.coarsening, self.machine.units
        steps = [job.script.compact_steps for job in self.jobs]
        steps = steps if factor == 1 else [coarsened(each, factor) for each in steps]
        overhead = units.cycles(units.hardware.message_overhead_ns) / factor
        return link_program(steps, self.first_ranks, overhead)

    @cached_property
    def dependencies(self) -> Dependencies:
        return link_dependencies([job.script for job in self.jobs], self.first_ranks, self.program)

    @property
    def cycle_seconds(self) -> float:
        return self.machine.units.cycle_seconds * self.coarsening

    @cached_property
    def is_timed(self) -> bool:
        """Whether the user speaks of bytes or seconds."""
        return self.machine.hardware is not None or any(job.script.is_timed for job in self.jobs)

    @property
    def warmup(self) -> int:
        return self.window.warmup // self.coarsening if self.window else 0

    @property
    def last_cycle(self) -> int:
        return self.warmup - self.window.measure // -self.coarsening if self.window else NEVER

    @property
    def head_latency(self) -> int:
        """About the cycles of a packet's head over the longest idle route."""
        hop = self.router.link_delay - CROSSBAR_TICKS // -self.router.speedup
        return (self.channels.diameter + 1) * hop

    @property
    def heaviest_occupancy(self) -> int:
        """The most that occupancy can add to a candidate's weight."""
        packets = self.router.input_buffer_packets + self.router.output_buffer_packets
        return (self.vcs + 1) * packets * self.router.packet_flits

    def ranks_of(self, job: int) -> slice:
        return slice(self.first_ranks[job], self.first_ranks[job + 1])

    def set_of(self, job: int) -> int:
        """Which set of VCs a job uses between switches."""
        return job % len(self.channels.classes)

    def expected_packets(self) -> float:
        """A rough count, from what the ranks send and how long the busiest must take."""
        flits, program = self.router.packet_flits, self.program
        loads = np.repeat(self.rank_loads, np.diff(self.first_ranks))
        by_node = np.bincount(self.endpoints, program.packets * (loads == 0))
        busiest = 2 * flits * by_node.max() + program.pauses.max() + max(self.starts)
        cycles = min(busiest, self.last_cycle) if (loads == 0).any() else self.last_cycle
        return float(np.minimum(by_node, cycles / flits).sum() + loads.sum() * cycles / flits)


def make_plan(
    machine: Machine,
    jobs: Sequence[PlacedJob],
    seed: int,
    *,
    window: Window | None = None,
    fabric_partitioning: bool = False,
    budget: float | None = PACKET_BUDGET,
) -> Plan:
    """A timed run that would pass its `budget` of packets is made coarser, where it can be."""
    channels = assign_channels(machine, len(jobs) if fabric_partitioning else 1)
    plan = Plan(machine, jobs, seed, window, channels)
    _check_sizes(plan)
    if budget is not None and plan.is_timed and any(load is None for load in plan.loads):
        return within_budget(plan, budget)
    return plan


def within_budget(plan: Plan, budget: float) -> Plan:
    scripts, wanted = [job.script for job in plan.jobs], plan.expected_packets() / budget
    coarse_latency = replace(plan, coarsening=MAX_LINK_DELAY).head_latency
    if any(load is not None for load in plan.loads):
        # Beside endless traffic, a head also queues, behind packets that are just as coarse.
        half_a_buffer = plan.router.input_buffer_packets * plan.router.packet_flits // 2
        coarse_latency += (plan.channels.diameter + 1) * half_a_buffer
    factor = choose_factor(scripts, wanted, plan.router.packet_flits, coarse_latency)
    return plan if factor == 1 else replace(plan, coarsening=factor)


def _check_sizes(plan: Plan) -> None:
    if (channels := plan.slots.links * plan.vcs) > MAX_CHANNELS:
        raise InputError(
            f"topology: {plan.fabric} and {plan.vcs} virtual channels a port comes to "
            f"{channels:,} channels, past the simulator's limit of "
            f"{MAX_CHANNELS:,}; use a smaller machine or fewer virtual channels"
        )
    size = channels * _BYTES_PER_CHANNEL + len(plan.endpoints) * _BYTES_PER_RANK
    check_fits(size, f"topology: {plan.fabric}", "use a smaller one, or fewer virtual channels")
    if plan.heaviest_occupancy > MAX_PORT_FLITS:
        raise InputError(
            f"router: a port's buffers are past the limit of {MAX_PORT_FLITS:,} flits; "
            "use smaller buffers or packets"
        )
    if plan.program.pauses.max() > MAX_PAUSE_IN_ALL:
        raise InputError(
            f"jobs: a rank computes for more than the limit of {MAX_PAUSE_IN_ALL:.0e} cycles; "
            "use shorter pauses or fewer rounds"
        )
    for job in plan.jobs:
        # Messages within a node may take no time at all, so the engine cannot pause among them.
        if job.script.load is None and len(job.nodes) < len(job.endpoints):
            sent = job.script.compact_steps[sends(job.script.compact_steps)]
            if sent["messages"] @ sent["runs"] > MAX_MESSAGES_ON_SHARED_NODES:
                raise InputError(
                    f"jobs: {job.name!r} is past the limit of {MAX_MESSAGES_ON_SHARED_NODES:.0e} "
                    "messages for several ranks a node; use fewer rounds"
                )
