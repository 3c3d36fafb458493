"""Whole replays, from Python and from the command."""

import csv
import json
from itertools import combinations
from statistics import geometric_mean

import numpy as np
import pytest
from replay.logs import MACHINE, write_sacct, write_swf

import hxalloc
from hxalloc import InputError
from hxalloc._metrics.metrics import measure
from hxalloc._network.hostlist import expand
from hxalloc._network.machine_file import load_machine
from hxalloc._runs.moments import Stay, sample_moments


def test_figures_of_a_small_log(tmp_path):
    # A row and a diagonal of four switches have PB 1 and 2, and the whole machine has 1.
    log = write_swf(tmp_path / "log", [(100, 16, 10), (104, 64, 20), (200, 2, 100), (200, 99, 1)])
    result = hxalloc.replay(MACHINE, log, moments=0)
    assert list(result.strategies) == ["row", "diagonal", "balanced"]
    assert (result.records, result.skipped) == (4, {"larger than the machine": 1})
    for name, bandwidth in {"row": 1, "diagonal": 2**0.5, "balanced": 2**0.5}.items():
        each = result.strategies[name]
        assert (each.jobs, each.mean_wait, each.added_wait, each.speedup) == (3, 2, 0, None)
        assert each.utilization == pytest.approx((16 * 10 + 64 * 20 + 2 * 100) / (64 * 200))
        assert each.bandwidth == pytest.approx(bandwidth)
    classes = result.strategies["diagonal"].by_size
    assert [(c.smallest, c.largest, c.switch_locality, c.mean_distance) for c in classes] == [
        (1, 4, 0, 0),
        (9, 16, 1, 1.5),
        (33, 64, 1, 1.5),
    ]


@pytest.mark.parametrize(
    "machine",
    [
        MACHINE,
        {**MACHINE, "routing": "dor", "failed_cables": [["0,0", "0,1"], ["1,1", "3,1"]]},
        {
            "topology": {"sides": [2, 2, 3], "concentration": 4},
            "nodes": {f"{s // 6},{s // 3 % 2},{s % 3}": f"s{s}n[0-{2 + s % 2}]" for s in range(11)},
        },
    ],
    ids=["intact", "damaged", "irregular"],
)
def test_each_job_has_its_own_nodes_and_their_metrics(machine, busy_log):
    strategies = ["row", "balanced", "random-endpoint", "site"]
    result = hxalloc.replay(machine, busy_log, strategies=strategies, moments=0)
    loaded = load_machine(machine)
    for name, table in result.to_frame().groupby("strategy"):
        jobs = [(job, expand(job.hostlist)) for job in table.itertuples()]
        assert len(jobs) == result.strategies[name].jobs == 80
        for (earlier, its_nodes), (later, other_nodes) in combinations(jobs, 2):
            if later.start < earlier.start + earlier.run_time:
                assert set(its_nodes).isdisjoint(other_nodes)
        for job, names in jobs[::8]:
            expected = measure(loaded, loaded.endpoints_of(names))
            assert len(names) == job.nodes
            for field in ("bandwidth", "bandwidth_dor", "mean_distance", "switch_locality"):
                assert getattr(job, field) == pytest.approx(getattr(expected, field))
        mean = geometric_mean(table.bandwidth[table.nodes > 4])
        assert result.strategies[name].bandwidth == pytest.approx(mean)


TREE = {"kind": "fat-tree", "children": [2], "parents": [4], "concentration": 8}
UNEVEN = {"kind": "graph", "cables": [[0, 1]], "endpoints": [4, 12]}


@pytest.mark.parametrize(
    "machine, hostlists, field",
    [
        # Under d-mod-k, n00 and n04 are reached through one spine, and n00 and n01 through two.
        (
            {"topology": TREE, "routing": "d-mod-k"},
            ["n[00,04,08,12]", "n[00-01,08-09]"],
            "bandwidth_routed",
        ),
        (
            {"topology": TREE, "routing": "ecmp"},
            ["n[00,04,08,12]", "n[00-01,08-09]", "n[02-03,10-11]"],
            "bandwidth_routed",
        ),
        ({"topology": UNEVEN}, ["n[00-03]", "n[04-07]"], "switch_locality"),
    ],
)
def test_jobs_of_one_shape_keep_their_own_metrics(machine, hostlists, field, tmp_path):
    machine = load_machine({**machine, "nodes": "n[00-15]"})
    rows = [(job, job, job, 1, hosts) for job, hosts in enumerate(hostlists)]
    log = write_sacct(tmp_path / "log", rows)
    jobs = hxalloc.replay(machine, log, strategies="as-run", moments=0).to_frame()
    expected = [
        getattr(measure(machine, machine.endpoints_of(expand(h))), field) for h in hostlists
    ]
    assert jobs[field].tolist() == expected and len(set(expected)) > 1


def test_progress_only_rises(busy_log):
    shares = []
    options = {"moments": 2, "communication_share": 0.3}
    hxalloc.replay(MACHINE, busy_log, progress=lambda a, b: shares.append(a / b), **options)
    assert shares == sorted(shares) and 0.9 < shares[-1] <= 1


def test_no_placement_costs_waiting(busy_log):
    strategies = ["slurm", "row", "balanced", "site"]
    results = hxalloc.replay(MACHINE, busy_log, strategies=strategies, moments=0).strategies
    assert {(each.mean_wait, each.added_wait) for each in results.values()} == {
        (results["slurm"].mean_wait, 0)
    }
    assert results["site"].bandwidth > results["slurm"].bandwidth


def test_plain_slurm_takes_the_gap_that_fits_best(tmp_path):
    log = write_swf(tmp_path / "log", [(0, 8, 5), (0, 52, 99), (9, 4, 5)])
    jobs = hxalloc.replay(MACHINE, log, strategies=["row", "slurm"], moments=0).to_frame()
    assert jobs.query("nodes == 4").hostlist.tolist() == ["n[00-03]", "n[60-63]"]


def test_as_run_scores_the_nodes_and_waits_of_the_log(tmp_path):
    rows = [(1, 0, 2, 8, "n[00-03,20-23,40-43,60-63]"), (2, 0, 6, 4, "n[04-07]")]
    result = hxalloc.replay(MACHINE, write_sacct(tmp_path / "log", rows), moments=2)
    row, real = result.strategies["row"], result.strategies["as-run"]
    assert (real.jobs, real.mean_wait, row.mean_wait) == (2, 240, 0)
    assert (real.bandwidth, row.bandwidth) == pytest.approx((2, 1))
    assert real.utilization == pytest.approx((16 * 8 + 4 * 4) / (64 * 10))
    assert real.speedup.moments == 2


def test_as_run_counts_a_shared_node_once_and_leaves_out_other_nodes(tmp_path):
    rows = [(1, 0, 0, 10, "n[00-63]"), (2, 0, 5, 5, "n[00-07]"), (3, 0, 0, 5, "gpu[1-2]")]
    log = write_sacct(tmp_path / "log", rows)
    result = hxalloc.replay(MACHINE, log, strategies="row", moments=2, packets=16)
    real = result.strategies["as-run"]
    assert (real.jobs, real.skipped, real.utilization) == (2, {"ran on other nodes": 1}, 1)
    assert real.speedup.mean == 1
    assert result.strategies["row"].jobs == 3
    assert "job 3 ran on 'gpu[1-2]'" in "".join(result.remarks)
    assert "shared a node in the log: 1" in "".join(result.remarks)


def test_as_run_without_start_times_has_placements_only(tmp_path):
    log = tmp_path / "log"
    log.write_text("JobID|Submit|Elapsed|NodeList\n1|2025-03-01T08:00:00|10:00|n[00-15]\n")
    result = hxalloc.replay(MACHINE, log, moments=1, packets=16)
    real = json.loads(json.dumps(result.to_dict(), allow_nan=False))["strategies"]["as-run"]
    assert real["bandwidth"] == pytest.approx(1)
    assert (real["mean_wait"], real["utilization"], real["speedup"]) == (None, None, None)
    assert result.gain.today == "slurm"
    result.write_report(tmp_path / "report.html")


@pytest.mark.parametrize("hosts, scale", [("other[1-8]", 1), ("n[00-07]", 2), ("n[00-07]", 0.5)])
def test_as_run_is_left_out_for_another_machine(tmp_path, hosts, scale):
    log = write_sacct(tmp_path / "log", [(1, 0, 0, 10, hosts)])
    result = hxalloc.replay(MACHINE, log, scale=scale, moments=0)
    assert "as-run" not in result.strategies
    assert result.remarks[-1].startswith("Left out: as-run needs")


def test_a_strategy_that_the_fabric_does_not_suit_is_left_out_without_blaming_a_job(tmp_path):
    tree = {"kind": "fat-tree", "children": [4], "parents": [2], "concentration": 4}
    log = write_swf(tmp_path / "log", [(0, 8, 1)])
    result = hxalloc.replay({"topology": tree, "nodes": "n[1-16]"}, log, moments=0)
    assert list(result.strategies) == ["row", "balanced"]
    assert result.remarks[-1].startswith("Left out: diagonal needs a HyperX")


def test_a_users_strategy_is_asked_for_every_job(tmp_path):
    sizes = []

    def last_fit(machine, free, size, rng):
        sizes.append(size)
        return free[-size:]

    log = write_swf(tmp_path / "log", [(0, 4, 1), (5, 4, 1)])
    result = hxalloc.replay(MACHINE, log, strategies=[last_fit], moments=0)
    assert sizes == [4, 4]
    assert result.to_frame().hostlist.tolist() == ["n[60-63]"] * 2


def test_a_strategy_that_the_shape_does_not_admit_is_left_out(busy_log):
    machine = {**MACHINE, "topology": {"sides": [8, 2], "concentration": 4}}
    result = hxalloc.replay(machine, busy_log, strategies=["l-shape", "row"], moments=0)
    assert list(result.strategies) == ["row"]
    assert "l-shape needs a square" in result.remarks[-1]


def test_moments_are_drawn_by_node_hours():
    runs = [
        Stay(start, length, np.arange(nodes), np.arange(nodes))
        for start, length, nodes in [(0, 10, 30), (10, 50, 2)]
    ]
    drawn = [run.start for (run,) in sample_moments(runs, count=8, seed=1)]
    assert drawn == [0] * 6 + [10] * 2


@pytest.mark.parametrize("routing", ["omni-war", "min"])
def test_speed_up_is_the_simulators_ratio_for_the_jobs_together(tmp_path, routing):
    log = write_swf(tmp_path / "log", [(0, 16, 10), (0, 8, 10)])
    machine = {**MACHINE, "routing": routing}
    result = hxalloc.replay(machine, log, strategies="diagonal", moments=1, packets=64, seed=5)

    def cycles(strategy):
        jobs = [
            {
                "strategy": strategy,
                "ranks": n,
                "workload": {"kind": "all-to-all", "rounds": 64 // n},
            }
            for n in (16, 8)
        ]
        scenario = {"seed": 5, "routing": routing, "topology": MACHINE["topology"], "jobs": jobs}
        return np.array([job.cycles for job in hxalloc.simulate(scenario).jobs])

    large, small = cycles("row") / cycles("diagonal")
    each = result.strategies["diagonal"]
    assert each.speedup.mean == pytest.approx((large**16 * small**8) ** (1 / 24))
    assert result.model == "packet" and "(packet model)" in repr(result)
    assert (each.speedup.low, each.application_speedup) == (None, None)


def test_speed_up_has_an_interval_and_applications_need_a_stated_share(tmp_path):
    log = write_swf(tmp_path / "log", [(0, 16, 10), (10, 16, 20)])
    result = hxalloc.replay(MACHINE, log, moments=8, packets=128, communication_share=0.25)
    row, balanced = result.strategies["row"], result.strategies["balanced"]
    assert row.speedup.mean == 1
    assert 1 < balanced.speedup.low < balanced.speedup.mean < balanced.speedup.high
    whole = 1 / (0.75 + 0.25 / balanced.speedup.mean)
    assert balanced.application_speedup.mean == pytest.approx(whole)


@pytest.mark.parametrize(
    "workload",
    ["stencil", "switch-permutation", {"kind": "uniform", "packets": 3}, lambda pattern, rng: None],
    ids=["stencil", "groups", "table", "idle pattern"],
)
def test_other_workloads_run_on_jobs_of_any_size(busy_log, workload):
    result = hxalloc.replay(
        MACHINE, busy_log, strategies="diagonal", moments=3, packets=8, workload=workload
    )
    assert result.strategies["diagonal"].speedup.moments == 3
    assert json.dumps(result.to_dict(), allow_nan=False)
    assert "from 3 simulated moments" in repr(result)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"strategies": ["sight"]}, "did you mean 'site'"),
        ({"strategies": []}, "strategies"),
        ({"strategies": ["as-run"]}, "column NodeList"),
        ({"strategies": [lambda *_: 0, lambda *_: 1]}, "two strategies are called"),
        ({"scale": 0}, "scale: should be greater than 0"),
        ({"scale": float("nan")}, "scale"),
        ({"packets": 8, "bytes": 8}, "either `packets` or `bytes`"),
        ({"workload": {"kind": "uniform", "packets": 5}, "bytes": 8}, "sizes a named workload"),
        ({"cores_per_node": 0}, "cores_per_node"),
        ({"communication_share": 30}, "communication_share"),
        ({"workload": {"kind": "uniform", "load": 0.5}}, "jobs that end"),
        ({"workload": {"kind": "uniform", "pakets": 5}}, "did you mean 'packets'"),
        ({"workload": "alltoall"}, "did you mean 'all-to-all'"),
    ],
)
def test_bad_options_are_refused(busy_log, options, message):
    with pytest.raises(InputError, match=message):
        hxalloc.replay(MACHINE, busy_log, **options)


def test_command_prints_json_and_writes_files_in_which_names_stay_text(cli, machine_file, tmp_path):
    rows = [("=1+1", 0, 2, 8, "n[00-15]"), ("<script>", 0, 6, 4, "<b>")]
    log, out = write_sacct(tmp_path / "<i>.sacct", rows), tmp_path / "out"
    done = cli("replay", machine_file, log, "--json", "--moments", 2, "--out", out)
    assert done.returncode == 0, done.stderr
    document = json.loads(done.stdout)
    assert (document["skipped"], document["model"], document["host"]) == ({}, "flow", "mpi")
    assert list(document["strategies"]) == ["row", "diagonal", "balanced", "as-run"]
    assert {"jobs", "utilization", "mean_wait", "bandwidth"} <= set(document["strategies"]["row"])
    jobs = list(csv.DictReader((out / "jobs.csv").read_text().splitlines()))
    assert [job["job"] for job in jobs] == ["'=1+1", "<script>"] * 3 + ["'=1+1"]
    page = (out / "report.html").read_text()
    assert page.count("<img") == 4
    assert "Run times stay as logged" in page and "flow model" in page
    assert {job["model"] for job in jobs} == {"flow"}
    assert not any(tag in page for tag in ("<script>", "<b>", "<i>"))


def test_command_prints_a_table(cli, machine_file, busy_log):
    strategies = ("--strategy", "row", "--strategy", "site", "--moments", 4)
    text = " ".join(cli("replay", machine_file, busy_log, *strategies).stdout.split())
    assert "80 of 81 records replayed" in text
    assert "larger than the machine: 1" in text
    assert "routing omni-war" in text and "(flow model, mpi host)" in text
    assert "Run times stay as logged" in text
    assert "application" not in text


@pytest.mark.parametrize("name", ["jobs.csv", "report.html"])
def test_a_log_in_the_out_folder_is_kept_under_any_name(tmp_path, name):
    log = write_swf(tmp_path / "log", [(0, 4, 1)])
    (tmp_path / name).hardlink_to(log)
    with pytest.raises(InputError, match="would replace this input"):
        hxalloc.replay(MACHINE, log, out=tmp_path)


def test_the_report_may_not_replace_the_table(tmp_path, busy_log):
    with pytest.raises(InputError, match="one output would replace the other"):
        hxalloc.replay(MACHINE, busy_log, out=tmp_path, report=tmp_path / "new" / ".." / "jobs.csv")
    assert not any(tmp_path.iterdir())


def test_command_never_writes_over_its_log(cli, machine_file, busy_log):
    before = busy_log.read_text()
    done = cli("replay", machine_file, busy_log, "--report", busy_log)
    assert (done.returncode, done.stdout, busy_log.read_text()) == (2, "", before)
    assert "would replace this input" in done.stderr
