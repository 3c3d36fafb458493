"""One line of a curve: which loads to run, and for how long."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil, sqrt
from statistics import fmean
from typing import Any

import numpy as np

from hxalloc._models.result import SimulationResult
from hxalloc._runs.statistics import Estimate, mean_interval
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario

PRECISION = 0.02
"""How narrow the search makes the gap between a sustained load and a saturated one."""
SHORTFALL = 0.01
"""A load is saturated if the network accepts this much less, beyond chance."""
DRIFT = 0.02
"""The halves of a window may differ by this much in throughput, beyond chance."""
LATENCIES_IN_WARMUP = 4
MOST_LENGTHENING = 8

_PACKETS_IN_WINDOW = 60_000
_PACKETS_PER_SENDER = (40, 2000)
_LOWEST_LOAD = 1e-4
_SHARES_OF_THE_KNEE = (0.05, 0.25, 0.5, 0.7, 0.82, 0.9, 0.95)
_NEARLY = 0.96


@dataclass(frozen=True)
class Probe:
    load: float
    warmup: int
    measure: int

    def applied_to(self, scenario: Scenario) -> Scenario:
        workload: Any = scenario.jobs[0].workload
        jobs = [{"strategy": "rest", "workload": workload.model_copy(update={"load": self.load})}]
        return scenario.changed(jobs=jobs, window={"warmup": self.warmup, "measure": self.measure})


@dataclass(frozen=True)
class Sample:
    """A probe's runs, one for each seed."""

    probe: Probe
    results: Sequence[SimulationResult]
    sending: float
    """The share of the nodes that send."""

    def estimate(self, figure: str) -> Estimate:
        return mean_interval([getattr(result, figure) for result in self.results])

    @property
    def throughput(self) -> float:
        """Of a sender."""
        return self.estimate("accepted_load").mean / self.sending

    @property
    def saturated(self) -> bool:
        return self.throughput < self.probe.load * (1 - SHORTFALL - 2 * self._chance)

    @property
    def warmup_needed(self) -> int:
        """More than it had, if the network had not settled."""
        # Past saturation, the wait at the source grows for ever.
        latency = self.estimate("network_latency" if self.saturated else "packet_latency").mean
        drift = abs(fmean(map(self._drift, self.results)))
        is_drifting = drift > DRIFT + 6 * self._chance  # each half has half the packets
        settled = ceil(LATENCIES_IN_WARMUP * np.nan_to_num(latency))
        return max(settled, 2 * self.probe.warmup * is_drifting)

    @property
    def is_steady(self) -> bool:
        return self.warmup_needed <= self.probe.warmup

    @property
    def _chance(self) -> float:
        """The relative standard deviation of its count of packets."""
        return 1 / sqrt(max(sum(result.packets for result in self.results), 1))

    def _drift(self, result: SimulationResult) -> float:
        steps = result.timeline.accepted_load[ceil(self.probe.warmup / result.timeline.interval) :]
        half = len(steps) // 2
        return (fmean(steps[-half:]) - fmean(steps[:half])) / (fmean(steps) or 1) if half else 0


_Results = Iterator[SimulationResult]
Asking = Generator[list[Scenario], _Results, None]
"""It yields the runs that it needs next, and is sent their results."""


class KneeSearch:
    def __init__(self, scenarios: list[Scenario], warmup: int | None, measure: int | None) -> None:
        """With a scenario for each seed."""
        senders = fmean(int((plan_scenario(each).sent.packets > 0).sum()) for each in scenarios)
        self.sending = senders / len(scenarios[0].build_machine().endpoints)
        fewest, most = _PACKETS_PER_SENDER
        packets = min(max(_PACKETS_IN_WINDOW // max(round(senders), 1), fewest), most)
        self._scenarios, self._flits = scenarios, packets * scenarios[0].router.packet_flits
        self._warmup, self._measure, self._capacity = warmup, measure, 1.0
        self._warmup_when_full = 0
        self.samples: dict[float, Sample] = {}
        self.lengthened: set[float] = set()

    def run(self, loads: Sequence[float] | None) -> Asking:
        window = self._probe(1.0).measure
        [pilot] = yield from self._sample([Probe(1.0, ceil(window / 2), ceil(window / 3))])
        self._capacity = max(pilot.throughput, _LOWEST_LOAD)
        self._warmup_when_full = ceil(1.5 * pilot.warmup_needed) if pilot.saturated else 0
        if loads is not None:
            yield from self._settle(loads)
            return
        yield from self._settle([1.0])
        self._capacity = max(self.samples[1.0].throughput, _LOWEST_LOAD)
        yield from self._settle([0.95 * self._capacity, 1.03 * self._capacity])
        while (load := self._between()) is not None:
            yield from self._settle([load])
        knee = self._highest_sustained or _LOWEST_LOAD
        wanted = [*(knee * share for share in _SHARES_OF_THE_KNEE), knee + (1 - knee) / 3]
        yield from self._settle(
            [load for load in wanted if min(abs(load - x) for x in self.samples) > knee * PRECISION]
        )

    @property
    def saturation(self) -> float | None:
        """A window cannot show a slight excess, so this is never more than was once carried."""
        load, peak = self._highest_sustained, max(s.throughput for s in self.samples.values())
        return load if load is None or self._lowest_saturated is None else min(load, peak)

    @property
    def _highest_sustained(self) -> float | None:
        """With all the loads below it."""
        lowest = self._lowest_saturated
        return max((load for load in self.samples if lowest is None or load < lowest), default=None)

    @property
    def _lowest_saturated(self) -> float | None:
        return min((load for load, each in self.samples.items() if each.saturated), default=None)

    def _between(self) -> float | None:
        low, high = self._highest_sustained or 0, self._lowest_saturated
        if high is None or high - low <= PRECISION * high or high <= _LOWEST_LOAD:
            return None
        return min((low + high) / 2, 1.15 * low or 1)

    def _probe(self, load: float) -> Probe:
        """A network that carries less gets a longer window, which then holds as many packets."""
        measure = self._measure or ceil(self._flits / self._capacity / 100) * 100
        # Congestion builds slowly, and the figure at full load is the one that gets quoted.
        return Probe(load, self._warmup or ceil(measure * (2 if load == 1 else 0.5)), measure)

    def _settle(self, loads: Sequence[float]) -> Asking:
        rounded = dict.fromkeys(min(float(f"{load:.4g}"), 1.0) for load in loads)
        probes = [self._probe(load) for load in rounded if load not in self.samples]
        probes = [
            self._lengthen(probe, self._warmup_when_full) or probe
            if probe.load > 1.2 * self._capacity
            else probe
            for probe in probes
        ]
        while probes:
            samples = yield from self._sample(probes)
            self.samples |= {sample.probe.load: sample for sample in samples}
            probes = [probe for sample in samples if (probe := self._again(sample))]

    def _sample(self, probes: list[Probe]) -> Generator[list[Scenario], _Results, list[Sample]]:
        results = yield [probe.applied_to(each) for probe in probes for each in self._scenarios]
        seeds = len(self._scenarios)
        return [Sample(probe, list(islice(results, seeds)), self.sending) for probe in probes]

    def _again(self, sample: Sample) -> Probe | None:
        probe = sample.probe
        if not sample.is_steady:
            return self._lengthen(probe, max(ceil(1.25 * sample.warmup_needed), 2 * probe.warmup))
        # Just short of a load that it can carry, the network may still be filling its buffers.
        if (
            sample.saturated
            and _NEARLY * probe.load < sample.throughput < probe.load < self._capacity
        ):
            return self._lengthen(probe, 2 * probe.measure)
        return None

    def _lengthen(self, probe: Probe, warmup: int) -> Probe | None:
        warmup = min(warmup, MOST_LENGTHENING * max(self._warmup or 0, self._natural_warmup))
        if warmup <= probe.warmup:
            return None
        self.lengthened.add(probe.load)
        return replace(probe, warmup=warmup)

    @property
    def _natural_warmup(self) -> int:
        return ceil(self._flits / self._capacity / 2)
