"""What the commands print, wherever it goes."""

import json
import os
import subprocess
import sys

import pytest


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
