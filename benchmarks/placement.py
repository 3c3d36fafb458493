"""The placer, judged by simulated job time. docs/placement.md explains the figures.

    python benchmarks/placement.py [PART ...] [--tables MACHINE ...] [--histories N]

`--tables` names machine files with forwarding tables, from `hxalloc discover --tables`.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

import hxalloc
from hxalloc._network.machine_file import load_machine
from hxalloc._network.topology import Topology
from hxalloc._placement.balanced import balanced
from hxalloc._workloads.stencil import squarest_grid

REFERENCE = Path(__file__).parent / "placements" / "placement-times.jsonl"
ROUTINGS = ("omni-war", "dor")
SEEDS = (1, 2, 3)
HASHES = range(4, 24)  # seeds of `ecmp` that the placer has not tried, as a real switch has its own
FULL_MACHINES = ({"sides": [8, 8], "concentration": 8}, {"sides": [12, 8], "concentration": 7})
FAT_TREE = {"kind": "fat-tree", "children": [8, 4], "parents": [4, 4], "concentration": 8}
OTHER_CASES = [  # topology, the share of its switches that is free, and the job's nodes
    ({"sides": [6, 6], "concentration": 6}, 1, 60),
    ({"sides": [16, 4], "concentration": 4}, 0.6, 70),
    ({"sides": [10, 10], "concentration": 5}, 1, 180),
    ({"sides": [3, 4, 5], "concentration": 3}, 0.6, 54),
    ({"sides": [6, 6, 6], "concentration": 6}, 1, 144),
    ({"sides": [8, 8], "concentration": 8, "random_failures": 0.08}, 0.7, 96),
    ({"sides": [4, 4], "concentration": 8, "parallel_cables": 2}, 1, 72),
    ({"kind": "fat-tree", "children": [4, 4], "parents": [4, 2], "concentration": 6}, 0.7, 42),
    ({"kind": "dragonfly", "group_size": 4, "global_cables": 2, "concentration": 4}, 0.7, 48),
]


def workloads(nodes):
    """The six of the reference cases, at any size."""
    rows, columns = squarest_grid(nodes)
    transposes = [
        {
            "kind": "all-to-all",
            "rounds": max(64 // size, 1),
            "group_size": size,
            "group_stride": stride,
        }
        for size, stride in ((columns, 1), (rows, columns))
    ]
    return {
        "all-to-all": {"kind": "all-to-all", "rounds": max(128 // nodes, 1)},
        "all-reduce": {"kind": "all-reduce", "packets": max(nodes, 64)},
        "stencil": {"kind": "stencil", "packets": 8, "rounds": 4},
        "ring": {"kind": "ring-all-reduce", "packets": max(nodes, 64)},
        "involution": {"kind": "involution", "packets": 64},
        "transposes": {"kind": "phases", "phases": transposes},
    }


def workloads_in_bytes(nodes):
    """As libraries run them, so each has the algorithm that MPI takes at its size."""
    rows, columns = squarest_grid(nodes)
    transposes = [
        {"kind": "all-to-all", "bytes": "64 KiB", "group_size": size, "group_stride": stride}
        for size, stride in ((columns, 1), (rows, columns))
    ]
    return {
        "pairwise": {"kind": "all-to-all", "bytes": "64 KiB"},
        "bruck": {"kind": "all-to-all", "bytes": 256},
        "all-reduce": {"kind": "all-reduce", "bytes": "1 MiB"},
        "stencil": {"kind": "stencil", "bytes": "256 KiB", "wait": True},
        "ring": {"kind": "all-gather", "bytes": "16 MiB"},
        "transposes": {"kind": "phases", "phases": transposes},
    }


def machine_of(topology, routing):
    nodes = f"n[0-{Topology.parse(topology).build().endpoints - 1}]"
    return load_machine({"topology": topology, "routing": routing, "nodes": nodes})


def place(machine, free, nodes, **options):
    return hxalloc.place(machine, nodes, free=machine.names_of(free), **options).endpoints


def simulate(machine, jobs, seed):
    listed = [{"endpoints": each.tolist(), "workload": workload} for each, workload in jobs]
    return hxalloc.simulate({"machine": machine, "jobs": listed, "seed": seed})


class Case:
    """A job alone. Times are by workload, as means over the seeds."""

    def __init__(self, machine, free, nodes, tables=None, known=None):
        self.machine, self.free, self.nodes = machine, free, nodes
        self.tables, self.known = tables or workloads(nodes), known
        self.own = [name for name in self.tables if name != "involution"]
        self.plain = [
            {name: known[name][strategy] for name in self.tables}
            if known
            else self.untold(strategy=strategy)
            for strategy in ("row", "diagonal")[: 1 + (machine.topology.kind == "hyperx")]
        ]

    def time(self, endpoints, name):
        jobs = [(endpoints, self.tables[name])]
        if self.machine.routing == "ecmp":
            return fmean(simulate(self.machine, jobs, seed).seconds for seed in HASHES)
        first = simulate(self.machine, jobs, SEEDS[0])
        if first.model == "flow":
            return first.seconds
        return fmean([first.cycles, *(simulate(self.machine, jobs, s).cycles for s in SEEDS[1:])])

    def untold(self, endpoints=None, **options):
        if endpoints is None:
            endpoints = place(self.machine, self.free, self.nodes, **options)
        return {name: self.time(endpoints, name) for name in self.tables}

    def judge_untold(self, quick=False):
        ours = self.untold(balanced(self.machine, self.free, self.nodes, quick=quick))
        mean = geometric_mean(ours.values())
        figures = {
            "over first fit": [geometric_mean(self.plain[0].values()) / mean],
            "over row or diagonal": [min(geometric_mean(p.values()) for p in self.plain) / mean],
            "one workload over row": [self.plain[0][name] / ours[name] for name in self.own],
        }
        return figures | (
            {"of best known": [self.known["all"]["best_known"] / mean]} if self.known else {}
        )

    def judge_told(self):
        told = partial(place, self.machine, self.free, self.nodes)
        ours = {name: self.time(told(workload=self.tables[name]), name) for name in self.own}
        figures = {
            "over first fit": [self.plain[0][name] / ours[name] for name in ours],
            "over row or diagonal": [
                min(p[name] for p in self.plain) / ours[name] for name in ours
            ],
        }
        best = self.known and [self.known[name]["best_known"] / ours[name] for name in ours]
        return figures | ({"of best known": best} if best else {})


def report(title, results):
    """Speeds, as a geometric mean and at worst."""
    speeds = {key: [each for result in results for each in result[key]] for key in results[0]}
    cells = [f"{key} {geometric_mean(each):.3f} ({min(each):.3f})" for key, each in speeds.items()]
    print(f"  {title:28}" + "; ".join(cells), flush=True)


def reference_cases(routing):
    for record in map(json.loads, REFERENCE.read_text().splitlines()):
        if record["routing"] == routing:
            machine = machine_of(record["topology"], routing)
            free = machine.topology.endpoints_of(record["free_switches"])
            yield Case(machine, free, record["nodes"], record["workloads"], record["cycles"])


def some_free(machine, share):
    switches = np.unique(machine.topology.switch_of(machine.endpoints))
    chosen = np.random.default_rng(1).permutation(switches)[: round(share * len(switches))]
    return machine.endpoints[np.isin(machine.topology.switch_of(machine.endpoints), chosen)]


def reference(_):
    """Speed on the reference cases: the geometric mean, and (the worst)."""
    for routing in ROUTINGS:
        cases = list(reference_cases(routing))
        report(f"{routing}, told nothing", [case.judge_untold() for case in cases])
        report(f"{routing}, as in replay", [case.judge_untold(quick=True) for case in cases])
        report(f"{routing}, told", [case.judge_told() for case in cases])


def report_both(title, cases):
    report(f"{title}, told nothing", [case.judge_untold() for case in cases])
    report(f"{title}, told", [case.judge_told() for case in cases])


def others(_):
    """Speed on other shapes and fabrics: the geometric mean, and (the worst)."""
    for routing in ROUTINGS:
        machines = [(machine_of(shape, routing), *rest) for shape, *rest in OTHER_CASES]
        report_both(routing, [Case(each, some_free(each, free), n) for each, free, n in machines])


def flows(_):
    """Speed of workloads in bytes, by the flow model: the geometric mean, and (the worst)."""
    for routing in ROUTINGS:
        cases = [(case.machine, case.free, case.nodes) for case in reference_cases(routing)]
        report_both(routing, [Case(*case, workloads_in_bytes(case[2])) for case in cases])
    for routing in ("d-mod-k", "ecmp"):
        machine = machine_of(FAT_TREE, routing)
        cases = [(machine, some_free(machine, free), n) for free in (1, 0.6) for n in (48, 128)]
        report_both(routing, [Case(*case, workloads_in_bytes(case[2])) for case in cases])


def tables(options):
    """Speed under forwarding tables, on 1/12 and 1/6 of an empty and a half-free machine."""
    for path in options.tables:
        machine = load_machine(path)
        sizes = [len(machine.nodes) // part for part in (12, 6)]
        cases = [Case(machine, some_free(machine, free), n) for free in (1, 0.5) for n in sizes]
        report_both(path.stem, cases)


def history(machine, way, seed):
    """Each running job's nodes and cycles, after 40 have arrived."""
    rng, running = np.random.default_rng(seed), []
    for _ in range(40):
        nodes = round(4 * 50 ** rng.random())
        workload = list(workloads(nodes).values())[rng.integers(6)]
        while nodes + sum(len(each) for each, _ in running) > 0.9 * len(machine.nodes):
            running.pop(rng.integers(len(running)))
        free = np.setdiff1d(machine.endpoints, [node for each, _ in running for node in each])
        options = {"told nothing": {}, "told": {"workload": workload}}.get(way, {"strategy": way})
        running.append((place(machine, free, nodes, **options), workload))
    cycles = [job.cycles for job in simulate(machine, running, seed).jobs]
    return np.array([len(each) for each, _ in running]), np.array(cycles)


def compare_histories(options, routing, base, ways):
    for topology in FULL_MACHINES:
        machine, seeds = machine_of(topology, routing), range(1, options.histories + 1)
        before, cells = [history(machine, base, seed) for seed in seeds], []
        for way in ways:
            gains = [
                np.exp(np.average(np.log(cycles / history(machine, way, seed)[1]), weights=nodes))
                for seed, (nodes, cycles) in zip(seeds, before, strict=True)
            ]
            cells.append(f"{way} {geometric_mean(gains):.3f} ({min(gains):.3f})")
        print(f"  {machine.topology}, {routing}: " + "; ".join(cells), flush=True)


def full(options):
    """Speed over `diagonal` on a full machine: the geometric mean, and (the worst history)."""
    untold = ["row", "told nothing"]
    compare_histories(options, "dor", "diagonal", [*untold, "told"])
    compare_histories(options, "omni-war", "diagonal", untold)


def command_seconds(*arguments):
    before = os.times()
    command = [sys.executable, "-m", "hxalloc", "place", *map(str, arguments)]
    subprocess.run(command, capture_output=True, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def speed(_):
    """CPU seconds of `hxalloc place`, start-up included: the slowest of the jobs."""
    kernels = ("all-to-all", "all-reduce", "ring-all-reduce", "stencil")
    for routing in ROUTINGS:
        with TemporaryDirectory() as folder:
            seconds, path = {}, Path(folder) / "machine.json"
            for title, sides, sizes, flags in [
                ("of 512 nodes", [8, 8], (64, 200, 512), [[]]),
                ("of 65,536", [16, 16, 16], (512, 4096, 65536), [[]]),
                (
                    "told, of 512",
                    [8, 8],
                    (256, 512),
                    [["--workload", k, "--explain"] for k in kernels],
                ),
            ]:
                nodes = f"n[1-{hxalloc.HyperX(sides).endpoints}]"
                path.write_text(
                    json.dumps({"topology": {"sides": sides}, "routing": routing, "nodes": nodes})
                )
                seconds[title] = max(
                    command_seconds(path, "-N", n, *each) for n in sizes for each in flags
                )
        machine, started = machine_of(FULL_MACHINES[0], routing), process_time()
        for nodes in range(16, 266):
            balanced(
                machine, machine.endpoints[nodes % 8 + nodes // 2 :], 1 << nodes % 5 + 4, quick=True
            )
        cells = [f"{title} {each:.1f} s" for title, each in seconds.items()]
        print(
            f"  {routing}: {'; '.join(cells)}; in replay {4 * (process_time() - started):.1f} ms",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reference, others, flows, tables, full, speed)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--tables", nargs="+", type=Path, default=[], metavar="MACHINE")
    parser.add_argument("--histories", type=int, default=10)
    given = parser.parse_args()
    for name in given.parts or parts:
        print(parts[name].__doc__)
        parts[name](given)
