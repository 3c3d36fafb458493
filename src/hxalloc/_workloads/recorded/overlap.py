"""Where a GPU's computation starts each NCCL kernel, and where it waits for it.

A trace does not say which stream waited for which. We follow the busiest stream. It waits for an
NCCL kernel at the first point at which it can have: after a call that waits, and before a kernel
that began only when NCCL's had ended. The time that it stood there is taken out. All other time,
with the gaps that the host leaves, is computation.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate
from math import inf
from typing import NamedTuple

from hxalloc._workloads.recorded.kineto import Kernel, RankTrace, Request

_MICROSECOND = 1e-6
_ROUNDING = 1
"""Older traces have whole microseconds."""


class Cue(NamedTuple):
    seconds: float
    """Of computation before it."""
    kernel: int
    """Its place among those that communicate."""
    is_wait: bool


class GpuTimeline(NamedTuple):
    kernels: list[Kernel]
    cues: list[Cue]
    last_seconds: float
    """Of computation after the last cue."""

    def requests(self) -> list[Request]:
        return [request for kernel in self.kernels for request in kernel.requests]


def timeline_of(trace: RankTrace) -> GpuTimeline:
    stream, kernels = _MainStream(trace), trace.communicating
    issues = [stream.issue_time(kernel) for kernel in kernels]
    waits = [max(stream.wait_time(each), at) for each, at in zip(kernels, issues, strict=True)]
    # What began before another kernel ended cannot come after the wait for that one.
    ends, latest = zip(
        *sorted(zip((each.end for each in kernels), waits, strict=True)), strict=True
    )
    soonest = [*accumulate(reversed(latest), min, initial=inf)][::-1]
    moments = [(time, True, at) for at, time in enumerate(waits)]
    for at, kernel in enumerate(kernels):
        moments.append((min(issues[at], soonest[bisect_right(ends, kernel.start)]), False, at))

    cues, now = [], min(each.start for each in (*trace.computing[:1], kernels[0]))
    for time, is_wait, at in sorted(moments):
        cues.append(Cue(max(time - now, 0) * _MICROSECOND, at, is_wait))
        now = max(now, time, kernels[at].end if is_wait else now)
    end = max((each.end for each in trace.computing), default=now)
    return GpuTimeline(kernels, cues, max(end - now, 0) * _MICROSECOND)


class _MainStream:
    def __init__(self, trace: RankTrace) -> None:
        busy: dict[str, float] = defaultdict(float)
        for kernel in trace.computing:
            busy[kernel.stream] += kernel.end - kernel.start
        self.name = max(busy, key=busy.__getitem__, default=None)
        kernels = [each for each in trace.computing if each.stream == self.name]
        self.starts = [each.start for each in kernels]
        self.launches = list(accumulate((each.launch for each in kernels), max))
        self.ends_before = list(accumulate((each.end for each in kernels), max, initial=-inf))
        self.waits, self.stalls = trace.waits, sorted(trace.stalls, key=lambda stall: stall[1])

    def issue_time(self, kernel: Kernel) -> float:
        """When it would have begun, had NCCL been idle."""
        if kernel.launch == -inf:
            return kernel.start
        before = self.ends_before[bisect_right(self.launches, kernel.launch)]
        return min(max(kernel.launch, before), kernel.start)

    def wait_time(self, kernel: Kernel) -> float:
        """When the kernel that needs its result would have begun, had it not had to wait."""
        end = kernel.end - _ROUNDING
        at = bisect_left(self.starts, end)
        if kernel.stream != self.name and kernel.launch > -inf and self.waits:
            # Any call that came before a kernel which overlaps ours waited for something else.
            overlapping = self.launches[at - 1] if at else -inf
            call = bisect_right(self.waits, max(kernel.launch, overlapping))
            has_call = call < len(self.waits)
            at = bisect_right(self.launches, self.waits[call]) if has_call else len(self.starts)
        launch = self.launches[at] if at < len(self.starts) else -inf
        stall = bisect_left(self.stalls, end, key=lambda stall: stall[1])
        if stall < len(self.stalls):
            launch = min(launch, self.stalls[stall][0])
        return max(self.ends_before[at], launch)
