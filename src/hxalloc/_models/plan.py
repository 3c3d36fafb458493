"""Placed jobs on a machine: what either model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hxalloc._models.channels import Channels
from hxalloc._models.host import Host, host_for, host_of
from hxalloc._models.job import PlacedJob
from hxalloc._network.fabric import Fabric
from hxalloc._network.hardware import Hardware
from hxalloc._network.links import LinkNames
from hxalloc._network.machine import Machine
from hxalloc._support.arrays import Flags, Ints, places_among_equals
from hxalloc._support.errors import InputError
from hxalloc._support.schema import Count, Table, Whole
from hxalloc._support.units import NANOSECOND, Units
from hxalloc._workloads.schema import MAX_PAUSE
from hxalloc._workloads.script import Script, Sent
from hxalloc._workloads.steps import Op

MAX_JOBS = 1 << 16
MAX_LINK_COUNTERS = 1 << 27
_IDEAL_HOST = host_of(Hardware(host="ideal"))


class Window(Table):
    warmup: Annotated[Whole, Field(le=MAX_PAUSE)] = 0
    measure: Annotated[Count, Field(le=MAX_PAUSE)]


@dataclass(frozen=True)
class Plan:
    model: ClassVar[str]
    machine: Machine
    jobs: Sequence[PlacedJob]
    seed: int
    window: Window | None
    channels: Channels

    @property
    def fabric(self) -> Fabric:
        return self.machine.topology

    @cached_property
    def link_names(self) -> LinkNames:
        return LinkNames(self.machine)

    @cached_property
    def units(self) -> Units:
        return self.machine.units

    @cached_property
    def in_bytes(self) -> bool:
        return any(job.script.in_bytes for job in self.jobs)

    @cached_property
    def is_timed(self) -> bool:
        """Whether the user speaks of bytes or seconds."""
        return self.machine.hardware is not None or any(job.script.is_timed for job in self.jobs)

    @cached_property
    def host(self) -> Host:
        """A run in packets studies the network alone, so only two keys of the host bear on it."""
        given = self.machine.hardware
        if self.in_bytes:
            return host_for(given, any(job.script.on_gpus for job in self.jobs))
        if given is None:
            return _IDEAL_HOST
        kept = ("link_gbps", "message_overhead_ns", "link_delay_ns")
        return host_of(Hardware(host="ideal", **{key: getattr(given, key) for key in kept}))

    @cached_property
    def script(self) -> Script:
        """Of all ranks, which are numbered job after job."""
        script = Script.of_all([job.script for job in self.jobs])
        if launch := self.host.figures.launch_ns * NANOSECOND:
            rows = script.steps["op"] == Op.COLLECTIVE
            script.steps["seconds"][rows] = launch * script.steps["count"][rows]
        return script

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
        return [job.start for job in self.jobs]

    @cached_property
    def first_ranks(self) -> Ints:
        """The number of each job's rank 0 among all ranks, and then how many there are."""
        return np.cumsum([0, *(len(job.endpoints) for job in self.jobs)])

    @cached_property
    def rank_jobs(self) -> Ints:
        return np.arange(len(self.jobs)).repeat([len(job.endpoints) for job in self.jobs])

    @cached_property
    def are_endless(self) -> Flags:
        """For each rank."""
        return np.take([load is not None for load in self.loads], self.rank_jobs)

    @cached_property
    def follow_schedules(self) -> Flags:
        """For each rank."""
        return np.take([job.script.schedule is not None for job in self.jobs], self.rank_jobs)

    @cached_property
    def are_training(self) -> Flags:
        """For each rank."""
        return np.take([job.script.is_training for job in self.jobs], self.rank_jobs)

    @cached_property
    def sent(self) -> Sent:
        return (self.jobs[0] if len(self.jobs) == 1 else self).script.sent

    @cached_property
    def endpoints(self) -> Ints:
        """Of all ranks."""
        return np.concatenate([job.endpoints for job in self.jobs])

    @cached_property
    def places_in_nodes(self) -> tuple[Ints, Ints]:
        """For each rank, how many of its node's come before it, and how many that has."""
        return places_among_equals(self.endpoints), np.bincount(self.endpoints)[self.endpoints]

    @property
    def warmup(self) -> int:
        return self.window.warmup if self.window else 0

    def ranks_of(self, job: int) -> slice:
        return slice(self.first_ranks[job], self.first_ranks[job + 1])


def check_link_counters(links: int, plan: Plan) -> None:
    if links * len(plan.jobs) > MAX_LINK_COUNTERS:
        raise InputError(
            f"{len(plan.jobs):,} jobs on this machine are past the limit of {MAX_LINK_COUNTERS:,} "
            "link counters; use fewer jobs, or do without the links' utilisation"
        )
