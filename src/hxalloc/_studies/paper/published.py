"""The numbers that the paper prints, and how far ours are from them. They enter no result."""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

CITATION = (
    "Cano, Camarero, Martínez and Beivide, Resource Allocation in HyperX Networks "
    "(arXiv:2605.28205)"
)
SIDE = 8
STRATEGIES = (
    "diagonal",
    "random-switch",
    "rectangular",
    "l-shape",
    "row",
    "random-endpoint",
    "full-spread",
)
ROW_KEYS = ["table", "ranks", "occupancy"]


class Limits(NamedTuple):
    """A row of Table 1, whose figures are limits for a large side n."""

    function: str
    mean_distance: float
    max_distance: int
    convexity: str
    switch_locality: bool
    formula: str
    bandwidth: float
    """The formula at the paper's side."""


TABLE_1 = {
    "row": Limits("linear", 1, 1, "convex", True, "1", 1),
    "diagonal": Limits("linear", 2, 2, "non-convex", True, "2", 2),
    "full-spread": Limits("linear", 2, 2, "convex", False, "n", SIDE),
    "l-shape": Limits("tiling", 1.5, 2, "weakly-convex", True, "1", 1),
    "rectangular": Limits("tiling", 2, 2, "convex", True, "1/√(2n)", 1 / sqrt(2 * SIDE)),
    "random-endpoint": Limits(
        "random", 2, 2, "non-convex", False, "n(1−e⁻²)", SIDE * (1 - exp(-2))
    ),
    "random-switch": Limits("random", 2, 2, "non-convex", True, "2(1−e⁻¹)", 2 * (1 - exp(-1))),
}

# Diagonal's largest speed-up and its kernel, by the number of replicas.
PEAKS = {1: (2.16, "involution"), 4: (2.30, "involution"), 8: (1.30, "all-to-all")}

# Endpoints by topology and radix, from the text around Figure 4.
SIZES = {
    ("two-level fat-tree", 64): 2048,
    ("2D HyperX", 64): 10648,
    ("3D HyperX", 64): 65536,
    ("two-level fat-tree", 128): 8192,
    ("2D HyperX", 128): 79507,
}


def tables() -> pd.DataFrame:
    """Tables 3 and 4."""
    rows = [
        (3, 64, 50, 1.00, 0.99, 0.88, 0.77, 0.74, 1.02, 1.05),
        (3, 64, 100, 1.00, 0.93, 0.88, 0.88, 0.93, 1.00, 1.00),
        (3, 128, 50, 1.00, 0.95, 0.89, 0.87, 0.77, 0.99, 1.02),
        (3, 128, 100, 1.00, 0.96, 0.99, 0.97, 0.94, 1.03, 1.03),
        (3, 256, 50, 1.00, 0.98, None, 0.91, 0.87, 1.01, 1.03),
        (3, 256, 100, 1.00, 0.97, None, 0.97, 0.96, 1.02, 1.02),
        (4, 64, None, 1.00, 0.90, 0.84, 0.78, 0.70, 0.66, 0.66),
        (4, 128, None, 1.00, 0.98, 0.93, 0.96, 0.93, 0.80, 0.76),
    ]
    return pd.DataFrame(rows, columns=[*ROW_KEYS, *STRATEGIES]).astype({"occupancy": "Int64"})


def rows_like(ours: pd.DataFrame) -> pd.DataFrame:
    """The published row for each of ours."""
    return ours[ROW_KEYS].merge(tables(), how="left")


def gaps(ours: pd.DataFrame) -> dict[int, float]:
    """The mean absolute gap by table. Diagonal's cells, 1 by definition, do not count."""
    cells = (ours - rows_like(ours)).drop(columns=[*ROW_KEYS, "diagonal"]).abs()
    return {int(n): float(np.nanmean(cells[ours.table == n])) for n in ours.table.unique()}
