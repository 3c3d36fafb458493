import json
import shutil
import subprocess
import tomllib
from pathlib import Path
from unittest.mock import patch

import pytest
from machines.dumps import dump_text, hyperx_cables
from slurm.controller import MACHINE, Controller, install_site

from hxalloc._network.machine_file import load_machine
from hxalloc._slurm.check import check_cluster
from hxalloc._slurm.check_cables import check_cables


def run(slurm, *arguments):
    command = slurm.hxalloc(*arguments)
    return subprocess.run(command, env=slurm.environment, capture_output=True, text=True)


def problems(slurm, machine=MACHINE):
    with slurm.in_this_process():
        findings = check_cluster(load_machine(tomllib.loads(machine)), None)
        return [f"{each.topic}: {each.text}" for each in findings if each.is_problem]


def test_what_config_writes_passes_the_check_until_something_changes(needs_slurm, tmp_path):
    site = tmp_path / 'a "b" é'
    cluster = {"partitions": ["all Nodes=n[000-511] Default=YES", "login Nodes=x1"]}
    cluster["extra"] = ["NodeName=x1 NodeAddr=127.0.0.1"]
    with Controller(tmp_path / "before", **cluster) as slurm:
        done = run(slurm, "config", slurm.machine, "--out", site, "--groups", "diagonals")
    assert "Only Slurm knows x1" in done.stdout and "No problem found." in done.stdout, done.stderr
    with Controller(tmp_path / "after", site=site, **cluster) as slurm:
        done = run(slurm, "check", "--quiet")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        for changed in (
            MACHINE.replace("n[000-511]", "n[008-015,000-007,016-511]"),
            MACHINE + "failed_cables = [[0, 1]]",
        ):
            assert ["chosen for other nodes" in each for each in problems(slurm, changed)] == [True]
    cluster["partitions"].append("new Nodes=x2")
    cluster["extra"].append("NodeName=x2 NodeAddr=127.0.0.1")
    with Controller(tmp_path / "grown", site=site, **cluster) as slurm:
        assert problems(slurm) == ["nodes: The topology lacks x2, so no job can span them."]


def test_a_topology_that_is_not_installed_is_found_out(slurm, tmp_path):
    done = run(slurm, "check", "--site", install_site(tmp_path / "site"))
    assert done.returncode == 1 and done.stdout.endswith("Problems found: 1.\n"), done.stderr
    assert "Partition all, upper does not have our groups as its leaves" in done.stdout
    assert run(slurm, "check", "--site", tmp_path).returncode == 2


def test_an_old_module_that_is_still_loaded_is_a_problem(slurm, tmp_path):
    """The plugin is only named to the check, as this Slurm may have been built without Lua."""
    script = shutil.copy(
        Path(__file__).parent / "data/second-release/job_submit.example.lua",
        tmp_path / "job_submit.lua",
    )
    cluster = slurm.cluster()
    cluster.settings.update(JobSubmitPlugins="lua", SLURM_CONF=str(tmp_path / "slurm.conf"))
    with patch("hxalloc._slurm.check.read_cluster", return_value=cluster):
        assert ["still loads our old module" in each for each in problems(slurm)] == [True]
        script.write_text(script.read_text().replace("local hx", "-- local hx"))
        assert problems(slurm) == []


def test_each_harmful_setting_is_named_with_a_remedy(needs_slurm, tmp_path):
    with Controller(
        tmp_path,
        scheduler="bf_busy_nodes",
        hardware=lambda switch: "CPUs=2 Weight=9" if switch else "CPUs=1",
        partitions=["all Nodes=ALL LLN=YES", "spared Nodes=n[008-063]"],
        extra=[
            *("SelectTypeParameters=CR_Core,CR_LLN", "TopologyParam=Dragonfly"),
            *("SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=3600"),
            "SuspendExcParts=spared",
        ],
    ) as slurm:
        slurm.machine.write_text(MACHINE.replace("n[000-511]", "n[000-510],ghost"))
        done = run(slurm, "check", "--json", "--quiet", "--ignore", "topology")
    findings = json.loads(done.stdout)["findings"]
    expected = [
        *(("least-loaded", "CR_LLN"), ("least-loaded", "bf_busy_nodes")),
        *(("nodes", "knows ghost"), ("least-loaded", "LLN=YES")),
        *(("weights", "1 to 9"), ("power-saving", "partition all"), ("mixed-cpus", "differ")),
    ]
    assert done.returncode == 1
    for finding, (topic, words) in zip(findings, expected, strict=True):
        assert finding["topic"] == topic and words in finding["text"] and finding["remedy"]


def test_linear_selection_is_a_problem(needs_slurm, tmp_path):
    with Controller(tmp_path, extra=["SelectType=select/linear"]) as slurm:
        assert [each.partition(":")[0] for each in problems(slurm)] == ["select"]


def test_a_silent_controller_and_bad_input_have_their_own_status(cli, tmp_path):
    (tmp_path / "machine.toml").write_text(MACHINE)
    done = cli("slurm", "check", tmp_path / "machine.toml")
    assert done.returncode == 1 and "scontrol" in done.stderr
    done = cli("slurm", "check", tmp_path / "machine.toml", "--ignore", "weight")
    assert done.returncode == 2 and "did you mean 'weights'" in done.stderr


def tree(nodes="n[0-7]", failed=()):
    topology = {"kind": "fat-tree", "children": [2, 2], "parents": [2, 2]}
    return load_machine({"nodes": nodes, "topology": topology, "failed_cables": failed})


def grid(nodes="n[0-8]", failed=(), concentration=1, **shape):
    topology = {"sides": [3, 3], "concentration": concentration, **shape}
    return load_machine({"nodes": nodes, "topology": topology, "failed_cables": failed})


@pytest.mark.parametrize(
    ("filed", "found", "texts"),
    [
        (grid(), grid("n[0,3,6,1,4,7,2,5,8]"), []),
        (tree(), tree("n[4-7,0-3]"), []),
        (tree(), tree(failed=[[1, 4]]), ["lacks a cable from the switch of n2 to switches"]),
        (tree(failed=[[4, 8]]), tree(), ["adds a cable among switches without nodes"]),
        (
            grid(parallel_cables=2),
            grid(parallel_cables=2, failed=[["0,0", "0,1"]]),
            ["lacks a cable between the switches of n0 and n1."],
        ),
        (
            grid(),
            grid(failed=[["0,0", "0,2"]]),
            ["lacks a cable between the switches of n0 and n2"],
        ),
        (
            grid(failed=[["0,0", "1,0"]]),
            grid(),
            ["adds a cable between the switches of n0 and n3"],
        ),
        (grid("m[0-17]", concentration=2), grid("m[0-16],x", concentration=2), ["lacks m17"]),
        (
            grid("m[0-17]", concentration=2),
            grid("m[0,17,2-16,1]", concentration=2),
            ["on other switches: m[1,17]"],
        ),
    ],
)
def test_cables_are_compared_whatever_the_switches_numbers(filed, found, texts):
    for finding, text in zip(check_cables(filed, found), texts, strict=True):
        assert text in finding.text


def test_a_fresh_dump_is_compared_with_the_machine_file(slurm, tmp_path):
    sides = [8, 8]
    cables = list(hyperx_cables(sides))
    hosts = [(node // 8, f"n{node:03} mlx5_0") for node in range(512)]
    (tmp_path / "dump").write_text(dump_text(cables[1:], hosts))
    done = run(slurm, "check", "--quiet", "--dump", tmp_path / "dump")
    assert done.returncode == 1, done.stderr
    assert (
        "problem [cables]: The dump lacks a cable between the switches of n000 and n" in done.stdout
    )
    assert done.stdout.endswith("Problems found: 1.\n")


def test_a_switch_that_the_file_leaves_out_is_no_change(slurm, tmp_path):
    hosts = [*((node // 8, f"n{node:03} mlx5_0") for node in range(512)), (64, "viz1 mlx5_0")]
    (tmp_path / "dump").write_text(dump_text([*hyperx_cables([8, 8]), (0, 64), (9, 64)], hosts))
    done = run(slurm, "check", "--quiet", "--dump", tmp_path / "dump")
    assert (done.returncode, done.stdout) == (0, "")


def test_a_second_adapter_that_has_moved_is_named():
    topology = {"kind": "fat-tree", "children": [2], "parents": [1], "concentration": 4}
    filed, found = (
        load_machine({"topology": topology, "nodes": leaves, "named_adapters": True})
        for leaves in (
            {"0": "n[1-3]/ib0", "1": "n[1-3]/ib1"},
            {"0": "n[1-3]/ib0,n3/ib1", "1": "n[1-2]/ib1"},
        )
    )
    [finding] = check_cables(filed, found)
    assert "on other switches: n3/ib1" in str(finding)
