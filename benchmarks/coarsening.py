"""The error of coarse runs against exact ones, at the largest factor that each workload allows.

python benchmarks/coarsening.py
"""

from itertools import product
from typing import Any

import hxalloc

TRANSPOSES = [
    {"kind": "all-to-all", "bytes": "1 MiB", "group_size": 8},
    {"kind": "compute", "seconds": "100 us"},
    {"kind": "all-to-all", "bytes": "1 MiB", "group_size": 8, "group_stride": 8},
]
HALO = {"kind": "stencil", "dimensions": 3, "bytes": "1 MiB", "rounds": 3, "wait": True}
# Each has 0.4 to 0.6 million packets: the workload, its ranks, and its ranks a node.
CASES = {
    "all-to-all": ({"kind": "all-to-all", "bytes": "256 KiB"}, 64, 1),
    "all-to-all, 4 a node": ({"kind": "all-to-all", "bytes": "64 KiB"}, 128, 4),
    "ring-all-reduce": ({"kind": "ring-all-reduce", "bytes": "8 MiB"}, 64, 1),
    "all-reduce": ({"kind": "all-reduce", "bytes": "8 MiB"}, 64, 1),
    "broadcast": ({"kind": "broadcast", "bytes": "16 MiB"}, 64, 1),
    "3D halo": (HALO, 64, 1),
    "FFT": ({"kind": "phases", "phases": TRANSPOSES}, 64, 1),
}
SETTINGS = list(product(("omni-war", "dor"), ("row", "diagonal")))


def scenario(case: str, routing: str, strategy: str) -> dict[str, Any]:
    job = dict(zip(("workload", "ranks", "ranks_per_node"), CASES[case], strict=True))
    return {
        "topology": {"sides": [8, 8]},
        "routing": routing,
        "packet_budget": 1,
        "jobs": [{"strategy": strategy, **job}],
    }


def main() -> None:
    print(f"{'workload':<22}{'factor':>7}", *(f"{', '.join(each):>19}" for each in SETTINGS))
    for case in CASES:
        errors = []
        for setting in SETTINGS:
            coarse = hxalloc.simulate(scenario(case, *setting))
            exact = hxalloc.simulate(scenario(case, *setting), exact=True)
            errors.append(f"{coarse.cycles / exact.cycles - 1:>+19.1%}")
        print(f"{case:<22}{coarse.coarsening:>7}", *errors, flush=True)


if __name__ == "__main__":
    main()
