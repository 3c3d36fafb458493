"""Slurm's hostlists, such as `n[000-007,012],login1`. Order and repeats are kept."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, product
from math import prod
from reprlib import repr as abridged

from hxalloc._network.fabric import MAX_ENDPOINTS
from hxalloc._support.errors import InputError

MAX_NAMES = MAX_ENDPOINTS
MAX_NAME_LENGTH = 255

_LONGEST_SLURM_RANGE = 1 << 16
_SHOWN_ITEMS, _SHOWN_CHARACTERS = 3, 200
_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^\s,])+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_DIGITS = "0123456789"

Ranges = list[tuple[range, int]]
"""What one pair of brackets holds: runs of numbers, each with its least number of digits."""


def expand(text: str) -> list[str]:
    """The names in a hostlist, in the order in which `scontrol show hostnames` prints them."""
    names: list[str] = []
    for match in _ITEM.finditer(text):
        texts, brackets = _parse(match[0])
        if len(names) + _size(brackets) > MAX_NAMES:
            raise InputError(
                f"the hostlist {abridged(text)} is past the limit of {MAX_NAMES:,} names; "
                "check its ranges"
            )
        names += _spell_out(texts, brackets)
    return names


def count_hosts(text: str) -> int:
    """A few bytes can name a million hosts, so none is spelt out."""
    return sum(_size(_parse(item)[1]) for item in _ITEM.findall(text))


def _size(brackets: list[Ranges]) -> int:
    return prod(sum(len(run) for run, _ in ranges) for ranges in brackets)


def _parse(item: str) -> tuple[list[str], list[Ranges]]:
    """The texts around an item's brackets, and the ranges inside them."""
    parts = _BRACKETS.split(item)
    texts = parts[::2]
    outside = "".join(texts)
    if "[" in outside or "]" in outside:
        raise _unreadable(item, "its brackets do not pair up; write it like n[01-04,09]")
    if not outside.isprintable():
        raise _unreadable(item, "it holds an invisible character; remove that")
    brackets = [[_parse_range(run, item) for run in part.split(",")] for part in parts[1::2]]
    digits = sum(max(len(f"{run[-1]:0{width}}") for run, width in each) for each in brackets)
    if len(outside) + digits > MAX_NAME_LENGTH:
        raise _unreadable(item, f"a name may have {MAX_NAME_LENGTH} characters at most")
    return texts, brackets


def _parse_range(text: str, item: str) -> tuple[range, int]:
    match = _RANGE.fullmatch(text)
    if match is None:
        if _RANGE.fullmatch(text.replace(" ", "")):
            raise _unreadable(item, "Slurm counts a space in brackets as a digit; remove it")
        raise _unreadable(item, f"{abridged(text)} is neither a number nor a range like 01-04")
    first, last = match[1], match[2] or match[1]
    if int(first) > int(last):
        raise _unreadable(item, f"the range {text} runs backwards; write {last}-{first}")
    return range(int(first), int(last) + 1), len(first)


def _unreadable(item: str, why: str) -> InputError:
    return InputError(f"cannot read the hostlist {abridged(item)}: {why}")


def _spell_out(texts: list[str], brackets: list[Ranges]) -> Iterator[str]:
    if not brackets:
        yield texts[0]
        return
    *leading, last = (
        [f"{number:0{width}}{after}" for run, width in ranges for number in run]
        for ranges, after in zip(brackets, texts[1:], strict=True)
    )
    # Slurm runs through the last brackets fastest, but then the first, the second, and so on.
    for pieces in product(*reversed(leading)):
        prefix = texts[0] + "".join(reversed(pieces))
        yield from (prefix + ending for ending in last)


def compress(names: Iterable[str]) -> str:
    """A hostlist that every version of Slurm expands to these names, in this order."""
    items: list[str] = []
    for (prefix, is_numbered), group in groupby(names, _family):
        members = list(group)
        if is_numbered and len(members) > 1:
            items.append(f"{prefix}[{','.join(_runs(name[len(prefix) :] for name in members))}]")
        else:
            items += members
    return ",".join(items)


def compress_adapters(names: Iterable[str]) -> str:
    """As `compress`, but names like n1/ib0 may also become n[1-4]/ib0, which is for us to read."""
    return ",".join(
        item + "".join(adapter)
        for adapter, run in groupby((name.partition("/") for name in names), lambda cut: cut[1:])
        for item in _ITEM.findall(compress(cut[0] for cut in run))
    )


def some(items: Sequence[str]) -> str:
    """The first few items, for a remark."""
    more = f" and {len(items) - _SHOWN_ITEMS:,} more" if len(items) > _SHOWN_ITEMS else ""
    return ", ".join(items[:_SHOWN_ITEMS]) + more


def some_hosts(names: Iterable[str]) -> str:
    """For a remark: their hostlist if it is short, or else the first few."""
    ordered = sorted(names, key=name_order)
    hostlist = compress_adapters(ordered)
    return hostlist if len(hostlist) <= _SHOWN_CHARACTERS else some(ordered)


def _family(name: str) -> tuple[str, bool]:
    prefix = name.rstrip(_DIGITS)
    return prefix, bool(_RANGE.fullmatch(name, len(prefix)))


def _runs(numbers: Iterable[str]) -> list[str]:
    runs: list[list[str]] = []
    for number in numbers:
        run = runs[-1] if runs else []
        if 0 < len(run) < _LONGEST_SLURM_RANGE and number == f"{int(run[-1]) + 1:0{len(run[0])}}":
            run.append(number)
        else:
            runs.append([number])
    return [run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]


def name_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that compares numbers by value, so that n9 comes before n10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
