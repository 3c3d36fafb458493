"""How much threads gain on one large run, and what its shape predicts for more cores.

python benchmarks/threads.py
"""

from concurrent.futures import ThreadPoolExecutor
from statistics import median
from time import perf_counter, process_time
from unittest.mock import patch

import hxalloc
from hxalloc._models.packet.team import Team

TRAFFIC = [("uniform", 0.5), ("switch-permutation", 1.0)]
CORES = (16, 64)
CYCLES, RUNS = 3000, 9


def scenario(sides: list[int], kind: str, load: float, cycles: int) -> dict:
    job = {"strategy": "rest", "workload": {"kind": kind, "load": load}}
    return {"topology": {"sides": sides}, "window": {"measure": cycles}, "jobs": [job]}


def seconds(document: dict, threads: int) -> float:
    start = perf_counter()
    hxalloc.simulate(document, threads=threads)
    return perf_counter() - start


def seconds_side_by_side(document: dict) -> float:
    """For each of two separate runs at once: the most that two cores of this machine give."""
    start = perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(seconds, [document] * 2, [1] * 2))
    return (perf_counter() - start) / 2


def shape(document: dict, regions: int) -> tuple[float, float]:
    """The share of a run outside the engine, and the busiest region's work over the mean."""
    run_slice, inside, work, span = Team.run_slice, [], [], []

    def counting(team: Team, *arguments: object, **keywords: object) -> None:
        start = process_time()
        run_slice(team, *arguments, **keywords)
        inside.append(process_time() - start)
        work.append(sum(sim.state.clock["work"][0] for sim in team.sims) / len(team.sims))
        span.append(team.sims[0].state.clock["span"][0])

    # One thread takes every region, so that no time goes into waiting.
    with (
        patch.object(Team, "run_slice", counting),
        patch("hxalloc._models.packet.team.in_background"),
        patch("hxalloc._models.packet.team.result_of"),
    ):
        start = process_time()
        hxalloc.simulate(document, threads=regions)
        whole = process_time() - start
    return 1 - sum(inside) / whole, span[-1] / sum(work)


def main() -> None:
    for kind, load in TRAFFIC:
        document = scenario([22, 22], kind, load, CYCLES)
        seconds(scenario([22, 22], kind, load, 1), 2)
        runs = [
            (seconds(document, 1), seconds(document, 2), seconds_side_by_side(document))
            for _ in range(RUNS)
        ]
        gain, most = (median(run[0] / run[column] for run in runs) for column in (1, 2))
        print(f"22x22, {kind} at {load}: two threads gain {gain:.2f}×, two runs {most:.2f}×")
        for cores in CORES:
            serial, imbalance = shape(document, cores)
            predicted = 1 / (serial + (1 - serial) * imbalance / cores)
            print(
                f"  {cores} regions: serial share {serial:.1%}, imbalance {imbalance:.2f}; "
                f"predicts {predicted:.0f}×"
            )


if __name__ == "__main__":
    main()
