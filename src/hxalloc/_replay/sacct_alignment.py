"""Which cells are the columns that we read, when free text has brought separators of its own."""

import re
from collections.abc import Iterator

from hxalloc._replay.host_count import count_hosts
from hxalloc._replay.sacct_fields import Columns
from hxalloc._replay.sacct_header import Header
from hxalloc._support.errors import InputError

JOB_ID = re.compile(r"\d+(_\d+|_\[.*|\+\d+)?(\.\S+)?")

_MAX_ROWS = 8
_MAX_HOSTLIST_CELLS = 4096
_NO_VALUE = "none|unknown|n/a|unlimited|partition_limit|invalid"
_MOMENT = rf"\d{{9,10}}|\d{{4}}.*:.*|{_NO_VALUE}"
_DURATION = rf"[\d-]+:[\d:.]+|{_NO_VALUE}"
_COUNT = rf"\d[\d,.'\s]*[km]?|{_NO_VALUE}"
_SHAPES = {
    column: re.compile(shape, re.IGNORECASE)
    for columns, shape in (
        (("submit", "start", "end"), _MOMENT),
        (("elapsed", "timelimit"), _DURATION),
        (("elapsedraw", "timelimitraw", "nnodes", "ncpus"), _COUNT),
        (("jobid",), JOB_ID.pattern),
        (("state",), r"(?-i:[A-Z_]+)\+?( by \d+)?"),
        (("nodelist",), r"none assigned|[a-z]([\w.,-]|\[[\d,-]+\])*"),
    )
    for column in columns
}

_Guesses = tuple[int, list[Columns]]
"""How many cells are not of their column's shape, and the rows that have so few."""


def realigned(cells: list[str], header: Header) -> list[Columns]:
    """The rows in which most columns have their usual shape. Several, if it stays in doubt."""
    surplus = len(cells) - len(header.names)
    by_shift: dict[int, _Guesses] = {0: (0, [{}])}  # by how far the cells are pushed right
    previous = -1
    for column, at in header.positions.items():
        if any(previous < wide < at for wide in header.wide):
            by_shift = _widened(by_shift, surplus)
        extended: dict[int, _Guesses] = {}
        for shift, (misfits, rows) in by_shift.items():
            for extra, text in _texts(cells, at + shift, column, header, surplus - shift):
                misfit = not _SHAPES[column].fullmatch(text)
                guesses = (misfits + misfit, [{**row, column: text} for row in rows])
                extended[shift + extra] = _better(extended.get(shift + extra), guesses)
        by_shift, previous = extended, at
    if any(wide > previous for wide in header.wide):
        by_shift = _widened(by_shift, surplus)
    best = by_shift.get(surplus)
    if not cells[-1].strip() and surplus - 1 in by_shift:  # sacct -p ends a line with a separator
        best = _better(best, by_shift[surplus - 1])
    rows = best[1] if best else []
    return rows if len(rows) < 2 else list(filter(_hosts_add_up, rows)) or rows


def _hosts_add_up(row: Columns) -> bool:
    try:
        return str(count_hosts(row.get("nodelist", ""))) == row.get("nnodes")
    except InputError:
        return False


def _texts(
    cells: list[str], first: int, column: str, header: Header, spare: int
) -> Iterator[tuple[int, str]]:
    """What a column may hold, with the further cells that this takes."""
    yield 0, cells[first].strip()
    if column == "nodelist" and header.separator == "," and cells[first][:1].isalpha():
        for extra in range(1, min(spare, _MAX_HOSTLIST_CELLS) + 1):
            if not re.fullmatch(r"[\w.\[\]-]+", cells[first + extra].strip()):
                return
            yield extra, ",".join(cells[first : first + extra + 1]).strip()


def _widened(by_shift: dict[int, _Guesses], surplus: int) -> dict[int, _Guesses]:
    """A wide column may take any number of the cells that are still spare."""
    widened, best = {}, by_shift[min(by_shift)]
    for shift in range(min(by_shift), surplus + 1):
        best = widened[shift] = _better(by_shift.get(shift), best)
    return widened


def _better(one: _Guesses | None, other: _Guesses) -> _Guesses:
    if one is None or other[0] < one[0]:
        return other
    if one[0] < other[0]:
        return one
    return one[0], (one[1] + [row for row in other[1] if row not in one[1]])[:_MAX_ROWS]
