"""Small traces in the form of PyTorch's profiler, with times worked out by hand.

They count milliseconds, and a link carries a megabyte in one. So two ranks all-reduce a megabyte in
a millisecond: half of it each way, twice.
"""

import gzip
import json
from itertools import count

import pytest

import hxalloc
from hxalloc._workloads.given import own_ranks, workload_table
from hxalloc._workloads.recorded.pytorch import read_profile

MAIN, NCCL = 7, 20
_numbers = count(1)


def event(category, name, start, end, **args):
    times = {"ts": 4e12 + 1000 * start, "dur": 1000 * (end - start)}
    return {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": 1, **times, "args": args}


def kernel(start, end, launch=0, name="gemm", stream=MAIN, **args):
    """A `launch` of None leaves the host's call out."""
    number = next(_numbers)
    ran = event("kernel", name, start, end, stream=stream, correlation=number, **args)
    if launch is None:
        return [ran]
    return [ran, event("cuda_runtime", "cudaLaunchKernel", launch, launch, correlation=number)]


def request(name="allreduce", megabytes=10, ranks=(0, 1), **more):
    elements = megabytes * 250_000
    return {
        "External id": next(_numbers),
        "Collective name": name,
        "In msg nelems": elements,
        "Out msg nelems": elements,
        "dtype": "Float",
        "Group size": len(ranks),
        "In split size": "[]",
        "Process Group Name": "0",
        "Process Group Ranks": str(list(ranks)),
    } | more


def nccl(start, end, launch, args=None, stream=NCCL):
    """NCCL's own stream waits for the caller's before the launch, and another for it after."""
    args = args or request()
    events = kernel(start, end, launch, "ncclDevKernel_Generic", stream, **args)
    if launch is not None:
        own = {"External id": args["External id"]}
        events.append(event("cpu_op", "record_param_comms", launch - 0.02, launch + 0.02, **args))
        for at in launch - 0.01, launch + 0.01:
            events.append(event("cuda_runtime", "cudaStreamWaitEvent", at, at, **own))
    return events


def wait(at):
    return [event("cuda_runtime", "cudaStreamWaitEvent", at, at)]


def trace(parts, rank=0, ranks=2, **about):
    about = {"backend": "nccl", "rank": rank, "world_size": ranks} | about
    events = [{"ph": "M", "name": "process_name"}, *(each for part in parts for each in part)]
    return json.dumps({"schemaVersion": 1, "distributedInfo": about, "traceEvents": events[::-1]})


@pytest.fixture
def write(tmp_path):
    """One rank's file, or the folder of several."""

    def written(*ranks, world=2, **about):
        for rank, parts in enumerate(ranks):
            text = trace(parts, rank, max(world, len(ranks)), **about)
            (tmp_path / f"host_{9 - rank}.pt.trace.json").write_text(text)
        return tmp_path if ranks[1:] else tmp_path / "host_9.pt.trace.json"

    return written


def scenario(path, gbps=8, **job):
    return {
        "topology": {"sides": [2], "concentration": 64},
        "hardware": {"host": "ideal", "link_gbps": gbps},
        "jobs": [{"strategy": "row", "workload": {"kind": "pytorch", "file": path}, **job}],
    }


def milliseconds(path, **keys):
    return pytest.approx(1000 * hxalloc.simulate(scenario(path, **keys)).jobs[0].seconds, abs=0.01)


def megabytes(path, **keys):
    return hxalloc.analyze(scenario(path, **keys)).jobs[0].node_bytes / 1e6


BLOCKING = [kernel(0, 5), nccl(5, 8, 1), wait(2), kernel(8, 12, 3)]
# The times when the all-reduce takes 10 ms, and when it takes none.
CASES = {
    "the recorded wait is replaced": (BLOCKING, 5 + 10 + 4, 5 + 4),
    "on the main stream it blocks": (
        [kernel(0, 5), nccl(5, 8, 1, stream=MAIN), kernel(8, 12, 3), wait(4)],
        5 + 10 + 4,
        5 + 4,
    ),
    "it overlaps until a call waits, however early it ended": (
        [
            kernel(0, 5),
            nccl(5, 6, 1),
            kernel(5, 7, 2),
            kernel(7, 13, 3),
            wait(4),
            kernel(13, 14, 5),
        ],
        5 + 10 + 1,
        14,
    ),
    "a call before a kernel that overlaps it waited for something else": (
        [kernel(0, 5), nccl(5, 8, 1), wait(2), kernel(5, 9, 3), kernel(9, 25, 4)],
        25,
        25,
    ),
    "those of one stream take turns, and start before the wait": (
        [
            *(kernel(0, 5), nccl(5, 25, 1), kernel(5, 7, 2), nccl(25, 45, 3), kernel(7, 10, 4)),
            *(wait(5), kernel(45, 46, 6)),
        ],
        5 + 10 + 10 + 1,
        10 + 1,
    ),
    "the host's own time stays": (
        [kernel(0, 5), nccl(6, 8, 6), wait(7), kernel(30, 31, 30)],
        31,
        31,
    ),
    "the host's wait does not": (
        [
            *(kernel(0, 5), nccl(5, 25, 1)),
            *([event("cuda_runtime", "cudaDeviceSynchronize", 2, 25)], kernel(28, 29, 28)),
        ],
        5 + 10 + 3 + 1,
        5 + 3 + 1,
    ),
    "the job ends with its last collective": ([kernel(0, 5), nccl(5, 8, 1)], 15, 5),
    "a side stream is not the computation": (
        [kernel(0, 5), nccl(5, 6, 1), wait(2), kernel(6, 7, 3, stream=9), kernel(5, 20, 4)],
        20,
        20,
    ),
    "kernels alone tell the waits too": (
        [kernel(0, 5, None), nccl(5, 8, None), kernel(5, 7, None), kernel(8, 12, None)],
        5 + 10 + 4,
        7 + 4,
    ),
}


@pytest.mark.parametrize(("parts", "slow", "fast"), CASES.values(), ids=CASES)
def test_computation_order_and_overlap_are_kept(write, parts, slow, fast):
    path = write(parts)
    assert (milliseconds(path), milliseconds(path, gbps=1e5)) == (slow, fast)


def test_a_rank_waits_for_a_slower_one(write):
    slower = [kernel(0, 7), nccl(7, 8, 1), wait(2), kernel(8, 9, 3)]
    assert milliseconds(write(BLOCKING, slower)) == 7 + 10 + 4


@pytest.mark.parametrize(
    ("args", "sent"),
    [
        (request(megabytes=8), 2 * 3 * 8),
        (request(megabytes=8, dtype="BFloat16"), 2 * 3 * 4),
        (request("_allgather_base", 8, **{"In msg nelems": 10**6}), 3 * 8),
        (request("reduce_scatter_tensor_coalesced", 8, **{"Out msg nelems": 10**6}), 3 * 8),
        (request("all_to_allv", 8), 3 * 8),
        (request("broadcast", 8), 3 * 8),
    ],
)
def test_one_trace_stands_for_any_number_of_ranks(write, args, sent):
    assert megabytes(write([kernel(0, 5), nccl(5, 8, 1, args)]), ranks=4) == sent


def test_each_collective_stays_in_its_group(write):
    def rank(number):
        return [kernel(0, 5), nccl(5, 8, 1, request(ranks=(number % 2, number % 2 + 2)))]

    path = write(*map(rank, range(4)))
    assert (milliseconds(path), megabytes(path)) == (15, 40)
    assert megabytes(path, ranks_per_node=2, mapping="cyclic") == 0


@pytest.mark.parametrize("listed", ["[]", "[0, 1, 2, ...]", "[0, 1, 2, ..., 39]"])
def test_a_list_of_ranks_may_be_cut(write, listed):
    args = request("all_gather", 40, range(40), **{"Process Group Ranks": listed})
    assert megabytes(write([nccl(0, 1, 0, args)], world=40)) == 39 * 40


def test_an_uneven_all_to_all_keeps_its_parts(write):
    def rank(total, rows):
        return [nccl(0, 1, 0, request("all_to_allv", total, **{"In split size": rows}))]

    path = write(rank(8, "[1, 3]"), rank(4, "[1, 3]"))
    assert (megabytes(path), milliseconds(path)) == (6 + 1, 6)


def test_stages_send_alone_or_in_a_batch(write):
    def batch(start, end, peer):
        asked = request("send", 2, Rank=peer), request("recv", 2, Rank=peer)
        events = [event("cpu_op", "record_param_comms", 4, 4, **args) for args in asked]
        return events + kernel(start, end, 5, "ncclDevKernel_SendRecv", NCCL)

    first = [kernel(0, 5), nccl(5, 6, 1, request("send", **{"Dst Rank": 1})), batch(6, 11, 1)]
    second = [nccl(0, 6, 0, request("recv", **{"Src Rank": 0})), wait(1), kernel(6, 10, 2)]
    path = write(first, [*second, batch(10, 11, 0)])
    assert (megabytes(path), milliseconds(path)) == (10 + 2 + 2, 5 + 10 + 4 + 2)


def test_a_request_counts_once_and_one_from_before_the_trace_not_at_all(write):
    args = request()
    early, split = kernel(0, 1, None, "ncclKernel", NCCL), [nccl(t, t + 1, 1, args) for t in (5, 6)]
    assert megabytes(write([early, kernel(0, 5), *split])) == 20


@pytest.mark.parametrize("name", ["rank0.json", "rank0.pt.trace.json.gz", "trace", "folder"])
def test_a_path_tells_its_kind(write, tmp_path, name):
    path, text = tmp_path / name, "\ufeff" + trace(BLOCKING)
    if name == "folder":
        (tmp_path / "config.json").write_text('{"layers": 2}')
        path = write(BLOCKING, BLOCKING)
    else:
        path.write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert workload_table(path, 2).kind == "pytorch"
    assert own_ranks(path) == (2 if name == "folder" else None)
    comparison = hxalloc.compare(workload=path, strategies=["row"], noise_load=0, host="ideal")
    assert comparison.rows[0].alone.seconds == pytest.approx(0.009 + 10e6 * 8 / 200e9, rel=1e-3)


UNSIZED = kernel(9, 10, 9, "ncclKernel", NCCL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (trace(BLOCKING)[:-20], "line 1: the JSON is broken or cut short"),
        (trace([kernel(0, 5)]), "this trace has no NCCL kernels"),
        (trace([kernel(0, 5)], backend="gloo"), "its back end is 'gloo'"),
        (trace([UNSIZED]), "its NCCL kernels have no sizes"),
        (trace([*BLOCKING, UNSIZED]), "1 of its NCCL kernels have no sizes"),
        (trace([UNSIZED, nccl(11, 12, 11)]), "1 of its NCCL kernels have no sizes"),
        (trace(BLOCKING).replace('"dtype"', '"type"'), "it lacks 'dtype'"),
        (trace(BLOCKING).replace("Float", "Quad"), "the size of its dtype 'Quad' is unknown"),
        (trace([kernel(0, float("nan"))]), "a value is wrong"),
        (trace(BLOCKING, rank=2), "rank 2 of 2 is impossible"),
        (trace(BLOCKING, ranks=4), "its all-reduce is not among all 4 ranks"),
        ("0,1,4096", "line 1: the JSON is broken"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_trace_is_refused_by_name(tmp_path, text, message):
    (path := tmp_path / "trace.json").write_text(text)
    with pytest.raises(hxalloc.InputError, match=rf"trace\.json: {message}"):
        hxalloc.simulate(scenario(path))


def test_a_job_past_the_limit_is_refused_at_once(write):
    profile = read_profile(write([nccl(at, at + 1, at) for at in range(5)]))
    with pytest.raises(hxalloc.InputError, match="past the limit of 10,000,000 operations"):
        profile.program(2**20)


def test_a_folder_holds_each_rank_once_and_the_same_steps(write, tmp_path):
    def refusal(**job):
        with pytest.raises(hxalloc.InputError) as error:
            hxalloc.simulate(scenario(tmp_path, **job))
        return str(error.value)

    write(BLOCKING)
    assert "it has no trace of rank 1" in refusal()
    write(BLOCKING, [*BLOCKING, nccl(20, 21, 20)])
    assert "disagree on a call of all-reduce" in refusal()
    write(BLOCKING, BLOCKING)
    assert "has 2 ranks, and the job 4" in refusal(ranks=4)
    (tmp_path / "later.json").write_text(trace(BLOCKING))
    assert "later.json: it is rank 0 of 2, which clashes with host_9" in refusal()
