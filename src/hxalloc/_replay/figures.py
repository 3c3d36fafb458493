"""The figures of a replay. Times are seconds."""

from dataclasses import dataclass, field
from pathlib import Path

from hxalloc._network.machine import Machine
from hxalloc._plugins import label
from hxalloc._replay.options import ReplayOptions
from hxalloc._replay.scores import Placements, SizeClass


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

        low, high = (None if end is None else whole(end) for end in (self.low, self.high))
        return Speedup(whole(self.mean), low, high, self.moments)


@dataclass(frozen=True)
class StrategyResult(Placements):
    """The figures of placement cover the jobs larger than one switch; `by_size` covers all."""

    jobs: int
    utilization: float | None
    """The share of node-seconds in use, from the first submission to the last end."""
    mean_wait: float | None
    added_wait: float | None
    """The mean wait less that of a scheduler which never holds back a job that fits."""
    wait_percentiles: dict[str, float]
    speedup: Speedup | None
    """Of communication, over first fit at the same start times. None if nothing was simulated."""
    application_speedup: Speedup | None
    """Only with a `communication_share`."""
    skipped: dict[str, int]
    """Records that only this strategy leaves out."""
    by_size: list[SizeClass] = field(repr=False)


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

    @property
    def routing(self) -> str:
        return label(self.machine.routing)
