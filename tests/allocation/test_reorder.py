"""Ordering ranks over nodes that a job already has."""

import numpy as np
import pytest

import hxalloc
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.judge import Judge
from hxalloc._placement.ranks import script_for
from hxalloc._placement.reorder import reorder, reorder_for
from hxalloc._workloads.given import workload_table

TOPOLOGY = {"sides": [4, 4], "concentration": 4}
MACHINE = load_machine({"topology": TOPOLOGY, "nodes": "n[00-63]", "routing": "dor"})


@pytest.mark.parametrize("seed", range(8))
def test_every_node_keeps_its_count_and_rank_0_its_node(seed):
    rng = np.random.default_rng(seed)
    nodes = rng.choice(64, rng.integers(2, 20), replace=False)
    usual = nodes.repeat(rng.integers(1, 2 + seed % 4, len(nodes)))
    workload = ["all-to-all", "stencil", "all-reduce"][seed % 3]
    order, _, speedup, _ = reorder_for(MACHINE, usual, workload, 16, None)
    assert speedup >= 1
    for each in (order, reorder(MACHINE, usual)):
        assert sorted(each) == sorted(usual)
        assert each[0] == usual[0]


def test_told_nothing_it_is_the_order_of_balanced():
    hosts = hxalloc.place(MACHINE, 32, free="n[00-31]").hosts
    usual = MACHINE.endpoints_of([hosts[0], *sorted(hosts[1:])])
    assert MACHINE.names_of(usual) != hosts
    assert MACHINE.names_of(reorder(MACHINE, usual.repeat(2))) == list(np.repeat(hosts, 2))


def test_told_the_workload_it_is_as_much_faster_as_it_says():
    usual = np.arange(32)
    order, name, speedup, _ = reorder_for(MACHINE, usual, "all-reduce", None, None)
    script = script_for(MACHINE, workload_table(name, 32), 32, 1, np.random.default_rng(0))
    judge = Judge(MACHINE, script, 1)
    assert judge.seconds(usual) / judge.seconds(order) == speedup > 1
    unpinned = hxalloc.place(MACHINE, 32, free="n[00-31]", workload=name).predictions[0]
    assert speedup >= 0.97 * unpinned.speedup
