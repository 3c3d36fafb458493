"""Latency and throughput against load, for several routings, patterns or fabrics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from itertools import product
from math import isnan
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from hxalloc._models.run import Progress
from hxalloc._network.machine_file import machine_from_topology
from hxalloc._network.routings import RoutingField
from hxalloc._reports.files import write_csv
from hxalloc._runs.runner import Outcome, run_all
from hxalloc._scenarios.schema import Scenario
from hxalloc._studies.curve.result import KEYS, CurveLine, Curves, LoadPoint
from hxalloc._studies.curve.search import KneeSearch, Sample
from hxalloc._studies.labels import Several, label_values, numbered
from hxalloc._studies.verdict import MAX_SEEDS
from hxalloc._support.errors import InputError, blame
from hxalloc._support.schema import Count, Seed, Table, one_of
from hxalloc._support.writing import check_folder
from hxalloc._workloads.given import endless_table
from hxalloc._workloads.schema import MAX_PAUSE, Load, Matrix, Workload

MAX_LINES = 200
MAX_LOADS = 1000

_USUAL_PROBES = 15

_Names = tuple[str, str, str]
"""A line's routing, pattern and topology."""
_Cycles = Annotated[Count, Field(le=MAX_PAUSE // 100)]


class _CurveOptions(Table):
    routing: Several[RoutingField] | None
    pattern: Several[Any]
    topology: Several[Any]
    loads: Annotated[tuple[Load, ...], Field(min_length=1, max_length=MAX_LOADS)] | None
    warmup: _Cycles | None
    measure: _Cycles | None
    seed: Seed
    seeds: Annotated[Count, Field(le=MAX_SEEDS)]
    lines: Annotated[str, one_of("key", *KEYS)] | None

    @property
    def all_seeds(self) -> tuple[int, ...]:
        return tuple(range(self.seed, self.seed + self.seeds))


def curve(
    topology: Any = "8x8",
    *,
    concentration: int | None = None,
    routing: Any = None,
    pattern: Any = "uniform",
    router: Mapping[str, Any] | None = None,
    loads: Iterable[float] | None = None,
    warmup: int | None = None,
    measure: int | None = None,
    seeds: int = 1,
    seed: int = 1,
    lines: str | None = None,
    out: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Curves:
    """Load the whole machine with endless traffic, ever more, and find where it saturates.

    `topology`, `routing` and `pattern` each take one value or a list; every combination is a line.

    :param topology: sides such as ``"12x8"``, a scenario's table, or a machine file's path.
    :param routing: by default the machine file's, else ``omni-war``.
    :param pattern: a name, a workload table without its `load`, a traffic matrix's path, or your
        own pattern, as a function or ``"file.py:function"``.
    :param router: a scenario's `router` table.
    :param loads: by default, they are chosen for each line, densest near its knee.
    :param warmup: the cycles to start from; it is lengthened where it proves too short.
    :param measure: the cycles of a window; by default, enough for about 60,000 packets.
    :param lines: which of ``routing``, ``pattern`` and ``topology`` share a panel.
    :param out: a folder for `curve.csv`, `report.html`, the figures and every finished run.
    """
    options = _CurveOptions.parse(
        {"routing": routing, "pattern": pattern, "topology": topology, "loads": loads}
        | {"warmup": warmup, "measure": measure, "seed": seed, "seeds": seeds, "lines": lines}
    )
    searches, notes = _prepare(options, concentration, router or {})
    store = None if out is None else Path(out, "runs")
    if out is not None:
        check_folder(Path(out), "curve.csv", "report.html")
    run = partial(run_all, store=store, executor=executor, workers=workers)
    _trace(list(searches.values()), options, run, progress or (lambda *_: None))
    found = [_line(names, search) for names, search in searches.items()]
    curves = Curves(found, options.all_seeds, notes + _remarks(searches))
    if out is not None:
        from hxalloc._studies.curve.report import write_curve_report

        write_csv(curves.to_frame(), Path(out, "curve.csv"))
        write_curve_report(curves, options.lines, Path(out))
    return curves


def _prepare(
    options: _CurveOptions, concentration: int | None, router: Mapping[str, Any]
) -> tuple[dict[_Names, KneeSearch], list[str]]:
    """The lines that can be run, and a note on each of the others."""
    machines = [machine_from_topology(t, concentration, options.seed) for t in options.topology]
    with blame("pattern"):
        patterns = [endless_table(given, 1.0) for given in options.pattern]
    routings = options.routing or list(dict.fromkeys(machine.routing for machine in machines))
    if (count := len(machines) * len(patterns) * len(routings)) > MAX_LINES:
        raise InputError(f"{count:,} lines are past the limit of {MAX_LINES}; draw fewer at once")
    tables = [each.model_dump(exclude_defaults=True) for each in patterns]
    names = (
        label_values("routing", routings),
        label_values("workload", [{**table, "load": None} for table in tables]),
        numbered([str(machine.topology) for machine in machines]),
    )
    searches, refusals = {}, []
    for at, on, by in product(*map(range, map(len, (machines, patterns, routings)))):
        line = str(names[0][by]), str(names[1][on]), str(names[2][at])
        if options.routing is None and routings[by] != machines[at].routing:
            continue
        document = {"machine": machines[at], "routing": routings[by], "router": router}
        try:
            search = _search(document, patterns[on], options)
            if not search.sending:
                raise InputError(
                    f"no node sends under {line[1]} on {line[2]}; choose another pattern"
                )
            searches[line] = search
        except InputError as error:
            refusals.append((line, str(error).removeprefix("jobs[0].workload: ")))
    if not searches:
        raise InputError(refusals[0][1])
    return searches, [f"{', '.join(line)} is left out: {why}" for line, why in refusals]


def _search(document: dict[str, Any], pattern: Workload, options: _CurveOptions) -> KneeSearch:
    if feature := document["machine"].beyond_packets:
        raise InputError(
            f"a latency curve needs the packet model, which cannot represent {feature}; for the "
            'throughput by model = "flow", run `hxalloc study` on a scenario that varies `load`'
        )
    jobs = [{"strategy": "rest", "workload": pattern}]
    document |= {"model": "packet", "window": {"measure": 1}, "jobs": jobs}  # flows have no latency
    if isinstance(pattern, Matrix):  # its bytes only tell where packets go
        document["hardware"] = {"host": "ideal"}
    scenarios = [Scenario.parse(document | {"seed": seed}) for seed in options.all_seeds]
    return KneeSearch(scenarios, options.warmup, options.measure)


def _trace(
    searches: Sequence[KneeSearch],
    options: _CurveOptions,
    run: Callable[[list[Scenario]], list[Outcome]],
    progress: Progress,
) -> None:
    """All lines take each step together, which keeps the cores busy."""
    asked = {asking: next(asking) for asking in (each.run(options.loads) for each in searches)}
    probes = len(options.loads) + 1 if options.loads else _USUAL_PROBES
    done, usual = 0, len(searches) * probes * options.seeds
    while asked:
        batch = [scenario for scenarios in asked.values() for scenario in scenarios]
        progress(done, max(usual, done + len(batch)))
        results = (outcome.unwrap().result for outcome in run(batch))
        answered, asked, done = asked, {}, done + len(batch)
        for asking in answered:
            with suppress(StopIteration):
                asked[asking] = asking.send(results)
    progress(max(usual, done), max(usual, done))


def _line(names: _Names, search: KneeSearch) -> CurveLine:
    points = [_point(search.samples[load]) for load in sorted(search.samples)]
    return CurveLine(*names, search.saturation, points)


def _point(sample: Sample) -> LoadPoint:
    def known(value: float) -> float | None:
        return None if isnan(value) else value

    accepted, latency = map(sample.estimate, ("accepted_load", "packet_latency"))
    return LoadPoint(
        **vars(sample.probe),
        accepted_load=accepted.mean,
        accepted_load_margin=known(accepted.margin),
        packet_latency=None if sample.saturated else known(latency.mean),
        packet_latency_margin=None if sample.saturated else known(latency.margin),
        network_latency=known(sample.estimate("network_latency").mean),
        mean_hops=known(sample.estimate("mean_hops").mean),
        fairness=known(sample.estimate("fairness").mean),
        saturated=sample.saturated,
        steady=sample.is_steady,
    )


def _remarks(searches: Mapping[_Names, KneeSearch]) -> list[str]:
    remarks = [
        f"under {pattern}, {each.sending:.0%} of the nodes send; throughput counts them all"
        for (_, pattern, _), each in searches.items()
        if each.sending < 1
    ]
    samples = [sample for each in searches.values() for sample in each.samples.values()]
    if lengthened := sum(len(each.lengthened) for each in searches.values()):
        remarks.append(f"the warm-up was lengthened for {lengthened} of {len(samples)} points")
    if unsteady := sum(not sample.is_steady for sample in samples):
        remarks.append(
            f"the network had still not settled at {unsteady} of them, whose `steady` is false; "
            "try a longer --warmup"
        )
    return list(dict.fromkeys(remarks))
