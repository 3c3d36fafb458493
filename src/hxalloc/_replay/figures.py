"""The figures of a replay. Times are seconds."""

from dataclasses import dataclass, field
from pathlib import Path

from hxalloc._models.result import model_text
from hxalloc._network.machine import Machine
from hxalloc._replay.options import ReplayOptions
from hxalloc._support.plugins import label


@dataclass(frozen=True)
class Speedup:
    """A ratio with its 95% confidence interval, which a single moment does not give."""

    mean: float
    low: float | None
    high: float | None
    moments: int

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})"
        return f"{self.mean:.2f}{interval}"

    def diluted(self, share: float) -> "Speedup":
        """Amdahl's law, for applications that communicate for `share` of their time."""

        def whole(speedup: float) -> float:
            return 1 / (1 - share + share / speedup)

        low, high = (None if each is None else whole(each) for each in (self.low, self.high))
        return Speedup(whole(self.mean), low, high, self.moments)


@dataclass(frozen=True)
class Placements:
    """How well some jobs were placed. A figure is None if no job has it."""

    bandwidth: float | None
    """The geometric mean of PB, over the jobs that are larger than one switch."""
    bandwidth_dor: float | None
    bandwidth_routed: float | None
    bandwidth_skipped: int
    """Jobs whose linear program was too large, and that `bandwidth` leaves out."""
    switch_locality: float | None
    """The share of jobs that fill every switch they touch."""
    fewest_switches: float | None
    """The share of jobs on as few switches as their size allows."""
    mean_distance: float | None


@dataclass(frozen=True)
class SizeClass(Placements):
    """The jobs of `smallest` to `largest` nodes."""

    smallest: int
    largest: int
    jobs: int
    mean_wait: float | None
    bandwidth_percentiles: dict[str, float]
    distance_percentiles: dict[str, float]


@dataclass(frozen=True)
class StrategyResult(Placements):
    """The figures of placement cover the jobs larger than one switch; `by_size` covers all."""

    jobs: int
    utilization: float | None
    """The share of node-seconds in use, from the first submission to the last end."""
    mean_wait: float | None
    added_wait: float | None
    """The mean wait less that with run times as logged."""
    wait_percentiles: dict[str, float]
    speedup: Speedup | None
    """Of communication, over plain Slurm at the same start times. None if nothing was simulated."""
    application_speedup: Speedup | None
    """Only with a `communication_share`."""
    skipped: dict[str, int]
    """Records that only this strategy leaves out."""
    by_size: list[SizeClass] = field(repr=False)
    node_hours: float
    """Nodes times run time, over all jobs."""


@dataclass(frozen=True)
class Saving:
    """Against today, if jobs communicate for `share` of their time. A loss is negative."""

    share: float
    node_hours: float
    fraction: float
    """Of today's node-hours."""
    mean_wait: float | None
    """At a share that was not stated, it is known only for what the site would deploy."""
    simulated: float
    """The `fraction`, beside its 95% interval from the sampling of moments."""
    simulated_low: float | None
    simulated_high: float | None


@dataclass(frozen=True)
class Deployment:
    savings: list[Saving]
    """For the least and the greatest plausible share and any stated one, ascending. Empty if
    nothing was simulated."""
    speedup: Speedup | None
    won_back: float | None
    """The part of what `site` loses against `balanced` that this saves. None if none is lost."""


@dataclass(frozen=True)
class Gain:
    """What a site would save by deploying hxalloc."""

    today: str
    """`as-run` if the log has its nodes and starts, else `slurm`."""
    node_hours: float
    mean_wait: float
    """Of the jobs as logged, under the replay's scheduler, so that only placement differs."""
    deployed: str
    """The first of the `deployments`."""
    groups: str
    """What the topology presents to Slurm as leaves."""
    deployments: dict[str, Deployment]


@dataclass(frozen=True, eq=False, repr=False)
class ReplayFigures:
    log: Path
    records: int
    skipped: dict[str, int]
    """How many records were not replayed, by reason."""
    strategies: dict[str, StrategyResult]
    remarks: list[str]
    machine: Machine
    options: ReplayOptions
    gain: Gain
    model: str | None
    """What told the speed-ups: ``flow`` or ``packet``. None if nothing was simulated."""
    host: str | None

    @property
    def told_by(self) -> str:
        return model_text(str(self.model), self.host)

    @property
    def routing(self) -> str:
        return label(self.machine.routing)
