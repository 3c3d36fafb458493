"""Quality and speed of the placer, and the time that `analyze` takes at scale.

    python benchmarks/placement.py [quality] [speed] [analyze]

Times are CPU seconds.
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean
from time import process_time

import numpy as np

import hxalloc
from hxalloc import HyperX
from hxalloc._metrics.bandwidth import bandwidth_dor, partition_bandwidth
from hxalloc._placement.balanced import balanced
from hxalloc._placement.strategies import NAMES

REFERENCE = Path(__file__).parents[1] / "tests/allocation/data/placements.jsonl"
SHAPES = [([8, 8], 8), ([12, 8], 7), ([4, 4, 4], 4), ([6, 6], 6), ([12, 4], 4), ([3, 4, 5], 3)]


def free_switches(machine, rng):
    count = int(machine.switches * rng.uniform(0.35, 0.7))
    return machine.endpoints_of(np.sort(rng.permutation(machine.switches)[:count]))


def free_endpoints(machine, rng):
    scattered = np.flatnonzero(rng.random(machine.endpoints) < 0.4)
    return np.union1d(scattered, free_switches(machine, rng)[::2])


def with_failed_cables(machine, share, rng):
    switches = np.arange(machine.switches)
    cables = np.argwhere(np.triu(machine.distance(switches[:, None], switches) == 1))
    failed = cables[rng.random(len(cables)) < share]
    return HyperX(machine.sides, machine.concentration, failed)


def anneal(machine, free, endpoints, metric, rng, steps=200):
    """The best value of the true metric met by random swaps between switches of equal room."""
    homes = free // machine.concentration
    room = np.bincount(homes, minlength=machine.switches)
    taken = np.bincount(endpoints // machine.concentration, minlength=machine.switches)
    position = np.arange(len(free)) - np.searchsorted(homes, homes)
    best = current = metric(machine, endpoints)
    for _ in range(steps):
        leaving = rng.choice(np.flatnonzero(taken))
        others = np.flatnonzero((room == room[leaving]) & (taken != taken[leaving]))
        if len(others):
            trial, pair = taken.copy(), [leaving, rng.choice(others)]
            trial[pair] = taken[pair[::-1]]
            value = metric(machine, free[position < trial[homes]])
            if value >= current * rng.random() ** 0.04:
                taken, current, best = trial, value, max(best, value)
    return best


def quality(machines=24):
    ratios = []
    for record in map(json.loads, REFERENCE.read_text().splitlines()):
        machine = HyperX(record["sides"], record["concentration"])
        free = machine.endpoints_of(record["free_switches"])
        found = partition_bandwidth(machine, balanced(machine, free, record["nodes"], None))
        ratios.append((found / record["best_known"], found / record["first_fit"]))
    print(f"{'machines':36}{'of best':>9}{'worst':>7}{'over first fit':>16}")
    summarise("reference, PB", ratios)
    for name, pick_free, failed_share, static in [
        ("whole switches, PB", free_switches, 0, False),
        ("whole switches, dor", free_switches, 0, True),
        ("scattered endpoints, PB", free_endpoints, 0, False),
        ("3% failed cables, PB", free_switches, 0.03, False),
        ("3% failed cables, dor", free_switches, 0.03, True),
    ]:
        rng, ratios = np.random.default_rng(1), []
        metric = bandwidth_dor if static else partition_bandwidth
        for case in range(machines):
            machine = with_failed_cables(HyperX(*SHAPES[case % len(SHAPES)]), failed_share, rng)
            free = pick_free(machine, rng)
            size = int(rng.integers(2 * machine.concentration, machine.endpoints // 4))
            endpoints = balanced(machine, free, size, rng, static_routing=static)
            found = metric(machine, endpoints)
            best = anneal(machine, free, endpoints, metric, np.random.default_rng(case))
            ratios.append((found / best, found / metric(machine, free[:size])))
        summarise(name, ratios)


def summarise(name, ratios):
    of_best, gain = zip(*ratios, strict=True)
    print(
        f"{name:36}{geometric_mean(of_best):9.1%}{min(of_best):7.0%}{geometric_mean(gain):15.2f}x"
    )


def speed():
    print(f"{'machine':36}{'ranks':>12}{'median ms':>11}{'worst ms':>10}")
    for sides, concentration, sizes in [
        ([8, 8], 8, range(1, 180, 3)),
        ([4, 4, 4], 8, range(1, 180, 3)),
        ([22, 22], 22, [3700] * 6),
        ([16, 16, 16], 16, [4096] * 6),
    ]:
        machine, rng, times = HyperX(sides, concentration), np.random.default_rng(1), []
        for case, size in enumerate(sizes):
            free = (free_switches, free_switches, free_endpoints)[case % 3](machine, rng)
            start = process_time()
            balanced(machine, free, size, rng, static_routing=case % 2 == 1)
            times.append(1000 * (process_time() - start))
        ranks = f"up to {max(sizes):,}"
        print(f"{machine!s:36}{ranks:>12}{np.median(times):11.1f}{max(times):10.1f}")


def analyze():
    print(f"{'machine':12}{'jobs':48}{'seconds':>8}  skipped PB")
    workload = {"kind": "all-to-all"}
    for sides, replicas in [("22x22", 2), ("16x16x16", 16)]:
        for strategy in NAMES:
            if sides.count("x") > 1 and strategy in ("rectangular", "l-shape"):
                continue
            job = {"strategy": strategy, "ranks": 4096, "workload": workload}
            for name, jobs in [
                ("4,096 ranks", [job]),
                ("4,096 ranks and rest", [job, {"strategy": "rest"}]),
                (f"{replicas} of 4,096 ranks", [{**job, "replicas": replicas}]),
            ]:
                start = process_time()
                found = hxalloc.analyze({"topology": {"sides": sides}, "jobs": jobs}).jobs
                skipped = f"{sum(job.bandwidth_skipped for job in found)} of {len(found)}"
                print(f"{sides:12}{strategy:18}{name:30}{process_time() - start:8.1f}  {skipped}")


if __name__ == "__main__":
    parts = {"quality": quality, "speed": speed, "analyze": analyze}
    for part in sys.argv[1:] or parts:
        parts[part]()
        print()
