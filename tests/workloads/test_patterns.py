from itertools import combinations, product
from statistics import fmean

import numpy as np
import pytest
from simulation.scenarios import scenario
from workloads.jobs import messages, packets_by_sender, plan_of

import hxalloc
from hxalloc._metrics.volume import dilation
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._workloads.volumes import Volumes


def test_all_to_all_goes_round_the_ranks():
    sent = packets_by_sender({"kind": "all-to-all", "rounds": 2}, 4)
    assert [packet.target for packet in sent[2]] == [3, 0, 1, 3, 0, 1]


def test_uniform_reaches_every_other_rank():
    sent = packets_by_sender({"kind": "uniform", "packets": 60}, 5)
    assert {packet.target for packet in sent[3]} == {0, 1, 2, 4}


def test_a_large_all_to_all_is_one_step_a_rank():
    plan = plan_of({"kind": "all-to-all", "rounds": 1000}, 4096, sides=(16, 16), concentration=16)
    assert len(plan.program.instructions) == 3 * 4096  # with its loop and its end
    assert plan.sent.packets.sum() == 4096 * 4095 * 1000


@pytest.mark.parametrize("ranks", [2, 3, 11, 64])
def test_permutations_have_no_fixed_point(ranks):
    partners = [sends[0][0] for sends in messages({"kind": "permutation", "packets": 1}, ranks)]
    assert sorted(partners) == list(range(ranks))


def test_switch_permutation_keeps_offsets_and_leaves_an_incomplete_group_silent():
    sends = messages({"kind": "switch-permutation", "packets": 3}, 10)
    assert sends == [[((rank + 4) % 8, 3)] for rank in range(8)] + [[], []]


def test_involution_leaves_the_odd_one_out():
    sends = messages({"kind": "involution", "packets": 1}, 7)
    partners = {rank: sent[0][0] for rank, sent in enumerate(sends) if sent}
    assert len(partners) == 6
    assert all(partners[partner] == rank for rank, partner in partners.items())


@pytest.mark.parametrize(
    ("keys", "rank", "neighbours"),
    [
        ({}, 5, [4, 1, 9, 6]),
        ({}, 0, [4, 1]),
        ({"periodic": True}, 0, [3, 8, 4, 1]),
        ({"neighborhood": "moore"}, 5, [0, 4, 8, 1, 9, 2, 6, 10]),
        ({"grid": [12]}, 5, [4, 6]),
        ({"grid": [2, 2, 3]}, 4, [3, 1, 10, 5]),
        ({"dimensions": 3}, 4, [3, 1, 10, 5]),
        ({"grid": [12, 1], "periodic": True, "rounds": 2}, 0, [11, 1, 11, 1]),
    ],
)
def test_stencil_neighbours_ascend_in_dx_then_dy(keys, rank, neighbours):
    sends = messages({"kind": "stencil", "packets": 2, **keys}, 12)
    assert sends[rank] == [(neighbour, 2) for neighbour in neighbours]


@pytest.mark.parametrize("grid", [[5], [3, 4], [2, 3, 4], [3, 2, 2, 3]])
@pytest.mark.parametrize(("neighborhood", "norm"), [("von-neumann", sum), ("moore", max)])
def test_a_stencil_of_any_dimension_sends_to_the_ranks_at_distance_one(grid, neighborhood, norm):
    places = list(product(*map(range, grid)))
    workload = {"kind": "stencil", "grid": grid, "neighborhood": neighborhood, "bytes": 4097}
    for here, sends in zip(places, messages(workload, len(places)), strict=True):
        distances = [norm(np.abs(np.subtract(here, there))) for there in places]
        assert sorted(sends) == [(rank, 3) for rank, far in enumerate(distances) if far == 1]


@pytest.mark.parametrize(("wait", "cycles"), [(False, 5 * 16 + 2), (True, 5 * 18)])
def test_a_stencil_may_wait_for_its_neighbours_each_round(wait, cycles):
    workload = {"kind": "stencil", "rounds": 5, "wait": wait}
    assert hxalloc.simulate(scenario(workload, ranks=2)).cycles == cycles


@pytest.mark.parametrize("kind", ["all-gather", "reduce-scatter"])
def test_half_an_all_reduce_goes_round_once(kind):
    workload = {"kind": kind, "packets": 8}
    assert messages(workload, 4) == [[((rank + 1) % 4, 2)] * 3 for rank in range(4)]
    assert hxalloc.simulate(scenario(workload, ranks=4)).cycles == 3 * (2 * 16 + 2)


def test_a_broadcast_is_a_binomial_tree():
    sends = messages({"kind": "broadcast", "packets": 3}, 7)
    assert sends == [[(4, 3), (2, 3), (1, 3)], [], [(3, 3)], [], [(6, 3), (5, 3)], [], []]
    result = hxalloc.simulate(scenario({"kind": "broadcast", "packets": 3}, ranks=4))
    assert result.cycles == 2 * (3 * 16 + 2)


@pytest.mark.parametrize(("backward", "step"), [(False, 2), (True, -2)])
def test_a_pipeline_sends_to_the_next_stage(backward, step):
    keys = {"packets": 4, "rounds": 3, "group_stride": 2, "backward": backward}
    expected = [[(rank + step, 4)] * 3 * (0 <= rank + step < 6) for rank in range(6)]
    assert messages({"kind": "pipeline", **keys}, 6) == expected


def test_an_all_to_all_in_bytes_sends_whole_messages():
    sent = packets_by_sender({"kind": "all-to-all", "bytes": "4 KiB"}, 3)
    assert [packet.target for packet in sent[1]] == [2, 2, 0, 0]


def test_a_matrix_interleaves_each_row(tmp_path):
    (tmp_path / "rows.csv").write_text(f"0,1,{120 * 2048}\n0,2,{40 * 2048 - 1}\n2,1,0\n")
    sent = packets_by_sender({"kind": "matrix", "file": tmp_path / "rows.csv"}, 3)
    targets = [packet.target for packet in sent[0]]
    assert (targets.count(1), targets.count(2), len(sent[2]), len(sent)) == (120, 40, 1, 2)
    assert all(abs(targets[:end].count(2) - end / 4) <= 4 for end in range(160))


@pytest.mark.parametrize(("order", "gather"), [("ascending", [1, 2, 4]), ("mirrored", [4, 2, 1])])
def test_all_reduce_halves_then_doubles(order, gather):
    sends = messages({"kind": "all-reduce", "packets": 10, "order": order}, 9)
    assert sends[0] == [(1, 5), (2, 3), (4, 2), *zip(gather, [2, 3, 5], strict=True), (8, 10)]
    assert sends[8] == [(0, 10)]


@pytest.mark.parametrize("kind", ["all-reduce", "ring-all-reduce"])
def test_a_step_of_an_all_reduce_waits_for_the_last(kind):
    # Two ranks of one switch: two steps of one packet, each 18 cycles on its way.
    assert hxalloc.simulate(scenario({"kind": kind, "packets": 2}, ranks=2)).cycles == 36


def test_rings_within_strided_groups():
    workload = {"kind": "ring-all-reduce", "packets": 7, "group_size": 3, "group_stride": 2}
    sends = messages(workload, 8)
    assert sends == [[((rank + 2) % 6, 3)] * 4 for rank in range(6)] + [[], []]


def test_a_phase_starts_when_a_rank_has_all_its_packets():
    exchange = {"kind": "all-to-all", "group_size": 3, "group_stride": 2}
    phases = [exchange, {"kind": "compute", "cycles": 50}, {"kind": "permutation", "packets": 1}]
    sent = packets_by_sender({"kind": "phases", "phases": phases}, 12)
    for rank, packets in sent.items():
        assert all(p.target % 2 == rank % 2 and p.target // 6 == rank // 6 for p in packets[:2])
        last = max(p.delivered for each in sent.values() for p in each[:2] if p.target == rank)
        assert packets[2].born == last + 50 + 1


def test_loops_nest():
    def nested(pattern, rng):
        with pattern.repeat(3):
            pattern.compute(0, 100)
            with pattern.repeat(4):
                pattern.compute(0, 1)
            with pattern.repeat(0):
                pattern.compute(0, 10_000)

    assert hxalloc.simulate(scenario(nested, ranks=2)).cycles == 3 * 104


def dilation_of(plan):
    return dilation(plan.fabric, plan.endpoints, Volumes.of(plan.jobs[0].script))


def test_dilation_counts_each_edge_once():
    phases = [
        {"kind": "all-to-all", "group_size": 6},
        {"kind": "uniform", "packets": 1, "group_size": 4, "group_stride": 2},
        {"kind": "ring-all-reduce", "packets": 1},
    ]
    plan = plan_of({"kind": "phases", "phases": phases}, 24, strategy="random-endpoint")
    edges = {tuple(sorted((rank, (rank + 1) % 24))) for rank in range(24)}
    for a, b in combinations(range(24), 2):
        if a // 6 == b // 6 or (a // 8 == b // 8 and a % 2 == b % 2):
            edges.add((a, b))
    switches = plan.jobs[0].endpoints // 4
    hops = [int(plan.fabric.distance(switches[a], switches[b])) for a, b in edges]
    assert dilation_of(plan) == pytest.approx((fmean(hops), max(hops)))


def test_dilation_of_an_all_to_all_is_over_all_pairs():
    plan = plan_of({"kind": "all-to-all"}, 30, sides=(3, 2, 4), strategy="random-endpoint")
    hops = [int(plan.fabric.distance(*pair)) for pair in combinations(plan.endpoints // 4, 2)]
    assert dilation_of(plan) == pytest.approx((fmean(hops), 3))


def test_random_mapping_shuffles_the_same_endpoints():
    document = scenario({"kind": "all-to-all"}, ranks=16)
    document["jobs"][0]["mapping"] = "random"
    endpoints = plan_scenario(Scenario.parse(document)).endpoints
    assert endpoints.tolist() != np.sort(endpoints).tolist() == list(range(16))
