"""The lines of a recording, and the limits that all recordings share.

A file is UTF-8 text, perhaps gzipped. Unpacked, it may hold 512 MiB in 30 million lines of at
most 8 MiB. It may name 1,048,576 ranks, and no size or time above 10^15.
"""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from hxalloc._support import files
from hxalloc._support.errors import InputError
from hxalloc._support.formats import OPENING_BYTES
from hxalloc._workloads.recorded.kinds import check_kind

MAX_FILE_BYTES = 512 << 20
MAX_LINES = 30_000_000
MAX_LINE_LENGTH = 8 << 20
MAX_RANKS = 1 << 20
MAX_AMOUNT = 10**15

NumberedLine = tuple[int, str]


def contents(path: Path, kind: str) -> bytes:
    """Of a file of this kind of workload, unpacked."""
    with files.unpacked(path) as stream:
        check_kind(path, opening := stream.read(OPENING_BYTES), kind)
        data = opening + stream.read(MAX_FILE_BYTES)
    if len(data) > MAX_FILE_BYTES or max(map(data.count, b"\r\n")) > MAX_LINES:
        raise InputError(
            f"the file is past the limit of {MAX_FILE_BYTES >> 20} MiB or {MAX_LINES:,} lines, "
            "unpacked; record a shorter run"
        )
    return data


def numbered_lines(path: Path, kind: str) -> Iterator[NumberedLine]:
    """Lines that are not blank, without trailing space. The file's size is checked first."""
    return files.numbered_lines(BytesIO(contents(path, kind)), MAX_FILE_BYTES, MAX_LINE_LENGTH)


def at_line(number: int, problem: str) -> InputError:
    return InputError(f"line {number}: {problem}")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def check_message(number: int, source: int, destination: int, size: int, ranks: int | None) -> None:
    """Refuse a line of a matrix that is past the job's ranks or our limits."""
    rank = max(source, destination)
    if ranks is not None and rank >= ranks:
        raise at_line(
            number,
            f"rank {rank} is out of range, as the job has ranks 0 to {ranks - 1}; "
            "raise `ranks` or leave it out",
        )
    if rank >= MAX_RANKS:
        raise at_line(
            number,
            f"rank {rank} is past the limit of {MAX_RANKS:,} ranks; number the ranks from 0",
        )
    if size > MAX_AMOUNT:
        raise at_line(number, f"{size:,} is past the limit of {MAX_AMOUNT:.0e}; scale the run down")
