"""What must hold in any run. `test_bounds.py` runs this file again with checked indices."""

import numpy as np
import pytest
from network.fabrics import KINDS
from simulation.applications import random_application, random_schedule
from simulation.scenarios import (
    ON_ANY_FABRIC,
    WITHOUT_TABLES,
    on_a_random_fabric,
    random_scenario,
    scenario,
)

from hxalloc._models.packet.constants import BLOCK
from hxalloc._models.packet.driver import drive
from hxalloc._models.packet.engine.occupancy import GAUGES, HELD
from hxalloc._models.packet.engine.state import DUMMY_SPACING
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario

ADVERSARIES = ["switch-permutation", "permutation", "uniform"]


def assert_drains(document):
    plan = plan_scenario(Scenario.parse(document))
    sim = drive(plan, links=True)
    # Each rank's packets arrived once each,
    assert sim.state.tallies["delivered"].tolist() == plan.sent.packets.tolist()
    # every packet record is back on the free list, once,
    free, packet = [], sim.state.clock["free_packet"][0]
    while packet and len(free) < len(sim.state.packets):
        free.append(packet)
        packet = sim.state.packets["next"][packet]
    clock = sim.state.clock[0]
    used = clock["packet_room"] - (clock["last_packet"] - clock["fresh_packet"])
    assert len(free) == len(set(free)) == used
    # and all credits came back.
    assert (sim.state.channels["credits"] == plan.router.input_buffer_packets).all()
    assert not sim.state.channels["sent"].any()
    assert not sim.state.channels["queued"].any()
    vcs, switches = sim.model.vcs, sim.model.switches
    gauges = sim.state.gauges[: sim.model.first_injection_link * vcs * GAUGES].reshape(switches, -1)
    ports, exits = np.split(gauges, [plan.slots.first_ejection_port * vcs * GAUGES], axis=1)
    assert not ports.reshape(-1, GAUGES, BLOCK)[:, HELD].any()
    assert not exits.reshape(-1, GAUGES, vcs)[:, HELD].any()
    assert not sim.state.block_offers.any()
    assert not sim.state.head_counts.any()
    assert not sim.state.mailboxes.any()
    crossed = sim.state.jobs["hops"] + 2 * sim.state.jobs["packets"]
    assert sim.state.link_flits.sum() == crossed.sum() * sim.model.flits
    return plan, sim


@pytest.mark.parametrize("routing", WITHOUT_TABLES)
@pytest.mark.parametrize("seed", range(6))
def test_any_workload_drains(routing, seed):
    assert_drains(random_scenario(routing, seed, switches=60, packets=40, noise=False))


@pytest.mark.parametrize("routing", WITHOUT_TABLES)
@pytest.mark.parametrize("seed", range(12))
def test_saturating_adversarial_traffic_drains_within_the_hop_limit(routing, seed):
    document = random_scenario(routing, 100 + seed, switches=100, packets=1, noise=False)
    workload = {"kind": ADVERSARIES[seed % 3], "packets": 60}
    document["jobs"] = [{"strategy": "rest", "workload": workload}]
    document["topology"]["concentration"] = 8
    plan, sim = assert_drains(document)
    q, deroutes = plan.fabric.dimensions, plan.channels.max_deroutes
    limits = {"min": q, "dor": q, "omni-war": q + deroutes, "dal": q + min(q, deroutes)}
    # A freed record still holds its last packet.
    used = sim.state.packets[DUMMY_SPACING : sim.state.clock["fresh_packet"][0]]
    assert used["hops"].max() <= limits.get(routing, 2 * q)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("routing", ON_ANY_FABRIC)
@pytest.mark.parametrize("seed", range(5))
def test_saturating_traffic_drains_on_any_damaged_fabric(kind, routing, seed):
    document = on_a_random_fabric(kind, routing, seed, switches=80, packets=1, noise=False)
    document["jobs"] = [
        {"strategy": "rest", "workload": {"kind": ADVERSARIES[1 + seed % 2], "packets": 100}}
    ]
    assert_drains(document)


@pytest.mark.parametrize("routing", WITHOUT_TABLES)
def test_every_routing_drains_a_hyperx_that_has_lost_some_parallel_cables(routing):
    topology = {"sides": [3, 4], "parallel_cables": 2, "failed_cables": [[0, 1], [0, 4], [5, 6]]}
    document = scenario({"kind": "switch-permutation", "packets": 60}, (3, 4), 8, routing=routing)
    assert_drains({**document, "topology": {**topology, "concentration": 8}})


def test_a_machine_large_enough_to_prefetch():
    _, sim = assert_drains(scenario({"kind": "uniform", "packets": 10}, (9, 17), 17))
    assert sim.model.looks_ahead


def test_more_packets_than_the_first_pool_holds():
    workload = {"kind": "pairs", "destinations": [1] * 16, "packets": 300}
    router = {"input_buffer_packets": 100}
    _, sim = assert_drains(scenario(workload, (2, 2), 4, router=router))
    assert sim.state.clock["fresh_packet"][0] > 64 * 16


def test_long_links_keep_many_events_pending():
    router = {"packet_flits": 1, "link_delay": 500, "input_buffer_packets": 1000, "speedup": 3}
    assert_drains(scenario({"kind": "uniform", "packets": 3000}, (2, 2), 2, router=router))


def test_memory_does_not_grow_with_rounds():
    def footprint(rounds):
        _, sim = assert_drains(scenario({"kind": "all-to-all", "rounds": rounds}, (2, 2), 2))
        return sum(array.nbytes for part in sim[1:] for array in part)

    assert footprint(5000) == footprint(50)


@pytest.mark.parametrize("seed", range(6))
def test_applications_end_on_any_threads_with_the_least_room(seed, tmp_path, monkeypatch):
    for name in ("_FIRST_PACKETS", "_FIRST_OFFERS"):
        monkeypatch.setattr(f"hxalloc._models.packet.layout.room.{name}", 1)
    document, threads = random_application(seed, tmp_path), 3
    if seed % 2:
        job, threads = document["jobs"][0], 1
        job["workload"] = {"kind": "goal", "file": random_schedule(seed, job["ranks"], tmp_path)}
    job = drive(plan_scenario(Scenario.parse(document)), threads=threads).state.jobs[0]
    assert (job["running_ranks"], job["injected"]) == (0, job["delivered"])
