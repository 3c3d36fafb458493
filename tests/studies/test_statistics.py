from math import isnan

import numpy as np
import pytest
from scipy import stats

from hxalloc._runs.statistics import difference_interval, geometric_interval, mean_interval

FIRST, SECOND = [10.0, 12.5, 11.0], [7.0, 9.0, 14.0, 8.5]


def test_intervals_are_scipys():
    assert mean_interval(FIRST)[1:] == pytest.approx(
        stats.ttest_1samp(FIRST, 0).confidence_interval()
    )
    welch = stats.ttest_ind(FIRST, SECOND, equal_var=False).confidence_interval()
    assert difference_interval(FIRST, SECOND)[1:] == pytest.approx(welch)


def test_the_geometric_interval_is_symmetric_in_ratios():
    mean, low, high = geometric_interval([1, 2, 4])
    assert (mean, low * high) == pytest.approx((2, 4))


def test_one_sample_has_no_interval_and_proves_nothing():
    for estimate in (mean_interval([3, None, np.nan]), difference_interval([5], [2])):
        assert estimate.mean == 3 and isnan(estimate.margin)


def test_samples_that_never_vary_differ_only_if_they_are_unequal():
    assert difference_interval([5, 5], [4, 4]) == (1, 1, 1)
    assert difference_interval([5, 5], [5, 5]) == (0, 0, 0)
