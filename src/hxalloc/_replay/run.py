"""The replay from end to end: read, schedule, place, score, simulate."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from math import isnan
from os import PathLike
from pathlib import Path
from reprlib import repr as abridged
from typing import Any

import pandas as pd

from hxalloc._errors import InputError
from hxalloc._files import Source
from hxalloc._network.machine import Machine, load_machine
from hxalloc._placement.orders import UnsuitedShape
from hxalloc._placement.site_rules import DEFAULT_MAX_WAIT, site_rules
from hxalloc._placement.strategies import Strategy
from hxalloc._plugins import label
from hxalloc._replay import scores, traces
from hxalloc._replay.figures import Speedup, StrategyResult
from hxalloc._replay.log import LoggedJob, read_log
from hxalloc._replay.options import AS_RUN, DEFAULT_STRATEGIES, FIRST_FIT, SITE, ReplayOptions
from hxalloc._replay.records import Reason
from hxalloc._replay.result import Replay
from hxalloc._replay.sacct import ADVICE
from hxalloc._replay.scheduler import FirstFit
from hxalloc._replay.speedup import sample_moments, simulate_moments, smallest_job
from hxalloc._replay.traces import Trace
from hxalloc._reports.files import check_report_path, write_csv
from hxalloc._runs.runner import local_cores

_SIMULATIONS_SHARE = 0.2  # of the progress bar


class _NothingToScore(InputError):
    """The log's own placements do not apply to this machine."""


def replay(
    machine: Source | Machine,
    log: str | PathLike[str],
    *,
    strategies: Iterable[str | Strategy] = DEFAULT_STRATEGIES,
    cores_per_node: int = 1,
    scale: float = 1,
    max_wait: float = DEFAULT_MAX_WAIT,
    moments: int = 24,
    workload: Any = "all-to-all",
    packets: int = 128,
    communication_share: float | None = None,
    seed: int = 1,
    report: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    progress: Callable[[float, float], None] | None = None,
) -> Replay:
    """Schedule a job log once for each strategy, and report what the jobs would have got.

    `machine` is a machine file or its content; `log` is an SWF file or a ``sacct -P`` export,
    plain or gzipped. Processors are divided by `cores_per_node`, then sizes are multiplied by
    `scale`. The strategy ``site`` is the site-wide Slurm rules, which hold a job back for at most
    `max_wait` seconds; ``as-run`` is added when the log names the nodes of its jobs.

    The jobs of `moments` sampled moments are simulated, with `workload` as in `compare`: a kernel
    sized to about `packets` per rank, a workload table, or your own pattern. Nothing is said of
    whole applications without a `communication_share`: the part of their time, from 0 to 1, that
    they spend communicating under first fit.

    `report` names an HTML file to write; `out` a folder for ``report.html`` and ``jobs.csv``.
    """
    options = ReplayOptions.parse(
        {
            "strategies": strategies,
            "cores_per_node": cores_per_node,
            "scale": scale,
            "max_wait": max_wait,
            "moments": moments,
            "workload": workload,
            "packets": packets,
            "communication_share": communication_share,
            "seed": seed,
            "workers": workers,
        }
    )
    loaded = load_machine(machine)
    read = read_log(
        Path(log), len(loaded.nodes), cores_per_node=options.cores_per_node, scale=options.scale
    )
    pages, table = _destinations(report, out, inputs=(machine, log))
    if AS_RUN in options.strategies and not any(job.hostlist for job in read.jobs):
        raise InputError(f"{log}: as-run needs a sacct export with the column NodeList. {ADVICE}")
    work = _Work(loaded, read.jobs, options, progress or (lambda done, total: None))
    pool = ThreadPoolExecutor(options.workers or local_cores(), "hxalloc")
    try:
        runs = work.run_strategies(scores.Scorer(loaded, pool))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C waits for no solver
    speedups = work.simulate({name: trace for name, (trace, _) in runs.items()})
    results = {name: work.summarise(*run, speedups.get(name)) for name, run in runs.items()}
    records = len(read.jobs) + sum(read.skipped.values())
    remarks = read.remarks + work.remarks
    result = Replay(Path(log), records, read.skipped, results, remarks, loaded, options, runs)
    if table is not None:
        write_csv(result.to_frame(), table)
    for page in pages:
        result.write_report(page)
    return result


def _destinations(
    report: str | PathLike[str] | None, out: str | PathLike[str] | None, inputs: Iterable[object]
) -> tuple[list[Path], Path | None]:
    """Where the pages and the CSV go, checked before the work is done."""
    pages = [] if report is None else [Path(report)]
    table = None if out is None else Path(out, "jobs.csv")
    pages += [] if out is None else [Path(out, "report.html")]
    precious = {Path(each).resolve() for each in inputs if isinstance(each, str | PathLike)}
    for path in filter(None, [*pages, table]):
        if path.resolve() in precious:
            raise InputError(f"{path}: the output would replace this input; name another place")
        check_report_path(path)
    return pages, table


class _Work:
    def __init__(
        self,
        machine: Machine,
        jobs: list[LoggedJob],
        options: ReplayOptions,
        progress: Callable[[float, float], None],
    ) -> None:
        self._machine, self._jobs, self._options, self._progress = machine, jobs, options, progress
        self.remarks: list[str] = []
        self._strategies = list(options.strategies)
        if AS_RUN not in self._strategies and any(job.hostlist for job in jobs):
            self._strategies.append(AS_RUN)
        # Each job is scheduled once, then placed and scored once for each strategy.
        self._ticks, self._all_ticks = 0, len(jobs) * (1 + 2 * len(self._strategies))
        self._placing_share = 1 - _SIMULATIONS_SHARE * bool(options.moments)
        self._first_fit = traces.scheduled(jobs, machine, FirstFit(), self._tick)
        self._plain_wait = pd.Series([run.wait for run in self._first_fit]).mean()

    def _tick(self) -> None:
        self._ticks += 1
        if self._ticks % 64 == 0:
            self._progress(self._placing_share * self._ticks / self._all_ticks, 1.0)

    def run_strategies(self, scorer: scores.Scorer) -> dict[str, tuple[Trace, pd.DataFrame]]:
        origin = self._jobs[0].submit
        runs, left_out = {}, []
        for strategy in self._strategies:
            try:
                trace = self._trace(strategy)
            except (UnsuitedShape, _NothingToScore) as error:
                left_out.append(error)
            else:
                runs[label(strategy)] = trace, scores.job_table(trace, scorer, origin, self._tick)
        if not runs:
            raise left_out[0]
        self.remarks += [f"Left out: {error}" for error in left_out]
        return runs

    def _trace(self, strategy: str | Strategy) -> Trace:
        machine, options = self._machine, self._options
        if strategy == AS_RUN:
            return self._as_run()
        if strategy == SITE:
            rules = site_rules(machine, max_wait=options.max_wait)
            return traces.scheduled(self._jobs, machine, rules, self._tick)
        return traces.placed(self._first_fit, machine, strategy, options.seed, self._tick)

    def _as_run(self) -> Trace:
        if self._options.scale != 1:
            raise _NothingToScore("as-run needs the jobs at their own size, without --scale.")
        trace, stray = traces.as_run(self._jobs, self._machine, self._tick)
        if stray is not None:
            example = f"job {stray.id} ran on {abridged(stray.hostlist or 'no named node')}"
            if not trace:
                raise _NothingToScore(f"as-run needs the machine file's nodes, but {example}.")
            self.remarks.append(
                f"Only {len(trace):,} of {len(self._jobs):,} jobs ran on the machine file's nodes "
                f"({example}). as-run scores these, and the strategies replay all; to compare "
                "like with like, export only this machine's partitions with sacct -r."
            )
        return trace

    def simulate(self, by_name: dict[str, Trace]) -> dict[str, Speedup]:
        machine, options = self._machine, self._options
        if not options.moments or list(by_name) == [FIRST_FIT]:
            return {}

        def advance(done: float, total: float) -> None:
            self._progress(self._placing_share + _SIMULATIONS_SHARE * done / total, 1.0)

        moments, smallest = {}, smallest_job(options.workload_name, machine)
        for name, trace in by_name.items():
            if not any(isnan(run.start) for run in trace):
                first_fit = self._first_fit
                if name in (SITE, AS_RUN):  # these start their jobs at times of their own
                    first_fit = traces.placed(trace, machine, FIRST_FIT, 0, lambda: None)
                moments[name] = sample_moments(
                    trace, first_fit, count=options.moments, smallest=smallest, seed=options.seed
                )
        speedups, remarks = simulate_moments(moments, machine, options, advance)
        self.remarks += remarks
        return speedups

    def summarise(
        self, trace: Trace, jobs: pd.DataFrame, speedup: Speedup | None
    ) -> StrategyResult:
        concentration = self._machine.topology.concentration
        share = self._options.communication_share
        used, sharing = scores.occupancy(trace, self._machine)
        if sharing:
            self.remarks.append(
                f"Jobs that shared a node in the log: {sharing:,}. A replay gives each job whole "
                "nodes, so its machine is busier than the real one was."
            )
        span = (jobs["start"] + jobs["run_time"]).max()
        elsewhere = len(self._jobs) - len(jobs)
        return StrategyResult(
            **vars(scores.placements(jobs[jobs["nodes"] > concentration], concentration)),
            jobs=len(jobs),
            utilization=scores.known(used / span / len(self._machine.nodes) if span else 0),
            mean_wait=scores.known(jobs["wait"].mean()),
            added_wait=scores.known(jobs["wait"].mean() - self._plain_wait),
            wait_percentiles=scores.percentiles(jobs["wait"], (50, 90, 99, 100)),
            speedup=speedup,
            application_speedup=speedup.diluted(share) if speedup and share is not None else None,
            skipped={Reason.ELSEWHERE.value: elsewhere} if elsewhere else {},
            by_size=scores.size_classes(jobs, concentration),
        )
