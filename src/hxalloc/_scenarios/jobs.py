"""From a scenario's job tables to jobs whose ranks have endpoints."""

from dataclasses import replace

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._errors import InputError, blame
from hxalloc._network.machine import Machine
from hxalloc._placement.mappings import in_blocks, map_ranks
from hxalloc._placement.ranks import Ranks, script_for
from hxalloc._placement.strategies import allocate
from hxalloc._plugins import label
from hxalloc._scenarios.schema import Job, Scenario
from hxalloc._seeds import Stream, generator
from hxalloc._simulation.job import PlacedJob
from hxalloc._units import parse_seconds
from hxalloc._workloads.schema import MAX_PAUSE

_FREE, _UNUSABLE = -1, -2


def place_jobs(scenario: Scenario, machine: Machine) -> list[PlacedJob]:
    """Place the jobs in the order written: first their nodes, then their ranks on those."""
    owners = np.full(machine.topology.endpoints, _UNUSABLE)
    owners[machine.endpoints] = _FREE
    placed: list[PlacedJob] = []
    for table, job in enumerate(scenario.jobs):
        with blame(f"jobs[{table}].ranks"):
            _check_room(job, int((owners == _FREE).sum()), machine)
        with blame(f"jobs[{table}].{'hosts' if job.hosts else 'endpoints'}"):
            listed = _listed(job, owners, machine)
        for replica in range(job.replicas):
            free = np.flatnonzero(owners == _FREE)
            with blame(f"jobs[{table}].strategy"):
                nodes = _pick(job, machine, free, scenario.seed) if listed is None else listed
            with blame(f"jobs[{table}].ranks"):
                slots = in_blocks(nodes, job.ranks_per_node, job.size)
            with blame(f"jobs[{table}].workload"):
                rng = generator(scenario.seed, Stream.PATTERN, len(placed))
                script = script_for(machine, job.workload, len(slots), job.ranks_per_node, rng)
            with blame(f"jobs[{table}].mapping"):
                ranks = Ranks(script, job.ranks_per_node)
                offered = (
                    free if job.strategy == "balanced" and job.mapping == "optimized" else None
                )
                endpoints, remark = map_ranks(
                    job.mapping, machine, slots, ranks, scenario.seed, len(placed), free=offered
                )
            owners[nodes if offered is None else endpoints] = table
            strategy = None if job.strategy is None else label(job.strategy)
            name = job.name or strategy or f"job {table}"
            name += f" #{replica}" if job.replicas > 1 else ""
            with blame(f"jobs[{table}].start"):
                placed.append(
                    _started(PlacedJob(name, strategy, endpoints, script, remark), job, machine)
                )
    return placed


def _started(placed: PlacedJob, job: Job, machine: Machine) -> PlacedJob:
    if isinstance(job.start, int):
        return replace(placed, start=job.start)
    cycles = parse_seconds(job.start) / machine.units.cycle_seconds
    if cycles > MAX_PAUSE:
        raise InputError(f"that is past the limit of {MAX_PAUSE:.0e} cycles; start sooner")
    return replace(placed, start=round(cycles), script=replace(placed.script, is_timed=True))


def _pick(job: Job, machine: Machine, free: Ints, seed: int) -> Ints:
    if job.strategy is None or job.nodes is None:
        return free
    # Every job sees the same generator, so that a random strategy is one order of the machine.
    return allocate(job.strategy, machine, free, job.nodes, generator(seed, Stream.PLACEMENT))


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
    for endpoint in distinct[owners[distinct] == _UNUSABLE]:
        is_live = endpoint in machine.topology.live_endpoints
        why = "has no node in the machine file" if is_live else "is on a failed switch"
        raise InputError(f"endpoint {endpoint} {why}; list another")
    for endpoint in distinct[owners[distinct] != _FREE]:
        raise InputError(
            f"{name(endpoint)} overlaps jobs[{owners[endpoint]}], which was placed before; "
            "list a free one, or put this job first"
        )
    return listed
