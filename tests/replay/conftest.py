import json

import numpy as np
import pytest
from replay.logs import MACHINE, write_swf


@pytest.fixture(scope="session")
def busy_log(tmp_path_factory):
    rng = np.random.default_rng(1)
    submits = rng.integers(0, 60, 80).cumsum()
    sizes, lengths = rng.choice([1, 3, 4, 8, 10, 16, 16, 32], 80), rng.integers(1, 300, 80)
    rows = [*zip(submits, sizes, lengths, strict=True), (0, 65, 1)]
    return write_swf(tmp_path_factory.mktemp("logs") / "busy.swf", rows)


@pytest.fixture(autouse=True)
def short_trial(monkeypatch):
    """Choosing the groups would take longer than most of these replays."""
    monkeypatch.setattr("hxalloc._runs.site_trial._MOMENTS_PER_ROUND", (1, 1))
    monkeypatch.setattr("hxalloc._runs.site_trial.WORKLOADS", ("all-to-all",))


@pytest.fixture
def machine_file(tmp_path):
    """A command runs the whole trial, and one line of switches has few groups to try."""
    path = tmp_path / "machine.json"
    path.write_text(json.dumps({**MACHINE, "topology": {"sides": [8]}}))
    return path
