"""What both models put in a result alike, with what its reader should know before trusting it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hxalloc import __version__
from hxalloc._models.job import remarks_of
from hxalloc._models.plan import Plan
from hxalloc._models.result import JobResult, SimulationResult, jains_index
from hxalloc._network.routings import routing_name
from hxalloc._support.arrays import Floats
from hxalloc._workloads.steps import Parallelism

_SHORT_WINDOW_PACKETS = 20


def result_of_run(
    plan: Plan,
    jobs_and_rates: Iterable[tuple[JobResult, Floats]],
    remarks: Iterable[str],
    **figures: Any,
) -> SimulationResult:
    """Each job comes with the rates of its senders."""
    jobs, rates = zip(*jobs_and_rates, strict=True)
    window = _on_the_window(plan, figures["cycles"])
    return SimulationResult(
        **figures,
        fairness=jains_index(np.concatenate(rates)),
        saturated=any(job.saturated for job in jobs),
        seed=plan.seed,
        routing=routing_name(plan.machine.routing),
        version=__version__,
        jobs=list(jobs),
        remarks=[*remarks, *_on_inputs(plan), *window, *_on_jobs(jobs)],
        machine=plan.fabric,
        model=plan.model,
    )


def _on_inputs(plan: Plan) -> list[str]:
    programs = dict.fromkeys(job.script.program for job in plan.jobs)
    recordings = [remark for program in programs if program for remark in program.remarks]
    return [*plan.machine.remarks, *remarks_of(plan.jobs), *_on_tensor_groups(plan), *recordings]


def _on_tensor_groups(plan: Plan) -> Iterator[str]:
    for job in (each for each in plan.jobs if each.script.is_training):
        steps = job.script.steps[job.script.steps["scope"] == Parallelism.TENSOR]
        if (job.endpoints[steps["rank"]] != job.endpoints[job.script.members[steps["peer"]]]).any():
            yield (
                f"Job {job.name!r} has tensor groups that span nodes. If a node has several GPUs, "
                "give their number as the ranks per node, and keep its ranks together."
            )


def _on_the_window(plan: Plan, cycles: int) -> Iterator[str]:
    measured = cycles - plan.warmup
    if plan.warmup and measured <= 0:
        yield "The finite jobs ended within the warm-up, so nothing was measured."
    elif plan.warmup and measured < _SHORT_WINDOW_PACKETS * plan.units.packet_flits:
        remedy = (
            "lengthen `measure`"
            if plan.window and measured == plan.window.measure
            else "shorten `warmup`"
        )
        yield (
            f"The run ended {measured:,} cycles into its window, which is too "
            f"short to measure loads and latencies; {remedy}."
        )


def _on_jobs(jobs: Iterable[JobResult]) -> Iterator[str]:
    for job in jobs:
        if job.saturated:
            yield (
                f"Job {job.name!r} is saturated: it offers {job.offered_load:g}, "
                f"and the network accepts {job.accepted_load:.3f}."
            )
        if job.start and not job.cycles and not job.finished:
            yield f"Job {job.name!r} had not started when the run ended."
        elif job.offered_load is None and not job.finished:
            yield f"Job {job.name!r} had not finished when the window closed."
