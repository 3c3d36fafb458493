"""The tables of one run, for the terminal and for its report. The first row is the headers."""

from statistics import fmean

from hxalloc._models.result import Figures, JobResult, SimulationResult, model_text
from hxalloc._support.units import time_text

Rows = list[list[str]]

_JOBS_PER_LINK = 3
_LINKS_OF_A_KIND = 6
_MOST_LIMITS = 8


def heading(result: SimulationResult) -> str:
    model = model_text(result.model, result.host)
    return f"{result.machine}, {result.routing} routing, seed {result.seed}; {model}"


def job_table(result: SimulationResult, jobs: list[JobResult]) -> Rows:
    """With a last row for the whole run."""
    rows = [_row(result, job, job.name, job.ranks, job.slowest_rank) for job in jobs]
    rows.append(_row(result, result, "whole run", sum(job.ranks for job in result.jobs), None))
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _row(
    result: SimulationResult, figures: Figures, name: str, ranks: int, slowest: int | None
) -> dict[str, str]:
    def shown(value: float | None, form: str = ",") -> str:
        return "-" if value is None else format(value, form)

    row = {"job": name, "ranks": shown(ranks)}
    if result.seconds is not None:
        row["time"] = time_text(figures.seconds or 0)
    if result.model == "packet":
        row |= {"cycles": shown(figures.cycles), "packets": shown(figures.packets)}
    row["accepted\nload"] = shown(figures.accepted_load, ".3f")
    if result.model == "packet":
        row["latency\nmean"] = shown(figures.network_latency, ",.1f")
        row |= {key: shown(figures.latency_percentiles.get(key)) for key in ("p50", "p99")}
    return row | {
        "hops": shown(figures.mean_hops, ".2f"),
        "derouted": shown(figures.derouted_share, ".0%"),
        "slowest\nrank": "" if figures is result else shown(slowest),
    }


def waiting_table(jobs: list[JobResult]) -> Rows:
    """Empty unless a job that ended has computed."""
    rows = []
    for job in jobs:
        if job.compute_seconds and job.wait_seconds and any(job.compute_seconds):
            times = fmean(job.compute_seconds), fmean(job.wait_seconds), max(job.wait_seconds)
            rows.append([job.name, *map(time_text, times), f"{job.wait_share:.0%}"])
    headers = ["job", "computing\nmean", "waiting\nmean", "waiting\nmost", "waiting\nshare"]
    return [headers, *rows] if rows else []


def training_table(jobs: list[JobResult]) -> Rows:
    """What each training step's time went to. Empty if there is none."""
    rows = []
    for job in jobs:
        if job.exposed_seconds and job.compute_seconds and job.seconds:
            parts = {"computation": max(job.compute_seconds), "bubble": job.bubble_seconds or 0}
            parts |= {f"exposed {kind} traffic": time for kind, time in job.exposed_seconds.items()}
            rows += [
                [f"{job.name}: {part}", time_text(time), f"{time / job.seconds:.1%}"]
                for part, time in parts.items()
                if time
            ]
    return [["training step", "time", "share"], *rows] if rows else []


def limit_lines(jobs: list[JobResult]) -> list[str]:
    """Of the first jobs that have a limit."""
    lines = [f"{job.name}: {job.limit}" for job in jobs if job.limit]
    more = [f"--json has the limits of {len(lines) - _MOST_LIMITS:,} more jobs."]
    return lines[:_MOST_LIMITS] + more * (len(lines) > _MOST_LIMITS)


def link_table(result: SimulationResult) -> Rows:
    """Some between switches and some of nodes, so that neither kind crowds the other out.

    Empty if no link carried anything.
    """
    kinds = filter(None, (result.links, result.node_links))
    links = [link for kind in kinds for link in kind.hottest(_LINKS_OF_A_KIND)]
    rows, names = [], [job.name for job in result.jobs]
    for link in sorted(links, key=lambda link: -round(link["utilization"], 2)):
        shares = sorted(zip(link["by_job"], names, strict=True), reverse=True)
        busiest = [f"{name} {_percent(share)}" for share, name in shares[:_JOBS_PER_LINK] if share]
        rows.append([link["name"], ", ".join(busiest), _percent(link["utilization"])])
    return [["hottest links", "by job", "busy"], *rows] if rows else []


def _percent(share: float) -> str:
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"
