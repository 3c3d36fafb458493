"""The files that give a whole site the rules: a topology, a Lua module, and how to call it."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Literal

from hxalloc._errors import InputError, blame, unknown
from hxalloc._network.hostlist import compress, name_order
from hxalloc._network.machine import Machine
from hxalloc._placement.site_rules import DEFAULT_MAX_WAIT, SiteRules
from hxalloc._plugins import label
from hxalloc._slurm.cluster import SlurmCluster
from hxalloc._slurm.survey import survey

Mode = Literal["on", "log", "off"]

LONGEST_MAX_WAIT = 7 * 24 * 3600
MODULE_FILE, MODE_FILE = "hxalloc.lua", "hxalloc.mode"
SIGNATURE = "Written by hxalloc"
TOPOLOGY_NAME = "hxalloc"

_LEAVES_COUNT_CPUS_FROM = (24, 11)
_RANKS_FOLLOW_LEAVES_FROM = (26, 5)
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]+")


def check_names(machine: Machine) -> None:
    """Slurm's files have no quoting, so a name that would need it is refused."""
    for name in (*machine.nodes, *sorted(machine.lost_nodes)):
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(
                f"nodes: {name!r} cannot stand in Slurm's files; "
                "use its NodeName, made of letters, digits, '.', '-' and '_'"
            )


def check_partitions(names: Sequence[str], cluster: SlurmCluster | None) -> None:
    with blame("--partition"):
        for name in names:
            if not _PLAIN_NAME.fullmatch(name):
                raise InputError(
                    f"{name!r} cannot stand in Slurm's files; "
                    "give a PartitionName made of letters, digits, '.', '-' and '_'"
                )
            if cluster and name not in (known := [each.name for each in cluster.partitions]):
                raise unknown("partition", name, known)


def site_files(
    machine: Machine,
    rules: SiteRules,
    folder: Path,
    mode: Mode,
    *,
    cluster: SlurmCluster | None = None,
    partitions: Sequence[str] = (),
) -> dict[Path, str]:
    """The text of each file. With `partitions`, the rules hold for those alone."""
    if not 0 <= rules.max_wait <= LONGEST_MAX_WAIT:
        raise InputError(f"--max-wait must be from 0 to {LONGEST_MAX_WAIT:,} seconds, a week")
    leaves = _leaves(machine, rules, cluster)
    return {
        folder / "topology.conf": _topology_conf(machine, leaves),
        folder / "topology.yaml": _topology_yaml(machine, leaves, is_default=not partitions),
        folder / MODULE_FILE: _module(machine, rules, cluster, partitions),
        folder / MODE_FILE: f"{mode}\n",
        folder / "job_submit.example.lua": _caller(folder.absolute() / MODULE_FILE),
        folder / "slurm.example.conf": _settings(rules, cluster, partitions),
    }


def _leaves(machine: Machine, rules: SiteRules, cluster: SlurmCluster | None) -> dict[str, str]:
    leaves = {
        f"{rules.grouping.removesuffix('s')}{number}": compress(machine.names_of(group))
        for number, group in enumerate(rules.groups)
    }
    if others := (cluster.nodes.keys() if cluster else machine.lost_nodes) - machine.nodes.keys():
        leaves["elsewhere"] = compress(sorted(others, key=name_order))
    return leaves


def _topology_comment(machine: Machine) -> list[str]:
    return [
        f"# {SIGNATURE} for a HyperX of {machine.topology}.",
        "# Each leaf is not a real switch, but a group of switches.",
        "# Add switches for any other nodes: Slurm runs no job across nodes that are not here.",
    ]


def _topology_conf(machine: Machine, leaves: dict[str, str]) -> str:
    lines = [
        *_topology_comment(machine),
        *(f"SwitchName={leaf} Nodes={hostlist}" for leaf, hostlist in leaves.items()),
        f"SwitchName=hyperx Switches={compress(leaves)}",
    ]
    return "\n".join(lines) + "\n"


def _topology_yaml(machine: Machine, leaves: dict[str, str], *, is_default: bool) -> str:
    lines = [*_topology_comment(machine), "---"]
    if not is_default:
        lines += [
            "# For the other partitions. If you have a topology today, put it here.",
            *("- topology: default", "  cluster_default: true", "  flat: true"),
        ]
    lines += [
        f"- topology: {TOPOLOGY_NAME}",
        f"  cluster_default: {json.dumps(is_default)}",
        *("  tree:", "    switches:"),
    ]
    for leaf, hostlist in leaves.items():
        lines += [f"      - switch: {leaf}", f"        nodes: {json.dumps(hostlist)}"]
    lines += ["      - switch: hyperx", f"        children: {json.dumps(compress(leaves))}"]
    return "\n".join(lines) + "\n"


def _module(
    machine: Machine, rules: SiteRules, cluster: SlurmCluster | None, partitions: Sequence[str]
) -> str:
    only = ", ".join(f"[{_lua_string(name)}] = true" for name in partitions)
    is_old = not cluster or cluster.release < _LEAVES_COUNT_CPUS_FROM
    head = f"""\
-- {SIGNATURE}. Lets a job wait, for a limited time, until it fits in the fewest groups.
-- It needs the topology that was written with it.
-- The file hxalloc.mode beside this one holds one word: on, log (change no job) or off.

local MAX_WAIT = {rules.max_wait:.0f} -- seconds; Slurm cuts it down to its own max_switch_wait
local SMALLEST_JOB = {rules.smallest_job} -- nodes; smaller jobs never wait
local GROUPING = "{rules.grouping}" -- chosen for the machine {_fingerprint(machine)}
local GROUPS = {len(rules.groups)}
local HOSTLIST = "{compress(machine.nodes)}"
local LOST = "{compress(sorted(machine.lost_nodes, key=name_order))}" -- on failed switches
local LEAVES_IGNORE_CPUS = {json.dumps(is_old)} -- whether Slurm picks a leaf by its nodes alone
local ONLY = {f"{{ {only} }}" if only else "nil"} -- the partitions that the rules are kept to
-- The partitions in which a wait does no harm, or nil if no controller could be asked.
local SURVEY = {_lua_survey(cluster) if cluster else "nil"}

"""
    return head + files(__package__).joinpath(MODULE_FILE).read_text(encoding="utf-8")


def _fingerprint(machine: Machine) -> str:
    """Of all that the trial depends on, so that the check notices any change to it."""
    facts = machine.topology.to_dict(), label(machine.routing), machine.router.model_dump()
    return sha256(f"{facts} {machine.digest}".encode()).hexdigest()[:12]


def _lua_survey(cluster: SlurmCluster) -> str:
    lines = ["{"]
    for name, surveyed in sorted(survey(cluster).items()):
        fields = ", ".join(f"{key} = {json.dumps(v)}" for key, v in asdict(surveyed).items())
        lines.append(f"    [{_lua_string(name)}] = {{ {fields} }},")
    return "\n".join([*lines, "}"])


def _caller(module: Path) -> str:
    return f"""\
-- Add the marked lines to your job_submit.lua. If you have none, this file can be it.

local hxalloc_found, hxalloc = pcall(dofile, {_lua_string(module)}) -- add
if not hxalloc_found then slurm.log_info("hxalloc: %s", tostring(hxalloc)) end -- add

function slurm_job_submit(job_desc, part_list, submit_uid)
    if hxalloc_found then hxalloc.apply(job_desc, part_list) end -- add, after your own rules
    return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
    return slurm.SUCCESS
end
"""


def _lua_string(text: str | Path) -> str:
    escaped = re.sub(rb"[^\w/.-]", lambda match: b"\\%03d" % match[0][0], os.fsencode(text))
    return f'"{escaped.decode()}"'


def _settings(rules: SiteRules, cluster: SlurmCluster | None, partitions: Sequence[str]) -> str:
    lines = [
        "# Merge these into slurm.conf; where it has a list already, add to that list.",
        "TopologyPlugin=topology/tree",
        "JobSubmitPlugins=lua",
    ]
    if rules.max_wait > DEFAULT_MAX_WAIT:
        lines.append(f"SchedulerParameters=max_switch_wait={rules.max_wait:.0f}")
    if not (cluster and cluster.release >= _RANKS_FOLLOW_LEAVES_FROM):
        lines += [
            "# Ranks fill one group after another. Slurm 22.05 ignores this; 26.05 needs none.",
            "# Leave it out if your users give --contiguous, which would follow the groups too.",
            "TopologyParam=SwitchAsNodeRank",
        ]
    lines += (
        f"# With topology.yaml, add Topology={TOPOLOGY_NAME} to the line PartitionName={name}"
        for name in partitions
    )
    return "\n".join(lines) + "\n"
