"""Choose the model for some placed jobs, and run it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from hxalloc._errors import InputError
from hxalloc._models.channels import assign_channels
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.job import PlacedJob
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.plan import Window
from hxalloc._models.result import SimulationResult
from hxalloc._network.machine import Machine

MODELS = ("auto", "flow", "packet")
PACKET_BUDGET = 2_000_000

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
    channels = assign_channels(machine, len(jobs) if fabric_partitioning else 1)
    terms = machine, jobs, seed, window, channels
    packets, flows = PacketPlan(*terms), FlowPlan(*terms, traces)
    if model == "auto":
        needs_packets = flows.left_out or channels.is_users_routing
        fits = not flows.in_bytes or (needs_packets and packets.expected_packets <= packet_budget)
        model = "packet" if fits else "flow"
    plan = packets if model == "packet" else flows
    plan.check()
    return plan


def run_plan(
    plan: FlowPlan | PacketPlan,
    *,
    links: bool = False,
    trace: Path | None = None,
    progress: Progress | None = None,
    threads: int | None = 1,
) -> SimulationResult:
    """With `threads` of None, a large run of packets takes the cores that are idle."""
    if isinstance(plan, FlowPlan):
        from hxalloc._models.flow.driver import run_flows

        return run_flows(plan, links, progress)
    from hxalloc._models.packet.driver import run_packets

    return run_packets(plan, links, trace, progress, threads)
