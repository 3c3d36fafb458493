"""From the columns of one sacct record to a job, or a reason to skip it."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from hxalloc._network.hostlist import count_hosts
from hxalloc._replay.records import LogRecord, Reason, Skip, number
from hxalloc._replay.sacct_header import SPREADSHEET_SEPARATORS, Columns
from hxalloc._support.errors import InputError

_ABSENT = {"", "none", "unknown", "none assigned", "n/a"}
_NO_LIMIT = {*_ABSENT, "unlimited", "partition_limit", "invalid"}
_RUNNING = {"running", "suspended", "r", "s"}
_PENDING = {"pending", "pd"}
_DURATION = re.compile(r"(?:(?:(\d{1,6})-)?(\d{1,6}):)?(\d{1,6}):(\d\d(?:\.\d+)?)")
_GROUPED = re.compile(r"\d{1,3}([,.'\s]\d{3})+")
_MULTIPLES = {"k": 1 << 10, "m": 1 << 20}
_SLACK = 60  # seconds, which a spreadsheet may have cut from each time
_SUMMER_TIME = 3600


def parse_row(row: Columns, separator: str) -> LogRecord | Skip:
    submit, start, end = (_timestamp(name, row) for name in ("Submit", "Start", "End"))
    span = None if start is None or end is None else end - start
    run_time, limit = _run_time(row, span, separator), _requested_time(row, span, separator)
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
    return LogRecord(row["jobid"], submit, run_time, limit, size, in_processors, start, hostlist)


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
    raise InputError(f"cannot read {text[:40]!r} as {column}; write it like 2025-01-31T23:59:00")


def _run_time(row: Columns, span: float | None, separator: str) -> float | None:
    """Unlike the `span` from Start to End, Elapsed is right across a change to summer time."""
    if _has(row, "elapsedraw"):
        return _count("ElapsedRaw", row["elapsedraw"])
    if not _has(row, "elapsed"):
        return span
    elapsed = _duration("Elapsed", row, span, separator)
    if span is not None and elapsed > max(span, 0) + _SUMMER_TIME + _SLACK:
        raise InputError(
            f"Elapsed {row['elapsed']!r} is longer than the {span:,.0f} s from Start to End; "
            "a spreadsheet may have changed it"
        )
    return elapsed


def _requested_time(row: Columns, span: float | None, separator: str) -> float:
    if _has(row, "timelimit"):
        return _duration("Timelimit", row, span, separator)
    return 60 * _count("TimelimitRaw", row["timelimitraw"]) if _has(row, "timelimitraw") else 0


def _has(row: Columns, duration: str) -> bool:
    return row.get(duration, "").lower() not in _NO_LIMIT


def _duration(column: str, row: Columns, span: float | None, separator: str) -> float:
    """2:30 may be a spreadsheet's hours and minutes, or sacct's minutes and seconds."""
    text = row[column.lower()]
    if not (match := _DURATION.fullmatch(text)):
        raise InputError(
            f"cannot read {text[:40]!r} as {column}; write it like 02:03:04 or 1-02:03:04"
        )
    days, hours, minutes, seconds = map(float, match.groups("0"))
    length = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if match[2] is not None:
        return length
    lost_a_zero = separator in SPREADSHEET_SEPARATORS and len(match[3]) == 1
    is_reformatted = lost_a_zero or row["submit"].count(":") == 1
    elapsed = _DURATION.fullmatch(row.get("elapsed", ""))
    if span is not None and elapsed and elapsed[2] is None:
        as_seconds = 60 * int(elapsed[3]) + float(elapsed[4])
        for unit in (60, 1) if is_reformatted else (1, 60):
            if abs(as_seconds * unit - span) <= _SLACK:
                return length * unit
    if is_reformatted:
        raise InputError(
            f"{column} {text!r} may be hours and minutes, or minutes and seconds, and Start and "
            "End do not settle it; write it like 02:03:04"
        )
    return length


def hosts_add_up(row: Columns) -> bool:
    with suppress(InputError):
        return str(count_hosts(row.get("nodelist", ""))) == row.get("nnodes")
    return False


def _size(row: Columns, hostlist: str | None) -> tuple[float, bool]:
    """The size, and whether it counts processors."""
    if row.get("nnodes"):
        return _count("NNodes", row["nnodes"]), False
    if hostlist is not None:
        return count_hosts(hostlist), False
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
