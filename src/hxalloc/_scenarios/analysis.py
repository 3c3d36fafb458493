"""The metrics of every job in a scenario, without simulating it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hxalloc._files import Source
from hxalloc._metrics.dilation import dilation
from hxalloc._metrics.metrics import Metrics, measure_all
from hxalloc._network.fabric import Fabric
from hxalloc._plugins import label
from hxalloc._scenarios.jobs import place_jobs
from hxalloc._scenarios.schema import Scenario, open_scenario
from hxalloc._simulation.job import PlacedJob, job_steps

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class JobAnalysis(Metrics):
    """One replica. The dilations are None unless it has a workload that sends something."""

    mean_dilation: float | None
    max_dilation: int | None
    name: str
    strategy: str | None
    ranks: int
    endpoints: list[int] = field(repr=False)
    """In rank order."""

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "strategy": self.strategy, **super().to_dict()}


@dataclass(frozen=True)
class Analysis:
    machine: Fabric
    routing: str
    seed: int
    jobs: list[JobAnalysis]

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc analyze --json`` prints."""
        return {
            "topology": self.machine.to_dict(),
            "routing": self.routing,
            "seed": self.seed,
            "jobs": [job.to_dict() for job in self.jobs],
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row per job."""
        import pandas as pd

        table = pd.DataFrame([vars(job) for job in self.jobs]).drop(columns="endpoints")
        return table.set_index("name")

    def _repr_html_(self) -> str:
        return self.to_frame().to_html()


def analyze(scenario: Source | Scenario, *, seed: int | None = None) -> Analysis:
    """Place a scenario's jobs and measure each: distances, convexity, locality and bandwidths.

    The scenario is a mapping, or the path of a TOML or JSON file. It needs no workloads.
    `seed` replaces the scenario's own.
    """
    with open_scenario(scenario, seed) as opened:
        machine = opened.build_machine()
        placed = place_jobs(opened, machine)
        metrics = measure_all(machine, (job.endpoints for job in placed))
        jobs = [
            _describe(machine.topology, job, metrics[index], opened.seed, index)
            for index, job in enumerate(placed)
        ]
    return Analysis(machine.topology, label(opened.routing), opened.seed, jobs)


def _describe(
    machine: Fabric, job: PlacedJob, metrics: Metrics, seed: int, index: int
) -> JobAnalysis:
    dilations = dilation(machine, job.endpoints, job_steps(job, machine, seed, index))
    mean, longest = dilations or (None, None)
    return JobAnalysis(
        **vars(metrics),
        mean_dilation=mean,
        max_dilation=longest,
        name=job.name,
        strategy=job.strategy,
        ranks=len(job.endpoints),
        endpoints=job.endpoints.tolist(),
    )
