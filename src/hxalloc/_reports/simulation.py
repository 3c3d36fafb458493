"""The report of one run."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hxalloc._models.link_use import LinkLoads
from hxalloc._models.result import JobResult, SimulationResult
from hxalloc._reports import run_tables
from hxalloc._reports.figures import add_legend, panels
from hxalloc._reports.maps import HEAT_KEY, PLACEMENT_KEY, Drawn, link_heat_maps, placement_maps
from hxalloc._reports.page import Page
from hxalloc._reports.ranks_over_time import COMPUTING_COLOR, WAITING_COLOR, add_ranks_over_time
from hxalloc._reports.style import Style, style_of
from hxalloc._support.units import time_unit

_MOST_JOBS = 500
_JOBS_DRAWN = 4


def write_simulation_report(result: SimulationResult, path: Path) -> None:
    """The section on links is there if the run was made with ``links=True``."""
    page, jobs = Page("Simulation", f"{run_tables.heading(result)}."), result.jobs[:_MOST_JOBS]
    for line in run_tables.limit_lines(result.jobs):
        page.callout(line)
    for remark in result.remarks:
        page.callout(remark, tone="unsure")
    page.section("Jobs")
    cut = f"The first {_MOST_JOBS} of {len(result.jobs):,} jobs. " * (len(result.jobs) > _MOST_JOBS)
    latencies = "; latencies are cycles" * (result.model == "packet")
    headers, *rows = run_tables.job_table(result, jobs)
    page.table(headers, rows, caption=f"{cut}A load of 1 fills each node's link{latencies}.")
    if waits := run_tables.waiting_table(jobs):
        page.section("Where the time goes")
        caption = (
            "Over each job's ranks. A rank that is not computing waits: for its own messages "
            "to leave, for the network, or for other ranks."
        )
        page.table(waits[0], waits[1:], caption=caption)
        if steps := run_tables.training_table(jobs):
            page.table(steps[0], steps[1:], caption="Exposed traffic is what no computation hides.")
        computing = [(at, job) for at, job in enumerate(jobs) if any(job.compute_seconds or ())]
        for at, job in computing[:_JOBS_DRAWN]:
            add_ranks_over_time(page, result, at, job.name)
            page.figure(_rank_times(job), "time of each rank", f"Each rank of {job.name}.")
    page.section("Throughput over time")
    page.figure(_timeline(result), "throughput over time", "The whole machine, with any warm-up.")
    page.section("Placement")
    machine = result.links.names.machine if result.links else result.machine
    page.figure(_placement(machine, result.jobs), "placement", PLACEMENT_KEY)
    if result.links and result.node_links:
        page.section("Link use")
        loads = LinkLoads.of(result.links, result.node_links)
        page.figure(link_heat_maps([("", machine, loads)]), "link use", HEAT_KEY)
        if hot := run_tables.link_table(result):
            page.table(hot[0], hot[1:], left=2, caption="The busiest cables, and links of nodes.")
    page.write(path)


def _placement(machine: Drawn, jobs: list[JobResult]) -> Figure:
    """The legend names the first job of each strategy, whose colour the later ones share."""
    figure = placement_maps([("", machine, [(job.strategy, job.endpoints) for job in jobs])])
    firsts: dict[str, str] = {}
    for job in jobs:
        firsts.setdefault(style_of(job.strategy or "listed").color, job.name)
    add_legend(figure, {name: Style(color, "s") for color, name in firsts.items()})
    return figure


def _rank_times(job: JobResult) -> Figure:
    unit, name = time_unit(job.seconds or 0)
    computing, waiting = (np.array(each) / unit for each in (job.compute_seconds, job.wait_seconds))
    edges = np.arange(job.ranks + 1) - 0.5
    with panels(size=(8, 2.6)) as (figure, [axes]):
        axes.stairs(computing + waiting, edges, fill=True, color=WAITING_COLOR, label="waiting")
        axes.stairs(computing, edges, fill=True, color=COMPUTING_COLOR, label="computing")
        axes.set(xlabel="rank", ylabel=f"time ({name})", xlim=(edges[0], edges[-1]))
        axes.locator_params("x", integer=True)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _timeline(result: SimulationResult) -> Figure:
    loads, step, label = result.timeline.accepted_load, float(result.timeline.interval), "cycle"
    if result.seconds and result.cycles:
        unit, name = time_unit(result.seconds)
        step, label = step * result.seconds / result.cycles / unit, f"time ({name})"
    with panels(size=(8, 2.6)) as (figure, [axes]):
        edges = np.arange(len(loads) + 1) * step
        axes.stairs(loads, edges, baseline=None, color="#332288", linewidth=1.4)
        axes.set(xlabel=label, ylabel="accepted load")
        axes.set_ylim(0, max(loads, default=0) * 1.1 or 1)
        axes.set_xlim(left=0)
    return figure
