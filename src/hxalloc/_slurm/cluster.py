"""The live cluster's settings, nodes and partitions, as scontrol shows them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from hxalloc._network.hostlist import expand
from hxalloc._slurm.commands import SlurmError, ask, run_command
from hxalloc._slurm.states import is_out_of_service

_PING_SECONDS = 15
_UNSET = ("(null)", "NONE", "INFINITE", "UNLIMITED", "N/A")


@dataclass(frozen=True)
class NodeHardware:
    cpus: int
    """Those that jobs may use."""
    sockets: int
    threads: int
    memory: int
    gres: str
    weight: int


@dataclass(frozen=True)
class SlurmPartition:
    name: str
    nodes: dict[str, NodeHardware]
    settings: Mapping[str, str]


@dataclass(frozen=True)
class SlurmCluster:
    settings: Mapping[str, str]
    """Here and in a partition, those that are unset or unlimited are left out."""
    nodes: dict[str, NodeHardware]
    partitions: list[SlurmPartition]
    in_service: frozenset[str]
    """The nodes that are neither drained nor down."""

    @property
    def release(self) -> tuple[int, int]:
        year, month = self.settings["SLURM_VERSION"].split(".")[:2]
        return int(year), int(month)

    def has(self, setting: str, word: str) -> bool:
        """Whether a setting's list holds a word."""
        return word.lower() in self.settings.get(setting, "").lower().split(",")


def controller_answers() -> bool:
    try:
        return " is UP" in run_command(["scontrol", "ping"], timeout=_PING_SECONDS).stdout
    except SlurmError:
        return False


def read_settings() -> dict[str, str]:
    text = ask("scontrol", "show", "config")
    return _set_values(re.findall(r"^(\w+) *= (.*)", text, re.MULTILINE))


def read_cluster() -> SlurmCluster:
    settings = read_settings()
    records = {record["NodeName"]: record for record in _records("NodeName", "node")}
    nodes = {name: _hardware(record) for name, record in records.items()}
    in_service = (name for name, r in records.items() if not is_out_of_service(r["State"].lower()))
    partitions = [
        SlurmPartition(
            record["PartitionName"],
            {name: nodes[name] for name in expand(record.get("Nodes", "")) if name in nodes},
            record,
        )
        for record in _records("PartitionName", "partition")
    ]
    return SlurmCluster(settings, nodes, partitions, frozenset(in_service))


def read_leaves(topology: str | None = None) -> list[frozenset[str]]:
    """The nodes of each leaf switch, in the default topology or a named one."""
    records = _records("SwitchName", "topology", *([topology] if topology else []))
    return [frozenset(expand(each.get("Nodes", ""))) for each in records if each["Level"] == "0"]


def _records(first_key: str, *subject: str) -> list[dict[str, str]]:
    lines = ask("scontrol", "--all", "--oneliner", "show", *subject).splitlines()
    return [
        _set_values(re.findall(r"(?<!\S)(\w+)=(\S*)", line))
        for line in lines
        if line.startswith(f"{first_key}=")
    ]


def _set_values(pairs: list[tuple[str, str]]) -> dict[str, str]:
    # Free text, such as a node's Reason, comes last and may look like a key.
    values = {key: value.strip() for key, value in reversed(pairs)}
    return {key: v for key, v in values.items() if key.endswith("Name") or v not in _UNSET}


def _hardware(node: Mapping[str, str]) -> NodeHardware:
    return NodeHardware(
        cpus=int(node.get("CPUEfctv") or node["CPUTot"]),
        sockets=int(node["Sockets"]),
        threads=int(node["ThreadsPerCore"]),
        memory=int(node["RealMemory"]) - int(node.get("MemSpecLimit", 0)),
        gres=re.sub(r"\(S:[^)]*\)", "", node.get("Gres", "")),  # the sockets come with slurmd
        weight=int(node["Weight"]),
    )
