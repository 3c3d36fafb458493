"""A table of `source,destination,bytes`, or else a square one.

Ranks count from 0. Each row is one message, or as many as a column `messages` says, and rows of the
same pair add up. Commas, semicolons, tabs, bars or spaces part the columns. A header is optional.
With one, the columns may come in any order and among others, the sizes may have a unit, and a title
may stand above it. Blank rows and `#` comments are skipped.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, islice
from pathlib import Path

from hxalloc._support.errors import InputError
from hxalloc._workloads.recorded.cells import COMMENT, FORM, SEPARATORS, split, whole
from hxalloc._workloads.recorded.matrix_square import read_square
from hxalloc._workloads.recorded.text import (
    NumberedLine,
    at_line,
    check_message,
    numbered_lines,
    quoted,
)

_RANK = "(id|pe|proc|process|task)?"
_AMOUNT = (
    "(total|sent|n|num)?(data|traffic|msg|message)?(size|volume|length|len|amount|weight|value)?"
)
_IN_BYTES = f"{_AMOUNT}(in)?bytes?(sent|total)?"
_IN_UNITS = (
    f"{_AMOUNT}(in)?(?P<prefix>[kmgt])(?P<binary>i?)(b|(ilo|ega|iga|era)?bytes?)(sent|total)?"
)
# For each column, the surest names first: beside `bytes`, a `size` is something else.
_NAMES = {
    "source": ["source", "src|from|sender", f"(source|src|from|send(er|ing)?|origin){_RANK}"],
    "destination": [
        "destination",
        "dest|dst|to|receiver|target",
        f"(destination|de?st|to|re?cv|receiv(e|er|ing)|target){_RANK}",
    ],
    "bytes": ["bytes", _IN_BYTES, _IN_UNITS, "size", f"(?!(msg|message)?$){_AMOUNT}"],
    "messages": ["(total|n|num)?(messages|msgs)(sent)?|(message|msg)count"],
}
_LARGER_UNIT = re.compile(
    r"(?<!\d )\b([kmgt]i?b|([kmgt]i?|kilo|mega|giga|kibi|mebi|gibi)(byte|bit)s?|bits)\b(?!/)",
    re.IGNORECASE,
)
_NUMERIC = re.compile(r"\s*\d[\d\W_eE]*")
_LINES_TO_FIND_A_HEADER = 20
_LONGEST_HEADER = 10_000


@dataclass(frozen=True)
class _Columns:
    separator: str
    count: int
    positions: tuple[int, ...]
    """Of the source, the destination, the size, and perhaps the messages."""
    unit: int | None = None
    """In bytes, if the header says."""


def read_rows(path: Path, ranks: int | None) -> Iterator[tuple[int, int, int, int]]:
    """Each row's source, destination, bytes and messages. There is at least one."""
    lines = (each for each in numbered_lines(path, "matrix") if each[1].strip(SEPARATORS + '"'))
    columns, opening, separator = _find_columns(lines)
    if not columns and opening:
        rest = (each for each in lines if not COMMENT.match(each[1]))
        opening += islice(rest, len(split(opening[-1][1], separator)) + 1)
        rows = list(dropwhile(lambda each: not _numbers(each[1], separator), opening))
        for candidate in filter(None, (opening, rows)):
            if square := read_square(candidate, separator, ranks):
                _check_unit(None, opening[: len(opening) - len(rows)])
                yield from square
                return
        if not re.search(r"\d", opening[0][1]):
            raise _unnamed(*opening[0])
    columns = columns or _Columns(separator, 3, (0, 1, 2))
    plain = re.compile(re.escape(columns.separator).join([r"(\d{1,18})"] * columns.count))
    groups = [at + 1 for at in columns.positions]
    is_empty, in_bytes = True, columns.unit in (None, 1)
    for number, line in chain(opening, lines):
        if in_bytes and (digits := plain.fullmatch(line)):  # as nearly all rows are
            source, destination, size, *counted = map(int, digits.group(*groups))
        elif row := _read_row(number, line, columns):
            source, destination, size, *counted = row
        else:
            continue
        messages = counted[0] if counted else 1
        check_message(number, source, destination, max(size, messages), ranks)
        is_empty = False
        yield source, destination, size, messages
    if is_empty:
        raise InputError(f"it has no traffic; {FORM}")


def _read_row(number: int, line: str, columns: _Columns) -> list[int] | None:
    """None for a comment, or for the header again, where files were joined."""
    if COMMENT.match(line):
        return None
    cells, units = split(line, columns.separator), (1, 1, columns.unit or 1, 1)
    if not max(columns.positions) < len(cells) <= columns.count:
        found = f"{len(cells)} column{'s' * (len(cells) != 1)}"
        raise at_line(
            number,
            f"{quoted(line)} has {found}, not {columns.count}; {FORM}, or a square matrix",
        )
    try:
        return [
            whole(cells[at], columns.separator, unit)
            for at, unit in zip(columns.positions, units, strict=False)
        ]
    except InputError as error:
        if _header(number, line) == columns:
            return None
        raise at_line(number, str(error)) from None


def _find_columns(lines: Iterator[NumberedLine]) -> tuple[_Columns | None, list[NumberedLine], str]:
    """Read as far as the first row. Returns the header's columns, the lines read below the header,
    and what parts that row.
    """
    opening: list[NumberedLine] = []
    comments, row, separator = [], [], ","
    for number, line in lines:
        if comment := COMMENT.match(line):
            comments.append((number, line[comment.end() :]))
            continue
        opening.append((number, line))
        most = max(SEPARATORS, key=lambda each: min(_numbers(line, each), 3))
        if (count := _numbers(line, most)) > 1:
            separator, row = most, split(line, most) if count > 2 else []
        if row or len(opening) == _LINES_TO_FIND_A_HEADER:
            break
    for at in reversed(range(len(opening))):
        if header := _header(*opening[at]):
            _check_unit(header, comments + opening[: at + 1])
            return header, opening[at + 1 :], separator
    # NumPy writes its header as a comment, but a comment may also just happen to use our words.
    for number, line in reversed(comments):
        if (header := _header(number, line)) and header.count == len(row):
            _check_unit(header, comments)
            return replace(header, separator=separator), opening, separator
        for cells in (split(line, each) for each in SEPARATORS):
            if len(cells) == len(row) and {"source", "destination"} <= _named(cells).keys():
                raise _unnamed(number, line.strip())
    _check_unit(None, comments)
    return None, opening, separator


def _numbers(line: str, separator: str) -> int:
    return sum(bool(_NUMERIC.fullmatch(cell)) for cell in split(line, separator))


def _unnamed(number: int, line: str) -> InputError:
    return at_line(number, f"{quoted(line)} does not name the columns and their unit; {FORM}")


def _check_unit(header: _Columns | None, above: list[NumberedLine]) -> None:
    """Sizes without a unit are bytes, unless the file's own words raise a doubt."""
    for number, line in () if header and header.unit else above:
        if unit := _LARGER_UNIT.search(line):
            raise at_line(
                number,
                f"{unit[0]!r} may be the unit of the sizes; name the unit in a header, "
                "like source,destination,bytes or source,destination,MB, or drop the word",
            )


def _header(number: int, line: str) -> _Columns | None:
    if len(line) > _LONGEST_HEADER:
        return None
    for separator in SEPARATORS:
        cells = split(line, separator)
        named = _named(cells)
        if {"source", "destination", "bytes"} <= named.keys():
            if twice := [name for name, at in named.items() if at[1:]]:
                raise at_line(number, f"the column {twice[0]!r} appears twice; remove one")
            positions = tuple(at[0] for at in named.values())
            if "messages" in named and re.search("msg|message", _bare(cells[positions[2]])):
                raise at_line(number, "beside `messages`, give their sum in a column named bytes")
            return _Columns(separator, len(cells), positions, _unit(number, cells[positions[2]]))
    return None


def _bare(cell: str) -> str:
    return re.sub(r"rank|[\W_]", "", cell.lower())


def _named(cells: list[str]) -> dict[str, list[int]]:
    """Where each of our columns stands."""
    names, found = [_bare(cell) for cell in cells], dict[str, list[int]]()
    for column, forms in _NAMES.items():
        for form in forms:
            if places := [at for at, name in enumerate(names) if re.fullmatch(form, name)]:
                found.setdefault(column, places)
    return found


def _unit(number: int, cell: str) -> int | None:
    if re.fullmatch(_IN_BYTES, _bare(cell)):
        return 1
    if not (unit := re.fullmatch(_IN_UNITS, _bare(cell))):
        return None
    if re.search(r"[KMGT]i?b\b", cell):
        raise at_line(number, f"the unit of {cell.strip()!r} would be bits; for bytes, write B")
    return int((1024 if unit["binary"] else 1000) ** (1 + "kmgt".index(unit["prefix"])))
