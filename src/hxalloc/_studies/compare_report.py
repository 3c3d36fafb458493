"""The report of `compare`."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from hxalloc._reports.figures import draw_bars, panels
from hxalloc._reports.maps import HEAT_KEY, PLACEMENT_KEY, link_heat_maps, placement_maps
from hxalloc._reports.page import Page
from hxalloc._runs.statistics import mean_interval
from hxalloc._runs.store import Run
from hxalloc._studies.comparison import Comparison


def write_compare_report(comparison: Comparison, alone: Mapping[str, Run], path: Path) -> None:
    """`alone` holds each strategy's run without noise, with the first seed."""
    page = Page("Where should the job go?", comparison.question.replace("\n", "; "))
    headline, *rest = comparison.verdict.splitlines()
    page.callout(
        " ".join(rest), title=headline, tone="unsure" if comparison.within_noise else "good"
    )
    page.table(
        comparison.headers(), comparison.cells(), caption=comparison.legend, strategy_column=0
    )
    page.bullets(f"Note: {note}." for note in comparison.notes)

    page.section("Makespan")
    intervals = ", with 95% confidence intervals" * (len(comparison.seeds) > 1)
    page.figure(_makespans(comparison), "makespan", f"Lower is better{intervals}.")

    machine, rows = comparison.machine, comparison.rows
    page.section("Placements")
    page.figure(
        placement_maps([(row.strategy, machine, [(row.strategy, row.endpoints)]) for row in rows]),
        "placements",
        f"With the first seed. {PLACEMENT_KEY}",
    )
    page.section("Link use")
    heat = [(row.strategy, machine, use) for row in rows if (use := alone[row.strategy].links)]
    page.figure(link_heat_maps(heat), "link use", f"The job alone, with the first seed. {HEAT_KEY}")
    page.write(path)


def _makespans(comparison: Comparison) -> Figure:
    rows = comparison.rows
    conditions = {"alone": {row.strategy: mean_interval(row.alone.runs) for row in rows}}
    if noisy := {r.strategy: mean_interval(r.under_noise.runs) for r in rows if r.under_noise}:
        conditions["under noise"] = noisy
    with panels(len(conditions), size=(5, 1 + 0.3 * len(rows)), sharex=True) as (figure, grid):
        for axes, (title, bars) in zip(grid, conditions.items(), strict=True):
            draw_bars(axes, bars)
            axes.set(title=title, xlabel="makespan (cycles)")
    return figure
