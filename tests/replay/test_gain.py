"""Placement that shortens jobs, and what a site is told that it saves."""

import json
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from replay.logs import MACHINE, write_sacct, write_swf

import hxalloc
from hxalloc._network.hostlist import expand
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.groupings import Groups, grouping_names
from hxalloc._replay.traces import searched
from hxalloc._replay.wording import verdict
from hxalloc._runs.moments import Timer
from hxalloc._runs.scheduler import LoggedJob
from hxalloc._runs.site_trial import candidates, try_groups

DUMPS = Path(__file__).parents[1] / "machines" / "data"
DIAGONAL = "n[00-03,20-23,40-43,60-63]"
TREE = {"kind": "fat-tree", "children": [8], "parents": [2], "concentration": 8}
THIN_TREE = {"topology": TREE, "nodes": "n[00-63]"}
AT_ONCE = {"kind": "all-to-all", "bytes": "1 MiB", "algorithm": "at-once"}
STATIC = {**MACHINE, "routing": "dor"}
SPREAD_OUT = 16 / 7
"""An all-to-all of 8 nodes on two switches sends 16 messages over their one cable. With two nodes
on each switch of a row, a cable has 4, and the slowest link is a node's own, with 7."""


def in_pairs(fabric, free, size, rng):
    return free[np.argsort(free % 4 > 1, kind="stable")][:size]


def close_to(value):
    """The host's overheads are not in the sums by hand."""
    return pytest.approx(value, rel=0.01)


def jobs_under(result, strategy):
    return result.to_frame().query("strategy == @strategy").set_index("job").sort_index()


def opening(result):
    return repr(result).partition("\n\n")[0]


def test_without_a_share_run_times_stay_as_logged_and_the_gain_is_a_range(busy_log):
    result = hxalloc.replay(THIN_TREE, busy_log, strategies=["row", "balanced"], moments=4)
    row, balanced = jobs_under(result, "row"), jobs_under(result, "balanced")
    assert balanced.run_time.equals(row.run_time) and balanced.start.equals(row.start)
    for each in result.strategies.values():
        assert each.node_hours == pytest.approx(row.nodes @ row.run_time / 3600)
    least, most = result.gain.deployments["balanced"].savings
    assert result.strategies["row"].speedup.mean < result.strategies["balanced"].speedup.mean
    assert (least.share, most.share) == (0.1, 0.5)
    assert most.node_hours == pytest.approx(5 * least.node_hours) and least.node_hours > 0
    saved = balanced.nodes * balanced.run_time / 3600 * (1 - 1 / balanced.speedup)
    assert most.node_hours == pytest.approx(saved.sum() / 2)
    assert "spend 10% to 50% of their time" in opening(result)
    assert "(flow model, mpi host)" in opening(result)


def test_a_share_shortens_each_job_by_its_speed_up_and_the_queue_reacts(busy_log):
    replay = partial(
        hxalloc.replay, THIN_TREE, busy_log, strategies=["slurm", "balanced"], moments=8
    )
    result, logged = replay(communication_share=0.3), jobs_under(replay(), "slurm")
    assert jobs_under(result, "slurm").equals(logged)
    jobs = jobs_under(result, "balanced")
    assert np.allclose(jobs.run_time, logged.run_time * (0.7 + 0.3 / jobs.speedup.fillna(1)))
    assert (jobs.speedup[jobs.nodes == 1] == 1).all()
    plain, balanced = result.strategies.values()
    assert balanced.node_hours == pytest.approx(jobs.nodes @ jobs.run_time / 3600)
    saving = result.gain.deployments["balanced"].savings[1]
    assert saving.node_hours == pytest.approx(plain.node_hours - balanced.node_hours)
    assert saving.mean_wait == pytest.approx(plain.mean_wait - balanced.mean_wait)
    assert saving.node_hours > 0 and saving.mean_wait == pytest.approx(
        -balanced.added_wait, abs=1e-6
    )


def test_the_range_of_waits_takes_in_that_of_the_stated_share(busy_log):
    result = hxalloc.replay(THIN_TREE, busy_log, moments=2, communication_share=0.3)
    site, saved = result.gain.deployments["site"], {0.1: 10, 0.3: 50, 0.5: -20}
    savings = [replace(each, mean_wait=saved[each.share]) for each in site.savings]
    result.gain.deployments["site"] = replace(site, savings=savings)
    assert "the wait is 20.0 s longer to 50.0 s shorter" in " ".join(verdict(result))


def test_the_next_job_starts_when_the_shortened_one_ends(tmp_path):
    log = write_swf(tmp_path / "log", [(0, 8, 10_000), (1, 64, 1)])
    result = hxalloc.replay(STATIC, log, strategies=in_pairs, moments=1, communication_share=0.5)
    first, second = jobs_under(result, "in_pairs").itertuples()
    assert second.start == first.run_time == close_to(5000 + 5000 / SPREAD_OUT)
    assert result.strategies["in_pairs"].added_wait == close_to((5000 / SPREAD_OUT - 5000) / 2)


def test_a_job_is_slowed_by_neighbours_on_its_links(tmp_path):
    def halves(fabric, free, size, rng):
        """Two nodes on each of two switches."""
        return np.array([0, 1, 4, 5] if 0 in free else [2, 3, 6, 7])

    def speedups(rows):
        log = write_swf(tmp_path / "log", rows)
        return hxalloc.replay(STATIC, log, strategies=[halves], moments=1).to_frame().speedup

    (alone,), (first, second) = speedups([(0, 4, 9)]), speedups([(0, 4, 9), (0, 4, 9)])
    # On one switch, a node's own link has 3 messages. The cable has 4 of each job.
    assert (alone, first, second) == close_to((3 / 4, 3 / 8, 3 / 8))


def test_the_logs_own_nodes_are_what_a_gain_is_measured_against(tmp_path):
    log = write_sacct(tmp_path / "log", [(1, 0, 30, 20, DIAGONAL)])
    result = hxalloc.replay(MACHINE, log, moments=2, communication_share=0.5)
    hours = {name: each.node_hours for name, each in result.strategies.items()}
    assert hours["row"] > hours["as-run"] == 16 / 3 == pytest.approx(hours["diagonal"])
    assert (result.gain.today, result.gain.node_hours) == ("as-run", 16 / 3)
    saving = result.gain.deployments["site"].savings[-1]
    # The half hour that the job really waited is not something that placement saves.
    assert (saving.node_hours, saving.mean_wait, saving.simulated) == pytest.approx((0, 0, 0))
    assert opening(result).startswith("There is no gain.")
    assert "nodes that the jobs really had" in opening(result)


def test_a_loss_is_called_one(tmp_path):
    # With one node on each switch, the job had a cable for every pair.
    log = write_sacct(tmp_path / "log", [(1, 0, 0, 20, "n[00,04,08,12,16,20,24,28]")])
    result = hxalloc.replay(STATIC, log, strategies="site", moments=1)
    assert opening(result).startswith("There is no gain. With hxalloc's topology")
    assert "more node-hours than today" in opening(result)
    assert result.gain.deployments["site"].savings[-1].fraction == close_to((1 - SPREAD_OUT) / 2)


def test_a_gain_that_the_simulator_does_not_confirm_is_not_claimed(tmp_path):
    # One of the two moments falls on a job that no placement speeds up.
    log = write_swf(tmp_path / "log", [(0, 16, 100), (100, 4, 400)])
    result = hxalloc.replay(MACHINE, log, moments=2, communication_share=0.3)
    saving = result.gain.deployments["site"].savings[1]
    assert saving.simulated_low < 0 < saving.fraction
    assert opening(result).startswith("There is no clear gain")


def test_without_moments_no_gain_is_told(busy_log, tmp_path):
    result = hxalloc.replay(MACHINE, busy_log, moments=0, communication_share=0.5)
    result.write_report(tmp_path / "report.html")
    assert result.model is None and result.gain.deployments["site"].savings == []
    assert result.strategies["balanced"].node_hours == pytest.approx(result.gain.node_hours)
    assert result.to_frame().speedup.isna().all() and "gain is not known" in opening(result)


def test_ranks_follow_names_or_leaves_or_our_order(tmp_path):
    names = [f"n{number}" for number in range(64)]
    machine = {**MACHINE, "nodes": names[::-1]}  # so that names and endpoints disagree
    log = write_swf(tmp_path / "log", [(0, 32, 10)])
    strategies = ["site", "site-by-leaf", "site-srun"]
    result = hxalloc.replay(machine, log, strategies=strategies, moments=0)
    by_name, by_leaf, ours = (
        [int(name[1:]) for name in expand(hosts)] for hosts in result.to_frame().hostlist
    )
    assert by_name == sorted(by_leaf) == sorted(ours)
    assert by_leaf != by_name and by_leaf == sorted(by_leaf[:16]) + sorted(by_leaf[16:])
    assert {(63 - node) // 4 for node in by_leaf[:16]} == {0, 5, 10, 15}


def test_a_better_order_wins_back_what_slurms_loses(tmp_path):
    machine = {"topology": {"sides": [6, 6]}, "nodes": "n[000-215]"}
    log = write_swf(tmp_path / "log", [(0, 144, 3600)])
    result = hxalloc.replay(
        machine, log, strategies="balanced", moments=2, packets=128, communication_share=0.3
    )
    ways = json.loads(json.dumps(result.to_dict(), allow_nan=False))["gain"]["deployments"]
    site, by_leaf, srun, balanced = (each["savings"][1] for each in ways.values())
    for name, better in {"site-by-leaf": by_leaf, "site-srun": srun}.items():
        assert better["fraction"] > site["fraction"] and better["simulated"] > site["simulated"]
        won = (better["fraction"] - site["fraction"]) / (balanced["fraction"] - site["fraction"])
        assert ways[name]["won_back"] == pytest.approx(won)
    assert "Slurm 24.11 or later wins back" in opening(result)


def test_the_groups_and_the_verdict_are_those_of_slurm_config(tmp_path):
    machine = load_machine({"topology": {"sides": [6, 6]}, "nodes": "n[000-215]", "routing": "dor"})
    best = try_groups(Timer(machine), candidates(machine, grouping_names(machine)))[0]
    log = write_swf(tmp_path / "log", [(0, 72, 3600)])
    result = hxalloc.replay(machine, log, strategies="site", moments=1)
    assert result.gain.groups == best.groups.name
    assert any("finds no gain" in each for each in result.remarks) != best.gains


def test_the_trial_gives_the_speed_up_worked_out_by_hand(monkeypatch):
    lone_jobs = [LoggedJob(str(job), job, 1, 1, 8) for job in range(3)]
    monkeypatch.setattr("hxalloc._runs.site_trial.busy_log", lambda *_: lone_jobs)
    leaves = list(np.arange(64).reshape(4, 4, 2, 2).swapaxes(1, 2).reshape(8, 8))
    (trial,) = try_groups(Timer(load_machine(STATIC)), [Groups("pairs", leaves, None)])
    assert trial.by_workload[0].tolist() == close_to([SPREAD_OUT] * 2) and trial.gains


def tabled():
    dump, tables = (DUMPS / f"4x4-storage-switch-minhop.{e}.gz" for e in ("ibnetdiscover", "lfts"))
    return hxalloc.discover(dump, tables=tables).machine


FABRICS = {
    "adaptive": lambda: MACHINE,
    "failed cables": lambda: {**MACHINE, "routing": "dor", "failed_cables": [["0,0", "0,1"]]},
    "tables": tabled,
    "fat tree": lambda: THIN_TREE,
}


def simulated_speedups(machine, ours, plain):
    """Of jobs that run together, from their hostlists."""

    def seconds(hostlists):
        jobs = [{"hosts": hosts, "workload": AT_ONCE} for hosts in hostlists]
        return np.array(
            [j.seconds for j in hxalloc.simulate({"machine": machine, "jobs": jobs}).jobs]
        )

    return seconds(plain) / seconds(ours)


@pytest.mark.parametrize("machine", FABRICS.values(), ids=FABRICS)
def test_each_size_of_job_runs_for_as_long_as_simulate_says_on_any_fabric(machine, tmp_path):
    machine = load_machine(machine())
    log = write_swf(tmp_path / "log", [(0, 16, 1000), (5000, 8, 2000)])
    options = {"moments": 2, "workload": AT_ONCE, "communication_share": 0.5}
    result = hxalloc.replay(machine, log, strategies=["slurm", "random-endpoint"], **options)
    plain, ours = jobs_under(result, "slurm"), jobs_under(result, "random-endpoint")
    pairs = zip(ours.hostlist, plain.hostlist, strict=True)
    expected = np.concatenate([simulated_speedups(machine, [a], [b]) for a, b in pairs])
    assert expected.max() > 1.05 * expected.min()  # so no constant passes
    assert np.allclose(ours.speedup, expected, rtol=0.01)
    assert np.allclose(ours.run_time, plain.run_time * (0.5 + 0.5 / expected), rtol=0.01)


def test_the_sampled_saving_is_that_of_simulating_every_stretch_of_the_log(busy_log):
    machine = load_machine(THIN_TREE)
    result = hxalloc.replay(
        machine, busy_log, strategies=["slurm", "site"], workload=AT_ONCE, moments=96
    )
    plain, ours = (jobs_under(result, name).query("nodes > 1") for name in ("slurm", "site"))
    ends, saved = ours.start + ours.run_time, 0
    for start, end in pairwise(sorted({*ours.start, *ends})):
        if (runs := (ours.start <= start) & (start < ends)).any():
            speedups = simulated_speedups(machine, ours.hostlist[runs], plain.hostlist[runs])
            saved += (end - start) / 3600 * ours.nodes[runs] @ (0.5 - 0.5 / speedups)
    saving = result.gain.deployments["site"].savings[-1]
    assert 0 < saving.simulated_low < saved / result.gain.node_hours < saving.simulated_high
    assert saving.node_hours == pytest.approx(saved, rel=0.05)


def test_a_size_in_bytes_takes_the_librarys_algorithm_which_gains_less(tmp_path):
    log = write_swf(tmp_path / "log", [(0, 16, 1000)])
    machine = {**MACHINE, "routing": "dor"}
    at_once, pairwise = (
        hxalloc.replay(machine, log, strategies="diagonal", moments=1, bytes=size)
        .strategies["diagonal"]
        .speedup.mean
        for size in (None, "1 MiB")
    )
    assert pairwise < at_once


def test_a_size_that_no_moment_had_keeps_its_time_and_is_owned_up_to(tmp_path):
    log = write_swf(tmp_path / "log", [(0, 8, 1800), (1800, 16, 100)])
    result = hxalloc.replay(STATIC, log, strategies=in_pairs, moments=1, communication_share=1)
    sampled, missed = result.to_frame().itertuples()
    assert sampled.run_time == close_to(1800 / SPREAD_OUT)
    assert missed.run_time == 100 and np.isnan(missed.speedup)
    assert "10% of the node-hours are of sizes that no moment had" in result.remarks[-1]


def test_jobs_that_the_workload_does_not_suit_keep_their_times(tmp_path):
    log = write_swf(tmp_path / "log", [(0, 16, 100), (100, 12, 100)])
    workload = {"kind": "stencil", "grid": [4, 4], "packets": 8}
    result = hxalloc.replay(
        MACHINE, log, strategies="full-spread", workload=workload, moments=1, communication_share=1
    )
    suited, unsuited = result.to_frame().run_time
    assert suited != 100 == unsuited
    assert "keep their logged run times: on 12 nodes" in result.remarks[-1]


def test_a_long_log_is_spared_its_least_jobs_only():
    jobs = [LoggedJob("", 0, time, time, 2) for time in [1] * 5000 + [1000] * 2000]
    assert not any(searched(jobs)[:5000]) and sum(searched(jobs)) == 1404
    assert all(searched(jobs[4500:5500]))
