"""The values that a study, a comparison or a curve varies, and short names for them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from hxalloc._network.routings import routing_name
from hxalloc._network.topology import parse_sides
from hxalloc._studies.keys import get
from hxalloc._support import plugins
from hxalloc._support.errors import InputError
from hxalloc._support.schema import as_key, as_name
from hxalloc._support.units import parse_bytes, parse_seconds

Label = str | int | float | bool

SIZES = ("bytes", "packet_bytes", "eager_bytes")

SPELT_BY_US = (
    *("strategy", "routing", "workload", "kind", "mapping", "neighborhood", "order"),
    *("model", "host", "algorithm"),
)
_LONGEST_LABEL = 60
_LONGEST_SETTING = 20
_Value = TypeVar("_Value")


def _as_list(given: Any) -> list[Any]:
    """A list of numbers is one value: a topology's sides, or a mapping."""
    if isinstance(given, str | Mapping | BaseModel) or not isinstance(given, Iterable):
        return [given]
    listed = [each.tolist() if isinstance(each, np.ndarray) else each for each in given]
    return [listed] if listed and isinstance(listed[0], Integral) else listed


Several = Annotated[
    tuple[_Value, ...],
    Field(min_length=1),
    BeforeValidator(_as_list),
    AfterValidator(lambda listed: tuple(x for at, x in enumerate(listed) if x not in listed[:at])),
]
"""One value, or a list of them without its repeats."""


def label_values(key: str | int, values: Sequence[Any], folder: Path = Path()) -> list[Label]:
    """A different label for each value of a key. Numbers stand for themselves."""
    if key == "workload":
        labels = _workload_labels(values)
    else:
        labels = [_label(key, value, folder) for value in values]
    counts = Counter(labels)
    files = Counter(x for x, v in zip(labels, values, strict=True) if plugins.is_reference(v))
    for at, (label, value) in enumerate(zip(labels, values, strict=True)):
        if key == "topology" and counts[label] > 1:  # two fabrics of a kind go by all their keys
            labels[at] = _cut(_describe(value))
        elif plugins.is_reference(value) and files[label] > 1:  # namesakes go by their files
            labels[at] = "/".join(Path(value).parts[-2:])
    # Our names go first: a user's function called `row` must not pass for ours.
    return numbered(labels, sorted(range(len(values)), key=lambda at: not is_name(values[at])))


def numbered(labels: Sequence[Label], order: Iterable[int] | None = None) -> list[Label]:
    """Repeats get a number."""
    distinct, counts = list(labels), Counter[Label]()
    for index in order or range(len(labels)):
        counts[label := labels[index]] += 1
        if counts[label] > 1:
            distinct[index] = f"{label} #{counts[label]}"
    return distinct


def as_notes(remarks: Iterable[str]) -> list[str]:
    """Those of a run's remarks that concern no single job, as parts of a sentence."""
    general = (each for each in remarks if not each.startswith("Job "))
    return [each[0].lower() + each[1:].removesuffix(".") for each in general]


def _workload_labels(values: Sequence[Any]) -> list[Label]:
    """A table goes by its name, or else by what it is and the keys that set it apart."""
    titles, labels = [_title(value) for value in values], []
    for title, value in zip(titles, values, strict=True):
        alike = [other for each, other in zip(titles, values, strict=True) if each == title]
        is_unnamed = isinstance(value, Mapping) and not get(value, "name")
        keys = [
            f"{key}={_describe(setting)}"
            for key, setting in (value.items() if is_unnamed else ())
            if as_key(key) not in ("kind", "phases")
            and len(_describe(setting)) <= _LONGEST_SETTING
            and any(repr(get(other, as_key(key))) != repr(setting) for other in alike)
        ]
        labels.append(_cut(" ".join([title, *keys])) if is_unnamed else title)
    return list(labels)


def _title(workload: Any) -> str:
    if not isinstance(workload, Mapping):
        return str(_label("workload", workload))
    name, file, pattern, kind = (get(workload, k) for k in ("name", "file", "pattern", "kind"))
    if name or isinstance(file, str | Path):
        return str(name or Path(file).name)
    return as_name(kind) if pattern is None else plugins.label(pattern)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def is_name(value: object) -> bool:
    return isinstance(value, str) and not plugins.is_reference(value)


def _label(key: str | int, value: Any, folder: Path = Path()) -> Label:
    if isinstance(value, bool | int | float):
        return value
    with suppress(InputError):  # the scenario words it
        if key in SIZES and isinstance(value, str):
            return int(parse_bytes(value))
        if key == "seconds" and isinstance(value, str):
            return float(parse_seconds(value))
        if key == "routing" and plugins.is_reference(value):
            return routing_name(str(folder / Path(value).expanduser()))
    if key == "mapping" and isinstance(value, list | tuple):
        return "listed"
    if key == "topology" and isinstance(value, Mapping):
        return _topology_label(value)
    if key == "machine" and isinstance(value, str):
        return Path(value).stem
    if key in ("topology", "sides", "grid") and isinstance(value, str | list | tuple):
        return "x".join(map(str, parse_sides(value)))
    if key != "name" and isinstance(value, str) and re.fullmatch(r"[0-9]{1,19}(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    if key in SPELT_BY_US and is_name(value):
        return as_name(value)
    return _cut(_describe(value))


def _topology_label(table: Mapping[str, Any]) -> str:
    kind, concentration = get(table, "kind"), get(table, "concentration")
    if kind is not None and as_name(kind) != "hyperx":
        return as_name(kind)
    sides = _label("sides", get(table, "sides"))
    return f"{sides} c{concentration}" if concentration else str(sides)


def _describe(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (_describe(v) if k == "kind" else f"{k}={_describe(v)}" for k, v in value.items())
        return " ".join(pairs) or "default"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    return str(value) if isinstance(value, int | float | None) else plugins.label(value)
