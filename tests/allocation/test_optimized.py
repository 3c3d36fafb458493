"""The placer when it is told the workload."""

import numpy as np
import pytest
from allocation.fabrics import FABRICS, cycles, machine_of, simulate

import hxalloc
from hxalloc._placement import judge
from hxalloc._placement.optimized import KEPT_LINEAR

ALL_REDUCE = {"kind": "all-reduce", "packets": 64}


def placed(machine, *jobs):
    return hxalloc.analyze({"machine": machine, "jobs": list(jobs)}).jobs


@pytest.mark.parametrize("routing", ["omni-war", "dor"])
@pytest.mark.parametrize("name", FABRICS)
def test_on_given_nodes_it_is_faster_and_sends_no_more(name, routing):
    machine = machine_of(name, routing)
    nodes = machine.endpoints[3:19]
    workload = {"kind": "stencil", "packets": 8} if routing == "dor" else ALL_REDUCE
    job = {"endpoints": nodes.tolist(), "ranks": 47 + (routing == "dor"), "ranks_per_node": 3}
    job["workload"] = workload
    linear, ours = (placed(machine, job | {"mapping": each})[0] for each in ("linear", "optimized"))
    assert set(ours.endpoints) == set(nodes) and np.bincount(ours.rank_endpoints).max() == 3
    assert ours.node_bytes <= linear.node_bytes
    before, after = (
        cycles(machine, np.array(each.rank_endpoints), workload, ranks_per_node=3)
        for each in (linear, ours)
    )
    assert after < before


@pytest.mark.parametrize("size", [8, "1 MiB"])
@pytest.mark.parametrize("routing", ["omni-war", "dor", "d-mod-k", "ecmp"])
def test_in_bytes_it_is_never_slower_by_the_flow_model(routing, size):
    machine = machine_of("fat tree", routing)
    nodes = np.random.default_rng(1).permutation(machine.endpoints)[:16]
    workload = {"kind": "all-reduce", "bytes": size}
    linear, ours = (simulate(machine, nodes, workload, mapping=m) for m in ("linear", "optimized"))
    assert ours.model == "flow" and ours.seconds < linear.seconds


@pytest.mark.parametrize(
    ("routing", "size", "seeds"),
    [
        ("dor", {"packets": 16}, {1}),
        ("omni-war", {"packets": 16}, {1, 2, 3}),
        ("omni-war", {"bytes": "1 MiB"}, {1}),
        ("ecmp", {"bytes": "1 MiB"}, {1, 2, 3}),
    ],
)
def test_it_takes_more_seeds_only_where_they_decide_paths(routing, size, seeds, monkeypatch):
    plans, run_plan = [], judge.run_plan
    monkeypatch.setattr(judge, "run_plan", lambda plan, **_: plans.append(plan) or run_plan(plan))
    hxalloc.place(machine_of("2D", routing), 16, workload={"kind": "all-reduce", **size})
    assert {plan.seed for plan in plans} == seeds and len(plans) <= 24


def test_first_fit_is_among_the_trials_if_it_has_no_more_switches():
    """The roomiest two leaves lie in different pods, and the first two in one."""
    machine, free = machine_of("fat tree", "ecmp"), "n[1-3,5-7,13-16]"
    placement = hxalloc.place(machine, 6, free=free, workload={"kind": "all-to-all", "bytes": 8})
    assert sorted(placement.endpoints) == [0, 1, 2, 4, 5, 6]
    assert placement.by_name.hostlist == "n[1-3,5-7]"


def test_no_job_is_packed_on_fewer_switches_to_its_harm():
    """On the two whole switches 4 nodes would share a cable, and on first fit only 2."""
    machine, free = machine_of("2D", "dor"), "n[1-2,5-6,9-10,13-14,17-24]"
    talking = hxalloc.place(
        machine, 8, free=free, workload={"kind": "all-to-all", "bytes": "1 MiB"}
    )
    for placement in talking, talking.by_name:
        assert sorted(placement.endpoints) == [0, 1, 4, 5, 8, 9, 12, 13]
        assert placement.predictions[0].speedup >= 1
    ring = hxalloc.place(machine, 8, free=free, workload={"kind": "all-gather", "bytes": "16 MiB"})
    assert ring.by_name.hostlist == "n[17-24]"


def test_told_nothing_under_ecmp_a_job_is_not_crowded_on_a_leafs_few_cables():
    """A leaf has 4 nodes and 2 cables up."""
    machine, free = machine_of("fat tree", "ecmp"), "n[1-2,5-6,9-10,13-14,17-24]"
    assert hxalloc.place(machine, 8, free=free).hostlist == "n[1-2,5-6,9-10,13-14]"
    assert hxalloc.place(machine, 4, free=free).hostlist == "n[17-20]"


def test_told_nothing_under_ecmp_a_job_keeps_to_one_pod():
    """A pod has 12 nodes. First fit and the first two whole leaves both span two."""
    placement = hxalloc.place(machine_of("fat tree", "ecmp"), 8, free="n[9-16,25-32]")
    assert placement.hostlist == "n[25-32]"


def test_told_nothing_under_ecmp_a_tree_gets_its_leaves_in_turn():
    assert hxalloc.place(machine_of("fat tree", "ecmp"), 24).endpoints.tolist() == list(range(24))


def test_a_run_of_flows_that_outlasts_its_plan_is_given_up(monkeypatch):
    monkeypatch.setattr(judge, "_FIRST_SLICES", 0)
    monkeypatch.setattr(judge, "_SLICES_PER_TRIAL", 0)
    workload = {"kind": "phases", "phases": [{"kind": "all-reduce", "bytes": 8}], "rounds": 10**6}
    placement = hxalloc.place(machine_of("2D", "dor"), 16, workload=workload)
    assert len(placement.hosts) == 16 and placement.predictions == []


def test_under_static_routing_it_spreads_an_all_reduce_over_the_switches():
    machine, nodes = machine_of("2D", "dor"), np.arange(24)
    linear = cycles(machine, nodes, ALL_REDUCE)
    assert cycles(machine, nodes, ALL_REDUCE, mapping="optimized") < linear / 1.5


def test_a_ring_on_a_row_keeps_its_order_and_says_so():
    job = {"strategy": "row", "ranks": 16, "mapping": "optimized"}
    job["workload"] = {"kind": "ring-all-reduce", "packets": 64}
    result = hxalloc.simulate({"machine": machine_of("2D", "dor"), "jobs": [job]})
    assert KEPT_LINEAR in " ".join(result.remarks)


def test_jobs_that_choose_their_nodes_keep_to_whole_free_switches():
    job = {"strategy": "balanced", "mapping": "optimized", "ranks": 24, "workload": ALL_REDUCE}
    jobs = placed(machine_of("2D", "dor"), job | {"replicas": 3})
    assert len({int(each) for job in jobs for each in job.endpoints}) == 72
    assert all(len({each // 4 for each in job.endpoints}) == 6 for job in jobs)
