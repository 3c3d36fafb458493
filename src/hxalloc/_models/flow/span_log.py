"""Collects the tasks that the engine has seen end, and lays them out as each rank's spans."""

from itertools import pairwise

import numpy as np

from hxalloc._models import spans
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.spans import COMPUTING, REPEATING, SPAN, WAITING, Spans
from hxalloc._support.arrays import Array, Flags, Floats, Ints
from hxalloc._workloads.steps import NONE, Op

_KINDS = {
    Op.COMPUTE: COMPUTING,
    Op.REPEAT: REPEATING,
    Op.SEND: spans.SENDING,
    Op.SWEEP: spans.SENDING,
    Op.RECEIVE: spans.RECEIVING,
    Op.COLLECTIVE: spans.IN_A_COLLECTIVE,
}
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples spread evenly, and fall in step with no grid of ranks."""


class SpanLog:
    """Past the limit it follows fewer ranks, and then only the start of the last one."""

    def __init__(self, plan: FlowPlan) -> None:
        self._plan, self._steps = plan, plan.program.steps
        self._lots, self._share = np.arange(len(plan.endpoints)) * _GOLDEN % 1, 1.0
        self._parts, self._count, self._is_cut = [np.empty(0, SPAN)], 0, False
        is_compute = self._steps["op"] == Op.COMPUTE
        seconds = self._steps["seconds"] * self._steps["runs"] * is_compute
        self._computed_before = np.append(0, seconds.cumsum())

    @property
    def _followed(self) -> Flags:
        return np.asarray(self._lots < self._share)

    def add(self, rows: Ints, starts: Floats, ends: Floats, computing: Floats | float = 0) -> None:
        if self._is_cut:
            return
        is_kept = self._followed[self._steps["rank"][rows]]
        steps, new = self._steps.take(rows[is_kept]), np.zeros(is_kept.sum(), SPAN)
        new["rank"], new["group_size"] = steps["rank"], steps["group_size"]
        new["kind"] = np.take([_KINDS.get(op, WAITING) for op in Op], steps["op"])
        purposes = self._plan.program.tasks["purpose"][rows[is_kept]]
        new["kind"] = np.where(purposes, WAITING + purposes, new["kind"])
        has_peer = np.isin(steps["op"], (Op.SEND, Op.RECEIVE)) & (steps["group_size"] == 0)
        first = self._plan.first_ranks[self._plan.rank_jobs[steps["rank"]]]
        new["peer"] = np.where(has_peer, (steps["peer"] - first).clip(NONE), NONE)
        new["start"], new["end"] = starts[is_kept], ends[is_kept]
        new["computing"] = (new["kind"] == COMPUTING) + (computing * np.ones(len(rows)))[is_kept]
        self._parts.append(new)
        self._count += len(new)
        while self._count > spans.MAX_SPANS:
            self._is_cut, self._share = int(self._followed.sum()) == 1, self._share * 0.7
            whole = np.concatenate(self._parts)
            whole = whole[self._followed[whole["rank"]]]
            whole = whole[: spans.MAX_SPANS] if self._is_cut else whole
            self._parts, self._count = [whole], len(whole)

    def add_skip(self, rows: Ints, laps: Floats, start: float, seconds: float) -> None:
        """Of those loops. A collective that goes round a ring is one span already."""
        is_loop = (self._steps["op"][rows] == Op.REPEAT) & (seconds > 0)
        rows, loops = rows[is_loop], self._steps[rows[is_loop]]
        in_all = self._computed_before[rows] - self._computed_before[rows - loops["span"]]
        per_lap = in_all / (loops["runs"] * loops["count"])
        starts = np.full(len(rows), start)
        self.add(rows, starts, starts + seconds, (per_lap * laps[is_loop] / seconds).clip(0, 1))

    def spans(self) -> Spans:
        plan, table = self._plan, _without_overlaps(np.concatenate(self._parts))
        tables = np.split(table, table["rank"].searchsorted(plan.first_ranks[1:-1]))
        for own, first in zip(tables, plan.first_ranks, strict=False):
            own["rank"] -= first
        followed = self._followed
        ranks = [np.flatnonzero(followed[first:stop]) for first, stop in pairwise(plan.first_ranks)]
        remark = (
            f"The ranks' spans are past the limit of {spans.MAX_SPANS:,}, so they are kept for "
            f"{'the start of ' * self._is_cut}{followed.sum():,} of {len(followed):,} ranks."
        )
        return Spans([job.name for job in plan.jobs], tables, ranks, remark * (self._share < 1))


def _without_overlaps(table: Array) -> Array:
    """A skip hides computation, and that hides waiting. Among equals, the next to end shows."""
    times, places = np.unique([table["start"], table["end"]], return_inverse=True)
    starts, ends = places.reshape(2, -1) + table["rank"].astype(np.int64) * len(times)
    edges = np.unique([starts, ends])
    owners, kinds = np.full(len(edges), NONE), table["kind"]
    for is_chosen in (kinds > REPEATING, kinds == COMPUTING, kinds == REPEATING):
        rows = np.flatnonzero(is_chosen)
        rows = rows[ends[rows].argsort(kind="stable")]
        ended = ends[rows].searchsorted(edges, side="right")
        is_covered = np.sort(starts[rows]).searchsorted(edges, side="right") > ended
        owners[is_covered] = rows[ended[is_covered]]
    changes = np.flatnonzero(np.diff(owners, prepend=NONE))
    firsts, stops = changes[:-1], changes[1:]
    is_owned = owners[firsts] != NONE
    result: Array = table[owners[firsts[is_owned]]]
    result["start"], result["end"] = (
        times[edges[each[is_owned]] % max(len(times), 1)] for each in (firsts, stops)
    )
    return result
