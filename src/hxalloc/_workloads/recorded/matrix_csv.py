"""A table of `source,destination,bytes`, or else a square one with a row for each sender.

Ranks count from 0. Each row is one message, or as many as a column `messages` says, and rows of the
same pair add up. Commas, semicolons, tabs, bars or spaces part the columns. A header is optional.
With one, the columns may come in any order and among others, the sizes may have a unit, and a title
may stand above it. Blank rows and `#` comments are skipped.

In a square table, the ranks' numbers may stand above the columns, and then also before the rows.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from hxalloc._support.errors import InputError, blame
from hxalloc._workloads.recorded import cells
from hxalloc._workloads.recorded.cells import COMMENT, FORM, SEPARATORS, ListColumns, split, whole
from hxalloc._workloads.recorded.text import (
    MAX_LINES,
    NumberedLine,
    at_line,
    check_message,
    numbered_lines,
    quoted,
)

PairTraffic = tuple[int, int, int, int]
"""Source, destination, bytes and messages."""

_LABEL = re.compile(r"\D*?(\d{1,7})\s*")
_LINES_TO_FIND_A_HEADER = 20
_WIDEST_LIST = 8


def read_rows(path: Path, ranks: int | None) -> Iterator[PairTraffic]:
    lines = (each for each in numbered_lines(path, "matrix") if each[1].strip(SEPARATORS + '"'))
    comments, opening = _opening(lines)
    if not opening:
        return iter(())
    separator = _separator(opening[-1][1])
    for at in reversed(range(len(opening))):
        if header := cells.read_header(*opening[at]):
            cells.check_in_bytes([] if header.unit else comments + opening[: at + 1])
            return _of_list(chain(opening[at + 1 :], lines), header, ranks)
    # NumPy writes its header as a comment, but a comment may also just happen to use our words.
    for comment in reversed(comments):
        if header := cells.read_header(*comment, width=len(split(opening[-1][1], separator))):
            cells.check_in_bytes([] if header.unit else comments)
            return _of_list(chain(opening, lines), header._replace(separator=separator), ranks)

    cells.check_in_bytes(comments + opening)
    rest = (each for each in lines if not COMMENT.match(each[1]))
    opening += islice(rest, opening[-1][1].count(separator) + 2)  # past the end of a square
    if square := _find_square(opening, separator):
        return _of_square(*square, separator, ranks)
    if not re.search(r"\d", opening[0][1]):
        raise cells.unnamed(*opening[0])
    return _of_list(chain(opening, lines), ListColumns(separator, 3), ranks)


def _opening(lines: Iterator[NumberedLine]) -> tuple[list[NumberedLine], list[NumberedLine]]:
    """The comments and the other lines, as far as the first that has three numbers."""
    comments, others = [], []
    for number, line in lines:
        if comment := COMMENT.match(line):
            comments.append((number, line[comment.end() :]))
            continue
        others.append((number, line))
        is_row = cells.count_numbers(line, _separator(line)) >= 3
        if is_row or len(others) == _LINES_TO_FIND_A_HEADER:
            break
    return comments, others


def _separator(row: str) -> str:
    return max(SEPARATORS, key=lambda each: min(cells.count_numbers(row, each), 3))


def _of_list(
    lines: Iterable[NumberedLine], columns: ListColumns, ranks: int | None
) -> Iterator[PairTraffic]:
    plain = re.compile(re.escape(columns.separator).join([r"(\d{1,18})"] * columns.width))
    groups, in_bytes = [at + 1 for at in columns.positions], columns.unit in (None, 1)
    for number, line in lines:
        if in_bytes and (digits := plain.fullmatch(line)):  # as nearly all rows are
            source, destination, size, *counted = map(int, digits.group(*groups))
        elif row := _read_row(number, line, columns):
            source, destination, size, *counted = row
        else:
            continue
        messages = counted[0] if counted else 1
        check_message(number, source, destination, max(size, messages), ranks)
        yield source, destination, size, messages


def _read_row(number: int, line: str, columns: ListColumns) -> list[int] | None:
    """None for a comment, or for the header again, where files were joined."""
    if COMMENT.match(line):
        return None
    row, units = split(line, columns.separator), (1, 1, columns.unit or 1, 1)
    if not max(columns.positions) < len(row) <= columns.width:
        raise at_line(
            number,
            f"{quoted(line)} has {len(row)} column{'s' * (len(row) != 1)}, not {columns.width}; "
            f"{FORM}, or a square matrix without blank cells",
        )
    try:
        return [
            whole(row[at], columns.separator, unit)
            for at, unit in zip(columns.positions, units, strict=False)
        ]
    except InputError as error:
        if cells.read_header(number, line) == columns:
            return None
        raise at_line(number, str(error)) from None


def _find_square(
    lines: list[NumberedLine], separator: str
) -> tuple[list[NumberedLine], bool] | None:
    """Its rows, and whether they begin with their ranks."""
    numeric = (at for at, (_, line) in enumerate(lines) if cells.count_numbers(line, separator))
    first = next(numeric, len(lines))
    for top in first, first - 1:  # labels may be numbers or text
        rows = lines[top + 1 :]
        if top >= 0 and rows[1:] and _are_ranks(labels := split(lines[top][1], separator), rows):
            has_corner = max(len(labels), len(split(rows[0][1], separator))) > len(rows)
            if has_corner and _are_ranks((split(row, separator)[0] for _, row in rows), rows):
                return rows, True
            if _is_square(rows, separator):
                return rows, False
    rows = lines[first:]
    return (rows, False) if rows[1:] and _is_square(rows, separator) else None


def _are_ranks(labels: Iterable[str], rows: list[NumberedLine]) -> bool:
    """Whether they count the rows, from 0 or from 1."""
    numbers = [int(label[1]) for label in map(_LABEL.fullmatch, labels) if label]
    return numbers in (list(range(len(rows))), list(range(1, len(rows) + 1)))


def _is_square(lines: list[NumberedLine], separator: str) -> bool:
    """A short list may happen to be square, and a matrix with blank columns has a list's shape.

    Their numbers tell them apart: a list begins with ranks, and a matrix's diagonal is mostly 0.
    """
    size, width = len(lines), len(split(first := lines[0][1], separator))
    if size > _WIDEST_LIST:
        return size == width
    try:
        rows = [[whole(cell, separator) for cell in split(line, separator)] for _, line in lines]
    except InputError:
        return size == width > 3  # the reader that is likelier to be right names the cell
    if any(len(row) != width for row in rows):
        return False
    highest, least_bytes = max(max(row[:2]) for row in rows), min(row[:3][-1] for row in rows)
    begins_with_ranks = highest < max(2 * size, least_bytes)
    is_hollow = not any(row[at] for at, row in enumerate(rows[:width]))
    if width != 3:
        return size == width and (not begins_with_ranks or (is_hollow and size > 3))
    blanks = len(first) - len(first.rstrip(separator))  # but trailing tabs are lost
    if size in (3, 3 + blanks) and begins_with_ranks == is_hollow:
        raise InputError(
            f"it is ambiguous: {size} rows of three numbers may be messages, or a square matrix. "
            "Put the header source,destination,bytes above messages; give a matrix a header "
            "like rank,0,1,2 and begin each row with its rank"
        )
    return size in (3, 4, 3 + blanks) and is_hollow and not begins_with_ranks


def _of_square(
    lines: list[NumberedLine], is_labelled: bool, separator: str, ranks: int | None
) -> Iterator[PairTraffic]:
    pairs = 0
    for source, (number, line) in enumerate(lines):
        row = split(line, separator)[is_labelled:]
        with blame(f"line {number}"):
            if len(row) != len(lines) or "" in row:
                raise InputError(
                    f"a square matrix needs {len(lines):,} sizes a row; write 0 in blank cells, "
                    f"or {FORM}"
                )
            sizes = [whole(cell, separator) for cell in row]
            if (pairs := pairs + len(sizes) - sizes.count(0)) > MAX_LINES:
                raise InputError(f"it is past the limit of {MAX_LINES:,} pairs; use fewer ranks")
        check_message(number, source, source, max(sizes), ranks)
        yield source, source, 0, 0  # so that an idle rank counts
        yield from ((source, target, size, 1) for target, size in enumerate(sizes) if size)
