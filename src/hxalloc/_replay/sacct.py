"""Exports of Slurm's accounting, as `sacct -P` prints them or a spreadsheet saves them again."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import combinations_with_replacement, islice

from hxalloc._errors import InputError
from hxalloc._network.hostlist import expand
from hxalloc._replay.records import LogRecord, Reason, Skip, number

COMMAND = (
    "TZ=UTC SLURM_TIME_FORMAT=standard sacct -a -X -P -S now-90days "
    "-o JobID,Submit,Start,End,Elapsed,Timelimit,NNodes,State,NodeList > jobs.sacct"
)
ADVICE = f"Export the log with:\n  {COMMAND}"

# Each column that we read, then the others that may stand for it.
_COLUMNS = {
    "jobid": ("jobidraw",),
    "submit": (),
    "start": (),
    "end": (),
    "elapsed": (),
    "elapsedraw": (),
    "timelimit": (),
    "timelimitraw": (),
    "nnodes": ("allocnodes", "reqnodes"),
    "ncpus": ("alloccpus", "reqcpus"),
    "state": (),
    "nodelist": (),
}
_KNOWN = {name for column, others in _COLUMNS.items() for name in (column, *others)}
# sacct does not quote, so these may hold the separator.
_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "constraints", "extra"),
    *("submitline", "workdir", "stdin", "stdout", "stderr", "wckey"),
}
_MAX_READINGS = 256

_ABSENT = {"", "none", "unknown", "none assigned", "n/a"}
_NO_LIMIT = {*_ABSENT, "unlimited", "partition_limit", "invalid"}
_RUNNING = {"running", "suspended", "r", "s"}
_PENDING = {"pending", "pd"}
_DURATION = re.compile(r"(?:(?:(\d{1,6})-)?(\d{1,6}):)?(\d{1,6}):(\d\d(?:\.\d+)?)")
_GROUPED = re.compile(r"\d{1,3}([,.'\s]\d{3})+")
_MULTIPLES = {"k": 1 << 10, "m": 1 << 20}

Columns = dict[str, str]


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]

    def positions(self) -> dict[str, int]:
        """Where each column that we read stands. Refuses a header without those that we need."""
        found = {
            column: self.names.index(name)
            for column, others in _COLUMNS.items()
            for name in reversed((column, *others))
            if name in self.names
        }
        for name in sorted(_KNOWN):
            if self.names.count(name) > 1:
                raise InputError(f"the column {name!r} appears twice; remove one")
        has = found.keys()
        needs = {
            "JobID": "jobid" in has,
            "Submit": "submit" in has,
            "Elapsed (or Start and End)": has & {"elapsed", "elapsedraw"}
            or has >= {"start", "end"},
            "NNodes": has & {"nnodes", "nodelist", "ncpus"},
        }
        if missing := [name for name, present in needs.items() if not present]:
            raise InputError(
                f"this sacct export has no column {' and no '.join(missing)}. {ADVICE}"
            )
        return found


def parse_header(line: str) -> Header | None:
    """The header that a line is, if it is one."""
    for separator in "|\t;,":
        names = [_column_name(cell) for cell in _split(line, separator)]
        if len(_KNOWN.intersection(names)) >= 2 or (len(names) > 1 and "jobid" in names):
            return Header(separator, names)
    return None


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _split(line: str, separator: str) -> list[str]:
    if separator == "|" and not line.startswith('"'):
        return line.split("|")
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)


def read_sacct(lines: Iterable[str]) -> Iterator[LogRecord | Skip]:
    """Exports may follow one another, each with its header. What precedes the first is a title."""
    header, positions = None, {}
    seen: set[tuple[str, float, float | None]] = set()
    for line_number, line in enumerate(lines, 1):
        if not line.strip('|;,"`- \t\n') or line.startswith("#"):
            continue
        if header is None:
            if header := parse_header(line):
                positions = header.positions()
            continue
        try:
            record = _read_line(line, header, positions)
        except InputError as error:
            if another := parse_header(line):
                header, positions = another, another.positions()
            else:
                yield Skip(Reason.UNREADABLE, f"line {line_number}: {error}")
            continue
        if isinstance(record, LogRecord):
            identity = (record.id, record.submit, record.start)
            record = Skip(Reason.DUPLICATE) if identity in seen else record
            seen.add(identity)
        yield record


def _read_line(line: str, header: Header, positions: dict[str, int]) -> LogRecord | Skip:
    cells = _split(line, header.separator)
    surplus = len(cells) - len(header.names)
    if surplus == 0:
        return _parse({column: cells[at].strip() for column, at in positions.items()})
    readings = set()
    for row in _realigned(cells, header, positions) if surplus > 0 else ():
        with suppress(InputError):
            readings.add(_parse(row))
    if len(readings) == 1:
        return readings.pop()
    raise InputError(
        f"the header has {len(header.names)} fields, and this line has {len(cells)}. {ADVICE}"
    )


def _realigned(cells: list[str], header: Header, positions: dict[str, int]) -> Iterator[Columns]:
    """The row under each guess at which columns the surplus separators belong to."""
    wide = _FREE_TEXT | {"nodelist"} if header.separator == "," else _FREE_TEXT
    columns = [at for at, name in enumerate(header.names) if name in wide]
    if not cells[-1].strip():
        columns.append(len(header.names))  # a separator at the end of the line
    guesses = combinations_with_replacement(columns, len(cells) - len(header.names))
    for owners in islice(guesses, _MAX_READINGS):
        row = {}
        for column, at in positions.items():
            first = at + sum(owner < at for owner in owners)
            row[column] = header.separator.join(cells[first : first + 1 + owners.count(at)]).strip()
        if not any(cell.strip() for cell in cells[len(cells) - owners.count(len(header.names)) :]):
            yield row


def _parse(row: Columns) -> LogRecord | Skip:
    submit, start, end = (_timestamp(name, row) for name in ("Submit", "Start", "End"))
    run_time, requested_time = _run_time(row, start, end), _requested_time(row)
    hostlist = None if row.get("nodelist", "").lower() in _ABSENT else row["nodelist"]
    size, in_processors = _size(row, hostlist)
    state = row.get("state", "").lower().partition(" ")[0]
    # Slurm before 22.05 gives a job that was cancelled in the queue a start, but no nodes.
    never_ran = not run_time and hostlist is None and (state[:6] == "cancel" or "nodelist" in row)
    if re.search(r"\.(?!0+$)|\.0$", row["jobid"]):
        return Skip(Reason.STEP)
    if submit is None:
        return Skip(Reason.NO_SUBMIT_TIME)
    if never_ran or state in _PENDING or ("start" in row and start is None):
        return Skip(Reason.NEVER_STARTED)
    if state in _RUNNING or ("end" in row and end is None):
        return Skip(Reason.STILL_RUNNING)
    if run_time is None or run_time < 0:
        return Skip(Reason.NO_RUN_TIME)
    if size <= 0:
        return Skip(Reason.NO_SIZE)
    if start is None and end is not None:
        start = end - run_time
    return LogRecord(
        row["jobid"], submit, run_time, requested_time, size, in_processors, start, hostlist
    )


def _timestamp(column: str, row: Columns) -> float | None:
    text = row.get(column.lower(), "")
    if text.lower() in _ABSENT:
        return None
    if re.fullmatch(r"\d{9,10}", text):  # SLURM_TIME_FORMAT=%s
        return float(text)
    # A date alone would parse, but a spreadsheet that drops the time has lost the schedule.
    if ":" in text:
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.upper().replace("/", "-"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise InputError(
        f"cannot read {text[:40]!r} as {column}; write it like 2025-01-31T23:59:00. {ADVICE}"
    )


def _duration(column: str, text: str) -> float:
    match = _DURATION.fullmatch(text)
    if match is None:
        raise InputError(
            f"cannot read {text[:40]!r} as {column}; write it like 02:03:04 or 1-02:03:04. {ADVICE}"
        )
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _run_time(row: Columns, start: float | None, end: float | None) -> float | None:
    # Unlike End - Start, Elapsed is right across a change to summer time.
    if row.get("elapsedraw", "").lower() not in _NO_LIMIT:
        return _count("ElapsedRaw", row["elapsedraw"])
    if row.get("elapsed", "").lower() not in _NO_LIMIT:
        return _duration("Elapsed", row["elapsed"])
    return None if start is None or end is None else end - start


def _requested_time(row: Columns) -> float | None:
    if row.get("timelimit", "").lower() not in _NO_LIMIT:
        return _duration("Timelimit", row["timelimit"]) or None
    if row.get("timelimitraw", "").lower() not in _NO_LIMIT:
        return 60 * _count("TimelimitRaw", row["timelimitraw"]) or None
    return None


def _size(row: Columns, hostlist: str | None) -> tuple[float, bool]:
    """The size, and whether it counts processors."""
    if row.get("nnodes"):
        return _count("NNodes", row["nnodes"]), False
    if hostlist is not None:
        return len(expand(hostlist)), False
    return _count("NCPUS", row.get("ncpus") or "0"), True


def _count(column: str, text: str) -> float:
    """A whole number, in which a separator can only group thousands; but 4.000 may be 4."""
    if multiple := _MULTIPLES.get(text[-1].lower()):
        return round(number(column, text[:-1]) * multiple)
    is_ambiguous = re.fullmatch(r"\d{1,3}\.000", text)
    count = number(column, re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text)
    if is_ambiguous or not count.is_integer():
        raise InputError(f"cannot read {text!r} as {column}; write a whole number, like 1024 or 1K")
    return count
