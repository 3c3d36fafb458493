"""Figures in one style, made without pyplot, so that a notebook's own figures are left alone."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, NullFormatter, StrMethodFormatter

from hxalloc._reports.style import Style, style_of

Reading = tuple[float, float, float]
"""A value and the two ends of its interval, which are NaN if it has none."""

_SETTINGS: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 8),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.hspace": 0.07,
    "figure.constrained_layout.wspace": 0.04,
    "font.size": 9,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "hxalloc",
    "text.parse_math": False,  # a dollar in a user's name is a dollar
}
_NO_DATE: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_LETTERS_IN_A_TICK = 22
_INCHES_PER_LETTER = 0.078
_INCHES_PER_LEGEND_KEY = 0.6
_INCHES_PER_LINE = 0.16
_INCHES_BESIDE_AXES = 0.8


@contextmanager
def _our_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        yield


@contextmanager
def panels(
    count: int = 1,
    *,
    columns: int = 3,
    size: tuple[float, float] = (3.4, 2.8),
    sharex: bool = False,
    sharey: bool = False,
) -> Iterator[tuple[Figure, list[Axes]]]:
    """Yield a figure and its axes, each `size` inches. Draw inside the block."""
    columns = min(columns, count)
    rows = ceil(count / columns)
    with _our_style():
        figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
        grid = figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey).ravel()
        for spare in grid[count:]:
            spare.remove()
        yield figure, list(grid[:count])


def _error_bars(points: Sequence[Reading]) -> tuple[Any, Any]:
    value, low, high = np.array([tuple(point)[:3] for point in points], float).reshape(-1, 3).T
    return value, np.nan_to_num([value - low, high - value]).clip(min=0)


def draw_line(
    axes: Axes, x: Sequence[float], points: Sequence[Reading], style: Style, *, joined: bool = True
) -> None:
    """One series with its intervals."""
    value, error = _error_bars(points)
    look: dict[str, Any] = {"color": style.color, "marker": style.marker}
    look |= {"linestyle": "-" if joined else "", "capsize": 2 * error.any(), "elinewidth": 1}
    axes.errorbar(x, value, error, **look)


def draw_hollow(axes: Axes, x: float, y: float, style: Style) -> None:
    """Set one point of a series apart."""
    axes.plot(x, y, style.marker, mec=style.color, mfc="white", zorder=3)


def wrapped(text: str, letters: int = _LETTERS_IN_A_TICK) -> str:
    """In lines of at most so many letters, all of which can be drawn."""
    drawable = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    return "\n".join(fill(line, max(letters, 1)) for line in drawable.split("\n"))


def set_title(axes: Axes, text: str, inches: float) -> None:
    """Of a panel that is so wide."""
    axes.set_title(wrapped(text, int((inches - _INCHES_BESIDE_AXES) / _INCHES_PER_LETTER / 1.1)))


def draw_bars(
    axes: Axes, points: Mapping[str, Reading], styles: Mapping[str, Style] | None = None
) -> None:
    """One horizontal bar for each name, with its interval. By default, names are strategies."""
    value, error = _error_bars(list(points.values()))
    error[0] = np.fmin(error[0], value)  # the axis starts at 0 without a limit that would freeze it
    colors = [(styles[name] if styles else style_of(name)).color for name in points]
    whiskers = {"ecolor": "#555555", "capsize": 2 * error.any(), "elinewidth": 1}
    axes.barh(range(len(points)), value, xerr=error, color=colors, error_kw=whiskers)
    axes.set_yticks(range(len(points)), [wrapped(name) for name in points])
    axes.set_ylim(len(points) - 0.4, -0.6)
    axes.tick_params(labelbottom=True)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="y", visible=False)


def add_legend(figure: Figure, series: Sequence[str] | Mapping[str, Style]) -> None:
    """One legend under the whole figure: of strategies, or of names with their styles."""
    styles = series if isinstance(series, Mapping) else {name: style_of(name) for name in series}
    handles = [Line2D([], [], color=each.color, marker=each.marker) for each in styles.values()]
    room = int((figure.get_figwidth() - _INCHES_PER_LEGEND_KEY) / _INCHES_PER_LETTER)
    names = [wrapped(name, room) for name in styles]
    letters = max((len(line) for name in names for line in name.split("\n")), default=0)
    width = _INCHES_PER_LEGEND_KEY + letters * _INCHES_PER_LETTER
    rows = ceil(len(names) / max(1, int(figure.get_figwidth() / width))) or 1
    lines = rows + sum(name.count("\n") for name in names)
    figure.set_figheight(figure.get_figheight() + 0.06 * rows + _INCHES_PER_LINE * lines)
    with _our_style():
        figure.legend(handles, names, loc="outside lower center", ncols=ceil(len(names) / rows))


def render(figure: Figure, kind: str = "svg") -> bytes:
    """The figure as `svg`, `pdf` or `png`. The same figure gives the same bytes."""
    for axis in (each for axes in figure.axes for each in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatter):  # it would write TeX
            axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        if isinstance(axis.get_minor_formatter(), LogFormatter):
            axis.set_minor_formatter(NullFormatter())
    file = BytesIO()
    with _our_style():
        figure.savefig(file, format=kind, dpi=150, metadata=_NO_DATE.get(kind))
    if kind != "svg":
        return file.getvalue()
    return re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b"?", file.getvalue())  # XML bars these
