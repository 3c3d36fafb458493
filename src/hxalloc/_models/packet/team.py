"""The regions of one run, and the threads that take them through a slice of it."""

from functools import partial

import numpy as np

from hxalloc._models.compiled.cache import engine_for
from hxalloc._models.compiled.packed import Packed
from hxalloc._models.packet.engine.crew import FIRST_CLAIM, LINE, OPEN_STEP, UNFINISHED, advance
from hxalloc._models.packet.engine.records import Status
from hxalloc._models.packet.engine.state import Model, Sim
from hxalloc._models.packet.layout.memory import Lane
from hxalloc._models.packet.layout.regions import build_region, divide
from hxalloc._models.packet.layout.room import with_room
from hxalloc._models.packet.layout.state import shared_state
from hxalloc._models.packet.layout.tables import build_tables
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._support.arrays import Array
from hxalloc._support.threads import in_background, result_of

_SOURCES = (
    "_models/channels.py",
    "_models/result.py",
    "_models/packet/constants.py",
    "_models/packet/engine/*.py",
)
_LATEST = ("status", "last_grant_tick", "tick", "timeline_shift", "end_cycle", "max_latency")
"""Of these counters, the whole run has the largest value; of the others, the sum."""


class Team:
    def __init__(
        self, plan: PacketPlan, model: Model, hop_tables: dict[str, Array], lane: Lane, threads: int
    ) -> None:
        self._plan = plan
        tables = build_tables(plan, hop_tables, divide(plan, threads))
        regions = range(len(tables.sims))
        whole = model, tables, shared_state(plan, model, lane, len(regions))
        self.sims = [build_region(plan, region, whole, hop_tables, lane) for region in regions]
        self._make_room()
        self._engine = engine_for(advance, _SOURCES, self.sims[0], "the packet model", 20, lane)

    def run_slice(self, work: int, may_hang: bool) -> None:
        """If it `may_hang`, this thread takes no part, and so stays free for Ctrl-C."""
        claims = self.sims[0].state.claims
        next_steps = claims[FIRST_CLAIM::LINE]
        statuses = [sim.state.clock["status"].item() for sim in self.sims]
        if any(statuses):
            next_steps -= np.equal(statuses, Status.NEEDS_HEADS)
            self._make_room()
        for sim in self.sims:
            clock = sim.state.clock[0]
            clock["status"] = clock["work"] = clock["counted_work"] = 0
        steps = next_steps.tolist()
        claims[OPEN_STEP], claims[UNFINISHED] = min(steps), steps.count(min(steps))

        own, *others = [partial(self._engine, packed, work) for packed in self._packed]
        running = [in_background(each) for each in [own] * may_hang + others]
        if not may_hang:
            own()
        for outcome in running:
            result_of(outcome)

    def _make_room(self) -> None:
        self.sims = with_room(self._plan, self.sims)
        self._packed = [Packed(sim) for sim in self.sims]
        self.sims[0].tables.sims[:] = [packed.address for packed in self._packed]

    def whole(self, with_histograms: bool = False) -> Sim:
        """As if there were one region. If a routing has failed, it has that hop."""
        if len(self.sims) == 1:
            return self.sims[0]
        sim = max(self.sims, key=lambda each: each.state.clock["status"][0])
        names = ("clock", "jobs", *("latencies", "timeline") * with_histograms)
        parts = {name: _merged([getattr(each.state, name) for each in self.sims]) for name in names}
        return sim._replace(state=sim.state._replace(**parts))


def _merged(arrays: list[Array]) -> Array:
    if arrays[0].dtype.names is None:
        return np.asarray(sum(arrays[1:], arrays[0]))
    stacked, merged = np.stack(arrays), arrays[0].copy()
    for name in arrays[0].dtype.names:
        merged[name] = (np.max if name in _LATEST else np.sum)(stacked[name], axis=0)
    return merged
