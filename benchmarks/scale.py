"""CPU time per packet-hop and peak memory on fabrics of several kinds and sizes.

python benchmarks/scale.py
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from time import process_time

from speed import delivered

import hxalloc

MACHINES = {
    "8x8": {"sides": [8, 8]},
    "8x8, 5% failed": {"sides": [8, 8], "random_failures": 0.05},
    "fat tree of 512": {"kind": "fat-tree", "children": [32], "parents": [16]},
    "3-level tree of 512": {"kind": "fat-tree", "children": [8, 8], "parents": [8, 8]},
    "22x22": {"sides": [22, 22]},
    "16x16x16": {"sides": [16, 16, 16]},
    "16x16x16, 5% failed": {"sides": [16, 16, 16], "random_failures": 0.05},
    "32x32x32": {"sides": [32, 32, 32]},
}
TRAFFIC = [("uniform", 0.5), ("switch-permutation", 1.0)]
CYCLES = {"16x16x16": 600, "16x16x16, 5% failed": 600, "32x32x32": 600}
"""The largest machines run for less than the usual 3,000."""


def measure(name: str, kind: str, load: float) -> tuple[float, float, float]:
    """CPU seconds, nanoseconds per packet-hop, and peak megabytes of the process."""
    scenario = {
        "topology": MACHINES[name],
        "window": {"measure": CYCLES.get(name, 3000)},
        "jobs": [{"strategy": "rest", "workload": {"kind": kind, "load": load}}],
    }
    hxalloc.simulate({**scenario, "window": {"measure": 1}})
    times: list[float] = []
    while len(times) < 15 and sum(times) < 10:
        start = process_time()
        result = hxalloc.simulate(scenario, threads=1)
        times.append(process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    seconds = median(times)
    return seconds, seconds * 1e9 / (delivered(result) * result.mean_hops), megabytes


def main() -> None:
    print(f"{'traffic':<26}{'machine':<22}{'CPU s':>8}{'ns/hop':>8}{'vs 8x8':>8}{'peak MB':>9}")
    for kind, load in TRAFFIC:
        costs = []
        for name in MACHINES:
            if name == "32x32x32" and load == 1:
                continue
            # A process for each, so that its peak memory is its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, cost, megabytes = pool.submit(measure, name, kind, load).result()
            costs.append(cost)
            print(
                f"{f'{kind} at {load}':<26}{name:<22}{seconds:>8.2f}{cost:>8.0f}"
                f"{cost / costs[0]:>7.1f}×{megabytes:>9.0f}"
            )


if __name__ == "__main__":
    main()
