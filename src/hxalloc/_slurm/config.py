"""The files that give a site its groups: a topology in both formats, and lines for slurm.conf."""

import json
import re
from collections.abc import Collection, Sequence
from hashlib import sha256

from hxalloc._network.hostlist import compress, name_order
from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import SWITCHES, Groups
from hxalloc._support.errors import InputError
from hxalloc._support.plugins import label

CONF_FILE, YAML_FILE, SETTINGS_FILE = FILES = "topology.conf", "topology.yaml", "slurm.example.conf"
SIGNATURE = "Written by hxalloc"
FORCED = "# The groups were chosen with --groups, and --update keeps them."
_SETTINGS = [
    "# Merge these into slurm.conf; where it has a list already, add to that list.",
    "TopologyPlugin=topology/tree",
    "# Ranks fill one group after another. Slurm 22.05 ignores this; 26.05 needs none.",
    "# Leave it out if your users give --contiguous, which would follow the groups too.",
    "TopologyParam=SwitchAsNodeRank",
]


def check_names(names: Collection[str], key: str) -> None:
    """Slurm's files have no quoting, so a name that would need it is refused."""
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise InputError(
                f"{name!r} cannot stand in Slurm's files; "
                f"give a {key} made of letters, digits, '.', '-' and '_'"
            )


def fingerprint(machine: Machine) -> str:
    """Of all that the trial depends on, so that the check notices any change to it."""
    facts = machine.topology.to_dict(), label(machine.routing), machine.router.model_dump()
    return sha256(f"{facts} {machine.digest}".encode()).hexdigest()[:12]


def site_files(
    machine: Machine,
    groups: Groups,
    *,
    known: Collection[str] = (),
    partitions: Sequence[str] = (),
    is_forced: bool = False,
) -> dict[str, str]:
    """The text of each file. No job can span a node that is missing, so all `known` are there."""
    stem = "switch" if groups.name == SWITCHES else groups.name.removesuffix("s")
    leaves = {f"{stem}{n}": compress(machine.names_of(e)) for n, e in enumerate(groups.leaves)}
    pods: dict[str, list[str]] = {}
    for leaf, pod in zip(leaves, groups.pods or (), strict=False):
        pods.setdefault(f"group{pod}", []).append(leaf)
    if others := {*known} - machine.nodes.keys():
        leaves["elsewhere"] = compress(sorted(others, key=name_order))
        pods |= {"outside": ["elsewhere"]} if pods else {}
    uppers = {name: compress(below) for name, below in [*pods.items(), ("top", pods or leaves)]}
    head = [f"# {SIGNATURE} for {machine.topology}, {fingerprint(machine)}.", *[FORCED] * is_forced]
    head += (f"# With topology.yaml, add Topology=hxalloc to PartitionName={p}" for p in partitions)
    texts = _conf(leaves, uppers), _yaml(leaves, uppers, not partitions), _SETTINGS
    return {name: "\n".join([*head, *lines, ""]) for name, lines in zip(FILES, texts, strict=True)}


def _conf(leaves: dict[str, str], uppers: dict[str, str]) -> list[str]:
    return [
        *(f"SwitchName={name} Nodes={hostlist}" for name, hostlist in leaves.items()),
        *(f"SwitchName={name} Switches={below}" for name, below in uppers.items()),
    ]


def _yaml(leaves: dict[str, str], uppers: dict[str, str], is_default: bool) -> list[str]:
    lines = ["---"]
    if not is_default:
        lines += [
            "# For the other partitions. If you have a topology today, put it here.",
            *("- topology: default", "  cluster_default: true", "  flat: true"),
        ]
    lines += ["- topology: hxalloc", f"  cluster_default: {json.dumps(is_default)}"]
    lines += ["  tree:", "    switches:"]
    for key, switches in (("nodes", leaves), ("children", uppers)):
        for name, below in switches.items():
            lines += [f"      - switch: {name}", f"        {key}: {json.dumps(below)}"]
    return lines
