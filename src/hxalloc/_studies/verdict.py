"""How far the best is ahead, whether the seeds can tell, and what that saves a whole program."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from math import ceil
from operator import eq
from statistics import fmean
from typing import Any, TypeVar

from hxalloc._runs.statistics import CONFIDENCE, Estimate, difference_interval
from hxalloc._support.units import time_text

TIE = 0.02
"""A smaller lead is a tie, ..."""
WIDEST_TIE = 0.05
"""... if its interval also rules out one of this size."""
MAX_SEEDS = 1000

_LEAST_SHARE = 0.001
_Rival = TypeVar("_Rival")


@dataclass(frozen=True)
class Lead:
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
        return mean if low == high else f"{mean} (95% interval: {low} to {high})"


def leads(
    runs: Mapping[_Rival, Sequence[float]], best: _Rival, confidence: float = CONFIDENCE
) -> dict[_Rival, Lead]:
    """Of the best over each of the others. The closest comes first."""
    scale, found = fmean(runs[best]) or 1, {}
    for rival in sorted((each for each in runs if each != best), key=lambda x: fmean(runs[x])):
        difference = difference_interval(runs[rival], runs[best], confidence)
        share = Estimate(*(x / scale for x in difference))
        if all(map(eq, runs[rival], runs[best])):  # the same runs, which are no independent samples
            share = Estimate(0.0, 0.0, 0.0)
        found[rival] = Lead(share, min(len(runs[best]), len(runs[rival])))
    return found


def in_words(found: Mapping[str, Lead], is_thriftiest: bool) -> list[str]:
    """Sentences on the ties, on the closest of the rest, and on what is left open."""
    tied = [name for name, lead in found.items() if lead.is_tie]
    rest = [name for name in found if name not in tied]
    sentences = []
    if tied:
        others = _joined(tied) if rest or len(tied) == 1 else "all the others"
        thrift = ", and of these it uses the network least" * is_thriftiest
        sentences.append(f"It is a tie with {others}, within {TIE:.0%}{thrift}.")
    if rest:
        sentences.append(f"Its lead over {rest[0]} is {found[rest[0]]}.")
    if unsure := [name for name in rest if found[name].is_open and found[name].seeds > 1]:
        sentences.append(
            f"{found[unsure[0]].seeds} seeds cannot tell it from {_joined(unsure)}; that needs "
            f"more, such as --seeds {max(found[name].seeds_needed for name in unsure)}."
        )
    return sentences


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def share_saved(seconds: float, shorter: float) -> float:
    return max(1 - shorter / seconds, 0.0) if seconds else 0.0


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= _LEAST_SHARE else f"under {_LEAST_SHARE:.1%}"


@dataclass(frozen=True)
class Answer:
    """For a job that computes. Times are means over the seeds, under noise if there was any."""

    placement: str
    """``row``, the first free nodes, or else the slowest of those compared."""
    seconds: float
    seconds_alone: float
    seconds_instant: float
    """If messages between nodes took no time."""
    under_noise: bool
    best: str | None
    """Or the fastest, if the best ties with `placement`. None if no other was run."""
    seconds_best: float
    lead: str
    """Of that one over `placement`: ``clear``, ``open`` or ``tie``."""

    @property
    def network_share(self) -> float:
        """Waiting for slower ranks does not count, nor do copies within a node."""
        return share_saved(self.seconds, self.seconds_instant)

    @property
    def saved_share(self) -> float:
        return share_saved(self.seconds, self.seconds_best)

    @property
    def hardly_matters(self) -> bool:
        return self.network_share < TIE

    def __str__(self) -> str:
        text = (
            f"Placed by {self.placement}, the program runs for {time_text(self.seconds)}"
            f"{' under noise' * self.under_noise}, and spends {_percent(self.network_share)} of "
            "that waiting for the network"
        )
        if self.under_noise:
            share = share_saved(self.seconds_alone, self.seconds_instant)
            text += f" (alone: {time_text(self.seconds_alone)} and {_percent(share)})"
        if self.hardly_matters:
            text = f"The network hardly matters. {text}. No choice of nodes can save more than that"
        is_said = self.best is None or (self.hardly_matters and self.lead == "tie")
        return f"{text}." if is_said else f"{text}. {self._saving}."

    @property
    def _saving(self) -> str:
        if self.saved_share < _LEAST_SHARE:
            return f"None of the other placements saves as much as {_LEAST_SHARE:.1%}"
        gain = time_text(self.seconds - self.seconds_best)
        saves = f"{self.best}, saves {_percent(self.saved_share)} of the whole ({gain})"
        if self.lead == "tie":
            return f"The fastest placement, {saves}, which counts as a tie"
        doubt = ", if more seeds bear it out" if self.lead == "open" else ""
        return f"The best placement, {saves}{doubt}"

    def to_dict(self) -> dict[str, Any]:
        derived = ("network_share", "saved_share", "hardly_matters")
        return asdict(self) | {key: getattr(self, key) for key in derived} | {"text": str(self)}
