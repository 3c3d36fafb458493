"""The live cluster's settings, nodes and partitions, as scontrol shows them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from hxalloc._network.hostlist import expand
from hxalloc._slurm.commands import ask

SlurmRecord = Mapping[str, str]
"""By scontrol's keys. Those that are unset or unlimited are left out."""

_UNSET = ("(null)", "NONE", "INFINITE", "UNLIMITED", "N/A")
_ASLEEP = "powered_down"
_NO_HINDRANCE = {"cloud", "dynamic", "dynamic_norm", "dynamic_future", _ASLEEP}
_OUT_OF_SERVICE = {"drain", "down", "fail", "inval", "invalid_reg", "maintenance", "not_responding"}


@dataclass(frozen=True)
class SlurmCluster:
    settings: SlurmRecord
    nodes: dict[str, SlurmRecord]
    partitions: dict[str, SlurmRecord]

    @property
    def release(self) -> tuple[int, int]:
        year, month = self.settings["SLURM_VERSION"].split(".")[:2]
        return int(year), int(month)

    def has(self, setting: str, word: str) -> bool:
        """Whether a setting's list holds a word."""
        return word.lower() in self.settings.get(setting, "").lower().split(",")

    def members(self, partition: str) -> set[str]:
        return self.nodes.keys() & expand(self.partitions.get(partition, {}).get("Nodes", ""))


def processors(node: SlurmRecord) -> tuple[str, str, str]:
    """The CPUs that jobs may use, the sockets, and the threads of a core."""
    return node.get("CPUEfctv") or node["CPUTot"], node["Sockets"], node["ThreadsPerCore"]


def read_cluster() -> SlurmCluster:
    settings = re.findall(r"^(\w+) *= (.*)", ask("scontrol", "show", "config"), re.MULTILINE)
    nodes, partitions = _records("NodeName", "node"), _records("PartitionName", "partition")
    return SlurmCluster(_set_values(settings), nodes, partitions)


def read_leaves(topology: str | None = None) -> list[frozenset[str]]:
    """The nodes of each leaf switch, in the default topology or a named one."""
    records = _records("SwitchName", "topology", *([topology] if topology else [])).values()
    return [frozenset(expand(each.get("Nodes", ""))) for each in records if each["Level"] == "0"]


def _records(name_key: str, *subject: str) -> dict[str, SlurmRecord]:
    lines = ask("scontrol", "--all", "--oneliner", "show", *subject).splitlines()
    pairs = (re.findall(r"(?<!\S)(\w+)=(\S*)", s) for s in lines if s.startswith(f"{name_key}="))
    return {each[0][1]: _set_values(each) for each in pairs}


def _set_values(pairs: list[tuple[str, str]]) -> SlurmRecord:
    # Free text, such as a node's Reason, comes last and may look like a key.
    values = {key: value.strip() for key, value in reversed(pairs)}
    return {key: value for key, value in values.items() if value not in _UNSET}


def is_free(state: str) -> bool:
    """States are as scontrol and sinfo's StateComplete print them: `idle+cloud+powered_down`."""
    base, *flags = state.lower().split("+")
    return base == "idle" and _NO_HINDRANCE.issuperset(flags)


def is_asleep(state: str) -> bool:
    return _ASLEEP in state.lower().split("+")


def is_out_of_service(state: str) -> bool:
    return not _OUT_OF_SERVICE.isdisjoint(state.lower().split("+"))
