"""A run's switches, divided among its threads, and the room that each region has."""

from collections.abc import Mapping

import numpy as np

from hxalloc._models.hop import new_hop
from hxalloc._models.packet.constants import BLOCK, CROSSBAR_TICKS
from hxalloc._models.packet.engine import records
from hxalloc._models.packet.engine.calendar import KINDS
from hxalloc._models.packet.engine.measures import LATENCY_BINS
from hxalloc._models.packet.engine.state import Model, Scratch, Sim, State, Tables
from hxalloc._models.packet.engine.switches import WORD
from hxalloc._models.packet.layout.memory import Lane, unset, zeros
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.result import TIMELINE_BINS
from hxalloc._network.paths import NO_PEER
from hxalloc._support.arrays import Array

_HISTORIES = 32
"""Of a packet, that `answers` keeps apart."""
_NODE_WEIGHT = 4
"""A busy node brings its switch about as much work as so many cables do."""


def divide(plan: PacketPlan, regions: int) -> Array:
    """Each switch's region. They are runs of switches with about equal work, and none is empty."""
    fabric = plan.fabric
    if regions == 1:
        return np.zeros(fabric.switches, np.uint16)
    nodes = np.bincount(fabric.switch_of(np.unique(plan.endpoints)), minlength=fabric.switches)
    busy_share = nodes.sum() / fabric.endpoints
    weights = _NODE_WEIGHT * nodes + busy_share * (fabric.peers != NO_PEER).sum(axis=1)
    owners = (weights.cumsum() - weights / 2) * regions // max(weights.sum(), 1)
    return np.unique(owners.clip(max=regions - 1), return_inverse=True)[1].astype(np.uint16)


def build_region(
    plan: PacketPlan,
    region: int,
    whole: tuple[Model, Tables, Mapping[str, Array]],
    hop_tables: dict[str, Array],
    lane: Lane,
) -> Sim:
    """With no room yet for packets, heads or events; `room` makes that."""
    model, tables, shared = whole
    regions = len(tables.sims)
    first, stop = tables.owners.searchsorted([region, region + 1]).tolist()
    model = model._replace(region=region, regions=regions, first_switch=first, stop_switch=stop)
    low, high = tables.endpoints["switch"][tables.nodes].searchsorted([first, stop])
    exits, ports = tables.rank_exits[: len(tables.ranks)], plan.slots.ports
    is_own = (first * ports <= exits) & (exits < stop * ports)
    jobs = np.zeros(len(plan.jobs), records.JOB)
    jobs["running_ranks"] = np.bincount(tables.ranks["job"][is_own], minlength=len(jobs))
    state = State(
        **shared,
        clock=_clock(plan, jobs["running_ranks"][~tables.jobs["endless"]]),
        head_counts=zeros((stop - first - 1 >> model.group_bits) + 1, np.int32),
        heads=np.empty(0, records.HEAD),
        offers=np.empty(0, records.OFFER),
        penalties=np.empty(0, lane),
        bucket_tops=zeros(model.horizon * KINDS, np.int64),
        chunks=np.empty(0, np.int64),
        letters=np.empty(0, records.LETTER),
        last_letters=zeros(2 * regions, np.uint32),
        jobs=jobs,
        latencies=zeros(LATENCY_BINS * len(jobs), np.int64),
        timeline=zeros(TIMELINE_BINS, np.int64),
    )
    group_links = min(1 << model.group_bits, stop - first) * plan.slots.ports
    questions = _HISTORIES * model.switches << model.dimensions
    answers = 1 << (questions - 1).bit_length() if model.recalls_answers else 1
    scratch = Scratch(
        hop=new_hop(plan, hop_tables),
        answers=zeros(answers, records.ANSWER),
        answer_offers=unset(answers * model.offers_per_head, records.OFFER),
        answer_penalties=unset(answers * model.offers_per_head * BLOCK, lane),
        weights=zeros(model.first_class_row * BLOCK + group_links * model.all_classes, lane),
        lightest=zeros(WORD, lane),
        best_tickets=np.full(group_links * model.vcs, -1),
        requests=np.empty(0, records.REQUEST),
        grants=np.empty(0, records.GRANT),
        due=np.empty(0, np.int64),
    )
    return Sim(model, tables._replace(nodes=tables.nodes[low:high]), state, scratch)


def _clock(plan: PacketPlan, finite_jobs_ranks: Array) -> Array:
    clock = zeros(1, records.CLOCK)
    clock["tick"], clock["epoch"] = -1, -CROSSBAR_TICKS
    clock["timeline_shift"] = (plan.router.packet_flits - 1).bit_length()
    clock["open_jobs"] = np.count_nonzero(finite_jobs_ranks) if len(finite_jobs_ranks) else -1
    return clock
