"""Rates, delays and what a run reports of them. A kB takes a link for a microsecond."""

from collections import Counter
from itertools import count, islice, pairwise

import numpy as np
import pytest
from flow.runs import CYCLES_PER_US, US, job, line, microseconds, on, pause, phases, stream
from pytest import approx

from hxalloc import simulate

WINDOW = {"warmup": 10 * CYCLES_PER_US, "measure": 100 * CYCLES_PER_US}


def test_flows_share_a_link_equally():
    result = simulate(on(line(2, 3), *(stream(node, node + 3, 10) for node in range(3))))
    assert microseconds(result) == approx([30, 30, 30])
    assert (result.model, result.cycles, result.packets) == ("flow", 30 * CYCLES_PER_US, 30)
    assert (result.network_latency, result.latency_percentiles) == (None, {})


def test_each_direction_is_a_link_of_its_own():
    result = simulate(on(line(2, 2), stream(0, 2, 10), stream(3, 1, 20)))
    assert microseconds(result) == approx([10, 20])


def test_an_incast_shares_its_receivers_adapter():
    workload = {"kind": "pairs", "destinations": [0] * 5, "bytes": 10_000}
    assert microseconds(simulate(on(line(2, 5), job(range(5), workload)))) == approx([40])


def test_a_parking_lot():
    """Three share the second cable. On the first, the long one leaves two thirds to the fourth."""
    streams = stream(0, 8, 10), stream(4, 9, 10), stream(5, 10, 10), stream(1, 6, 10)
    result = simulate(on(line(3, 4), *streams))
    assert microseconds(result) == approx([30, 30, 30, 15])
    assert [each.mean_hops for each in result.jobs] == approx([2, 1, 1, 1])
    assert result.fairness == approx((3 + 2) ** 2 / (4 * (3 + 4)))


def test_rates_rise_as_others_end():
    """A third each until 30, a half each for 10 more kB until 50, and the last 20 kB alone."""
    streams = stream(0, 3, 10), stream(1, 4, 20), stream(2, 5, 40)
    assert microseconds(simulate(on(line(2, 3), *streams))) == approx([30, 50, 70])


@pytest.mark.parametrize("start", ["10 us", 10 * CYCLES_PER_US])
def test_a_late_job_counts_from_its_start(start):
    """The first has 10 us alone, 10 us at a half, and its last 15 kB alone."""
    result = simulate(on(line(2, 2), stream(0, 2, 30), stream(1, 3, 5, start=start)))
    assert microseconds(result) == approx([35, 10])


def test_parallel_cables_add_up():
    topology = {"sides": [2], "concentration": 3, "parallel_cables": 2}
    result = simulate(on(topology, *(stream(node, node + 3, 10) for node in range(3))))
    assert microseconds(result) == approx([15] * 3)


@pytest.mark.parametrize(("target", "links"), [(1, 2), (2, 3), (6, 5)])
def test_each_link_adds_its_delay(target, links):
    document = on(line(4, 2), stream(0, target, 10), hardware={"link_delay_ns": 300})
    assert microseconds(simulate(document)) == approx([10 + 0.3 * links])


def test_a_message_takes_the_wire_for_its_own_bytes():
    assert microseconds(simulate(on(line(2, 1), stream(0, 1, 0.125)))) == approx([0.125])


@pytest.mark.parametrize(("load", "taken"), [(0.2, 0.2), (0.5, 0.5), (0.9, 0.5)])
def test_noise_takes_its_load_or_its_fair_share(load, taken):
    result = simulate(on(line(2, 2), stream(0, 2, 40), stream(1, 3, load=load)))
    assert result.seconds == approx(40 * US / (1 - taken))
    noise = result.jobs[1]
    assert noise.accepted_load == approx(taken / 2)  # one of its two nodes sends
    assert noise.saturated == result.saturated == (load > taken)


@pytest.mark.parametrize(("load", "accepted"), [(0.3, 0.3), (0.9, 7 / 16)])
def test_uniform_traffic_saturates_at_the_bisection(load, accepted):
    """Four nodes send 4/7 of their load over one cable. Flows within a switch keep their 3/7."""
    noise = job(range(8), {"kind": "uniform", "load": load})
    result = simulate(on(line(2, 4), noise, window=WINDOW), links=True)
    assert result.accepted_load == approx(accepted * 4 / 7 + load * 3 / 7)
    assert result.links.utilization == approx([accepted * 16 / 7] * 2)
    assert result.saturated == (accepted < load) == any("saturated" in r for r in result.remarks)


def test_a_window_cuts_a_job_short_and_measures_after_its_warm_up():
    result = simulate(on(line(2, 2), stream(0, 2, 500), stream(1, 3, 15), window=WINDOW))
    assert [(each.finished, each.packets) for each in result.jobs] == [(False, 90), (True, 10)]
    assert microseconds(result) == approx([110, 30])


def test_link_loads_by_job():
    result = simulate(on(line(3, 2), stream(0, 4, 30), stream(1, 2, 10)), links=True)
    links = {(row["source"], row["target"]): row["by_job"] for row in result.links.hottest()}
    assert links == {(0, 1): approx([0.75, 0.25]), (1, 2): approx([0.75, 0])}


def test_the_timeline_shows_a_pause():
    """One of two nodes sends for 32 us, rests for 64, and sends for 32."""
    message = stream(0, 1, 32)["workload"]
    result = simulate(on(line(2, 1), job([0, 1], phases(message, pause(64), message))))
    assert result.timeline.interval == CYCLES_PER_US
    assert result.timeline.accepted_load == approx([0.5] * 32 + [0] * 64 + [0.5] * 32, abs=1e-6)


def test_each_ranks_waiting():
    def relay(pattern, rng):
        pattern.compute([0, 2], seconds=[5 * US, 1 * US])
        pattern.send(0, 1, bytes=10_000)
        pattern.receive(1, 0, bytes=10_000)
        pattern.compute(1, seconds=2 * US)

    (result,) = simulate(on(line(2, 2), job(range(3), relay))).jobs
    assert result.compute_seconds == approx([5 * US, 2 * US, 1 * US])
    assert result.wait_seconds == approx([10 * US, 15 * US, 0], abs=1e-15)
    assert result.slowest_rank == 1


# Static paths

TREE = {"kind": "fat-tree", "children": [2, 3], "parents": [2, 3], "concentration": 3}


def path(topology, source, target, routing, model, seed=1):
    document = on(topology, stream(source, target, 4), routing=routing, model=model, seed=seed)
    rows = simulate(document, links=True).links.hottest(None)
    following, switches = {row["source"]: row["target"] for row in rows}, [source // 3]
    while switches[-1] in following:
        switches.append(following.pop(switches[-1]))
    assert (following, switches[-1]) == ({}, target // 3)
    return switches


@pytest.mark.parametrize("target", range(6, 18))
def test_d_mod_k_climbs_by_the_targets_digits(target):
    fabric = simulate(on(TREE, stream(0, 1, 1))).machine
    switches = path(TREE, 0, target, "d-mod-k", "flow")
    assert switches == path(TREE, 0, target, "d-mod-k", "packet")
    for (here, above), digit in zip(
        pairwise(switches[:3]), (target % 2, target // 2 % 3), strict=True
    ):
        assert above == sorted(peer for peer in fabric.peers[here] if peer > here)[digit]
    assert len(switches) == 5


def test_ecmp_spreads_pairs_over_the_shortest_paths_alike_in_both_models():
    pairs = [
        (source, target, seed) for source in (0, 1) for target in (6, 7, 17) for seed in range(9)
    ]
    paths = [path(TREE, *pair, "ecmp", "flow", seed) for *pair, seed in pairs]
    assert paths == [path(TREE, *pair, "ecmp", "packet", seed) for *pair, seed in pairs]
    assert {len(each) for each in paths} == {5}
    assert len(Counter(each[2] for each in paths)) == 6  # every top switch
    assert len({each[2] for each in paths[::9]}) > 1 < len({each[2] for each in paths[:9]})


def test_d_mod_k_carries_a_shift_without_contention():
    tree = {"kind": "fat-tree", "children": [4], "parents": [4], "concentration": 4}
    shift = job(range(16), {"kind": "shift", "offset": 5, "bytes": 10_000})
    times = [simulate(on(tree, shift, routing=name)).seconds for name in ("d-mod-k", "dor")]
    assert np.divide(times, US) == approx([10, 40])


@pytest.mark.parametrize(("to_spine", "to_core"), [(2, 1), (1, 2), (2, 2)])
@pytest.mark.parametrize("offset", [4, 8])
def test_d_mod_k_uses_parallel_cables_both_ways_and_minds_no_short_leaf(to_spine, to_core, offset):
    """Two pods of two leaves with four endpoints each, without taper; and first a leaf with one."""
    spines, cores = 4 // to_spine, 2 * to_spine // to_core
    cables, ids = [(0, 5)], count(5 + 2 * spines)
    for spine in range(spines):
        for pod in range(2):
            cables += [(1 + 2 * pod + leaf, 5 + 2 * spine + pod) for leaf in range(2)] * to_spine
        for core in islice(ids, cores):
            cables += [(5 + 2 * spine + pod, core) for pod in range(2)] * to_core
    endpoints = [1, 4, 4, 4, 4] + [0] * (2 + cores) * spines
    tree = {"kind": "graph", "cables": cables, "endpoints": endpoints}
    shift = job(range(1, 17), {"kind": "shift", "offset": offset, "bytes": 10_000})
    assert simulate(on(tree, shift, routing="d-mod-k")).seconds / US == approx(10)
