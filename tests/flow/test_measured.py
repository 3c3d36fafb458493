"""The criteria of `benchmarks/seconds.py`, without its longest runs."""

import pytest
from flow.runs import job, line, on, stream

import hxalloc
from benchmarks import seconds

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


def test_an_incast_slows_a_job_as_little_as_on_real_machines():
    """It does run, but its receiver's adapter holds it back, and cables have room for that."""
    incasts = [each for each in RECORDS if each["name"].endswith("16n/under-incast")]
    points = seconds.points_of(incasts, "congested")
    assert missed(seconds.judged("incast", points, 1.1, 0.85)) == []
    for record in incasts:
        first, incast = record["scenario"]["jobs"]
        first = first | {"workload": first["workload"] | {"bytes": 1 << 21}}
        result = hxalloc.simulate(record["scenario"] | {"jobs": [first, incast]}, links=True)
        [receiver] = result.node_links.hottest(1)
        assert (receiver["direction"], receiver["by_job"]) == (
            "in",
            pytest.approx([0, 1], abs=0.01),
        )


@pytest.mark.parametrize(("afar", "gbps", "expected"), [(1, 8, 4 / 3), (3, 8, 4), (3, 16, 1)])
def test_an_incast_slows_a_job_by_what_it_takes_of_their_cable(afar, gbps, expected):
    """Four senders get a quarter of an adapter each, and some cross the job's cable."""
    senders = [*range(afar), *range(6, 10 - afar)]
    incast = job([5, *senders], {"kind": "pairs", "destinations": [0] * 5, "load": 1})
    scenario = on(line(2, 5) | {"cable_gbps": gbps}, stream(4, 9, 1), incast)
    unslowed = [[1 << 20, 1]]
    record = {"name": "", "set": "congested", "scenario": scenario, "points_alone": unslowed}
    [point] = seconds.points_of([record | {"points": unslowed}], "congested")
    assert point.predicted == pytest.approx(expected)


def test_flows_agree_with_simgrid():
    assert missed(seconds.simgrid()) == []


def test_flows_agree_with_packets():
    assert missed(seconds.against_packets(list(seconds.large_collectives())[::7])) == []
