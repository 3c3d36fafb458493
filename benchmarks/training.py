"""CPU time and peak memory of one training step of 405 billion parameters, on rails.

python benchmarks/training.py [GPUS [ROUTING]]
"""

import resource
import sys
from time import process_time
from typing import Any

import hxalloc
from hxalloc._scenarios.simulate import prepare_engine

MODEL = {
    "kind": "training",
    "parameters": 405e9,
    "layers": 126,
    "hidden": 16384,
    "sequence": 8192,
    "micro_batches": 16,
    "tensor": 8,
    "pipeline": 16,
    "sharding": "optimizer",
    "tflops": 400,
}
GPUS_PER_POD = 1024


def scenario(gpus: int, routing: str) -> dict[str, Any]:
    """A tree of three levels with full bandwidth, and an adapter for each GPU."""
    tree = {"kind": "fat-tree", "children": [32, gpus // GPUS_PER_POD], "parents": [32, 32]}
    return {
        "topology": tree | {"concentration": 32, "adapters": 8, "rails": True},
        "routing": routing,
        "hardware": {"link_gbps": 400, "node_gbps": 3600},
        "jobs": [{"strategy": "row", "ranks": gpus, "ranks_per_node": 8, "workload": MODEL}],
    }


def main(gpus: str = "16384", routing: str = "omni-war") -> None:
    prepare_engine("flow")
    start = process_time()
    (job,) = hxalloc.simulate(scenario(int(gpus), routing)).jobs
    seconds, peak = process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"{job.ranks:,} GPUs, {routing}: {seconds:.1f} s of CPU and {megabytes:,.0f} MB")
    parts = {"step": job.seconds, "bubble": job.bubble_seconds, **(job.exposed_seconds or {})}
    print(", ".join(f"{name} {time:.3f} s" for name, time in parts.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
