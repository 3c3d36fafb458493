"""What `slurm check` reports."""

from collections.abc import Iterable
from dataclasses import dataclass

from hxalloc._network.hostlist import compress, name_order

_LONGEST_HOSTLIST = 200


@dataclass(frozen=True)
class CheckFinding:
    topic: str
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
