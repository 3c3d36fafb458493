"""What never changes in a run."""

from functools import lru_cache
from math import log1p
from typing import NamedTuple

import numpy as np

from hxalloc._models.compiled.chance import draw
from hxalloc._models.packet.constants import BLOCK, CROSSBAR_TICKS
from hxalloc._models.packet.engine import records
from hxalloc._models.packet.engine.state import Model, Tables, reciprocal
from hxalloc._models.packet.engine.switches import WORD
from hxalloc._models.packet.layout.memory import Lane, unset, zeros
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._models.packet.slots import Slots
from hxalloc._network.hyperx import HyperX
from hxalloc._network.paths import NO_PEER
from hxalloc._network.routings import has_few_answers
from hxalloc._support.arrays import Array

_CHANNELS_IN_CACHE = 30_000
_MOST_QUESTIONS = 2048
"""Targets times sets of unaligned dimensions. With more, a routing's answers outgrow the cache."""
_SHORTEST_HORIZON = 256
"""In cycles. Every node is looked at once in each."""


def max_penalty(plan: PacketPlan, lane: Lane) -> int:
    """The largest penalty with which every weight fits in a lane."""
    return int(np.iinfo(lane).max) // 2 - 1 - plan.heaviest_occupancy


def build_model(
    plan: PacketPlan, routing_address: int, max_penalty: int, counts_links: bool, traces: bool
) -> Model:
    """Of the whole fabric as one region, with no room for heads yet."""
    router, slots, routing = plan.router, plan.slots, plan.channels.routing
    classes, network_blocks = len(plan.channels.classes[0]), slots.first_ejection_port // BLOCK
    all_classes, blocks = classes * len(plan.channels.classes), slots.ports // BLOCK
    group_bits = max(WORD // blocks, 1).bit_length() - 1
    dimensions = plan.fabric.dimensions if isinstance(plan.fabric, HyperX) else 0
    longest_wait = (router.packet_flits + router.link_delay + 2) * router.speedup + CROSSBAR_TICKS
    return Model(
        seed=plan.seed,
        flits=router.packet_flits,
        speedup=router.speedup,
        link_delay=router.link_delay,
        output_packets=router.output_buffer_packets,
        vcs=plan.vcs,
        classes=classes,
        all_classes=all_classes,
        switches=plan.fabric.switches,
        blocks=blocks,
        network_blocks=network_blocks,
        concentration=plan.fabric.concentration,
        dimensions=dimensions,
        first_injection_link=slots.first_injection_link,
        per_vcs=reciprocal(plan.vcs),
        per_ports=reciprocal(slots.ports),
        per_speedup=reciprocal(router.speedup),
        group_bits=group_bits,
        head_room=0,
        first_class_row=(blocks << group_bits) * plan.vcs * (all_classes != plan.vcs),
        offers_per_head=network_blocks * min(routing.classes_per_hop or classes, classes),
        max_penalty=max_penalty,
        horizon=max(_SHORTEST_HORIZON, 1 << longest_wait.bit_length()),
        warmup=plan.warmup,
        last_cycle=plan.last_cycle,
        routing=routing_address,
        recalls_answers=has_few_answers(routing)
        and plan.fabric.switches << dimensions <= _MOST_QUESTIONS,
        reads_occupancy=bool(routing.reads_occupancy),
        counts_links=bool(counts_links),
        traces=traces,
        looks_ahead=slots.links * plan.vcs > _CHANNELS_IN_CACHE,
        region=0,
        regions=1,
        first_switch=0,
        stop_switch=plan.fabric.switches,
    )


def build_tables(plan: PacketPlan, hop_tables: dict[str, Array], owners: Array) -> Tables:
    slots, fixed = plan.slots, _fabric_tables(plan.slots)
    classes = [vcs for one_set in plan.channels.classes for vcs in one_set]
    residents = np.bincount(plan.endpoints, minlength=plan.fabric.endpoints)
    endpoints = unset(len(residents), records.ENDPOINT)
    endpoints["switch"] = slots.peers[slots.first_injection_link :]
    endpoints["ranks"], endpoints["first_resident"] = residents, residents.cumsum() - residents
    tables = Tables(
        peers=slots.peers.view(),
        dimensions=slots.dimensions.view(),
        cabled=fixed.cabled,
        coordinates=fixed.coordinates,
        hops=hop_tables["_hops"].ravel(),
        columns=hop_tables["_columns"].ravel(),
        vc_classes=np.array([(vcs.start, vcs.stop) for vcs in classes], records.VC_CLASS),
        endpoints=endpoints,
        exit_shifts=fixed.exit_shifts,
        owners=owners,
        sims=zeros(int(owners[-1]) + 1, np.int64),
        nodes=np.flatnonzero(residents).astype(np.int32),
        residents=plan.endpoints.argsort(kind="stable").astype(np.int32),
        ranks=_rank_table(plan),
        rank_exits=fixed.exits[plan.endpoints[plan.program.addressees]],
        jobs=_job_table(plan),
        instructions=plan.program.instructions.view(),
        exchanges=plan.program.exchanges.view(),
        bursts=plan.program.bursts.view(),
        operations=plan.dependencies.operations.view(),
        first_edges=plan.dependencies.first_edges.view(),
        edges=plan.dependencies.edges.view(),
    )
    for table in tables:
        table.flags.writeable = table is tables.sims  # Numba refuses to compile a write
    return tables


class _FabricTables(NamedTuple):
    cabled: Array
    coordinates: Array
    exit_shifts: Array
    exits: Array


@lru_cache(maxsize=4)
def _fabric_tables(slots: Slots) -> _FabricTables:
    """The runs of a study share them."""
    fabric, switches = slots.fabric, np.arange(slots.fabric.switches)
    coordinates = zeros(fabric.switches * BLOCK, np.int16)
    if isinstance(fabric, HyperX):
        coordinates.reshape(-1, BLOCK)[:, : fabric.dimensions] = fabric.coordinates(switches)
    of_switches, of_endpoints = np.split(slots.peers, [slots.first_injection_link])
    cabled = np.packbits(of_switches != NO_PEER, bitorder="little").view("<u2")
    shifts = fabric.first_endpoints[switches] - switches * slots.ports - slots.first_ejection_port
    exits = np.arange(fabric.endpoints) - shifts[of_endpoints]
    return _FabricTables(cabled, coordinates, shifts.astype(np.int32), exits.astype(np.uint32))


def _rank_table(plan: PacketPlan) -> Array:
    table = zeros(len(plan.endpoints), records.HOME)
    table["endpoint"] = plan.endpoints
    table["key"] = draw.py_func(plan.seed, plan.streams)  # type: ignore[attr-defined]
    table["job"] = plan.rank_jobs
    return table


def _job_table(plan: PacketPlan) -> Array:
    jobs = np.zeros(len(plan.jobs), records.JOB_TERMS)
    chances = [(load or 1) / plan.router.packet_flits for load in plan.rank_loads]
    jobs["gap_scale"] = [1 / log1p(-max(chance, 1e-300)) if chance < 1 else 0 for chance in chances]
    jobs["endless"] = [load is not None for load in plan.loads]
    jobs["follows_schedule"] = [job.script.schedule is not None for job in plan.jobs]
    classes = len(plan.channels.classes[0])
    jobs["first_class"] = [plan.set_of(job) * classes for job in range(len(jobs))]
    return jobs
