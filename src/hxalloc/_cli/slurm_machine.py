"""How the `slurm` commands are given their machine file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.place import MACHINE_VARIABLE
from hxalloc._cli.terminal import printing_aside
from hxalloc._support.errors import InputError

if TYPE_CHECKING:
    from hxalloc._network.machine import Machine

OptionalMachine = Annotated[
    Path | None,
    typer.Argument(metavar="[MACHINE]", help=f"A machine file; else ${MACHINE_VARIABLE}."),
]
NamedMachine = Annotated[
    Path | None, typer.Option("--machine", metavar="FILE", help="The same, as an option.")
]


def load_given_machine(given: str | Path | None) -> Machine:
    from hxalloc._network.machine_file import load_machine

    path = os.environ.get(MACHINE_VARIABLE) if given is None else given
    if not path:
        raise InputError(
            "no machine file; put --machine FILE before the other arguments, "
            f"or set {MACHINE_VARIABLE}"
        )
    with printing_aside():
        return load_machine(path)
