"""A study file: a scenario and a `vary` table. Every combination of its values is one run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._scenarios.schema import Scenario
from hxalloc._studies.keys import SIZE, KeyPath, get, join_key, locate, put, split_key
from hxalloc._studies.labels import SIZES, Label, label_values
from hxalloc._support.errors import InputError, blame, unknown
from hxalloc._support.plugins import is_reference
from hxalloc._support.schema import Count, Table, as_key, as_name
from hxalloc._support.units import size_text
from hxalloc._workloads.given import recording_table
from hxalloc._workloads.schema import KINDS, Traffic, Workload
from hxalloc._workloads.sizes import is_kernel, kernel_name, sized_workload

MAX_RUNS = 100_000

_ALSO_RESULTS = ("packets", "cycles", "seconds")
_WORKLOAD_DEPTH = len(("jobs", 0, "workload"))


@dataclass(frozen=True)
class Axis:
    """One varied key."""

    name: str
    """Its column in the results."""
    path: KeyPath
    values: list[Any]
    labels: list[Label]

    @property
    def is_numeric(self) -> bool:
        return all(type(label) in (int, float) for label in self.labels)

    def text(self, label: Label) -> str:
        """A label as a table or an axis shows it."""
        return size_text(label) if self.path[-1] in SIZES and type(label) is int else str(label)


@dataclass(frozen=True)
class Point:
    labels: dict[str, Label]
    scenario: Scenario


@dataclass(frozen=True)
class Sweep:
    axes: list[Axis]
    points: list[Point]
    figure: Any = None
    """The file's `figure` table."""

    @property
    def job(self) -> int:
        """The job under study: the one whose strategy varies, or its mapping; else the first."""
        paths = [
            a.path for key in ("strategy", "mapping") for a in self.axes if a.path[2:] == (key,)
        ]
        return int(paths[0][1]) if paths else 0


class _RankSize(Table):
    packets_per_rank: Count | None = None


class _Seeds(Table):
    seeds: Count


def describe(labels: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {label}" for name, label in labels.items()) or "the scenario"


def expand(document: Mapping[str, Any], folder: Path, vary: Mapping[str, Any] | None) -> Sweep:
    """Every run of a study. The keys of `vary` join or replace those of the document's table."""
    base, own = _split(document)
    tables = [_flatten(table) for table in (own, vary or {})]
    workload_varies = any(key == ("workload",) for table in tables for key, *_ in table)
    by_path: dict[KeyPath, Axis] = {}
    for table in tables:
        by_path |= _axes(table, base, workload_varies, folder)
    axes = sorted(by_path.values(), key=lambda axis: axis.name == "seed")
    runs = prod(len(axis.values) for axis in axes)
    if runs > MAX_RUNS:
        raise InputError(
            f"vary: this makes {runs:,} runs, past the limit of {MAX_RUNS:,}; split the study"
        )
    points = []
    for choice in product(*(zip(axis.labels, axis.values, strict=True) for axis in axes)):
        labels = {axis.name: label for axis, (label, _) in zip(axes, choice, strict=True)}
        settings = [(axis.path, value) for axis, (_, value) in zip(axes, choice, strict=True)]
        with blame(f"with {describe(labels)}" if labels else None):
            points.append(Point(labels, Scenario.parse(_apply(base, settings), folder)))
    return Sweep(axes, points, get(document, ("figure",)))


def _split(document: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    known = [*Scenario.model_fields, "vary", "figure", SIZE]
    for key in document:
        if as_key(key) not in known:
            raise InputError(f"{unknown('key', key, known)}. Lists of values go under [vary]")
    tables = [value for key, value in document.items() if as_key(key) == "vary"]
    if len(tables) > 1:
        raise InputError("the key 'vary' appears twice; remove one")
    base = {
        key: _as_table(value)
        for key, value in document.items()
        if as_key(key) not in ("vary", "figure")
    }
    return base, tables[0] if tables else {}


def _flatten(table: Any, within: str = "") -> list[tuple[KeyPath, str, Any]]:
    """TOML reads `router.speedup = [1, 2]` as a table within a table."""
    if not isinstance(table, Mapping):
        raise InputError('vary: give a table of lists, such as strategy = ["row", "diagonal"]')
    pairs = []
    for written, values in table.items():
        spelt = f"{within}{written}"
        if as_key(written) == "seeds" and isinstance(values, Real | str):
            with blame("vary"):
                values = range(1, _Seeds.parse({"seeds": _as_table(values)}).seeds + 1)
        if isinstance(values, Mapping):
            pairs += _flatten(values, f"{spelt}.")
        else:
            pairs.append((split_key(spelt), spelt, values))
    return pairs


def _axes(
    table: list[tuple[KeyPath, str, Any]],
    base: Mapping[str, Any],
    workload_varies: bool,
    folder: Path,
) -> dict[KeyPath, Axis]:
    axes: dict[KeyPath, Axis] = {}
    for key, written, given in table:
        with blame(f"vary.{written}"):
            path = locate(key, base, workload_varies=workload_varies)
            if path in axes:
                raise InputError(f"{axes[path].name!r} already varies this; remove one")
            values = _values(given)
            if path[-1] == "workload":
                values = [_recording(value, folder) for value in values]
            name = join_key(("workload", *key) if key[0] in _ALSO_RESULTS else key)
            axes[path] = Axis(name, path, values, label_values(path[-1], values, folder))
    return axes


def _values(given: Any) -> list[Any]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError(f"give a list of values in square brackets, such as [{given!r}]")
    values = [_as_table(value) for value in islice(given, MAX_RUNS + 1)]
    if not 1 <= len(values) <= MAX_RUNS:
        raise InputError(f"give from 1 to {MAX_RUNS:,} values")
    seen = set()
    for value in values:
        is_name = isinstance(value, str) and not is_reference(value)
        # 1 and 1.0 are one value, as are "MIN" and "min".
        text = (
            as_name(value) if is_name else value if isinstance(value, int | float) else repr(value)
        )
        if text in seen:
            raise InputError(f"{value!r} appears twice; remove one")
        seen.add(text)
    return values


def _recording(workload: Any, folder: Path) -> Any:
    """A path stands for the table that replays it."""
    if isinstance(workload, str) and not (is_reference(workload) or is_kernel(workload)):
        is_there = workload in (each.name for each in folder.iterdir())
        workload = Path(workload) if is_there or re.search(r"[./]", workload) else workload
    if isinstance(workload, Path):
        return recording_table((folder / workload.expanduser()).absolute())
    return workload


def _as_table(value: Any) -> Any:
    """What a notebook passes, as a file would hold it."""
    if isinstance(value, Fabric):
        return value.to_dict()
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _apply(base: Mapping[str, Any], settings: list[tuple[KeyPath, Any]]) -> dict[str, Any]:
    """Outer keys go first, so that `load` applies to each value of `workload`."""
    settings = sorted(settings, key=lambda setting: len(setting[0]))
    document = base
    for path, value in settings:
        if path == ("topology",) and not isinstance(value, Mapping):
            path = ("topology", "sides")
        if len(path) <= _WORKLOAD_DEPTH:
            document = put(document, path, value)
    for path, workload in list(_named_workloads(document, base, dict(settings))):
        document = put(document, path, workload)
    for path, value in settings:
        if len(path) > _WORKLOAD_DEPTH:
            owner = get(document, home := path[:_WORKLOAD_DEPTH])
            if home[-1] == "workload" and (callable(owner) or is_reference(owner)):
                document = put(document, home, {"kind": "custom", "pattern": owner})
            document = put(document, path, value)
    return {key: value for key, value in document.items() if as_key(key) != SIZE}


def _named_workloads(
    document: Mapping[str, Any], base: Mapping[str, Any], settings: Mapping[KeyPath, Any]
) -> Iterator[tuple[KeyPath, Any]]:
    """A bare name is sized by `packets_per_rank` or `bytes`, or takes over the amount written."""
    packets = _RankSize.parse({SIZE: get(document, (SIZE,))}).packets_per_rank
    jobs = get(document, ("jobs",))
    sized = False
    for index, job in enumerate(jobs if isinstance(jobs, list | tuple) else ()):
        path, name = ("jobs", index, "workload"), get(job, ("workload",))
        if not isinstance(name, str) or is_reference(name):
            continue
        if packets is None:
            written = get(base, path)
            size = settings.get((*path, "bytes"), get(written, ("bytes",)))
            kind = KINDS.get(as_name(get(written, ("kind",))), Traffic)
            new = KINDS.get(as_name(name), Workload)
            if new is not kind and not (issubclass(new, Traffic) and issubclass(kind, Traffic)):
                kernel_name(name)
                if size is not None:
                    yield path, sized_workload(name, 0, 0, size)
                    continue
                raise InputError(
                    f"the workload {name!r} needs a size; put `{SIZE} = 128` at the top of the "
                    "file, vary `bytes`, or give each workload as a table"
                )
            lost = kind.model_fields.keys() - new.model_fields.keys() | {"name"}
            keys = written.items() if isinstance(written, Mapping) else ()
            yield path, put({k: v for k, v in keys if as_key(k) not in lost}, ("kind",), name)
            continue
        ranks = get(job, ("ranks",)) or len(get(job, ("endpoints",)) or ())
        with blame(join_key(path)):
            if type(ranks) is not int or ranks < 1:
                raise InputError(f"`{SIZE}` needs the job's size; give `ranks` as a whole number")
            size = settings.get((*path, "bytes"))
            yield path, sized_workload(name, ranks, packets, size)
        sized = True
    if packets is not None and not sized:
        raise InputError(f'`{SIZE}` sizes only workloads given by name, like "all-to-all"')
