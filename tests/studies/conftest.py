import pytest


@pytest.fixture
def scenario():
    """Small enough to run in a few milliseconds."""
    return {
        "topology": {"sides": [4, 4]},
        "jobs": [{"strategy": "row", "ranks": 16, "workload": {"kind": "uniform", "packets": 8}}],
    }


@pytest.fixture
def without_report(monkeypatch):
    """Drawing takes longer than these runs do, and has tests of its own."""
    monkeypatch.setattr("hxalloc._studies.study_report.write_study_report", lambda *_: None)
