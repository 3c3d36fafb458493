"""Each kind of fabric against its definition, and what is refused."""

import json
import pickle
import re
from collections import Counter
from dataclasses import replace
from itertools import combinations, product
from random import Random

import numpy as np
import pytest
from network.fabrics import KINDS, build, random_topology
from scipy.sparse.csgraph import shortest_path

import hxalloc
from hxalloc import HyperX, InputError
from hxalloc._network.machine_file import machine_from_topology

TREE = {"kind": "fat-tree", "children": [8], "parents": [4], "concentration": 4}
DRAGONFLY = {"kind": "dragonfly", "group_size": 4, "global_cables": 2, "concentration": 2}
GRAPH = {"kind": "graph", "cables": [[0, 1], [1, 0], [1, 2]], "endpoints": [2, 0, 3]}
JOB = {"strategy": "rest", "workload": {"kind": "all-to-all"}}


def cables(fabric):
    return Counter(map(tuple, fabric.cables.tolist()))


def test_a_two_level_tree_joins_every_leaf_to_every_spine():
    assert cables(build(TREE)) == Counter(product(range(8), range(8, 12)))
    assert build(TREE).endpoint_counts.tolist() == [4] * 8 + [0] * 4


def test_a_three_level_tree_has_its_leaves_pod_by_pod():
    tree = build({"kind": "fat-tree", "children": [3, 2], "parents": [2, 4]})
    assert (tree.switches, tree.endpoints, tree.radix, tree.diameter) == (6 + 4 + 8, 12, 7, 4)
    assert (tree.peers >= 0).sum(axis=1).tolist() == [2] * 6 + [3 + 4] * 4 + [2] * 8
    assert tree.hops(0, range(6)).tolist() == [0, 2, 2, 4, 4, 4]


@pytest.mark.parametrize(("a", "h"), [(1, 1), (1, 3), (2, 1), (4, 2), (3, 3)])
def test_a_dragonfly_follows_its_rule(a, h):
    groups, expected = a * h + 1, set()
    for g in range(groups):
        expected.update(combinations(range(g * a, g * a + a), 2))
        for k in range(a * h):
            ends = g * a + k // h, (g + k + 1) % groups * a + (a * h - 1 - k) // h
            expected.add(tuple(sorted(ends)))
    fabric = build({"kind": "dragonfly", "group_size": a, "global_cables": h})
    assert cables(fabric) == Counter(expected)


def test_each_mention_removes_one_parallel_cable():
    failed = [[0, 1], ["0,1", [0, 0]], [0, 3]]
    fabric = build({"sides": [2, 3], "parallel_cables": [1, 3], "failed_cables": failed})
    live = cables(fabric)
    assert (live[0, 1], live[0, 2], live[0, 3], live[1, 4]) == (1, 3, 0, 1)
    assert (fabric.wires, len(fabric.cables)) == (21, 18)
    assert (fabric.distance(0, 3), fabric.hops(0, 3)) == (1, 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(10))
def test_distances_and_round_trips(kind, seed):
    table = random_topology(Random(seed), kind, 60)
    fabric = build(table)
    matrix = np.zeros((fabric.switches,) * 2)
    matrix[tuple(fabric.cables.T)] = 1
    expected = shortest_path(matrix, directed=False, unweighted=True).clip(max=255)
    assert (fabric.hops(*np.indices(matrix.shape)) == expected).all()
    assert build(json.loads(json.dumps(table))) == fabric == pickle.loads(pickle.dumps(fabric))
    drawn = [switch for _, row in fabric.rows() for switch in row]
    assert sorted(drawn) == list(range(fabric.switches))


def test_random_failures_follow_the_seed_nest_and_never_disconnect():
    def failed(share, seed):
        return build({"sides": [8, 8], "random_failures": share}, seed).failed_cables

    assert len(failed(0.05, 1)) == 22
    assert failed(0.05, 1) < failed(0.2, 1) != failed(0.2, 2)
    assert len(failed(0.859, 3)) == 448 - 63  # only a spanning tree is left
    document = {"topology": {"sides": [8, 8], "random_failures": 0.2}, "jobs": [JOB]}
    assert hxalloc.analyze(document, seed=2).machine.failed_cables == failed(0.2, 2)


def test_a_hyperx_stays_a_plain_dataclass():
    machine = HyperX([3, 4], 2, [(1, 0), (0, 1)])
    assert machine.failed_cables == frozenset({(0, 1)})
    assert replace(machine, sides=(3, 4, 2), failed_cables=()) == HyperX([3, 4, 2], 2)


@pytest.mark.parametrize(
    ("topology", "message"),
    [
        ({"sides": [3], "failed_cables": [[0, 1], [0, 2]]}, 'cut in two.*"0" and "1"'),
        ({**GRAPH, "failed_switches": [1]}, 'cut in two.*"0" and "2"'),
        ({**GRAPH, "cables": [[0, 1]]}, "cut in two"),
        ({**TREE, "failed_cables": [[0, 1]]}, r"failed_cables\[0\]: no cable joins 0 and 1"),
        ({**TREE, "failed_cables": [[0, 12]]}, "12 is not a switch; give an id from 0 to 11"),
        ({**GRAPH, "failed_cables": [[0, 1]] * 3}, r"\[2\]: .* have only 2 cables"),
        ({"sides": [4, 4], "failed_cables": [[0, 1], [1, 0]]}, "have only 1 cable "),
        ({"sides": [4, 4], "failed_switches": ["4,0"]}, "outside the machine"),
        ({**GRAPH, "failed_switches": [0, 2]}, "no switch with endpoints is left"),
        ({"sides": [4, 4], "random_failures": 0.9}, "give 0.687 or less"),
        ({"sides": [4, 4], "random_failures": 5}, "random_failures: should be less than 1"),
        ({"sides": [4, 4], "parallel_cables": [1, 2, 3]}, "one for each of the 2 sides"),
        ({"children": [8], "parents": [4]}, 'set kind = "fat-tree"'),
        ({**TREE, "parents": [4, 4]}, "one for each step"),
        ({"kind": "dragonfly", "group_size": 4}, "'global_cables' is required"),
        ({"kind": "fattree"}, "did you mean 'fat-tree'"),
        ({**GRAPH, "cables": [[0, 3]]}, "add a 0 for each switch"),
        ({**GRAPH, "cables": [[1, 1]]}, "to itself"),
        ({**DRAGONFLY, "group_size": 10**9}, "past the limit of 16,384"),
        ({**TREE, "children": [10**9] * 9, "parents": [10**9] * 9}, "past the limit"),
        ({**GRAPH, "endpoints": [10**30, 0, 1]}, "past the limit"),
    ],
)
def test_a_bad_fabric_is_refused(topology, message):
    for command in (hxalloc.analyze, hxalloc.simulate):
        with pytest.raises(InputError, match=f"^topology.*{message}"):
            command({"topology": topology, "jobs": [JOB]})


@pytest.mark.parametrize("routing", ["dal", "polarized", "dim-war", "tables"])
@pytest.mark.parametrize("topology", [TREE, {"sides": [4, 4], "failed_cables": [[0, 1]]}])
def test_a_routing_that_is_not_admitted_names_those_that_are(routing, topology):
    admitted = f"omni-war, min, dor, valiant, ugal, {'d-mod-k, ' * (topology == TREE)}ecmp"
    with pytest.raises(InputError, match=f"choose from: {admitted}$"):
        hxalloc.simulate({"topology": topology, "routing": routing, "jobs": [JOB]})


def test_a_strategy_that_is_not_admitted_names_those_that_are():
    with pytest.raises(InputError, match=r"diagonal needs a HyperX.* row, full-spread"):
        hxalloc.analyze({"topology": TREE, "jobs": [{"strategy": "diagonal", "ranks": 4}]})


def test_a_failed_switch_holds_no_job():
    topology = {"sides": [3], "concentration": 2, "failed_switches": [1]}
    result = hxalloc.simulate({"topology": topology, "jobs": [JOB]})
    assert (result.jobs[0].endpoints, result.packets) == ([0, 1, 4, 5], 12)
    with pytest.raises(InputError, match="endpoint 2 is on a failed switch"):
        hxalloc.analyze({"topology": topology, "jobs": [{"endpoints": [0, 2]}]})


@pytest.mark.parametrize(
    ("topology", "figures"),
    [
        (TREE, (12, 32, 8, 32, 2, 1.75)),
        (DRAGONFLY, (36, 72, 7, 90, 3, 41 / 18)),
        (GRAPH, (3, 5, 4, 3, 2, 0.96)),
        ({"sides": [3], "concentration": 1, "failed_cables": [[0, 1]]}, (3, 3, 3, 2, 2, 8 / 9)),
    ],
)
def test_the_topology_command_gives_size_and_cost(cli, tmp_path, topology, figures):
    (tmp_path / "fabric.json").write_text(json.dumps({"topology": topology, "jobs": [JOB]}))
    printed = json.loads(cli("topology", tmp_path / "fabric.json", "--json").stdout)
    keys = "switches", "endpoints", "radix", "wires", "diameter", "mean_distance"
    assert [printed[key] for key in keys] == pytest.approx(figures)
    inline = ", ".join(f"{key}={json.dumps(value)}" for key, value in topology.items())
    assert re.search(r"cost: wires per endpoint +\d", cli("topology", inline).stdout)


def test_a_table_may_be_longer_than_a_files_name(cli):
    done = cli("topology", f'kind="graph", endpoints=[1, 1], cables={[[0, 1]] * 50}', "--json")
    assert json.loads(done.stdout)["wires"] == 50


@pytest.mark.parametrize(
    "document",
    [
        {"machine": {"topology": TREE, "nodes": "n[1-32]"}},
        {"machine": "~/tree.json"},
        {"topology": TREE, "routing": "min", "vary": {"routing": ["min", "ugal"]}},
    ],
    ids=["machine inside", "machine at home", "study"],
)
def test_any_scenario_may_name_the_fabric(tmp_path, monkeypatch, document):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "tree.json").write_text(json.dumps({"topology": TREE, "nodes": "n[1-32]"}))
    (path := tmp_path / "scenario.json").write_text(json.dumps({**document, "jobs": [JOB]}))
    assert machine_from_topology(path, None, seed=1).topology == build(TREE)


def test_the_terminal_draws_a_tree_by_levels(cli, tmp_path):
    topology = {**TREE, "failed_switches": [9]}
    document = {"topology": topology, "jobs": [{"strategy": "balanced", "ranks": 10}]}
    (tmp_path / "tree.json").write_text(json.dumps(document))
    drawn = cli("analyze", tmp_path / "tree.json").stdout
    assert "spines 8-11  - # - -\n leaves 0-7  A A a . . . . .\n" in drawn
