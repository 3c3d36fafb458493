"""A study file: a scenario and a `vary` table. Every combination of its values is one run."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._scenarios.schema import Scenario
from hxalloc._studies import keys
from hxalloc._studies.keys import SIZE, KeyPath, get, join_key, put
from hxalloc._studies.labels import SIZES, SPELT_BY_US, Label, is_name, label_values
from hxalloc._support.errors import InputError, blame, unknown
from hxalloc._support.plugins import is_reference
from hxalloc._support.schema import Count, Table, Wholes, as_key, as_name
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
    figure: Any
    """The file's `figure` table."""

    @property
    def job(self) -> int:
        """The job under study: the one whose strategy varies, or its mapping; else the first."""
        paths = [
            a.path for key in ("strategy", "mapping") for a in self.axes if a.path[2:] == (key,)
        ]
        return int(paths[0][1]) if paths else 0


class _Amounts(Table):
    packets_per_rank: Count | None = None
    seeds: Count = 1
    ranks: Count | None = None
    ranks_per_node: Count | None = None
    endpoints: Wholes | None = None


def describe(labels: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {label}" for name, label in labels.items()) or "the scenario"


def expand(document: Mapping[str, Any], folder: Path, vary: Mapping[str, Any] | None) -> Sweep:
    """Every run of a study. The keys of `vary` join or replace those of the document's table."""
    base, own = _split(document)
    tables = [_flatten(table) for table in (own, vary or {})]
    workload_varies = any(key == ("workload",) for table in tables for key, *_ in table)
    by_setting: dict[KeyPath, Axis] = {}
    for table in tables:
        by_setting |= _axes(table, base, workload_varies, folder)
    if ("machine",) in by_setting:
        base = put(base, ("topology",), None)
    axes = sorted(by_setting.values(), key=lambda axis: axis.name == "seed")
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
    return Sweep(axes, points, get(document, "figure"))


def _split(document: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    known = [*Scenario.model_fields, "vary", "figure", SIZE]
    for key in document:
        if as_key(key) not in known:
            raise InputError(f"{unknown('key', key, known)}. Lists of values go under [vary]")
    tables = [value for key, value in document.items() if as_key(key) == "vary"]
    if len(tables) > 1:
        raise InputError("the key 'vary' appears twice; remove one")
    base = {k: _as_table(v) for k, v in document.items() if as_key(k) not in ("vary", "figure")}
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
                values = range(1, _Amounts.parse({"seeds": _as_table(values)}).seeds + 1)
        if isinstance(values, Mapping):
            pairs += _flatten(values, f"{spelt}.")
        else:
            pairs.append((keys.split_key(spelt), spelt, values))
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
            path = keys.locate(key, base, workload_varies=workload_varies)
            if (setting := keys.setting_at(path)) in axes:
                raise InputError(f"{axes[setting].name!r} already varies this; remove one")
            values = _values(given)
            if path[-1] == "workload":
                values = [_recording(value, folder) for value in values]
            _check_distinct(path[-1], values)
            name = join_key(("workload", *key) if key[0] in _ALSO_RESULTS else key)
            axes[setting] = Axis(name, path, values, label_values(path[-1], values, folder))
    return axes


def _values(given: Any) -> list[Any]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError(f"give a list of values in square brackets, such as [{given!r}]")
    values = [_as_table(value) for value in islice(given, MAX_RUNS + 1)]
    if not 1 <= len(values) <= MAX_RUNS:
        raise InputError(f"give from 1 to {MAX_RUNS:,} values")
    return values


def _check_distinct(key: str | int, values: list[Any]) -> None:
    """1 and 1.0 are one value, as are "MIN" and "min". The user's own names are as written."""
    seen = set()
    for value in values:
        same = value if isinstance(value, Real) else repr(value)
        if key in SPELT_BY_US and is_name(value):
            same = as_name(value)
        if same in seen:
            raise InputError(f"{value!r} appears twice; remove one")
        seen.add(same)


def _recording(workload: Any, folder: Path) -> Any:
    """A path stands for the table that replays it."""
    if is_name(workload) and not is_kernel(workload):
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
    document = _with_named_workloads(document, base, dict(settings))
    for path, value in settings:
        if len(path) > _WORKLOAD_DEPTH:
            owner = get(document, *(home := path[:_WORKLOAD_DEPTH]))
            if home[-1] == "workload" and (callable(owner) or is_reference(owner)):
                document = put(document, home, {"kind": "custom", "pattern": owner})
            document = put(document, path, value)
    return {key: value for key, value in document.items() if as_key(key) != SIZE}


def _with_named_workloads(
    document: Mapping[str, Any], base: Mapping[str, Any], settings: Mapping[KeyPath, Any]
) -> Mapping[str, Any]:
    """A bare name is sized by `packets_per_rank` or `bytes`, or takes over the amount written."""
    packets = _Amounts.parse({SIZE: get(document, SIZE)}).packets_per_rank
    named = {
        ("jobs", index, "workload"): job
        for index, job in enumerate(keys.jobs_of(document))
        if is_name(get(job, "workload"))
    }
    if packets and not named:
        raise InputError(f'`{SIZE}` sizes only workloads given by name, like "all-to-all"')
    for path, job in named.items():
        name, size = get(job, "workload"), settings.get((*path, "bytes"))
        if packets is None:
            table = _in_place_of(get(base, *path), name, size)
        else:
            with blame(join_key(path[:-1])):
                table = sized_workload(name, _ranks_of(job), packets, size)
        document = put(document, path, table)
    return document


def _ranks_of(job: Any) -> int:
    given = _Amounts.parse({key: get(job, key) for key in ("ranks", "ranks_per_node", "endpoints")})
    listed = given.endpoints or ()
    is_per_rank = len(set(listed)) < len(listed)
    each = 1 if is_per_rank else given.ranks_per_node or 1
    if not (ranks := given.ranks or len(listed) * each):
        raise InputError(f"`{SIZE}` needs the job's size; give `ranks`")
    return ranks


def _in_place_of(written: Any, name: str, size: Any) -> Any:
    """A kind like the written one keeps its keys. Any other needs a size in bytes."""
    old, new = KINDS.get(as_name(get(written, "kind")), Traffic), KINDS.get(as_name(name), Workload)
    if new is old or (issubclass(new, Traffic) and issubclass(old, Traffic)):
        lost = old.model_fields.keys() - new.model_fields.keys() | {"name"}
        pairs = written.items() if isinstance(written, Mapping) else ()
        return put({key: value for key, value in pairs if as_key(key) not in lost}, ("kind",), name)
    kernel, size = kernel_name(name), get(written, "bytes") if size is None else size
    if size is None:
        raise InputError(
            f"the workload {name!r} needs a size; put `{SIZE} = 128` at the top of the "
            "file, vary `bytes`, or give each workload as a table"
        )
    return sized_workload(kernel, 0, 0, size)
