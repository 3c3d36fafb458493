"""The report of `curve`, and its figures as files."""

from collections.abc import Iterator
from dataclasses import replace
from math import nan
from pathlib import Path

from hxalloc._reports.columns import headers_and_rows
from hxalloc._reports.page import Page
from hxalloc._runs.statistics import Estimate
from hxalloc._studies.curve.result import KEYS, LEGEND, CurveLine, Curves
from hxalloc._studies.layout import Layout
from hxalloc._studies.study_figures import add_figures
from hxalloc._studies.summary import PACKET_LATENCY, THROUGHPUT, Cell
from hxalloc._studies.sweep import Axis

_LOAD = Axis("offered load (flits/cycle/node)", ("load",), [], [])
_ACCEPTED = replace(THROUGHPUT, unit="flits/cycle/node")
_FIGURES = {
    "latency": (
        PACKET_LATENCY,
        "Packet latency, with the wait at the source. Past a dotted line, the network is "
        "saturated and the latency has no bound.",
    ),
    "throughput": (_ACCEPTED, "Accepted load. Hollow markers are saturated."),
}


def write_curve_report(curves: Curves, lines: str | None, folder: Path) -> None:
    page = Page("Latency and throughput against load", curves.question, figures=folder / "figures")
    page.table(*headers_and_rows(curves.columns), left=len(curves.varied) or 1, caption=LEGEND)
    page.bullets(f"Note: {note}." for note in curves.notes)
    key = lines or next(iter(curves.varied), "routing")
    facets = [_axis(curves, other) for other in curves.varied if other != key]
    layout = Layout(_LOAD, [_axis(curves, key)], facets)
    groups = layout.split(cell for line in curves.lines for cell in _cells(line))
    intervals = " Bars are 95% intervals over the seeds." * (len(curves.seeds) > 1)
    for name, (measure, caption) in _FIGURES.items():
        page.section(name.capitalize())
        add_figures(page, layout, groups, measure, name, caption + intervals)
    page.write(folder / "report.html")


def _axis(curves: Curves, key: str) -> Axis:
    names = list(dict.fromkeys(getattr(line, key) for line in curves.lines))
    return Axis(key, (key,), names, names)


def _cells(line: CurveLine) -> Iterator[Cell]:
    names = {key: getattr(line, key) for key in KEYS}
    knee = line.saturation if any(point.saturated for point in line.points) else None
    for point in line.points:
        latency = nan if knee and point.load > knee else point.packet_latency or nan
        estimates = {
            PACKET_LATENCY: _estimate(latency, point.packet_latency_margin),
            _ACCEPTED: _estimate(point.accepted_load, point.accepted_load_margin),
        }
        yield Cell(names | {_LOAD.name: point.load}, estimates, point.saturated, knee=knee)


def _estimate(mean: float, margin: float | None) -> Estimate:
    margin = nan if margin is None else margin
    return Estimate(mean, mean - margin, mean + margin)
