"""The nodes for one job: the placer's pick among the free nodes that the job may use."""

import re
from collections.abc import Iterator, Mapping, Set
from pathlib import Path

import numpy as np

from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._placement.balanced import balanced
from hxalloc._slurm.cluster import SlurmCluster, is_asleep, is_free, processors, read_cluster
from hxalloc._slurm.commands import listing
from hxalloc._slurm.forecast import Forecast
from hxalloc._slurm.guard import PATIENCE
from hxalloc._slurm.options import Options, Unplaceable
from hxalloc._support.errors import blame
from hxalloc._support.files import read_text

RACE_SECONDS = 2 * PATIENCE
"""What a job must be able to spare, in case another takes one of its nodes first."""
JITTER_SECONDS = 5
"""Of the wait that a dry run tells."""

_LEFT_TO_SLURM = {
    "has a say in its own nodes": (
        *("nodelist", "nodefile", "contiguous", "switches", "spread-job"),
        *("segment", "spread-segments", "consolidate-segments"),
        *("reservation", "clusters", "external"),
    ),
    "may not start now": ("hold", "begin", "dependency", "array", "test-only"),
    "cannot afford to lose a race": ("deadline",),
}
_WAITS_FOR_NODES = ("None", "Priority", "Resources", "Nodes")
_TERM = r"[^][()&|,*\s]+"
_GROUP = rf"(?:{_TERM}|\({_TERM}(?:[&|,]{_TERM})*\))"
_FLAT = re.compile(rf"{_GROUP}(?:[&|,]{_GROUP})*")

Features = Mapping[str, Set[str]]
"""The features of each node."""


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
        if not re.fullmatch("[0-9]{1,9}", seconds) or int(seconds) < RACE_SECONDS:
            raise Unplaceable("a job with so short an --immediate cannot afford to lose a race")
    if "nodes" in options and len(set(re.split("[-,:]", options["nodes"] or ""))) > 1:
        raise Unplaceable(f"--nodes={options['nodes']} is not one fixed number")


def choose_nodes(machine: Machine, options: Options, usual: Forecast) -> list[str]:
    """As many nodes as the job would usually get. Raises Unplaceable if Slurm should choose."""
    size = len(usual.nodes)
    if size == 1:  # it may share a node, and Slurm knows best which
        raise Unplaceable("a job of one node sends nothing through the network")
    cluster = read_cluster()
    if cluster.nodes.keys().isdisjoint(machine.nodes):
        raise Unplaceable(
            f"it has none of the machine file's nodes, such as {next(iter(machine.nodes))!r}; "
            "write `nodes` there as sinfo prints them"
        )
    excluded = options.get("exclude") or ""
    with blame("--exclude"):
        shunned = set(expand(read_text(Path(excluded)) if "/" in excluded else excluded))
    features = {
        name: set(cluster.nodes[name].get("ActiveFeatures", "").split(","))
        for name in cluster.members(usual.partition) - shunned
    }
    usable = satisfying(options.get("constraint"), features)
    usable &= satisfying(options.get("prefer"), features)
    _refuse_uncertain_size(cluster, usable, options, usual)
    _refuse_to_compete(cluster, usable, options, usual)
    states = {name: cluster.nodes[name]["State"] for name in usable & machine.nodes.keys()}
    free = [name for name, state in states.items() if is_free(state)]
    awake = [name for name in free if not is_asleep(states[name])]
    for pool in (awake, free):  # a node that has to boot would delay the start
        if size <= len(pool):
            return machine.names_of(np.sort(balanced(machine, machine.endpoints_of(pool), size)))
    raise Unplaceable("too few of the machine's nodes that it may use are free now")


def _refuse_uncertain_size(
    cluster: SlurmCluster, usable: set[str], options: Options, usual: Forecast
) -> None:
    """The forecast holds for other nodes, and for a moment later, only if the nodes are alike."""
    if len(kinds := {processors(cluster.nodes[name]) for name in usable}) > 1:
        raise Unplaceable(
            "the nodes that it may use differ in their CPUs, so our choice could change its size; "
            "keep it to one kind with --partition or --constraint"
        )
    if not usual.nodes <= usable:
        raise Unplaceable("Slurm would give it other nodes than its options seem to allow")
    terms = cluster.partitions[usual.partition]
    is_imposed = terms.get("OverSubscribe") == "EXCLUSIVE" or terms.get("Exclusive") == "NODE"
    is_exclusive = is_imposed or options.get("exclusive", "no") is None
    is_whole = kinds.pop()[0] == "1" or cluster.has("SelectType", "select/linear")
    if not ("nodes" in options or is_exclusive or is_whole):
        raise Unplaceable("it may share nodes, so its size is open; give --nodes or --exclusive")


def _refuse_to_compete(
    cluster: SlurmCluster, usable: set[str], options: Options, usual: Forecast
) -> None:
    """Tied to nodes, a job evicts whoever takes one first, and backfill cannot move it."""
    near = {name: p for name, p in cluster.partitions.items() if cluster.members(name) & usable}
    asked = {usual.partition, *(options.get("partition") or "").split(",")}
    tier = max(int(near[name]["PriorityTier"]) for name in asked & near.keys())
    modes = {each["PreemptMode"] for each in near.values() if int(each["PriorityTier"]) < tier}
    by_tier = cluster.has("PreemptType", "preempt/partition_prio") and modes - {"OFF"}
    if by_tier or cluster.has("PreemptType", "preempt/qos"):
        raise Unplaceable("it may preempt, and would evict a job that took one of its nodes first")
    pending = listing("squeue", ("Reason", "Partition"), "--all", "--states=PENDING")
    queues = {q for why, p in pending if why.startswith(_WAITS_FOR_NODES) for q in p.split(",")}
    is_hidden = cluster.has("PrivateData", "jobs") and usual.wait > JITTER_SECONDS
    if is_hidden or queues & near.keys():
        raise Unplaceable("other jobs are queued, and backfill must be free to choose its nodes")


def satisfying(constraint: str | None, features: Features) -> set[str]:
    if not constraint:
        return set(features)
    if not _FLAT.fullmatch(constraint):
        raise Unplaceable(f"the constraint {constraint!r} has brackets or counts, or is nested")
    return _evaluate(iter(re.findall(rf"{_TERM}|.", constraint)), features)


def _evaluate(tokens: Iterator[str], features: Features) -> set[str]:
    """Slurm reads from left to right: `&` binds no tighter than `|`."""
    nodes: set[str] = set()
    operator = "|"
    for token in tokens:
        if token == ")":
            break
        if token in ("&", ",", "|"):
            operator = token
            continue
        if token == "(":
            operand = _evaluate(tokens, features)
        else:
            operand = {node for node, has in features.items() if token in has}
        nodes = nodes | operand if operator == "|" else nodes & operand
    return nodes
