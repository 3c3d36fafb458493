"""What `compare` says of a whole program."""

import json
from dataclasses import replace

import pytest

import hxalloc
from hxalloc._studies.candidates import Makespan

# A byte takes a nanosecond, between nodes or within one.
IDEAL = {"host": "ideal", "link_gbps": 8, "node_gbps": 8}
US = 1e-6


@pytest.fixture
def relay(tmp_path):
    """Rank 1 waits 60 µs for rank 0 to compute, then for so many bytes, and computes for 20 µs."""

    def written(size):
        first = f"a: calc 60000\nb: send {size}b to 1\nb requires a"
        second = f"a: recv {size}b from 0\nb: calc 20000\nb requires a"
        path = tmp_path / f"{size}.goal"
        path.write_text(f"num_ranks 2\nrank 0 {{\n{first}\n}}\nrank 1 {{\n{second}\n}}\n")
        return {"topology": "3x3", "workload": path, "hardware": IDEAL}

    return written


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_waiting_for_a_slower_rank_is_not_waiting_for_the_network(relay, model):
    comparison = hxalloc.compare(**relay(20_000), noise_load=0, model=model, strategies="row")
    answer = comparison.answer
    assert (answer.seconds, answer.seconds_instant) == pytest.approx((100 * US, 80 * US), rel=0.02)
    assert answer.network_share == pytest.approx(0.2, abs=0.02) and answer.best is None
    assert comparison.rows[0].wait_share > 0.5


def test_copies_within_a_node_are_not_the_network(relay):
    answer = hxalloc.compare(**relay(20_000), ranks_per_node=2, noise_load=0).answer
    assert answer.seconds == answer.seconds_instant == pytest.approx(100 * US)


def test_slow_cables_and_a_real_host_take_no_time_either(relay):
    options = relay(20_000) | {"hardware": {"link_gbps": 1, "ping_pong": [[8, 1e-4]]}}
    answer = hxalloc.compare(**options, noise_load=0, strategies="full-spread").answer
    assert answer.seconds_instant == pytest.approx(80 * US) and answer.network_share > 0.7


def test_a_network_that_hardly_matters_is_the_answer_at_once(relay):
    comparison = hxalloc.compare(**relay(800))
    assert " ".join(str(comparison).split()).startswith(
        "The network hardly matters. Placed by row, the program runs for 80.80 µs under noise, and "
        "spends 1.0% of that waiting for the network (alone: 80.80 µs and 1.0%). No choice of "
        "nodes can save more than that. 2 ranks of"
    )
    assert len(comparison.rows) == len(comparison.seeds) == 1 and "Best" not in comparison.verdict
    assert len(hxalloc.compare(**relay(800), strategies=["row", "diagonal"]).rows) == 2


def test_the_best_placement_saves_a_share_of_the_whole(cli, tmp_path):
    steps = [{"kind": "compute", "seconds": 0.001}, {"kind": "shift", "bytes": 250_000}]
    (tmp_path / "job.json").write_text(json.dumps({"kind": "phases", "phases": steps}))
    flags = "--topology 4x4 --ranks 16 --routing dor --host ideal --link-gbps 8 --noise-load 0"
    more = "--workload job.json --json --report page.html --perfetto trace.json"
    printed = json.loads(cli("compare", *flags.split(), *more.split(), cwd=tmp_path).stdout)
    # On a row, the four nodes of a switch share one cable.
    assert printed["answer"]["text"] == (
        "Placed by row, the program runs for 2.00 ms, and spends 50.0% of that waiting for the "
        "network. The best placement, full-spread, saves 37.5% of the whole (750.00 µs)."
    )
    assert printed["answer"]["saved_share"] == pytest.approx(0.375)
    page = (tmp_path / "page.html").read_text()
    assert printed["answer"]["text"] in page and page.count('alt="ranks over time"') == 2
    last = json.loads((tmp_path / "trace.json").read_text())["traceEvents"][-1]
    assert last["ts"] + last["dur"] == pytest.approx(1250)


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ((0.9999,) * 3, "None of the other placements saves as much as 0.1%."),
        (
            (0.99, 0.99, 0.99),
            "diagonal, saves 1.0% of the whole (10.00 ms), which counts as a tie.",
        ),
        ((0.7, 0.9, 1.1), "saves 10.0% of the whole (100.00 ms), if more seeds bear it out."),
    ],
)
def test_a_saving_that_is_small_or_unsure_is_called_so(relay, times, words):
    real = hxalloc.compare(**relay(20_000), noise_load=0, strategies=["row", "diagonal"])
    runs = {"row": (1.0,) * 3, "diagonal": times}
    rows = [replace(row, alone=Makespan((), runs[row.strategy])) for row in real.rows]
    comparison = replace(real, rows=rows, seeds_matter=True)
    assert str(replace(comparison, rows=comparison.ranked()).answer).endswith(words)


def test_a_job_without_computation_has_no_answer():
    comparison = hxalloc.compare("2x2", ranks=4, bytes=1000, strategies="row", noise_load=0)
    assert comparison.answer is None and "answer" not in comparison.to_dict()
