"""A twin of the machine, on which plain Slurm places the same jobs at the same times.

A job's speed-up is its estimated time on the twin over that on the machine itself, each beside the
jobs that run there when it starts. The simulated moments compare the same two machines.
"""

from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from hxalloc._arrays import Flags, Ints
from hxalloc._placement.slurm_selection import Selection
from hxalloc._replay.estimate import Estimator, JobLoads

_NO_ROOM: Ints = np.empty(0, np.int64)


class Pair(NamedTuple):
    """One job on both machines."""

    plain: Ints
    """Empty if the twin has no room. Only a real log, whose jobs shared nodes, has such jobs."""
    held: Ints
    traffic: tuple[JobLoads, JobLoads] | None
    """On the machine and on the twin. None if the job is not estimated."""


class Twin:
    def __init__(self, has_node: Flags, slurm: Selection, estimator: Estimator) -> None:
        self._slurm = slurm
        self._is_free, self._estimator = has_node.copy(), estimator
        self._loads = np.zeros((2, estimator.links))
        self._running: list[tuple[float, int, Pair]] = []
        self._order = count()

    def advance(self, time: float) -> None:
        while self._running and self._running[0][0] <= time:
            pair = heappop(self._running)[2]
            self._is_free[pair.held] = True
            self._add_traffic(pair, -1)

    def start(self, endpoints: Ints, *, lasts: bool, is_estimated: bool) -> Pair:
        if np.count_nonzero(self._is_free) < len(endpoints):
            return Pair(_NO_ROOM, _NO_ROOM, None)
        plain = self._slurm.pick(self._is_free, len(endpoints))
        traffic = None
        if is_estimated:
            ours, theirs = map(self._estimator.traffic, (endpoints, plain))
            traffic = (ours, theirs) if ours and theirs else None
        pair = Pair(plain, plain if lasts else _NO_ROOM, traffic)
        self._is_free[pair.held] = False
        self._add_traffic(pair, 1)
        return pair

    def speedup(self, pair: Pair) -> float:
        if pair.traffic is None:
            return 1.0
        ours, theirs = map(self._estimator.time, pair.traffic, self._loads)
        return theirs / ours

    def end_at(self, time: float, pair: Pair) -> None:
        heappush(self._running, (time, next(self._order), pair))

    def _add_traffic(self, pair: Pair, sign: int) -> None:
        for loads, traffic in zip(self._loads, pair.traffic or (), strict=False):
            loads[traffic.links] += sign * traffic.mean
