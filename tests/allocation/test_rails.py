"""The placer and the metrics on machines with several adapters a node, or unlike speeds."""

from random import Random

import numpy as np
import pytest

import hxalloc
from hxalloc._metrics.metrics import measure
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.link_table import Forwarding

# Three groups of four nodes on two rails. Leaves 0 and 1 serve the first; the spines are 6 and 7.
TREE = {"kind": "fat-tree", "children": [6], "parents": [2], "concentration": 4}
RAILS = TREE | {"adapters": 2, "rails": True}
WORKLOADS = {
    "all-to-all": {"kind": "all-to-all", "bytes": "4 MiB"},
    "all-reduce": {"kind": "all-reduce", "bytes": "64 MiB"},
}


def machine(topology=RAILS, routing="d-mod-k", **keys):
    hardware = {"host": "gpu"}
    return {
        "topology": topology,
        "nodes": "n[0-11]",
        "routing": routing,
        "hardware": hardware,
    } | keys


def cabled(place_of):
    """`place_of(node, adapter)` is its rail, or None if it is missing."""
    leaves = {}
    for node, adapter in np.ndindex(12, 2):
        if (rail := place_of(node, adapter)) is not None:
            leaves.setdefault(str(node // 4 * 2 + rail), []).append(f"n{node}/ib{adapter}")
    return machine(TREE | {"cable_gbps": 25}, nodes=leaves, named_adapters=True)


def seconds(site, hosts, workload):
    job = {"hosts": hosts, "ranks_per_node": 2, "workload": workload}
    return hxalloc.simulate({"machine": site, "jobs": [job]}).seconds


SLOW_UPLINKS = RAILS | {"slow_cables": [[1, 6, 25], [1, 7, 25]]}  # of the first group's second rail
FLAWS = {
    "a slow adapter": (machine(adapter_gbps={"n1/1": 25}), 4),
    "a slow adapter, across groups": (machine(adapter_gbps={"n1/1": 25}), 8),
    "a missing adapter": (cabled(lambda n, k: None if (n, k) == (1, 1) else k), 4),
    "swapped adapters": (cabled(lambda n, k: 1 - k if n == 1 else k), 4),
    "a failed rail": (machine(RAILS | {"failed_switches": [1]}), 4),
    "a failed first rail": (machine(RAILS | {"failed_switches": [0]}), 4),
    **{
        f"slow cables under {routing}": (machine(SLOW_UPLINKS, routing), 8)
        for routing in ("d-mod-k", "ecmp", "omni-war", "dor")
    },
    "a slow cable of a HyperX": (
        machine(
            {"sides": [3, 2], "concentration": 4, "adapters": 2, "rails": True}
            | {"slow_cables": [["0,1", "1,1", 25], ["0,1", "2,1", 25]]},
            "dor",
        ),
        8,
    ),
}


@pytest.mark.parametrize("is_told", [False, True])
@pytest.mark.parametrize("flaw", FLAWS)
def test_the_placer_goes_round_a_flaw(flaw, is_told):
    (site, nodes), workload = FLAWS[flaw], WORKLOADS["all-reduce"]
    told = {"workload": workload, "ranks_per_node": 2} if is_told else {}
    hosts = hxalloc.place(site, nodes, **told).hosts
    first_fit = seconds(site, f"n[0-{nodes - 1}]", workload)
    assert first_fit > 1.4 * seconds(site, hosts, workload)


@pytest.mark.parametrize("is_told", [False, True])
def test_a_job_keeps_to_one_group_of_rails(is_told):
    site, workload = machine(RAILS | {"cable_gbps": 50}), WORKLOADS["all-reduce"]
    told = {"workload": workload, "ranks_per_node": 2} if is_told else {}
    hosts = hxalloc.place(site, 4, busy="n[0-1]", **told).hosts
    assert sorted(hosts) == ["n4", "n5", "n6", "n7"]
    assert seconds(site, "n[2-5]", workload) > 1.5 * seconds(site, hosts, workload)


def test_a_job_keeps_to_one_pod_though_another_has_a_roomier_group():
    pods = RAILS | {"children": [4, 2], "parents": [4, 1], "cable_gbps": [200, 25]}
    site, workload = machine(pods, nodes="n[0-15]"), WORKLOADS["all-to-all"]
    hosts = hxalloc.place(site, 7, busy="n[4-6,15]").hosts
    assert set(hosts) == {f"n{node}" for node in range(8, 15)}
    assert seconds(site, "n[0-3,8-10]", workload) > 1.5 * seconds(site, hosts, workload)


@pytest.mark.parametrize("is_told", [False, True])
def test_a_slightly_slow_adapter_is_better_than_a_narrow_tree(is_told):
    site = machine(RAILS | {"cable_gbps": 10}, adapter_gbps={"n[0,4,8]/0": 180})
    workload = WORKLOADS["all-reduce"]
    told = {"workload": workload, "ranks_per_node": 2} if is_told else {}
    hosts = hxalloc.place(site, 4, busy="n0", **told).hosts
    assert seconds(site, "n[1-3,5]", workload) > 3 * seconds(site, hosts, workload)


def test_common_workloads_use_all_adapters():
    """The ring sends 6 parts of 64 KiB, each over two links of 25 GB/s."""
    times = {each.workload: each for each in hxalloc.place(machine(), 4).predictions}
    assert len(times) == 6 and {each.model for each in times.values()} == {"flow"}
    assert times["ring"].seconds == pytest.approx(6 * 2**16 / 50e9, rel=0.01)


@pytest.mark.parametrize("routing", ["d-mod-k", "dor", "min"])
def test_the_table_of_paths_has_the_load_of_every_rail(routing):
    """One node's message to another fills as much of each cable as in the flow model."""
    site = machine(
        RAILS | {"cable_gbps": 400, "slow_cables": [[1, 6, 300]] * (routing != "min")}, routing
    )
    loaded = load_machine(site)
    table = Forwarding.of(loaded).table_around([loaded.endpoints], loaded.endpoints)
    source, target = loaded.endpoints_of(["n0", "n6"])
    pair = table.rows[source] + table.columns[target]
    shares = np.bincount(table.links[:, pair], table.shares[:, pair])
    job = {"hosts": "n0,n6", "workload": {"kind": "pairs", "destinations": [1, 1], "bytes": 10**9}}
    used = hxalloc.simulate({"machine": site, "jobs": [job]}, links=True).links.utilization
    assert sorted(shares[shares > 0]) == pytest.approx(sorted(used[used > 0]), rel=1e-3)


def test_metrics_count_all_adapters():
    """Each of 2 leaves sends half of what its 4 adapters inject over 2 cables."""
    site = load_machine(machine(RAILS | {"cable_gbps": 100}))
    found = measure(site, site.endpoints_of(["n0", "n1", "n2", "n3"]))
    assert (found.mean_distance, found.switch_locality, found.hull_links) == (1, True, 4)
    assert found.bandwidth == found.bandwidth_bound == found.bandwidth_routed == 0.5
    assert found.bandwidth_dor == 0.25
    assert measure(site, [0]).bandwidth == np.inf


@pytest.mark.parametrize("seed", range(10))
def test_a_cable_of_twice_the_speed_has_the_bandwidth_of_two(seed):
    random, cables = Random(seed), hxalloc.HyperX([3, 3]).cables.tolist()
    widths = [random.randint(1, 3) for _ in cables]
    fast = [[*cable, 200 * width] for cable, width in zip(cables, widths, strict=True)]
    job, graph = random.sample(range(18), 9), {"kind": "graph", "endpoints": [2] * 9}
    one, other = (
        measure(load_machine({"topology": topology, "nodes": "n[0-17]"}), job)
        for topology in (
            {"sides": [3, 3], "concentration": 2, "slow_cables": fast},
            graph | {"cables": np.repeat(cables, widths, axis=0).tolist()},
        )
    )
    assert one.bandwidth == pytest.approx(other.bandwidth)
    assert one.bandwidth_bound == pytest.approx(other.bandwidth_bound)
    assert one.bandwidth_even <= one.bandwidth * (1 + 1e-9)


@pytest.mark.parametrize("algorithm", ["pairwise", "unpaced"])
def test_hop_bytes_follow_each_ranks_adapter(algorithm):
    """Each of 8 ranks has 3 partners on the other rail of other nodes, 2 hops away."""
    workload = {"kind": "all-to-all", "bytes": 1000, "algorithm": algorithm}
    job = {"hosts": "n[0-3]", "ranks_per_node": 2, "workload": workload}
    [found] = hxalloc.analyze({"machine": machine(), "jobs": [job]}).jobs
    assert (found.node_bytes, found.hop_bytes) == (8 * 6 * 1000, 8 * 3 * 2 * 1000)
    assert found.adapters == [0, 4, 1, 5, 2, 6, 3, 7]
