"""The paper's four lessons, as tests of our measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Literal, get_args

import numpy as np
import pandas as pd

from hxalloc._runs.statistics import mean_interval
from hxalloc._studies.paper.experiments import HALF_FULL, NOISY, PARTITIONED, TABLE_3, TABLE_4
from hxalloc._studies.paper.measurements import Measurements

Verdict = Literal["holds", "within noise", "does not hold"]
"""From the best to the worst."""

NOISE_OF_ONE_SEED = 0.05
SIGNIFICANCE = 0.05
RANKINGS = {"bandwidth": "true PB", "bandwidth_bound": "the paper's bound"}
RULES = (
    "A strategy's speed is Diagonal's makespan divided by its own, averaged over the five kernels.",
    "A lead is a difference of speeds, taken seed by seed. It holds if its 95% confidence "
    "interval lies above zero, does not hold if the interval lies below zero, and is otherwise "
    f"within noise. One seed gives no interval, so ±{NOISE_OF_ONE_SEED} stands in for it.",
    "A ranking is tested by Spearman's correlation with the measured speeds. It holds if at most "
    f"{SIGNIFICANCE:.0%} of all orders of the strategies correlate as well, does not hold if the "
    "correlation is zero or negative, and is otherwise within noise.",
    "A lesson holds if all its tests hold, does not hold if any does not, and is otherwise "
    "within noise.",
)

_SHARING_SWITCHES = ["full-spread", "random-endpoint"]


@dataclass(frozen=True)
class Check:
    claim: str
    value: float
    """A lead, or a rank correlation."""
    evidence: str
    verdict: Verdict


@dataclass(frozen=True)
class Lesson:
    number: int
    statement: str
    verdict: Verdict
    checks: tuple[Check, ...]


def judge_lessons(measured: Measurements, table_1: pd.DataFrame) -> list[Lesson]:
    lessons = {
        "HyperX needs allocation strategies of its own": _old_rules(measured),
        "Partition bandwidth is a key indicator of performance": _bandwidth(measured, table_1),
        "Under interference, strategies without switch locality are slower": _locality(measured),
        "With fabric partitioning, the most partition bandwidth is best": _partitioning(measured),
    }
    return [
        Lesson(number, statement, _worst(checks), tuple(checks))
        for number, (statement, checks) in enumerate(lessons.items(), start=1)
    ]


def _worst(checks: Sequence[Check]) -> Verdict:
    return max((check.verdict for check in checks), key=get_args(Verdict).index)


def lead(claim: str, by_seed: "pd.Series[float]") -> Check:
    mean = float(by_seed.mean())
    margin = mean_interval(by_seed).margin if len(by_seed) > 1 else NOISE_OF_ONE_SEED
    verdict: Verdict = "holds" if mean > 0 else "does not hold"
    evidence = f"lead {mean:+.3f} ± {margin:.3f}"
    return Check(claim, mean, evidence, verdict if abs(mean) > margin else "within noise")


def ranking(claim: str, predictor: "pd.Series[float]", speeds: "pd.Series[float]") -> Check:
    """An exact permutation test of Spearman's correlation."""
    # Rounded, so that the solver's last digits do not break a tie.
    ranks = np.array([predictor.round(6)[speeds.index].rank(), speeds.rank()])
    expected, found = ranks - ranks.mean()
    scale = np.linalg.norm(expected) * np.linalg.norm(found) or 1.0
    correlation = float(expected @ found / scale)
    chance = float((np.array(list(permutations(found))) @ expected >= expected @ found).mean())
    verdict: Verdict = "holds" if chance <= SIGNIFICANCE else "within noise"
    evidence = f"correlation {correlation:.2f}; {chance:.1%} of orders do as well"
    return Check(claim, correlation, evidence, verdict if correlation > 0 else "does not hold")


def _old_rules(measured: Measurements) -> list[Check]:
    speeds = measured.speeds(*TABLE_3, *TABLE_4)
    convex = speeds[["row", "rectangular", "full-spread"]].mean().idxmax()
    large = measured.speeds(TABLE_4[-1])
    return [
        lead(
            "Least distance, a torus's rule, does not win: diagonal leads row over all rows of "
            "Tables 3 and 4.",
            speeds["diagonal"] - speeds["row"],
        ),
        lead(
            "Convexity, a fat-tree's rule, does not win: over the same rows, diagonal leads the "
            f"best convex strategy, {convex}.",
            speeds["diagonal"] - speeds[convex],
        ),
        lead(
            "Spreading large jobs, a Dragonfly's rule, does not win: diagonal leads full-spread "
            "at 128 ranks under interference.",
            large["diagonal"] - large["full-spread"],
        ),
    ]


def _bandwidth(measured: Measurements, table_1: pd.DataFrame) -> list[Check]:
    speeds = measured.speeds(HALF_FULL).mean()
    return [
        ranking(
            f"Ranking by {name} predicts the speeds of 64-rank jobs on a half-full machine.",
            table_1[column],
            speeds,
        )
        for column, name in RANKINGS.items()
    ]


def _locality(measured: Measurements) -> list[Check]:
    speeds = measured.speeds(*TABLE_4)
    sharing, local = speeds[_SHARING_SWITCHES], speeds.drop(columns=_SHARING_SWITCHES)
    best = sharing.mean().idxmax()
    return [
        lead(
            "Over Table 4, the five strategies with switch locality lead the two without, on "
            "average.",
            local.mean(axis="columns") - sharing.mean(axis="columns"),
        ),
        lead(
            f"Over Table 4, diagonal leads the better of those two, {best}, which has more PB.",
            speeds["diagonal"] - speeds[best],
        ),
    ]


def _partitioning(measured: Measurements) -> list[Check]:
    speeds = measured.speeds(PARTITIONED)
    rival = speeds.drop(columns=_SHARING_SWITCHES).mean().idxmax()
    gains = (measured.makespans(NOISY) / measured.makespans(PARTITIONED)).groupby("seed").mean()
    return [
        *(
            lead(
                f"In Figure 12, {name} leads the best strategy with switch locality, {rival}.",
                speeds[name] - speeds[rival],
            )
            for name in _SHARING_SWITCHES
        ),
        lead(
            "Partitioning speeds those two up more than it does row (makespans of Figure 10 "
            "divided by those of Figure 12).",
            gains[_SHARING_SWITCHES].mean(axis="columns") - gains["row"],
        ),
    ]
