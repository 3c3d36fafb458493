"""How much a job's ranks send in all, whenever they do."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.errors import InputError
from hxalloc._workloads.exchanges import Rule
from hxalloc._workloads.script import Passage, Script
from hxalloc._workloads.steps import Steps, to_groups, to_peers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_PAIRS = 1 << 25
_CLIQUE_EDGES = 1 << 22


class Clique(NamedTuple):
    """Ranks of which each sends as much to every other."""

    ranks: Ints
    bytes: float
    phase: int
    """The cliques of one phase do not overlap."""


@dataclass(frozen=True)
class Volumes:
    """A pair may appear several times. Random traffic counts with its mean."""

    ranks: int
    sources: Ints
    destinations: Ints
    bytes: Floats
    cliques: list[Clique]

    @classmethod
    def of(cls, script: Script) -> Self:
        steps = script.steps
        direct, spread = steps[to_peers(steps)], steps[to_groups(steps)]
        parts = [(direct["rank"], direct["peer"], direct["bytes"] * direct["runs"])]
        cliques = _cliques(script, spread, spread["bytes"] / (spread["group_size"] - 1))
        # A collective may come back to its partners, as an all-reduce does.
        alike: dict[tuple[int, ...], tuple[Passage, float]] = {}
        for passage in script.passages():
            exchange, own = passage.exchange, passage.steps
            if exchange["rule"] == Rule.SWEEP:
                cliques += _cliques(script, own, exchange["bytes"])
                continue
            key = own["tag"][0], exchange["rule"], exchange["distance"]
            before = alike[key][1] if key in alike else 0
            alike[key] = passage, before + exchange["bytes"] * exchange["messages"]
        for passage, size in alike.values():
            own, peers = passage.steps, script.partners(passage, 0, True)
            sends = peers >= 0
            parts.append((own["rank"][sends], peers[sends], size * own["runs"][sends]))
        sources, destinations, sizes = map(np.concatenate, zip(*parts, strict=True))
        ends = sources.astype(np.int64), destinations.astype(np.int64, copy=False)
        return cls(script.ranks, *ends, sizes, _merged(cliques))

    @property
    def pairs(self) -> int:
        return len(self.bytes) + sum(len(clique.ranks) ** 2 for clique in self.cliques)

    def matrix(self) -> "csr_array[np.float64]":
        """With a row for each source."""
        if self.pairs > MAX_PAIRS:
            raise InputError(
                f"{self.pairs:,} pairs of ranks talk, past the limit of {MAX_PAIRS:,} for a "
                "traffic matrix; use fewer ranks"
            )
        return self._matrix_with(self.cliques, degree=self.ranks)

    def graph(self) -> "csr_array[np.float64]":
        """The bytes between two ranks, both ways, as far as they bear on who should be close.

        A clique of all ranks does not. In very large ones, a sample of the pairs stands for all.
        """
        cliques = [clique for clique in self.cliques if len(clique.ranks) < self.ranks]
        degree = max(_CLIQUE_EDGES // max(sum(len(clique.ranks) for clique in cliques), 1), 2)
        one_way = self._matrix_with(cliques, degree)
        return one_way + one_way.T

    def _matrix_with(self, cliques: list[Clique], degree: int) -> "csr_array[np.float64]":
        """A clique's member sends all its bytes to at most `degree` others."""
        from scipy.sparse import csr_array

        parts = [(self.sources, self.destinations, self.bytes)]
        for members, size, _ in cliques:
            shifts = np.arange(1, min(len(members), degree + 1))
            others = members[(np.arange(len(members))[:, None] + shifts) % len(members)].ravel()
            weight = size * (len(members) - 1) / len(shifts)
            parts.append((members.repeat(len(shifts)), others, np.full(len(others), weight)))
        sources, destinations, sizes = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((sizes, (sources, destinations)), (self.ranks, self.ranks))


def _cliques(script: Script, steps: Steps, pair_bytes: Floats) -> list[Clique]:
    leads = steps["member"] == 0
    rows = steps[leads][["peer", "group_size", "scope"]].tolist()
    sizes = (pair_bytes * steps["runs"])[leads].tolist()
    return [
        Clique(script.members[first : first + count], size, scope)
        for (first, count, scope), size in zip(rows, sizes, strict=True)
    ]


def _merged(cliques: list[Clique]) -> list[Clique]:
    """A recorded program has an all-to-all of its own for each time that it ran one."""
    merged: dict[tuple[bytes, int], Clique] = {}
    for clique in cliques:
        key = clique.ranks.tobytes(), clique.phase
        before = merged[key].bytes if key in merged else 0
        merged[key] = clique._replace(bytes=before + clique.bytes)
    return list(merged.values())
