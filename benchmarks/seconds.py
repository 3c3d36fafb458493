"""How true, and how quick, are times in seconds? Exits with 1 if a limit is missed.

python benchmarks/seconds.py [hardware] [simgrid] [packets] [speed] [scale] [--plot FILE.svg]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean, median
from time import process_time
from typing import Any, NamedTuple

import hxalloc
from hxalloc._models.flow.reference import links_between
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._workloads.steps import Op

DATA = Path(__file__).parent / "measured"
Record = dict[str, Any]


class Criterion(NamedTuple):
    what: str
    measured: float
    limit: float
    is_a_floor: bool = False

    @property
    def holds(self) -> bool:
        return self.measured >= self.limit if self.is_a_floor else self.measured <= self.limit


class Point(NamedTuple):
    machine: str
    measured: float
    predicted: float

    @property
    def factor(self) -> float:
        return max(self.measured / self.predicted, self.predicted / self.measured)


def read_records(name: str) -> list[Record]:
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


# Real machines


def _seconds(scenario: Record, size: int, alone: bool = False, bare: bool = False) -> float:
    job, *others = scenario["jobs"]
    jobs = [job | {"workload": job["workload"] | {"bytes": size}}, *([] if alone else others)]
    hardware = {"link_gbps": scenario["hardware"]["link_gbps"]} if bare else scenario["hardware"]
    return hxalloc.simulate(scenario | {"jobs": jobs, "hardware": hardware}).jobs[0].seconds


def points_of(records: list[Record], name: str, bare: bool = False) -> list[Point]:
    """Times or, for the congested set, slow-downs. A `bare` machine has only its `link_gbps`."""
    points = []
    for record in (each for each in records if each["set"] == name):
        scenario, alone = record["scenario"], dict(record.get("points_alone", ()))
        for size, measured in record["points"]:
            predicted = _seconds(scenario, size, bare=bare)
            if alone:
                measured, predicted = (
                    measured / alone[size],
                    predicted / _seconds(scenario, size, True),
                )
            points.append(Point(record["name"].partition("/")[0], measured, predicted))
    return points


def judged(
    name: str, points: list[Point], factor: float | None, share: float
) -> Iterator[Criterion]:
    factors = [point.factor for point in points]
    if factor:
        yield Criterion(f"{name}: median factor of {len(points)} points", median(factors), factor)
    yield Criterion(f"{name}: share within 2", fmean(each <= 2 for each in factors), share, True)


def hardware(plot: Path | None) -> Iterator[Criterion]:
    records = read_records("hardware.jsonl")
    quiet, bare = points_of(records, "quiet"), points_of(records, "quiet", bare=True)
    yield from judged("quiet", quiet, 1.3, 0.88)
    yield from judged("quiet, only link_gbps", bare, 1.8, 0.6)
    yield from judged("congested", points_of(records, "congested"), None, 0.85)
    yield from judged("full nodes", points_of(records, "full-node"), 1.45, 0.7)
    if plot:
        draw({"With the machine's ping-pong": quiet, "With only its link speed": bare}, plot)


def draw(panels: dict[str, list[Point]], path: Path) -> None:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    figure, ends = Figure(figsize=(4.2 * len(panels), 4.4), layout="constrained"), [1e-6, 1]
    for axes, (title, points) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.fill_between(ends, [end / 2 for end in ends], [end * 2 for end in ends], color="0.9")
        axes.plot(ends, ends, color="0.5", linewidth=0.6)
        for machine, marker in zip(dict.fromkeys(p.machine for p in points), "os^Dv", strict=False):
            times = zip(*(point[1:] for point in points if point.machine == machine), strict=True)
            axes.scatter(*times, s=12, marker=marker, alpha=0.75, linewidths=0, label=machine)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, aspect=1, title=title)
        axes.set(xlabel="measured (s)", ylabel="predicted (s)")
        axes.legend(frameon=False, title="grey: within 2×", loc="upper left", alignment="left")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hxalloc"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


# Other simulators


def errors_judged(name: str, errors: list[float], mean: float, worst: float) -> Iterator[Criterion]:
    yield Criterion(f"{name}: mean error of {len(errors)} cases", fmean(map(abs, errors)), mean)
    yield Criterion(f"{name}: worst error", max(map(abs, errors)), worst)


def simgrid() -> Iterator[Criterion]:
    for kinds in (("uniform",), ("speeds", "adapters")):
        records = [each for each in read_records("simgrid.jsonl") if each["name"].startswith(kinds)]
        errors = [
            hxalloc.simulate(each["scenario"]).seconds / each["seconds"] - 1 for each in records
        ]
        yield from errors_judged(f"SimGrid, {' and '.join(kinds)}", errors, 0.02, 0.08)


def large_collectives() -> Iterator[Record]:
    grid = {"sides": [8, 8], "concentration": 8}
    tree = {"kind": "fat-tree", "children": [16], "parents": [4], "concentration": 8}
    strategies = ("row", "random-endpoint", "diagonal", "rectangular")
    placed = [
        *product([grid], ("dor", "min", "omni-war"), strategies),
        *product([tree], ("d-mod-k", "min"), strategies[:2]),
    ]
    halo = {"kind": "stencil", "grid": [4, 4, 4], "periodic": True, "wait": True, "rounds": 2}
    workloads = [
        {"kind": "all-to-all", "algorithm": "pairwise", "bytes": "256 KiB"},
        {"kind": "all-to-all", "algorithm": "at-once", "bytes": "128 KiB"},
        {"kind": "all-reduce", "algorithm": "rabenseifner", "bytes": "8 MiB"},
        {"kind": "all-reduce", "algorithm": "ring", "bytes": "16 MiB"},
        halo | {"bytes": "1 MiB"},
    ]
    for (topology, routing, strategy), workload in product(placed, workloads):
        jobs = [{"strategy": strategy, "ranks": 64, "workload": workload}]
        yield {
            "topology": topology,
            "routing": routing,
            "hardware": {"host": "ideal"},
            "jobs": jobs,
        }


def against_packets(scenarios: list[Record]) -> Iterator[Criterion]:
    errors = [
        hxalloc.simulate(each).seconds / hxalloc.simulate(each, exact=True).seconds - 1
        for each in scenarios
    ]
    yield from errors_judged("packet model", errors, 0.05, 0.25)


# Speed


def _for_the_peer(scenario: Record) -> Iterator[str]:
    plan = plan_scenario(Scenario.parse(scenario))
    steps = plan.script.spelt_out().steps[["op", "rank", "peer", "bytes", "span", "count"]].tolist()
    pairs = {(rank, peer) for op, rank, peer, *_ in steps if op == Op.POST_SEND}
    paths = {
        pair: links_between(plan, *plan.endpoints[list(pair)].tolist()) for pair in sorted(pairs)
    }
    numbers = {link: number for number, link in enumerate(set().union(*paths.values()))}
    yield from (f"link {plan.wiring.speeds[link]}" for link in numbers)
    for (source, target), links in paths.items():
        yield f"route {source} {target} {' '.join(str(numbers[link]) for link in links)}"
    words = {Op.POST_SEND: "send", Op.POST_RECEIVE: "receive", Op.WAIT: "wait"}
    for place, (op, *_, span, count) in enumerate(steps):
        again = steps[place - span : place] * (count - 1) if op == Op.REPEAT else [steps[place]]
        yield from (f"{words[op]} {a} {b} {size}" for op, a, b, size, *_ in again if op in words)


def _timed(scenario: Record) -> tuple[float, float]:
    started = process_time()
    return hxalloc.simulate(scenario).seconds, process_time() - started


def speed() -> Iterator[Criterion]:
    """A whole warm `simulate`, the median of five, against SimGrid's event loop alone."""
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        peer = Path(folder) / "peer"
        build = ["g++", "-O2", "-std=c++17", DATA / "peer.cpp", "-lsimgrid", "-o", peer]
        subprocess.run(build, check=True)
        for record in read_records("simgrid-speed.jsonl"):
            text = "\n".join(_for_the_peer(record["scenario"]))
            done = subprocess.run([peer], input=text, text=True, capture_output=True, check=True)
            seconds, theirs = map(float, done.stdout.split())
            _, *runs = (_timed(record["scenario"]) for _ in range(6))
            ours, error = median(cpu for _, cpu in runs), runs[0][0] / seconds - 1
            ratios.append(theirs / ours)
            times = f"{theirs:.2f} s against {ours * 1e3:.1f} ms"
            print(f"  {record['name']}: {times}, {ratios[-1]:.0f}×, with an error of {error:+.1%}")
    yield Criterion("times as fast as SimGrid: geometric mean", geometric_mean(ratios), 20, True)
    yield Criterion("times as fast as SimGrid: least", min(ratios), 5, True)


def scale() -> Iterator[Criterion]:
    grid = {"sides": [16, 16], "concentration": 16}
    tree = {"kind": "fat-tree", "children": [64], "parents": [32], "concentration": 64}
    workload = {"kind": "all-to-all", "algorithm": "pairwise", "bytes": "1 MiB"}
    jobs = [{"strategy": "row", "ranks": 4096, "workload": workload}]
    for topology, routing in ((grid, "dor"), (tree, "d-mod-k"), (tree, "min"), (grid, "omni-war")):
        _, cpu = _timed({"topology": topology, "routing": routing, "jobs": jobs})
        yield Criterion(f"pairwise all-to-all of 4,096 nodes under {routing}: CPU seconds", cpu, 60)
    yield Criterion("peak memory, GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    parts = {
        "scale": scale,
        "hardware": lambda: hardware(options.plot),
        "simgrid": simgrid,
        "packets": lambda: against_packets(list(large_collectives())),
        "speed": speed,
    }
    missed = 0
    for part in options.parts or parts:
        for each in parts[part]():
            missed += not each.holds
            limit = f"{'at least' if each.is_a_floor else 'at most'} {each.limit:g}"
            print(
                f"{each.what:68}{each.measured:8.3f}  {limit}{'' if each.holds else '  MISSED'}",
                flush=True,
            )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
