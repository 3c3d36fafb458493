import json
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pytest
from allocation import naive
from hxalloc._placement.congestion import AdaptiveCongestion, StaticCongestion
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from hxalloc._metrics.bandwidth import bandwidth_dor, partition_bandwidth
from hxalloc._network.hyperx import HyperX
from hxalloc._placement import balanced as placer

DATA = Path(__file__).parent / "data"
PAPER = HyperX([8, 8])


def place(machine, size, free=None, *, static=False, seed=0):
    free = np.arange(machine.endpoints) if free is None else np.asarray(free)
    return placer.balanced(machine, free, size, default_rng(seed), static_routing=static)


def per_switch(machine, endpoints):
    return np.bincount(np.asarray(endpoints) // machine.concentration, minlength=machine.switches)


def test_it_reaches_the_best_known_placements():
    ratios = []
    for record in map(json.loads, (DATA / "placements.jsonl").read_text().splitlines()):
        machine = HyperX(record["sides"], record["concentration"])
        chosen = place(machine, record["nodes"], machine.endpoints_of(record["free_switches"]))
        ratios.append(partition_bandwidth(machine, chosen) / record["best_known"])
    assert geometric_mean(ratios) >= 0.95


@pytest.mark.parametrize("metric", [partition_bandwidth, bandwidth_dor])
def test_it_nearly_matches_an_exhaustive_search_on_random_machines(metric):
    rng, ratios = default_rng(1), []
    for sides in [[4, 4], [6, 3], [3, 5], [3, 3, 3], [2, 3, 4], [5, 5]]:
        machine = HyperX(sides, 1)
        free, size = np.sort(rng.permutation(machine.switches)[:9]), rng.integers(3, 8)
        best = max(metric(machine, each) for each in combinations(free, size))
        chosen = place(machine, size, free, static=metric is bandwidth_dor)
        ratios.append(metric(machine, chosen) / best)
    assert geometric_mean(ratios) >= 0.95


def test_eight_jobs_fill_the_papers_machine_at_the_bandwidth_of_diagonals():
    free = np.arange(512)
    for _ in range(8):
        chosen = place(PAPER, 64, free)
        assert partition_bandwidth(PAPER, chosen) == 2
        free = np.setdiff1d(free, chosen)


@pytest.mark.parametrize(("size", "possible"), [(96, 1.5), (192, 1.66), (256, 1.5)])
def test_it_beats_consecutive_diagonals(size, possible):
    assert partition_bandwidth(PAPER, place(PAPER, size)) >= possible


@given(st.integers(2, 14), st.integers(2, 14), naive.seeds, st.booleans())
def test_in_2d_it_finds_switches_that_share_no_line(rows, columns, seed, with_remainder):
    machine = HyperX([rows, columns], 3)
    is_free = default_rng(seed).random((rows, columns)) < 0.25
    is_free[0, 0] = True
    most = (maximum_bipartite_matching(csr_array(is_free)) >= 0).sum()
    free = machine.endpoints_of(np.flatnonzero(is_free))
    held = per_switch(machine, place(machine, 3 * most - with_remainder, free)) > 0
    assert held.sum() == most
    assert all(held.reshape(rows, columns).sum(axis).max() == 1 for axis in (0, 1))


def test_the_whole_switches_make_way_for_the_remainder():
    machine = HyperX([3, 3], 2)
    chosen = place(machine, 5, [0, *range(2, 18)])
    assert chosen[-1] == 0
    assert sorted(machine.coordinates(chosen[:4:2] // 2).ravel()) == [1, 1, 2, 2]


@settings(max_examples=100)
@given(naive.machines(200) | naive.machines(damaged=True), naive.seeds, st.booleans(), st.data())
def test_any_job_that_fits_gets_the_fewest_switches(machine, seed, static, data):
    free = naive.some_endpoints(machine, seed)
    size = data.draw(st.integers(1, len(free)))
    chosen = place(machine, size, free, static=static)
    assert len(set(chosen)) == len(chosen) == size
    assert set(chosen) <= set(free)
    if not machine.failed_cables:
        room, taken = per_switch(machine, free), per_switch(machine, chosen)
        assert (taken > 0).sum() == np.searchsorted(np.sort(room)[::-1].cumsum(), size) + 1
        assert ((taken > 0) & (taken < room)).sum() <= 1
    placer._remembered.cache_clear()
    assert (chosen == place(machine, size, free, static=static, seed=1)).all()


@pytest.mark.parametrize(("size", "switch"), [(2, 2), (3, 1), (4, 1), (10, 2), (11, 1), (21, 1)])
def test_the_remainder_goes_last_on_the_switch_that_fits_best(size, switch):
    free = [0, *range(8, 13), 16, 17, *range(24, 512)]
    chosen = place(PAPER, size, free)
    whole = size // 8 * 8
    assert set(chosen[whole:] // 8) == {switch}
    assert (chosen[:whole] == PAPER.endpoints_of(chosen[:whole:8] // 8)).all()


def test_static_routing_gets_a_line_if_one_is_free():
    assert place(PAPER, 64, static=True).tolist() == list(range(64))
    machine = HyperX([12, 8], 7)
    assert bandwidth_dor(machine, place(machine, 84, static=True)) == pytest.approx(12 / 7)


def test_static_routing_keeps_off_a_short_side():
    machine = HyperX([2, 6, 6], 1)
    assert bandwidth_dor(machine, place(machine, 18, static=True)) == 6


@pytest.mark.parametrize(("metric", "intact"), [(partition_bandwidth, 2), (bandwidth_dor, 1)])
def test_it_avoids_failed_cables(metric, intact):
    machine = HyperX([8, 8], 8, [(0, 1), (9, 17), (18, 23), (7, 63)])
    assert metric(machine, place(machine, 64, static=metric is bandwidth_dor)) >= intact


@pytest.mark.parametrize("intact", range(8))
@pytest.mark.parametrize("transposed", [False, True])
def test_static_routing_finds_the_one_intact_line(intact, transposed):
    ids = np.arange(64).reshape(8, 8).T if transposed else np.arange(64).reshape(8, 8)
    cables = [*ids[:, :2].tolist(), *np.delete(ids[:2].T, intact, axis=0).tolist()]
    machine = HyperX([8, 8], 8, cables)
    assert bandwidth_dor(machine, place(machine, 64, static=True)) == 1


def test_it_avoids_a_switch_that_is_cut_off_unless_it_must():
    machine = HyperX([2, 2], 1, [(0, 1), (0, 2)])
    assert sorted(place(machine, 3)) == [1, 2, 3]
    assert sorted(place(machine, 4)) == [0, 1, 2, 3]


def test_a_large_job_in_3d_meets_the_limit_of_its_switches_ports():
    machine = HyperX([16, 16, 16])
    limit = 4096 * machine.degree / (16 * (4096 - 16))
    assert partition_bandwidth(machine, place(machine, 4096)) == pytest.approx(limit)


@pytest.mark.parametrize("kind", [AdaptiveCongestion, StaticCongestion])
@given(naive.machines() | naive.machines(damaged=True), naive.seeds)
@settings(max_examples=25)
def test_increments_equal_the_change_in_cost(kind, machine, seed):
    congestion = kind(machine)
    job = default_rng(seed).choice([0.0, 1.0], machine.sides)
    cost = congestion.score(job)[1]
    for share, held in ((0.75, 0), (-1, 1)):
        changes = congestion.changes(job, share)
        for switch in np.flatnonzero(job == held):
            changed = job.copy()
            changed.flat[switch] += share
            after = congestion.score(changed)[1]
            assert cost + changes.flat[switch] == pytest.approx(after, abs=1e-9 * (cost + 1))


def test_it_loads_neither_the_solver_nor_the_compiler():
    script = (
        "import sys, numpy, hxalloc; from hxalloc._placement.balanced import balanced;"
        "balanced(hxalloc.HyperX([8, 8], 8, [(0, 1)]), numpy.arange(512), 100, None);"
        "sys.exit(bool({'highspy', 'scipy', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_ranks_follow_diagonals_unless_the_routing_is_static():
    machine = HyperX((4, 4), 1)
    everything = np.arange(16)
    assert placer.balanced(machine, everything, 16, None).tolist()[:5] == [0, 5, 10, 15, 1]
    assert placer.balanced(machine, everything, 16, None, static_routing=True).tolist() == [
        *range(16)
    ]
