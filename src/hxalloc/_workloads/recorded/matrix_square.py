"""A square table of bytes, with a row for each sender and a column for each receiver.

The ranks' numbers may stand above the columns, and then also before the rows.
"""

import re
from collections.abc import Iterator

from hxalloc._support.errors import InputError, blame
from hxalloc._workloads.recorded.cells import FORM, split, whole
from hxalloc._workloads.recorded.text import MAX_LINES, NumberedLine, check_message

_LABEL = re.compile(r"\D*?(\d{1,7})\s*")


def read_square(
    lines: list[NumberedLine], separator: str, ranks: int | None
) -> Iterator[tuple[int, int, int, int]] | None:
    """As `read_rows`, or None if the lines are not such a table."""
    top = split(lines[0][1], separator)
    labels = top if len(top) < len(lines) or top[0].strip().isdecimal() else top[1:]
    has_top = len(labels) == len(lines) - 1 > 1 and _count(labels, len(labels))
    lines = lines[has_top:]
    size, first = len(lines), len(split(lines[0][1], separator)) - len(lines)
    if size < 2 or first not in (0, has_top):
        return None
    edge = [cells[: first + 3] + cells[first + at :][:1] for at, cells in _cut(lines, separator)]
    if any(len(cells) != min(size, 3) + first + 1 for cells in edge):
        return None
    if not (_count([cells[0] for cells in edge], size) if first else _is_square(edge, separator)):
        return None
    return _entries(lines, separator, first, ranks)


def _cut(lines: list[NumberedLine], separator: str) -> Iterator[tuple[int, list[str]]]:
    return enumerate(split(line, separator) for _, line in lines)


def _count(cells: list[str], size: int) -> bool:
    """Whether they name so many ranks in order, from 0 or from 1."""
    numbers = [int(label[1]) for label in map(_LABEL.fullmatch, cells) if label]
    return numbers in (list(range(size)), list(range(1, size + 1)))


def _is_square(edge: list[list[str]], separator: str) -> bool:
    """By the first columns and the diagonal, since a list of messages may happen to be square."""
    try:
        rows = [[whole(cell, separator) for cell in cells] for cells in edge]
    except InputError:
        return len(edge) > 3  # the reader that is likelier to be right names the cell
    highest, least_bytes = max(max(row[:2]) for row in rows), min(row[2] for row in rows)
    begins_with_ranks = highest < max(2 * len(rows), least_bytes)
    is_hollow = not any(row[-1] for row in rows)
    if len(rows) == 3 and begins_with_ranks == is_hollow:
        raise InputError(
            "it is ambiguous: three rows of three numbers may be three messages, or a square "
            "matrix of three ranks. Put the header source,destination,bytes above messages; "
            "give a matrix the header rank,0,1,2 and begin each row with its rank"
        )
    return not begins_with_ranks or (is_hollow and len(rows) > 3)


def _entries(
    lines: list[NumberedLine], separator: str, first: int, ranks: int | None
) -> Iterator[tuple[int, int, int, int]]:
    pairs = 0
    for source, cells in _cut(lines, separator):
        number = lines[source][0]
        with blame(f"line {number}"):
            if len(cells) - first != len(lines):
                raise InputError(f"a square matrix needs {len(lines):,} sizes a row; or {FORM}")
            sizes = [whole(cell, separator) for cell in cells[first:]]
            if (pairs := pairs + len(sizes) - sizes.count(0)) > MAX_LINES:
                raise InputError(f"it is past the limit of {MAX_LINES:,} pairs; use fewer ranks")
        check_message(number, source, source, max(sizes), ranks)
        yield source, source, 0, 0  # so that an idle rank counts
        yield from ((source, target, size, 1) for target, size in enumerate(sizes) if size)
