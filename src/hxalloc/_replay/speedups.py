"""How much faster each job communicates than under plain Slurm, from simulated moments.

A job has the speed-up of the sampled jobs of its size class. Those were drawn by node-hours, so the
classes that matter most are known best.
"""

from collections.abc import Mapping
from functools import cache
from itertools import chain
from math import nan
from typing import NamedTuple

import numpy as np

from hxalloc._placement.ranks import script_for
from hxalloc._replay.figures import Speedup
from hxalloc._replay.scores import known, size_class
from hxalloc._replay.traces import SIMULATING, Trace, Tracer
from hxalloc._runs.moments import Scene, Timer, by_nodes, sample_moments
from hxalloc._runs.statistics import geometric_interval
from hxalloc._support.arrays import Flags, Floats
from hxalloc._support.errors import InputError, SimulationError
from hxalloc._support.seeds import Stream, generator


class Simulated(NamedTuple):
    speedup: Speedup
    by_job: Floats
    """For each job of the log. NaN if no moment had one like it."""
    communicates: Flags


class Sampler:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._machine, self._options = tracer, tracer.machine, tracer.options
        self.timer = Timer(tracer.machine, tracer.options.workers)
        self._unsuited = ""
        self._communicates = cache(self._can_run_workload)

    def simulate(self, traces: Mapping[str, Trace]) -> dict[str, Simulated]:
        if not self._options.moments:
            return {}
        scenes = {name: each for name, trace in traces.items() if (each := self._scenes(trace))}
        remarks, progress = self._tracer.remarks, self._tracer.meter.step(SIMULATING)
        if self._unsuited:
            lead = "Jobs that the workload does not suit keep their logged run times"
            remarks.append(f"{lead}: {self._unsuited}")
        try:
            ratios = iter(self.timer.speedups([*chain(*scenes.values())], progress))
        except SimulationError as error:
            remarks.append(f"No speed-ups, as a moment could not be simulated: {error}")
            return {}
        return {
            name: self._summarise(each, [next(ratios) for _ in each])
            for name, each in scenes.items()
        }

    def _scenes(self, trace: Trace) -> list[Scene]:
        options = self._options
        jobs = [run for run in trace if self._communicates(len(run.plain))]
        moments = sample_moments(jobs, count=options.moments, seed=options.seed)
        # Flows of such a workload draw no lots, so with one seed, equal moments are one run.
        step = 0 if options.workload == "all-to-all" and not options.packets else 1
        return [
            Scene(moment, options.workload_for, (options.seed + step * number) % (1 << 63))
            for number, moment in enumerate(moments)
        ]

    def _can_run_workload(self, size: int) -> bool:
        machine, options = self._machine, self._options
        if size < options.smallest_job(machine):
            return False
        try:
            rng = generator(options.seed, Stream.PATTERN)
            script_for(machine, options.workload_for(size), size, 1, rng)
        except InputError as error:
            self._unsuited = self._unsuited or f"on {size:,} nodes, {error}"
            return False
        return True

    def _summarise(self, scenes: list[Scene], ratios: list[Floats]) -> Simulated:
        mean, low, high = geometric_interval(list(map(by_nodes, scenes, ratios)))
        switch, nodes = self._machine.nodes_per_switch, self._tracer.nodes
        classes = size_class(np.concatenate([scene.sizes for scene in scenes]), switch)
        weights = np.concatenate([scene.sizes / scene.sizes.sum() for scene in scenes])
        # Run times add up, so a geometric mean would overstate the saving.
        times, of_jobs = 1 / np.concatenate(ratios), size_class(nodes, switch)
        by_job = np.full(len(nodes), nan)
        for each in np.unique(classes):
            is_in = classes == each
            by_job[of_jobs == each] = 1 / np.average(times[is_in], weights=weights[is_in])
        communicates = np.array([self._communicates(size) for size in nodes.tolist()])
        by_job[~communicates] = 1
        return Simulated(Speedup(mean, known(low), known(high), len(scenes)), by_job, communicates)
