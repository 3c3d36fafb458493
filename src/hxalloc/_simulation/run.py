"""Run a plan on the compiled engine."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from hxalloc._simulation.plan import Plan
from hxalloc._simulation.result import SimulationResult
from hxalloc._simulation.threads import choose_threads

Progress = Callable[[float, float], None]
"""Called with the work done and the work in all."""


def run_plan(
    plan: Plan,
    *,
    links: bool = False,
    trace: Path | None = None,
    progress: Progress | None = None,
    threads: int | None = 1,
) -> SimulationResult:
    """With `threads` of None, a large run takes the cores that are idle."""
    # Only now, so that bad input is refused without waiting for Numba.
    from hxalloc._simulation.driver import drive
    from hxalloc._simulation.summary import summarize

    threads = 1 if trace else choose_threads(plan, threads)
    with nullcontext() if trace is None else trace.open("w", encoding="ascii") as file:
        return summarize(plan, drive(plan, links, file, progress, threads))


def estimate_work(plan: Plan) -> float:
    """About how many packet-hops a run takes; good enough to start the longest first."""
    return plan.expected_packets() * (1 + plan.channels.diameter)
