"""Printing. Results go to standard output; remarks and progress go to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from itertools import zip_longest
from math import ceil
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

import typer

ExactFlag = Annotated[bool, typer.Option("--exact", help="The same as --model packet.")]
ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What tells the time: flow, packet or auto.",
        show_default="auto: flow for bytes and recordings, else packet",
    ),
]
PerfettoOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the ranks' computing and waiting as a JSON trace."),
]
HostOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What a message in bytes costs beyond the wire: mpi, gpu (NCCL) or ideal (nothing).",
        show_default="the file's, or mpi",
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
ScenarioFile = Annotated[Path, typer.Argument(metavar="FILE", help="A scenario, TOML or JSON.")]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Runs at a time; by default, all cores.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
]
ResultsFolder = Annotated[
    Path, typer.Option(metavar="DIR", help="Where results go. Runs found there are reused.")
]
SeedOption = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Use this seed in place of the file's.")
]

TOPOLOGY_HELP = (
    "A HyperX's sides in switches, like 12x8 or, in 3D, 4x4x4; a file with a topology table; "
    "or that table's keys, like "
    """'kind="dragonfly", group_size=4, global_cables=2'."""
)
ROUTING_HELP = (
    "omni-war, min, dal, polarized, dor, dim-war, valiant, ugal, d-mod-k (fat trees), ecmp, "
    "tables, or FILE.py:NAME."
)

_SILENT_SECONDS = 2
_SECONDS_BETWEEN_LOG_LINES = 10
_LEAST_SHARE = 0.01
"""Of the work; less says nothing about the time left."""


def plain(text: object) -> str:
    """Text without the control characters that would let a user's name steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def remark(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def number(value: float | None, decimals: int = 2) -> str:
    return "-" if value is None else f"{value:,.{decimals}f}"


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table whose first `left` columns are text and whose others are figures."""
    from hxalloc._studies.columns import Column, ruled

    lines = [
        line
        for row in rows
        for line in zip_longest(*(plain(cell).split("\n") for cell in row), fillvalue="")
    ]
    columns = [
        Column(plain(header), [line[at] for line in lines], "<" if at < left else ">")
        for at, header in enumerate(headers)
    ]
    print(*ruled(columns), sep="\n")


def printing_aside() -> AbstractContextManager[object]:
    """Send what a user's own code prints to standard error, so that results stay readable."""
    return redirect_stdout(sys.stderr)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float, float], None]]:
    """Yield a function of (done, total): a bar on a terminal, else a line now and then.

    Whatever is printed meanwhile goes to standard error.
    """
    if not sys.stderr.isatty():
        with printing_aside():
            yield _progress_log(description)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        with printing_aside():
            yield lambda done, total: bar.update(task, completed=done, total=total)


def _progress_log(description: str) -> Callable[[float, float], None]:
    due = monotonic() + _SILENT_SECONDS
    first_time = first_done = 0.0

    def log(done: float, total: float) -> None:
        nonlocal due, first_time, first_done
        now = monotonic()
        if not done or not first_done:  # setting up and compiling say nothing about the time left
            first_time, first_done = now, done
        if now < due or not 0 < done < total:
            return
        due, text = now + _SECONDS_BETWEEN_LOG_LINES, f"{description}: {done / total:.0%}"
        if (timed := done - first_done) >= _LEAST_SHARE * total:
            text += f", about {ceil((now - first_time) * (total - done) / timed):,} s left"
        remark(text)

    return log
