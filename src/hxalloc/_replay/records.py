"""What the readers of both log formats yield: for each record, a job or a reason to skip it."""

from dataclasses import dataclass
from enum import StrEnum
from math import nan

from hxalloc._support.errors import InputError

MAX_VALUE = 1e11
"""Of a time in seconds or a size. Sums of such values stay exact in a float."""

# Without -D, sacct hides the earlier runs of a requeued job.
ADVICE = (
    "Export the log with:\n  TZ=UTC SLURM_TIME_FORMAT=standard sacct -a -X -P -D -S now-90days "
    "-o JobID,Submit,Start,End,Elapsed,Timelimit,NNodes,State,NodeList > jobs.sacct"
)


class Reason(StrEnum):
    UNREADABLE = "unreadable"
    STEP = "job step"
    PARTIAL = "partial execution"
    DUPLICATE = "duplicate"
    NEVER_STARTED = "never started"
    STILL_RUNNING = "still running"
    NO_SUBMIT_TIME = "no submit time"
    NO_RUN_TIME = "no run time"
    NO_SIZE = "no size"
    TOO_LARGE = "larger than the machine"
    ELSEWHERE = "ran on other nodes"


@dataclass(frozen=True, slots=True)
class Skip:
    reason: Reason
    problem: str = ""
    """For an unreadable record: its line, and what is wrong with it."""


@dataclass(frozen=True, slots=True)
class LogRecord:
    """A job as the log has it. Times are seconds."""

    id: str
    submit: float
    run_time: float
    requested_time: float
    """0 without one."""
    size: float
    in_processors: bool
    """Otherwise `size` counts nodes."""
    start: float | None = None
    hostlist: str | None = None


def number(what: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = nan
    if not abs(value) <= MAX_VALUE:
        raise InputError(
            f"cannot read {text[:40]!r} as {what}; "
            f"write a number like 3600 or 3600.5, at most {MAX_VALUE:.0e}"
        )
    return value
