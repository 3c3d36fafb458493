import csv
import json

import pytest

import hxalloc
from hxalloc._studies.curve.report import _cells
from hxalloc._studies.summary import PACKET_LATENCY

QUICK = {"concentration": 4, "measure": 3000}


@pytest.fixture(scope="module")
def shifted():
    """The 4 nodes of a switch share one direct cable. Detours of two hops add as much again."""
    return hxalloc.curve([4], routing=["dor", "omni-war"], pattern="shift", **QUICK)


def test_it_finds_the_knee_that_the_cables_dictate(shifted):
    direct, adaptive = shifted.lines
    assert direct.saturation == pytest.approx(0.25, rel=0.04)
    assert direct.points[-1].accepted_load == pytest.approx(0.25, rel=0.01)
    assert adaptive.saturation == pytest.approx(0.5, rel=0.06)
    assert adaptive.points[-1].accepted_load == pytest.approx(0.5, rel=0.01)
    assert all((point.packet_latency is None) == point.saturated for point in direct.points)


def test_loads_are_densest_near_the_knee(shifted):
    for line in shifted.lines:
        shares = [point.load / line.saturation for point in line.points]
        assert shares == sorted(shares) and shares[0] < 0.1 and line.points[-1].load == 1
        assert sum(0.8 < share < 1.2 for share in shares) > 2 * sum(s < 0.4 for s in shares)


def test_a_point_is_the_plain_scenario(shifted):
    point = shifted.lines[1].points[2]
    result = hxalloc.simulate(
        {
            "topology": {"sides": [4], "concentration": 4},
            "window": {"warmup": point.warmup, "measure": point.measure},
            "jobs": [{"strategy": "rest", "workload": {"kind": "shift", "load": point.load}}],
        }
    )
    assert point.packet_latency == result.packet_latency
    assert point.accepted_load == result.accepted_load


def test_no_latency_is_drawn_past_the_knee():
    # So short a window takes a little more than the cable's quarter for sustained.
    [line] = hxalloc.curve([4], routing="dor", pattern="tornado", measure=300).lines
    assert any(point.load > line.saturation and point.packet_latency for point in line.points)
    latencies = [cell.estimates[PACKET_LATENCY].mean for cell in _cells(line)]
    assert [x > 0 for x in latencies] == [point.load <= line.saturation for point in line.points]


def test_a_short_warm_up_is_lengthened():
    curves = hxalloc.curve([4], routing="dor", pattern="shift", loads=[0.2, 1], warmup=10, **QUICK)
    light, full = curves.lines[0].points
    assert 10 < light.warmup < full.warmup and light.steady and full.steady
    assert "lengthened for 2 of 2" in curves.notes[0]


def test_nodes_that_send_nothing_do_not_pass_for_saturation():
    def one_way(pattern, rng):
        pattern.send(0, 1, 1)

    [line] = (curves := hxalloc.curve("2x2", pattern=one_way, loads=[0.5], measure=9000)).lines
    assert (line.pattern, line.saturation) == ("one_way", 0.5)
    assert "12% of the nodes send" in curves.notes[0]


def test_the_command_draws_every_line_that_can_run(cli, tmp_path):
    tree = 'kind="fat-tree", children=[4], parents=[2], concentration=2'
    done = cli(
        *("curve", "--topology", "3x3", "--topology", tree, "--routing", "dal", "--routing", "min"),
        *("--pattern", 'kind="hotspot", name="=hot $1$"', "--load", 0.1, "--load", 0.9),
        *("--measure", 500, "--seeds", 2, "--out", tmp_path, "--json"),
    )
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert len(answer["lines"]) == 3 and "is left out" in answer["notes"][0]
    rows = list(csv.DictReader((tmp_path / "curve.csv").read_text().splitlines()))
    assert len(rows) == 6 and rows[0]["pattern"] == "'=hot $1$"
    for name in ("latency", "throughput"):
        assert ">dal<" in (tmp_path / "figures" / f"{name}.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "tornato"}, "did you mean 'tornado'"),
        ({"pattern": {"kind": "all-to-all"}}, "a job that ends"),
        ({"pattern": "tornado", "topology": "2x2"}, "no node sends"),
        ({"routing": ["dor", "valient"]}, "did you mean 'valiant'"),
        ({"loads": [1.5]}, r"loads\[0\]"),
        ({"lines": "seed"}, "choose from: routing"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(hxalloc.InputError, match=message):
        hxalloc.curve(**options)
