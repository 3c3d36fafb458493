"""What a reader of a result should know before trusting its figures."""

from collections.abc import Iterator

from hxalloc._models.job import remarks_of
from hxalloc._models.plan import Plan
from hxalloc._models.result import JobResult
from hxalloc._workloads.steps import Parallelism

_SHORT_WINDOW_PACKETS = 20


def remarks_on(plan: Plan, jobs: list[JobResult], cycles: int) -> list[str]:
    programs = dict.fromkeys(job.script.program for job in plan.jobs)
    recordings = [remark for program in programs if program for remark in program.remarks]
    of_inputs = [*plan.machine.remarks, *remarks_of(plan.jobs), *_on_tensor_groups(plan)]
    return [*of_inputs, *recordings, *_on_the_window(plan, cycles), *_on_jobs(jobs)]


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


def _on_jobs(jobs: list[JobResult]) -> Iterator[str]:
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
