"""`hxalloc compare`."""

from pathlib import Path
from typing import Annotated

import typer

from hxalloc._cli.terminal import (
    TOPOLOGY_HELP,
    JsonFlag,
    WorkersOption,
    plain,
    print_json,
    progress_bar,
    remark,
)
from hxalloc._errors import InputError

_WORKLOADS = (
    "all-to-all, all-reduce, ring-all-reduce, stencil-von-neumann, stencil-moore, involution, "
    "uniform, permutation, switch-permutation, or FILE.py:NAME."
)


def compare(
    machine: Annotated[
        str | None,
        typer.Argument(metavar="MACHINE", help="A machine file, in place of --topology."),
    ] = None,
    topology: Annotated[
        str | None, typer.Option(metavar="SIDES", help=TOPOLOGY_HELP, show_default="8x8")
    ] = None,
    concentration: Annotated[
        int | None,
        typer.Option(metavar="N", help="Endpoints per switch.", show_default="the shortest side"),
    ] = None,
    ranks: Annotated[int, typer.Option(metavar="N", help="The job's size.")] = 64,
    workload: Annotated[str, typer.Option(metavar="NAME", help=_WORKLOADS)] = "all-to-all",
    packets: Annotated[int, typer.Option(metavar="N", help="Roughly, from each rank.")] = 128,
    routing: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="omni-war, min, dal, polarized, dor, dim-war, valiant, ugal, tables, "
            "or FILE.py:NAME.",
            show_default="the machine file's, or omni-war",
        ),
    ] = None,
    fabric_partitioning: Annotated[
        bool,
        typer.Option("--fabric-partitioning", help="Give the job and the noise their own VCs."),
    ] = False,
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Compare only these; repeat it. Also balanced, or FILE.py:NAME.",
            show_default="the paper's seven",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds.")] = 3,
    seed: Annotated[int, typer.Option(metavar="N", help="The first seed.")] = 1,
    workers: WorkersOption = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")
    ] = None,
    as_json: JsonFlag = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")] = False,
) -> None:
    """Where should a job go? Measure and simulate it under each strategy."""
    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    from hxalloc._reports.files import csv_text
    from hxalloc._studies.compare import compare

    with progress_bar("compare") as progress:
        comparison = compare(
            machine,
            topology=topology,
            concentration=concentration,
            ranks=ranks,
            workload=workload,
            packets=packets,
            routing=routing,
            fabric_partitioning=fabric_partitioning,
            strategies=strategy or None,
            seeds=seeds,
            seed=seed,
            report=report,
            workers=workers,
            progress=progress,
        )
    if as_json:
        print_json(comparison.to_dict())
    elif as_csv:
        print(csv_text(comparison.to_frame().reset_index()), end="")
        for note in comparison.notes:
            remark(f"note: {note}")
    else:
        print(plain(comparison))
    if report is not None:
        remark(f"Wrote {report}.")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Research")(compare)
