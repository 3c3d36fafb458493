"""Which varied key goes on the x axis, which on the lines and which on the panels; and drawing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import nan
from typing import Self

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from hxalloc._reports.figures import add_legend, draw_bars, draw_line, panels
from hxalloc._reports.style import Style, nth_style, style_of
from hxalloc._studies.labels import Label
from hxalloc._studies.summary import Cell, Measure
from hxalloc._studies.sweep import Axis

_WIDEST_LINEAR_RANGE = 8
_TALLEST_LINEAR_RANGE = 30
_MOST_TICKS = 8
_NO_BAR = (nan, nan, nan)  # keeps its row, so that the panels line up


@dataclass(frozen=True)
class Layout:
    x: Axis | None
    series: Axis | None
    facets: list[Axis]
    strategy: str
    """The strategy of the job under study, where that does not vary."""

    @classmethod
    def choose(cls, axes: Sequence[Axis], strategy: str) -> Self:
        numeric = [a for a in axes if all(type(each) in (int, float) for each in a.labels)]
        x = max(numeric, key=lambda a: (a.path[-1] == "load", len(a.labels)), default=None)
        others = [axis for axis in axes if axis is not x]
        series = max(others, key=_is_strategy, default=None)
        return cls(x, series, [axis for axis in others if axis is not series], strategy)

    def series_of(self, cell: Cell) -> str:
        return self.strategy if self.series is None else title_of(cell, [self.series])

    def style(self, cell: Cell) -> Style:
        if self.series is None or _is_strategy(self.series):
            return style_of(self.series_of(cell))
        return nth_style(self.series.labels.index(cell.labels[self.series.name]))

    def split(self, cells: Iterable[Cell]) -> list[list[Cell]]:
        """The cells of each panel."""
        groups: dict[tuple[Label, ...], list[Cell]] = defaultdict(list)
        for cell in cells:
            groups[tuple(cell.labels[axis.name] for axis in self.facets)].append(cell)
        return list(groups.values())


def _is_strategy(axis: Axis) -> bool:
    return axis.path[-1] == "strategy"


def title_of(cell: Cell, axes: Iterable[Axis]) -> str:
    """Names speak for themselves; numbers need their key."""
    labels = [(axis, cell.labels[axis.name]) for axis in axes]
    return "\n".join(
        label if isinstance(label, str) else f"{axis.name} = {axis.text(label)}"
        for axis, label in labels
    )


def plot(layout: Layout, groups: Sequence[Sequence[Cell]], measure: Measure) -> Figure:
    styles = {layout.series_of(cell): layout.style(cell) for cells in groups for cell in cells}
    height = 2.7 if layout.x else 0.9 + 0.27 * len(styles)
    size = (6.4, height * 1.3) if len(groups) == 1 else (3.6, height + 0.15 * len(layout.facets))
    columns = 2 if len(groups) == 4 else 3
    with panels(len(groups), columns=columns, size=size, sharex=layout.x is None) as (figure, grid):
        for axes, cells in zip(grid, groups, strict=True):
            axes.set_title(title_of(cells[0], layout.facets))
            if layout.x is None:
                bars = {layout.series_of(cell): cell.estimates[measure] for cell in cells}
                draw_bars(axes, {name: bars.get(name, _NO_BAR) for name in styles}, styles)
                axes.set_xlabel(f"{measure.name} ({measure.unit})")
            else:
                _draw_lines(axes, layout, layout.x, cells, measure)
        if layout.x is not None:
            _scale(grid, [cell.estimates[measure].mean for cells in groups for cell in cells])
            add_legend(figure, styles)
    return figure


def _scale(grid: Sequence[Axes], means: Sequence[float]) -> None:
    """One y axis for all panels; logarithmic if saturation would flatten the other points."""
    positive = [mean for mean in means if mean > 0] or [1.0]
    top = max(axes.get_ylim()[1] for axes in grid)
    for axes in grid:
        if max(positive) > _TALLEST_LINEAR_RANGE * min(positive):
            axes.set(yscale="log", ylim=(min(positive) / 1.5, max(positive) * 1.5))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        else:
            axes.set_ylim(0, top)


def _draw_lines(
    axes: Axes, layout: Layout, x: Axis, cells: Sequence[Cell], measure: Measure
) -> None:
    for name in dict.fromkeys(map(layout.series_of, cells)):
        line = [cell for cell in cells if layout.series_of(cell) == name]
        line.sort(key=lambda cell: float(cell.labels[x.name]))
        at, style = [float(cell.labels[x.name]) for cell in line], layout.style(line[0])
        draw_line(axes, at, [cell.estimates[measure] for cell in line], style)
        for position, cell in zip(at, line, strict=True):
            if cell.saturated:
                value = cell.estimates[measure].mean
                axes.plot(position, value, style.marker, mec=style.color, mfc="white", zorder=3)
    ticks, is_load = sorted(map(float, x.labels)), x.path[-1] == "load"
    doubling = all(low * 2 <= high for low, high in pairwise(ticks))
    if not is_load and doubling and 0 < ticks[0] * _WIDEST_LINEAR_RANGE <= ticks[-1]:
        axes.set_xscale("log", base=2)
    if not is_load and len(ticks) <= _MOST_TICKS:
        axes.set_xticks(ticks, [x.text(each) for each in sorted(x.labels)])
    axes.set_xlabel(f"offered {x.name} (flits/cycle/endpoint)" if x.name == "load" else x.name)
    axes.set_ylabel(f"{measure.name}\n({measure.unit})")
