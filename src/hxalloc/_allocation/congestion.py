"""What the placer minimises: smooth stand-ins for the peak link load, with exact increments.

A job is a grid that holds its share of each switch, from 0 to 1. A cost is a sum of loads raised
to a high power, so the peak dominates, yet easing any other busy link still counts.
"""

from math import prod
from typing import Protocol

import numpy as np

from hxalloc._allocation.routes import cable_ends, lines_of, live_links
from hxalloc._topology import Floats, HyperX

POWER = 16

_DETOUR = 2
"""Traffic that meets a failed cable lands on a link that is about as busy already."""


class Congestion(Protocol):
    def changes(self, job: Floats, share: float) -> Floats:
        """For each switch, how the cost changes if `share` (perhaps negative) is added there."""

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
        self.dead = [
            np.nonzero(apart > links) if machine.failed_cables else None
            for apart, links in zip(self.apart, live_links(machine), strict=True)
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
        total, cost, unspanned = np.zeros(job.shape), 0.0, []
        for axis in self.axes:
            lines = lines_of(job, axis)
            totals, links = self._cuts(lines, axis)
            facing = totals * self.apart[axis]
            now = (_loads(totals[:, None] * facing, links) ** POWER).sum(axis=1)
            traffic = (totals[:, None] + share) * facing
            # A switch brings a link of its own, unless the job already holds the far end.
            own = _loads(traffic, links + share) ** POWER
            shared = _loads(traffic, links) ** POWER - own
            change = own.sum(axis=1) - now + lines @ shared.T
            if (dead := self.dead[axis]) is not None:
                line, here, there = dead
                np.add.at(change, (line, here), (1 - lines[line, there]) * shared[here, there])
            view = total.swapaxes(axis, -1)
            view += change.reshape(view.shape)
            if len(self.axes) > 2:
                cost += now.sum() / 2
                if not now.any():
                    unspanned.append(
                        job.any(axis=tuple({*range(job.ndim)} - {axis}), keepdims=True)
                    )
        spanned = len(self.axes) - len(unspanned)
        if not unspanned:
            return total * _end_hops(spanned) ** POWER
        widened = spanned + sum(~used for used in unspanned)
        after: Floats = (cost + total) * (2 / np.maximum(widened, 2)) ** POWER
        return after - cost * _end_hops(spanned) ** POWER

    def score(self, job: Floats) -> tuple[float, float]:
        peak, cost, spanned, neighbours = 0.0, 0.0, 0, 0.0
        for axis in self.axes:
            lines = lines_of(job, axis)
            totals, links = self._cuts(lines, axis)
            loads = _loads(totals[:, None] * totals * self.apart[axis], links)
            highest = float(loads.max())
            peak, cost = max(peak, highest), cost + float((loads**POWER).sum()) / 2
            spanned += highest > 0
            neighbours = max(neighbours, float(np.sort(lines)[:, -2:].prod(axis=1).max()))
        share = _end_hops(spanned)
        return round(max(peak * share, neighbours), 9), cost * share**POWER


def _loads(traffic: Floats, links: Floats) -> Floats:
    """With no link left, traffic takes a detour. That counts as half a link."""
    return traffic / np.maximum(links, 0.5)


def _end_hops(dimensions: int) -> float:
    """The share of a longest path's hops that are its first or its last."""
    return 2 / max(dimensions, 2)


class StaticCongestion:
    """Loads under dimension-ordered routing. Exact, as long as no failed cable is in the way."""

    def __init__(self, machine: HyperX) -> None:
        self.axes = [axis for axis, side in enumerate(machine.sides) if side > 1]
        self.apart = [1 - np.eye(side) for side in machine.sides]
        ends = np.vstack([cable_ends(machine), cable_ends(machine)[:, ::-1]])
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
