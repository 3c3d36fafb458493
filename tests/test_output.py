"""What the commands print, wherever it goes."""

import json
import os
import subprocess
import sys

import pytest

import hxalloc
from hxalloc._cli import terminal


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def chatty(machine, free, size, rng):\n    print('debugging')\n    return free[:size]\n"
    )
    job = {"strategy": "mine.py:chatty", "ranks": 4, "workload": {"kind": "all-to-all"}}
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps({"topology": {"sides": [2, 2]}, "jobs": [job]}))
    return path


@pytest.mark.parametrize("command", ["analyze", "simulate"])
def test_what_users_code_prints_stays_out_of_the_json(cli, scenario, command):
    done = cli(command, scenario, "--json")
    assert json.loads(done.stdout)["jobs"][0]["endpoints"] == [0, 1, 2, 3]
    assert "debugging" in done.stderr


def test_a_locale_without_our_symbols_still_gets_the_figures(cli, scenario):
    done = cli("simulate", scenario, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and "peak" in done.stdout


def test_a_closed_pipe_does_not_cost_the_report(scenario, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    report = tmp_path / "report.html"
    command = [sys.executable, "-m", "hxalloc", "simulate", scenario, "--report", report]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert report.exists() and "Error" not in done.stderr


def test_a_table_lines_up_wide_letters_and_cells_of_two_lines(capsys):
    terminal.print_table(["job", "mean\nhops"], [["計算機", 1], ["a\nb\x1b", 22]])
    assert capsys.readouterr().out.splitlines() == [
        "        mean",
        "job     hops",
        "──────  ────",
        "計算機     1",
        "a         22",
        "b\\x1b",
    ]


def test_a_log_shows_progress_after_two_seconds_and_then_every_ten(monkeypatch, capsys):
    clock = iter([0, 1, 1.5, 3, 12, 14, 30])
    monkeypatch.setattr(terminal, "monotonic", clock.__next__)
    with terminal.progress_bar("work") as progress:
        for done in (0, 1, 2, 3, 6, 10):
            progress(done, 10)
    lines = ["work: 20%, about 12 s left", "work: 60%, about 10 s left"]
    assert capsys.readouterr().err.splitlines() == lines


def test_a_compilation_does_not_count_towards_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "monotonic", iter([0, 0, 30, 40]).__next__)
    with terminal.progress_bar("work") as progress:
        for done in (0, 1, 11):
            progress(done, 100)
    assert capsys.readouterr().err.splitlines() == ["work: 1%", "work: 11%, about 89 s left"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_named_even_without_its_mark(tmp_path, encoding):
    (path := tmp_path / "run.toml").write_bytes("seed = 1\n".encode(encoding))
    with pytest.raises(hxalloc.InputError, match="this is UTF-16 text; save it as UTF-8"):
        hxalloc.analyze(path)


def test_a_key_is_not_taken_for_the_line_of_an_error(tmp_path):
    (path := tmp_path / "run.json").write_text('{"line 9": 1, "line 9": 2}')
    with pytest.raises(hxalloc.InputError, match=r"appears twice; remove one$"):
        hxalloc.analyze(path)


def test_an_analysis_reports_its_progress():
    jobs, calls = [{"strategy": "row", "ranks": 2, "replicas": 2}], []
    document = {"topology": {"sides": [2, 2]}, "jobs": jobs}
    hxalloc.analyze(document, progress=lambda *call: calls.append(call))
    assert calls == [(1, 2), (2, 2)]
