"""The load model's paths, rounds and increments, against the simulator and plain recounts."""

from collections import Counter

import numpy as np
import pytest
from allocation.fabrics import FABRICS, cycles, machine_of

from hxalloc._metrics.metrics import measure
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._placement.common_workloads import common_rounds
from hxalloc._placement.link_table import Forwarding
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.ranks import script_for
from hxalloc._placement.rounds import Rounds
from hxalloc._placement.search import Blocks, _Climb
from hxalloc._workloads.given import workload_table


def table_of(machine):
    return Forwarding.of(machine).table_around([machine.endpoints], machine.endpoints)


def rounds_of(machine, workload, ranks):
    script = script_for(machine, workload_table(workload, ranks), ranks, 1, None)
    return Rounds.of(script, np.arange(ranks))


@pytest.mark.parametrize("name", FABRICS)
def test_static_paths_load_the_links_as_the_metrics_say(name):
    machine = machine_of(name, "dor")
    job, table = np.random.default_rng(1).permutation(machine.endpoints)[:20], table_of(machine)
    pairs = (table.rows[job, None] + table.columns[job]).ravel()
    loads = np.bincount(table.links[:, pairs].ravel(), table.shares[:, pairs].ravel())
    assert len(job) / loads.max() == pytest.approx(measure(machine, job).bandwidth_routed)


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


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "workload",
    [{"kind": "stencil", "packets": 64}, {"kind": "ring-all-reduce", "packets": 480}],
)
def test_under_static_routing_it_predicts_the_simulated_time(workload, shuffled):
    machine = machine_of("2D", "dor")
    seats = np.random.default_rng(1).permutation(48) if shuffled else np.arange(48)
    model = LoadModel(table_of(machine), rounds_of(machine, workload, 48), deroutes=False)
    # It leaves out packets that wait behind others, so on a congested network it runs low.
    assert 0.7 < 16 * model.time(seats) / cycles(machine, seats, workload) < 1.25


@pytest.mark.parametrize(("name", "routing"), [("2D", "dor"), ("3D", "omni-war"), ("tables", "")])
def test_the_cost_of_a_swap_equals_a_recount(name, routing):
    machine, rng = machine_of(name, routing), np.random.default_rng(1)
    table, seats = table_of(machine), machine.endpoints[:17]
    model = LoadModel(table, common_rounds(17), Forwarding.of(machine).deroutes)
    climb = _Climb(
        model, seats, Blocks.of_switches(machine.topology, machine.endpoints, table.switches)
    )
    one, other = rng.integers(4, size=30), rng.integers(len(climb.starts), size=30)
    scratch = np.zeros(30 * model.cell_count)
    costs = climb._costs(climb.starts, one, other, *climb.model.load(seats), scratch)
    for cost, *pair in zip(costs, one, other, strict=True):
        starts = climb.starts.copy()
        starts[pair] = starts[pair[::-1]]
        loaded, _ = model.load(climb._seats(starts))
        assert cost == pytest.approx(model.cost(loaded.overload, loaded.hops), abs=1e-5)
