"""The simulator as the judge of placements: how long does the job take there, alone?"""

from dataclasses import dataclass

from hxalloc._arrays import Ints
from hxalloc._network.machine import Machine
from hxalloc._simulation.job import PlacedJob
from hxalloc._simulation.plan import Plan, make_plan, within_budget
from hxalloc._simulation.run import run_plan
from hxalloc._workloads.script import Script

TRIAL_PACKETS = 300_000
"""A trial of more is made coarser, as far as its messages allow."""
MOST_TRIAL_PACKETS = 2_000_000


@dataclass(frozen=True)
class Judge:
    machine: Machine
    script: Script
    seed: int

    def can_time(self, endpoints: Ints) -> bool:
        is_finite = self.script.load is None
        return is_finite and self._plan(endpoints).expected_packets() <= MOST_TRIAL_PACKETS

    def cycles(self, endpoints: Ints) -> int:
        return run_plan(self._plan(endpoints)).cycles

    def _plan(self, endpoints: Ints) -> Plan:
        job = PlacedJob("trial", None, endpoints, self.script)
        return within_budget(make_plan(self.machine, [job], self.seed, budget=None), TRIAL_PACKETS)
