"""Time a warm `hxalloc.simulate`, as a median, against the recorded CPU time of CAMINOS.

python benchmarks/speed.py [SRC]

SRC is the `src` folder of another checkout. Its runs then alternate with those of this one, so that
a machine whose speed swings treats both alike.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median
from time import process_time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import hxalloc

RUNS = 31


def use_source(folder: Path) -> None:
    sys.path.insert(0, str(folder))
    if hasattr(os, "sched_setaffinity"):  # cores differ in speed, so both checkouts take the same
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def run(scenario: dict) -> tuple[float, float]:
    """CPU seconds and packets."""
    import hxalloc  # only now, from the folder that this process was given

    start = process_time()
    result = hxalloc.simulate(scenario)
    return process_time() - start, delivered(result)


def main() -> None:
    from agreement import read_records

    scenarios = {record["name"]: record["scenario"] for record in read_records()}
    sources = [Path(__file__).parents[1] / "src", *map(Path, sys.argv[1:2])]
    pools = [ProcessPoolExecutor(1, get_context("spawn"), use_source, (src,)) for src in sources]
    heading = f"{'scenario':<44}{'CAMINOS s':>10}{'hxalloc ms':>12}{'packets/s':>12}{'ratio':>8}"
    print(heading + f"{'of SRC':>8}" * (len(pools) > 1))
    ratios, shares = [], []
    for record in read_records("caminos-speed.jsonl"):
        scenario = scenarios[record["name"]]
        _, *runs = (
            [pool.submit(run, scenario).result() for pool in pools] for _ in range(1 + RUNS)
        )
        seconds, packets = median(each[0][0] for each in runs), runs[0][0][1]
        ratios.append(record["cpu_seconds"] / seconds)
        shares.append(median(each[0][0] / each[-1][0] for each in runs))
        print(
            f"{record['name']:<44}{record['cpu_seconds']:>10.1f}{seconds * 1000:>12.1f}"
            f"{packets / seconds:>12,.0f}{ratios[-1]:>7.0f}×"
            + f"{shares[-1]:>8.2f}"
            * (len(pools) > 1)
        )
    print(f"\ngeometric mean {geometric_mean(ratios):.0f}×, lowest {min(ratios):.0f}×")
    if len(pools) > 1:
        print(f"{geometric_mean(shares):.2f} of the CPU time of {sources[1]}")
    print("CAMINOS was timed on one core of an AMD EPYC; the ratios hold on that kind of machine.")


def delivered(result: "hxalloc.SimulationResult") -> float:
    """Packets of the whole run, warm-up included, for packets of 16 flits."""
    load = sum(result.timeline.accepted_load) / len(result.timeline.accepted_load)
    return load * result.cycles * result.machine.endpoints / 16


if __name__ == "__main__":
    main()
