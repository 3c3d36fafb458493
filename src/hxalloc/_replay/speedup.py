"""Each strategy's simulated speed-up, beside the quick estimate for the same jobs."""

from collections.abc import Mapping
from itertools import islice
from statistics import geometric_mean

from hxalloc._models.run import Progress
from hxalloc._network.machine import Machine
from hxalloc._replay.figures import Speedup
from hxalloc._replay.options import ReplayOptions
from hxalloc._replay.scores import known
from hxalloc._replay.traces import Trace
from hxalloc._runs.moments import Scene, by_nodes, sample_moments, speedups
from hxalloc._runs.statistics import geometric_interval


def simulate_traces(
    traces: Mapping[str, Trace], machine: Machine, options: ReplayOptions, progress: Progress
) -> dict[str, Speedup]:
    smallest = options.smallest_job(machine)
    moments = {
        name: sample_moments(trace, count=options.moments, smallest=smallest, seed=options.seed)
        for name, trace in traces.items()
    }
    scenes = [
        Scene(jobs, options.workload_for, (options.seed + number) % (1 << 63))
        for sampled in moments.values()
        for number, jobs in enumerate(sampled)
    ]
    ratios = iter(speedups(machine, scenes, options.workers, progress))
    found = {}
    for name, sampled in moments.items():
        if sampled:
            mean, low, high = geometric_interval(list(islice(ratios, len(sampled))))
            estimate = geometric_mean(by_nodes([j.speedup for j in jobs], jobs) for jobs in sampled)
            found[name] = Speedup(
                mean, known(low), known(high), len(sampled), estimate, estimate - mean
            )
    return found
