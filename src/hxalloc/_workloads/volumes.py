"""How many bytes a job's ranks send to each other in all, whenever they do."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from hxalloc._arrays import Floats, Ints
from hxalloc._errors import InputError
from hxalloc._workloads.pattern import Steps, to_groups, to_peers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_PAIRS = 1 << 25
_CLIQUE_EDGES = 1 << 22


class Clique(NamedTuple):
    """Ranks of which each sends as much to every other."""

    ranks: Ints
    bytes: float


@dataclass(frozen=True)
class Volumes:
    """A pair may appear several times. Random traffic counts with its mean."""

    ranks: int
    sources: Ints
    destinations: Ints
    bytes: Floats
    cliques: list[Clique]

    @classmethod
    def of(cls, steps: Steps, ranks: int) -> Self:
        direct = steps[to_peers(steps)]
        leading = steps[to_groups(steps) & (steps["rank"] == steps["peer"])]
        cliques = [
            Clique(first + stride * np.arange(span), size * runs / (span - 1))
            for first, stride, span, size, runs in leading[
                ["peer", "stride", "span", "bytes", "runs"]
            ].tolist()
        ]
        ends = direct["rank"].astype(np.int64), direct["peer"].astype(np.int64)
        return cls(ranks, *ends, direct["bytes"] * direct["runs"], cliques)

    @property
    def pairs(self) -> int:
        return len(self.bytes) + sum(len(clique.ranks) ** 2 for clique in self.cliques)

    def matrix(self) -> "csr_array[np.float64]":
        """With a row for each source."""
        from scipy.sparse import csr_array

        if self.pairs > MAX_PAIRS:
            raise InputError(
                f"{self.pairs:,} pairs of ranks talk, past the limit of {MAX_PAIRS:,} for a "
                "traffic matrix; use fewer ranks"
            )
        parts = [(self.sources, self.destinations, self.bytes)]
        for members, size in self.cliques:
            one, other = np.nonzero(~np.eye(len(members), dtype=bool))
            parts.append((members[one], members[other], np.full(len(one), size)))
        sources, destinations, sizes = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((sizes, (sources, destinations)), (self.ranks, self.ranks))

    def graph(self) -> "csr_array[np.float64]":
        """The bytes between two ranks, both ways, as far as they bear on who should be close.

        A clique of all ranks does not. In very large ones, a sample of the pairs stands for all.
        """
        from scipy.sparse import csr_array

        cliques = [clique for clique in self.cliques if len(clique.ranks) < self.ranks]
        degree = max(_CLIQUE_EDGES // max(sum(len(clique.ranks) for clique in cliques), 1), 2)
        parts = [(self.sources, self.destinations, self.bytes)]
        for members, size in cliques:
            shifts = np.arange(1, min(len(members), degree + 1))
            others = members[(np.arange(len(members))[:, None] + shifts) % len(members)].ravel()
            weight = size * (len(members) - 1) / len(shifts)
            parts.append((members.repeat(len(shifts)), others, np.full(len(others), weight)))
        sources, destinations, sizes = map(np.concatenate, zip(*parts, strict=True))
        one_way = csr_array((sizes, (sources, destinations)), (self.ranks, self.ranks))
        return csr_array(one_way + one_way.T)
