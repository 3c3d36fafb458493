"""A communication pattern of your own: a pipeline of stages, fed with micro-batches.

A scenario file names it as `workload = "custom_pattern.py:pipeline"`.
"""

import numpy as np

import hxalloc

STAGE_RANKS, MICRO_BATCHES = 8, 6


def pipeline(pattern: hxalloc.Pattern, rng: np.random.Generator) -> None:
    ranks = np.arange(pattern.ranks)
    senders, receivers = ranks[:-STAGE_RANKS], ranks[STAGE_RANKS:]
    with pattern.repeat(MICRO_BATCHES):
        pattern.receive(receivers, senders, packets=16)
        pattern.compute(ranks, rng.integers(80, 120, pattern.ranks))
        pattern.send(senders, receivers, packets=16)


if __name__ == "__main__":
    for strategy in ("row", "diagonal"):
        job = {"strategy": strategy, "ranks": 64, "workload": pipeline}
        result = hxalloc.simulate({"topology": {"sides": [8, 8]}, "jobs": [job]})
        print(f"{strategy:<10}{result.cycles:>6,} cycles under {result.routing}")
