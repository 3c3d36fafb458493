"""Mappings, and the bytes that they send off a node."""

import json
from itertools import permutations
from math import prod

import numpy as np
import pytest
from workloads.jobs import application

import hxalloc

EXCHANGE = {"kind": "all-to-all", "bytes": 10}


def analysed(workload=EXCHANGE, **keys):
    return hxalloc.analyze(application(workload, **keys)).jobs[0]


def mapped(mapping):
    """Five ranks, two a node, on endpoints 9, 4 and 7."""
    keys = {"strategy": None, "endpoints": [9, 4, 7], "ranks": 5, "ranks_per_node": 2}
    return analysed(mapping=mapping, **keys).rank_endpoints


def backwards(machine, nodes, job, rng):
    return nodes.repeat(job.ranks_per_node)[::-1][: job.ranks]


@pytest.mark.parametrize(
    ("mapping", "endpoints"),
    [
        ("linear", [9, 9, 4, 4, 7]),
        ("Cyclic", [9, 4, 7, 9, 4]),
        ([2, 0, 1, 2, 0], [7, 9, 4, 7, 9]),
        (np.array([4, 0, 2, 1, 3]), [7, 9, 4, 9, 4]),
        (backwards, [7, 7, 4, 4, 9]),
    ],
)
def test_each_form_of_mapping(mapping, endpoints):
    assert mapped(mapping) == endpoints


def test_a_random_mapping_shuffles_the_linear_one():
    assert mapped("random") != mapped("linear")
    assert sorted(mapped("random")) == sorted(mapped("linear"))


def test_endpoints_may_be_listed_for_each_rank():
    job = analysed(strategy=None, endpoints=[9, 4, 9], ranks_per_node=2)
    assert (job.ranks, job.endpoints, job.rank_endpoints) == (3, [9, 4], [9, 4, 9])


def test_a_mapping_in_a_file_sees_the_traffic(tmp_path):
    (tmp_path / "rows.csv").write_text("0,1,5\n1,2,70\n2,0,30\n")
    (tmp_path / "mine.py").write_text(
        "def lightest_first(machine, nodes, job, rng):\n"
        "    return nodes[job.traffic.sum(axis=1).argsort().argsort()]\n"
    )
    document = application({"kind": "matrix", "file": "rows.csv"}, mapping="mine.py:lightest_first")
    (tmp_path / "scenario.json").write_text(json.dumps(document))
    assert hxalloc.analyze(tmp_path / "scenario.json").jobs[0].endpoints == [0, 2, 1]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("optimised", "did you mean 'optimized'"),
        ("absent.py:f", "absent.py: cannot read it"),
        ([0, 1], "the job has 5 ranks, and this lists 2"),
        ([0, 0, 1, 1, 3], "the job has no node 3"),
        ([0, 0, 0, 1, 2], "node 0 gets 3 ranks"),
        ([0, 0, 1, 1, -1], "counting from 0"),
        ([0, 0, 1, 1, 2.0], "counting from 0"),
        (lambda *_: [9, 4], "an endpoint id for each of 5 ranks"),
        (lambda *_: [9, 9, 4, 4, 8], "returned endpoint 8"),
        (lambda *_: [9, 9, 9, 4, 7], "gives endpoint 9 3 ranks"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_bad_mapping_is_refused(mapping, message):
    with pytest.raises(hxalloc.InputError, match=rf"jobs\[0\].mapping: .*{message}"):
        mapped(mapping)


@pytest.mark.parametrize("per_node", [1, 3])
def test_node_bytes_and_hop_bytes_are_plain_sums(per_node, tmp_path):
    rows = np.random.default_rng(1).integers([24, 24, 9999], size=(60, 3)).tolist()
    np.savetxt(tmp_path / "rows.csv", rows, "%d", ",")
    phases = [
        {"kind": "matrix", "file": tmp_path / "rows.csv"},
        {"kind": "all-to-all", "bytes": 100, "rounds": 3, "group_size": 4, "group_stride": 2},
        {"kind": "all-gather", "bytes": 2400, "algorithm": "ring"},
        {"kind": "shift", "offset": 5, "packets": 2},
    ]
    pairs = permutations(range(24), 2)
    rows += [(a, b, 300) for a, b in pairs if a // 8 == b // 8 and a % 2 == b % 2]
    rows += [(rank, (rank + 1) % 24, 23 * 100) for rank in range(24)]
    rows += [(rank, (rank + 5) % 24, 2 * 256) for rank in range(24)]
    keys = {"strategy": "random-endpoint", "mapping": "random", "ranks_per_node": per_node}
    job = analysed({"kind": "phases", "phases": phases, "rounds": 2}, ranks=24, **keys)
    at = job.rank_endpoints or job.endpoints
    hops = [[(a // 16 != b // 16) + (a // 4 % 4 != b // 4 % 4) for b in at] for a in at]
    assert job.node_bytes == 2 * sum(size for a, b, size in rows if at[a] != at[b])
    assert job.hop_bytes == 2 * sum(size * hops[a][b] for a, b, size in rows)


def test_an_all_reduce_meets_each_partner_twice():
    job = analysed({"kind": "all-reduce", "bytes": 8192}, ranks=8)
    assert (job.node_bytes, job.hop_bytes) == (8 * 2 * (4096 + 2048 + 1024), 8 * 2 * 1024)


def test_an_endless_job_has_no_bytes():
    job = analysed({"kind": "uniform", "load": 0.5}, ranks=8)
    assert (job.node_bytes, job.hop_bytes) == (None, None)


@pytest.mark.parametrize(("grid", "block"), [((16, 16), (4, 4)), ((8, 8, 8), (2, 2, 2))])
def test_a_shuffled_stencil_comes_back_to_ideal_blocks(grid, block):
    def shuffled(pattern, rng):
        ranks = rng.permutation(pattern.ranks).reshape(grid)
        for axis in range(len(grid)):
            pattern.send(ranks, np.roll(ranks, 1, axis), bytes=256)
            pattern.send(ranks, np.roll(ranks, -1, axis), bytes=256)

    ideal = sum(2 * 256 * prod(grid) // side for side in block)
    job = analysed(shuffled, ranks=prod(grid), ranks_per_node=prod(block), mapping="optimized")
    assert ideal <= job.node_bytes <= 1.05 * ideal


def test_an_optimized_halo_is_faster_than_the_linear_one():
    halo = {"kind": "stencil", "grid": [4, 4, 8], "bytes": "2 KiB", "wait": True}
    keys = {"ranks": 128, "ranks_per_node": 8}
    # Faces between nodes: of rows of 8 ranks, and of cubes of 2x2x2.
    for mapping, faces in ("linear", 2 * (3 * 32 + 3 * 32)), ("optimized", 2 * (32 + 32 + 3 * 16)):
        assert analysed(halo, mapping=mapping, **keys).node_bytes == faces * 2048
    result = hxalloc.simulate(application(halo, mapping="optimized", **keys))
    # A face takes 128 cycles. The busiest cube sends 16, and the busiest row 32.
    assert 16 * 128 <= result.cycles < 20 * 128
    assert result.remarks == []


@pytest.mark.parametrize("run", [hxalloc.analyze, hxalloc.simulate])
def test_the_output_says_when_linear_is_kept(run):
    ring = {"kind": "all-gather", "bytes": "4 KiB", "algorithm": "ring"}
    result = run(application(ring, ranks=16, ranks_per_node=4, mapping="optimized"))
    assert result.jobs[0].rank_endpoints == [rank // 4 for rank in range(16)]
    assert "linear mapping, so it is kept" in result.remarks[0]
