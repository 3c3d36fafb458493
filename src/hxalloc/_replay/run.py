"""The replay from end to end: read, schedule, score, simulate, write."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.strategies import Strategy
from hxalloc._replay import scores
from hxalloc._replay.log import read_log
from hxalloc._replay.options import AS_RUN, DEFAULT_STRATEGIES, ReplayOptions
from hxalloc._replay.result import Replay
from hxalloc._replay.sacct import ADVICE
from hxalloc._replay.work import Work
from hxalloc._reports.files import check_report_path, write_csv
from hxalloc._support.errors import InputError
from hxalloc._support.files import Source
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
    pages, table = _destinations(report, out)
    if AS_RUN in options.strategies and not any(job.hostlist for job in read.jobs):
        raise InputError(f"{log}: as-run needs a sacct export with the column NodeList. {ADVICE}")
    work = Work(loaded, read.jobs, options, progress or (lambda done, total: None))
    work.schedule()
    work.simulate()
    pool = ThreadPoolExecutor(options.workers or len(allowed_cores()), "hxalloc")
    try:
        runs = work.score(scores.Scorer(loaded, pool))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C waits for no solver
    results = {name: work.summarise(name, *run) for name, run in runs.items()}
    records = len(read.jobs) + sum(read.skipped.values())
    gain, timer = work.gain(), work.sampler.timer
    facts = Path(log), records, read.skipped, results, read.remarks + work.remarks, loaded, options
    result = Replay(*facts, gain, timer.model, timer.host, runs)
    if table is not None:
        write_csv(result.to_frame(), table)
    for page in pages:
        result.write_report(page)
    return result


def _destinations(
    report: str | PathLike[str] | None, out: str | PathLike[str] | None
) -> tuple[list[Path], Path | None]:
    """Where the pages and the CSV go, checked before the work is done."""
    pages = [] if report is None else [Path(report)]
    table = None if out is None else Path(out, "jobs.csv")
    pages += [] if out is None else [Path(out, "report.html")]
    for path in filter(None, [*pages, table]):
        check_report_path(path)
    return pages, table
