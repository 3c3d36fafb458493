"""From the engine's ledgers and watches to what limits each job."""

import numpy as np

from hxalloc._models.flow.engine.state import Cause, World
from hxalloc._models.flow.plan import FlowPlan
from hxalloc._models.limit import Limit, limit_of
from hxalloc._models.result import SATURATION_MARGIN
from hxalloc._support.arrays import Floats, distinct

_MOST_LISTED = 16
_AS_BAD = 0.8
"""Of the time for which the worst link holds the job."""
_THROUGHOUT = 0.6
"""Of the time that links of its kind cost the job."""


def limit_of_finished(plan: FlowPlan, world: World, job: int, seconds: float) -> Limit | None:
    if not seconds:
        return None
    spent = world.job_ledgers["spent"][job].clip(0)
    spent = (spent / max(seconds, spent.sum())).tolist()
    shares = {cause.name.lower(): spent[cause] for cause in Cause} | {"latency": 1 - sum(spent)}
    return _with_links(plan, world, job, shares, seconds, "its time")


def limit_of_saturated(plan: FlowPlan, world: World, job: int, seconds: float) -> Limit | None:
    """By what its flows lack of their load at the end of the run."""
    flows = world.flows[: world.clock["flows"][0]]
    flows = flows[plan.rank_jobs[flows["source"]] == job]
    lack = (flows["weight"] * plan.ceilings[flows["source"]] - flows["rate"]).clip(0)
    lack *= lack > SATURATION_MARGIN * flows["rate"]
    if not lack.any():
        return None
    cables = float(lack[flows["is_slowed"]].sum() / lack.sum())
    shares = {"cables": cables, "adapters": 1 - cables}
    return _with_links(plan, world, job, shares, seconds, "its shortfall")


def _with_links(
    plan: FlowPlan, world: World, job: int, shares: dict[str, float], seconds: float, whole: str
) -> Limit:
    kind, names = max(shares, key=shares.__getitem__), plan.link_names
    if kind not in ("cables", "adapters") or not len(world.holds):
        return limit_of(shares, whole=whole)
    of_cables, of_adapters = np.split(
        world.holds["seconds"][job :: len(plan.jobs)], [plan.wiring.first_adapter]
    )
    held: Floats = of_cables if kind == "cables" else of_adapters.reshape(2, -1).max(axis=0)
    worst = np.flatnonzero((held >= _AS_BAD * held.max()) & (held > 0))
    worst = worst[(-held[worst]).argsort(kind="stable")]
    is_throughout = held.max() >= _THROUGHOUT * shares[kind] * seconds
    if kind == "cables":
        worst = distinct(np.minimum(worst, names.opposites(worst)))
        links = names.links(worst[:_MOST_LISTED], "<->")
    elif is_throughout and 2 * len(worst) <= plan.adapter_counts[job]:
        links = list(map(names.adapter, worst[:_MOST_LISTED].tolist()))
    else:
        return limit_of(shares, whole=whole)
    return limit_of(shares, links, count=len(worst) * bool(is_throughout), whole=whole)
