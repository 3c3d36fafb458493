"""The criteria of `benchmarks/seconds.py`, without its longest runs."""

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
    """Where the packet model is hundreds of times too slow. Sharing itself is tested by hand."""
    incasts = [each for each in RECORDS if each["name"].endswith("16n/under-incast")]
    points = seconds.points_of(incasts, "congested")
    assert missed(seconds.judged("incast", points, 1.1, 0.85)) == []


def test_flows_agree_with_simgrid():
    assert missed(seconds.simgrid()) == []


def test_flows_agree_with_packets():
    assert missed(seconds.against_packets(list(seconds.large_collectives())[::7])) == []
