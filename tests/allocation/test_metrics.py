import json
from math import inf
from pathlib import Path
from random import Random

import numpy as np
import pytest
from allocation import naive
from hypothesis import assume, given, settings
from network.fabrics import KINDS, build, random_topology

from hxalloc._metrics import best_split
from hxalloc._metrics.best_split import Budget, lowest_peak
from hxalloc._metrics.metrics import measure, measure_each
from hxalloc._metrics.program import SplitProgram
from hxalloc._metrics.routes import MAX_LINKS, Footprint
from hxalloc._network.hyperx import HyperX
from hxalloc._placement.orders import ORDERS
from hxalloc._support.errors import InputError

DATA = Path(__file__).parent / "data"
RECORDS = [json.loads(line) for line in (DATA / "partition-metrics.jsonl").read_text().splitlines()]


def job(machine, strategy, ranks, seed=1):
    return ORDERS[strategy](machine, np.random.default_rng(seed))[:ranks]


@pytest.mark.parametrize("record", RECORDS)
def test_reference_records_match(record):
    found = measure(HyperX(record["sides"], record["concentration"]), record["endpoints"]).to_dict()
    assert found.pop("bandwidth_skipped") is False
    assert len(found) == 9
    assert found == pytest.approx({key: record[key] for key in found}, abs=1e-6)


@settings(max_examples=120)
@given(naive.machines() | naive.machines(damaged=True), naive.seeds)
def test_metrics_match_their_definitions(machine, seed):
    endpoints = naive.some_endpoints(machine, seed, most=14)
    expected = naive.metrics(machine, endpoints)
    assume(expected)
    assert measure(machine, endpoints).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(15))
def test_metrics_match_their_definitions_on_any_fabric(kind, seed):
    random = Random(seed)
    fabric = build(random_topology(random, kind, 30))
    live = fabric.live_endpoints.tolist()
    endpoints = sorted({live[0], live[-1], *random.sample(live, min(len(live), 8))})
    assert measure(fabric, endpoints).to_dict() == pytest.approx(naive.metrics(fabric, endpoints))


def test_a_fabric_too_large_for_a_dense_matrix():
    job = np.arange(0, 289 * 2, 7)
    trunked, single = (measure(HyperX([17, 17], 2, parallel_cables=n), job) for n in (2, 1))
    for key in ("hull_links", "bandwidth", "bandwidth_even", "bandwidth_dor"):
        assert getattr(trunked, key) == pytest.approx(2 * getattr(single, key))


@pytest.mark.parametrize("failed", [[], [(0, 1), (5, 9)]])
def test_batches_do_not_change_the_result(monkeypatch, failed):
    machine = HyperX([3, 3, 4], 2, failed)
    endpoints = job(machine, "row", 31)
    monkeypatch.setattr("hxalloc._metrics.routes.BATCH_CELLS", 50)
    assert measure(machine, endpoints).to_dict() == pytest.approx(naive.metrics(machine, endpoints))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sides", [[9, 9], [4, 4, 5], [3, 3, 2, 3]])
@pytest.mark.parametrize("rounds", [2, 80])
def test_column_generation_reaches_the_whole_programs_optimum(monkeypatch, sides, seed, rounds):
    machine = HyperX(sides, 3)
    routes = Footprint.of(machine, job(machine, "random-endpoint", 24, seed)).routes()
    program = SplitProgram.of(routes, inf)
    everything = np.ones(len(program.demands), bool)
    optimum, _, _ = program.resplit(everything, next(program.balancing())[1], floor=0.01)
    monkeypatch.setattr(best_split, "_WHOLE_PATHS", 0)
    monkeypatch.setattr(best_split, "_FIRST_PATHS", 5)
    monkeypatch.setattr(best_split, "_ROUNDS", rounds)
    assert lowest_peak(routes, Budget()) == pytest.approx(optimum)


def test_two_corners_of_a_hypercube_share_all_their_ports():
    machine = HyperX([2] * 12, 1)
    found = measure(machine, [0, machine.switches - 1])
    assert (found.max_distance, found.hull_links) == (12, machine.wires)
    assert (found.bandwidth, found.bandwidth_dor) == (24, 2)


@pytest.mark.parametrize("endpoints", [[], [3], range(8, 16)])
def test_a_job_that_needs_no_link_has_unlimited_bandwidth(endpoints):
    machine = HyperX([8, 8])
    assert measure(machine, endpoints).bandwidth == inf
    assert measure(machine, endpoints).to_dict() == {
        "mean_distance": 0,
        "max_distance": 0,
        "convexity": "convex",
        "switch_locality": len(endpoints) != 1,
        "hull_links": 0,
        **dict.fromkeys(["bandwidth_bound", "bandwidth", "bandwidth_even", "bandwidth_dor"]),
        "bandwidth_skipped": False,
    }


def test_traffic_goes_round_a_failed_cable():
    found = measure(HyperX([4], 1, [(0, 1)]), [0, 1])
    assert (found.max_distance, found.hull_links, found.convexity) == (2, 4, "non-convex")
    assert (found.bandwidth, found.bandwidth_dor) == (4, 2)


@pytest.mark.parametrize(("strategy", "expected"), [("full-spread", 16), ("row", 1)])
def test_symmetric_jobs_need_no_program_at_any_size(monkeypatch, strategy, expected):
    monkeypatch.delattr(SplitProgram, "of")
    machine = HyperX([16, 16, 16])
    assert measure(machine, job(machine, strategy, 4096)).bandwidth == expected


def test_a_bottleneck_that_no_split_avoids_needs_no_solver(monkeypatch):
    monkeypatch.delattr(SplitProgram, "resplit")
    machine = HyperX([8, 8], 8, [(0, 1)])
    assert measure(machine, machine.endpoints_of(np.arange(0, 64, 9))).bandwidth == 1


def test_a_program_too_large_is_left_out():
    machine = HyperX([16, 16, 16])
    found = measure(machine, job(machine, "random-endpoint", 4096)).to_dict()
    assert found["bandwidth_skipped"] is True
    assert "bandwidth" not in found
    assert 0 < found["bandwidth_even"] < found["bandwidth_bound"]


def test_jobs_share_one_budget_and_equal_shapes_are_solved_once(monkeypatch):
    monkeypatch.setattr("hxalloc._metrics.metrics.Budget", lambda: Budget(0.02))
    machine = HyperX([8, 8])
    jobs = [job(machine, "random-endpoint", 12, seed) for seed in range(8)]
    found = list(measure_each(machine, [*jobs, jobs[0]]))
    assert found[0].bandwidth == found[-1].bandwidth == measure(machine, jobs[0]).bandwidth
    assert any(each.bandwidth_skipped for each in found)


def test_a_job_past_the_size_limit_is_refused():
    machine = HyperX([512, 512], 1)
    with pytest.raises(InputError, match=f"limited to {MAX_LINKS:,}"):
        measure(machine, job(machine, "diagonal", 512))
