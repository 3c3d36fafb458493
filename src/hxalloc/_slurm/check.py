"""The check of a live cluster: its settings and, if it is installed, our topology."""

from collections.abc import Iterator
from pathlib import Path

from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._slurm.check_settings import check_settings, governed_partitions
from hxalloc._slurm.cluster import SlurmCluster, read_cluster, read_leaves
from hxalloc._slurm.config import fingerprint
from hxalloc._slurm.findings import CheckFinding, some_nodes
from hxalloc._slurm.installation import Installation, read_installation
from hxalloc._slurm.old_module import REMOVAL, lines_with, slurm_folder
from hxalloc._support.errors import InputError

_UPDATE = "Run `hxalloc slurm config --update`, install its topology, and restart Slurm's daemons."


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
    names = governed_partitions(machine, cluster, installed.partitions)
    for topology in {cluster.partitions[name].get("Topology") for name in names}:
        leaves = read_leaves(topology)
        sharers = [n for n, each in cluster.partitions.items() if each.get("Topology") == topology]
        if not groups.issubset(leaves):
            text = f"Partition {', '.join(sharers)} does not have our groups as its leaves."
            yield CheckFinding("topology", text, _UPDATE)
        elif left_out := set[str]().union(*map(cluster.members, sharers)).difference(*leaves):
            text = f"The topology lacks {some_nodes(left_out)}, so no job can span them."
            yield CheckFinding("nodes", text, _UPDATE)
