"""Would diagonals win on this machine, under its routing? A short simulation tells."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._network.machine import Machine
from hxalloc._placement.site_rules import SiteRules
from hxalloc._scenarios.simulate import simulate
from hxalloc._simulation.run import Progress

MIN_SPEEDUP = 1.05
PACKETS = 128
SEEDS = (1, 2, 3)
MAX_RANKS = 4096
"""A larger machine is filled only so far, which keeps the trial to seconds."""


@dataclass(frozen=True)
class Trial:
    """Speed-ups of diagonals over nodes in order, which is what Slurm gives by default."""

    alone: float
    together: float
    jobs: int
    """How many ran together."""

    @property
    def diagonals_win(self) -> bool:
        """A full machine is bound by its bisection, so there diagonals need only not lose much."""
        return self.alone * min(self.together, 1) >= MIN_SPEEDUP


def try_diagonals(machine: Machine, rules: SiteRules, progress: Progress | None = None) -> Trial:
    """Run an all-to-all in jobs the size of a diagonal: one alone, then one on every diagonal."""
    largest_first = sorted(rules.diagonals, key=len, reverse=True)
    diagonals = largest_first[: max(MAX_RANKS // len(largest_first[0]), 1)]
    in_order = np.split(machine.endpoints, np.cumsum([len(each) for each in diagonals]))[:-1]
    layouts = (in_order[:1], diagonals[:1], in_order, diagonals)
    total, done = len(SEEDS) * sum(map(len, layouts)), 0
    cycles: list[list[int]] = [[] for _ in layouts]
    for seed in SEEDS:
        for jobs, makespans in zip(layouts, cycles, strict=True):
            makespans.append(_makespan(machine, jobs, seed))
            done += len(jobs)
            if progress:
                progress(done, total)
    row, diagonal, rows, all_diagonals = (max(fmean(each), 1) for each in cycles)
    return Trial(row / diagonal, rows / all_diagonals, len(diagonals))


def _makespan(machine: Machine, jobs: Sequence[Ints], seed: int) -> int:
    tables = [
        {
            "endpoints": job.tolist(),
            "workload": {"kind": "all-to-all", "rounds": max(PACKETS // len(job), 1)},
        }
        for job in jobs
    ]
    return simulate({"machine": machine, "jobs": tables}, seed=seed).cycles
