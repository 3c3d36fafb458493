"""The runs of `compare`: each candidate with each seed, alone and under noise, in one model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from statistics import fmean
from typing import NamedTuple

import numpy as np

from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.result import SimulationResult
from hxalloc._models.run import Progress, instant_seconds
from hxalloc._network.adapters import adapters_of
from hxalloc._network.hardware import Hardware
from hxalloc._network.routings import ROUTINGS
from hxalloc._runs.runner import Outcome
from hxalloc._runs.store import Run
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario, simulate
from hxalloc._studies.candidates import Candidate, Makespan, Row
from hxalloc._studies.verdict import TIE, leads, share_saved
from hxalloc._workloads.schema import Workload

_FEWEST_SEEDS = 3
_MOST_SEEDS = 24
_GROWTH_OF_SEEDS = 1.25
_SURE_ENOUGH_TO_STOP = 0.975
"""More than a verdict needs, since every look at the seeds lets chance pass for a lead."""
_SHARE_OF_A_BATCH = 0.3
"""Of the progress that is left, while more runs may follow."""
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


class Noise(NamedTuple):
    workload: Workload
    warmup: int
    """The cycles before the job starts."""
    is_asked_for: bool
    """Whether its load was given."""


class Trials:
    def __init__(
        self,
        candidates: Sequence[Candidate],
        noise: Noise | None,
        run_all: Callable[..., list[Outcome]],
        progress: Progress,
    ) -> None:
        self.candidates, self.noise = list(candidates), noise
        self._run_all, self._progress, self._done = run_all, progress, 0.0
        self.notes: list[str] = []
        self._runs: dict[tuple[bytes, int, bool], Run] = {}
        self._instants: dict[tuple[bytes, int], float] = {}
        self._hardware_for_noise: Hardware | None = None
        self._asked = asked = candidates[0].scenario
        self.model = "packet" if asked.exact else asked.model
        self.plan = plan_scenario(self._scenario(candidates[0], asked.seed))
        if noise and (why := self._fit(noise)):
            self.noise, self.notes = None, [why]
        if self.noise is None:
            self.model = self.plan.model

    def _fit(self, noise: Noise) -> str | None:
        """Choose the model that suits the longer runs, or say why there can be no noise."""
        alone, wants_packets = self.plan, self.model == "packet"
        if len(alone.machine.endpoints) - len(alone.jobs[0].nodes) < 2:
            return "the job fills the machine, which leaves no room for noise"
        if not alone.in_bytes:  # noise in bytes must bring neither flows nor a host
            self.model = alone.model
        noisy = plan_scenario(self._scenario(self.candidates[0], alone.seed, noisy=True))
        if noisy.in_bytes and not alone.in_bytes:
            size = {"packet_bytes": noisy.units.packet_bytes}
            self._hardware_for_noise = alone.host.hardware.model_copy(update=size)
        self.model = noisy.model
        if isinstance(noisy, PacketPlan):
            most = max(_MOST_PACKETS, _MOST_PACKETS_PER_NODE * self._others)
            is_too_long = alone.is_timed and noisy.expected_packets > most
            is_wanted, remedy = wants_packets, "--exact"
        else:
            is_too_long = self._messages * self._others > _MOST_EFFORT_OF_FLOWS
            is_wanted, remedy = noise.is_asked_for, "--noise-load 1"
        if is_wanted or not is_too_long:
            return None
        return (
            "noise beside so long a job would take minutes or more to simulate, so the job "
            f"ran only alone; {remedy} runs it even so"
        )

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

    @property
    def is_timed(self) -> bool:
        return self.plan.is_timed or self.model == "flow"

    @property
    def computes(self) -> bool:
        """Whether the job is a whole program, with times in seconds."""
        return self.is_timed and bool(self.plan.sent.seconds.any())

    @property
    def seeds_matter(self) -> bool:
        return self._draws(bool(self.noise)) or any(each.is_drawn for each in self.candidates)

    def _draws(self, noisy: bool) -> bool:
        """Whether the seed bears on a run of a given placement."""
        routing, workload = self._asked.routing, self._asked.jobs[0].workload
        if self.model == "packet" or not isinstance(routing, str):
            return True
        workloads = [workload, self.noise.workload] if self.noise and noisy else [workload]
        return not (routing in _SEEDLESS_ROUTINGS and all(w and w.is_fixed for w in workloads))

    def _key(self, candidate: Candidate, seed: int, noisy: bool) -> tuple[bytes, int, bool]:
        return candidate.place(seed).tobytes(), seed if self._draws(noisy) else 0, noisy

    def candidate_of(self, row: Row) -> Candidate:
        named = {(each.strategy, each.mapping): each for each in self.candidates}
        return named[row.strategy, row.mapping]

    def of(self, candidate: Candidate, noisy: bool) -> list[Run]:
        """With each seed."""
        return [self._runs[self._key(candidate, seed, noisy)] for seed in candidate.seeds]

    def makespan(self, candidate: Candidate, noisy: bool) -> Makespan:
        jobs = [run.result.jobs[0] for run in self.of(candidate, noisy)]
        seconds = tuple(job.seconds or 0.0 for job in jobs) if self.is_timed else None
        return Makespan(tuple(job.cycles for job in jobs), seconds)

    def deciding(self, candidate: Candidate) -> Makespan:
        """Noise may shake a job into a luckier order. Nobody can count on that."""
        makespans = [self.makespan(candidate, noisy) for noisy in (bool(self.noise), False)]
        return max(makespans, key=lambda each: each.time)

    def instant_seconds(self, candidate: Candidate) -> float:
        """On a network that takes no time, where it only matters which ranks share a node."""
        times, workload = [], candidate.scenario.jobs[0].workload
        for seed in candidate.seeds:
            _, firsts, nodes = np.unique(candidate.place(seed), True, True)
            key = firsts[nodes].tobytes(), 0 if workload and workload.is_fixed else seed
            if key not in self._instants:
                self._instants[key] = instant_seconds(
                    plan_scenario(self._scenario(candidate, seed))
                )
            times.append(self._instants[key])
        return fmean(times)

    def network_hardly_matters(self, seeds: int | None) -> bool:
        """Runs the only candidate, if the job computes, to see whether another could beat it."""
        if not self.computes:
            return False
        (first,) = self.candidates
        self._run({first: seeds or 1})
        return share_saved(self.deciding(first).time, self.instant_seconds(first)) < TIE

    def run_with_spans(self, row: Row) -> SimulationResult:
        """Once more: alone, with the first seed."""
        return simulate(self._scenario(self.candidate_of(row), self._asked.seed), spans=True)

    def run(self, seeds: int | None) -> None:
        """Without a number, add seeds where a lead is open, while more runs are cheap."""
        if seeds or not self.seeds_matter:
            self._run(dict.fromkeys(self.candidates, seeds or 1), share_of_the_rest=1)
            return
        wanted = Counter(dict.fromkeys(self.candidates, _FEWEST_SEEDS))
        while True:
            self._run(wanted)
            done, wanted = wanted, wanted | self._more_for_contenders()
            growth = wanted.total() / done.total()
            if growth == 1 or self._effort * growth > _MOST_EFFORT_IN_ALL:
                return

    def _more_for_contenders(self) -> Counter[Candidate]:
        """For the fastest, and for the one that the verdict would name. Any may come back."""
        times = {each: self.deciding(each).times for each in self.candidates}
        fastest = min(times, key=lambda each: fmean(times[each]))
        ties = [rival for rival, lead in leads(times, fastest).items() if lead.is_tie]
        best = min([fastest, *ties], key=lambda each: each.carried.hop_bytes)
        return self._more_against(fastest, times) | self._more_against(best, times)

    def _more_against(
        self, leader: Candidate, times: Mapping[Candidate, Sequence[float]]
    ) -> Counter[Candidate]:
        """For those it has neither beaten nor tied with, and for all that are placed as it is."""
        counts = {
            rival: min(ceil(len(rival.seeds) * _GROWTH_OF_SEEDS), _MOST_SEEDS)
            for rival, lead in leads(times, leader, _SURE_ENOUGH_TO_STOP).items()
            if lead.is_open
        }
        most = max([len(leader.seeds), *counts.values()])
        return Counter(counts | dict.fromkeys(filter(leader.is_placed_like, times), most))

    def _run(
        self, counts: Mapping[Candidate, int], share_of_the_rest: float = _SHARE_OF_A_BATCH
    ) -> None:
        new = {
            key: self._scenario(candidate, seed, noisy)
            for candidate, count in counts.items()
            for noisy in {False, bool(self.noise)}
            for seed in range(self._asked.seed, self._asked.seed + count)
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
        nodes = (
            self._others if noisy else self.plan.jobs[0].nodes.size for *_, noisy in self._runs
        )
        return self._messages * sum(nodes)

    def _scenario(self, candidate: Candidate, seed: int, noisy: bool = False) -> Scenario:
        endpoints, job = candidate.place(seed), candidate.scenario.jobs[0]
        shared = {key: getattr(job, key) for key in ("ranks", "ranks_per_node", "workload")}
        jobs = [{"endpoints": endpoints.tolist(), **shared}]
        if self.noise and noisy:
            others = np.setdiff1d(candidate.machine.endpoints, endpoints).tolist()
            jobs[0]["start"] = self.noise.warmup
            jobs.append(
                {"endpoints": others, "ranks": len(others), "workload": self.noise.workload}
            )
        hardware = self._hardware_for_noise if noisy else None
        seed = seed if self._draws(noisy) else self._asked.seed
        return self._asked.changed(seed=seed, jobs=jobs, model=self.model, hardware=hardware)
