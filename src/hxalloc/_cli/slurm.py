"""`hxalloc slurm`: the group of commands, and the wrappers for one user."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand

from hxalloc._cli.slurm_check import check
from hxalloc._cli.slurm_config import config
from hxalloc._cli.slurm_machine import load_given_machine
from hxalloc._cli.slurm_status import status
from hxalloc._cli.terminal import (
    remark,
)

if TYPE_CHECKING:
    from hxalloc._slurm.options import Submitter


class _Wrapper(TyperCommand):
    """A command that gets its arguments exactly as they were typed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args in (["-h"], ["--help"]):
            return super().parse_args(ctx, args)
        ctx.args = args
        return args


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Place real jobs through an unmodified Slurm.")
    group.command()(config)
    group.command()(check)
    for wrapper in (sbatch, salloc):
        usage = f"[--machine FILE] {wrapper.__name__.upper()}_ARGUMENTS..."
        group.command(cls=_Wrapper, options_metavar=usage)(wrapper)
    group.command()(status)
    app.add_typer(group, name="slurm", rich_help_panel="Operations")


def sbatch(context: typer.Context) -> None:
    """Run sbatch on well-placed nodes if they are free now; if not, the job queues as usual.

    The machine file is --machine FILE or $HXALLOC_MACHINE. All else goes to sbatch untouched.
    """
    _wrap("sbatch", context.args)


def salloc(context: typer.Context) -> None:
    """Run salloc on well-placed nodes if they are free now; if not, the job queues as usual.

    The machine file is --machine FILE or $HXALLOC_MACHINE. All else goes to salloc untouched.
    """
    _wrap("salloc", context.args)


def _wrap(program: Submitter, words: list[str]) -> None:
    from hxalloc._slurm.options import read_command_line
    from hxalloc._slurm.submit import submit

    line = read_command_line(words)

    def tell(text: str) -> None:
        if "quiet" not in line.options:
            remark(f"hxalloc: {text}")

    raise typer.Exit(submit(program, load_given_machine(line.machine), line, tell))
