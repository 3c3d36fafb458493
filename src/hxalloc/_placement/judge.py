"""The models as the judge of placements: how long does the job take there, alone?"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._errors import InputError
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.job import PlacedJob
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.run import make_plan, run_plan
from hxalloc._network.machine import Machine
from hxalloc._workloads.script import Script

_MOST_WORK = {"packet": 2_100_000, "flow": 20_000_000}
"""Of one trial, as a plan counts it. Either takes about two seconds on a congested network."""
_SETUP_WORK = 6000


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
    _times: dict[tuple[str, int, bytes], float] = field(default_factory=dict, repr=False)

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
        key = self._model, self.seed, endpoints.tobytes()
        if key not in self._times:
            result = run_plan(self._plan(endpoints, self._model))
            self._times[key] = result.seconds or result.cycles * self.machine.units.cycle_seconds
        return self._times[key]

    def speedup(self, endpoints: Ints, over: Ints) -> float:
        cycle = self.machine.units.cycle_seconds  # a job on one node may take no time
        return (self.seconds(over) or cycle) / (self.seconds(endpoints) or cycle)

    @property
    def _model(self) -> str:
        assert self.trial is not None
        return self.trial.model

    def _plan(self, endpoints: Ints, model: str) -> FlowPlan | PacketPlan:
        job = PlacedJob("trial", None, endpoints, self.script)
        return make_plan(self.machine, [job], self.seed, model=model)
