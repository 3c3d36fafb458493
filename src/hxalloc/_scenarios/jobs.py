"""From a scenario's job tables to jobs whose ranks have endpoints."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hxalloc._models.job import PlacedJob
from hxalloc._network.machine import Machine
from hxalloc._placement.mappings import in_blocks, map_ranks
from hxalloc._placement.ranks import Ranks, script_for
from hxalloc._scenarios.schema import Job, Scenario
from hxalloc._scenarios.vacancies import FREE, UNUSABLE, Vacancies
from hxalloc._support.arrays import Ints, distinct
from hxalloc._support.errors import InputError, blame
from hxalloc._support.plugins import label
from hxalloc._support.seeds import Stream, generator
from hxalloc._support.units import parse_seconds
from hxalloc._workloads.schema import MAX_PAUSE
from hxalloc._workloads.script import Script


def place_jobs(scenario: Scenario, machine: Machine) -> list[PlacedJob]:
    """Place the jobs in the order written: first their nodes, then their ranks on those."""
    vacancies = Vacancies(machine, scenario.seed)
    placed: list[PlacedJob] = []
    for table in range(len(scenario.jobs)):
        placed += _replicas(scenario, table, len(placed), machine, vacancies)
    return placed


def _replicas(
    scenario: Scenario, table: int, first: int, machine: Machine, vacancies: Vacancies
) -> Iterator[PlacedJob]:
    job, key = scenario.jobs[table], f"jobs[{table}]"
    with blame(f"{key}.ranks"):
        _check_room(job, vacancies.count, machine)
    with blame(f"{key}.start"):
        start = _start_cycle(job, machine)
    strategy, shared = None if job.strategy is None else label(job.strategy), None
    may_move = job.strategy == "balanced" and job.mapping == "optimized"
    for number in range(first, first + job.replicas):
        nodes = _nodes(job, key, machine, vacancies)
        with blame(f"{key}.ranks"):
            linear = in_blocks(nodes, job.ranks_per_node, job.size)
        with blame(f"{key}.workload"):
            script = shared or _script(job, machine, len(linear), scenario.seed, number)
            shared = script if job.workload is None or job.workload.is_fixed else None
        with blame(f"{key}.mapping"):
            ranks = Ranks(script, job.ranks_per_node)
            free = vacancies.endpoints if may_move else None
            endpoints, remark = map_ranks(
                job.mapping, machine, linear, ranks, scenario.seed, number, free=free
            )
        name = job.name or strategy or f"job {table}"
        name += f" #{number - first}" if job.replicas > 1 else ""
        script = script if isinstance(job.start, int) else replace(script, is_timed=True)
        taken = endpoints if may_move else nodes
        vacancies.take(distinct(taken) if job.ranks_per_node > 1 else taken, table)
        yield PlacedJob(name, strategy, endpoints, script, remark, start)


def _nodes(job: Job, key: str, machine: Machine, vacancies: Vacancies) -> Ints:
    if job.strategy is None:
        with blame(f"{key}.{'hosts' if job.hosts else 'endpoints'}"):
            return _listed(job, vacancies.owners, machine)
    if job.nodes is None:
        return vacancies.endpoints
    with blame(f"{key}.strategy"):
        return vacancies.choose(job.strategy, job.nodes)


def _script(job: Job, machine: Machine, ranks: int, seed: int, number: int) -> Script:
    rng = generator(seed, Stream.PATTERN, number)
    return script_for(machine, job.workload, ranks, job.ranks_per_node, rng)


def _start_cycle(job: Job, machine: Machine) -> int:
    if isinstance(job.start, int):
        return job.start
    cycles: float = parse_seconds(job.start) / machine.units.cycle_seconds
    if cycles > MAX_PAUSE:
        raise InputError(f"that is past the limit of {MAX_PAUSE:.0e} cycles; start sooner")
    return round(cycles)


def _check_room(job: Job, free: int, machine: Machine) -> None:
    if job.strategy is not None and job.nodes is not None and job.nodes * job.replicas > free:
        copies = f"{job.replicas:,} replicas of " if job.replicas > 1 else ""
        each = f" at {job.ranks_per_node} a node" if job.ranks_per_node > 1 else ""
        places = "nodes" if machine.has_several_adapters else "endpoints"
        raise InputError(
            f"{copies}{job.size:,} ranks{each} do not fit: {machine.topology} has "
            f"{len(machine.endpoints):,} {places}, of which {free:,} are free. "
            "Use fewer ranks, more `ranks_per_node` or a larger machine"
        )


def _listed(job: Job, owners: Ints, machine: Machine) -> Ints:
    """The job's own `endpoints` or `hosts`."""
    if job.hosts is not None:
        if not machine.nodes:
            raise InputError('only a machine file names its nodes; add machine = "FILE"')
        listed = machine.endpoints_of(job.hosts)
    else:
        listed = np.array(job.endpoints, np.int64)
    if listed.max() >= len(owners):
        raise InputError(
            f"endpoint {listed.max()} is out of range; "
            f"{machine.topology} has endpoints 0 to {len(owners) - 1}"
        )
    if machine.has_several_adapters:  # any of a node's endpoints names it
        homes = np.arange(len(owners))
        homes[machine.adapters.endpoints] = machine.adapters.owners
        listed = homes[listed]

    def name(endpoint: int) -> str:
        return f"node {machine.names_of(endpoint)[0]!r}" if job.hosts else f"endpoint {endpoint}"

    for endpoint in listed[np.bincount(listed)[listed] > job.ranks_per_node]:
        raise InputError(
            f"{name(endpoint)} is listed twice; each rank needs its own, or set `ranks_per_node`"
            if job.ranks_per_node == 1
            else f"{name(endpoint)} is listed more than `ranks_per_node` times; raise that"
        )
    for endpoint in listed[owners[listed] != FREE]:
        if owners[endpoint] == UNUSABLE:
            is_live = endpoint in machine.topology.live_endpoints
            why = "has no node in the machine file" if is_live else "is on a failed switch"
            raise InputError(f"endpoint {endpoint} {why}; list another")
        raise InputError(
            f"{name(endpoint)} overlaps jobs[{owners[endpoint]}], which was placed before; "
            "list a free one, or put this job first"
        )
    return listed
