"""The models as the judge of placements: how long does the job take there, alone?"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from math import inf
from typing import NamedTuple

import numpy as np

from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.job import PlacedJob
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.run import make_plan, run_plan
from hxalloc._network.machine import Machine
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._workloads.script import Script
from hxalloc._workloads.steps import Op

_MOST_WORK = {"packet": 2_100_000, "flow": 20_000_000}
"""Of one trial, as a plan counts it. Either takes about two seconds on a congested network."""
_SETUP_WORK = 6000
_HARM = 1.01
"""For less, a job does not spread over more switches, where it would meet more neighbours."""
_FIRST_SLICES, _SLICES_PER_TRIAL = 50, 20
"""A plan of flows counts on its loops becoming steady, and some never do. So a run ends after so
many slices, which are amounts of work and not of time. Its first ones are short."""


class _Overrun(Exception):
    pass


@dataclass(frozen=True)
class Prediction:
    """For the job alone. First fit takes the lowest free endpoints, and fills them in turn."""

    workload: str
    cycles: int
    first_fit_cycles: int
    seconds: float
    first_fit_seconds: float
    speedup: float
    model: str
    stands_in: bool
    """Whether `simulate` would take the packet model, for which the job is too long here."""
    is_lower_bound: bool
    """As for any matrix."""


class Trial(NamedTuple):
    model: str
    cost: float
    """As a part of the most that a trial may take."""
    stands_in: bool
    """Whether `simulate` would take the packet model, for which the job is too long."""


@dataclass(frozen=True)
class Judge:
    machine: Machine
    script: Script
    seed: int
    most_cost: float = 1
    _times: dict[tuple[object, ...], float] = field(default_factory=dict, repr=False)

    @cached_property
    def trial(self) -> Trial | None:
        """None if the job never ends, is too long, or is refused by the models."""
        script, anywhere = self.script, np.resize(self.machine.endpoints, self.script.ranks)
        setup = _SETUP_WORK + 1.5 * len(script.steps) + 3 * self.machine.topology.endpoints
        if script.load is not None or setup > self.most_cost * max(_MOST_WORK.values()):
            return None
        for wanted in ("auto", "flow"):
            try:
                plan = self._plan(anywhere, wanted)
            except InputError:
                continue
            if (cost := (setup + plan.work) / _MOST_WORK[plan.model]) <= self.most_cost:
                return Trial(plan.model, cost, wanted == "flow")
            if plan.model == "flow":
                break
        return None

    @property
    def is_random(self) -> bool:
        """Whether the seed decides paths. Flows spread over those that packets would draw from."""
        is_adaptive = not self.machine.static_routing
        return self.machine.routing == "ecmp" or (is_adaptive and self._model == "packet")

    def seconds(self, endpoints: Ints) -> float:
        """Infinite if the run proves too long."""
        key, slices = (self._model, self.seed, endpoints.tobytes()), count()

        def watch(done: float, total: float) -> None:
            if next(slices) > _FIRST_SLICES + _SLICES_PER_TRIAL * self.most_cost:
                raise _Overrun

        if key not in self._times and (key, self.most_cost) not in self._times:
            plan = self._plan(endpoints, self._model)
            try:
                result = run_plan(plan, progress=watch if plan.model == "flow" else None)
                self._times[key] = result.seconds or result.cycles * plan.units.cycle_seconds
            except _Overrun:
                self._times[key, self.most_cost] = inf
        return self._times.get(key, inf)

    def can_time(self, *placements: Ints) -> bool:
        return bool(self.trial) and all(self.seconds(each) < inf for each in placements)

    def speedup(self, endpoints: Ints, over: Ints) -> float:
        cycle = self.machine.units.cycle_seconds  # a job on one node may take no time
        return (self.seconds(over) or cycle) / (self.seconds(endpoints) or cycle)

    def is_harmed(self, ours: Ints, first_fit: Ints) -> bool:
        """Whether the job would run clearly faster without us."""
        is_other = not np.array_equal(ours, first_fit)
        return is_other and self.can_time(ours) and self.speedup(first_fit, ours) > _HARM

    def predict(self, name: str, endpoints: Ints, first_fit: Ints) -> list[Prediction]:
        """Empty for a job that cannot be timed."""
        if self.trial is None or not self.can_time(endpoints, first_fit):
            return []
        ours, theirs = self.seconds(endpoints), self.seconds(first_fit)
        cycle, (model, _, stands_in) = self.machine.units.cycle_seconds, self.trial
        times = round(ours / cycle), round(theirs / cycle), ours, theirs
        is_matrix = bool((self.script.steps["op"] == Op.INTERLEAVE).any())
        speedup = self.speedup(endpoints, first_fit)
        return [Prediction(name, *times, speedup, model, stands_in, is_matrix)]

    @property
    def _model(self) -> str:
        assert self.trial is not None
        return self.trial.model

    def _plan(self, endpoints: Ints, model: str) -> FlowPlan | PacketPlan:
        job = PlacedJob("trial", None, endpoints, self.script)
        return make_plan(self.machine, [job], self.seed, model=model)
