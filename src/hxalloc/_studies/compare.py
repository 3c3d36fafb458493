"""Where should this job go? Measure and simulate it under each strategy."""

import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hxalloc import _plugins
from hxalloc._arrays import Ints
from hxalloc._errors import InputError
from hxalloc._files import Source
from hxalloc._metrics.metrics import Metrics, measure
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine, load_machine
from hxalloc._network.sources import machine_from_topology
from hxalloc._placement.orders import NEED_COORDINATES, ORDERS, UnsuitedShape
from hxalloc._placement.strategies import Strategy, StrategyField, allocate
from hxalloc._reports.files import check_report_path
from hxalloc._runs.runner import run_all
from hxalloc._runs.store import Run
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._schema import Count, Seed, Table
from hxalloc._seeds import Stream, generator
from hxalloc._simulation.run import Progress
from hxalloc._studies.comparison import Comparison, Makespan, Row
from hxalloc._studies.labels import label_values
from hxalloc._workloads.schema import Size
from hxalloc._workloads.sizes import kernel_name, sized_workload
from hxalloc.routing import Routing

MAX_SEEDS = 1000

_PAPERS_SIDES = (8, 8)
_NOISE = {"kind": "permutation", "load": 1.0}
_CONVEXITIES = ("convex", "weakly-convex", "non-convex")


class _FirstSeed(Table):
    seed: Seed


class _Options(_FirstSeed):
    ranks: Count
    packets: Size
    seeds: Annotated[Count, Field(le=MAX_SEEDS)]
    strategies: Annotated[tuple[StrategyField, ...], Field(min_length=1)]


def compare(
    machine: Source | Fabric | Machine | None = None,
    *,
    topology: Source | Sequence[int] | Fabric | None = None,
    concentration: int | None = None,
    ranks: int = 64,
    workload: Any = "all-to-all",
    packets: int = 128,
    routing: str | Routing | None = None,
    router: Mapping[str, Any] | None = None,
    fabric_partitioning: bool = False,
    strategies: Iterable[str | Strategy] | None = None,
    seeds: int = 3,
    seed: int = 1,
    report: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Place one job with each strategy, and run it alone and under background noise.

    :param machine: a machine file, as a path or a mapping. Without one, `topology` (sides such
        as ``"12x8"``, or a scenario's table; by default the paper's 8x8) and `concentration`
        describe the machine. The first seed draws any `random_failures`.
    :param workload: a kernel's name, sized to about `packets` per rank; or a scenario's workload
        table; or your own pattern, as a function or ``"file.py:function"``.
    :param routing: by default the machine file's, else ``omni-war``.
    :param router: a scenario's `router` table.
    :param strategies: names, functions or ``"file.py:function"``. By default the paper's seven,
        and ``balanced`` too for a machine file.
    :param seeds: how many seeds to use, counting up from `seed`.
    :param report: where to write an HTML report.
    """
    site = _machine(machine, topology, concentration, _FirstSeed.parse({"seed": seed}).seed)
    if strategies is None:
        strategies = [*ORDERS, *["balanced"] * bool(site.nodes)]
    listed = [strategies] if isinstance(strategies, str) or callable(strategies) else strategies
    options = _Options.parse(
        {"ranks": ranks, "packets": packets, "seed": seed, "seeds": seeds, "strategies": listed}
    )
    template = _template(site, options, workload, routing, router, fabric_partitioning)
    if report is not None:
        check_report_path(Path(report))
    site = template.build_machine()
    all_seeds = tuple(range(options.seed, options.seed + options.seeds))
    placements, notes = _place(site, options, all_seeds)

    conditions = (False, True) if len(site.endpoints) - options.ranks >= 2 else (False,)
    scenarios = {
        (name, noisy, each): _scenario(template, site, each, endpoints, noisy)
        for name, by_seed in placements.items()
        for noisy in conditions
        for each, endpoints in zip(all_seeds, by_seed, strict=True)
    }
    outcomes = run_all(
        scenarios.values(),
        executor=executor,
        workers=workers,
        links=report is not None,
        progress=progress,
    )
    runs = {key: outcome.unwrap() for key, outcome in zip(scenarios, outcomes, strict=True)}

    def makespan(name: str, noisy: bool) -> Makespan:
        return Makespan(tuple(runs[name, noisy, each].result.jobs[0].cycles for each in all_seeds))

    rows = [
        Row(
            strategy=name,
            metrics=_measure_over_seeds(site, by_seed),
            alone=makespan(name, False),
            under_noise=makespan(name, True) if True in conditions else None,
            endpoints=by_seed[0].tolist(),
        )
        for name, by_seed in placements.items()
    ]
    sent = next(iter(runs.values())).result.packets
    comparison = Comparison(
        machine=site.topology,
        ranks=options.ranks,
        workload=_workload_name(workload, template),
        packets_per_rank=sent / options.ranks,
        routing=_plugins.label(template.routing),
        static_routing=site.static_routing,
        fabric_partitioning=template.fabric_partitioning,
        seeds=all_seeds,
        rows=sorted(rows, key=lambda row: (row.deciding.mean, row.alone.mean)),
        notes=notes + _remarks(site, rows, sent),
    )
    if report is not None:
        from hxalloc._studies.compare_report import write_compare_report

        alone: dict[str, Run] = {name: runs[name, False, options.seed] for name in placements}
        write_compare_report(comparison, alone, Path(report))
    return comparison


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


def _is_kernel(workload: object) -> bool:
    return isinstance(workload, str) and not _plugins.is_reference(workload)


def _template(
    site: Machine, options: _Options, workload: Any, routing: Any, router: Any, partitioning: bool
) -> Scenario:
    """What all the runs share, checked before any of them starts."""
    if options.ranks > len(site.endpoints):
        raise InputError(
            f"{options.ranks:,} ranks do not fit: {site.topology} has {len(site.endpoints):,} "
            f"{'nodes' if site.nodes else 'endpoints'}. Use fewer ranks or a larger machine"
        )
    if _is_kernel(workload):
        workload = sized_workload(workload, options.ranks, options.packets)
    job = {"strategy": "row", "ranks": options.ranks, "workload": workload}
    document = {
        "machine": site,
        "routing": site.routing if routing is None else routing,
        "router": router or {},
        "fabric_partitioning": partitioning,
        "jobs": [job],
    }
    try:
        template = Scenario.parse(document)
        parsed = template.jobs[0].workload
        if parsed is not None and parsed.endless:
            raise InputError(
                "workload: a makespan needs a job that ends; give `packets`, not `load`"
            )
        plan_scenario(template)
    except InputError as error:
        error.args = (str(error).removeprefix("jobs[0]."),)  # the caller wrote no `jobs`
        raise
    return template


def _workload_name(given: Any, template: Scenario) -> str:
    if _is_kernel(given):
        return kernel_name(given)
    table: Any = template.jobs[0].workload
    return _plugins.label(getattr(table, "pattern", table.kind))


def _place(
    site: Machine, options: _Options, seeds: Sequence[int]
) -> tuple[dict[str, list[Ints]], list[str]]:
    """Each suited strategy's endpoints with each seed, and a note on each of the others."""
    strategies = [s for i, s in enumerate(options.strategies) if s not in options.strategies[:i]]
    placements, notes = {}, []
    for name, strategy in zip(label_values("strategy", strategies), strategies, strict=True):
        try:
            placements[str(name)] = [
                allocate(
                    strategy,
                    site,
                    site.endpoints,
                    options.ranks,
                    generator(seed, Stream.PLACEMENT),
                )
                for seed in seeds
            ]
        except UnsuitedShape as reason:
            notes.append(f"{reason}, so it is left out")
    if not placements:
        raise InputError(f"{notes[0]}; choose another strategy")
    if notes and not isinstance(site.topology, HyperX):
        left_out = ", ".join(each for each in NEED_COORDINATES if each in strategies)
        notes = [f"strategies that need a HyperX are left out: {left_out}"]
    return placements, notes


def _scenario(
    template: Scenario, site: Machine, seed: int, endpoints: Ints, noisy: bool
) -> Scenario:
    jobs = [{"endpoints": endpoints.tolist(), "workload": template.jobs[0].workload}]
    if noisy:
        jobs.append(
            {"endpoints": np.setdiff1d(site.endpoints, endpoints).tolist(), "workload": _NOISE}
        )
    return Scenario.parse({**dict(template), "seed": seed, "jobs": jobs})


def _measure_over_seeds(machine: Machine, placements: Sequence[Ints]) -> Metrics:
    keys = [frozenset(endpoints.tolist()) for endpoints in placements]
    measured = {key: measure(machine, sorted(key)) for key in set(keys)}
    samples = [measured[key] for key in keys]
    if len(measured) == 1:
        return samples[0]
    columns = {name: [getattr(each, name) for each in samples] for name in vars(samples[0])}
    pooled: dict[str, Any] = {
        "convexity": max(columns.pop("convexity"), key=_CONVEXITIES.index),
        "switch_locality": all(columns.pop("switch_locality")),
        "max_distance": max(columns.pop("max_distance")),
        "hull_links": round(fmean(columns.pop("hull_links"))),
    }
    pooled |= {name: None if None in values else fmean(values) for name, values in columns.items()}
    return Metrics(**pooled)


def _remarks(site: Machine, rows: Sequence[Row], sent: int) -> list[str]:
    remarks = []
    if not sent:
        remarks.append("the job sends nothing, so its placement makes no difference")
    if rows[0].under_noise is None:
        remarks.append("the job fills the machine, which leaves no room for noise")
    if skipped := [row.strategy for row in rows if row.metrics.bandwidth_skipped]:
        remarks.append(
            f"the linear program for PB is too large for {', '.join(skipped)}, and was skipped; "
            "the JSON and CSV forms hold the other bandwidths"
        )
    return remarks
