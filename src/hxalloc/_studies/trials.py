"""The runs of `compare`: each candidate with each seed, alone and under noise."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from hxalloc._runs.runner import Outcome
from hxalloc._runs.store import Run
from hxalloc._scenarios.schema import Scenario
from hxalloc._studies.candidates import Candidate
from hxalloc._studies.verdict import leads
from hxalloc._workloads.given import workload_name
from hxalloc._workloads.schema import Workload

WARMUP_PACKETS = 200
"""The noise's default warm-up, in the times that a link takes for a packet."""

# Packets in a timed run: fewer than a scenario has, as a comparison makes dozens of runs.
_BUDGET = 300_000
_MOST_NOISE = 2_000_000
_MOST_NOISE_PER_NODE = 2000

_SEED_COUNTS = (3, 6, 9, 12, 18, 24)
_MOST_PACKETS_IN_ALL = 15_000_000


@dataclass(frozen=True)
class Noise:
    workload: Workload
    warmup: int
    """The cycles before the job starts."""
    budget: int = _BUDGET

    def to_dict(self) -> dict[str, Any]:
        name, load = workload_name(None, self.workload), dict(self.workload)["load"]
        return {"pattern": name, "load": load, "warmup": self.warmup}


@dataclass
class Trials:
    candidates: Sequence[Candidate]
    noise: Noise | None
    run_all: Callable[[Iterable[Scenario]], list[Outcome]]
    _runs: dict[tuple[Candidate, bool], list[Run]] = field(default_factory=dict)

    def of(self, candidate: Candidate, noisy: bool) -> list[Run]:
        """With each seed."""
        return self._runs.get((candidate, noisy), [])

    def run(self, seeds: Sequence[int]) -> None:
        conditions = [None, self.noise] if self.noise else [None]
        keys = [(c, seed, noise) for c in self.candidates for noise in conditions for seed in seeds]
        outcomes = self.run_all([_scenario(*key) for key in keys])
        for (candidate, _, noise), outcome in zip(keys, outcomes, strict=True):
            self._runs.setdefault((candidate, noise is not None), []).append(outcome.unwrap())

    def run_until_clear(self, first_seed: int) -> None:
        """Add seeds while a lead is open, and more runs are cheap."""
        for done, wanted in pairwise((0, *_SEED_COUNTS)):
            if done and (not self._is_open or self._packets * wanted / done > _MOST_PACKETS_IN_ALL):
                return
            self.run(range(first_seed + done, first_seed + wanted))

    @property
    def _is_open(self) -> bool:
        cycles = {
            str(at): [run.result.jobs[0].cycles for run in self.of(each, self.noise is not None)]
            for at, each in enumerate(self.candidates)
        }
        return any(lead.is_open for lead in leads(cycles))

    @property
    def _packets(self) -> float:
        results = [run.result for runs in self._runs.values() for run in runs]
        return sum(result.packets for result in results)


def _scenario(candidate: Candidate, seed: int, noise: Noise | None) -> Scenario:
    endpoints, job = candidate.place(seed), candidate.scenario.jobs[0]
    shared = {key: getattr(job, key) for key in ("ranks", "ranks_per_node", "workload")}
    jobs = [{"endpoints": endpoints.tolist(), "start": noise.warmup if noise else 0, **shared}]
    if noise:
        others = np.setdiff1d(candidate.machine.endpoints, endpoints)
        jobs.append({"endpoints": others.tolist(), "workload": noise.workload})
    changes = {"seed": seed, "packet_budget": noise.budget if noise else _BUDGET, "jobs": jobs}
    return Scenario.parse(dict(candidate.scenario) | changes)


def fit_noise(noise: Noise, candidate: Candidate, seed: int) -> Noise | str:
    """The noise as these runs need it, or why there can be none."""
    others = len(np.setdiff1d(candidate.machine.endpoints, candidate.place(seed)))
    if others < 2:
        return "the job fills the machine, which leaves no room for noise"
    return noise
