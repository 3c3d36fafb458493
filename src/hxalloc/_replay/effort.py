"""Which jobs a replay spends its time on. Most of a log's jobs have next to none of its work."""

from collections.abc import Sequence

import numpy as np

from hxalloc._runs.job_queue import LoggedJob

_ALWAYS = 1000
"""So many of the greatest jobs get the full effort, so a short log is spared nothing."""


def estimated(jobs: Sequence[LoggedJob]) -> list[bool]:
    """Whose speed-up is estimated. The others keep their logged times."""
    return _greatest(jobs, 0.99)


def searched(jobs: Sequence[LoggedJob]) -> list[bool]:
    """For which `balanced` searches. The others get the placement that it would start from."""
    return _greatest(jobs, 0.7)


def _greatest(jobs: Sequence[LoggedJob], part: float) -> list[bool]:
    """The fewest jobs that have this part of all node-hours."""
    work = np.array([job.nodes * job.run_time for job in jobs], float)
    order = np.argsort(-work, kind="stable")
    count = int(work[order].cumsum().searchsorted(part * work.sum())) + 1
    chosen: list[bool] = ((order.argsort() < max(count, _ALWAYS)) & (work > 0)).tolist()
    return chosen
