"""`hxalloc slurm`: rules for a whole site, wrappers for one user, and the machine's state."""

from __future__ import annotations

import os
from enum import StrEnum
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from hxalloc._cli.grid import job_label, print_grid
from hxalloc._cli.place import MACHINE_VARIABLE, MachineArgument
from hxalloc._cli.terminal import (
    JsonFlag,
    number,
    plain,
    print_json,
    print_table,
    printing_aside,
    progress_bar,
    remark,
)
from hxalloc._errors import InputError, SimulationError, blame

if TYPE_CHECKING:
    from hxalloc._network.machine import Machine
    from hxalloc._placement.site_rules import SiteRules
    from hxalloc._slurm.submit import Submitter


class ModeFlag(StrEnum):
    ON = "on"
    LOG = "log"
    OFF = "off"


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
    for wrapper in (sbatch, salloc):
        usage = f"[--machine FILE] {wrapper.__name__.upper()}_ARGUMENTS..."
        group.command(cls=_Wrapper, options_metavar=usage)(wrapper)
    group.command()(status)
    app.add_typer(group, name="slurm", rich_help_panel="Operations")


def config(
    machine: MachineArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")],
    max_wait: Annotated[
        int, typer.Option(metavar="SECONDS", help="How long a job may wait for its diagonals.")
    ] = 300,
    mode: Annotated[
        ModeFlag, typer.Option(case_sensitive=False, help="With log, the module changes no job.")
    ] = ModeFlag.ON,
) -> None:
    """Write the files that give every job of a site its diagonals. Overwrites nothing."""
    from hxalloc._network.machine import load_machine
    from hxalloc._placement.site_rules import site_rules
    from hxalloc._slurm.config import check_names, site_files, write_new
    from hxalloc._writing import make_folder

    loaded = load_machine(machine)
    with blame(machine):
        check_names(loaded)
    rules = site_rules(loaded, max_wait=max_wait)
    texts = site_files(loaded, rules, out, mode.value)
    make_folder(out)
    _report_trial(loaded, rules)
    write_new(texts)
    print(
        f"Wrote {len(texts)} files in {plain(out)}. To install them:\n"
        "  1. Copy topology.conf beside slurm.conf, and add any nodes outside this machine.\n"
        "  2. Merge slurm.example.conf into slurm.conf.\n"
        "  3. Merge job_submit.example.lua into job_submit.lua, and restart Slurm's daemons.\n"
        f"Those lines load {plain(out.absolute() / 'hxalloc.lua')}: leave it there, and make sure\n"
        "that Slurm's user can read it on the controller.\n"
        f"A job then waits at most {max_wait:,} s for its diagonals (--max-wait).\n"
        f"hxalloc.mode says {mode}; write on, log or off there at any time."
    )


def _report_trial(machine: Machine, rules: SiteRules) -> None:
    from hxalloc._plugins import label
    from hxalloc._scenarios.simulate import prepare_engine
    from hxalloc._slurm.trial import try_diagonals

    routing = label(machine.routing)
    prepare_engine()
    try:
        with progress_bar("Simulating") as progress:
            trial = try_diagonals(machine, rules, progress)
    except (InputError, SimulationError) as error:
        remark(f"warning: cannot tell whether diagonals win under {routing} routing: {error}")
        return
    print(
        f"Under {plain(routing)} routing, an all-to-all on a diagonal runs {trial.alone:.2f}× as "
        f"fast as on consecutive nodes,\nand {trial.together:.2f}× with {trial.jobs} such jobs.",
        flush=True,
    )
    if machine.topology.failed_cables:
        remark("The simulation models the intact fabric, without the failed cables.")
    if not trial.diagonals_win:
        remark(
            f"warning: diagonals do not win on this machine under {routing} routing, so these "
            "rules would make jobs wait for nothing. Use `hxalloc slurm sbatch` instead: "
            "it places for the machine's routing."
        )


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

    raise typer.Exit(submit(program, _load(line.machine), line, tell))


def _load(given: str | Path | None) -> Machine:
    from hxalloc._network.machine import load_machine

    path = os.environ.get(MACHINE_VARIABLE) if given is None else given
    if not path:
        raise InputError(
            "no machine file; put --machine FILE before the other arguments, "
            f"or set {MACHINE_VARIABLE}"
        )
    with printing_aside():
        return load_machine(path)


def status(
    machine: Annotated[
        Path | None,
        typer.Argument(metavar="[MACHINE]", help=f"A machine file; else ${MACHINE_VARIABLE}."),
    ] = None,
    named: Annotated[
        Path | None, typer.Option("--machine", metavar="FILE", help="The same, as an option.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw the machine with each running job and its partition bandwidth (PB)."""
    from hxalloc._plugins import label
    from hxalloc._slurm.status import running_jobs

    loaded = _load(machine or named)
    routing = label(loaded.routing)
    jobs, outside = running_jobs(loaded)
    if outside:
        remark(f"Running jobs not shown, with no node in the machine file: {outside:,}")
    if as_json:
        print_json({"routing": routing, "jobs": [job.to_dict() for job in jobs]})
        return
    drawn = [(job.id, loaded.endpoints_of(job.hosts)) for job in jobs]
    print_grid(loaded.topology, drawn, legend=False)
    print()
    if not jobs:
        print("No job is running.")
        return
    rows = [
        (
            *(job_label(index), job.id, job.user, job.name, f"{len(job.hosts):,}"),
            *map(_bandwidth, (job.metrics.bandwidth, job.metrics.bandwidth_dor)),
        )
        for index, job in enumerate(jobs)
    ]
    print_table(("", "job", "user", "name", "nodes", "PB", "static"), rows, left=4)
    column = "the static column" if loaded.static_routing else "PB"
    print(f"\nUnder {plain(routing)} routing, {column} is what a job can get.")


def _bandwidth(value: float | None) -> str:
    return "unlimited" if value == inf else "skipped" if value is None else number(value)
