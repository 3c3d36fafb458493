"""The figures of studies and curves: one measure, as lines or bars, in panels."""

from collections.abc import Sequence
from itertools import pairwise
from math import nan

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from hxalloc._reports.figures import (
    add_legend,
    draw_bars,
    draw_hollow,
    draw_line,
    panels,
    set_title,
    wrapped,
)
from hxalloc._reports.page import Page
from hxalloc._studies.layout import Layout, title_of
from hxalloc._studies.summary import Cell, Measure
from hxalloc._studies.sweep import Axis

_PANELS_PER_FIGURE = 12
_WIDEST_LINEAR_RANGE = 8
_TALLEST_LINEAR_RANGE = 30
_MOST_TICKS = 8
_LETTERS_ALONG_AN_AXIS = 36
_NO_BAR = (nan, nan, nan)  # keeps its row, so that the panels line up


def add_figures(
    page: Page,
    layout: Layout,
    groups: Sequence[Sequence[Cell]],
    measure: Measure,
    name: str,
    caption: str,
) -> None:
    """A panel for each group of cells."""
    for number, start in enumerate(range(0, len(groups), _PANELS_PER_FIGURE), 1):
        figure = _plot(layout, groups[start : start + _PANELS_PER_FIGURE], measure)
        page.figure(figure, f"{name} {number}" if start else name, caption)


def _plot(layout: Layout, groups: Sequence[Sequence[Cell]], measure: Measure) -> Figure:
    styles = {layout.series_of(cell): layout.style(cell) for cells in groups for cell in cells}
    row = 0.12 + 0.15 * max(wrapped(name).count("\n") + 1 for name in styles)
    height = (2.7 if layout.x.is_numeric else 3.2) if layout.x else 0.9 + row * len(styles)
    size = (6.4, height * 1.3) if len(groups) == 1 else (3.6, height + 0.15 * len(layout.facets))
    columns = 2 if len(groups) == 4 else 3
    with panels(len(groups), columns=columns, size=size, sharex=layout.x is None) as (figure, grid):
        for axes, cells in zip(grid, groups, strict=True):
            if layout.x is None:
                bars = {layout.series_of(cell): cell.estimates[measure] for cell in cells}
                draw_bars(axes, {name: bars.get(name, _NO_BAR) for name in styles}, styles)
                axes.set_xlabel(f"{measure.name} ({measure.unit})")
            else:
                _draw_lines(axes, layout, layout.x, cells, measure)
            set_title(axes, title_of(cells[0], layout.facets), size[0] - 0.7 * (not layout.x))
        if layout.x is not None:
            means = [cell.estimates[measure].mean for cells in groups for cell in cells]
            _scale(grid, means, measure)
            if layout.series:
                add_legend(figure, styles)
    return figure


def _scale(grid: Sequence[Axes], means: Sequence[float], measure: Measure) -> None:
    """One y axis for all panels; logarithmic if saturation would flatten the other points."""
    positive = [mean for mean in means if mean > 0] or [1.0]
    top = max(max(positive) * 1.05, *(axes.get_ylim()[1] for axes in grid))
    for axes in grid:
        if max(positive) > _TALLEST_LINEAR_RANGE * min(positive) and not measure.is_share:
            axes.set(yscale="log", ylim=(min(positive) / 1.5, top * 1.4))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        else:
            axes.set_ylim(0, top)


def _draw_lines(
    axes: Axes, layout: Layout, x: Axis, cells: Sequence[Cell], measure: Measure
) -> None:
    names = list(dict.fromkeys(map(layout.series_of, cells)))
    for index, name in enumerate(names):
        line = sorted((c for c in cells if layout.series_of(c) == name), key=layout.position)
        # Between names there is nothing, so their points are not joined, and stand side by side.
        aside = 0 if x.is_numeric else (index - (len(names) - 1) / 2) * 0.5 / len(names)
        at, style = [layout.position(cell) + aside for cell in line], layout.style(line[0])
        draw_line(axes, at, [cell.estimates[measure] for cell in line], style, joined=x.is_numeric)
        for position, cell in zip(at, line, strict=True):
            if cell.saturated:
                draw_hollow(axes, position, cell.estimates[measure].mean, style)
        if line[0].knee and not measure.is_share:
            axes.axvline(line[0].knee, color=style.color, linestyle=":", linewidth=1)
    _mark(axes, x)
    axes.set_xlabel(f"offered {x.name} (flits/cycle/endpoint)" if x.name == "load" else x.name)
    axes.set_ylabel(f"{measure.name}\n({measure.unit})")


def _mark(axes: Axes, x: Axis) -> None:
    if not x.is_numeric:
        labels, ticks = x.labels, [float(at) for at in range(len(x.labels))]
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    else:
        labels = sorted(x.labels)
        ticks = [float(label) for label in labels]
        if x.path[-1] == "load":
            axes.set_xlim(left=0)
            return
        doubling = all(low * 2 <= high for low, high in pairwise(ticks))
        if doubling and 0 < ticks[0] * _WIDEST_LINEAR_RANGE <= ticks[-1]:
            axes.set_xscale("log", base=2)
        elif len(ticks) > _MOST_TICKS or _are_crowded(ticks):
            axes.locator_params(axis="x", nbins=5)
            return
    texts = [wrapped(x.text(label)) for label in labels]
    if max(map(len, texts)) * len(texts) > _LETTERS_ALONG_AN_AXIS:
        axes.set_xticks(ticks, texts, rotation=40, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(ticks, texts)


def _are_crowded(ticks: Sequence[float]) -> bool:
    return any(high - low < (ticks[-1] - ticks[0]) / 12 for low, high in pairwise(ticks))
