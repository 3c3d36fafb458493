"""Pictures of a fabric: a cell for each switch, by its coordinates or else in titled rows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from math import ceil, prod, sqrt
from typing import Any, Protocol

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from hxalloc._arrays import Floats, Ints
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.paths import NO_PEER
from hxalloc._reports.figures import panels
from hxalloc._reports.style import style_of

PLACEMENT_KEY = (
    "Each square is a switch and each stripe an endpoint. Later jobs of one strategy are paler; "
    "grey is background traffic and off-white is unused. A dot marks a switch without endpoints, "
    "and a cross one that has failed."
)
HEAT_KEY = (
    "Each square is a switch, with a stripe for each outgoing link, in the order of the switches "
    "that they lead to. A HyperX has a band of them for each dimension, the last side at the "
    "bottom, in which the switch's own coordinate stays pale. Parallel cables show the busiest. "
    "Blue links have failed."
)

DrawnJob = tuple[str | None, ArrayLike]
"""A job's strategy and its endpoints."""

_UNUSED = to_rgb("#F1F1F1")
_MOST_RULED_CELLS = 80
_MOST_ROW_TITLES = 16
_FAILED_LINK = -1.0
_HEAT = colormaps["magma_r"].with_extremes(under="#56B4E9")


class LinkUse(Protocol):
    @property
    def sources(self) -> Ints: ...
    @property
    def targets(self) -> Ints: ...
    @property
    def utilization(self) -> Floats: ...


def _cells(machine: Fabric) -> tuple[Ints, Ints]:
    """The row and the column of every switch."""
    if not isinstance(machine, HyperX):
        rows, columns = np.empty((2, machine.switches), np.int64)
        for row, (_, switches) in enumerate(machine.rows()):
            rows[switches], columns[switches] = row, range(len(switches))
        return rows, columns
    high, wide = (1, *machine.sides)[-2:]
    across = ceil(sqrt(prod(machine.sides[:-2])))
    plane, y, x = np.unravel_index(
        np.arange(machine.switches), (prod(machine.sides[:-2]), high, wide)
    )
    return plane // across * (high + 1) + y, plane % across * (wide + 1) + x


def _draw(axes: Axes, machine: Fabric, pixels: Floats, gap: float, **options: Any) -> AxesImage:
    """`pixels` is indexed by switch, band, stripe and, if it holds colours, channel."""
    rows, columns = _cells(machine)
    high, wide = int(rows.max()) + 1, int(columns.max()) + 1
    _, bands, stripes, *channels = pixels.shape
    canvas = np.full((high, bands, wide, stripes, *channels), gap)
    canvas[rows, :, columns] = pixels
    image = axes.imshow(
        canvas.reshape(high * bands, wide * stripes, *channels),
        extent=(-0.5, wide - 0.5, high - 0.5, -0.5),
        interpolation="none",
        **options,
    )
    if max(high, wide) <= _MOST_RULED_CELLS:
        rule: dict[str, Any] = {"color": "white", "linewidth": min(1.2, 9 / max(high, wide))}
        axes.hlines(np.arange(high + 1) - 0.5, -0.5, wide - 0.5, **rule)
        axes.vlines(np.arange(wide + 1) - 0.5, -0.5, high - 0.5, **rule)
    axes.grid(visible=False)
    axes.tick_params(length=0, labelsize=7, labelcolor="#666666")
    _label_axes(axes, machine)
    _mark(axes, machine, np.array(machine.failed_switches, int), "x")
    return image


def _label_axes(axes: Axes, machine: Fabric) -> None:
    has_planes = isinstance(machine, HyperX) and machine.dimensions > 2
    # Without a frame, the planes of one map would mingle with those of the next.
    axes.spines[:].set(visible=has_planes, color="#999999", position=("outward", 3))
    if not isinstance(machine, HyperX):
        titles, switches = zip(*machine.rows(), strict=True)
        every = ceil(len(titles) / _MOST_ROW_TITLES)
        axes.set(xticks=[], yticks=range(0, len(titles), every), yticklabels=titles[::every])
        axes.set_aspect(float(np.clip(0.4 * max(map(len, switches)) / len(titles), 1, 3)))
    elif has_planes:
        planes = f"{prod(machine.sides[:-2]):,} planes of {machine.sides[-2]}x{machine.sides[-1]}"
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(f"{planes}, in reading order", fontsize=7, color="#666666")
    else:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


def _mark(axes: Axes, machine: Fabric, switches: Ints, marker: str) -> None:
    if len(switches):
        rows, columns = _cells(machine)
        size = min(6, 90 / (max(rows.max(), columns.max()) + 1))
        axes.plot(columns[switches], rows[switches], marker, color="#555555", markersize=size)


def _stretched(counts: Ints) -> Ints:
    """For each of some squares, which of its `counts` things each of equally many stripes shows."""
    stripes = int(np.lcm.reduce(counts[counts > 0], initial=1))
    stripes = stripes if 0 < stripes <= 4 * counts.max() else max(int(counts.max()), 1)
    return np.arange(stripes) * counts[:, None] // stripes


def draw_placement(axes: Axes, machine: Fabric, jobs: Sequence[DrawnJob]) -> None:
    colors = np.tile(_UNUSED, (machine.endpoints, 1))
    for strategy in dict.fromkeys(strategy for strategy, _ in jobs):
        color = np.array(to_rgb(style_of(strategy or "listed").color))
        copies = [endpoints for name, endpoints in jobs if name == strategy]
        paleness = np.linspace(0.35, 0.8, len(copies) - 1)
        for pale, endpoints in zip([0, *paleness], copies, strict=True):
            colors[np.asarray(endpoints, np.int64)] = color + (1 - color) * pale
    is_bare = machine.endpoint_counts == 0
    shown = machine.first_endpoints[:-1, None] + _stretched(machine.endpoint_counts)
    pixels = np.vstack([colors, _UNUSED])[np.where(is_bare[:, None], -1, shown)]
    _draw(axes, machine, pixels[:, None], gap=1.0)
    _mark(axes, machine, np.flatnonzero(is_bare), ".")


def draw_links(axes: Axes, machine: Fabric, links: LinkUse) -> AxesImage:
    """Links that are not listed are idle."""
    built = machine.intact.peers
    use = np.where((built != NO_PEER) & (machine.peers == NO_PEER), _FAILED_LINK, 0)
    # The first of several parallel ports stands for them all.
    first_ports = (built[links.sources] == links.targets[:, None]).argmax(axis=1)
    busiest = np.zeros(use.shape)
    np.maximum.at(busiest, (links.sources, first_ports), links.utilization)
    for port in range(1, built.shape[1]):
        busiest[:, port] += busiest[:, port - 1] * (built[:, port] == built[:, port - 1])
    use = np.where(use, use, busiest)
    if isinstance(machine, HyperX):
        ports = machine.first_ports[:-1, None] + _stretched(np.diff(machine.first_ports))
        pixels = use[:, ports]
    else:
        pixels = np.take_along_axis(use, _stretched((built != NO_PEER).sum(axis=1)), 1)[:, None]
    return _draw(axes, machine, pixels, gap=np.nan, cmap=_HEAT, vmin=0, vmax=1)


def _panels(
    maps: Sequence[tuple[str, Fabric, object]],
) -> AbstractContextManager[tuple[Figure, list[Axes]]]:
    """Each as large as the tallest of the maps with its title."""
    width = 5.0 if len(maps) == 1 else 10 / _abreast(maps)
    shapes = [_cells(machine) for _, machine, _ in maps]
    aspect = max((rows.max() + 1) / (columns.max() + 1) for rows, columns in shapes)
    lines = max(len(title.splitlines()) for title, _, _ in maps)
    height = min(width * float(np.clip(aspect, 0.3, 1.4)), 7 if len(maps) == 1 else 3.5)
    return panels(len(maps), columns=_abreast(maps), size=(width, height + 0.1 + 0.18 * lines))


def _abreast(maps: Sequence[tuple[str, Fabric, object]]) -> int:
    """The titles of rows need room."""
    return 4 if all(isinstance(machine, HyperX) for _, machine, _ in maps) else 2


def placement_maps(maps: Sequence[tuple[str, Fabric, Sequence[DrawnJob]]]) -> Figure:
    """One map for each (title, machine, jobs)."""
    with _panels(maps) as (figure, grid):
        for axes, (title, machine, jobs) in zip(grid, maps, strict=True):
            draw_placement(axes, machine, jobs)
            axes.set_title(title)
    return figure


def link_heat_maps(maps: Sequence[tuple[str, Fabric, LinkUse]]) -> Figure:
    """One map for each (title, machine, links), all on one scale."""
    with _panels(maps) as (figure, grid):
        for axes, (title, machine, links) in zip(grid, maps, strict=True):
            image = draw_links(axes, machine, links)
            axes.set_title(title)
        figure.set_figwidth(figure.get_figwidth() + 0.8)
        figure.colorbar(
            image,
            ax=grid,
            label="link utilisation",
            format=PercentFormatter(1),
            shrink=0.8 / ceil(len(maps) / _abreast(maps)),
        )
    return figure
