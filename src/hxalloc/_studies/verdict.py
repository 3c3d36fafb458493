"""How far the best is ahead of each other, and whether the seeds can tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from statistics import fmean

from hxalloc._runs.statistics import Estimate, difference_interval

TIE = 0.02
"""A smaller lead is a tie, ..."""
WIDEST_TIE = 0.05
"""... if its interval also rules out one of this size."""
MAX_SEEDS = 1000


@dataclass(frozen=True)
class Lead:
    over: str
    share: Estimate
    """How much longer the other takes, as a share of the best one's time."""
    seeds: int

    @property
    def is_tie(self) -> bool:
        return self.share.mean < TIE and not self.share.high > WIDEST_TIE

    @property
    def is_clear(self) -> bool:
        return not self.is_tie and self.share.low > 0

    @property
    def is_open(self) -> bool:
        return not (self.is_tie or self.is_clear)

    @property
    def seeds_needed(self) -> int:
        """Roughly, to settle it: an interval narrows with the root of their number."""
        lead = self.share.mean
        narrowing = self.share.margin / (lead if lead >= TIE else WIDEST_TIE - lead)
        return min(max(ceil(self.seeds * narrowing**2), 2 * self.seeds), MAX_SEEDS)

    def __str__(self) -> str:
        mean, low, high = (f"{x:.1%}" if abs(x) < TIE else f"{x:.0%}" for x in self.share)
        interval = f" (95% interval: {low} to {high})" * (low != high)
        return f"Its lead over {self.over} is {mean}{interval}"


def leads(runs: Mapping[str, Sequence[float]], best: str | None = None) -> list[Lead]:
    """Of the best, by default the fastest, over each of the others. The closest comes first."""
    others = sorted(runs, key=lambda name: fmean(runs[name]))
    others.remove(best := best or others[0])
    scale = fmean(runs[best]) or 1
    gaps = {name: difference_interval(runs[name], runs[best]) for name in others}
    return [
        Lead(name, Estimate(*(each / scale for each in gap)), min(len(runs[best]), len(runs[name])))
        for name, gap in gaps.items()
    ]


def in_words(found: Sequence[Lead], is_thriftiest: bool) -> list[str]:
    """Sentences on the ties, on the closest of the rest, and on what is left open."""
    tied, rest = [each.over for each in found if each.is_tie], [e for e in found if not e.is_tie]
    sentences = []
    if tied:
        others = _joined(tied) if rest or len(tied) == 1 else "all the others"
        thrift = ", and of these it uses the network least" * is_thriftiest
        sentences.append(f"It is a tie with {others}, within {TIE:.0%}{thrift}.")
    if rest:
        sentences.append(f"{rest[0]}.")
    if unsure := [each for each in rest if each.is_open and each.seeds > 1]:
        sentences.append(
            f"{unsure[0].seeds} seeds cannot tell it from {_joined([e.over for e in unsure])}; "
            f"that needs more, such as --seeds {max(each.seeds_needed for each in unsure)}."
        )
    return sentences


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
