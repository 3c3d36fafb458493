"""A job's traces from PyTorch's profiler: one for each rank, or one that stands for all."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hxalloc._support.errors import InputError, blame
from hxalloc._workloads.recorded.calls import MAX_OPERATIONS, Calls, Group, WholeProgram
from hxalloc._workloads.recorded.kinds import profiler_traces
from hxalloc._workloads.recorded.kineto import Kernel, Request, read_trace
from hxalloc._workloads.recorded.overlap import Cue, cues_of

_MESSAGES = ("send", "recv")
_EVEN = "Uneven all-to-alls whose parts the traces do not tell in full are timed as even ones."

GroupKey = tuple[str, range | tuple[int, ...]]


class _Timeline(NamedTuple):
    kernels: list[Kernel]
    cues: list[Cue]
    last_seconds: float

    def requests(self) -> Iterator[Request]:
        return (request for kernel in self.kernels for request in kernel.requests)


@dataclass(frozen=True, eq=False)
class Profile:
    path: Path
    ranks: int
    """Of the recorded job."""
    timelines: list[_Timeline]
    is_scalable: bool = False
    """Its one timeline is that of every rank of a data-parallel job."""
    uneven: set[tuple[GroupKey, int]] = field(default_factory=set)
    """The all-to-alls that run as their messages, by their number in their group."""
    remarks: tuple[str, ...] = ()

    def program(self, ranks: int) -> WholeProgram:
        with blame(self.path):
            if self.is_scalable and ranks * len(self.timelines[0].cues) > MAX_OPERATIONS:
                raise InputError(
                    f"on {ranks:,} ranks it is past the limit of {MAX_OPERATIONS:,} operations; "
                    "profile fewer steps, or use fewer ranks"
                )
            player = _Player(self, ranks)
            for rank, timeline in enumerate(self.timelines * (ranks // len(self.timelines))):
                player.play(rank, timeline)
            return player.calls.program(self.remarks)


def read_profile(path: Path) -> Profile:
    if path.is_dir():
        return _of_folder(path)
    with blame(path):
        trace = read_trace(path)
        timeline = _Timeline(trace.communicating, *cues_of(trace))
        for request in timeline.requests():
            if request.kind in _MESSAGES or len(request.members) != trace.ranks:
                raise InputError(
                    f"its {request.kind} is not among all {trace.ranks:,} ranks, so the job is not "
                    "only data-parallel; give a folder with the trace of every rank"
                )
    is_uneven = any(each.splits is None or len({*each.splits}) > 1 for each in timeline.requests())
    return Profile(path, trace.ranks, [timeline], True, remarks=(_EVEN,) * is_uneven)


def _of_folder(folder: Path) -> Profile:
    files: dict[int, Path] = {}
    timelines, ranks = {}, 0
    for file in profiler_traces(folder):
        with blame(file):
            trace = read_trace(file)
            if trace.rank is None:
                raise InputError("it does not tell its rank; profile after init_process_group")
            if files and (trace.rank in files or trace.ranks != ranks):
                other = files.get(trace.rank, files[min(files)])
                raise InputError(
                    f"it is rank {trace.rank} of {trace.ranks:,}, which clashes with {other.name}; "
                    "keep one trace for each rank, all of the same steps"
                )
        files[trace.rank], ranks = file, trace.ranks
        timelines[trace.rank] = _Timeline(trace.communicating, *cues_of(trace))
    if len(files) < max(ranks, 1):
        missing = next(rank for rank in range(len(files) + 1) if rank not in files)
        raise InputError(
            f"{folder}: it has no trace of rank {missing}, as a .json or .json.gz file; gather "
            "them from all nodes, or give one rank's file if the job is data-parallel"
        )
    in_order = [timelines[rank] for rank in range(ranks)]
    sizes: dict[tuple[GroupKey, int], set[int | None]] = defaultdict(set)
    for timeline in in_order:
        turns: Counter[GroupKey] = Counter()
        for request in timeline.requests():
            if request.kind == "all-to-all":
                turns[key := (request.group, request.members)] += 1
                sizes[key, turns[key]].update([None] if request.splits is None else _parts(request))
    uneven = {turn for turn, parts in sizes.items() if len(parts) > 1 and None not in parts}
    is_cut = any(None in parts for parts in sizes.values())
    return Profile(folder, ranks, in_order, uneven=uneven, remarks=(_EVEN,) * is_cut)


def _parts(request: Request) -> tuple[int, ...]:
    return request.splits or (request.bytes // len(request.members),) * len(request.members)


class _Player:
    def __init__(self, profile: Profile, ranks: int) -> None:
        self.profile, self.ranks, self.calls = profile, ranks, Calls(profile.path, ranks)
        self.groups: dict[GroupKey, Group] = {}
        self.turns: Counter[GroupKey] = Counter()

    def play(self, rank: int, timeline: _Timeline) -> None:
        self.calls.begin(rank)
        self.turns.clear()
        started: dict[int, list[int]] = {}
        latest: dict[str, list[int]] = {}  # on each stream
        for seconds, at, is_wait in timeline.cues:
            self.calls.compute(seconds)
            if is_wait:
                self.calls.wait(*started.pop(at))
                continue
            kernel = timeline.kernels[at]
            after = latest.get(kernel.stream, [])
            numbers = [n for each in kernel.requests for n in self._start(rank, each, after)]
            started[at] = latest[kernel.stream] = numbers
        self.calls.compute(timeline.last_seconds)

    def _start(self, rank: int, request: Request, after: list[int]) -> Iterator[int]:
        calls, key, size = self.calls, (request.group, request.members), request.bytes
        if request.kind in _MESSAGES:
            is_send = request.kind == "send"
            peer, tag = request.peer, request.group
            yield calls.send(peer, size, tag, after) if is_send else calls.receive(peer, tag, after)
            return
        if key not in self.groups:
            members = range(self.ranks) if self.profile.is_scalable else request.members
            self.groups[key] = calls.group(members, request.group)
        group = self.groups[key]
        if request.kind == "all-to-all":
            self.turns[key] += 1
            if (key, self.turns[key]) in self.profile.uneven:
                for peer, part in zip(group.members, _parts(request), strict=True):
                    if peer != rank:
                        yield calls.receive(peer, group, after)
                        yield calls.send(peer, part, group, after)
                return
            size //= len(group.members)
        yield calls.collective(request.kind, group, size, request.peer % len(group.members), after)
