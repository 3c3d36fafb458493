"""Skipping the middle of loops that have reached a steady state.

Between slices of a run, each loop's pace is measured. If every strand that moves has kept its pace
over the last two slices, all skip their laps for as long as the first of them needs to get near its
end, or until another wakes. Loops that exchange messages form a *party*, whose members must skip
the same number of laps. The engine's clock stands still meanwhile; `Skips` knows how much time has
really passed.
"""

from collections import deque
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hxalloc._models.flow.engine.state import FIRST_STRAND, TALLIES, Cause, World
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.flow.program import NONE
from hxalloc._models.flow.span_log import SpanLog
from hxalloc._support.arrays import Array, Flags, Floats, Ints
from hxalloc._workloads.exchanges import Rule
from hxalloc._workloads.steps import Op, is_among

STEADY = 0.01
"""How far two paces may differ."""
_FEWEST_LAPS = 4
"""In a slice, to measure a pace; and left at the end, to be run."""
_GLIMPSES, _HISTORIES, _SPACING = 3, 6, 4


class _Glimpse(NamedTuple):
    """Its times are real ones."""

    now: float
    done: Ints
    laps: Ints
    lap_times: Floats
    places: Ints
    """How far each strand is."""
    is_sending: Flags
    tallies: list[Floats]
    spent: Floats
    """By each rank: on each `Cause`, and then on latency."""


class Leap(NamedTuple):
    time: float
    """On the engine's clock."""
    seconds: float
    moved: float


def _tallies(world: World) -> list[Floats]:
    """Views of all that adds up as time goes by: for each rank, and then for each link and job."""
    of_links = world.link_bytes, world.holds["seconds"]
    of_ranks = [world.ranks[name] for name in TALLIES]
    return [*of_ranks, *(each.reshape(-1, len(world.jobs)) for each in of_links)]


def _least(party: Ints, values: Array) -> Floats:
    least = np.full(party.max() + 1, np.inf)
    np.minimum.at(least, party, values)
    return least


def _timers_of(world: World, strands: Flags) -> Ints:
    """The places of those that wake these strands, or are for messages of their ranks."""
    subjects = world.timers["subject"][1 : 1 + world.timers["subject"][0]]
    owners, is_message = subjects - FIRST_STRAND, subjects < FIRST_STRAND
    owners[is_message] = world.messages["source"][subjects[is_message]]
    return 1 + np.flatnonzero(strands[owners])


def _bring_forward(world: World, alarms: Ints, seconds: float) -> None:
    """The engine's clock stands still during a skip, so what others wait for comes nearer."""
    if len(alarms):
        world.timers["time"][alarms] -= seconds
        world.ranks["busy_until"] -= seconds
        world.strands["ledger"]["covered"] -= seconds
        world.timers[1 : 1 + world.timers["subject"][0]].sort(order=["time", "subject"])


def _charge_skip(world: World, ranks: Ints, party: Ints, lately: Floats, seconds: float) -> None:
    """These ranks and their messages spend the skipped time as their party did `lately`."""
    mixes = np.column_stack([np.bincount(party, each) for each in lately.T]).clip(0)
    mixes /= mixes.sum(axis=1, keepdims=True).clip(1e-300)
    charges = np.zeros((len(world.ranks), len(Cause)))
    charges[ranks] = seconds * mixes[party, :-1]
    messages = world.messages[: world.clock["fresh_message"][0]]
    world.strands["ledger"]["spent"][: len(charges)] += charges
    messages["ledger"]["spent"] += charges[messages["source"]]


class Skips:
    def __init__(self, plan: FlowPlan, log: SpanLog | None) -> None:
        self._plan, self._log, steps = plan, log, plan.program.steps
        is_loop = (steps["op"] == Op.REPEAT) & (steps["count"] > 4 * _FEWEST_LAPS)
        exchanges = plan.script.exchanges
        if (exchanges["messages"][exchanges["rule"] == Rule.SHIFT] > 4 * _FEWEST_LAPS).any():
            is_loop |= steps["op"] == Op.COLLECTIVE
        is_loop &= ~plan.are_training[steps["rank"]]  # what is exposed is never extrapolated
        self._rows = np.flatnonzero(is_loop & (plan.window is None))
        self._ranks, self.are_possible = steps["rank"], len(self._rows) > 0
        self._histories = [deque[_Glimpse](maxlen=_GLIMPSES) for _ in range(_HISTORIES)]
        self._looks = 0
        self.made: list[Leap] = []

    def real(self, times: Floats) -> Floats:
        """From the engine's clock."""
        skipped = np.cumsum([0, *(skip.seconds for skip in self.made)])
        earlier = np.searchsorted([skip.time for skip in self.made], times)
        return np.asarray(times + skipped[earlier])

    def look(self, world: World) -> float:
        """Skip what can be skipped. Returns how much longer the next slice should be.

        Outer loops show their pace only over many slices, among which inner ones are skipped. So
        each history has its glimpses further apart than the one before it.
        """
        glimpse, has_skipped = self._glimpse(world), False
        self._looks += 1
        world.clock["next_watch"] = 0  # so that some fall between any two glimpses
        for level in reversed(range(_HISTORIES)):
            if (self._looks - 1) % _SPACING**level == 0 and not has_skipped:
                self._histories[level].append(glimpse)
                has_skipped = self._try(world, list(self._histories[level]))
        if has_skipped:
            self._histories[0].clear()
            return 0.25
        return 1 if len(self._histories[0]) < _GLIMPSES else 1.5

    def _glimpse(self, world: World) -> _Glimpse:
        tasks, flows = world.tasks, world.flows[: world.clock["flows"][0]]
        is_sending = np.zeros(len(world.ranks), bool)
        is_sending[flows["source"][(flows["message"] != NONE) & np.isfinite(flows["left"])]] = True
        ledgers = world.strands["ledger"][: len(world.ranks)]
        latency = self.real(ledgers["time"]) - ledgers["spent"].sum(axis=1)
        return _Glimpse(
            float(world.clock["now"][0] + sum(leap.seconds for leap in self.made)),
            tasks["done"][self._rows],
            tasks["laps"][self._rows],
            self.real(tasks["lap_time"][self._rows]),
            np.stack([world.strands[name] for name in ("stage", "position", "turn")]),
            is_sending,
            [each.copy() for each in _tallies(world)],
            np.column_stack([ledgers["spent"], latency]),
        )

    def _try(self, world: World, glimpses: list[_Glimpse]) -> bool:
        if len(glimpses) < _GLIMPSES:
            return False
        done = np.diff([each.done for each in glimpses], axis=0)
        laps = np.diff([each.laps for each in glimpses], axis=0)
        times = np.diff([each.lap_times for each in glimpses], axis=0)
        goes_on = ((laps == done) & (laps >= _FEWEST_LAPS)).all(axis=0)
        paces, rows = times[:, goes_on] / laps[:, goes_on], self._rows[goes_on]
        ranks, is_other = self._ranks[rows], np.ones(len(world.strands), bool)
        is_other[ranks] = False
        # The paces hold only if all others have stood still for as long as they were measured.
        is_idle = glimpses[0].now == glimpses[-1].now or all(
            (each.places == glimpses[0].places)[:, is_other].all()
            and not each.is_sending[is_other[: len(world.ranks)]].any()
            for each in glimpses
        )
        if not (len(rows) and is_idle and np.diff(ranks).all()):
            return False
        return self._skip(world, rows, paces, glimpses, _timers_of(world, is_other))

    def _skip(
        self, world: World, rows: Ints, paces: Floats, glimpses: list[_Glimpse], alarms: Ints
    ) -> bool:
        """Not past the `alarms`, which are places among the timers."""
        labels, is_closed, may_run_ahead = self._parties
        _, firsts, party = np.unique(labels[rows], return_index=True, return_inverse=True)
        is_whole = np.bincount(party) == np.bincount(labels[self._rows])[labels[rows[firsts]]]
        # A party can go no faster than its laggards, whom the others will sooner or later wait for.
        done = world.tasks["done"][rows]
        lags = done <= _least(party, done)[party] + 1
        before, pace = (
            np.bincount(party, each * lags) / np.bincount(party, lags) for each in paces
        )
        is_steady = (np.abs(before - pace) <= STEADY * pace).all()
        # But one that sends without waiting may have a pace of its own for good.
        is_apart = np.abs(paces[1] - pace[party]) > 2 * STEADY * pace[party]
        is_steady &= not (is_apart & may_run_ahead[rows]).any()
        if not (is_steady and is_whole.all() and is_closed[rows].all()):
            return False
        left = _least(party, self._ends(world, rows) - done - _FEWEST_LAPS)
        now, (first, *_, last) = float(world.clock["now"][0]), glimpses
        leisure = world.timers["time"][alarms].min(initial=np.inf) - now
        slowest = pace.max()  # whose whole laps are skipped, if there is room for one
        seconds = float(min((left * pace).min(), leisure))
        seconds = seconds // slowest * slowest if slowest < seconds == leisure else seconds
        with np.errstate(divide="ignore", invalid="ignore"):
            skipped = np.where(pace > 0, np.minimum((seconds / pace).round(), left), left)
        if left.min() <= 0 or skipped.max() < _FEWEST_LAPS:
            return False
        world.tasks["done"][rows] += skipped[party].astype(np.int64)
        _bring_forward(world, alarms, seconds)
        moved, ranks = world.ranks["bytes"].sum(), self._ranks[rows]
        if last.now > first.now:
            self._extrapolate(world, rows, skipped[party], seconds, first, last)
        _charge_skip(world, ranks, party, (last.spent - first.spent)[ranks], seconds)
        if self._log:
            self._log.add_skip(rows, skipped[party], last.now, seconds)
        self.made.append(Leap(now, seconds, float(world.ranks["bytes"].sum() - moved)))
        return True

    def _extrapolate(
        self,
        world: World,
        rows: Ints,
        laps: Floats,
        seconds: float,
        first: _Glimpse,
        last: _Glimpse,
    ) -> None:
        """A job's tallies grow as between the glimpses: by its laps, or if endless by time."""
        span, places = last.now - first.now, self._rows.searchsorted(rows)
        paces = (last.lap_times - first.lap_times)[places] / (last.laps - first.laps)[places]
        scales = np.where([load is None for load in self._plan.loads], 0.0, seconds / span)
        jobs = self._plan.rank_jobs[self._ranks[rows]]
        made = np.bincount(jobs, span / paces.clip(span * 1e-12), len(scales))
        scales += np.bincount(jobs, laps, len(scales)) / made.clip(1)
        for tally, then in zip(_tallies(world), first.tallies, strict=True):
            tally += (tally - then) * (scales[self._plan.rank_jobs] if tally.ndim == 1 else scales)

    def _ends(self, world: World, rows: Ints) -> Floats:
        """How many laps each has. A collective has them only while it goes round a ring."""
        tasks = world.tasks[rows]
        ends, in_collective = tasks["count"], tasks["op"] == Op.COLLECTIVE
        turns = world.strands["turn"][self._ranks[rows[in_collective]]]
        exchanges = world.exchanges[tasks["exchange"][in_collective] + turns]
        ends[in_collective] = exchanges["messages"] * (exchanges["rule"] == Rule.SHIFT)
        return np.asarray(ends)

    @cached_property
    def _parties(self) -> tuple[Ints, Flags, Flags]:
        """Each task's party; whether a lap receives what a lap sends; whether it sends unpaced."""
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
        may_run_ahead = np.bincount(loop, is_among(body, Op.SEND, Op.SWEEP), size) > 0
        return labels, is_closed, may_run_ahead
