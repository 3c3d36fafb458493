import json
import tomllib
from pathlib import Path

import pytest

from hxalloc import HyperX, InputError
from hxalloc._network.machine_file import load_machine

FORMAT_1 = Path(__file__).parent / "data" / "format-1.toml"
EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"topology": {"sides": [2, 3], "concentration": 2}, "nodes": "n[01-12]"}


def test_format_1_stays_readable():
    machine = load_machine(FORMAT_1)
    assert machine.topology == HyperX([2, 3], 2, [(0, 1), (2, 5)])
    assert list(machine.nodes.items()) == [("a1", 0), ("a2", 1), ("a3", 2), ("b9", 10), ("b1", 11)]
    assert machine.endpoints.tolist() == [0, 1, 2, 10, 11]
    assert machine.static_routing
    assert machine.router.virtual_channels == 8


def test_the_examples_load():
    paper = load_machine(EXAMPLES / "machine.toml")
    assert paper.topology == HyperX([8, 8], 8)
    assert paper.names_of([511, 0]) == ["n511", "n000"]
    irregular = load_machine(EXAMPLES / "machine-irregular.toml")
    assert irregular.endpoints_of(["b01", "a16"]).tolist() == [16, 14]


def test_json_and_windows_files_read_alike(tmp_path):
    text = FORMAT_1.read_text()
    (tmp_path / "m.json").write_text(json.dumps(tomllib.loads(text)))
    (tmp_path / "m.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_machine(tmp_path / "m.json") == load_machine(FORMAT_1)
    assert load_machine(tmp_path / "m.toml") == load_machine(FORMAT_1)


def test_keys_written_below_a_table_still_count():
    text = '[topology]\nsides = [2, 3]\nrouting = "dor"\nnodes = "n[01-12]"\n'
    assert load_machine(tomllib.loads(text)) == load_machine({**SMALL, "routing": "dor"})


@pytest.mark.parametrize("key", ["1,2", "1, 2", "(1, 2)", "[1,2]", "1 2", "01;02", (1, 2)])
def test_coordinates_may_be_spelt_in_several_ways(key):
    assert load_machine({**SMALL, "nodes": {key: "x"}}).nodes == {"x": 10}


def test_the_order_of_the_table_does_not_matter():
    machine = load_machine({**SMALL, "nodes": {"1,0": "y", "0,1": "x"}})
    assert list(machine.nodes.items()) == [("x", 2), ("y", 6)]


def test_a_topology_object_keeps_its_failed_cables():
    topology = HyperX([2, 3], 2, [(0, 1)])
    assert load_machine({**SMALL, "topology": topology}).topology == topology


def test_a_switch_may_be_cut_off_only_if_it_has_no_nodes():
    cut = {**SMALL, "failed_cables": [["0,0", "0,1"], ["0,0", "0,2"], ["0,0", "1,0"]]}
    assert len(load_machine({**cut, "nodes": {"0,1": "x", "1,0": "y"}}).nodes) == 2
    with pytest.raises(InputError, match='no path remains between switches "0,0" and "0,1"'):
        load_machine(cut)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes": "n[1-11]"}, "nodes: this names 11 nodes, but 2x3 with concentration 2 has 12"),
        ({"nodes": "n[1-11],n3"}, "nodes: 'n3' appears twice"),
        ({"nodes": "n[12-1]"}, "nodes: cannot read the hostlist"),
        ({"nodes": 12}, "nodes: give a hostlist in quotes"),
        ({"nodes": {}}, "nodes: no switch has a node"),
        ({"nodes": {"0,0": "x", "1,1": "x"}}, "nodes: 'x' appears twice"),
        ({"nodes": {"0,0": "x", "0, 0": "y"}}, "nodes: switch '0, 0': it appears twice"),
        ({"nodes": {"0,0": "x[1-3]"}}, "it has 3 nodes, but [topology] gives it 2 endpoints"),
        ({"nodes": {"0,0": {"x": "y"}}}, "nodes: switch '0,0': give a hostlist"),
        ({"nodes": {"2,0": "x"}}, "nodes: switch '2,0' is outside the machine"),
        ({"nodes": {"4": "x"}}, "nodes: '4' is not a switch"),
        ({"failed_cables": [["0,0", "1,1"]]}, "failed_cables[0]: no cable joins '0,0' and '1,1'"),
        ({"failed_cables": ["0,0", "0,1"]}, "failed_cables[0]: '0,0' is not a pair of switches"),
        ({"failed_cables": [[0, 0], [0, 1]]}, "failed_cables[0]: no cable joins 0 and 0"),
        ({"failed_cable": []}, "did you mean 'failed_cables'?"),
        ({"routing": "omniwar"}, "did you mean 'omni-war'?"),
        ({"switches": {"0,0": {"ports": [10**30]}}}, "switches.0,0.ports[0]: should be less"),
        ({"format_version": 2}, "upgrade hxalloc"),
        ({"jobs": []}, "this is a scenario"),
    ],
)
def test_errors_name_the_file_and_the_key(tmp_path, change, message):
    path = tmp_path / "machine.json"
    path.write_text(json.dumps({**SMALL, **change}))
    with pytest.raises(InputError) as error:
        load_machine(path)
    assert str(error.value).startswith(f"{path}: ")
    assert message in str(error.value)


@pytest.mark.parametrize("name", ["n7", "N07", "n07.cluster"])
def test_an_unknown_node_gets_the_near_one(name):
    with pytest.raises(InputError, match="did you mean 'n07'"):
        load_machine(SMALL).endpoints_of([name])
