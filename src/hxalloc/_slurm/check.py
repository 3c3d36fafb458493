"""The check of a live cluster: its settings and, if it is installed, our topology."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hxalloc._network.hostlist import expand, some_hosts
from hxalloc._network.machine import Machine
from hxalloc._slurm.cluster import (
    SlurmCluster,
    is_out_of_service,
    processors,
    read_cluster,
    read_leaves,
)
from hxalloc._slurm.config import fingerprint
from hxalloc._slurm.installation import Installation, read_installation
from hxalloc._slurm.old_module import REMOVAL, lines_with, slurm_folder
from hxalloc._support.errors import InputError

_UPDATE = "Run `hxalloc slurm config --update`, install its topology, and restart Slurm's daemons."
_BYPASSES = (
    ("least-loaded", "SelectTypeParameters", "CR_LLN"),
    ("least-loaded", "SchedulerParameters", "bf_busy_nodes"),
    ("topology", "TopologyParam", "Dragonfly"),
)


@dataclass(frozen=True)
class CheckFinding:
    topic: str
    text: str
    remedy: str
    is_problem: bool = True
    """Otherwise it is a note, which leaves the exit status alone."""


def findings_text(findings: list[CheckFinding]) -> str:
    lines = [
        f"{'problem' if each.is_problem else 'note'} [{each.topic}]: {each.text}\n  {each.remedy}"
        for each in sorted(findings, key=lambda each: not each.is_problem)
    ]
    problems = sum(each.is_problem for each in findings)
    return "\n".join([*lines, f"Problems found: {problems}." if problems else "No problem found."])


def check_cluster(machine: Machine, site: Path | None) -> Iterator[CheckFinding]:
    """`site` is the folder of the topology; by default, that of slurm.conf."""
    if site and not read_installation(site):
        raise InputError(f"{site}: no topology of ours is here; name the --out of `slurm config`")
    cluster = read_cluster()
    script = slurm_folder(cluster) / "job_submit.lua"
    if "lua" in cluster.settings.get("JobSubmitPlugins", "") and lines_with("hxalloc.lua", script):
        text = f"{script} still loads our old module, which can delay jobs and make them preempt."
        yield CheckFinding("files", text, REMOVAL)
    installed = read_installation(site or script.parent)
    yield from check_settings(machine, cluster, installed.partitions if installed else ())
    if installed:
        yield from _topology(machine, cluster, installed)
    else:
        text = f"{script.parent} has no topology of ours that this host can read."
        remedy = "If one is installed, run this on the controller."
        yield CheckFinding("files", text, remedy, is_problem=False)


def _topology(
    machine: Machine, cluster: SlurmCluster, installed: Installation
) -> Iterator[CheckFinding]:
    if fingerprint(machine) not in installed.topology:
        text = "The topology was chosen for other nodes, cables or routes, or by an older hxalloc."
        yield CheckFinding("files", text, _UPDATE)
    groups = {frozenset(expand(hostlist)) for hostlist in installed.leaves.values()}
    names = _governed(machine, cluster, installed.partitions)
    for topology in {cluster.partitions[name].get("Topology") for name in names}:
        leaves = read_leaves(topology)
        sharers = [n for n, each in cluster.partitions.items() if each.get("Topology") == topology]
        if not groups.issubset(leaves):
            text = f"Partition {', '.join(sharers)} does not have our groups as its leaves."
            yield CheckFinding("topology", text, _UPDATE)
        elif left_out := set[str]().union(*map(cluster.members, sharers)).difference(*leaves):
            text = f"The topology lacks {some_hosts(left_out)}, so no job can span them."
            yield CheckFinding("nodes", text, _UPDATE)


def check_settings(
    machine: Machine, cluster: SlurmCluster, only: Sequence[str] = ()
) -> Iterator[CheckFinding]:
    """`only` names the partitions that the topology is kept to."""
    if cluster.has("SelectType", "select/linear"):
        yield CheckFinding(
            "select",
            "SelectType is select/linear. With topology/tree, Slurm 24.05 and later do not start.",
            "First change to select/cons_tres, with OverSubscribe=EXCLUSIVE on the partitions.",
        )
    for topic, setting, word in _BYPASSES:
        if cluster.has(setting, word):
            text = f"{setting} has {word}, so Slurm does not keep a job to few groups."
            yield CheckFinding(topic, text, f"Take {word} out of slurm.conf.")
    yield from _nodes(machine, cluster)
    for name in _governed(machine, cluster, only):
        yield from _partition(cluster, name)


def _governed(machine: Machine, cluster: SlurmCluster, only: Sequence[str]) -> list[str]:
    return [name for name in only or cluster.partitions if cluster.members(name) & {*machine.nodes}]


def _nodes(machine: Machine, cluster: SlurmCluster) -> Iterator[CheckFinding]:
    if missing := machine.nodes.keys() - cluster.nodes:
        yield CheckFinding(
            "nodes",
            f"Only the machine file knows {some_hosts(missing)}.",
            "Write `nodes` there as sinfo prints them, and leave out hosts that run no jobs. "
            "Slurm 22.05 shows cloud nodes that are off only with PrivateData=cloud.",
        )
    if others := cluster.nodes.keys() - machine.nodes - machine.lost_nodes:
        yield CheckFinding(
            "nodes",
            f"Only Slurm knows {some_hosts(others)}.",
            "Add them to the machine file if they are on this fabric. "
            "If not, they need a switch in the topology, which `hxalloc slurm config` gives them.",
            is_problem=False,
        )
    lost = machine.lost_nodes & cluster.nodes.keys()
    if in_service := [name for name in lost if not is_out_of_service(cluster.nodes[name]["State"])]:
        yield CheckFinding(
            "nodes",
            f"Slurm may give jobs {some_hosts(in_service)}, which are lost in the machine file.",
            "Drain them, or take what works again out of `fail` and `failed_switches`.",
        )


def _partition(cluster: SlurmCluster, name: str) -> Iterator[CheckFinding]:
    nodes = [cluster.nodes[each] for each in cluster.members(name)]
    if cluster.partitions[name].get("LLN") == "YES":
        yield CheckFinding(
            "least-loaded",
            f"Partition {name} has LLN=YES, so Slurm picks nodes by load and not by the topology.",
            "Take LLN off its line in slurm.conf.",
        )
    if len(weights := sorted({int(node["Weight"]) for node in nodes})) > 1:
        yield CheckFinding(
            "weights",
            f"The nodes of partition {name} have weights from {weights[0]} to {weights[-1]}, "
            "and Slurm puts weight before topology.",
            "Give them one Weight, or split the partition.",
        )
    # scontrol does not show a partition's own SuspendTime, so the program is the sign.
    if "SuspendProgram" in cluster.settings and not cluster.has("SuspendExcParts", name):
        yield CheckFinding(
            "power-saving",
            f"Power saving may turn off nodes of partition {name}, "
            "and Slurm prefers any node that is on to a group.",
            f"Add {name} to SuspendExcParts, or accept that its jobs are placed less well.",
        )
    if len(set(map(processors, nodes))) > 1:
        yield CheckFinding(
            "mixed-cpus",
            f"The nodes of partition {name} differ in their CPUs. Any new "
            "topology changes which kind a job gets, and so perhaps how many nodes or CPUs.",
            "Give each kind a partition or, from Slurm 25.05, keep the topology to others "
            "with `hxalloc slurm config --partition`.",
        )
