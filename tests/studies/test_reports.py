"""The pages, opened in Chromium."""

import csv
import json
import os
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from playwright.sync_api import sync_playwright

import hxalloc
from hxalloc._models.link_use import LinkLoads
from hxalloc._network.machine import Machine
from hxalloc._network.topology import Topology
from hxalloc._placement.strategies import NAMES
from hxalloc._reports.figures import draw_bars, panels
from hxalloc._reports.files import csv_text
from hxalloc._reports.maps import link_heat_maps, placement_maps
from hxalloc._reports.page import Page
from hxalloc._reports.ranks_over_time import COMPUTING_COLOR, WAITING_COLOR, add_ranks_over_time
from hxalloc._reports.run_tables import link_table, waiting_table
from hxalloc._reports.simulation import write_simulation_report
from hxalloc._reports.style import style_of

AWKWARD = "=<b id=bold>$x^$ & \x07名</b>"


@pytest.fixture(scope="module")
def view():
    """Open a file, check that it is whole and needs nothing else, and return the page."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(path):
            page = browser.new_page(offline=True, viewport={"width": 480, "height": 800})
            requests, errors = [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: errors.append(message.text))
            page.goto(path.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
            assert not errors
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            return page

        yield open_page
        browser.close()


def figures_of(page):
    return page.evaluate("[...document.images].map(image => image.alt)")


def test_the_study_command_writes_its_table_page_and_figures(cli, view, scenario, tmp_path):
    scenario["jobs"][0]["workload"] = {"kind": "uniform"}
    scenario["window"] = {"warmup": 200, "measure": 400}
    scenario["vary"] = {"strategy": ["row", "diagonal", "mine.py:broken"], "load": [0.2, 1.0]}
    (tmp_path / "mine.py").write_text("def broken(*arguments): raise ValueError('<b id=bold>')")
    (tmp_path / "study.json").write_text(json.dumps(scenario))
    done = cli("study", tmp_path / "study.json", "--out", tmp_path, "--seeds", 2, "--json")
    assert done.returncode == 1 and "failed: strategy = broken" in done.stderr
    printed = json.loads(done.stdout)
    assert (printed["new"], printed["failed"], len(printed["runs"])) == (8, 4, 12)

    page = view(tmp_path / "report.html")
    names = [
        "network latency against load",
        "packet latency against load",
        "accepted load against load",
        "fairness against load",
        "placements",
        "link use",
    ]
    assert figures_of(page) == names
    assert page.locator("tbody tr").count() == 4 and "±" in page.inner_text("tbody")
    assert "<b id=bold>" in page.inner_text("main") and not page.locator("#bold").count()
    for name in names:
        stem = tmp_path / "figures" / name.replace(" ", "-")
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        svg = stem.with_suffix(".svg").read_text()
        assert "diagonal" in "".join(ElementTree.fromstring(svg).itertext())
        if "against" in name:
            assert [each for each in NAMES[:7] if style_of(each).color.lower() in svg] == [
                "row",
                "diagonal",
            ]


def test_the_compare_report_keeps_a_users_name_as_text(view, tmp_path):
    def mine(machine, free, size, rng):
        return free[-size:]

    mine.__name__ = AWKWARD
    path = tmp_path / "new" / "report.html"
    comparison = hxalloc.compare("4x4", ranks=16, packets=16, strategies=["row", mine], report=path)
    page = view(path)
    assert figures_of(page) == ["makespan", "placements", "link use"]
    assert f"omni-war routing, under noise: {comparison.best}" in page.inner_text(".callout")
    assert AWKWARD in page.inner_text("tbody") and not page.locator("#bold").count()
    assert "matplotlib.pyplot" not in sys.modules


def test_the_simulation_report_names_jobs_and_hot_links(view, scenario, tmp_path):
    scenario["jobs"][0]["name"] = AWKWARD
    result = hxalloc.simulate(scenario, links=True)
    write_simulation_report(result, tmp_path / "report.html")
    page = view(tmp_path / "report.html")
    assert figures_of(page) == ["throughput over time", "placement", "link use"]
    assert result.links.hottest(1)[0]["name"] in page.inner_text("main")
    assert result.node_links.hottest(1)[0]["name"] in page.inner_text("main")
    assert AWKWARD in page.inner_text("tbody") and not page.locator("#bold").count()


@pytest.fixture(scope="module")
def handover():
    """Rank 0 computes for 3 ms and sends one packet. Rank 1 waits for it, and computes for 1 ms."""

    def pattern(pattern, rng):
        pattern.compute(0, seconds=0.003)
        pattern.send(0, 1)
        pattern.receive(1, 0)
        pattern.compute(1, seconds=0.001)

    job = {"name": "mine", "strategy": "row", "ranks": 2, "workload": pattern}
    scenario = {"topology": {"sides": [2], "concentration": 1}, "jobs": [job]}
    return hxalloc.simulate(scenario, model="flow", links=True, spans=True)


def test_a_runs_tables_give_its_times_and_hide_no_small_share(handover):
    assert waiting_table(handover.jobs)[1] == ["mine", "2.00 ms", "1.50 ms", "3.00 ms", "43%"]
    assert {tuple(row[1:]) for row in link_table(handover)[1:]} == {("mine <1%", "<1%")}


def test_ranks_over_time_shows_when_each_computes(handover, monkeypatch):
    figures = []
    monkeypatch.setattr(Page, "figure", lambda page, figure, *_: figures.append(figure))
    add_ranks_over_time(Page(""), handover, 0, "")
    image = figures[0].axes[0].images[0].get_array()
    around_3_ms = [int(share * image.shape[1]) for share in (0.74, 0.76)]
    assert [[to_hex(row[at]).upper() for at in around_3_ms] for row in image] == [
        [COMPUTING_COLOR, "#FFFFFF"],
        [WAITING_COLOR, COMPUTING_COLOR],
    ]


def test_maps_put_each_endpoint_and_link_where_the_key_says():
    machine = hxalloc.HyperX([2, 4], 3)
    image = placement_maps([("", machine, [("row", [3 * 6 + 1])])]).axes[0].images[0].get_array()
    assert np.argwhere(image[..., 2] == 0).tolist() == [[1, 2 * 3 + 1]]
    links = LinkLoads(np.array([6, 6]), np.array([7, 2]), np.array([0.5, 0.25]), np.eye(24)[20])
    image = link_heat_maps([("", machine, links)]).axes[0].images[0].get_array()
    assert image[3:, 24:36:3].tolist() == [[0.25, 0.25, 0, 0], [0, 0, 0, 0.5], [0, 0, 0, 1]]
    assert image.sum() == 6 * 0.25 + 3 * 0.5 + 4


def test_a_large_tree_has_a_row_for_each_rail_and_hides_no_hot_link():
    shape = {"children": [64, 4], "parents": [8, 4], "concentration": 16}
    topology = {"kind": "fat-tree", **shape, "adapters": 8, "rails": True}
    machine = Machine(Topology.parse(topology).build())
    [axes] = placement_maps([("", machine, [("row", [0])])]).axes
    assert (axes.images[0].get_array()[..., 2] == 0).sum(axis=1)[-9:].tolist() == [0, *[1] * 8]
    links = LinkLoads(np.array([256]), np.array([37]), np.array([0.75]))
    axes = link_heat_maps([("", machine, links)]).axes[0]
    rails = [f"rail {rail}" for rail in range(8)]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["spines", "level 2", *rails]
    image = axes.images[0].get_array()
    assert image.shape[1] <= 160 and image.sum() == 0.75


def test_bars_on_a_shared_axis_start_at_zero_and_are_never_cut():
    with panels(2, sharex=True) as (_, grid):
        draw_bars(grid[0], {"row": (1, -2, 4), "diagonal": (np.nan, np.nan, np.nan)})
        draw_bars(grid[1], {"row": (50, 40, 60)})
    left, right = grid[0].get_xlim()
    assert left == 0 and 60 <= right < 70


def test_maps_of_several_planes_are_framed_and_explained():
    [axes] = placement_maps([("", hxalloc.HyperX([3, 4, 2]), [("row", [0])])]).axes
    assert axes.spines["top"].get_visible() and "3 planes of 4x2" in axes.get_xlabel()


def test_our_strategies_differ_in_both_colour_and_marker():
    colors, markers = zip(*map(style_of, NAMES), strict=True)
    assert len(set(colors)) == len(set(markers)) == len(NAMES)


def test_a_spreadsheet_finds_no_formula_in_our_csv():
    table = pd.DataFrame({"=key": ["=1+1", "\t@x", "a,\nb"], "number": [-1.5, 2, None]})
    assert list(csv.reader(csv_text(table).splitlines(keepends=True))) == [
        ["'=key", "number"],
        ["'=1+1", "-1.5"],
        ["'\t@x", "2.0"],
        ["a,\nb", ""],
    ]
