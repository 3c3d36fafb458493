"""From the columns of one sacct record to a job, or a reason to skip it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from hxalloc._replay.host_count import count_hosts
from hxalloc._replay.records import LogRecord, Reason, Skip, number
from hxalloc._replay.sacct_header import ADVICE, SPREADSHEET_SEPARATORS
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

Columns = dict[str, str]


def parse_row(row: Columns, separator: str) -> LogRecord | Skip:
    submit, start, end = (_timestamp(name, row) for name in ("Submit", "Start", "End"))
    span = None if start is None or end is None else end - start
    clock = _Clock(row, span, is_from_spreadsheet=separator in SPREADSHEET_SEPARATORS)
    run_time, requested_time = clock.run_time(), clock.requested_time()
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


@dataclass(slots=True)
class _Clock:
    """A record's durations, read in the light of its `span` from Start to End."""

    row: Columns
    span: float | None
    is_from_spreadsheet: bool

    def run_time(self) -> float | None:
        row, span = self.row, self.span
        # Unlike End - Start, Elapsed is right across a change to summer time.
        if row.get("elapsedraw", "").lower() not in _NO_LIMIT:
            return _count("ElapsedRaw", row["elapsedraw"])
        if row.get("elapsed", "").lower() not in _NO_LIMIT:
            elapsed = self._duration("Elapsed")
            if span is not None and elapsed > max(span, 0) + _SUMMER_TIME + _SLACK:
                raise InputError(
                    f"Elapsed {row['elapsed']!r} is longer than the {span:,.0f} s from Start to "
                    f"End; a spreadsheet may have changed it. {ADVICE}"
                )
            return elapsed
        return span

    def requested_time(self) -> float | None:
        if self.row.get("timelimit", "").lower() not in _NO_LIMIT:
            return self._duration("Timelimit") or None
        if self.row.get("timelimitraw", "").lower() not in _NO_LIMIT:
            return 60 * _count("TimelimitRaw", self.row["timelimitraw"]) or None
        return None

    def _duration(self, column: str) -> float:
        text = self.row[column.lower()]
        match = _DURATION.fullmatch(text)
        if match is None:
            raise InputError(
                f"cannot read {text[:40]!r} as {column}; "
                f"write it like 02:03:04 or 1-02:03:04. {ADVICE}"
            )
        days, hours, minutes, seconds = map(float, match.groups("0"))
        unit = 60 if match[2] is None and self._drops_seconds(column) else 1
        return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * unit

    def _drops_seconds(self, column: str) -> bool:
        """Whether 2:30 is a spreadsheet's hours and minutes, or sacct's minutes and seconds."""
        row, span = self.row, self.span
        text = row[column.lower()]
        lost_a_zero = self.is_from_spreadsheet and text.index(":") == 1
        is_reformatted = lost_a_zero or row["submit"].count(":") == 1
        elapsed = _DURATION.fullmatch(row.get("elapsed", ""))
        if span is not None and elapsed and elapsed[2] is None:
            seconds = 60 * int(elapsed[3]) + float(elapsed[4])
            fits_as_minutes, fits_as_hours = (abs(seconds * n - span) <= _SLACK for n in (1, 60))
            if fits_as_minutes or fits_as_hours:
                return fits_as_hours and (is_reformatted or not fits_as_minutes)
        if is_reformatted:
            raise InputError(
                f"{column} {text!r} may be hours and minutes, or minutes and seconds, and Start "
                f"and End do not settle it; write it like 02:03:04. {ADVICE}"
            )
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
