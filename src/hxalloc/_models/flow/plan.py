"""A plan as flows over links, with every refusal of the flow model behind it."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from hxalloc._models.flow.program import FlowProgram, link_flows
from hxalloc._models.plan import Plan
from hxalloc._network.adapters import shares_of_adapters
from hxalloc._network.links import Wiring
from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.errors import InputError
from hxalloc._support.memory import check_fits

MAX_FLOWS = 1 << 25
_BYTES_PER_FLOW = 400
_WORK_PER_MESSAGE = 20
_LAPS_TO_STEADY = 200
"""About how many messages a rank sends in a loop before the rest of it is skipped."""


@dataclass(frozen=True)
class FlowPlan(Plan):
    model = "flow"
    left_out: tuple[str, ...] = ()
    """What the scenario asks for, and only packets have."""
    is_instant: bool = False
    """Whether messages between nodes take no time. Those within a node still do."""

    @cached_property
    def wiring(self) -> Wiring:
        wiring = Wiring.of(self.machine, self.host.link_delay)
        wiring.speeds[wiring.first_adapter :] *= self.host.efficiency
        return wiring

    @cached_property
    def rank_adapters(self) -> tuple[Ints, Ints]:
        """For each rank, the first of its share among the machine's adapters, and how many."""
        return shares_of_adapters(self.machine, self.endpoints)

    @cached_property
    def adapter_counts(self) -> list[int]:
        """Of each job's nodes together."""
        counts = np.diff(self.machine.adapters.firsts)
        return [
            int(counts[self.machine.endpoints.searchsorted(job.nodes)].sum()) for job in self.jobs
        ]

    @cached_property
    def ceilings(self) -> Floats:
        """The bytes a second that each rank offers to each of its adapters; infinite if it ends."""
        first, _ = self.rank_adapters
        loads = np.take([load or inf for load in self.loads], self.rank_jobs)
        return np.asarray(loads * self.host.link_speed / np.bincount(first)[first])

    @cached_property
    def program(self) -> FlowProgram:
        program = link_flows(self)
        if self.is_instant:
            program.terms["gap"][:, 0] = program.terms["latency"][:, 0] = 0
        return program

    @cached_property
    def work(self) -> float:
        """In the packet model's unit, of which some 10 million take a second."""
        messages = self.sent.messages[~self.are_endless]
        per_rank = messages.clip(max=max(len(messages), _LAPS_TO_STEADY))
        return float(per_rank.sum() + len(self.script.steps)) * _WORK_PER_MESSAGE

    def check(self) -> None:
        passages, ranks = self.script.passages(), self.script.ranks
        at_once = max(
            (min(len(each.rows), ranks) * int(each.exchange["width"]) for each in passages),
            default=0,
        )
        at_once *= int(self.rank_adapters[1].max(initial=1))
        remedy = 'use fewer ranks, or algorithm = "pairwise"'
        if at_once > MAX_FLOWS:
            raise InputError(
                f"jobs: {at_once:,} messages at once are past the limit of {MAX_FLOWS:,}; {remedy}"
            )
        check_fits(at_once * _BYTES_PER_FLOW, f"jobs: a step of {at_once:,} messages", remedy)
