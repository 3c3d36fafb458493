"""CPU seconds of `analyze` on large machines, and for how many jobs it skips PB."""

from time import process_time

import hxalloc
from hxalloc._placement.strategies import NAMES


def analyze():
    print(f"{'machine':12}{'jobs':48}{'seconds':>8}  skipped PB")
    workload = {"kind": "all-to-all"}
    for sides, replicas in [("22x22", 2), ("16x16x16", 16)]:
        for strategy in NAMES:
            if sides.count("x") > 1 and strategy in ("rectangular", "l-shape"):
                continue
            job = {"strategy": strategy, "ranks": 4096, "workload": workload}
            for name, jobs in [
                ("4,096 ranks", [job]),
                ("4,096 ranks and rest", [job, {"strategy": "rest"}]),
                (f"{replicas} of 4,096 ranks", [{**job, "replicas": replicas}]),
            ]:
                start = process_time()
                found = hxalloc.analyze({"topology": {"sides": sides}, "jobs": jobs}).jobs
                skipped = f"{sum(job.bandwidth_skipped for job in found)} of {len(found)}"
                print(f"{sides:12}{strategy:18}{name:30}{process_time() - start:8.1f}  {skipped}")


if __name__ == "__main__":
    analyze()
