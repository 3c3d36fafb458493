"""`hxalloc record`: an MPI program's calls, as a workload."""

from pathlib import Path
from typing import Annotated

import typer

from hxalloc._cli.terminal import remark


def register(app: typer.Typer) -> None:
    settings = {"allow_interspersed_args": False}
    app.command(rich_help_panel="Operations", context_settings=settings)(record)


def record(
    command: Annotated[
        list[str],
        typer.Argument(metavar="-- COMMAND...", help="Your mpirun or srun line, unchanged."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder that all nodes can write to.")],
    mpicc: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="The C compiler of the program's MPI.",
            show_default="the one beside mpirun, or mpicc",
        ),
    ] = None,
) -> None:
    """Run an MPI program, and record its computation and messages as a workload."""
    from hxalloc._record import run

    status, remarks = run.record(command, out, mpicc)
    for text in remarks:
        remark(text)
    raise typer.Exit(status)
