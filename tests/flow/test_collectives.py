"""Collectives: their times by hand, and that their messages can do what they are for."""

from collections import Counter

import numpy as np
import pytest
from flow.runs import US, job, line, microseconds, on, on_one_switch, pause, phases, stream
from pytest import approx

from hxalloc import simulate
from hxalloc._workloads.collectives import ALGORITHMS, exchanges_of
from hxalloc._workloads.exchanges import Rule, partner

V = 240
# For 8 ranks and for 6: the kB that the longest chain of messages carries, and its steps.
CHAINS = {
    ("all-to-all", "pairwise"): [(7 * V, 7), (5 * V, 5)],
    ("all-to-all", "batched"): [(7 * V, 1), (5 * V, 1)],
    ("all-to-all", "at-once"): [(7 * V, 1), (5 * V, 1)],
    ("all-to-all", "bruck"): [(3 * 4 * V, 3), ((3 + 2 + 2) * V, 3)],
    ("all-reduce", "recursive-doubling"): [(3 * V, 3), (4 * V, 1 + 2 + 1)],
    ("all-reduce", "rabenseifner"): [(2 * V * 7 / 8, 6), (2 * V + 2 * V * 3 / 4, 1 + 4 + 1)],
    ("all-reduce", "ring"): [(14 * V / 8, 14), (10 * V / 6, 10)],
    ("all-reduce", "tree"): [(6 * V, 6), (6 * V, 6)],
    **{
        (kind, algorithm): [(7 * V / 8, steps[0]), (5 * V / 6, steps[1])]
        for kind in ("all-gather", "reduce-scatter")
        for algorithm, steps in (("ring", (7, 5)), ("recursive-doubling", (3, 3)))
    },
    ("broadcast", "tree"): [(3 * V, 3), (3 * V, 3)],
    ("broadcast", "scatter-doubling"): [(14 * V / 8, 6), (10 * V / 6, 6)],
    ("broadcast", "scatter-ring"): [(14 * V / 8, 3 + 7), (10 * V / 6, 3 + 5)],
    ("broadcast", "ring"): [(7 * V / 8, 7), (5 * V / 6, 5)],
}
EVERY = [(kind, algorithm) for kind in ALGORITHMS for algorithm in ALGORITHMS[kind]]
STEP_OF_1_US = {"link_delay_ns": 500}


@pytest.mark.parametrize(("kind", "algorithm"), EVERY)
@pytest.mark.parametrize("ranks", [8, 6])
def test_every_algorithm_on_an_ideal_host(kind, algorithm, ranks):
    workload = {"kind": kind, "algorithm": algorithm, "bytes": 1000 * V}
    kilobytes, steps = CHAINS[kind, algorithm][ranks == 6]
    document = on_one_switch(workload, ranks, hardware=STEP_OF_1_US)
    assert microseconds(simulate(document)) == approx([kilobytes + steps])
    # Packets lose some to their handshakes, and to queues where several senders meet.
    in_packets = simulate(document | {"model": "packet"}).seconds / US
    assert kilobytes + steps <= in_packets <= 1.1 * (kilobytes + 5 * steps)


def test_a_batch_is_32_messages():
    workload = {"kind": "all-to-all", "algorithm": "batched", "bytes": 10_000}
    result = simulate(on_one_switch(workload, 70, hardware=STEP_OF_1_US))
    assert microseconds(result) == approx([69 * 10 + 3])


def test_a_stencil_that_waits_is_one_step_a_round():
    workload = {"kind": "stencil", "bytes": 10_000, "periodic": True, "wait": True, "rounds": 3}
    result = simulate(on_one_switch(workload, 9, hardware=STEP_OF_1_US))
    assert microseconds(result) == approx([3 * (4 * 10 + 1)])


# The host


def late_receiver(size):
    """Of three ranks, the last does not pause. It hands its vector to the first."""
    return phases(
        pause(100, group_size=2), {"kind": "all-reduce", "algorithm": "rabenseifner", "bytes": size}
    )


@pytest.mark.parametrize("model", ["flow", "packet"])
@pytest.mark.parametrize(("eager_bytes", "expected"), [(40_000, 100 + 80), (0, 100 + 120)])
def test_only_an_eager_message_goes_before_its_receiver_is_there(model, eager_bytes, expected):
    """After the pause come the hand-over, unless it has gone ahead, two halves and the return."""
    hardware = {"eager_bytes": eager_bytes}
    result = simulate(on_one_switch(late_receiver(40_000), 3, hardware=hardware, model=model))
    assert microseconds(result) == approx([expected], rel=1e-6 if model == "flow" else 0.04)


HOST = {
    "message_overhead_ns": 2000,
    "latency_ns": 3000,
    "eager_bytes": 20_000,
    "copy_gbps": 16,
    "handshake_ns": 7000,
    "sum_gbps": 32,
    "launch_ns": 11_000,
}


@pytest.mark.parametrize("model", ["flow", "packet"])
@pytest.mark.parametrize(
    ("kilobytes", "expected"), [(10, 10 + 2 + 3 + 10 / 2), (100, 100 + 2 + 3 + 20 / 2 + 7)]
)
def test_what_hosts_add_to_one_message(model, kilobytes, expected):
    """The wire, overhead, latency, the copy of up to `eager_bytes`, and beyond that a handshake."""
    message = phases(stream(0, 1, kilobytes)["workload"])
    result = simulate(on_one_switch(message, 2, hardware=HOST, model=model))
    assert microseconds(result) == approx([expected], abs=1e-6 if model == "flow" else 0.2)


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_a_reduction_is_launched_once_and_sums_what_it_receives(model):
    workload = {"kind": "all-reduce", "algorithm": "recursive-doubling", "bytes": 10_000}
    result = simulate(on_one_switch(workload, 4, hardware=HOST, model=model))
    assert microseconds(result) == approx([11 + 2 * (20 + 10 / 4)], rel=0.01)


def test_the_messages_of_a_step_start_a_gap_apart():
    """The last of 7 starts after 6 gaps, and takes its overhead and 1 us of wire."""
    workload = {"kind": "all-to-all", "algorithm": "at-once", "bytes": 1000}
    result = simulate(on_one_switch(workload, 8, hardware={"message_overhead_ns": 2000}))
    assert microseconds(result) == approx([6 * 2 + 2 + 1])


def test_the_papers_collectives_sum_nothing():
    ring = job(range(4), {"kind": "ring-all-reduce", "packets": 40})
    result = simulate(on(line(2, 4), ring, stream(4, 5, 1), hardware={"sum_gbps": 1}))
    assert microseconds(result)[0] == approx(6 * 10)


def test_ranks_of_a_node_share_its_adapter_and_copy_among_themselves():
    """In a shift by 1 one message of each node leaves it; by 4, all four do."""
    hardware = {"node_gbps": 2, "node_latency_ns": 3000}
    for offset, expected in ((1, 4 * 10 + 3), (4, 4 * 10)):
        shift = job([0, 1], {"kind": "shift", "offset": offset, "bytes": 10_000}, ranks=8)
        result = simulate(on(line(2, 1), shift | {"ranks_per_node": 4}, hardware=hardware))
        assert (microseconds(result), result.packets) == (approx([expected]), 20 * offset)


# What the messages carry

SIZES = [2, 3, 4, 5, 6, 7, 8, 11, 13, 16, 33, 35]
BLOCK = 12


def steps_of(exchanges, ranks):
    """Each message of each exchange, with its (sender, receiver) pairs. Both ends must agree."""
    for exchange in exchanges:
        for message in range(exchange.messages):
            to, back = (
                partner(exchange._asdict(), message, np.arange(ranks), ranks, way).tolist()
                for way in (True, False)
            )
            pairs = [(rank, peer) for rank, peer in enumerate(to) if peer >= 0]
            assert set(pairs) == {(peer, rank) for rank, peer in enumerate(back) if peer >= 0}
            yield exchange, pairs


def assert_gathers(steps, ranks, backwards=False):
    """A message is just the blocks that its receiver lacks. Backwards, it is a reduce-scatter."""
    held = [{rank} for rank in range(ranks)]
    for exchange, pairs in list(steps)[:: -1 if backwards else 1]:
        before = [set(each) for each in held]
        for sender, receiver in (pair[:: -1 if backwards else 1] for pair in pairs):
            assert len(before[sender] - before[receiver]) * BLOCK == exchange.bytes
            held[receiver] |= before[sender]
        assert exchange.sums == backwards
    assert held == [set(range(ranks))] * ranks


@pytest.mark.parametrize("kind", ["all-gather", "reduce-scatter"])
@pytest.mark.parametrize("ranks", SIZES)
def test_every_block_is_gathered_or_summed_once(kind, ranks):
    for algorithm in ALGORITHMS[kind]:
        steps = steps_of(exchanges_of(kind, algorithm, ranks, ranks * BLOCK), ranks)
        assert_gathers(steps, ranks, backwards=kind == "reduce-scatter")


@pytest.mark.parametrize("algorithm", ALGORITHMS["all-to-all"])
@pytest.mark.parametrize("ranks", SIZES)
def test_an_all_to_all_brings_every_block_home(algorithm, ranks):
    places = {(source, target): source for source in range(ranks) for target in range(ranks)}
    for exchange, pairs in steps_of(exchanges_of("all-to-all", algorithm, ranks, BLOCK), ranks):
        to = dict(pairs)
        moving = [
            block
            for block, place in places.items()
            if (
                (block[1] - place) % ranks & exchange.distance
                if algorithm == "bruck"
                else block == (place, to[place])
            )
        ]
        assert Counter(places[block] for block in moving) == dict.fromkeys(
            to, exchange.bytes / BLOCK
        )
        places |= {block: to[places[block]] for block in moving}
    assert all(place == target for (_, target), place in places.items())


@pytest.mark.parametrize("algorithm", ALGORITHMS["all-reduce"])
@pytest.mark.parametrize("ranks", SIZES)
def test_an_all_reduce_gives_every_rank_each_term_once(algorithm, ranks):
    parts = ranks if algorithm == "ring" else 1 << ranks.bit_length() - 1
    steps = list(steps_of(exchanges_of("all-reduce", algorithm, ranks, parts * BLOCK), ranks))
    in_parts = [step for step in steps if step[0].bytes < parts * BLOCK]
    if algorithm in ("ring", "rabenseifner"):
        assert_gathers(in_parts[: len(in_parts) // 2], parts, backwards=True)
        assert_gathers(in_parts[len(in_parts) // 2 :], parts)
    else:
        assert not in_parts
    if algorithm != "ring":
        terms = np.eye(ranks, dtype=int)
        for exchange, pairs in steps:
            senders, receivers = np.transpose(pairs)
            terms[receivers] = terms[senders] + terms[receivers] * exchange.sums
        assert (terms == 1).all()


@pytest.mark.parametrize("algorithm", ["tree", "scatter-doubling", "scatter-ring"])
@pytest.mark.parametrize("ranks", SIZES)
def test_a_broadcast_reaches_every_rank(algorithm, ranks):
    steps = list(steps_of(exchanges_of("broadcast", algorithm, ranks, ranks * BLOCK), ranks))
    reached = [0]
    for exchange, pairs in (step for step in steps if step[0].rule == Rule.DOWN):
        assert {sender for sender, _ in pairs} <= set(reached)
        reached += [receiver for _, receiver in pairs]
        subtree = max(min(exchange.distance, ranks - receiver) for _, receiver in pairs)
        assert exchange.bytes == BLOCK * (ranks if algorithm == "tree" else subtree)
    assert sorted(reached) == list(range(ranks))
    if algorithm != "tree":
        assert_gathers((step for step in steps if step[0].rule != Rule.DOWN), ranks)
