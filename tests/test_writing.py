"""No output replaces an input, and a failed one leaves the earlier file."""

import json
import os
import resource

import pytest

import hxalloc
from hxalloc._support.writing import write_whole

MATRIX = "source,destination,bytes\n0,1,400000\n1,0,4096\n"
GOAL = "num_ranks 2\nrank 0 {\nsend 8b to 1\n}\nrank 1 {\nrecv 8b from 0\n}\n"


def scenario(file, **keys):
    job = {"strategy": "row", "workload": {"kind": "matrix", "file": str(file)}}
    return {"topology": {"sides": [2, 2]}, "jobs": [job], **keys}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "own.csv").write_text(MATRIX)
    (tmp_path / "own.json").write_text(json.dumps(scenario("own.csv")))
    return tmp_path


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("trace.csv", lambda given, path: hxalloc.simulate(scenario(given), trace=path)),
        ("page.html", lambda given, path: hxalloc.compare(workload=given, report=path)),
        (
            "page.html",
            lambda given, path: hxalloc.compare("2x2", ranks=2, noise=given, report=path),
        ),
        ("results.csv", lambda given, path: hxalloc.study(scenario(given), out=path.parent)),
        ("report.html", lambda given, path: hxalloc.study(scenario(given), out=path.parent)),
        ("curve.csv", lambda given, path: hxalloc.curve("2x2", pattern=given, out=path.parent)),
    ],
)
def test_a_recording_is_never_replaced(tmp_path, name, write, link):
    given = tmp_path / ("own.csv" if link else name)
    given.write_text(MATRIX)
    if link:
        link(given, tmp_path / name)
    for _ in range(2):  # the second time, the recording comes from memory
        with pytest.raises(hxalloc.InputError, match="would replace this input"):
            write(given, tmp_path / name)
    assert given.read_text() == MATRIX


@pytest.mark.parametrize(
    "command",
    [
        "simulate own.json --trace own.csv",
        "simulate own.json --report own.csv",
        "simulate timed.scenario --report timed.scenario",
        "simulate timed.scenario --report osu.txt",
        "simulate own.json --report both --trace both",
        "compare --workload own.goal --report own.goal",
    ],
)
def test_commands_refuse_too(cli, folder, command):
    timed = scenario("own.csv", hardware={"ping_pong": "osu.txt"})
    (folder / "timed.scenario").write_text(json.dumps(timed))
    (folder / "osu.txt").write_text("# OSU MPI Latency Test\n# Size Latency (us)\n1 1.5\n8 1.6\n")
    (folder / "own.goal").write_text(GOAL)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = cli(*command.split(), cwd=folder)
    assert done.returncode == 2 and "would replace" in done.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_trace_on_a_full_disk_keeps_the_earlier_one(cli, folder):
    command = "simulate", "own.json", "--trace", "trace.csv"
    assert cli(*command, cwd=folder).returncode == 0
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = cli(
        *command,
        cwd=folder,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert done.returncode == 1 and "trace.csv: File too large" in done.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    (path := tmp_path / "report.html").write_text("earlier")
    path.chmod(mode)
    write_whole(path, b"later")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", mode)


def test_flows_write_no_trace_and_claim_none(cli, folder):
    (folder / "own.json").write_text(json.dumps(scenario("own.csv", packet_budget=1)))
    (folder / "trace.csv").write_text("earlier")
    done = cli("simulate", "own.json", "--trace", "trace.csv", cwd=folder)
    assert "left out the trace" in done.stderr and "Wrote" not in done.stderr
    assert (folder / "trace.csv").read_text() == "earlier"


def test_a_run_that_cannot_go_on_leaves_its_trace(tmp_path):
    def stuck(pattern, rng):
        pattern.send(0, 1, packets=1)
        pattern.receive(1, 0, packets=2)

    job = {"strategy": "row", "ranks": 2, "workload": stuck}
    with pytest.raises(hxalloc.SimulationError):
        hxalloc.simulate({"topology": {"sides": [2]}, "jobs": [job]}, trace=tmp_path / "trace.csv")
    assert (tmp_path / "trace.csv").read_text().count("\n") > 1
