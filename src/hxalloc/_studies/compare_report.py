"""The report of `compare`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hxalloc._models.link_use import LinkLoads
from hxalloc._network.link_names import LinkNames
from hxalloc._network.machine import Machine
from hxalloc._reports.figures import draw_bars, panels, wrapped
from hxalloc._reports.maps import HEAT_KEY, PLACEMENT_KEY, link_heat_maps, placement_maps
from hxalloc._reports.page import Page
from hxalloc._reports.ranks_over_time import add_ranks_over_time
from hxalloc._reports.style import style_of
from hxalloc._runs.statistics import mean_interval
from hxalloc._studies.comparison import Comparison
from hxalloc._studies.trials import Trials


def write_compare_report(
    comparison: Comparison, machine: Machine, trials: Trials, path: Path
) -> None:
    page = Page("Where should the job go?", comparison.question.replace("\n", ", "))
    if comparison.answer:
        page.callout(str(comparison.answer), title="The answer", tone="good")
    headline, *rest = comparison.verdict.splitlines()
    page.callout(
        " ".join(rest),
        title=headline,
        tone="unsure" if comparison.within_noise != comparison.tied else "good",
    )
    for line in comparison.limits:
        page.callout(line)
    page.table(
        comparison.headers(), comparison.cells(), caption=comparison.legend, strategy_column=0
    )
    page.bullets(f"Note: {note}." for note in comparison.notes)

    page.section("Time" if comparison.hardware else "Makespan")
    intervals = (
        ", with 95% confidence intervals" * (len(comparison.seeds) > 1) * comparison.seeds_matter
    )
    page.figure(_makespans(comparison), "makespan", f"Lower is better{intervals}.")

    rows = comparison.rows
    if comparison.answer and comparison.model == "flow":
        page.section("Computing and waiting")
        shown = {comparison.name_of(row): row for row in (comparison.first_fit, rows[0])}
        until = max(row.alone.times[0] for row in shown.values())
        for name, row in shown.items():
            result = trials.run_with_spans(trials.candidate_of(row))
            add_ranks_over_time(page, result, 0, f"{name}, alone and with the first seed", until)
    page.section("Placements")
    firsts = {row.strategy: row for row in reversed(rows)}
    drawn = [row for row in rows if firsts[row.strategy] is row]
    page.figure(
        placement_maps([(row.strategy, machine, [(row.strategy, row.endpoints)]) for row in drawn]),
        "placements",
        f"With the first seed. {PLACEMENT_KEY}",
    )
    page.section("Link use")
    heat = [
        (comparison.name_of(row), machine, use)
        for row in rows
        if (use := trials.of(trials.candidate_of(row), False)[0].links)
    ]
    page.figure(link_heat_maps(heat), "link use", f"The job alone, with the first seed. {HEAT_KEY}")
    names = LinkNames(machine)
    hottest = [[title, *hot] for title, _, use in heat for hot in _hottest(names, use)]
    page.table(["placement", "hottest cable and adapter", "busy"], hottest, left=2)
    page.write(path)


def _hottest(names: LinkNames, use: LinkLoads) -> Iterator[tuple[str, str]]:
    if len(use.numbers):
        yield (
            names.links(use.numbers[[use.utilization.argmax()]])[0],
            f"{use.utilization.max():.0%}",
        )
    if use.adapters.any():
        yield names.adapter(int(use.adapters.argmax())), f"{use.adapters.max():.0%}"


def _makespans(comparison: Comparison) -> Figure:
    rows, (scale, unit) = {comparison.name_of(r): r for r in comparison.rows}, comparison.time_unit
    styles = {name: style_of(row.strategy) for name, row in rows.items()}
    conditions = {"alone": {name: row.alone for name, row in rows.items()}}
    if noisy := {name: row.under_noise for name, row in rows.items() if row.under_noise}:
        conditions["under noise"] = noisy
    with panels(len(conditions), size=(5, 1 + 0.3 * len(rows)), sharex=True) as (figure, grid):
        for axes, (title, bars) in zip(grid, conditions.items(), strict=True):
            times = {name: mean_interval(np.divide(bar.times, scale)) for name, bar in bars.items()}
            draw_bars(axes, times, styles)
            axes.set_yticklabels([wrapped(name, 32) for name in bars])
            axes.set(
                title=title, xlabel=f"{'time' if comparison.hardware else 'makespan'} ({unit})"
            )
    return figure
