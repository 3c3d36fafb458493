"""A study's `report.html`, and its figures as files."""

import json
from collections.abc import Sequence
from pathlib import Path

from hxalloc._network.routings import routing_name
from hxalloc._reports.columns import headers_and_rows
from hxalloc._reports.maps import HEAT_KEY, PLACEMENT_KEY, DrawnJob, link_heat_maps, placement_maps
from hxalloc._reports.page import Page, Tone
from hxalloc._runs.identity import as_document
from hxalloc._studies.keys import join_key
from hxalloc._studies.layout import Layout, title_of
from hxalloc._studies.study_figures import add_figures
from hxalloc._studies.summary import Cell, Summary
from hxalloc._studies.sweep import Axis
from hxalloc._studies.table import Study

_MOST_PANELS = 36
_MOST_MAPS = 16
_MOST_ROWS = 500
_MOST_PROBLEMS = 50


def write_study_report(study: Study, layout: Layout, name: str, folder: Path) -> None:
    summary = Summary(study)
    first = study.sweep.points[0].scenario
    routings = dict.fromkeys(routing_name(point.scenario.routing) for point in study.sweep.points)
    subtitle = f"{len(study.outcomes):,} runs under {', '.join(routings)} routing"
    subtitle = f"{'; '.join([subtitle, *summary.models])}."
    page = Page(f"Study: {name}" if name else "Study", subtitle, figures=folder / "figures")
    _add_problems(page, study)
    page.bullets(f"Note: {note}." for note in study.notes)
    if summary.cells:
        _add_figures(page, summary, layout, study.sweep.job)
        _add_maps(page, summary, layout)
        _add_numbers(page, summary)
    page.section("What was run")
    page.bullets(
        f"{join_key(axis.path)}: {', '.join(map(axis.text, axis.labels))}"
        for axis in study.sweep.axes
    )
    page.code(json.dumps(as_document(first), indent=2), summary="The first run's scenario")
    page.write(folder / "report.html")


def _add_problems(page: Page, study: Study) -> None:
    for status, title in (("failed", "Failed runs"), ("unsuited", "Runs left out")):
        if problems := study.problems(status):
            count = f"{(study.table.status == status).sum():,} of {len(study.table):,}"
            tone: Tone = "bad" if status == "failed" else "unsure"
            page.callout(f"{count}. results.csv has a row for each.", title=title, tone=tone)
            page.bullets(problems[:_MOST_PROBLEMS])


def _add_figures(page: Page, summary: Summary, layout: Layout, job: int) -> None:
    page.section("Results")
    seeds = "One seed gives no confidence intervals; add seeds = 3 under [vary]."
    if summary.has_intervals:
        seeds = "They are means over seeds, with 95% confidence intervals."
    page.text(f"The figures describe jobs[{job}], with all its replicas. {seeds}")
    groups = layout.split(summary.cells)
    if len(groups) > _MOST_PANELS:
        page.text(f"The first {_MOST_PANELS} of {len(groups):,} panels are drawn.")
    for measure in summary.measures:
        name = f"{measure.name} against {layout.x.name}" if layout.x else measure.name
        caption = f"{name[0].upper()}{name[1:]}."
        if layout.x and any(cell.saturated for cell in summary.cells):
            caption += (
                " Hollow markers are saturated: the network accepts less than is offered, and"
                " the rest waits at the source, which only packet latency counts; that then grows"
                " with the window."
            )
        add_figures(page, layout, groups[:_MOST_PANELS], measure, name, caption)


def _add_maps(page: Page, summary: Summary, layout: Layout) -> None:
    """Of each line's last point, with its first seed."""
    lines: dict[tuple[int, str], Cell] = {}
    for panel, cells in enumerate(layout.split(summary.cells)):
        for cell in sorted(cells, key=layout.position):
            lines[panel, layout.series_of(cell)] = cell
    cells = list(lines.values())
    which = "The first seed" + (f", at the last value of {layout.x.name}" if layout.x else "")

    distinct: dict[object, Cell] = {}
    for cell in cells:
        distinct.setdefault((cell.runs[0].unwrap().result.machine, _jobs(cell, summary.axes)), cell)
    placements = [
        (title, cell.runs[0].scenario.build_machine(), _jobs(cell, summary.axes))
        for title, cell in _titled(list(distinct.values()), summary.axes)
    ]
    page.section("Placements")
    caption = f"{which}{_cut(len(distinct))}. {PLACEMENT_KEY}"
    page.figure(placement_maps(placements), "placements", caption)

    heat = [
        (title, cell.runs[0].scenario.build_machine(), run.links)
        for title, cell in _titled(cells, summary.axes)
        if (run := cell.runs[0].unwrap()).links is not None
    ]
    if heat:
        page.section("Link use")
        page.figure(link_heat_maps(heat), "link use", f"{which}{_cut(len(cells))}. {HEAT_KEY}")


def _jobs(cell: Cell, axes: Sequence[Axis]) -> tuple[DrawnJob, ...]:
    """A varied strategy goes by its label, and so keeps its colour from the other figures."""
    varied = {a.path[1]: str(cell.labels[a.name]) for a in axes if a.path[2:] == ("strategy",)}
    tables = [at for at, job in enumerate(cell.runs[0].scenario.jobs) for _ in range(job.replicas)]
    return tuple(
        (varied.get(table, job.strategy), tuple(job.endpoints))
        for table, job in zip(tables, cell.runs[0].unwrap().result.jobs, strict=True)
    )


def _titled(cells: Sequence[Cell], axes: Sequence[Axis]) -> list[tuple[str, Cell]]:
    """The cells to draw, named by the keys in which they differ."""
    differing = [axis for axis in axes if len({cell.labels[axis.name] for cell in cells}) > 1]
    return [(title_of(cell, differing), cell) for cell in cells[:_MOST_MAPS]]


def _cut(count: int) -> str:
    return f"; the first {_MOST_MAPS} of {count:,} maps" if count > _MOST_MAPS else ""


def _add_numbers(page: Page, summary: Summary) -> None:
    page.section("Numbers")
    keys = [axis.path[-1] for axis in summary.axes]
    caption = f"{summary.legend} results.csv has every run."
    if len(summary.cells) > _MOST_ROWS:
        caption = f"The first {_MOST_ROWS} of {len(summary.cells):,} rows. {caption}"
    headers, rows = headers_and_rows(summary.columns)
    colored = keys.index("strategy") if "strategy" in keys else None
    page.table(headers, rows[:_MOST_ROWS], left=len(keys), caption=caption, strategy_column=colored)
