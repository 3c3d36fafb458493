"""The nodes for one job: the placer's pick among the free nodes that the job may use."""

import re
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
from hxalloc._slurm.forecast import Forecast
from hxalloc._slurm.guard import PATIENCE
from hxalloc._slurm.options import Options, Unplaceable
from hxalloc._slurm.states import is_asleep, is_free
from hxalloc._slurm.turnover import place_for_turnover

_LEFT_TO_SLURM = {
    "has a say in its own nodes": (
        *("nodelist", "nodefile", "contiguous", "switches", "spread-job"),
        *("segment", "spread-segments", "consolidate-segments"),
        *("reservation", "clusters", "external"),
    ),
    "may not start now": ("hold", "begin", "dependency", "array", "test-only"),
    "cannot afford to lose a race": ("deadline",),
}
_ASKS_FOR_FITTINGS = re.compile("^mem(-per|$)|gpu|gres|tres")


@dataclass(frozen=True)
class _Node:
    """A node as one of its partitions offers it."""

    name: str
    partition: str
    state: str
    features: frozenset[str]
    fittings: tuple[str, str]
    """Memory and GRES."""
    processors: tuple[str, ...]
    """All that decides how many CPUs a job gets here."""


def refuse_unsuited(options: Options) -> None:
    """Raise Unplaceable if the options alone show that Slurm should choose."""
    for reason, names in _LEFT_TO_SLURM.items():
        for name in names:
            if name in options:
                raise Unplaceable(f"a job with --{name} {reason}")
    if (options.get("distribution") or "").lower().startswith("a"):
        raise Unplaceable("a job with --distribution=arbitrary has a say in its own nodes")
    if "immediate" in options:
        seconds = options["immediate"] or ""
        if not re.fullmatch("[0-9]{1,9}", seconds) or int(seconds) < 2 * PATIENCE:
            raise Unplaceable("a job with so short an --immediate cannot afford to lose a race")
    if "overcommit" in options and "nodes" not in options:
        raise Unplaceable("with --overcommit, its tasks do not tell its size")
    if "nodes" in options and len(set(re.split("[-,:]", options["nodes"] or ""))) > 1:
        raise Unplaceable(f"--nodes={options['nodes']} is not one fixed number")


def choose_nodes(machine: Machine, options: Options, usual: Forecast) -> list[str]:
    """As many nodes as the job would usually get. Raises Unplaceable if Slurm should choose."""
    size = len(usual.nodes)
    if size == 1:  # it may share a node, and Slurm knows best which
        raise Unplaceable("a job of one node sends nothing through the network")
    nodes = _slurms_nodes(machine)
    excluded = _excluded(options.get("exclude") or "")
    allowed = list(_pools([each for each in nodes if each.name not in excluded], options, usual))
    _refuse_uncertain_size([node for pool in allowed for node in pool], options, usual)
    claimed = _claimed_nodes()
    free = [
        [n for n in pool if is_free(n.state) and n.name in machine.nodes and n.name not in claimed]
        for pool in allowed
    ]
    awake = [[node for node in pool if not is_asleep(node.state)] for pool in free]
    for pool in (*awake, *free):  # a node that has to boot would delay the start
        if size <= len(pool):
            endpoints = machine.endpoints_of(node.name for node in pool)
            return machine.names_of(np.sort(place_for_turnover(machine, endpoints, size)))
    raise Unplaceable("too few of the machine's nodes that it may use are free now")


def _pools(nodes: list[_Node], options: Options, usual: Forecast) -> Iterator[list[_Node]]:
    """Sets of nodes that the job may use, partition by partition."""
    asked = (options.get("partition") or "").split(",")
    others = asked if usual.partition in asked else []  # else the site has routed the job
    for partition in dict.fromkeys([usual.partition, *others]):
        members = [node for node in nodes if node.partition == partition]
        features = {node.name: node.features for node in members}
        for required in pools(options.get("constraint"), features):
            for preferred in pools(options.get("prefer"), features):
                names = required & preferred
                yield [node for node in members if node.name in names]


def _refuse_uncertain_size(allowed: list[_Node], options: Options, usual: Forecast) -> None:
    """The forecast holds for other nodes, and for a moment later, only if the nodes are alike."""
    if len({node.processors for node in allowed}) > 1:
        raise Unplaceable(
            "the nodes that it may use differ in their CPUs, so our choice could change its size; "
            "keep it to one kind with --partition or --constraint"
        )
    if not usual.nodes <= {node.name for node in allowed}:
        raise Unplaceable("Slurm would give it other nodes than its options seem to allow")
    if "nodes" in options:
        return
    if any(map(_ASKS_FOR_FITTINGS.search, options)) and len({n.fittings for n in allowed}) > 1:
        raise Unplaceable("its size depends on the memory or GPUs of its nodes; give --nodes")
    is_exclusive = options.get("exclusive", "no") is None or "EXCLUSIVE" in allowed[0].processors
    if not is_exclusive and any(node.state.startswith("mixed") for node in allowed):
        raise Unplaceable("it may share nodes that are in use, so its size is open; give --nodes")


def _slurms_nodes(machine: Machine) -> list[_Node]:
    fields = ("NodeList", "PartitionName", "StateComplete", "features_act", "Memory", "Gres")
    processors = ("CPUs", "SocketCoreThread", "OverSubscribe", "MaxCPUsPerNode")
    rows = listing("sinfo", (*fields, *processors), "--Node", "--all")
    if not any(row[0] in machine.nodes for row in rows):
        raise Unplaceable(
            f"it has none of the machine file's nodes, such as {next(iter(machine.nodes))!r}; "
            "write `nodes` there as sinfo prints them"
        )
    return [
        _Node(name, partition, state, frozenset(features.split(",")), (memory, gres), tuple(rest))
        for name, partition, state, features, memory, gres, *rest in rows
    ]


def _claimed_nodes() -> set[str]:
    """Nodes that are idle only until the scheduler's next pass: a new job has asked for them."""
    pending = listing("squeue", ("Reason", "ReqNodes"), "--all", "--states=PENDING")
    return {name for reason, hostlist in pending if reason == "None" for name in expand(hostlist)}


def _excluded(hostlist: str) -> set[str]:
    try:
        return set(expand(read_text(Path(hostlist)) if "/" in hostlist else hostlist))
    except InputError as error:
        raise Unplaceable(f"--exclude: {error}") from None
