"""`hxalloc paper`."""

import warnings
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.flags import (
    JsonFlag,
    ResultsFolder,
    SchedulerOption,
    WorkersOption,
    flag,
    option,
)
from hxalloc._cli.terminal import plain, print_json, print_table, progress_bar, remark
from hxalloc._support.errors import InputError

if TYPE_CHECKING:
    from hxalloc._studies.paper.reproduction import Reproduction

_MOST_FAILURES = 10


def paper(
    out: ResultsFolder,
    quick: Annotated[
        bool, flag("--quick", "128 packets per rank and one seed, not 512 and three.")
    ] = False,
    full: Annotated[
        bool, flag("--full", "2,048 packets per rank, as the paper's axes suggest.")
    ] = False,
    part: Annotated[
        list[str] | None,
        option(
            "NAME",
            "Only this part; repeatable: table-1, table-3, table-4, figure-4, figure-6 to "
            "figure-12, lessons, or an extra.",
        ),
    ] = None,
    extra: Annotated[
        list[str] | None,
        option(
            "NAME",
            "Also what the paper mentions without showing; repeatable: interference-256, "
            "32-vcs, polarized, 3d, or all.",
        ),
    ] = None,
    packets: Annotated[
        int | None, option("N", "Packets per rank, for another size.", min=1)
    ] = None,
    seeds: Annotated[int | None, option("N", "Use seeds 1 to N.", min=1)] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Reproduce the tables and figures of "Resource Allocation in HyperX Networks". Resumable."""
    if quick and full:
        raise InputError("give either --quick or --full")
    from hxalloc._studies.paper.run import paper as reproduce

    with progress_bar("paper") as progress, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "left out")  # said below, in full
        result = reproduce(
            out,
            size="quick" if quick else "full" if full else "default",
            parts=part or None,
            extras=extra or (),
            packets=packets,
            seeds=seeds,
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )
    if as_json:
        print_json(result.to_dict())
    else:
        _print(result)
        print(plain(f"Wrote {out / 'tables.csv'} and {out / 'report.html'}."))
    for failure in result.failures[:_MOST_FAILURES]:
        remark(f"failed: {failure}")
    if result.failures:
        remark("the parts that need these runs are left out; the same command tries them again")
        raise typer.Exit(1)


def _print(result: "Reproduction") -> None:
    from hxalloc._studies.paper import wording

    def show(title: str, table: wording.TextTable, left: int = 1) -> None:
        print(title)
        print_table(*table, left)
        print()

    speed = "speed relative to diagonal"
    if "table-1" in result.parts:
        show("Table 1 (the paper's limits in brackets)", wording.properties(result), left=4)
    for table, gap in result.gaps.items():
        title = f"Table {table}: {speed} under omni-war (the paper's); mean gap {gap:.3f}"
        show(title, wording.speeds(result, table))
    for part in result.extras.extra.unique():
        show(f"{part}: {speed}", wording.extra(result, part))
    if result.lessons:
        show("Diagonal's peak speed-ups (the paper's)", wording.peaks(result), left=3)
        print("Under omni-war:")
        for lesson in result.lessons:
            print(f"  Lesson {lesson.number}. {lesson.statement}: {lesson.verdict}")
        print()
    if runs := result.cost["runs"]:
        print(f"{runs:,} runs ({result.cost['reused']:,} reused); {wording.size(result)}.")
