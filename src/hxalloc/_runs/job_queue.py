"""The queue, indexed so that backfill never has to walk along it."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from sys import float_info

ANY_LENGTH = float_info.max


@dataclass(frozen=True, slots=True)
class LoggedJob:
    """A job to schedule. Times are seconds on the log's clock."""

    id: str
    submit: float
    run_time: float
    estimate: float
    """What the scheduler plans with. Never below the run time."""
    nodes: int
    logged_start: float | None = None
    hostlist: str | None = None


class _Lane:
    """The jobs of one size in order of submission, under a tree of their least estimates."""

    def __init__(self, jobs: list[int]) -> None:
        self.jobs = jobs
        self.leaves = 1 << (len(jobs) - 1).bit_length()
        self.least = [inf] * (2 * self.leaves)

    @property
    def empty(self) -> bool:
        return self.least[1] == inf

    def set(self, job: int, estimate: float) -> None:
        least = self.least
        node = self.leaves + bisect_right(self.jobs, job) - 1
        while node and least[node] != estimate:
            least[node] = estimate
            estimate = min(estimate, least[node ^ 1])
            node //= 2

    def first(self, within: float) -> int | None:
        least, node = self.least, 1
        if least[node] > within:
            return None
        while node < self.leaves:
            node = 2 * node + (least[2 * node] > within)
        return self.jobs[node - self.leaves]


class Queue:
    """Waiting jobs, as indices into a log. They must be added in ascending order."""

    def __init__(self, jobs: Sequence[LoggedJob]) -> None:
        by_size = defaultdict(list)
        for index, job in enumerate(jobs):
            by_size[job.nodes].append(index)
        self._jobs = jobs
        self._lanes = {size: _Lane(indices) for size, indices in by_size.items()}
        self._sizes: list[int] = []
        self._is_waiting: list[bool] = []
        self._head = 0

    def add(self, job: int) -> None:
        size = self._jobs[job].nodes
        if self._lanes[size].empty:
            insort(self._sizes, size)
        self._lanes[size].set(job, self._jobs[job].estimate)
        self._is_waiting.append(True)

    def remove(self, job: int) -> None:
        size = self._jobs[job].nodes
        self._lanes[size].set(job, inf)
        if self._lanes[size].empty:
            self._sizes.remove(size)
        self._is_waiting[job] = False

    def head(self) -> int | None:
        while self._head < len(self._is_waiting):
            if self._is_waiting[self._head]:
                return self._head
            self._head += 1
        return None

    def sizes(self, up_to: int) -> list[int]:
        """The sizes of which some job waits."""
        return self._sizes[: bisect_right(self._sizes, up_to)]

    def first(self, size: int, within: float) -> int | None:
        """The first waiting job of a size whose estimate is at most `within`."""
        return self._lanes[size].first(within)
