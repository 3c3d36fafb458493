"""Our topology, installed in a real controller."""

import json
import random
import tomllib

import numpy as np
import pytest
from slurm.controller import MACHINE, Controller, install_site, numbers, well_placed

from hxalloc._network.hostlist import compress
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.groupings import cut, grouping_names
from hxalloc._placement.slurm_selection import RECENT_SLURM, Selection
from hxalloc._slurm.check import check_cluster

ONE_OF_EACH_DIAGONAL = "n[000,008,016,024,032,040,048,056]"
TREE = MACHINE.replace("sides = [8, 8]", 'kind = "fat-tree"\nchildren = [8, 8]\nparents = [4, 4]')


@pytest.fixture(scope="module")
def diagonal_controller(needs_slurm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with Controller(folder / "slurm", site=install_site(folder / "site")) as controller:
        yield controller


@pytest.fixture
def ours(diagonal_controller):
    diagonal_controller.clear()
    return diagonal_controller


def test_an_ordinary_job_gets_a_diagonal(ours):
    for options in (["-N64"], ["-n64"], ["-n96", "--ntasks-per-node=1"], ["-N32"]):
        assert well_placed(numbers(",".join(ours.allocate(*options)[1])))


@pytest.mark.parametrize("text", [None, MACHINE, TREE], ids=["plain", "diagonals", "pods"])
def test_slurm_picks_the_nodes_that_our_model_does(needs_slurm, tmp_path, text):
    machine = load_machine(tomllib.loads(text or MACHINE))
    groups = text and cut(machine, grouping_names(machine)[0])
    site = text and install_site(tmp_path / "site", machine=text)
    rng, is_free, running = random.Random(1), np.ones(512, bool), []
    with Controller(tmp_path / "slurm", site=site) as slurm:
        release = slurm.cluster().release
        least = 1 if release <= RECENT_SLURM else 2  # 26.05 gives one node by first fit
        model = Selection(machine, groups, is_recent=release >= RECENT_SLURM)
        for _ in range(60):
            size = rng.randint(*rng.choice([(least, 8), (9, 40), (9, 160)]))
            while is_free.sum() < size:
                job, names = running.pop(rng.randrange(len(running)))
                slurm.end([job], compress(names))
                is_free[machine.endpoints_of(names)] = True
            expected = model.pick(is_free, size)
            running.append(slurm.allocate(f"-N{size}"))
            assert sorted(running[-1][1]) == sorted(machine.names_of(expected))
            is_free[expected] = False


def test_a_job_does_not_wait_for_a_whole_diagonal(ours):
    ours.set_state(ONE_OF_EACH_DIAGONAL, "drain")
    assert len(ours.allocate("-N64")[1]) == 64


def test_own_constraints_still_hold(ours):
    nodes = numbers(",".join(ours.allocate("-N32", "-C", "odd")[1]))
    assert all(node // 8 % 2 for node in nodes) and well_placed(nodes)


@pytest.mark.parametrize("text", [MACHINE, TREE], ids=["diagonals", "pods"])
def test_a_job_may_span_nodes_outside_the_machine(needs_slurm, tmp_path, text):
    site = install_site(tmp_path / "site", machine=text, known=["x1"])
    extra = ["NodeName=x1 NodeAddr=127.0.0.1"]
    with Controller(tmp_path / "slurm", site=site, extra=extra) as slurm:
        assert len(slurm.allocate("-N513")[1]) == 513


def test_nodes_on_failed_switches_are_to_be_drained(slurm):
    damaged = load_machine(tomllib.loads(MACHINE + "failed_switches = [0, 1]"))

    def is_warned():
        with slurm.in_this_process():
            return any("give jobs n[000-015]" in each.text for each in check_cluster(damaged, None))

    assert is_warned()
    slurm.set_state("n[000-015]", "drain")
    assert not is_warned()


def test_ranks_fill_one_group_after_another(ours):
    if ours.cluster().release < (24, 11):
        pytest.skip("this Slurm orders a job's nodes by name")
    machine = load_machine(ours.machine)
    expected = Selection(machine, cut(machine, "diagonals"), is_recent=True).pick(
        np.ones(512, bool), 128
    )
    hostlist = ours.run("salloc", "-N128", "sh", "-c", "echo $SLURM_JOB_NODELIST")
    assert numbers(hostlist.strip()) == expected.tolist()


def test_one_partition_can_try_the_topology(slurm, tmp_path):
    if slurm.cluster().release < (25, 5):
        pytest.skip("this Slurm has no topology.yaml")
    site = install_site(tmp_path / "site", partitions=["trial"])
    extra = ["PartitionName=trial Nodes=ALL Topology=hxalloc"]
    with Controller(tmp_path / "slurm", site=site, topology="topology.yaml", extra=extra) as ours:
        assert well_placed(ours.nodes_of(ours.sbatch("-N64", "-ptrial")))
        assert not well_placed(ours.nodes_of(ours.sbatch("-N32")))
        assert ours.run(*ours.hxalloc("check")) == "No problem found.\n"


def test_status_shows_drained_nodes(ours):
    ours.set_state(ONE_OF_EACH_DIAGONAL, "drain")
    status = json.loads(ours.run(*ours.hxalloc("status", "--json")))
    assert status["drained"] == [
        {"hostlist": ONE_OF_EACH_DIAGONAL, "nodes": 8, "state": "idle+drain", "reason": "test"}
    ]
    assert ONE_OF_EACH_DIAGONAL in ours.run(*ours.hxalloc("status"))


def test_the_wrapper_works_beside_the_topology(ours):
    ours.run(*ours.hxalloc("sbatch", "-n64", "--wrap=true"))
    (job,) = ours.jobs().values()
    assert job["JobState"] == "RUNNING" and len(numbers(job["ReqNodeList"])) == 64
