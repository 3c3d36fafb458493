"""Switches that lie close together, on a fabric without coordinates."""

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._network.fabric import Fabric
from hxalloc._placement.locality import Alternatives

_SEEDS_TRIED = 16


def compact(fabric: Fabric, room: Ints, size: int) -> Ints:
    """How many endpoints to take from each switch. Grown from a few seeds, nearest first."""
    options = Alternatives.of(room, size)
    seeds = options.main.switches[:: -(-len(options.main.switches) // _SEEDS_TRIED)]
    return min((_grow(fabric, options, seed) for seed in seeds), key=lambda each: each[0])[1]


def _grow(fabric: Fabric, options: Alternatives, seed: int) -> tuple[int, Ints]:
    """The summed distance between the job's endpoints, and the placement."""
    placement, hops = options.fixed.copy(), fabric.hop_table
    placement[seed] = options.main.take
    used = np.flatnonzero(placement)
    pull = placement[used] @ hops[used]
    for choice in (options.main, options.remainder):
        for _ in range(choice.count - (choice is options.main)):
            pool = choice.switches[placement[choice.switches] == 0]
            nearest = pool[pull[pool].argmin()]
            placement[nearest] = choice.take
            pull += choice.take * hops[nearest].astype(np.int64)
    return int(pull @ placement), placement
