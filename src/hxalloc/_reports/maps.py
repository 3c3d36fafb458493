"""Pictures of a fabric, with a cell for each switch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from math import ceil, prod
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from hxalloc._models.link_use import LinkLoads
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._network.paths import NO_PEER
from hxalloc._reports.figures import panels
from hxalloc._reports.sheets import Sheet
from hxalloc._reports.style import style_of
from hxalloc._support.arrays import Floats, Ints

PLACEMENT_KEY = (
    "Each cell is a switch and each stripe an endpoint. Later jobs of one strategy are paler; "
    "grey is background traffic and off-white is unused. Of a tree, only the leaves are shown. A "
    "cross marks a switch that has failed."
)
HEAT_KEY = (
    "Each cell is a switch, and each stripe the busiest of one or a few of its outgoing links, in "
    "the order of the switches that they lead to. The bottom band has the adapters of its nodes, "
    "each in its busier direction, or in a tree the links down. Above it are the other cables: on "
    "a HyperX, a band for each dimension, in which the switch's own coordinate stays pale. Blue "
    "links have failed."
)

Drawn = Machine | Fabric
"""A machine also knows its nodes' adapters."""
DrawnJob = tuple[str | None, ArrayLike]
"""A job's strategy and its endpoints."""

_UNUSED = to_rgb("#F1F1F1")
_MOST_RULED_CELLS = 80
_MOST_ROW_TITLES = 20
_STRIPES_ACROSS = 160
"""Of a whole heat map. Thinner ones would hide a single hot link."""
_FAILED_LINK = 2.0
_HEAT = colormaps["magma_r"].with_extremes(over="#56B4E9")


def _draw(axes: Axes, sheet: Sheet, pixels: Floats, gap: float, **options: Any) -> AxesImage:
    """`pixels` is indexed by switch, band, stripe and, if it holds colours, channel."""
    high, wide = sheet.shape
    _, bands, stripes, *channels = pixels.shape
    canvas = np.full((high, bands, wide, stripes, *channels), gap)
    canvas[sheet.rows, :, sheet.columns] = pixels
    image = axes.imshow(
        canvas.reshape(high * bands, wide * stripes, *channels),
        extent=(-0.5, wide - 0.5, high - 0.5, -0.5),
        interpolation="none",
        **options,
    )
    if max(high, wide) <= _MOST_RULED_CELLS:
        rule: dict[str, Any] = {"color": "white", "linewidth": min(1.2, 40 / max(high, wide))}
        axes.hlines(np.arange(high + 1) - 0.5, -0.5, wide - 0.5, **rule)
        axes.vlines(np.arange(wide + 1) - 0.5, -0.5, high - 0.5, **rule)
    axes.grid(visible=False)
    axes.tick_params(length=0, labelsize=7, labelcolor="#666666")
    _label_axes(axes, sheet)
    if failed := list(sheet.fabric.failed_switches):
        size = min(6, 150 / max(high, wide))
        axes.plot(sheet.columns[failed], sheet.rows[failed], "x", color="#555555", markersize=size)
    return image


def _label_axes(axes: Axes, sheet: Sheet) -> None:
    fabric = sheet.fabric
    has_planes = isinstance(fabric, HyperX) and fabric.dimensions > 2
    # Without a frame, the planes of one map would mingle with those of the next.
    axes.spines[:].set(visible=has_planes, color="#999999", position=("outward", 3))
    if not isinstance(fabric, HyperX):
        titled = [row for row, title in enumerate(sheet.titles) if title]
        titled = titled[:: ceil(len(titled) / _MOST_ROW_TITLES)]
        axes.set(xticks=[], yticks=titled, yticklabels=[sheet.titles[row] for row in titled])
        axes.set_aspect("auto")
    elif has_planes:
        planes = f"{prod(fabric.sides[:-2]):,} planes of {fabric.sides[-2]}x{fabric.sides[-1]}"
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(f"{planes}, in reading order", fontsize=7, color="#666666")
    else:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


def _stripes_for(counts: Ints) -> int:
    """So many that each of any `counts` things gets equally many, if that takes few."""
    stripes = int(np.lcm.reduce(np.unique(counts[counts > 0]), initial=1))
    return stripes if 0 < stripes <= 4 * counts.max() else max(int(counts.max()), 1)


def _draw_placement(axes: Axes, sheet: Sheet, jobs: Sequence[DrawnJob]) -> None:
    fabric, adapters = sheet.fabric, sheet.machine.adapters
    colors = np.tile(_UNUSED, (fabric.endpoints + 1, 1))
    for strategy in dict.fromkeys(strategy for strategy, _ in jobs):
        color = np.array(to_rgb(style_of(strategy or "listed").color))
        copies = [endpoints for name, endpoints in jobs if name == strategy]
        paleness = np.linspace(0.35, 0.8, len(copies) - 1)
        for pale, endpoints in zip([0, *paleness], copies, strict=True):
            colors[np.asarray(endpoints, np.int64)] = color + (1 - color) * pale
    colors[adapters.endpoints] = colors[adapters.owners]
    counts, stripes = fabric.endpoint_counts[:, None], _stripes_for(fabric.endpoint_counts)
    shown = fabric.first_endpoints[:-1, None] + np.arange(stripes) * counts // stripes
    _draw(axes, sheet, colors[np.where(counts, shown, -1)][:, None], gap=1.0)
    first, high, wide = sheet.leaf_box
    axes.set(xlim=(-0.5, wide - 0.5), ylim=(first + high - 0.5, first - 0.5))


def _port_use(fabric: Fabric, links: LinkLoads) -> Floats:
    """Parallel cables all show the busiest. Links that are not listed are idle."""
    built = fabric.intact.peers
    first_ports = (built[links.sources] == links.targets[:, None]).argmax(axis=1)
    use = np.zeros(built.shape)
    np.maximum.at(use, (links.sources, first_ports), links.utilization.clip(max=1))
    for port in range(1, built.shape[1]):
        use[:, port] += use[:, port - 1] * (built[:, port] == built[:, port - 1])
    return np.where((built != NO_PEER) & (fabric.peers == NO_PEER), _FAILED_LINK, use)


def _draw_links(axes: Axes, sheet: Sheet, links: LinkLoads) -> AxesImage:
    fabric, built = sheet.fabric, sheet.fabric.intact.peers
    if isinstance(fabric, HyperX):
        bands, is_drawn = fabric.dimensions + 1, np.ones(built.shape, bool)
        port_bands = np.broadcast_to(fabric.port_dimensions, built.shape)
    else:
        bands, is_drawn = 2, built != NO_PEER
        port_bands = 1 * (sheet.levels[built] < sheet.levels[:, None])
    switches = np.append(np.nonzero(is_drawn)[0], fabric.switch_of(range(len(links.adapters))))
    strips = bands * switches + np.append(port_bands[is_drawn], [bands - 1] * len(links.adapters))
    order = strips.argsort(kind="stable")
    use = np.append(_port_use(fabric, links)[is_drawn], links.adapters.clip(max=1))[order]
    counts = np.bincount(strips.astype(np.int64), minlength=bands * fabric.switches)
    stripes = min(_stripes_for(counts), max(_STRIPES_ACROSS // sheet.shape[1], 1))
    firsts = (counts.cumsum() - counts)[:, None] + np.arange(stripes) * counts[:, None] // stripes
    pixels = np.maximum.reduceat(np.append(use, 0), firsts.ravel()).reshape(-1, stripes)
    pixels[counts == 0] = np.nan
    if bands == 2:  # a spine has only one, which then fills its cell
        pixels[counts == 0] = pixels[np.flatnonzero(counts == 0) ^ 1]
    return _draw(
        axes, sheet, pixels.reshape(-1, bands, stripes), gap=np.nan, cmap=_HEAT, vmin=0, vmax=1
    )


def _panels(
    sheets: Sequence[Sheet], titles: Sequence[str], shapes: Sequence[tuple[int, ...]]
) -> AbstractContextManager[tuple[Figure, list[Axes]]]:
    """Each as large as the tallest of the maps with its title."""
    is_large = max(wide for _, wide in shapes) > 16
    width = (8.5 if is_large else 5.0) if len(sheets) == 1 else 10 / _abreast(sheets)
    aspect = max(high / wide for high, wide in shapes)
    lines = max(len(title.splitlines()) for title in titles)
    height = min(width * float(np.clip(aspect, 0.15, 1.4)), 5.5 if len(sheets) == 1 else 3.5)
    if all(sheet.titles for sheet in sheets):
        height = min(height, 0.3 + 0.3 * max(high for high, _ in shapes))
    return panels(len(sheets), columns=_abreast(sheets), size=(width, height + 0.1 + 0.18 * lines))


def _abreast(sheets: Sequence[Sheet]) -> int:
    """The titles of rows need room."""
    return 2 if any(sheet.titles for sheet in sheets) else 4


def placement_maps(maps: Sequence[tuple[str, Drawn, Sequence[DrawnJob]]]) -> Figure:
    """One map for each (title, machine, jobs)."""
    titles, machines, placements = zip(*maps, strict=True)
    sheets = list(map(Sheet, machines))
    with _panels(sheets, titles, [sheet.leaf_box[1:] for sheet in sheets]) as (figure, grid):
        for axes, title, sheet, jobs in zip(grid, titles, sheets, placements, strict=True):
            _draw_placement(axes, sheet, jobs)
            axes.set_title(title)
    return figure


def link_heat_maps(maps: Sequence[tuple[str, Drawn, LinkLoads]]) -> Figure:
    """One map for each (title, machine, links), on one scale."""
    titles, machines, uses = zip(*maps, strict=True)
    sheets = list(map(Sheet, machines))
    with _panels(sheets, titles, [sheet.shape for sheet in sheets]) as (figure, grid):
        for axes, title, sheet, links in zip(grid, titles, sheets, uses, strict=True):
            image = _draw_links(axes, sheet, links)
            axes.set_title(title)
        figure.set_figwidth(figure.get_figwidth() + 0.8)
        figure.colorbar(
            image,
            ax=grid,
            label="link utilisation",
            format=PercentFormatter(1),
            shrink=0.8 / ceil(len(maps) / _abreast(sheets)),
        )
    return figure
