"""The placer when it is told nothing."""

import subprocess
import sys
from statistics import geometric_mean

import numpy as np
import pytest
from allocation import naive
from allocation.fabrics import FABRICS, cycles, machine_of
from hypothesis import given, settings
from hypothesis import strategies as st

from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine
from hxalloc._placement import balanced as placer
from hxalloc._placement.common_workloads import common_workloads
from hxalloc._placement.strategies import allocate

PAPER = HyperX([8, 8])


def place(fabric, size, free=None, routing="omni-war", quick=False):
    free = np.arange(fabric.endpoints) if free is None else np.asarray(free)
    return placer.balanced(Machine(fabric, routing=routing), free, size, quick=quick)


def per_switch(fabric, endpoints):
    return np.bincount(fabric.switch_of(endpoints), minlength=fabric.switches)


@settings(max_examples=40)
@given(
    naive.machines() | naive.machines(damaged=True),
    naive.seeds,
    st.sampled_from(["omni-war", "min", "dor"]),
    st.sampled_from([False, True, True]),
    st.data(),
)
def test_any_job_that_fits_gets_the_fewest_switches(fabric, seed, routing, quick, data):
    free = naive.some_endpoints(fabric, seed)
    size = data.draw(st.integers(1, len(free)))
    chosen = place(fabric, size, free, routing, quick)
    assert len(set(chosen)) == len(chosen) == size
    assert set(chosen) <= set(free)
    if not fabric.failed_cables:
        room, taken = per_switch(fabric, free), per_switch(fabric, chosen)
        assert (taken > 0).sum() == np.searchsorted(np.sort(room)[::-1].cumsum(), size) + 1
        assert ((taken > 0) & (taken < room)).sum() <= 1
    placer._remembered.cache_clear()
    assert (chosen == place(fabric, size, free, routing, quick)).all()


@pytest.mark.parametrize(("size", "switch"), [(2, 2), (3, 1), (4, 1), (10, 2), (11, 1), (21, 1)])
def test_the_remainder_goes_last_on_the_switch_that_fits_best(size, switch):
    free = [0, *range(8, 13), 16, 17, *range(24, 512)]
    chosen = place(PAPER, size, free)
    whole = size // 8 * 8
    assert set(chosen[whole:] // 8) == {switch}
    assert (chosen[:whole] == PAPER.endpoints_of(chosen[:whole:8] // 8)).all()


def times(machine, strategy, free, size):
    endpoints = allocate(strategy, machine, free, size, None)
    workloads = common_workloads(size).values()
    return np.array([cycles(machine, endpoints, workload) for workload in workloads])


@pytest.mark.parametrize(
    ("name", "routing"),
    [(name, routing) for name in FABRICS for routing in ("omni-war", "dor") if name != "tables"]
    + [("tables", "tables")],
)
def test_the_simulator_finds_it_no_slower_than_row_or_diagonal(name, routing):
    machine = machine_of(name, routing)
    free = machine.endpoints[machine.topology.switch_of(machine.endpoints) % 5 != 1]
    size = len(free) // 2
    ours, row = (times(machine, each, free, size) for each in ("balanced", "row"))
    assert (ours <= 1.15 * row).all()
    assert geometric_mean(ours / row) <= 1.03
    if isinstance(machine.topology, HyperX):
        assert geometric_mean(ours / times(machine, "diagonal", free, size)) <= 1.03


def test_it_gains_on_a_busy_machine_under_static_routing():
    machine = Machine(HyperX([6, 6]), routing="dor")
    free = machine.topology.endpoints_of(np.sort(np.random.default_rng(1).permutation(36)[:20]))
    ours, diagonal = (times(machine, each, free, 72) for each in ("balanced", "diagonal"))
    assert geometric_mean(diagonal / ours) > 1.1


def tree(children, parents, concentration):
    shape = {"children": children, "parents": parents, "concentration": concentration}
    nodes = f"n[1-{np.prod(children) * concentration}]"
    topology = {"kind": "fat-tree", **shape}
    return load_machine({"topology": topology, "nodes": nodes, "routing": "d-mod-k"})


@pytest.mark.parametrize(
    ("machine", "free", "size"),
    [
        (tree([4, 4], [4, 2], 6), range(96), 72),
        (tree([4], [2], 4), [0, 1, 2, 4, 5, 7, 8, 9, 10, 12, 14], 8),
    ],
    ids=["the search gains a percent", "the remainder fits better elsewhere"],
)
def test_on_a_tree_it_keeps_to_first_fit_unless_it_gains_clearly(machine, free, size):
    """In both cases, the order that scores best among its own slows a stencil by a quarter."""
    assert placer.balanced(machine, np.array(free), size).tolist() == list(free[:size])


def test_on_a_tree_it_leaves_first_fit_for_fewer_leaves():
    machine, free = tree([4], [2], 4), np.array([0, 2, 4, 5, 6, 7, *range(8, 12)])
    assert placer.balanced(machine, free, 8).tolist() == list(range(4, 12))


@pytest.mark.parametrize("quick", [False, True])
def test_under_adaptive_routing_a_whole_machine_does_not_run_as_rows(quick):
    switches = place(PAPER, 512, quick=quick)[::8] // 8
    assert (np.diff(switches // 8) != 0).mean() > 0.5


def test_a_job_too_large_for_the_model_follows_diagonals():
    machine = Machine(HyperX([16, 16, 16]))
    ours, diagonal = (
        allocate(each, machine, machine.endpoints, 8192, None) for each in ("balanced", "diagonal")
    )
    assert (ours == diagonal).all()


def test_it_loads_neither_the_solver_nor_the_compiler():
    script = (
        "import sys, hxalloc;"
        "hxalloc.place({'topology': {'sides': [4, 4]}, 'nodes': 'n[0-63]'}, 20);"
        "sys.exit(bool({'highspy', 'scipy', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
