"""The replay from end to end: read, schedule, score, simulate, write."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hxalloc._models.run import Progress
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.orders import UnsuitedShape
from hxalloc._placement.strategies import Strategy
from hxalloc._replay.gain import Today
from hxalloc._replay.log import Log, read_log
from hxalloc._replay.options import (
    AS_RUN,
    BALANCED,
    DEFAULT_STRATEGIES,
    SITE_SRUN,
    SITES,
    ReplayOptions,
)
from hxalloc._replay.records import ADVICE
from hxalloc._replay.result import Replay
from hxalloc._replay.scores import Scorer, summarise
from hxalloc._replay.speedups import Sampler
from hxalloc._replay.traces import SIMULATING, Meter, NothingToScore, Trace, Tracer
from hxalloc._reports.files import check_apart, check_report_path, write_csv
from hxalloc._support.errors import InputError
from hxalloc._support.files import Source
from hxalloc._support.plugins import label
from hxalloc._support.threads import allowed_cores


def replay(
    machine: Source | Machine,
    log: str | PathLike[str],
    *,
    strategies: Iterable[str | Strategy] = DEFAULT_STRATEGIES,
    cores_per_node: int = 1,
    scale: float = 1,
    moments: int = 24,
    workload: Any = "all-to-all",
    packets: int | None = None,
    bytes: int | str | None = None,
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
    `scale`. The strategy ``slurm`` is Slurm without a topology, and ``site`` Slurm with that of
    ``hxalloc slurm config``; ``as-run`` is added when the log names the nodes of its jobs.

    The jobs of `moments` sampled moments are simulated, with `workload` as in `compare`: a kernel,
    a workload table, or your own pattern. A kernel sends large messages in the flow model, unless
    you give their `bytes`, or about how many `packets` a rank sends in the packet model.
    `communication_share` is the part of their logged time, from 0 to 1, that jobs spend in such
    communication. With it, a better placement shortens a job and the queue reacts; without it,
    run times stay as logged. The result's `gain` is what a site would save, for several shares.

    `report` names an HTML file to write; `out` a folder for ``report.html`` and ``jobs.csv``.
    """
    options = ReplayOptions.parse(
        {
            "strategies": strategies,
            "cores_per_node": cores_per_node,
            "scale": scale,
            "moments": moments,
            "workload": workload,
            "packets": packets,
            "bytes": bytes,
            "communication_share": communication_share,
            "seed": seed,
            "workers": workers,
        }
    )
    loaded = load_machine(machine)
    read = read_log(
        Path(log), len(loaded.nodes), cores_per_node=options.cores_per_node, scale=options.scale
    )
    if AS_RUN in options.strategies and not any(job.hostlist for job in read.jobs):
        raise InputError(f"{log}: as-run needs a sacct export with the column NodeList. {ADVICE}")
    pages = [] if report is None else [Path(report)]
    if out is not None:
        pages.append(Path(out, "report.html"))
        check_report_path(Path(out, "jobs.csv"))
        check_apart(Path(out, "jobs.csv"), report)
    for page in pages:
        check_report_path(page)
    result = _replayed(Path(log), read, loaded, options, progress or (lambda done, total: None))
    if out is not None:
        write_csv(result.to_frame(), Path(out, "jobs.csv"))
    for page in pages:
        result.write_report(page)
    return result


def _replayed(
    path: Path, log: Log, machine: Machine, options: ReplayOptions, progress: Progress
) -> Replay:
    named, share = {label(each): each for each in options.strategies}, options.communication_share
    if any(job.hostlist for job in log.jobs):
        named.setdefault(AS_RUN, AS_RUN)
    # `srun` costs as much to replay as `balanced`, so whoever drops that is spared both.
    spared = () if BALANCED in named else (SITE_SRUN,)
    sites = [name for name in SITES if name not in (*named, *spared)]
    passes = len(sites) + len(named) * (3 if share else 2) + 2 * SIMULATING * bool(options.moments)
    tracer = Tracer(log.jobs, machine, options, Meter(progress, passes))
    traces = _as_logged(tracer, named)
    traces |= {name: tracer.trace(name, tracer.logged_times) for name in sites}
    sampler = Sampler(tracer)
    simulated = sampler.simulate(traces)
    today = Today(tracer, simulated, traces)
    results, runs = {}, {}
    unknown = np.full(len(log.jobs), np.nan)
    pool = ThreadPoolExecutor(options.workers or len(allowed_cores()), "hxalloc")
    scorer = Scorer(tracer, pool)
    try:
        for name in filter(traces.__contains__, named):
            trace, found = traces[name], simulated.get(name)
            if found and share and name != AS_RUN:
                trace = tracer.trace(named[name], today.run_times(name, share))
            speedup, by_job = (found.speedup, found.by_job) if found else (None, unknown)
            jobs = scorer.job_table(trace, by_job)
            results[name] = summarise(tracer, trace, jobs, speedup, today.mean_wait)
            runs[name] = trace, jobs
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C waits for no solver
    records = len(log.jobs) + sum(log.skipped.values())
    facts = path, records, log.skipped, results, log.remarks + tracer.remarks, machine, options
    return Replay(*facts, today.gain(), sampler.timer.model, sampler.timer.host, runs)


def _as_logged(tracer: Tracer, named: dict[str, str | Strategy]) -> dict[str, Trace]:
    """With the logged run times, so that all strategies have the same moments."""
    traces, left_out = {}, []
    for name, strategy in named.items():
        try:
            traces[name] = tracer.trace(strategy, tracer.logged_times)
        except (UnsuitedShape, NothingToScore) as error:
            left_out.append(error)
    if not traces:
        raise left_out[0]
    tracer.remarks += dict.fromkeys(f"Left out: {error}" for error in left_out)
    return traces
