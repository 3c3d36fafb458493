"""Adapters, rails and speeds, with times worked out by hand. A kB takes a link a microsecond."""

import pytest
from flow.runs import IDEAL, US, exactly, job, line, microseconds, on, stream

import hxalloc

TWO_NODES = {"kind": "graph", "cables": [], "endpoints": [8], "adapters": 4}
# Two groups of two nodes. Their leaves are 0 and 1, and 2 and 3, under the spine 4.
RAILS = {"kind": "fat-tree", "children": [4], "parents": [1], "concentration": 2}
RAILS |= {"adapters": 2, "rails": True}


def sends(nodes, per_node, pairs, kilobytes=120):
    destinations = [pairs.get(rank, rank) for rank in range(len(nodes) * per_node)]
    workload = {"kind": "pairs", "destinations": destinations, "bytes": 1000 * kilobytes}
    return job(nodes, workload, ranks_per_node=per_node)


def time_of(*arguments, **keys):
    return microseconds(exactly(on(*arguments, **keys)))[0]


@pytest.mark.parametrize(
    ("per_node", "senders", "expected"),
    [
        (4, [0, 1, 2, 3], 120),  # an adapter each
        (8, [0, 2, 4, 6], 120),
        (8, [0, 1], 240),  # both on adapter 0
        (6, [0, 1], 240),  # the adapters are 0, 0, 1, 2, 2, 3
        (6, [1, 2, 3, 5], 120),
        (6, [3, 4], 240),
        (1, [0], 30),  # spread over all four
        (2, [0, 1], 60),
        (3, [0], 120),  # the shares are 1, 1 and 2
        (3, [2], 60),
    ],
)
def test_a_rank_uses_its_share_of_the_adapters(per_node, senders, expected):
    pairs = {rank: rank + per_node for rank in senders}
    assert time_of(TWO_NODES, sends([0, 4], per_node, pairs)) == pytest.approx(expected)


def test_a_short_message_takes_one_adapter():
    assert time_of(TWO_NODES, sends([0, 4], 1, {0: 1}, kilobytes=8)) == pytest.approx(8)


@pytest.mark.parametrize(
    ("nodes", "pairs", "expected"),
    [
        ([0, 1], {0: 2, 1: 3}, 120),  # each along its rail, on one leaf
        ([0, 1], {0: 3, 1: 2}, 480),  # from one rail to the other
        ([0, 4], {0: 2, 1: 3}, 480),  # to the other group
    ],
)
def test_only_traffic_along_a_rail_of_one_group_avoids_the_spine(nodes, pairs, expected):
    assert time_of(RAILS | {"cable_gbps": 2}, sends(nodes, 2, pairs)) == pytest.approx(expected)


def test_ranks_share_the_adapters_that_a_failed_rail_leaves():
    fabric = RAILS | {"failed_switches": [0]}
    assert time_of(fabric, sends([2, 3], 2, {0: 2, 1: 3})) == pytest.approx(240)


def test_a_spread_message_waits_for_its_slowest_adapter():
    machine = {"topology": RAILS, "nodes": "n[0-3]", "adapter_gbps": {"n1/1": 2}}
    scenario = {"machine": machine, "hardware": IDEAL, "jobs": [sends([0, 1], 1, {0: 1})]}
    assert microseconds(exactly(scenario)) == pytest.approx([60 * 4])


TREE = {"kind": "fat-tree", "children": [2, 2], "parents": [1, 1], "cable_gbps": [4, 2]}
GRID = {"sides": [2, 3], "concentration": 1, "cable_gbps": [4, 2]}
DRAGONFLY = {"kind": "dragonfly", "group_size": 2, "global_cables": 1, "cable_gbps": [4, 2]}


@pytest.mark.parametrize(
    ("topology", "target", "gbps"),
    [
        (TREE, 1, 4),
        (TREE, 2, 2),
        (GRID, 3, 4),
        (GRID, 1, 2),
        (DRAGONFLY, 1, 4),
        (DRAGONFLY, 3, 2),
        (line(2, 1) | {"cable_gbps": 2}, 1, 2),
        (line(2, 1) | {"cable_gbps": 16}, 1, 8),  # the adapters are the limit
        (line(3, 1) | {"cables": [[0, 1], [2, 1, 1]]}, 1, 8),
        (line(3, 1) | {"cables": [[0, 1], [2, 1, 1]]}, 2, 1),
        (GRID | {"slow_cables": [["0,1", "0,0", 1]]}, 1, 1),
        (GRID | {"slow_cables": [["0,1", "0,0", 1]]}, 2, 2),
    ],
)
def test_a_flow_is_as_fast_as_its_slowest_cable(topology, target, gbps):
    assert time_of(topology, stream(0, target, 100)) == pytest.approx(100 * 8 / gbps)


@pytest.mark.parametrize(
    ("per_node", "hardware", "gbps"),
    [
        (4, {"node_gbps": 8}, 8),
        (4, {"node_gbps": 8, "memory_gbps": 16}, 4),
        (4, {"node_gbps": 8, "memory_gbps": 64}, 8),
        (4, {"host": "mpi"}, 40),
        (16, {"host": "mpi"}, 200 / 16),
        (64, {"host": "mpi"}, 200 / 32),  # a larger node has more channels
        (64, {"host": "mpi", "memory_gbps": 200}, 200 / 64),
        (64, {"host": "mpi", "node_gbps": 40}, 40),
    ],
)
def test_the_ranks_of_a_node_share_its_memory(per_node, hardware, gbps):
    ring = sends([0], per_node, {rank: (rank + 1) % per_node for rank in range(per_node)}, 10_000)
    expected = pytest.approx(10_000 * 8 / gbps, rel=1e-3)
    assert time_of(line(2, 1), ring, hardware=hardware) == expected


def ring_of_a_gibibyte(nodes, per_node, **hardware):
    topology = {"kind": "fat-tree", "children": [16], "parents": [16], "concentration": 32}
    ring = {"kind": "ring-all-reduce", "bytes": "1 GiB"}
    jobs = [{"strategy": "row", "ranks": nodes * per_node, "ranks_per_node": per_node}]
    scenario = {
        "topology": topology | {"adapters": 8, "rails": True},
        "hardware": {"link_gbps": 400, "node_gbps": 3600, **hardware},
        "jobs": [jobs[0] | {"workload": ring}],
    }
    return hxalloc.simulate(scenario).seconds


def test_a_ring_on_sixteen_nodes_fills_all_their_adapters():
    wire = 2 * 15 / 16 * 2**30 / (8 * 50e9)
    assert wire == pytest.approx(5033 * US, rel=1e-3)
    assert ring_of_a_gibibyte(16, 1, host="ideal") == pytest.approx(wire, rel=1e-3)
    assert wire < ring_of_a_gibibyte(16, 1, host="gpu") < 1.03 * wire


def test_a_ring_within_a_node_takes_its_links_time():
    expected = 2 * 7 / 8 * 2**30 / 450e9
    assert ring_of_a_gibibyte(1, 8, host="ideal") == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("kind", "laps"), [("all-reduce", 2), ("all-gather", 1)])
@pytest.mark.parametrize(("nodes", "per_node"), [(2, 4), (3, 4), (40, 2)])
def test_nccl_runs_a_ring_on_each_rail(kind, laps, nodes, per_node):
    """A lap passes all but one part through a node's four adapters, and as much within nodes."""
    topology = {"kind": "graph", "cables": [], "endpoints": [4 * nodes], "adapters": 4}
    size, hardware = 1_200_000, {"host": "gpu", "node_gbps": 80}
    workload = {"kind": kind, "bytes": 1000 * size}
    scenario = on(
        topology, job(range(0, 4 * nodes, 4), workload, ranks_per_node=per_node), hardware=hardware
    )
    expected = laps * size * ((1 - 1 / nodes) / 4 + (1 - 1 / per_node) / 10)
    assert microseconds(hxalloc.simulate(scenario)) == pytest.approx([expected], rel=0.01)
