"""What `compare` chooses among: a strategy with a mapping, and the row that it earns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from hashlib import sha256
from statistics import fmean, mean, stdev
from typing import Any

import numpy as np

from hxalloc._metrics.metrics import Metrics, measure
from hxalloc._metrics.volume import Carried, carried
from hxalloc._models.job import PlacedJob
from hxalloc._models.limit import Limit
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._placement.mappings import RankMapping
from hxalloc._placement.orders import NEED_COORDINATES, ORDERS, UnsuitedShape
from hxalloc._placement.strategies import Strategy
from hxalloc._scenarios.jobs import place_jobs
from hxalloc._scenarios.schema import Scenario
from hxalloc._studies.labels import label_values
from hxalloc._support.arrays import Ints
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

    @property
    def seeds(self) -> tuple[int, ...]:
        """Those that it has been placed with."""
        return tuple(self.endpoints)

    def place(self, seed: int) -> Ints:
        if seed not in self.endpoints:
            is_costly = self.scenario.jobs[0].mapping == "optimized"
            job = self._optimize(seed) if is_costly else self._job(seed)
            self.endpoints[seed], self.remarks[seed] = job.endpoints, job.remark
            self._carried.append(carried(self.machine, job.endpoints, Volumes.of(job.script)))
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

    def is_placed_like(self, other: "Candidate") -> bool:
        """With every seed that both have had."""
        return all(map(np.array_equal, self.endpoints.values(), other.endpoints.values()))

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
    template: Scenario, strategies: Sequence[str | Strategy], mappings: Sequence[RankMapping]
) -> tuple[list[Candidate], list[str]]:
    """The suited strategies with each mapping, and a note on each of the others."""
    machine, candidates, notes = template.build_machine(), [], []
    orders = dict(zip(label_values("mapping", mappings), mappings, strict=True))
    for name, strategy in zip(label_values("strategy", strategies), strategies, strict=True):
        try:
            for order, mapping in orders.items():
                job = template.jobs[0].model_copy(update={"strategy": strategy, "mapping": mapping})
                scenario = template.model_copy(update={"jobs": (job,)})
                candidate = Candidate(str(name), str(order), scenario, machine)
                candidate.place(template.seed)
                candidates.append(candidate)
        except UnsuitedShape as reason:
            notes.append(f"{str(reason).removeprefix('jobs[0].strategy: ')}, so it is left out")
    if not candidates:
        raise InputError(f"{notes[0]}; choose another strategy")
    if notes and not isinstance(machine.topology, HyperX):
        left_out = ", ".join(each for each in NEED_COORDINATES if each in strategies)
        notes = [f"strategies that need a HyperX are left out: {left_out}"]
    return candidates, notes


def measure_candidates(candidates: Sequence[Candidate]) -> list[Metrics]:
    """Of each one's nodes, pooled over its seeds."""
    of_nodes = cache(lambda nodes: measure(candidates[0].machine, list(nodes)))
    return [
        _pooled([of_nodes(tuple(np.unique(each))) for each in candidate.endpoints.values()])
        for candidate in candidates
    ]


def _pooled(samples: Sequence[Metrics]) -> Metrics:
    columns = {name: [getattr(each, name) for each in samples] for name in vars(samples[0])}
    pooled: dict[str, Any] = {
        "convexity": max(columns.pop("convexity"), key=_CONVEXITIES.index),
        "switch_locality": all(columns.pop("switch_locality")),
        "max_distance": max(columns.pop("max_distance")),
        "hull_links": round(fmean(columns.pop("hull_links"))),
    }
    pooled |= {name: None if None in values else mean(values) for name, values in columns.items()}
    return Metrics(**pooled)


@dataclass(frozen=True)
class Makespan:
    """What the job took, with each seed."""

    runs: tuple[int, ...]
    """In cycles, which the flow model rounds."""
    timed_runs: tuple[float, ...] | None = None
    """In seconds, if the job was given in bytes or seconds, or there is hardware."""

    @property
    def times(self) -> tuple[float, ...]:
        """Seconds if there are any, else cycles."""
        return self.timed_runs or self.runs

    @property
    def time(self) -> float:
        return fmean(self.times)

    @property
    def seconds(self) -> float | None:
        return self.time if self.timed_runs else None

    @property
    def mean(self) -> float:
        return fmean(self.runs)

    @property
    def spread(self) -> float | None:
        return _deviation(self.runs)

    @property
    def spread_text(self) -> str:
        return f" ±{stdev(self.times) / (self.time or 1):.0%}" if len(self.times) > 1 else ""


def _deviation(runs: tuple[float, ...]) -> float | None:
    return stdev(runs) if len(runs) > 1 else None


@dataclass(frozen=True)
class Row:
    strategy: str
    metrics: Metrics
    """Means over the seeds; for convexity and locality, the worst case."""
    alone: Makespan
    under_noise: Makespan | None
    """Never less than `alone`. None if there was no noise; the notes say why."""
    endpoints: list[int] = field(repr=False)
    """Its nodes with the first seed, in the order of their first ranks."""
    mapping: str = "linear"
    rank_endpoints: list[int] | None = field(default=None, repr=False)
    """The endpoint of each rank, if some share a node."""
    node_bytes: int = 0
    """The bytes that leave a node."""
    hop_bytes: int = 0
    """Each byte times its distance."""
    wait_share: float | None = None
    """Of the ranks' time when the job is alone; None unless it is timed and computes."""
    limit: Limit | None = None
    """With the first seed, and under noise if there was any."""

    @property
    def deciding(self) -> Makespan:
        return self.under_noise or self.alone

    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        for name, makespan in (("alone", self.alone), ("noise", self.under_noise)):
            figures[f"makespan_{name}"] = makespan and makespan.mean
            figures[f"makespan_{name}_std"] = makespan and makespan.spread
        if self.alone.timed_runs:
            for name, makespan in (("alone", self.alone), ("noise", self.under_noise)):
                figures[f"seconds_{name}"] = makespan and makespan.seconds
                figures[f"seconds_{name}_std"] = makespan and _deviation(makespan.times)
            figures["wait_share"] = self.wait_share
        return figures | {key: getattr(self, key) for key in ("mapping", "node_bytes", "hop_bytes")}

    def to_dict(self) -> dict[str, Any]:
        return {
            "strategy": self.strategy,
            **self.metrics.to_dict(),
            **self.figures(),
            "makespan_alone_runs": list(self.alone.runs),
            "makespan_noise_runs": self.under_noise and list(self.under_noise.runs),
            **({"limit": asdict(self.limit)} if self.limit else {}),
            "endpoints": self.endpoints,
            **({"rank_endpoints": self.rank_endpoints} if self.rank_endpoints else {}),
        }
