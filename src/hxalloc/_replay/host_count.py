"""The size of a hostlist. A few bytes can name a million hosts, so none is spelt out."""

import re
from math import prod
from reprlib import repr as abridged

from hxalloc._support.errors import InputError

_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^\s,])+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_MAX_BRACKETS = 8


def count_hosts(hostlist: str) -> int:
    total = 0
    for item in _ITEM.findall(hostlist):
        parts = _BRACKETS.split(item)
        runs = [[_length(run) for run in inside.split(",")] for inside in parts[1::2]]
        is_unpaired = re.search(r"[][]", "".join(parts[::2]))
        if is_unpaired or len(runs) > _MAX_BRACKETS or not all(map(all, runs)):
            raise InputError(
                f"cannot read the hostlist {abridged(item)}; write it like n[01-04,09]"
            )
        total += prod(map(sum, runs))
    return total


def _length(run: str) -> int:
    """0 if it is no range."""
    match = _RANGE.fullmatch(run)
    return max(int(match[2] or match[1]) - int(match[1]) + 1, 0) if match else 0
