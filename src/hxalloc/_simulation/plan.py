"""A scenario with every default filled in and every refusal behind it: what a simulator runs."""

from dataclasses import dataclass

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._errors import InputError, blame
from hxalloc._network.hyperx import HyperX
from hxalloc._network.routings import find_routing
from hxalloc._plugins import label, users_code
from hxalloc._scenarios.jobs import PlacedJob, job_steps, place_jobs
from hxalloc._scenarios.schema import Scenario
from hxalloc._simulation.slots import Slots
from hxalloc._workloads.program import Program, link_program
from hxalloc._workloads.schema import Traffic
from hxalloc.routing import Routing

MAX_JOBS = 1 << 16
MAX_VCS = 1024
MAX_CHANNELS = 1 << 24
MAX_PORT_FLITS = 1 << 28
MAX_PAUSE_IN_ALL = 10**15
NEVER = 1 << 52


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    fabric: Slots
    routing: Routing
    max_deroutes: int
    vcs: int
    """Of a port, all sets together."""
    classes: list[list[range]]
    """The VCs of each class, for each set."""
    jobs: list[PlacedJob]
    loads: list[float | None]
    """What each job offers; None if it is finite."""
    first_ranks: Ints
    """The number of each job's rank 0 among all ranks, and then how many there are."""
    program: Program

    @property
    def machine(self) -> HyperX:
        return self.fabric.machine

    @property
    def endpoints(self) -> Ints:
        """Of all ranks."""
        return np.concatenate([job.endpoints for job in self.jobs])

    @property
    def warmup(self) -> int:
        return self.scenario.window.warmup if self.scenario.window else 0

    @property
    def last_cycle(self) -> int:
        return self.warmup + self.scenario.window.measure if self.scenario.window else NEVER

    @property
    def heaviest_occupancy(self) -> int:
        """The most that occupancy can add to a candidate's weight."""
        router = self.scenario.router
        packets = router.input_buffer_packets + router.output_buffer_packets
        return (self.vcs + 1) * packets * router.packet_flits

    def ranks_of(self, job: int) -> slice:
        return slice(self.first_ranks[job], self.first_ranks[job + 1])


def make_plan(scenario: Scenario) -> Plan:
    machine, router = scenario.topology.build(), scenario.router
    fabric, routing = Slots(machine), find_routing(scenario.routing)
    job_count = sum(job.replicas for job in scenario.jobs)
    _check_workloads(scenario, job_count)

    max_deroutes = machine.dimensions if router.max_deroutes is None else router.max_deroutes
    vcs = router.virtual_channels or 2 * machine.dimensions
    sets = job_count if scenario.fabric_partitioning else 1
    classes = _classes_needed(scenario, routing, max_deroutes, vcs)
    _check_channels(fabric, vcs, sets)
    bounds = [vc_class * vcs // classes for vc_class in range(classes + 1)]

    jobs = place_jobs(scenario)
    first_ranks = np.cumsum([0, *(len(job.endpoints) for job in jobs)])
    steps = [job_steps(job, machine, scenario.seed, index) for index, job in enumerate(jobs)]
    plan = Plan(
        scenario,
        fabric,
        routing,
        max_deroutes,
        vcs * sets,
        classes=[
            [range(first + bounds[i], first + bounds[i + 1]) for i in range(classes)]
            for first in range(0, vcs * sets, vcs)
        ],
        jobs=jobs,
        loads=[job.workload.load if isinstance(job.workload, Traffic) else None for job in jobs],
        first_ranks=first_ranks,
        program=link_program(steps, first_ranks),
    )
    _check_magnitudes(plan)
    return plan


def _check_workloads(scenario: Scenario, job_count: int) -> None:
    for index, job in enumerate(scenario.jobs):
        if job.workload is None:
            raise InputError(
                f"jobs[{index}].workload: a simulation needs one; "
                'add, for example, workload = { kind = "all-to-all" }'
            )
    if not scenario.window and all(job.workload and job.workload.endless for job in scenario.jobs):
        raise InputError(
            "window: every job is endless, so the run would never end; add "
            "window = { warmup = 1500, measure = 4000 }, or give a job `packets` instead of `load`"
        )
    if job_count > MAX_JOBS:
        raise InputError(f"jobs: {job_count:,} is past the limit of {MAX_JOBS:,}; use fewer")


def _classes_needed(scenario: Scenario, routing: Routing, max_deroutes: int, vcs: int) -> int:
    dimensions, needs = len(scenario.topology.sides), routing.classes
    with blame("routing"), users_code("`classes`"):
        classes = int(needs(dimensions, max_deroutes) if callable(needs) else needs)
        if classes < 1:
            raise InputError(f"`classes` is {classes}; a routing needs 1 or more")
    if vcs < classes:
        raise InputError(
            f"router.virtual_channels: {label(scenario.routing)} needs {classes} virtual channels "
            f"on this machine to be free of deadlock, and has {vcs}; "
            f"set virtual_channels = {classes}"
        )
    return classes


def _check_channels(fabric: Slots, vcs: int, sets: int) -> None:
    if vcs * sets > MAX_VCS:
        raise InputError(
            f"fabric_partitioning: {sets:,} jobs with {vcs} virtual channels each are past the "
            f"limit of {MAX_VCS:,} a port; use fewer jobs, or let them share channels"
        )
    if fabric.links * vcs * sets > MAX_CHANNELS:
        raise InputError(
            f"topology: {fabric.machine} and {vcs * sets} virtual channels a port comes to "
            f"{fabric.links * vcs * sets:,} channels, past the simulator's limit of "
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
