"""Where should an AI training job go? One step, with tensor and data parallelism.

Consecutive ranks share a model replica and all-reduce activations after every layer. Then ranks
that hold the same shard, one in each replica, all-reduce their gradients.
"""

import hxalloc

TENSOR_PARALLEL, DATA_PARALLEL, LAYERS = 8, 8, 2


def layers(cycles: int) -> dict[str, object]:
    activations = {"kind": "ring-all-reduce", "packets": 16, "group_size": TENSOR_PARALLEL}
    compute = {"kind": "compute", "cycles": cycles}
    return {"kind": "phases", "rounds": LAYERS, "phases": [compute, activations]}


gradients = {
    "kind": "ring-all-reduce",
    "packets": 128,
    "group_size": DATA_PARALLEL,
    "group_stride": TENSOR_PARALLEL,
}
forward, backward = layers(cycles=200), layers(cycles=400)
step = {"kind": "phases", "phases": [forward, backward, gradients]}

comparison = hxalloc.compare(ranks=TENSOR_PARALLEL * DATA_PARALLEL, workload=step, seeds=2)
print(comparison)
