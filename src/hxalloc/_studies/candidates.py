"""What `compare` chooses among: a strategy with a mapping, placed with each seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from statistics import fmean
from typing import Any

from hxalloc._metrics.metrics import Metrics, measure
from hxalloc._metrics.volume import Carried, carried
from hxalloc._models.job import PlacedJob
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._placement.mappings import RankMapping
from hxalloc._placement.orders import NEED_COORDINATES, ORDERS, UnsuitedShape
from hxalloc._placement.strategies import Strategy
from hxalloc._scenarios.jobs import place_jobs
from hxalloc._scenarios.schema import Scenario
from hxalloc._studies.labels import label_values
from hxalloc._support.arrays import Ints, distinct
from hxalloc._support.errors import InputError
from hxalloc._workloads.volumes import Volumes

_CONVEXITIES = ("convex", "weakly-convex", "non-convex")
_FIXED_STRATEGIES = [name for name in ORDERS if not name.startswith("random")]


@dataclass(eq=False)
class Candidate:
    strategy: str
    mapping: str
    scenario: Scenario
    """Of the job alone."""
    machine: Machine
    endpoints: dict[int, Ints] = field(default_factory=dict)
    """Of each rank, by seed."""
    remarks: dict[int, str] = field(default_factory=dict)
    _carried: list[Carried] = field(default_factory=list)
    _optimized: dict[bytes, PlacedJob] = field(default_factory=dict)

    def place(self, seed: int) -> Ints:
        if seed not in self.endpoints:
            is_costly = self.scenario.jobs[0].mapping == "optimized"
            job = self._optimize(seed) if is_costly else self._job(seed)
            self.endpoints[seed], self.remarks[seed] = job.endpoints, job.remark
            volumes = Volumes.of(job.script)
            self._carried.append(carried(self.machine, job.endpoints, volumes))
        return self.endpoints[seed]

    def _job(self, seed: int, **changes: str) -> PlacedJob:
        jobs = (self.scenario.jobs[0].model_copy(update=changes),)
        scenario = self.scenario.model_copy(update={"seed": seed, "jobs": jobs})
        return place_jobs(scenario, self.machine)[0]

    def _optimize(self, seed: int) -> PlacedJob:
        """Search again only if this seed draws other nodes or other partners."""
        # The nodes of `balanced` are themselves the outcome of the search.
        is_searched = self.scenario.jobs[0].strategy == "balanced"
        plain = self._job(seed, mapping="linear", **({"strategy": "row"} if is_searched else {}))
        key = sha256(plain.endpoints.tobytes() + plain.script.steps.tobytes()).digest()
        if key not in self._optimized:
            self._optimized[key] = self._job(seed)
        return self._optimized[key]

    @property
    def is_drawn(self) -> bool:
        """Whether another seed may place it otherwise."""
        job = self.scenario.jobs[0]
        return job.strategy not in _FIXED_STRATEGIES or job.mapping not in ("linear", "cyclic")

    @property
    def carried(self) -> Carried:
        """The mean over the seeds."""
        return Carried(*map(fmean, zip(*self._carried, strict=True)))


def place_candidates(
    template: Scenario,
    strategies: Sequence[str | Strategy],
    mappings: Sequence[RankMapping],
    seed: int,
) -> tuple[list[Candidate], list[str]]:
    """The suited strategies with each mapping, and a note on each of the others."""
    machine, candidates, notes = template.build_machine(), [], []
    for name, strategy in _labelled("strategy", strategies):
        try:
            for order, mapping in _labelled("mapping", mappings):
                job = template.jobs[0].model_copy(update={"strategy": strategy, "mapping": mapping})
                scenario = template.model_copy(update={"jobs": (job,)})
                candidate = Candidate(name, order, scenario, machine)
                candidate.place(seed)
                candidates.append(candidate)
        except UnsuitedShape as reason:
            notes.append(f"{str(reason).removeprefix('jobs[0].strategy: ')}, so it is left out")
    if not candidates:
        raise InputError(f"{notes[0]}; choose another strategy")
    if notes and not isinstance(machine.topology, HyperX):
        left_out = ", ".join(each for each in NEED_COORDINATES if each in strategies)
        notes = [f"strategies that need a HyperX are left out: {left_out}"]
    return candidates, notes


def _labelled(key: str, values: Sequence[Any]) -> list[tuple[str, Any]]:
    unique = [value for at, value in enumerate(values) if value not in values[:at]]
    return list(zip(map(str, label_values(key, unique)), unique, strict=True))


def measure_candidates(candidates: Sequence[Candidate]) -> list[Metrics]:
    """Of each one's nodes, pooled over its seeds."""
    keys = [
        [tuple(sorted(distinct(each).tolist())) for each in candidate.endpoints.values()]
        for candidate in candidates
    ]
    measured = {key: measure(candidates[0].machine, list(key)) for key in set().union(*keys)}
    return [
        measured[own[0]] if len(set(own)) == 1 else _pooled([measured[key] for key in own])
        for own in keys
    ]


def _pooled(samples: Sequence[Metrics]) -> Metrics:
    columns = {name: [getattr(each, name) for each in samples] for name in vars(samples[0])}
    pooled: dict[str, Any] = {
        "convexity": max(columns.pop("convexity"), key=_CONVEXITIES.index),
        "switch_locality": all(columns.pop("switch_locality")),
        "max_distance": max(columns.pop("max_distance")),
        "hull_links": round(fmean(columns.pop("hull_links"))),
    }
    pooled |= {name: None if None in values else fmean(values) for name, values in columns.items()}
    return Metrics(**pooled)
