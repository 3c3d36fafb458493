"""Times are in microseconds. At 200 Gb/s a link carries 25,000 bytes in one."""

import numpy as np
import pytest
from host.outputs import MIB, NETWORK
from pytest import approx

import hxalloc
from hxalloc._models.host import Host
from hxalloc._network.hardware import Hardware
from hxalloc._workloads.collectives import algorithm_for, exchanges_of


def host(**keys):
    for key in {"ping_pong", "two_node_all_reduce"} & keys.keys():
        keys[key] = [[size, time / 1e6] for size, time in keys[key].items()]
    return Host(Hardware(**keys))


def at(function, *sizes):
    return (np.array(function(np.array(sizes, float))) * 1e6).tolist()


def test_mpi():
    # 5,000 bytes are copied in 1 µs. A long message has 8,192 copied, and a handshake of 3.
    gap, latency = at(host().costs, 0, 5000, 250_000)
    assert latency == approx([1.25, 2.25, 5.8884])
    assert gap == approx([0.5, 0.9, 0.5 + 0.4 * 4.6384])
    assert at(host().one_way, 0, 250_000) == approx([1.51, 16.1484])
    assert at(host().summing, 0, 4000) == approx([0, 1])
    assert at(host().one_way_within, 0, 5000) == approx([0.4, 1.4])


def test_a_short_hop_of_gpu_is_nccls():
    assert at(host(host="gpu").one_way, 0, 25_000) == approx([2.7, 3.7])


@pytest.mark.parametrize(("measured_on", "asked"), [(None, "gpu"), ("mpi", "GPU"), ("gpu", "mpi")])
def test_another_kind_of_host_does_not_sum_as_the_measured_one(measured_on, asked):
    def seconds(host, **hardware):
        job = {"strategy": "row", "ranks": 2, "workload": {"kind": "all-reduce", "bytes": MIB}}
        hardware["host"] = measured_on
        document = {"topology": {"sides": [2]}, "hardware": hardware, "jobs": [job]}
        return hxalloc.simulate(document, host=host).seconds

    slow = {"two_node_all_reduce": [[MIB, 0.01]]}
    assert seconds(asked, **slow) == seconds(asked)
    assert seconds(measured_on, **slow) == approx(0.01, rel=0.01)


def test_ideal_costs_only_the_wire():
    ideal = host(host="ideal")
    assert at(ideal.one_way, 0, 25_000) == approx([0, 1])
    assert at(ideal.summing, MIB) == at(ideal.one_way_within, MIB) == [0]


def test_keys_override_the_preset():
    own = host(message_overhead_ns=100, link_delay_ns=0, eager_bytes=0, sum_gbps=8)
    assert at(own.one_way, 0, 25_000) == approx([0.85, 0.85 + 3 + 1])
    assert at(own.summing, 1000) == approx([1])


def test_a_ping_pong_is_reproduced_interpolated_and_extended():
    measured = host(ping_pong=NETWORK, link_gbps=200)
    assert at(measured.one_way, *NETWORK, 512, 4 * MIB) == approx([*NETWORK.values(), 1.5, 405])
    assert measured.efficiency == approx(MIB / 100 / 25_000)
    assert at(measured.costs, 0)[0] == approx([0.4])


def test_keys_override_a_ping_pong():
    own = host(ping_pong=NETWORK, message_overhead_ns=240, latency_ns=1500)
    assert at(own.one_way, 0, MIB) == approx([2, 106])
    assert at(own.costs, 0)[0] == approx([0.24])


def test_a_slower_link_keeps_the_measured_latency():
    assert at(host(ping_pong=NETWORK, link_gbps=8).one_way, MIB) == approx([5 + MIB / 1000])


def test_a_ping_pong_that_slows_at_its_end_is_reproduced():
    times = {0: 1.0, MIB: 100.0, 2 * MIB: 400.0}
    assert at(host(ping_pong=times).one_way, *times) == approx([*times.values()], rel=0.01)


def test_close_sizes_do_not_make_a_bandwidth_of_noise():
    measured = host(ping_pong={0: 1.0, 2 * MIB: 200.9, 2 * MIB + 9999: 201.0})
    assert measured.measured_speed == approx((2 * MIB + 9999) / 200e-6)


def test_past_a_short_ping_pong_the_preset_takes_over():
    short = host(ping_pong={0: 1.0, 4096: 3.0})
    assert short.efficiency == 1
    assert at(short.one_way, 4096 + 25_000) == approx([3 + 4096 / 5000 + 3 + 1])


def test_one_point():
    assert at(host(ping_pong={8: 2.0}).one_way, 0, 8) == approx([2, 2], rel=1e-3)
    assert at(host(ping_pong={MIB: 100.0}).one_way, 0, MIB) == approx([1.51, 100], rel=0.01)


def test_summing_is_what_an_all_reduce_takes_beyond_its_messages():
    # 1 KiB is one exchange, of 2 µs. 2 MiB are two of 1 MiB, of 105 µs, and one half is summed.
    measured = host(ping_pong=NETWORK, two_node_all_reduce={1024: 2.5, 2 * MIB: 510.0})
    assert at(measured.summing, 0, 1024, MIB, 3 * MIB) == approx([0, 0.5, 300, 900])


def test_a_long_all_reduce_does_not_make_short_ones_slow():
    # Summing 1 MiB takes the 300 µs that two messages of 105 leave.
    measured = host(ping_pong=NETWORK, two_node_all_reduce={2 * MIB: 510.0})
    assert at(measured.summing, 1024, MIB) == approx([300 / 1024, 300])


def test_a_short_all_reduce_does_not_tell_the_speed_of_summing():
    measured = host(ping_pong=NETWORK, two_node_all_reduce={1024: 2.5})
    assert at(measured.summing, 1024 + 4_000_000) == approx([0.5 + 1000])


@pytest.mark.parametrize(
    "library, kind, ranks, last, short, long",
    [
        ("mpi", "all-to-all", 8, 256, "bruck", "batched"),
        ("mpi", "all-to-all", 7, 32768, "batched", "pairwise"),
        ("mpi", "all-reduce", 64, 2048, "recursive-doubling", "rabenseifner"),
        ("mpi", "all-reduce", 3000, 8191, "recursive-doubling", "rabenseifner"),
        ("mpi", "all-gather", 64, 524287, "recursive-doubling", "ring"),
        ("mpi", "all-gather", 48, 81919, "recursive-doubling", "ring"),
        ("mpi", "reduce-scatter", 48, 524287, "recursive-doubling", "ring"),
        ("mpi", "broadcast", 8, 12288, "tree", "scatter-doubling"),
        ("mpi", "broadcast", 8, 524288, "scatter-doubling", "scatter-ring"),
        ("mpi", "broadcast", 9, 12288, "tree", "scatter-ring"),
        ("mpi", "broadcast", 7, 524288, "tree", "tree"),
        ("gpu", "all-reduce", 2, 8, "ring", "ring"),
        ("gpu", "all-reduce", 64, 350_000, "tree", "rabenseifner"),
        # The ring's 4 more steps of 350,000 bytes, against the tree's 1 / 0.92 - 7 / 8 more bytes.
        ("gpu", "all-reduce", 8, 6_605_128, "rabenseifner", "ring"),
        ("gpu", "broadcast", 64, 12288, "ring", "ring"),
        ("gpu", "all-to-all", 64, 256, "batched", "batched"),
    ],
)
def test_thresholds(library, kind, ranks, last, short, long):
    assert [algorithm_for(kind, size, ranks, library) for size in (last, last + 1)] == [short, long]


@pytest.mark.parametrize(
    "library, kind, vectors",
    [("gpu", "all-reduce", 2), ("gpu", "broadcast", 1), ("mpi", "broadcast", 2)],
)
@pytest.mark.parametrize("ranks", [64, 96, 2048])
def test_a_long_vector_takes_no_longer_on_the_wire_with_more_ranks(library, kind, vectors, ranks):
    size = 1 << 30
    steps = exchanges_of(kind, algorithm_for(kind, size, ranks, library), ranks, size)
    assert sum(step.bytes * step.messages for step in steps) == approx(vectors * size, rel=0.02)
