"""A job's ranks as rows, coloured by whether they compute or wait."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from hxalloc._models.result import SimulationResult
from hxalloc._models.spans import REPEATING
from hxalloc._reports.figures import panels
from hxalloc._reports.page import Page
from hxalloc._support.arrays import Array, Floats, Ints
from hxalloc._support.units import time_text, time_unit

COMPUTING_COLOR, WAITING_COLOR = "#332288", "#DDCC77"
_COLUMNS, _MOST_ROWS, _MOST_RULED_ROWS = 900, 256, 32
_SPANS_IN_A_CLOSE_UP = 100


def add_ranks_over_time(
    page: Page, result: SimulationResult, index: int, title: str, until: float = 0
) -> None:
    """Of one job, if the result has its spans. The axis runs at least `until` then."""
    if not result.spans or not len(table := result.spans.tables[index]):
        return
    ranks, job = result.spans.ranks[index], result.jobs[index]
    whole = table["start"].min(), max(table["end"].max(), until)
    windows = [whole, *_close_up(table, whole[1] - whole[0])]
    height = 1.1 + min(0.25 * len(ranks), 2.2)
    with panels(len(windows), columns=1, size=(8, height)) as (figure, grid):
        for axes, window in zip(grid, windows, strict=True):
            _draw(axes, table, ranks, job.ranks, *window)
            if window is not whole:
                axes.set_title(f"A close-up, from {time_text(window[0])}")
        keys = [Patch(color=COMPUTING_COLOR), Patch(color=WAITING_COLOR)]
        figure.legend(keys, ["computing", "waiting"], loc="outside upper right", ncols=2)
    caption = (
        f"{title}: {time_text(job.seconds or 0)}. A shade in between is a mean over time, or over "
        f"neighbouring ranks. White is after a rank's end. {result.spans.remark}"
    )
    page.figure(figure, "ranks over time", caption)


def _close_up(table: Array, seconds: float) -> list[tuple[float, float]]:
    """From the middle of the busiest rank's spans, if the whole run cannot show those singly."""
    own = table[table["rank"] == np.bincount(table["rank"]).argmax()]
    stretches = np.split(own, np.flatnonzero(own["kind"] == REPEATING))
    own = max(stretches, key=len)[1:]
    own = own[max(len(own) - _SPANS_IN_A_CLOSE_UP, 0) // 2 :][:_SPANS_IN_A_CLOSE_UP]
    is_worth_it = len(own) > 2 and own["end"][-1] - own["start"][0] < seconds / 5
    return [(own["start"][0], own["end"][-1])] if is_worth_it else []


def _draw(axes: Axes, table: Array, ranks: Ints, size: int, start: float, end: float) -> None:
    table = table[(table["end"] > start) & (table["start"] < end)]
    count = min(len(ranks), _MOST_ROWS)
    rows = np.arange(len(ranks)) * count // len(ranks)
    alive, computing = (
        _binned(table, rows[ranks.searchsorted(table["rank"])], weights, count, start, end)
        for weights in (np.ones(len(table)), table["computing"])
    )
    shares = (computing / alive.clip(1e-9)).clip(0, 1)[..., None]
    colors = shares * to_rgb(COMPUTING_COLOR) + (1 - shares) * to_rgb(WAITING_COLOR)
    image = 1 - (1 - colors) * (alive / np.bincount(rows)[:, None]).clip(0, 1)[..., None]
    unit, name = time_unit(end - start)
    extent = 0, (end - start) / unit, size - 0.5, -0.5
    axes.imshow(image, aspect="auto", extent=extent, interpolation="nearest")
    if size <= _MOST_RULED_ROWS:
        axes.hlines(np.arange(1, size) - 0.5, *extent[:2], color="white", linewidth=1)
    axes.set(xlabel=f"time ({name})", ylabel="rank")
    axes.locator_params("y", integer=True, min_n_ticks=1)
    axes.grid(visible=False)


def _binned(
    table: Array, rows: Ints, weights: Floats, count: int, start: float, end: float
) -> Floats:
    """The weight that covers each column of each row: the sum of the rises and falls before it."""
    changes = np.zeros(count * (_COLUMNS + 2))
    for edge, sign in (("start", 1), ("end", -1)):
        parts, columns = np.modf(((table[edge] - start) / (end - start)).clip(0, 1) * _COLUMNS)
        cells = rows * (_COLUMNS + 2) + columns.astype(np.int64)
        changes += sign * np.bincount(cells, weights * (1 - parts), len(changes))
        changes += sign * np.bincount(cells + 1, weights * parts, len(changes))
    return changes.reshape(count, -1).cumsum(axis=1)[:, :_COLUMNS]
