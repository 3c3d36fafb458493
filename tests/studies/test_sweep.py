from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest

from hxalloc import HyperX, InputError
from hxalloc._studies.sweep import expand
from hxalloc._workloads.sizes import sized_workload

NOISE = {"strategy": "rest", "workload": {"kind": "permutation", "load": 1.0}}


def scenarios(document, **vary):
    return [point.scenario for point in expand(document, Path(), vary).points]


def labels(document, key, values):
    return expand(document, Path(), {key: values}).axes[0].labels


@pytest.mark.parametrize(
    ("key", "values", "read"),
    [
        ("strategy", ["row", "diagonal"], lambda s: s.jobs[0].strategy),
        ("routing", ["min", "dor"], lambda s: s.routing),
        ("ranks", [8, 32], lambda s: s.jobs[0].ranks),
        ("Replicas", [1, 2], lambda s: s.jobs[0].replicas),
        ("packets", [3, 4], lambda s: s.jobs[0].workload.packets),
        ("load", [0.1, 0.2], lambda s: s.jobs[1].workload.load),
        ("jobs[0].workload.load", [0.1, 0.2], lambda s: s.jobs[0].workload.load),
        ("jobs.1.workload.kind", ["uniform", "involution"], lambda s: s.jobs[1].workload.kind),
        ("workload", ["involution", "permutation"], lambda s: s.jobs[0].workload.kind),
        ("VCs", [4, 8], lambda s: s.router.virtual_channels),
        ("router.link-delay", [2, 3], lambda s: s.router.link_delay),
        ("topology", [(4, 4), (3, 3, 3)], lambda s: s.topology.sides),
        ("topology", [HyperX([4, 4], 2), HyperX([8], 4)], lambda s: s.topology.build()),
        ("concentration", [2, 3], lambda s: s.topology.concentration),
        ("measure", [100, 200], lambda s: s.window.measure),
        ("fabric_partitioning", [False, True], lambda s: s.fabric_partitioning),
        ("seeds", [5, 9], lambda s: s.seed),
    ],
)
def test_any_key_can_vary(scenario, key, values, read):
    scenario["jobs"].append(NOISE)
    before = deepcopy(scenario)
    assert [read(each) for each in scenarios(scenario, **{key: values})] == values
    assert scenario == before


def test_every_combination_runs_with_the_seed_innermost(scenario):
    scenario["Vary"] = {"seeds": 2, "router": {"speedup": [1, 2]}, "ranks": [1]}
    found = scenarios(scenario, ranks=np.array([4, 8]))
    assert [(s.router.speedup, s.jobs[0].ranks, s.seed) for s in found] == [
        (speedup, ranks, seed) for speedup in (1, 2) for ranks in (4, 8) for seed in (1, 2)
    ]


def test_an_inner_key_applies_to_each_value_of_an_outer_one(scenario):
    tables = [{"kind": "uniform"}, {"kind": "involution", "packets": 3}]
    found = [s.jobs[0].workload for s in scenarios(scenario, load=[0.5], workload=tables)]
    assert [(w.kind, w.load, w.packets) for w in found] == [
        ("uniform", 0.5, None),
        ("involution", 0.5, None),
    ]


def test_named_workloads_are_sized_for_each_number_of_ranks(scenario):
    scenario["packets_per_rank"] = 64
    found = scenarios(scenario, workload=["all-to-all", "stencil-moore"], ranks=[8, 32])
    assert [each.jobs[0].workload.rounds for each in found] == [8, 2, 8, 8]


@pytest.mark.parametrize("endpoints", [[0, 1], [0, 1] * 4])
def test_a_listed_job_is_sized_by_its_ranks_and_not_its_nodes(scenario, endpoints):
    scenario["jobs"] = [{"endpoints": endpoints, "ranks_per_node": 4, "workload": "all-to-all"}]
    assert scenarios(scenario, packets_per_rank=[64])[0].jobs[0].workload.rounds == 8
    with pytest.raises(InputError, match=r"jobs\[0\]: endpoints: give a list"):
        scenarios(scenario, packets_per_rank=[64], endpoints=[5])


def test_a_varied_machine_replaces_the_files_topology(scenario):
    machine = {"nodes": "n[0-15]", "topology": {"sides": [2], "concentration": 8}}
    assert scenarios(scenario, machine=[machine])[0].build_machine().topology == HyperX([2], 8)


@pytest.mark.parametrize(
    ("kernel", "ranks", "sizes"),
    [
        ("all-to-all", 64, {"rounds": 8}),
        ("all-to-all", 1024, {"rounds": 1}),
        ("all-reduce", 64, {"packets": 256}),
        ("all-reduce", 1024, {"packets": 1024}),
        ("stencil", 64, {"neighborhood": "von-neumann", "packets": 1, "rounds": 128}),
        ("Stencil Moore", 64, {"neighborhood": "moore", "packets": 1, "rounds": 64}),
        ("involution", 64, {"packets": 512}),
    ],
)
def test_sizes_for_512_packets_per_rank(kernel, ranks, sizes):
    assert sizes.items() <= sized_workload(kernel, ranks, 512).items()


@pytest.mark.parametrize("count", [2, 2.0, "2", np.int64(2)])
def test_numbers_may_be_spelt_as_any_program_writes_them(scenario, count):
    assert labels(scenario, "seeds", count) == [1, 2]
    assert labels(scenario, "ranks", [count]) == [2]


def test_a_varied_key_never_hides_a_result(scenario):
    assert expand(scenario, Path(), {"packets": [1]}).axes[0].name == "workload.packets"


def test_labels_are_short_and_tell_values_apart(scenario):
    strategies = ["Full Spread", lambda *_: 0, lambda *_: 1]
    assert labels(scenario, "strategy", strategies) == ["full-spread", "<lambda>", "<lambda> #2"]
    machines = ["4 X 4", [8, 2], {"sides": [4, 4], "concentration": 2}]
    assert labels(scenario, "topology", machines) == ["4x4", "8x2", "4x4 c2"]
    workloads = [{"kind": "stencil", "rounds": n} for n in (1, 2)] + [{"kind": "all-to-all"}]
    assert labels(scenario, "workload", workloads) == [
        "stencil rounds=1",
        "stencil rounds=2",
        "all-to-all",
    ]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"stratgy": ["row"]}, "vary.stratgy: .*did you mean 'strategy'"),
        ({"strategy": ["row", "diagnal"]}, "with strategy = diagnal: .*did you mean 'diagonal'"),
        ({"router.sped_up": [1]}, "did you mean 'speedup'"),
        ({"strategy": "row"}, r"vary.strategy: give a list .*\['row'\]"),
        ({"ranks": []}, "vary.ranks: give from 1"),
        ({"seeds": [1, 2, 1]}, "1 appears twice"),
        ({"routing": ["min", "MIN"]}, "appears twice"),
        ({"vcs": [4], "router.virtual_channels": [8]}, "already varies this"),
        ({"packets": [1, 2], "bytes": [64]}, "vary.bytes: 'workload.packets' already varies"),
        ({"jobs[3].ranks": [4]}, r"no entry \[3\]"),
        ({"jobs.ranks": [4]}, r"jobs\[0\].ranks"),
        ({"seed.x": [4], "seed": [1]}, "not a table"),
        ({"seeds": 10**12}, "1 to 100,000 values"),
        ({"seeds": 1000, "ranks": range(1, 200)}, "199,000 runs, past the limit"),
        ({"packets_per_rank": [8]}, "only workloads given by name"),
        ({"workload": ["all-to-all"]}, "packets_per_rank"),
        ({"topology": [4]}, "topology.sides"),
    ],
)
def test_bad_sweeps_are_refused(scenario, vary, message):
    with pytest.raises(InputError, match=message):
        scenarios(scenario, **vary)


def test_a_table_by_another_name_points_to_vary(scenario):
    with pytest.raises(InputError, match=r"'sweep'.*under \[vary\]"):
        scenarios({**scenario, "sweep": {"ranks": [4]}})
