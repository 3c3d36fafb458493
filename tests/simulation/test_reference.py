"""The engine against the simulator that moves every flit.

Both draw their random numbers by tick and channel, so even random runs must match exactly:
every packet takes the same links and VCs in the same cycles.
"""

import csv
import re
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from network.fabrics import KINDS
from simulation.applications import random_application, random_host, random_schedule
from simulation.scenarios import (
    ON_ANY_FABRIC,
    WITHOUT_TABLES,
    on_a_random_fabric,
    random_scenario,
    scenario,
)

import hxalloc
from hxalloc._models.packet.reference import Reference
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._workloads.collectives import ALGORITHMS

UGAL = f"{Path(__file__).parents[2] / 'examples' / 'ugal.py'}:UGAL"


def run_reference(document):
    return Reference(plan_scenario(Scenario.parse(document))).run()


def traced(document):
    with TemporaryDirectory() as folder:
        result = hxalloc.simulate(document, trace=Path(folder, "trace.csv"))
        _, *rows = csv.reader(Path(folder, "trace.csv").read_text().splitlines())
    return result, [tuple(int(cell) if cell else None for cell in row) for row in rows]


def journeys(reference):
    """The rows of a trace."""
    slots = reference.slots
    for number, packet in enumerate(sorted(reference.injected, key=lambda p: (p.born, p.source))):
        for hop, (cycle, link, vc) in enumerate(packet.journey):
            here, port = divmod(link, slots.ports) if hop else (None, None)
            there = None if slots.peers[link] < 0 else slots.peers[link]
            way = here, None if there is None else port, there
            yield number, packet.job, packet.source, packet.target, hop, *way, vc, cycle


def assert_engine_matches(document):
    (result, rows), reference = traced(document), run_reference(document)
    assert sorted(rows, key=lambda row: (row[0], row[4])) == list(journeys(reference))
    assert [row[-1] for row in rows] == sorted(row[-1] for row in rows)
    assert result.cycles == reference.cycle
    machine = result.machine
    for index, job in enumerate(result.jobs):
        packets = [
            p for p in reference.delivered if p.job == index and p.delivered > reference.plan.warmup
        ]
        start = reference.plan.starts[index]
        assert job.cycles == max(reference.end_cycles.get(index, reference.cycle) - start, 0)
        assert job.packets == len(packets)
        if job.compute_seconds is not None:
            ranks, cycle = (
                reference.ranks[reference.plan.ranks_of(index)],
                reference.plan.units.cycle_seconds,
            )
            assert job.compute_seconds == [len(rank.computing_cycles) * cycle for rank in ranks]
            lives = np.add(job.compute_seconds, job.wait_seconds)
            assert lives == pytest.approx([(rank.end_cycle - start) * cycle for rank in ranks])
        if not packets:
            continue
        latencies = [p.delivered - p.born for p in packets]
        ends = machine.switch_of([(p.source, p.target) for p in packets]).T
        hops = np.array([p.hops for p in packets])
        assert job.network_latency == sum(latencies) / len(packets)
        first = reference.plan.warmup + reference.router.link_delay
        waits = [
            p.born - p.created for p in reference.injected if p.job == index and p.born >= first
        ]
        assert job.packet_latency == pytest.approx(job.network_latency + fmean(waits))
        assert job.mean_hops == hops.sum() / len(packets)
        assert job.derouted_share == (hops > machine.hops(*ends)).sum() / len(packets)
        for name, share in {"p50": 50, "p90": 90, "p99": 99, "max": 100}.items():
            exact = sorted(latencies)[-(-len(packets) * share // 100) - 1]
            assert job.latency_percentiles[name] == pytest.approx(exact, rel=1 / 128)


@pytest.mark.parametrize("routing", WITHOUT_TABLES)
@pytest.mark.parametrize("seed", range(8))
def test_random_machines_routers_and_workloads(routing, seed):
    assert_engine_matches(random_scenario(routing, seed, switches=9, packets=8, noise=True))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("routing", ON_ANY_FABRIC)
@pytest.mark.parametrize("seed", range(2))
def test_random_fabrics_of_every_kind(kind, routing, seed):
    document = on_a_random_fabric(kind, routing, seed, 12, packets=6, noise=True)
    assert_engine_matches({**document, "window": {"measure": 500}})


@pytest.mark.parametrize("seed", range(16))
def test_applications_with_several_ranks_a_node(seed, tmp_path):
    assert_engine_matches(random_application(seed, tmp_path))


@pytest.mark.parametrize("order", ["ascending", "mirrored"])
@pytest.mark.parametrize(
    "keys",
    [
        {"packets": 5},
        {"bytes": 9001, "group_size": 6},
        {"bytes": 1, "group_size": 4, "group_stride": 3},
    ],
)
def test_an_all_reduce_in_one_step_is_its_sends_and_receives(order, keys):
    """The reference is given those."""
    phases = [{"kind": "all-reduce", "order": order, **keys}, {"kind": "compute", "cycles": 9}]
    document = scenario({"kind": "phases", "phases": phases, "rounds": 2}, (2, 2), 2, 12)
    document["jobs"][0]["ranks_per_node"] = 2
    hardware = {"host": "ideal", "message_overhead_ns": 30}
    assert_engine_matches(document | {"hardware": hardware, "model": "packet"})


@pytest.mark.parametrize("eager_bytes", [0, 8192])
@pytest.mark.parametrize(
    ("kind", "algorithm"), [(kind, name) for kind in ALGORITHMS for name in ALGORITHMS[kind]]
)
def test_collectives_that_wait_for_their_partners(kind, algorithm, eager_bytes):
    workload = {"kind": kind, "algorithm": algorithm, "bytes": 700}
    document = scenario(workload, (2,), 2, 6, model="packet", router={"packet_flits": 2})
    document["jobs"][0]["ranks_per_node"] = 2
    host = random_host(Random(kind + algorithm)) | {"eager_bytes": eager_bytes}
    assert_engine_matches(document | {"hardware": {"packet_bytes": 256, **host}})


@pytest.mark.parametrize("seed", range(4))
def test_d_mod_k(seed):
    document = on_a_random_fabric("fat-tree", "d-mod-k", seed, 12, packets=6, noise=True)
    assert_engine_matches({**document, "window": {"measure": 500}})


@pytest.mark.parametrize("seed", range(24))
def test_random_schedules(seed, tmp_path):
    document = random_application(seed, tmp_path)
    job = document["jobs"][0]
    job["workload"] = {"kind": "goal", "file": random_schedule(seed, job["ranks"], tmp_path)}
    assert_engine_matches(document)


@pytest.mark.parametrize("routing", [*WITHOUT_TABLES, UGAL], ids=[*WITHOUT_TABLES, "example"])
def test_saturation_with_the_default_router(routing):
    workload = {"kind": "switch-permutation", "load": 1.0}
    window = {"warmup": 100, "measure": 300}
    assert_engine_matches(scenario(workload, (3, 3), 3, routing=routing, window=window))


@pytest.mark.parametrize(("sides", "concentration"), [((19,), 2), ((2,), 18), ((2, 15), 1)])
def test_ports_that_span_several_blocks(sides, concentration):
    router = {"packet_flits": 4, "deroute_penalty": 4}
    workload = {"kind": "switch-permutation", "packets": 12}
    assert_engine_matches(scenario(workload, sides, concentration, router=router))


def test_a_run_longer_than_the_lanes_can_count():
    phases = [{"kind": "all-to-all", "rounds": 3}, {"kind": "compute", "cycles": 600}]
    workload = {"kind": "phases", "phases": phases, "rounds": 6}
    assert_engine_matches(scenario(workload, (2,), 2, router={"speedup": 16}))


def test_weights_too_large_for_narrow_lanes():
    workload = {"kind": "switch-permutation", "packets": 20}
    assert_engine_matches(scenario(workload, (3,), 3, router={"deroute_penalty": 10**6}))


def test_a_trace_longer_than_the_engines_buffer(monkeypatch):
    monkeypatch.setattr("hxalloc._models.packet.layout.state._DEPARTURES_PER_FLUSH", 5)
    assert_engine_matches(scenario({"kind": "uniform", "packets": 9}, (2, 2), 2))


def test_the_reference_notices_a_lost_credit(monkeypatch):
    monkeypatch.setattr(Reference, "return_credit", lambda _, c: setattr(c, "under_way", 0))
    with pytest.raises(AssertionError, match="credit was lost"):
        run_reference(scenario({"kind": "all-to-all"}, (2,), 1))


def test_independent_seeds_agree_on_average():
    document = scenario({"kind": "uniform", "packets": 12}, (2, 2), 3)
    ours = fmean(hxalloc.simulate(document, seed=seed).cycles for seed in range(100, 300))
    theirs = fmean(run_reference({**document, "seed": seed}).cycle for seed in range(12))
    assert ours == pytest.approx(theirs, rel=0.06)


def test_the_worked_example_in_the_docs(monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "engine.md").read_text()
    rows = [list(map(int, row)) for row in re.findall(r"^" + r"\| (\d+) " * 5 + r"\|$", page, re.M)]
    seen, allocate = {}, Reference.allocate

    def watching(reference):
        seen[reference.tick] = reference.occupancy(*reference.links[1].channels)
        allocate(reference)

    monkeypatch.setattr(Reference, "allocate", watching)
    run_reference(scenario({"kind": "pairs", "destinations": [1, 1], "packets": 1}, (2,), 1))
    assert len(rows) == 7
    for tick, held, rising, falling, occupancy in rows:
        assert held - rising + falling == occupancy == seen[tick]
