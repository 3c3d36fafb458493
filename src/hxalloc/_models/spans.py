"""What ranks did over time, and the same as a trace in Chrome's JSON format."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from hxalloc._support.arrays import Array, Ints, record
from hxalloc._support.files import is_input
from hxalloc._support.writing import check_destination, drafted
from hxalloc._workloads.steps import Parallelism

MAX_SPANS = 2_000_000
NAMES: tuple[str, ...] = (
    "computing",
    "repeating",
    "sending",
    "receiving",
    "in a collective",
    "waiting",
)
COMPUTING, REPEATING, SENDING, RECEIVING, IN_A_COLLECTIVE, WAITING = range(len(NAMES))
NAMES += tuple(f"waiting ({each.name.lower()})" for each in Parallelism)
SPAN = record(
    *((name, "i4") for name in ("rank", "kind")),
    ("peer", "i4"),  # negative if there is no single one
    ("group_size", "i4"),
    *((name, "f8") for name in ("start", "end")),
    ("computing", "f8"),  # the share of it
)

_OPENING = b'{"otherData":{"maker":"hxalloc"},"displayTimeUnit":"ns","traceEvents":['
_BATCH = 1 << 16


@dataclass(frozen=True)
class Spans:
    names: list[str]
    """Of the jobs."""
    tables: list[Array]
    """For each job, rank after rank and in order of time. Those of a rank do not overlap."""
    ranks: list[Ints]
    """For each job, those that were followed."""
    remark: str = ""
    """What is left out."""

    def write(self, path: str | PathLike[str]) -> None:
        """As a trace that Perfetto opens: a process for each job and a thread for each rank."""
        check_trace_path(Path(path))
        with drafted(Path(path)) as draft, draft.open("wb") as file:
            file.write(_OPENING)
            for number, lines in enumerate(self._events()):
                file.write((",\n" * (number > 0) + ",\n".join(lines)).encode())
            file.write(b"]}\n")

    def _events(self) -> Iterator[list[str]]:
        first = 1  # Perfetto takes thread 0 for the kernel's, and numbers threads across processes
        for name, table, ranks in zip(self.names, self.tables, self.ranks, strict=True):
            table = table[np.rint(table["end"] * 1e9) > np.rint(table["start"] * 1e9)]
            if len(table):
                yield [_naming("process", first, first, name)]
                width = len(str(ranks[-1]))
                yield [_naming("thread", first, first + r, f"rank {r:0{width}}") for r in ranks]
                for at in range(0, len(table), _BATCH):
                    yield [_slice(first, *span) for span in table[at : at + _BATCH].tolist()]
                first += int(ranks[-1]) + 1


def _naming(what: str, process: int, thread: int, name: str) -> str:
    event = {"ph": "M", "name": f"{what}_name", "pid": process, "tid": int(thread)}
    return json.dumps(event | {"args": {"name": name}})


def _slice(
    first: int, rank: int, kind: int, peer: int, size: int, start: float, end: float, share: float
) -> str:
    """In whole nanoseconds, as Perfetto keeps them; rounded there, neighbours could overlap."""
    begun, ended = round(start * 1e9), round(end * 1e9)
    details = f'"ranks":{size}' if size else f'"peer":{peer}' if peer >= 0 else ""
    details = f'"computing":{share:.3f}' if kind == REPEATING else details
    return (
        f'{{"ph":"X","name":"{NAMES[kind]}","pid":{first},"tid":{first + rank},'
        f'"ts":{begun / 1000:.3f},"dur":{(ended - begun) / 1000:.3f},"args":{{{details}}}}}'
    )


def check_trace_path(path: Path) -> None:
    """Other JSON files are taken for inputs, but a trace of ours may be replaced."""
    with suppress(OSError):
        if path.is_file() and not is_input(path):
            with path.open("rb") as file:
                if file.read(len(_OPENING)) == _OPENING:
                    return
    check_destination(path, "trace", "trace.json")
