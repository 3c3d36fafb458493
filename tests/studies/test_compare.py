import csv
import json
from dataclasses import replace
from statistics import fmean

import pytest

import hxalloc
from hxalloc._placement.orders import ORDERS
from hxalloc._studies.candidates import Makespan

SMALL = {"topology": "4x4", "ranks": 16, "packets": 16, "noise_warmup": 300, "seeds": 3}
SMALL_FLAGS = (
    "--topology",
    "4x4",
    "--ranks",
    16,
    "--packets",
    16,
    "--noise-warmup",
    300,
    "--seeds",
    3,
)


@pytest.fixture(scope="module")
def small():
    return hxalloc.compare(**SMALL)


def by_name(comparison):
    return {row.strategy: row for row in comparison.rows}


def test_with_no_arguments_it_answers_the_papers_question(cli):
    done = cli("compare")
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    rows = {words[0]: words[1:5] for line in lines[6:13] if (words := line.split())}
    assert set(rows) == set(ORDERS)
    assert rows["row"] == ["0.88", "convex", "yes", "1.00"]
    assert rows["diagonal"] == ["1.75", "non-convex", "yes", "2.00"]
    alone = {words[0]: int(words[5].replace(",", "")) for words in map(str.split, lines[6:13])}
    assert alone["full-spread"] == pytest.approx(126 * 16, rel=0.02)  # its nodes' links never rest
    assert "Best for omni-war routing, under noise: diagonal" in done.stdout
    verdict = " ".join(done.stdout.split())
    assert "Its lead over" in verdict and "cannot tell" not in verdict
    assert max(map(len, lines)) <= 80


def test_figures_are_those_of_the_plain_scenarios(small):
    job = {"strategy": "random-switch", "ranks": 16, "workload": {"kind": "all-to-all"}}
    noise = {"strategy": "rest", "workload": {"kind": "permutation", "load": 1.0}}
    row = by_name(small)["random-switch"]
    for makespan, jobs in ((row.alone, [job]), (row.under_noise, [job | {"start": 300}, noise])):
        scenario = {"topology": {"sides": [4, 4]}, "jobs": jobs}
        assert makespan.runs == tuple(
            hxalloc.simulate(scenario, seed=n).jobs[0].cycles for n in (1, 2, 3)
        )
    singles = [
        hxalloc.compare(**SMALL | {"seeds": 1}, strategies="random-switch", seed=n)
        for n in (1, 2, 3)
    ]
    bandwidths = [each.rows[0].metrics.bandwidth for each in singles]
    assert row.metrics.bandwidth == pytest.approx(fmean(bandwidths))


def test_json_and_csv_hold_the_same_figures(cli, small):
    assert json.loads(cli("compare", *SMALL_FLAGS, "--json").stdout) == small.to_dict()
    rows = csv.DictReader(cli("compare", *SMALL_FLAGS, "--csv").stdout.splitlines())
    assert [(row["strategy"], float(row["makespan_noise"]), row["routing"]) for row in rows] == [
        (row.strategy, row.under_noise.mean, "omni-war") for row in small.rows
    ]


@pytest.mark.parametrize(
    ("runs", "tied", "words"),
    [
        ([(100, 101, 102), (150, 151, 152), (200, 201, 202)], [], "lead over b is 50% (95%"),
        ([(3603, 3604, 3605), (3605, 3606, 3607), (7208,) * 3], ["b"], "a tie with b, within 2%"),
        ([(100, 110, 90), (101, 90, 110), (200, 201, 202)], ["b"], "cannot tell it from b; that"),
        ([(5500, 5522, 5544), (7000, 10558, 14116), (20000,) * 3], ["b"], "such as --seeds 10"),
        ([(100, 100, 100)] * 3, ["b", "c"], "a tie with all the others"),
    ],
)
def test_the_verdict_sizes_a_lead_and_tells_a_tie_from_too_few_seeds(small, runs, tied, words):
    rows = [
        replace(small.rows[0], strategy=name, under_noise=Makespan(each))
        for name, each in zip("abc", runs, strict=True)
    ]
    comparison = replace(small, rows=rows, routing="dal")
    assert (comparison.best, comparison.within_noise) == ("a", tied)
    headline = comparison.verdict.splitlines()[0]
    assert words in headline and "dal routing" in headline


def test_seeds_are_added_only_while_the_verdict_is_open():
    options = SMALL | {"seeds": None}
    assert hxalloc.compare(**options, strategies=["row", "diagonal"], noise_load=0).seeds == (
        1,
        2,
        3,
    )


def test_no_more_seeds_go_to_a_strategy_that_has_clearly_lost():
    options = SMALL | {"packets": 64, "seeds": None}
    close = hxalloc.compare(**options)
    counts = [len(row.under_noise.runs) for row in close.rows]
    assert counts[-1] == 3 < counts[0] == len(close.seeds) and not close.within_noise
    assert f"3 to {counts[0]} seeds" in close.question
    last = close.rows[-1]
    assert hxalloc.compare(**options | {"seeds": 3}, strategies=last.strategy).rows == [last]


@pytest.fixture
def compare_with_times(monkeypatch):
    def compare(times):
        def makespan(self, candidate, noisy):
            return Makespan(tuple(times[candidate.strategy][: len(candidate.seeds)]))

        monkeypatch.setattr("hxalloc._studies.trials.Trials.makespan", makespan)
        return hxalloc.compare(**SMALL | {"seeds": None}, strategies=list(times), noise_load=0)

    return compare


def test_an_open_lead_gets_a_quarter_more_seeds_at_a_time(compare_with_times):
    # With these, Welch's interval for the lead is open at five seeds, and clear at seven.
    times = {"diagonal": [100, 110, 90] * 8, "full-spread": [112, 122, 102] * 8, "row": [200] * 24}
    comparison = compare_with_times(times)
    assert [len(row.alone.runs) for row in comparison.rows] == [7, 7, 3]


def test_a_lead_that_is_only_just_clear_gets_another_seed(compare_with_times):
    # At three seeds it is 20 ± 17.4 at 95%, but ± 25.1 at 97.5%.
    times = {"diagonal": [100] * 24, "row": [113, 120, 127] * 8}
    comparison = compare_with_times(times)
    assert [len(row.alone.runs) for row in comparison.rows] == [4, 4]


def test_the_same_placement_under_two_names_is_a_tie_at_once():
    def first(machine, free, size, rng):
        return free[:size]

    twins = hxalloc.compare(**SMALL | {"seeds": None}, strategies=["row", first])
    assert len(set(twins.rows[0].under_noise.runs)) == 3
    assert (twins.best, twins.tied, twins.seeds) == ("row", ["first"], (1, 2, 3))


def test_seeds_go_to_what_is_open_against_the_thriftiest_of_a_tie(compare_with_times):
    # At three seeds, full-spread has lost to diagonal, but not to row, which ties with that.
    times = {"diagonal": [1000] * 24, "row": [1011, 1019, 1027] * 8, "full-spread": [1041] * 24}
    comparison = compare_with_times(times)
    assert (comparison.best, comparison.within_noise) == ("row", ["diagonal"])
    assert [len(row.alone.runs) for row in comparison.rows] == [4, 3, 4]


def test_a_rounding_error_puts_no_twin_ahead_of_first_fit(small):
    times = {"row": (0.1 + 0.2,) * 3, "diagonal": (0.3,) * 3}
    rows = [
        replace(small.rows[0], strategy=name, under_noise=Makespan((1, 1, 1), seconds))
        for name, seconds in times.items()
    ]
    assert replace(small, rows=rows).ranked() == rows


def test_wide_letters_keep_the_columns_in_line(small):
    rows = [
        replace(row, strategy=name) for row, name in zip(small.rows, ["名前", "name"], strict=False)
    ]
    wide, plain = str(replace(small, rows=rows)).splitlines()[6:8]
    assert len(wide) + 2 == len(plain)


def test_the_noise_is_warm_unless_it_is_told_otherwise():
    def slowdown(**options):
        comparison = hxalloc.compare(
            "4x4", ranks=16, packets=16, strategies="full-spread", seeds=3, **options
        )
        [row] = comparison.rows
        return row.under_noise.mean / row.alone.mean, comparison.noise

    (warm, noise), (cold, _) = slowdown(), slowdown(noise_warmup=0)
    assert noise == {"pattern": "permutation", "load": 1, "warmup": 3200}
    light, noise = slowdown(noise="uniform", noise_load=0.05, noise_warmup="5.12 us")
    assert noise == {"pattern": "uniform", "load": 0.05, "warmup": 1000}
    assert warm > cold > light


def test_one_seed_claims_no_significance():
    verdict = hxalloc.compare(**SMALL | {"seeds": 1}).verdict
    assert "One seed cannot tell" in verdict and "interval" not in verdict


def test_unsuited_strategies_are_left_out_with_a_note():
    comparison = hxalloc.compare(topology=[3, 2, 2], concentration=3, ranks=9, packets=9, seeds=1)
    assert set(ORDERS) - set(by_name(comparison)) == {"rectangular", "l-shape"}
    assert [note.split()[0] for note in comparison.notes] == ["rectangular", "l-shape"]


def test_routing_and_partitioning_reach_the_simulator(small):
    before = by_name(small)["full-spread"].under_noise
    for options, words in (
        ({"routing": "dor"}, "dor routing"),
        ({"fabric_partitioning": True}, "omni-war routing with fabric partitioning"),
    ):
        comparison = hxalloc.compare(**SMALL, strategies=["full-spread"], **options)
        assert comparison.rows[0].under_noise != before and words in comparison.verdict
        assert ("PB dor" in str(comparison)) == ("routing" in options)


def test_own_strategies_stand_beside_ours(small, tmp_path):
    (tmp_path / "mine.py").write_text("def first(machine, free, size, rng): return free[:size]")
    strategies = ["Row", "row", f"{tmp_path}/mine.py:first", lambda m, free, size, rng: free[:size]]
    rows = by_name(hxalloc.compare(**SMALL, strategies=strategies))
    assert set(rows) == {"row", "first", "<lambda>"}
    assert {row.under_noise for row in rows.values()} == {by_name(small)["row"].under_noise}


def test_a_machine_file_uses_only_its_nodes_and_respects_failed_cables(tmp_path):
    machine = {
        "routing": "min",
        "topology": {"sides": [3, 3], "concentration": 2},
        "nodes": {f"{y},{x}": f"n{y}{x}" for y in range(3) for x in range(3)},
        "failed_cables": [["0,0", "0,1"]],
    }
    (tmp_path / "machine.json").write_text(json.dumps(machine))
    comparison = hxalloc.compare(tmp_path / "machine.json", ranks=3, packets=6, seeds=1)
    rows = by_name(comparison)
    assert set(rows) == {*ORDERS, "balanced"} and comparison.routing == "min"
    assert all(endpoint % 2 == 0 for row in rows.values() for endpoint in row.endpoints)
    assert rows["row"].metrics.max_distance == 2
    assert comparison.machine.failed_cables == {(0, 1)}


@pytest.mark.parametrize("ranks", [1, 4, 63, 64])
def test_jobs_at_the_extremes(ranks):
    comparison = hxalloc.compare("4x4", ranks=ranks, packets=4, strategies=["row"], seeds=2)
    [row] = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["strategies"]
    assert (row["bandwidth"] is None) == (ranks <= 4)
    assert (row["makespan_noise"] is None) == (ranks >= 63) == ("no room" in str(comparison))
    assert ("sends nothing" in str(comparison)) == (ranks == 1)


def test_a_users_namesake_does_not_pass_for_our_strategy():
    def row(machine, free, size, rng):
        return free[-size:]

    rows = by_name(hxalloc.compare("2x2", ranks=4, packets=4, strategies=[row, "row"], seeds=1))
    assert (rows["row"].endpoints[0], rows["row #2"].endpoints[0]) == (0, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranks": 513}, "513 ranks do not fit"),
        ({"ranks": 0}, "ranks: should be greater"),
        ({"seeds": 0}, "seeds: should be greater"),
        ({"topology": "8by8"}, "write them like 8x8"),
        ({"topology": "900x900"}, "past the limit"),
        ({"workload": "all-to-al"}, "did you mean 'all-to-all'"),
        ({"workload": {"kind": "uniform", "load": 0.5}}, "needs a job that ends"),
        ({"routing": "omniwar"}, "did you mean 'omni-war'"),
        ({"strategies": ["diagnal"]}, "did you mean 'diagonal'"),
        ({"strategies": ["l-shape"], "topology": "12x8"}, "needs a square"),
        ({"router": {"virtual_channels": 1}}, "virtual_channels"),
        ({"machine": "m.toml", "topology": "4x4"}, "either a machine file or a topology"),
        ({"machine": "missing.toml"}, "missing.toml: cannot read it"),
        ({"noise": "tornato"}, "^noise: unknown pattern"),
        ({"noise": "bit-reversal"}, "^noise: bit-reversal needs a power of two"),
        ({"noise_load": 2}, "noise_load: should be less"),
        ({"noise_warmup": "soon"}, "noise_warmup: cannot read"),
        ({"noise_warmup": "1e30 s"}, "^noise_warmup: past the limit"),
        ({"report": "."}, "name a file"),
        ({"report": "report.pdf"}, "the report is a web page"),
        ({"report": "x" * 300}, "name another"),
        ({"workload": "switch-permutation", "ranks": 8}, "^workload: switch-permutation needs"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(hxalloc.InputError, match=message):
        hxalloc.compare(**options)
