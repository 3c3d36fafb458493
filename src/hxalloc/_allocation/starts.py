"""Placements with structure that a search by single swaps would rarely find."""

from collections.abc import Iterator

import numpy as np

from hxalloc._allocation.matching import Cell, spread_out
from hxalloc._allocation.search import Search
from hxalloc._topology import Ints


def matched(search: Search) -> Ints:
    """2D only: the fewest switches in any row or column. It may leave the remainder open."""
    machine, options = search.machine, search.options
    main, remainder = options.main, options.remainder

    def cells(switches: Ints) -> list[Cell]:
        return [divmod(switch, machine.sides[1]) for switch in switches.tolist()]

    def pick(count: int, *also_fixed: Cell) -> Ints:
        chosen = spread_out(machine.sides, offered, count, [*fixed, *also_fixed])
        return machine.switch_at(chosen)

    offered, fixed = cells(main.switches), cells(np.flatnonzero(options.fixed))
    if remainder.count and remainder.switches[0] in main.switches:
        switches = pick(main.count + 1)
        placement = search.start(switches)
        placement[switches.max()] = remainder.take
        return placement
    placement = search.start(pick(main.count))
    if remainder.count and shares_no_line(search, placement):
        for switch, cell in zip(remainder.switches, cells(remainder.switches), strict=True):
            whole = search.start(pick(main.count, cell))
            whole[switch] = remainder.take
            if shares_no_line(search, whole):
                return whole
    return placement


def shares_no_line(search: Search, placement: Ints) -> bool:
    held = placement.reshape(search.machine.sides) > 0
    return all(held.sum(axis).max() == 1 for axis in range(held.ndim))


def layered(search: Search, steps: int) -> Ints:
    """Whole layers of switches whose coordinates have one sum, modulo the longest side.

    A layer meets no line twice. In 2D it is a diagonal, and the layers that score best together
    are not consecutive: their gaps differ. In 3D it is a Latin square.
    """
    machine, main = search.machine, search.options.main
    sums = machine.coordinates(main.switches).sum(axis=1) % max(machine.sides)
    layers = sorted((main.switches[sums == s] for s in np.unique(sums)), key=len, reverse=True)
    chosen = main.switches[:0]
    while layers and len(chosen) + len(layers[0]) <= main.count:
        trials = max(steps * len(layers[0]) // main.count, 1) if len(chosen) else 1
        grown = [np.append(chosen, each) for each in layers[:trials] if len(each) == len(layers[0])]
        best = min(range(len(grown)), key=lambda index: search.score(search.start(grown[index])))
        chosen = grown[best]
        del layers[best]
    return search.start(chosen)


def fullest_lines(search: Search) -> Iterator[Ints]:
    """For each direction, the line that holds most of the main choice."""
    machine, switches = search.machine, search.options.main.switches
    coordinates = machine.coordinates(switches)
    for axis in reversed(range(machine.dimensions)):
        yield _commonest(switches, switches - coordinates[:, axis] * machine.strides[axis])


def fullest_slices(search: Search) -> Iterator[Ints]:
    """Parts of the main choice that never cross the shortest sides, which have fewest links."""
    machine, switches = search.machine, search.options.main.switches
    for axis in np.argsort(machine.sides, kind="stable")[:-2]:
        if 1 < machine.sides[axis] < max(machine.sides):
            switches = _commonest(switches, machine.coordinates(switches)[:, axis])
            yield switches


def _commonest(switches: Ints, labels: Ints) -> Ints:
    chosen: Ints = switches[labels == np.bincount(labels).argmax()]
    return chosen
