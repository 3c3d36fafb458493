"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from math import inf

from hxalloc._replay.records import LogRecord, Reason, Skip, number
from hxalloc._support.errors import InputError

FIELDS = 18
_PARTIAL = (2, 3, 4)
_CANCELLED = 5
_NUMBER = re.compile(r"-?[\d.]+")


def read_swf(lines: Iterable[str]) -> Iterator[LogRecord | Skip]:
    whole: set[str] = set()
    parts: list[LogRecord] = []
    for record, status in _records(lines):
        if isinstance(record, LogRecord) and status in _PARTIAL:
            parts.append(record)
        else:
            if isinstance(record, LogRecord):
                whole.add(record.id)
            yield record
    # A job that was swapped out has a line for each burst, beside the one that sums them up.
    for part in parts:
        yield Skip(Reason.PARTIAL) if part.id in whole else part


def _records(lines: Iterable[str]) -> Iterator[tuple[LogRecord | Skip, float]]:
    """Some archives add columns of their own. But a stray space, as in 3 600, adds one too."""
    narrowest = inf
    doubtful = []
    for line_number, line in enumerate(lines, 1):
        fields = line.partition(";")[0].split()
        if not fields or fields[0].startswith("#"):
            continue
        try:
            parsed = _parse(fields)
        except InputError as error:
            yield Skip(Reason.UNREADABLE, f"line {line_number}: {error}"), 0
            continue
        width = FIELDS + sum(1 for _ in takewhile(_NUMBER.fullmatch, fields[FIELDS:]))
        narrowest = min(narrowest, width)
        if width == FIELDS:
            yield parsed
        else:
            doubtful.append((line_number, width, parsed))
    for line_number, width, parsed in doubtful:
        problem = (
            f"line {line_number}: it starts with {width} numbers, and other records with "
            f"{narrowest}; write one record on each line, and no space inside a number"
        )
        yield parsed if width == narrowest else (Skip(Reason.UNREADABLE, problem), 0)


def _parse(fields: list[str]) -> tuple[LogRecord | Skip, float]:
    if len(fields) < FIELDS:
        raise InputError(
            f"an SWF record has {FIELDS} fields with spaces between them, and this line has "
            f"{len(fields)}; write -1 for a missing value, and start a comment with ';'"
        )
    submit = number("a submit time", fields[1])
    run_time = number("a run time", fields[3])
    allocated = number("allocated processors", fields[4])
    requested = number("requested processors", fields[7])
    requested_time = number("a requested time", fields[8])
    status = number("a status", fields[10])
    size = allocated if allocated > 0 else requested
    if status == _CANCELLED and run_time <= 0:
        return Skip(Reason.NEVER_STARTED), status
    if submit < 0:
        return Skip(Reason.NO_SUBMIT_TIME), status
    if run_time < 0:
        return Skip(Reason.NO_RUN_TIME), status
    if size <= 0:
        return Skip(Reason.NO_SIZE), status
    limit = max(requested_time, 0)
    return LogRecord(fields[0], submit, run_time, limit, size, in_processors=True), status
