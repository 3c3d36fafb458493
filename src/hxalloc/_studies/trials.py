"""The runs of `compare`: each candidate with each seed, alone and under noise."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hxalloc._runs.runner import Outcome
from hxalloc._runs.store import Run
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._studies.candidates import Candidate

_NOISE = {"kind": "permutation", "load": 1.0}
# Packets in a timed run: fewer than a scenario has, as a comparison makes dozens of runs.
_BUDGET = 300_000
_MOST_NOISE = 2_000_000
_MOST_NOISE_PER_NODE = 2000


@dataclass
class Trials:
    run_all: Callable[[Iterable[Scenario]], list[Outcome]]
    runs: dict[tuple[Candidate, bool], dict[int, Run]] = field(default_factory=dict)
    """By candidate and whether there was noise, and then by seed."""

    def run(
        self, candidates: Sequence[Candidate], conditions: Sequence[bool], seeds: Sequence[int]
    ) -> None:
        keys = [(c, seed, noisy) for c in candidates for noisy in conditions for seed in seeds]
        outcomes = self.run_all([_scenario(*key) for key in keys])
        for (candidate, seed, noisy), outcome in zip(keys, outcomes, strict=True):
            self.runs.setdefault((candidate, noisy), {})[seed] = outcome.unwrap()

    def of(self, candidate: Candidate, noisy: bool) -> list[Run]:
        return list(self.runs.get((candidate, noisy), {}).values())


def _scenario(candidate: Candidate, seed: int, noisy: bool) -> Scenario:
    endpoints, job = candidate.place(seed), candidate.scenario.jobs[0]
    shared = {key: getattr(job, key) for key in ("ranks", "ranks_per_node", "workload")}
    jobs = [{"endpoints": endpoints.tolist(), **shared}]
    if noisy:
        others = np.setdiff1d(candidate.machine.endpoints, endpoints)
        jobs.append({"endpoints": others.tolist(), "workload": _NOISE})
    return Scenario.parse(
        {**dict(candidate.scenario), "seed": seed, "packet_budget": _BUDGET, "jobs": jobs}
    )


def why_no_noise(candidate: Candidate, seed: int) -> str | None:
    others = len(np.setdiff1d(candidate.machine.endpoints, candidate.place(seed)))
    if others < 2:
        return "the job fills the machine, which leaves no room for noise"
    plan = plan_scenario(_scenario(candidate, seed, noisy=True))
    most = max(_MOST_NOISE, _MOST_NOISE_PER_NODE * others) * plan.coarsening
    packets = plan.expected_packets() * plan.coarsening
    if plan.is_timed and not candidate.scenario.exact and packets > most:
        return (
            f"noise for as long as this job lasts is about {packets / 1e6:,.0f} million packets "
            "a run, so the job ran only alone; --exact runs them all"
        )
    return None
