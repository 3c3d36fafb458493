"""A training step, against times and bytes that are worked out by hand."""

import json
import tomllib
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from flow.runs import US, job, line, microseconds, on, on_one_switch, pause, phases, planned, stream
from pytest import approx

import hxalloc
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.reorder import reorder_for
from hxalloc._slurm.srun_options import read_srun_call
from hxalloc._workloads.volumes import Volumes

EXAMPLES = Path(__file__).parents[2] / "examples"
# Alone, it goes forward in 800 µs and backward in 1,600. A link takes 400 µs for its weights, and
# 10 for a micro-batch's activations.
TINY = {
    "kind": "training",
    "parameters": 200_000,
    "layers": 4,
    "hidden": 50,
    "sequence": 100,
    "tflops": 0.05,
}
# 160,000 parameters are in the experts. Forward takes 480 µs.
EXPERTS = {"experts": 4, "active_experts": 2, "active_parameters": 120_000, "expert_parallel": 2}
GPU_HOST = {"host": "gpu", "link_gbps": 400, "node_gbps": 3600}


def step(ranks, hardware=(), **keys):
    """In microseconds: the whole, and the parts that it has beyond a rank's computation."""
    (result,) = hxalloc.simulate(on_one_switch(TINY | keys, ranks, hardware=hardware)).jobs
    parts = {"step": result.seconds, "bubble": result.bubble_seconds, **result.exposed_seconds}
    return {name: seconds / US for name, seconds in parts.items() if seconds > 1e-12}


@pytest.mark.parametrize("sharding", ["none", "optimizer", "gradients", "full"])
@pytest.mark.parametrize(
    ("tensor", "data", "pipeline", "batches"),
    [(8, 2, 4, 32), (1, 1, 1, 1), (2, 3, 7, 3), (1, 4, 1, 100), (1, 2, 5, 1), (2, 2, 4, 4)],
)
def test_the_closed_form_holds_on_a_network_that_takes_no_time(
    tensor, data, pipeline, batches, sharding
):
    sizes = {"parameters": 70e9, "layers": 80, "hidden": 8192, "sequence": 4096, "micro_batch": 2}
    split = {"tensor": tensor, "pipeline": pipeline, "micro_batches": batches, "sharding": sharding}
    times = step(tensor * data * pipeline, {"link_gbps": 1e9}, **sizes, **split, tflops=400)
    cost = 6 * 70e9 * 2 * 4096 / (tensor * pipeline) / 400e12 / US
    assert times["step"] == approx((batches + pipeline - 1) * cost, rel=1e-5)
    assert times.get("bubble", 0) == approx((pipeline - 1) * cost, rel=1e-5)


@pytest.mark.parametrize(
    ("ranks", "keys", "expected"),
    [
        # 4 layers × 4 all-reduces of 10 kB, in each of which a rank sends all of that.
        (2, {"tensor": 2}, {"step": 1200 + 160, "tensor": 160}),
        (2, {"tensor": 2, "tensor_overlap": 0.75}, {"step": 1200 + 40, "tensor": 40}),
        # There and back, over three hops.
        (4, {"pipeline": 4}, {"step": 2400 + 60, "bubble": 1800, "pipeline": 60}),
        # An all-reduce among 4 sends 2 × 3/4 of the weights; all layers but one hide theirs.
        (4, {"data_overlap": 0}, {"step": 2400 + 600, "data": 600}),
        (4, {}, {"step": 2400 + 150, "data": 150}),
        (4, {"data_overlap": 1, "micro_batches": 3}, {"step": 7200}),
        # Only the last backward pass, of 160 µs, can hide any.
        (4, {"tflops": 0.5, "micro_batches": 3}, {"step": 720 + 440, "data": 440}),
        # The first stage reduces 200 µs last. The second hides its own in the bubble.
        (
            4,
            {"pipeline": 2, "data_overlap": 0},
            {"step": 2400 + 220, "bubble": 1200, "pipeline": 20, "data": 200},
        ),
        # 4 layers × 4 all-to-alls, in which half of two copies of the tokens leave. The ranks
        # share only the 40,000 parameters outside the experts.
        (2, EXPERTS | {"data_overlap": 0}, {"step": 1440 + 240, "expert": 160, "data": 80}),
    ],
)
def test_what_each_kind_of_traffic_exposes(ranks, keys, expected):
    assert step(ranks, **keys) == approx(expected)


@pytest.mark.parametrize(
    ("sharding", "collectives"), [("none", 2), ("optimizer", 2), ("gradients", 6), ("full", 15)]
)
def test_sharding_moves_the_weights_so_often(sharding, collectives):
    times = step(4, sharding=sharding, micro_batches=5, data_overlap=0)
    assert times == approx({"step": 5 * 2400 + 300 * collectives, "data": 300 * collectives})


def test_who_sends_how_much_to_whom():
    model = TINY | EXPERTS | {"tensor": 2, "pipeline": 2, "micro_batches": 3}
    document = on_one_switch(model, 16, hardware={"host": "gpu"})
    sent = Volumes.of(planned(document).jobs[0].script).matrix().toarray()
    dense, experts = 40_000 * 2 / 4, 160_000 * 2 / 8
    assert sent[0, 1] == 3 * 2 * 2 * (10_000 + 20_000)  # attention's tokens, and the experts' two
    assert sent[0, 8] == sent[8, 0] == 3 * 10_000 / 2
    # So short an all-reduce takes a tree, in which rank 0 has the children 2 and 4.
    assert sent[0, 2] == 3 * 2 * 4 * 20_000 / 4 + dense
    assert sent[0, 4] == dense + experts
    assert np.flatnonzero(sent[0]).tolist() == [1, 2, 4, 8]


@pytest.mark.parametrize(("ranks_per_node", "gbps"), [(1, 400), (8, 3600)])
def test_folded_collectives_take_as_long_as_those_of_all_layers_in_turn(ranks_per_node, gbps):
    model = TINY | {"tensor": 8, "hidden": 4096, "sequence": 1024}
    reduction = {"kind": "all-reduce", "bytes": 4096 * 1024 * 2}
    spelt = phases(pause(3072), phases(reduction, rounds=16))

    def seconds(workload, **speeds):
        placed = job(range(8 // ranks_per_node), workload, ranks_per_node=ranks_per_node)
        return hxalloc.simulate(on(line(4, 2), placed, hardware=GPU_HOST | speeds)).seconds

    assert seconds(model) == approx(seconds(spelt), rel=0.005)
    # At half the speed, the 16 rings spend their time on the wire once more.
    wire = 16 * 2 * 7 / 8 * reduction["bytes"] * 8 / (gbps * 1e9)
    assert seconds(model, link_gbps=200, node_gbps=1800) - seconds(model) == approx(wire, rel=0.005)


def test_a_slow_link_holds_its_whole_group_and_hidden_traffic_is_no_limit():
    beside = stream(2, 5, load=1)  # it halves the cable between the two ranks, one way
    for overlap, exposed in ((0, 800), (1, 0)):
        document = on(line(2, 3), job([0, 3], TINY | {"data_overlap": overlap}), beside)
        result = hxalloc.simulate(document)
        assert microseconds(result)[0] == approx(2400 + exposed, rel=0.005)
        share = result.jobs[0].limit.shares["computation"]
        assert share == approx(2400 / (2400 + exposed), abs=0.005)


def test_the_host_is_nccls_and_split_tensor_groups_get_a_remark():
    document = on_one_switch(TINY | {"tensor": 2}, 2) | {"hardware": {}, "model": "auto"}
    result = hxalloc.simulate(document | {"router": {"speedup": 1}})
    assert (result.model, result.host) == ("flow", "gpu")
    assert any("tensor groups that span nodes" in remark for remark in result.remarks)
    with pytest.raises(hxalloc.InputError, match="packet model cannot represent training"):
        hxalloc.simulate(document, exact=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tensor": 4, "pipeline": 2}, "12 ranks are no multiple of tensor × pipeline.*use 16"),
        (EXPERTS | {"tensor": 4}, "pipeline × expert_parallel, which is 8"),
        ({"pipeline": 6}, "4 layers are too few"),
        ({"parameters": 70}, "write 70 billion as 70e9"),
        ({"tflops": 400e12}, "tflops"),
        ({"sharding": "zero"}, "optimizer, gradients, full"),
        ({"data_overlap": 90}, "data_overlap"),
        ({"expert_parallel": 2}, "give all three"),
        (EXPERTS | {"active_experts": 4}, "lower `active_experts`"),
        (EXPERTS | {"active_parameters": 90_000}, "at least 100000"),
        (EXPERTS | {"expert_parallel": 3}, "must divide the 4 experts"),
        ({"group_size": 2}, "its own groups"),
        ({"micro_batches": 10**7}, "past the limit"),
    ],
)
def test_bad_combinations_are_refused(keys, message):
    with pytest.raises(hxalloc.InputError, match=f"workload.*{message}"):
        step(12, **keys)


def test_data_fixes_the_jobs_size():
    with pytest.raises(hxalloc.InputError, match="is 4 ranks, and the job has 12; drop `data`"):
        hxalloc.compare(workload=TINY | {"data": 4}, ranks=12)


def test_an_example_is_a_scenario_and_a_workload(cli):
    example = EXAMPLES / "training_moe.toml"
    printed = cli("simulate", example).stdout
    assert "bubble" in printed and "exposed expert traffic" in printed
    (result,) = hxalloc.simulate(example).jobs
    computing = 16 * 6 * 39e9 * 4096 / (2 * 8) / 400e12
    waiting = result.bubble_seconds + sum(result.exposed_seconds.values())
    assert result.seconds == approx(computing + waiting)
    options = {"ranks_per_node": 8, "strategies": ["row"], "noise_load": 0, "workers": 1}
    comparison = hxalloc.compare(EXAMPLES / "gpu_rails.toml", workload=example, **options)
    assert comparison.rows[0].alone.time == approx(result.seconds)


# Launching

MACHINE = {
    "nodes": "n[0,4,1,5,2,6,3,7]",
    "routing": "dor",
    "topology": {"sides": [4], "concentration": 2},
}
# Far the most bytes go to the next stage, so a free hand puts both stages on each node.
CHAIN = TINY | {"hidden": 10**5, "pipeline": 2, "data": 8}


def runs_of(nodes):
    return len(list(groupby(nodes)))


def test_place_keeps_a_nodes_ranks_together_for_training_unless_told_otherwise():
    assert runs_of(hxalloc.place(MACHINE, 8, workload=CHAIN).rank_hosts) == 8
    apart = hxalloc.place(MACHINE, 8, workload=CHAIN, together=False)
    assert runs_of(apart.rank_hosts) == 16
    with pytest.raises(hxalloc.InputError, match="keep them --together"):
        apart.to_torchrun()


def test_place_writes_the_nodes_and_the_line_for_torchrun(cli, tmp_path):
    (tmp_path / "machine.json").write_text(json.dumps(MACHINE))
    far = 'kind="pipeline", bytes="1 MiB", group_stride=8'
    options = "-N", 8, "--ranks-per-node", 2, "--workload", far, "--format", "torchrun"
    done = cli("place", tmp_path / "machine.json", *options)
    nodes = done.stdout.split()
    assert len(nodes) == len(set(nodes)) == 8
    assert f"--nproc-per-node=2 --node-rank=$SLURM_PROCID --master-addr={nodes[0]} " in done.stderr


def test_a_node_has_a_rank_for_each_adapter_unless_the_model_says():
    model = tomllib.loads((EXAMPLES / "training_dense.toml").read_text())["jobs"][0]["workload"]
    del model["data"]
    assert hxalloc.place(EXAMPLES / "gpu_rails.toml", 4, workload=model).ranks_per_node == 8


def test_srun_orders_ranks_or_their_launchers():
    machine = load_machine(MACHINE)
    nodes = machine.endpoints
    ranks, _, speedup, _ = reorder_for(machine, nodes.repeat(2), CHAIN, None, None)
    assert runs_of(ranks) == 8 and ranks[0] == nodes[0]
    before, after = (
        hxalloc.simulate(
            on(MACHINE["topology"], job(order.tolist(), CHAIN, ranks_per_node=2)) | {"hardware": {}}
        ).seconds
        for order in (nodes.repeat(2), ranks)
    )
    assert speedup == approx(before / after) and before > 1.5 * after
    assert reorder_for(machine, nodes, CHAIN, None, None)[0].tolist() == ranks[::2].tolist()
    assert runs_of(reorder_for(machine, nodes.repeat(2), CHAIN, None, None, False)[0]) == 16
    call = read_srun_call(["--together", "-n", "2", "--no-together", "a.out", "--together"])
    assert call.arguments == ["-n", "2", "a.out", "--together"]
    assert call.ours == {"together": "--no-together"}
