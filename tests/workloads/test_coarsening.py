"""Runs past their budget of packets."""

import json

import pytest
from simulation.scenarios import scenario

import hxalloc
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._workloads.exchanges import spelt_out

RING = {"kind": "ring-all-reduce", "bytes": "9 MB"}


def exchange(packets):
    return {"kind": "all-to-all", "bytes": packets * 2048}


def step_of(*phases):
    return {"kind": "phases", "phases": phases, "rounds": 2}


@pytest.mark.parametrize(
    "workload",
    [
        RING,
        {"kind": "broadcast", "bytes": "9 MB"},
        exchange(4096),
        step_of({"kind": "compute", "seconds": "300 us"}, {"kind": "pipeline", "bytes": "9 MB"}),
    ],
    ids=lambda workload: workload["kind"],
)
def test_a_coarse_run_is_close_to_the_exact_one_and_says_what_it_is(workload):
    document = scenario(workload, ranks=8, routing="dor", packet_budget=20_000)
    coarse, exact = hxalloc.simulate(document), hxalloc.simulate(document, exact=True)
    assert (coarse.coarsening > 1, exact.coarsening, exact.remarks) == (True, 1, [])
    for figure in ("seconds", "cycles", "packets"):
        assert getattr(coarse, figure) == pytest.approx(getattr(exact, figure), rel=0.05)
    (remark,) = coarse.remarks
    assert f"coarser by a factor of {coarse.coarsening}:" in remark
    assert (coarse.network_latency, coarse.latency_percentiles) == (None, {})


@pytest.mark.parametrize("ranks", [2, 3, 4, 21])
@pytest.mark.parametrize("budget", [200, 2000])
def test_a_coarse_all_reduce_in_one_step_is_its_sends_and_receives(ranks, budget, monkeypatch):
    workload = step_of(
        {"kind": "all-reduce", "bytes": "19 MB"},
        {"kind": "broadcast", "bytes": "3 MB", "group_size": 2},
    )
    document = scenario(workload, ranks=ranks, packet_budget=budget)
    compact = hxalloc.simulate(document)
    steps = hxalloc.Pattern._steps
    monkeypatch.setattr(hxalloc.Pattern, "_steps", lambda pattern: spelt_out(steps(pattern)))
    assert compact.coarsening > 1
    assert hxalloc.simulate(document) == compact


def test_each_way_to_demand_the_exact_run(cli, tmp_path):
    document = scenario(RING, ranks=2, packet_budget=1000)
    (tmp_path / "ring.json").write_text(json.dumps(document))
    printed = json.loads(cli("simulate", tmp_path / "ring.json", "--exact", "--json").stdout)
    assert (printed["coarsening"], printed["packets"]) == (1, 4 * 2198)
    assert hxalloc.simulate(document | {"exact": True}).to_dict() == printed
    assert hxalloc.simulate(document | {"packet_budget": 9000}).to_dict() == printed
    assert hxalloc.simulate(document, trace=tmp_path / "trace.csv").to_dict() == printed


def test_a_scenario_in_packets_and_cycles_is_never_coarse():
    workload = {"kind": "broadcast", "packets": 5000}
    result = hxalloc.simulate(scenario(workload, ranks=2, packet_budget=10))
    assert (result.coarsening, result.remarks) == (1, [])


@pytest.mark.parametrize(("budget", "is_rough"), [(4000, False), (400, True)])
def test_messages_that_take_turns_stay_long_or_the_estimate_is_called_rough(budget, is_rough):
    result = hxalloc.simulate(scenario(exchange(4096), ranks=4, packet_budget=budget))
    assert (result.coarsening > 4) == is_rough == ("rough" in " ".join(result.remarks))


def test_computation_does_not_excuse_short_messages_that_take_turns():
    workload = step_of({"kind": "compute", "seconds": "100 us"}, exchange(32))
    assert hxalloc.simulate(scenario(workload, ranks=8, packet_budget=2000)).coarsening == 1


def test_a_run_that_cannot_be_made_coarse_says_so():
    workload = {"kind": "stencil", "bytes": 8, "rounds": 1000, "wait": True}
    result = hxalloc.simulate(scenario(workload, ranks=2, packet_budget=100))
    assert (result.coarsening, result.packets) == (1, 2000)
    assert "about 2,000 packets, far past its budget of 100" in result.remarks[0]


def test_a_receive_that_cuts_across_messages_keeps_the_run_exact():
    def halves(pattern, rng):
        pattern.send(0, 1, bytes=4001 * 2048)
        pattern.receive(1, 0, packets=[2001, 2000])

    assert hxalloc.simulate(scenario(halves, ranks=2, packet_budget=100)).coarsening == 1


def test_a_gibibyte_round_a_ring_of_512_nodes_comes_down_to_millions_of_packets():
    document = scenario({"kind": "ring-all-reduce", "bytes": "1 GiB"}, (8, 8), 8)
    assert plan_scenario(Scenario.parse(document)).expected_packets() < 10**7
