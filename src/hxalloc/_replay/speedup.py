"""How much faster jobs communicate than under first fit, from simulating moments of a trace.

A moment is drawn with a probability proportional to the nodes that communicate in it, and its
figure is the node-weighted geometric mean over its jobs. So each node-hour counts the same.
"""

from collections.abc import Mapping
from statistics import geometric_mean
from typing import Any

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._network.machine import Machine
from hxalloc._replay.figures import Speedup
from hxalloc._replay.options import ReplayOptions
from hxalloc._replay.scores import known
from hxalloc._replay.traces import StartedJob, Trace, times
from hxalloc._runs.runner import Outcome, run_all
from hxalloc._runs.statistics import geometric_interval
from hxalloc._simulation.run import Progress

Moment = list[StartedJob]
"""The jobs that run at one time."""


def sample_moments(trace: Trace, *, count: int, smallest: int, seed: int) -> list[Moment]:
    """One moment from each of `count` equal parts of the trace's node-hours."""
    runs = [run for run in trace if len(run.first_fit) >= smallest]
    starts, ends = times(runs)
    sizes = np.array([len(run.endpoints) for run in runs])
    work = np.cumsum(sizes * (ends - starts))
    if not runs or not work[-1] > 0:
        return []
    draws = (np.arange(count) + np.random.default_rng(seed).random(count)) / count * work[-1]
    drawn = np.searchsorted(work, draws, side="right")
    moments = []
    for time in ends[drawn] - (work[drawn] - draws) / sizes[drawn]:
        running = [runs[index] for index in np.flatnonzero((starts <= time) & (time < ends))]
        moments.append(_disjoint(running))
    return [moment for moment in moments if moment]


def _disjoint(runs: list[StartedJob]) -> list[StartedJob]:
    """Real jobs may share a node, which simulated ones cannot: the earlier job keeps it."""
    taken: set[int] = set()
    kept = []
    for run in runs:
        if taken.isdisjoint(endpoints := run.endpoints.tolist()):
            taken.update(endpoints)
            kept.append(run)
    return kept


def simulate_moments(
    moments: Mapping[str, list[Moment]],
    machine: Machine,
    options: ReplayOptions,
    progress: Progress,
) -> tuple[dict[str, Speedup], list[str]]:
    """Each strategy's speed-up, and remarks. Runs that are equal are simulated once."""
    scenarios = [
        _scenario(placements, machine, options, number)
        for sampled in moments.values()
        for number, moment in enumerate(sampled)
        if _differs(moment)
        for placements in ([run.endpoints for run in moment], [run.first_fit for run in moment])
    ]
    outcomes = run_all(scenarios, workers=options.workers, progress=progress)
    if failed := next((outcome for outcome in outcomes if outcome.run is None), None):
        return {}, [f"No speed-ups, as a moment could not be simulated: {failed.problem}"]
    pairs = zip(outcomes[::2], outcomes[1::2], strict=True)
    speedups = {}
    for name, sampled in moments.items():
        if ratios := [_ratio(*next(pairs)) if _differs(moment) else 1.0 for moment in sampled]:
            mean, low, high = geometric_interval(ratios)
            estimate = geometric_mean(map(_estimate, sampled))
            speedups[name] = Speedup(
                mean, known(low), known(high), len(ratios), estimate, estimate - mean
            )
    return speedups, []


def _differs(moment: Moment) -> bool:
    return not all(np.array_equal(run.endpoints, run.first_fit) for run in moment)


def _estimate(moment: Moment) -> float:
    return _weighted([run.speedup for run in moment], [len(run.endpoints) for run in moment])


def _weighted(ratios: list[float], nodes: list[int]) -> float:
    return float(np.exp(np.average(np.log(ratios), weights=nodes)))


def _scenario(
    placements: list[Ints], machine: Machine, options: ReplayOptions, number: int
) -> dict[str, Any]:
    return {
        "seed": (options.seed + number) % (1 << 63),
        "machine": machine,
        "jobs": [
            {"endpoints": endpoints.tolist(), "workload": options.workload_for(len(endpoints))}
            for endpoints in placements
        ],
    }


def _ratio(strategy: Outcome, first_fit: Outcome) -> float:
    jobs, baseline = strategy.unwrap().result.jobs, first_fit.unwrap().result.jobs
    # A user's pattern may give a job nothing to do.
    pairs = zip(jobs, baseline, strict=True)
    ratios = [max(base.cycles, 1) / max(job.cycles, 1) for job, base in pairs]
    return _weighted(ratios, [job.ranks for job in jobs])
