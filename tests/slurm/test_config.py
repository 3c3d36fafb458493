import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hxalloc._cli.slurm import config
from hxalloc._network.hostlist import expand
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import load_machine
from hxalloc._placement.site_rules import DEFAULT_MAX_WAIT, site_rules
from hxalloc._slurm.config import site_files, write_new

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
    rules = site_rules(machine)
    is_free = np.ones(machine.topology.endpoints, bool)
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


def test_the_command_and_the_rules_have_one_default_wait():
    assert DEFAULT_MAX_WAIT in config.__defaults__


@pytest.mark.parametrize(("routing", "warns"), [("omni-war", False), ("dor", True)])
def test_it_warns_where_diagonals_do_not_win(configure, tmp_path, routing, warns):
    done = configure(f'routing = "{routing}"\n{SMALL}', "--mode", "log", "--max-wait", "900")
    assert done.returncode == 0, done.stderr
    assert f"Under {routing} routing" in done.stdout
    assert ("warning: diagonals do not win" in done.stderr) == warns
    assert (tmp_path / "site/hxalloc.mode").read_text() == "log\n"
    assert "max_switch_wait=900" in (tmp_path / "site/slurm.example.conf").read_text()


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
