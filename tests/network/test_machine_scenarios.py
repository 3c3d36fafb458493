"""Scenarios, comparisons and studies on a machine file."""

import json

import pytest

import hxalloc
from hxalloc import InputError

MACHINE = {
    "routing": "dor",
    "topology": {"kind": "fat-tree", "children": [4], "parents": [2], "concentration": 2},
    "router": {"packet_flits": 4, "link_delay": 3},
    "nodes": "n[0-7]",
    "failed_switches": [2],
}
WORKLOAD = {"kind": "all-to-all", "rounds": 4}
ALL_AT_ONCE = {"kind": "all-to-all", "bytes": "16 KiB"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "machine.json").write_text(json.dumps(MACHINE))
    return tmp_path


def test_a_scenario_inherits_the_machines_routing_and_router(folder):
    jobs = [
        {"hosts": "n7,n[0-1]", "workload": WORKLOAD},
        {"strategy": "rest", "workload": WORKLOAD},
    ]
    document = {"machine": "machine.json", "router": {"Link-Delay": 1}, "jobs": jobs}
    (folder / "scenario.json").write_text(json.dumps(document))
    result = hxalloc.simulate(folder / "scenario.json", seed=5)
    assert [job.endpoints for job in result.jobs] == [[7, 0, 1], [2, 3, 6]]
    spelt_out = {
        "topology": {**MACHINE["topology"], "failed_switches": [2]},
        "routing": "dor",
        "router": {"packet_flits": 4},
        "jobs": [{"endpoints": job.endpoints, "workload": WORKLOAD} for job in result.jobs],
    }
    assert result.network_latency == hxalloc.simulate(spelt_out, seed=5).network_latency
    inherited = hxalloc.simulate({"machine": MACHINE, "jobs": jobs}, seed=5)
    assert inherited.network_latency > result.network_latency


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"jobs": [{"hosts": "n4"}]}, r"jobs\[0\].hosts: the node 'n4' is on a failed switch"),
        ({"jobs": [{"hosts": "n1,n1"}]}, "node 'n1' is listed twice"),
        ({"jobs": [{"hosts": "N01"}]}, "did you mean 'n1'"),
        ({"topology": {"sides": [2]}}, "either `machine` or"),
        ({"machine": "absent.toml"}, "machine: absent.toml: cannot read it"),
        ({"machine": None, "topology": {"sides": [2]}}, "only a machine file names its nodes"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        hxalloc.analyze({"machine": MACHINE, "jobs": [{"hosts": "n0"}], **change})


def test_place_passes_over_the_nodes_of_a_failed_switch():
    assert hxalloc.place(MACHINE, 4, free="n[2-7]").hostlist == "n[2-3,6-7]"


def test_compare_feels_failed_cables():
    def alone(failed):
        topology = {"sides": [8, 8], "failed_cables": failed}
        return hxalloc.compare(topology=topology, strategies="row", seeds=1).rows[0].alone.mean

    chain = [[a, b] for a in range(8) for b in range(a + 2, 8)]  # 21 of the first row's 28
    assert alone(chain) > 1.1 * alone([])


@pytest.mark.parametrize(("failed", "turns"), [([], 4), ([[0, 2]], 8)])
def test_a_failed_cable_costs_what_its_detour_carries(failed, turns):
    """A cable carries 2 x 2 messages each way, and twice as many once it is part of the detour."""
    job = {"strategy": "rest", "workload": ALL_AT_ONCE}
    topology = {"sides": [3], "concentration": 2, "failed_cables": failed, "cable_gbps": 8}
    scenario = {
        "topology": topology,
        "routing": "min",
        "hardware": {"host": "ideal"},
        "jobs": [job],
    }
    assert hxalloc.simulate(scenario).seconds == pytest.approx(turns * 2**14 / 1e9)


def test_a_study_reuses_runs_only_of_the_same_machine(folder):
    document = {
        "machine": folder / "machine.json",
        "jobs": [{"hosts": "n0,n2", "workload": WORKLOAD}],
    }

    def run():
        return hxalloc.study(document, out=folder / "out").loc[0, ["run", "mean_hops"]].tolist()

    first = run()
    assert run() == first
    (folder / "machine.json").write_text(json.dumps({**MACHINE, "nodes": "n0,n2,n1,n[3-7]"}))
    assert (first[1], run()[1]) == (2, 0)
