"""Skipping the middle of loops must change little, and make their length cost nothing."""

import numpy as np
import pytest
from flow.runs import US, exactly, job, line, microseconds, on, pause, phases, stream
from pytest import approx
from workloads.test_pytorch import nccl, request, trace

from hxalloc import SimulationError, simulate
from hxalloc._models.flow import driver

GRID = {"sides": [4, 4], "concentration": 2}
MANY = 10**9
ALL_REDUCE = {"kind": "all-reduce", "bytes": 40_000}
RING = ALL_REDUCE | {"algorithm": "ring", "bytes": 1 << 20}
NOISE = {"strategy": "rest", "workload": {"kind": "uniform", "load": 0.6}}


def halo(rounds, **keys):
    return {"kind": "stencil", "bytes": 20_000, "wait": True, "rounds": rounds, **keys}


def relay(rounds):
    return {"kind": "pipeline", "bytes": 3000, "rounds": rounds}


def anywhere(ranks, workload, **keys):
    return {"strategy": "random-endpoint", "ranks": ranks, "workload": workload, **keys}


@pytest.fixture
def leaps(monkeypatch):
    """Those of the latest run."""
    made, summarize = [], driver.summarize

    def watching(plan, world, skips):
        made[:] = skips.made
        return summarize(plan, world, skips)

    monkeypatch.setattr(driver, "summarize", watching)
    return made


LOOPS = {
    "a training step": [anywhere(13, phases(ALL_REDUCE, pause(5), rounds=900))],
    "a stencil": [anywhere(32, halo(400))],
    "a ring": [anywhere(128, RING | {"bytes": 1 << 24}, ranks_per_node=4)],
    "rings in a loop": [anywhere(32, phases(RING, pause(10), rounds=150))],
    "loops in a loop": [anywhere(9, phases(halo(40), ALL_REDUCE, rounds=90))],
    "long loops in a short one": [anywhere(9, phases(halo(500), pause(1000), rounds=3))],
    "groups": [anywhere(16, phases(phases(ALL_REDUCE, rounds=2000, group_size=4), ALL_REDUCE))],
    "a pipeline": [anywhere(8, relay(3000))],
    "two jobs": [anywhere(16, halo(900)), anywhere(16, phases(ALL_REDUCE, rounds=900))],
    "a late job": [anywhere(16, halo(900)), anywhere(16, halo(900), start="30 ms")],
    "a job that sleeps": [anywhere(16, halo(900)), anywhere(16, phases(pause(30_000), halo(900)))],
    "a long message": [anywhere(16, halo(900)), anywhere(16, {"kind": "shift", "bytes": "9 MB"})],
    "noise": [anywhere(16, halo(400)), NOISE],
}


def assert_close(result, exact):
    for ours, theirs in zip(result.jobs, exact.jobs, strict=True):
        assert ours.seconds == approx(theirs.seconds, rel=0.03)
        if ours.finished:
            lives = np.add(ours.compute_seconds, ours.wait_seconds)
            assert lives.max() == approx(theirs.seconds, rel=0.03)
        assert ours.packets == approx(theirs.packets, rel=0.03)
        assert ours.compute_seconds == approx(theirs.compute_seconds)
    assert result.links.by_job == approx(exact.links.by_job, abs=0.03)
    shapes = [np.cumsum(each.timeline.accepted_load) for each in (result, exact)]
    quarters = [
        [shape[len(shape) * part // 4] / len(shape) for part in (1, 2, 3)] for shape in shapes
    ]
    assert quarters[0] == approx(quarters[1], rel=0.07)


@pytest.mark.parametrize("name", LOOPS)
def test_a_skipped_loop_gives_what_the_whole_one_does(name, leaps):
    document = on(GRID, *LOOPS[name], hardware={"host": "mpi"})
    exact, result = exactly(document), simulate(document, links=True)
    assert sum(leap.seconds for leap in leaps) > 0.1 * result.seconds
    assert_close(result, exact)


def test_stages_that_run_ahead_keep_their_own_pace():
    document = on(GRID, anywhere(8, relay(2000), ranks_per_node=2), hardware={"host": "mpi"})
    assert_close(simulate(document, links=True), exactly(document))


@pytest.mark.parametrize("names", [("allreduce", "allgather"), ("allgather", "allreduce")])
def test_a_recorded_ring_is_skipped_like_any_other(names, leaps, tmp_path):
    """Three laps of 127 messages of 20 MB, all of it on the adapters."""
    calls = [
        nccl(at + 1, at + 2, at, request(name, 2560, range(128))) for at, name in enumerate(names)
    ]
    (tmp_path / "rank.json").write_text(trace(calls, ranks=128))
    recorded = job(range(128), {"kind": "pytorch", "file": tmp_path / "rank.json"})
    (result,) = simulate(on(line(2, 128), recorded, hardware={"host": "gpu"})).jobs
    assert sum(leap.seconds for leap in leaps) > 0.7 * result.seconds
    assert result.seconds == approx(3 * 127 * 0.02, rel=1e-3)
    assert (result.packets, result.limit.shares) == (128 * 3 * 127 * 20_000, {"adapters": 1})


def swaps(rounds):
    """10 us a round, if its cable is free."""
    return job([0, 2], halo(rounds, bytes=10_000))


@pytest.mark.parametrize("kilobytes", range(100, 3000, 145))
def test_a_pace_from_before_another_job_ended_is_not_kept(kilobytes):
    """Whenever it ends, the other job has taken the cable for its own bytes and no longer."""
    result = simulate(on(line(2, 2), swaps(MANY), stream(1, 3, kilobytes)))
    assert result.seconds == approx((10 * MANY + kilobytes) * US, rel=0.01)


def test_a_job_that_starts_in_the_middle_meets_the_loop():
    result = simulate(on(line(2, 2), swaps(MANY), stream(1, 3, 1000, start="5000 s")))
    assert microseconds(result) == approx([10 * MANY + 1000, 2000], rel=1e-4)


def test_a_billion_rounds_of_a_billion():
    """Each outer round is a pause and 10 us for each inner one."""
    (result,) = simulate(
        on(line(2, 2), job([0, 2], phases(halo(MANY, bytes=10_000), pause(4e9), rounds=MANY)))
    ).jobs
    assert result.seconds == approx(MANY * 14_000, rel=1e-3)
    assert result.compute_seconds == approx([MANY * 4000] * 2)
    assert result.packets == approx(MANY * MANY * 20, rel=0.02)


def test_a_billion_rings():
    ring = phases(RING | {"bytes": 320_000}, rounds=MANY)
    assert microseconds(simulate(on(line(2, 32), job(range(32), ring)))) == approx([MANY * 62 * 10])


def test_groups_keep_their_own_paces():
    """Two pairs share a cable, and the third is within a switch."""
    pairs = job([0, 4, 1, 5, 2, 3], halo(MANY, bytes=10_000, group_size=2))
    (result,) = simulate(on(line(2, 4), pairs)).jobs
    assert np.divide(result.wait_seconds, MANY * US) == approx([20] * 4 + [10] * 2, rel=1e-3)


@pytest.mark.parametrize(("endpoints", "expected"), [([0] * 6, 0), ([0, 0, 0, 1, 1, 1], 10)])
def test_loops_that_take_no_time(endpoints, expected):
    """Only a pair that lies on two nodes takes any."""
    pairs = job(endpoints, halo(MANY, bytes=10_000, group_size=2), ranks_per_node=6)
    assert microseconds(simulate(on(line(2, 2), pairs))) == approx([expected * MANY])


def test_a_loop_whose_messages_are_read_after_it_loses_none():
    workload = phases(halo(3000, bytes=10_000, wait=False), pause(5))
    result = simulate(on(line(2, 2), job([0, 2], workload)))
    assert (microseconds(result), result.packets) == (approx([30_005]), 60_000)


def test_a_loop_that_receives_more_than_is_sent_still_stops():
    def greedy(pattern, rng):
        with pattern.repeat(3000):
            pattern.send(0, 1, bytes=2000)
            pattern.receive(1, 0, bytes=3000)

    with pytest.raises(SimulationError, match="rank 1 waits for 3 more"):
        simulate(on(line(2, 2), job([0, 2], greedy)))
