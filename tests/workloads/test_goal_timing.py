"""Schedules whose times can be worked out by hand. A cycle is a nanosecond."""

import numpy as np
import pytest
from workloads.jobs import application

import hxalloc
from hxalloc._models.dependencies import _rivals
from hxalloc._workloads.steps import ANY


@pytest.fixture
def run(tmp_path):
    """Simulate one block for each rank, with a line for each statement between semicolons."""

    def simulate(*blocks, **keys):
        lines = [f"rank {rank} {{;{block};}}" for rank, block in enumerate(blocks)]
        path = tmp_path / "trace.goal"
        path.write_text(";".join([f"num_ranks {len(blocks)}", *lines]).replace(";", "\n"))
        return hxalloc.simulate(application({"kind": "goal", "file": path}, **keys)).jobs[0]

    return simulate


CASES = {
    "calcs on one cpu take turns": (["calc 100; calc 50"], 150),
    "calcs on two cpus overlap": (["calc 100; calc 50 cpu 1"], 100),
    "requires waits for the end": (["b: calc 50 cpu 1; a: calc 100; b requires a"], 150),
    "irequires waits for the start": (
        ["a: calc 30; b: calc 100; c: calc 200 cpu 1; b requires a; c irequires b"],
        230,
    ),
    "a send ends when it has left, received or not": (
        ["a: send 512b to 1; b: calc 100; b requires a", ""],
        32 + 100,
    ),
    "a receive ends with the whole message": (
        ["send 1024b to 1", "a: recv 1024b from 0; b: calc 100; b requires a"],
        66 + 100,
    ),
    "a send overlaps a calc": (["calc 500; send 1024b to 1", "recv 1024b from 0"], 500),
    "an early message is kept": (
        ["send 1b to 1", "a: calc 100; b: recv 1b from 0; c: calc 7; b requires a; c requires b"],
        107,
    ),
    "lines are not the order of execution": (
        ["recv 1b from 1; send 1b to 1", "a: send 1b to 0; b: recv 1b from 0; a requires b"],
        36,
    ),
    "a tag picks its message": (
        [
            "a: send 1b to 1 tag 1; b: send 1024b to 1 tag 2; b requires a",
            "a: recv 1024b from 0 tag 2; recv 1b from 0 tag 1; b: calc 100; b requires a",
        ],
        16 + 66 + 100,
    ),
    "equal tags match in the order sent": (
        [
            "a: send 1b to 1; b: send 1024b to 1; b requires a",
            "a: recv 1b from 0; recv 1024b from 0; b: calc 100; b requires a",
        ],
        18 + 100,
    ),
    "any source takes the first to come": (
        [
            "a: recv 1b from -1 tag -1; recv 1b from -1 tag -1; b: calc 900; b requires a",
            "a: calc 300; b: send 1b to 0 tag 4; b requires a",
            "a: calc 50; b: send 1b to 0 tag 5; b requires a",
        ],
        50 + 18 + 900,
    ),
}


@pytest.mark.parametrize(("blocks", "nanoseconds"), CASES.values(), ids=CASES)
def test_timing(run, blocks, nanoseconds):
    assert run(*blocks).seconds == pytest.approx(nanoseconds * 1e-9)


def test_a_wildcard_receive_searches_only_among_its_rivals():
    sends = [(1, 10), (2, 10), (1, 11), (3, 12), (3, 13), (4, 14)]
    receives = [(ANY, 11), (ANY, 10), (2, 10), (3, ANY), (4, 14)]
    sources, tags = np.transpose(sends + receives)
    sets, count = _rivals(np.zeros(11, int), sources, tags, np.arange(11) < 6)
    together = sorted(np.flatnonzero(sets == each).tolist() for each in range(count))
    assert together == [[0, 1, 7, 8], [2, 6], [3, 4, 9], [5, 10]]


RELAY = (
    "a: calc 100; b: send 512b to 1; b requires a",
    "a: recv 512b from 0; b: calc 40; c: calc 30 cpu 1; b requires a; c requires a",
)


def test_each_rank_has_its_time_in_computation_and_in_waiting(run):
    job = run(*RELAY)
    assert job.compute_seconds == pytest.approx([100e-9, 40e-9])
    assert job.wait_seconds == pytest.approx([32e-9, 134e-9])
    assert job.slowest_rank == 1


@pytest.mark.parametrize(("per_node", "transfer"), [(1, 34), (2, 0)])
def test_a_send_pays_the_overhead_even_within_a_node(run, per_node, transfer):
    job = run(*RELAY, hardware={"message_overhead_ns": 25}, ranks_per_node=per_node)
    assert job.cycles == 100 + 25 + transfer + 40


def test_calcs_shorter_than_a_cycle_add_up(run):
    job = run(";".join(["calc 3"] * 100), hardware={"link_gbps": 12.8})
    assert (job.cycles, job.seconds) == (30, pytest.approx(300e-9))


def test_ranks_that_wait_for_each_other_are_named_by_file_and_line(run):
    blocks = [f"a: recv 1b from {other}; b: send 1b to {other}; b requires a" for other in (1, 0)]
    with pytest.raises(hxalloc.InputError, match=r"trace\.goal: line 3: .* receive of rank 0"):
        run(*blocks)


def test_a_job_of_another_size_is_refused(run):
    with pytest.raises(hxalloc.InputError, match="has 2 ranks, and the job 3; drop `ranks`"):
        run(*RELAY, ranks=3)
