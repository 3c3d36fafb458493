"""The placer, steered so that the nodes it leaves free still suit the jobs to come."""

from functools import partial

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._metrics.bandwidth import bandwidth_even
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._placement.balanced import balanced
from hxalloc._placement.groupings import cut

_PAIRS_TRIED = 8


def place_for_turnover(machine: Machine, free: Ints, size: int) -> Ints:
    """Keep to one or two of the machine's fixed diagonals, if that costs no locality.

    Free choice leaves holes, in which later jobs find no diagonal.
    """
    topology = machine.topology
    if machine.static_routing or not isinstance(topology, HyperX) or topology.is_damaged:
        return balanced(machine, free, size)
    anywhere = place_on_roomiest(machine, topology, free, size)
    if size <= topology.concentration:
        return anywhere

    def switches(endpoints: Ints) -> int:
        return len(np.unique(topology.switch_of(endpoints)))

    tidy = [
        place_on_roomiest(machine, topology, pool, size)
        for pool in _diagonal_pools(machine, free, size)
    ]
    as_local = [each for each in tidy if switches(each) <= switches(anywhere)]
    return max(as_local, key=partial(bandwidth_even, topology), default=anywhere)


def _diagonal_pools(machine: Machine, free: Ints, size: int) -> list[Ints]:
    """The free nodes of the diagonal that fits the job best or, if it needs two, of such pairs."""
    is_free = np.zeros(machine.topology.endpoints, bool)
    is_free[free] = True
    diagonals = cut(machine, "diagonals")
    pools = sorted((nodes[is_free[nodes]] for nodes in diagonals), key=len, reverse=True)
    needs_two = size > max(map(len, diagonals))
    if needs_two:
        pools = [np.union1d(pools[0], other) for other in pools[1:]]
    snuggest = min((len(pool) for pool in pools if len(pool) >= size), default=-1)
    return [pool for pool in pools if len(pool) == snuggest][: _PAIRS_TRIED if needs_two else 1]


def place_on_roomiest(machine: Machine, topology: HyperX, free: Ints, size: int) -> Ints:
    """The placer's choice, on the roomiest rows and columns if several are as good.

    The placer breaks ties towards low coordinates, which fills those rows and spoils later jobs.
    An intact HyperX stays the same if its rows are renumbered, so the roomiest get the low numbers.
    """
    is_free = np.zeros(topology.endpoints, bool)
    is_free[free] = True
    original = np.arange(topology.endpoints).reshape(*topology.sides, -1)
    for axis, side in enumerate(topology.sides):
        room = np.moveaxis(is_free[original], axis, 0).reshape(side, -1).sum(axis=1)
        original = original.take(np.argsort(-room, kind="stable"), axis)
    original = original.ravel()
    free = np.flatnonzero(is_free[original])
    return original[balanced(machine, free, size, quick=True)]
