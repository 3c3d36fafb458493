"""Run a scenario on the compiled engine."""

from collections.abc import Callable

import numpy as np

from hxalloc._files import Source
from hxalloc._scenarios.schema import Scenario, open_scenario
from hxalloc._simulation.plan import make_plan
from hxalloc._simulation.result import SimulationResult

Progress = Callable[[float, float], None]
"""Called with the work done and the work in all."""


def simulate(
    scenario: Source | Scenario,
    *,
    seed: int | None = None,
    links: bool = False,
    progress: Progress | None = None,
) -> SimulationResult:
    """Simulate a scenario: a mapping, or the path of a TOML or JSON file.

    ``seed`` replaces the scenario's own. ``links`` adds the utilisation of every link.
    ``progress(done, total)`` is called many times a second, and may raise to stop the run.
    """
    with open_scenario(scenario, seed) as parsed:
        plan = make_plan(parsed)
        # Only now, so that bad input is refused without waiting for Numba.
        from hxalloc._simulation.driver import run_plan
        from hxalloc._simulation.summary import summarize

        return summarize(plan, run_plan(plan, links, progress))


def check(scenario: Source | Scenario) -> None:
    """Refuse whatever `simulate` would refuse before it starts."""
    with open_scenario(scenario) as parsed:
        make_plan(parsed)


def prepare_engine() -> None:
    """Compile the engine, or load it from the cache, before workers race to do so."""
    job = {"strategy": "row", "ranks": 2, "workload": {"kind": "all-to-all"}}
    simulate({"topology": {"sides": [2], "concentration": 1}, "jobs": [job]})


def estimate_work(scenario: Source | Scenario) -> float:
    """About how many packet-hops a run takes; good enough to start the longest first."""
    with open_scenario(scenario) as parsed:
        plan = make_plan(parsed)
    flits = parsed.router.packet_flits
    loads = np.repeat([load or 0 for load in plan.loads], np.diff(plan.first_ranks))
    finite = plan.program.packets[loads == 0]
    cycles = min(2 * flits * finite.max(), plan.last_cycle) if len(finite) else plan.last_cycle
    packets = np.minimum(finite, cycles / flits).sum() + loads.sum() * cycles / flits
    return float(packets * (1 + plan.machine.mean_distance))
