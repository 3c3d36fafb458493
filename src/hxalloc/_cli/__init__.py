"""The `hxalloc` command. Each module parses flags, calls the library and prints."""

import os
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated

import typer

from hxalloc import __version__
from hxalloc._cli import slurm
from hxalloc._cli.analyze import analyze
from hxalloc._cli.calibrate import calibrate
from hxalloc._cli.compare import compare
from hxalloc._cli.curve import curve
from hxalloc._cli.discover import discover
from hxalloc._cli.paper import paper
from hxalloc._cli.place import place
from hxalloc._cli.record import record
from hxalloc._cli.replay import replay
from hxalloc._cli.simulate import simulate
from hxalloc._cli.study import study
from hxalloc._cli.terminal import remark
from hxalloc._cli.topology import topology
from hxalloc._cli.what_if import what_if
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


_PANELS: dict[str, list[Callable[..., None]]] = {
    "Research": [compare, topology, analyze, simulate, curve, study, paper],
    "Operations": [discover, calibrate, record, place, what_if, replay],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        _settings = {"allow_interspersed_args": _command is not record}  # the rest is mpirun's
        app.command(rich_help_panel=_panel, context_settings=_settings)(_command)
app.add_typer(slurm.app, name="slurm", rich_help_panel="Operations")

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
