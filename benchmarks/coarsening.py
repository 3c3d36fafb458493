"""The error of coarse runs against exact ones, by how many packets a message keeps.

python benchmarks/coarsening.py [WORKLOAD ...]
"""

import sys
from dataclasses import replace
from itertools import product

from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._simulation.run import run_plan

PACKETS = 2048
KEPT = (1024, 512, 256, 64, 16)
MESSAGE = PACKETS * 2048
TRANSPOSES = [
    {"kind": "all-to-all", "bytes": MESSAGE, "group_size": 8},
    {"kind": "all-to-all", "bytes": MESSAGE, "group_size": 8, "group_stride": 8},
]
# Workloads and their ranks. In each, a message has PACKETS; in `all-reduce`, the third step's has.
CASES = {
    "all-to-all": ({"kind": "all-to-all", "bytes": MESSAGE}, 32),
    "fft": ({"kind": "phases", "phases": TRANSPOSES}, 64),
    "halo": ({"kind": "stencil", "dimensions": 3, "bytes": MESSAGE, "rounds": 2, "wait": True}, 64),
    "all-reduce": ({"kind": "all-reduce", "bytes": 8 * MESSAGE}, 64),
    "all-gather": ({"kind": "all-gather", "bytes": 24 * MESSAGE}, 24),
    "broadcast": ({"kind": "broadcast", "bytes": MESSAGE}, 64),
}


def main() -> None:
    print(f"{'workload':<12}{'routing':<10}{'strategy':<10}", *(f"{kept:>7}" for kept in KEPT))
    cases = sys.argv[1:] or CASES
    for case, routing, strategy in product(cases, ("omni-war", "dor"), ("row", "diagonal")):
        workload, ranks = CASES[case]
        job = {"strategy": strategy, "ranks": ranks, "workload": workload}
        scenario = {"topology": {"sides": [8, 8]}, "routing": routing, "jobs": [job]}
        plan = plan_scenario(Scenario.parse(scenario), exact=True)
        exact = run_plan(plan).cycles
        coarse = [run_plan(replace(plan, coarsening=PACKETS // kept)).cycles for kept in KEPT]
        errors = (f"{cycles / exact - 1:>+7.1%}" for cycles in coarse)
        print(f"{case:<12}{routing:<10}{strategy:<10}", *errors, flush=True)


if __name__ == "__main__":
    main()
