"""Times that users see: which model told them, and whether they make sense."""

import json
from dataclasses import replace

import pytest

import hxalloc
from hxalloc._studies import trials
from hxalloc._studies.candidates import Makespan

SMALL = {"topology": "4x4", "ranks": 16, "bytes": "16 KiB", "strategies": ["row", "diagonal"]}


@pytest.fixture
def results(monkeypatch):
    """Of every run that a comparison makes."""
    made, simulate = [], hxalloc.simulate

    def recording(*arguments, **options):
        made.append(result := simulate(*arguments, **options))
        return result

    monkeypatch.setattr("hxalloc._runs.runner.simulate", recording)
    return made


@pytest.fixture
def all_reduces(tmp_path):
    """A recording of 200 all-reduces of 8 bytes among 16 ranks."""
    for rank in range(16):
        lines = [f"I\t{rank}\t{rank ^ bit}\t1600 bytes\t200 msgs sent\n" for bit in (1, 2, 4, 8)]
        (tmp_path / f"prof.{rank}.prof").write_text("".join(lines))
    return tmp_path


@pytest.fixture
def in_bytes(scenario):
    scenario["jobs"][0]["workload"] = {"kind": "all-reduce", "bytes": "64 KiB"}
    return scenario


def test_noise_slows_a_congested_job():
    options = {"ranks": 36, "bytes": "256KiB", "strategies": ["l-shape", "diagonal"], "seeds": 2}
    for row in hxalloc.compare("6x6", **options).rows:
        assert row.under_noise.seconds > 1.1 * row.alone.seconds


def test_noise_on_the_only_cable_takes_half_of_it():
    options = {"ranks": 2, "bytes": 10**6, "noise": "uniform", "strategies": "full-spread"}
    hardware = {"host": "ideal", "link_gbps": 8}
    [row] = hxalloc.compare(topology=[2], concentration=2, **options, hardware=hardware).rows
    assert (row.alone.seconds, row.under_noise.seconds) == pytest.approx((0.001, 0.002))


@pytest.mark.parametrize(("luck", "is_told"), [(0.999, False), (0.9, True)])
def test_a_lucky_run_under_noise_counts_as_the_time_alone(monkeypatch, luck, is_told):
    def makespan(self, candidate, noisy):
        return Makespan((100,), (luck if noisy else 1.0,))

    monkeypatch.setattr(trials.Trials, "makespan", makespan)
    comparison = hxalloc.compare(**SMALL, seeds=1)
    assert {row.under_noise.seconds for row in comparison.rows} == {1}
    assert ("noise happened to speed row up" in str(comparison)) == is_told


def test_a_tiny_all_reduce_takes_microseconds_wherever_it_runs():
    options = {"workload": "all-reduce", "bytes": 8, "strategies": ["row", "full-spread"]}
    near, far = (row.alone.seconds for row in hxalloc.compare(**options, noise_load=0).rows)
    assert 3e-6 < near <= far < 1.1 * near < 20e-6
    # Of six rounds, a row keeps three within a switch, and so saves three links' delay.
    assert far - near == pytest.approx(3 * 130e-9, rel=0.01)


def test_a_matrix_pays_for_its_messages_and_is_called_a_lower_bound(all_reduces, scenario):
    comparison = hxalloc.compare(workload=all_reduces, noise_load=0)
    overheads = 4 * 200 * comparison.hardware["message_overhead_ns"] * 1e-9
    assert comparison.rows[0].alone.seconds == pytest.approx(overheads, rel=0.01)
    assert overheads > 100e-6 and "lower bound" in comparison.notes[0]
    machine = {"nodes": "n[0-15]", "topology": {"sides": [4], "concentration": 4}}
    placed = hxalloc.place(machine, 16, workload=all_reduces).predictions[0]
    assert placed.seconds > 100e-6 and placed.is_lower_bound
    matrix = {"kind": "matrix", "file": all_reduces}
    scenario["jobs"][0]["workload"] = {"kind": "phases", "phases": [matrix]}
    assert "lower bound" in hxalloc.simulate(scenario).remarks[0]


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_a_long_cable_does_not_halve_the_rate(model):
    options = {"workload": "shift", "bytes": "16MiB", "strategies": "full-spread", "seeds": 1}
    hardware = {"link_gbps": 400, "link_delay_ns": 500}
    [row] = hxalloc.compare(
        "4x4", ranks=16, **options, hardware=hardware, noise_load=0, model=model
    ).rows
    assert row.alone.seconds == pytest.approx(2**24 / 50e9, rel=0.04)


def test_of_those_that_tie_the_best_uses_the_network_least():
    base = hxalloc.compare(**SMALL, noise_load=0)
    figures = {"far": (1.0, 30), "between": (1.005, 20), "near": (1.01, 10), "slow": (1.5, 1)}
    rows = [
        replace(base.rows[0], strategy=name, alone=Makespan((1,), (time,)), hop_bytes=used)
        for name, (time, used) in figures.items()
    ]
    comparison = replace(base, rows=replace(base, rows=rows).ranked())
    assert (comparison.best, comparison.tied) == ("near", ["far", "between"])
    assert "of these it uses the network least. Its lead over slow is 49%." in comparison.verdict


def test_a_job_that_no_placement_slows_stays_compact(all_reduces):
    comparison = hxalloc.compare(workload=all_reduces, noise_load=0)
    assert comparison.rows[0].hop_bytes == min(row.hop_bytes for row in comparison.rows)
    assert "a tie with all the others" in comparison.verdict


@pytest.mark.parametrize(
    ("options", "runs"),
    [
        ({"noise_load": 0}, 2),
        ({"noise_load": 0, "seeds": 5}, 2),
        ({"noise": "tornado"}, 4),
        ({"seeds": 3}, 2 + 6),
        ({"noise_load": 0, "seeds": 3, "routing": "ecmp"}, 6),
        ({"noise_load": 0, "seeds": 3, "workload": "permutation"}, 6),
    ],
)
def test_no_seed_is_spent_where_it_changes_nothing(results, options, runs):
    comparison = hxalloc.compare(**SMALL | options)
    assert len(results) == runs and "One seed" not in comparison.verdict


@pytest.mark.parametrize(
    ("options", "told_by"),
    [
        ({}, ("flow", "mpi")),
        ({"host": "GPU"}, ("flow", "gpu")),
        ({"exact": True}, ("packet", "mpi")),
        ({"fabric_partitioning": True}, ("packet", "mpi")),
        ({"router": {"speedup": 2}}, ("packet", "mpi")),
        # Alone it is within the budget of packets, and under noise it is not.
        ({"router": {"speedup": 2}, "bytes": "4 MiB"}, ("flow", "mpi")),
        ({"bytes": None, "packets": 16, "model": "flow"}, ("flow", "ideal")),
    ],
)
def test_one_model_tells_all_the_times_of_a_comparison(results, options, told_by):
    comparison = hxalloc.compare(**SMALL | options, seeds=1)
    assert {(each.model, each.host) for each in results} == {told_by}
    assert "{} model, {} host".format(*told_by) in str(comparison)
    printed, frame = comparison.to_dict(), comparison.to_frame()
    assert (printed["model"], printed["host"]) == (*frame.model[:1], *frame.host[:1]) == told_by


def test_noise_from_a_matrix_changes_neither_the_model_nor_the_host(results, all_reduces):
    options = {"bytes": None, "packets": 16, "noise": all_reduces, "seeds": 1}
    assert hxalloc.compare(**SMALL | options).hardware is None
    assert {(each.model, each.host or "ideal") for each in results} == {("packet", "ideal")}


def test_a_comparison_gives_unrounded_seconds_and_the_hosts_figures(in_bytes):
    in_bytes["hardware"] = hardware = {"packet_bytes": 1 << 30}  # a cycle takes milliseconds
    options = {"workload": "all-reduce", "bytes": "64 KiB", "strategies": "row"}
    comparison = hxalloc.compare(**SMALL | options, hardware=hardware, noise_load=0)
    assert comparison.rows[0].alone.seconds == hxalloc.simulate(in_bytes).seconds
    assert min(comparison.hardware[key] for key in ("message_overhead_ns", "link_delay_ns")) > 0


def test_progress_only_rises_as_seeds_are_added():
    shares, strategies = [], ["diagonal", "random-switch", "rectangular"]
    options = {"ranks": 16, "packets": 16, "noise_warmup": 300, "strategies": strategies}
    comparison = hxalloc.compare("4x4", **options, progress=lambda a, b: shares.append(a / b))
    assert len(comparison.seeds) > 3 and shares == sorted(shares) and shares[-1] == 1


def test_a_run_of_flows_leads_with_seconds_and_has_no_latencies(cli, in_bytes, tmp_path):
    (file := tmp_path / "run.json").write_text(json.dumps(in_bytes))
    printed = cli("simulate", file, "--host", "gpu", "--report", tmp_path / "run.html").stdout
    for text in (printed, (tmp_path / "run.html").read_text()):
        assert "flow model, gpu host" in text and "µs" in text
        assert "p99" not in text and "cycle" not in text and ": Limited by " in text
    result = json.loads(cli("simulate", file, "--model", "packet", "--json").stdout)
    assert (result["model"], result["host"]) == ("packet", "mpi")


def test_arguments_replace_the_scenarios_model(in_bytes):
    assert hxalloc.simulate(in_bytes | {"exact": True}, model="flow").model == "flow"
    assert hxalloc.simulate(in_bytes | {"model": "flow"}, exact=True).model == "packet"
    with pytest.raises(hxalloc.InputError, match="drop one of the two"):
        hxalloc.simulate(in_bytes, model="flow", exact=True)


def test_a_host_without_bytes_gets_a_remark(scenario):
    result = hxalloc.simulate(scenario, host="mpi")
    assert result.host == "ideal" and "the host is ideal" in result.remarks[0]


def test_a_study_varies_the_model_the_algorithm_and_the_host(in_bytes):
    vary = {"model": ["Flow", "packet"], "algorithm": ["ring", "tree"], "host": ["mpi", "gpu"]}
    vary |= {"latency_ns": [0, 5000], "eager_bytes": ["1 KiB"]}
    table = hxalloc.study(in_bytes, vary=vary)
    assert table.columns.is_unique and table.job_seconds.nunique() == 16
    assert (set(table.model), set(table.eager_bytes)) == ({"flow", "packet"}, {1024})


def test_a_study_says_where_auto_changed_the_model(cli, in_bytes, tmp_path):
    in_bytes |= {"router": {"speedup": 2}, "vary": {"bytes": ["4 KiB", "1 GiB"]}}
    (tmp_path / "study.json").write_text(json.dumps(in_bytes))
    done = cli("study", "study.json", "--out", "out", cwd=tmp_path)
    small, large = done.stdout.splitlines()[2:4]
    assert "packet model, mpi host" in small and "flow model, mpi host" in large
    assert "in 1 of 2 runs, the flow model has left out" in done.stderr


def test_a_curve_of_a_matrix_has_latencies(all_reduces):
    curves = hxalloc.curve("4x4", concentration=1, pattern=all_reduces, loads=[0.1], measure=2000)
    assert curves.lines[0].points[0].packet_latency > 0 and "packet model" in str(curves)
