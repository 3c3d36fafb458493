"""A job's traces from PyTorch's profiler: one for each rank, or one that stands for all."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hxalloc._support.errors import InputError, blame
from hxalloc._workloads.recorded.calls import MAX_OPERATIONS, Calls, Group, WholeProgram
from hxalloc._workloads.recorded.kinds import profiler_traces
from hxalloc._workloads.recorded.kineto import Request, read_trace
from hxalloc._workloads.recorded.overlap import GpuTimeline, timeline_of

_EVEN = "Uneven all-to-alls whose parts the traces do not tell in full are timed as even ones."


@dataclass(frozen=True, eq=False)
class Profile:
    path: Path
    ranks: int
    """Of the recorded job."""
    timelines: list[GpuTimeline]
    is_scalable: bool = False
    """Its one timeline is that of every rank of a data-parallel job."""
    remarks: tuple[str, ...] = ()

    def program(self, ranks: int) -> WholeProgram:
        with blame(self.path):
            if self.is_scalable and ranks * len(self.timelines[0].cues) > MAX_OPERATIONS:
                raise InputError(
                    f"on {ranks:,} ranks it is past the limit of {MAX_OPERATIONS:,} operations; "
                    "profile fewer steps, or use fewer ranks"
                )
            calls = Calls(self.path, ranks)
            for rank, timeline in enumerate(self.timelines * (ranks // len(self.timelines))):
                _play(calls, rank, timeline, range(ranks) if self.is_scalable else None)
            return calls.program(self.remarks)


def read_profile(path: Path) -> Profile:
    if path.is_dir():
        return _of_folder(path)
    with blame(path):
        trace = read_trace(path)
        timeline = timeline_of(trace)
        for request in timeline.requests():
            if request.kind in ("send", "recv") or len(request.members) != trace.ranks:
                raise InputError(
                    f"its {request.kind} is not among all {trace.ranks:,} ranks, so the job is not "
                    "only data-parallel; give a folder with the trace of every rank"
                )
    is_uneven = any(each.splits is None or len({*each.splits}) > 1 for each in timeline.requests())
    return Profile(path, trace.ranks, [timeline], True, (_EVEN,) * is_uneven)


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
        timelines[trace.rank] = timeline_of(trace)
    if len(files) < max(ranks, 1):
        missing = next(rank for rank in range(len(files) + 1) if rank not in files)
        raise InputError(
            f"{folder}: it has no trace of rank {missing}, as a .json or .json.gz file; gather "
            "them from all nodes, or give one rank's file if the job is data-parallel"
        )
    in_order = [timelines[rank] for rank in range(ranks)]
    all_to_alls: dict[Hashable, list[Request]] = defaultdict(list)
    for timeline in in_order:
        turns: Counter[Hashable] = Counter()
        for request in timeline.requests():
            if request.kind == "all-to-all":
                turns[group := (request.group, request.members)] += 1
                all_to_alls[group, turns[group]].append(request)
    known = [one for one in all_to_alls.values() if all(each.splits is not None for each in one)]
    for requests in known:
        if len({part for request in requests for part in _parts(request)}) > 1:
            for request in requests:
                request.is_uneven = True
    return Profile(folder, ranks, in_order, remarks=(_EVEN,) * (len(known) < len(all_to_alls)))


def _parts(request: Request) -> tuple[int, ...]:
    return request.splits or (request.bytes // len(request.members),) * len(request.members)


def _play(calls: Calls, rank: int, timeline: GpuTimeline, everyone: range | None) -> None:
    """`everyone` replaces the recorded groups, if the job is scaled."""
    calls.begin(rank)
    started: dict[int, list[int]] = {}
    latest: dict[str, list[int]] = {}  # on each stream
    for seconds, at, is_wait in timeline.cues:
        calls.compute(seconds)
        if is_wait:
            calls.wait(*started.pop(at))
            continue
        kernel, started[at] = timeline.kernels[at], []
        for request in kernel.requests:
            group = calls.group(everyone or request.members, request.group)
            started[at] += _start(calls, rank, request, group, latest.get(kernel.stream, []))
        latest[kernel.stream] = started[at]
    calls.compute(timeline.last_seconds)


def _start(
    calls: Calls, rank: int, request: Request, group: Group, after: list[int]
) -> Iterator[int]:
    if request.kind == "send":
        yield calls.send(request.peer, request.bytes, request.group, after)
    elif request.kind == "recv":
        yield calls.receive(request.peer, request.group, after)
    elif request.is_uneven:
        for peer, part in zip(group.members, _parts(request), strict=True):
            if peer != rank:
                yield calls.receive(peer, group, after)
                yield calls.send(peer, part, group, after)
    else:
        ranks = len(group.members)
        size = request.bytes // ranks if request.kind == "all-to-all" else request.bytes
        yield calls.collective(request.kind, group, size, request.peer % ranks, after)
