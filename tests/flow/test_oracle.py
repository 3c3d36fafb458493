"""The flow engine against its naive reference, on scenarios drawn at random."""

from contextlib import suppress
from itertools import product
from random import Random

import numpy as np
import pytest
from flow.runs import exactly, line, on, phases, planned, stream
from network.fabrics import KINDS, build, random_topology
from simulation.applications import random_schedule

import hxalloc
from hxalloc._models.flow import reference
from hxalloc._network.machine import Machine
from hxalloc._workloads.collectives import ALGORITHMS

HOSTS = [
    {"host": "ideal"},
    {"host": "mpi"},
    {"host": "mpi", "eager_bytes": 0, "link_delay_ns": 700},
    {"host": "gpu"},
    {"host": "mpi", "ping_pong": [[0, 2e-6], [4096, 7e-6], [1 << 20, 1.3e-3], [1 << 21, 2.5e-3]]},
]


def random_workload(random, ranks, folder, depth=0):
    size = {"bytes": random.choice([0, 77, 5003, 8192, 8193, 40_009, 300_007])}
    kind = random.choice(list(ALGORITHMS))
    rows = [[*random.choices(range(ranks), k=2), random.randrange(50_000)] for _ in range(9)]
    matrix = folder / f"{random.random()}.csv"
    matrix.write_text("".join(f"{a},{b},{c}\n" for a, b, c in [*rows, [0, ranks - 1, 700]]))
    collective = {"kind": kind, "algorithm": random.choice(list(ALGORITHMS[kind])), **size}
    groups = {"group_size": random.randint(2, max(ranks // 2, 2)), "group_stride": 1 + (ranks > 3)}
    choices = [
        *[collective, collective | groups] * 3,
        {"kind": random.choice(["all-reduce", "ring-all-reduce", "broadcast"]), "packets": 23},
        {"kind": "all-to-all", "algorithm": "unpaced", "rounds": 2, **size},
        {"kind": random.choice(["uniform", "permutation", "involution"]), **size},
        {"kind": "hotspot", "hotspots": [0, 1], "share": 0.5, **size},
        {"kind": "pipeline", "rounds": 3, **size},
        {"kind": "stencil", "rounds": 2, **size}
        | {key: random.random() < 0.6 for key in ("wait", "periodic")},
        {"kind": "matrix", "file": matrix},
    ]
    if depth or random.random() < 0.5:
        return random.choice(choices)
    parts = [random_workload(random, ranks, folder, 1) for _ in range(2)]
    return phases(*parts, {"kind": "compute", "seconds": "3.1 us", **groups}, rounds=2)


def as_built(random, topology):
    """With speeds for its cables and, where they divide the fabric, several adapters a node."""
    fabric = build(topology)
    classes = len(topology.get("sides") or topology.get("parents") or [1])
    speeds = [random.choice([3, 8, 20]) for _ in range(2 if "group_size" in topology else classes)]
    slow = [[*cable, 1.7] for cable in random.sample(fabric.cables.tolist(), 1)]
    topology = topology | {"cable_gbps": speeds, "slow_cables": slow}
    for adapters, rails in random.sample([*product([2, 3, 4], [False, True])], 6):
        table = topology | {"adapters": adapters, "rails": rails}
        with suppress(hxalloc.InputError):
            if len(Machine(build(table)).endpoints) > 3:
                return table
    return topology


def random_flows(seed, folder, routings=("dor", "ecmp"), *, is_uniform=True):
    random = Random(seed)
    kind = KINDS[seed % len(KINDS)]
    topology = random_topology(random, kind, 12)
    topology = topology if is_uniform else as_built(random, topology)
    free = min(len(Machine(build(topology)).endpoints), 14)
    jobs = []
    for _ in range(2):
        per_node, nodes = random.choice([1, 1, 2, 3]), random.randint(2, max(free // 3, 2))
        job = {"strategy": "random-endpoint", "ranks": nodes * per_node, "ranks_per_node": per_node}
        job["mapping"], job["start"] = random.choice(["linear", "random"]), random.choice([0, 37])
        jobs.append(job | {"workload": random_workload(random, job["ranks"], folder)})
    if seed % 5 == 0:
        schedule = random_schedule(seed, jobs[0]["ranks"], folder)
        jobs[seed % 2] = jobs[0] | {"workload": {"kind": "goal", "file": schedule}}
    if random.random() < 0.4:
        noise = {"kind": random.choice(["uniform", "permutation", "hotspot"])}
        jobs[1 - seed % 2]["workload"] = noise | {"load": random.choice([0.2, 0.7, 1.0])}
    window = {"warmup": random.choice([0, 101]), "measure": random.choice([333, 5001])}
    hardware = random.choice(HOSTS)
    if "adapters" in topology:  # of a message's parts that end at once, any may set the delay
        hardware = hardware | {"link_delay_ns": 0}
    return on(
        topology,
        *jobs,
        hardware=hardware,
        seed=seed,
        routing=random.choice([*routings, *["d-mod-k"] * (kind == "fat-tree")]),
        window=window if random.random() < 0.25 else None,
    )


def assert_matches_the_reference(document):
    plan, result = planned(document), exactly(document)
    expected, cycle = reference.FlowReference(plan).run(), plan.units.cycle_seconds
    near = {"rel": 1e-6, "abs": 1e-12}
    assert result.seconds == pytest.approx(expected.now, **near)
    running = {process.job for process in expected.processes}
    for index, job in enumerate(result.jobs):
        assert job.finished == (index not in running and job.offered_load is None)
        end, start = expected.job_ends[index] if job.finished else expected.now, job.start * cycle
        assert job.seconds == pytest.approx(max(end - start, 0), **near)
        if job.finished:
            lives = np.add(job.compute_seconds, job.wait_seconds)
            assert lives == pytest.approx(expected.rank_ends[plan.ranks_of(index)] - start, **near)
    cables = np.flatnonzero(plan.fabric.peers.ravel() >= 0)
    capacity = max(expected.now - plan.warmup * cycle, 0) * plan.wiring.speeds[cables, None]
    assert result.links.by_job * capacity == pytest.approx(
        expected.link_bytes[cables], rel=1e-6, abs=1e-2
    )
    return result


ON_PARALLEL_CABLES = [147, 187, 399]


@pytest.mark.parametrize("seed", [*range(120), *ON_PARALLEL_CABLES])
def test_random_scenarios(seed, tmp_path):
    document = random_flows(seed, tmp_path)
    exact = assert_matches_the_reference(document)
    for usual, job in zip(hxalloc.simulate(document).jobs, exact.jobs, strict=True):
        assert usual.seconds == pytest.approx(job.seconds, rel=0.03, abs=1e-12)


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_random_scenarios_with_adapters_and_speeds(seed, tmp_path):
    assert_matches_the_reference(random_flows(seed, tmp_path, is_uniform=False))


@pytest.mark.parametrize("seed", range(2000, 2030))
def test_random_training(seed):
    random = Random(seed)
    model = {"kind": "training", "parameters": 3e5, "layers": 5, "hidden": 64, "tflops": 1}
    model |= {"sequence": random.choice([8, 300]), "micro_batches": random.randint(1, 4)}
    model["sharding"] = random.choice(["none", "optimizer", "gradients", "full"])
    model["tensor"], model["data"], model["pipeline"] = random.choice(
        [(2, 2, 3), (1, 6, 2), (3, 4, 1), (1, 2, 5), (2, 4, 1)]
    )
    for traffic in ("tensor", "data", "expert"):
        model[f"{traffic}_overlap"] = random.choice([0, 0.37, 1])
    if seed % 2:
        model |= {"experts": 4, "active_experts": 2, "active_parameters": 2e5, "expert_parallel": 2}
    topology, hardware = {"sides": [3, 2], "concentration": 4}, random.choice(HOSTS)
    if seed % 3 == 0:
        topology, hardware = topology | {"adapters": 2}, {"host": "gpu", "link_delay_ns": 0}
    job = {"strategy": "random-endpoint", "ranks_per_node": random.randint(1, 2), "workload": model}
    assert_matches_the_reference(on(topology, job, hardware=hardware, seed=seed))


def test_the_reference_shares_a_link():
    """Both get half until the shorter has ended at 20 us. The longer then has 20 kB left."""
    run = reference.FlowReference(planned(on(line(2, 2), stream(0, 2, 10), stream(1, 3, 30)))).run()
    assert run.job_ends == pytest.approx([20e-6, 40e-6])
