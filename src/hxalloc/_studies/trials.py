"""The runs of `compare`: each candidate with each seed, alone and under noise, in one model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.result import SimulationResult
from hxalloc._models.run import Progress, instant_seconds
from hxalloc._network.adapters import adapters_of
from hxalloc._network.routings import ROUTINGS
from hxalloc._runs.runner import Outcome
from hxalloc._runs.store import Run
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario, simulate
from hxalloc._studies.answer import share_saved
from hxalloc._studies.candidates import Candidate
from hxalloc._studies.comparison import Makespan, Row
from hxalloc._studies.verdict import TIE, leads
from hxalloc._workloads.given import workload_name
from hxalloc._workloads.schema import Workload

WARMUP_PACKETS = 200
"""The noise's default warm-up, in the times that a link takes for a packet."""

_SEED_COUNTS = (3, 6, 9, 12, 18, 24)
_NEXT_COUNTS = dict(pairwise(_SEED_COUNTS))
_SHARE_OF_A_BATCH = 0.4
"""Of the progress that is left, while more seeds may follow."""
_SHARE_OF_A_FIRST_LOOK = 0.1
_SEEDLESS_ROUTINGS = ROUTINGS.keys() - {"ecmp", "valiant", "ugal"}
"""As flows."""

# An effort is a count of packets, or of messages times the nodes whose rates each may change.
_MOST_EFFORT_IN_ALL = 15_000_000
# Past these in one run, there is no noise.
_MOST_EFFORT_OF_FLOWS = 5_000_000
_MOST_PACKETS = 2_000_000
_MOST_PACKETS_PER_NODE = 2000
_LAPS = 200
_ENDING_TOGETHER = 8


@dataclass(frozen=True)
class Noise:
    workload: Workload
    warmup: int
    """The cycles before the job starts."""
    is_asked_for: bool
    """Whether its load was given."""

    def to_dict(self) -> dict[str, Any]:
        name, load = workload_name(None, self.workload), dict(self.workload)["load"]
        return {"pattern": name, "load": load, "warmup": self.warmup}


class Trials:
    def __init__(
        self,
        candidates: Sequence[Candidate],
        noise: Noise | None,
        seed: int,
        run_all: Callable[..., list[Outcome]],
        progress: Progress,
    ) -> None:
        self.candidates, self.noise, self._seed = list(candidates), noise, seed
        self._run_all, self._progress, self._done = run_all, progress, 0.0
        self.notes: list[str] = []
        self._counts: dict[Candidate, int] = {}
        self._runs: dict[tuple[bytes, int, bool], Run] = {}
        self._instants: dict[tuple[bytes, int], float] = {}
        self._pinned: dict[str, Any] = {}
        self._pinned_for_noise: dict[str, Any] = {}
        self.plan = plan_scenario(self._scenario(candidates[0], seed, False, seed))
        self.model = self.plan.model
        if noise and (why := self._fit(noise)):
            self.noise, self.notes = None, [why]
        self._pinned["model"] = self.model

    def _fit(self, noise: Noise) -> str | None:
        """Choose the model that suits the longer runs, or say why there can be no noise."""
        first = self.candidates[0]
        if len(self.plan.machine.endpoints) - len(self.plan.jobs[0].nodes) < 2:
            return "the job fills the machine, which leaves no room for noise"
        if not self.plan.in_bytes:  # noise in bytes must bring neither flows nor a host
            self._pinned["model"] = self.model
        noisy = plan_scenario(self._scenario(first, self._seed, True, self._seed))
        if noisy.in_bytes and not self.plan.in_bytes:
            size = {"packet_bytes": noisy.units.packet_bytes}
            self._pinned_for_noise["hardware"] = self.plan.host.hardware.model_copy(update=size)
        if isinstance(noisy, FlowPlan):
            is_too_long = self._messages * self._others > _MOST_EFFORT_OF_FLOWS
            is_wanted, remedy = noise.is_asked_for, "--noise-load 1"
        else:
            most = max(_MOST_PACKETS, _MOST_PACKETS_PER_NODE * self._others)
            is_too_long = self.plan.is_timed and noisy.expected_packets > most
            is_wanted, remedy = first.scenario.exact or first.scenario.model == "packet", "--exact"
        if is_too_long and not is_wanted:
            return (
                "noise beside so long a job would take minutes or more to simulate, so the job "
                f"ran only alone; {remedy} runs it even so"
            )
        self.model = noisy.model
        return None

    @property
    def _others(self) -> int:
        """The adapters outside the job."""
        machine = self.plan.machine
        return len(machine.adapters.endpoints) - len(adapters_of(machine, self.plan.jobs[0].nodes))

    @property
    def _messages(self) -> float:
        """Those that count in the flow model's effort. A loop soon reaches a steady state."""
        sent = self.plan.sent.messages
        if self.plan.jobs[0].script.schedule is not None:
            return float(sent.sum())
        return float(sent.clip(max=max(len(sent), _LAPS)).sum()) / _ENDING_TOGETHER

    def candidate_of(self, row: Row) -> Candidate:
        named = {(each.strategy, each.mapping): each for each in self.candidates}
        return named[row.strategy, row.mapping]

    def _seeds(self, candidate: Candidate) -> range:
        return range(self._seed, self._seed + self._counts[candidate])

    def of(self, candidate: Candidate, noisy: bool) -> list[Run]:
        """With each seed."""
        return [self._runs[self._key(candidate, seed, noisy)] for seed in self._seeds(candidate)]

    def makespan(self, candidate: Candidate, noisy: bool) -> Makespan:
        jobs = [run.result.jobs[0] for run in self.of(candidate, noisy)]
        is_timed = self.plan.is_timed or self.model == "flow"
        seconds = tuple(job.seconds or 0.0 for job in jobs) if is_timed else None
        return Makespan(tuple(job.cycles for job in jobs), seconds)

    def deciding(self, candidate: Candidate) -> Makespan:
        """Noise may shake a job into a luckier order. Nobody can count on that."""
        makespans = [self.makespan(candidate, noisy) for noisy in self._conditions]
        return max(makespans[::-1], key=lambda each: each.time)

    @property
    def _conditions(self) -> list[bool]:
        return [False, True] if self.noise else [False]

    @property
    def seeds_matter(self) -> bool:
        return self._draws(bool(self.noise)) or any(each.is_drawn for each in self.candidates)

    def _draws(self, noisy: bool) -> bool:
        """Whether the seed bears on a run of a given placement."""
        scenario = self.candidates[0].scenario
        workloads = [
            scenario.jobs[0].workload,
            self.noise.workload if self.noise and noisy else None,
        ]
        is_seedless = isinstance(scenario.routing, str) and scenario.routing in _SEEDLESS_ROUTINGS
        is_fixed = all(each is None or each.is_fixed for each in workloads)
        return not (self.model == "flow" and is_seedless and is_fixed)

    def _key(self, candidate: Candidate, seed: int, noisy: bool) -> tuple[bytes, int, bool]:
        return candidate.place(seed).tobytes(), seed if self._draws(noisy) else self._seed, noisy

    @property
    def computes(self) -> bool:
        """Whether the job is a whole program, with times in seconds."""
        return (self.plan.is_timed or self.model == "flow") and bool(self.plan.sent.seconds.any())

    def instant_seconds(self, candidate: Candidate) -> float:
        """On a network that takes no time, where it only matters which ranks share a node."""
        times, workload = [], candidate.scenario.jobs[0].workload
        for seed in self._seeds(candidate):
            _, firsts, nodes = np.unique(candidate.place(seed), True, True)
            key = firsts[nodes].tobytes(), self._seed if workload and workload.is_fixed else seed
            if key not in self._instants:
                plan = plan_scenario(self._scenario(candidate, seed, False, seed))
                self._instants[key] = instant_seconds(plan)
            times.append(self._instants[key])
        return fmean(times)

    def network_hardly_matters(self, seeds: int | None) -> bool:
        """Runs the only candidate, if the job computes, to see whether another could beat it."""
        if not self.computes:
            return False
        (first,) = self.candidates
        self._run({first: seeds or 1}, _SHARE_OF_A_FIRST_LOOK)
        return share_saved(self.deciding(first).time, self.instant_seconds(first)) < TIE

    def run_with_spans(self, candidate: Candidate) -> SimulationResult:
        """Once more: alone, with the first seed."""
        return simulate(self._scenario(candidate, self._seed, False, self._seed), spans=True)

    def run(self, seeds: int | None) -> None:
        """Without a number, add seeds where a lead is open, while more runs are cheap."""
        if seeds or not self.seeds_matter:
            self._run(dict.fromkeys(self.candidates, seeds or 1), 1)
            return
        wanted = dict.fromkeys(self.candidates, _SEED_COUNTS[0])
        while True:
            self._run(wanted, _SHARE_OF_A_BATCH)
            wanted = self._counts | self._more_for_contenders()
            growth = sum(wanted.values()) / sum(self._counts.values())
            if growth == 1 or self._effort * growth > _MOST_EFFORT_IN_ALL:
                return

    def _more_for_contenders(self) -> dict[Candidate, int]:
        """For the fastest, and those it has neither beaten nor tied with. Any may come back."""
        named = {str(at): each for at, each in enumerate(self.candidates)}
        found = leads({name: self.deciding(each).times for name, each in named.items()})
        rivals = [named[lead.over] for lead in found if lead.is_open]
        (fastest,) = set(self.candidates) - {named[lead.over] for lead in found}
        counts = {each: _NEXT_COUNTS.get(self._counts[each], _SEED_COUNTS[-1]) for each in rivals}
        return counts | {fastest: max([self._counts[fastest], *counts.values()])}

    def _run(self, counts: dict[Candidate, int], share_of_the_rest: float) -> None:
        self._counts = counts
        new = {
            key: self._scenario(candidate, key[1], noisy, seed)
            for candidate in self.candidates
            for noisy in self._conditions
            for seed in self._seeds(candidate)
            if (key := self._key(candidate, seed, noisy)) not in self._runs
        }
        start, share = self._done, (1 - self._done) * share_of_the_rest
        outcomes = self._run_all(
            new.values(), progress=lambda x, total: self._progress(start + share * (x / total), 1)
        )
        self._done += share
        self._runs |= {key: each.unwrap() for key, each in zip(new, outcomes, strict=True)}

    @property
    def _effort(self) -> float:
        if self.model == "packet":
            return sum(run.result.packets for run in self._runs.values())
        nodes = sum(
            self._others if noisy else self.plan.jobs[0].nodes.size for *_, noisy in self._runs
        )
        return self._messages * nodes

    def _scenario(self, candidate: Candidate, seed: int, noisy: bool, placed_by: int) -> Scenario:
        endpoints, job = candidate.place(placed_by), candidate.scenario.jobs[0]
        shared = {key: getattr(job, key) for key in ("ranks", "ranks_per_node", "workload")}
        jobs = [{"endpoints": endpoints.tolist(), **shared}]
        changes = {"seed": seed, "jobs": jobs, **self._pinned}
        if self.noise and noisy:
            others = np.setdiff1d(candidate.machine.endpoints, endpoints)
            jobs[0]["start"] = self.noise.warmup
            noise = {"ranks": len(others), "workload": self.noise.workload}
            jobs.append({"endpoints": others.tolist(), **noise})
            changes |= self._pinned_for_noise
        return Scenario.parse(dict(candidate.scenario) | changes)
