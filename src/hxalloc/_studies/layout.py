"""Which varied key goes on the x axis, which on the lines and which on the panels."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator

from hxalloc._reports.style import Style, nth_style, style_of
from hxalloc._studies.keys import join_key, split_key
from hxalloc._studies.labels import Label
from hxalloc._studies.summary import Cell
from hxalloc._studies.sweep import Axis, Sweep
from hxalloc._support.errors import InputError, blame, unknown
from hxalloc._support.plugins import label
from hxalloc._support.schema import Table

_Keys = Annotated[
    tuple[str, ...], BeforeValidator(lambda keys: [keys] if isinstance(keys, str) else keys)
]


class _Wishes(Table):
    """A study's `figure` table."""

    x: str | None = None
    lines: _Keys | None = None
    panels: _Keys | None = None


@dataclass(frozen=True)
class Layout:
    x: Axis | None
    """Without one, each series is a bar."""
    series: list[Axis]
    facets: list[Axis]
    strategy: str = ""
    """The strategy of the job under study, where that does not vary."""

    @classmethod
    def choose(cls, sweep: Sweep, asked: Mapping[str, Any]) -> Self:
        """What the caller asks for wins over the file, key by key."""
        given = {key: value for key, value in asked.items() if value is not None}
        wishes = _Wishes.parse(dict(_Wishes.parse(sweep.figure or {})) | given)
        axes = [axis for axis in sweep.axes if axis.name != "seed"]
        with blame("x"):
            x = None if wishes.x is None else _find(wishes.x, axes)
        with blame("lines"):
            series = [_find(key, axes) for key in wishes.lines or ()]
        with blame("panels"):
            facets = [_find(key, axes) for key in wishes.panels or ()]
        named = [axis.name for axis in (x, *series, *facets) if axis]
        for name in named:
            if named.count(name) > 1:
                raise InputError(f"{name!r} is named twice; give it to one of x, lines and panels")
        free = [axis for axis in axes if axis.name not in named and len(axis.labels) > 1]
        if x is None:
            numeric = [axis for axis in free if axis.is_numeric]
            x = max(numeric, key=lambda a: (a.path[-1] == "load", len(a.labels)), default=None)
        free = [axis for axis in free if axis is not x]
        if wishes.lines is None and wishes.panels is not None:
            series = free
        elif wishes.lines is None and free:
            favourites = ("routing", "strategy") if x else ("strategy", "routing")
            series = [max(free, key=lambda a: [a.path[-1] == key for key in favourites])]
        facets += [axis for axis in free if axis not in series]
        job = sweep.points[0].scenario.jobs[sweep.job]
        return cls(x, series, facets, label(job.strategy or "listed"))

    def series_of(self, cell: Cell) -> str:
        return title_of(cell, self.series, ", ") or self.strategy

    def style(self, cell: Cell) -> Style:
        if [axis.path[-1] for axis in self.series] in ([], ["strategy"]):
            return style_of(self.series_of(cell))
        index = 0
        for axis in self.series:
            index = index * len(axis.labels) + axis.labels.index(cell.labels[axis.name])
        return nth_style(index)

    def position(self, cell: Cell) -> float:
        """On the x axis. Names stand in the order given."""
        if self.x is None:
            return 0
        value = cell.labels[self.x.name]
        return float(value) if self.x.is_numeric else self.x.labels.index(value)

    def split(self, cells: Iterable[Cell]) -> list[list[Cell]]:
        """The cells of each panel."""
        groups: dict[tuple[Label, ...], list[Cell]] = defaultdict(list)
        for cell in cells:
            groups[tuple(cell.labels[axis.name] for axis in self.facets)].append(cell)
        return list(groups.values())


def _find(written: str, axes: Sequence[Axis]) -> Axis:
    """By its column's name, or by the end of its path."""
    key = split_key(written)
    if key == ("seed",):
        raise InputError("figures are means over the seeds; choose another key")
    found = [axis for axis in axes if axis.name == join_key(key)]
    found = found or [axis for axis in axes if axis.path[-len(key) :] == key]
    if not axes:
        raise InputError("nothing varies but the seed; add lists of values under [vary]")
    if len(found) != 1:
        raise unknown("varied key", written, (axis.name for axis in axes))
    return found[0]


def title_of(cell: Cell, axes: Iterable[Axis], between: str = "\n") -> str:
    """Names speak for themselves; numbers need their key."""
    labels = [(axis, cell.labels[axis.name]) for axis in axes]
    return between.join(
        value if isinstance(value, str) else f"{axis.name} = {axis.text(value)}"
        for axis, value in labels
    )
