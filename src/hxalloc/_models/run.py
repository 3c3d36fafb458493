"""Choose the model for some placed jobs, and run it."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from hxalloc._models.channels import assign_channels
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.job import PlacedJob
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.plan import Plan, Window
from hxalloc._models.result import SimulationResult
from hxalloc._network.machine import Machine
from hxalloc._support.errors import InputError

MODELS = ("auto", "flow", "packet")
PACKET_BUDGET = 2_000_000
_WORK_PER_HOUR = 10e6 * 3600
_REMEDIES = {
    "flow": "use fewer ranks, or a collective with fewer steps",
    "packet": 'use model = "flow" without --exact, or fewer packets or cycles',
}

Progress = Callable[[float, float], None]
"""Called with the work done and the work in all."""


def make_plan(
    machine: Machine,
    jobs: Sequence[PlacedJob],
    seed: int,
    *,
    window: Window | None = None,
    fabric_partitioning: bool = False,
    model: str = "auto",
    packet_budget: float = PACKET_BUDGET,
    traces: bool = False,
) -> FlowPlan | PacketPlan:
    """Every refusal is made here, before Numba is loaded."""
    if traces and model == "flow":
        raise InputError('model: a trace follows packets; drop it, or set model = "packet"')
    terms, keys = (machine, jobs, seed, window), sorted(machine.router.model_fields_set)
    only_packets_have = {
        f"[router]'s {', '.join(keys)}": set(keys) - {"max_deroutes"},
        "fabric partitioning": fabric_partitioning,
        "the trace of packets": traces,
    }
    left_out = tuple(name for name, is_asked in only_packets_have.items() if is_asked)
    flows = FlowPlan(*terms, assign_channels(machine, 1), left_out)
    packets = PacketPlan(*terms, flows.channels)
    if model == "auto":
        wants_packets = left_out or keys or flows.channels.is_users_routing
        fits = not flows.in_bytes or (wants_packets and packets.expected_packets <= packet_budget)
        model = "packet" if fits and not packets.beyond_it else "flow"
    if model == "packet" and fabric_partitioning:
        packets = PacketPlan(*terms, assign_channels(machine, len(jobs)))
    plan = packets if model == "packet" else flows
    plan.check()
    return plan


def run_plan(
    plan: FlowPlan | PacketPlan,
    *,
    links: bool = False,
    spans: bool = False,
    trace: Path | None = None,
    progress: Progress | None = None,
    threads: int | None = 1,
) -> SimulationResult:
    """With `threads` of None, a large run of packets takes the cores that are idle."""
    if (hours := plan.work / _WORK_PER_HOUR) > 1:
        time = f"{hours / 24:,.0f} days" if hours > 48 else f"{hours:.1f} hours"
        print(f"This run may take {time}. To shorten it, {_REMEDIES[plan.model]}.", file=sys.stderr)
    if isinstance(plan, FlowPlan):
        from hxalloc._models.flow.driver import run_flows

        return run_flows(plan, links, progress, spans=spans)
    from hxalloc._models.packet.driver import run_packets

    return run_packets(plan, links, trace, progress, threads)


def instant_seconds(plan: Plan, progress: Progress | None = None) -> float:
    """The first job's time if messages between nodes took none, whichever model the plan has."""
    terms = plan.machine, plan.jobs, plan.seed, plan.window, assign_channels(plan.machine, 1)
    return run_plan(FlowPlan(*terms, is_instant=True), progress=progress).jobs[0].seconds or 0.0
