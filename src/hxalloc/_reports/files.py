"""Writing files whole or not at all, and CSV that a spreadsheet reads as text."""

import errno
import os
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from hxalloc._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_INPUT_SUFFIXES = (".toml", ".json", ".py")
_FIGURE_SUFFIXES = (".pdf", ".png", ".svg")


def write_whole(path: Path, content: bytes) -> None:
    """After a crash or a full disk, the file is either as it was or complete."""
    target = path.resolve()
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{path}: a file is in the way; name a folder") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"{path}: cannot make this folder ({error.strerror}); name another"
        ) from None
    if not os.access(path, os.W_OK):
        raise InputError(f"{path}: no permission to write in this folder; name another")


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
