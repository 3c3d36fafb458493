"""Tables after faults: they are those of OpenSM run by hand, and no real subnet is ever touched."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from machines.dumps import hyperx_cables, numbered_hosts
from machines.ibsim import PATH, require, simulated

import hxalloc
from hxalloc import InputError, SimulationError
from hxalloc._network import opensm, private_subnet
from hxalloc._network.machine_file import load_machine
from hxalloc._network.tables import follow
from hxalloc._scenarios.schema import Scenario

ROOT = Path(__file__).parents[2]
# Neither the GUIDs nor the ports are in the order of the names.
TREE = [(leaf, spine) for spine, leaf in product((5, 4, 6), range(4))]
HOSTS = [(n % 4, f"n{n} mlx5_0") for n in (0, 3, 1, 2, *range(23, 3, -1))]
RAILS = [(2 * (n // 4) + k, f"n{n} mlx5_{k}") for n in range(8) for k in range(2)]
GRID, GRID_HOSTS = hyperx_cables([3, 3]), numbered_hosts([3, 3], 2)
ALL_TO_ALL = {"strategy": "rest", "workload": {"kind": "all-to-all", "bytes": "1 MiB"}}
SMALL = {"topology": {"sides": [3], "concentration": 1}, "nodes": "n[0-2]"}


@pytest.fixture(autouse=True)
def _afresh():
    require()
    opensm._sweep.cache_clear()


def by_hand(folder, cables, hosts, engine, unplugged=(), ends_with=None):
    folder.mkdir()
    with simulated(folder, cables, hosts, unplugged) as subnet:
        subnet.route(engine, *["-Q"] * (engine == "dfsssp"), ends_with=ends_with)
    return subnet


def discovered(folder, cables=TREE, hosts=HOSTS, engine="ftree"):
    subnet = by_hand(folder / "whole", cables, hosts, engine)
    hxalloc.discover(subnet.dump, tables=subnet.tables).save(folder / "machine.toml")
    return folder / "machine.toml"


def built(machine, **keys):
    return Scenario.parse({"machine": machine, "jobs": [ALL_TO_ALL], **keys}).build_machine()


def dumped_entries(subnet):
    """The real port of each switch for each adapter, but for the switch's own."""
    entries, own = {}, set()
    for switch, lines in re.findall(
        r"Switch.*# \"(sw\d+)\".*\n((?:\[.*\n)*)", subnet.dump.read_text()
    ):
        own |= {(switch, name) for name in re.findall(r'# "(n\d+ \w+)"', lines)}
    for table in subnet.tables.read_text().split("Unicast")[1:]:
        switch = re.search(r"\('(\w+)'\)", table)[1]
        for port, name in re.findall(r" (\d+) # Channel Adapter.*'(.*)'", table):
            entries[switch, name] = int(port)
    return {key: port for key, port in entries.items() if key not in own}


def our_entries(machine):
    named = machine.adapter_names or {f"{n}/mlx5_0": at for n, at in machine.nodes.items()}
    return {
        (real.name, name.replace("/", " ")): machine.port_numbers.cables[
            switch, machine.tables.ports[switch, endpoint]
        ]
        for (switch, real), (name, endpoint) in product(machine.switches.items(), named.items())
        if machine.tables.ports[switch, endpoint] >= 0
    }


@pytest.mark.parametrize(
    ("cables", "hosts", "engine", "fail", "unplugged", "ends_with"),
    [
        (TREE, HOSTS, "ftree", ["sw1:8"], [("sw1", 8)], "minhop"),
        (TREE, HOSTS, "ftree", ["sw4"], ["sw4"], "ftree"),
        (TREE, HOSTS, "ftree", ["sw3"], ["sw3"], "ftree"),
        (TREE, HOSTS, "minhop", ["n5", "sw2 to sw6"], ["n5 mlx5_0", ("sw2", 9)], "minhop"),
        (TREE, RAILS, "ftree", ["n2 mlx5_0", "sw5[2]"], ["n2 mlx5_0", ("sw5", 2)], "minhop"),
        (GRID * 3, GRID_HOSTS, "minhop", ["sw0:3", "sw0:8"], [("sw0", 3), ("sw0", 8)], "minhop"),
        (GRID * 2, GRID_HOSTS, "dfsssp", ["sw4:3"], [("sw4", 3)], "dfsssp"),
        (GRID[1:], GRID_HOSTS, "dfsssp", ["sw0:3"], [("sw0", 3)], "dfsssp"),
    ],
    ids=["uplink", "spine", "leaf", "host", "rails", "parallel", "dfsssp", "damaged before"],
)
def test_new_tables_are_those_of_opensm_run_by_hand(
    tmp_path, cables, hosts, engine, fail, unplugged, ends_with
):
    path = discovered(tmp_path, cables, hosts, engine)
    wanted = dumped_entries(by_hand(tmp_path / "cut", cables, hosts, engine, unplugged, ends_with))
    assert wanted != our_entries(load_machine(path))
    for routing in ("tables", engine):
        machine = built(path, fail=fail, routing=routing)
        assert our_entries(machine) == wanted
    assert ("fell back to minhop" in " ".join(machine.remarks)) == (ends_with != engine)


@pytest.mark.parametrize("line", ['fail = ["sw0 to sw4"]', "failed_cables = [[{sw0}, {sw4}]]"])
def test_a_machine_file_may_fail_a_cable_that_its_tables_use(tmp_path, line):
    path = discovered(tmp_path)
    wanted = our_entries(built(path, fail="sw0:8"))
    ids = {real.name: switch for switch, real in load_machine(path).switches.items()}
    path.write_text(f"{line.format(**ids)}\n{path.read_text()}")
    assert our_entries(load_machine(path)) == wanted


def test_a_failed_cable_that_the_tables_use_in_one_direction_is_rerouted(tmp_path):
    """The first leaf has one target beyond it, and so sends up one cable but receives on three."""
    cables = list(product((0, 1), (2, 3, 4)))
    hosts = [(n // 3, f"n{n} mlx5_0") for n in range(4)]
    path = discovered(tmp_path, cables, hosts, "minhop")
    text = path.read_text()
    for spine in (2, 3, 4):
        path.write_text(f"failed_cables = [[0, {spine}]]\n{text}")
        assert "The new tables are OpenSM's" in load_machine(path).remarks[0]


@pytest.mark.parametrize("fail", ["sw0:8", "sw4", ["sw0:7", "sw0:8", "sw1:9"]])
def test_without_opensm_only_broken_routes_change(tmp_path, monkeypatch, fail):
    path = discovered(tmp_path)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    old, new = load_machine(path), built(path, fail=fail)
    assert re.search("routes which survive stay.* is not installed", *new.remarks)

    def route(machine, switch, target):
        hops = follow(
            machine.topology, machine.tables.ports, np.array([switch]), np.array([target])
        )
        return [(hop.at[0], hop.port[0]) for hop in hops]

    for switch, target in product(set(old.topology.switch_of(old.endpoints)), old.endpoints):
        before, after = route(old, switch, target), route(new, switch, target)
        assert all(new.topology.peers[hop] >= 0 for hop in after)
        assert len(after) == new.topology.hops(switch, new.topology.switch_of(target))
        assert after == before or any(new.topology.peers[hop] < 0 for hop in before)
    with pytest.raises(InputError, match="routing: ftree needs OpenSM: ibsim is not installed"):
        built(path, routing="ftree")


def test_tables_that_no_usual_engine_gives_are_repaired(tmp_path):
    machine = built(discovered(tmp_path, GRID, GRID_HOSTS, "nue"), fail="sw0:3")
    assert re.search("routes which survive stay.* name your engine", *machine.remarks)


def test_one_command_gives_the_time_before_and_after(tmp_path, cli):
    path = discovered(tmp_path)
    answer = json.loads(cli("what-if", path, "--fail", "sw1:8", "--json").stdout)
    assert answer["faults"] == [{"part": "sw1:8 to sw4:2", "gbps": 0}]
    subnet = by_hand(tmp_path / "cut", TREE, HOSTS, "ftree", [("sw1", 8)], "minhop")
    hxalloc.discover(subnet.dump, tables=subnet.tables).save(tmp_path / "cut.toml")
    job = {"hosts": list(load_machine(path).nodes), "workload": ALL_TO_ALL["workload"]}
    for when, machine in (("before", path), ("after", tmp_path / "cut.toml")):
        seconds = hxalloc.simulate({"machine": machine, "jobs": [job]}).seconds
        assert answer["jobs"][0][when] == pytest.approx(seconds)
    # A leaf sends 6 x 18 messages up, over three cables of 8 Gb/s and then over two.
    over_three, over_two = (108 * 2**20 / 1e9 / cables for cables in (3, 2))
    assert over_three <= answer["jobs"][0]["before"] < over_two <= answer["jobs"][0]["after"]


def test_the_manual_shows_what_the_command_prints(tmp_path, cli):
    site = ROOT / "examples" / "site"
    found = hxalloc.discover(site / "fabric.txt.gz", tables=site / "tables.txt.gz")
    found.save(tmp_path / "out" / "machine.toml")
    page = (ROOT / "docs" / "failures.md").read_text()
    command, shown = re.search(r"\$ hxalloc (.*)\n([^`]*)", page).groups()
    done = cli(*command.split(), cwd=tmp_path)
    assert done.stdout + done.stderr.splitlines(keepends=True)[-1] == shown


def test_a_study_runs_each_engine_once_and_reuses_only_equal_tables(tmp_path, monkeypatch):
    path = discovered(tmp_path)
    example = ROOT / "examples" / "site" / "engines.toml"
    table = hxalloc.study(example, vary={"machine": [str(path)], "seeds": 2})
    assert set(table.routing[table.status == "ok"]) == {"minhop", "ftree", "dfsssp", "ecmp"}
    assert opensm._sweep.cache_info().misses == 3

    scenario = {"machine": path, "fail": "sw1:8", "jobs": [ALL_TO_ALL]}
    rerouted = hxalloc.study(scenario, out=tmp_path / "out").seconds[0]
    opensm._sweep.cache_clear()
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    repaired = hxalloc.study(scenario, out=tmp_path / "out").seconds[0]
    assert repaired == hxalloc.simulate(scenario).seconds != rerouted


def test_an_engine_is_a_routing_on_any_fabric():
    topology = {"kind": "fat-tree", "children": [4], "parents": [4]}
    scenario = {"topology": topology, "hardware": {"host": "ideal"}, "jobs": [ALL_TO_ALL]}
    # An adapter carries 15 messages. But `dor` sends all that leave a leaf up one cable.
    for routing, turns in (("ftree", 15), ("d-mod-k", 15), ("opensm-dor", 4 * 12)):
        seconds = hxalloc.simulate(scenario | {"routing": routing}).seconds
        assert seconds == pytest.approx(turns * 2**20 / 25e9)
    assert hxalloc.place({**SMALL, "routing": "dfsssp"}, nodes=2).hosts
    with pytest.raises(InputError, match="past the limits for OpenSM"):
        load_machine(
            {
                "topology": {"sides": [16] * 3, "concentration": 1},
                "nodes": "n[0-4095]",
                "routing": "minhop",
            }
        )


def test_large_tables_are_kept_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(opensm, "_WORTH_KEEPING", 0)
    first = built(SMALL, routing="ftree")
    (kept,) = tmp_path.glob("hxalloc/opensm/*")
    kept.write_bytes(kept.read_bytes()[:9])
    for _ in ("damaged", "whole"):
        opensm._sweep.cache_clear()
        again = built(SMALL, routing="ftree")
        assert (again.tables, again.remarks) == (first.tables, first.remarks)
        monkeypatch.setattr(opensm, "swept", None)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a script ahead of a real program."""

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{PATH}")

    return install


def test_opensm_never_starts_where_it_could_open_a_port(monkeypatch):
    with TemporaryDirectory() as name:
        (devices := Path(name)).chmod(0o755)
        monkeypatch.setattr(private_subnet, "_DEVICES", devices)
        (devices / "umad0").touch()
        (devices / "umad0").chmod(0o666)
        with pytest.raises(InputError, match="never started where it could open a real"):
            built(SMALL, routing="minhop")
        # Root could still open this one, so it has to give that up.
        (devices / "umad0").chmod(0)
        assert built(SMALL, routing="minhop").tables.longest_path == 1


def test_opensm_binds_to_no_port_but_its_own(stand_in):
    """To OpenSM, a simulated port with another GUID is as a real one would be."""
    real = shutil.which("ibsim", path=PATH)
    stand_in("ibsim", f'sed -i 1d fabric.net; exec {real} "$@"')
    with pytest.raises(SimulationError, match=r"opensm failed.*bind"):
        built(SMALL, routing="minhop")


def test_a_file_with_a_failure_opens_although_the_simulator_is_broken(tmp_path, stand_in):
    path = discovered(tmp_path)
    stand_in("ibsim", "echo out of order; exit 1")
    [remark] = built(path, fail="sw0:8").remarks
    assert re.search("routes which survive stay.*ibsim failed.*out of order", remark)


def test_the_callers_environment_stays_out(tmp_path, monkeypatch):
    monkeypatch.setenv("SIM_HOST", "elsewhere")
    monkeypatch.setenv("OSM_CACHE_DIR", str(tmp_path / "cache"))
    assert built(SMALL, routing="minhop").tables
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_command(stand_in, tmp_path, how):
    stand_in("opensm", "echo $$ > started; exec sleep 60")
    (tmp_path / "machine.json").write_text(json.dumps({**SMALL, "routing": "minhop"}))
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "hxalloc", "place", tmp_path / "machine.json", "--nodes", "2"]

    def soon(condition):
        deadline = time.monotonic() + 60
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return found

    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}) as process:
        pid = soon(lambda: "".join(each.read_text() for each in scratch.glob("*/started")))
        group = str(os.getpgid(int(pid)))
        process.send_signal(how)

    def is_running(stat):
        try:
            state, _, its_group = stat.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            return False
        return its_group == group and state != "Z"

    soon(lambda: not any(map(is_running, Path("/proc").glob("[0-9]*/stat"))))
    assert list(scratch.iterdir()) == []
