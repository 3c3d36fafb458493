"""Memory and set-up follow what a run uses, and what cannot fit is refused beforehand."""

import operator
import tracemalloc

import numpy as np
import pytest
from simulation.scenarios import scenario

import hxalloc
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario

ALL_TO_ALL = {"kind": "all-to-all"}
ALL_REDUCE = {"kind": "all-reduce", "packets": 1 << 20}
MANY_VCS = {
    "virtual_channels": 256,
    "max_deroutes": 128,
    "link_delay": 10000,
    "packet_flits": 1,
    "input_buffer_packets": 1024,
}


def peak_bytes(action):
    """NumPy reports what it reserves, touched or not."""
    for penalty in (0, 10**6):  # compiling either engine would be far slower while traced
        hxalloc.simulate(scenario(ALL_TO_ALL, (2,), 1, router={"deroute_penalty": penalty}))
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "document",
    [scenario(ALL_TO_ALL, (1000,), 1, 4), scenario(ALL_TO_ALL, (16, 16), 16, 4, router=MANY_VCS)],
)
def test_four_ranks_on_an_odd_machine(document):
    results = []
    assert peak_bytes(lambda: results.append(hxalloc.simulate(document))) < 1e9
    assert results[0].packets == 12


def test_a_pattern_past_the_limit_is_refused_before_it_is_built():
    phases = {"kind": "phases", "phases": [{"kind": "stencil", "neighborhood": "moore"}] * 8}

    def run():
        with pytest.raises(hxalloc.InputError, match="limit of 20,000,000 steps"):
            hxalloc.simulate(scenario(phases, (32, 32, 16), 16))

    assert peak_bytes(run) < 1e8


def test_an_all_reduce_is_one_step_a_rank():
    phases = {"kind": "phases", "phases": [ALL_REDUCE] * 2}
    keys = {"routing": "dor", "router": {"virtual_channels": 1}, "window": {"measure": 20}}
    document = scenario(phases, (32, 32, 16), 16, **keys)
    results = []
    assert peak_bytes(lambda: results.append(hxalloc.simulate(document, threads=1))) < 1e9
    assert results[0].cycles == 20


def test_a_pattern_too_large_to_analyse_is_refused_by_its_key():
    stencil = {"kind": "stencil", "dimensions": 4, "neighborhood": "moore"}
    document = scenario(stencil, (8, 8), 8, 1 << 19)
    document["jobs"][0]["ranks_per_node"] = 1024
    with pytest.raises(hxalloc.InputError, match=r"jobs\[0\].workload: .* 20,000,000 steps"):
        hxalloc.analyze(document)


def test_replicas_share_their_steps_unless_those_are_drawn():
    def steps(workload):
        document = scenario(workload, ranks=32)
        document["jobs"][0]["replicas"] = 2
        return [job.script.steps for job in plan_scenario(Scenario.parse(document)).jobs]

    assert operator.is_(*steps(ALL_REDUCE))
    for kind in ("permutation", "switch-permutation", "involution"):
        drawn = {"kind": kind, "packets": 1}
        assert not np.array_equal(*steps(drawn))
        assert not np.array_equal(*steps({"kind": "phases", "phases": [ALL_REDUCE, drawn]}))


def test_a_run_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr("hxalloc._support.memory._available", lambda: 1e9)
    with pytest.raises(hxalloc.InputError, match=r"needs about 2.0 GB of memory, and 1.0 GB are"):
        hxalloc.simulate(scenario(ALL_TO_ALL, (32, 32, 32), 32, 4))


def test_replicas_follow_one_order_around_the_jobs_before_them():
    jobs = [{"endpoints": [1, 2, 6]}, {"strategy": "row", "ranks": 2, "replicas": 2}]
    jobs += [{"endpoints": [7]}, {"strategy": "row", "ranks": 2}]
    analysis = hxalloc.analyze({"topology": {"sides": [4], "concentration": 4}, "jobs": jobs})
    assert [job.endpoints for job in analysis.jobs[1:]] == [[0, 3], [4, 5], [7], [8, 9]]


@pytest.mark.parametrize(
    "own, limits",
    [
        ("0::/job/step", {"job/memory.max": "100000000", "job/step/memory.max": "max"}),
        ("4:memory:/job/step\n3:cpu:/", {"memory/job/memory.limit_in_bytes": "100000000"}),
        ("4:memory:/docker/f00", {"memory/memory.limit_in_bytes": "100000000"}),
    ],
)
def test_the_limit_of_a_slurm_job_or_a_container_counts(own, limits, tmp_path, monkeypatch):
    for name, text in {"own": own, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr("hxalloc._support.memory._OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("hxalloc._support.memory._GROUPS", tmp_path)
    with pytest.raises(hxalloc.InputError, match=r"needs about 2.0 GB of memory, and 0.[01] GB"):
        hxalloc.simulate(scenario(ALL_TO_ALL, (32, 32, 32), 32, 4))


def test_a_run_of_days_says_so_before_it_starts(capsys):
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hxalloc.simulate(scenario(ALL_TO_ALL | {"rounds": 10**9}, (8, 8), 8, 64), progress=stop)
    # 64 × 63 × 10⁹ packets of three hops, at ten million a second.
    assert 'may take 14 days. To shorten it, use model = "flow"' in capsys.readouterr().err
