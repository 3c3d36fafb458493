import json
import re
import signal
import threading

import highspy
import numpy as np
import pytest

import hxalloc
from hxalloc import HyperX
from hxalloc._cli.grid import job_label, print_grid

SCENARIO = """
[topology]
sides = [4, 4]

[[jobs]]
name = "[red]ring"
strategy = "diagonal"
ranks = 16
replicas = 2
workload = { kind = "all-to-all" }

[[jobs]]
strategy = "random-switch"
ranks = 3
"""


@pytest.fixture
def scenario(tmp_path):
    path = tmp_path / "jobs.toml"
    path.write_text(SCENARIO)
    return path


@pytest.fixture
def draw(capsys, monkeypatch):
    def lines(machine, *jobs, width=80):
        monkeypatch.setenv("COLUMNS", str(width))
        print_grid(machine, list(map(np.array, jobs)))
        return capsys.readouterr().out.splitlines()

    return lines


def test_json_has_one_entry_for_each_replica(cli, scenario):
    printed = json.loads(cli("analyze", scenario, "--json", "--seed", 5).stdout)
    assert printed == hxalloc.analyze(scenario, seed=5).to_dict()
    first, second, small = printed["jobs"]
    assert (first["endpoints"][::4], second["endpoints"][::4]) == ([0, 20, 40, 60], [4, 24, 44, 48])
    assert (first["bandwidth"], first["mean_dilation"], first["max_dilation"]) == (2, 1.6, 2)
    assert small["bandwidth"] is None
    assert "mean_dilation" not in small
    assert small["endpoints"] != hxalloc.analyze(scenario).jobs[2].endpoints


def test_the_terminal_shows_grid_and_metrics(cli, scenario):
    lines = [" ".join(line.split()) for line in cli("analyze", scenario).stdout.splitlines()]
    assert any(line.startswith("0 A B") for line in lines)
    assert "A [red]ring #0 non-convex yes 16 1.500 2" in lines
    assert any(re.fullmatch(r"A 24 (2.000 ){3}1.000 1.600 2( [\d.]+ [KM]iB){2}", x) for x in lines)
    assert "C 0 unlimited unlimited unlimited unlimited - - - -" in lines


def test_a_skipped_program_is_announced(cli, tmp_path):
    job = {"strategy": "random-endpoint", "ranks": 4096}
    path = tmp_path / "large.json"
    path.write_text(json.dumps({"topology": {"sides": [16, 16, 16]}, "jobs": [job]}))
    done = cli("analyze", path, "--json")
    assert json.loads(done.stdout)["jobs"][0]["bandwidth_skipped"] is True
    assert "Skipped the partition bandwidth" in done.stderr


def test_rest_may_be_empty_and_results_make_a_table():
    jobs = [{"strategy": "balanced", "ranks": 8}, {"strategy": "rest"}]
    table = hxalloc.analyze({"topology": {"sides": [2, 2]}, "jobs": jobs}).to_frame()
    assert table["ranks"].to_dict() == {"balanced": 8, "rest": 0}
    assert table["bandwidth"].to_dict() == {"balanced": 1, "rest": np.inf}


def test_bad_input_names_the_file(scenario):
    scenario.write_text(SCENARIO.replace("16", "64"))
    with pytest.raises(hxalloc.InputError, match=r"jobs\.toml: jobs\[0\]\.ranks"):
        hxalloc.analyze(scenario)


def test_ctrl_c_does_not_wait_for_the_solver(monkeypatch):
    released, finished = threading.Event(), threading.Event()

    def stuck(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        released.wait(30)
        finished.set()

    monkeypatch.setattr(highspy.Highs, "run", stuck)
    job = {"strategy": "l-shape", "ranks": 64}
    with pytest.raises(KeyboardInterrupt):
        hxalloc.analyze({"topology": {"sides": [8, 8]}, "jobs": [job]})
    assert threading.active_count() > 1 and not finished.is_set()
    released.set()


def test_grid_tells_whole_partial_and_shared_switches_apart(draw):
    assert draw(HyperX([2, 3], 3), [0, 1, 2, 3, 12], [13, 14]) == [
        "  0  1  2",
        "0 A  a  .",
        "1 .  b+ .",
        "",
        "A: a whole switch   a: part of one   a+: shared, and A has most of it   .: no job",
    ]


def test_grid_in_one_dimension(draw):
    assert draw(HyperX([4], 1), [1], [3])[:2] == ["0 1 2 3", ". A . B"]


def test_planes_stand_side_by_side_as_far_as_they_fit(draw):
    assert draw(HyperX([3, 1, 2], 1), [0, 3], [4], width=24)[:7] == [
        "[0, *, *]   [1, *, *]",
        "  0 1         0 1",
        "0 A .       0 . A",
        "",
        "[2, *, *]",
        "  0 1",
        "0 B .",
    ]


def test_each_job_has_its_own_colour(draw, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    row = draw(HyperX([16], 1), *([switch] for switch in range(16)))[1]
    assert len(set(re.findall(r"\x1b\[([\d;]+)m[A-P]", row))) == 16


def test_labels_never_repeat():
    assert [job_label(index) for index in (0, 25, 26, 701, 702)] == ["A", "Z", "AA", "ZZ", "AAA"]


def test_a_huge_machine_is_not_drawn(draw):
    assert draw(HyperX([128, 128], 1), [0]) == ["The grid is not drawn past 8,192 switches."]
