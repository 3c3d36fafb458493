"""Nodes' own links count, and all links have the names that an operator knows."""

import pytest
from flow.runs import IDEAL, job, line, on, stream
from pytest import approx

from hxalloc import simulate
from hxalloc._models.link_use import LinkLoads
from hxalloc._runs.store import _result

NAMED = {
    "topology": {"kind": "graph", "cables": [[0, 1], [0, 1]], "endpoints": [2, 2]},
    "routing": "min",
    "named_adapters": True,
    "nodes": {"0": "a/mlx5_[0-1]", "1": "b/mlx5_[0-1]"},
    "switches": {"0": {"name": "left", "ports": [21, 22]}, "1": {"name": "right", "ports": [7, 3]}},
}


def use(links):
    return {link["name"]: link["utilization"] for link in links.hottest(None)}


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_an_incast_saturates_its_adapter_and_no_cable(model):
    incast = job([5, 0, 3, 4], {"kind": "pairs", "destinations": [0] * 4, "bytes": 300_000})
    result = simulate(on(line(2, 3), incast, model=model), links=True)
    assert use(result.links) == approx({"switch 0 -> switch 1": 1 / 3}, abs=0.01)
    senders = {f"endpoint {each} -> switch {each // 3}": 1 / 3 for each in (0, 3, 4)}
    assert use(result.node_links) == approx({"switch 1 -> endpoint 5": 1, **senders}, abs=0.01)
    first = result.to_dict()["node_links"][0]
    assert (first["endpoint"], first["direction"]) == (5, "in")
    loads = LinkLoads.of(result.links, result.node_links)
    assert loads.adapters == approx([1 / 3, 0, 0, 1 / 3, 1 / 3, 1], abs=0.01)


def test_a_node_is_as_busy_inside_as_its_busiest_rank():
    pairs = {"kind": "pairs", "destinations": [1, 1, 2], "bytes": 1000}
    document = on(line(2, 1), job([1], pairs, ranks_per_node=3), hardware={"node_gbps": 80})
    result = simulate(document, links=True)
    assert use(result.node_links) == approx({"inside the node at endpoint 1": 1})


def test_real_names_and_ports():
    first = {"strategy": "row", "ranks": 2, "workload": stream(0, 1, 1000)["workload"]}
    document = {"machine": NAMED, "hardware": IDEAL, "jobs": [first]}
    result = simulate(document, links=True)
    assert list(use(result.links)) == [
        "left port 21 -> right port 7",
        "left port 22 -> right port 3",
    ]
    ends = ["a/mlx5_0 -> left", "a/mlx5_1 -> left", "right -> b/mlx5_0", "right -> b/mlx5_1"]
    assert use(result.node_links) == approx(dict.fromkeys(ends, 1))


def test_parallel_cables_without_port_numbers_are_counted():
    result = simulate(on(NAMED["topology"], stream(0, 2, 10), routing="min"), links=True)
    assert list(use(result.links)) == ["switch 0 #1 -> switch 1 #1", "switch 0 #2 -> switch 1 #2"]


def test_a_stored_result_keeps_its_limits():
    result = simulate(on(line(2, 2), stream(0, 2, 10), stream(1, 3, 10)))
    assert result.jobs[0].limit and _result(result.to_dict()) == result
