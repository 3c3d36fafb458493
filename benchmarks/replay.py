"""CPU seconds of a replay on the paper's machine, and of the scheduler under a growing queue.

    python benchmarks/replay.py LOG.swf.gz --scale 4 --copies 10

Each further copy of the log is played a little faster than the last. Its jobs then meet on the
machine in other ways, so that it is not simply answered from the caches that the first one filled.
"""

import resource
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

import hxalloc
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.balanced import balanced, plain_placements
from hxalloc._replay.log import read_log
from hxalloc._runs.scheduler import LoggedJob, schedule

MACHINE = {"topology": {"sides": [8, 8]}, "nodes": "n[000-511]"}
NODES = 512
FASTER_EACH_COPY = 0.01


def repeated(log: Path, scale: float, copies: int) -> str:
    jobs = read_log(log, NODES, scale=scale).jobs
    lines, offset = [], 0.0
    for copy in range(copies):
        for job in jobs:
            submit = offset + (job.submit - jobs[0].submit) * (1 - FASTER_EACH_COPY * copy)
            fields = f"{submit:.0f} -1 {job.run_time} {job.nodes} -1 -1 -1 {job.estimate}"
            lines.append(f"{len(lines) + 1} {fields}{' -1' * 9}\n")
        offset = submit
    return "".join(lines)


def time_replay(log: Path, scale: float, copies: int, share: float | None) -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "log.swf")
        path.write_text(repeated(log, scale, copies))
        started = process_time()
        result = hxalloc.replay(MACHINE, path, communication_share=share, workers=1)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{result}\n\n{process_time() - started:.0f} CPU seconds, {megabytes:.0f} MiB")


def compare_settings(log: Path, scale: float, routing: str) -> None:
    """What the quicker settings of `balanced` cost, by the simulated moments of a short log."""
    machine = load_machine({**MACHINE, "routing": routing})

    def full(fabric, free, size, rng):
        return balanced(machine, free, size)

    def unsearched(fabric, free, size, rng):
        return plain_placements(fabric, free, size)[-1]

    def quick(fabric, free, size, rng):
        return balanced(machine, free, size, quick=True)

    result = hxalloc.replay(
        machine, log, strategies=[full, quick, unsearched], scale=scale, moments=6
    )
    for name, each in result.strategies.items():
        print(f"{routing}, {name}: {each.speedup}")


def time_scheduler(count: int) -> None:
    """All jobs arrive at once, so the queue is as long as the log."""
    rng = np.random.default_rng(1)
    sizes = (2 ** rng.uniform(0, 9, count)).astype(int).tolist()
    lengths = rng.integers(1, 10_000, count).tolist()
    jobs = [LoggedJob("", 0, run, 2 * run, size) for run, size in zip(lengths, sizes, strict=True)]
    started = process_time()
    started_jobs = sum(1 for _ in schedule(jobs, np.ones(NODES, bool)))
    print(f"{count:,} jobs queued: {(process_time() - started) / started_jobs * 1e6:.0f} µs each")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, nargs="?", help="without one, time the scheduler alone")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--communication-share", type=float)
    parser.add_argument("--settings", metavar="ROUTING", help="compare the settings of balanced")
    arguments = parser.parse_args()
    if arguments.log is None:
        for count in (2_000, 20_000, 200_000):
            time_scheduler(count)
    elif arguments.settings:
        compare_settings(arguments.log, arguments.scale, arguments.settings)
    else:
        time_replay(arguments.log, arguments.scale, arguments.copies, arguments.communication_share)
