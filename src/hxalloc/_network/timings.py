"""Times by size, as the OSU benchmarks, IMB and nccl-tests print them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any

from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import read_text
from hxalloc._support.units import BYTES_PER_GIGABIT, MAX_BYTES, time_text

Points = Sequence[tuple[int, float]]
"""Bytes and seconds, by size."""

PING_PONG, ALL_REDUCE = "ping-pong", "all-reduce"
KEYS = {PING_PONG: "ping_pong", ALL_REDUCE: "two_node_all_reduce"}
_PROGRAMS = {
    PING_PONG: "osu_latency, IMB's PingPong or sendrecv_perf",
    ALL_REDUCE: "osu_allreduce, IMB's Allreduce or all_reduce_perf",
}

SHORT_BYTES, WIRE_BOUND_BYTES = 1 << 13, 1 << 20
"""A time shows the latency up to the one size, and the bandwidth from the other."""
NCCL_HOP_NS = 2700
_QUICKEST_NETWORK_SECONDS, _FASTEST_NETWORK_GBPS = 0.7e-6, 1000

_LABEL = re.compile(r"^(?: *\d+: |\[\S+\]<stdout>:)", re.MULTILINE)
_TITLE = re.compile(r"# *(OSU .*|Benchmarking \S+|Collective test starting: \S+|nThread \d)", re.I)
_NCCL_LOG = re.compile(r":\d+:\d+ \[\d+\] NCCL INFO.*\n")
_NCCL_TIMES = r"\s+([\d.]+(?:e\+\d+)?)\s+(\d+\.\d+)\s+(\d+\.\d+)\s+(N/A|\d+(?:e[-+]\d+)?)"
_NCCL_ROW = re.compile(rf"^[ \t]*(\d+)\s+\d+(\s+[a-z].*?){_NCCL_TIMES * 2}(?!\S)", re.MULTILINE)


@dataclass(frozen=True)
class Benchmark:
    kind: str
    """`PING_PONG`, `ALL_REDUCE`, or what else it is."""
    points: Points
    ranks: int | None = None
    nodes: int | None = None
    """None where the output does not tell."""
    is_nccl: bool = False

    def __str__(self) -> str:
        ranks = f" of {self.ranks} {'GPUs' if self.is_nccl else 'ranks'}" if self.ranks else ""
        nodes = f" on {self.nodes} nodes" if self.nodes else ""
        return f"{self.kind}{ranks}{' within one node' if self.sign_of_one_node else nodes}"

    @property
    def sign_of_one_node(self) -> str | None:
        if self.nodes or not self.points:
            return "all its ranks have one host name" if self.nodes == 1 else None
        if (least := min(time for _, time in self.points)) < _QUICKEST_NETWORK_SECONDS:
            return f"no network is as quick as {time_text(least)}"
        if (gbps := (peak_speed(self.points) or 0) / BYTES_PER_GIGABIT) > _FASTEST_NETWORK_GBPS:
            return f"no link is as fast as {gbps:,.0f} Gb/s"
        return None

    @property
    def is_of_two_nodes(self) -> bool:
        return self.kind in KEYS and self.ranks in (None, 2) and not self.sign_of_one_node

    def as_keys(self) -> dict[str, Any]:
        """What a run on two nodes says of `[hardware]`."""
        keys: dict[str, Any] = {"host": "gpu"} if self.is_nccl else {}
        sizes, times = zip(*self.points, strict=True)
        if self.is_nccl and sizes[0] <= SHORT_BYTES:
            # Each time holds a kernel's launch and its jitter, which a collective pays only once.
            hops = 1 if self.kind == PING_PONG else 2
            launch = keys["launch_ns"] = max(round(min(times) * 1e9) - hops * NCCL_HOP_NS, 0)
            apart = launch / 1e9 if self.kind == PING_PONG else 0
            times = tuple(time - apart for time in accumulate(times[::-1], min))[::-1]
        points = [[size, round(time, 12)] for size, time in zip(sizes, times, strict=True)]
        return keys | {KEYS[self.kind]: points}


def peak_speed(points: Points) -> float | None:
    """The bytes a second that large messages reach, without their latency."""
    size, time = points[-1]
    if size < WIRE_BOUND_BYTES:
        return None
    # Between times that lie close together, a slope would be noise.
    slopes = [(size - less) / (time - sooner) for less, sooner in points if sooner < time * 0.75]
    # A shaped link lets short messages through faster than it can keep up.
    return max([*slopes[-1:], *(size / time for size, time in points if size >= WIRE_BOUND_BYTES)])


def read_timings(path: Path, kind: str) -> Benchmark:
    """The file's run of that kind on two nodes."""
    found = read_benchmarks(path, kind)
    if fitting := [each for each in found if each.kind == kind and each.is_of_two_nodes]:
        return merged(fitting)
    raise InputError(
        f"{path}: it holds no {kind} of two ranks on two nodes, but: {summary(found)}; "
        f"run {_PROGRAMS[kind]} with one rank on each of two nodes"
    )


def read_benchmarks(path: Path, expected: str | None = None) -> list[Benchmark]:
    """All the tables of a file."""
    with blame(path):
        _, *parts = _TITLE.split(_LABEL.sub("", read_text(path).replace("\xa0", " ")))
        found, name = [], path.name
        for title, text in zip(map(str.strip, parts[::2]), parts[1::2], strict=True):
            if title.lower().startswith("collective"):
                name = title
            elif title.lower().startswith("nthread"):
                found.append(_nccl_table(text, name, expected))
            else:
                found.append(_mpi_table(title, text))
        found = [each for each in found if each.points or each.kind not in KEYS]
        if not found:
            raise InputError(
                f"found no table of times; give the whole output of {_PROGRAMS[PING_PONG]}, "
                f"or of {_PROGRAMS[ALL_REDUCE]}, as it was printed"
            )
        return found


def merged(runs: Sequence[Benchmark]) -> Benchmark:
    return replace(runs[0], points=_medians(point for run in runs for point in run.points))


def summary(benchmarks: Iterable[Benchmark]) -> str:
    return ", ".join(dict.fromkeys(map(str, benchmarks)))


def _medians(points: Iterable[tuple[int, float]]) -> Points:
    times = defaultdict(list)
    for size, time in points:
        times[size].append(time)
    return [(size, median(times[size])) for size in sorted(times)]


def _point(size: str, microseconds: str) -> tuple[int, float]:
    is_number = re.fullmatch(r"\d{1,16} \d{1,12}(\.\d*)?(e[-+]\d\d)?", f"{size} {microseconds}")
    if not (is_number and int(size) <= MAX_BYTES and 1e-3 <= float(microseconds) < 1e12):
        raise InputError(
            f"cannot read {size[:20]!r} and {microseconds[:20]!r} as bytes and microseconds; "
            "write them like 1024 and 2.04, or remove the line"
        )
    return int(size), float(microseconds) / 1e6


def _mpi_table(title: str, text: str) -> Benchmark:
    is_osu = title.lower().startswith("osu")
    ranks = re.search(r"#processes = (\d+)", text, re.I)
    if re.match(r"OSU MPI\S* Latency Test|Benchmarking PingPong$", title, re.I):
        kind, column = PING_PONG, 1 if is_osu else 2
    elif re.match(r"OSU MPI\S* Allreduce Latency Test|Benchmarking Allreduce$", title, re.I):
        kind, column = ALL_REDUCE, 1 if is_osu else 4
    else:
        return Benchmark(title.removeprefix("Benchmarking "), [])
    # A job that was killed may end within a number.
    lines = re.findall(r"^[ \t]*\d[\d.,]*[ \t]+-?\d.*", re.sub(r"\n[ \t\d]*\Z", "", text), re.M)
    rows = [row for row in map(str.split, lines) if len(row) > column]
    # An all-reduce of nothing sends nothing.
    points = [_point(row[0], row[column]) for row in rows if row[0] != "0" or kind == PING_PONG]
    return Benchmark(kind, _medians(points), ranks and int(ranks[1]))


def _nccl_table(text: str, name: str, expected: str | None) -> Benchmark:
    hosts = dict(re.findall(r"# *Rank +(\d+) .*? on +(\S+)", text))
    # The log's lines stand between the rows, and may begin in the middle of one.
    text = _NCCL_LOG.sub(" ", re.sub(r"(?m)^\S+ \[\d+\] NCCL .*\n", "", text))
    rows = [row for row in _NCCL_ROW.findall(text) if int(row[0])]
    if not rows:
        return Benchmark(PING_PONG, [])
    if not hosts:
        raise InputError("the lines '# Rank 0 ...' are missing; give the whole output")
    kind = _nccl_kind(rows[-1], len(hosts), name, expected)
    points = _medians(_point(row[0], row[2]) for row in rows)
    return Benchmark(kind, points, len(hosts), len(set(hosts.values())), is_nccl=True)


def _nccl_kind(row: Sequence[str], ranks: int, name: str, expected: str | None) -> str:
    """Older releases do not say which test ran, but their columns mostly tell."""
    if program := re.search(r"starting: (\S+?)_perf", name):
        return {"sendrecv": PING_PONG, "all_reduce": ALL_REDUCE}.get(program[1], program[1])
    _, labels, _, own_speed, bus_speed, wrong, *_, wrong_in_place = row
    ratio = float(bus_speed) / float(own_speed) if float(own_speed) >= 0.1 else None
    if re.search(r"\s\d", labels) or (ratio and ratio < 1 - 0.5 / ranks):
        return "another test of NCCL"  # it has a root, or gathers or scatters
    if ratio and ranks > 2:
        return ALL_REDUCE if ratio > 1.15 else PING_PONG
    if wrong != "N/A":
        return PING_PONG if wrong_in_place == "N/A" else ALL_REDUCE
    if named := re.search("(send.?recv)|all.?reduce", name, re.I):
        return PING_PONG if named[1] else ALL_REDUCE
    if expected is None:
        raise InputError(
            "the output does not show which test ran; put sendrecv or all_reduce in the file's name"
        )
    return expected
