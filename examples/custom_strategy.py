"""Write a strategy of your own, and measure it beside the built-in ones.

A scenario file or a command would name it as `custom_strategy.py:spaced_diagonals`.
"""

import numpy as np

import hxalloc


def spaced_diagonals(machine, free, size, rng):
    """Take diagonals 0, 1 and 3 first: their gaps all differ, so they share fewer links."""
    y, x = machine.coordinates(free // machine.concentration).T
    diagonal = (x - y) % machine.sides[1]
    turn = np.where(np.isin(diagonal, [0, 1, 3]), diagonal, diagonal + machine.sides[1])
    return free[np.argsort(turn, kind="stable")][:size]


if __name__ == "__main__":
    print("Partition bandwidth of 192 ranks on 8x8, for adaptive routing")
    for strategy in ("row", "diagonal", spaced_diagonals, "balanced"):
        scenario = {"topology": {"sides": [8, 8]}, "jobs": [{"strategy": strategy, "ranks": 192}]}
        (job,) = hxalloc.analyze(scenario).jobs
        print(f"{job.name:18}{job.bandwidth:.3f}")
