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
from hxalloc._network.machine import load_machine
from hxalloc._placement.groupings import grouping_names
from hxalloc._placement.site_rules import site_rules
from hxalloc._runs.site_trial import try_groupings
from hxalloc._slurm.config import site_files
from hxalloc._slurm.installation import read_installation, write_new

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


@given(machines())
def test_on_any_empty_machine_no_job_waits(machine):
    is_free = np.ones(machine.topology.endpoints, bool)
    for grouping in grouping_names(machine):
        rules = site_rules(machine, grouping=grouping)
        assert sorted(np.concatenate(rules.groups)) == list(machine.endpoints)
        for size in range(1, len(machine.nodes) + 1):
            assert len(set(machine.names_of(rules.pick(is_free, size)))) == size


@given(machine=machines())
def test_the_leaves_are_diagonals_and_hold_every_node_once(machine, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "unwritten"
    text = site_files(machine, site_rules(machine), folder, "on")[folder / "topology.conf"]
    leaves = [expand(hostlist) for hostlist in re.findall(r" Nodes=(\S+)", text)]
    assert sorted(name for leaf in leaves for name in leaf) == sorted(machine.nodes)
    for leaf in leaves:
        switches = np.unique(machine.endpoints_of(leaf) // 3)
        for axis in machine.topology.coordinates(switches).T:
            assert len(set(axis)) == len(switches)


@pytest.mark.parametrize(
    ("routing", "options", "mode"),
    [("omni-war", [], "on"), ("dor", [], "log"), ("dor", ["--mode", "on"], "on")],
)
def test_where_diagonals_do_not_win_it_warns_and_only_logs(
    configure, tmp_path, routing, options, mode
):
    done = configure(f'routing = "{routing}"\n{SMALL}', *options)
    assert done.returncode == 0, done.stderr
    assert f"Under {routing} routing" in done.stdout and "at most 300 s" in done.stdout
    assert ("warning: diagonals do not win" in done.stderr) == (routing == "dor")
    assert "No controller" in done.stderr
    assert (tmp_path / "site/hxalloc.mode").read_text() == f"{mode}\n"


def chosen_for(routing, nodes="n[00-63]", tables=None, **shape):
    topology = {"sides": [4, 4], **shape}
    machine = load_machine(
        {"routing": routing, "nodes": nodes, "topology": topology, "tables": tables}
    )
    candidates = [site_rules(machine, grouping=name) for name in grouping_names(machine)]
    trial = try_groupings(machine, candidates)[0]
    return trial.rules.grouping, trial.wins


def test_groups_that_slow_any_size_down_are_passed_over():
    """With wide columns, a job of one column gains, but one of two takes twice as long."""
    assert chosen_for("dor", parallel_cables=[4, 1]) == ("rows", False)


def test_failed_cables_turn_the_verdict():
    assert chosen_for("dor") == ("diagonals", False)
    in_every_row = [[4 * row, 4 * row + 1] for row in range(4)]
    assert chosen_for("dor", failed_cables=in_every_row) == ("columns", True)


def test_the_machines_own_tables_decide():
    """These send what changes column through column 0, which only the columns are spared."""

    def next_switch(at, target):
        if at % 4 == target % 4:
            return target
        if at % 4:
            return at - at % 4
        return at + target % 4 if at // 4 == target // 4 else target - target % 4

    switches = {
        f"{at // 4},{at % 4}": {
            "ports": {peer + 1: f"{peer // 4},{peer % 4}" for peer in range(16) if peer != at},
            "forward": [next_switch(at, node // 4) + 1 for node in range(64)],
        }
        for at in range(16)
    }
    tables = {"nodes": "n[00-63]", "switches": switches}
    assert chosen_for("tables", tables=tables) == ("columns", True)


def test_slurm_alone_takes_nodes_in_the_order_of_their_names():
    blocks = np.arange(64).reshape(2, 2, 2, 2, 4).transpose(0, 2, 1, 3, 4).ravel()
    assert chosen_for("dor", nodes=[f"n{number}" for number in blocks])[1]


def test_an_update_keeps_groups_that_are_as_good(configure, tmp_path):
    configure(SMALL, "--groups", "antidiagonals")
    assert "are up to date" in configure(SMALL, "--update").stdout
    assert "SwitchName=antidiagonal0 " in (tmp_path / "site/topology.conf").read_text()


def test_the_files_of_the_first_release_are_updated(configure, tmp_path):
    site = shutil.copytree(Path(__file__).parent / "data/first-release", tmp_path / "site")
    leaves = re.findall("SwitchName=.*", (site / "topology.conf").read_text())
    done = configure(SMALL, "--update")
    assert done.returncode == 0, done.stderr
    installed = read_installation(site)
    assert (installed.mode, installed.max_wait) == ("on", 600) and "SURVEY" in installed.module
    assert re.findall("SwitchName=.*", (site / "topology.conf").read_text()) == leaves
    assert (site / "topology.yaml").exists()


def test_another_fabric_is_refused_with_what_serves_it(configure, tmp_path):
    tree = 'nodes = "n[1-8]"\n[topology]\nkind = "fat-tree"\nchildren = [4]\nparents = [2]\n'
    done = configure(tree)
    assert done.returncode == 2 and "machine.toml: the site rules need a HyperX" in done.stderr
    assert "slurm sbatch" in done.stderr and not (tmp_path / "site").exists()


def test_an_update_keeps_the_settings_and_the_old_files(configure, tmp_path):
    site = tmp_path / "site"
    configure(SMALL, "--mode", "off", "--max-wait", "900", "--partition", "a,b")
    (site / "hxalloc.lua").chmod(0o604)
    before = (site / "topology.conf").read_text()
    done = configure(SMALL.replace("n[", "m["), "--update")
    assert "Updated topology.conf, topology.yaml, hxalloc.lua in" in done.stdout, done.stderr
    installed = read_installation(site)
    assert (installed.mode, installed.max_wait, installed.partitions) == ("off", 900, ["a", "b"])
    assert "max_switch_wait=900" in (site / "slurm.example.conf").read_text()
    assert (site / "topology.conf").read_text() == before.replace("=n[", "=m[")
    assert (site / "topology.conf.old").read_text() == before
    assert (site / "hxalloc.lua").stat().st_mode & 0o777 == 0o604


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
    (tmp_path / "site/hxalloc.lua").write_text("mine")
    done = configure(SMALL)
    assert done.returncode == 2 and "hxalloc.lua exists" in done.stderr
    assert [path.read_text() for path in (tmp_path / "site").iterdir()] == ["mine"]


@pytest.mark.parametrize("out", ["machine.toml", "machine.toml/site"])
def test_a_bad_folder_is_refused_before_the_simulation(configure, out):
    done = configure(SMALL, "--out", out)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{out}: a file is in the way" in done.stderr


def test_a_file_that_appears_meanwhile_is_kept_and_nothing_else(tmp_path):
    (tmp_path / "second").write_text("mine")
    with pytest.raises(FileExistsError):
        write_new({tmp_path / "first": "ours", tmp_path / "second": "ours"})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_name_that_slurm_would_misread_is_refused(configure, tmp_path):
    done = configure(SMALL.replace("n[00-63]", "n[00-62],a#b"))
    assert done.returncode == 2 and "machine.toml: nodes: 'a#b'" in done.stderr
    assert not (tmp_path / "site").exists()
