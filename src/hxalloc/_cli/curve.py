"""`hxalloc curve`."""

from pathlib import Path
from typing import Annotated

import typer

from hxalloc._cli.terminal import (
    ROUTING_HELP,
    TOPOLOGY_HELP,
    JsonFlag,
    WorkersOption,
    plain,
    print_json,
    progress_bar,
    remark,
)
from hxalloc._support.errors import InputError

PATTERN_HELP = (
    "uniform, permutation, switch-permutation, involution, tornado, bit-complement, bit-reversal, "
    "transpose, dimension-complement-reverse, shift or hotspot; a table, like "
    """'kind="hotspot", share=0.05'; a traffic matrix; or FILE.py:NAME."""
)


def curve(
    topology: Annotated[
        list[str] | None,
        typer.Option(metavar="SIDES", help=f"{TOPOLOGY_HELP} Repeatable.", show_default="8x8"),
    ] = None,
    concentration: Annotated[
        int | None,
        typer.Option(metavar="N", help="Nodes per switch.", show_default="the shortest side"),
    ] = None,
    routing: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"{ROUTING_HELP} Repeatable.",
            show_default="the machine file's, or omni-war",
        ),
    ] = None,
    pattern: Annotated[
        list[str] | None,
        typer.Option(
            "--pattern",
            "--workload",
            metavar="WHAT",
            help=f"{PATTERN_HELP} Repeatable.",
            show_default="uniform",
        ),
    ] = None,
    load: Annotated[
        list[float] | None,
        typer.Option(
            metavar="SHARE", help="Run only these. Repeatable.", show_default="around each knee"
        ),
    ] = None,
    warmup: Annotated[
        int | None,
        typer.Option(
            metavar="CYCLES", help="Lengthened where too short.", show_default="half the window"
        ),
    ] = None,
    measure: Annotated[
        int | None,
        typer.Option(metavar="CYCLES", help="The window.", show_default="60,000 packets' worth"),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds.")] = 1,
    seed: Annotated[int, typer.Option(metavar="N", help="The first seed.")] = 1,
    lines: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="routing, pattern or topology; the others make panels.",
            show_default="the first that varies",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the figures, report.html and curve.csv go."),
    ] = None,
    workers: WorkersOption = None,
    as_json: JsonFlag = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")] = False,
) -> None:
    """Latency and throughput against load, and where each routing saturates (packet model)."""
    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    from hxalloc._reports.files import csv_text
    from hxalloc._studies.curve.run import curve

    with progress_bar("curve") as progress:
        curves = curve(
            topology or "8x8",
            concentration=concentration,
            routing=routing or None,
            pattern=pattern or "uniform",
            loads=load or None,
            warmup=warmup,
            measure=measure,
            seeds=seeds,
            seed=seed,
            lines=lines,
            out=out,
            workers=workers,
            progress=progress,
        )
    if as_json:
        print_json(curves.to_dict())
    elif as_csv:
        print(csv_text(curves.to_frame()), end="")
        for note in curves.notes:
            remark(f"note: {note}")
    else:
        print(plain(curves))
    if out is not None:
        remark(f"Wrote {out / 'report.html'}, {out / 'curve.csv'} and {out / 'figures'}.")
    elif not (as_json or as_csv):
        remark("For the figures, add --out DIR.")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Research")(curve)
