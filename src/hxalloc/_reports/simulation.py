"""The report of one run."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hxalloc._models.result import JobResult, Links, SimulationResult, Timeline, switch_text
from hxalloc._reports.figures import panels
from hxalloc._reports.maps import HEAT_KEY, PLACEMENT_KEY, link_heat_maps, placement_maps
from hxalloc._reports.page import Page
from hxalloc._reports.times import TIME_HEADERS, time_cells
from hxalloc._units import time_unit

_MOST_JOBS = 500
_JOBS_NAMED_PER_LINK = 3
_JOBS_DRAWN = 4


def write_simulation_report(result: SimulationResult, path: Path) -> None:
    """The section on links is there if the run was made with ``links=True``."""
    page = Page(
        "Simulation",
        f"{result.machine}; {result.routing} routing, seed {result.seed}. "
        f"{result.packets:,} packets delivered; {result.cycles:,} cycles.",
    )
    for remark in result.remarks:
        page.callout(remark, tone="unsure")
    page.section("Jobs")
    cut = f"The first {_MOST_JOBS} of {len(result.jobs):,} jobs. " * (len(result.jobs) > _MOST_JOBS)
    page.table(
        [
            *("job", "ranks", "cycles", "packets", "accepted load", "mean latency"),
            *("p99 latency", "mean hops", "derouted", "slowest rank"),
        ],
        map(_job_row, result.jobs[:_MOST_JOBS]),
        caption=f"{cut}Times are cycles; loads are flits per cycle and endpoint.",
    )
    if result.seconds is not None:
        _add_times(page, result.jobs[:_MOST_JOBS])
    page.section("Throughput over time")
    page.figure(
        _timeline(result.timeline),
        "throughput over time",
        "The whole machine, warm-up included. A warm-up is long enough once this has levelled off.",
    )
    page.section("Placement")
    jobs = [(job.strategy, job.endpoints) for job in result.jobs]
    page.figure(placement_maps([("", result.machine, jobs)]), "placement", PLACEMENT_KEY)
    if result.links is not None:
        _add_links(page, result, result.links)
    page.write(path)


def _job_row(job: JobResult) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    return [
        job.name,
        f"{job.ranks:,}",
        f"{job.cycles:,}",
        f"{job.packets:,}",
        f"{'saturated at ' * job.saturated}{job.accepted_load:.3f}",
        shown(job.network_latency, ",.1f"),
        shown(job.latency_percentiles.get("p99"), ","),
        shown(job.mean_hops, ".2f"),
        shown(job.derouted_share, ".0%"),
        shown(job.slowest_rank, "d"),
    ]


def _add_times(page: Page, jobs: list[JobResult]) -> None:
    page.section("Where the time goes")
    page.table(
        [header.replace("\n", ", ") for header in TIME_HEADERS],
        map(time_cells, jobs),
        caption="Over each job's ranks. A rank that is not computing waits: for its own messages "
        "to leave, for the network, or for other ranks.",
    )
    for job in [job for job in jobs if any(job.compute_seconds or ())][:_JOBS_DRAWN]:
        page.figure(_rank_times(job), "time of each rank", f"Each rank of {job.name}.")


def _rank_times(job: JobResult) -> Figure:
    unit, name = time_unit(job.seconds or 0)
    computing, waiting = (np.array(each) / unit for each in (job.compute_seconds, job.wait_seconds))
    edges = np.arange(job.ranks + 1) - 0.5
    with panels(size=(8, 2.6)) as (figure, [axes]):
        axes.stairs(computing + waiting, edges, fill=True, color="#DDCC77", label="waiting")
        axes.stairs(computing, edges, fill=True, color="#332288", label="computing")
        axes.set(xlabel="rank", ylabel=f"time ({name})", xlim=(edges[0], edges[-1]))
        axes.locator_params("x", integer=True)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _timeline(timeline: Timeline) -> Figure:
    edges = np.arange(len(timeline.accepted_load) + 1) * timeline.interval
    with panels(size=(8, 2.6)) as (figure, [axes]):
        axes.stairs(timeline.accepted_load, edges, baseline=None, color="#332288", linewidth=1.4)
        axes.set(xlabel="cycle", ylabel="accepted load\n(flits/cycle/endpoint)")
        axes.set_ylim(0, max(timeline.accepted_load, default=0) * 1.1 or 1)
        axes.set_xlim(left=0)
    return figure


def _add_links(page: Page, result: SimulationResult, links: Links) -> None:
    page.section("Link use")
    page.figure(link_heat_maps([("", result.machine, links)]), "link use", HEAT_KEY)
    rows = []
    for link in links.hottest():
        shares = sorted(zip(link["by_job"], (job.name for job in result.jobs), strict=True))
        users = [f"{name} {share:.0%}" for share, name in reversed(shares) if share > 0]
        ends = " → ".join(switch_text(link[end]) for end in ("source", "target"))
        rows.append([ends, ", ".join(users[:_JOBS_NAMED_PER_LINK]), f"{link['utilization']:.0%}"])
    if rows:
        page.table(
            ["link", "heaviest users", "utilisation"], rows, left=2, caption="The hottest links."
        )
