"""From a log file of either format to the jobs that a machine can replay."""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from io import TextIOWrapper
from itertools import chain, islice
from math import ceil
from operator import attrgetter
from pathlib import Path

from hxalloc._replay.records import ADVICE, LogRecord, Reason, Skip
from hxalloc._replay.sacct import read_sacct
from hxalloc._replay.sacct_header import parse_header
from hxalloc._replay.swf import read_swf
from hxalloc._runs.scheduler import LoggedJob
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import unpacked
from hxalloc._support.formats import OPENING_BYTES, format_by_opening

MAX_LINES = 10_000_000
MAX_LINE_LENGTH = 1 << 20
_LINES_TO_FIND_A_HEADER = 20
_AS_NODES = "The log counts processors, and each was taken for a node (see --cores-per-node)."
_NO_PROCESSORS = "The log counts nodes, so --cores-per-node has no effect."
_JSON_OR_YAML = re.compile(r'\{\s*("|$)|\[\s*(\{|$)|%YAML|(---|jobs:|meta:)\s*$')


@dataclass(frozen=True)
class Log:
    jobs: list[LoggedJob]
    """In order of submission; ties keep the file's order."""
    skipped: dict[str, int]
    remarks: list[str]


def read_log(path: Path, machine_nodes: int, *, cores_per_node: int = 1, scale: float = 1) -> Log:
    factor = Fraction(str(scale))  # as a float, 1.1 times 50 nodes would round up to 56
    jobs: list[LoggedJob] = []
    skipped: Counter[str] = Counter()
    first_problem = ""
    overran = unasked = in_processors = 0
    with blame(path), closing(_lines(path)) as lines:
        for record in _records(lines):
            if isinstance(record, Skip):
                skipped[record.reason.value] += 1
                first_problem = first_problem or record.problem
                continue
            whole = ceil(record.size / (cores_per_node if record.in_processors else 1))
            if (nodes := ceil(whole * factor)) > machine_nodes:
                skipped[Reason.TOO_LARGE.value] += 1
                continue
            times = record.submit, record.run_time, max(record.run_time, record.requested_time)
            jobs.append(LoggedJob(record.id, *times, nodes, record.start, record.hostlist))
            in_processors += record.in_processors
            unasked += not record.requested_time
            overran += 0 < record.requested_time < record.run_time
        if not jobs:
            raise InputError(_why_empty(skipped, first_problem, machine_nodes))
    notes = {
        f"The first unreadable record is on {first_problem}": first_problem,
        _AS_NODES: in_processors and cores_per_node == 1,
        _NO_PROCESSORS: not in_processors and cores_per_node > 1,
        f"Jobs without a requested time, planned with their run time: {unasked:,}.": unasked,
        f"Jobs that outran their request, planned with their run time: {overran:,}.": overran,
    }
    jobs.sort(key=attrgetter("submit"))
    return Log(jobs, dict(skipped.most_common()), [note for note in notes if notes[note]])


def _why_empty(skipped: Counter[str], first_problem: str, machine_nodes: int) -> str:
    if not skipped:
        return "the log holds no records; give an SWF file or a `sacct -P` export"
    counts = ", ".join(f"{reason}: {count:,}" for reason, count in skipped.most_common())
    remedies = {
        Reason.UNREADABLE.value: first_problem,
        Reason.TOO_LARGE.value: (
            f"fit the jobs to {machine_nodes:,} nodes with --cores-per-node or --scale"
        ),
        Reason.STEP.value: f"a JobID with a dot, like 7.0, is a step of a job. {ADVICE}",
    }
    commonest = skipped.most_common(1)[0][0]
    remedy = remedies.get(commonest, "give finished jobs, with their times and sizes")
    return f"no record can be replayed ({counts}); {remedy}"


def _records(lines: Iterator[str]) -> Iterator[LogRecord | Skip]:
    """Tell the format by the content, as a log may have any name."""
    opening = list(islice(lines, _LINES_TO_FIND_A_HEADER))
    content = [line for line in opening if line.strip() and line.lstrip()[0] not in ";#"]
    if "".join(opening).count("\0") > len(opening):
        raise InputError(f"this is a binary file. {ADVICE}")
    if content and _JSON_OR_YAML.match(content[0].lstrip()):
        raise InputError(f"this is JSON or YAML, and sacct's plain table is needed. {ADVICE}")
    if any(map(parse_header, content)):
        return read_sacct(chain(opening, lines))
    if content and re.search(r"\||\bJobID(Raw)?\b", content[0]) and not _is_swf(content):
        raise InputError(f"this sacct export needs a header line with | between columns. {ADVICE}")
    return read_swf(chain(opening, lines))


def _is_swf(lines: list[str]) -> bool:
    return any(isinstance(record, LogRecord) for record in read_swf(lines))


def _lines(path: Path) -> Generator[str, None, None]:
    if path.is_file():  # a pipe can be read only once
        _count_lines(path)
    # Job names come in any encoding, and we read none of them.
    with unpacked(path) as stream, TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        if name := format_by_opening(stream.peek(OPENING_BYTES)):
            raise InputError(f"this is {name}. {ADVICE}")
        for count, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), 1):
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(f"line {count} is past the limit of 1 MiB. {ADVICE}")
            _check_count(count)
            yield line


def _count_lines(path: Path) -> None:
    """It takes seconds, where parsing them would take minutes."""
    with unpacked(path) as stream:
        count = 0
        while (block := stream.read(MAX_LINE_LENGTH)) and b"\n" in block:
            count += block.count(b"\n")
            _check_count(count)


def _check_count(lines: int) -> None:
    if lines > MAX_LINES:
        raise InputError(
            f"the log is past the limit of {MAX_LINES:,} lines; replay a shorter period"
        )
