"""The paper's experiments, each an ordinary study, and the parts that need them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from hxalloc._network.hyperx import HyperX
from hxalloc._network.topology import parse_sides
from hxalloc._studies.paper.published import STRATEGIES

KERNELS = ("all-to-all", "involution", "stencil-von-neumann", "stencil-moore", "all-reduce")

_PLANAR_STRATEGIES = ("rectangular", "l-shape")
_NOISE = {"strategy": "rest", "workload": {"kind": "permutation", "load": 1.0}}


@dataclass(frozen=True)
class Experiment:
    """Every strategy with each of some workloads, in one setting."""

    ranks: int = 64
    replicas: int = 1
    background: bool = False
    fabric_partitioning: bool = False
    routing: str = "omni-war"
    topology: str = "8x8"
    workloads: tuple[str, ...] = KERNELS

    @property
    def machine(self) -> HyperX:
        return HyperX(parse_sides(self.topology))

    @property
    def strategies(self) -> list[str]:
        if self.machine.dimensions != 2:
            return [name for name in STRATEGIES if name not in _PLANAR_STRATEGIES]
        # Half a machine of rectangles is half a machine of rows, so the paper leaves it out.
        is_half = 2 * self.ranks == self.machine.endpoints
        return [name for name in STRATEGIES if not (is_half and name == "rectangular")]

    @property
    def occupancy(self) -> int | None:
        """The per cent of the endpoints that the replicas take; None under background traffic."""
        taken = 100 * self.ranks * self.replicas
        return None if self.background else taken // self.machine.endpoints

    @property
    def name(self) -> str:
        words = [
            self.topology,
            self.routing,
            "kernels" if self.workloads == KERNELS else "static",
            f"{self.replicas}x{self.ranks}",
            *["background"] * self.background,
            *["partitioned"] * self.fabric_partitioning,
        ]
        return "_".join(words)

    def alone(self) -> "Experiment":
        return replace(self, replicas=1, background=False, fabric_partitioning=False)

    def filling(self, occupancy: int) -> "Experiment":
        return replace(self, replicas=self.machine.endpoints * occupancy // (100 * self.ranks))

    def document(self, packets: int, seeds: int) -> dict[str, Any]:
        """What a study file would hold."""
        job = {"ranks": self.ranks, "replicas": self.replicas}
        return {
            "topology": {"sides": list(self.machine.sides)},
            "routing": self.routing,
            "fabric_partitioning": self.fabric_partitioning,
            "packets_per_rank": packets,
            "jobs": [job, _NOISE] if self.background else [job],
            "vary": {"workload": list(self.workloads), "strategy": self.strategies, "seeds": seeds},
        }


def _scaling(base: Experiment) -> list[Experiment]:
    return [replace(base, replicas=replicas) for replicas in range(1, 9)]


def _rows(base: Experiment) -> list[Experiment]:
    """Two rows of Table 3 and one of Table 4."""
    return [base.filling(50), base.filling(100), replace(base, background=True)]


HALF_FULL, FULL, NOISY = _rows(Experiment())
PARTITIONED = replace(NOISY, fabric_partitioning=True)
_NOISY_STATIC = replace(NOISY, workloads=("uniform", "switch-permutation"))

SCALING_FIGURES = {
    "figure-7": _scaling(Experiment(routing="min", workloads=("permutation", "uniform"))),
    "figure-9": _scaling(Experiment()),
}
INTERFERENCE_FIGURES = {
    "figure-8": _NOISY_STATIC,
    "figure-10": NOISY,
    "figure-11": replace(_NOISY_STATIC, fabric_partitioning=True),
    "figure-12": PARTITIONED,
}
TABLE_3 = [Experiment(ranks).filling(share) for ranks in (64, 128, 256) for share in (50, 100)]
TABLE_4 = [NOISY, replace(NOISY, ranks=128)]
PEAKS = [Experiment(), HALF_FULL, FULL]

PARTS: dict[str, list[Experiment]] = {
    "table-1": [],
    "figure-4": [],
    "figure-6": [],
    **SCALING_FIGURES,
    **{name: [noisy.alone(), noisy] for name, noisy in INTERFERENCE_FIGURES.items()},
    "table-3": TABLE_3,
    "table-4": TABLE_4,
    "lessons": [*TABLE_3, *TABLE_4, *PEAKS, PARTITIONED],
}
EXTRAS: dict[str, list[Experiment]] = {
    "interference-256": [replace(NOISY, ranks=256)],
    "32-vcs": [FULL, replace(FULL, fabric_partitioning=True)],
    "polarized": [*_rows(Experiment()), *_rows(Experiment(routing="polarized"))],
    "3d": [row for ranks in (16, 64) for row in _rows(Experiment(ranks, topology="4x4x4"))],
}
NEEDS = PARTS | EXTRAS


def experiments_of(parts: Iterable[str]) -> list[Experiment]:
    return list(dict.fromkeys(each for part in parts for each in NEEDS[part]))
