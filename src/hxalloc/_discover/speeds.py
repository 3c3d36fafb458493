"""Link speeds as `ibnetdiscover` prints them, such as 4xNDR, and cables that run below par."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache

# Data rates of one lane, in Gb/s.
_LANE = dict(SDR=2, DDR=4, QDR=8, FDR10=10, FDR=13.64, EDR=25, HDR=50, NDR=100, XDR=200)  # noqa: C408


@lru_cache
def gbps(speed: str) -> float:
    """0 if we do not know it."""
    lanes, _, generation = speed.upper().partition("X")
    return round(int(lanes) * _LANE.get(generation, 0), 2) if lanes.isdecimal() else 0


def slower_of(one: str, other: str) -> str:
    return other if not gbps(one) or is_slower(other, one) else one


def is_slower(speed: str, than: str) -> bool:
    return 0 < gbps(speed) < gbps(than)


def usual_speed(speeds: Iterable[str]) -> str:
    """The commonest, and of those the fastest."""
    counts = Counter(filter(gbps, speeds))
    return max(counts, key=lambda speed: (counts[speed], gbps(speed)), default="")


def usual_by_sort(cables: Iterable[tuple[Hashable, str]], otherwise: str) -> Mapping[Hashable, str]:
    """The usual speed of each sort of cable. One that is alone of its sort sets no standard."""
    sorts: dict[Hashable, list[str]] = defaultdict(list)
    for sort, speed in cables:
        sorts[sort] += [speed] if gbps(speed) else []
    return {sort: usual_speed(each) if len(each) > 1 else otherwise for sort, each in sorts.items()}
