"""Studies on a real Dask cluster, on loopback."""

import os
import signal
import socket

import pandas as pd
import pytest
from distributed import LocalCluster

import hxalloc


def test_losing_a_worker_changes_no_result(scenario, tmp_path, without_report):
    marker, parent = tmp_path / "lost", os.getpid()

    def fatal_once(machine, free, size, rng):
        if os.getpid() != parent:
            try:
                marker.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return rng.permutation(free)[:size]

    vary = {"strategy": ["diagonal", fatal_once], "seeds": 4}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    ) as cluster:
        remote = hxalloc.study(
            scenario, vary=vary, scheduler=cluster.scheduler_address, out=tmp_path
        )
    assert marker.exists() and set(remote.status) == {"ok"}
    pd.testing.assert_frame_equal(remote, hxalloc.study(scenario, vary=vary), check_exact=True)


def test_a_scheduler_that_does_not_answer_is_bad_input(scenario, monkeypatch):
    monkeypatch.setattr("hxalloc._runs.executors._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(hxalloc.InputError, match="no Dask scheduler answers"):
            hxalloc.study(scenario, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
