"""`hxalloc place`: the nodes for one job."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hxalloc._cli.terminal import JsonFlag, print_json, printing_aside, remark
from hxalloc._errors import InputError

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
    seed: Annotated[int, typer.Option(metavar="N", help="For the random strategies.")] = 1,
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
            machine, nodes, free=free, busy=busy, strategy=strategy, seed=seed
        )
    if as_json:
        print_json(placement.to_dict())
        return
    write = {
        Format.HOSTLIST: lambda: placement.hostlist + "\n",
        Format.HOSTFILE: placement.to_hostfile,
        Format.RANKFILE: placement.to_rankfile,
        Format.NAMES: placement.to_names,
    }[form]
    print(write(), end="", flush=True)
    remark(f"Placed by {placement.strategy}, for {placement.routing} routing.")


def _hostlists(given: list[str] | None) -> list[str] | None:
    return given and [sys.stdin.read() if text == "-" else text for text in given]
