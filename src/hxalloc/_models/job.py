"""A job as the models take it: its ranks already have their nodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hxalloc._support.arrays import Ints, distinct
from hxalloc._support.errors import SimulationError
from hxalloc._workloads.script import Script


@dataclass(frozen=True)
class PlacedJob:
    """One replica of a job."""

    name: str
    strategy: str | None
    endpoints: Ints
    """Of each rank. Empty for a `rest` job on a full machine."""
    script: Script
    remark: str = ""
    start: int = 0
    """The cycle in which its ranks begin."""

    @cached_property
    def nodes(self) -> Ints:
        """Each endpoint once, in the order of its first rank."""
        return distinct(self.endpoints)

    @property
    def rank_endpoints(self) -> list[int] | None:
        """For results, which list them only if some ranks share a node."""
        return self.endpoints.tolist() if len(self.nodes) < len(self.endpoints) else None

    @property
    def description(self) -> dict[str, Any]:
        """The fields of its result that no run changes."""
        return {
            "name": self.name,
            "strategy": self.strategy,
            "ranks": len(self.endpoints),
            "offered_load": self.script.load,
            "endpoints": self.nodes.tolist(),
            "rank_endpoints": self.rank_endpoints,
            "start": self.start,
        }

    def stuck(self, rank: int, packets: int, source: int) -> SimulationError:
        return SimulationError(
            f"job {self.name!r} cannot progress: rank {rank} waits for {packets} more packet(s) "
            f"from rank {source}, and every other rank waits or has ended. Match each receive "
            "with a send that does not depend on it"
        )


def remarks_of(jobs: Iterable[PlacedJob]) -> list[str]:
    return [f"Job {job.name!r}: {job.remark}." for job in jobs if job.remark]
