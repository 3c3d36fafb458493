"""Time whole commands, from the first compilation to runs that are mostly set-up.

python benchmarks/commands.py
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

SIDE, STEPS = 16, 100
"""Of the halo exchange in the trace."""


def scenario(sides: list[int], concentration: int, workload: dict, **job: object) -> dict:
    jobs = [{"strategy": "diagonal", "workload": workload, **job}]
    return {"topology": {"sides": sides, "concentration": concentration}, "jobs": jobs}


def halo_trace() -> str:
    """In each step a rank computes for 100 µs, and swaps 8 kB with its four neighbours."""
    lines = [f"num_ranks {SIDE**2}"]
    for rank in range(SIDE**2):
        row, column = divmod(rank, SIDE)
        around = [(row + 1, column), (row - 1, column), (row, column + 1), (row, column - 1)]
        lines.append(f"rank {rank} {{\nc0: calc 100000")
        for step in range(STEPS):
            lines.append(f"c{step + 1}: calc 100000")
            for peer in (y % SIDE * SIDE + x % SIDE for y, x in around):
                name = f"{step}_{peer}"
                lines += [f"s{name}: send 8192b to {peer}", f"r{name}: recv 8192b from {peer}"]
                lines += [f"s{name} requires c{step}", f"c{step + 1} requires r{name}"]
        lines.append("}")
    return "\n".join(lines)


def cases(folder: Path) -> dict[str, dict]:
    (folder / "halo.goal").write_text(halo_trace())
    small = scenario([8, 8], 8, {"kind": "all-to-all"}, ranks=64)
    trace = {"kind": "goal", "file": "halo.goal"}
    reduction = scenario(
        [32, 32, 16], 16, {"kind": "all-reduce", "packets": 1 << 20}, ranks=1 << 18
    )
    return {
        "a small run, compiling": small,
        "a small run": small,
        "10,000 two-rank jobs on 48x48": scenario(
            [48, 48], 48, {"kind": "all-to-all"}, ranks=2, replicas=10_000
        ),
        "set-up of an all-reduce of 262,144 ranks": reduction | {"window": {"measure": 1}},
        f"a GOAL trace of {4 * SIDE**2 * STEPS:,} messages": scenario(
            [8, 8], 8, trace, ranks=SIDE**2
        ),
    }


def main() -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "scenario.json")
        command = [sys.executable, "-m", "hxalloc", "simulate", path, "--exact"]
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        for name, document in cases(Path(folder)).items():
            path.write_text(json.dumps(document))
            start = perf_counter()
            subprocess.run(command, env=environment, capture_output=True, check=True)
            print(f"{name:<44}{perf_counter() - start:>6.1f} s")


if __name__ == "__main__":
    main()
