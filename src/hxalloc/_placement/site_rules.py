"""The site-wide rules as data, and a model of what Slurm does with them.

Slurm is told that each group of switches, usually a diagonal, is one leaf switch of a tree. It then
packs every job into as few groups as it can, and `--switches=COUNT@TIME` lets a job wait for that,
but only for so long: drained nodes can delay a job by `max_wait`, and never block it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hxalloc._arrays import Ints
from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import DEFAULT_GROUPING, cut

DEFAULT_MAX_WAIT = 300
"""Seconds. Slurm allows no more until the site raises `max_switch_wait`."""


@dataclass(frozen=True, eq=False)
class SiteRules:
    grouping: str
    groups: tuple[Ints, ...]
    """The endpoints of each group that have a node, ascending. None is empty."""
    smallest_job: int
    """Smaller jobs fit on one switch, and never wait for a group."""
    max_wait: float
    """Seconds from submission after which a job takes any free nodes."""

    @property
    def nodes(self) -> int:
        return sum(map(len, self.groups))

    def most_groups(self, size: int) -> int | None:
        """How many groups a job may touch until `max_wait` is over. None for any number.

        However unevenly the nodes are spread, the largest so many groups hold the job.
        """
        if size < self.smallest_job:
            return None
        count = len(self.groups)
        each, spare = divmod(self.nodes, count)
        return next((n for n in range(1, count) if n * each + min(n, spare) >= size), None)

    def pick(self, is_free: NDArray[np.bool_], size: int, waited: float = 0) -> Ints | None:
        """The endpoints that Slurm gives a job now, ascending, or None if the job has to wait.

        `is_free` has one flag per endpoint; `waited` is the seconds since submission.
        Slurm takes the emptiest groups whole, and the rest from the one that fits it best.
        """
        free = [group[is_free[group]] for group in self.groups]
        if sum(map(len, free)) < size:
            return None
        parts = []
        missing = size
        while missing:
            counts = [len(nodes) for nodes in free]
            best = min((count for count in counts if count >= missing), default=max(counts))
            parts.append(free.pop(counts.index(best))[:missing])
            missing -= len(parts[-1])
        most = self.most_groups(size) if waited < self.max_wait else None
        return None if most is not None and len(parts) > most else np.sort(np.concatenate(parts))


def site_rules(
    machine: Machine, *, max_wait: float = DEFAULT_MAX_WAIT, grouping: str = DEFAULT_GROUPING
) -> SiteRules:
    return SiteRules(grouping, cut(machine, grouping), machine.topology.concentration + 1, max_wait)
