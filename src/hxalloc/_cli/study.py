"""`hxalloc study`."""

from pathlib import Path
from typing import Annotated

import typer

from hxalloc._cli.flags import (
    JsonFlag,
    ResultsFolder,
    SchedulerOption,
    WorkersOption,
    argument,
    option,
)
from hxalloc._cli.terminal import plain, print_json, print_table, progress_bar, remark

_MOST_ROWS = 60
_MOST_PROBLEMS = 10


def study(
    file: Annotated[Path, argument("FILE", "A scenario with a `vary` table, TOML or JSON.")],
    out: ResultsFolder,
    machine: Annotated[
        list[Path] | None, option("FILE", "Run on this machine, not the file's. Repeatable.")
    ] = None,
    seeds: Annotated[int | None, option("N", "Use seeds 1 to N, not the file's.", min=1)] = None,
    x: Annotated[str | None, option("KEY", "The varied key on the x axis.", True, "--x")] = None,
    lines: Annotated[list[str] | None, option("KEY", "A line for each value. Repeatable.")] = None,
    panels: Annotated[
        list[str] | None, option("KEY", "A panel for each value. Repeatable.")
    ] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a scenario over lists of values, and write a table and a report. Resumable."""
    from hxalloc._reports.columns import headers_and_rows
    from hxalloc._studies.study import run_study
    from hxalloc._studies.summary import Summary

    given = {"machine": [str(each.absolute()) for each in machine or ()], "seeds": seeds}
    vary = {key: value for key, value in given.items() if value}
    figure = {"x": x, "lines": lines or None, "panels": panels or None}
    with progress_bar("study") as progress:
        done = run_study(file, vary, out, None, scheduler, workers, progress, figure)
    status = done.table.status
    reused = sum(outcome.reused for outcome in done.outcomes)
    counts = {
        "new": int((status == "ok").sum()) - reused,
        "reused": reused,
        "failed": int((status == "failed").sum()),
        "unsuited": int((status == "unsuited").sum()),
    }
    if as_json:
        rows = done.table.astype(object).where(done.table.notna(), None)
        print_json({**counts, "runs": rows.to_dict("records")})
    else:
        summary = Summary(done)
        if 0 < len(summary.cells) <= _MOST_ROWS:
            print_table(*headers_and_rows(summary.columns), left=len(summary.axes))
            print(f"\n{summary.legend}")
        print(f"Runs: {', '.join(f'{n:,} {what}' for what, n in counts.items() if n)}.")
        print(plain(f"Wrote {out / 'results.csv'} and {out / 'report.html'}."))
    for note in done.notes:
        remark(f"note: {note}")
    for kind in ("unsuited", "failed"):
        problems = done.problems(kind)
        for problem in problems[:_MOST_PROBLEMS]:
            remark(f"{kind}: {problem}")
        if len(problems) > _MOST_PROBLEMS:
            remark(f"{kind}: {len(problems) - _MOST_PROBLEMS:,} more; results.csv lists them all")
    if counts["failed"]:
        raise typer.Exit(1)
