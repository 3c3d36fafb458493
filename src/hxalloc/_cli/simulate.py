"""`hxalloc simulate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.terminal import (
    ExactFlag,
    JsonFlag,
    ScenarioFile,
    SeedOption,
    number,
    print_json,
    print_table,
    progress_bar,
    remark,
)

if TYPE_CHECKING:
    from hxalloc._models.result import Figures, JobResult, Links, SimulationResult, Timeline

_BARS = " ▁▂▃▄▅▆▇█"
_TIMELINE_WIDTH = 64
_JOBS_PER_LINK = 3


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Research")(simulate)


def simulate(
    file: ScenarioFile,
    seed: SeedOption = None,
    links: Annotated[
        bool, typer.Option("--links", help="Name the hottest links; with --json, list all.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")
    ] = None,
    trace: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write every hop of every packet, with its time, as CSV."
        ),
    ] = None,
    exact: ExactFlag = False,
    threads: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="It never changes the result.",
            show_default="for a large run, the idle cores",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a scenario in the packet simulator, and report the run and each job."""
    import hxalloc
    from hxalloc._reports.files import check_report_path

    if report:
        check_report_path(report)
    with progress_bar("simulate") as progress:
        result = hxalloc.simulate(
            file,
            seed=seed,
            links=links or bool(report),
            trace=trace,
            exact=exact,
            threads=threads,
            progress=progress,
        )
    if report:  # first, as a closed pipe ends the command
        from hxalloc._reports.simulation import write_simulation_report

        write_simulation_report(result, report)
    if not links:
        result = replace(result, links=None)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_run(result)
        if result.links:
            _print_links(result.links, result.jobs)
    for text in result.remarks:
        remark(text)
    for path in filter(None, (report, trace)):
        remark(f"Wrote {path}.")


def _print_run(result: "SimulationResult") -> None:
    from hxalloc._reports.times import TIME_HEADERS, time_cells

    print(f"{result.machine}, {result.routing} routing, seed {result.seed}\n")
    rows = [
        [job.name, job.ranks, *_figures(job), number(job.slowest_rank, 0)] for job in result.jobs
    ]
    rows.append(["whole run", sum(job.ranks for job in result.jobs), *_figures(result), ""])
    figures = ["cycles", "packets", "accepted\nload", "latency\nmean", "p50", "p99", "hops"]
    print_table(["job", "ranks", *figures, "derouted", "slowest\nrank"], rows)
    if result.seconds is not None:
        print()
        print_table(TIME_HEADERS, map(time_cells, result.jobs))
    if result.timeline.accepted_load:
        print(f"\nAccepted load over time, from cycle 0 to {result.cycles:,}:")
        print(_sparkline(result.timeline))


def _figures(traffic: "Figures") -> list[str]:
    share = traffic.derouted_share
    return [
        number(traffic.cycles, 0),
        number(traffic.packets, 0),
        number(traffic.accepted_load, 3),
        number(traffic.network_latency, 1),
        *(number(traffic.latency_percentiles.get(name), 0) for name in ("p50", "p99")),
        number(traffic.mean_hops),
        "-" if share is None else f"{share:.0%}",
    ]


def _sparkline(timeline: "Timeline") -> str:
    from statistics import fmean

    step = -(-len(timeline.accepted_load) // _TIMELINE_WIDTH)
    starts = range(0, len(timeline.accepted_load), step)
    loads = [fmean(timeline.accepted_load[start : start + step]) for start in starts]
    peak = max(loads)
    bars = "".join(_BARS[round(load / (peak or 1) * (len(_BARS) - 1))] for load in loads)
    return f"{bars}  peak {peak:.3f}"


def _print_links(links: "Links", jobs: "list[JobResult]") -> None:
    from hxalloc._models.result import switch_text

    rows = []
    for link in links.hottest():
        shares = sorted(zip(link["by_job"], (job.name for job in jobs), strict=True), reverse=True)
        users = ", ".join(f"{name} {share:.0%}" for share, name in shares[:_JOBS_PER_LINK] if share)
        name = " -> ".join(switch_text(link[end]) for end in ("source", "target"))
        rows.append([name, users, f"{link['utilization']:.0%}"])
    print()
    if rows:
        print_table(["hottest links", "by job", "busy"], rows, left=2)
    else:
        print("No link between switches carried any traffic.")
