"""`hxalloc slurm check`: what in the live cluster would break or defeat our topology."""

from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.slurm_machine import NamedMachine, OptionalMachine, load_given_machine
from hxalloc._cli.terminal import JsonFlag, plain, print_json
from hxalloc._support.errors import blame, unknown

if TYPE_CHECKING:
    from hxalloc._slurm.findings import CheckFinding

_TOPICS = (
    *("select", "least-loaded", "weights", "power-saving", "mixed-cpus"),
    *("nodes", "topology", "files", "cables"),
)


def check(
    machine: OptionalMachine = None,
    named: NamedMachine = None,
    site: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The --out of `slurm config`; else that of slurm.conf."),
    ] = None,
    dump: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Fresh output of ibnetdiscover; - for standard input."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="TOPIC", help="Leave out a topic, such as weights. Repeatable."),
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print problems only, for cron.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Say what would break or defeat our topology. Exits with 1 if there is a problem."""
    import hxalloc
    from hxalloc._slurm.check import check_cluster
    from hxalloc._slurm.check_cables import check_cables

    ignored = ignore or []
    with blame("--ignore"):
        for topic in ignored:
            if topic not in _TOPICS:
                raise unknown("topic", topic, _TOPICS)
    loaded = load_given_machine(machine or named)
    findings = list(check_cluster(loaded, site))
    if dump:
        source = sys.stdin.buffer if str(dump) == "-" else dump
        findings += check_cables(loaded, hxalloc.discover(source).machine)
    findings = [each for each in findings if each.topic not in ignored]
    problems = [each for each in findings if each.is_problem]
    shown = problems if quiet else findings
    if as_json:
        print_json({"problems": len(problems), "findings": list(map(asdict, shown))})
    elif problems or not quiet:
        print_findings(shown)
    raise typer.Exit(1 if problems else 0)


def print_findings(findings: list[CheckFinding]) -> None:
    for each in sorted(findings, key=lambda each: not each.is_problem):
        level = "problem" if each.is_problem else "note"
        print(plain(f"{level} [{each.topic}]: {each.text}\n  {each.remedy}"))
    problems = sum(each.is_problem for each in findings)
    print(f"Problems found: {problems}." if problems else "No problem found.")
