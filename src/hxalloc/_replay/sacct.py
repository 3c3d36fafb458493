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
    header: Header | None = None
    draft: _Draft | None = None
    for line_number, line in enumerate((each.rstrip("\n") for each in lines), 1):
        if line.startswith("#") or not line.strip(_RULES + (header.separator if header else "")):
            if draft and not _is_whole(draft.reading):
                draft.takes(line)
            continue
        new = None
        if header:
            new = _Draft(header, line_number, [line], _reading(line, line_number, header))
        if not (new and _is_whole(new.reading)):
            if another := parse_header(line):
                header, new = another, None
            elif draft and draft.takes(line):
                continue
        if draft:
            yield draft.reading
        draft = new
    if draft:
        yield draft.reading


def _is_whole(reading: LogRecord | Skip) -> bool:
    return not (isinstance(reading, Skip) and reading.problem)


@dataclass(slots=True)
class _Draft:
    """A record that the next line may continue, as a job's command may have many."""

    header: Header
    line_number: int
    pieces: list[str]
    reading: LogRecord | Skip

    def takes(self, line: str) -> bool:
        """Add a line that is no record by itself, if it can belong here."""
        header, is_whole = self.header, _is_whole(self.reading)
        if not header.free_text or len(self.pieces) > _MAX_PIECES or self._opens_next(line):
            return False
        if header.separator not in line and '"' not in line:  # it cannot change the reading
            return not is_whole or header.ends_in_free_text
        reading = _reading(_LINE_BREAK.join([*self.pieces, line]), self.line_number, header)
        if _is_whole(reading):
            self.reading = reading
        elif is_whole:
            return False
        self.pieces.append(line)
        return True

    def _opens_next(self, line: str) -> bool:
        header, cells = self.header, split_cells(line, self.header.separator)
        job, text = header.positions["jobid"], header.free_text[0]
        if job < text:
            return len(cells) > text and bool(re.fullmatch(JOB_ID, cells[job].strip()))
        # A command's line that ends in a pipe can pass for a record whose last column is empty.
        ends_in_pipe = self.pieces[-1].rstrip().endswith(header.separator)
        is_closed = _is_whole(self.reading) and (header.ends_in_free_text or not ends_in_pipe)
        return is_closed and len(cells) > max(text, 1)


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
