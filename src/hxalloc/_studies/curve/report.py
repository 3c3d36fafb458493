"""The report of `curve`, and its figures as files."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from math import nan
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from hxalloc._reports.figures import Reading, add_legend, draw_hollow, draw_line, panels, set_title
from hxalloc._reports.page import Page
from hxalloc._reports.style import Style, nth_style
from hxalloc._studies.curve.result import CurveLine, Curves

_PANELS_PER_FIGURE = 12
_TALLEST_LINEAR_RANGE = 20
_UNIT = "(flits/cycle/node)"
_CAPTIONS = {
    "latency": "Packet latency, with the wait at the source. Past a dotted line, the network is "
    "saturated and the latency has no bound.",
    "throughput": "Accepted load. Hollow markers are saturated.",
}


def write_curve_report(curves: Curves, lines: str | None, folder: Path) -> None:
    key = lines or next(iter(curves.varied), "routing")
    names = dict.fromkeys(getattr(line, key) for line in curves.lines)
    styles = {name: nth_style(index) for index, name in enumerate(names)}
    groups: dict[str, dict[str, CurveLine]] = {}
    for line in curves.lines:
        title = "\n".join(getattr(line, other) for other in curves.varied if other != key)
        groups.setdefault(title, {})[getattr(line, key)] = line

    page = Page("Latency and throughput against load", curves._question, figures=folder / "figures")
    columns = curves._columns()
    rows = zip(*(column.cells for column in columns), strict=True)
    left = len(curves.varied) or 1
    page.table([column.header for column in columns], rows, left=left, caption=curves._legend)
    page.bullets(f"Note: {note}." for note in curves.notes)
    intervals = " Bars are 95% intervals over the seeds." * (len(curves.seeds) > 1)
    for name, caption in _CAPTIONS.items():
        page.section(name.capitalize())
        for start in range(0, len(groups), _PANELS_PER_FIGURE):
            part = f" {start // _PANELS_PER_FIGURE + 1}" if start else ""
            drawn = dict(list(groups.items())[start : start + _PANELS_PER_FIGURE])
            page.figure(_plot(name, drawn, styles), name + part, caption + intervals)
    page.write(folder / "report.html")


def _plot(
    name: str, groups: Mapping[str, Mapping[str, CurveLine]], styles: Mapping[str, Style]
) -> Figure:
    size = (5, 3.3) if len(groups) == 1 else (3.5, 2.9)
    columns = 2 if len(groups) == 4 else 3
    with panels(len(groups), columns=columns, size=size, sharey=True) as (figure, grid):
        for axes, (title, lines) in zip(grid, groups.items(), strict=True):
            for label, line in lines.items():
                (_draw_latency if name == "latency" else _draw_throughput)(
                    axes, line, styles[label]
                )
            set_title(axes, title, size[0])
            axes.set_xlabel(f"offered load {_UNIT}")
            axes.set_xlim(left=0)
            axes.tick_params(labelleft=True)
        every = [line for lines in groups.values() for line in lines.values()]
        _scale(grid[0], every if name == "latency" else [])
        add_legend(figure, styles)
    return figure


def _reading(value: float, margin: float | None) -> Reading:
    return (value, nan, nan) if margin is None else (value, value - margin, value + margin)


def _draw_latency(axes: Axes, line: CurveLine, style: Style) -> None:
    readings = {
        point.load: _reading(point.packet_latency, point.packet_latency_margin)
        for point in takewhile(lambda point: not point.saturated, line.points)
        if point.packet_latency is not None
    }
    draw_line(axes, list(readings), list(readings.values()), style)
    if line.saturation and any(point.saturated for point in line.points):
        axes.axvline(line.saturation, color=style.color, linestyle=":", linewidth=1)
    axes.set_ylabel("packet latency (cycles)")


def _draw_throughput(axes: Axes, line: CurveLine, style: Style) -> None:
    readings = [_reading(point.accepted_load, point.accepted_load_margin) for point in line.points]
    draw_line(axes, [point.load for point in line.points], readings, style)
    for point in line.points:
        if point.saturated:
            draw_hollow(axes, point.load, point.accepted_load, style)
    axes.set_ylabel(f"accepted load {_UNIT}")


def _scale(axes: Axes, lines: Sequence[CurveLine]) -> None:
    """From 0, unless the knees of these latencies would flatten the rest."""
    latencies = [p.packet_latency for line in lines for p in line.points if p.packet_latency]
    if latencies and max(latencies) > _TALLEST_LINEAR_RANGE * min(latencies):
        axes.set(yscale="log", ylim=(min(latencies) / 1.3, axes.get_ylim()[1] * 1.2))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    else:
        axes.set_ylim(bottom=0)
