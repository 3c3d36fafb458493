"""What a reader of a result should know before trusting its figures."""

from collections.abc import Iterator

from hxalloc._simulation.job import remarks_of
from hxalloc._simulation.plan import Plan
from hxalloc._simulation.result import JobResult
from hxalloc._workloads.coarsening import PATIENCE, hides_congestion

_SHORT_WINDOW_PACKETS = 20


def remarks_on(plan: Plan, jobs: list[JobResult], cycles: int) -> list[str]:
    mappings = remarks_of(plan.jobs)
    return [*mappings, *_on_the_model(plan), *_on_the_window(plan, cycles), *_on_jobs(jobs)]


def on_the_budget(plan: Plan, budget: float) -> Iterator[str]:
    packets = plan.expected_packets() if plan.is_timed and None in plan.loads else 0
    if packets > PATIENCE * budget:
        yield (
            f"The run takes about {packets:,.0f} packets, far past its budget of {budget:,}, as "
            "its messages are too short to be merged further. For a quicker answer, use fewer "
            "rounds or ranks."
        )


def _on_the_model(plan: Plan) -> Iterator[str]:
    if plan.coarsening > 1:
        yield (
            f"This is an estimate from a run coarser by a factor of {plan.coarsening:,}: each "
            "packet stood for so many. For the exact run, use --exact or `exact = true`."
        )
    router = plan.router
    if hides_congestion([job.script for job in plan.jobs], plan.coarsening, router.packet_flits):
        yield (
            "The estimate is rough: its messages kept so few packets that congestion is "
            "understated, and a congested job may take over twice as long. Check with --exact."
        )
    held, trip = router.input_buffer_packets * router.packet_flits * plan.vcs, 2 * router.link_delay
    if plan.is_timed and held < trip:
        yield (
            f"A port's buffers hold {held:,} flits, and its credits take {trip:,} cycles to come "
            "back, so links cannot run at full speed. If real ones do, raise input_buffer_packets."
        )


def _on_the_window(plan: Plan, cycles: int) -> Iterator[str]:
    measured = cycles - plan.warmup
    if plan.warmup and measured <= 0:
        yield "The finite jobs ended within the warm-up, so nothing was measured."
    elif plan.warmup and measured < _SHORT_WINDOW_PACKETS * plan.router.packet_flits:
        remedy = "lengthen `measure`" if cycles == plan.last_cycle else "shorten `warmup`"
        yield (
            f"The run ended {measured * plan.coarsening:,} cycles into its window, which is too "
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
