"""What needs no simulation: the partitions of Table 1 and Figure 6, and the sizes of Figure 4."""

from collections.abc import Callable
from dataclasses import asdict

import pandas as pd

from hxalloc._metrics.metrics import measure
from hxalloc._network.hyperx import HyperX
from hxalloc._placement.orders import ORDERS
from hxalloc._studies.paper.published import SIDE, TABLE_1
from hxalloc._support.arrays import Ints
from hxalloc._support.seeds import Stream, generator

MACHINE = HyperX((SIDE, SIDE))
RANDOM_DRAWS = 20


def partitions(strategy: str, seed: int = 1) -> Ints:
    """The endpoints of the n partitions, one row each, as a run with this seed places them."""
    return ORDERS[strategy](MACHINE, generator(seed, Stream.PLACEMENT)).reshape(SIDE, -1)


def table_1() -> pd.DataFrame:
    """Exact metrics by strategy, beside the printed ones. Random ones are means over draws."""
    rows = {}
    for strategy, limits in TABLE_1.items():
        seeds = range(1, RANDOM_DRAWS + 1) if limits.function == "random" else [1]
        draws = pd.DataFrame(asdict(measure(MACHINE, partitions(strategy, s)[0])) for s in seeds)
        rows[strategy] = {
            **{name: _typical(draws[name]) for name in draws.columns.drop("bandwidth_routed")},
            **{f"paper_{name}": value for name, value in limits._asdict().items()},
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("strategy")


def _typical(values: "pd.Series[float]") -> object:
    return values.mean() if values.dtype.kind in "if" else values.mode()[0]


def _dragonfly(radix: int, trunking: int) -> int:
    """Groups of 2h switches, each with h endpoints and h global links."""
    per_group = 2 * ((radix + 1) // 4) ** 2
    return per_group * (per_group // trunking + 1)


ENDPOINTS_BY_RADIX: dict[str, Callable[[int], int]] = {
    "Dragonfly": lambda radix: _dragonfly(radix, 1),
    "Dragonfly, trunking 4": lambda radix: _dragonfly(radix, 4),
    "3D HyperX": lambda radix: ((radix + 3) // 4) ** 4,
    "2D HyperX": lambda radix: ((radix + 2) // 3) ** 3,
    "two-level fat-tree": lambda radix: radix**2 // 2,
}
