"""Simulate a scenario."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated

from pydantic import Field

from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.packet.plan import MAX_THREADS, PacketPlan
from hxalloc._models.plan import MAX_JOBS
from hxalloc._models.result import SimulationResult
from hxalloc._models.run import Progress, make_plan, run_plan
from hxalloc._models.spans import check_trace_path
from hxalloc._scenarios.jobs import place_jobs
from hxalloc._scenarios.schema import Scenario, open_scenario
from hxalloc._support.errors import InputError
from hxalloc._support.files import Source
from hxalloc._support.schema import Count, Table
from hxalloc._support.writing import check_destination
from hxalloc._workloads.schema import Matrix, Phases, Workload

LOWER_BOUND = (
    "A matrix does not say who waits for whom, as a GOAL trace does, so its time is a lower bound."
)


class _Threads(Table):
    threads: Annotated[Count, Field(le=MAX_THREADS)] | None


def simulate(
    scenario: Source | Scenario,
    *,
    seed: int | None = None,
    links: bool = False,
    spans: bool = False,
    trace: str | PathLike[str] | None = None,
    perfetto: str | PathLike[str] | None = None,
    model: str | None = None,
    host: str | None = None,
    exact: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> SimulationResult:
    """Simulate a scenario: a mapping, or the path of a TOML or JSON file.

    ``seed``, ``model`` (auto, flow or packet) and ``host`` (mpi, gpu or ideal) replace the
    scenario's own; ``exact`` is ``model="packet"``. ``links`` adds the utilisation of every link.
    ``trace`` names a CSV file for every hop of every packet, which only the packet model writes.
    In the flow model, ``spans`` adds what each rank did over time, and ``perfetto`` names a JSON
    file for that.
    ``threads`` never changes the result; by default, a large run of packets takes the idle cores.
    ``progress(done, total)`` is called many times a second, and may raise to stop the run.
    """
    threads = _Threads.parse({"threads": threads}).threads
    path = None if trace is None else Path(trace)
    changes = {"model": model or ("packet" if exact else None), "exact": exact or None}
    with open_scenario(scenario, seed, host=host, **changes) as parsed:
        if path is not None:
            check_destination(path, "trace", "trace.csv")
        if progress:
            progress(0.0, 1.0)  # a large run's set-up takes a while too
        plan = plan_scenario(parsed, traces=path is not None)
        if perfetto is not None:
            check_perfetto(Path(perfetto), plan.model)
        spans = spans or perfetto is not None
        result = run_plan(
            plan, links=links, spans=spans, trace=path, progress=progress, threads=threads
        )
    remarks = [*result.remarks, *_remarks(parsed, plan.host.name)]
    if result.spans and result.spans.remark:
        remarks.append(result.spans.remark)
    if result.spans and perfetto is not None:
        result.spans.write(perfetto)
    return replace(result, remarks=remarks, host=None if result.seconds is None else plan.host.name)


def check_perfetto(path: Path, model: str) -> None:
    if model != "flow":
        raise InputError("perfetto: only the flow model follows ranks over time; give --model flow")
    check_trace_path(path)


def _remarks(scenario: Scenario, host: str) -> Iterator[str]:
    if any(_has_matrix(job.workload) for job in scenario.jobs):
        yield LOWER_BOUND
    if scenario.hardware and scenario.hardware.host not in (None, host):
        yield "No job is sized in bytes, so the host is ideal; give `bytes` in place of `packets`."


def _has_matrix(workload: Workload | None) -> bool:
    if isinstance(workload, Phases):
        return any(map(_has_matrix, workload.phases))
    return isinstance(workload, Matrix) and not workload.endless


def plan_scenario(scenario: Scenario, traces: bool = False) -> FlowPlan | PacketPlan:
    """Place the jobs, and refuse whatever cannot be simulated."""
    _check_workloads(scenario)
    machine = scenario.build_machine()
    return make_plan(
        machine,
        place_jobs(scenario, machine),
        scenario.seed,
        window=scenario.window,
        fabric_partitioning=scenario.fabric_partitioning,
        model="packet" if scenario.exact else scenario.model,
        packet_budget=scenario.packet_budget,
        traces=traces,
    )


def prepare_engine(model: str) -> None:
    """Compile a model's engine, or load it from the cache, before workers race to do so."""
    job = {"strategy": "row", "ranks": 2, "workload": {"kind": "all-to-all"}}
    simulate({"topology": {"sides": [2], "concentration": 1}, "model": model, "jobs": [job]})


def _check_workloads(scenario: Scenario) -> None:
    for index, job in enumerate(scenario.jobs):
        if job.workload is None:
            raise InputError(
                f"jobs[{index}].workload: a simulation needs one; "
                'add, for example, workload = { kind = "all-to-all" }'
            )
    if not scenario.window and all(job.workload and job.workload.endless for job in scenario.jobs):
        raise InputError(
            "window: every job is endless, so the run would never end; add "
            "window = { warmup = 1500, measure = 4000 }, or give a job `packets` instead of `load`"
        )
    if (count := sum(job.replicas for job in scenario.jobs)) > MAX_JOBS:
        raise InputError(f"jobs: {count:,} is past the limit of {MAX_JOBS:,}; use fewer")
