"""The choice of model, refusals, and runs that are large."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from flow.runs import US, job, line, microseconds, on, on_one_switch, planned, stream
from flow.test_routings import UGAL
from pytest import approx
from workloads.test_pytorch import nccl, request, trace

from hxalloc import InputError, SimulationError, simulate
from hxalloc._models.flow import driver

GRID = {"sides": [2, 2], "concentration": 2}
IN_BYTES, IN_PACKETS = ({"kind": "shift", **size} for size in ({"bytes": 9000}, {"packets": 9}))
ROUTER = {"router": {"speedup": 1}}


def shifts(*workloads, **keys):
    jobs = [{"strategy": "row", "ranks": 4, "workload": workload} for workload in workloads]
    return on(GRID, *jobs, **{"model": "auto"} | keys)


@pytest.mark.parametrize(
    ("document", "model"),
    [
        (shifts(IN_PACKETS), "packet"),
        (shifts(IN_PACKETS, packet_budget=1), "packet"),
        (shifts(IN_PACKETS, model="flow"), "flow"),
        (shifts(IN_BYTES), "flow"),
        (shifts(IN_PACKETS, IN_BYTES), "flow"),
        (shifts(IN_BYTES, model="Packet"), "packet"),
        (shifts(IN_BYTES, exact=True, packet_budget=1), "packet"),
        (shifts(IN_BYTES, **ROUTER, packet_budget=36), "packet"),
        (shifts(IN_BYTES, **ROUTER, packet_budget=35), "flow"),
        (shifts(IN_BYTES, router={"max_deroutes": 1}), "packet"),
        (shifts(IN_BYTES, IN_BYTES, fabric_partitioning=True), "packet"),
        (shifts(IN_BYTES, routing=UGAL), "packet"),
        (shifts(IN_BYTES, routing=UGAL, packet_budget=1), "flow"),
    ],
)
def test_the_choice_of_model(document, model):
    assert planned(document).model == model


def test_a_result_says_what_was_left_out(tmp_path):
    document = shifts(IN_BYTES, IN_BYTES, **ROUTER, fabric_partitioning=True, packet_budget=1)
    (remark,) = simulate(document, trace=tmp_path / "trace.csv").remarks
    assert "[router]'s speedup and fabric partitioning and the trace of packets" in remark
    assert not (tmp_path / "trace.csv").exists()
    assert simulate(document, exact=True).model == "packet"
    assert simulate(shifts(IN_BYTES)).remarks == []


def test_a_trace_takes_the_packet_model(tmp_path):
    assert simulate(shifts(IN_BYTES), trace=tmp_path / "trace.csv").model == "packet"
    with pytest.raises(InputError, match="a trace follows packets"):
        simulate(shifts(IN_BYTES, model="flow"), trace=tmp_path / "trace.csv")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (shifts(IN_BYTES, model="flows"), "model.*did you mean 'flow'"),
        (shifts(IN_BYTES, model="flow", exact=True), "drop one of the two"),
        (shifts(IN_BYTES, routing="d-mod-k"), "routing.*d-mod-k"),
        (shifts(IN_BYTES, hardware={"host": "nccl"}), "hardware.host.*gpu"),
        (shifts(IN_BYTES, hardware={"latency_ns": -1}), "hardware.latency_ns"),
        (shifts({"kind": "all-gather", "bytes": 1, "algorithm": "bruck"}), "algorithm.*ring"),
        (shifts({"kind": "all-reduce", "bytes": 1, "algorithm": "unpaced"}), "algorithm.*tree"),
        (
            shifts({"kind": "all-reduce", "bytes": 1, "algorithm": "ring", "order": "mirrored"}),
            "order",
        ),
        (shifts(IN_BYTES | {"algorithm": "ring"}), "algorithm"),
    ],
)
def test_bad_keys(document, message):
    with pytest.raises(InputError, match=message):
        simulate(document)


def test_too_many_messages_at_once_are_refused_before_the_run():
    everyone = job(range(6400), {"kind": "all-to-all", "algorithm": "at-once", "bytes": 1})
    with pytest.raises(InputError, match=r"40,953,600 messages at once.*pairwise"):
        planned(on({"sides": [20, 20], "concentration": 16}, everyone))


@pytest.mark.parametrize("model", ["flow", "packet"])
@pytest.mark.parametrize("noise", [[], [stream(0, 4, load=0.5)]])
def test_a_rank_that_waits_in_vain_is_named(model, noise):
    def short(pattern, rng):
        pattern.send(0, 2, bytes=2000)
        pattern.receive(2, 0, bytes=5000)

    document = on(line(2, 4), *noise, job([1, 2, 5], short, name="short"), model=model)
    with pytest.raises(SimulationError, match=r"'short' .* rank 2 waits for 3 more .* rank 0,"):
        simulate(document)


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_a_schedule_that_waits_in_a_circle_names_its_line(model, tmp_path):
    block = "rank {} {{\ncalc 5\na: recv 1b from {peer}\nb: send 1b to {peer}\nb requires a\n}}\n"
    path = tmp_path / "circle.goal"
    path.write_text(f"num_ranks 2\n{block.format(0, peer=1)}{block.format(1, peer=0)}")
    document = on(line(2, 2), stream(0, 2, 1), job([1, 3], {"kind": "goal", "file": path}))
    with pytest.raises(InputError, match=r"circle\.goal: line 4: .*rank 0"):
        simulate(document | {"model": model})


def test_collectives_that_wait_for_each_other_name_their_recording(tmp_path):
    """Its two ranks call two communicators in opposite orders."""
    for rank, groups in enumerate(["ab", "ba"]):
        calls = [request(**{"Process Group Name": group}) for group in groups]
        events = [nccl(at + 1, at + 2, at, call) for at, call in enumerate(calls)]
        (tmp_path / f"{rank}.json").write_text(trace(events, rank))
    recorded = job([1, 3], {"kind": "pytorch", "file": tmp_path})
    with pytest.raises(InputError, match=f"{tmp_path.name}.*every other rank waits"):
        simulate(on(line(2, 2), stream(0, 2, 1), recorded))


def test_more_messages_than_the_engine_first_holds():
    workload = {"kind": "all-to-all", "algorithm": "at-once", "bytes": 1000}
    assert microseconds(simulate(on_one_switch(workload, 150))) == approx([149])


def test_more_unread_messages_than_it_first_holds():
    def hoard(pattern, rng):
        pattern.send([0] * 20_000, 1, bytes=1000)
        pattern.compute(1, seconds=1)
        pattern.receive(1, 0, bytes=20_000_000)

    (result,) = simulate(on_one_switch(hoard, 2)).jobs
    assert (result.seconds, result.wait_seconds) == (approx(1), approx([20_000 * US, 0]))


@pytest.mark.parametrize("routing", ["ecmp", "dor", "omni-war"])
@pytest.mark.parametrize("algorithm", ["pairwise", "at-once"])
def test_more_routes_than_it_first_holds(routing, algorithm):
    """Every two of 100 switches have a cable of their own."""
    everyone = job(range(100), {"kind": "all-to-all", "algorithm": algorithm, "bytes": 9000})
    result = simulate(on({"sides": [100], "concentration": 1}, everyone, routing=routing))
    assert (microseconds(result), result.mean_hops) == (approx([99 * 9]), approx(1))


def test_work_does_not_grow_with_the_size_of_messages(monkeypatch):
    works, summarize = [], driver.summarize

    def watching(plan, world, *others):
        works.append(world.clock["work"][0])
        return summarize(plan, world, *others)

    monkeypatch.setattr(driver, "summarize", watching)
    small, large = (
        simulate(on(GRID, job(range(8), {"kind": "all-to-all", "bytes": size}), routing="omni-war"))
        for size in (1 << 16, 1 << 46)
    )
    assert large.seconds == approx(small.seconds * (1 << 30))
    assert works[0] == works[1] > 0


def test_a_flow_run_does_without_the_packet_engine():
    program = (
        f"import sys, hxalloc; print(hxalloc.simulate({shifts(IN_BYTES)}).model, *sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    model, *modules = done.stdout.split()
    assert model == "flow"
    assert "hxalloc._models.flow.engine.loop" in modules
    assert not [name for name in modules if "packet.engine" in name]


def test_the_engine_stays_within_its_arrays():
    folder = Path(__file__).parent
    chosen = "first_holds or leeway or (moves_its_bytes and hyperx-omni) or skipped_loop"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, folder]
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
