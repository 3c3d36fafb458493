import pytest
from host.outputs import MIB, NETWORK, SHARED_MEMORY, imb, nccl, osu

from hxalloc import InputError
from hxalloc._network.hardware import Hardware
from hxalloc._network.timings import (
    ALL_REDUCE,
    PING_PONG,
    peak_speed,
    read_benchmarks,
    read_timings,
)

TIMES = {8: 20.0, MIB: 120.0}
SENDRECV = nccl(TIMES, wrong=("0", "N/A"))
UNCHECKED = ("N/A", "N/A")
LOG = "node1:7:7 [0] NCCL INFO Launch mode Parallel\n"
MIXED = imb({8: 5.0}, "Allreduce", 8) + imb({8: 7.0}, "Bcast") + imb({8: 3.0}, "Allreduce")


def test_a_burst_is_not_the_links_speed():
    burst_then_100_mbps = [(2048, 20e-6), (MIB, MIB / 12.5e6), (2 * MIB, 2 * MIB / 12.5e6)]
    assert peak_speed(burst_then_100_mbps) == pytest.approx(12.5e6)


def microseconds(benchmark):
    return {size: round(time * 1e6, 6) for size, time in benchmark.points}


@pytest.mark.parametrize(
    "kind, text",
    [
        (PING_PONG, osu(TIMES)),
        (PING_PONG, osu(TIMES, more="  1.00  99.00  1000  Pass")),
        (PING_PONG, osu(TIMES).replace("MPI ", "MPI-CUDA ")),
        (PING_PONG, "\ufeff" + osu(TIMES).replace("\n", "\r\n")),
        (PING_PONG, osu(TIMES).replace("\n", "\n 0: ")),
        (PING_PONG, osu(TIMES).replace("\n", "\n[1,0]<stdout>:")),
        (PING_PONG, osu(TIMES) + "2097152      2"),
        (PING_PONG, osu(TIMES).replace(" ", "\xa0")),
        (PING_PONG, osu(TIMES) + osu({8: 55.0}, "Bandwidth")),
        (PING_PONG, osu({8: 19.0}) + osu(TIMES) + osu({8: 90.0})),
        (PING_PONG, imb(TIMES) + MIXED),
        (PING_PONG, imb(TIMES) + "  4194304 time-out.; Time limit is over\n"),
        (PING_PONG, SENDRECV),
        (PING_PONG, nccl(TIMES, labels="float", wrong=("0e+00", "N/A"))),
        (PING_PONG, nccl(TIMES, program="sendrecv_perf") + nccl({8: 1}, program="gather_perf")),
        (ALL_REDUCE, osu(TIMES, "Allreduce Latency", more="  1.00  99.00  1000")),
        (ALL_REDUCE, imb({0: 0.03} | TIMES, "Allreduce") + imb({8: 50.0}, "Allreduce", 4)),
        (ALL_REDUCE, nccl({0: 0.1} | TIMES, labels="float sum", wrong=("2e-07", "2e-07"))),
        (ALL_REDUCE, nccl(TIMES).replace("-1 ", f"-1{LOG} ", 1).replace("\n ", f"\n{LOG} ", 1)),
        (ALL_REDUCE, nccl(TIMES, wrong=UNCHECKED)),
    ],
)
def test_layouts(write, kind, text):
    assert microseconds(read_timings(write(text), kind)) == TIMES


@pytest.mark.parametrize(
    "key, text, words",
    [
        ("ping_pong", osu(TIMES, "Bandwidth"), "but: OSU MPI Bandwidth Test"),
        ("ping_pong", osu(TIMES, "Multi Latency"), "but: OSU MPI Multi Latency"),
        ("ping_pong", MIXED, "but: all-reduce of 8 ranks, Bcast, all-reduce of 2 ranks"),
        ("ping_pong", nccl(TIMES), "but: all-reduce of 2 GPUs on 2 nodes"),
        ("ping_pong", osu(SHARED_MEMORY), "but: ping-pong within one node"),
        ("ping_pong", osu({8: 2.0, MIB: 6.0}), "but: ping-pong within one node"),
        ("ping_pong", osu(TIMES).replace("20.00", "20,00", 1), "cannot read '8' and '20,00'"),
        ("ping_pong", osu({8: 0}), "cannot read '8' and '0.00'"),
        ("ping_pong", osu({}), "no table of times"),
        ("ping_pong", "8 1.5\n", "no table of times"),
        ("two_node_all_reduce", SENDRECV, "but: ping-pong of 2 GPUs"),
        ("two_node_all_reduce", nccl(TIMES, "aa"), "2 GPUs within one node"),
        ("two_node_all_reduce", nccl(TIMES, "aaaabbbb", 1.75), "of 8 GPUs on 2 nodes"),
        ("two_node_all_reduce", nccl(TIMES, bus=0.5), "another test"),
        ("two_node_all_reduce", nccl(TIMES, labels="float sum 0"), "another test"),
        ("two_node_all_reduce", osu(TIMES, "Non-blocking Allreduce Latency"), "Non-blocking"),
    ],
)
def test_a_wrong_file_is_refused(write, key, text, words):
    with pytest.raises(InputError, match=f"^{key}: .*run.txt: .*{words}"):
        Hardware.parse({key: "run.txt"}, write(text).parent)


def test_a_test_of_nccl_that_its_columns_do_not_tell_goes_by_the_files_name(write):
    text = nccl(TIMES, wrong=UNCHECKED)
    assert read_benchmarks(write(text, "sendrecv.out"))[0].kind == PING_PONG
    with pytest.raises(InputError, match="in the file's name"):
        read_benchmarks(write(text))


def test_the_launch_is_taken_out_of_sendrecv(write):
    hardware = Hardware(ping_pong=write(nccl({4: 23.0} | TIMES, program="sendrecv_perf")))
    assert (hardware.host, hardware.launch_ns) == ("gpu", 20_000 - 2700)
    assert hardware.ping_pong == ((4, 2.7e-6), (8, 2.7e-6), (MIB, 102.7e-6))


def test_a_ping_pong_tells_the_link_unless_it_is_given(write):
    path = write(osu(NETWORK))
    assert Hardware(ping_pong=path).link_gbps == 100
    assert Hardware(ping_pong=path, link_gbps=50).link_gbps == 50
    assert Hardware(ping_pong=[[8, 1e-6]]).link_gbps == 200
