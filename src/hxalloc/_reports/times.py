"""A job's time in seconds, and where its ranks spend it."""

from statistics import fmean

from hxalloc._models.result import JobResult
from hxalloc._units import time_text

TIME_HEADERS = [
    "job",
    "time",
    "computing\nmean",
    "waiting\nmean",
    "waiting\nmost",
    "waiting\nshare",
]


def time_cells(job: JobResult) -> list[str]:
    cells = [job.name, time_text(job.seconds or 0)]
    if not job.compute_seconds or not job.wait_seconds:
        return [*cells, *"----"]
    times = fmean(job.compute_seconds), fmean(job.wait_seconds), max(job.wait_seconds)
    return [*cells, *map(time_text, times), f"{job.wait_share:.0%}"]
