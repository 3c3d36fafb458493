"""How many jobs are well placed on a real slurmctld, with and without hxalloc, and at what wait.

    python benchmarks/slurm.py [--part turnover|queue] [--jobs N] [--small SHARE] [--seed N]

The machine is 8x8 with 8 nodes a switch, and jobs take half, one, one and a half or two diagonals.
A job is well placed if no row or column holds more of its switches than its size in diagonals,
rounded up. With --small, that share of the jobs takes 1 to 8 nodes instead. They are not scored.

turnover  Random jobs end until the next fits within 90% of the machine. If Slurm then holds it
          back, more end. This shows the placement alone.
queue     Jobs arrive at random and run for their time, on the clock, so they queue.
          The ways run side by side, for up to two seconds per job.
          The wrapper places no job that queues, and is left out.
"""

import argparse
import multiprocessing
import os
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, geometric_mean, quantiles
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "slurm"))

from controller import Controller, install_site, numbers, obstacle, until, well_placed

from hxalloc import HyperX
from hxalloc._cli import app
from hxalloc._cli.terminal import print_table
from hxalloc._metrics.bandwidth import partition_bandwidth

SIZES = (32, 64, 96, 128)
SMALL_SIZES = range(1, 9)
FULLEST = 0.9 * 512
LOAD = 0.75
MEAN_RUN = 10  # seconds
PLAIN, WRAPPER = "Slurm alone", "hxalloc slurm sbatch"

# Jobs here last seconds, so Python's start-up would weigh far more than it does in real life.
WARM = multiprocessing.get_context("forkserver")
WARM.set_forkserver_preload(["hxalloc._cli", "hxalloc._slurm.submit", "hxalloc._metrics.bandwidth"])


@contextmanager
def started(way):
    """A controller for PLAIN, for WRAPPER, or with site rules whose --max-wait is `way`."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        site = install_site(folder / "site", max_wait=way) if isinstance(way, int) else None
        with Controller(folder / "slurm", site=site) as slurm:
            yield slurm


def submit(slurm, way, name, size):
    """One at a time, so that a slow host falls behind and does not drown in processes."""
    options = ["--quiet", f"--job-name={name}", f"--nodes={size}", "--time=60", "--wrap=true"]
    if way != WRAPPER:
        slurm.run("sbatch", *options)
        return
    process = WARM.Process(target=wrap, args=(options, slurm.environment, slurm.folder))
    process.start()
    process.join()
    assert process.exitcode == 0


def wrap(options, environment, folder):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    app(["slurm", "sbatch", *options])


def snapshot(slurm):
    """Each job's id, reason for waiting and hostlist, by its number in the workload."""
    text = slurm.run("squeue", "--noheader", "--states=PD,R", "--format=%j|%i|%r|%N")
    return {int(row[0]): row[1:] for row in (line.split("|") for line in text.splitlines())}


def draw_size(rng, small):
    return rng.choice(SMALL_SIZES if small and rng.random() < small else SIZES)


def turnover(way, count, small, seed):
    sizes, ends = random.Random(seed), random.Random(-seed)
    running, placements, held = {}, [], 0

    def end_one():
        job, hostlist = running.pop(ends.choice(sorted(running)))
        slurm.end([job], hostlist)

    def outcome(name, seconds):
        deadline = time.monotonic() + seconds
        until(lambda: snapshot(slurm)[name][2] or time.monotonic() > deadline)
        return snapshot(slurm)[name]

    with started(way) as slurm:
        for name in range(count):
            size = draw_size(sizes, small)
            while sum(len(numbers(nodes)) for _, nodes in running.values()) + size > FULLEST:
                end_one()
            submit(slurm, way, name, size)
            job, _, hostlist = outcome(name, 3)
            held += not hostlist
            while not hostlist:
                end_one()
                job, _, hostlist = outcome(name, 3)
            running[name] = job, hostlist
            placements.append(numbers(hostlist))
    return *quality(placements), f"{held / count:.0%}"


def queue(way, count, small, seed):
    rng = random.Random(seed)
    mean_size = small * fmean(SMALL_SIZES) + (1 - small) * fmean(SIZES)
    gap = mean_size * MEAN_RUN / (512 * LOAD)
    arrivals = sorted(rng.uniform(0, count * gap) for _ in range(count))
    jobs = [(draw_size(rng, small), rng.uniform(0.2, 1.8) * MEAN_RUN) for _ in arrivals]
    submitted, starts, placements, ended = 0, {}, [], set()
    with started(way) as slurm:
        origin = time.monotonic()
        while len(ended) < count:
            now = time.monotonic() - origin
            while submitted < count and arrivals[submitted] <= now:
                submit(slurm, way, submitted, jobs[submitted][0])
                submitted += 1
            over = {}
            for name, (job, _, hostlist) in snapshot(slurm).items():
                if hostlist and name not in starts:
                    starts[name] = now
                    placements.append(numbers(hostlist))
                elif hostlist and now >= starts[name] + jobs[name][1]:
                    over[job] = hostlist
                    ended.add(name)
            if over:
                slurm.end(list(over), ",".join(over.values()))
            time.sleep(0.5)
    waits = [starts[name] - arrival for name, arrival in enumerate(arrivals)]
    return *quality(placements), f"{fmean(waits):.1f}", f"{quantiles(waits, n=20)[-1]:.1f}"


def quality(every_placement):
    placements = [nodes for nodes in every_placement if len(nodes) in SIZES]
    good = sum(map(well_placed, placements))
    bandwidth = geometric_mean(partition_bandwidth(HyperX([8, 8]), p) for p in placements)
    return f"{good} of {len(placements)} ({good / len(placements):.1%})", f"{bandwidth:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--part", choices=("turnover", "queue"))
    parser.add_argument("--jobs", type=int, default=360)
    parser.add_argument("--small", type=float, default=0)
    parser.add_argument("--no-wrapper", action="store_true", help="it takes most of the time")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    if reason := obstacle():
        sys.exit(reason)
    parts = (
        (turnover, (PLAIN, WRAPPER, 0, 300), ("held back",)),
        (queue, (PLAIN, 0, MEAN_RUN, 300), ("mean wait (s)", "95th percentile (s)")),
    )
    for part, every_way, columns in parts:
        if given.part not in (None, part.__name__):
            continue
        ways = [way for way in every_way if not (given.no_wrapper and way == WRAPPER)]
        workers = len(ways) if part is queue else 1
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            runs = [pool.submit(part, way, given.jobs, given.small, given.seed) for way in ways]
        names = [f"site rules, --max-wait {way}" if isinstance(way, int) else way for way in ways]
        rows = [(name, *run.result()) for name, run in zip(names, runs, strict=True)]
        print_table((f"{part.__name__}, {given.jobs} jobs", "well placed", "PB", *columns), rows)


if __name__ == "__main__":
    main()
