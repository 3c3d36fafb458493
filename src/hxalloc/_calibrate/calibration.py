"""The keys of `[hardware]` that some benchmarks show, and how well the host then matches them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hxalloc._calibrate import storing
from hxalloc._models.host import Host
from hxalloc._network.hardware import Hardware, link_gbps_for
from hxalloc._network.machine_file import load_machine
from hxalloc._network.timings import (
    ALL_REDUCE,
    KEYS,
    PING_PONG,
    SHORT_BYTES,
    WIRE_BOUND_BYTES,
    Benchmark,
    merged,
    peak_speed,
    read_benchmarks,
    summary,
)
from hxalloc._support.errors import InputError
from hxalloc._support.units import BYTES_PER_GIGABIT, NANOSECOND

_USUAL_EFFICIENCY = 0.8
_ALL_REDUCE_IN_PING_PONGS = (0.8, 3)
"""A short all-reduce of two nodes is one exchange. Outside these bounds it was something else."""
_OVERRIDING_KEYS = {"ping_pong": "latency_ns", "two_node_all_reduce": "sum_gbps"}


@dataclass(frozen=True)
class BenchmarkFit:
    """A benchmark's seconds by size: as measured, and as modelled before and after calibration."""

    benchmark: str
    bytes: list[int]
    measured: list[float]
    before: list[float]
    modelled: list[float]


@dataclass(frozen=True)
class Calibration:
    """The host that benchmarks measured, and how well it fits each."""

    hardware: dict[str, Any]
    """The keys to store."""
    figures: dict[str, float]
    """Between two nodes: `latency_ns`, `gap_ns`, `bandwidth_gbps` and `sum_gbps`, if measured."""
    fits: list[BenchmarkFit]
    remarks: list[str]
    machine: Path | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"machine": self.machine and str(self.machine)}

    def to_toml(self) -> str:
        return storing.as_toml(self.hardware)

    def save(self) -> None:
        """Store the keys in the machine file. All else in it stays as it is."""
        if self.machine is None:
            raise InputError("there is no file to store this in; give `calibrate` a `machine`")
        storing.store(self.machine, self.hardware)


def calibrate(
    files: str | PathLike[str] | Iterable[str | PathLike[str]],
    machine: str | PathLike[str] | None = None,
) -> Calibration:
    """Fit the host to the output of the OSU benchmarks, IMB or nccl-tests.

    A ping-pong and an all-reduce between two nodes give the network's figures, and runs within a
    node give the node's. The fit starts from the `[hardware]` of the `machine` file, which only the
    result's `save()` changes.
    """
    paths = [Path(files)] if isinstance(files, str | PathLike) else list(map(Path, files))
    path = None if machine is None else Path(machine)
    old = (load_machine(path).hardware if path else None) or Hardware()
    remarks: list[str] = []
    keys: dict[str, Any] = {}
    runs = []

    def fitted() -> Host:
        return Host(Hardware.parse(old.model_dump(exclude_unset=True) | keys))

    for run in _best_runs(_useful_runs(paths, remarks), old, remarks):
        if run.is_nccl:
            keys["host"] = "gpu"
        if not run.is_of_two_nodes:
            keys |= _within_a_node(run, fitted())
        elif run.kind == PING_PONG or _is_plausible(run, fitted(), remarks):
            keys |= run.as_keys()
        else:
            continue
        runs.append(run)
    if not runs:
        raise InputError(" ".join(remarks) or "give at least one file of benchmark output")
    is_stale = old.two_node_all_reduce and "two_node_all_reduce" not in keys
    if is_stale and keys.get("host", old.host) != old.host:
        raise InputError(
            f"{path}: its two_node_all_reduce is MPI's, and these runs are NCCL's; "
            "remove that key, or keep another machine file for NCCL"
        )
    if speed := "ping_pong" in keys and fitted().measured_speed:
        keys = {"link_gbps": _link_gbps(speed, old, remarks), **keys}
    remarks += _on_old_keys(old, keys)
    before, host = Host(old), fitted()
    fits = [
        BenchmarkFit(str(run), *_columns(run), _modelled(run, before), _modelled(run, host))
        for run in runs
    ]
    return Calibration(keys, dict(_figures(host)), fits, remarks, path)


def _useful_runs(paths: list[Path], remarks: list[str]) -> Iterator[Benchmark]:
    for path in paths:
        found = read_benchmarks(path)
        if not (useful := list(filter(_is_useful, found))):
            raise InputError(
                f"{path}: it holds nothing that shows the host, but: {summary(found)}; "
                "run a ping-pong or an all-reduce with one rank on each of two nodes"
            )
        if others := [run for run in found if run not in useful]:
            remarks.append(f"{path}: left out {summary(others)}.")
        for run in useful:
            yield run
            if run.kind == PING_PONG and run.sign_of_one_node:
                remarks.append(
                    f"warning: {path}: this ping-pong ran within one node ({run.sign_of_one_node}),"
                    " so it sets only the node's figures. For the network's, run it with one rank "
                    "on each of two nodes."
                )


def _best_runs(found: Iterable[Benchmark], old: Hardware, remarks: list[str]) -> list[Benchmark]:
    """One for each place and kind, in the order in which they build on each other."""
    places, chosen = defaultdict(list), []
    for run in found:
        places[run.is_of_two_nodes, run.kind == ALL_REDUCE].append(run)
    is_gpu = old.host == "gpu" or any(run.is_nccl for runs in places.values() for run in runs)
    for place, runs in sorted(places.items()):
        best = max(runs, key=lambda run: (run.is_nccl, run.ranks or 2))
        # MPI's ping-pong between nodes shows the same network, but its other times are a CPU's.
        if is_gpu and not best.is_nccl and place != (True, False):
            remarks.append(f'Left out MPI\'s {best}, as the host is "gpu".')
            continue
        alike = [r for r in runs if (r.is_nccl, r.ranks or 2) == (best.is_nccl, best.ranks or 2)]
        chosen.append(merged(alike))
        if others := [run for run in runs if run not in alike]:
            remarks.append(f"Left out {summary(others)}, in favour of NCCL's {best}.")
    return chosen


def _is_useful(run: Benchmark) -> bool:
    if run.is_nccl and run.nodes == 1:
        return run.kind in KEYS and run.ranks != 1
    return run.is_of_two_nodes or (run.kind == PING_PONG and bool(run.sign_of_one_node))


def _is_plausible(run: Benchmark, host: Host, remarks: list[str]) -> bool:
    """Whether an all-reduce ran on two nodes, which only NCCL's output tells."""
    (size, seconds), (least, most) = run.points[0], _ALL_REDUCE_IN_PING_PONGS
    ratio = seconds / host.one_way(np.array([size], float))[0]
    if host.hardware.ping_pong is None:
        remarks.append("Without a ping-pong, all that an all-reduce takes more counts as summing.")
    elif not run.nodes and size <= SHORT_BYTES and not least <= ratio <= most:
        remarks.append(
            f"warning: left out the all-reduce, which takes {ratio:.1f} times as long as the "
            "ping-pong at its smallest size. Run it with one rank on each of two nodes."
        )
        return False
    return True


def _within_a_node(run: Benchmark, host: Host) -> dict[str, Any]:
    keys, ranks, (size, seconds) = {}, run.ranks or 2, run.points[0]
    is_ping_pong = run.kind == PING_PONG
    if speed := peak_speed(run.points):
        passes = 1 if is_ping_pong else 2 * (ranks - 1) / ranks
        keys["node_gbps"] = float(f"{speed * passes / BYTES_PER_GIGABIT:.4g}")
    if size <= SHORT_BYTES and run.is_nccl:
        steps = 1 if is_ping_pong else host.all_reduce_steps(size, ranks)[1].sum()
        keys["launch_ns"] = max(
            round(seconds / NANOSECOND - steps * host.figures.node_latency_ns), 0
        )
    elif size <= SHORT_BYTES:
        keys["node_latency_ns"] = round(seconds / NANOSECOND)
    return keys


def _link_gbps(speed: float, old: Hardware, remarks: list[str]) -> float:
    shown, gbps = link_gbps_for(speed), speed / BYTES_PER_GIGABIT
    reach = f"ping-pong reaches {gbps:,.1f} Gb/s"
    if "link_gbps" not in old.model_fields_set:
        remarks.append(f"The {reach}, so link_gbps is {shown:g}; raise it if links are faster.")
        return shown
    if gbps > old.link_gbps * 1.02:
        remarks.append(
            f"warning: the {reach}, so link_gbps rises from {old.link_gbps:g} to "
            f"{shown:g}. If it used several adapters, run it again with one."
        )
        return shown
    if gbps < old.link_gbps * _USUAL_EFFICIENCY:
        remarks.append(
            f"The {reach} of link_gbps = {old.link_gbps:g}. The cables keep their speed, and nodes "
            "send no faster than measured."
        )
    return old.link_gbps


def _on_old_keys(old: Hardware, keys: dict[str, Any]) -> Iterator[str]:
    if keys.get("host", old.host) != old.host:
        yield 'nccl-tests measures NCCL, so host is "gpu". For MPI jobs, keep another machine file.'
        if kept := sorted(old.model_fields_set - {*keys, "link_gbps", "packet_bytes", "ping_pong"}):
            yield f"warning: {', '.join(kept)} now hold for NCCL; remove those that were MPI's."
    for key, overriding in _OVERRIDING_KEYS.items():
        if key in keys and getattr(old, overriding) is not None:
            yield f"warning: the machine's {overriding} overrides what was measured; remove it."
    if "ping_pong" in keys and keys["ping_pong"][-1][0] < WIRE_BOUND_BYTES:
        yield "The ping-pong shows no bandwidth; run it up to 4 MiB."


def _columns(run: Benchmark) -> tuple[list[int], list[float]]:
    return [size for size, _ in run.points], [seconds for _, seconds in run.points]


def _modelled(run: Benchmark, host: Host) -> list[float]:
    one_way = host.one_way if run.is_of_two_nodes else host.one_way_within
    sizes, launch = _columns(run)[0], host.figures.launch_ns * NANOSECOND
    if run.kind == PING_PONG:
        return list(map(float, one_way(np.array(sizes, float)) + launch * run.is_nccl))
    return [
        float(launch + counts @ (one_way(parts) + host.summing(summed)))
        for parts, counts, summed in (host.all_reduce_steps(size, run.ranks or 2) for size in sizes)
    ]


def _figures(host: Host) -> Iterator[tuple[str, float]]:
    if host.hardware.ping_pong:
        yield "latency_ns", float(host.one_way(np.zeros(1))[0] / NANOSECOND)
        yield "gap_ns", float(host.costs(np.zeros(1)).gap[0] / NANOSECOND)
    if host.measured_speed:
        yield "bandwidth_gbps", host.measured_speed / BYTES_PER_GIGABIT
    if host.hardware.two_node_all_reduce:
        size = max(host.hardware.two_node_all_reduce[-1][0] / 2, WIRE_BOUND_BYTES)
        if seconds := float(host.summing(np.array([size]))[0]):
            yield "sum_gbps", size / seconds / BYTES_PER_GIGABIT
