"""The site-wide rules, installed in a real controller."""

import json
import random
import tomllib
from datetime import datetime

import numpy as np
import pytest
from slurm.controller import MACHINE, Controller, install_site, numbers, until, well_placed

from hxalloc._network.hostlist import compress
from hxalloc._network.machine import load_machine
from hxalloc._placement.site_rules import site_rules
from hxalloc._slurm.check import check_cluster

RULES = site_rules(load_machine(tomllib.loads(MACHINE)))
ONE_OF_EACH_DIAGONAL = "n[000,008,016,024,032,040,048,056]"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install_site(tmp_path_factory.mktemp("site") / 'a "b" \\ %s é', max_wait=600)


@pytest.fixture(scope="module")
def ruled_controller(needs_slurm, site, tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("ruled"), site=site) as controller:
        yield controller


@pytest.fixture
def ruled(ruled_controller, site):
    (site / "hxalloc.mode").write_text("on\n")
    ruled_controller.clear()
    return ruled_controller


def rule_of(slurm, *options):
    job = slurm.sbatch("--hold", *options)
    return slurm.jobs()[job].get("Switches")


def allocate(slurm, size):
    """salloc starts a job at once, without the scheduler's delay."""
    slurm.run("salloc", "--no-shell", f"-N{size}")
    job, hostlist = slurm.run("squeue", "-h", "-tR", "--sort=-i", "-o", "%i %N").split()[:2]
    return job, sorted(numbers(hostlist))


def test_an_ordinary_sbatch_gets_a_diagonal(ruled):
    for options in (["-N32"], ["-N64"], ["-n64"], ["-n96", "--ntasks-per-node=1"]):
        assert well_placed(ruled.nodes_of(ruled.sbatch(*options)))


def test_slurm_does_what_the_model_says_and_places_well(ruled, slurm):
    """Jobs come and go; the model tells when one has to wait, and which nodes it gets."""
    rng = random.Random(1)
    is_free = np.ones(512, bool)
    running, good, good_alone = [], [], []
    for _ in range(30):
        size = rng.choice((3, 20, 32, 64, 96, 128, 200))
        while (expected := RULES.pick(is_free, size)) is None:
            job, nodes, plain_job, plain_nodes = running.pop(rng.randrange(len(running)))
            ruled.end([job], compress(f"n{node:03}" for node in nodes))
            slurm.end([plain_job], compress(f"n{node:03}" for node in plain_nodes))
            is_free[nodes] = True
        job, nodes = allocate(ruled, size)
        assert nodes == expected.tolist()
        is_free[nodes] = False
        running.append((job, nodes, *allocate(slurm, size)))
        if size >= 32:
            good.append(well_placed(nodes))
            good_alone.append(well_placed(running[-1][-1]))
    assert np.mean(good) >= 0.95 and np.mean(good_alone) <= 0.05


def test_a_job_waits_for_a_diagonal_while_others_backfill(ruled):
    blocker = ruled.sbatch("-w", ONE_OF_EACH_DIAGONAL, "--time=60")
    ruled.nodes_of(blocker)
    waiting = ruled.sbatch("-N64", "--time=60")
    assert well_placed(ruled.nodes_of(ruled.sbatch("-N32", "--time=5")))
    assert ruled.jobs()[waiting]["JobState"] == "PENDING"
    ruled.end([blocker], ONE_OF_EACH_DIAGONAL)
    assert well_placed(ruled.nodes_of(waiting))


@pytest.mark.parametrize("drained_first", [True, False])
def test_drained_nodes_only_delay_a_job(needs_slurm, tmp_path, drained_first):
    site = install_site(tmp_path / "site", max_wait=3)
    with Controller(tmp_path / "slurm", site=site) as slurm:
        blocker = slurm.sbatch("-w", ONE_OF_EACH_DIAGONAL)
        slurm.nodes_of(blocker)
        job = None if drained_first else slurm.sbatch("-N64")
        slurm.set_state(ONE_OF_EACH_DIAGONAL, "drain")
        slurm.run("scancel", blocker)
        slurm.set_state(ONE_OF_EACH_DIAGONAL, "down")
        job = job or slurm.sbatch("-N64")
        assert len(slurm.nodes_of(job)) == 64
        record = slurm.jobs()[job]
        start, submit = (datetime.fromisoformat(record[key]) for key in ("StartTime", "SubmitTime"))
        assert (start - submit).total_seconds() >= 3


def test_a_job_that_no_diagonal_can_ever_hold_still_runs(needs_slurm, tmp_path):
    site = install_site(tmp_path / "site", max_wait=2)
    with Controller(tmp_path / "slurm", site=site) as slurm:
        assert slurm.nodes_of(slurm.sbatch("-N64", "--mem=1001")) == list(range(448, 512))


def test_the_module_and_the_model_agree_on_every_size(ruled):
    sizes = (1, 8, 9, 63, 64, 65, 128, 129, 448, 449, 512)
    counts = map(RULES.most_groups, sizes)
    expected = [count and f"{count}@00:10:00" for count in counts]
    assert [rule_of(ruled, f"-N{size}") for size in sizes] == expected


def test_a_smaller_partition_has_shorter_diagonals(ruled):
    assert rule_of(ruled, "-N64", "-p", "all,upper") == "2@00:10:00"
    assert well_placed(ruled.nodes_of(ruled.sbatch("-N32", "-p", "upper")))


@pytest.mark.parametrize(
    "options", ["-C odd", "--prefer=odd", "-w n000", "-x n000", "--contiguous", "--spread-job"]
)
def test_a_job_with_wishes_of_its_own_is_left_alone(ruled, options):
    assert rule_of(ruled, "-N64", *options.split()) is None


def test_overcommitted_tasks_do_not_grow_a_job(ruled):
    assert len(ruled.nodes_of(ruled.sbatch("-n64", "--overcommit"))) == 1


def test_own_constraints_still_hold(ruled):
    assert rule_of(ruled, "-N64", "--switches=5@1") == "5@00:01:00"
    nodes = ruled.nodes_of(ruled.sbatch("-N32", "-C", "odd"))
    assert all(node // 8 % 2 for node in nodes) and well_placed(nodes)


def test_the_mode_changes_without_a_restart(ruled, site):
    mode = site / "hxalloc.mode"
    mode.write_bytes(b"\xef\xbb\xbfLog\r\n")
    assert rule_of(ruled, "-N77") is None
    until(lambda: "77 nodes" in ruled.log.read_text())
    assert "would get --switches=2 for up to 600 s" in ruled.log.read_text()
    mode.write_text("off\n")
    assert rule_of(ruled, "-N78") is None
    mode.unlink()
    assert rule_of(ruled, "-N78") is None
    assert "78 nodes" not in ruled.log.read_text()


def test_a_broken_module_stops_no_job(needs_slurm, tmp_path):
    site = install_site(tmp_path / "site")
    (site / "hxalloc.lua").write_text("not Lua")
    with Controller(tmp_path / "slurm", site=site) as slurm:
        assert len(slurm.nodes_of(slurm.sbatch("-N64"))) == 64


def test_no_job_waits_in_a_partition_with_nodes_outside_the_machine(needs_slurm, tmp_path):
    site = install_site(tmp_path / "site")
    extra = ["NodeName=x1 NodeAddr=127.0.0.1", "PartitionName=wide Nodes=n[000-063,100],x1"]
    with Controller(tmp_path / "slurm", site=site, extra=extra) as slurm:
        assert rule_of(slurm, "-N16", "-pwide") is None
        assert rule_of(slurm, "-N16", "-pupper") == "1@00:05:00"


def test_no_job_waits_in_a_partition_that_has_changed_since_the_survey(slurm, tmp_path):
    site = install_site(tmp_path / "site", cluster=slurm.cluster())
    with Controller(tmp_path / "slurm", site=site) as ruled:
        assert rule_of(ruled, "-N16", "-pupper") == "1@00:05:00"
        ruled.run("scontrol", "update", "PartitionName=upper", "Nodes=n[128-511]")
        assert rule_of(ruled, "-N16", "-pupper") is None


def test_nodes_on_failed_switches_make_no_job_wait(needs_slurm, tmp_path):
    damaged = MACHINE + "failed_switches = [0, 1]"
    site = install_site(tmp_path / "site", machine=damaged)
    with Controller(tmp_path / "slurm", site=site) as slurm:

        def is_warned():
            with slurm.in_this_process():
                findings = check_cluster(load_machine(tomllib.loads(damaged)), None)
                return any("may give jobs n[000-015]" in each.text for each in findings)

        assert is_warned()
        slurm.set_state("n[000-015]", "drain")
        assert not is_warned()
        assert rule_of(slurm, "-N32") == "1@00:05:00"
        assert len(slurm.nodes_of(slurm.sbatch("-N448"))) == 448


def test_ranks_fill_one_group_after_another(ruled):
    if ruled.cluster().release < (24, 11):
        pytest.skip("this Slurm orders a job's nodes by name")
    hostlist = ruled.run("salloc", "-N128", "sh", "-c", "echo $SLURM_JOB_NODELIST")
    nodes = numbers(hostlist.strip())
    assert sorted([sorted(nodes[:64]), sorted(nodes[64:])]) == [
        group.tolist() for group in RULES.groups[:2]
    ]


def test_undoing_frees_the_jobs_that_wait(ruled, site):
    ruled.set_state(ONE_OF_EACH_DIAGONAL, "down")
    waiting = ruled.sbatch("-N64")
    (site / "hxalloc.mode").write_text("off\n")
    listed = ruled.run("squeue", "-h", "-t", "PD", "-O", "JobID,ReqSwitch")
    assert listed.split() == [waiting, "1"]
    ruled.run("scontrol", "update", f"JobId={waiting}", "Switches=9999")
    assert len(ruled.nodes_of(waiting)) == len(ruled.nodes_of(ruled.sbatch("-N64"))) == 64


def test_one_partition_can_try_the_rules(slurm, tmp_path):
    if slurm.cluster().release < (25, 5):
        pytest.skip("this Slurm has no topology.yaml")
    with Controller(tmp_path / "before", extra=["PartitionName=trial Nodes=ALL"]) as before:
        cluster = before.cluster()
    site = install_site(tmp_path / "site", cluster=cluster, partitions=["trial"])
    extra = ["PartitionName=trial Nodes=ALL Topology=hxalloc"]
    with Controller(tmp_path / "slurm", site=site, topology="topology.yaml", extra=extra) as ruled:
        assert (rule_of(ruled, "-N64"), rule_of(ruled, "-N64", "-ptrial")) == (None, "1@00:05:00")
        assert well_placed(ruled.nodes_of(ruled.sbatch("-N64", "-ptrial")))
        assert not well_placed(ruled.nodes_of(ruled.sbatch("-N32")))
        assert ruled.run(*ruled.hxalloc("check")) == "No problem found.\n"


def test_status_shows_drained_nodes_and_the_jobs_that_we_hold_back(ruled):
    ruled.set_state(ONE_OF_EACH_DIAGONAL, "drain")
    held = ruled.sbatch("-N64", "-Jours")
    for others in (["-N64", "--switches=1@1"], ["-N64", "--hold"], ["-N510"]):
        ruled.sbatch(*others)
    status = json.loads(ruled.run(*ruled.hxalloc("status", "--json")))
    assert status["drained"] == [
        {"hostlist": ONE_OF_EACH_DIAGONAL, "nodes": 8, "state": "idle+drain", "reason": "test"}
    ]
    listed = [(j["id"], j["nodes"], j["groups"], j["max_wait"]) for j in status["held"]]
    assert listed == [(held, 64, 1, 600)]
    text = ruled.run(*ruled.hxalloc("status"))
    assert ONE_OF_EACH_DIAGONAL in text and "ours" in text
    ruled.set_state(ONE_OF_EACH_DIAGONAL, "resume")


def test_the_wrapper_works_beside_the_rules(ruled):
    ruled.set_state(ONE_OF_EACH_DIAGONAL, "down")  # the rules alone would hold the job
    ruled.run(*ruled.hxalloc("sbatch", "-n64", "--wrap=true"))
    (job,) = ruled.jobs().values()
    assert job["JobState"] == "RUNNING" and len(numbers(job["ReqNodeList"])) == 64
