"""What a run returns. Times are cycles; loads are flits per cycle and endpoint."""

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from hxalloc._models.limit import Limit
from hxalloc._models.link_use import Links, NodeLinks
from hxalloc._models.spans import Spans
from hxalloc._network.fabric import Fabric
from hxalloc._support.arrays import Floats
from hxalloc._support.units import time_text

if TYPE_CHECKING:
    import pandas as pd

SATURATION_MARGIN = 0.02
TIMELINE_BINS = 128


def jains_index(rates: Floats) -> float | None:
    return min(float(rates.sum() ** 2 / len(rates) / (rates @ rates)), 1.0) if rates.any() else None


def model_text(model: str, host: str | None) -> str:
    """What told a time."""
    return f"{model} model" + f", {host} host" * bool(host)


@dataclass(frozen=True)
class Figures:
    """Figures of the whole run or of one job. All but `cycles` cover the measuring window."""

    cycles: int
    packets: int
    accepted_load: float
    network_latency: float | None
    """Mean, from the head reaching the first switch to the tail reaching the endpoint."""
    mean_hops: float | None
    latency_percentiles: dict[str, int]
    """p50, p90, p99 and max; empty if nothing was delivered."""
    derouted_share: float | None
    saturated: bool
    """An endless job offered more than the network accepted."""
    seconds: float | None = field(default=None, kw_only=True)
    """Only if the scenario speaks of hardware, bytes or seconds."""
    packet_latency: float | None = field(default=None, kw_only=True)
    """Mean, from a packet's creation: `network_latency` and the wait at the source."""
    fairness: float | None = field(default=None, kw_only=True)
    """Jain's index of the senders' throughputs: 1 if they are equal, 1/n if one has it all."""


@dataclass(frozen=True)
class JobResult(Figures):
    """One replica. Its times count from its `start`, and its load is per node while it ran."""

    name: str
    strategy: str | None
    ranks: int
    offered_load: float | None
    """None for a finite job."""
    finished: bool
    slowest_rank: int | None
    """The last to finish or, if the job did not end, the sender that got the fewest through."""
    endpoints: list[int] = field(repr=False)
    """Its nodes, in the order of their first ranks."""
    rank_endpoints: list[int] | None = field(default=None, repr=False)
    """The endpoint of each rank, if some share a node."""
    compute_seconds: list[float] | None = field(default=None, repr=False)
    """For each rank of a job that ended, if there are `seconds`."""
    wait_seconds: list[float] | None = field(default=None, repr=False)
    """The rest of each rank's life: sending, and waiting for the network or for other ranks."""
    start: int = 0
    limit: Limit | None = None
    """What holds it back, if the model can tell."""
    exposed_seconds: dict[str, float] | None = None
    """Of a training step: what ``tensor``, ``pipeline``, ``data`` and ``expert`` traffic add."""
    bubble_seconds: float | None = None
    """What it waits for other stages' computation. With a rank's own, these sum to `seconds`."""

    @property
    def wait_share(self) -> float | None:
        """Of all its ranks' time."""
        if not self.compute_seconds or not self.wait_seconds:
            return None
        return sum(self.wait_seconds) / (sum(self.compute_seconds + self.wait_seconds) or 1)


@dataclass(frozen=True)
class Timeline:
    """The whole machine's accepted load, warm-up included, in whole steps of `interval` cycles."""

    interval: int
    accepted_load: list[float]


@dataclass(frozen=True)
class SimulationResult(Figures):
    """A run's figures, and in `jobs` the same for each replica."""

    seed: int
    routing: str
    version: str
    jobs: list[JobResult]
    remarks: list[str]
    machine: Fabric = field(repr=False)
    timeline: Timeline = field(repr=False)
    links: Links | None = field(default=None, repr=False, compare=False)
    """Between switches. Only with ``links=True``, as is the next."""
    node_links: NodeLinks | None = field(default=None, repr=False, compare=False)
    model: str = "packet"
    """Which told the time: ``packet``, or ``flow``, which has no latencies."""
    host: str | None = None
    """The preset behind the `seconds`, if there are any."""
    spans: Spans | None = field(default=None, repr=False, compare=False)
    """What the ranks did over time. Only with ``spans=True``, in the flow model."""

    def without_links(self) -> "SimulationResult":
        return replace(self, links=None, node_links=None)

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc simulate --json`` prints."""
        fields = {**_given(self), "timeline": asdict(self.timeline)}
        fields["jobs"] = [_given(job) for job in self.jobs]
        del fields["machine"], fields["links"], fields["node_links"], fields["spans"]
        fields["topology"] = self.machine.to_dict()
        if self.links and self.node_links:
            fields["links"] = self.links.hottest(None)
            fields["node_links"] = self.node_links.hottest(None)
        return fields

    def to_frame(self) -> "pd.DataFrame":
        """One row per job."""
        import pandas as pd

        rows = [
            {key: value for key, value in _given(job).items() if not isinstance(value, list)}
            | ({"limit": job.limit.sentence} if job.limit else {})
            for job in self.jobs
        ]
        table = pd.json_normalize(rows)
        table.columns = table.columns.str.replace("latency_percentiles.", "latency_")
        return table.set_index("name").assign(model=self.model, host=self.host)

    def _repr_html_(self) -> str:
        time = f"{self.cycles:,} cycles" if self.seconds is None else time_text(self.seconds)
        return f"<p>{time} ({model_text(self.model, self.host)})</p>{self.to_frame().to_html()}"


def _given(figures: Figures) -> dict[str, Any]:
    """Its fields, but for those of applications that a run in packets and cycles lacks."""
    fields = dict(vars(figures))
    of_ranks = "rank_endpoints", "compute_seconds", "wait_seconds"
    for name in ("seconds", "host", *of_ranks, "exposed_seconds", "bubble_seconds"):
        if fields.get(name) is None:
            fields.pop(name, None)
    if limit := fields.pop("limit", None):
        fields["limit"] = asdict(limit)
    return fields
