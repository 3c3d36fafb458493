"""The `[topology]` table of scenarios and machine files, and the fabric that it describes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from reprlib import repr as abridged
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hxalloc._network.fabric import Cable, Fabric, as_cables
from hxalloc._network.hardware import Gbps
from hxalloc._network.hyperx import MAX_DIMENSIONS, HyperX
from hxalloc._network.kinds import Dragonfly, FatTree, Graph
from hxalloc._network.paths import MAX_SWITCHES, spare_cables
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError, blame
from hxalloc._support.schema import Count, Real, Table, Whole, one_of
from hxalloc._support.seeds import Stream, generator

MAX_ADAPTERS = 64

# For each kind, the keys that it needs and those that it may have.
_KEYS = {
    "hyperx": (("sides",), ("concentration", "parallel_cables")),
    "fat-tree": (("children", "parents"), ("concentration",)),
    "dragonfly": (("group_size", "global_cables"), ("concentration",)),
    "graph": (("cables", "endpoints"), ("wide_cables",)),
}


def parse_sides(sides: Any) -> Any:
    """Let `12x8` stand for [12, 8]."""
    if not isinstance(sides, str):
        return sides
    if not re.fullmatch(r"\s*\d{1,9}(\s*[xX×,]\s*\d{1,9})*\s*", sides):
        raise InputError(f"cannot read {sides!r} as sides; write them like 8x8 or 4x4x4")
    return [int(side) for side in re.findall(r"\d+", sides)]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, int | np.integer) else parse_sides(value)


def _frozen(value: Any) -> Any:
    """Lists as tuples, so that a table can be the key of a cache."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(map(_frozen, value))
    if isinstance(value, dict):
        raise InputError(f"give a list in square brackets, not {abridged(value)}")
    return value


def _as_speeds(value: Any) -> Any:
    return [value] if isinstance(value, int | float | str) else value


def _with_speed(cable: Any) -> Any:
    """It may be left out."""
    return (*cable, None) if isinstance(cable, tuple) and len(cable) == 2 else cable


def _check_slow_cable(cable: Any) -> Any:
    if not isinstance(cable, tuple) or len(cable) != 3:
        raise InputError(
            "give two switches and a speed in Gb/s, like slow_cables = [[0, 16, 100]], "
            f"not {abridged(list(cable) if isinstance(cable, tuple) else cable)}"
        )
    if cable[2] == 0:
        raise InputError("give a speed above 0, or move the cable to `failed_cables`")
    return cable


_GraphCable = Annotated[tuple[Whole, Whole, Gbps | None], BeforeValidator(_with_speed)]
_SlowCable = Annotated[tuple[Any, Any, Gbps], BeforeValidator(_check_slow_cable)]
_Width = Annotated[Real, Field(ge=1e-3, le=1e9)]
_Counts = Annotated[
    tuple[Count, ...], Field(min_length=1, max_length=MAX_DIMENSIONS), BeforeValidator(_as_list)
]
Failures = Annotated[tuple[Any, ...], BeforeValidator(_frozen)]


class Topology(Table):
    kind: Annotated[str, one_of("kind of topology", *_KEYS)] = "hyperx"
    sides: Annotated[tuple[Count, ...], BeforeValidator(parse_sides)] | None = None
    concentration: Count | None = None
    parallel_cables: _Counts | None = None
    children: _Counts | None = None
    parents: _Counts | None = None
    group_size: Count | None = None
    global_cables: Count | None = None
    cables: Annotated[tuple[_GraphCable, ...], BeforeValidator(_frozen)] | None = None
    endpoints: tuple[Whole, ...] | None = None
    wide_cables: tuple[tuple[Whole, Whole, _Width], ...] | None = None
    cable_gbps: Annotated[tuple[Gbps, ...], BeforeValidator(_as_speeds)] = ()
    slow_cables: Annotated[tuple[_SlowCable, ...], BeforeValidator(_frozen)] = ()
    adapters: Annotated[Count, Field(le=MAX_ADAPTERS)] = 1
    rails: bool = False
    failed_cables: Failures = ()
    failed_switches: Failures = ()
    random_failures: Annotated[Real, Field(ge=0, lt=1)] = 0

    @model_validator(mode="wrap")
    @classmethod
    def _from_fabric(cls, given: Any, validate: Any) -> Any:
        topology = validate(given.to_dict() if isinstance(given, Fabric) else given)
        topology._check_keys()
        _without_listed(topology)
        return topology

    def _check_keys(self) -> None:
        needed, allowed = _KEYS[self.kind]
        for kind, keys in _KEYS.items():
            for key in (*keys[0], *keys[1]):
                if getattr(self, key) is not None and key not in (*needed, *allowed):
                    raise InputError(
                        f"`{key}` describes a {kind}, and this is a {self.kind}, whose keys are "
                        f'{", ".join(needed + allowed)}; drop it, or set kind = "{kind}"'
                    )
        for key in needed:
            if getattr(self, key) is None:
                raise InputError(f"the key {key!r} is required for a {self.kind}; add it")

    def build(self, seed: int = 1) -> Fabric:
        """The fabric. The seed draws its `random_failures`."""
        return _without_random(self, seed) if self.random_failures else _without_listed(self)


def _as_built(table: Any) -> Fabric:
    match table.kind:
        case "hyperx":
            widths = table.parallel_cables or 1
            return HyperX(table.sides, table.concentration, parallel_cables=widths)
        case "fat-tree":
            each = table.concentration or table.parents[0]
            return FatTree(table.children, table.parents, concentration=each)
        case "dragonfly":
            each = table.concentration or table.global_cables
            return Dragonfly(table.group_size, table.global_cables, concentration=each)
    graph = Graph.of(as_cables(each[:2] for each in table.cables), table.endpoints)
    return replace(graph, wide_cables=tuple(_rated("wide_cables", table.wide_cables or (), graph)))


# The runs of a study share one fabric, and so the tables that it derives.
@lru_cache(maxsize=8)
def _without_listed(table: Topology) -> Fabric:
    plain, switches = _as_built(table), set()
    for number, given in enumerate(table.failed_switches):
        with blame(f"failed_switches[{number}]"):
            switches.add(plain.read_switch(given))
    fabric = replace(
        plain,
        cable_gbps=table.cable_gbps,
        slow_cables=_own_speeds(table, plain),
        adapters=table.adapters,
        rails=table.rails,
        failed_cables=as_cables(_read_cables("failed_cables", table.failed_cables, plain)),
        failed_switches=tuple(sorted(switches)),
    )
    if not len(fabric.live_endpoints):
        raise InputError("failed_switches: no switch with endpoints is left; list fewer")
    return fabric


def _own_speeds(table: Topology, fabric: Fabric) -> tuple[tuple[int, int, float], ...]:
    """A mention in `slow_cables` overrides the third entry of one of a graph's `cables`."""
    speeds = _rated("slow_cables", table.slow_cables, fabric)
    overridden = Counter(each[:2] for each in speeds)
    for one, other, gbps in table.cables or ():
        cable = min(one, other), max(one, other)
        overridden[cable] -= 1
        if gbps is not None and overridden[cable] < 0:
            speeds.append((*cable, gbps))
    return tuple(speeds)


def _rated(key: str, rows: Sequence[Any], fabric: Fabric) -> list[tuple[int, int, float]]:
    """The cables of some rows, each with its third entry."""
    ends = _read_cables(key, [row[:2] for row in rows], fabric)
    return [(*cable, row[2]) for cable, row in zip(ends, rows, strict=True)]


def _read_cables(key: str, pairs: Iterable[Any], fabric: Fabric) -> list[Cable]:
    cables: list[Cable] = []
    mentions: Counter[Cable] = Counter()
    for number, ends in enumerate(pairs):
        with blame(f"{key}[{number}]"):
            cables.append(cable := read_cable(ends, fabric))
            mentions[cable] += 1
            if mentions[cable] > (built := fabric.cables_between(*cable)):
                raise InputError(
                    f"{ends[0]!r} and {ends[1]!r} are listed {mentions[cable]} times, and have "
                    f"only {built} cable{'s' * (built > 1)} between them; each mention is one"
                )
    return cables


@lru_cache(maxsize=8)
def _without_random(table: Topology, seed: int) -> Fabric:
    """With one seed, a larger share fails the same cables and more."""
    fabric = _without_listed(table)
    if fabric.switches > MAX_SWITCHES:
        raise InputError(
            f"random_failures: {fabric} is past the limit of {MAX_SWITCHES:,} switches for a "
            "damaged fabric; use a smaller one"
        )
    shuffled = generator(seed, Stream.FAILURES).permutation(fabric.cables)
    spare = spare_cables(fabric.switches, shuffled)
    count = round(table.random_failures * len(shuffled))
    if count > len(spare):
        most = len(spare) * 1000 // len(shuffled) / 1000
        raise InputError(
            f"random_failures: {fabric} falls apart if more than {len(spare):,} of its "
            f"{len(shuffled):,} cables fail; give {most} or less"
        )
    return fabric.without(spare[:count].tolist())


def read_cable(ends: object, fabric: Fabric) -> Cable:
    if not isinstance(ends, tuple) or len(ends) != 2:
        one, other = map(fabric.switch_label, (0, 1))
        raise InputError(
            f"{abridged(ends)} is not a pair of switches; "
            f'write failed_cables = [["{one}", "{other}"]]'
        )
    low, high = sorted(map(fabric.read_switch, ends))
    if not fabric.cables_between(low, high):
        near = [fabric.switch_label(peer) for peer in np.unique(fabric.peers[low]) if peer >= 0]
        raise InputError(
            f"no cable joins {ends[0]!r} and {ends[1]!r}; "
            f"switch {fabric.switch_label(low)!r} is cabled to {abridged(near)}"
        )
    return low, high


def connected_fabric(table: Topology, seed: int) -> Fabric:
    fabric = table.build(seed)
    remedy = "join them by a cable, or list those that are cut off in `failed_switches`"
    check_connected(fabric, fabric.live_endpoints, remedy)
    return fabric


def check_connected(
    fabric: Fabric, endpoints: Ints, remedy: str, name: Callable[[int], str] | None = None
) -> None:
    """Refuse a fabric on which some of these endpoints cannot reach the others."""
    if isinstance(fabric, HyperX) and fabric.is_surely_connected:
        return
    switches = np.unique(fabric.switch_of(endpoints))
    is_apart = fabric.islands[switches] != np.bincount(fabric.islands[switches]).argmax()
    if is_apart.any():
        ends = sorted((switches[is_apart][0], switches[~is_apart][0]))
        one, other = map(name or fabric.switch_label, ends)
        raise InputError(
            f'the fabric is cut in two: no path remains between switches "{one}" and "{other}"; '
            f"{remedy}"
        )
