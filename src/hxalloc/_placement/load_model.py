"""The search's cheap score: how a job strains the links in each round. It only ranks placements.

A round's strain is the load on its busiest link or node. A search cannot climb a maximum, so it
gets a smooth cost as well, in which every overloaded link counts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hxalloc._placement.link_table import LinkTable
from hxalloc._placement.rounds import Rounds
from hxalloc._support.arrays import Floats, Ints

CLEAR_GUESS = 1.075
"""The gain that a score must promise to be believed."""

_HOP_PACKETS = 1 / 8
"""What a hop weighs, in packets, when a rank waits for it."""
_HOP_SHARE = 0.005
"""Each hop also costs this part of a round, as it is in the way of other jobs."""
_LIMIT, _PAST_LIMIT = 1.06, 4
"""Beyond so many times its strain on the reference, a workload counts so many times more."""
_MINIMAL, _DEROUTING = (1.0, 1.0), (0.5, 0.3)
"""The load that a link bears without harm, and what any more costs. A routing that deroutes dodges
most of an overload, but at a small price."""


class Loaded(NamedTuple):
    """One placement. `cells` and `loads` have a column for each flow; a cell is a round's link."""

    cells: Ints
    loads: Floats
    peaks: Floats
    """For each round, the load on its busiest link."""
    overload: Floats
    """For each round, the sum of its links' penalties."""
    hops: Floats
    """For each round, the sum of its links' loads."""
    slowdown: float
    """Of its slowest node."""


@dataclass
class LoadModel:
    table: LinkTable
    rounds: Rounds
    reference: Loaded | None = None
    """A placement that no workload should fall behind."""

    def __post_init__(self) -> None:
        self.forwarding = self.table.forwarding
        self._harmless, self._slope = _DEROUTING if self.forwarding.deroutes else _MINIMAL

    @property
    def cell_count(self) -> int:
        return len(self.rounds.packets) * self.table.size

    def crossings(self, flows: Ints | slice, sources: Ints, targets: Ints) -> tuple[Ints, Floats]:
        """The cells that some flows load, and by how much, if they run between these endpoints."""
        table, rounds = self.table, self.rounds
        pairs = table.rows[sources] + table.columns[targets]
        cells = table.links.take(pairs, axis=1) + rounds.round[flows] * table.size
        return cells, table.shares.take(pairs, axis=1) * rounds.load[flows]

    def load(self, seats: Ints) -> tuple[Loaded, Floats]:
        """With each node on its endpoint. The load of every cell comes too."""
        rounds, count = self.rounds, len(self.rounds.packets)
        cells, loads = self.crossings(slice(None), seats[rounds.source], seats[rounds.target])
        by_cell = np.asarray(np.bincount(cells.ravel(), loads.ravel(), self.cell_count), float)
        by_round = by_cell.reshape(count, self.table.size)
        overload = self.penalty(by_round).sum(axis=1)
        peaks, slowdown = by_round.max(axis=1), float(self.forwarding.nodes.slowdown[seats].max())
        return Loaded(cells, loads, peaks, overload, by_round.sum(axis=1), slowdown), by_cell

    def weigh(self, seats: Ints) -> Loaded:
        """Like `load`, but quicker, as flows that take the same paths are merged first."""
        merged = self.rounds.merged(self.table.rows[seats], self.table.columns[seats])
        return replace(self, rounds=merged).load(seats)[0]

    def penalty(self, loads: Floats) -> Floats:
        excess = np.maximum(loads - self._harmless, 0)
        excess *= excess
        return excess * excess

    def strains(self, loaded: Loaded) -> Floats:
        """Of each workload."""
        least = (loaded.slowdown - 1) / self._slope  # no deroute dodges an adapter
        return self._strains(np.maximum(loaded.peaks - self._harmless, least), loaded.hops)

    def against(self, seats: Ints) -> Self:
        """With this placement as the `reference`."""
        return replace(self, reference=self.weigh(seats))

    def rate(self, seats: Ints) -> float:
        return self.score(self.weigh(seats))

    def strain(self, seats: Ints) -> float:
        """Of the only workload."""
        return float(self.strains(self.weigh(seats))[0].round(4)) + 1e-9

    def score(self, loaded: Loaded) -> float:
        """The mean logarithm of the workloads' strains, which is what counts in the end."""
        limits = None if self.reference is None else self.strains(self.reference)
        return float(_mean_log(self.strains(loaded), limits))

    def cost(self, overload: Floats, hops: Floats) -> Floats:
        """The smooth stand-in for `score`. Rounds run along the last axis."""
        return _mean_log(self._smooth_strains(overload, hops), self._smooth_limits)

    @cached_property
    def _smooth_limits(self) -> Floats | None:
        known = self.reference
        return None if known is None else self._smooth_strains(known.overload, known.hops)

    def _smooth_strains(self, overload: Floats, hops: Floats) -> Floats:
        # The constant keeps the root from magnifying rounding errors.
        return self._strains(np.sqrt(np.sqrt(np.maximum(overload, 0) + 1e-6)), hops)

    def _strains(self, excess: Floats, hops: Floats) -> Floats:
        by_round = self.rounds.packets * (1 + self._slope * excess) + self._hop_cost * hops
        return np.asarray(by_round @ self._membership + 1e-9)

    @cached_property
    def _hop_cost(self) -> Floats:
        rounds = self.rounds
        each = rounds.waits * _HOP_PACKETS + rounds.packets * _HOP_SHARE
        return each / np.maximum(rounds.volume, 1)

    @cached_property
    def _membership(self) -> Floats:
        workload = self.rounds.workload
        return np.asarray(workload[:, None] == np.arange(workload.max(initial=0) + 1), float)


def _mean_log(strains: Floats, limits: Floats | None) -> Floats:
    logs = np.log(strains)
    if limits is not None:
        logs += _PAST_LIMIT * np.maximum(logs - np.log(limits * _LIMIT), 0)
    # Rounded, so that the last bits of a processor's arithmetic decide nothing.
    return np.asarray(logs.mean(axis=-1).round(7))
