"""In which partitions a job may wait for its groups, and what every node there offers.

A job that some nodes do not suit, or that Slurm steers by weight, could wait on an idle machine.
The Lua module cannot see nodes, so this is found out for it beforehand.
"""

from dataclasses import dataclass

from hxalloc._slurm.cluster import SlurmCluster, SlurmPartition


@dataclass(frozen=True)
class PartitionSurvey:
    nodes: int
    cpus: int
    """With `nodes`, it lets the module notice that the partition has changed."""
    threads: int
    task_cpus: int
    """How many of a node's CPUs a job's tasks fill; 0 if some setting makes that uncertain."""
    same_gres: bool
    same_memory: bool
    memory: int
    """That of the smallest node, in MB."""
    memory_per_cpu: int
    default_memory_fits: bool


def survey(cluster: SlurmCluster) -> dict[str, PartitionSurvey]:
    """The partitions whose nodes are all the same to Slurm, but for their memory and GRES."""
    return {
        each.name: _survey(cluster, each)
        for each in cluster.partitions
        if each.nodes
        and not (mixes_cpus(each) or mixes_weights(each) or saves_power(cluster, each))
    }


def mixes_cpus(partition: SlurmPartition) -> bool:
    return len({(node.cpus, node.sockets, node.threads) for node in partition.nodes.values()}) > 1


def mixes_weights(partition: SlurmPartition) -> bool:
    return len({node.weight for node in partition.nodes.values()}) > 1


def saves_power(cluster: SlurmCluster, partition: SlurmPartition) -> bool:
    """scontrol does not show a partition's own SuspendTime, so the program is the sign."""
    exempt = cluster.has("SuspendExcParts", partition.name)
    return "SuspendProgram" in cluster.settings and not exempt


def _limits_tasks(cluster: SlurmCluster, partition: SlurmPartition) -> bool:
    limits = {"MaxCPUsPerNode", "MaxCPUsPerSocket", "MaxMemPerCPU", "SelectTypeParameters"}
    return (
        not limits.isdisjoint(partition.settings)
        or "MaxMemPerCPU" in cluster.settings
        or cluster.has("SelectTypeParameters", "CR_ONE_TASK_PER_CORE")
        or cluster.has("AllowSpecResourcesUsage", "yes")
    )


def _survey(cluster: SlurmCluster, partition: SlurmPartition) -> PartitionSurvey:
    nodes = list(partition.nodes.values())
    memory = min(node.memory for node in nodes)
    per_cpu = memory // max(nodes[0].cpus, 1)
    limits = {"DefMemPerNode": memory, "DefMemPerCPU": per_cpu}
    defaults = partition.settings if limits.keys() & partition.settings else cluster.settings
    return PartitionSurvey(
        nodes=len(nodes),
        cpus=int(partition.settings["TotalCPUs"]),
        threads=nodes[0].threads,
        task_cpus=0 if _limits_tasks(cluster, partition) else nodes[0].cpus,
        same_gres=len({node.gres for node in nodes}) == 1,
        same_memory=len({node.memory for node in nodes}) == 1,
        memory=memory,
        memory_per_cpu=per_cpu,
        default_memory_fits=all(int(defaults.get(key, 0)) <= most for key, most in limits.items()),
    )
