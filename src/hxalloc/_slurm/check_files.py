"""Whether the installed rules are whole, loaded, and what `slurm config` would write today."""

from collections.abc import Iterator
from shlex import quote

from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import DEFAULT_GROUPING, grouping_names
from hxalloc._placement.site_rules import SiteRules, site_rules
from hxalloc._slurm.check_settings import governed_partitions
from hxalloc._slurm.cluster import SlurmCluster, read_leaves
from hxalloc._slurm.config import MODE_FILE, MODULE_FILE, TOPOLOGY_NAME, site_files
from hxalloc._slurm.findings import CheckFinding, CheckTopic, some_nodes
from hxalloc._slurm.installation import Installation, beside_slurm_conf, loaded_folder, longest_wait


def check_files(
    machine: Machine, cluster: SlurmCluster, installed: Installation
) -> Iterator[CheckFinding]:
    suits = installed.grouping in grouping_names(machine)
    grouping = installed.grouping if suits else DEFAULT_GROUPING
    rules = site_rules(machine, max_wait=installed.max_wait, grouping=grouping)
    folder = installed.folder
    update = f"hxalloc slurm config MACHINE --out {quote(str(folder))} --update"
    due = site_files(machine, rules, folder, "on", cluster=cluster, partitions=installed.partitions)
    if installed.module != due[folder / MODULE_FILE]:
        yield CheckFinding(
            CheckTopic.FILES,
            f"{folder / MODULE_FILE} is out of date: it was written for other nodes, cables, "
            "routes or partitions, without a controller to ask, or by another hxalloc.",
            f"Run `{update}`, and restart slurmctld.",
        )
    if installed.mode != "on":
        yield CheckFinding(
            CheckTopic.FILES,
            f"{folder / MODE_FILE} says {installed.mode or 'none of on, log and off'}, "
            "so no job waits for groups.",
            "Write on there to let them.",
            is_problem=installed.mode is None,
        )
    yield from _loading(cluster, installed)
    yield from _topology(machine, rules, cluster, installed, update)


def _loading(cluster: SlurmCluster, installed: Installation) -> Iterator[CheckFinding]:
    if "lua" not in cluster.settings.get("JobSubmitPlugins", ""):
        yield CheckFinding(
            CheckTopic.FILES,
            "JobSubmitPlugins lacks lua, so the module is never called.",
            "Merge slurm.example.conf into slurm.conf, and restart slurmctld.",
        )
    script = beside_slurm_conf(cluster.settings, "job_submit.lua")
    loaded = loaded_folder(cluster.settings)
    if loaded is None or loaded.resolve() != installed.folder.resolve():
        yield CheckFinding(
            CheckTopic.FILES,
            f"{script} does not load {installed.folder / MODULE_FILE}, or cannot be read here.",
            "Copy the marked lines of job_submit.example.lua into it, and check on the controller.",
        )
    if (longest := longest_wait(cluster.settings)) < installed.max_wait:
        yield CheckFinding(
            CheckTopic.FILES,
            f"Slurm cuts the wait of {installed.max_wait:,} s down to {longest:,} s.",
            f"Add max_switch_wait={installed.max_wait} to SchedulerParameters.",
        )


def _topology(
    machine: Machine, rules: SiteRules, cluster: SlurmCluster, installed: Installation, update: str
) -> Iterator[CheckFinding]:
    groups = {frozenset(machine.names_of(each)) for each in rules.groups}
    partitions = governed_partitions(machine, cluster, installed.partitions)
    for topology in dict.fromkeys(each.settings.get("Topology") for each in partitions):
        users = [each for each in partitions if each.settings.get("Topology") == topology]
        leaves = read_leaves(topology)
        if not groups.issubset(leaves):
            yield CheckFinding(
                CheckTopic.TOPOLOGY,
                f"The topology of partition {', '.join(each.name for each in users)} does not have "
                "the machine's groups as its leaves. With mode on, jobs may wait in vain.",
                f"Run `{update}`, install its topology.conf or topology.yaml "
                f"(Topology={TOPOLOGY_NAME}), and restart Slurm's daemons.",
                # A trial with the Lua lines alone is one of the ways to start.
                is_problem=installed.mode == "on" or bool(groups.intersection(leaves)),
            )
            continue
        sharers = (p for p in cluster.partitions if p.settings.get("Topology") == topology)
        if left_out := {name for each in sharers for name in each.nodes}.difference(*leaves):
            yield CheckFinding(
                CheckTopic.NODES,
                f"The topology lacks {some_nodes(left_out)}, so no job can span them.",
                f"Run `{update}`, install the topology again, and restart Slurm's daemons.",
            )
