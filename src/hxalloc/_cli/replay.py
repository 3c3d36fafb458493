"""`hxalloc replay`."""

from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from hxalloc._cli.terminal import JsonFlag, plain, print_json, print_table, progress_bar, remark
from hxalloc._errors import InputError

if TYPE_CHECKING:
    from hxalloc._operations.replay.result import Replay

_LINE_WIDTH = 96


def replay(
    machine: Annotated[Path, Argument(help="The machine file.")],
    log: Annotated[Path, Argument(help="An SWF log or a `sacct -P` export, plain or gzipped.")],
    strategy: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Repeat for several. `site` is the site-wide Slurm rules.",
            show_default="row, diagonal, balanced",
        ),
    ] = None,
    cores_per_node: Annotated[int, Option(help="Converts the log's processors to nodes.")] = 1,
    scale: Annotated[float, Option(help="Multiplies job sizes, to fit another machine.")] = 1,
    max_wait: Annotated[
        float, Option(metavar="SECONDS", help="How long `site` may hold a job back.")
    ] = 300,
    moments: Annotated[int, Option(help="How many moments to simulate; 0 for none.")] = 24,
    workload: Annotated[str, Option(metavar="NAME", help="What simulated jobs do.")] = "all-to-all",
    packets: Annotated[int, Option(help="About how many packets each rank sends.")] = 128,
    communication_share: Annotated[
        float | None,
        Option(help="The part of your applications' time that is communication, from 0 to 1."),
    ] = None,
    seed: Annotated[int, Option(help="Drives the sampling, the traffic and the routers.")] = 1,
    workers: Annotated[
        int | None, Option(help="Simulations at a time.", show_default="all cores")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write jobs.csv and report.html here.")
    ] = None,
    csv: Annotated[
        bool, Option("--csv", help="Print a row for each job, and nothing else.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Replay a job log under each strategy, and see what the jobs would have got."""
    import hxalloc
    from hxalloc._operations.replay.wording import accounting
    from hxalloc._reports.files import check_report_path, csv_text, write_csv

    if json and csv:
        raise InputError("give --json or --csv, not both; --out DIR writes the CSV to a file")
    pages = [path for path in (report, out and out / "report.html") if path]
    table = out and out / "jobs.csv"
    for path in filter(None, [*pages, table]):
        if path.resolve() in (machine.resolve(), log.resolve()):
            raise InputError(f"{path}: the output would replace this input; name another place")
        check_report_path(path)
    with progress_bar("Replaying") as progress:
        result = hxalloc.replay(
            machine,
            log,
            **({"strategies": strategy} if strategy else {}),
            cores_per_node=cores_per_node,
            scale=scale,
            max_wait=max_wait,
            moments=moments,
            workload=workload,
            packets=packets,
            communication_share=communication_share,
            seed=seed,
            workers=workers,
            progress=progress,
        )
    for line in result.remarks:
        remark(line)
    if json:
        print_json(result.to_dict())
    elif csv:
        remark(accounting(result))
        print(csv_text(result.to_frame()), end="")
    else:
        _print_summary(result)
    if table:
        write_csv(result.to_frame(), table)
        remark(f"wrote {table}")
    for page in pages:
        result.write_report(page)
        remark(f"wrote {page}")


def _print_summary(result: "Replay") -> None:
    from hxalloc._operations.replay import wording

    _print_paragraphs([wording.accounting(result)])
    print()
    print_table(*wording.summary_table(result))
    for paragraphs in filter(None, (wording.findings(result), wording.notes(result))):
        print()
        _print_paragraphs(paragraphs)


def _print_paragraphs(paragraphs: list[str]) -> None:
    for text in paragraphs:
        print(fill(plain(text), _LINE_WIDTH, break_on_hyphens=False))


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Operations")(replay)
