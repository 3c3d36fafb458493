"""What the jobs of a trace got: one row for each job, and the statistics over them."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass
from math import inf, isfinite, nan
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

from hxalloc._metrics.bandwidth import Footprint
from hxalloc._metrics.metrics import measure
from hxalloc._network.machine import Machine
from hxalloc._replay.traces import Tick, Trace
from hxalloc._support.arrays import Floats, Ints

PERCENTILES = (10, 25, 50, 75, 90)


class Score(NamedTuple):
    switches: int
    switch_locality: bool
    mean_distance: float
    bandwidth: float
    """NaN where the linear program was too large."""
    bandwidth_dor: float
    bandwidth_routed: float
    """NaN unless the machine's paths are static and known."""


class Scorer:
    """Scores placements on threads. Each shape is measured once, wherever on the machine it is."""

    def __init__(self, machine: Machine, pool: Executor) -> None:
        self._machine, self._topology, self._pool = machine, machine.topology, pool
        self._by_switches: dict[bytes, Future[Score]] = {}  # far quicker to find than a footprint
        self._by_footprint: dict[Footprint, Future[Score]] = {}

    def submit(self, endpoints: Ints) -> Future[Score]:
        if self._machine.tables or self._machine.beyond_packets:  # no two placements are alike
            return self._pool.submit(self._measure, endpoints)
        switches = np.sort(self._topology.switch_of(endpoints)).astype(np.int32).tobytes()
        if switches not in self._by_switches:
            footprint = Footprint.of(self._topology, endpoints)
            if footprint not in self._by_footprint:
                self._by_footprint[footprint] = self._pool.submit(self._measure, endpoints)
            self._by_switches[switches] = self._by_footprint[footprint]
        return self._by_switches[switches]

    def _measure(self, endpoints: Ints) -> Score:
        metrics = measure(self._machine, endpoints)
        return Score(
            switches=len(np.unique(self._topology.switch_of(endpoints))),
            switch_locality=metrics.switch_locality,
            mean_distance=metrics.mean_distance,
            bandwidth=nan if metrics.bandwidth is None else metrics.bandwidth,
            bandwidth_dor=metrics.bandwidth_dor,
            bandwidth_routed=nan if metrics.bandwidth_routed is None else metrics.bandwidth_routed,
        )


def job_table(
    trace: Trace, speedups: Floats, scorer: Scorer, origin: float, tick: Tick
) -> pd.DataFrame:
    """One row for each run. Times are seconds since `origin`."""
    rows = []
    for run, score in [(run, scorer.submit(run.endpoints)) for run in trace]:
        timing = (run.job.submit - origin, run.start - origin, run.wait, run.run_time)
        rows.append((run.job.id, len(run.endpoints), *timing, *score.result(), speedups[run.index]))
        tick()
    columns = ["job", "nodes", "submit", "start", "wait", "run_time", *Score._fields, "speedup"]
    return pd.DataFrame(rows, columns=columns)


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


def known(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def _geometric_mean(values: "pd.Series[float]") -> float | None:
    present = values.dropna().tolist()
    return geometric_mean(present) if present else None


def placements(jobs: pd.DataFrame, concentration: int) -> Placements:
    large = jobs[jobs["nodes"] > concentration]
    return Placements(
        bandwidth=_geometric_mean(large["bandwidth"]),
        bandwidth_dor=_geometric_mean(large["bandwidth_dor"]),
        bandwidth_routed=_geometric_mean(large["bandwidth_routed"]),
        bandwidth_skipped=int(large["bandwidth"].isna().sum()),
        switch_locality=known(jobs["switch_locality"].mean()),
        fewest_switches=known(((jobs["switches"] - 1) * concentration < jobs["nodes"]).mean()),
        mean_distance=known(jobs["mean_distance"].mean()),
    )


def size_class(nodes: Ints, concentration: int) -> Ints:
    """0 for jobs that fit on one switch, 1 for those that fit on two, 2 on four, and so on."""
    return np.ceil(np.log2(np.ceil(nodes / concentration))).astype(np.int64)


def size_classes(jobs: pd.DataFrame, concentration: int) -> list[SizeClass]:
    doublings = size_class(jobs["nodes"].to_numpy(), concentration)
    return [
        _size_class(jobs[doublings == doubling], concentration << doubling, concentration)
        for doubling in np.unique(doublings).tolist()
    ]


def _size_class(jobs: pd.DataFrame, largest: int, concentration: int) -> SizeClass:
    one_switch = largest == concentration
    return SizeClass(
        **vars(placements(jobs, concentration)),
        smallest=1 if one_switch else largest // 2 + 1,
        largest=largest,
        jobs=len(jobs),
        mean_wait=known(jobs["wait"].mean()),
        bandwidth_percentiles={} if one_switch else percentiles(jobs["bandwidth"]),
        distance_percentiles=percentiles(jobs["mean_distance"]),
    )


def percentiles(
    values: "pd.Series[float]", ranks: tuple[int, ...] = PERCENTILES
) -> dict[str, float]:
    present = values.dropna()
    return {f"p{rank}": float(present.quantile(rank / 100)) for rank in ranks if len(present)}


def occupancy(trace: Trace, machine: Machine) -> tuple[float, int]:
    """The node-seconds in use, and how many jobs started on a node that another still had."""
    busy_until = np.full(machine.topology.endpoints, -inf)
    used, sharing = 0.0, 0
    for run in trace:
        taken_until = busy_until[run.endpoints]
        used += (run.end - taken_until.clip(run.start, run.end)).sum()
        sharing += taken_until.max() > run.start
        busy_until[run.endpoints] = np.maximum(taken_until, run.end)
    return used, int(sharing)
