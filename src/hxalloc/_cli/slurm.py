"""`hxalloc slurm`: the commands for a site, and the wrappers for one user."""

from __future__ import annotations

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from hxalloc._cli.flags import (
    MACHINE_VARIABLE,
    JsonFlag,
    MachineArgument,
    argument,
    flag,
    option,
)
from hxalloc._cli.grid import job_label, print_grid
from hxalloc._cli.terminal import (
    bandwidth_text,
    plain,
    print_json,
    print_table,
    printing_aside,
    remark,
)
from hxalloc._support.errors import InputError, blame, unknown

if TYPE_CHECKING:
    from hxalloc._network.machine import Machine
    from hxalloc._slurm.options import Submitter
    from hxalloc._slurm.status import RunningJob

OptionalMachine = Annotated[
    Path | None,
    argument("[MACHINE]", f"A machine file; else ${MACHINE_VARIABLE}."),
]
NamedMachine = Annotated[Path | None, option("FILE", "The same, as an option.", True, "--machine")]
_TOPICS = (
    *("select", "least-loaded", "weights", "power-saving", "mixed-cpus"),
    *("nodes", "topology", "files", "cables"),
)


class _Wrapper(TyperCommand):
    """A command that gets its arguments exactly as they were typed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args in (["-h"], ["--help"]):
            return super().parse_args(ctx, args)
        ctx.args = args
        return args


def _load_machine(given: str | Path | None) -> Machine:
    from hxalloc._network.machine_file import load_machine

    path = os.environ.get(MACHINE_VARIABLE) if given is None else given
    if not path:
        raise InputError(
            "no machine file; put --machine FILE before the other arguments, "
            f"or set {MACHINE_VARIABLE}"
        )
    with printing_aside():
        return load_machine(path)


def config(
    machine: MachineArgument,
    out: Annotated[Path, option("DIR", "Where the files go.")],
    partition: Annotated[
        list[str] | None,
        option("NAME", "From Slurm 25.05, keep to this partition. Repeatable."),
    ] = None,
    groups: Annotated[
        str | None,
        option(
            "NAME", "Slurm's leaves, such as diagonals or rows. By default, the best in a trial."
        ),
    ] = None,
    update: Annotated[
        bool, flag("--update", "Renew the files in --out, keeping their settings.")
    ] = False,
) -> None:
    """Write the topology with which Slurm places jobs best. Only --update overwrites."""
    from hxalloc._cli.slurm_config import configure

    configure(machine, out, partition, groups, update=update)


def check(
    machine: OptionalMachine = None,
    named: NamedMachine = None,
    site: Annotated[
        Path | None,
        option("DIR", "The --out of `slurm config`; else that of slurm.conf."),
    ] = None,
    dump: Annotated[
        Path | None,
        option("FILE", "Fresh output of ibnetdiscover; - for standard input."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        option("TOPIC", "Leave out a topic, such as weights. Repeatable."),
    ] = None,
    quiet: Annotated[bool, flag("--quiet", "Print problems only, for cron.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Say what would break or defeat our topology. Exits with 1 if there is a problem."""
    import hxalloc
    from hxalloc._slurm.check import check_cluster, findings_text
    from hxalloc._slurm.check_cables import check_cables

    ignored = ignore or []
    with blame("--ignore"):
        for topic in ignored:
            if topic not in _TOPICS:
                raise unknown("topic", topic, _TOPICS)
    loaded = _load_machine(machine or named)
    findings = list(check_cluster(loaded, site))
    if dump:
        source = sys.stdin.buffer if str(dump) == "-" else dump
        found = hxalloc.discover(source, only=[*loaded.nodes, *loaded.lost_nodes])
        findings += check_cables(loaded, found.machine)
    findings = [each for each in findings if each.topic not in ignored]
    problems = [each for each in findings if each.is_problem]
    shown = problems if quiet else findings
    if as_json:
        print_json({"problems": len(problems), "findings": list(map(asdict, shown))})
    elif problems or not quiet:
        print(plain(findings_text(shown)))
    raise typer.Exit(1 if problems else 0)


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

    raise typer.Exit(submit(program, _load_machine(line.ours.get("--machine")), line, tell))


def srun(context: typer.Context) -> None:
    """Run srun inside an allocation, with the ranks in a better order over the same nodes.

    The machine file is --machine FILE or $HXALLOC_MACHINE. --workload WHAT, with --packets N or
    --bytes SIZE, says what the ranks send, and --together or --no-together whether a node's ranks
    are consecutive, as for `hxalloc place`. All else is for srun. If anything fails, the step runs
    as plain srun would have run it.
    """
    from hxalloc._cli.slurm_srun import become_srun
    from hxalloc._slurm.srun_options import read_srun_call, refuse_unsuited_step

    call = read_srun_call(context.args)

    def plan(hostfile: IO[str]) -> tuple[list[str], str]:
        refuse_unsuited_step(call)
        from hxalloc._slurm.srun import ordered_arguments

        return ordered_arguments(_load_machine(call.ours.get("--machine")), call, hostfile)

    become_srun(call, plan)


def status(
    machine: OptionalMachine = None, named: NamedMachine = None, as_json: JsonFlag = False
) -> None:
    """Draw the running jobs with their bandwidth (PB), and list drained nodes."""
    from hxalloc._slurm.status import drained_nodes, running_jobs
    from hxalloc._support.plugins import label

    loaded = _load_machine(machine or named)
    routing = label(loaded.routing)
    jobs, outside = running_jobs(loaded)
    drained = drained_nodes(loaded)
    if outside:
        remark(f"Running jobs not shown, with no node in the machine file: {outside:,}")
    if as_json:
        documents = [job.to_dict() for job in jobs]
        print_json({"routing": routing, "jobs": documents, "drained": drained})
        return
    _print_running(loaded, jobs, routing)
    if drained:
        print("\nDrained or down:")
        rows = [(d["hostlist"], d["state"], d["reason"], f"{d['nodes']:,}") for d in drained]
        print_table(("hostlist", "state", "reason", "nodes"), rows, left=3)


def _print_running(machine: Machine, jobs: list[RunningJob], routing: str) -> None:
    from hxalloc._network.adapters import adapters_of

    drawn = [adapters_of(machine, machine.endpoints_of(job.hosts)) for job in jobs]
    print_grid(machine.topology, drawn)
    print()
    if not jobs:
        print("No job is running.")
        return
    rows = [
        (
            *(job_label(index), job.id, job.user, job.name, f"{len(job.hosts):,}"),
            *map(bandwidth_text, (job.metrics.bandwidth, job.metrics.static_bandwidth)),
        )
        for index, job in enumerate(jobs)
    ]
    print_table(("", "job", "user", "name", "nodes", "PB", "static"), rows, left=4)
    print(
        f"\nThese bandwidths do not tell job times. Under {plain(routing)} routing,"
        "\n`hxalloc compare` times a placement."
    )


app = typer.Typer(no_args_is_help=True, help="Place real jobs through an unmodified Slurm.")
app.command()(config)
app.command()(check)
for _wrapper in (sbatch, salloc, srun):
    _usage = f"[--machine FILE] {_wrapper.__name__.upper()}_ARGUMENTS..."
    app.command(cls=_Wrapper, options_metavar=_usage)(_wrapper)
app.command()(status)
