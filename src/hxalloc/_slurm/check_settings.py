"""The settings of a live cluster that would break or defeat the site rules."""

from collections.abc import Iterator, Sequence

from hxalloc._network.machine import Machine
from hxalloc._slurm.cluster import SlurmCluster, SlurmPartition
from hxalloc._slurm.findings import CheckFinding, CheckTopic, some_nodes
from hxalloc._slurm.survey import mixes_cpus, mixes_weights, saves_power


def check_settings(
    machine: Machine, cluster: SlurmCluster, only: Sequence[str] = ()
) -> Iterator[CheckFinding]:
    """`only` names the partitions that the rules are kept to."""
    yield from _selection(cluster)
    yield from check_nodes(machine, cluster)
    for partition in governed_partitions(machine, cluster, only):
        yield from _partition(machine, cluster, partition)


def governed_partitions(
    machine: Machine, cluster: SlurmCluster, only: Sequence[str]
) -> list[SlurmPartition]:
    return [
        each
        for each in cluster.partitions
        if (each.name in only or not only) and not each.nodes.keys().isdisjoint(machine.nodes)
    ]


def _selection(cluster: SlurmCluster) -> Iterator[CheckFinding]:
    if cluster.has("SelectType", "select/linear"):
        yield CheckFinding(
            CheckTopic.SELECT,
            "SelectType is select/linear. With topology/tree, Slurm 24.05 and later do not start.",
            "First change to select/cons_tres, with OverSubscribe=EXCLUSIVE on the partitions.",
        )
    for setting, word in (
        ("SelectTypeParameters", "CR_LLN"),
        ("SchedulerParameters", "bf_busy_nodes"),
    ):
        if cluster.has(setting, word):
            yield CheckFinding(
                CheckTopic.LEAST_LOADED,
                f"{setting} has {word}, so Slurm picks nodes by load and not by the topology.",
                f"Take {word} out of slurm.conf.",
            )
    if cluster.has("TopologyParam", "Dragonfly"):
        yield CheckFinding(
            CheckTopic.TOPOLOGY,
            "TopologyParam has Dragonfly, so Slurm spreads a large job over all the groups.",
            "Take Dragonfly out of slurm.conf.",
        )
    if cluster.has("TopologyParam", "SwitchAsNodeRank") and cluster.release > (22, 5):
        yield CheckFinding(
            CheckTopic.TOPOLOGY,
            "With SwitchAsNodeRank, --contiguous means adjacent along the groups, "
            "and a partition with part of the machine may refuse such a job.",
            "If your users give --contiguous, take SwitchAsNodeRank out of slurm.conf.",
            is_problem=False,
        )
    if cluster.has("TopologyParam", "RouteTree") or cluster.has("RoutePlugin", "route/topology"):
        yield CheckFinding(
            CheckTopic.TOPOLOGY,
            "Slurm forwards its own messages along the topology, and so along the groups.",
            "If that is unwanted, take RouteTree or RoutePlugin out of slurm.conf.",
            is_problem=False,
        )


def check_nodes(machine: Machine, cluster: SlurmCluster) -> Iterator[CheckFinding]:
    if missing := machine.nodes.keys() - cluster.nodes:
        yield CheckFinding(
            CheckTopic.NODES,
            f"Only the machine file knows {some_nodes(missing)}.",
            "Write `nodes` there as sinfo prints them, and leave out hosts that run no jobs. "
            "Slurm 22.05 shows cloud nodes that are off only with PrivateData=cloud.",
        )
    if others := cluster.nodes.keys() - machine.nodes - machine.lost_nodes:
        yield CheckFinding(
            CheckTopic.NODES,
            f"Only Slurm knows {some_nodes(others)}.",
            "Add them to the machine file if they are on this fabric. "
            "If not, they need a switch in the topology, which `hxalloc slurm config` gives them.",
            is_problem=False,
        )
    if in_service := machine.lost_nodes & cluster.in_service:
        yield CheckFinding(
            CheckTopic.NODES,
            f"Slurm may give jobs {some_nodes(in_service)}, whose switch the machine file has "
            "as failed.",
            "Drain them, or take the switch out of failed_switches.",
        )


def _partition(
    machine: Machine, cluster: SlurmCluster, partition: SlurmPartition
) -> Iterator[CheckFinding]:
    name = partition.name
    if others := partition.nodes.keys() - machine.nodes - machine.lost_nodes:
        yield CheckFinding(
            CheckTopic.NODES,
            f"Partition {name} also has {some_nodes(others)}, outside the machine file, "
            "so no job there waits for groups.",
            "Add them to the machine file, or give them a partition of their own.",
        )
    if partition.settings.get("LLN") == "YES":
        yield CheckFinding(
            CheckTopic.LEAST_LOADED,
            f"Partition {name} has LLN=YES, so Slurm picks nodes by load and not by the topology.",
            "Take LLN off its line in slurm.conf.",
        )
    if mixes_weights(partition):
        weights = sorted({node.weight for node in partition.nodes.values()})
        yield CheckFinding(
            CheckTopic.WEIGHTS,
            f"The nodes of partition {name} have weights from {weights[0]} to {weights[-1]}, "
            "and Slurm puts weight before topology.",
            "Give them one Weight, or split the partition.",
        )
    if saves_power(cluster, partition):
        yield CheckFinding(
            CheckTopic.POWER_SAVING,
            f"Power saving may turn off nodes of partition {name}, "
            "and Slurm prefers any node that is on to a group.",
            f"Add {name} to SuspendExcParts, or accept that its jobs are placed less well.",
        )
    if mixes_cpus(partition):
        yield CheckFinding(
            CheckTopic.MIXED_CPUS,
            f"The nodes of partition {name} differ in their CPUs. No job there waits, but any new "
            "topology changes which kind a job gets, and so perhaps how many nodes or CPUs.",
            "Give each kind a partition or, from Slurm 25.05, keep the rules to others "
            "with `hxalloc slurm config --partition`.",
        )
