import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slurm.controller import install_site

from hxalloc._network.hostlist import expand
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.groupings import cut, grouping_names
from hxalloc._runs.moments import Timer
from hxalloc._runs.site_trial import candidates, try_groups
from hxalloc._slurm.config import FILES, site_files
from hxalloc._slurm.installation import read_installation
from hxalloc._slurm.old_module import remove_old_files

DATA = Path(__file__).parent / "data"
TREE = """nodes = "n[00-63]"
topology = { kind = "fat-tree", children = [8], parents = [2], concentration = 8 }
"""
ONE_SWITCH = 'nodes = "n[00-63]"\n[topology]\nsides = [1]\nconcentration = 64\n'
SMALL = 'nodes = "n[00-63]"\n[topology]\nsides = [4, 4]\n'


@pytest.fixture
def configure(cli, tmp_path):
    def run(text, *options):
        (tmp_path / "machine.toml").write_text(text)
        return cli("slurm", "config", "machine.toml", "--out", "site", *options, cwd=tmp_path)

    return run


@st.composite
def machines(draw):
    """Any shape, with switches short of nodes."""
    sides = draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
    topology = HyperX(sides, 3)
    nodes = {}
    for switch, at in enumerate(np.ndindex(*sides)):
        if count := draw(st.integers(0 if switch else 1, 3)):
            nodes[",".join(map(str, at))] = f"s{switch}n[1-{count}]"
    return load_machine({"topology": topology, "nodes": nodes})


def leaves_of(text):
    return [expand(hostlist) for hostlist in re.findall(r" Nodes=(\S+)", text)]


@given(machines())
def test_the_leaves_hold_every_node_once(machine):
    for name in grouping_names(machine):
        leaves = leaves_of(site_files(machine, cut(machine, name))["topology.conf"])
        assert sorted(node for leaf in leaves for node in leaf) == sorted(machine.nodes)
    for leaf in cut(machine, "diagonals").leaves:
        switches = np.unique(leaf // 3)
        for axis in machine.topology.coordinates(switches).T:
            assert len(set(axis)) == len(switches)


@pytest.mark.parametrize("is_discovered", [False, True])
@pytest.mark.parametrize(
    ("shape", "leaves", "pods"),
    [
        ({"kind": "fat-tree", "children": [6], "parents": [2]}, 6, None),
        ({"kind": "fat-tree", "children": [3, 2], "parents": [2, 2]}, 6, [0, 0, 0, 1, 1, 1]),
        ({"kind": "dragonfly", "group_size": 4, "global_cables": 2}, 36, sorted([*range(9)] * 4)),
    ],
)
def test_a_tree_or_a_dragonfly_gets_its_real_leaves_and_groups(shape, leaves, pods, is_discovered):
    nodes = f"n[1-{2 * leaves}]"
    machine = load_machine({"nodes": nodes, "topology": {**shape, "concentration": 2}})
    if is_discovered:
        fabric = machine.topology
        graph = {"cables": fabric.cables.tolist(), "endpoints": fabric.endpoint_counts.tolist()}
        machine = load_machine({"nodes": nodes, "topology": {"kind": "graph", **graph}})
    groups, *flat = candidates(machine, grouping_names(machine))
    assert [each.pods for each in flat] == ([None] if pods else [])
    assert np.array_equal(groups.leaves, np.arange(2 * leaves).reshape(-1, 2))
    assert groups.pods == pods


def test_a_single_switch_is_one_leaf():
    topology = {"kind": "graph", "cables": [], "endpoints": [4]}
    groups = cut(load_machine({"nodes": "n[1-4]", "topology": topology}), "nested")
    assert (len(groups.leaves), groups.pods) == (1, None)


def best_for(**keys):
    machine = load_machine({"nodes": "n[000-215]", "topology": {"sides": [6, 6]}, **keys})
    return try_groups(Timer(machine), candidates(machine, ["rows", "diagonals"]))


def test_under_static_routing_a_busy_machine_gains_from_diagonals_and_not_from_rows():
    diagonals, rows = best_for(routing="dor")
    assert (diagonals.groups.name, diagonals.gains) == ("diagonals", True)
    assert diagonals.by_workload[0].min() > 1.15 > rows.by_workload[0].max()


def test_plain_slurm_goes_by_the_names_of_the_nodes():
    """Where they follow the diagonals already, there is little left to gain."""
    intact = load_machine({"nodes": "n[000-215]", "topology": {"sides": [6, 6]}})
    numbers = np.concatenate(cut(intact, "diagonals").leaves).argsort()
    diagonals, rows = best_for(routing="dor", nodes=[f"n{number}" for number in numbers])
    assert rows.by_workload[0].max() < diagonals.by_workload[0].min()
    assert diagonals.by_workload[0].max() < 1.15 and rows.by_workload[0].max() < 1


def test_a_thin_tree_gets_its_switches(configure, tmp_path):
    done = configure(TREE)
    assert "(flow model, mpi host)" in done.stdout
    assert "The groups are switches." in done.stdout and "No controller" in done.stderr
    assert sorted(path.name for path in (tmp_path / "site").iterdir()) == sorted(FILES)
    assert leaves_of((tmp_path / "site/topology.conf").read_text())[1] == expand("n[08-15]")


def test_where_nothing_gains_nothing_is_written(configure, tmp_path):
    done = configure(ONE_SWITCH)
    assert done.returncode == 0 and "nothing to install" in done.stdout
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize("name", ["slurm.example.conf", "topology.conf.old"])
def test_an_update_never_replaces_the_machine_file(cli, tmp_path, name):
    machine = tmp_path / name
    machine.write_text(ONE_SWITCH)
    done = cli("slurm", "config", machine, "--out", tmp_path, "--update", "--groups", "switches")
    assert done.returncode == 2 and "would replace this input" in done.stderr
    assert machine.read_text() == ONE_SWITCH


def test_an_update_keeps_forced_groups_until_told_otherwise(configure, tmp_path):
    assert "do not gain" in configure(ONE_SWITCH, "--groups", "switches").stderr
    assert "are up to date" in configure(ONE_SWITCH, "--update").stdout
    assert "nothing to install" in configure(ONE_SWITCH, "--update", "--groups", "best").stdout
    assert (tmp_path / "site/topology.conf").exists()  # Slurm may be reading it
    assert not (tmp_path / "site/slurm.example.conf").exists()


@pytest.mark.parametrize(
    ("release", "groups", "partitions"),
    [("first-release", "diagonals", []), ("second-release", "antidiagonals", ["a", "b"])],
)
def test_an_update_takes_the_old_module_out(configure, tmp_path, release, groups, partitions):
    site = shutil.copytree(DATA / release, tmp_path / "site")
    (site / "notes.lua").write_text("mine")
    leaves = leaves_of((site / "topology.conf").read_text())
    assert f"{read_installation(site).stem}s" == groups
    done = configure(SMALL, "--update", "--groups", groups)
    assert "out of JobSubmitPlugins" in done.stdout and "Switches=9999" in done.stdout, done.stderr
    assert {path.name for path in site.iterdir() if path.suffix != ".old"} == {*FILES, "notes.lua"}
    assert "lua" not in (site / "slurm.example.conf").read_text()
    assert leaves_of((site / "topology.conf").read_text()) == leaves
    assert read_installation(site).partitions == partitions


@pytest.mark.parametrize(
    ("use", "kept"),
    [
        ("copied", []),
        ("linked", ["job_submit.example.lua"]),
        ("edited", ["job_submit.example.lua"]),
        ("loaded without pcall", ["hxalloc.lua"]),
    ],
)
def test_an_old_file_stays_if_it_has_the_sites_rules_or_slurm_needs_it(tmp_path, use, kept):
    site = shutil.copytree(DATA / "second-release", tmp_path / "site")
    example, script = site / "job_submit.example.lua", tmp_path / "job_submit.lua"
    if use == "linked":
        script.symlink_to(example)
    elif use == "edited":
        example.write_text(example.read_text().replace("end\n", "    job_desc.nice = 1\nend\n"))
    else:
        script.write_text(example.read_text() if use == "copied" else 'dofile("x/hxalloc.lua")')
    assert remove_old_files(site, script)[1] == kept
    assert [path.name for path in site.glob("*.lua")] == kept
    assert not (site / "hxalloc.mode").exists()


@pytest.mark.parametrize("flag", [["--max-wait", "0"], ["--mode", "log"]])
def test_the_flags_for_waiting_are_gone(configure, tmp_path, flag):
    assert configure(SMALL, *flag).returncode == 2 and not (tmp_path / "site").exists()


def test_an_update_keeps_the_settings_the_other_nodes_and_the_old_files(configure, tmp_path):
    site = install_site(
        tmp_path / "site", machine=ONE_SWITCH, known=["x1"], partitions=["a"], is_forced=True
    )
    with (site / "topology.conf").open("a") as file:
        print("SwitchName=mine Nodes=x2", file=file)
    (site / "topology.conf").chmod(0o604)
    before = (site / "topology.conf").read_text()
    done = configure(ONE_SWITCH.replace("n[", "m["), "--update")
    assert "Updated topology.conf, topology.yaml" in done.stdout, done.stderr
    installed = read_installation(site)
    assert installed.leaves == {"diagonal0": "m[00-63]", "elsewhere": "x[1-2]"}
    assert installed.partitions == ["a"]
    assert (site / "topology.conf.old").read_text() == before
    assert (site / "topology.conf").stat().st_mode & 0o777 == 0o604


def test_an_update_leaves_the_sites_own_topology(configure, tmp_path):
    site = install_site(tmp_path / "site")
    (site / "topology.yaml").write_text("mine")
    done = configure(SMALL, "--update")
    assert done.returncode == 2 and "topology.yaml: hxalloc did not write this" in done.stderr
    assert (site / "topology.yaml").read_text() == "mine"


def test_a_partition_name_stays_text(configure):
    done = configure(SMALL, "--partition", "a\nSelectType=x")
    assert done.returncode == 2 and "--partition: 'a\\nSelectType=x' cannot" in done.stderr


def test_it_overwrites_nothing(configure, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/topology.conf").write_text("mine")
    done = configure(SMALL)
    assert done.returncode == 2 and "topology.conf exists" in done.stderr
    assert [path.read_text() for path in (tmp_path / "site").iterdir()] == ["mine"]


@pytest.mark.parametrize("out", ["machine.toml", "machine.toml/site"])
def test_a_bad_folder_is_refused_before_the_simulation(configure, out):
    done = configure(SMALL, "--out", out)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{out}: a file is in the way" in done.stderr


def test_a_name_that_slurm_would_misread_is_refused(configure, tmp_path):
    done = configure(SMALL.replace("n[00-63]", "n[00-62],a#b"))
    assert done.returncode == 2 and "machine.toml: nodes: 'a#b'" in done.stderr
    assert not (tmp_path / "site").exists()
