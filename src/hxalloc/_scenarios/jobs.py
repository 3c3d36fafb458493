"""From a scenario's job tables to jobs whose ranks have endpoints."""

from dataclasses import replace

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._errors import InputError, blame
from hxalloc._network.machine import Machine
from hxalloc._placement.mappings import in_blocks, map_ranks
from hxalloc._placement.ranks import Ranks, script_for
from hxalloc._plugins import label
from hxalloc._scenarios.schema import Job, Scenario
from hxalloc._scenarios.vacancies import FREE, UNUSABLE, Vacancies
from hxalloc._seeds import Stream, generator
from hxalloc._simulation.job import PlacedJob
from hxalloc._units import parse_seconds
from hxalloc._workloads.schema import MAX_PAUSE
from hxalloc._workloads.script import Script


def place_jobs(scenario: Scenario, machine: Machine) -> list[PlacedJob]:
    """Place the jobs in the order written: first their nodes, then their ranks on those."""
    vacancies = Vacancies(machine, scenario.seed)
    placed: list[PlacedJob] = []
    for table, job in enumerate(scenario.jobs):
        with blame(f"jobs[{table}].ranks"):
            _check_room(job, vacancies.count, machine)
        strategy = None if job.strategy is None else label(job.strategy)
        for replica in range(job.replicas):
            endpoints, script, remark = _place(scenario, table, len(placed), machine, vacancies)
            name = job.name or strategy or f"job {table}"
            name += f" #{replica}" if job.replicas > 1 else ""
            with blame(f"jobs[{table}].start"):
                placed.append(
                    _started(PlacedJob(name, strategy, endpoints, script, remark), job, machine)
                )
    return placed


def _place(
    scenario: Scenario, table: int, number: int, machine: Machine, vacancies: Vacancies
) -> tuple[Ints, Script, str]:
    """The endpoint of each rank of one replica, what they do, and perhaps a remark."""
    job, key = scenario.jobs[table], f"jobs[{table}]"
    with blame(f"{key}.{'hosts' if job.hosts else 'endpoints'}"):
        nodes = _listed(job, vacancies.owners, machine)
    if nodes is None and job.strategy is not None and job.nodes is not None:
        with blame(f"{key}.strategy"):
            nodes = vacancies.choose(job.strategy, job.nodes)
    nodes = vacancies.endpoints if nodes is None else nodes
    with blame(f"{key}.ranks"):
        linear = in_blocks(nodes, job.ranks_per_node, job.size)
    with blame(f"{key}.workload"):
        rng = generator(scenario.seed, Stream.PATTERN, number)
        script = script_for(machine, job.workload, len(linear), job.ranks_per_node, rng)
    may_move = job.strategy == "balanced" and job.mapping == "optimized"
    with blame(f"{key}.mapping"):
        ranks, free = Ranks(script, job.ranks_per_node), vacancies.endpoints if may_move else None
        endpoints, remark = map_ranks(
            job.mapping, machine, linear, ranks, scenario.seed, number, free=free
        )
    vacancies.take(endpoints if may_move else nodes, table)
    return endpoints, script, remark


def _started(placed: PlacedJob, job: Job, machine: Machine) -> PlacedJob:
    if isinstance(job.start, int):
        return replace(placed, start=job.start)
    cycles = parse_seconds(job.start) / machine.units.cycle_seconds
    if cycles > MAX_PAUSE:
        raise InputError(f"that is past the limit of {MAX_PAUSE:.0e} cycles; start sooner")
    return replace(placed, start=round(cycles), script=replace(placed.script, is_timed=True))


def _check_room(job: Job, free: int, machine: Machine) -> None:
    if job.strategy is not None and job.nodes is not None and job.nodes * job.replicas > free:
        copies = f"{job.replicas:,} replicas of " if job.replicas > 1 else ""
        each = f" at {job.ranks_per_node} a node" if job.ranks_per_node > 1 else ""
        raise InputError(
            f"{copies}{job.size:,} ranks{each} do not fit: {machine.topology} has "
            f"{len(machine.endpoints):,} endpoints, of which {free:,} are free. "
            "Use fewer ranks, more `ranks_per_node` or a larger machine"
        )


def _listed(job: Job, owners: Ints, machine: Machine) -> Ints | None:
    """The job's own `endpoints` or `hosts`, if it names any."""
    if job.hosts is not None:
        if not machine.nodes:
            raise InputError('only a machine file names its nodes; add machine = "FILE"')
        listed = machine.endpoints_of(job.hosts)
    elif job.endpoints is None:
        return None
    elif max(job.endpoints) < len(owners):
        listed = np.array(job.endpoints, np.int64)
    else:
        raise InputError(
            f"endpoint {max(job.endpoints)} is out of range; "
            f"{machine.topology} has endpoints 0 to {len(owners) - 1}"
        )

    def name(endpoint: int) -> str:
        return f"node {machine.names_of(endpoint)[0]!r}" if job.hosts else f"endpoint {endpoint}"

    distinct, counts = np.unique(listed, return_counts=True)
    for endpoint in distinct[counts > job.ranks_per_node]:
        raise InputError(
            f"{name(endpoint)} is listed twice; each rank needs its own, or set `ranks_per_node`"
            if job.ranks_per_node == 1
            else f"{name(endpoint)} is listed more than `ranks_per_node` times; raise that"
        )
    for endpoint in distinct[owners[distinct] == UNUSABLE]:
        is_live = endpoint in machine.topology.live_endpoints
        why = "has no node in the machine file" if is_live else "is on a failed switch"
        raise InputError(f"endpoint {endpoint} {why}; list another")
    for endpoint in distinct[owners[distinct] != FREE]:
        raise InputError(
            f"{name(endpoint)} overlaps jobs[{owners[endpoint]}], which was placed before; "
            "list a free one, or put this job first"
        )
    return listed
