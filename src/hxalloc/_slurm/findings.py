"""What `slurm check` reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from hxalloc._network.hostlist import compress, name_order

_LONGEST_HOSTLIST = 200


class CheckTopic(StrEnum):
    SELECT = "select"
    LEAST_LOADED = "least-loaded"
    WEIGHTS = "weights"
    POWER_SAVING = "power-saving"
    MIXED_CPUS = "mixed-cpus"
    NODES = "nodes"
    TOPOLOGY = "topology"
    FILES = "files"
    CABLES = "cables"


@dataclass(frozen=True)
class CheckFinding:
    topic: CheckTopic
    text: str
    remedy: str
    is_problem: bool = True
    """Otherwise it is a note, which leaves the exit status alone."""


def some_nodes(names: Iterable[str]) -> str:
    ordered = sorted(names, key=name_order)
    hostlist = compress(ordered)
    if len(hostlist) <= _LONGEST_HOSTLIST:
        return hostlist
    return f"{ordered[0]} and {len(ordered) - 1:,} more"
