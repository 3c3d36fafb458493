"""The settings of a live cluster that would break or defeat our topology."""

from collections.abc import Iterator, Sequence

from hxalloc._network.machine import Machine
from hxalloc._slurm.cluster import SlurmCluster, processors
from hxalloc._slurm.findings import CheckFinding, some_nodes
from hxalloc._slurm.states import is_out_of_service

_BYPASSES = (
    ("least-loaded", "SelectTypeParameters", "CR_LLN"),
    ("least-loaded", "SchedulerParameters", "bf_busy_nodes"),
    ("topology", "TopologyParam", "Dragonfly"),
)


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
    for name in governed_partitions(machine, cluster, only):
        yield from _partition(cluster, name)


def governed_partitions(machine: Machine, cluster: SlurmCluster, only: Sequence[str]) -> list[str]:
    return [name for name in only or cluster.partitions if cluster.members(name) & {*machine.nodes}]


def _nodes(machine: Machine, cluster: SlurmCluster) -> Iterator[CheckFinding]:
    if missing := machine.nodes.keys() - cluster.nodes:
        yield CheckFinding(
            "nodes",
            f"Only the machine file knows {some_nodes(missing)}.",
            "Write `nodes` there as sinfo prints them, and leave out hosts that run no jobs. "
            "Slurm 22.05 shows cloud nodes that are off only with PrivateData=cloud.",
        )
    if others := cluster.nodes.keys() - machine.nodes - machine.lost_nodes:
        yield CheckFinding(
            "nodes",
            f"Only Slurm knows {some_nodes(others)}.",
            "Add them to the machine file if they are on this fabric. "
            "If not, they need a switch in the topology, which `hxalloc slurm config` gives them.",
            is_problem=False,
        )
    lost = machine.lost_nodes & cluster.nodes.keys()
    if in_service := [name for name in lost if not is_out_of_service(cluster.nodes[name]["State"])]:
        yield CheckFinding(
            "nodes",
            f"Slurm may give jobs {some_nodes(in_service)}, whose switch the machine file has "
            "as failed.",
            "Drain them, or take the switch out of failed_switches.",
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
