"""Bytes and seconds, and ranks that share a node."""

import pytest
from simulation.scenarios import scenario
from workloads.jobs import application

import hxalloc
from hxalloc._support.units import parse_bytes, parse_seconds, size_text, time_text
from hxalloc._workloads.sizes import KERNELS, sized_workload


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("512", 512),
        ("64b", 64),
        (" 64KiB ", 65536),
        ("64 kib", 65536),
        ("64\u00a0kB", 64_000),
        ("1.5 GB", 1_500_000_000),
        (".5 MiB", 524_288),
        ("1_000 bytes", 1000),
        ("1e3 TB", 10**15),
    ],
)
def test_sizes(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize("text", ["", "KiB", "-1 KiB", "64 K", "1,5 MB", "1 000", "8 Gb", "2 ms"])
def test_what_is_not_plainly_a_size_is_refused(text):
    with pytest.raises(hxalloc.InputError, match="write"):
        parse_bytes(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("2", 2), ("2 s", 2), ("1.5ms", 1.5e-3), ("3 us", 3e-6), ("3 µs", 3e-6), ("40 NS", 4e-8)],
)
def test_times(text, seconds):
    assert parse_seconds(text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("size", "text"), [(0, "0 B"), (1023, "1,023 B"), (1536, "1.5 KiB"), (2**44, "16 TiB")]
)
def test_sizes_are_written_in_a_unit_that_suits_them(size, text):
    assert size_text(size) == text


def test_times_are_written_in_a_unit_that_suits_them():
    assert [time_text(each) for each in (5e-8, 0.0123, 61)] == ["0.05 µs", "12.30 ms", "61.00 s"]


def one_message(size):
    return {"kind": "pairs", "destinations": [1, 1], "bytes": size}


@pytest.mark.parametrize(("size", "packets"), [(0, 1), (1, 1), (256, 1), (257, 2), ("1 KiB", 4)])
def test_a_message_is_whole_packets_and_at_least_one(size, packets):
    result = hxalloc.simulate(application(one_message(size), ranks=2))
    assert (result.packets, result.cycles) == (packets, 16 * packets + 2)
    assert result.seconds == result.jobs[0].seconds == pytest.approx(result.cycles * 1e-9)


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_by_default_links_carry_200_gigabits(model):
    document = scenario(one_message("25 MB"), ranks=2, hardware={"host": "ideal"}, model=model)
    result = hxalloc.simulate(document)
    assert result.seconds == pytest.approx(1e-3, rel=1e-3)


def test_a_scenario_in_packets_and_cycles_has_no_seconds():
    printed = hxalloc.simulate(scenario({"kind": "all-to-all"}, ranks=2)).to_dict()
    assert not {"seconds", "coarsening", "wait_seconds"} & {*printed, *printed["jobs"][0]}


def test_the_link_delay_in_nanoseconds():
    document = application(one_message(1), {"link_delay_ns": 30}, ranks=2)
    assert hxalloc.simulate(document).cycles == 16 + 2 * 30


def test_buffers_too_small_for_the_link_delay_get_a_remark():
    document = application(one_message(1), {"link_delay_ns": 1000}, ranks=2)
    assert hxalloc.simulate(document).remarks == []  # unless it is given, the buffer is made to fit
    document["router"] = {"input_buffer_packets": 8}
    assert "raise input_buffer_packets" in hxalloc.simulate(document).remarks[0]


def test_the_overhead_is_paid_for_each_message_not_each_packet():
    workload = {"kind": "all-to-all", "bytes": 512}
    document = application(workload, {"message_overhead_ns": 100}, ranks=4)
    assert hxalloc.simulate(document).cycles == 3 * (100 + 32) + 2


@pytest.mark.parametrize(("overhead", "cycles"), [(0, 0), (25, 30 * 25), (0.1, 3)])
def test_a_message_within_a_node_costs_only_the_overhead(overhead, cycles):
    workload = {"kind": "all-to-all", "bytes": "1 MiB", "rounds": 10}
    document = application(workload, {"message_overhead_ns": overhead}, ranks=4, ranks_per_node=4)
    result = hxalloc.simulate(document)
    assert (result.packets, result.cycles) == (0, cycles)


def test_the_ranks_of_a_node_share_its_link():
    workload = {"kind": "shift", "offset": 3, "packets": 10}
    (job,) = hxalloc.simulate(application(workload, ranks=6, ranks_per_node=3)).jobs
    assert (job.cycles, job.packets) == (3 * 10 * 16 + 2, 60)
    assert (job.ranks, job.endpoints, job.rank_endpoints) == (6, [0, 1], [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("load", [0.2, 0.5])
def test_the_ranks_of_a_node_share_its_load(load):
    workload = {"kind": "shift", "offset": 4, "load": load}
    document = application(workload, ranks=16, ranks_per_node=4) | {"window": {"measure": 40_000}}
    (job,) = hxalloc.simulate(document).jobs
    assert (job.accepted_load, job.saturated) == (pytest.approx(load, abs=0.02), False)


def test_a_users_pattern_in_bytes_and_seconds():
    def request_and_reply(pattern, rng):
        pattern.send(0, 1, bytes="1 KiB")
        pattern.receive(1, 0, bytes=1024)
        pattern.compute(1, seconds=2e-6)
        pattern.send(1, 0, bytes=8)
        pattern.receive(0, 1, bytes=8)

    (job,) = hxalloc.simulate(application(request_and_reply, ranks=2)).jobs
    assert job.cycles == 66 + 2000 + 18
    assert job.compute_seconds == pytest.approx([0, 2e-6])
    assert job.wait_seconds == pytest.approx([2084e-9, (66 + 16) * 1e-9])
    assert job.wait_share == pytest.approx(2166 / 4166)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda pattern: pattern.send(0, 1, 2, bytes=8), "either `packets` or `bytes`"),
        (lambda pattern: pattern.send(0, 1, bytes=-8), "bytes must be a whole number"),
        (lambda pattern: pattern.compute(0), "either `cycles` or `seconds`"),
        (lambda pattern: pattern.compute(0, seconds=float("nan")), "seconds must be 0 or more"),
    ],
)
def test_a_bad_step_is_refused(step, message):
    with pytest.raises(hxalloc.InputError, match=message):
        step(hxalloc.Pattern(2))


@pytest.mark.parametrize("kernel", sorted({*KERNELS} - {"switch-permutation"}))
def test_one_rank_in_bytes_takes_no_seconds(kernel):
    job = {"endpoints": [0], "workload": sized_workload(kernel, 1, 0, "1 MiB")}
    result = hxalloc.simulate({"topology": {"sides": [2], "concentration": 1}, "jobs": [job]})
    assert (result.model, result.seconds) == ("flow", 0)
