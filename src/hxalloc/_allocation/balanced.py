"""The placer."""

import numpy as np
from numpy.random import Generator

from hxalloc._allocation.congestion import AdaptiveCongestion, StaticCongestion
from hxalloc._topology import HyperX, Ints


def balanced(
    machine: HyperX, free: Ints, size: int, rng: Generator, *, static_routing: bool = False
) -> Ints:
    """As few switches as possible, chosen for bandwidth under the machine's routing."""
    room = np.bincount(free // machine.concentration, minlength=machine.switches)
    congestion = (StaticCongestion if static_routing else AdaptiveCongestion)(machine)
    job = np.zeros(machine.sides)
    picked = []
    while size:
        take = min(size, room.max())
        candidates = np.flatnonzero(room == room[room >= take].min())
        share = take / machine.concentration
        switch = candidates[congestion.changes(job, share).ravel()[candidates].argmin()]
        job.flat[switch], room[switch] = share, 0
        picked.append(free[free // machine.concentration == switch][:take])
        size -= take
    return np.concatenate(picked)
