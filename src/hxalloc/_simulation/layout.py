"""From a plan to the engine's arrays, as they stand at tick 0."""

from math import log1p
from typing import Any

import numpy as np

from hxalloc._errors import InputError
from hxalloc._simulation.engine import state
from hxalloc._simulation.engine.calendar import CHUNK, KINDS
from hxalloc._simulation.engine.heads import TIER
from hxalloc._simulation.engine.measures import LATENCY_BINS, TIMELINE_BINS
from hxalloc._simulation.engine.occupancy import GAUGES
from hxalloc._simulation.engine.state import CROSSBAR_TICKS, Array, Model, Sim
from hxalloc._simulation.plan import NEVER, Plan
from hxalloc._simulation.slots import BLOCK, NO_PEER

_CACHE_LINE = 64
_CHANNELS_IN_CACHE = 20_000
MAX_LINK_COUNTERS = 1 << 27


def _zeros(size: int, dtype: Any) -> Array:
    """Zeros that start on a cache line. Pages that are never touched take no memory."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    aligned: Array = raw[skip : skip + length].view(dtype)
    return aligned


def max_penalty(plan: Plan, lane: type[np.unsignedinteger[Any]]) -> int:
    """The largest penalty with which every weight fits in a lane."""
    return int(np.iinfo(lane).max) // 2 - 1 - plan.heaviest_occupancy


def build_sim(
    plan: Plan, routing_address: int, lane: type[np.unsignedinteger[Any]], count_links: bool
) -> Sim:
    model = _model(plan, routing_address, max_penalty(plan, lane), count_links)
    fabric, switches, jobs = plan.fabric, plan.machine.switches, len(plan.jobs)
    if count_links and fabric.first_injection_link * jobs > MAX_LINK_COUNTERS:
        raise InputError(
            f"{jobs:,} jobs on this machine are past the limit of {MAX_LINK_COUNTERS:,} link "
            "counters; use fewer jobs, or do without the links' utilisation"
        )
    blocks, channels = switches * model.blocks, fabric.links * model.vcs
    inputs = plan.machine.radix * model.vcs
    heads = -(-inputs // TIER) * model.tier_slots
    # A channel has at most one HEAD event and two stale wake-ups pending, and a CREDIT or
    # DELIVERY event for each packet time that fits in a link's delay.
    in_transit = model.link_delay * model.speedup // model.flits + 2
    events = channels * (3 + min(in_transit, plan.scenario.router.input_buffer_packets))
    events += plan.machine.endpoints * (in_transit + 2)
    chunks = events // (CHUNK - 1) + min(events, model.horizon * KINDS) + 2
    coordinates = _zeros(switches * BLOCK, np.int16)
    coordinates.reshape(switches, BLOCK)[:, : plan.machine.dimensions] = fabric.coordinates
    exists = fabric.peers[: fabric.first_injection_link] != NO_PEER
    classes = [vcs for one_set in plan.classes for vcs in one_set] + [range(model.vcs)]
    return Sim(
        model=model,
        clock=_clock(plan),
        coordinates=coordinates,
        cabled=np.packbits(exists, bitorder="little").view("<u2"),
        links=_links(plan),
        channels=_channels(plan),
        send_cycles=_send_cycles(plan),
        packets=_zeros(64 * len(plan.program.starts), state.PACKET),
        gauges=_zeros(blocks * model.vcs * GAUGES * BLOCK, lane),
        live_vcs=_zeros(blocks, np.int16),
        vc_classes=np.array([(vcs.start, vcs.stop) for vcs in classes], state.VC_CLASS),
        busy_bits=_zeros(switches // 32 + 1, np.int64),
        busy=_zeros(switches, np.int32),
        head_counts=_zeros(switches, np.int32),
        block_offers=_zeros(blocks, np.int32),
        heads=_zeros(heads, state.HEAD),
        offers=_zeros(heads * model.offers_per_head, state.OFFER),
        penalties=_zeros(heads * model.offers_per_head * BLOCK, lane),
        hop=_hop(plan),
        weights=_zeros(model.blocks * (model.all_classes + 2 + model.vcs) * BLOCK, lane),
        requests=_zeros(inputs + 1, state.REQUEST),
        best_tickets=np.full(fabric.ports * model.vcs, -1),
        grants=np.empty(heads, state.GRANT),
        bucket_tops=_zeros(model.horizon * KINDS, np.int64),
        chunks=np.empty(chunks * CHUNK, np.int64),
        due=np.empty(3 * channels, np.int64),
        instructions=plan.program.instructions.copy(),
        rank_endpoints=plan.endpoints.astype(np.int32),
        ranks=_ranks(plan),
        mailboxes=_zeros(plan.program.mailboxes, np.int64),
        jobs=_jobs(plan),
        latencies=_zeros(LATENCY_BINS * jobs, np.int64),
        timeline=_zeros(TIMELINE_BINS, np.int64),
        link_flits=_zeros(fabric.first_injection_link * jobs * count_links, np.int64),
    )


def with_more_packets(sim: Sim) -> Sim:
    packets = _zeros(2 * len(sim.packets), state.PACKET)
    packets.view(np.uint8)[: sim.packets.nbytes] = sim.packets.view(np.uint8)
    return sim._replace(packets=packets)


def _model(plan: Plan, routing_address: int, max_penalty: int, count_links: bool) -> Model:
    router, fabric, classes = plan.scenario.router, plan.fabric, len(plan.classes[0])
    network_blocks = fabric.first_ejection_port // BLOCK
    longest_wait = (router.packet_flits + router.link_delay + 2) * router.speedup + CROSSBAR_TICKS
    return Model(
        seed=plan.scenario.seed,
        flits=router.packet_flits,
        speedup=router.speedup,
        link_delay=router.link_delay,
        output_packets=router.output_buffer_packets,
        vcs=plan.vcs,
        classes=classes,
        all_classes=classes * len(plan.classes),
        concentration=plan.machine.concentration,
        blocks=fabric.ports // BLOCK,
        network_blocks=network_blocks,
        first_injection_link=fabric.first_injection_link,
        tier_slots=(plan.machine.switches | 1) * TIER,  # odd, or tiers would share cache sets
        offers_per_head=network_blocks * min(plan.routing.classes_per_hop or classes, classes),
        max_penalty=max_penalty,
        horizon=max(128, 1 << longest_wait.bit_length()),
        warmup=plan.warmup,
        last_cycle=plan.last_cycle,
        routing=routing_address,
        reads_occupancy=bool(plan.routing.reads_occupancy),
        counts_links=bool(count_links),
        looks_ahead=fabric.links * plan.vcs > _CHANNELS_IN_CACHE,
    )


def _clock(plan: Plan) -> Array:
    clock = np.zeros(1, state.CLOCK)
    clock["epoch"] = -CROSSBAR_TICKS
    # A packet counts when its tail arrives, so a shorter interval would show loads above 1.
    clock["timeline_shift"] = (plan.scenario.router.packet_flits - 1).bit_length()
    finite = [job for job, load in zip(plan.jobs, plan.loads, strict=True) if load is None]
    clock["open_jobs"] = sum(len(job.endpoints) > 0 for job in finite) if finite else -1
    return clock


def _links(plan: Plan) -> Array:
    fabric = plan.fabric
    links = _zeros(fabric.links, state.LINK)
    links["peer"], links["dimension"] = fabric.peers, fabric.dimensions
    links["last_vc"] = plan.vcs - 1
    links["wake_cycle"] = NEVER
    links["wake_cycle"][fabric.first_injection_link + plan.endpoints] = 0
    return links


def _channels(plan: Plan) -> Array:
    channels = _zeros(plan.fabric.links * plan.vcs, state.CHANNEL)
    channels["credits"] = plan.scenario.router.input_buffer_packets
    return channels


def _send_cycles(plan: Plan) -> Array:
    cycles = _zeros(plan.fabric.links * plan.vcs, np.int64)
    cycles[: plan.fabric.first_injection_link * plan.vcs] = NEVER
    return cycles


def _hop(plan: Plan) -> Array:
    hop, machine = _zeros(1, state.HOP), plan.machine
    hop["dimensions"], hop["switches"] = machine.dimensions, machine.switches
    hop["deroute_penalty"] = plan.scenario.router.deroute_penalty
    hop["max_deroutes"] = plan.max_deroutes
    hop["sides"][0, : machine.dimensions] = machine.sides
    hop["_strides"][0, : machine.dimensions] = machine.strides
    hop["_first_port"][0, : machine.dimensions] = plan.fabric.first_ports
    return hop


def _ranks(plan: Plan) -> Array:
    ranks, endpoints = _zeros(plan.machine.endpoints, state.RANK), plan.endpoints
    ranks["created_cycle"] = -1
    ranks["instruction"][endpoints] = plan.program.starts
    ranks["job"][endpoints] = np.arange(len(plan.jobs)).repeat(np.diff(plan.first_ranks))
    return ranks


def _jobs(plan: Plan) -> Array:
    jobs = np.zeros(len(plan.jobs), state.JOB)
    chances = [(load or 1) / plan.scenario.router.packet_flits for load in plan.loads]
    jobs["gap_scale"] = [1 / log1p(-max(chance, 1e-300)) if chance < 1 else 0 for chance in chances]
    jobs["endless"] = [load is not None for load in plan.loads]
    jobs["running_ranks"] = np.diff(plan.first_ranks)
    if plan.scenario.fabric_partitioning:
        jobs["first_class"] = np.arange(len(jobs)) * len(plan.classes[0])
    return jobs
