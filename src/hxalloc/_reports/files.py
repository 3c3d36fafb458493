"""Where a report may go, and CSV that a spreadsheet reads as text."""

import csv
import re
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from hxalloc._support.errors import InputError
from hxalloc._support.writing import check_destination, write_whole

if TYPE_CHECKING:
    import pandas as pd

_FIGURE_SUFFIXES = (".pdf", ".png", ".svg")
_ENDS_A_CELL = re.compile(r"[\x00-\x09\x0b-\x1f\x85\u2028\u2029]|;\s*[-=+@]")
"""Some readers split a row or a cell at these, and the writer would not quote them."""


def check_report_path(path: Path) -> None:
    """Refuse a bad destination before the work is done, and make its folder."""
    if path.suffix.lower() in _FIGURE_SUFFIXES:
        raise InputError(f"{path}: the report is a web page; name a file such as report.html")
    check_destination(path, "report", "report.html")


def check_apart(*outputs: str | PathLike[str] | None) -> None:
    paths = [Path(each) for each in outputs if each is not None]
    for one, other in combinations(paths, 2):
        if one.resolve() == other.resolve():
            raise InputError(f"{one}: one output would replace the other; name two files")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def csv_text(table: "pd.DataFrame") -> str:
    """The table without its index. Text that a spreadsheet would run gets an apostrophe."""
    safe = table.astype(object).rename(columns=_as_text)
    for column in safe.columns[[dtype.kind not in "biuf" for dtype in table.dtypes]]:
        safe[column] = safe[column].map(_as_text)
    text = safe.to_csv(index=False, lineterminator="\n")
    if _ENDS_A_CELL.search(text):
        return safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    check_destination(path, "table", "results.csv")
    write_whole(path, csv_text(table).encode(errors="backslashreplace"))
