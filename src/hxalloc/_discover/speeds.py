"""Link speeds as `ibnetdiscover` prints them, such as 4xNDR: four lanes of NDR."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

# Data rates in Gb/s. Only their order matters here.
_LANE = dict(SDR=2, DDR=4, QDR=8, FDR10=10, FDR=13.6, EDR=25, HDR=50, NDR=100, XDR=200)  # noqa: C408


@lru_cache
def _rate(speed: str) -> float:
    """0 if we do not know it."""
    lanes, _, generation = speed.upper().partition("X")
    return int(lanes) * _LANE[generation] if generation in _LANE else 0


def slower_of(one: str, other: str) -> str:
    return other if not _rate(one) or is_slower(other, one) else one


def is_slower(speed: str, than: str) -> bool:
    return 0 < _rate(speed) < _rate(than)


def usual_speed(speeds: Iterable[str]) -> str:
    """The commonest, and of those the fastest."""
    counts = Counter(filter(_rate, speeds))
    return max(counts, key=lambda speed: (counts[speed], _rate(speed)), default="")
