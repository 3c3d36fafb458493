"""A table of `source,destination,bytes`, as a program writes it or a spreadsheet saves it again.

Ranks count from 0. Each row is one message, and rows of the same pair add up. Commas, semicolons,
tabs, bars or spaces part the columns. A header is optional. With one, the columns may come in any
order and among others, and a title may stand above it. Blank rows and `#` comments are skipped.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path

from hxalloc._errors import InputError
from hxalloc._workloads.recorded.text import at_line, check_message, numbered_lines, quoted

_NAMES = {
    "source": {"source", "src", "from", "sender"},
    "destination": {"destination", "dest", "dst", "to", "receiver", "target"},
    "bytes": {"bytes", "byte", "size", "sizebytes"},
}
_SEPARATORS = ",;\t| "
_LINES_TO_FIND_A_HEADER = 20
_FORM = "write rows of source,destination,bytes, like 0,1,4096"
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'_\s\u2019])\d{3}(\1\d{3}){0,5}")
_DECIMAL = re.compile(r"\+?\d{1,20}([.,]\d{0,20})?([eE][+-]?\d\d?)?")


@dataclass(frozen=True)
class _Columns:
    separator: str
    count: int
    positions: tuple[int, ...]


def read_rows(path: Path, ranks: int | None) -> Iterator[tuple[int, int, int, int]]:
    """Each row's source, destination, bytes and messages. There is at least one."""
    lines = (
        (number, line)
        for number, line in numbered_lines(path)
        if line.lstrip(_SEPARATORS + '"')[:1] not in "#"
    )
    columns, opening = _find_columns(list(islice(lines, _LINES_TO_FIND_A_HEADER)))
    is_empty = True
    for number, line in chain(opening, lines):
        cells = _split(line, columns.separator)
        if not max(columns.positions) < len(cells) <= columns.count:
            raise at_line(number, f"{quoted(line)} has {len(cells)} columns; {_FORM}")
        try:
            source, destination, size = [
                _whole(cells[at], columns.separator) for at in columns.positions
            ]
        except InputError as error:
            if _header(number, line) == columns:  # where files were joined
                continue
            raise at_line(number, str(error)) from None
        check_message(number, source, destination, size, ranks)
        is_empty = False
        yield source, destination, size, 1
    if is_empty:
        raise InputError(f"it has no traffic; {_FORM}")


def _find_columns(opening: list[tuple[int, str]]) -> tuple[_Columns, list[tuple[int, str]]]:
    """The columns, and those of the opening lines that follow the header."""
    for at, (number, line) in enumerate(opening):
        if header := _header(number, line):
            return header, opening[at + 1 :]
        if re.match(r"num_ranks\b", line):
            raise at_line(number, 'this is a GOAL schedule; give it as kind = "goal"')
        if not re.search(r"[^\W\deE]", line):  # a title has words
            break
    first = opening[0][1] if opening else ""
    fitting = [each for each in _SEPARATORS if len(_split(first, each)) == 3]
    # Where semicolons part the columns, commas may stand in the numbers.
    separator = next((each for each in ";\t|, " if each in fitting), ",")
    if fitting and not re.search(r"\d", first):
        raise at_line(
            opening[0][0], f"{quoted(first)} does not name the columns source, destination, bytes"
        )
    return _Columns(separator, 3, (0, 1, 2)), opening


def _header(number: int, line: str) -> _Columns | None:
    for separator in _SEPARATORS:
        names = [re.sub(r"rank|[\W_]", "", cell.lower()) for cell in _split(line, separator)]
        positions = []
        for column, known in _NAMES.items():
            # Beside a column named bytes, one named size is something else.
            fitting = {column} if column in names else known
            positions.append([at for at, name in enumerate(names) if name in fitting])
        if all(positions):
            if twice := [name for name, at in zip(_NAMES, positions, strict=True) if at[1:]]:
                raise at_line(number, f"the column {twice[0]!r} appears twice; remove one")
            return _Columns(separator, len(names), tuple(at[0] for at in positions))
    return None


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    line = line.rstrip(separator + " ")
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return [line]
    return line.split(separator)


def _whole(cell: str, separator: str) -> int:
    if cell.isdecimal() and len(cell) < 20:
        return int(cell)
    cell = cell.strip()
    if grouped := _GROUPED.fullmatch(cell):
        mark, digits = grouped[1], cell.replace(grouped[1], "")
        if grouped[2] or mark not in ",." or mark == separator:
            return int(digits)
        raise InputError(f"{cell!r} may be {digits} or a fraction; write it in digits alone")
    if _DECIMAL.fullmatch(cell) and (value := Decimal(cell.replace(",", "."))) == int(value):
        return int(value)
    raise InputError(f"{quoted(cell)} is not a whole number of 0 or more; {_FORM}")
