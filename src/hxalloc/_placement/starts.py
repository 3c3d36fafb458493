"""Placements with structure that a search by single swaps would rarely find."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._placement.matching import spread_out
from hxalloc._placement.search import Search


def starts(search: Search, steps: int, static_routing: bool) -> Iterator[Ints]:
    """Complete placements, with the kind that usually suits the routing first."""
    spread, compact = _spread(search, steps), _compact(search, steps, static_routing)
    return chain(compact, spread) if static_routing else chain(spread, compact)


def _spread(search: Search, steps: int) -> Iterator[Ints]:
    if search.machine.dimensions == 2:
        yield search.complete(_matched(search, steps), steps)
    yield search.complete(_layered(search, steps), steps)


def _compact(search: Search, steps: int, static_routing: bool) -> Iterator[Ints]:
    machine, count = search.machine, search.options.main.count
    # A full line and a few switches more can beat any spread, if the routing adapts.
    crossed = machine.dimensions == 2 and not static_routing and count < sum(machine.sides)
    for part in chain(_fullest_lines(search), _fullest_slices(search)):
        if len(part) >= count:
            yield search.complete(search.start(part[:0]), steps, among=part)
        elif crossed:
            yield search.complete(search.start(part), steps)


def _matched(search: Search, steps: int) -> Ints:
    """2D only: the fewest switches in any row or column. It may leave the remainder open."""
    sides, options = search.machine.sides, search.options
    main, remainder = options.main, options.remainder
    fixed = np.flatnonzero(options.fixed)
    if remainder.count and remainder.switches[0] in main.switches:
        switches = spread_out(sides, main.switches, main.count + 1, fixed)
        placement = search.start(switches)
        placement[switches.max()] = remainder.take
        return placement

    def share_no_line(*groups: Ints) -> bool:
        coordinates = search.machine.coordinates(np.concatenate(groups))
        return all(np.bincount(column).max() == 1 for column in coordinates.T)

    switches = spread_out(sides, main.switches, main.count, fixed)
    if remainder.count and share_no_line(fixed, switches):
        either = np.append(main.switches, remainder.switches)
        possible = share_no_line(fixed, spread_out(sides, either, main.count + 1, fixed))
        for last in remainder.switches[: steps * possible]:
            held = np.append(fixed, last)
            around = spread_out(sides, main.switches, main.count, held)
            if share_no_line(held, around):
                placement = search.start(around)
                placement[last] = remainder.take
                return placement
    return search.start(switches)


def _layered(search: Search, steps: int) -> Ints:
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


def _fullest_lines(search: Search) -> Iterator[Ints]:
    """For each direction, the line that holds most of the main choice."""
    machine, switches = search.machine, search.options.main.switches
    coordinates = machine.coordinates(switches)
    for axis in reversed(range(machine.dimensions)):
        yield _best_part(search, switches, switches - coordinates[:, axis] * machine.strides[axis])


def _fullest_slices(search: Search) -> Iterator[Ints]:
    """Parts of the main choice that never cross the shortest sides, which have fewest links."""
    machine, switches = search.machine, search.options.main.switches
    for axis in np.argsort(machine.sides, kind="stable")[:-2]:
        if 1 < machine.sides[axis] < max(machine.sides):
            switches = _best_part(search, switches, machine.coordinates(switches)[:, axis])
            yield switches


def _best_part(search: Search, switches: Ints, labels: Ints) -> Ints:
    """The switches of one label: enough for the job if possible, then the most that are intact."""
    label_of = np.full(search.machine.switches, -1)
    label_of[switches] = labels
    near, far = label_of[search.machine.severed].T
    sizes = np.bincount(labels)
    intact = sizes - np.bincount(near[(near == far) & (near >= 0)], minlength=len(sizes))
    enough = np.minimum(sizes, search.options.main.count)
    chosen: Ints = switches[labels == np.lexsort((-intact, -enough))[0]]
    return chosen
