"""What the placer minimises: smooth stand-ins for the peak link load.

A job is a grid that holds its share of each switch, from 0 to 1. A cost is a sum of loads raised
to a high power, so the peak dominates, yet easing any other busy link still counts.
"""

from math import prod
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hxalloc._arrays import Floats
from hxalloc._metrics.routes import lines_of
from hxalloc._network.hyperx import HyperX

POWER = 16

_GROWS, _ADDS_LINK = np.array([[0.0, 1, 1], [0, 0, 1]])[:, :, None, None]
_DETOUR = 2
"""Traffic that meets a failed cable lands on a link that is about as busy already."""


def _live_links(machine: HyperX) -> list[NDArray[np.bool_]]:
    """For each dimension, which (line, from, to) links exist."""
    ends = machine.severed
    low, high = machine.coordinates(ends[:, 0]), machine.coordinates(ends[:, 1])
    links = []
    for axis, side in enumerate(machine.sides):
        grid = np.broadcast_to(~np.eye(side, dtype=bool), (machine.switches // side, side, side))
        here = low[:, axis] != high[:, axis]
        if here.any():
            grid = grid.copy()
            ids = lines_of(np.arange(machine.switches).reshape(machine.sides), axis)
            line = np.argsort(ids, axis=None)[ends[here, 0]] // side
            grid[line, low[here, axis], high[here, axis]] = False
            grid[line, high[here, axis], low[here, axis]] = False
        links.append(grid)
    return links


class Congestion(Protocol):
    def changes(self, job: Floats, share: float) -> Floats:
        """For each switch, how the cost changes if `share` (perhaps negative) is added there.

        Exact among whole switches. Next to a partial one, it may be too high.
        """

    def score(self, job: Floats) -> tuple[float, float]:
        """The peak load and the cost."""


class AdaptiveCongestion:
    """Loads when traffic balances itself, estimated for each two coordinates of a dimension.

    All traffic between two such coordinates crosses on a link that joins them. In 2D, that link
    must touch one of the job's switches, so traffic over links bounds the peak from below, and is
    nearly always the peak. With more dimensions, the links that touch the job carry the first
    and last hop of each path, and fill first.
    """

    def __init__(self, machine: HyperX) -> None:
        self.axes = [axis for axis, side in enumerate(machine.sides) if side > 1]
        self.apart = [1 - np.eye(side) for side in machine.sides]
        self.shapes = [(-1,) + (1,) * later for later in reversed(range(machine.dimensions))]
        self.dead = [
            np.nonzero(apart > links) if machine.failed_cables else None
            for apart, links in zip(self.apart, _live_links(machine), strict=True)
        ]

    def _cuts(self, lines: Floats, axis: int) -> tuple[Floats, Floats]:
        """The job's total on each coordinate, and the links that it has between each two."""
        totals = lines.sum(axis=0)
        links = totals[:, None] + totals - lines.T @ lines
        if (dead := self.dead[axis]) is not None:
            line, here, there = dead
            near, far = lines[line, here], lines[line, there]
            np.subtract.at(links, (here, there), near + far - near * far)
        return totals, links

    def changes(self, job: Floats, share: float) -> Floats:
        total, beside, cost, aligned = np.zeros(job.shape), np.zeros(1), 0.0, 0.0
        for axis in self.axes:
            lines = lines_of(job, axis)
            totals, links = self._cuts(lines, axis)
            # As it is; with a new switch whose link the job has already; with one that adds a link.
            traffic = (totals[:, None] + share * _GROWS) * (totals * self.apart[axis])
            costs = _loads(traffic, links + share * _ADDS_LINK) ** POWER
            now, _, own = costs.sum(axis=2)
            shared = costs[1] - costs[2]
            change = own - now + lines @ shared.T
            if (dead := self.dead[axis]) is not None:
                line, here, there = dead
                np.add.at(change, (line, here), (1 - lines[line, there]) * shared[here, there])
            view = total.swapaxes(axis, -1)
            view += change.reshape(view.shape)
            cost += now.sum() / 2
            aligned += float(totals @ totals)
            beside = beside + totals.reshape(self.shapes[axis])
        dimensions = len(self.axes)
        if dimensions <= 2:
            return total
        size, squares = float(job.sum()), float(np.vdot(job, job))
        grown = aligned + dimensions * share**2 + 2 * share * beside
        after = _end_hops(dimensions, size + share, squares + share * abs(share), grown)
        before = _end_hops(dimensions, size, squares, aligned)
        return (cost + total) * after**POWER - cost * before**POWER

    def score(self, job: Floats) -> tuple[float, float]:
        peak, cost, neighbours, aligned = 0.0, 0.0, 0.0, 0.0
        for axis in self.axes:
            lines = lines_of(job, axis)
            totals, links = self._cuts(lines, axis)
            loads = _loads(totals[:, None] * totals * self.apart[axis], links)
            peak, cost = max(peak, float(loads.max())), cost + float((loads**POWER).sum()) / 2
            neighbours = max(neighbours, float(np.sort(lines)[:, -2:].prod(axis=1).max()))
            aligned += float(totals @ totals)
        part = float(_end_hops(len(self.axes), job.sum(), float(np.vdot(job, job)), aligned))
        return round(max(peak * part, neighbours), 9), cost * part**POWER


def _loads(traffic: Floats, links: Floats) -> Floats:
    """With no link left, traffic takes a detour. That counts as half a link."""
    return traffic / np.maximum(links, 0.5)


def _end_hops(dimensions: int, size: float, squares: float, aligned: float | Floats) -> Floats:
    """The part of all hops that are a path's first or last: 2 over the mean distance.

    Of the job's `size` squared pairs, `squares` lie within a switch. `aligned` counts the pairs
    that agree in a coordinate, once for each such dimension.
    """
    distance = (dimensions * size**2 - aligned) / max(size**2 - squares, 1e-9)
    return np.asarray(2 / np.maximum(distance, 2))


class StaticCongestion:
    """Loads under dimension-ordered routing. Exact, as long as no failed cable is in the way."""

    def __init__(self, machine: HyperX) -> None:
        self.axes = [axis for axis, side in enumerate(machine.sides) if side > 1]
        self.apart = [1 - np.eye(side) for side in machine.sides]
        ends = np.vstack([machine.severed, machine.severed[:, ::-1]])
        self.dead = []
        for side, stride in zip(machine.sides, machine.strides, strict=True):
            start, end = ends[ends[:, 0] // stride % side != ends[:, 1] // stride % side].T
            self.dead.append((start // stride, end % (side * stride)))

    def _ends(self, job: Floats, axis: int) -> tuple[Floats, Floats]:
        """The senders behind a link and the receivers ahead of it. Its load is their product."""
        block = job.reshape(-1, job.shape[axis], prod(job.shape[axis + 1 :]))
        return block.sum(axis=2), block.sum(axis=0)

    def changes(self, job: Floats, share: float) -> Floats:
        total = np.zeros(job.size)
        for axis in self.axes:
            behind, ahead = self._ends(job, axis)
            sent, received = behind**POWER, ahead**POWER
            facing_senders = np.tile(self.apart[axis] @ received.sum(axis=1), len(behind))
            facing_receivers = np.repeat(self.apart[axis] @ sent.sum(axis=0), ahead.shape[1])
            start, end = self.dead[axis]
            np.add.at(facing_senders, start, _DETOUR**POWER * received.ravel()[end])
            np.add.at(facing_receivers, end, _DETOUR**POWER * sent.ravel()[start])
            sending = ((behind + share) ** POWER - sent).ravel() * facing_senders
            receiving = ((ahead + share) ** POWER - received).ravel() * facing_receivers
            total += np.repeat(sending, ahead.shape[1]) + np.tile(receiving, len(behind))
        return total.reshape(job.shape)

    def score(self, job: Floats) -> tuple[float, float]:
        peak, cost = 0.0, 0.0
        for axis in self.axes:
            behind, ahead = self._ends(job, axis)
            start, end = self.dead[axis]
            diverted = _DETOUR * behind.ravel()[start] * ahead.ravel()[end]
            loads = behind.max(axis=0)[:, None] * ahead.max(axis=1) * self.apart[axis]
            peak = max(peak, float(loads.max()), float(diverted.max(initial=0)))
            cost += (behind**POWER).sum(axis=0) @ self.apart[axis] @ (ahead**POWER).sum(axis=1)
            cost += (diverted**POWER).sum()
        return round(peak, 9), cost
