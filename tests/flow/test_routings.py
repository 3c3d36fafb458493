"""Every workload on every fabric and routing, and the bounds of adaptive ones."""

from collections import Counter
from itertools import pairwise, permutations
from pathlib import Path
from random import Random

import numpy as np
import pytest
from flow.runs import US, exactly, job, line, microseconds, on, stream
from flow.test_oracle import random_flows
from pytest import approx
from scipy.optimize import linprog
from scipy.sparse import coo_array, eye_array, hstack, kron

from hxalloc import InputError, analyze, simulate
from hxalloc._network.routings import ANYWHERE, ON_A_GRID
from hxalloc._workloads.schema import KINDS
from hxalloc.routing import Routing, offer_port, offer_shortest, peer

UGAL = f"{Path(__file__).parents[2] / 'examples' / 'ugal.py'}:UGAL"
GRID = {"sides": [4, 4], "concentration": 2}
FABRICS = {
    "hyperx": GRID,
    "damaged": GRID | {"random_failures": 0.15},
    "fat-tree": {"kind": "fat-tree", "children": [4, 2], "parents": [2, 2], "concentration": 4},
    "dragonfly": {"kind": "dragonfly", "group_size": 3, "global_cables": 2, "concentration": 2},
    "graph": line(8, 4),
}
EVERYWHERE = [name for name in ANYWHERE if name not in ("tables", "d-mod-k")]
CASES = [
    *((fabric, routing) for fabric in FABRICS for routing in EVERYWHERE),
    *(
        ("hyperx", routing)
        for routing in (*(name for name in ON_A_GRID if name not in ANYWHERE), UGAL)
    ),
    ("fat-tree", "d-mod-k"),
]


@pytest.fixture(scope="module")
def workloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    (folder / "a.csv").write_text("0,15,9000\n15,3,20000\n")
    (folder / "a.goal").write_text("num_ranks 16\nrank 0 {\nsend 9000b to 15\n}\n")
    size = {"bytes": 32_000}
    special = {
        "pairs": {"destinations": [*range(1, 16), 0], **size},
        "matrix": {"file": folder / "a.csv"},
        "goal": {"file": folder / "a.goal"},
        "phases": {"phases": [{"kind": "all-reduce", **size}, {"kind": "compute", "cycles": 9}]},
        "training": dict.fromkeys(("layers", "hidden", "tensor", "pipeline"), 2)
        | {"parameters": 8e4, "sequence": 1000, "tflops": 1},
        "custom": {"pattern": lambda pattern, _: pattern.send([0, 1], 15, **size)},
    }
    kinds = [kind for kind in KINDS if kind not in ("compute", "mpi", "pytorch")]  # schedules too
    return [{"kind": kind, **special.get(kind, size)} for kind in kinds]


@pytest.mark.parametrize(("fabric", "routing"), CASES, ids=lambda name: name[-12:])
def test_every_workload_moves_its_bytes(fabric, routing, workloads):
    """What `analyze` counts leaves the nodes, and crosses as many cables as it is said to."""
    for workload in workloads:
        own = {"strategy": "random-endpoint", "ranks": 16, "workload": workload}
        document = on(FABRICS[fabric], own, routing=routing)
        result, (counted,) = exactly(document), analyze(document).jobs
        moved = result.accepted_load * result.seconds * 1e9 * len(result.machine.live_endpoints)
        crossed = result.links.utilization.sum() * result.seconds * 1e9
        assert moved == approx(counted.node_bytes), workload
        assert crossed >= counted.hop_bytes - 1, workload
        if workload["kind"] != "hotspot":  # its streams end in parts of packets
            assert crossed == approx(moved * result.mean_hops), workload
        if routing in ("min", "dor", "ecmp", "d-mod-k"):
            assert (crossed, result.derouted_share) == (approx(counted.hop_bytes), 0), workload


@pytest.mark.parametrize(
    ("routing", "expected"), [("dor", 40), ("min", 40), ("omni-war", 40 / 3), ("dal", 40 / 3)]
)
def test_detours_add_their_cables(routing, expected):
    """Four nodes send to one neighbour of three, over its own cable and by way of the other two."""
    streams = [stream(node, node + 4, 10) for node in range(4)]
    result = simulate(on({"sides": [4], "concentration": 4}, *streams, routing=routing))
    assert microseconds(result) == approx([expected] * 4, rel=0.02)
    assert result.derouted_share == approx(1 - expected / 40, abs=0.02)


def test_flows_below_the_mean_rate_displace_those_above_it():
    """Four share one cable, and two others each fill a cable of their only detour.

    The mean rate is a half, so those two give up a half, and the four have 3/8 each.
    """
    crowded = [stream(node, node + 5, 15) for node in range(4)]
    others = stream(4, 10, load=1), stream(11, 9, load=1)
    result = simulate(on({"sides": [3], "concentration": 5}, *crowded, *others, routing="omni-war"))
    assert microseconds(result)[:4] == approx([40] * 4)


def test_a_flow_that_nothing_holds_back_takes_only_shortest_paths():
    result = simulate(on(GRID, stream(0, 10, 10), routing="omni-war"), links=True)
    assert (microseconds(result), result.derouted_share) == (approx([10]), 0)
    assert [row["utilization"] for row in result.links.hottest()] == approx([0.5] * 4)


def evenly_spread(fabric, demands):
    """The load of the busiest cable, with each order of the dimensions taken alike."""
    loads = Counter()
    for ends, amount in demands.items():
        source, target = map(fabric.switch_address, ends)
        orders = list(permutations(np.flatnonzero(np.not_equal(source, target))))
        for order in orders:
            way = [
                tuple(
                    (target if axis in order[:done] else source)[axis]
                    for axis in range(len(source))
                )
                for done in range(len(order) + 1)
            ]
            loads.update(dict.fromkeys(pairwise(way), amount / len(orders)))
    return max(loads.values())


def best_possible(fabric, demands):
    """The least load of the busiest cable, over all paths whatever."""
    sources, ports = np.nonzero(fabric.peers >= 0)
    links, switches = np.arange(len(sources)), fabric.switches
    ends = np.append(sources, fabric.peers[sources, ports]), np.tile(links, 2)
    outflow = coo_array((np.repeat([1, -1], len(links)), ends))
    supply = np.zeros((switches, switches))
    for (source, target), amount in demands.items():
        supply[source, source] += amount
        supply[source, target] -= amount
    return linprog(
        [0] * switches * len(links) + [1],
        hstack([*[eye_array(len(links))] * switches, -np.ones((len(links), 1))]),
        np.zeros(len(links)),
        hstack([kron(eye_array(switches), outflow), np.zeros((switches**2, 1))]),
        supply.ravel(),
    ).fun


@pytest.mark.parametrize("seed", range(12))
def test_a_step_lies_between_the_even_spread_and_the_best_possible(seed):
    random = Random(seed)
    sides, width = random.choice([[5], [3, 3], [4, 3], [2, 2, 3]]), random.choice([4, 6])
    switches = int(np.prod(sides))
    moves = [random.sample(range(switches), switches) for _ in range(2)]
    targets = [
        moves[seed % 2 * node % 2][node // width] * width + node % width
        for node in range(switches * width)
    ]
    workload = {"kind": "pairs", "destinations": targets, "bytes": 100_000}
    demands = Counter((node // width, target // width) for node, target in enumerate(targets))
    for routing in ("min", "omni-war", "dal", "polarized"):
        topology = {"sides": sides, "concentration": width}
        result = exactly(on(topology, job(range(len(targets)), workload), routing=routing))
        least, most = (bound(result.machine, demands) for bound in (best_possible, evenly_spread))
        assert max(least, 1) - 1e-6 <= result.seconds / (100 * US) <= max(most, 1) + 1e-6
        # A link that was over its capacity would be shown as full, and bytes would be missing.
        crossed = result.links.utilization.sum() * result.seconds / US
        assert crossed == approx(result.mean_hops * result.packets)


@pytest.mark.parametrize("seed", range(40))
def test_the_usual_leeway_costs_little_under_adaptive_routings(seed, tmp_path):
    document = random_flows(seed, tmp_path, ["omni-war", "min", "valiant", "ugal"])
    assert microseconds(simulate(document)) == approx(microseconds(exactly(document)), 0.05, 1e-6)


# Users' own


def by_the_targets_parity(hop):
    """On a triangle, odd endpoints are reached the long way round."""
    for port in range(hop.ports):
        is_direct = peer(hop, port) == hop.target_switch
        if is_direct == (hop.hops > 0 or hop.target_endpoint % 2 == 0):
            offer_port(hop, port, hop.hops, 0)


def test_a_users_routing_may_tell_endpoints_apart():
    routing = Routing(by_the_targets_parity, classes=2)
    streams = stream(0, 2, 10), stream(1, 3, 10)
    result = simulate(on({"sides": [3], "concentration": 2}, *streams, routing=routing))
    assert microseconds(result) == approx([10, 10])
    assert [(each.mean_hops, each.derouted_share) for each in result.jobs] == [(1, 0), (2, 1)]


def faulty(hop):
    """The seed chooses the fault."""
    if hop.seed == 1:
        offer_port(hop, 99, 0, 0)
    elif hop.seed == 2:
        offer_shortest(hop, 1 - hop.switch, 0, 0)
    elif hop.seed == 3:
        offer_port(hop, hop.here[99], 0, 0)
    elif hop.seed == 4:
        offer_shortest(hop, hop.target_switch, 0, -1)


@pytest.mark.parametrize(
    ("seed", "message"),
    [(0, "offers no hop"), (1, r"\(99, 0, 0\)"), (2, "over 1000 hops"), (3, "raised"), (4, "-1")],
)
def test_a_faulty_routing_is_named(seed, message):
    document = on(line(3, 1), stream(0, 2, 1), routing=Routing(faulty, classes=1), seed=seed)
    with pytest.raises(InputError, match=f"routing: at switch .*faulty .*{message}"):
        simulate(document)
