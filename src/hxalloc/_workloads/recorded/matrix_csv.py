"""A table of `source,destination,bytes`, as a program writes it or a spreadsheet saves it again.

Ranks count from 0. Each row is one message, and rows of the same pair add up. Commas, semicolons,
tabs, bars or spaces part the columns. A header is optional. With one, the columns may come in any
order and among others, and a title may stand above it. Blank rows and `#` comments are skipped.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain
from pathlib import Path

from hxalloc._errors import InputError
from hxalloc._workloads.recorded.text import at_line, check_message, numbered_lines, quoted

_NAMES = {
    "source": {"source", "src", "from", "sender"},
    "destination": {"destination", "dest", "dst", "to", "receiver", "target"},
    "bytes": {"bytes", "byte", "size", "sizebytes"},
}
_SEPARATORS = ";\t|, "  # where an earlier one parts the columns, a later may stand in numbers
_LINES_TO_FIND_A_HEADER = 20
_LONGEST_HEADER = 10_000
_FORM = "write rows of source,destination,bytes, like 0,1,4096"
_COMMENT = re.compile(r'[\s"]*#(?!N/A|[A-Z/0]+[!?])')  # a spreadsheet's errors are no comments
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'_\s\u2019])\d{3}(\1\d{3}){0,5}")
_DECIMAL = re.compile(r"\+?\d{1,20}([.,]\d{0,20})?([eE][+-]?\d\d?)?")

NumberedLine = tuple[int, str]


@dataclass(frozen=True)
class _Columns:
    separator: str
    count: int
    positions: tuple[int, ...]


def read_rows(path: Path, ranks: int | None) -> Iterator[tuple[int, int, int, int]]:
    """Each row's source, destination, bytes and messages. There is at least one."""
    lines = (each for each in numbered_lines(path) if each[1].strip(_SEPARATORS + '"'))
    columns, opening = _find_columns(lines)
    plain = re.compile(re.escape(columns.separator).join([r"(\d{1,18})"] * columns.count))
    groups = [at + 1 for at in columns.positions]
    is_empty = True
    for number, line in chain(opening, lines):
        if digits := plain.fullmatch(line):  # as nearly all rows are
            source, destination, size = map(int, digits.group(*groups))
        elif row := _read_row(number, line, columns):
            source, destination, size = row
        else:
            continue
        check_message(number, source, destination, size, ranks)
        is_empty = False
        yield source, destination, size, 1
    if is_empty:
        raise InputError(f"it has no traffic; {_FORM}")


def _read_row(number: int, line: str, columns: _Columns) -> list[int] | None:
    """None for a comment, or for the header again, where files were joined."""
    if _COMMENT.match(line):
        return None
    cells = _split(line, columns.separator)
    if not max(columns.positions) < len(cells) <= columns.count:
        found = f"{len(cells)} column{'s' * (len(cells) != 1)}"
        raise at_line(number, f"{quoted(line)} has {found}, not {columns.count}; {_FORM}")
    try:
        return [_whole(cells[at], columns.separator) for at in columns.positions]
    except InputError as error:
        if _header(number, line) == columns:
            return None
        raise at_line(number, str(error)) from None


def _find_columns(lines: Iterator[NumberedLine]) -> tuple[_Columns, list[NumberedLine]]:
    """Read as far as the first row. Returns the columns, and the lines read below the header."""
    opening: list[NumberedLine] = []
    commented, row, separator = None, [], ","
    for number, line in lines:
        if comment := _COMMENT.match(line):
            commented = _header(number, line[comment.end() :]) or commented
            continue
        if line.lstrip().startswith("num_ranks"):
            raise at_line(number, 'this is a GOAL schedule; give it as kind = "goal"')
        opening.append((number, line))
        if fitting := [each for each in _SEPARATORS if _is_row(_split(line, each))]:
            separator, row = fitting[0], _split(line, fitting[0])
        if row or len(opening) == _LINES_TO_FIND_A_HEADER:
            break
    for at in reversed(range(len(opening))):
        if header := _header(*opening[at]):
            return header, opening[at + 1 :]
    if opening and not re.search(r"\d", opening[0][1]):
        number, line = opening[0]
        raise at_line(number, f"{quoted(line)} does not name the columns; {_FORM}")
    # NumPy writes its header as a comment, but a comment may also just happen to use our words.
    if commented and commented.count == len(row):
        return replace(commented, separator=separator), opening
    return _Columns(separator, 3, (0, 1, 2)), opening


def _is_row(cells: list[str]) -> bool:
    return sum(cell.strip()[:1].isdecimal() for cell in cells) >= 3


def _header(number: int, line: str) -> _Columns | None:
    if len(line) > _LONGEST_HEADER:
        return None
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
    cell = cell.strip()
    if cell.isdecimal() and len(cell) < 20:
        return int(cell)
    if grouped := _GROUPED.fullmatch(cell):
        mark, digits = grouped[1], cell.replace(grouped[1], "")
        if grouped[2] or mark not in ",." or mark == separator:
            return int(digits)
        raise InputError(f"{cell!r} may be {digits} or a fraction; write it in digits alone")
    if _DECIMAL.fullmatch(cell) and (value := Decimal(cell.replace(",", "."))) == int(value):
        return int(value)
    raise InputError(f"{quoted(cell)} is not a whole number of 0 or more; {_FORM}")
