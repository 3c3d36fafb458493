"""Failing and slowing parts by their names."""

import json
from itertools import permutations

import pytest

import hxalloc
from hxalloc import InputError
from hxalloc._network.faults import Parts
from hxalloc._network.machine_file import load_machine

MACHINE = {
    "routing": "ecmp",
    "named_adapters": True,
    "topology": {
        "kind": "graph",
        "cables": [[0, 2], [0, 2], [0, 2], [0, 3], [1, 2], [1, 3]],
        "endpoints": [2, 2, 0, 0],
        "slow_cables": [[0, 2, 100]],
    },
    "nodes": {"0": "n[1-2]/mlx5_0", "1": "n[1-2]/mlx5_1"},
    "switches": {
        "0": {"name": "MF0;leaf01:MQM8700/U1", "ports": [21, 22, 23, 24], "node_ports": [2, 1]},
        "1": {"name": "leaf02", "ports": [21, 22], "guid": "0xb8599f0300fc6de4"},
        "2": {"name": "spine", "ports": [7, 5, 6, 1]},
        "3": {"name": "spine"},
    },
}
WORK = {"kind": "all-to-all", "bytes": "64 MiB"}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("leaf01:22 to 2:5", ["leaf01:22", "LEAF01[22]", "leaf01 port 22", "leaf01/P22", "0:22"]),
        ("leaf01:22 to 2:5", ["MF0;leaf01:MQM8700/U1:22", "leaf01:22 to 2:5"]),
        ("leaf02:21 to 2:1", ["leaf02 to 2", "1 to 2", "0xb8599f0300fc6de4 21"]),
        ("switch leaf02", ["leaf02", "1", "S-b8599f0300fc6de4"]),
        ("n2/mlx5_1", ["n2/mlx5_1", " n2  mlx5_1"]),
        ("leaf01:1 to n2/mlx5_0", ["leaf01:1"]),
        ("n2", ["n2"]),
    ],
)
def test_a_part_has_many_names(text, names):
    assert {Parts(load_machine(MACHINE)).find(name).text for name in names} == {text}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"fail": "leaf1:21"},
            "fail: 'leaf1:21': .*no switch or host 'leaf1'; did you mean 'leaf01'",
        ),
        ({"fail": "leaf01:40"}, r"no live cable at that port; .* leaf01:\[1-2,21-24\]"),
        ({"fail": "leaf01 to leaf02"}, "no live cable joins them; leaf01 is cabled to 2, 3"),
        ({"fail": "leaf01 to 2"}, "3 cables join them; choose from: leaf01:21, leaf01:22"),
        ({"fail": "spine"}, "2 switches have this name; give a GUID or an id: '2', '3'"),
        ({"fail": "3:1"}, "does not know the ports of switch 3.*'3 to leaf01'"),
        ({"fail": "n1/mlx5_7"}, r"live adapters are n1/mlx5_\[0-1\]"),
        ({"fail": "4"}, "SWITCH:PORT.*last switch is '3'"),
        ({"fail": ["leaf02:21", "leaf02:22"]}, 'cut in two.* "leaf01" and "leaf02"'),
        ({"fail": ["n1", "n2"]}, "no node would be left"),
        ({"fail": 3, "failed_switches": [3]}, "has failed already"),
        ({"slow": {"leaf01:21": 0}}, "slow.leaf01:21: give a speed above 0 Gb/s"),
        ({"slow": {"leaf01:21": -5}}, "slow.leaf01:21: give a speed in Gb/s above 0"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        load_machine(MACHINE | keys)


@pytest.mark.parametrize(("failed", "slowed", "other"), list(permutations(range(3))))
def test_the_right_one_of_parallel_cables(failed, slowed, other):
    near, far = (21, 22, 23), (7, 5, 6)
    keys = {"fail": [f"2:{far[failed]}", f"0:{near[failed]}"], "slow": {f"0:{near[slowed]}": 25}}
    machine = load_machine(MACHINE | keys)
    speeds = machine.topology.port_gbps(200)
    for switch, numbers in ((0, near), (2, far)):
        by_port = dict(zip(machine.switches[switch].ports, speeds[switch], strict=False))
        wanted = [0, 25, 200 if other else 100]
        assert [by_port[numbers[at]] for at in (failed, slowed, other)] == wanted


def test_tables_keep_to_their_real_ports_when_a_parallel_cable_slows():
    def table(numbers, peer, forward):
        return {"ports": dict.fromkeys(numbers, peer), "forward": forward}

    machine = {
        "routing": "tables",
        "topology": {"kind": "graph", "cables": [[0, 1]] * 2, "endpoints": [1, 1]},
        "nodes": "a,b",
        "switches": {"0": {"ports": [2, 3]}, "1": {"ports": [2, 3]}},
        "tables": {
            "nodes": "a,b",
            "switches": {"0": table((2, 3), "1", [1, 3]), "1": table((2, 3), "0", [3, 1])},
        },
    }
    scenario = {"machine": machine, "jobs": [{"hosts": "a,b", "workload": WORK}]}
    whole, idle, used = (
        hxalloc.simulate(scenario | {"slow": slow}).seconds
        for slow in ({}, {"0:2": 50}, {"0:3": 50})
    )
    assert idle == whole and used == pytest.approx(4 * whole, rel=0.02)


def test_a_node_lives_on_with_its_other_adapters():
    machine = load_machine(MACHINE | {"fail": ["leaf01", "n2/mlx5_1"], "slow": {"n1": 50}})
    assert (machine.nodes, machine.lost_nodes) == ({"n1": 2}, {"n2"})
    assert machine.adapter_gbps == {0: 50, 2: 50}


def test_coordinates_and_ids_name_parts_of_any_fabric():
    scenario = {"routing": "min", "jobs": [{"strategy": "rest", "workload": WORK}]}
    named = {"topology": {"sides": [3, 3]}, "fail": ["0,0 to 0,1", 8], "slow": {"1 to 2": 20}}
    listed = {
        "failed_cables": [["0,0", "0,1"]],
        "failed_switches": [8],
        "slow_cables": [[1, 2, 20]],
    }
    results = [
        hxalloc.simulate(scenario | keys)
        for keys in (named, {"topology": {"sides": [3, 3], **listed}})
    ]
    assert results[0].to_dict() == results[1].to_dict()
    across = {"jobs": [{"endpoints": [3, 6], "workload": WORK}], "hardware": {"host": "ideal"}}
    assert hxalloc.simulate(scenario | named | across).seconds == pytest.approx(2**26 / 2.5e9)


def test_the_command(tmp_path, cli):
    (tmp_path / "m.json").write_text(json.dumps(MACHINE))
    scenario = {"machine": "m.json", "jobs": [{"hosts": "n[1-2]", "workload": WORK}]}
    (tmp_path / "s.json").write_text(json.dumps(scenario))
    done = cli("what-if", "m.json", "--fail", "n1 mlx5_0", "--bytes", "64MiB", cwd=tmp_path)
    assert done.stdout.startswith("Failed: n1/mlx5_0\nRouting: ecmp\n"), done.stderr
    done = cli("what-if", "s.json", "--slow", "n1=50", "--json", cwd=tmp_path)
    (job,) = json.loads(done.stdout)["jobs"]
    assert job["after"] == pytest.approx(4 * job["before"], rel=0.02)
    done = cli("what-if", "m.json", "--slow", "leaf01:21=0", cwd=tmp_path)
    assert done.returncode == 2 and "above 0 Gb/s" in done.stderr


def test_a_slow_switch_slows_its_live_cables_at_both_ends_and_its_adapters():
    machine = load_machine(MACHINE | {"slow": {"leaf02": 10}, "fail": "leaf02:22"})
    assert machine.topology.port_gbps(200).tolist() == [
        [100, 200, 200, 200],
        [10, 0, 0, 0],
        [100, 200, 200, 10],
        [200, 0, 0, 0],
    ]
    assert machine.adapter_gbps == {2: 10, 3: 10}
