"""Fitting a HyperX to a graph of switches, from the cabling alone.

The lines through one switch give the sides, and the axes. Every other switch then goes to the
free position that is in line with most of its neighbours. Missing cables only take votes away.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import prod

import numpy as np

from hxalloc._network.fabric import MAX_RADIX
from hxalloc._network.hyperx import MAX_DIMENSIONS, HyperX
from hxalloc._network.paths import NO_PEER
from hxalloc._support.arrays import Flags, Floats, Ints

Neighbours = list[set[int]]
"""The neighbours of each switch."""
_Frame = tuple[int, list[list[int]]]
"""An origin, and the other switches of each line through it."""

MAX_MISSING_SHARE = 0.15
"""Any fabric is a large enough HyperX with cables missing; past this share, we call it none."""

_ROOMY_SHAPES_TRIED = 8
_TIGHT_SHAPES_TRIED = 2
_ORIGINS_SURVEYED = 256
_ORIGINS_TRIED = 8
_NOWHERE = -1


@dataclass(frozen=True)
class Fit:
    grid: HyperX
    positions: Ints
    """Each switch's id in the grid."""
    stray_switches: list[int]
    """Those for which the grid has no room. Their positions mean nothing."""
    stray_cables: list[tuple[int, int]]
    """Those between switches that the grid does not join."""
    missing_cables: int
    """Between switches that are there."""

    @property
    def missing_switches(self) -> int:
        return self.grid.switches - len(self.positions) + len(self.stray_switches)

    @property
    def strays(self) -> int:
        return len(self.stray_switches) + len(self.stray_cables)

    @property
    def flaws(self) -> int:
        return self.missing_switches + self.strays

    @property
    def is_close(self) -> bool:
        grid = self.grid
        missing = max(self.missing_cables / grid.wires, self.missing_switches / grid.switches)
        return missing <= MAX_MISSING_SHARE and self.strays <= _most_strays(grid.switches)


def _most_strays(switches: int) -> float:
    return max(min(2, switches // 4), MAX_MISSING_SHARE * switches)


def close_fits(graph: Neighbours) -> list[Fit]:
    """The grids that lack little of the graph and add little to it, the closest first."""
    found: list[Fit] = []
    for sides, frames in _frames_by_shape(graph):
        fewest_flaws = abs(prod(sides) - len(graph))
        if any(not fit.strays and fit.flaws <= fewest_flaws for fit in found):
            break
        for origin, lines in frames[:_ORIGINS_TRIED]:
            if (fit := _Layout(graph, origin, lines).complete()).is_close:
                found.append(fit)
                if fit.flaws == fewest_flaws:
                    break
    return sorted(found, key=lambda fit: (fit.flaws, fit.strays))


def _frames_by_shape(graph: Neighbours) -> list[tuple[tuple[int, ...], list[_Frame]]]:
    """What the lines through several origins suggest. Grids of the graph's size come first."""
    best_cabled = sorted(range(len(graph)), key=lambda switch: -len(graph[switch]))
    frames = defaultdict(list)
    for origin in best_cabled[:_ORIGINS_SURVEYED]:
        if lines := _lines_through(origin, graph):
            room = prod(sides := tuple(sorted(len(line) + 1 for line in lines)))
            if (1 - MAX_MISSING_SHARE) * room <= len(graph) <= room + _most_strays(room):
                frames[sides].append((origin, lines))
    nearest = sorted(frames, key=lambda sides: abs(prod(sides) - len(graph)))
    # Every failure shortens some lines, so grids that are too small must not crowd out the others.
    tried = [sides for sides in nearest if prod(sides) >= len(graph)][:_ROOMY_SHAPES_TRIED]
    tried += [sides for sides in nearest if prod(sides) < len(graph)][:_TIGHT_SHAPES_TRIED]
    return [(sides, frames[sides]) for sides in nearest if sides in tried]


def _lines_through(origin: int, graph: Neighbours) -> list[list[int]] | None:
    """The other switches of each line through the origin; None if they span no likely grid."""
    lines: list[list[int]] = []
    seen = {origin}
    for neighbour in sorted(graph[origin]):
        if neighbour in seen:
            continue
        # In a HyperX a triangle lies within a line, and a switch off it touches one of its members.
        line = {origin, neighbour} | graph[origin] & graph[neighbour]
        touches = Counter(other for member in line for other in graph[member])
        line |= {other for other, count in touches.items() if 2 * count > len(line)}
        if line & seen != {origin}:
            return None
        seen |= line
        lines.append(sorted(line - {origin}))
        too_large = prod(len(each) + 1 for each in lines) > 2 * len(graph)
        if too_large or len(lines) > MAX_DIMENSIONS or len(seen) > MAX_RADIX:
            return None
    return lines


class _Layout:
    """A grid that fills up with switches, those with the most neighbours in place going first."""

    def __init__(self, graph: Neighbours, origin: int, lines: list[list[int]]) -> None:
        self.grid = HyperX([len(line) + 1 for line in lines], 1)
        self.in_line = self.grid.peers[self.grid.peers != NO_PEER].reshape(self.grid.switches, -1)
        self.neighbours = [np.array(sorted(each), np.int64) for each in graph]
        self.positions = np.full(len(graph), _NOWHERE)
        self.is_free = np.ones(self.grid.switches, bool)
        self.voters = np.zeros(len(graph), np.int64)
        self.urgency = np.zeros(len(graph), np.int64)
        """A switch's voters, but 0 once it has been tried with those."""
        self._put(origin, 0)
        for line, stride in zip(lines, self.grid.strides, strict=True):
            for step, switch in enumerate(line, 1):
                self._put(switch, step * stride)

    def complete(self) -> Fit:
        while True:
            self._place_the_certain()
            waiting = np.flatnonzero((self.positions == _NOWHERE) & (self.voters > 0)).tolist()
            choices = [(switch, self._best_positions(switch)) for switch in waiting]
            choices = [(switch, best) for switch, best in choices if len(best)]
            if not choices:
                return self._assess()
            # The cables leave a choice, as between two switches that have both lost one.
            switch, best = min(choices, key=lambda choice: len(choice[1]))
            self._put(switch, best[0])

    def _place_the_certain(self) -> None:
        while self.urgency[switch := int(self.urgency.argmax())]:
            self.urgency[switch] = 0
            if len(best := self._best_positions(switch)) == 1:
                self._put(switch, best[0])

    def _best_positions(self, switch: int) -> Ints:
        around = self.positions[self.neighbours[switch]]
        offered = self.in_line[around[around != _NOWHERE]]
        positions, votes = np.unique(offered[self.is_free[offered]], return_counts=True)
        return np.asarray(positions[votes == votes.max(initial=0)])

    def _put(self, switch: int, position: int) -> None:
        self.positions[switch] = position
        self.is_free[position] = False
        around = self.neighbours[switch]
        waiting = around[self.positions[around] == _NOWHERE]
        self.voters[waiting] += 1
        self.urgency[switch], self.urgency[waiting] = 0, self.voters[waiting]

    def _placed_cables(self) -> tuple[Ints, Flags]:
        """The cables between switches that have a position, and whether the grid has each."""
        ones = np.repeat(np.arange(len(self.neighbours)), list(map(len, self.neighbours)))
        cables = np.column_stack([ones, np.concatenate(self.neighbours)])
        is_placed = (self.positions[cables] != _NOWHERE).all(axis=1)
        cables = cables[(cables[:, 0] < cables[:, 1]) & is_placed]
        return cables, self.grid.distance(*self.positions[cables].T) == 1

    def _assess(self) -> Fit:
        cables, belongs = self._placed_cables()
        # A switch from outside the grid may have taken the position of one that is off.
        wrong = np.bincount(cables[~belongs].ravel(), minlength=len(self.positions))
        degrees = np.bincount(cables.ravel(), minlength=len(self.positions))
        if (is_intruder := (wrong > 0) & (2 * wrong >= degrees)).any():
            self.is_free[self.positions[is_intruder]] = True
            self.positions[is_intruder] = _NOWHERE
            cables, belongs = self._placed_cables()
        expected = np.count_nonzero(~self.is_free[self.in_line[~self.is_free]]) // 2
        return Fit(
            self.grid,
            self.positions,
            stray_switches=np.flatnonzero(self.positions == _NOWHERE).tolist(),
            stray_cables=[(one, other) for one, other in cables[~belongs].tolist()],
            missing_cables=int(expected - belongs.sum()),
        )


def sides_along(grid: HyperX, cables: Ints) -> Ints:
    """The dimension of each cable."""
    low, high = map(grid.coordinates, cables.T)
    return np.asarray((low != high).argmax(axis=1))


def renumber(grid: HyperX, in_name_order: Ints) -> tuple[tuple[int, ...], Ints]:
    """The sides, and a new id for each position, under which these positions best ascend.

    Cabling fixes neither the order of the dimensions nor that of the lines; node names do.
    """
    ranks = np.full(grid.switches, np.nan)
    ranks[in_name_order] = np.arange(len(in_name_order))
    # In row-major order, the more significant a coordinate, the less often it changes.
    changes = np.count_nonzero(np.diff(grid.coordinates(in_name_order), axis=0), axis=0)
    axes = sorted(range(grid.dimensions), key=lambda axis: (changes[axis], -grid.sides[axis]))
    orders = [_order_along(axis, ranks.reshape(grid.sides)) for axis in range(grid.dimensions)]
    old_ids = np.arange(grid.switches).reshape(grid.sides)[np.ix_(*orders)].transpose(axes)
    return old_ids.shape, np.argsort(old_ids.ravel())


def _order_along(axis: int, ranks: Floats) -> list[int]:
    """One coordinate's values. They are compared line by line, so empty switches mislead nobody."""
    layers = np.moveaxis(ranks, axis, 0).reshape(ranks.shape[axis], -1)
    lines_won = np.array([(layer < layers).sum(axis=1) for layer in layers])
    precedes = lines_won > lines_won.T
    ahead = precedes.sum(axis=0)
    left = np.argsort(np.nan_to_num(layers, nan=np.inf).min(axis=1), kind="stable").tolist()
    order = []
    while left:
        first = left.pop(int(ahead[left].argmin()))
        ahead -= precedes[first]
        order.append(first)
    return order
