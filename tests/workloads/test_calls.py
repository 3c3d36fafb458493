"""Ranks' calls, timed on a network whose times can be worked out by hand."""

from pathlib import Path

import pytest

from hxalloc import InputError, simulate
from hxalloc._workloads.recorded.calls import Calls
from hxalloc._workloads.schema import Ordered

MB = 1_000_000  # a millisecond on a link


def seconds(write, ranks=2, **keys):
    calls = Calls(Path("program"), ranks)
    for rank in range(ranks):
        calls.begin(rank)
        write(calls, rank)
    program = calls.program()

    class Written(Ordered):
        @property
        def recording(self):
            return program

    scenario = {
        "topology": {"sides": [2, 2], "concentration": 8},
        "hardware": {"host": "ideal", "link_gbps": 8},
        "jobs": [{"strategy": "row", "workload": Written(kind="mpi", file="program")}],
    }
    return simulate(scenario | keys).jobs[0].seconds


@pytest.mark.parametrize(("overlaps", "expected"), [(True, 0.003), (False, 0.004)])
@pytest.mark.parametrize("is_collective", [True, False])
def test_only_a_wait_holds_a_rank(overlaps, expected, is_collective):
    def write(calls, rank):
        if is_collective:
            started = calls.collective("all-reduce", calls.group((0, 1)), MB)
        else:
            started = calls.receive(0) if rank else calls.send(1, MB)
        calls.wait(*[started] * (not overlaps))
        calls.compute(0.003)
        calls.wait(started)

    assert seconds(write) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("size", "expected"), [(MB, 0.006), (8, 0.003)])
def test_a_long_message_waits_for_its_receiver(size, expected):
    def write(calls, rank):
        calls.compute(0.003 * rank)
        calls.wait(calls.receive(0) if rank else calls.send(1, size))
        calls.compute(0.002 * (1 - rank))

    assert seconds(write) == pytest.approx(expected, rel=0.01)


def test_a_program_that_relied_on_buffers_ends():
    def write(calls, rank):
        calls.wait(calls.send(1 - rank, MB))
        calls.wait(calls.receive(1 - rank))

    assert seconds(write) == pytest.approx(0.001, rel=0.01)


@pytest.mark.parametrize(
    ("kind", "megabytes"),
    [("barrier", 0), ("gather", 3), ("scatter", 3), ("reduce", 6), ("scan", 8), ("broadcast", 8)],
)
def test_collectives_on_groups_side_by_side(kind, megabytes):
    def write(calls, rank):
        calls.compute(0.001)
        calls.wait(calls.collective("barrier", calls.group((rank,)), 0))
        for root in (1, 3):
            calls.wait(calls.collective(kind, calls.group(range(rank % 2, 8, 2)), 4 * MB, root))
            calls.wait(calls.collective("barrier", calls.group(range(8)), 0))

    assert seconds(write, 8) == pytest.approx(0.001 + 0.002 * megabytes, rel=0.02)


def test_what_cannot_be_timed_is_refused():
    with pytest.raises(InputError, match="rank 0 receives more from rank 1"):
        seconds(lambda calls, rank: calls.receive(1 - rank))
    with pytest.raises(InputError, match="rank 1 and its group disagree"):
        seconds(lambda calls, rank: rank or calls.collective("barrier", calls.group((0, 1)), 0))
    with pytest.raises(InputError, match='model = "flow"'):
        seconds(lambda calls, rank: calls.compute(1), model="packet")
