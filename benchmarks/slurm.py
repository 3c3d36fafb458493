"""How much faster larger jobs run on a real slurmctld with our topology than without.

    python benchmarks/slurm.py [MACHINE] [--histories N] [--groups NAME]

Without a machine file, it has OpenSM route a 12x8 HyperX of 672 nodes with dfsssp, under ibsim.
`hxalloc slurm config` writes the topology. Two controllers, with it and without, get the same jobs:
three in four take 1 to 8 nodes, and the others 12 to 160. Random ones end until the next fits.
Now and then the jobs that run are simulated on the nodes, and in the order, that Slurm gave them.
"""

import argparse
import os
import random
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "slurm"))

from controller import Controller, obstacle
from machines import ibsim
from machines.dumps import hyperx_cables

from hxalloc._cli.terminal import print_table
from hxalloc._network.hostlist import compress
from hxalloc._network.machine_file import load_machine
from hxalloc._runs.moments import Scene, Timer, large_messages
from hxalloc._runs.site_trial import WORKLOADS
from hxalloc._runs.statistics import geometric_interval

SMALL, LARGE = (1, 8), (12, 160)
JOBS_PER_MOMENT, MOMENTS_PER_HISTORY = 60, 4


def hxalloc(*arguments):
    command = [sys.executable, "-m", "hxalloc", *map(str, arguments)]
    subprocess.run(command, check=True, env=os.environ | {"SLURM_CONF": os.devnull})


def routed_by_opensm(folder):
    if reason := ibsim.obstacle():
        sys.exit(reason)
    adapters = [(node // 7, f"n{node:03} mlx5_0") for node in range(672)]
    with ibsim.simulated(folder, list(hyperx_cables([12, 8])), adapters) as subnet:
        subnet.route("dfsssp", "-Q")
    hxalloc("discover", subnet.dump, "--tables", subnet.tables, "--out", folder / "machine.toml")
    return folder / "machine.toml"


class NamedController(Controller):
    """With the nodes of any machine."""

    def __init__(self, folder, names, site):
        self._names = names
        super().__init__(folder, site=site, partitions=["all Nodes=ALL Default=YES"])

    def _settings(self, hardware):
        settings = [s for s in super()._settings(hardware) if not s.startswith("NodeName=n[")]
        addresses = ",".join(["127.0.0.1"] * len(self._names))
        return [*settings, f"NodeName={compress(self._names)} NodeAddr={addresses}"]


def moments(folder, machine, site, seed):
    """The endpoints of the running jobs. The sizes do not depend on the topology."""
    rng, running, names = random.Random(seed), [], sorted(machine.nodes)
    with NamedController(folder, names, site) as slurm:
        for _ in range(MOMENTS_PER_HISTORY):
            for _ in range(JOBS_PER_MOMENT):
                size = min(rng.randint(*(SMALL if rng.random() < 0.75 else LARGE)), len(names))
                ended = {}
                while sum(len(nodes) for _, nodes in running) + size > len(names):
                    ended.update([running.pop(rng.randrange(len(running)))])
                if ended:
                    slurm.end(list(ended), ",".join(map(compress, ended.values())))
                running.append(slurm.allocate(f"-N{size}"))
            yield [machine.endpoints_of(nodes) for _, nodes in running if len(nodes) > 1]


def in_bytes(size):
    """An all-to-all as MPICH runs messages of this size."""
    return lambda nodes: {"kind": "all-to-all", "bytes": size}


def large_jobs_times(machine, jobs, workload, seed):
    """Their geometric mean, alone and with all the jobs running."""
    scene = Scene([], workload, seed)
    large = [index for index, job in enumerate(jobs) if len(job) >= LARGE[0]]
    runs = [(scene, jobs), *((scene, [jobs[index]]) for index in large)]
    together, *alone = Timer(machine).seconds(runs)
    return geometric_mean(t for (t,) in alone), geometric_mean(together[index] for index in large)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("machine", type=Path, nargs="?")
    parser.add_argument("--histories", type=int, default=4)
    parser.add_argument("--groups", default="best")
    given = parser.parse_args()
    if reason := obstacle():
        sys.exit(reason)
    with TemporaryDirectory() as name:
        folder = Path(name)
        path, site = given.machine or routed_by_opensm(folder), folder / "site"
        hxalloc("slurm", "config", path, "--out", site, "--groups", given.groups)
        if not site.exists():
            return
        machine, pairs = load_machine(path), []
        for seed in range(given.histories):
            plain = list(moments(folder / f"plain{seed}", machine, None, seed))
            pairs += zip(plain, moments(folder / f"ours{seed}", machine, site, seed), strict=True)
    rows = []
    workloads = {name: partial(large_messages, name) for name in WORKLOADS}
    workloads |= {"batched all-to-all": in_bytes("32 KiB"), "pairwise": in_bytes("1 MiB")}
    for name, workload in workloads.items():
        ratios = [
            np.divide(*(large_jobs_times(machine, jobs, workload, seed) for jobs in pair))
            for seed, pair in enumerate(pairs)
        ]
        intervals = map(geometric_interval, np.transpose(ratios))
        rows.append((name, *("{:.2f} ({:.2f} to {:.2f})".format(*each) for each in intervals)))
    print(f"\nSpeed-up of the larger jobs over plain Slurm, from {len(pairs)} moments of flows:")
    print_table(("workload", "alone", "all jobs running"), rows)


if __name__ == "__main__":
    main()
