"""The state that all regions share, as it stands before the first tick."""

import numpy as np

from hxalloc._models.packet.constants import BLOCK, NEVER
from hxalloc._models.packet.engine import records
from hxalloc._models.packet.engine.crew import FIRST_CLAIM, LINE
from hxalloc._models.packet.engine.links import NO_CLAIM
from hxalloc._models.packet.engine.occupancy import GAUGES
from hxalloc._models.packet.engine.state import DUMMY_SPACING, Model
from hxalloc._models.packet.engine.switches import WORD
from hxalloc._models.packet.layout.memory import Lane, zeros
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._support.arrays import Array
from hxalloc._workloads.steps import NONE, Op

_DEPARTURES_PER_FLUSH = 1 << 18


def shared_state(plan: PacketPlan, model: Model, lane: Lane, regions: int) -> dict[str, Array]:
    slots, switches = plan.slots, plan.fabric.switches
    blocks, counters = switches * model.blocks, slots.links * len(plan.jobs)
    claims = zeros(FIRST_CLAIM + regions * LINE, np.int64)
    claims[FIRST_CLAIM::LINE] = 1  # a run begins by closing the second half of tick -1
    return {
        "claims": claims,
        "links": _links(plan),
        "channels": _channels(plan),
        "send_cycles": _send_cycles(plan),
        "packets": zeros(regions * DUMMY_SPACING, records.PACKET),
        "gauges": zeros((blocks * model.vcs + regions) * GAUGES * BLOCK, lane),
        "live_vcs": zeros(blocks, np.int16),
        "block_offers": zeros(blocks + 2 * WORD, np.int32),
        "interfaces": _interfaces(plan),
        "ranks": _ranks(plan),
        "laps": zeros(len(plan.program.instructions), np.int64),
        "mailboxes": zeros(plan.program.mailboxes, np.int64),
        "heard_cycles": zeros(plan.program.mailboxes * plan.in_bytes, np.int64),
        **_schedule_state(plan),
        "tallies": zeros(len(plan.endpoints), records.TALLY),
        "link_flits": zeros(counters * model.counts_links, np.int64),
        "departures": zeros(
            (slots.links + _DEPARTURES_PER_FLUSH) * model.traces, records.DEPARTURE
        ),
    }


def _links(plan: PacketPlan) -> Array:
    links = zeros(plan.slots.first_injection_link, records.LINK)
    links["last_vc"], links["claim"] = plan.vcs - 1, NO_CLAIM
    links["peer"] = plan.slots.peers[: len(links)]
    return links


def _channels(plan: PacketPlan) -> Array:
    channels = zeros(plan.slots.links * plan.vcs, records.CHANNEL)
    channels["credits"] = plan.router.input_buffer_packets
    return channels


def _send_cycles(plan: PacketPlan) -> Array:
    cycles = zeros(plan.slots.links * plan.vcs, np.int64)
    cycles[: plan.slots.first_injection_link * plan.vcs] = NEVER
    return cycles


def _interfaces(plan: PacketPlan) -> Array:
    interfaces = zeros(plan.fabric.endpoints, records.INTERFACE)
    interfaces["wake_cycle"] = NEVER
    interfaces["wake_cycle"][plan.endpoints] = np.take(plan.starts, plan.rank_jobs)
    return interfaces


def _ranks(plan: PacketPlan) -> Array:
    ranks = zeros(len(plan.endpoints), records.RANK)
    ranks["created_cycle"], ranks["instruction"] = -1, plan.program.starts
    ranks["alarm_cycle"] = NEVER
    return ranks


def _schedule_state(plan: PacketPlan) -> dict[str, Array]:
    graph, starts = plan.dependencies, plan.program.starts
    size, ranks = len(graph.operations), len(graph.first_cpus) - 1
    progress, agendas = np.zeros(size, records.PROGRESS), np.zeros(ranks, records.AGENDA)
    ready = np.zeros(size, np.int64)
    if size:
        progress["needs"], progress["end_cycle"] = graph.operations["needs"], NEVER
        progress["partner"] = agendas["sending"] = NONE
        agendas["first"], agendas["open"] = starts, np.diff(starts, append=size) - 1
        agendas["first_cpu"], agendas["stop_cpu"] = graph.first_cpus[:-1], graph.first_cpus[1:]
        # Sorted, those without dependencies are a heap already.
        ops, owners = plan.program.instructions["op"], np.arange(ranks).repeat(agendas["open"] + 1)
        is_ready = (graph.operations["needs"] == 0) & (ops != Op.END)
        keys = graph.operations["priority"]
        ready[:] = keys[np.lexsort((keys, ~is_ready, owners))]
        agendas["ready"] = np.bincount(owners[is_ready], minlength=ranks)
    outboxes, queues = (np.full(count, NONE, records.QUEUE) for count in (ranks, graph.queues))
    return {
        "progress": progress,
        "agendas": agendas,
        "outboxes": outboxes,
        "ready": ready,
        "queues": queues,
    }
