"""The metrics of every job in a scenario, without simulating it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hxalloc._metrics.metrics import Metrics, measure_each
from hxalloc._metrics.volume import carried, dilation
from hxalloc._models.job import PlacedJob, remarks_of
from hxalloc._network.adapters import adapters_of
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._network.routings import routing_name
from hxalloc._scenarios.jobs import place_jobs
from hxalloc._scenarios.schema import Scenario, open_scenario
from hxalloc._support.errors import blame
from hxalloc._support.files import Source
from hxalloc._workloads.volumes import Volumes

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
    """Its nodes, in the order of their first ranks."""
    node_bytes: int | None = None
    """The bytes that leave a node. None without a workload that ends."""
    hop_bytes: int | None = None
    """Each byte times its distance."""
    rank_endpoints: list[int] | None = field(default=None, repr=False)
    """The endpoint of each rank, if some share a node."""
    adapters: list[int] | None = field(default=None, repr=False)
    """The endpoints of all its nodes' adapters, on a machine whose nodes have several."""

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "strategy": self.strategy, **super().to_dict()}


@dataclass(frozen=True)
class Analysis:
    """Where a scenario's jobs lie, and in `jobs` the metrics of each replica."""

    machine: Fabric
    routing: str
    seed: int
    jobs: list[JobAnalysis]
    remarks: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc analyze --json`` prints."""
        return {
            "topology": self.machine.to_dict(),
            "routing": self.routing,
            "seed": self.seed,
            "jobs": [job.to_dict() for job in self.jobs],
            "remarks": self.remarks,
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row per job."""
        import pandas as pd

        table = pd.DataFrame([vars(job) for job in self.jobs])
        return table.drop(columns=["endpoints", "rank_endpoints", "adapters"]).set_index("name")

    def _repr_html_(self) -> str:
        return self.to_frame().to_html()


def analyze(
    scenario: Source | Scenario,
    *,
    seed: int | None = None,
    progress: Callable[[float, float], None] | None = None,
) -> Analysis:
    """Place a scenario's jobs and measure each: distances, convexity, locality and bandwidths.

    The scenario is a mapping, or the path of a TOML or JSON file. It needs no workloads.
    `seed` replaces the scenario's own. `progress` is called with the jobs done, and all jobs.
    """
    with open_scenario(scenario, seed) as opened:
        machine = opened.build_machine()
        placed = place_jobs(opened, machine)
        metrics, jobs = measure_each(machine, (job.nodes for job in placed), opened.seed), []
        tables = (table for table, job in enumerate(opened.jobs) for _ in range(job.replicas))
        for table, job, measured in zip(tables, placed, metrics, strict=True):
            with blame(f"jobs[{table}].workload"):
                jobs.append(_describe(machine, job, measured))
            if progress:
                progress(len(jobs), len(placed))
    remarks = [*machine.remarks, *remarks_of(placed)]
    return Analysis(machine.topology, routing_name(opened.routing), opened.seed, jobs, remarks)


def _describe(machine: Machine, job: PlacedJob, metrics: Metrics) -> JobAnalysis:
    script, node_bytes, hop_bytes = job.script, None, None
    volumes = Volumes.of(script)
    mean, longest = dilation(machine.topology, job.endpoints, volumes) or (None, None)
    if script.load is None and len(script.steps):
        node_bytes, hop_bytes = map(round, carried(machine, job.endpoints, volumes))
    return JobAnalysis(
        **vars(metrics),
        mean_dilation=mean,
        max_dilation=longest,
        name=job.name,
        strategy=job.strategy,
        ranks=len(job.endpoints),
        endpoints=job.nodes.tolist(),
        node_bytes=node_bytes,
        hop_bytes=hop_bytes,
        rank_endpoints=job.rank_endpoints,
        adapters=adapters_of(machine, job.nodes).tolist() if machine.has_several_adapters else None,
    )
