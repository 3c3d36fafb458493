"""The real command, stopped half-way."""

import json
import resource
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import hxalloc

pytestmark = pytest.mark.usefixtures("without_report")

# On a worker thread, this waits for as long as the file `hold` is there.
SLOW = """
import pathlib, threading, time

def slow(machine, free, size, rng):
    hold = pathlib.Path(__file__).with_name("hold")
    while threading.current_thread() is not threading.main_thread() and hold.exists():
        time.sleep(0.02)
    return free[:size]
"""


def command(folder):
    return [sys.executable, "-m", "hxalloc", "study", folder / "study.json", "--out", folder]


def stored(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*.json")}


def assert_resumes(folder):
    before = stored(folder)
    resumed = hxalloc.study(folder / "study.json", out=folder)
    assert before.items() < stored(folder).items()
    pd.testing.assert_frame_equal(resumed, hxalloc.study(folder / "study.json"))


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_loses_no_finished_run(scenario, tmp_path, sent, status):
    scenario["vary"] = {"strategy": ["row", "mine.py:slow"], "seeds": 3}
    (tmp_path / "study.json").write_text(json.dumps(scenario))
    (tmp_path / "mine.py").write_text(SLOW)
    (tmp_path / "hold").touch()
    process = subprocess.Popen(
        [*command(tmp_path), "--workers", "6"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    )
    try:
        deadline = time.monotonic() + 240
        while len(stored(tmp_path)) < 3 and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        process.send_signal(sent)
        _, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == status and "Traceback" not in errors
    assert len(stored(tmp_path)) == 3
    (tmp_path / "hold").unlink()
    assert_resumes(tmp_path)


def test_a_write_that_fails_half_way_damages_nothing(scenario, tmp_path):
    hxalloc.study(scenario, out=tmp_path)
    results = (tmp_path / "results.csv").read_bytes()
    (tmp_path / "study.json").write_text(json.dumps({**scenario, "vary": {"seeds": 3}}))
    done = subprocess.run(
        command(tmp_path),
        capture_output=True,
        text=True,
        timeout=300,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert done.returncode == 1 and "the same command resumes" in done.stderr
    assert "Traceback" not in done.stderr
    assert len(list(tmp_path.glob("runs/*"))) == 1
    assert (tmp_path / "results.csv").read_bytes() == results
    assert_resumes(tmp_path)


def test_stopping_a_study_stops_its_running_threads(scenario):
    def stop(done, total):
        if done > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hxalloc.study(scenario, vary={"packets": [10**9]}, progress=stop)
    for thread in threading.enumerate():
        if thread.name.startswith("hxalloc"):
            thread.join(60)
            assert not thread.is_alive()
