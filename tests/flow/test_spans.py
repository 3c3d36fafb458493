"""What ranks do over time, and the trace that holds it."""

import json

import numpy as np
import pytest
from flow.runs import US, job, line, on, on_one_switch, pause, phases

import hxalloc
from hxalloc._models import spans
from hxalloc._models.spans import NAMES

# Rank 0 computes on two cpus at once; its second message waits for the first to leave.
GOAL = """num_ranks 2
rank 0 {
  a: calc 3000 cpu 0
  b: calc 5000 cpu 1
  c: send 4000b to 1
  d: send 2000b to 1 tag 1
  c requires a
  d requires b
}
rank 1 {
  a: recv 4000b from 0
  b: recv 2000b from 0 tag 1
  c: calc 1000
  c requires a
}
"""
RING = {"kind": "ring-all-reduce", "bytes": 64_000}


def computed(table, ranks):
    return np.bincount(table["rank"], (table["end"] - table["start"]) * table["computing"], ranks)


@pytest.fixture
def two_jobs(tmp_path):
    (tmp_path / "own.goal").write_text(GOAL)
    loop = phases(pause(2), {"kind": "all-to-all", "bytes": 1000})
    recorded = job([2, 3], {"kind": "goal", "file": str(tmp_path / "own.goal")}, name='"b"\n')
    return on(line(2, 4), job([0, 1], loop, name="a", start="1 us"), recorded)


def test_the_trace_has_what_each_rank_did_and_when(two_jobs, tmp_path):
    hxalloc.simulate(two_jobs, perfetto=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {(e["name"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    found = {}
    for e in (each for each in events if each["ph"] == "X"):
        who = names["process_name", e["pid"]], names["thread_name", e["tid"]]
        found.setdefault(who, []).append((e["name"], e["ts"], e["dur"], *e["args"].values()))
    in_step = [("computing", 1, 2), ("in a collective", 3, 1, 2)]
    assert found == {
        ("a", "rank 0"): in_step,
        ("a", "rank 1"): in_step,
        ('"b"\n', "rank 0"): [
            ("computing", 0, 3),
            ("computing", 3, 2),
            ("sending", 5, 2, 1),
            ("sending", 7, 2, 1),
        ],
        ('"b"\n', "rank 1"): [("receiving", 0, 7, 0), ("computing", 7, 1), ("receiving", 8, 1, 0)],
    }


@pytest.mark.parametrize(
    ("workload", "ranks"),
    [
        (phases(pause(30), RING, rounds=3), 8),
        (phases(phases(pause(30), RING, rounds=100_000), RING | {"bytes": 10**9}), 4),
        (phases(phases(pause(1), RING, rounds=500), pause(900), rounds=500), 4),
        (phases(pause(30), RING, rounds=2), 256),
    ],
)
def test_spans_add_up_to_each_ranks_times_and_change_nothing(workload, ranks):
    document = on_one_switch(workload, ranks)
    result = hxalloc.simulate(document, spans=True)
    [own], [table] = result.jobs, result.spans.tables
    assert result == hxalloc.simulate(document)
    assert computed(table, ranks) == pytest.approx(own.compute_seconds, rel=1e-3)
    lives = np.bincount(table["rank"], table["end"] - table["start"])
    assert lives == pytest.approx(np.add(own.compute_seconds, own.wait_seconds))
    assert ("repeating" in np.take(NAMES, table["kind"])) == (own.seconds > 0.1)


@pytest.mark.parametrize(("limit", "words"), [(100, "for 16 of 64"), (4, "the start of 1 of 64")])
def test_past_the_limit_fewer_ranks_are_followed(monkeypatch, limit, words):
    monkeypatch.setattr(spans, "MAX_SPANS", limit)
    result = hxalloc.simulate(on_one_switch(phases(pause(30), RING, rounds=3), 64), spans=True)
    [table], [ranks] = result.spans.tables, result.spans.ranks
    assert len(table) == min(6 * len(ranks), limit) and words in result.remarks[-1]
    assert computed(table, 64)[ranks] == pytest.approx((90 if limit > 6 else 60) * US)
    assert len(ranks) == 1 or len(set(ranks % 4)) == 4


def test_a_trace_replaces_only_an_earlier_trace(two_jobs, tmp_path):
    for _ in range(2):
        hxalloc.simulate(two_jobs, perfetto=tmp_path / "trace.json")
    (tmp_path / "other.json").write_text('{"traceEvents": []}')
    for name in ("other.json", "own.goal"):
        before = (tmp_path / name).read_text()
        with pytest.raises(hxalloc.InputError, match="would replace this"):
            hxalloc.simulate(two_jobs, perfetto=tmp_path / name)
        assert (tmp_path / name).read_text() == before
    with pytest.raises(hxalloc.InputError, match="give --model flow"):
        hxalloc.simulate(two_jobs, perfetto=tmp_path / "trace.json", model="packet")


def test_computation_beside_traffic_counts_and_waits_are_named_by_their_parallelism():
    sizes = {"parameters": 1e8, "layers": 8, "hidden": 512, "sequence": 512, "tflops": 100}
    groups = {"tensor": 2, "pipeline": 2, "micro_batches": 3, "sharding": "full"}
    result = hxalloc.simulate(on_one_switch({"kind": "training"} | sizes | groups, 8), spans=True)
    [table] = result.spans.tables
    assert computed(table, 8) == pytest.approx(result.jobs[0].compute_seconds)
    waits = {f"waiting ({kind})" for kind in ("tensor", "pipeline", "data")}
    assert set(np.take(NAMES, table["kind"])) == {"computing", *waits}
