"""The report of `compare`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hxalloc._models.link_use import LinkLoads
from hxalloc._network.links import LinkNames
from hxalloc._reports.columns import headers_and_rows
from hxalloc._reports.figures import draw_bars, panels
from hxalloc._reports.maps import HEAT_KEY, PLACEMENT_KEY, link_heat_maps, placement_maps
from hxalloc._reports.page import Page
from hxalloc._reports.ranks_over_time import add_ranks_over_time
from hxalloc._reports.style import style_of
from hxalloc._runs.statistics import mean_interval
from hxalloc._studies.comparison import Comparison
from hxalloc._studies.trials import Trials


def write_compare_report(comparison: Comparison, trials: Trials, path: Path) -> None:
    rows, machine = comparison.rows, trials.plan.machine
    page = Page("Where should the job go?", comparison.question.replace("\n", ", "))
    if comparison.answer:
        page.callout(str(comparison.answer), title="The answer", tone="good")
    headline, *rest = comparison.verdict.splitlines()
    has_open_leads = comparison.within_noise != comparison.tied
    page.callout(" ".join(rest), title=headline, tone="unsure" if has_open_leads else "good")
    for line in comparison.limits:
        page.callout(line)
    page.table(*headers_and_rows(comparison.columns), caption=comparison.legend, strategy_column=0)
    page.bullets(f"Note: {note}." for note in comparison.notes)

    page.section("Time" if comparison.hardware else "Makespan")
    has_intervals = len(comparison.seeds) > 1 and comparison.seeds_matter
    intervals = ", with 95% confidence intervals" * has_intervals
    page.figure(_makespans(comparison), "makespan", f"Lower is better{intervals}.")

    if comparison.answer and comparison.model == "flow":
        page.section("Computing and waiting")
        shown = {comparison.name_of(row): row for row in (comparison.first_fit, rows[0])}
        until = max(row.alone.times[0] for row in shown.values())
        for name, row in shown.items():
            result = trials.run_with_spans(row)
            add_ranks_over_time(page, result, 0, f"{name}, alone and with the first seed", until)
    page.section("Placements")
    nodes: dict[str, list[int]] = {}
    for row in rows:
        nodes.setdefault(row.strategy, row.endpoints)
    maps = placement_maps([(name, machine, [(name, each)]) for name, each in nodes.items()])
    page.figure(maps, "placements", f"With the first seed. {PLACEMENT_KEY}")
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
        [name] = names.links(use.numbers[[use.utilization.argmax()]])
        yield name, f"{use.utilization.max():.0%}"
    if use.adapters.any():
        yield names.adapter(int(use.adapters.argmax())), f"{use.adapters.max():.0%}"


def _makespans(comparison: Comparison) -> Figure:
    styles = {comparison.name_of(row): style_of(row.strategy) for row in comparison.rows}
    conditions, (scale, unit) = comparison.conditions, comparison.time_unit
    label = f"{'time' if comparison.hardware else 'makespan'} ({unit})"
    with panels(len(conditions), size=(5, 1 + 0.34 * len(styles)), sharex=True) as (figure, grid):
        for axes, (title, makespans) in zip(grid, conditions.items(), strict=True):
            times = (mean_interval(np.divide(each.times, scale)) for each in makespans)
            draw_bars(axes, dict(zip(styles, times, strict=True)), styles)
            axes.set(title=title, xlabel=label)
    return figure
