"""The `hxalloc` command. Each module parses flags, calls the library and prints."""

import os
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from hxalloc import __version__
from hxalloc._cli import (
    analyze,
    calibrate,
    compare,
    curve,
    discover,
    paper,
    place,
    record,
    replay,
    simulate,
    slurm,
    study,
    topology,
    what_if,
)
from hxalloc._cli.terminal import remark
from hxalloc._support.errors import InputError, SimulationError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hxalloc {__version__}")
        raise typer.Exit


@app.callback()
def _hxalloc(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Decide where jobs should run on a HyperX network, and see what each choice costs."""


for _command in (
    compare,
    topology,
    analyze,
    simulate,
    curve,
    study,
    paper,
    discover,
    calibrate,
    record,
    place,
    what_if,
    slurm,
    replay,
):
    _command.register(app)

_INTERRUPTED = 130


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a locale may lack our rules and bars
    try:
        app(prog_name="hxalloc")
    except InputError as error:
        remark(f"error: {error}")
        sys.exit(2)
    except SimulationError as error:
        remark(f"error: {error}")
        sys.exit(1)
    except MemoryError:
        remark("error: out of memory; use a smaller machine, smaller buffers or fewer --workers")
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remark(f"error: {where}{error.strerror or error}")
        sys.exit(1)
    except SystemExit as stop:
        if stop.code != _INTERRUPTED:
            raise
        remark("interrupted")
        # A thread may be deep in the compiler or the solver; a normal exit would wait for it.
        os._exit(_INTERRUPTED)
