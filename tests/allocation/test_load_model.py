"""The load model's paths, rounds and increments, against the simulator and plain recounts."""

from collections import Counter
from dataclasses import replace
from math import log

import numpy as np
import pytest
from allocation.fabrics import FABRICS, machine_of, simulate
from scipy.stats import spearmanr

import hxalloc
from hxalloc._metrics.metrics import measure
from hxalloc._network.hardware import Hardware
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine
from hxalloc._network.tables import follow_shortest
from hxalloc._placement.common_workloads import common_rounds
from hxalloc._placement.link_table import Forwarding
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.ranks import script_for
from hxalloc._placement.rounds import Rounds
from hxalloc._placement.search import _Climb
from hxalloc._support.arrays import places_among_equals
from hxalloc._workloads.given import workload_table

ALL_TO_ALLS = ("pairwise", "batched", "bruck")
ALL_REDUCES = ("rabenseifner", "recursive-doubling", "ring", "tree")


def table_of(machine):
    return Forwarding.of(machine).table_around([machine.endpoints], machine.endpoints)


def rounds_of(machine, workload, ranks):
    script = script_for(machine, workload_table(workload, ranks), ranks, 1, None)
    return Rounds.of(script, np.arange(ranks))


@pytest.mark.parametrize(
    ("name", "routing"), [*((name, "dor") for name in FABRICS), ("fat tree", "d-mod-k")]
)
def test_static_paths_load_the_links_as_the_metrics_say(name, routing):
    machine = machine_of(name, routing)
    job, table = np.random.default_rng(1).permutation(machine.endpoints)[:20], table_of(machine)
    pairs = (table.rows[job, None] + table.columns[job]).ravel()
    loads = np.bincount(table.links[:, pairs].ravel(), table.shares[:, pairs].ravel())
    assert len(job) / loads.max() == pytest.approx(measure(machine, job).bandwidth_routed)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("name", "routing"),
    [("fat tree", "d-mod-k"), *((name, "ecmp") for name in FABRICS if name != "tables")],
)
def test_paths_by_endpoint_are_those_that_the_simulated_messages_take(name, routing, seed):
    machine = machine_of(name, routing)
    fabric, job = machine.topology, np.random.default_rng(seed).permutation(machine.endpoints)[:20]
    workload = {"kind": "all-to-all", "bytes": "1 MiB"}
    scenario = {"machine": machine, "jobs": [{"endpoints": job.tolist(), "workload": workload}]}
    result = hxalloc.simulate(scenario, seed=seed, links=True)
    messages = np.array(result.links.utilization) * result.seconds * 25e9 / 2**20
    is_hashed = routing == "ecmp"
    origins, loads = job if is_hashed else fabric.switch_of(job), Counter()
    for walk in follow_shortest(fabric, origins, job, seed if is_hashed else None):
        loads.update(zip(walk.at, walk.port, strict=True))
    assert sorted(loads.values()) == pytest.approx(np.sort(messages[messages > 0]), rel=0.01)
    routed = hxalloc.analyze(scenario, seed=seed).jobs[0].bandwidth_routed
    assert routed == pytest.approx(20 / max(loads.values()))


def test_the_table_of_ecmp_is_the_mean_over_hashes():
    """Between two pods: 2 ways up from the leaf, 2 more from each of those, and so down again."""
    machine = machine_of("fat tree", "ecmp")
    table, (source, target) = table_of(machine), machine.endpoints[[0, -1]]
    shares = table.shares[:, table.rows[source] + table.columns[target]]
    assert sorted(shares[shares > 0]) == [1 / 4] * 8 + [1 / 2] * 4


def test_switches_split_at_each_hop_and_bandwidth_even_over_whole_paths():
    """From switch 0 to 5, two paths lead through switch 1 and one through switch 2."""
    cables = [[0, 1], [0, 2], [1, 3], [1, 4], [2, 6], [3, 5], [4, 5], [5, 6]]
    topology = {"kind": "graph", "endpoints": [1, 0, 0, 0, 0, 1, 0], "cables": cables}
    machine = load_machine({"topology": topology, "nodes": "a,b", "routing": "min"})
    table = table_of(machine)
    shares = table.shares[:, table.rows[0] + table.columns[1]]
    assert sorted(shares[shares > 0]) == [1 / 4] * 4 + [1 / 2] * 4
    assert measure(machine, [0, 1]).bandwidth_even == pytest.approx(2 / (2 / 3))


@pytest.mark.parametrize(
    ("routing", "switches", "slowdown", "hops"),
    [
        ("dor", [0, 1, 0, 1], 1, 0),
        ("dor", [0, 1, 2, 3], 2, 1),
        ("dor", [0, 0, 1, 1], 4, 1),
        # Half goes straight, so a link has 2. Each unit beyond the harmless 0.5 costs 0.3.
        ("omni-war", [0, 0, 1, 1], 1 + 0.3 * 1.5, 1.5),
    ],
)
def test_the_strain_is_the_load_of_the_busiest_link(routing, switches, slowdown, hops):
    """Four pairs of nodes swap 10 packets, on a line of 4 switches. Each hop adds 0.5%."""

    def swap(pattern, rng):
        pattern.send(np.arange(8), np.arange(8) ^ 4, packets=10)

    machine, homes = Machine(HyperX([4]), routing=routing), np.repeat(switches, 2)
    model = LoadModel(table_of(machine), rounds_of(machine, swap, 8))
    seats = 4 * homes + places_among_equals(homes)
    assert model.strain(seats) == pytest.approx(10 * (slowdown + 0.005 * hops))
    # The smooth cost takes the fourth root of the sum of fourth powers, over equally busy links.
    if routing == "dor" and slowdown > 1:
        loaded, excess = model.weigh(seats), (slowdown - 1) * (8 / slowdown) ** 0.25
        assert model.cost(loaded.overload, loaded.hops) == pytest.approx(log(10.05 + 10 * excess))


@pytest.mark.parametrize("name", ["2D", "3D", "damaged", "fat tree", "Dragonfly"])
def test_the_shares_of_minimal_paths_add_up_to_the_distance(name):
    machine = machine_of(name, "min")
    fabric, nodes, table = machine.topology, machine.endpoints, table_of(machine)
    hops = table.shares[:, table.rows[nodes, None] + table.columns[nodes]].sum(axis=0)
    switches = fabric.switch_of(nodes)
    assert hops == pytest.approx(fabric.hops(switches[:, None], switches))


def test_an_all_reduce_has_a_round_for_each_exchange():
    rounds = rounds_of(Machine(HyperX([4, 4])), {"kind": "all-reduce", "packets": 8}, 10)
    assert rounds.packets.tolist() == [8, 4, 2, 1, 1, 2, 4, 8]
    assert Counter(rounds.round.tolist()) == {0: 2, 7: 2} | dict.fromkeys(range(1, 7), 8)


def test_a_reply_starts_a_new_round_even_without_tags():
    def there_and_across(pattern, rng):
        ranks = np.arange(4)
        for mask in (1, 2):
            pattern.send(ranks, ranks ^ mask)
            pattern.receive(ranks, ranks ^ mask)

    rounds = rounds_of(Machine(HyperX([4, 4])), there_and_across, 4)
    assert ((rounds.source ^ rounds.target) == rounds.round + 1).all()


@pytest.mark.parametrize("ranks", [2, 33, 100, 3000])
def test_sampling_an_all_to_all_keeps_its_length(ranks):
    rounds = rounds_of(Machine(HyperX([4, 4])), {"kind": "all-to-all", "rounds": 3}, ranks)
    assert rounds.packets.sum() == pytest.approx(3 * (ranks - 1))


def test_a_large_stencil_has_only_neighbours():
    rounds = rounds_of(Machine(HyperX([4, 4])), {"kind": "stencil"}, 128 * 128)
    assert set(abs(rounds.source - rounds.target).tolist()) == {1, 128}


@pytest.mark.parametrize(
    ("kind", "algorithm", "packets", "waits"),
    [
        ("all-to-all", "pairwise", [1 / 2] * 7, [1] * 7),
        ("all-to-all", "at-once", [7 / 2], [1]),
        ("all-to-all", "bruck", [2] * 3, [1] * 3),
        ("all-reduce", "recursive-doubling", [1 / 2] * 3, [1] * 3),
        ("all-reduce", "tree", [1 / 2] * 6, [1] * 6),
        ("all-reduce", "ring", [7 / 16] * 2, [7] * 2),
    ],
)
def test_a_paced_collective_has_a_round_for_each_step(kind, algorithm, packets, waits):
    workload = {"kind": kind, "algorithm": algorithm, "bytes": 1024}
    rounds = rounds_of(Machine(HyperX([4, 4])), workload, 8)
    assert (rounds.packets.tolist(), rounds.waits.tolist()) == (packets, waits)


@pytest.mark.parametrize(
    "workload",
    [
        {"kind": "stencil", "packets": 64},
        {"kind": "ring-all-reduce", "packets": 480},
        {"kind": "stencil", "bytes": "1 MiB", "wait": True},
        *({"kind": "all-to-all", "bytes": "1 MiB", "algorithm": a} for a in ALL_TO_ALLS),
        *({"kind": "all-reduce", "bytes": "1 MiB", "algorithm": a} for a in ALL_REDUCES),
    ],
    ids=lambda workload: " ".join(map(str, workload.values())),
)
def test_under_static_routing_it_ranks_placements_as_the_simulation_does(workload):
    machine, rng = machine_of("2D", "dor"), np.random.default_rng(1)
    machine = replace(machine, hardware=Hardware(host="ideal"))
    model = LoadModel(table_of(machine), rounds_of(machine, workload, 40))
    placements = [
        np.concatenate(rng.permutation(np.arange(80).reshape(-1, block))[: 40 // block])
        for block in (1, 2, 4, 20) * 4
    ]
    strains = [model.strain(each) for each in placements]
    times = [simulate(machine, each, workload).seconds for each in placements]
    assert spearmanr(strains, times).statistic > 0.6  # Bruck's is the lowest, at 0.66


@pytest.mark.parametrize(("name", "routing"), [("2D", "dor"), ("3D", "omni-war"), ("tables", "")])
def test_the_cost_of_a_swap_equals_a_recount(name, routing):
    machine, rng = machine_of(name, routing), np.random.default_rng(1)
    model, seats = LoadModel(table_of(machine), common_rounds(17)), machine.endpoints[:17]
    sizes = np.unique(machine.topology.switch_of(machine.endpoints), return_counts=True)[1]
    climb = _Climb(model, seats, machine.endpoints, sizes)
    one, other = rng.integers(4, size=30), rng.integers(len(climb.starts), size=30)
    scratch = np.zeros(30 * model.cell_count)
    costs = climb._costs(climb.starts, one, other, *climb.model.load(seats), scratch)
    assert np.ptp(costs) > 0.01
    for cost, *pair in zip(costs, one, other, strict=True):
        starts = climb.starts.copy()
        starts[pair] = starts[pair[::-1]]
        loaded, _ = model.load(climb._seats(starts))
        assert cost == pytest.approx(model.cost(loaded.overload, loaded.hops), abs=1e-5)
