"""`hxalloc slurm status`: the machine's state."""

from __future__ import annotations

from dataclasses import asdict
from math import inf
from typing import TYPE_CHECKING

from hxalloc._cli.grid import job_label, print_grid
from hxalloc._cli.slurm_machine import NamedMachine, OptionalMachine, load_given_machine
from hxalloc._cli.terminal import JsonFlag, number, plain, print_json, print_table, remark

if TYPE_CHECKING:
    from hxalloc._network.machine import Machine
    from hxalloc._slurm.status import RunningJob


def status(
    machine: OptionalMachine = None,
    named: NamedMachine = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw the running jobs with their bandwidth (PB), and list drained nodes."""
    from hxalloc._slurm.status import drained_nodes, running_jobs
    from hxalloc._support.plugins import label

    loaded = load_given_machine(machine or named)
    routing = label(loaded.routing)
    jobs, outside = running_jobs(loaded)
    drained = drained_nodes(loaded)
    if outside:
        remark(f"Running jobs not shown, with no node in the machine file: {outside:,}")
    if as_json:
        print_json(
            {
                "routing": routing,
                "jobs": [job.to_dict() for job in jobs],
                "drained": list(map(asdict, drained)),
            }
        )
        return
    _print_running(loaded, jobs, routing)
    if drained:
        print("\nDrained or down:")
        rows = [(each.hostlist, each.state, each.reason, f"{each.nodes:,}") for each in drained]
        print_table(("hostlist", "state", "reason", "nodes"), rows, left=3)


def _print_running(machine: Machine, jobs: list[RunningJob], routing: str) -> None:
    from hxalloc._network.adapters import adapters_of

    drawn = [(job.id, adapters_of(machine, machine.endpoints_of(job.hosts))) for job in jobs]
    print_grid(machine.topology, drawn, legend=False)
    print()
    if not jobs:
        print("No job is running.")
        return
    rows = [
        (
            *(job_label(index), job.id, job.user, job.name, f"{len(job.hosts):,}"),
            *map(_bandwidth, (job.metrics.bandwidth, job.metrics.static_bandwidth)),
        )
        for index, job in enumerate(jobs)
    ]
    print_table(("", "job", "user", "name", "nodes", "PB", "static"), rows, left=4)
    print(
        f"\nThese bandwidths do not tell job times. Under {plain(routing)} routing,"
        "\n`hxalloc compare` times a placement."
    )


def _bandwidth(value: float | None) -> str:
    return "unlimited" if value == inf else "skipped" if value is None else number(value)
