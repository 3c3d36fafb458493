"""From a plan to the engine's arrays, as they stand at tick 0."""

from collections.abc import Mapping
from math import log1p
from typing import Any

import numpy as np

from hxalloc._errors import InputError
from hxalloc._network.hyperx import HyperX
from hxalloc._network.paths import NO_PEER
from hxalloc._simulation.engine import records
from hxalloc._simulation.engine.calendar import CHUNK, KINDS
from hxalloc._simulation.engine.flow import NONE
from hxalloc._simulation.engine.heads import TIER
from hxalloc._simulation.engine.measures import LATENCY_BINS, TIMELINE_BINS
from hxalloc._simulation.engine.occupancy import GAUGES
from hxalloc._simulation.engine.state import (
    Array,
    Model,
    Scratch,
    Sim,
    State,
    Tables,
)
from hxalloc._simulation.hop import hop_constants
from hxalloc._simulation.plan import CROSSBAR_TICKS, NEVER, Plan
from hxalloc._simulation.slots import BLOCK
from hxalloc._workloads.pattern import Op

MAX_LINK_COUNTERS = 1 << 27

_CACHE_LINE = 64
_CHANNELS_IN_CACHE = 20_000
_DEPARTURES_PER_FLUSH = 1 << 18

Lane = type[np.unsignedinteger[Any]]


def _zeros(size: int, dtype: Any) -> Array:
    """Zeros that start on a cache line. Pages that are never touched take no memory."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    aligned: Array = raw[skip : skip + length].view(dtype)
    return aligned


def max_penalty(plan: Plan, lane: Lane) -> int:
    """The largest penalty with which every weight fits in a lane."""
    return int(np.iinfo(lane).max) // 2 - 1 - plan.heaviest_occupancy


def build_sim(
    plan: Plan,
    routing_address: int,
    hop_tables: Mapping[str, Array],
    lane: Lane,
    counts_links: bool,
    traces: bool,
) -> Sim:
    jobs = len(plan.jobs)
    if counts_links and plan.slots.first_injection_link * jobs > MAX_LINK_COUNTERS:
        raise InputError(
            f"{jobs:,} jobs on this machine are past the limit of {MAX_LINK_COUNTERS:,} link "
            "counters; use fewer jobs, or do without the links' utilisation"
        )
    model = _model(plan, routing_address, max_penalty(plan, lane), counts_links, traces)
    return Sim(
        model,
        _tables(plan, hop_tables["_hops"]),
        _state(plan, model, lane),
        _scratch(plan, model, hop_tables, lane),
    )


def with_more_packets(sim: Sim) -> Sim:
    old = sim.state.packets
    packets = _zeros(2 * len(old), records.PACKET)
    packets.view(np.uint8)[: old.nbytes] = old.view(np.uint8)
    return sim._replace(state=sim.state._replace(packets=packets))


def _model(
    plan: Plan, routing_address: int, max_penalty: int, counts_links: bool, traces: bool
) -> Model:
    router, slots, routing = plan.router, plan.slots, plan.channels.routing
    classes, network_blocks = len(plan.channels.classes[0]), slots.first_ejection_port // BLOCK
    longest_wait = (router.packet_flits + router.link_delay + 2) * router.speedup + CROSSBAR_TICKS
    return Model(
        seed=plan.seed,
        flits=router.packet_flits,
        speedup=router.speedup,
        link_delay=router.link_delay,
        output_packets=router.output_buffer_packets,
        vcs=plan.vcs,
        classes=classes,
        all_classes=classes * len(plan.channels.classes),
        switches=plan.fabric.switches,
        blocks=slots.ports // BLOCK,
        network_blocks=network_blocks,
        first_injection_link=slots.first_injection_link,
        tier_slots=(plan.fabric.switches | 1) * TIER,  # odd, or tiers would share cache sets
        offers_per_head=network_blocks * min(routing.classes_per_hop or classes, classes),
        max_penalty=max_penalty,
        horizon=max(128, 1 << longest_wait.bit_length()),
        warmup=plan.warmup,
        last_cycle=plan.last_cycle,
        routing=routing_address,
        reads_occupancy=bool(routing.reads_occupancy),
        counts_links=bool(counts_links),
        traces=traces,
        looks_ahead=slots.links * plan.vcs > _CHANNELS_IN_CACHE,
    )


# Tables


def _tables(plan: Plan, hops: Array) -> Tables:
    fabric, slots = plan.fabric, plan.slots
    coordinates = _zeros(fabric.switches * BLOCK, np.int16)
    if isinstance(fabric, HyperX):
        rows = coordinates.reshape(-1, BLOCK)
        rows[:, : fabric.dimensions] = fabric.coordinates(np.arange(fabric.switches))
    exists = slots.peers[: slots.first_injection_link] != NO_PEER
    classes = [vcs for one_set in plan.channels.classes for vcs in one_set] + [range(plan.vcs)]
    tables = Tables(
        peers=slots.peers.view(),
        dimensions=slots.dimensions.view(),
        cabled=np.packbits(exists, bitorder="little").view("<u2"),
        coordinates=coordinates,
        hops=hops.ravel(),
        vc_classes=np.array([(vcs.start, vcs.stop) for vcs in classes], records.VC_CLASS),
        endpoints=_endpoint_table(plan),
        nodes=np.flatnonzero(np.bincount(plan.endpoints)).astype(np.int32),
        residents=plan.endpoints.argsort(kind="stable").astype(np.int32),
        ranks=_rank_table(plan),
        jobs=_job_table(plan),
        instructions=plan.program.instructions.view(),
        operations=plan.dependencies.operations.view(),
        first_edges=plan.dependencies.first_edges.view(),
        edges=plan.dependencies.edges.view(),
    )
    for table in tables:
        table.flags.writeable = False  # so Numba refuses to compile a write
    return tables


def _endpoint_table(plan: Plan) -> Array:
    fabric, endpoints = plan.fabric, np.arange(plan.fabric.endpoints)
    table = _zeros(fabric.endpoints, records.ENDPOINT)
    table["switch"] = fabric.switch_of(endpoints)
    table["offset"] = endpoints - fabric.first_endpoints[table["switch"]]
    table["ranks"] = np.bincount(plan.endpoints, minlength=fabric.endpoints)
    table["first_resident"] = table["ranks"].cumsum() - table["ranks"]
    return table


def _rank_table(plan: Plan) -> Array:
    table = _zeros(len(plan.endpoints), records.HOME)
    table["endpoint"], table["switch"] = plan.endpoints, plan.fabric.switch_of(plan.endpoints)
    table["stream"] = plan.streams
    table["job"] = np.arange(len(plan.jobs)).repeat(np.diff(plan.first_ranks))
    return table


def _job_table(plan: Plan) -> Array:
    jobs = np.zeros(len(plan.jobs), records.JOB_TERMS)
    chances = [(load or 1) / plan.router.packet_flits for load in plan.rank_loads]
    jobs["gap_scale"] = [1 / log1p(-max(chance, 1e-300)) if chance < 1 else 0 for chance in chances]
    jobs["endless"] = [load is not None for load in plan.loads]
    jobs["follows_schedule"] = [job.script.schedule is not None for job in plan.jobs]
    classes = len(plan.channels.classes[0])
    jobs["first_class"] = [plan.set_of(job) * classes for job in range(len(jobs))]
    return jobs


# State


def _head_slots(plan: Plan, model: Model) -> int:
    return -(-plan.fabric.radix * model.vcs // TIER) * model.tier_slots


def _state(plan: Plan, model: Model, lane: Lane) -> State:
    slots, switches, jobs = plan.slots, plan.fabric.switches, len(plan.jobs)
    blocks, heads = switches * model.blocks, _head_slots(plan, model)
    return State(
        clock=_clock(plan),
        links=_links(plan),
        channels=_channels(plan),
        send_cycles=_send_cycles(plan),
        packets=_zeros(64 * len(np.unique(plan.endpoints)) + 1, records.PACKET),
        gauges=_zeros(blocks * model.vcs * GAUGES * BLOCK, lane),
        live_vcs=_zeros(blocks, np.int16),
        busy_bits=_zeros(switches // 32 + 1, np.int64),
        head_counts=_zeros(switches, np.int32),
        block_offers=_zeros(blocks, np.int32),
        heads=_zeros(heads, records.HEAD),
        offers=_zeros(heads * model.offers_per_head, records.OFFER),
        penalties=_zeros(heads * model.offers_per_head * BLOCK, lane),
        bucket_tops=_zeros(model.horizon * KINDS, np.int64),
        chunks=np.empty(_chunks(plan, model) * CHUNK, np.int64),
        interfaces=_interfaces(plan),
        ranks=_ranks(plan),
        laps=_zeros(len(plan.program.instructions), np.int64),
        mailboxes=_zeros(plan.program.mailboxes, np.int64),
        jobs=_jobs(plan),
        **_schedule_state(plan),
        latencies=_zeros(LATENCY_BINS * jobs, np.int64),
        timeline=_zeros(TIMELINE_BINS, np.int64),
        link_flits=_zeros(slots.first_injection_link * jobs * model.counts_links, np.int64),
        departures=_zeros((slots.links + _DEPARTURES_PER_FLUSH) * model.traces, records.DEPARTURE),
    )


def _chunks(plan: Plan, model: Model) -> int:
    # A channel has at most one HEAD event and two stale wake-ups pending, and a CREDIT or
    # DELIVERY event for each packet time that fits in a link's delay.
    in_transit = model.link_delay * model.speedup // model.flits + 2
    events = plan.slots.links * model.vcs * (3 + min(in_transit, plan.router.input_buffer_packets))
    events += plan.fabric.endpoints * (in_transit + 2)
    return events // (CHUNK - 1) + min(events, model.horizon * KINDS) + 2


def _clock(plan: Plan) -> Array:
    clock = np.zeros(1, records.CLOCK)
    clock["epoch"] = -CROSSBAR_TICKS
    clock["timeline_shift"] = (plan.router.packet_flits - 1).bit_length()
    finite = [job for job, load in zip(plan.jobs, plan.loads, strict=True) if load is None]
    clock["open_jobs"] = sum(len(job.endpoints) > 0 for job in finite) if finite else -1
    return clock


def _links(plan: Plan) -> Array:
    links = _zeros(plan.slots.first_injection_link, records.LINK)
    links["last_vc"], links["wake_cycle"] = plan.vcs - 1, NEVER
    return links


def _channels(plan: Plan) -> Array:
    channels = _zeros(plan.slots.links * plan.vcs, records.CHANNEL)
    channels["credits"] = plan.router.input_buffer_packets
    return channels


def _send_cycles(plan: Plan) -> Array:
    cycles = _zeros(plan.slots.links * plan.vcs, np.int64)
    cycles[: plan.slots.first_injection_link * plan.vcs] = NEVER
    return cycles


def _interfaces(plan: Plan) -> Array:
    interfaces = _zeros(plan.fabric.endpoints, records.INTERFACE)
    interfaces["wake_cycle"] = NEVER
    interfaces["wake_cycle"][plan.endpoints] = np.repeat(plan.starts, np.diff(plan.first_ranks))
    return interfaces


def _ranks(plan: Plan) -> Array:
    ranks = _zeros(len(plan.endpoints), records.RANK)
    ranks["created_cycle"], ranks["instruction"] = -1, plan.program.starts
    ranks["alarm_cycle"] = NEVER
    return ranks


def _jobs(plan: Plan) -> Array:
    jobs = np.zeros(len(plan.jobs), records.JOB)
    jobs["running_ranks"] = np.diff(plan.first_ranks)
    return jobs


def _schedule_state(plan: Plan) -> dict[str, Array]:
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


# Scratch space


def _scratch(plan: Plan, model: Model, hop_tables: Mapping[str, Array], lane: Lane) -> Scratch:
    return Scratch(
        hop=_hop(plan, hop_tables),
        weights=_zeros(model.blocks * (model.all_classes + 2 + model.vcs) * BLOCK, lane),
        requests=_zeros(plan.fabric.radix * model.vcs + 1, records.REQUEST),
        best_tickets=np.full(plan.slots.ports * model.vcs, -1),
        busy=_zeros(plan.fabric.switches, np.int32),
        grants=np.empty(_head_slots(plan, model), records.GRANT),
        due=np.empty(3 * plan.slots.links * model.vcs, np.int64),
    )


def _hop(plan: Plan, tables: Mapping[str, Array]) -> Array:
    hop = _zeros(1, records.HOP)
    for name, value in hop_constants(plan).items():
        hop[name].flat[: np.size(value)] = value
    for name, table in tables.items():
        hop[name] = table.ctypes.data, *table.shape
    return hop
