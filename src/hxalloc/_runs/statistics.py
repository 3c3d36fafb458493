"""Confidence intervals over seeds or samples: Student's t, at 95%."""

from math import nan, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean and its interval. One sample gives no interval: both ends are then NaN."""

    mean: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        return (self.high - self.low) / 2


def _around(mean: float, standard_error: float, freedom: float, confidence: float) -> Estimate:
    margin = float(stdtrit(freedom, (1 + confidence) / 2)) * standard_error
    return Estimate(mean, mean - margin, mean + margin)


def mean_interval(samples: ArrayLike) -> Estimate:
    """Missing samples (None or NaN) are left out. For paired samples, pass their differences."""
    values = np.asarray(samples, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else nan, nan, nan)
    error = float(values.std(ddof=1)) / sqrt(len(values))
    return _around(float(values.mean()), error, len(values) - 1, CONFIDENCE)


def geometric_interval(ratios: ArrayLike) -> Estimate:
    """The geometric mean of ratios, such as speed-ups."""
    return Estimate(*np.exp(mean_interval(np.log(np.asarray(ratios, float)))).tolist())


def difference_interval(
    first: ArrayLike, second: ArrayLike, confidence: float = CONFIDENCE
) -> Estimate:
    """Welch's interval for the first mean less the second, from independent samples."""
    samples = [np.asarray(first, float), np.asarray(second, float)]
    difference = float(samples[0].mean() - samples[1].mean())
    sizes = np.array([len(each) for each in samples])
    if sizes.min() < 2:
        return Estimate(difference, nan, nan)
    variances = np.array([each.var(ddof=1) for each in samples]) / sizes
    if not variances.any():
        return Estimate(difference, difference, difference)
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return _around(difference, sqrt(variances.sum()), freedom, confidence)
