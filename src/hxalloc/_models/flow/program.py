"""The steps of all jobs with the host's costs: the one table that the flow engine runs."""

from dataclasses import dataclass
from math import inf

import numpy as np

from hxalloc._models.dependencies import Dependencies, link_dependencies
from hxalloc._models.plan import Plan
from hxalloc._support.arrays import Array, Floats, Ints, record
from hxalloc._support.seeds import Stream, generator
from hxalloc._workloads.steps import (
    ANY,
    FOREVER,
    Op,
    Steps,
    is_among,
    joined,
    mailboxes_of,
    new_steps,
    rewritten,
)

SMALLEST_BYTES = 1e-6
"""An empty message is a flow like any other."""
_RANDOM_FLOWS, _FEWEST_PARTNERS = 1 << 15, 8
"""Random traffic is a flow to every other rank or, with more than so many, to a sample."""

# What a message of one size costs. The pairs are between nodes, and within one.
TERMS = record(
    *((name, "f8") for name in ("bytes", "packets", "summing", "folds")),
    *((name, "f8", (2,)) for name in ("gap", "latency")),
    ("is_eager", "?"),
)

# The columns of `steps.STEP`, and what the engine notes as it goes.
TASK = record(
    *((name, "i4") for name in ("op", "peer", "group_size", "member", "span")),
    ("exchange", "i4"),  # a collective's first
    ("terms", "i4"),  # an exchange's have its number
    ("is_paced", "?"),  # its messages wait for their receiver, and their sender for their arrival
    ("blocks", "?"),  # the strand then waits for all that it has posted
    ("purpose", "i4"),  # a `Parallelism`, or 0
    ("mailbox", "i4"),  # of a group's first member; 0 if nobody waits for these messages
    ("source", "i4"),  # what a receive takes from its mailbox, with the tag; either may be ANY
    ("strand", "i4"),  # that last ran it
    ("next", "i4"),  # among the receives that wait at its mailbox
    ("tag", "i8"),
    ("units", "i8"),  # in which it is matched: a receive of a pattern counts packets
    ("count", "f8"),  # of messages or laps. A share of random traffic may have part of one
    ("weight", "f8"),  # of its flow
    ("seconds", "f8"),
    ("missing", "i8"),  # units that the receive has not found yet
    ("done", "i8"),  # laps of a loop, or messages of a sweep or an exchange
    ("laps", "i8"),  # or steps of a collective, that it has really run in all
    ("lap_time", "f8"),  # when the latest of them began or ended
)


@dataclass(frozen=True)
class FlowProgram:
    steps: Steps
    """Rank after rank, each closed by an END. Only SHARE is left of the steps that spread."""
    tasks: Array
    starts: Ints
    terms: Array
    mailboxes: int
    dependencies: Dependencies


def link_flows(plan: Plan) -> FlowProgram:
    script, steps = plan.script, as_shares(plan, plan.script.steps)
    tasks, starts = np.zeros(len(steps), TASK), steps["rank"].searchsorted(np.arange(script.ranks))
    for column in ("op", "peer", "group_size", "member", "span", "count", "seconds"):
        tasks[column] = steps[column]
    is_collective, is_share = steps["op"] == Op.COLLECTIVE, steps["op"] == Op.SHARE
    tasks["exchange"], tasks["weight"] = steps["tag"] * is_collective, 1
    tasks["source"] = tasks["tag"] = ANY
    tasks["is_paced"] = steps["op"] == Op.POST_SEND
    tasks["blocks"] = ~is_among(steps, Op.POST_SEND, Op.POST_RECEIVE, Op.SHARE, Op.REPEAT)
    tasks["purpose"] = steps["scope"] * plan.are_training[steps["rank"]]

    sizes = steps["bytes"] / steps["count"]
    is_stream = is_share & (steps["count"] == FOREVER)
    sizes[is_stream] = plan.units.packet_bytes
    tasks["count"][is_stream] = steps["bytes"][is_stream] / plan.units.packet_bytes
    is_endless = is_share & plan.are_endless[steps["rank"]]
    tasks["weight"][is_endless], tasks["count"][is_endless] = steps["bytes"][is_endless], inf

    sizes, numbers = np.unique(sizes, return_inverse=True)
    tasks["terms"] = len(script.exchanges) + numbers
    folds = np.append(script.exchanges["folds"], np.ones(len(sizes)))
    terms = _terms(plan, np.append(script.exchanges["bytes"], sizes), folds)
    counts_packets = is_among(steps, Op.SEND, Op.SWEEP, Op.RECEIVE)
    tasks["units"] = np.where(counts_packets, terms["packets"][tasks["terms"]], 1)

    tasks["mailbox"] = np.where(
        is_collective, 1 + steps["peer"], mailboxes_of(steps, len(script.members))
    )
    mailboxes = max(int(tasks["mailbox"].max()), len(script.members)) + 1
    graph = link_dependencies(plan, starts, len(steps))
    if graph.queues:
        rows = plan.follow_schedules[steps["rank"]] & ~is_collective
        operations = graph.operations[rows]
        tasks["mailbox"][rows], tasks["units"][rows] = mailboxes + operations["queue"], 1
        tasks["source"][rows], tasks["tag"][rows] = operations["source"], operations["tag"]
    return FlowProgram(steps, tasks, starts, terms, mailboxes + graph.queues, graph)


def _terms(plan: Plan, sizes: Floats, folds: Floats) -> Array:
    host, terms, each = plan.host, np.zeros(len(sizes), TERMS), sizes / folds
    terms["bytes"], terms["packets"] = sizes.clip(SMALLEST_BYTES), plan.units.packets(sizes)
    terms["summing"], terms["is_eager"] = host.summing(each) * folds, host.is_eager(each)
    costs = np.stack([host.costs(each), host.local_costs(each)], axis=-1)
    terms["folds"], (terms["gap"], terms["latency"]) = folds, costs * folds[:, None]
    return terms


def as_shares(plan: Plan, steps: Steps) -> Steps:
    """Whatever a rank spreads over several others becomes a SHARE for each, and then a WAIT.

    One with a count of FOREVER is a stream of packets. In an endless job, its bytes are its part of
    all that the rank sends.
    """
    is_endless = plan.are_endless[steps["rank"]]
    is_alone = (steps["op"] == Op.SCATTER) | (steps["op"] == Op.SEND) & is_endless
    is_head = is_among(steps, Op.DRAW, Op.INTERLEAVE)
    heads = np.flatnonzero(is_alone | is_head)
    if not len(heads):
        return steps
    rows = np.flatnonzero(is_alone | (steps["op"] == Op.SHARE))
    shares, which = steps[rows], heads.searchsorted(rows, side="right") - 1
    is_random = (steps["op"][heads] != Op.INTERLEAVE)[which]
    shares["op"], shares["count"] = Op.SHARE, np.where(is_random, FOREVER, shares["count"])
    totals = np.bincount(which, shares["bytes"])[which]
    shares["bytes"] /= np.where(plan.are_endless[shares["rank"]], totals, 1)

    is_kept = (shares["bytes"] > 0) | ~is_random
    is_kept &= (shares["group_size"] > 0) | (shares["rank"] != shares["peer"]) | ~is_random
    is_spread = is_kept & (shares["group_size"] > 0)
    origins, spread = _to_members(plan, shares[is_spread])
    is_kept &= ~is_spread
    waits = new_steps(op=Op.WAIT, rank=steps["rank"][heads], runs=steps["runs"][heads])
    parts = [
        (np.append(rows[is_kept], rows[is_spread][origins]), joined([shares[is_kept], spread])),
        (heads + steps["span"][heads], waits),
    ]
    return rewritten(steps, is_alone | is_head | (steps["op"] == Op.SHARE), parts)


def _to_members(plan: Plan, shares: Steps) -> tuple[Ints, Steps]:
    """Each sends to those that follow it in a shuffle of its group, so all receive as much."""
    most = max(_RANDOM_FLOWS // max(len(shares), 1), _FEWEST_PARTNERS)
    partners = np.minimum(shares["group_size"] - 1, most)
    origins = np.arange(len(shares)).repeat(partners)
    spread = shares[origins]
    spread["bytes"] /= partners[origins]

    members = plan.script.members
    lots = generator(plan.seed, Stream.SAMPLE).random(len(members))
    groups = np.zeros(len(members), np.int64)
    steps = plan.script.steps[plan.script.steps["group_size"] > 0]
    groups[steps["peer"] + steps["member"]] = steps["peer"]
    shuffled = np.lexsort((lots, groups))
    place = shuffled.argsort()[spread["peer"] + spread["member"]] - spread["peer"]
    further = 1 + np.arange(len(origins)) - (partners.cumsum() - partners)[origins]
    spread["peer"] = members[shuffled[spread["peer"] + (place + further) % spread["group_size"]]]
    spread["group_size"] = spread["member"] = 0
    return origins, spread
