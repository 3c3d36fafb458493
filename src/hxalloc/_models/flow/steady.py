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
from hxalloc._models.flow.span_log import SpanLog
from hxalloc._support.arrays import Array, Flags, Floats, Ints
from hxalloc._workloads.exchanges import Rule
from hxalloc._workloads.steps import NONE, Op, components, is_among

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
    spent: Floats
    """By each loop's strand: on each `Cause`, and then on latency."""
    places: Ints
    """How far each strand is."""
    senders: Ints
    """The strands whose messages flow."""
    tallies: list[Floats]


class _Parties(NamedTuple):
    """For each task."""

    labels: Ints
    is_closed: Flags
    """A lap of its party receives what a lap sends."""
    may_run_ahead: Flags
    """It sends without waiting for the receiver."""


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


def _laps_left(world: World, rows: Ints) -> Floats:
    """That may be skipped. A collective has laps only while it goes round a ring."""
    tasks = world.tasks[rows]
    laps, in_collective = tasks["count"], tasks["op"] == Op.COLLECTIVE
    exchanges = world.exchanges[tasks["terms"][in_collective]]
    laps[in_collective] = exchanges["messages"] * (exchanges["rule"] == Rule.SHIFT)
    return np.asarray(laps - tasks["done"] - _FEWEST_LAPS)


def _leap_of(pace: Floats, left: Floats, leisure: float) -> tuple[float, Floats]:
    """The seconds to skip, within the `leisure`, and each party's laps in them."""
    if left.min() <= 0:
        return 0, np.zeros(len(left))
    seconds, slowest = float(min((left * pace).min(), leisure)), pace.max()
    if slowest < seconds == leisure:
        seconds = seconds // slowest * slowest
    with np.errstate(divide="ignore", invalid="ignore"):
        return seconds, np.where(pace > 0, np.minimum((seconds / pace).round(), left), left)


def _timers_of(world: World, strands: Flags) -> Ints:
    """The places of those that wake these strands, or are for their messages."""
    subjects = world.timers["subject"][1 : 1 + world.timers["subject"][0]]
    owners, is_message = subjects - FIRST_STRAND, subjects < FIRST_STRAND
    owners[is_message] = world.messages["sender"][subjects[is_message]]
    return 1 + np.flatnonzero(strands[owners])


def _bring_forward(world: World, alarms: Ints, seconds: float) -> None:
    """The engine's clock stands still during a skip, so what others wait for comes nearer."""
    if len(alarms):
        world.timers["time"][alarms] -= seconds
        world.ranks["busy_until"] -= seconds
        world.strands["ledger"]["covered"] -= seconds
        world.timers[1 : 1 + world.timers["subject"][0]].sort(order=["time", "subject"])


def _charge_skip(world: World, strands: Ints, party: Ints, lately: Floats, seconds: float) -> None:
    """These strands and their messages spend the skipped time as their party did `lately`."""
    mixes = np.column_stack([np.bincount(party, each) for each in lately.T]).clip(0)
    mixes /= mixes.sum(axis=1, keepdims=True).clip(1e-300)
    charges = np.zeros((len(world.strands), len(Cause)))
    charges[strands] = seconds * mixes[party, :-1]
    messages = world.messages[: world.clock["fresh_message"][0]]
    world.strands["ledger"]["spent"][strands] += charges[strands]
    messages["ledger"]["spent"] += charges[messages["sender"]]


def _loops(plan: FlowPlan) -> Ints:
    """The tasks that may be skipped: long loops, and collectives that go round a long ring."""
    steps, tasks, exchanges = plan.program.steps, plan.program.tasks, plan.script.exchanges
    is_ring = (exchanges["rule"] == Rule.SHIFT) & (exchanges["messages"] > 4 * _FEWEST_LAPS)
    rings_before, is_collective = np.append(0, is_ring.cumsum()), steps["op"] == Op.COLLECTIVE
    stops = tasks["exchange"] + tasks["span"] * is_collective
    is_loop = rings_before[stops] > rings_before[tasks["exchange"]]
    is_loop |= (steps["op"] == Op.REPEAT) & (steps["count"] > 4 * _FEWEST_LAPS)
    is_loop &= ~plan.are_training[steps["rank"]]  # what is exposed is never extrapolated
    return np.flatnonzero(is_loop & (plan.window is None))


class Skips:
    def __init__(self, plan: FlowPlan, log: SpanLog | None) -> None:
        self._plan, self._log, self.loops = plan, log, _loops(plan)
        ranks, first_operation = plan.program.steps["rank"][self.loops], len(plan.endpoints)
        self._strands = np.where(plan.follow_schedules[ranks], first_operation + self.loops, ranks)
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
        messages = flows["message"][(flows["message"] != NONE) & np.isfinite(flows["left"])]
        ledgers = world.strands["ledger"][self._strands]
        latency = self.real(ledgers["time"]) - ledgers["spent"].sum(axis=1)
        return _Glimpse(
            float(world.clock["now"][0] + sum(leap.seconds for leap in self.made)),
            tasks["done"][self.loops],
            tasks["laps"][self.loops],
            self.real(tasks["lap_time"][self.loops]),
            np.column_stack([ledgers["spent"], latency]),
            np.stack([world.strands[name] for name in ("stage", "position", "turn")]),
            world.messages["sender"][messages],
            [each.copy() for each in _tallies(world)],
        )

    def _try(self, world: World, glimpses: list[_Glimpse]) -> bool:
        if len(glimpses) < _GLIMPSES:
            return False
        done = np.diff([each.done for each in glimpses], axis=0)
        laps = np.diff([each.laps for each in glimpses], axis=0).astype(np.int64)
        times = np.diff([each.lap_times for each in glimpses], axis=0)
        goes_on = ((laps == done) & (laps >= _FEWEST_LAPS)).all(axis=0)
        strands, is_other = self._strands[goes_on], np.ones(len(world.strands), bool)
        is_other[strands] = False
        if not (len(strands) and np.diff(strands).all()):
            return False
        # The paces hold only if all others have stood still for as long as they were measured.
        first, *_, last = glimpses
        is_idle = first.now == last.now or all(
            (each.places == first.places)[:, is_other].all() and not is_other[each.senders].any()
            for each in glimpses
        )
        if not is_idle:
            return False
        rows, alarms = self.loops[goes_on], _timers_of(world, is_other)
        now = float(world.clock["now"][0])
        leisure = world.timers["time"][alarms].min(initial=np.inf) - now
        party = np.unique(self._parties.labels[rows], return_inverse=True)[1]
        pace = self._steady_pace(world, rows, party, times[:, goes_on] / laps[:, goes_on])
        if pace is None:
            return False
        seconds, skipped = _leap_of(pace, _least(party, _laps_left(world, rows)), leisure)
        if skipped.max() < _FEWEST_LAPS:
            return False

        world.tasks["done"][rows] += skipped[party].astype(np.int64)
        _bring_forward(world, alarms, seconds)
        _charge_skip(world, strands, party, (last.spent - first.spent)[goes_on], seconds)
        moved = world.ranks["bytes"].sum()
        if last.now > first.now:
            scales = self._scales(goes_on, skipped[party], seconds, first, last)
            for tally, then in zip(_tallies(world), first.tallies, strict=True):
                tally += (tally - then) * (scales[world.ranks["job"]] if tally.ndim < 2 else scales)
        if self._log:
            self._log.add_skip(rows, skipped[party], last.now, seconds)
        self.made.append(Leap(now, seconds, float(world.ranks["bytes"].sum() - moved)))
        return True

    def _steady_pace(self, world: World, rows: Ints, party: Ints, paces: Floats) -> Floats | None:
        """Of each party, if all are whole and closed, and have kept theirs."""
        labels, is_closed, may_run_ahead = self._parties
        is_whole = np.bincount(party)[party] == np.bincount(labels[self.loops])[labels[rows]]
        # A party can go no faster than its laggards, whom the others will sooner or later wait for.
        done = world.tasks["done"][rows]
        lags = done <= _least(party, done)[party] + 1
        before, pace = (
            np.bincount(party, each * lags) / np.bincount(party, lags) for each in paces
        )
        is_steady = np.abs(before - pace) <= STEADY * pace
        # But one that sends without waiting may have a pace of its own for good.
        is_apart = np.abs(paces[1] - pace[party]) > 2 * STEADY * pace[party]
        holds = is_steady[party] & is_whole & is_closed[rows] & ~(is_apart & may_run_ahead[rows])
        return pace if holds.all() else None

    def _scales(
        self, chosen: Flags, laps: Floats, seconds: float, first: _Glimpse, last: _Glimpse
    ) -> Floats:
        """A job's tallies grow as between the glimpses: by its laps, or if endless by time."""
        plan, span = self._plan, last.now - first.now
        paces = (last.lap_times - first.lap_times)[chosen] / (last.laps - first.laps)[chosen]
        jobs = plan.rank_jobs[plan.program.steps["rank"][self.loops[chosen]]]
        made = np.bincount(jobs, span / paces.clip(span * 1e-12), len(plan.jobs))
        by_laps = np.bincount(jobs, laps, len(plan.jobs)) / made.clip(1)
        return np.where([load is None for load in plan.loads], by_laps, seconds / span)

    @cached_property
    def _parties(self) -> _Parties:
        steps, tasks = self._plan.program.steps, self._plan.program.tasks
        size, mailboxes = len(steps), self._plan.program.mailboxes
        labels, is_closed = np.arange(size), np.ones(size, bool)
        rings = self.loops[steps["op"][self.loops] == Op.COLLECTIVE]
        labels[rings] = size + tasks["mailbox"][rings]

        loops = np.setdiff1d(self.loops, rings)
        spans = steps["span"][loops]
        loop = loops.repeat(spans)
        inner = loop - 1 - (np.arange(len(loop)) - (spans.cumsum() - spans).repeat(spans))
        loop, inner = loop[tasks["mailbox"][inner] > 0], inner[tasks["mailbox"][inner] > 0]
        # Loops that lie equally deep, and share a mailbox, are one party.
        depths = np.unique(steps["runs"][loop] * steps["count"][loop], return_inverse=True)[1]
        boxes, box = np.unique(depths * mailboxes + tasks["mailbox"][inner], return_inverse=True)
        parties = components(loop, size + box, size + len(boxes), is_directed=False)
        labels[loops] = size + mailboxes + parties[loops]

        body = steps[inner]
        signs = 1 - 2 * is_among(body, Op.RECEIVE, Op.POST_RECEIVE) - (body["op"] == Op.COLLECTIVE)
        units = signs * tasks["units"][inner] * body["count"] * body["runs"]
        is_closed[loop[np.bincount(box, units)[box] != 0]] = False
        may_run_ahead = np.bincount(loop, is_among(body, Op.SEND, Op.SWEEP), size) > 0
        return _Parties(labels, is_closed, may_run_ahead)
