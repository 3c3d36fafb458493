"""Time a warm `hxalloc.simulate`, best of three, against the recorded CPU time of CAMINOS.

python benchmarks/speed.py
"""

from statistics import geometric_mean
from time import process_time
from timeit import repeat

from agreement import read_records

import hxalloc


def main() -> None:
    scenarios = {record["name"]: record["scenario"] for record in read_records()}
    print(f"{'scenario':<46}{'CAMINOS s':>10}{'hxalloc ms':>12}{'packets/s':>12}{'ratio':>8}")
    ratios = []
    for record in read_records("caminos-speed.jsonl"):
        scenario = scenarios[record["name"]]
        result = hxalloc.simulate(scenario)
        seconds = min(
            repeat(lambda s=scenario: hxalloc.simulate(s), timer=process_time, number=1, repeat=3)
        )
        packets = delivered(result)
        ratios.append(record["cpu_seconds"] / seconds)
        print(
            f"{record['name']:<46}{record['cpu_seconds']:>10.1f}{seconds * 1000:>12.1f}"
            f"{packets / seconds:>12,.0f}{ratios[-1]:>7.0f}×"
        )
    print(f"\ngeometric mean {geometric_mean(ratios):.0f}×, lowest {min(ratios):.0f}×")
    print("CAMINOS was timed on one core of an AMD EPYC; the ratios hold on that kind of machine.")


def delivered(result: hxalloc.SimulationResult) -> float:
    """Packets of the whole run, warm-up included, for packets of 16 flits."""
    load = sum(result.timeline.accepted_load) / len(result.timeline.accepted_load)
    return load * result.cycles * result.machine.endpoints / 16


if __name__ == "__main__":
    main()
