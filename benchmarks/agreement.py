"""Compare the engine with the recorded runs of CAMINOS. Exits with 1 if they disagree.

python benchmarks/agreement.py
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import fmean, median, variance
from typing import Any

import hxalloc

DATA = Path(__file__).parent / "caminos"
SEEDS = range(1, 6)


@dataclass(frozen=True)
class Comparison:
    name: str
    theirs: float
    ours: float
    allowed: float
    hops_error: float
    latency_error: float

    @property
    def error(self) -> float:
        return self.ours / self.theirs - 1


def read_records(name: str = "caminos.jsonl") -> list[dict[str, Any]]:
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def compare(record: dict[str, Any]) -> Comparison:
    """The figure is accepted load if the scenario has a window, else cycles."""
    runs = [vars(hxalloc.simulate(record["scenario"], seed=seed)) for seed in SEEDS]

    def samples(field: str) -> tuple[list[float], list[float]]:
        return [run[field] for run in runs], [run[field] for run in record["runs"]]

    def error(field: str) -> float:
        ours, theirs = samples(field)
        return fmean(ours) / fmean(theirs) - 1

    ours, theirs = samples("accepted_load" if "window" in record["scenario"] else "cycles")
    standard_error = sqrt(variance(ours) / len(ours) + variance(theirs) / len(theirs))
    allowed = 0.08 + 2 * standard_error / fmean(theirs)
    errors = error("mean_hops"), error("network_latency")
    return Comparison(record["name"], fmean(theirs), fmean(ours), allowed, *errors)


def criteria(rows: list[Comparison]) -> list[tuple[str, float, float]]:
    """Each test of agreement, as (what, measured, limit)."""
    worst = max(rows, key=lambda row: abs(row.error) / row.allowed)
    return [
        ("mean absolute error", fmean(abs(row.error) for row in rows), 0.02),
        (f"nearest its limit ({worst.name})", abs(worst.error), worst.allowed),
        ("median error of mean_hops", median(abs(row.hops_error) for row in rows), 0.02),
        ("median error of network_latency", median(abs(row.latency_error) for row in rows), 0.05),
    ]


def main() -> None:
    sys.exit(not all([agrees("caminos.jsonl"), agrees("caminos-fabrics.jsonl")]))


def agrees(file: str) -> bool:
    print(f"{'scenario':<46}{'CAMINOS':>10}{'hxalloc':>10}{'error':>8}{'hops':>8}{'latency':>8}")
    rows = []
    with ThreadPoolExecutor(2) as pool:
        for row in pool.map(compare, read_records(file)):
            rows.append(row)
            print(
                f"{row.name:<46}{row.theirs:>10.4g}{row.ours:>10.4g}{row.error:>+8.1%}"
                f"{row.hops_error:>+8.1%}{row.latency_error:>+8.1%}"
            )
    print(f"\n{len(rows)} scenarios, {len(SEEDS)} seeds each")
    for what, measured, limit in criteria(rows):
        print(f"{what}: {measured:.2%} (limit {limit:.1%})")
    print()
    return all(measured <= limit for _, measured, limit in criteria(rows))


if __name__ == "__main__":
    main()
