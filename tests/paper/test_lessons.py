"""Verdicts, tables and peaks, from makespans made up so that the answer is known."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import hxalloc
from hxalloc._studies.paper import figures, published
from hxalloc._studies.paper.experiments import FULL, HALF_FULL, NOISY, TABLE_3, TABLE_4
from hxalloc._studies.paper.lessons import judge_lessons, lead, ranking
from hxalloc._studies.paper.measurements import Measurements
from hxalloc._studies.paper.properties import ENDPOINTS_BY_RADIX, table_1
from hxalloc._studies.paper.published import STRATEGIES, gaps

PRINTED = pd.read_csv(Path(__file__).parent / "data" / "paper-tables.csv")


class MadeUp(Measurements):
    """Makespans from a function of (experiment, strategy, workload, seed)."""

    def __init__(self, cycles):
        self.__dict__["cycles"] = cycles

    def makespans(self, experiment):
        runs = pd.MultiIndex.from_product(
            [experiment.workloads, [1, 2, 3]], names=["workload", "seed"]
        )
        columns = {
            name: [self.cycles(experiment, name, *run) for run in runs]
            for name in experiment.strategies
        }
        return pd.DataFrame(columns, runs)


def printed_speed(experiment, name):
    if experiment.fabric_partitioning:
        return 1.2 if name in ("full-spread", "random-endpoint") else printed_speed(NOISY, name)
    return PRINTED[name][[*TABLE_3, *TABLE_4].index(experiment)]


@pytest.fixture(scope="module")
def properties():
    return table_1()


@pytest.mark.parametrize(
    ("power", "verdict"), [(-1, "holds"), (1, "does not hold")], ids=["as printed", "reversed"]
)
def test_verdicts_follow_the_data(properties, power, verdict):
    measured = MadeUp(lambda each, name, *_: 1000 * printed_speed(each, name) ** power)
    lessons = judge_lessons(measured, properties)
    assert [lesson.verdict for lesson in lessons] == [verdict] * 4
    assert {check.verdict for lesson in lessons for check in lesson.checks} == {verdict}


def test_the_leads_of_the_printed_tables(properties):
    measured = MadeUp(lambda each, name, *_: 1000 / printed_speed(each, name))
    first, _, third, fourth = (
        [check.value for check in lesson.checks] for lesson in judge_lessons(measured, properties)
    )
    # The printed columns of row and full-spread sum to 6.84 and 7.57.
    assert first == pytest.approx([1 - 6.84 / 8, 1 - 7.57 / 8, 1 - 0.76])
    # In Table 4, the ten local cells sum to 9.02 and the other four to 2.88.
    assert third == pytest.approx([9.02 / 10 - 2.88 / 4, 1 - (0.66 + 0.80) / 2])
    assert fourth == pytest.approx([0.2, 0.2, 1.2 / 0.66 - 1])


def test_a_leads_margin_is_students():
    # A standard deviation of 0.1, and t = 4.303 for two degrees of freedom.
    assert lead("", pd.Series([0.2, 0.3, 0.4])).evidence == "lead +0.300 ± 0.248"


def test_seeds_that_disagree_are_within_noise(properties):
    def cycles(each, name, workload, seed):
        return 1000 * printed_speed(each, name) ** (1 if seed == 2 else -1)

    verdicts = [lesson.verdict for lesson in judge_lessons(MadeUp(cycles), properties)]
    assert [verdicts[0], *verdicts[2:]] == ["within noise"] * 3


@pytest.mark.parametrize(
    ("by_seed", "verdict"),
    [
        ([0.01, 0.011, 0.012], "holds"),
        ([0.3, 0.02, 0.2], "within noise"),
        ([0.0, 0.0, 0.0], "within noise"),
        ([0.06], "holds"),
        ([0.04], "within noise"),
        ([-0.06], "does not hold"),
    ],
)
def test_a_lead_must_exceed_its_noise(by_seed, verdict):
    assert lead("", pd.Series(by_seed)).verdict == verdict


@pytest.mark.parametrize(
    ("speeds", "verdict"),
    [
        ([1, 2, 3, 4, 5], "holds"),
        ([2, 1, 5, 3, 4], "within noise"),
        ([5, 3, 4, 1, 2], "does not hold"),
    ],
)
def test_rankings_match_a_naive_permutation_test(speeds, verdict):
    bandwidths = [0.25, 1, 1, 2, 8]
    # Given in another order, and with the solver's error on a tie.
    check = ranking("", pd.Series([0.25, 1, 1 - 1e-9, 2, 8])[::-1], pd.Series(speeds))
    found = spearmanr(bandwidths, speeds).statistic
    others = np.array([spearmanr(bandwidths, order).statistic for order in permutations(speeds)])
    assert (check.value, check.verdict) == (pytest.approx(found), verdict)
    assert f"{(others >= found - 1e-9).mean():.1%}" in check.evidence


def test_the_published_tables_are_the_papers():
    pd.testing.assert_frame_equal(published.tables().astype(float), PRINTED.astype(float))


def test_gaps_count_neither_diagonal_nor_empty_cells():
    def cycles(each, name, *_):
        shift = 0 if name == "diagonal" else 0.1 if each.background else -0.02
        return 1000 / (printed_speed(each, name) + shift)

    ours = MadeUp(cycles).table([*TABLE_3, *TABLE_4])
    assert gaps(ours) == pytest.approx({3: 0.02, 4: 0.1})


def test_peaks_name_the_kernel_and_the_strategy():
    slow = {(HALF_FULL, "row", "involution"): 2500, (FULL, "l-shape", "all-reduce"): 1250}
    half, full = map(MadeUp(lambda *run: slow.get(run[:3], 1000)).peak, (HALF_FULL, FULL))
    assert half[:4] == (4, 2.5, "involution", "row")
    assert full[:4] == (8, 1.25, "all-reduce", "l-shape")


def test_table_1_is_exact(properties):
    fixed = ["row", "diagonal", "full-spread", "l-shape", "rectangular"]
    assert list(properties.bandwidth[fixed]) == pytest.approx([1, 2, 8, 1, 0.25])
    assert list(properties.mean_distance[fixed]) == [0.875, 1.75, 1.75, 1.25, 1.25]
    for column in ("convexity", "switch_locality", "max_distance"):
        assert list(properties[column]) == list(properties[f"paper_{column}"])
    # What the paper prints for the random strategies is the bound, far above the true PB.
    random = properties.drop(fixed)
    assert list(random.bandwidth_bound) == pytest.approx(list(random.paper_bandwidth), rel=0.1)
    assert (random.bandwidth < 0.7 * random.bandwidth_bound).all()


def test_table_1_has_the_means_of_random_placements(properties):
    # Two switches differ in 1.75 coordinates, or somewhat more if they cannot be the same.
    expected = {
        "random-switch": 7 / 8 * 1.75 * 64 / 63,
        "random-endpoint": 63 / 64 * 1.75 * 512 / 511,
    }
    for name, distance in expected.items():
        assert properties.mean_distance[name] == pytest.approx(distance, abs=0.02)
        scenario = {"topology": {"sides": [8, 8]}, "jobs": [{"strategy": name, "ranks": 64}]}
        drawn = [hxalloc.analyze(scenario, seed=seed).jobs[0].bandwidth for seed in range(1, 21)]
        assert properties.bandwidth[name] == pytest.approx(np.mean(drawn))


def test_figure_4_gives_the_papers_sizes():
    for (name, radix), endpoints in published.SIZES.items():
        assert ENDPOINTS_BY_RADIX[name](radix) == endpoints
    assert ENDPOINTS_BY_RADIX["Dragonfly"](64) == 512 * 513
    assert ENDPOINTS_BY_RADIX["Dragonfly, trunking 4"](64) == 512 * 129


def test_no_bar_is_cut_short():
    def cycles(each, name, workload, seed):
        return 1000 * (1 + each.background * each.workloads.index(workload)) + seed

    for axes in figures.interference(MadeUp(cycles), NOISY).axes:
        assert len(axes.patches) == 2 * len(STRATEGIES)
        assert max(bar.get_width() for bar in axes.patches) < axes.get_xlim()[1]
