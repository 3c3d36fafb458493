"""Figures that can be worked out by hand."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation.scenarios import scenario

import hxalloc

DATA = Path(__file__).parents[1] / "data"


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
    assert loads[0] < result.accepted_load / 2  # the network starts empty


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


def test_the_timeline_counts_each_flit_in_the_cycle_of_its_arrival():
    # The first tail arrives in cycle 22, so ten flits come in the first sixteen cycles.
    timeline = hxalloc.simulate(stream(0, 72, 100, routing="dor")).timeline
    assert timeline.interval == 16
    assert [load * 16 * 512 for load in timeline.accepted_load] == [10] + [16] * 99


def test_a_run_that_ends_just_inside_its_window_says_so():
    result = hxalloc.simulate(DATA / "load-above-1.toml")
    assert result.jobs[0].accepted_load == 1
    assert "The run ended 10 cycles into its window" in result.remarks[0]


def test_the_timeline_of_long_packets_stays_within_the_links_capacity():
    result = hxalloc.simulate(DATA / "timeline-above-1.json")
    assert max(result.timeline.accepted_load) == 1 > min(result.timeline.accepted_load)


@given(
    flits=st.sampled_from([1, 3, 7, 17, 33, 125]),
    speedup=st.integers(1, 3),
    window=st.fixed_dictionaries({"warmup": st.integers(0, 400), "measure": st.integers(1, 150)}),
    packets=st.integers(1, 12),
    start=st.integers(0, 200),
    routing=st.sampled_from(["dor", "omni-war"]),
)
def test_no_load_or_utilisation_exceeds_one(flits, speedup, window, packets, start, routing):
    router = {"packet_flits": flits, "speedup": speedup}
    workload = {"kind": "all-to-all", "rounds": packets}
    document = scenario(workload, (3,), 2, 3, router=router, window=window, routing=routing)
    document["jobs"][0]["start"] = start
    document["jobs"].append({"strategy": "rest", "workload": {"kind": "permutation", "load": 1}})
    result = hxalloc.simulate(document, links=True)
    loads = [each.accepted_load for each in (result, *result.jobs)]
    shares = [*loads, *result.timeline.accepted_load, *result.links.utilization]
    assert all(0 <= share <= 1 + 1e-12 for share in shares)


@pytest.mark.parametrize(("start", "cycle"), [(500, 500), ("500", 500), ("5.12 us", 1000)])
def test_a_job_counts_its_time_from_its_start(start, cycle):
    document = stream(0, 72)
    document["jobs"][0]["start"] = start
    result = hxalloc.simulate(document)
    assert (result.cycles, result.jobs[0].start, result.jobs[0].cycles) == (cycle + 22, cycle, 22)
    assert (result.seconds is not None) == (start == "5.12 us")


def test_a_job_that_starts_after_the_window_says_so():
    document = stream(0, 72, window={"measure": 100})
    document["jobs"][0]["start"] = 500
    result = hxalloc.simulate(document)
    assert (result.packets, result.jobs[0].finished) == (0, False)
    assert result.remarks == ["Job 'job 0' had not started when the run ended."]


def test_packet_latency_adds_the_wait_at_the_source():
    # The five packets of a message are created together, and leave 16 cycles apart.
    result = hxalloc.simulate(stream(0, 72, 5, routing="dor"))
    assert (result.network_latency, result.packet_latency) == (21, 1 + 2 * 16 + 21)


def test_packet_latency_grows_without_bound_past_saturation():
    workload = {"kind": "switch-permutation", "load": 0.6}
    short, long = (
        hxalloc.simulate(scenario(workload, routing="dor", window={"warmup": n, "measure": 1000}))
        for n in (8000, 24000)
    )
    assert long.network_latency == pytest.approx(short.network_latency, rel=0.1)
    assert long.packet_latency > 2 * short.packet_latency > 4 * short.network_latency


@pytest.mark.parametrize(
    ("destinations", "rates"), [([1, 0, 3, 2], [1] * 4), ([2, 2, 3, 3], [1, 1, 2])]
)
def test_fairness_is_jains_index_over_the_senders(destinations, rates):
    workload = {"kind": "pairs", "destinations": destinations, "load": 1}
    result = hxalloc.simulate(
        scenario(workload, ranks=4, window={"warmup": 4000, "measure": 40_000})
    )
    index = sum(rates) ** 2 / len(rates) / sum(rate**2 for rate in rates)
    assert result.fairness == result.jobs[0].fairness == pytest.approx(index, abs=0.005)
