"""`hxalloc replay`."""

from pathlib import Path
from textwrap import fill
from typing import Annotated

from hxalloc._cli.flags import (
    JsonFlag,
    ReportOption,
    WorkersOption,
    argument,
    flag,
    option,
)
from hxalloc._cli.terminal import plain, print_json, print_table, progress_bar, remark
from hxalloc._support.errors import InputError

_LINE_WIDTH = 96


def replay(
    machine: Annotated[Path, argument("MACHINE", "A machine file, TOML or JSON.")],
    log: Annotated[Path, argument("LOG", "An SWF log or a `sacct -P` export, plain or gzipped.")],
    strategy: Annotated[
        list[str] | None,
        option(
            "NAME",
            "Repeat for several. `slurm` is plain Slurm; `site`, `site-by-leaf` and "
            "`site-srun` are Slurm with our topology, in three orders of ranks.",
            "row, diagonal, balanced",
        ),
    ] = None,
    cores_per_node: Annotated[int, option("N", "Converts the log's processors to nodes.")] = 1,
    scale: Annotated[float, option("FACTOR", "Multiplies job sizes, to fit another machine.")] = 1,
    moments: Annotated[int, option("N", "How many moments to simulate; 0 for none.")] = 24,
    workload: Annotated[
        str, option("NAME", "What the jobs do: a kernel, or FILE.py:FUNCTION.")
    ] = "all-to-all",
    packets: Annotated[
        int | None,
        option("N", "Take the packet model, with about so many packets a rank."),
    ] = None,
    size: Annotated[
        str | None,
        option("SIZE", "Or a message's size, like 64KiB.", "large", "--bytes"),
    ] = None,
    communication_share: Annotated[
        float | None,
        option(
            "SHARE",
            "The part of your jobs' time that is communication, from 0 to 1. With it, a "
            "better placement shortens a job, and the queue reacts.",
        ),
    ] = None,
    seed: Annotated[int, option("N", "Drives the sampling, the traffic and the routers.")] = 1,
    workers: WorkersOption = None,
    report: ReportOption = None,
    out: Annotated[Path | None, option("DIR", "Write jobs.csv and report.html here.")] = None,
    as_csv: Annotated[bool, flag("--csv", "Print a row for each job, and nothing else.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Replay a job log, and see the node-hours and the waiting that placement would save."""
    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    import hxalloc
    from hxalloc._replay.options import DEFAULT_STRATEGIES
    from hxalloc._replay.wording import accounting, notes, tables, verdict
    from hxalloc._reports.files import csv_text

    with progress_bar("replay") as progress:
        result = hxalloc.replay(
            machine,
            log,
            strategies=strategy or DEFAULT_STRATEGIES,
            cores_per_node=cores_per_node,
            scale=scale,
            moments=moments,
            workload=workload,
            packets=packets,
            bytes=size,
            communication_share=communication_share,
            seed=seed,
            report=report,
            out=out,
            workers=workers,
            progress=progress,
        )
    if as_json:
        print_json(result.to_dict())
    elif as_csv:
        print(csv_text(result.to_frame()), end="")
        remark(accounting(result))
    else:
        for paragraph in [*verdict(result), accounting(result)]:
            print(fill(plain(paragraph), _LINE_WIDTH, break_on_hyphens=False), end="\n\n")
        for table in tables(result):
            print_table(*table)
            print()
        for note in notes(result):
            print(fill(plain(note), _LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False))
    for line in result.remarks:
        remark(f"note: {line}")
    if report is not None:
        remark(f"Wrote {report}.")
    if out is not None:
        remark(f"Wrote jobs.csv and report.html in {out}.")
