"""The Standard Workload Format of the Parallel Workloads Archive."""

from collections.abc import Iterable, Iterator

from hxalloc._errors import InputError
from hxalloc._replay.records import LogRecord, Reason, Skip, number

FIELDS = 18
_PARTIAL = (2, 3, 4)
_CANCELLED = 5


def read_swf(lines: Iterable[str]) -> Iterator[LogRecord | Skip]:
    whole: set[str] = set()
    parts: list[LogRecord] = []
    for line_number, line in enumerate(lines, 1):
        fields = line.partition(";")[0].split()
        if not fields or fields[0].startswith("#"):
            continue
        try:
            record, status = _parse(fields)
        except InputError as error:
            yield Skip(Reason.UNREADABLE, f"line {line_number}: {error}")
            continue
        if isinstance(record, LogRecord) and status in _PARTIAL:
            parts.append(record)
        else:
            if isinstance(record, LogRecord):
                whole.add(record.id)
            yield record
    # A job that was swapped out has a line for each burst, beside the one that sums them up.
    for part in parts:
        yield Skip(Reason.PARTIAL) if part.id in whole else part


def _parse(fields: list[str]) -> tuple[LogRecord | Skip, float]:
    if len(fields) != FIELDS:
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
    limit = requested_time if requested_time > 0 else None
    return LogRecord(fields[0], submit, run_time, limit, size, in_processors=True), status
