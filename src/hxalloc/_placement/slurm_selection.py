"""Which nodes Slurm's cons_tres gives a job of whole nodes, with and without a topology.

Either way it takes the roomiest sets of free nodes whole, and the rest from the set that fits it
best. With topology/tree a set is a leaf. Without, it is a run of consecutive names.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from hxalloc._network.hostlist import name_order
from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import Groups
from hxalloc._support.arrays import Flags, Ints

RECENT_SLURM = (24, 11)
"""From this release on, ranks follow the leaves, and a job keeps to its pod less strictly."""


class Selection:
    """Without `is_recent` it is that of Slurm 22.05, where ranks follow the nodes' names."""

    def __init__(
        self, machine: Machine, groups: Groups | None = None, *, is_recent: bool = False
    ) -> None:
        self._by_name = machine.endpoints_of(sorted(machine.nodes, key=name_order))
        place = np.zeros(machine.topology.endpoints, np.int64)
        place[self._by_name] = np.arange(len(self._by_name))
        self._leaves = [np.sort(place[leaf]) for leaf in groups.leaves] if groups else []
        self._pods = groups.pods if groups else None
        self._is_recent = is_recent

    def pick(self, is_free: Flags, size: int) -> Ints:
        """In rank order. `is_free` has a flag for every endpoint, and the job fits."""
        sets = self._free_sets(is_free[self._by_name])
        room = {index: len(each) for index, each in enumerate(sets) if len(each)}
        at_first = dict(room)
        taken: dict[int, Ints] = {}
        while size:
            if self._pods:
                counted = room if self._is_recent else at_first
                best = self._nearest_fit(room, size, self._pods, counted, taken)
            else:
                best = min(room, key=lambda each: _misfit(room[each], size))
            taken[best] = sets[best][:size]
            size -= len(taken[best])
            del room[best]
        places = np.concatenate([taken[index] for index in sorted(taken)])
        return self._by_name[places if self._is_recent else np.sort(places)]

    def _free_sets(self, is_free: Flags) -> list[Ints]:
        if self._leaves:
            return [leaf[is_free[leaf]] for leaf in self._leaves]
        free = np.flatnonzero(is_free)
        return np.split(free, np.flatnonzero(np.diff(free) > 1) + 1)

    def _nearest_fit(
        self,
        room: dict[int, int],
        size: int,
        pods: list[int],
        counted: dict[int, int],
        taken: Iterable[int],
    ) -> int:
        """Slurm goes through the leaves once, and keeps the better of each two.

        Two that are both too small go by their pods. The pod with most of the job is nearest.
        """
        in_pod = np.bincount([pods[leaf] for leaf in counted], list(counted.values())).tolist()
        used = Counter(pods[leaf] for leaf in taken)
        best, *others = room
        for leaf in others:
            ours, theirs = room[leaf], room[best]
            if max(ours, theirs) < size and pods[leaf] != pods[best]:
                ours, theirs = in_pod[pods[leaf]], in_pod[pods[best]]
            misfit, to_beat = _misfit(ours, size), _misfit(theirs, size)
            is_enough = ours >= size if self._is_recent else misfit <= to_beat
            nearer = used[pods[leaf]] - used[pods[best]]
            if (nearer > 0 and is_enough) or (nearer == 0 and misfit < to_beat):
                best = leaf
        return best


def _misfit(room: int, size: int) -> tuple[bool, int]:
    return room < size, abs(room - size)
