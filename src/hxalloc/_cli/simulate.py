"""`hxalloc simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from hxalloc._cli.flags import (
    ExactFlag,
    HostOption,
    JsonFlag,
    ModelOption,
    PerfettoOption,
    ReportOption,
    ScenarioFile,
    SeedOption,
    flag,
    option,
)
from hxalloc._cli.terminal import plain, print_json, print_table, progress_bar, remark

if TYPE_CHECKING:
    from hxalloc._models.result import SimulationResult, Timeline

_BARS = " ▁▂▃▄▅▆▇█"
_TIMELINE_WIDTH = 64


def simulate(
    file: ScenarioFile,
    seed: SeedOption = None,
    links: Annotated[
        bool, flag("--links", "Name the hottest links; with --json, list all.")
    ] = False,
    report: ReportOption = None,
    trace: Annotated[
        Path | None,
        option("FILE", "Write every hop of every packet as CSV (packet model)."),
    ] = None,
    perfetto: PerfettoOption = None,
    model: ModelOption = None,
    host: HostOption = None,
    exact: ExactFlag = False,
    threads: Annotated[
        int | None,
        option("N", "It never changes the result.", "for a large run, the idle cores"),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a scenario, and report the run and each job."""
    import hxalloc
    from hxalloc._reports.files import check_apart, check_report_path
    from hxalloc._scenarios.schema import open_scenario

    check_apart(report, trace, perfetto)
    with progress_bar("simulate") as progress, open_scenario(file) as scenario:
        if report:
            check_report_path(report)
        result = hxalloc.simulate(
            scenario,
            seed=seed,
            links=links or bool(report),
            spans=bool(report),
            trace=trace,
            perfetto=perfetto,
            model=model,
            host=host,
            exact=exact,
            threads=threads,
            progress=progress,
        )
    if report:  # first, as a closed pipe ends the command
        from hxalloc._reports.simulation import write_simulation_report

        write_simulation_report(result, report)
    if not links:
        result = result.without_links()
    if as_json:
        print_json(result.to_dict())
    else:
        _print_run(result)
    for text in result.remarks:
        remark(text)
    for path in filter(None, (report, perfetto, trace if result.model == "packet" else None)):
        remark(f"Wrote {path}.")


def _print_run(result: "SimulationResult") -> None:
    from hxalloc._reports import run_tables
    from hxalloc._support.units import time_text

    print(f"{plain(run_tables.heading(result))}\n")
    headers, *rows = run_tables.job_table(result, result.jobs)
    print_table(headers, rows)
    if limits := run_tables.limit_lines(result.jobs):
        print("", *map(plain, limits), sep="\n")
    for table in run_tables.waiting_table(result.jobs), run_tables.training_table(result.jobs):
        if table:
            print()
            print_table(table[0], table[1:])
    if result.timeline.accepted_load:
        end = f"cycle {result.cycles:,}" if result.seconds is None else time_text(result.seconds)
        print(f"\nAccepted load over time, up to {end}:\n{_sparkline(result.timeline)}")
    if result.links:
        print()
        if hottest := run_tables.link_table(result):
            print_table(hottest[0], hottest[1:], left=2)
        else:
            print("No link carried any traffic.")


def _sparkline(timeline: "Timeline") -> str:
    from statistics import fmean

    step = -(-len(timeline.accepted_load) // _TIMELINE_WIDTH)
    starts = range(0, len(timeline.accepted_load), step)
    loads = [fmean(timeline.accepted_load[start : start + step]) for start in starts]
    peak = max(loads)
    bars = "".join(_BARS[round(load / (peak or 1) * (len(_BARS) - 1))] for load in loads)
    return f"{bars}  peak {peak:.3f}"
