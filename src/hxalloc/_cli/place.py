"""`hxalloc place`: the nodes for one job."""

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.terminal import JsonFlag, print_json, printing_aside, remark
from hxalloc._errors import InputError

if TYPE_CHECKING:
    from hxalloc._placement.place import Placement

MACHINE_VARIABLE = "HXALLOC_MACHINE"
MachineArgument = Annotated[
    Path,
    typer.Argument(
        metavar="MACHINE", envvar=MACHINE_VARIABLE, help="A machine file, TOML or JSON."
    ),
]


class Format(StrEnum):
    HOSTLIST = "hostlist"
    HOSTFILE = "hostfile"
    RANKFILE = "rankfile"
    NAMES = "names"


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Operations")(place)


def place(
    machine: MachineArgument,
    nodes: Annotated[int, typer.Option("--nodes", "-N", metavar="K", help="The job's size.")],
    free: Annotated[
        list[str] | None,
        typer.Option(metavar="HOSTLIST", help="Use only these nodes; - for standard input."),
    ] = None,
    busy: Annotated[
        list[str] | None,
        typer.Option(metavar="HOSTLIST", help="Use all nodes but these; - for standard input."),
    ] = None,
    strategy: Annotated[
        str, typer.Option(metavar="NAME", help="A built-in strategy, or FILE.py:FUNCTION.")
    ] = "balanced",
    workload: Annotated[
        str | None,
        typer.Option(
            metavar="WHAT",
            help="Choose nodes and order for this: a kernel such as all-reduce, a workload table, "
            "FILE.py:FUNCTION, a traffic matrix, a folder of Open MPI's monitoring or a GOAL file.",
        ),
    ] = None,
    ranks_per_node: Annotated[
        int | None,
        typer.Option(metavar="N", help="By default 1, or what a recording needs."),
    ] = None,
    packets: Annotated[
        int | None, typer.Option(metavar="N", help="Roughly, from each rank of a kernel.")
    ] = None,
    size: Annotated[
        str | None,
        typer.Option("--bytes", metavar="SIZE", help="Or a kernel's message, such as '64 KiB'."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Also show the predicted time against first fit.")
    ] = False,
    seed: Annotated[
        int, typer.Option(metavar="N", help="For random strategies and workloads.")
    ] = 1,
    form: Annotated[
        Format,
        typer.Option(
            "--format",
            case_sensitive=False,
            metavar="FORMAT",
            help="hostlist (Slurm), hostfile or rankfile (Open MPI), or names (one on each line).",
        ),
    ] = Format.HOSTLIST,
    as_json: JsonFlag = False,
) -> None:
    """Choose the nodes for a job, and print them in rank order."""
    from hxalloc._placement import place as library

    if as_json and form != Format.HOSTLIST:
        raise InputError(f"--json and --format {form} both say what to print; drop one")
    free, busy = _hostlists(free), _hostlists(busy)
    with printing_aside():
        placement = library.place(
            machine,
            nodes,
            free=free,
            busy=busy,
            strategy=strategy,
            seed=seed,
            workload=workload,
            ranks_per_node=ranks_per_node,
            packets=packets,
            bytes=size,
        )
        explanation = _explanation(placement) if explain else []
    if as_json:
        predictions = {"predictions": list(map(asdict, placement.predictions))} if explain else {}
        print_json(placement.to_dict() | predictions)
        return
    write = {
        Format.HOSTLIST: lambda: placement.hostlist + "\n",
        Format.HOSTFILE: placement.to_hostfile,
        Format.RANKFILE: placement.to_rankfile,
        Format.NAMES: placement.to_names,
    }[form]
    print(write(), end="", flush=True)
    purpose = f"{placement.workload} under " if placement.workload else ""
    remark(f"Placed by {placement.strategy}, for {purpose}{placement.routing} routing.")
    for line in explanation:
        remark(line)


def _explanation(placement: "Placement") -> list[str]:
    from hxalloc._units import time_text

    if not placement.predictions:
        return ["There is no predicted time: the job is too large for one, or never ends."]
    lines = [
        f"{each.workload}: {time_text(each.seconds)}, against {time_text(each.first_fit_seconds)} "
        f"under first fit: {each.speedup:.2f}× as fast"
        + ("" if each.simulated else " (estimated from link loads; too long to simulate)")
        for each in placement.predictions
    ]
    lines.append("These times are for the job alone, with its ranks in this order.")
    if placement.workload is None:
        lines.append("They have one rank on each node. Name your own traffic with --workload.")
    return lines


def _hostlists(given: list[str] | None) -> list[str] | None:
    return given and [sys.stdin.read() if text == "-" else text for text in given]
