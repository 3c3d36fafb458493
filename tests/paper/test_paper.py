"""A tiny reproduction, end to end."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import hxalloc
from hxalloc._studies.paper.experiments import EXTRAS, KERNELS, PARTS

PRINTED = pd.read_csv(Path(__file__).parent / "data" / "paper-tables.csv")
TINY = ("--quick", "--packets", 8)

pytestmark = pytest.mark.xdist_group("paper")


@pytest.fixture(scope="module")
def tiny(cli, tmp_path_factory):
    """The folder and the JSON of every part and every extra."""
    folder = tmp_path_factory.mktemp("paper")
    done = cli("paper", *TINY, "--extra", "all", "--out", folder, "--json")
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


def test_the_tables_have_the_papers_columns_and_rows(tiny):
    folder, printed = tiny
    ours = pd.read_csv(folder / "tables.csv")
    assert printed["parts"] == [*PARTS, *EXTRAS]
    pd.testing.assert_frame_equal(ours.iloc[:, :3], PRINTED.iloc[:, :3])
    pd.testing.assert_frame_equal(ours.isna(), PRINTED.isna())
    assert (ours.diagonal == 1).all()


def test_a_cell_is_the_mean_ratio_of_plain_simulations(tiny):
    workloads = [
        {"kind": "all-to-all", "rounds": 1},
        {"kind": "involution", "packets": 8},
        {"kind": "stencil", "neighborhood": "von-neumann", "rounds": 2},
        {"kind": "stencil", "neighborhood": "moore", "rounds": 1},
        {"kind": "all-reduce", "packets": 64},
    ]
    noise = {"strategy": "rest", "workload": {"kind": "permutation", "load": 1.0}}

    def cycles(strategy, workload, replicas, others):
        job = {"strategy": strategy, "ranks": 64, "replicas": replicas, "workload": workload}
        return hxalloc.simulate({"topology": {"sides": [8, 8]}, "jobs": [job, *others]}).cycles

    for row, setting in ((0, (4, [])), (6, (1, [noise]))):
        ratios = [cycles("diagonal", w, *setting) / cycles("row", w, *setting) for w in workloads]
        assert tiny[1]["tables"][row]["row"] == pytest.approx(fmean(ratios))


def test_a_run_that_parts_share_happens_once(tiny):
    folder, printed = tiny
    runs = pd.read_csv(folder / "results.csv")
    assert printed["runs"] == len(list((folder / "runs").iterdir())) == runs.run.nunique()
    assert not runs.run.duplicated().any()


def test_the_extras_run_what_they_name(tiny):
    runs = pd.read_csv(tiny[0] / "results.csv")
    for query, strategies in {
        "ranks == 256 and background": 6,
        "replicas == 8 and fabric_partitioning": 7,
        "routing == 'polarized'": 7,
        "topology == '4x4x4'": 5,
    }.items():
        chosen = runs.query(query)
        assert (chosen.strategy.nunique(), set(chosen.workload)) == (strategies, set(KERNELS))
    extras = pd.read_csv(tiny[0] / "extras.csv")
    assert list(extras.extra.unique()) == list(EXTRAS)
    first = runs.query("ranks == 256 and background").set_index(["strategy", "workload"]).cycles
    assert extras.diagonal_makespan[0] == pytest.approx(first["diagonal"].mean(), abs=1e-4)
    assert extras.row[0] == pytest.approx((first["diagonal"] / first["row"]).mean(), abs=1e-4)


def test_the_report_holds_it_all(tiny):
    folder, printed = tiny
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.goto((folder / "report.html").as_uri())
        images = page.evaluate("[...document.images].filter(i => i.naturalWidth).map(i => i.alt)")
        text = page.inner_text("main")
    assert images == [*(f"figure-{number}" for number in (4, *range(6, 13))), "tables"]
    assert all((folder / "figures" / f"{name}.pdf").exists() for name in images)
    assert f"{printed['tables'][0]['row']:.2f} (0.74)" in text
    assert f"{printed['peaks'][1]['speedup']:.2f} (2.30)" in text
    assert "nan" not in text.split()
    assert [lesson["number"] for lesson in printed["lessons"]] == [1, 2, 3, 4]
    for lesson in printed["lessons"]:
        assert f"{lesson['statement']}: {lesson['verdict']}" in text
        assert all(check["claim"] in text for check in lesson["checks"])


def test_each_experiment_is_an_ordinary_study(tiny):
    name = "8x8_min_static_2x64"
    alone = hxalloc.study(tiny[0] / "studies" / f"{name}.json")
    runs = pd.read_csv(tiny[0] / "results.csv").query("study == @name")
    assert list(alone.run) == list(runs.run)
    assert list(alone.cycles) == list(runs.cycles)


def test_flags_select_parts_and_stored_runs_are_reused(cli, tiny, tmp_path):
    shutil.copytree(tiny[0] / "runs", tmp_path / "runs")
    done = cli("paper", *TINY, "--part", "Table4,lessons", "--part", "3d", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert f"{tiny[1]['tables'][6]['row']:.2f} (0.70)" in done.stdout
    assert "Lesson 4" in done.stdout
    assert "Table 3" not in done.stdout
    assert "490 runs (490 reused)" in done.stdout
    assert list(pd.read_csv(tmp_path / "tables.csv").table) == [4, 4]


def test_a_failed_run_costs_only_the_parts_that_need_it(tmp_path):
    class Flaky(ThreadPoolExecutor):
        def submit(self, function, scenario, *arguments):
            if scenario.fabric_partitioning and scenario.jobs[0].strategy == "row":
                return super().submit(int, "a lost worker")
            return super().submit(function, scenario, *arguments)

    with Flaky(1) as pool, pytest.warns(UserWarning, match="left out figure-11.*a lost worker"):
        result = hxalloc.paper(
            tmp_path, parts=["figure-8", "figure-11"], packets=4, seeds=2, executor=pool
        )
    assert result.parts == ["figure-8"]
    assert (result.runs.status == "failed").sum() == 4
    assert "a lost worker" in (tmp_path / "report.html").read_text()


def test_python_writes_and_prints_nothing_unless_asked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    result = hxalloc.paper(parts="table-1", size="full")
    assert (result.packets, result.seeds) == (2048, 3)
    assert result.runs.empty
    assert "weakly-convex" in result._repr_html_()
    assert capsys.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parts": ["figur-9"]}, "did you mean 'figure-9'"),
        ({"parts": []}, "no part is chosen"),
        ({"extras": "polarised"}, "did you mean 'polarized'"),
        ({"size": "huge"}, "quick, default, full"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": 10**6}, "seeds"),
        ({"packets": 1.5}, "packets"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(hxalloc.InputError, match=message):
        hxalloc.paper(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_folder_in_an_outputs_place_is_refused_before_any_run(tmp_path):
    (tmp_path / "tables.csv").mkdir()
    with pytest.raises(hxalloc.InputError, match=r"tables\.csv: the output would replace this"):
        hxalloc.paper(tmp_path, parts="figure-8", packets=1, seeds=1)
    assert not (tmp_path / "runs").exists()


def test_the_command_refuses_two_sizes(cli, tmp_path):
    done = cli("paper", "--quick", "--full", "--out", tmp_path)
    assert (done.returncode, done.stderr) == (2, "error: give either --quick or --full\n")
