"""A rank order of your own: each node gets a 2x2x2 block of a 3D grid.

A scenario file names it as `mapping = "custom_mapping.py:blocks"`.
"""

import numpy as np

import hxalloc

GRID = (8, 8, 8)


def blocks(machine, nodes, job, rng):
    z, y, x = np.unravel_index(np.arange(job.ranks), GRID)
    return nodes.reshape([side // 2 for side in GRID])[z // 2, y // 2, x // 2]


if __name__ == "__main__":
    halo = {"kind": "stencil", "grid": GRID, "bytes": "64 KiB", "periodic": True}
    job = {"strategy": "row", "ranks": 512, "ranks_per_node": 8, "workload": halo}
    for name, mapping in {"linear": "linear", "blocks": blocks, "optimized": "optimized"}.items():
        scenario = {"topology": {"sides": [8, 8]}, "jobs": [{**job, "mapping": mapping}]}
        mebibytes = hxalloc.analyze(scenario).jobs[0].node_bytes >> 20
        microseconds = hxalloc.simulate(scenario).seconds * 1e6
        print(f"{name:<10}{mebibytes:>4} MiB leave their node, in {microseconds:.0f} µs")
