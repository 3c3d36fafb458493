"""Where should this job go? Measure and simulate it under each strategy."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hxalloc._metrics.metrics import Metrics
from hxalloc._models.host import Host
from hxalloc._models.run import Progress
from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine, machine_from_topology
from hxalloc._network.routings import routing_name
from hxalloc._placement.mappings import MappingField, RanksPerNode
from hxalloc._placement.orders import ORDERS
from hxalloc._placement.strategies import Strategy, StrategyField
from hxalloc._reports.files import check_apart, check_report_path
from hxalloc._runs.runner import run_all
from hxalloc._scenarios.schema import Scenario, StartField
from hxalloc._scenarios.simulate import check_perfetto, plan_scenario
from hxalloc._studies.candidates import Candidate, Row, measure_candidates, place_candidates
from hxalloc._studies.comparison import Comparison
from hxalloc._studies.labels import Several, as_notes
from hxalloc._studies.trials import Noise, Trials
from hxalloc._studies.verdict import MAX_SEEDS, TIE
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import Source
from hxalloc._support.schema import Count, Real, Seed, Table
from hxalloc._support.units import NANOSECOND, Bytes, parse_seconds
from hxalloc._workloads.given import endless_table, own_ranks, workload_name, workload_table
from hxalloc._workloads.schema import MAX_PAUSE, Size
from hxalloc.routing import Routing

_PAPERS_SIDES = (8, 8)
_PAPERS_RANKS = 64
_WARMUP_PACKETS = 200
"""The noise's default warm-up, in the times that a link takes for a packet."""


class _Options(Table):
    seed: Seed
    ranks: Count | None
    ranks_per_node: RanksPerNode
    packets: Size | None
    bytes: Bytes | None
    seeds: Annotated[Count, Field(le=MAX_SEEDS)] | None
    noise_load: Annotated[Real, Field(ge=0, le=1)] | None
    noise_warmup: StartField | None
    strategies: Several[StrategyField] | None
    mapping: Several[MappingField]


def compare(
    machine: Source | Fabric | Machine | None = None,
    *,
    topology: Source | Sequence[int] | Fabric | None = None,
    concentration: int | None = None,
    ranks: int | None = None,
    ranks_per_node: int = 1,
    workload: Any = "all-to-all",
    packets: int | None = None,
    bytes: int | str | None = None,
    mapping: Any = "linear",
    routing: str | Routing | None = None,
    router: Mapping[str, Any] | None = None,
    hardware: Mapping[str, Any] | None = None,
    fabric_partitioning: bool = False,
    model: str | None = None,
    host: str | None = None,
    exact: bool = False,
    strategies: Iterable[str | Strategy] | None = None,
    noise: Any = "permutation",
    noise_load: float | None = None,
    noise_warmup: int | str | None = None,
    seeds: int | None = None,
    seed: int = 1,
    report: str | PathLike[str] | None = None,
    perfetto: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Place one job with each strategy, and run it alone and under background noise.

    :param machine: a machine file, as a path or a mapping. Without one, `topology` (sides such
        as ``"12x8"``, or a scenario's table; by default the paper's 8x8) and `concentration`
        describe the machine. The first seed draws any `random_failures`.
    :param ranks: by default a recording's own, else 64.
    :param workload: a kernel's name, sized by `bytes` or to about `packets` (128) per rank; a
        scenario's workload table; the path of a recording; or your own pattern, as a function
        or ``"file.py:function"``.
    :param mapping: the order of the ranks, as in a scenario, or several to put side by side.
    :param routing: by default the machine file's, else ``omni-war``.
    :param router: a scenario's `router` table.
    :param hardware: a scenario's `hardware` table. It, or any size in bytes, adds seconds.
    :param model: ``flow``, ``packet`` or ``auto``, for all the runs. `exact` is ``packet``.
    :param host: ``mpi``, ``gpu`` or ``ideal``, in place of the hardware's own.
    :param strategies: names, functions or ``"file.py:function"``. By default the paper's seven,
        and ``balanced`` too for a machine file, several adapters, unlike speeds or ``optimized``.
        For a job that computes and hardly waits for the network, only ``row``.
    :param noise: what all other nodes send: a pattern's name, a workload table, a traffic
        matrix's path or your own pattern.
    :param noise_load: by default 1. With 0, the job runs only alone.
    :param noise_warmup: how long the noise runs before the job starts: cycles, or a time such as
        ``"20 us"``. By default, the time of 200 packets.
    :param seeds: how many seeds to use, counting up from `seed`. By default 3, and more for the
        strategies whose lead is open, while runs are cheap.
    :param report: where to write an HTML report.
    :param perfetto: where to write a JSON trace of the ranks, alone in the best placement.
    """
    options = _Options.parse(
        {"ranks": ranks, "ranks_per_node": ranks_per_node, "packets": packets, "bytes": bytes}
        | {"seed": seed, "seeds": seeds, "strategies": strategies, "mapping": mapping}
        | {"noise_load": noise_load, "noise_warmup": noise_warmup}
    )
    site = _machine(machine, topology, concentration, options.seed)
    settings = {
        "routing": site.routing if routing is None else routing,
        "router": router or {},
        "hardware": hardware,
        "fabric_partitioning": fabric_partitioning,
        "model": model or "auto",
        "exact": exact,
        "seed": options.seed,
    }
    run = partial(run_all, executor=executor, workers=workers, links=report is not None)
    progress = progress or (lambda *_: None)
    with _in_the_callers_words():
        template = _template(site, options, workload, settings).changed(host=host)
        wanted = _noise(noise, options, template)
        check_apart(report, perfetto)
        if report is not None:
            check_report_path(Path(report))
        candidates, notes = place_candidates(
            template, options.strategies or ["row"], options.mapping
        )
        trials = Trials(candidates, wanted, run, progress)
        if perfetto is not None:
            check_perfetto(Path(perfetto), trials.model)
        if options.strategies:
            trials.run(options.seeds)
        elif len(candidates) == 1 and trials.network_hardly_matters(options.seeds):
            notes = ["no other strategy was run; name some with --strategy to see them even so"]
        else:
            others = [name for name in ORDERS if name != "row"]
            if site.nodes or site.beyond_packets or "optimized" in options.mapping:
                others.append("balanced")
            candidates, notes = place_candidates(template, others, options.mapping)
            trials.candidates += candidates
            trials.run(options.seeds)
    comparison = _comparison(workload, trials, notes)
    if perfetto is not None:
        spans = trials.run_with_spans(comparison.rows[0]).spans
        assert spans is not None
        spans.write(perfetto)
        comparison.notes.extend(as_notes(filter(None, [spans.remark])))
    if report is not None:
        from hxalloc._studies.compare_report import write_compare_report

        write_compare_report(comparison, trials, Path(report))
    progress(1, 1)
    return comparison


@contextmanager
def _in_the_callers_words() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        said = str(error).removeprefix("jobs[0].")  # the caller wrote no `jobs`
        error.args = (re.sub(r"^(jobs\[1\]\.|noise: )workload\b", "noise", said),)
        raise


def _machine(given: Any, topology: Any, concentration: int | None, seed: int) -> Machine:
    if given is not None and topology is not None:
        raise InputError("give either a machine file or a topology")
    is_sides = isinstance(given, str) and re.fullmatch(r"\d+([xX×]\d+)+", given)
    if is_sides or isinstance(given, Fabric):
        given, topology = None, given
    if given is None:
        return machine_from_topology(
            _PAPERS_SIDES if topology is None else topology, concentration, seed
        )
    if concentration is not None:
        raise InputError("this machine has its own concentration; drop that option")
    return load_machine(given)


def _template(site: Machine, options: _Options, given: Any, settings: dict[str, Any]) -> Scenario:
    """What all the runs share, checked before any of them starts."""
    ranks = options.ranks or own_ranks(given, options.bytes, or_usual=True) or _PAPERS_RANKS
    if ranks > len(site.endpoints) * options.ranks_per_node:
        places = "nodes" if site.nodes or site.has_several_adapters else "endpoints"
        raise InputError(
            f"{ranks:,} ranks do not fit: {site.topology} has {len(site.endpoints):,} "
            f"{places}. Use fewer ranks, more than "
            f"{options.ranks_per_node} a node (--ranks-per-node), or a larger machine"
        )
    workload = workload_table(given, ranks, options.packets, options.bytes)
    if workload.endless:
        raise InputError("workload: a makespan needs a job that ends; give `packets`, not `load`")
    job = {"strategy": "row", "ranks": ranks, "ranks_per_node": options.ranks_per_node}
    template = Scenario.parse({"machine": site, "jobs": [job | {"workload": workload}]} | settings)
    plan_scenario(template)
    return template


def _noise(given: Any, options: _Options, template: Scenario) -> Noise | None:
    if options.noise_load == 0:
        return None
    warmup = options.noise_warmup
    if warmup is None:
        warmup = _WARMUP_PACKETS * template.router.packet_flits
    elif isinstance(warmup, str):
        warmup = round(parse_seconds(warmup) / template.build_machine().units.cycle_seconds)
    if warmup > MAX_PAUSE:
        raise InputError(f"noise_warmup: past the limit of {MAX_PAUSE:.0e} cycles; shorten it")
    with blame("noise"):
        return Noise(endless_table(given, options.noise_load), warmup, bool(options.noise_load))


def _comparison(given: Any, trials: Trials, notes: list[str]) -> Comparison:
    candidates = trials.candidates
    scenario, machine = candidates[0].scenario, candidates[0].machine
    job, noise = scenario.jobs[0], trials.noise
    assert job.ranks is not None and job.workload is not None
    rows = [
        _row(candidate, metrics, trials)
        for candidate, metrics in zip(candidates, measure_candidates(candidates), strict=True)
    ]
    comparison = Comparison(
        machine=machine.topology,
        ranks=job.ranks,
        workload=workload_name(given, job.workload),
        packets_per_rank=trials.of(candidates[0], False)[0].result.packets / job.ranks,
        routing=routing_name(scenario.routing),
        static_routing=machine.static_routing,
        fabric_partitioning=scenario.fabric_partitioning,
        seeds=max(each.seeds for each in candidates),
        rows=rows,
        notes=notes + trials.notes + _remarks(rows, trials) + _mapping_remarks(candidates),
        ranks_per_node=job.ranks_per_node,
        hardware=_hardware(machine, trials.plan.host) if trials.is_timed else None,
        noise=_described(noise) if noise else None,
        model=trials.model,
        seeds_matter=trials.seeds_matter,
    )
    comparison = replace(comparison, rows=comparison.ranked())
    usual = trials.candidate_of(comparison.first_fit)
    instant = trials.instant_seconds(usual) if trials.computes else None
    return replace(comparison, seconds_instant=instant)


def _described(noise: Noise) -> dict[str, Any]:
    name, load = workload_name(None, noise.workload), dict(noise.workload)["load"]
    return {"pattern": name, "load": load, "warmup": noise.warmup}


def _hardware(machine: Machine, host: Host) -> dict[str, Any]:
    return machine.hardware_or_default.model_dump(mode="json", exclude_none=True) | {
        "host": host.name,
        "message_overhead_ns": round(float(host.costs(np.zeros(1)).gap[0]) / NANOSECOND, 3),
        "link_delay_ns": round(host.link_delay / NANOSECOND, 3),
    }


def _row(candidate: Candidate, metrics: Metrics, trials: Trials) -> Row:
    jobs = [run.result.jobs[0] for run in trials.of(candidate, False)]
    return Row(
        strategy=candidate.strategy,
        metrics=metrics,
        alone=trials.makespan(candidate, False),
        under_noise=trials.deciding(candidate) if trials.noise else None,
        endpoints=jobs[0].endpoints,
        mapping=candidate.mapping,
        rank_endpoints=jobs[0].rank_endpoints,
        node_bytes=round(candidate.carried.node_bytes),
        hop_bytes=round(candidate.carried.hop_bytes),
        wait_share=fmean(job.wait_share or 0 for job in jobs) if trials.computes else None,
        limit=trials.of(candidate, bool(trials.noise))[0].result.jobs[0].limit,
    )


def _remarks(rows: Sequence[Row], trials: Trials) -> list[str]:
    remarks = []
    if not any(trials.of(each, False)[0].result.packets for each in trials.candidates):
        remarks.append("the job sends nothing between nodes, so its placement makes no difference")
    # Nodes with several adapters mostly have GPUs, but the default host does not follow them.
    if trials.plan.machine.has_several_adapters and trials.plan.host.hardware.host is None:
        remarks.append(
            "the host is mpi, whose ranks copy and sum at the speed of CPU cores; for GPUs and "
            "NCCL, give --host gpu"
        )
    if skipped := dict.fromkeys(row.strategy for row in rows if row.metrics.bandwidth_skipped):
        remarks.append(
            f"the linear program for PB is too large for {', '.join(skipped)}, and was skipped; "
            "the JSON and CSV forms hold the other bandwidths"
        )
    for each, row in zip(trials.candidates, rows, strict=True):
        if trials.noise and trials.makespan(each, True).time < row.alone.time * (1 - TIE):
            remarks.append(f"noise happened to speed {row.strategy} up, so its time alone stands")
    of_a_run = trials.of(trials.candidates[0], bool(trials.noise))[0].result.remarks
    return list(dict.fromkeys(remarks)) + as_notes(of_a_run)


def _mapping_remarks(candidates: Sequence[Candidate]) -> list[str]:
    strategies: dict[str, list[str]] = {}
    for candidate in candidates:
        said = list(candidate.remarks.values())
        for remark in filter(None, dict.fromkeys(said)):
            sometimes = " (with some seeds)" * (said.count(remark) < len(said))
            strategies.setdefault(remark, []).append(candidate.strategy + sometimes)
    return [f"for {', '.join(names)}, {remark}" for remark, names in strategies.items()]
