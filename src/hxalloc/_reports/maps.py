"""Pictures of the machine: a cell for each switch, and a tile for each plane beyond 2D."""

from collections.abc import Sequence
from math import ceil, prod, sqrt
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from hxalloc._arrays import Floats, Ints
from hxalloc._network.hyperx import HyperX
from hxalloc._reports.figures import panels
from hxalloc._reports.style import style_of

PLACEMENT_KEY = (
    "Each square is a switch and each stripe an endpoint. Later jobs of one strategy are paler; "
    "grey is background traffic and off-white is unused."
)
HEAT_KEY = (
    "Each square is a switch, with one band for each dimension (the last side at the bottom) "
    "and, in it, one stripe for the outgoing link to each coordinate; the switch's own stays pale."
)

DrawnJob = tuple[str | None, ArrayLike]
"""A job's strategy and its endpoints."""

_UNUSED = to_rgb("#F1F1F1")
_MOST_RULED_CELLS = 80


class LinkUse(Protocol):
    @property
    def sources(self) -> Ints: ...
    @property
    def targets(self) -> Ints: ...
    @property
    def utilization(self) -> Floats: ...


def _cells(machine: HyperX) -> tuple[Ints, Ints]:
    """The row and the column of every switch."""
    high, wide = (1, *machine.sides)[-2:]
    across = ceil(sqrt(prod(machine.sides[:-2])))
    plane, y, x = np.unravel_index(
        np.arange(machine.switches), (prod(machine.sides[:-2]), high, wide)
    )
    return plane // across * (high + 1) + y, plane % across * (wide + 1) + x


def _draw(axes: Axes, machine: HyperX, pixels: Floats, gap: float, **options: Any) -> AxesImage:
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
    # Without a frame, the planes of one map would mingle with those of the next.
    axes.spines[:].set(visible=machine.dimensions > 2, color="#999999", position=("outward", 3))
    axes.tick_params(length=0, labelsize=7, labelcolor="#666666")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    if machine.dimensions > 2:
        planes = f"{prod(machine.sides[:-2]):,} planes of {machine.sides[-2]}x{machine.sides[-1]}"
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(f"{planes}, in reading order", fontsize=7, color="#666666")
    return image


def draw_placement(axes: Axes, machine: HyperX, jobs: Sequence[DrawnJob]) -> None:
    colors = np.tile(_UNUSED, (machine.endpoints, 1))
    for strategy in dict.fromkeys(strategy for strategy, _ in jobs):
        color = np.array(to_rgb(style_of(strategy or "listed").color))
        copies = [endpoints for name, endpoints in jobs if name == strategy]
        paleness = np.linspace(0.35, 0.8, len(copies) - 1)
        for pale, endpoints in zip([0, *paleness], copies, strict=True):
            colors[np.asarray(endpoints, np.int64)] = color + (1 - color) * pale
    _draw(axes, machine, colors.reshape(machine.switches, 1, -1, 3), gap=1.0)


def draw_links(axes: Axes, machine: HyperX, links: LinkUse) -> AxesImage:
    """Links that are not listed are idle."""
    sides = np.array(machine.sides)
    use = np.zeros((machine.switches, machine.dimensions, sides.max()))
    targets = machine.coordinates(links.targets)
    dimension = (machine.coordinates(links.sources) != targets).argmax(axis=1)
    use[links.sources, dimension, targets[np.arange(len(targets)), dimension]] = links.utilization
    # Stretch the bands of short sides over the whole square.
    stretched = np.arange(sides.max()) * sides[:, None] // sides.max()
    use = np.take_along_axis(use, stretched[None], axis=2)
    return _draw(axes, machine, use, gap=np.nan, cmap="magma_r", vmin=0, vmax=1)


def _map_size(maps: Sequence[tuple[str, HyperX, object]]) -> tuple[float, float]:
    """Inches for the tallest of the maps with its title."""
    width = 5.0 if len(maps) == 1 else 2.5
    shapes = [_cells(machine) for _, machine, _ in maps]
    aspect = max((rows.max() + 1) / (columns.max() + 1) for rows, columns in shapes)
    lines = max(len(title.splitlines()) for title, _, _ in maps)
    return width, width * float(np.clip(aspect, 0.4, 1.4)) + 0.1 + 0.18 * lines


def placement_maps(maps: Sequence[tuple[str, HyperX, Sequence[DrawnJob]]]) -> Figure:
    """One map for each (title, machine, jobs)."""
    with panels(len(maps), columns=4, size=_map_size(maps)) as (figure, grid):
        for axes, (title, machine, jobs) in zip(grid, maps, strict=True):
            draw_placement(axes, machine, jobs)
            axes.set_title(title)
    return figure


def link_heat_maps(maps: Sequence[tuple[str, HyperX, LinkUse]]) -> Figure:
    """One map for each (title, machine, links), all on one scale."""
    with panels(len(maps), columns=4, size=_map_size(maps)) as (figure, grid):
        for axes, (title, machine, links) in zip(grid, maps, strict=True):
            image = draw_links(axes, machine, links)
            axes.set_title(title)
        figure.set_figwidth(figure.get_figwidth() + 0.8)
        figure.colorbar(
            image,
            ax=grid,
            label="link utilisation",
            format=PercentFormatter(1),
            shrink=0.8 / ceil(len(maps) / 4),
        )
    return figure
