"""`hxalloc analyze`: where a scenario's jobs land, and the metrics of each."""

from typing import TYPE_CHECKING

from hxalloc._cli.flags import JsonFlag, ScenarioFile, SeedOption
from hxalloc._cli.grid import job_label, print_grid
from hxalloc._cli.terminal import (
    bandwidth_text,
    number,
    plain,
    print_json,
    print_table,
    progress_bar,
    remark,
)

if TYPE_CHECKING:
    from hxalloc._scenarios.analysis import Analysis

_MAX_ROWS = 64


def analyze(file: ScenarioFile, seed: SeedOption = None, as_json: JsonFlag = False) -> None:
    """Draw where a scenario's jobs land, and print their distances and bandwidths."""
    import hxalloc

    with progress_bar("analyze") as progress:
        analysis = hxalloc.analyze(file, seed=seed, progress=progress)
    if as_json:
        print_json(analysis.to_dict())
    else:
        _show(analysis)
    for text in analysis.remarks:
        remark(text)
    if skipped := sum(job.bandwidth_skipped for job in analysis.jobs):
        remark(
            f"Skipped the partition bandwidth of {skipped:,} of {len(analysis.jobs):,} jobs: the "
            "linear program would take too long. It lies between the even split's and the bound."
        )


def _show(analysis: "Analysis") -> None:
    import numpy as np

    from hxalloc._support.units import size_text

    print(plain(f"{analysis.machine}, {analysis.routing} routing, seed {analysis.seed}\n"))
    placed = [np.array(job.adapters or job.endpoints, int) for job in analysis.jobs]
    print_grid(analysis.machine, placed)
    jobs = {f"{job_label(i)}  {job.name}": job for i, job in enumerate(analysis.jobs[:_MAX_ROWS])}
    print()
    print_table(
        ["job", "convexity", "switch\nlocality", "ranks", "mean\ndistance", "max\ndistance"],
        (
            [
                name,
                job.convexity,
                "yes" if job.switch_locality else "no",
                number(job.ranks, 0),
                number(job.mean_distance, 3),
                job.max_distance,
            ]
            for name, job in jobs.items()
        ),
        left=3,
    )
    columns = {
        "job": [job_label(index) for index in range(len(jobs))],
        "hull\nlinks": [number(job.hull_links, 0) for job in jobs.values()],
        "bound": [bandwidth_text(job.bandwidth_bound, 3) for job in jobs.values()],
        "PB": [bandwidth_text(job.bandwidth, 3) for job in jobs.values()],
        "even": [bandwidth_text(job.bandwidth_even, 3) for job in jobs.values()],
        "dor": [bandwidth_text(job.bandwidth_dor, 3) for job in jobs.values()],
    }
    if analysis.routing != "dor" and any(j.bandwidth_routed is not None for j in jobs.values()):
        columns["routed"] = [bandwidth_text(job.bandwidth_routed, 3) for job in jobs.values()]
    if any(job.mean_dilation is not None for job in jobs.values()):
        columns["mean\ndilation"] = [number(job.mean_dilation, 3) for job in jobs.values()]
        columns["max\ndilation"] = [number(job.max_dilation, 0) for job in jobs.values()]
    for name in ("node_bytes", "hop_bytes"):
        sizes = [getattr(job, name) for job in jobs.values()]
        if any(sizes):
            columns[name.replace("_", "\n")] = ["-" if s is None else size_text(s) for s in sizes]
    print()
    print_table(list(columns), zip(*columns.values(), strict=True))
    if len(analysis.jobs) > _MAX_ROWS:
        print(f"and {len(analysis.jobs) - _MAX_ROWS:,} more jobs; --json lists them all")
    print(
        "\nBandwidths are flits per cycle and endpoint, under uniform traffic within the job."
        "\nPB (partition bandwidth) splits it over all minimal paths; dor keeps each pair to one."
    )
    if any(job.adapters for job in jobs.values()):
        print("Distances and bandwidths count all adapters of a node; dilation only the first.")
    if "routed" in columns:
        print("Routed follows the machine's own static paths.")
    if "node\nbytes" in columns:
        print("Node bytes are those that leave a node; hop bytes count each times its distance.")
