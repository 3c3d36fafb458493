"""Exports of Slurm's accounting, as `sacct -P` prints them or a spreadsheet saves them again."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hxalloc._replay.records import ADVICE, LogRecord, Reason, Skip
from hxalloc._replay.sacct_fields import hosts_add_up, parse_row
from hxalloc._replay.sacct_header import JOB_ID, Header, parse_header, split_cells
from hxalloc._support.errors import InputError

_LINE_BREAK = "\N{OBJECT REPLACEMENT CHARACTER}"
_RULES = '|;,"`- \t'
_MAX_PIECES = 256
"""Of one record's lines with a separator. Each has the record read again."""


@dataclass(slots=True)
class _Draft:
    """A record that the next line may continue, as a job's command may have many."""

    line_number: int
    pieces: list[str]
    reading: LogRecord | Skip

    @property
    def is_whole(self) -> bool:
        return not (isinstance(self.reading, Skip) and self.reading.problem)


def read_sacct(lines: Iterable[str]) -> Iterator[LogRecord | Skip]:
    seen: set[tuple[str, float, float | None]] = set()
    for record in _records(lines):
        if isinstance(record, LogRecord):
            identity = (record.id, record.submit, record.start)
            record = Skip(Reason.DUPLICATE) if identity in seen else record
            seen.add(identity)
        yield record


def _records(lines: Iterable[str]) -> Iterator[LogRecord | Skip]:
    """Exports may follow one another, each with its header. What precedes the first is a title."""
    header, draft = None, None
    for line_number, ended_line in enumerate(lines, 1):
        line = ended_line.rstrip("\n")
        is_filler = line.startswith("#") or not line.strip(
            _RULES + (header.separator if header else "")
        )
        if is_filler and (draft is None or draft.is_whole):
            continue
        new = header and _Draft(line_number, [line], _reading(line, line_number, header))
        if not (is_filler or (new and new.is_whole)) and (another := parse_header(line)):
            _ = another.positions  # refuses a header that will not do, even with no record below
            header, new = another, None
        elif header and (is_filler or not (new and new.is_whole)):
            is_taken = draft is not None and _continued(draft, line, header)
            if is_taken or is_filler:
                continue
        if draft:
            yield draft.reading
        draft = new
    if draft:
        yield draft.reading


def _continued(draft: _Draft, line: str, header: Header) -> bool:
    """Add a line that is no record by itself to the one before, if it can belong there."""
    if (
        not header.free_text
        or len(draft.pieces) > _MAX_PIECES
        or _opens_record(draft, line, header)
    ):
        return False
    if header.separator not in line and '"' not in line:  # it cannot change the reading
        return not draft.is_whole or _ends_in_free_text(header)
    pieces = [*draft.pieces, line]
    reading = _reading(_LINE_BREAK.join(pieces), draft.line_number, header)
    longer = _Draft(draft.line_number, pieces, reading)
    if draft.is_whole and not longer.is_whole:
        return False
    draft.pieces = pieces
    if longer.is_whole:
        draft.reading = reading
    return True


def _ends_in_free_text(header: Header) -> bool:
    """Whether free text follows all that we read, so that a record can seem whole too early."""
    return header.free_text[-1] > max(header.positions.values())


def _opens_record(draft: _Draft, line: str, header: Header) -> bool:
    cells = split_cells(line, header.separator)
    job, text = header.positions["jobid"], header.free_text[0]
    if job < text:
        return len(cells) > text and bool(re.fullmatch(JOB_ID, cells[job].strip()))
    if _ends_in_free_text(header):
        return draft.is_whole and len(cells) > max(text, 1)
    # A command's line that ends in a pipe can pass for a record whose last column is empty.
    is_closed = draft.is_whole and not draft.pieces[-1].rstrip().endswith(header.separator)
    return is_closed and len(cells) > text


def _reading(text: str, line_number: int, header: Header) -> LogRecord | Skip:
    cells = split_cells(text, header.separator)
    readings = set()
    problem = f"the header has {len(header.names)} fields, and this line has {len(cells)}"
    rows = [row for row in header.rows(cells) if _LINE_BREAK not in "".join(row.values())]
    if len(rows) > 1:
        rows = list(filter(hosts_add_up, rows)) or rows
    for row in rows:
        try:
            readings.add(parse_row(row, header.separator))
        except InputError as error:
            problem = str(error)
    if len(readings) == 1:
        return readings.pop()
    return Skip(Reason.UNREADABLE, f"line {line_number}: {problem}. {ADVICE}")
