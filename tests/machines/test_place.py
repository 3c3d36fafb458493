import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hxalloc
from hxalloc import InputError
from hxalloc._network.hostlist import expand, name_order
from hxalloc._network.machine_file import load_machine
from hxalloc._support.units import time_text

EXAMPLES = Path(__file__).parents[2] / "examples"
PAPER = EXAMPLES / "machine.toml"
IRREGULAR = load_machine(EXAMPLES / "machine-irregular.toml")


@given(
    st.lists(st.sampled_from(list(IRREGULAR.nodes)), min_size=1, unique=True),
    st.sampled_from(["balanced", "row", "diagonal", "full-spread", "random-endpoint"]),
    st.data(),
)
def test_a_job_that_fits_gets_distinct_free_nodes(free, strategy, data):
    size = data.draw(st.integers(1, len(free)))
    placement = hxalloc.place(IRREGULAR, size, free=free, strategy=strategy)
    assert len(placement.hosts) == len(set(placement.hosts) & set(free)) == size
    assert expand(placement.hostlist) == placement.hosts
    busy = IRREGULAR.nodes.keys() - set(free)
    assert hxalloc.place(IRREGULAR, size, busy=busy, strategy=strategy) == placement


def test_eight_jobs_in_turn_each_get_whole_switches():
    busy = []
    for _ in range(8):
        placement = hxalloc.place(PAPER, 64, busy=busy)
        assert placement.metrics.switch_locality
        busy += placement.hosts
    assert len(set(busy)) == 512


def test_the_placer_and_the_metrics_see_failed_cables():
    machine = {"topology": {"sides": [4], "concentration": 1}, "nodes": "n[0-3]"}
    machine["failed_cables"] = [["0", "1"]]
    assert hxalloc.place(machine, 2, strategy="row").metrics.max_distance == 2
    assert hxalloc.place(machine, 3).metrics.bandwidth == pytest.approx(3)


def test_a_users_function_gives_the_rank_order():
    def backwards(machine, free, size, rng):
        return free[::-1][:size]

    placement = hxalloc.place(PAPER, 3, free="n[010-020]", strategy=backwards)
    assert (placement.hostlist, placement.strategy) == ("n[020,019,018]", "backwards")


def test_the_seed_drives_random_strategies():
    hosts = [hxalloc.place(PAPER, 9, strategy="random-endpoint", seed=s).hosts for s in (1, 1, 2)]
    assert hosts[0] == hosts[1] != hosts[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": 0}, "nodes: should be greater than or equal to 1"),
        ({"nodes": 513}, "512 of the machine's 512 nodes are free"),
        ({"free": ""}, "0 of the machine's 512 nodes are free"),
        ({"free": "n001,n001"}, "1 of the machine's 512 nodes are free"),
        ({"free": "n001", "busy": "n002"}, "not both"),
        ({"busy": "n[1-3]"}, "busy: the machine has no node 'n1'; did you mean 'n001'"),
        ({"free": [1, 2]}, "free: give a hostlist"),
        ({"strategy": "diagnal"}, "did you mean 'diagonal'"),
        ({"seed": -1}, "seed: should be greater"),
        ({"ranks_per_node": 0}, "ranks_per_node: should be greater"),
        ({"hardware": {"link_gbps": 0}}, "hardware.link_gbps: give a speed"),
        ({"packets": 4}, "size a workload; name one"),
        ({"workload": "all-redcue"}, "did you mean 'all-reduce'"),
        (
            {"workload": {"kind": "stencil", "grid": [4, 4]}, "ranks_per_node": 4},
            "its 16 ranks at 4 a node take 4 nodes, not 2",
        ),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        hxalloc.place(PAPER, **{"nodes": 2, **options})


def test_a_name_that_a_launcher_would_misread_is_kept_out_of_its_files():
    placement = hxalloc.place({"topology": {"sides": [1]}, "nodes": "a#b"}, 1)
    assert placement.hostlist == "a#b"
    for write in (placement.to_hostfile, placement.to_rankfile, placement.to_names):
        with pytest.raises(InputError, match="would misread the node name 'a#b'"):
            write()


@pytest.mark.parametrize(
    ("flags", "output"),
    [
        ([], "n[008,001]\n"),
        (["--format", "hostfile"], "n008 slots=1#;S*\nn001 slots=1#;S*\n"),
        (["--format", "rankfile"], "rank 0=n008 slot=S*\nrank 1=n001 slot=S*\n"),
        (["--format", "names"], "n008\nn001\n"),
    ],
)
def test_the_command_prints_rank_order_and_nothing_else(cli, flags, output):
    request = ["--nodes", 2, "--strategy", "full-spread", "--free", "n001", "--free", "-"]
    done = cli("place", PAPER, *request, *flags, input="n008\nn009\n")
    assert (done.returncode, done.stdout) == (0, output)
    assert "omni-war" in done.stderr


def test_json_has_the_metrics_and_the_simulator_stays_unloaded(cli):
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = cli("place", PAPER, "--nodes", 96, "--busy", "n[000-003]", "--json", env=environment)
    answer = json.loads(done.stdout)
    assert answer["hosts"] == expand(answer["hostlist"])
    assert (len(answer["hosts"]), answer["routing"]) == (96, "omni-war")
    assert answer["switch_locality"] and answer["bandwidth"] > 1
    assert "hxalloc._placement.place" in done.stderr
    for heavy in ("numba", "hxalloc._models.packet", "pandas", "matplotlib", "scipy"):
        assert f" {heavy}" not in done.stderr


def test_the_machine_file_may_come_from_the_environment(cli):
    done = cli("place", "--nodes", 8, env={**os.environ, "HXALLOC_MACHINE": str(PAPER)})
    assert done.stdout == "n[000-007]\n"


def test_what_a_users_strategy_prints_stays_out_of_the_hostlist(cli, tmp_path):
    code = tmp_path / "mine.py"
    code.write_text(
        "def loud(machine, free, size, rng):\n    print('hello')\n    return free[:size]"
    )
    done = cli("place", PAPER, "--nodes", 8, "--strategy", f"{code}:loud")
    assert done.stdout == "n[000-007]\n" and "hello" in done.stderr


def test_a_refusal_leaves_standard_output_empty(cli):
    done = cli("place", PAPER, "--nodes", 600)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: a job of 600 does not fit")


STATIC = {"topology": {"sides": [4, 4]}, "routing": "dor", "nodes": "n[00-63]"}


def test_without_a_workload_the_ranks_fill_one_node_after_the_other():
    placement = hxalloc.place(PAPER, 2, ranks_per_node=2)
    assert placement.rank_hosts == ["n000", "n000", "n001", "n001"]


def test_a_scenario_places_as_place_does_and_takes_the_predicted_time():
    workload = {"kind": "all-reduce", "packets": 64}
    placement = hxalloc.place(STATIC, 16, workload=workload, ranks_per_node=2)
    assert placement.hosts == list(dict.fromkeys(placement.rank_hosts))
    assert sorted(placement.rank_hosts) == sorted(placement.hosts * 2)

    def scenario(**job):
        jobs = [{"ranks": 32, "ranks_per_node": 2, "workload": workload, **job}]
        return {"machine": placement.machine, "jobs": jobs}

    told = scenario(strategy="balanced", mapping="optimized")
    endpoints = hxalloc.analyze(told).jobs[0].rank_endpoints
    assert placement.machine.names_of(endpoints) == placement.rank_hosts
    (prediction,) = placement.predictions
    assert prediction.cycles == hxalloc.simulate(told).cycles
    assert prediction.first_fit_cycles == hxalloc.simulate(scenario(strategy="row")).cycles
    assert prediction.speedup == pytest.approx(prediction.first_fit_cycles / prediction.cycles)
    assert prediction.model == "packet" and prediction.speedup > 1.5


def test_another_strategy_keeps_its_nodes_and_only_the_order_changes():
    told = hxalloc.place(STATIC, 16, strategy="row", workload="all-reduce")
    assert told.hosts != sorted(told.hosts) == hxalloc.place(STATIC, 16, strategy="row").hosts


def test_a_recording_tells_the_ranks_and_may_leave_a_node_partly_empty(tmp_path):
    matrix = tmp_path / "traffic.csv"
    matrix.write_text("source,destination,bytes\n0,4,90000\n1,3,90000\n2,0,10\n")
    placement = hxalloc.place(STATIC, 3, workload=matrix, hardware={"host": "ideal"})
    hosts = placement.rank_hosts
    assert (placement.ranks_per_node, len(hosts), len(placement.hosts)) == (2, 5, 3)
    assert hosts[0] == hosts[4] and hosts[1] == hosts[3]


def simulated(machine, rank_hosts, workload, ranks_per_node=1, **keys):
    job = {"hosts": rank_hosts, "ranks_per_node": ranks_per_node, "workload": workload}
    return hxalloc.simulate({"machine": machine, "jobs": [job], **keys})


def ring_of(rounds, **size):
    return {"kind": "phases", "phases": [{"kind": "ring-all-reduce", **size}], "rounds": rounds}


@pytest.mark.parametrize(
    ("routing", "keys", "workload", "model"),
    [
        ("dor", {}, ring_of(10_000, bytes=1024), "flow"),
        ("dor", {}, ring_of(10_000, packets=8), "packet"),
        ("ecmp", {}, {"kind": "involution", "bytes": "1 MiB"}, "flow"),
        ("omni-war", {"router": {"virtual_channels": 6}}, ring_of(2, bytes="64 KiB"), "packet"),
    ],
)
def test_it_predicts_what_simulate_gives(routing, keys, workload, model):
    machine = STATIC | {"routing": routing, "hardware": {"link_delay_ns": 500}, **keys}
    settings = {"seed": 3, "hardware": {"link_gbps": 400}}
    placement = hxalloc.place(machine, 6, workload=workload, **settings)
    (prediction,) = placement.predictions
    result = simulated(machine, placement.rank_hosts, workload, **settings)
    first_fit = simulated(machine, "n[00-05]", workload, **settings)
    assert (prediction.seconds, prediction.cycles) == (result.seconds, result.cycles)
    assert prediction.speedup == first_fit.seconds / result.seconds
    assert prediction.model == result.model == model and not prediction.stands_in


def test_a_job_too_long_for_packets_is_timed_by_flows_and_says_so(cli, tmp_path):
    workload = {"kind": "ring-all-reduce", "packets": 10**7}
    placement = hxalloc.place(STATIC, 16, workload=workload)
    (prediction,) = placement.predictions
    result = simulated(STATIC, placement.rank_hosts, workload, model="flow")
    assert (prediction.model, prediction.stands_in) == ("flow", True)
    assert prediction.cycles == result.cycles
    (machine := tmp_path / "machine.json").write_text(json.dumps(STATIC))
    done = cli("place", machine, "-N", 16, "--workload", json.dumps(workload), "--explain")
    assert "by the flow model (it is too long for the packet model" in done.stderr


GPUS = {
    "nodes": [f"gpu{number}" for number in range(31, -1, -1)],
    "topology": {"kind": "fat-tree", "children": [4], "parents": [8]},
    "hardware": {"host": "ideal", "node_gbps": 32000},
}
STRIDED = {"kind": "ring-all-reduce", "bytes": "1 GiB", "group_size": 4, "group_stride": 8}


def started_from(form, text):
    """The node of each rank, as the launcher reads it, with 8 on each of gpu0 to gpu3."""
    if form == "hostlist":
        return [host for host in sorted(expand(text.strip()), key=name_order) for _ in range(8)]
    if form == "cray":
        lines = enumerate(text.split())
        hosts = {int(rank): f"gpu{node}" for node, line in lines for rank in line.split(",")}
        return [hosts[rank] for rank in range(32)]
    named = re.findall(r"(gpu\d+)(?: slots=(\d+))?", text)
    return [host for host, slots in named for _ in range(int(slots or 1))]


@pytest.mark.parametrize("form", ["hostlist", "names", "hostfile", "rankfile", "cray", "json"])
def test_the_time_given_is_that_of_what_was_printed(cli, tmp_path, form):
    (machine := tmp_path / "gpus.json").write_text(json.dumps(GPUS))
    job = ["-N", 4, "--ranks-per-node", 8, "--workload", json.dumps(STRIDED), "--free", "gpu[0-3]"]
    flags = ["--json"] if form == "json" else ["--format", form, "--explain"]
    done = cli("place", machine, *job, "--link-gbps", 3200, *flags)

    def seconds(rank_hosts):
        return simulated(GPUS, rank_hosts, STRIDED, 8, hardware={"link_gbps": 3200}).seconds

    if form == "json":
        answer = json.loads(done.stdout)
        by_name = answer["by_name"]
        slurms = seconds(started_from("hostlist", by_name["hostlist"]))
        assert by_name["predictions"][0]["seconds"] == slurms
        assert answer["predictions"][0]["seconds"] == seconds(answer["rank_hosts"]) < slurms / 2
        return
    said = " ".join(done.stderr.split())
    assert f"{time_text(seconds(started_from(form, done.stdout)))}, against" in said
    assert ("--format names" in said) == (form == "hostlist")


def test_a_hostlist_for_a_workload_is_in_slurms_order_and_tells_what_an_order_gains(cli, tmp_path):
    (machine := tmp_path / "machine.json").write_text(json.dumps(STATIC))
    done = cli("place", machine, "-N", 16, "--workload", "all-reduce")
    hosts, best = expand(done.stdout.strip()), hxalloc.place(STATIC, 16, workload="all-reduce")
    assert hosts == sorted(hosts) == best.by_name.hosts
    (slurms,), (ours,) = best.by_name.predictions, best.predictions
    assert 1 <= slurms.speedup < ours.speedup
    gain = f"{time_text(ours.seconds)}, against {time_text(slurms.seconds)} from this hostlist"
    assert gain in " ".join(done.stderr.split())


def test_explain_speaks_on_standard_error(cli, tmp_path):
    machine = tmp_path / "machine.json"
    machine.write_text(json.dumps(STATIC))
    done = cli("place", machine, "-N", 16, "--workload", "all-reduce", "--explain")
    assert len(expand(done.stdout.strip())) == 16
    assert "under first fit" in done.stderr and "× as fast" in done.stderr


def test_without_a_workload_the_predictions_cover_the_common_ones():
    predictions = hxalloc.place(STATIC, 16).predictions
    assert len(predictions) == 6 and all(each.model == "packet" for each in predictions)
