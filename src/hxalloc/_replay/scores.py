"""What the jobs of a trace got: one row for each job, and the statistics over them."""

from concurrent.futures import Executor, Future
from math import inf, isfinite
from typing import Any

import numpy as np
import pandas as pd

from hxalloc._metrics.metrics import measure
from hxalloc._metrics.routes import Footprint
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._replay.figures import Placements, SizeClass, Speedup, StrategyResult
from hxalloc._replay.records import Reason
from hxalloc._replay.traces import HOUR, Trace, Tracer
from hxalloc._support.arrays import Floats, Ints

_BANDWIDTHS = ("bandwidth", "bandwidth_dor", "bandwidth_routed")
_METRICS = ("switch_locality", "mean_distance", *_BANDWIDTHS)


class Scorer:
    """Scores placements on threads. Each shape is measured once, wherever on the machine it is."""

    def __init__(self, tracer: Tracer, pool: Executor) -> None:
        self._tracer, self._machine, self._pool = tracer, tracer.machine, pool
        self._scores: dict[bytes | Footprint, Future[list[Any]]] = {}
        has_routes_by_node = self._machine.tables or self._machine.routing in ("ecmp", "d-mod-k")
        self._nodes_differ = has_routes_by_node or self._machine.beyond_packets

    def job_table(self, trace: Trace, speedups: Floats) -> pd.DataFrame:
        """One row for each run. Times are seconds since the first submission."""
        rows, origin = [], self._tracer.jobs[0].submit
        scored = [(run, self._submit(run.endpoints)) for run in trace]
        for run, score in self._tracer.meter.over(scored, len(trace)):
            times = run.job.submit - origin, run.start - origin, run.wait, run.run_time
            rows.append((run.job.id, len(run.endpoints), *times, *score.result()))
        columns = ["job", "nodes", "submit", "start", "wait", "run_time", "switches", *_METRICS]
        table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(_BANDWIDTHS, float))
        return table.assign(speedup=speedups[[run.index for run in trace]])

    def _submit(self, endpoints: Ints) -> Future[list[Any]]:
        fabric, scores = self._machine.topology, self._scores
        places = endpoints if self._nodes_differ else fabric.switch_of(endpoints)
        key = np.sort(places).astype(np.int32).tobytes()  # far quicker to find than a footprint
        if key not in scores:
            is_regular = isinstance(fabric, HyperX) and not self._nodes_differ
            shape = Footprint.of(fabric, endpoints) if is_regular else key
            if shape not in scores:
                scores[shape] = self._pool.submit(self._measure, endpoints)
            scores[key] = scores[shape]
        return scores[key]

    def _measure(self, endpoints: Ints) -> list[Any]:
        metrics = measure(self._machine, endpoints, self._tracer.options.seed)
        switches = np.unique(self._machine.topology.switch_of(endpoints))
        return [len(switches), *(getattr(metrics, name) for name in _METRICS)]


def summarise(
    tracer: Tracer, trace: Trace, jobs: pd.DataFrame, speedup: Speedup | None, todays_wait: float
) -> StrategyResult:
    machine, share = tracer.machine, tracer.options.communication_share
    concentration = machine.nodes_per_switch
    used, sharing = _occupancy(trace, machine)
    if sharing:
        tracer.remarks.append(
            f"Jobs that shared a node in the log: {sharing:,}. A replay gives each job whole "
            "nodes, so its machine is busier than the real one was."
        )
    span = (jobs["start"] + jobs["run_time"]).max()
    elsewhere = len(tracer.jobs) - len(jobs)
    doublings = size_class(jobs["nodes"].to_numpy(), concentration)
    return StrategyResult(
        **vars(_placements(jobs[doublings > 0], concentration)),
        jobs=len(jobs),
        utilization=known(used / span / len(machine.nodes) if span else 0),
        mean_wait=known(jobs["wait"].mean()),
        added_wait=known(round(jobs["wait"].mean() - todays_wait, 6)),
        wait_percentiles=_percentiles(jobs["wait"], (50, 90, 99, 100)),
        speedup=speedup,
        application_speedup=speedup.diluted(share) if speedup and share is not None else None,
        skipped={Reason.ELSEWHERE.value: elsewhere} if elsewhere else {},
        by_size=[
            _size_class(jobs[doublings == doubling], concentration << doubling, concentration)
            for doubling in np.unique(doublings).tolist()
        ],
        node_hours=float(jobs["nodes"] @ jobs["run_time"]) / HOUR,
    )


def known(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def _geometric_mean(values: "pd.Series[float]") -> float | None:
    return known(np.exp(np.log(values).mean()))


def _placements(jobs: pd.DataFrame, concentration: int) -> Placements:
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


def _size_class(jobs: pd.DataFrame, largest: int, concentration: int) -> SizeClass:
    one_switch = largest == concentration
    return SizeClass(
        **vars(_placements(jobs, concentration)),
        smallest=1 if one_switch else largest // 2 + 1,
        largest=largest,
        jobs=len(jobs),
        mean_wait=known(jobs["wait"].mean()),
        bandwidth_percentiles={} if one_switch else _percentiles(jobs["bandwidth"]),
        distance_percentiles=_percentiles(jobs["mean_distance"]),
    )


def _percentiles(
    values: "pd.Series[float]", ranks: tuple[int, ...] = (10, 25, 50, 75, 90)
) -> dict[str, float]:
    present = values.dropna()
    return {f"p{rank}": float(present.quantile(rank / 100)) for rank in ranks if len(present)}


def _occupancy(trace: Trace, machine: Machine) -> tuple[float, int]:
    """The node-seconds in use, and how many jobs started on a node that another still had."""
    busy_until = np.full(machine.topology.endpoints, -inf)
    used, sharing = 0.0, 0
    for run in trace:
        taken_until = busy_until[run.endpoints]
        used += (run.end - taken_until.clip(run.start, run.end)).sum()
        sharing += taken_until.max() > run.start
        busy_until[run.endpoints] = np.maximum(taken_until, run.end)
    return used, int(sharing)
