"""A job's limit is the one that it has by construction, and the only one worth relieving."""

import pytest
from flow.runs import exactly, job, line, on, pause, phases, stream
from pytest import approx

from hxalloc import compare, simulate

RELIEFS = {
    "cables": {},
    "adapters": {"link_gbps": 800},
    "nodes": {"node_gbps": 160},
    "summing": {"sum_gbps": 128},
    "latency": dict.fromkeys(
        ("message_overhead_ns", "latency_ns", "link_delay_ns", "handshake_ns", "node_latency_ns"), 0
    ),
}
HOST = {"host": "mpi", "link_gbps": 200, "node_gbps": 40}
WINDOW = {"warmup": 1000, "measure": 10_000}


def tree(parents, gbps=200, leaves=8, **keys):
    shape = {"children": [leaves], "parents": [parents], "concentration": 8}
    return {"kind": "fat-tree", **shape, "cable_gbps": [gbps], **keys}


def grid(side, concentration, gbps=200, **keys):
    return {"sides": [side, side], "concentration": concentration, "cable_gbps": [gbps], **keys}


def sized(kind, size, algorithm=None, **keys):
    return {"kind": kind, "bytes": size, **({"algorithm": algorithm} if algorithm else {}), **keys}


def case(topology, workload, ranks=64, routing="d-mod-k", beside=(), **keys):
    first = {"strategy": "row", "ranks": ranks, "workload": workload, **keys}
    return on(topology, first, *beside, routing=routing, hardware=HOST)


def relieved(document, kind):
    """Four times as fast, or without latency."""
    topology = dict(document["topology"])
    if kind == "cables":
        topology["cable_gbps"] = [4 * gbps for gbps in topology["cable_gbps"]]
        topology["slow_cables"] = [
            [a, b, 4 * gbps] for a, b, gbps in topology.get("slow_cables", [])
        ]
    # Noise offers a share of its adapters, and must not grow with them.
    jobs = [
        each | {"workload": each["workload"] | {"load": each["workload"]["load"] / 4}}
        if kind == "adapters" and "load" in each["workload"]
        else each
        for each in document["jobs"]
    ]
    hardware = document["hardware"] | RELIEFS[kind]
    return document | {"topology": topology, "hardware": hardware, "jobs": jobs}


RING, PAIRWISE = sized("all-gather", "256 MiB", "ring"), sized("all-to-all", "4 MiB", "pairwise")
HALO = sized("stencil", "4 MiB", grid=[8, 8], periodic=True, wait=True, rounds=500)
INCAST = {"kind": "pairs", "destinations": [0] * 64, "bytes": "4 MiB"}
NOISE = {"strategy": "rest", "workload": {"kind": "uniform", "load": 1}}
SLOW = tree(8, 800, slow_cables=[[3, 8, 50]])
ONE_CABLE = "time): switch 3 <-> switch 8."
CASES = {
    "a slow cable in a ring": (case(SLOW, RING), "cables", ONE_CABLE),
    "a ring": (case(tree(8, 800), RING), "adapters", "the nodes' adapters"),
    "a hot cable for each step": (
        case(grid(4, 4), PAIRWISE, routing="dor"),
        "cables",
        "different cables in turn",
    ),
    "a taper": (case(tree(2), PAIRWISE), "cables", "16 cables"),
    "a taper, spread evenly": (case(tree(2), PAIRWISE, routing="min"), "cables", "16 cables"),
    "8-byte all-reduce": (case(tree(2), sized("all-reduce", 8)), "latency", "latency"),
    "8-byte all-to-all": (case(tree(2), sized("all-to-all", 8, "at-once")), "latency", "latency"),
    "messages that pile up": (
        case(tree(8, 3200), sized("all-to-all", "128 KiB", "at-once")),
        "adapters",
        "the nodes' adapters",
    ),
    "an incast": (case(tree(2, 800), INCAST), "adapters", "time): endpoint 0."),
    "one node": (case(tree(2), RING, 8, ranks_per_node=8), "nodes", "copies inside nodes"),
    "copies in a ring": (case(tree(2), RING, ranks_per_node=8), "nodes", "copies inside nodes"),
    "full nodes": (
        case(tree(8, 800), PAIRWISE, 128, ranks_per_node=16),
        "adapters",
        "the nodes' adapters",
    ),
    "a long sum": (case(tree(8), sized("all-reduce", "256 MiB", "ring")), "summing", "summing"),
    "noise": (
        case(tree(2), RING, 16, beside=[NOISE], strategy="random-endpoint"),
        "cables",
        "cable",
    ),
    "detours that suffice": (
        case(grid(4, 2, 300), PAIRWISE, 4, routing="omni-war"),
        "adapters",
        "the nodes' adapters",
    ),
    "detours that do not": (case(grid(4, 4, 50), PAIRWISE, routing="omni-war"), "cables", "cables"),
    "a skipped loop": (case(tree(2), HALO), "cables", "16 cables"),
    "a skipped loop of short messages": (case(tree(2), HALO | {"bytes": 8}), "latency", "latency"),
    "a skipped loop after a pause": (
        case(SLOW, phases(pause(100_000), phases(RING, rounds=100))),
        "cables",
        ONE_CABLE,
    ),
    "a skipped loop that computes": (
        case(tree(2), phases(pause(1000), sized("all-reduce", 8), rounds=500)),
        "computation",
        "computation",
    ),
}


@pytest.mark.parametrize(("document", "kind", "words"), CASES.values(), ids=CASES)
def test_only_relieving_the_limit_helps_much(document, kind, words):
    first = simulate(document).jobs[0]
    assert first.limit.kind == kind and words in first.limit.sentence, first.limit
    assert sum(first.limit.shares.values()) == approx(1, abs=0.01)
    for each in RELIEFS:
        gain = 1 - simulate(relieved(document, each)).jobs[0].seconds / first.seconds
        assert gain <= first.limit.shares.get(each, 0) + 0.05, each
        assert (gain > 0.3) == (each == kind), (each, gain)


@pytest.mark.parametrize("name", [name for name in CASES if "skipped" in name])
def test_skipping_keeps_the_shares(name):
    document = CASES[name][0]
    shares, exact = (run(document).jobs[0].limit.shares for run in (simulate, exactly))
    for kind in {*shares, *exact}:
        assert shares.get(kind, 0) == approx(exact.get(kind, 0), abs=0.02)


def test_the_shares_are_those_of_the_critical_path():
    """Rank 0 computes for 30 µs, and sends for 70. The others wait, and count for nothing."""
    send = {"kind": "pairs", "destinations": [1, 1, 2], "bytes": 70_000}
    limit = simulate(on(line(2, 4), job(range(3), phases(pause(30), send)))).jobs[0].limit
    assert limit.shares == {"adapters": 0.7, "computation": 0.3}
    assert (
        str(limit) == "Limited by the nodes' adapters (70% of its time); then by computation (30%)."
    )


def test_a_trace_hands_its_time_on_from_operation_to_operation(tmp_path):
    (tmp_path / "job.goal").write_text(
        "num_ranks 2\n"
        "rank 0 {\na: calc 20000\nb: send 70000b to 1 tag 0\nb requires a\n}\n"
        "rank 1 {\nc: calc 50000\na: recv 70000b from 0 tag 0\nb: calc 10000\nb requires a\n}\n"
    )
    workload = {"kind": "goal", "file": str(tmp_path / "job.goal")}
    limit = simulate(on(line(2, 4), job([0, 1], workload))).jobs[0].limit
    assert limit.shares == {"adapters": 0.7, "computation": 0.3}


def test_a_cable_that_is_left_behind_is_not_blamed():
    """Both share a cable for 20 µs, and then the longer has it alone for 80."""
    long, short = simulate(on(line(2, 2), stream(0, 2, 90), stream(1, 3, 10))).jobs
    assert long.limit.shares == {"adapters": 0.8, "cables": 0.2}
    assert short.limit.links == ["switch 0 <-> switch 1"]


def test_a_short_job_that_starts_late_has_its_cable_named():
    late = stream(1, 3, 10, start=10_000_000)
    limit = simulate(on(line(2, 2), late, stream(0, 2, load=1))).jobs[0].limit
    assert str(limit) == "Limited by one cable (100% of its time): switch 0 <-> switch 1."


def test_an_endless_job_has_a_limit_only_if_it_is_saturated():
    def limit(load, *targets):
        pairs = {"kind": "pairs", "destinations": [*targets, 2, 3], "load": load}
        return simulate(on(line(2, 2), job(range(4), pairs), window=WINDOW)).jobs[0].limit

    assert limit(0.4, 2, 3) is None
    assert str(limit(0.9, 2, 3)).endswith("(100% of its shortfall): switch 0 <-> switch 1.")


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_both_models_see_what_is_plain(model):
    def limit(*workloads):
        return simulate(on(line(2, 2), job([0, 2], phases(*workloads)), model=model)).jobs[0].limit

    send = {"kind": "pairs", "destinations": [1, 1], "bytes": 100_000}
    assert limit(send).kind == "adapters"
    assert limit(pause(10_000), send).kind == "computation"


def test_packets_name_no_limit_that_they_cannot_prove():
    result = simulate(on(line(2, 2), stream(0, 2, 90), stream(1, 3, 90), model="packet"))
    assert [each.limit for each in result.jobs] == [None, None]
    assert "limit" not in result.to_dict()["jobs"][0]


def test_compare_gives_the_limits_of_the_best_and_of_row():
    comparison = compare(
        topology=grid(4, 4),
        ranks=16,
        workload=PAIRWISE,
        routing="min",
        strategies=["row", "random-switch", "full-spread"],
        noise_load=0,
        seeds=1,
    )
    best, baseline = comparison.limits
    assert best.startswith(f"{comparison.best}: Limited by ")
    assert baseline.startswith("row: Limited by different cables in turn")
    assert " ".join(baseline.split()) in " ".join(repr(comparison).split())
    assert comparison.to_dict()["strategies"][0]["limit"]["sentence"] in best
