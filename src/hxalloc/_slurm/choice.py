"""The nodes for one job: the placer's pick among the free nodes that the job may use."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hxalloc._errors import InputError
from hxalloc._files import read_text
from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._slurm.commands import listing
from hxalloc._slurm.constraints import pools
from hxalloc._slurm.options import Options, Unplaceable
from hxalloc._slurm.turnover import place_for_turnover

_LEFT_TO_SLURM = {
    "has a say in its own nodes": (
        *("nodelist", "nodefile", "contiguous", "switches", "spread-job"),
        *("reservation", "clusters"),
    ),
    "may not start now": ("hold", "begin", "dependency", "array", "test-only"),
}


@dataclass(frozen=True)
class _Node:
    name: str
    partition: str
    """With a final `*` if it is the default one."""
    cpus: int
    features: frozenset[str]


def choose_nodes(machine: Machine, options: Options) -> list[str]:
    """The nodes for a job with these options. Raises Unplaceable if Slurm should choose."""
    for reason, names in _LEFT_TO_SLURM.items():
        for name in names:
            if name in options:
                raise Unplaceable(f"a job with --{name} {reason}")
    if "nodes" not in options and "ntasks" not in options:
        raise Unplaceable("it states no size with --nodes or --ntasks")
    for pool in _pools(machine, options):
        size = _size(options, min(node.cpus for node in pool))
        if size == 1:  # it may share a node, and Slurm knows best which
            raise Unplaceable("a job of one node sends nothing through the network")
        if size <= len(pool):
            free = machine.endpoints_of(node.name for node in pool)
            return machine.names_of(np.sort(place_for_turnover(machine, free, size)))
    raise Unplaceable("too few of the machine's nodes that it may use are free now")


def _pools(machine: Machine, options: Options) -> Iterator[list[_Node]]:
    """Sets of free nodes that the job may use, partition by partition. None is empty."""
    excluded = _excluded(options.get("exclude") or "") | _claimed_nodes()
    usable = [node for node in _idle_nodes(machine) if node.name not in excluded]
    for partition in (options.get("partition") or "").split(","):
        nodes = [node for node in usable if _belongs(node, partition)]
        features = {node.name: node.features for node in nodes}
        for required in pools(options.get("constraint"), features):
            for preferred in pools(options.get("prefer"), features):
                names = required & preferred
                if names:
                    yield [node for node in nodes if node.name in names]


def _idle_nodes(machine: Machine) -> list[_Node]:
    """One entry for each partition of a node. Any flag on `idle` means that it is not free."""
    fields = ("StateComplete", "NodeList", "Partition", "CPUs", "features_act")
    rows = [row for row in listing("sinfo", fields, "--Node", "--all") if row[1] in machine.nodes]
    if not rows:
        raise Unplaceable(
            f"it has none of the machine file's nodes, such as {next(iter(machine.nodes))!r}; "
            "write `nodes` there as sinfo prints them"
        )
    return [
        _Node(name, partition, int(cpus), frozenset(features.split(",")))
        for state, name, partition, cpus, features in rows
        if state == "idle"
    ]


def _claimed_nodes() -> set[str]:
    """Nodes that are idle only until the scheduler's next pass: a new job has asked for them."""
    pending = listing("squeue", ("Reason", "ReqNodes"), "--all", "--states=PENDING")
    return {name for reason, hostlist in pending if reason == "None" for name in expand(hostlist)}


def _belongs(node: _Node, partition: str) -> bool:
    if partition:
        return node.partition.removesuffix("*") == partition
    return node.partition.endswith("*")


def _excluded(hostlist: str) -> set[str]:
    try:
        return set(expand(read_text(Path(hostlist)) if "/" in hostlist else hostlist))
    except InputError as error:
        raise Unplaceable(f"--exclude: {error}") from None


def _size(options: Options, cpus_per_node: int) -> int:
    if "nodes" in options:
        return _count(options, "nodes")
    if "overcommit" in options:
        raise Unplaceable("with --overcommit, its tasks do not tell its size")
    if "ntasks-per-node" in options:
        tasks_per_node = _count(options, "ntasks-per-node")
    else:
        cpus_per_task = _count(options, "cpus-per-task") if "cpus-per-task" in options else 1
        tasks_per_node = max(cpus_per_node // cpus_per_task, 1)
    return -(-_count(options, "ntasks") // tasks_per_node)


def _count(options: Options, name: str) -> int:
    """A number such as 64, 1k, or 64-64. Within a true range, Slurm picks the size."""
    ends = set((options[name] or "").lower().split("-"))
    text = ends.pop()
    digits = text.removesuffix("k")
    if ends or not (digits.isdecimal() and len(digits) < 10 and int(digits)):
        raise Unplaceable(f"--{name}={options[name]} is not one fixed number")
    return int(digits) * (1 if digits == text else 1024)
