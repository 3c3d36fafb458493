"""Placed jobs with every default filled in and every refusal behind them: what a simulator runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from hxalloc._arrays import Ints
from hxalloc._errors import InputError
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._network.router import Router
from hxalloc._schema import Count, Table, Whole
from hxalloc._simulation.channels import Channels, assign_channels
from hxalloc._simulation.job import PlacedJob, job_steps
from hxalloc._simulation.slots import Slots, slots_of
from hxalloc._workloads.program import Program, link_program
from hxalloc._workloads.schema import MAX_PAUSE, Traffic

MAX_JOBS = 1 << 16
MAX_CHANNELS = 1 << 24
MAX_PORT_FLITS = 1 << 28
MAX_PAUSE_IN_ALL = 10**15
NEVER = 1 << 52


class Window(Table):
    warmup: Annotated[Whole, Field(le=MAX_PAUSE)] = 0
    measure: Annotated[Count, Field(le=MAX_PAUSE)]


@dataclass(frozen=True)
class Plan:
    machine: Machine
    seed: int
    window: Window | None
    slots: Slots
    channels: Channels
    jobs: Sequence[PlacedJob]
    loads: list[float | None]
    """What each job offers; None if it is finite."""
    first_ranks: Ints
    """The number of each job's rank 0 among all ranks, and then how many there are."""
    program: Program

    @property
    def fabric(self) -> Fabric:
        return self.machine.topology

    @property
    def router(self) -> Router:
        return self.machine.router

    @property
    def vcs(self) -> int:
        return self.channels.vcs

    @cached_property
    def endpoints(self) -> Ints:
        """Of all ranks."""
        return np.concatenate([job.endpoints for job in self.jobs])

    @property
    def warmup(self) -> int:
        return self.window.warmup if self.window else 0

    @property
    def last_cycle(self) -> int:
        return self.warmup + self.window.measure if self.window else NEVER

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


def make_plan(
    machine: Machine,
    jobs: Sequence[PlacedJob],
    seed: int,
    *,
    window: Window | None = None,
    fabric_partitioning: bool = False,
) -> Plan:
    slots = slots_of(machine.topology)
    channels = assign_channels(machine, len(jobs) if fabric_partitioning else 1)
    _check_channels(slots, channels.vcs)
    first_ranks = np.cumsum([0, *(len(job.endpoints) for job in jobs)])
    steps = [job_steps(job, machine.topology, seed, index) for index, job in enumerate(jobs)]
    plan = Plan(
        machine,
        seed,
        window,
        slots,
        channels,
        jobs,
        loads=[job.workload.load if isinstance(job.workload, Traffic) else None for job in jobs],
        first_ranks=first_ranks,
        program=link_program(steps, first_ranks),
    )
    _check_magnitudes(plan)
    return plan


def _check_channels(slots: Slots, vcs: int) -> None:
    if slots.links * vcs > MAX_CHANNELS:
        raise InputError(
            f"topology: {slots.fabric} and {vcs} virtual channels a port comes to "
            f"{slots.links * vcs:,} channels, past the simulator's limit of "
            f"{MAX_CHANNELS:,}; use a smaller machine or fewer virtual channels"
        )


def _check_magnitudes(plan: Plan) -> None:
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
