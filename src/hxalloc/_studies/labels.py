"""Short names for the values that a study or a comparison varies."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hxalloc import _plugins
from hxalloc._errors import InputError
from hxalloc._network.topology import parse_sides
from hxalloc._schema import as_name
from hxalloc._studies.keys import get
from hxalloc._units import parse_bytes, parse_seconds

Label = str | int | float | bool

SIZES = ("bytes", "packet_bytes")

_SPELT_BY_US = ("strategy", "routing", "workload", "kind", "mapping", "neighborhood", "order")
_LONGEST_LABEL = 60


def label_values(key: str | int, values: Sequence[Any]) -> list[Label]:
    """A different label for each value of a key. Numbers stand for themselves."""
    labels = [_label(key, value) for value in values]
    kinds = [get(value, ("kind",)) for value in values]
    if key == "topology":  # two fabrics of a kind go by all their keys
        labels = [
            label if labels.count(label) == 1 else _label("", value)
            for label, value in zip(labels, values, strict=True)
        ]
    if key == "workload":
        labels = [
            _file_name(value) or (as_name(kind) if kind and kinds.count(kind) == 1 else label)
            for value, kind, label in zip(values, kinds, labels, strict=True)
        ]
    # Our names go first: a user's function called `row` must not pass for ours.
    counts: Counter[Label] = Counter()
    for index in sorted(range(len(values)), key=lambda index: not _is_name(values[index])):
        label = labels[index]
        counts[label] += 1
        if counts[label] > 1:
            labels[index] = f"{label} #{counts[label]}"
    return labels


def _file_name(workload: object) -> str:
    file = get(workload, ("file",))
    return Path(file).name if isinstance(file, str | Path) else ""


def _is_name(value: object) -> bool:
    return isinstance(value, str) and not _plugins.is_reference(value)


def _label(key: str | int, value: Any) -> Label:
    if isinstance(value, bool | int | float):
        return value
    if key in (*SIZES, "seconds") and isinstance(value, str):
        with suppress(InputError):  # the scenario words it
            number: Label = (parse_bytes if key in SIZES else parse_seconds)(value)
            return number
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
    if key in _SPELT_BY_US and _is_name(value):
        return as_name(value)
    text = _describe(value)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def _topology_label(table: Mapping[str, Any]) -> str:
    kind, concentration = get(table, ("kind",)), get(table, ("concentration",))
    if kind is not None and as_name(kind) != "hyperx":
        return as_name(kind)
    sides = _label("sides", get(table, ("sides",)))
    return f"{sides} c{concentration}" if concentration else str(sides)


def _describe(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (_describe(v) if k == "kind" else f"{k}={_describe(v)}" for k, v in value.items())
        return " ".join(pairs) or "default"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    return str(value) if isinstance(value, int | float | None) else _plugins.label(value)
