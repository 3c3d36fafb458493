"""A run that cannot progress stops with an explanation."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from simulation.scenarios import scenario

import hxalloc
from hxalloc.routing import Routing, offer

FLOOD = {"kind": "pairs", "destinations": [3, 0, 1, 2], "packets": 10_000}


def around_a_ring(hop):
    offer(hop, 0, (hop.here[0] + 1) % hop.sides[0], 0, 0)


RING = Routing(around_a_ring, classes=1)


def test_deadlock_is_called_deadlock():
    with pytest.raises(hxalloc.SimulationError, match=r"deadlock.*around-a-ring"):
        hxalloc.simulate(scenario(FLOOD, (4,), 1, routing=RING))


@pytest.mark.parametrize("threads", [1, 2])
def test_running_out_of_room_after_a_pause_is_no_deadlock(threads, monkeypatch):
    document = scenario({"kind": "all-to-all"})
    document["jobs"][0]["start"] = 50_000
    roomy = hxalloc.simulate(document)
    monkeypatch.setattr("hxalloc._models.packet.layout.room._FIRST_OFFERS", 0)
    assert hxalloc.simulate(document, threads=threads) == roomy


def test_a_deadlock_cannot_hide_behind_endless_traffic():
    document = scenario(FLOOD, (4,), 3, ranks=4, strategy="full-spread", routing=RING)
    local = {"endpoints": [1, 2], "workload": {"kind": "uniform", "load": 1}}
    with pytest.raises(hxalloc.SimulationError, match="job 'full-spread' cannot progress"):
        hxalloc.simulate({**document, "jobs": [*document["jobs"], local]})


def test_a_job_that_queues_behind_a_finite_one_is_not_starved():
    result = hxalloc.simulate(Path(__file__).parents[1] / "data" / "false-starvation.json")
    assert [(job.finished, job.packets) for job in result.jobs] == [(True, 2), (True, 61 * 3000)]


@pytest.mark.parametrize("noise", [False, True])
def test_a_message_that_never_comes(noise):
    def circular(pattern, rng):
        pattern.receive([0, 1], [1, 0], packets=2)
        pattern.send([0, 1], [1, 0], packets=2)

    document = scenario(circular, ranks=2)
    if noise:
        document["jobs"].append({"strategy": "rest", "workload": {"kind": "uniform", "load": 0.5}})
    with pytest.raises(hxalloc.SimulationError, match=r"rank 0 waits for 2 more .* from rank 1"):
        hxalloc.simulate(document)


def test_ctrl_c_ends_a_long_run(tmp_path):
    path = tmp_path / "long.json"
    path.write_text(json.dumps(scenario({"kind": "uniform", "packets": 10**9})))
    script = "from hxalloc._cli import main, terminal\nterminal._SILENT_SECONDS = 0\nmain()"
    command = [sys.executable, "-c", script, "simulate", path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if not line.startswith("Compiling"))
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].endswith("interrupted\n")
        finally:
            process.kill()
    assert process.returncode == 130
