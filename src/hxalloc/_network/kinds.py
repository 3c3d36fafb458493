"""The fabrics without coordinates: fat trees, Dragonflies, and any graph."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import isqrt, prod
from typing import Any

import numpy as np

from hxalloc._network.fabric import MAX_RADIX, Cable, Fabric, port_table
from hxalloc._network.paths import MAX_SWITCHES, Peers
from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.errors import InputError

_WIDEST_ROW = 32


class _SearchedFabric(Fabric):
    def _check_size(self) -> None:
        self._check_limit("switches", self.switches, MAX_SWITCHES)
        self._check_limit("ports per switch", self.concentration, MAX_RADIX)
        super()._check_size()


@dataclass(frozen=True)
class FatTree(_SearchedFabric):
    """Step i up gives each upper switch `children[i]` below it, and each lower `parents[i]` above.

    Switches are numbered level by level from the leaves, and pod by pod within a level.
    """

    kind = "fat-tree"
    children: tuple[int, ...]
    parents: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.children) != len(self.parents):
            raise InputError(
                f"`children` has {len(self.children)} entries and `parents` {len(self.parents)}; "
                "give both one for each step up the tree, such as [8] and [4]"
            )
        super().__post_init__()

    @cached_property
    def _levels(self) -> list[range]:
        steps = range(len(self.children) + 1)
        sizes = (prod(self.children[step:]) * prod(self.parents[:step]) for step in steps)
        return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @property
    def switches(self) -> int:
        return self._levels[-1].stop

    @property
    def radix(self) -> int:
        down, up = (self.concentration, *self.children), (*self.parents, 0)
        return max(map(sum, zip(down, up, strict=True)))

    @cached_property
    def endpoint_counts(self) -> Ints:
        return np.where(np.arange(self.switches) < self._levels[0].stop, self.concentration, 0)

    def _cabling(self) -> Peers:
        cables = []
        for step, (lower, upper) in enumerate(pairwise(self._levels)):
            in_pod, parents = prod(self.parents[:step]), self.parents[step]
            pod, place, parent = np.indices((len(lower) // in_pod, in_pod, parents)).reshape(3, -1)
            above = (pod // self.children[step] * in_pod + place) * parents + parent
            cables.append(np.c_[lower.start + pod * in_pod + place, upper.start + above])
        return port_table(self.switches, np.concatenate(cables))

    def _cable_classes(self) -> tuple[list[str], Ints]:
        lower = np.minimum(self._built_peers, np.arange(self.switches)[:, None])
        steps = np.searchsorted([level.stop for level in self._levels], lower, side="right")
        return [f"step {step + 1} up" for step in range(len(self.parents))], steps

    def _shape(self) -> dict[str, Any]:
        steps = {"children": list(self.children), "parents": list(self.parents)}
        return {**steps, "concentration": self.concentration}

    def _describe(self) -> str:
        levels = " + ".join(f"{level.stop - level.start:,}" for level in self._levels)
        return f"a fat tree of {levels} switches with concentration {self.concentration}"

    def rows(self) -> list[tuple[str, range]]:
        """The top level first."""
        width = max(_WIDEST_ROW, 1 << isqrt(self.switches).bit_length())
        titles = ["leaves ", *(f"level {n} " for n in range(2, len(self._levels))), "spines "]
        return [
            row
            for title, level in reversed(list(zip(titles, self._levels, strict=True)))
            for row in self._wrapped(level, width, title)
        ]


@dataclass(frozen=True)
class Dragonfly(_SearchedFabric):
    """Fully connected groups, with one cable between every two groups."""

    kind = "dragonfly"
    group_size: int
    global_cables: int
    """Of each switch."""

    @property
    def groups(self) -> int:
        return self.group_size * self.global_cables + 1

    @property
    def switches(self) -> int:
        return self.groups * self.group_size

    @property
    def radix(self) -> int:
        return self.concentration + self.group_size - 1 + self.global_cables

    def _cabling(self) -> Peers:
        size, each, groups = self.group_size, self.global_cables, self.groups
        within = np.arange(groups)[:, None, None] * size + np.column_stack(np.triu_indices(size, 1))
        # Cable k of a group is cable `groups - 2 - k` of the group that is k + 1 further on.
        lower, upper = np.triu_indices(groups, 1)
        cable = upper - lower - 1
        between = np.c_[lower * size + cable // each, upper * size + (groups - 2 - cable) // each]
        return port_table(self.switches, np.concatenate([within.reshape(-1, 2), between]))

    def _cable_classes(self) -> tuple[list[str], Ints]:
        groups = np.arange(self.switches)[:, None] // self.group_size
        return ["local cables", "global ones"], 1 * (self._built_peers // self.group_size != groups)

    def _shape(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("group_size", "global_cables", "concentration")}

    def _describe(self) -> str:
        return (
            f"a Dragonfly of {self.groups:,} groups of {self.group_size:,} switches "
            f"with concentration {self.concentration}"
        )

    def rows(self) -> list[tuple[str, range]]:
        rows = self._wrapped(range(self.switches), self.group_size)
        return [(f"group {group}: {ids}", switches) for group, (ids, switches) in enumerate(rows)]


@dataclass(frozen=True)
class Graph(_SearchedFabric):
    """Any switches and cables. Make one with `Graph.of`."""

    kind = "graph"
    built_cables: tuple[Cable, ...]
    counts: tuple[int, ...]
    """Endpoints on each switch."""
    wide_cables: tuple[tuple[int, int, float], ...] = ()
    """Two switches, the lower first, and how many cables each one between them stands for."""

    @classmethod
    def of(cls, cables: tuple[Cable, ...], counts: tuple[int, ...]) -> "Graph":
        if not any(counts):
            raise InputError("`endpoints` are all 0; give the count on each switch, like [4, 4, 0]")
        for low, high in cables:
            if low == high:
                raise InputError(f"`cables` joins switch {low} to itself; remove that pair")
            if high >= len(counts):
                raise InputError(
                    f"`cables` names switch {high}, but `endpoints` has a count only for "
                    f"switches 0 to {len(counts) - 1}; add a 0 for each switch without endpoints"
                )
        return cls(cables, counts, concentration=max(counts))

    @property
    def switches(self) -> int:
        return len(self.counts)

    @cached_property
    def _ends(self) -> Ints:
        return np.array(self.built_cables, np.int64).reshape(-1, 2)

    @property
    def radix(self) -> int:
        return int((np.bincount(self._ends.ravel(), minlength=self.switches) + self.counts).max())

    @cached_property
    def endpoint_counts(self) -> Ints:
        return np.array(self.counts)

    def _cabling(self) -> Peers:
        return port_table(self.switches, self._ends)

    def _port_widths(self) -> Floats:
        widths = super()._port_widths()
        for low, high, width in self.wide_cables:
            for here, there in ((low, high), (high, low)):
                widths[here, self._built_peers[here] == there] = width
        return widths

    @property
    def has_own_speeds(self) -> bool:
        return super().has_own_speeds or bool(self.wide_cables)

    def _shape(self) -> dict[str, Any]:
        wide = {"wide_cables": list(map(list, self.wide_cables))} if self.wide_cables else {}
        return {"cables": self._ends.tolist(), "endpoints": list(self.counts), **wide}

    def _describe(self) -> str:
        cables = len(self.built_cables)
        switches = f"{self.switches:,} switch{'es' * (self.switches != 1)}"
        return f"a graph of {switches} and {cables:,} cable{'s' * (cables != 1)}"
