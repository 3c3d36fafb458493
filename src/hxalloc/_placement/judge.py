"""The simulator as the judge of placements: how long does the job take there, alone?"""

from hxalloc._arrays import Ints
from hxalloc._errors import InputError
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.job import PlacedJob
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.run import make_plan, run_plan
from hxalloc._network.machine import Machine
from hxalloc._workloads.script import Script

MOST_TRIAL_WORK = 700_000
"""In packets, of which about 400,000 take a second on a congested network."""
_SETUP_WORK = 2000


class Judge:
    def __init__(self, machine: Machine, script: Script, seed: int) -> None:
        self.machine, self.script, self.seed = machine, script, seed
        self._verdicts: dict[bytes, int] = {}

    def work(self, endpoints: Ints) -> float | None:
        """What a trial costs. None if it is too much, or the simulator cannot run the job."""
        setup = _SETUP_WORK + len(self.script.steps) / 2 + self.machine.topology.endpoints
        if self.script.load is not None or setup > MOST_TRIAL_WORK:
            return None
        try:
            work = setup + self._plan(endpoints).work / 3
        except InputError:
            return None
        return work if work <= MOST_TRIAL_WORK else None

    def has_timed(self, endpoints: Ints) -> bool:
        return endpoints.tobytes() in self._verdicts

    def cycles(self, endpoints: Ints) -> int:
        if not self.has_timed(endpoints):
            self._verdicts[endpoints.tobytes()] = run_plan(self._plan(endpoints)).cycles
        return self._verdicts[endpoints.tobytes()]

    def _plan(self, endpoints: Ints) -> FlowPlan | PacketPlan:
        job = PlacedJob("trial", None, endpoints, self.script)
        return make_plan(self.machine, [job], self.seed)
