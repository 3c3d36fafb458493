"""Printing. Results go to standard output; remarks and progress go to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from itertools import zip_longest
from math import ceil, inf
from time import monotonic
from typing import Any

from hxalloc._support.errors import InputError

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


def printer(as_json: bool, as_csv: bool) -> Callable[[Any], None]:
    """For a result with rows and notes."""
    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    if as_json:
        return lambda result: print_json(result.to_dict())
    return _print_csv if as_csv else lambda result: print(plain(result))


def _print_csv(result: Any) -> None:
    from hxalloc._reports.files import csv_text

    table = result.to_frame()
    print(csv_text(table.reset_index() if table.index.name else table), end="")
    for note in result.notes:
        remark(f"note: {note}")


def number(value: float | None, decimals: int = 2) -> str:
    return "-" if value is None else f"{value:,.{decimals}f}"


def bandwidth_text(value: float | None, decimals: int = 2) -> str:
    return "skipped" if value is None else "unlimited" if value == inf else number(value, decimals)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table whose first `left` columns are text and whose others are figures."""
    from hxalloc._reports.columns import Column, ruled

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
