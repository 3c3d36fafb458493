"""`compare` and `study` in bytes and seconds, with recordings and mappings."""

import json

import pytest

import hxalloc
from hxalloc._placement import optimized

HALO = {"kind": "stencil", "grid": [4, 8], "bytes": "16 KiB"}
SHUFFLED_RING = "".join(f"{rank},{(rank + 5) % 16},65536\n" for rank in range(16))
TRACE = "num_ranks 2\nrank 0 {{\n{}}}\nrank 1 {{\n{}}}\n".format(
    "".join(f"a{n}: calc 50000\nb{n}: send 64b to 1\nb{n} requires a{n}\n" for n in range(1000)),
    "recv 64b from 0\n" * 1000,
)


@pytest.fixture
def ring(tmp_path):
    (tmp_path / "ring.csv").write_text(f"source,destination,bytes\n{SHUFFLED_RING}")
    return tmp_path / "ring.csv"


@pytest.fixture
def searches(monkeypatch):
    calls, optimize = [], optimized.optimize
    monkeypatch.setattr(optimized, "optimize", lambda *a, **k: calls.append(a) or optimize(*a, **k))
    return calls


def test_seconds_and_bytes_are_those_of_the_plain_scenario():
    job = {"ranks": 32, "ranks_per_node": 4, "workload": HALO, "mapping": "cyclic"}
    hardware = {"link_gbps": 100, "message_overhead_ns": 300}
    comparison = hxalloc.compare("4x4", **job, hardware=hardware, strategies="diagonal", seeds=1)
    scenario = {"topology": {"sides": [4, 4]}, "hardware": hardware}
    scenario["jobs"] = [job | {"strategy": "diagonal"}]
    [row], [analysis] = comparison.to_dict()["strategies"], hxalloc.analyze(scenario).jobs
    assert row["seconds_alone"] == pytest.approx(hxalloc.simulate(scenario).seconds)
    for key in ("node_bytes", "hop_bytes", "endpoints", "rank_endpoints"):
        assert row[key] == getattr(analysis, key)
    assert f"{row['seconds_noise'] * 1e6:.2f}" in str(comparison)


def test_a_recording_needs_no_other_flag(cli, ring):
    flags = ("--topology", "4x4", "--strategy", "row", "--host", "ideal", "--json")
    fast, slow = (
        json.loads(cli("compare", "--workload", ring, *flags, *more).stdout)
        for more in ((), ("--link-gbps", 50, "--packet-bytes", "2KiB"))
    )
    assert (fast["ranks"], fast["workload"]) == (16, "ring.csv")
    assert slow["strategies"][0]["seconds_alone"] == pytest.approx(
        4 * fast["strategies"][0]["seconds_alone"]
    )


def test_mappings_stand_side_by_side_and_are_optimized_once(ring, searches, tmp_path):
    comparison = hxalloc.compare(
        "4x4",
        workload=ring,
        ranks_per_node=4,
        strategies="row",
        mapping=["linear", "optimized", [rank % 4 for rank in range(16)]],
        report=tmp_path / "report.html",
    )
    sent = {row.mapping: row.node_bytes // 65536 for row in comparison.rows}
    assert sent == {"linear": 16, "optimized": 4, "listed": 16} and len(searches) == 1
    assert (comparison.best, comparison.best_mapping) == ("row", "optimized")
    assert "as fast as row + linear" in comparison.verdict


def test_a_note_says_that_linear_was_kept():
    comparison = hxalloc.compare("4x4", ranks=4, mapping="optimized", strategies="row", seeds=1)
    assert comparison.notes == [f"for row, {optimized.KEPT_LINEAR}"]


def test_noise_that_would_take_long_is_left_out_unless_asked_for(tmp_path, monkeypatch):
    (tmp_path / "trace.goal").write_text(TRACE)
    monkeypatch.setattr("hxalloc._studies.trials._MOST_EFFORT_OF_FLOWS", 1000)
    options = {"workload": tmp_path / "trace.goal", "strategies": "row", "host": "ideal"}
    comparison = hxalloc.compare("2x2", **options)
    [row] = comparison.rows
    assert row.alone.seconds == pytest.approx(0.05, rel=1e-3) and row.under_noise is None
    assert row.wait_share == pytest.approx(0.5, rel=1e-3)
    assert "ran only alone" in comparison.notes[0] and "50.0%" in str(comparison)
    assert hxalloc.compare("2x2", **options, noise_load=1, seeds=1).rows[0].under_noise


def test_endless_packets_beside_a_long_pause_are_left_out():
    phases = [{"kind": "compute", "seconds": 1}, {"kind": "all-to-all"}]
    workload = {"kind": "phases", "phases": phases}
    comparison = hxalloc.compare("2x2", ranks=4, workload=workload, strategies="row", seeds=1)
    assert comparison.noise is None and "--exact runs it" in comparison.notes[0]


def test_a_study_varies_sizes_nodes_mappings_and_hardware(scenario):
    vary = {
        "workload": ["all-to-all", "stencil"],
        "bytes": ["4 KiB", 16384],
        "ranks_per_node": [1, 4],
        "mapping": ["linear", "cyclic"],
        "link_gbps": [100],
        "hardware.packet_bytes": ["1 KiB"],
    }
    table = hxalloc.study(scenario, vary=vary)
    assert len(table) == 16 and set(table["bytes"]) == {4096, 16384}
    job = {"strategy": "row", "ranks": 16, "ranks_per_node": 4, "mapping": "cyclic"}
    scenario["jobs"] = [job | {"workload": {"kind": "stencil", "bytes": 16384}}]
    scenario["hardware"] = {"link_gbps": 100, "packet_bytes": 1024}
    assert table.job_seconds.iloc[-1] == hxalloc.simulate(scenario).seconds


@pytest.mark.usefixtures("without_report")
def test_a_run_is_keyed_on_recordings_and_mappings(scenario, ring, tmp_path, searches):
    mine = tmp_path / "mine.py"
    mine.write_text("def order(machine, nodes, job, rng): return nodes")
    vary = {"workload": [str(ring)], "mapping": [f"{mine}:order", "optimized"]}

    def keys():
        return list(hxalloc.study(scenario, vary=vary, out=tmp_path / "out").run)

    first = keys()
    assert keys() == first and len(searches) == 1
    mine.write_text("def order(machine, nodes, job, rng): return nodes[::-1]")
    second = keys()
    assert second[0] != first[0] and second[1] == first[1]
    ring.write_text(ring.read_text().replace("65536", "32768"))
    assert not set(keys()) & set(second)
