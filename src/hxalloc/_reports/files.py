"""Where a report may go, and CSV that a spreadsheet reads as text."""

from pathlib import Path
from typing import TYPE_CHECKING

from hxalloc._errors import InputError
from hxalloc._writing import make_folder, write_whole

if TYPE_CHECKING:
    import pandas as pd

_INPUT_SUFFIXES = (".toml", ".json", ".py")
_FIGURE_SUFFIXES = (".pdf", ".png", ".svg")


def check_report_path(path: Path) -> None:
    """Refuse a bad destination before the work is done, and make its folder."""
    if path.suffix.lower() in _FIGURE_SUFFIXES:
        raise InputError(f"{path}: the report is a web page; name a file such as report.html")
    try:
        exists = path.exists()
    except OSError as error:
        raise InputError(f"{path}: cannot write here ({error.strerror}); name another") from None
    if exists and (not path.is_file() or path.suffix.lower() in _INPUT_SUFFIXES):
        raise InputError(f"{path}: the report would replace this; name a file such as report.html")
    make_folder(path.parent)


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def csv_text(table: "pd.DataFrame") -> str:
    """The table without its index. Text that a spreadsheet would run gets an apostrophe."""
    safe = table.astype(object).rename(columns=_as_text)
    for column in safe.columns[[dtype.kind not in "biuf" for dtype in table.dtypes]]:
        safe[column] = safe[column].map(_as_text)
    return safe.to_csv(index=False, lineterminator="\n")


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    write_whole(path, csv_text(table).encode())
