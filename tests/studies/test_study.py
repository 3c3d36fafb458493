import functools
import json
import multiprocessing
import shutil
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hxalloc
from hxalloc._runs.runner import run_all
from hxalloc._runs.store import read_run
from hxalloc._scenarios.simulate import plan_scenario

pytestmark = pytest.mark.usefixtures("without_report")

VARY = {"strategy": ["row", "random-endpoint"], "seeds": 2}


class Recorder(Executor):
    """Runs each task at once, and remembers its scenario."""

    def __init__(self):
        self.scenarios = []

    def submit(self, function, scenario, *arguments):
        self.scenarios.append(scenario)
        future = Future()
        try:
            future.set_result(function(scenario, *arguments))
        except Exception as error:
            future.set_exception(error)
        return future


def new_runs(source, out, **vary):
    recorder = Recorder()
    hxalloc.study(source, vary=vary, out=out, executor=recorder)
    return len(recorder.scenarios)


def test_each_row_is_what_simulate_gives(scenario, tmp_path):
    table = hxalloc.study(scenario, vary=VARY, out=tmp_path)
    assert list(table.columns[:3]) == ["strategy", "seed", "cycles"] and len(table) == 4
    for row in table.itertuples():
        scenario["jobs"][0]["strategy"] = row.strategy
        result = hxalloc.simulate(scenario, seed=row.seed)
        assert (row.cycles, row.job_makespan) == (result.cycles, result.cycles)
        assert (row.network_latency, row.status) == (result.network_latency, "ok")
    written = pd.read_csv(tmp_path / "results.csv")
    assert list(written.columns) == list(table.columns)
    assert list(written.cycles) == list(table.cycles)


def test_job_columns_leave_out_the_background(scenario):
    scenario["jobs"].append({"strategy": "rest", "workload": {"kind": "uniform", "load": 0.5}})
    [row] = hxalloc.study(scenario, vary={"replicas": [2]}).itertuples()
    scenario["jobs"][0]["replicas"] = 2
    one, other, _ = hxalloc.simulate(scenario).jobs
    assert row.job_makespan == max(one.cycles, other.cycles)
    assert row.job_network_latency == pytest.approx(
        (one.network_latency + other.network_latency) / 2
    )


def test_threads_processes_and_the_store_give_the_same_table(scenario, tmp_path):
    threads = hxalloc.study(scenario, vary=VARY, workers=3)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        processes = hxalloc.study(scenario, vary=VARY, executor=pool, out=tmp_path)
    stored = hxalloc.study(scenario, vary=VARY, out=tmp_path)
    pd.testing.assert_frame_equal(threads, processes, check_exact=True)
    pd.testing.assert_frame_equal(threads, stored, check_exact=True)


def test_the_longest_run_starts_first_and_progress_reaches_the_end(scenario):
    recorder, calls = Recorder(), []
    hxalloc.study(scenario, vary={"packets": [4, 64, 16]}, executor=recorder)
    assert [each.jobs[0].workload.packets for each in recorder.scenarios] == [64, 16, 4]
    for executor in (recorder, None):
        calls.clear()
        hxalloc.study(scenario, vary=VARY, executor=executor, progress=lambda *c: calls.append(c))
        assert calls == sorted(calls) and calls[-1][0] == calls[-1][1]


def test_runs_that_differ_only_in_seed_and_placement_are_sized_by_one_plan(scenario, monkeypatch):
    planned = []
    monkeypatch.setattr(
        "hxalloc._runs.runner.plan_scenario", lambda x: planned.append(x) or plan_scenario(x)
    )
    table = hxalloc.study(scenario, vary=VARY | {"packets": [4, 8]})
    assert (len(table), len(planned)) == (8, 2)


def test_only_what_is_new_runs(scenario, tmp_path, monkeypatch):
    assert new_runs(scenario, tmp_path, seeds=2) == 2
    assert new_runs(scenario, tmp_path, seeds=2) == 0
    assert new_runs(scenario, tmp_path, seeds=[3, 2, 1]) == 1
    assert new_runs(scenario, tmp_path, seeds=2, routing=["omni-war", "min"]) == 2
    assert new_runs({**scenario, "router": {"link_delay": 2}}, tmp_path, seeds=2) == 2
    monkeypatch.setattr(hxalloc, "__version__", "99.0")
    assert new_runs(scenario, tmp_path, seeds=2) == 2


def test_an_edited_file_is_never_reused_but_a_moved_one_is(scenario, tmp_path):
    folder = tmp_path / "here"
    folder.mkdir()
    scenario["vary"] = {"strategy": ["row", "mine.py:pick"]}
    (folder / "study.json").write_text(json.dumps(scenario))
    for step, expected in ((1, 2), (1, 0), (2, 1)):
        (folder / "mine.py").write_text(f"def pick(m, free, n, rng): return free[::{step}][:n]")
        assert new_runs(folder / "study.json", folder / "out") == expected
    moved = folder.rename(tmp_path / "there")
    assert new_runs(moved / "study.json", moved / "out") == 0


def test_a_function_in_memory_is_reused_until_its_closure_changes(scenario, tmp_path):
    def every(step):
        return lambda machine, free, size, rng: free[::step][:size]

    assert [new_runs(scenario, tmp_path, strategy=[every(n)]) for n in (1, 1, 2)] == [1, 0, 1]


@pytest.mark.parametrize("key", ["strategy", "mapping", "workload"])
def test_a_data_file_that_a_function_reads_counts_but_not_one_it_writes(key, scenario, tmp_path):
    data, log = tmp_path / "step.txt", tmp_path / "log"

    def mine(*arguments):
        with log.open("a") as file:
            print("called", file=file)
        step = int(np.loadtxt(data))
        if key == "workload":
            return arguments[0].send(0, 15, packets=step)
        return np.roll(arguments[1][:16], step)

    counts = []
    for step in ("1", None, "12", None):
        if step:
            data.write_text(step)
        counts.append(new_runs(scenario, tmp_path, seeds=2, **{key: [mine]}))
    assert counts == [2, 0, 2, 0]


def test_a_data_file_counts_though_the_function_reads_it_only_once(scenario, tmp_path):
    data = tmp_path / "step.txt"
    step = functools.cache(lambda: int(data.read_text()))
    vary = {"strategy": [lambda machine, free, size, rng: free[:: step()][:size]], "seeds": 2}
    data.write_text("1")
    assert [new_runs(scenario, tmp_path, **vary) for _ in range(2)] == [2, 0]
    data.write_text("+4")
    step.cache_clear()
    assert [new_runs(scenario, tmp_path, **vary) for _ in range(2)] == [2, 0]


def test_an_edited_routing_or_pattern_changes_the_key(scenario, tmp_path):
    code = tmp_path / "mine.py"
    source = "from hxalloc.routing import *\nroute = Routing(lambda hop: N, 99)\n"
    source += "def talk(pattern, rng): raise ValueError(N)"
    routed = {**scenario, "routing": f"{code}:route"}
    patterned = {**scenario, "jobs": [{**scenario["jobs"][0], "workload": f"{code}:talk"}]}
    keys = set()
    for number in "12":
        code.write_text(source.replace("N", number))
        keys |= {outcome.key for outcome in run_all([routed, patterned])}
    assert len(keys) == 4


def test_a_file_edited_while_the_study_runs_is_not_stored_as_the_old_one(scenario, tmp_path):
    code = tmp_path / "mine.py"
    code.write_text("def pick(m, free, n, rng): return free[:n]")

    class Editor(Recorder):
        def submit(self, *task):
            code.write_text("def pick(m, free, n, rng): return free[-n:]")
            return super().submit(*task)

    with pytest.warns(UserWarning, match="changed while the study ran"):
        hxalloc.study(
            scenario, vary={"strategy": [f"{code}:pick"]}, out=tmp_path, executor=Editor()
        )
    assert not list(tmp_path.glob("runs/*"))


def test_failures_are_reported_and_the_others_go_on(scenario, tmp_path):
    def broken(machine, free, size, rng):
        return 1 / 0

    vary = {"strategy": [broken, "l-shape", "row"], "topology": ["4x4", "8x2"], "ranks": [8, 999]}
    with pytest.warns(UserWarning, match="8 of 12 runs failed.*ZeroDivisionError"):
        table = hxalloc.study(scenario, vary=vary, out=tmp_path)
    assert list(table.status[table.ranks == 8]) == [
        "failed",
        "failed",
        "ok",
        "unsuited",
        "ok",
        "ok",
    ]
    assert table.error[table.ranks == 999].str.contains("do not fit").all()
    assert list(table.cycles.notna()) == list(table.status == "ok")
    assert len(list(tmp_path.glob("runs/*"))) == 3


def test_a_study_with_no_possible_run_is_bad_input(scenario):
    with pytest.raises(hxalloc.InputError, match=r"no run is possible.*do not fit"):
        hxalloc.study(scenario, vary={"ranks": [100, 200]})


@pytest.mark.parametrize("workers", [0, 1.5, "2"])
def test_workers_are_a_whole_number(scenario, workers):
    with pytest.raises(hxalloc.InputError, match="give a whole number"):
        hxalloc.study(scenario, workers=workers)


def test_a_stored_run_holds_all_that_is_needed_to_repeat_it(scenario, tmp_path):
    [row] = hxalloc.study(scenario, vary={"seed": [7]}, out=tmp_path).itertuples()
    record = json.loads((tmp_path / "runs" / f"{row.run}.json").read_text())
    assert (record["format_version"], record["hxalloc_version"]) == (1, hxalloc.__version__)
    assert record["seed"] == 7 and record["scenario"]["router"]["packet_flits"] == 16
    assert hxalloc.simulate(record["scenario"]).to_dict() == record["result"]


@pytest.mark.parametrize("damage", [b"", b'{"format_version": 1', b"[]", b"{}", b"\xff\x00"])
def test_a_damaged_run_runs_again(scenario, tmp_path, damage):
    new_runs(scenario, tmp_path, seeds=2)
    next(tmp_path.glob("runs/*.json")).write_bytes(damage)
    assert [new_runs(scenario, tmp_path, seeds=2) for _ in range(2)] == [1, 0]


def test_format_1_still_opens(scenario, tmp_path):
    fixture = Path(__file__).parent / "data" / "run-format-1.json"
    run, record = read_run(fixture), json.loads(fixture.read_text())
    assert run.result.cycles == record["result"]["cycles"]
    assert run.result.jobs[0].endpoints == [0, 1, 6, 7]
    assert run.links.utilization.tolist() == record["links"]["utilization"]
    assert hxalloc.simulate(record["scenario"]).packets == run.result.packets
    (tmp_path / "runs").mkdir()
    kept = Path(shutil.copy(fixture, tmp_path / "runs"))
    assert new_runs(scenario, tmp_path) == 1 and kept.read_bytes() == fixture.read_bytes()


@pytest.mark.parametrize("name", ["run-coarsened.json", "run-exact.json"])
def test_runs_in_bytes_of_an_earlier_release_still_open(name):
    fixture = Path(__file__).parent / "data" / name
    result, record = read_run(fixture).result, json.loads(fixture.read_text())
    factor = record["result"].pop("coarsening")
    assert json.loads(json.dumps(result.to_dict())) == record["result"] | {"model": "packet"}
    assert factor == 1 or f"factor of {factor}:" in result.remarks[0]
    record["scenario"]["hardware"]["host"] = "ideal"
    assert hxalloc.simulate(record["scenario"]).seconds == pytest.approx(result.seconds, rel=0.05)


@pytest.mark.usefixtures("without_report")
@pytest.mark.parametrize("has_machine", [False, True])
def test_a_stored_scenario_repeats_its_run_in_the_same_model(scenario, tmp_path, has_machine):
    scenario["jobs"][0] |= {"ranks": 4, "workload": {"kind": "all-to-all", "bytes": "16 KiB"}}
    if has_machine:
        nodes = {"0,0": "a[1-3]", "2,1": "b[1-2]"}
        scenario["machine"] = {"topology": scenario.pop("topology"), "nodes": nodes}
    table = hxalloc.study(scenario, vary={"router": [{}, {"speedup": 2}]}, out=tmp_path)
    assert list(table.model) == ["flow", "packet"]
    for key in table.run:
        record = json.loads((tmp_path / "runs" / f"{key}.json").read_text())
        again = hxalloc.simulate(record["scenario"]).to_dict()
        assert json.loads(json.dumps(again)) == record["result"]


def test_a_file_in_place_of_the_folder_is_refused_and_kept(scenario, tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(hxalloc.InputError, match="a file is in the way"):
        hxalloc.study(scenario, out=tmp_path / "out")
    assert (tmp_path / "out").read_text() == "mine"
