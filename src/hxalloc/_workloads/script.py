"""What all the ranks of one job do, whichever kind of workload it came from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hxalloc._errors import InputError
from hxalloc._workloads import schema
from hxalloc._workloads.context import Context
from hxalloc._workloads.exchanges import spelt_out
from hxalloc._workloads.kernels import build_pattern
from hxalloc._workloads.pattern import FOREVER, STEP, Amount, Op, Pattern, Steps
from hxalloc._workloads.recorded.goal import Action, Schedule


@dataclass(frozen=True)
class Script:
    ranks: int
    compact_steps: Steps
    """As the engine takes them."""
    load: float | None = None
    """What a node offers, if the job is endless."""
    schedule: Schedule | None = None
    """If there is one, its dependencies order the steps, which are its operations."""
    is_timed: bool = False
    """Whether something in it was given in bytes or seconds."""

    @cached_property
    def steps(self) -> Steps:
        """With a step for each message of an all-reduce."""
        return spelt_out(self.compact_steps)


def write_script(workload: schema.Workload | None, ranks: int, context: Context) -> Script:
    load = workload.load if isinstance(workload, schema.Traffic | schema.Own) else None
    if workload is None or not ranks:
        return Script(ranks, np.empty(0, STEP), load)
    if isinstance(workload, schema.Goal):
        workload.check_ranks(ranks)
        schedule = workload.recording
        return Script(ranks, _operations(schedule, context), schedule=schedule, is_timed=True)
    pattern = build_pattern(workload, ranks, context)
    return Script(ranks, pattern._steps(), load, is_timed=pattern._is_timed)


def _operations(schedule: Schedule, context: Context) -> Steps:
    steps, is_calc = np.zeros(len(schedule.rank), STEP), schedule.kind == Action.CALC
    steps["op"] = np.choose(schedule.kind, [Op.SEND, Op.RECEIVE, Op.COMPUTE])
    steps["rank"], steps["peer"], steps["tag"] = schedule.rank, schedule.peer, schedule.tag
    steps["runs"] = 1
    sizes = Amount(schedule.amount[~is_calc], in_bytes=True)
    for column, values in Pattern(schedule.ranks, context.units)._sized(sizes).items():
        steps[column][~is_calc] = values
    # Rounding the running total loses no time, however short the calcs are.
    cycles = context.units.cycles(schedule.amount[is_calc].astype(float)).cumsum()
    if cycles.max(initial=0) > FOREVER:
        raise InputError(f"the calcs are past the limit of {FOREVER:.0e} cycles; lower link_gbps")
    steps["count"][is_calc] = np.diff(cycles.round(), prepend=0)
    return steps
