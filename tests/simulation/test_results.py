"""Figures that can be worked out by hand."""

import json

import pytest
from simulation.scenarios import scenario

import hxalloc


def stream(source, target, packets=1, **keys):
    workload = {"kind": "pairs", "destinations": [1, 1], "packets": packets}
    job = {"endpoints": [source, target], "workload": workload}
    return {"topology": {"sides": [8, 8]}, "jobs": [job], **keys}


@pytest.mark.parametrize(
    ("target", "router", "latency"),
    [
        (72, {}, 21),
        (8, {}, 19),
        (1, {}, 17),
        (72, {"packet_flits": 4}, 9),
        (72, {"link_delay": 10}, 48),
        (72, {"speedup": 1}, 24),
    ],
)
def test_latency_of_an_idle_network(target, router, latency):
    result = hxalloc.simulate(stream(0, target, router=router))
    assert result.network_latency == latency
    assert result.cycles == latency + router.get("link_delay", 1)


def test_a_stream_fills_its_links():
    result = hxalloc.simulate(stream(0, 72, 100, routing="dor"), links=True)
    assert result.cycles == 99 * 16 + 22
    hottest = result.links.hottest()
    assert [(link["source"], link["target"]) for link in hottest] == [
        ([0, 0], [0, 1]),
        ([0, 1], [1, 1]),
    ]
    assert hottest[0]["by_job"] == [1600 / result.cycles]


def test_small_buffers_wait_for_the_credit_round_trip():
    router = {"input_buffer_packets": 1, "virtual_channels": 1, "link_delay": 20}
    lengths = [
        hxalloc.simulate(stream(0, 1, n, routing="dor", router=router)).cycles for n in (1, 2)
    ]
    assert lengths[1] - lengths[0] == 20 + 15 + 20


def test_links_are_split_by_job_and_never_more_than_full():
    document = scenario({"kind": "uniform", "packets": 50}, ranks=16, strategy="full-spread")
    document["jobs"].append({"strategy": "rest", "workload": {"kind": "permutation", "load": 1}})
    result = hxalloc.simulate({**document, "routing": "dor"}, links=True)
    job = result.jobs[0]
    assert result.links.by_job[:, 0].sum() * result.cycles == pytest.approx(
        job.packets * job.mean_hops * 16
    )
    assert 0.95 < result.links.utilization.max() <= 1


@pytest.mark.parametrize(("load", "saturated"), [(0.01, False), (0.2, False), (0.4, True)])
def test_saturation_is_reported(load, saturated):
    workload = {"kind": "switch-permutation", "load": load}
    window = {"warmup": 2000, "measure": 4000}
    result = hxalloc.simulate(scenario(workload, routing="dor", window=window))
    assert result.cycles == 6000
    assert result.saturated == saturated == bool(result.remarks)
    assert result.accepted_load == pytest.approx(min(load, 0.25), abs=0.01)


def test_the_timeline_adds_up_to_the_packets():
    result = hxalloc.simulate(scenario({"kind": "uniform", "load": 0.5}, window={"measure": 4096}))
    loads = result.timeline.accepted_load
    assert len(loads) * result.timeline.interval == 4096
    assert sum(loads) / len(loads) == pytest.approx(result.accepted_load)
    assert loads[0] < loads[-1] / 2


def test_the_slowest_rank_is_named():
    def one_straggler(pattern, rng):
        pattern.compute(range(pattern.ranks), 10)
        pattern.compute(5, 10**12)
        pattern.send(5, 6)

    result = hxalloc.simulate(scenario(one_straggler, ranks=8))
    assert result.jobs[0].slowest_rank == 5
    assert result.cycles == 10 + 10**12 + 18


def test_a_receive_waits_for_its_own_message():
    def relay(pattern, rng):
        pattern.send(2, 1, tag=7)
        pattern.compute(0, 100)
        pattern.send(0, 1)
        pattern.receive(1, 0)
        pattern.send(1, 2)

    assert hxalloc.simulate(scenario(relay, ranks=3)).cycles == 100 + 18 + 18


def test_a_window_cuts_a_finite_job_short():
    result = hxalloc.simulate(stream(0, 72, 1000, window={"measure": 500}))
    assert (result.cycles, result.jobs[0].finished) == (500, False)
    assert "had not finished" in result.remarks[0]


def test_jobs_that_send_nothing():
    document = scenario({"kind": "all-to-all"}, (1,), 1)
    document["jobs"].append({"strategy": "rest", "workload": {"kind": "uniform", "load": 1}})
    result = hxalloc.simulate(document, links=True)
    assert (result.cycles, result.packets, result.network_latency) == (0, 0, None)
    assert json.dumps(result.to_dict(), allow_nan=False)
    assert list(result.to_frame().index) == ["row", "rest"]


def test_a_seed_gives_the_same_result_in_any_process(cli, tmp_path):
    document = scenario({"kind": "uniform", "packets": 30}, ranks=40, strategy="random-endpoint")
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps(document))
    printed = json.loads(cli("simulate", path, "--json", "--seed", 9).stdout)
    assert printed == hxalloc.simulate(document, seed=9).to_dict()
    assert printed["network_latency"] != hxalloc.simulate(document, seed=10).network_latency


def test_the_command_prints_jobs_and_links(cli, tmp_path):
    document = stream(0, 72, 100, routing="dor")
    document["jobs"][0]["name"] = "[red]mine\x1b[2J"
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps(document))
    printed = cli("simulate", path, "--links").stdout
    assert "[red]mine\\x1b[2J" in printed
    assert "1,606" in printed
    assert "(0, 0) -> (0, 1)" in printed


def test_the_timeline_of_a_short_run_stays_within_the_links_capacity():
    result = hxalloc.simulate(scenario({"kind": "all-to-all"}, (3, 3), 2))
    assert 0.3 < max(result.timeline.accepted_load) <= 1
