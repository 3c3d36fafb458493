"""A job as the simulators take it: its ranks already have their endpoints."""

from dataclasses import dataclass

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._errors import blame
from hxalloc._network.fabric import Fabric
from hxalloc._seeds import Stream, generator
from hxalloc._workloads.kernels import Context, build_pattern
from hxalloc._workloads.pattern import STEP, Steps
from hxalloc._workloads.schema import Workload


@dataclass(frozen=True)
class PlacedJob:
    """One replica of a job."""

    name: str
    table: int
    """Which of the scenario's `jobs` it comes from."""
    strategy: str | None
    endpoints: Ints
    """Of each rank. Empty for a `rest` job on a full machine."""
    workload: Workload | None


def job_steps(job: PlacedJob, fabric: Fabric, seed: int, index: int) -> Steps:
    """The steps of the scenario's `index`th placed job."""
    if job.workload is None or not len(job.endpoints):
        return np.empty(0, STEP)
    context = Context(fabric.concentration, generator(seed, Stream.PATTERN, index))
    with blame(f"jobs[{job.table}].workload"):
        return build_pattern(job.workload, len(job.endpoints), context)._steps()
