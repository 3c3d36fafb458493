"""The criteria of `benchmarks/seconds.py`, without its longest runs."""

import pytest
from flow.runs import job, line, on, stream

import hxalloc
from benchmarks import seconds

MIB = 1 << 20
RECORDS = seconds.read_records("hardware.jsonl")


def missed(criteria):
    return [each for each in criteria if not each.holds]


def test_times_are_those_of_real_machines():
    points = seconds.points_of(RECORDS, "quiet")
    assert len(points) > 200
    assert missed(seconds.judged("quiet", points, 1.3, 0.88)) == []


def test_a_link_speed_alone_gives_fair_times():
    small = [each for each in RECORDS if len(each["scenario"]["jobs"][0].get("endpoints", ())) < 99]
    assert missed(seconds.judged("bare", seconds.points_of(small, "quiet", True), 1.8, 0.6)) == []


def sharing_a_cable(afar, gbps, slow_down):
    """A record by hand. Four senders get a quarter of an adapter each, and some use the cable."""
    senders = [*range(afar), *range(6, 10 - afar)]
    incast = job([5, *senders], {"kind": "pairs", "destinations": [0] * 5, "load": 1})
    scenario = on(line(2, 5) | {"cable_gbps": gbps}, stream(4, 9, 1), incast)
    points = {"points": [[MIB, slow_down]], "points_alone": [[MIB, 1]]}
    return {"name": "by hand", "set": "congested", "scenario": scenario, **points}


def test_an_incast_slows_a_job_only_by_what_it_takes_of_their_cables():
    """The real machines have room for it, so "no slow-down" would match them, but not the rest."""
    real = [each for each in RECORDS if each["name"].endswith("16n/under-incast")]
    assert missed(seconds.judged("incast", seconds.points_of(real, "congested"), 1.1, 0.85)) == []
    by_hand = [sharing_a_cable(1, 8, 4 / 3), sharing_a_cable(3, 8, 4), sharing_a_cable(3, 16, 1)]
    factors = [point.factor for point in seconds.points_of(by_hand, "congested")]
    assert factors == pytest.approx([1, 1, 1])

    for scenario in (each["scenario"] for each in real):
        first, incast = scenario["jobs"]
        first = first | {"workload": first["workload"] | {"bytes": MIB}}
        result = hxalloc.simulate(scenario | {"jobs": [first, incast]}, links=True)
        [receiver] = result.node_links.hottest(1)
        assert receiver["by_job"] == pytest.approx([0, 1], abs=0.01)


def test_flows_agree_with_simgrid():
    assert missed(seconds.simgrid()) == []


def test_flows_agree_with_packets():
    assert missed(seconds.against_packets(list(seconds.large_collectives())[::7])) == []
