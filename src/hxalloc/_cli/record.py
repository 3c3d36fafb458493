"""`hxalloc record`: an MPI program's calls, as a workload."""

from pathlib import Path
from typing import Annotated

import typer

from hxalloc._cli.flags import (
    argument,
    option,
)
from hxalloc._cli.terminal import remark


def record(
    command: Annotated[
        list[str],
        argument("-- COMMAND...", "Your mpirun or srun line, unchanged."),
    ],
    out: Annotated[Path, option("DIR", "A folder that all nodes can write to.")],
    mpicc: Annotated[
        str | None,
        option(
            "COMMAND", "The C compiler of the program's MPI.", "the one beside mpirun, or mpicc"
        ),
    ] = None,
) -> None:
    """Run an MPI program, and record its computation and messages as a workload."""
    from hxalloc._record import run

    status, remarks = run.record(command, out, mpicc)
    for text in remarks:
        remark(text)
    raise typer.Exit(status)
