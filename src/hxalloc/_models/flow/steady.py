"""Skipping the middle of loops that have reached a steady state.

Between slices of a run, each loop's pace is measured. If every strand that moves has kept its pace
over the last two slices, all skip their laps for as long as the first of them needs to get near its
end. Loops that exchange messages form a *party*, whose members must skip the same number of laps.
The engine's clock stands still meanwhile; `Skips` knows how much time has really passed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hxalloc._arrays import Array, Flags, Floats, Ints
from hxalloc._models.flow.engine.state import Stage, World
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.flow.program import NONE
from hxalloc._workloads.exchanges import Rule
from hxalloc._workloads.steps import Op, is_among

STEADY = 0.01
"""How far two paces may differ."""
_FEWEST_LAPS = 4
"""In a slice, to measure a pace; and left at the end, to be run."""


class _Glimpse(NamedTuple):
    now: float
    done: Ints
    laps: Ints
    lap_times: Floats
    tallies: list[Floats]


@dataclass(frozen=True)
class Leap:
    time: float
    """On the engine's clock."""
    seconds: float
    moved: float


def _tallies(world: World) -> list[Floats]:
    """Views of all that adds up as time goes by."""
    of_jobs = (world.jobs[name] for name in ("bytes", "packets", "hops", "derouted"))
    return [*of_jobs, world.ranks["bytes"], world.link_bytes]


def _least(party: Ints, values: Array) -> Floats:
    least = np.full(party.max() + 1, np.inf)
    np.minimum.at(least, party, values)
    return least


class Skips:
    def __init__(self, plan: FlowPlan) -> None:
        self._plan, steps = plan, plan.program.steps
        is_loop = (steps["op"] == Op.REPEAT) & (steps["count"] > 4 * _FEWEST_LAPS)
        exchanges = plan.script.exchanges
        if (exchanges["messages"][exchanges["rule"] == Rule.SHIFT] > 4 * _FEWEST_LAPS).any():
            is_loop |= steps["op"] == Op.COLLECTIVE
        self._rows = np.flatnonzero(is_loop & (plan.window is None))
        self._glimpses: list[_Glimpse] = []
        self.made: list[Leap] = []

    @property
    def are_possible(self) -> bool:
        return len(self._rows) > 0

    def real(self, times: Floats) -> Floats:
        """From the engine's clock."""
        skipped = np.cumsum([0, *(skip.seconds for skip in self.made)])
        return times + skipped[np.searchsorted([skip.time for skip in self.made], times)]

    def look(self, world: World) -> bool:
        """Leap what can be skipped. False if the slices are too short to tell."""
        columns = (world.tasks[name][self._rows] for name in ("done", "laps", "lap_time"))
        copies = [each.copy() for each in _tallies(world)]
        self._glimpses = [*self._glimpses[-2:], _Glimpse(world.clock["now"][0], *columns, copies)]
        if len(self._glimpses) < 3:
            return True
        done, laps, times = (
            np.diff([each[at] for each in self._glimpses], axis=0) for at in (1, 2, 3)
        )
        goes_on = ((laps == done) & (laps >= _FEWEST_LAPS)).all(axis=0)
        paces, rows = times[:, goes_on] / laps[:, goes_on], self._rows[goes_on]
        if not len(rows) or not self._all_others_wait(world, rows):
            return False
        return self._skip(world, rows, paces)

    def _all_others_wait(self, world: World, rows: Ints) -> bool:
        """For a message, and not for time to pass."""
        is_other = world.strands["stage"] != Stage.ENDED
        is_other[self._plan.program.steps["rank"][rows]] = False
        flows = world.flows[: world.clock["flows"][0]]
        senders = flows["source"][(flows["message"] != NONE) & np.isfinite(flows["left"])]
        return (
            not is_other[senders].any()
            and (world.strands["stage"][is_other] == Stage.WAITING).all()
        )

    def _skip(self, world: World, rows: Ints, paces: Floats) -> bool:
        labels, is_closed = self._parties
        ends = self._ends(world, rows)
        _, firsts, party = np.unique(labels[rows], return_index=True, return_inverse=True)
        is_whole = np.bincount(party) == np.bincount(labels[self._rows])[labels[rows[firsts]]]
        # A party can go no faster than its laggards, whom the others will sooner or later wait for.
        done = world.tasks["done"][rows]
        lags = done <= _least(party, done)[party] + 1
        before, pace = (
            np.bincount(party, each * lags) / np.bincount(party, lags) for each in paces
        )
        is_steady = (np.abs(before - pace) <= STEADY * pace).all()
        if not (is_steady and is_whole.all() and is_closed[rows].all()):
            return False
        left = _least(party, ends - done - _FEWEST_LAPS)
        seconds = float((left * pace).min())
        with np.errstate(divide="ignore", invalid="ignore"):
            skipped = np.where(pace > 0, np.minimum((seconds / pace).round(), left), left)
        if left.min() <= 0 or not skipped.any():
            return True
        world.tasks["done"][rows] += skipped[party].astype(np.int64)

        self._extrapolate(world, rows, skipped[party], seconds)
        self._glimpses = []
        return True

    def _extrapolate(self, world: World, rows: Ints, laps: Floats, seconds: float) -> None:
        """A job's tallies grow as over the last two slices: by its laps, or if endless by time."""
        first, _, last = self._glimpses
        span, jobs = (
            last.now - first.now,
            self._plan.rank_jobs[self._plan.program.steps["rank"][rows]],
        )
        places = self._rows.searchsorted(rows)
        paces = (last.lap_times - first.lap_times)[places] / (last.laps - first.laps)[places]
        scales = np.where(world.jobs["ceiling"] < np.inf, seconds / span if span else 0.0, 0.0)
        if span:
            made = np.bincount(jobs, span / paces.clip(span * 1e-12), len(scales))
            scales += np.bincount(jobs, laps, len(scales)) / made.clip(1)
        by_tally = [scales] * 4 + [
            scales[self._plan.rank_jobs],
            np.resize(scales, len(world.link_bytes)),
        ]
        for tally, then, scale in zip(_tallies(world), first.tallies, by_tally, strict=True):
            tally += (tally - then) * scale
        self.made.append(
            Leap(last.now, seconds, float((world.jobs["bytes"] - last.tallies[0]).sum()))
        )

    def _ends(self, world: World, rows: Ints) -> Floats:
        """How many laps each has. A collective has them only while it goes round a ring."""
        tasks = world.tasks[rows]
        ends, in_collective = tasks["count"], tasks["op"] == Op.COLLECTIVE
        turns = world.strands["turn"][self._plan.program.steps["rank"][rows[in_collective]]]
        exchanges = world.exchanges[tasks["exchange"][in_collective] + turns]
        ends[in_collective] = exchanges["messages"] * (exchanges["rule"] == Rule.SHIFT)
        return np.asarray(ends)

    @cached_property
    def _parties(self) -> tuple[Ints, Flags]:
        """For each task, its party; and whether a lap receives just what a lap sends."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        steps, tasks = self._plan.program.steps, self._plan.program.tasks
        size, mailboxes = len(steps), self._plan.program.mailboxes
        labels, is_closed = np.arange(size), np.ones(size, bool)
        rings = self._rows[steps["op"][self._rows] == Op.COLLECTIVE]
        labels[rings] = size + tasks["mailbox"][rings]

        loops = np.setdiff1d(self._rows, rings)
        spans = steps["span"][loops]
        loop = loops.repeat(spans)
        inner = loop - 1 - (np.arange(len(loop)) - (spans.cumsum() - spans).repeat(spans))
        loop, inner = loop[tasks["mailbox"][inner] > 0], inner[tasks["mailbox"][inner] > 0]
        # Loops that lie equally deep, and share a mailbox, are one party.
        depths = np.unique(steps["runs"][loop] * steps["count"][loop], return_inverse=True)[1]
        boxes, box = np.unique(depths * mailboxes + tasks["mailbox"][inner], return_inverse=True)
        graph = coo_array((np.ones(len(loop)), (loop, size + box)), (size + len(boxes),) * 2)
        labels[loops] = size + mailboxes + connected_components(graph, directed=False)[1][loops]

        body = steps[inner]
        signs = 1 - 2 * is_among(body, Op.RECEIVE, Op.POST_RECEIVE) - (body["op"] == Op.COLLECTIVE)
        units = signs * tasks["units"][inner] * body["count"] * body["runs"]
        is_closed[loop[np.bincount(box, units)[box] != 0]] = False
        return labels, is_closed
