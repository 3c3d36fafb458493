"""Adapters, rails and speeds in files and commands."""

import json
import re

import pytest

import hxalloc

TREE = {"kind": "fat-tree", "children": [8], "parents": [2], "concentration": 4}
RAILS = TREE | {"adapters": 4, "rails": True}
PAIR = {"kind": "graph", "cables": [[0, 1]], "endpoints": [2, 4]}
JOB = {"strategy": "row", "ranks": 6, "workload": {"kind": "all-to-all", "bytes": "1 MiB"}}


@pytest.mark.parametrize(
    ("topology", "message"),
    [
        (TREE | {"cable_gbps": 0}, r"cable_gbps\[0\]: give a speed in Gb/s above 0"),
        (TREE | {"cable_gbps": [-1]}, r"cable_gbps\[0\]: give a speed in Gb/s above 0"),
        (PAIR | {"cables": [[0, 1, 0]]}, r"cables\[0\]\[2\]: give a speed in Gb/s above 0"),
        (TREE | {"slow_cables": [[0, 8, 0]]}, r"slow_cables\[0\]: .* or move .* `failed_cables`"),
        (TREE | {"cable_gbps": [1, 2]}, "cable_gbps: give one speed, not a list of 2"),
        ({"sides": [2, 3], "cable_gbps": [1] * 3}, "one each for the side of 2, the side of 3"),
        (TREE | {"slow_cables": [[0, 1, 9]]}, r"slow_cables\[0\]: no cable .* to \['8', '9'\]"),
        (TREE | {"slow_cables": [[0, 80, 9]]}, r"slow_cables\[0\]: 80 is not a switch; give"),
        (TREE | {"slow_cables": [[0, 8, 9]] * 2}, r"slow_cables\[1\]: .* only 1 cable"),
        (TREE | {"slow_cables": [[0, 8]]}, r"slow_cables\[0\]: give two switches and a speed"),
        (TREE | {"slow_cables": [0, 8, 9]}, r"like slow_cables = \[\[0, 16, 100\]\]"),
        (RAILS | {"adapters": 3}, "adapters: 3 rails do not divide the 8 switches.* adapters = 2"),
        (TREE | {"adapters": 5}, "adapters: .* do not divide the 32 endpoints.* multiple of 5"),
        (PAIR | {"adapters": 2, "rails": True}, "rails: .* give them equally many `endpoints`"),
    ],
)
def test_a_refusal_names_the_key_and_the_remedy(topology, message):
    with pytest.raises(hxalloc.InputError, match=message):
        hxalloc.analyze({"topology": topology, "jobs": [JOB]})


@pytest.mark.parametrize("key", ["link_gbps", "node_gbps", "memory_gbps"])
def test_hardware_of_no_speed_is_refused(key):
    with pytest.raises(hxalloc.InputError, match=f"{key}: give a speed in Gb/s above 0"):
        hxalloc.analyze({"topology": TREE, "hardware": {key: 0}, "jobs": [JOB]})


@pytest.mark.parametrize("keys", [{"cable_gbps": 0}, {"slow_cables": [(0, 5, 100)]}])
def test_a_hyperx_made_in_python_is_checked_too(keys):
    with pytest.raises(hxalloc.InputError, match=r"above 0|no cable between switches 0 and 5"):
        hxalloc.HyperX([4, 4], **keys)


def test_slow_cables_override_a_graphs_own_speeds():
    topology = PAIR | {"cables": [[0, 1, 400]], "slow_cables": [[1, 0, 50]]}
    fabric = hxalloc.analyze({"topology": topology, "jobs": [JOB]}).machine
    assert fabric.slow_cables == ((0, 1, 50),)


@pytest.mark.parametrize("topology", [RAILS, TREE | {"cable_gbps": 100}])
def test_what_needs_packets_names_flows(topology):
    with pytest.raises(hxalloc.InputError, match=r'cannot represent .* "flow"'):
        hxalloc.simulate({"topology": topology, "jobs": [JOB]}, exact=True)
    with pytest.raises(hxalloc.InputError, match=r'latency curve .* "flow", run `hxalloc study`'):
        hxalloc.curve(topology=topology)


def test_commands_count_nodes_and_draw_all_adapters(cli, tmp_path):
    path = tmp_path / "rails.json"
    path.write_text(json.dumps({"topology": RAILS, "jobs": [JOB]}))
    size = json.loads(cli("topology", path, "--json").stdout)
    assert [size[key] for key in ("nodes", "endpoints", "ports", "wires")] == [8, 32, 64, 16]
    assert re.search(r"leaves 0-7 +A A A A a a a a\n", cli("analyze", path).stdout)


def test_compare_tries_the_placer_and_points_to_the_gpu_host():
    found = hxalloc.compare(topology=RAILS, ranks=16, ranks_per_node=4, bytes="1 MiB", workers=1)
    assert "balanced" in [row.strategy for row in found.rows]
    assert all(len(row.endpoints) == 4 and row.under_noise for row in found.rows)
    assert any("--host gpu" in note for note in found.notes)


def test_a_study_varies_adapters_and_speeds():
    """Each node sends 5 MiB over its adapters. The job is in one group, so it needs no cable."""
    scenario = {
        "topology": RAILS | {"concentration": 6},
        "hardware": {"host": "ideal"},
        "jobs": [JOB],
    }
    table = hxalloc.study(scenario, vary={"adapters": [1, 2, 4], "cable_gbps": [1]}, workers=1)
    assert list(table.job_seconds) == pytest.approx([5 * 2**20 / 25e9 / n for n in (1, 2, 4)])


def test_a_study_of_fabrics_counts_their_parts():
    scenario = {"topology": RAILS, "jobs": [JOB]}
    table = hxalloc.study(scenario, vary={"parents": [[2], [4]]}, workers=1)
    assert table[["switches", "ports", "wires"]].values.tolist() == [[10, 64, 16], [12, 96, 32]]
    assert "ports" not in hxalloc.study(scenario, vary={"ranks": [2, 4]}, workers=1)


def test_a_stored_run_keeps_adapters_and_their_speeds(tmp_path):
    leaves = {"0": "a/ib1,b/ib0", "1": "a/ib0,c/ib0", "2": "b/ib1"}
    machine = {"topology": TREE, "nodes": leaves, "named_adapters": True}
    machine |= {"adapter_gbps": {"b/ib1": 10}, "hardware": {"host": "ideal"}}
    scenario = {"machine": machine, "jobs": [JOB | {"ranks": 3}]}
    [key] = hxalloc.study(scenario, vary={"seed": [1]}, out=tmp_path, workers=1).run
    stored = json.loads(next(tmp_path.rglob(f"{key}.json")).read_text())
    # Half of each of b's two messages takes its slow adapter.
    for each in (scenario, stored["scenario"]):
        assert hxalloc.simulate(each).seconds == pytest.approx(2**20 / 1.25e9)
