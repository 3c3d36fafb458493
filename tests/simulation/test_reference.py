"""The engine against the simulator that moves every flit.

Both draw their random numbers by tick and channel, so even random runs must match exactly.
"""

from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from simulation.scenarios import random_scenario, scenario

import hxalloc
from hxalloc._network.routings import ROUTINGS
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._simulation.reference import Reference

UGAL = f"{Path(__file__).parents[2] / 'examples' / 'ugal.py'}:UGAL"


def run_reference(document):
    return Reference(plan_scenario(Scenario.parse(document))).run()


def assert_engine_matches(document):
    result, reference = hxalloc.simulate(document), run_reference(document)
    assert result.cycles == reference.cycle
    machine = result.machine
    for index, job in enumerate(result.jobs):
        packets = [
            p for p in reference.delivered if p.job == index and p.delivered > reference.plan.warmup
        ]
        assert job.cycles == reference.end_cycles.get(index, reference.cycle)
        assert job.packets == len(packets)
        if not packets:
            continue
        latencies = [p.delivered - p.born for p in packets]
        ends = np.array([(p.source, p.target) for p in packets]).T // machine.concentration
        hops = np.array([p.hops for p in packets])
        assert job.network_latency == sum(latencies) / len(packets)
        assert job.mean_hops == hops.sum() / len(packets)
        assert job.derouted_share == (hops > machine.distance(*ends)).sum() / len(packets)
        for name, share in {"p50": 50, "p90": 90, "p99": 99, "max": 100}.items():
            exact = sorted(latencies)[-(-len(packets) * share // 100) - 1]
            assert job.latency_percentiles[name] == pytest.approx(exact, rel=1 / 128)


@pytest.mark.parametrize("routing", ROUTINGS)
@pytest.mark.parametrize("seed", range(8))
def test_random_machines_routers_and_workloads(routing, seed):
    assert_engine_matches(random_scenario(routing, seed, switches=9, packets=8, noise=True))


@pytest.mark.parametrize("routing", [*ROUTINGS, UGAL], ids=[*ROUTINGS, "ugal"])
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


def test_independent_seeds_agree_on_average():
    document = scenario({"kind": "uniform", "packets": 12}, (2, 2), 3)
    ours = fmean(hxalloc.simulate(document, seed=seed).cycles for seed in range(100, 300))
    theirs = fmean(run_reference({**document, "seed": seed}).cycle for seed in range(12))
    assert ours == pytest.approx(theirs, rel=0.06)
